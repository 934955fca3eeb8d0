/* What an op sums, in the form that every backend takes. */
#include "ops/reduce/reduce.h"

#include "base/numbers.h"
#include "ops/contract.h"
#include "ops/operand.h"

static bool is_summed(const struct op_problem *problem, int axis)
{
    return !(problem->contract->attributes & ATTRIBUTE_AXES) ||
           problem->attributes.axes >> axis & 1;
}

/* The dimensions of the other side get size 1. */
static void find_side(struct reduction_side *side, const struct op_problem *problem, int inputs,
                      bool summed)
{
    const struct operand *x = &problem->inputs[0];
    const struct operand *y = &problem->outputs[REDUCE_TOTAL];
    struct walk *walk = &side->walk;
    walk_begin(walk, x);
    for (int i = 0; i < inputs; i++)
        walk_add(walk, i, &problem->inputs[i]);
    for (int axis = 0, y_axis = 0; axis < x->rank; axis++) {
        if (is_summed(problem, axis) != summed)
            walk->shape[axis] = 1;
        if (!summed && !is_summed(problem, axis))
            walk->strides[WALK_FIRST_OUTPUT][axis] = y->strides[y_axis];
        y_axis += !is_summed(problem, axis) || problem->attributes.keep_axes;
    }
    side->has_rows = is_summed(problem, 0) == summed;
    side->each = shape_elements(walk->shape, x->rank);
    if (side->has_rows)
        side->each /= max_i64(problem->extents.rows, 1);
    walk_simplify(walk);
}

void reduction_of(struct reduction *whole, const struct op_problem *problem)
{
    enum elementwise_formula formula = problem->contract->variation;
    whole->formula = formula == ELEMENTWISE_SCALE ? ELEMENTWISE_COPY : formula;
    whole->input_count = contract_input_count(problem->contract);
    find_side(&whole->kept, problem, whole->input_count, false);
    find_side(&whole->summed, problem, whole->input_count, true);

    const struct operand *x = &problem->inputs[0];
    int last = x->rank - 1;
    while (last >= 0 && x->shape[last] == 1)
        last--;
    whole->sums_runs = last < 0 || is_summed(problem, last);
    whole->parts = 1;
    whole->part_length = reduction_count(&whole->summed, problem->extents.rows);
    whole->reads_parts = false;
}

static void space_densely(struct walk *walk, int operand, int64_t step)
{
    shape_dense_strides(walk->strides[operand], walk->shape, (int)walk->rank);
    for (int axis = 0; axis < walk->rank; axis++)
        walk->strides[operand][axis] *= step;
}

void reduction_split(struct reduction *whole, struct reduction *total, int64_t parts, int64_t unit)
{
    *total = (struct reduction){
        .formula = ELEMENTWISE_COPY,
        .input_count = 1,
        .kept = whole->kept,
        .summed = {{.rank = 1, .shape = {parts}, .strides = {{1}}}, parts},
        .sums_runs = true,
        .parts = 1,
        .part_length = parts,
        .reads_parts = true,
    };
    space_densely(&total->kept.walk, 0, parts);
    space_densely(&whole->kept.walk, WALK_FIRST_OUTPUT, parts);
    whole->parts = parts;
    whole->part_length = round_up(divide_up(whole->part_length, parts), unit);
}

float reduce_mean_share(const struct op_problem *problem, int64_t rows)
{
    const struct operand *x = &problem->inputs[problem->contract->is_backward];
    int64_t terms = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        if (is_summed(problem, axis))
            terms *= axis ? x->shape[axis] : rows;
    }
    return terms ? (float)(1.0 / (double)terms) : 0;
}

float reduction_factor(const struct op_problem *problem, int64_t rows)
{
    return problem->contract->variation == ELEMENTWISE_SCALE ? reduce_mean_share(problem, rows) : 1;
}
