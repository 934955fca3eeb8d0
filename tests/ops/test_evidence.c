/* Trials on a card, and resolution by the evidence that they leave. */
#include "ops/catalogue.h"
#include "ops/qualify/bench.h"
#include "ops/qualify/evidence.h"
#include "ops/self_check.h"
#include "runtime/open.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <limits.h>
#include <stdio.h>
#include <string.h>

static sm86t_device *emu;
static char path[PATH_MAX];

static int set_up(void **state)
{
    (void)state;
    snprintf(path, sizeof path, "%s/evidence.yaml", scratch_folder());
    return sm86t_device_open(&emu, "emu", NULL);
}

static int tear_down(void **state)
{
    (void)state;
    sm86t_device_free(emu);
    return 0;
}

/* The contract's first entry with at least this many multiply-adds. */
static uint32_t entry_of(const char *contract, double least_size, struct op_request *request)
{
    for (uint32_t entry = 0;; entry++) {
        assert_ok(catalogue_request(request, entry, &(struct halvings){0}));
        const sm86t_extents *extents = &request->problem.extents;
        if (strcmp(request->problem.contract->name, contract) == 0 &&
            (double)extents->elements * (double)extents->depth >= least_size)
            return entry;
    }
}

struct record {
    const char *card, *images; /* NULL for the right ones */
    const char *sm86, *ptx, *cublaslt;
};

#define TOOK(nanoseconds) "passed, nanoseconds: " #nanoseconds

static void write_evidence(uint32_t entry, struct record record)
{
    sm86t_trial trial = SM86T_INIT(sm86t_trial);
    char images[2 * SM86T_SHA256_BYTES + 1];
    char text[2048];
    assert_ok(sm86t_trial_describe(emu, entry, &trial));
    for (size_t at = 0; at < sizeof trial.images; at++)
        snprintf(images + 2 * at, sizeof "ff", "%02x", trial.images[at]);
    snprintf(text, sizeof text,
             "format: sm86train-evidence\nformat_version: 1\ncard: \"%s\"\ntrials:\n"
             "- {contract: from_a_later_version, images: '', work: 1, results: []}\n"
             "- contract: %s\n  images: %s\n  work: %.0f\n  results:\n"
             "  - {backend: sm86, outcome: %s}\n  - {backend: ptx, outcome: %s}\n"
             "  - {backend: cublaslt, outcome: %s}\n",
             record.card ? record.card : trial.card, trial.contract,
             record.images ? record.images : images, trial.work, record.sm86, record.ptx,
             record.cublaslt ? record.cublaslt : "unavailable");
    write_whole_file(path, text, strlen(text));
}

static sm86t_status open_with_evidence(sm86t_device **device)
{
    return sm86t_device_open(
        device, "emu", &(sm86t_device_options){sizeof(sm86t_device_options), .evidence = path});
}

static bool has_reason(const sm86t_plan *plan, const char *words)
{
    sm86t_declined declined = SM86T_INIT(sm86t_declined);
    for (uint32_t at = 0; sm86t_plan_declined(plan, at, &declined) == SM86T_OK; at++) {
        if (strstr(declined.reason, words))
            return true;
    }
    return false;
}

