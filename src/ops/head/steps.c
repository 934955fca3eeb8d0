/* The chunks of a head, and the ops that each goes through. */
#include "ops/head/head.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "ops/loss/loss.h"
#include "ops/matmul/matmul.h"

enum {
    TILE_ROWS = 128
};

static int first_input(const struct op_problem *problem)
{
    return problem->contract->is_backward ? HEAD_D_SUM + 1 : 0;
}

static int first_loss_output(const struct op_problem *problem)
{
    return problem->contract->is_backward ? HEAD_GRADIENTS : 0;
}

static sm86t_dtype logit_type(const struct op_problem *problem)
{
    return problem->inputs[first_input(problem) + HEAD_X].dtype;
}

static bool wants_gradient(const struct op_problem *problem, int gradient)
{
    return problem->contract->is_backward && operand_present(&problem->outputs[gradient]);
}

static int64_t choose_chunk_rows(const struct op_problem *problem, int64_t logit_bytes)
{
    int64_t rows = max_i64(problem->extents.rows, 1);
    int64_t row_bytes = problem->extents.width * sm86t_dtype_bytes(logit_type(problem));
    int64_t most = logit_bytes / row_bytes;
    if (problem->attributes.chunk_rows)
        most = min_i64(problem->attributes.chunk_rows, HEAD_MOST_LOGIT_BYTES / row_bytes);
    if (most >= rows)
        return rows;
    int64_t unit = most >= TILE_ROWS ? TILE_ROWS : 1;
    int64_t chunks = divide_up(rows, max_i64(most / unit * unit, 1));
    return round_up(divide_up(rows, chunks), unit);
}

struct chunk {
    const struct op_problem *problem;
    const struct head_layout *layout;
    struct step_visitor visitor;
    struct op_step blank; /* with the chunk's rows, and no operands */
};

static sm86t_status finish(const struct chunk *chunk, struct op_step *step, const char *contract)
{
    return step_visit(step, contract, chunk->problem, chunk->visitor);
}

static struct step_operand input(const struct chunk *chunk, int which)
{
    return step_input(&chunk->blank, chunk->problem, first_input(chunk->problem) + which);
}

/* Later chunks add to a sum over rows. */
static struct step_operand summed(const struct chunk *chunk, struct step_operand operand)
{
    operand.accumulate |= chunk->blank.first_row > 0;
    return operand;
}

static struct step_operand loss_output(const struct chunk *chunk, int which)
{
    return step_output(&chunk->blank, chunk->problem, first_loss_output(chunk->problem) + which);
}

static struct step_operand logits(const struct chunk *chunk)
{
    return step_buffer(chunk->layout->logits, logit_type(chunk->problem), chunk->blank.rows,
                       chunk->problem->extents.width);
}

static struct step_operand lse(const struct chunk *chunk)
{
    struct step_operand given = loss_output(chunk, LOSS_LSE);
    return given.tensor.dtype ? given
                              : step_buffer(chunk->layout->lse, SM86T_F32, chunk->blank.rows, -1);
}

static struct step_operand parameter_gradient(const struct chunk *chunk, int which)
{
    const sm86t_extents *extents = &chunk->problem->extents;
    size_t wide = chunk->layout->wide_gradients[which];
    if (!wide)
        return step_output(&chunk->blank, chunk->problem, which);
    return step_buffer(wide, SM86T_F32, extents->width, which == HEAD_D_BIAS ? -1 : extents->depth);
}

static sm86t_status add_product(const struct chunk *chunk)
{
    struct op_step step = chunk->blank;
    step.inputs[MATMUL_X] = input(chunk, HEAD_X);
    step.inputs[MATMUL_WEIGHT] = input(chunk, HEAD_WEIGHT);
    step.inputs[MATMUL_BIAS] = input(chunk, HEAD_BIAS);
    step.outputs[MATMUL_Y] = logits(chunk);
    return finish(chunk, &step, step.inputs[MATMUL_BIAS].tensor.dtype ? "linear" : "matmul_nt");
}

static sm86t_status add_loss(const struct chunk *chunk)
{
    struct op_step step = chunk->blank;
    step.inputs[LOSS_LOGITS] = logits(chunk);
    step.inputs[LOSS_LABELS] = input(chunk, HEAD_LABELS);
    step.outputs[LOSS_SUM] = summed(chunk, loss_output(chunk, LOSS_SUM));
    if (!step.outputs[LOSS_SUM].tensor.dtype)
        step.outputs[LOSS_SUM] = step_buffer(chunk->layout->unwanted_sum, SM86T_F32, -1, -1);
    step.outputs[LOSS_COUNT] = summed(chunk, loss_output(chunk, LOSS_COUNT));
    step.outputs[LOSS_LSE] = lse(chunk);
    step.outputs[LOSS_LOSSES] = loss_output(chunk, LOSS_LOSSES);
    return finish(chunk, &step, "cross_entropy");
}

