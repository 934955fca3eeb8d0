/* The emitted kernels of top_k. Forward, a team holds a row and takes a round for each choice.
 * Backward, a thread looks through the row's choices for those in its pack. */
#include "ops/top_k/top_k.h"

#include "ops/gpu/spread.h"
#include "ops/gpu/team.h"

#include <math.h>

enum {
    X, /* or d_x */
    VALUES,
    INDICES,
    FLAG,
    OPERANDS
};

static kb_val rank_of(struct kb *b, kb_val x)
{
    kb_val bits = kb_as_i32(b, x);
    kb_val magnitude = kb_andi(b, bits, INT32_MAX);
    kb_val with_sign = kb_select(b, kb_eq(b, bits, magnitude), magnitude, kb_neg(b, magnitude));
    return kb_select(b, kb_ne(b, x, x), kb_u32(b, UINT32_MAX),
                     kb_add(b, with_sign, kb_u32(b, TOP_K_ZERO_RANK)));
}

struct choice {
    kb_val rank;
    kb_val column;
};

/* The best of those with a lower rank than `from`, or with the same and from its column on. */
static struct choice choose(struct kb *b, const struct gpu_team *team, struct gpu_row *x,
                            struct choice from)
{
    kb_var best = kb_variable(b, kb_u32(b, 0));
    kb_var place = kb_variable(b, kb_u32(b, UINT32_MAX));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);) {
        struct gpu_strip strip = gpu_read(&sweep, x);
        for (int i = 0; i < strip.count; i++) {
            kb_val rank = rank_of(b, strip.v[i]);
            kb_val column = kb_addi(b, gpu_strip_column(&sweep), gpu_strip_offset(&sweep, i));
            kb_val is_tie = kb_and(b, kb_eq(b, rank, from.rank), kb_ge(b, column, from.column));
            kb_val is_open = kb_or(b, kb_lt(b, rank, from.rank), is_tie);
            kb_val wins = kb_and(b, is_open, kb_gt(b, rank, kb_get(b, best)));
            kb_set(b, best, kb_select(b, wins, rank, kb_get(b, best)));
            kb_set(b, place, kb_select(b, wins, column, kb_get(b, place)));
        }
    }
    kb_val top = gpu_reduce(b, team->threads, kb_max, kb_get(b, best));
    kb_val own =
        kb_select(b, kb_eq(b, kb_get(b, best), top), kb_get(b, place), kb_u32(b, UINT32_MAX));
    return (struct choice){top, gpu_reduce(b, team->threads, kb_min, own)};
}

/* Each of a round's two reductions has a barrier, which guards the other's shared memory. */
static void emit_forward(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, spec, tensors);
    kb_val count = kb_param_u32(b, "count");
    struct gpu_tensor whole_row = gpu_at_row(b, tensors[X], team.row);
    struct gpu_tensor values = gpu_at_row(b, tensors[VALUES], team.row);
    struct gpu_tensor indices = gpu_at(b, tensors[INDICES], kb_mul_wide(b, team.row, count));
    struct gpu_row x = gpu_row(b, &team, tensors[X]);
    x.fill = -INFINITY; /* which loses to any element of the row, by its column if not its rank */
    gpu_keep(b, &team, &x);

    kb_var rank = kb_variable(b, kb_u32(b, UINT32_MAX));
    kb_var column = kb_variable(b, kb_u32(b, 0));
    kb_val round = kb_for(b, kb_u32(b, 0), count, kb_u32(b, 1));
    struct choice chosen =
        choose(b, &team, &x, (struct choice){kb_get(b, rank), kb_get(b, column)});
    kb_set(b, rank, chosen.rank);
    kb_set(b, column, kb_addi(b, chosen.column, 1));
    kb_vec value = gpu_load(b, team.leads, gpu_at(b, whole_row, chosen.column), 0, 1, 0);
    gpu_store(b, team.leads, gpu_at(b, values, round), 0, value);
    gpu_store_index(b, team.leads, gpu_at(b, indices, round), chosen.column);
    kb_end_for(b);
}

