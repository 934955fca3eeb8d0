/* One trial: an entry of the catalogue on one backend, checked against the CPU and then timed. */
#include "base/numbers.h"
#include "base/sized.h"
#include "ops/catalogue.h"
#include "ops/kernel.h"
#include "ops/operand.h"
#include "ops/qualify/bench.h"
#include "ops/qualify/evidence.h"
#include "ops/self_check.h"
#include "runtime/cublaslt.h"
#include "runtime/open.h"

#include <sm86train/qualify.h>

#include <math.h>
#include <stdio.h>

enum {
    CHECKED_COST =
        1 << 22, /* bytes and flops: enough for several blocks, and quick even emulated */
    LEAST_CHECKED_ROWS = 3,
    TIMED_SAMPLES = 3,
    RUNS_IN_A_SAMPLE = 8,
};

struct attempt {
    sm86t_device *device;
    uint32_t entry;
    sm86t_backend backend;
    struct device_rating rating;
    struct op_request whole; /* at the catalogue's size */
    sm86t_device *cpu;
    struct bench bench, reference;
    sm86t_trial trial;
};

/* Counts the products, which are all that can keep a card from waiting on its memory. */
static double flops_of(const struct op_problem *problem, int64_t rows)
{
    const struct op_contract *contract = problem->contract;
    const sm86t_extents *extents = &problem->extents;
    double flops = 0;
    if (extents->keys && extents->depth) {
        double products = contract->attributes & ATTRIBUTE_WINDOW ? (contract->is_backward ? 5 : 2)
                                                                  : 1 + contract->is_backward;
        flops = products * 2 * (double)extents->heads * (double)extents->queries *
                (double)extents->keys * (double)extents->depth /
                (problem->attributes.causal ? 2 : 1);
    }
    for (int i = 0; i < contract_input_count(contract); i++) {
        if (strstr(contract->inputs[i].name, "weight") && problem->inputs[i].rank == 2)
            flops +=
                2 * (double)operand_elements(&problem->inputs[i]) * (1 + contract->is_backward);
        else if (strcmp(contract->inputs[i].name, "weight") == 0 && problem->inputs[i].rank == 3)
            flops +=
                2 * (double)extents->width * (double)extents->depth * (1 + contract->is_backward);
    }
    return flops * (double)rows;
}

static double cost_of(const struct op_problem *problem, int64_t rows)
{
    return flops_of(problem, rows) + (double)bench_bytes(problem, rows);
}

/* With no evidence, and preferring only the backend that is asked for. */
static sm86t_status plan_for(sm86t_device *device, sm86t_plan **out, struct op_request request,
                             sm86t_backend backend)
{
    sm86t_target target = *device_target(device);
    target.evidence = NULL;
    target.preferred_backends = backend;
    request.policy.forbidden_backends = backend == SM86T_BACKEND_CUBLASLT ? 0 : ~backend;
    return plan_create_for(device, &target, out, &request);
}

static sm86t_backend own_backends(const sm86t_device *device)
{
    return device_target(device)->backends & ~SM86T_BACKEND_CUBLASLT;
}

static bool has_same_kernels(const struct attempt *attempt, const struct op_request *request)
{
    sm86t_plan *plan;
    uint8_t images[SM86T_SHA256_BYTES];
    if (plan_for(attempt->device, &plan, *request, own_backends(attempt->device)) != SM86T_OK)
        return false;
    evidence_images(plan, images);
    sm86t_plan_free(plan);
    return memcmp(images, attempt->trial.images, sizeof images) == 0;
}

/* Halves each size in turn for as long as that leaves the kernels the same. */
static void shrink(const struct attempt *attempt, struct op_request *request)
{
    struct halvings halvings = {0};
    bool is_settled[CATALOGUE_LETTERS] = {0};
    *request = attempt->whole;
    for (int settled = 0, letter = 0; settled < CATALOGUE_LETTERS;
         letter = (letter + 1) % CATALOGUE_LETTERS) {
        double cost = cost_of(&request->problem, request->problem.extents.rows);
        if (cost <= CHECKED_COST)
            return;
        if (is_settled[letter])
            continue;
        struct op_request smaller;
        struct halvings more = halvings;
        more.of[letter]++;
        if (catalogue_request(&smaller, attempt->entry, &more) == SM86T_OK &&
            cost_of(&smaller.problem, smaller.problem.extents.rows) < cost &&
            has_same_kernels(attempt, &smaller)) {
            halvings = more;
            *request = smaller;
        } else {
            is_settled[letter] = true;
            settled++;
        }
    }
}