static void evidence_picks_the_backend_that_was_right_and_fastest(void **state)
{
    (void)state;
    static const struct {
        const char *contract;
        double least_size;
        struct record record;
        sm86t_backend backend;
        const char *reason;
    } cases[] = {
        {"add", 0, {NULL, NULL, TOOK(10), TOOK(20)}, SM86T_BACKEND_SM86, "was faster"},
        {"add", 0, {NULL, NULL, TOOK(20), TOOK(10)}, SM86T_BACKEND_PTX, "was faster"},
        {"add", 0, {NULL, NULL, "failed", TOOK(10)}, SM86T_BACKEND_PTX, "failed its trial"},
        {"add", 0, {NULL, NULL, TOOK(20), "failed"}, SM86T_BACKEND_SM86, "failed its trial"},
        {"add", 0, {NULL, "an-older-image", TOOK(20), TOOK(10)}, SM86T_BACKEND_SM86, "preferred"},
        {"add", 0, {"another card", NULL, TOOK(20), TOOK(10)}, SM86T_BACKEND_SM86, "preferred"},
        {"matmul_nt",
         0,
         {NULL, NULL, TOOK(20), TOOK(30), TOOK(10)},
         SM86T_BACKEND_CUBLASLT,
         "was faster"},
        {"matmul_nt", 0, {NULL, NULL, TOOK(20), TOOK(30)}, SM86T_BACKEND_SM86, "is small"},
        {"matmul_nt",
         1e9,
         {NULL, NULL, TOOK(20), TOOK(30), TOOK(25)},
         SM86T_BACKEND_SM86,
         "was faster"},
        {"matmul_nt",
         1e9,
         {NULL, NULL, TOOK(20), TOOK(30), "failed"},
         SM86T_BACKEND_SM86,
         "failed its trial"},
        {"matmul_nt", 1e9, {NULL, NULL, TOOK(20), TOOK(30)}, SM86T_BACKEND_CUBLASLT, "preferred"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        struct op_request request;
        sm86t_device *device;
        sm86t_device_info info = SM86T_INIT(sm86t_device_info);
        sm86t_plan *plan;
        write_evidence(entry_of(cases[at].contract, cases[at].least_size, &request),
                       cases[at].record);
        assert_ok(open_with_evidence(&device));
        assert_ok(sm86t_device_describe(device, &info));
        assert_int_equal(info.note && strstr(info.note, "is not used"),
                         cases[at].record.card != NULL);
        sm86t_target target = *info.target;
        target.backends |= SM86T_BACKEND_CUBLASLT;
        assert_ok(plan_create_for(emu, &target, &plan, &request));
        if (plan->backend != cases[at].backend || !has_reason(plan, cases[at].reason))
            fail_msg("case %zu resolved to %s", at, sm86t_backend_name(plan->backend));
        sm86t_plan_free(plan);
        sm86t_device_free(device);
    }
}

static void an_op_that_failed_on_every_backend_is_refused(void **state)
{
    (void)state;
    struct op_request request;
    sm86t_device *device;
    sm86t_plan *plan;
    write_evidence(entry_of("add", 0, &request), (struct record){NULL, NULL, "failed", "failed"});
    assert_ok(open_with_evidence(&device));
    assert_refused(plan_create_on(device, &plan, &request), SM86T_ERROR_UNSUPPORTED,
                   "add: the evidence says that its sm86 kernels failed their trial");
    sm86t_device_free(device);
}

static void a_failed_self_check_fails_the_trial_and_outlasts_other_notes(void **state)
{
    (void)state;
    sm86t_device *device;
    sm86t_trial trial = SM86T_INIT(sm86t_trial);
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    device_give_up_cubins(device); /* as admission does, where PTX can be compiled */
    device_set_note(device, SELF_CHECK_NOTE ": a wrong sum");
    write_evidence(0, (struct record){"another card", NULL, TOOK(1), TOOK(1)});
    assert_ok(evidence_attach(device, path));
    assert_ok(sm86t_device_describe(device, &info));
    assert_true(strstr(info.note, "a wrong sum") && strstr(info.note, "is not used"));
    assert_ok(sm86t_trial_run(device, 0, SM86T_BACKEND_SM86, &trial));
    assert_int_equal(trial.outcome, SM86T_OUTCOME_FAILED);
    assert_non_null(strstr(trial.message, "a wrong sum"));
    sm86t_device_free(device);
}

static void a_bad_evidence_file_is_refused_with_its_line(void **state)
{
    (void)state;
#define HEADER "format: sm86train-evidence\nformat_version: "
    static const char *const cases[][2] = {
        {"", "not a file that sm86train qualify wrote"},
        {"- a\n- list\n", "not a file that sm86train qualify wrote"},
        {"a: [\n", "line 2"},
        {HEADER "2\n", "format version 2"},
        {HEADER "1.5\n", "line 2: format_version must be a whole number"},
        {HEADER "1\ntrials: []\n", "card is missing"},
        {HEADER "1\ncard: x\ntrials: none\n", "line 4: trials must be a list"},
    };
    sm86t_device *device;
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        write_whole_file(path, cases[at][0], strlen(cases[at][0]));
        assert_refused(open_with_evidence(&device), SM86T_ERROR_FORMAT, cases[at][1]);
    }
    write_evidence(0, (struct record){NULL, NULL, TOOK(-1), TOOK(1)});
    assert_refused(open_with_evidence(&device), SM86T_ERROR_FORMAT, "line 10: nanoseconds");
    remove(path);
    assert_refused(open_with_evidence(&device), SM86T_ERROR_IO, "evidence.yaml");
}

