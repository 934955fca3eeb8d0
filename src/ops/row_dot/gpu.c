/* The emitted kernels of row_dot: a team shares each row. */
#include "ops/row_dot/gpu.h"

#include "ops/row_dot/row_dot.h"

enum {
    A,
    B,
    Y, /* or d_y */
    FORWARD_OPERANDS
};
enum {
    D_A = FORWARD_OPERANDS,
    D_B,
    BACKWARD_OPERANDS
};

kb_val gpu_row_dot(struct kb *b, const struct gpu_team *team, struct gpu_row first,
                   struct gpu_row second)
{
    kb_var total = kb_variable(b, kb_f32(b, 0));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        struct gpu_strip left = gpu_read(&sweep, &first);
        struct gpu_strip right = gpu_read(&sweep, &second);
        for (int i = 0; i < left.count; i++)
            gpu_add_product(b, total, left.v[i], right.v[i]);
    }
    return gpu_reduce(b, team->threads, kb_add, kb_get(b, total));
}

static void emit_forward(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[FORWARD_OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    kb_val dot =
        gpu_row_dot(b, &team, gpu_row(b, &team, tensors[A]), gpu_row(b, &team, tensors[B]));
    gpu_store_one(b, team.leads, gpu_at(b, tensors[Y], team.row), dot);
}

static void write_scaled(struct kb *b, const struct gpu_team *team, struct gpu_tensor to,
                         struct gpu_tensor from, kb_val factor)
{
    if (!gpu_present(to))
        return;
    struct gpu_row source = gpu_row(b, team, from);
    struct gpu_row target = gpu_row(b, team, to);
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = gpu_read(&sweep, &source);
        for (int i = 0; i < strip.count; i++)
            strip.v[i] = kb_mul(b, strip.v[i], factor);
        gpu_write(&sweep, &target, &strip);
    }
}

static void emit_backward(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[BACKWARD_OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    kb_val d_y = gpu_load_one(b, gpu_at(b, tensors[Y], team.row));
    write_scaled(b, &team, tensors[D_A], tensors[B], d_y);
    write_scaled(b, &team, tensors[D_B], tensors[A], d_y);
}

void row_dot_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_team_spec spec = {.width = problem->extents.width};
    gpu_list_input(&spec.operands, problem, ROW_DOT_A, "a", GPU_ROWS);
    gpu_list_input(&spec.operands, problem, ROW_DOT_B, "b", GPU_ROWS);
    gpu_list_output(&spec.operands, problem, ROW_DOT_Y, "y", GPU_DENSE_SINGLES);
    struct gpu_launch launch = {emit_forward, gpu_bind_teams,        &spec,
                                sizeof spec,  .reduction_passes = 1, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "row-dot", &spec.operands, spec.width, NULL);
}

void row_dot_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    if (!operand_present(&problem->outputs[ROW_DOT_D_A]) &&
        !operand_present(&problem->outputs[ROW_DOT_D_B]))
        return;
    struct gpu_team_spec spec = {.width = problem->extents.width};
    gpu_list_input(&spec.operands, problem, ROW_DOT_BACKWARD_A, "a", GPU_ROWS);
    gpu_list_input(&spec.operands, problem, ROW_DOT_BACKWARD_B, "b", GPU_ROWS);
    gpu_list_input(&spec.operands, problem, ROW_DOT_BACKWARD_D_Y, "d_y", GPU_DENSE_SINGLES);
    gpu_list_output(&spec.operands, problem, ROW_DOT_D_A, "d_a", GPU_ROWS);
    gpu_list_output(&spec.operands, problem, ROW_DOT_D_B, "d_b", GPU_ROWS);
    struct gpu_launch launch = {emit_backward, gpu_bind_teams, &spec, sizeof spec,
                                .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "row-dot-backward", &spec.operands, spec.width, NULL);
}