static int64_t rows_to_check(const struct op_problem *problem)
{
    int64_t least =
        problem->extents.queries ? 1 : LEAST_CHECKED_ROWS; /* there a row is a sequence */
    int64_t rows = problem->extents.rows;
    while (rows / 2 >= least && cost_of(problem, rows) > CHECKED_COST)
        rows = (rows / 2) | 1;
    return rows;
}

static void describe_timed(struct attempt *attempt, const struct op_problem *problem, int64_t rows)
{
    sm86t_trial *trial = &attempt->trial;
    const struct device_rating *rating = &attempt->rating;
    trial->operands[0] = '\0';
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        const struct operand *input = &problem->inputs[i];
        size_t used = strlen(trial->operands);
        if (operand_present(input))
            snprintf(trial->operands + used, sizeof trial->operands - used, "%s%s %s%s",
                     used ? ", " : "", problem->contract->inputs[i].name,
                     sm86t_dtype_name(input->dtype), shape_text(input->shape, input->rank).text);
    }
    trial->work = evidence_work(problem) * (double)rows / (double)problem->extents.rows;
    double peak = problem->inputs[0].dtype == SM86T_F32 ? rating->f32_flops : rating->tensor_flops;
    if (!rating->is_emulated && peak > 0 && rating->bytes_per_second > 0)
        trial->roofline_seconds =
            fmax(flops_of(problem, rows) / peak,
                 (double)bench_bytes(problem, rows) / rating->bytes_per_second);
}

static sm86t_status describe(struct attempt *attempt)
{
    sm86t_trial *trial = &attempt->trial;
    sm86t_plan *plan;
    REQUIRE(attempt->device, "device is NULL");
    TRY(device_rate(attempt->device, &attempt->rating));
    TRY(catalogue_request(&attempt->whole, attempt->entry, &(struct halvings){0}));
    TRY(plan_for(attempt->device, &plan, attempt->whole, own_backends(attempt->device)));
    snprintf(trial->card, sizeof trial->card, "%s", attempt->rating.card);
    snprintf(trial->contract, sizeof trial->contract, "%s", attempt->whole.problem.contract->name);
    trial->is_emulated = attempt->rating.is_emulated;
    trial->multiprocessors = device_target(attempt->device)->multiprocessors;
    evidence_images(plan, trial->images);
    trial->kernel_count = (uint32_t)min_i64((int64_t)plan->launch_count, SM86T_TRIAL_KERNELS);
    for (uint32_t i = 0; i < trial->kernel_count; i++) {
        const struct kernel *kernel = plan->launches[i].kernel;
        snprintf(trial->variants[i], sizeof trial->variants[i], "%s", kernel->program->name);
        memcpy(trial->sha256[i], kernel->sha256, sizeof kernel->sha256);
    }
    sm86t_plan_free(plan);
    describe_timed(attempt, &attempt->whole.problem, attempt->whole.problem.extents.rows);
    return SM86T_OK;
}

/* Fails with SM86T_ERROR_UNSUPPORTED if the backend does not serve the op. */
static sm86t_status prepare(struct bench *bench, const struct op_request *request,
                            sm86t_backend backend)
{
    TRY(plan_for(bench->device, &bench->plan, *request, backend));
    sm86t_status status = plan_prepare(bench->plan, bench->device);
    if (status == SM86T_OK && bench->plan->backend != backend)
        return failure(SM86T_ERROR_UNSUPPORTED, "%s", bench->plan->cublaslt_objection);
    /* A driver need not have a compiler, but it must not refuse a kernel that it has compiled. */
    if (status != SM86T_OK && strstr(sm86t_last_error(), "CUDA_ERROR_JIT_COMPIL"))
        return SM86T_ERROR_UNSUPPORTED;
    return status;
}

static sm86t_status check(struct attempt *attempt)
{
    struct op_request request;
    shrink(attempt, &request);
    int64_t rows = rows_to_check(&request.problem);
    TRY(prepare(&attempt->bench, &request, attempt->backend));
    TRY(device_open(&attempt->cpu, "cpu", 1));
    attempt->reference.device = attempt->cpu;
    TRY(prepare(&attempt->reference, &request, SM86T_BACKEND_CPU));
    TRY(bench_fill(&attempt->reference, rows));
    TRY(bench_queue(&attempt->reference, NULL));
    TRY(bench_fill(&attempt->bench, rows));
    describe_timed(attempt, &request.problem, rows);
    TRY(device_time(attempt->device, &attempt->trial.seconds, bench_queue, &attempt->bench, NULL));
    return bench_compare(&attempt->bench, &attempt->reference, &attempt->trial.error);
}

