/* top_k on the CPU. */
#include "ops/cpu/singles.h"
#include "ops/top_k/top_k.h"

static uint32_t rank_of(float x)
{
    uint32_t magnitude = f32_bits(x) & INT32_MAX;
    if (magnitude > VEC_INFINITY_BITS)
        return UINT32_MAX;
    return magnitude == f32_bits(x) ? TOP_K_ZERO_RANK + magnitude : TOP_K_ZERO_RANK - magnitude;
}

struct choice {
    uint32_t rank;
    int64_t column;
};

static struct choice choose_after(struct row x, struct choice last)
{
    struct choice best = {0};
    for (int64_t column = 0; column < x.width; column++) {
        uint32_t rank = rank_of(row_element(x, column));
        if (rank > best.rank && (rank < last.rank || (rank == last.rank && column > last.column)))
            best = (struct choice){rank, column};
    }
    return best;
}

static void forward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        struct row x = job_input_row(job, TOP_K_X, index);
        struct row values = job_output_row(job, TOP_K_VALUES, index);
        struct choice chosen = {UINT32_MAX, -1};
        for (int64_t round = 0; round < values.width; round++) {
            chosen = choose_after(x, chosen);
            row_put(values, round, row_element(x, chosen.column));
            job_put_integer(job, TOP_K_INDICES, index * values.width + round, chosen.column);
        }
    }
}

static void backward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        struct row d_values = job_input_row(job, TOP_K_BACKWARD_D_VALUES, index);
        struct row d_x = job_output_row(job, TOP_K_D_X, index);
        FOR_EACH_VECTOR(at, d_x.width) {
            vec sums = vec_zero();
            for (int64_t choice = 0; choice < d_values.width; choice++) {
                int64_t column =
                    job_integer(job, TOP_K_BACKWARD_INDICES, index * d_values.width + choice);
                if (job_check_index(job, column, d_x.width))
                    sums += vec_keep(vec_lane_numbers() == (int32_t)(column - at),
                                     vec_splat(row_element(d_values, choice)));
            }
            row_store(d_x, at, sums);
        }
    }
}

static void run_rows(struct job job, struct pool *pool, cpu_range_function *rows)
{
    const sm86t_extents *extents = &job.problem->extents;
    cpu_run_ranges(pool, job.call->rows, extents->width * extents->depth, rows, &job);
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    run_rows((struct job){problem, call}, pool, forward_rows);
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    if (operand_present(&problem->outputs[TOP_K_D_X]))
        run_rows((struct job){problem, call}, pool, backward_rows);
}

CPU_DEFINE(top_k_cpu, NULL, forward_run);
CPU_DEFINE(top_k_backward_cpu, NULL, backward_run);
