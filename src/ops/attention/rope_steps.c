/* rope_sdpa and its backward op as separate ops: for the CPU, and for heads that the attention
 * kernels cannot turn themselves. */
#include "ops/attention/attention.h"

int rope_sdpa_table_input(const struct op_problem *problem)
{
    return sdpa_documents_input(problem) + 1;
}

/* The outputs follow those of sdpa, as the inputs do. */
static sm86t_status add_attention(const struct op_problem *problem, struct step_visitor visitor)
{
    bool is_backward = problem->contract->is_backward;
    struct op_step step = {.rows = problem->extents.rows};
    for (int i = 0; i < rope_sdpa_table_input(problem); i++)
        step.inputs[i] = step_input(&step, problem, i);
    for (int i = 0; i <= (is_backward ? SDPA_D_V : SDPA_LSE); i++)
        step.outputs[i] = step_output(&step, problem, i);
    if (!is_backward) {
        step.inputs[SDPA_Q] = step_output(&step, problem, ROPE_SDPA_Y_Q);
        step.inputs[SDPA_K] = step_output(&step, problem, ROPE_SDPA_Y_K);
    }
    return step_visit(&step, is_backward ? "sdpa_backward" : "sdpa", problem, visitor);
}

static sm86t_status add_rope(const struct op_problem *problem, int first_side,
                             struct step_visitor visitor)
{
    static const char *const contracts[][2] = {{"rope", "rope_backward"},
                                               {"rope_qk", "rope_qk_backward"}};
    bool is_backward = problem->contract->is_backward;
    struct op_step step = {.rows = problem->extents.rows};
    int count = 0;
    for (int side = first_side; side <= SDPA_K; side++) {
        struct step_operand output =
            step_output(&step, problem, (is_backward ? SDPA_D_Q : ROPE_SDPA_Y_Q) + side);
        if (!output.tensor.dtype)
            continue;
        step.outputs[count] = output;
        step.inputs[count++] = is_backward ? output : step_input(&step, problem, side);
    }
    if (count == 0)
        return SM86T_OK;
    step.inputs[count] = step_input(&step, problem, rope_sdpa_table_input(problem));
    step.inputs[count + 1] = step_input(&step, problem, rope_sdpa_table_input(problem) + 1);
    return step_visit(&step, contracts[count - 1][is_backward], problem, visitor);
}

sm86t_status rope_sdpa_walk(const struct step_list *list, struct step_visitor visitor)
{
    if (list->whole->contract->is_backward) {
        TRY(add_attention(list->whole, visitor));
        return add_rope(list->whole, SDPA_Q, visitor);
    }
    TRY(add_rope(list->whole, SDPA_Q, visitor));
    return add_attention(list->whole, visitor);
}

sm86t_status rope_sdpa_walk_keys(const struct step_list *list, struct step_visitor visitor)
{
    return add_rope(list->whole, SDPA_K, visitor);
}