static sm86t_status add_loss_backward(const struct chunk *chunk)
{
    struct op_step step = chunk->blank;
    step.inputs[LOSS_BACKWARD_D_SUM] = step_input(&step, chunk->problem, HEAD_D_SUM);
    step.inputs[LOSS_BACKWARD_LOGITS] = logits(chunk);
    step.inputs[LOSS_BACKWARD_LABELS] = input(chunk, HEAD_LABELS);
    step.inputs[LOSS_BACKWARD_LSE] = lse(chunk);
    step.inputs[LOSS_BACKWARD_DIVISOR] = step_input(&step, chunk->problem, HEAD_DIVISOR);
    step.outputs[LOSS_D_LOGITS] = logits(chunk);
    return finish(chunk, &step, "cross_entropy_backward");
}

static sm86t_status add_product_backward(const struct chunk *chunk)
{
    struct op_step step = chunk->blank;
    step.inputs[MATMUL_BACKWARD_D_Y] = logits(chunk);
    step.inputs[MATMUL_BACKWARD_X] = input(chunk, HEAD_X);
    step.inputs[MATMUL_BACKWARD_WEIGHT] = input(chunk, HEAD_WEIGHT);
    step.outputs[MATMUL_D_X] = step_output(&step, chunk->problem, HEAD_D_X);
    step.outputs[MATMUL_D_WEIGHT] = summed(chunk, parameter_gradient(chunk, HEAD_D_WEIGHT));
    step.outputs[MATMUL_D_BIAS] = summed(chunk, parameter_gradient(chunk, HEAD_D_BIAS));
    return finish(chunk, &step, "linear_backward");
}

static sm86t_status add_narrowing(const struct chunk *chunk, int gradient)
{
    struct op_step step = {.has_all_rows = true};
    step.inputs[0] = parameter_gradient(chunk, gradient);
    step.outputs[0] = step_output(&step, chunk->problem, gradient);
    return finish(chunk, &step, "copy");
}

static sm86t_status walk(const struct step_list *list, struct step_visitor visitor)
{
    const struct op_problem *problem = list->whole;
    const struct head_layout *layout = (const struct head_layout *)list;
    struct chunk chunk = {problem, layout, visitor};
    bool differentiates = false;
    for (int i = 0; i < HEAD_GRADIENTS; i++)
        differentiates |= wants_gradient(problem, i);
    int64_t rows = problem->extents.rows;
    for (int64_t first = 0; first == 0 || first < rows; first += layout->chunk_rows) {
        chunk.blank.first_row = first;
        chunk.blank.rows = min_i64(layout->chunk_rows, rows - first);
        TRY(add_product(&chunk));
        TRY(add_loss(&chunk));
        if (differentiates) {
            TRY(add_loss_backward(&chunk));
            TRY(add_product_backward(&chunk));
        }
    }
    for (int i = 0; i < HEAD_GRADIENTS; i++) {
        if (layout->wide_gradients[i])
            TRY(add_narrowing(&chunk, i));
    }
    return SM86T_OK;
}

static size_t take(struct head_layout *layout, int64_t bytes)
{
    size_t offset = layout->steps.own_bytes;
    layout->steps.own_bytes += round_up(bytes, MEMORY_ALIGNMENT);
    return offset;
}

struct head_layout head_lay_out(const struct op_problem *problem, int64_t logit_bytes)
{
    struct head_layout layout = {{problem, walk}, choose_chunk_rows(problem, logit_bytes)};
    int64_t logits = layout.chunk_rows * problem->extents.width;
    layout.logits = take(&layout, logits * sm86t_dtype_bytes(logit_type(problem)));
    layout.lse = take(&layout, layout.chunk_rows * (int64_t)sizeof(float));
    layout.unwanted_sum = take(&layout, sizeof(float));
    for (int i = HEAD_D_WEIGHT; i <= HEAD_D_BIAS; i++) {
        const struct operand *gradient = &problem->outputs[i];
        if (wants_gradient(problem, i) && gradient->dtype != SM86T_F32 &&
            layout.chunk_rows < problem->extents.rows)
            layout.wide_gradients[i] =
                take(&layout, operand_elements(gradient) * (int64_t)sizeof(float));
    }
    return layout;
}

/* On a GPU the largest chunks are best, since each adds to the whole of d_weight. */
void head_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct head_layout layout = head_lay_out(problem, HEAD_MOST_LOGIT_BYTES);
    gpu_add_steps(planner, &layout.steps);
}
