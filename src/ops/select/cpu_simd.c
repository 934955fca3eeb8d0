/* argmax on the CPU. */
#include "ops/cpu/singles.h"
#include "ops/select/select.h"

/* Integers in the order of the floats, denormals included, with NaN greatest and zeros equal. */
VEC_INLINE ivec ranks_of(vec values)
{
    ivec is_negative = (ivec)values < 0;
    ivec ranks = ((ivec)vec_abs(values) ^ is_negative) - is_negative;
    return (ivec)vec_select(vec_is_nan(values), (vec)((ivec){0} + INT32_MAX), (vec)ranks);
}

static int32_t first_greatest(struct row x)
{
    ivec best = (ivec){0} + INT32_MIN;
    ivec places = {0};
    FOR_EACH_VECTOR(at, x.width) {
        ivec ranks = ranks_of(row_pad(x.width, at, row_load(x, at), -INFINITY));
        ivec is_better = ranks > best;
        best = (ivec)vec_select(is_better, (vec)ranks, (vec)best);
        places = (ivec)vec_select(is_better, (vec)(vec_lane_numbers() + (int32_t)at), (vec)places);
    }
    int winner = 0;
    for (int lane = 1; lane < VEC_LANES; lane++) {
        if (best[lane] > best[winner] ||
            (best[lane] == best[winner] && places[lane] < places[winner]))
            winner = lane;
    }
    return places[winner];
}

static void argmax_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        int32_t place = first_greatest(job_input_row(job, ARGMAX_X, index));
        job_put_integer(job, ARGMAX_INDEX, index, place);
    }
}

static void argmax_run(const struct op_problem *problem, const struct op_call *call,
                       struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, problem->extents.width, argmax_rows,
                   &(struct job){problem, call});
}

CPU_DEFINE(argmax_cpu, NULL, argmax_run);