static void a_trial_passes_and_says_what_it_lacks(void **state)
{
    (void)state;
    struct op_request request;
    uint32_t entry = entry_of("linear", 0, &request);
    sm86t_trial trial = SM86T_INIT(sm86t_trial);
    assert_ok(sm86t_trial_run(emu, entry, SM86T_BACKEND_SM86, &trial));
    assert_int_equal(trial.outcome, SM86T_OUTCOME_PASSED);
    assert_true(trial.is_emulated && trial.seconds > 0 && trial.roofline_seconds == 0 &&
                trial.error < 1);
    assert_ok(sm86t_trial_run(emu, entry, SM86T_BACKEND_CUBLASLT, &trial));
    assert_int_equal(trial.outcome, SM86T_OUTCOME_UNAVAILABLE);
    assert_refused(sm86t_trial_run(emu, entry, SM86T_BACKEND_CPU, &trial), SM86T_ERROR_INVALID,
                   "backend");
    assert_refused(sm86t_trial_run(emu, UINT32_MAX, SM86T_BACKEND_SM86, &trial),
                   SM86T_ERROR_INVALID, "no entry");
}

static void the_comparison_notices_no_result_and_one_wrong_element(void **state)
{
    (void)state;
    struct op_request request;
    struct bench benches[2] = {{emu}};
    double error = 0;
    entry_of("linear", 0, &request);
    assert_ok(sm86t_device_open(&benches[1].device, "cpu", NULL));
    for (int at = 0; at < 2; at++) {
        assert_ok(plan_create_on(benches[at].device, &benches[at].plan, &request));
        assert_ok(bench_fill(&benches[at], request.problem.extents.rows));
    }
    assert_ok(bench_queue(&benches[1], NULL));
    assert_refused(bench_compare(&benches[0], &benches[1], &error), SM86T_ERROR_DEVICE,
                   "nan at element 0");
    assert_ok(bench_queue(&benches[0], NULL));
    assert_ok(bench_compare(&benches[0], &benches[1], &error));
    ((float *)benches[1].call.outputs[0])[37] += 0.001F;
    assert_refused(bench_compare(&benches[0], &benches[1], &error), SM86T_ERROR_DEVICE,
                   "at element 37");
    bench_free(&benches[0]);
    bench_free(&benches[1]);
    sm86t_device_free(benches[1].device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(evidence_picks_the_backend_that_was_right_and_fastest),
        cmocka_unit_test(an_op_that_failed_on_every_backend_is_refused),
        cmocka_unit_test(a_failed_self_check_fails_the_trial_and_outlasts_other_notes),
        cmocka_unit_test(a_bad_evidence_file_is_refused_with_its_line),
        cmocka_unit_test(a_trial_passes_and_says_what_it_lacks),
        cmocka_unit_test(the_comparison_notices_no_result_and_one_wrong_element),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
