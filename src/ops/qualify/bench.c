#include "ops/qualify/bench.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "ops/operand.h"
#include "runtime/device.h"

#include <inttypes.h>
#include <math.h>

enum {
    PERIOD = 262147, /* of the values, in elements: a prime, so that no width divides it */
    SMALL_INDEX = 7,
    NAN_BYTE = 0xff,
};

static int64_t bytes_of(const struct op_problem *problem, const struct operand *operand,
                        const struct operand_rule *rule, int64_t rows)
{
    int64_t bytes = operand_present(operand) && !(rule->flags & OPERAND_SHAPE_ONLY)
                        ? operand_span_bytes(operand)
                        : 0;
    if (!bytes || rows == problem->extents.rows || !contract_follows_rows(problem->contract, rule))
        return bytes;
    int64_t unit = sm86t_dtype_bytes(operand->dtype);
    int64_t row =
        operand->rank == 2 ? operand->row_stride : divide_up(bytes / unit, problem->extents.rows);
    return min_i64(bytes, row * rows * unit);
}

static int64_t input_bytes(const struct op_problem *problem, int index, int64_t rows)
{
    return bytes_of(problem, &problem->inputs[index], &problem->contract->inputs[index], rows);
}

static int64_t output_bytes(const struct op_problem *problem, int index, int64_t rows)
{
    return bytes_of(problem, &problem->outputs[index], &problem->contract->outputs[index], rows);
}

int64_t bench_bytes(const struct op_problem *problem, int64_t rows)
{
    int64_t bytes = 0;
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        bytes += input_bytes(problem, i, rows);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        bytes += output_bytes(problem, i, rows);
    return bytes;
}

/* Indices choose among the V classes or rows, or the P positions. */
static int64_t index_bound(const struct op_problem *problem, int64_t rows)
{
    if (problem->contract->index_bound)
        return problem->contract->index_bound(problem, rows);
    for (int i = 0; i < contract_input_count(problem->contract); i++) {
        const char *shape = problem->contract->inputs[i].shape;
        const char *letter = strpbrk(shape, "VP");
        if (letter && operand_present(&problem->inputs[i]))
            return problem->inputs[i].shape[problem->inputs[i].rank - strlen(letter)];
    }
    return SMALL_INDEX;
}

static void put(void *values, sm86t_dtype dtype, int64_t at, uint32_t bits, bool positive,
                int64_t bound)
{
    float fraction = (float)(bits >> 8) * 0x1p-24f;
    float value = positive ? 0.25f + fraction / 2 : 2 * fraction - 1;
    int64_t index = positive ? 1 + bits % SMALL_INDEX : bits % bound;
    if (dtype == SM86T_F32)
        ((float *)values)[at] = value;
    else if (TYPE_BIT(dtype) & TYPE_16_BIT)
        ((uint16_t *)values)[at] = dtype == SM86T_BF16 ? bf16_from_f32(value) : f16_from_f32(value);
    else if (dtype == SM86T_I32)
        ((int32_t *)values)[at] = (int32_t)index;
    else if (dtype == SM86T_I64)
        ((int64_t *)values)[at] = index;
    else
        ((uint8_t *)values)[at] = fraction > 0.25f;
}

/* Scalars and optimizer state, such as a rate or a second moment, make sense only if positive. */
static void draw(void *values, int64_t count, const struct bench *bench, sm86t_dtype dtype,
                 const struct operand_rule *rule, uint64_t seed)
{
    bool positive = !*rule->shape || (rule->flags & OPERAND_UPDATED);
    int64_t bound = index_bound(&bench->plan->request.problem, bench->call.rows);
    for (int64_t at = 0; at < count; at++)
        put(values, dtype, at, (uint32_t)(random_next(&seed) >> 32), positive, bound);
}

/* A misaligned operand starts that far into its allocation. */
static char *offset_by(void *memory, const struct operand *operand, int sign)
{
    return memory ? (char *)memory + sign * (operand->alignment % OP_VECTOR_BYTES) : NULL;
}

/* A seed of 0 gives NaN. */
static sm86t_status make_operand(struct bench *bench, void **out, const struct operand *operand,
                                 const struct operand_rule *rule, int64_t bytes, uint64_t seed)
{
    void *memory;
    if (!bytes)
        return SM86T_OK;
    TRY(device_allocate(bench->device, &memory, bytes + operand->alignment % OP_VECTOR_BYTES));
    *out = offset_by(memory, operand, 1);

    int64_t unit = sm86t_dtype_bytes(operand->dtype);
    int64_t period = min_i64(bytes, PERIOD * unit);
    void *values = memory_allocate(period, 1);
    if (!values)
        return failure_out_of_memory();
    if (seed)
        draw(values, period / unit, bench, operand->dtype, rule, seed);
    else
        memset(values, NAN_BYTE, period);
    sm86t_status status = SM86T_OK;
    for (int64_t done = 0; status == SM86T_OK && done < bytes; done += period)
        status = sm86t_device_upload(bench->device, (char *)*out + done, values,
                                     min_i64(period, bytes - done), NULL);
    memory_free(values);
    return status;
}

