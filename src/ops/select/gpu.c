/* The emitted kernel of argmax. */
#include "ops/select/select.h"

#include "ops/gpu/team.h"

#include <math.h>

enum {
    X,
    INDEX,
    OPERANDS
};

static kb_val is_nan(struct kb *b, kb_val x)
{
    return kb_ne(b, x, x);
}

/* The greater, or the NaN. */
static kb_val greatest(struct kb *b, kb_val x, kb_val y)
{
    return kb_select(b, kb_or(b, is_nan(b, x), is_nan(b, y)), kb_f32(b, NAN), kb_max(b, x, y));
}

static void emit_argmax(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    struct gpu_row x = gpu_row(b, &team, tensors[X]);
    x.fill = -INFINITY;

    /* A thread meets its columns in rising order, so it keeps the first of equals. */
    kb_var best = kb_variable(b, kb_f32(b, -INFINITY));
    kb_var column = kb_variable(b, team.column);
    for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = gpu_read(&sweep, &x);
        kb_val held = kb_get(b, best);
        kb_val offset = kb_sub(b, kb_get(b, column), gpu_strip_column(&sweep));
        for (int i = 0; i < strip.count; i++) {
            kb_val stays = kb_or(b, kb_le(b, strip.v[i], held), is_nan(b, held));
            held = kb_select(b, stays, held, strip.v[i]);
            offset = kb_select(b, stays, offset, kb_u32(b, gpu_strip_offset(&sweep, i)));
        }
        kb_set(b, best, held);
        kb_set(b, column, kb_add(b, offset, gpu_strip_column(&sweep)));
    }

    kb_val own = kb_get(b, best);
    kb_val top = gpu_reduce(b, team.threads, greatest, own);
    kb_val has_top = kb_or(b, kb_eq(b, own, top), is_nan(b, own));
    kb_val candidate = kb_select(b, has_top, kb_get(b, column), kb_u32(b, UINT32_MAX));
    kb_val first = gpu_reduce(b, team.threads, kb_min, candidate);
    gpu_store_index(b, team.leads, gpu_at(b, tensors[INDEX], team.row), first);
}

void argmax_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_team_spec spec = {.width = problem->extents.width};
    gpu_list_input(&spec.operands, problem, ARGMAX_X, "x", GPU_ROWS);
    gpu_list_output(&spec.operands, problem, ARGMAX_INDEX, "index", GPU_INDICES);
    struct gpu_launch launch = {emit_argmax, gpu_bind_teams,        &spec,
                                sizeof spec, .reduction_passes = 2, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "argmax", &spec.operands, spec.width, NULL);
}
