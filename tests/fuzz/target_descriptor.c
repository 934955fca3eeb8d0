/* An input picks an op of the catalogue and a backend, and lists changes to make to its description
 * before it is planned. Random descriptions would hardly ever get past the first rule. */
#include "base/memory.h"
#include "fuzz/fuzz.h"
#include "ops/catalogue.h"
#include "ops/operand.h"

#include <string.h>

enum {
    OPERANDS = OP_MAX_INPUTS + OP_MAX_OUTPUTS,
    CHANGES_IN_A_SEED = 3,
    PLANS_PER_MANIFEST = 8 /* its listing takes longer than planning */
};

struct choice {
    uint32_t entry;
    uint32_t backends;
};

struct change {
    uint8_t kind, operand, axis, unused[5];
    int64_t value;
};

struct description {
    sm86t_op op;
    sm86t_tensor tensors[OPERANDS];
    const sm86t_tensor *operands[OPERANDS];
    sm86t_attributes attributes;
    sm86t_policy policy;
    sm86t_target target;
};

static struct op_request *requests; /* of each entry */
static uint32_t request_count;

/* Every dimension of that size takes the new one, so that the operands still agree. */
static void resize_all(struct description *d, sm86t_tensor *tensor, struct change change)
{
    int64_t old = tensor->shape[change.axis % (tensor->rank ? tensor->rank : 1) % SM86T_MAX_RANK];
    for (sm86t_tensor *other = d->tensors; other < d->tensors + OPERANDS; other++) {
        for (uint32_t axis = 0; axis < other->rank && axis < SM86T_MAX_RANK; axis++) {
            if (other->shape[axis] == old && old != change.value) {
                other->shape[axis] = change.value;
                other->flags = 0;
            }
        }
    }
}

static void resize(struct description *d, sm86t_tensor *tensor, struct change change)
{
    (void)d;
    tensor->shape[change.axis % SM86T_MAX_RANK] = change.value;
}

static void restride(struct description *d, sm86t_tensor *tensor, struct change change)
{
    (void)d;
    tensor->flags = SM86T_TENSOR_STRIDED;
    tensor->strides[change.axis % SM86T_MAX_RANK] = change.value;
}

static void leave_out(struct description *d, sm86t_tensor *tensor, struct change change)
{
    d->operands[tensor - d->tensors] = change.value % 2 ? tensor : NULL;
}

static void derive_outputs(struct description *d, sm86t_tensor *tensor, struct change change)
{
    (void)tensor;
    d->op.outputs = NULL;
    d->op.accumulate = (uint32_t)change.value;
}

/* Any field but the size and the pointers, which the caller answers for. */
static void set_field(struct description *d, sm86t_tensor *tensor, struct change change)
{
    uint32_t *const fields[] = {&tensor->dtype,
                                &tensor->rank,
                                &tensor->flags,
                                &d->op.accumulate,
                                &d->policy.forbidden_backends,
                                &d->target.compute_capability,
                                &d->target.multiprocessors,
                                &d->target.shared_bytes,
                                &d->target.threads,
                                &d->target.vector_set,
                                &d->target.preferred_backends,
                                &d->target.tensor_rate};
    *fields[change.axis % COUNT_OF(fields)] = (uint32_t)change.value;
}

static void set_attribute(struct description *d, sm86t_tensor *tensor, struct change change)
{
    (void)tensor;
    size_t word = sizeof(uint32_t);
    size_t offset = word + change.axis % (sizeof d->attributes / word - 1) * word;
    memcpy((char *)&d->attributes + offset, &change.value, word);
}

static void set_policy(struct description *d, sm86t_tensor *tensor, struct change change)
{
    (void)tensor;
    *(change.axis % 2 ? &d->policy.allowed : &d->policy.forbidden_providers) = change.value;
}

static void misalign(struct description *d, sm86t_tensor *tensor, struct change change)
{
    (void)d;
    static _Alignas(OP_VECTOR_BYTES) char memory[OP_VECTOR_BYTES];
    tensor->data = memory + (uint64_t)change.value % sizeof memory;
}

static void (*const changers[])(struct description *, sm86t_tensor *, struct change) = {
    resize_all, resize_all, resize,        restride,   leave_out, derive_outputs,
    set_field,  misalign,   set_attribute, set_policy, resize_all};