sm86t_status bench_fill(struct bench *bench, int64_t rows)
{
    const struct op_problem *problem = &bench->plan->request.problem;
    const struct op_contract *contract = problem->contract;
    bench->call.rows = rows;
    bench->runs = 1;
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        TRY(make_operand(bench, (void **)&bench->call.inputs[i], &problem->inputs[i],
                         &contract->inputs[i], input_bytes(problem, i, rows), 1 + i));
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        bool is_read =
            problem->outputs[i].accumulate || (contract->outputs[i].flags & OPERAND_UPDATED);
        TRY(make_operand(bench, &bench->call.outputs[i], &problem->outputs[i],
                         &contract->outputs[i], output_bytes(problem, i, rows),
                         is_read ? 1 + OP_MAX_INPUTS + i : 0));
    }
    return device_allocate(bench->device, (void **)&bench->call.workspace,
                           bench->plan->workspace_bytes);
}

sm86t_status bench_queue(void *context, sm86t_stream stream)
{
    struct bench *bench = context;
    for (int run = 0; run < bench->runs; run++)
        TRY(plan_queue(bench->plan, &bench->call, stream));
    return SM86T_OK;
}

static double value_at(const void *values, sm86t_dtype dtype, int64_t at)
{
    if (dtype == SM86T_F32)
        return ((const float *)values)[at];
    if (TYPE_BIT(dtype) & TYPE_16_BIT)
        return (dtype == SM86T_BF16 ? bf16_to_f32 : f16_to_f32)(((const uint16_t *)values)[at]);
    if (dtype == SM86T_I32)
        return ((const int32_t *)values)[at];
    return dtype == SM86T_I64 ? (double)((const int64_t *)values)[at]
                              : ((const uint8_t *)values)[at];
}

/* As a share of the output's largest value. The two devices order their sums differently, and may
 * each round a 16-bit value the other way, on its way out or between the parts of an op. */
static double tolerance_of(const struct op_problem *problem, const struct operand *output)
{
    static const double tolerances[] = {
        [SM86T_F32] = 0x1p-14, [SM86T_BF16] = 0x1p-6, [SM86T_F16] = 0x1p-9};
    if (!(TYPE_BIT(output->dtype) & TYPE_FLOAT))
        return 0;
    double tolerance = tolerances[output->dtype];
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (TYPE_BIT(problem->inputs[i].dtype) & TYPE_FLOAT)
            tolerance = fmax(tolerance, tolerances[problem->inputs[i].dtype]);
    }
    return tolerance;
}

static sm86t_status compare_values(const struct op_problem *problem, int output, const void *found,
                                   const void *wanted, int64_t count, double *error)
{
    sm86t_dtype dtype = problem->outputs[output].dtype;
    double largest = 0;
    for (int64_t at = 0; at < count; at++) {
        double size = fabs(value_at(wanted, dtype, at));
        largest = isfinite(size) && size > largest ? size : largest;
    }
    double allowed = largest * tolerance_of(problem, &problem->outputs[output]);
    for (int64_t at = 0; at < count; at++) {
        double ours = value_at(found, dtype, at);
        double right = value_at(wanted, dtype, at);
        if (ours == right || (isnan(ours) && isnan(right)))
            continue;
        if (!(fabs(ours - right) <= allowed))
            return failure(SM86T_ERROR_DEVICE, "%s is %g at element %" PRId64 ", and on the CPU %g",
                           problem->contract->outputs[output].name, ours, at, right);
        *error = fmax(*error, fabs(ours - right) / allowed);
    }
    return SM86T_OK;
}

sm86t_status bench_compare(const struct bench *bench, const struct bench *reference, double *error)
{
    const struct op_problem *problem = &bench->plan->request.problem;
    sm86t_status status = sm86t_device_synchronize(bench->device, NULL);
    for (int i = 0; status == SM86T_OK && i < OP_MAX_OUTPUTS; i++) {
        int64_t bytes = output_bytes(problem, i, bench->call.rows);
        void *found = memory_allocate(bytes, 1);
        status =
            found ? sm86t_device_download(bench->device, found, bench->call.outputs[i], bytes, NULL)
                  : failure_out_of_memory();
        if (status == SM86T_OK && bytes)
            status = compare_values(problem, i, found, reference->call.outputs[i],
                                    bytes / sm86t_dtype_bytes(problem->outputs[i].dtype), error);
        memory_free(found);
    }
    return status;
}

void bench_free(struct bench *bench)
{
    if (!bench->plan)
        return;
    const struct op_problem *problem = &bench->plan->request.problem;
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        device_release(bench->device,
                       offset_by((void *)bench->call.inputs[i], &problem->inputs[i], -1));
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        device_release(bench->device, offset_by(bench->call.outputs[i], &problem->outputs[i], -1));
    device_release(bench->device, bench->call.workspace);
    sm86t_plan_free(bench->plan);
    *bench = (struct bench){bench->device};
}