static void bind_forward(struct gpu_arguments *arguments, const void *spec,
                         const struct op_problem *problem, const struct op_call *call)
{
    gpu_bind_teams(arguments, spec, problem, call);
    gpu_pass_u32(arguments, problem->extents.depth);
}

void top_k_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_team_spec spec = {.width = problem->extents.width};
    gpu_list_input(&spec.operands, problem, TOP_K_X, "x", GPU_ROWS);
    gpu_list_output(&spec.operands, problem, TOP_K_VALUES, "values", GPU_SINGLES);
    gpu_list_output(&spec.operands, problem, TOP_K_INDICES, "indices", GPU_INDICES);
    struct gpu_launch launch = {emit_forward, bind_forward,          &spec,
                                sizeof spec,  .reduction_passes = 2, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "top-k", &spec.operands, spec.width, NULL);
}

struct backward_spec {
    struct gpu_operands operands;
    int64_t width;
    int pack;
};

static void emit_backward(struct kb *b, const void *opaque)
{
    const struct backward_spec *spec = opaque;
    struct gpu_tensor tensors[OPERANDS];
    gpu_declare(b, &spec->operands, tensors);
    kb_val rows = kb_param_u32(b, "rows");
    kb_val count = kb_param_u32(b, "count");
    struct gpu_place place = gpu_spread_rows(b, rows, spec->width / spec->pack);
    kb_val column = kb_muli(b, place.unit, spec->pack);
    struct gpu_tensor d_values = gpu_at_row(b, tensors[VALUES], place.row);
    struct gpu_tensor indices = gpu_at(b, tensors[INDICES], kb_mul_wide(b, place.row, count));
    kb_var sums[KB_VEC_MOST];
    for (int i = 0; i < spec->pack; i++)
        sums[i] = kb_variable(b, kb_f32(b, 0));

    kb_val choice = kb_for(b, kb_u32(b, 0), count, kb_u32(b, 1));
    kb_val index = gpu_load_index(b, KB_NONE, gpu_at(b, indices, choice));
    kb_val d_value = gpu_load_one(b, gpu_at(b, d_values, choice));
    kb_val in_range = kb_lti(b, index, spec->width);
    kb_val in_pack = kb_sub(b, kb_low(b, index), column);
    for (int i = 0; i < spec->pack; i++) {
        kb_val is_chosen = kb_and(b, in_range, kb_eqi(b, in_pack, i));
        gpu_add_to(b, sums[i], kb_select(b, is_chosen, d_value, kb_f32(b, 0)));
    }
    gpu_raise_flag(b, kb_not(b, in_range), tensors[FLAG]);
    kb_end_for(b);

    kb_vec d_x = {spec->pack};
    for (int i = 0; i < spec->pack; i++)
        d_x.v[i] = kb_get(b, sums[i]);
    gpu_store(b, KB_NONE, gpu_at_row(b, gpu_at(b, tensors[X], column), place.row), 0, d_x);
}

static void bind_backward(struct gpu_arguments *arguments, const void *opaque,
                          const struct op_problem *problem, const struct op_call *call)
{
    const struct backward_spec *spec = opaque;
    arguments->grid[0] = gpu_row_blocks(call->rows, spec->width / spec->pack);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, call->rows);
    gpu_pass_u32(arguments, problem->extents.depth);
}

void top_k_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    if (!operand_present(&problem->outputs[TOP_K_D_X]))
        return;
    struct backward_spec spec = {.width = problem->extents.width};
    gpu_list_output(&spec.operands, problem, TOP_K_D_X, "d_x", GPU_ROWS);
    gpu_list_input(&spec.operands, problem, TOP_K_BACKWARD_D_VALUES, "d_values", GPU_SINGLES);
    gpu_list_input(&spec.operands, problem, TOP_K_BACKWARD_INDICES, "indices", GPU_INDICES);
    gpu_list_index_flag(&spec.operands);
    spec.pack = gpu_pack(&spec.operands, spec.width);
    struct gpu_launch launch = {emit_backward, bind_backward, &spec, sizeof spec,
                                .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "top-k-backward", &spec.operands, spec.width, NULL);
}