static void describe(struct description *d, const struct op_request *request, uint32_t backends)
{
    const struct op_problem *problem = &request->problem;
    *d = (struct description){{sizeof d->op, 0, problem->contract->name, request->input_count,
                               request->output_count, d->operands,
                               d->operands + request->input_count, &d->attributes, &d->policy},
                              .attributes = {sizeof d->attributes},
                              .policy = {sizeof d->policy},
                              .target = {sizeof d->target, backends}};
    attributes_copy(&d->attributes, &problem->attributes, problem->contract->attributes, 0);
    d->attributes.has_ignore_label = d->attributes.ignore_label != 0;
    for (uint32_t at = 0; at < request->input_count + request->output_count; at++) {
        uint32_t output = at - request->input_count;
        const struct operand *operand =
            at < request->input_count ? &problem->inputs[at] : &problem->outputs[output];
        d->tensors[at] = operand_tensor(operand, NULL);
        d->operands[at] = operand_present(operand) ? &d->tensors[at] : NULL;
        if (operand->accumulate)
            d->op.accumulate |= 1U << output;
    }
}

static void prepare(void)
{
    static const sm86t_backend backends[] = {
        SM86T_BACKEND_CPU, SM86T_BACKEND_PTX | SM86T_BACKEND_CUBLASLT, SM86T_BACKEND_SM86};
    request_count = sm86t_catalogue_count();
    requests = MEMORY_NEW(struct op_request, request_count);
    for (uint32_t entry = 0, seeds = 0; entry < request_count; entry++) {
        assert_ok(catalogue_request(&requests[entry], entry, &(struct halvings){0}));
        if (entry && requests[entry].problem.contract == requests[entry - 1].problem.contract)
            continue;
        /* Its changes give the first operand the first size that it has already. */
        struct {
            struct choice choice;
            struct change changes[CHANGES_IN_A_SEED];
        } seed = {{entry, backends[seeds++ % COUNT_OF(backends)]}};
        for (int at = 0; at < CHANGES_IN_A_SEED; at++)
            seed.changes[at].value = requests[entry].problem.inputs[0].shape[0];
        fuzz_seed(&seed, sizeof seed);
    }
}

static void inspect(const sm86t_plan *plan, uint32_t output_count, bool wants_manifests)
{
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(sm86t_plan_describe(plan, &info));
    assert_true(info.rows >= 0 && info.workspace_bytes <= INT64_MAX);
    for (uint32_t at = 0; at < output_count; at++) {
        sm86t_tensor output = SM86T_INIT(sm86t_tensor);
        assert_ok(sm86t_plan_output(plan, at, &output));
        assert_ok(shape_check(output.shape, output.rank, "an output"));
    }
    for (uint32_t launch = 0; wants_manifests && launch < info.launch_count; launch++) {
        sm86t_plan_result manifest = SM86T_INIT(sm86t_plan_result);
        sm86t_plan_manifest(plan, launch, &manifest);
    }
}

static sm86t_status read_input(struct fuzz_span input)
{
    struct choice choice = {0};
    struct description d;
    memcpy(&choice, input.bytes, input.size < sizeof choice ? input.size : sizeof choice);
    describe(&d, &requests[choice.entry % request_count], choice.backends);
    struct change change;
    for (size_t at = sizeof choice; at + sizeof change <= input.size; at += sizeof change) {
        memcpy(&change, input.bytes + at, sizeof change);
        sm86t_tensor *tensor = &d.tensors[change.operand % (d.op.input_count + d.op.output_count)];
        changers[change.kind % COUNT_OF(changers)](&d, tensor, change);
    }
    sm86t_plan *plan;
    sm86t_status status = sm86t_plan_create(&plan, &d.op, &d.target, NULL);
    assert_int_not_equal(status, SM86T_ERROR_INTERNAL);
    TRY(status);
    inspect(plan, d.op.output_count, choice.entry % PLANS_PER_MANIFEST == 0);
    sm86t_plan_free(plan);
    return SM86T_OK;
}

const struct fuzz_target fuzz_descriptor = {"descriptor", prepare, read_input};