/* An emulator's time says nothing of a card, so for all but the least ops the run that was
 * checked does for it. */
static sm86t_status measure(struct attempt *attempt)
{
    const struct op_problem *whole = &attempt->whole.problem;
    struct bench *bench = &attempt->bench;
    struct device_facts facts;
    TRY(device_observe(attempt->device, &facts));
    if (attempt->rating.is_emulated &&
        cost_of(whole, whole->extents.rows) * RUNS_IN_A_SAMPLE * TIMED_SAMPLES > CHECKED_COST)
        return SM86T_OK;
    if ((uint64_t)bench_bytes(whole, whole->extents.rows) < facts.free_bytes / 2) {
        bench_free(bench);
        TRY(prepare(bench, &attempt->whole, attempt->backend));
        TRY(bench_fill(bench, whole->extents.rows));
        describe_timed(attempt, whole, whole->extents.rows);
    }
    TRY(bench_queue(bench, NULL));
    bench->runs = RUNS_IN_A_SAMPLE;
    attempt->trial.seconds = INFINITY;
    for (int sample = 0; sample < TIMED_SAMPLES; sample++) {
        double seconds;
        TRY(device_time(attempt->device, &seconds, bench_queue, bench, NULL));
        attempt->trial.seconds = fmin(attempt->trial.seconds, seconds / RUNS_IN_A_SAMPLE);
    }
    return SM86T_OK;
}

/* Machine code that the device gave up is a failure to report, and not a backend that it lacks. */
static sm86t_status recall_self_check(const sm86t_device *device)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    TRY(sm86t_device_describe(device, &info));
    if (info.note && strstr(info.note, SELF_CHECK_NOTE) == info.note)
        return failure(SM86T_ERROR_DEVICE, "%s", info.note);
    return SM86T_OK;
}

static sm86t_status try_backend(struct attempt *attempt)
{
    const char *absence = lt_absence(attempt->device);
    bool is_library = attempt->backend == SM86T_BACKEND_CUBLASLT;
    if (is_library && !attempt->whole.problem.contract->plan_cublaslt)
        return failure(SM86T_ERROR_UNSUPPORTED, "cuBLASLt has no such op");
    if (attempt->backend == SM86T_BACKEND_SM86)
        TRY(recall_self_check(attempt->device));
    if (!(device_target(attempt->device)->backends & attempt->backend))
        return failure(SM86T_ERROR_UNSUPPORTED, "%s",
                       is_library ? absence : "the device does not run it");
    TRY(check(attempt));
    return measure(attempt);
}

sm86t_status sm86t_trial_describe(sm86t_device *device, uint32_t entry, sm86t_trial *trial)
{
    struct attempt attempt = {device, entry};
    TRY(describe(&attempt));
    return SIZED_WRITE(trial, attempt.trial);
}

sm86t_status sm86t_trial_run(sm86t_device *device, uint32_t entry, sm86t_backend backend,
                             sm86t_trial *trial)
{
    REQUIRE(backend == SM86T_BACKEND_SM86 || backend == SM86T_BACKEND_PTX ||
                backend == SM86T_BACKEND_CUBLASLT,
            "backend is %#x, and must be SM86, PTX or cuBLASLt", backend);
    struct attempt attempt = {device, entry, backend, .bench.device = device};
    TRY(sized_check(trial, "trial"));
    TRY(describe(&attempt));

    char message[ERROR_MESSAGE_BYTES];
    error_save(message);
    sm86t_status status = try_backend(&attempt);
    attempt.trial.outcome = SM86T_OUTCOME_PASSED;
    if (status != SM86T_OK) {
        attempt.trial.outcome =
            status == SM86T_ERROR_UNSUPPORTED ? SM86T_OUTCOME_UNAVAILABLE : SM86T_OUTCOME_FAILED;
        snprintf(attempt.trial.message, sizeof attempt.trial.message, "%.255s", sm86t_last_error());
    }
    bench_free(&attempt.bench);
    bench_free(&attempt.reference);
    sm86t_device_free(attempt.cpu);
    if (status == SM86T_ERROR_OUT_OF_MEMORY) /* which says nothing of the backend */
        return status;
    error_restore(message);
    return SIZED_WRITE(trial, attempt.trial);
}
