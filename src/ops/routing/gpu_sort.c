/* The emitted kernels that choose experts by a hash, and that sort assignments by expert. */
#include "ops/routing/routing.h"

#include "ops/gpu/operands.h"
#include "ops/gpu/reduce.h"
#include "ops/gpu/spread.h"
#include "ops/random/gpu.h"

/* ---- hash_route: a thread for each assignment ---- */

enum {
    IDS,
    CHOSEN,
    HASH_OPERANDS
};

struct hash_spec {
    struct gpu_operands operands;
    int64_t choices;
};

static void emit_hash(struct kb *b, const void *opaque)
{
    const struct hash_spec *spec = opaque;
    struct gpu_tensor tensors[HASH_OPERANDS];
    gpu_declare(b, &spec->operands, tensors);
    kb_val rows = kb_param_u32(b, "rows");
    kb_val experts = kb_param_u32(b, "expert_count");
    struct gpu_random stream = {kb_param_i64(b, "key"), kb_i64(b, 0)};
    struct gpu_place place = gpu_spread_rows(b, rows, spec->choices);

    kb_val id = gpu_load_index(b, KB_NONE, gpu_at(b, tensors[IDS], place.row));
    kb_val first = kb_mul_high(b, gpu_random_block(b, stream, id).v[0], experts);
    kb_val expert = kb_add(b, first, place.unit);
    expert = kb_min(b, expert, kb_sub(b, expert, experts)); /* wraps round, if it is past the end */
    kb_val assignment =
        kb_mad_wide(b, place.row, kb_u32(b, spec->choices), kb_widen(b, place.unit));
    gpu_store_index(b, KB_NONE, gpu_at(b, tensors[CHOSEN], assignment), expert);
}

static void bind_hash(struct gpu_arguments *arguments, const void *opaque,
                      const struct op_problem *problem, const struct op_call *call)
{
    const struct hash_spec *spec = opaque;
    arguments->grid[0] = gpu_row_blocks(call->rows, spec->choices);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, call->rows);
    gpu_pass_u32(arguments, problem->extents.heads);
    gpu_pass_i64(arguments, (int64_t)random_for_hashing(problem->attributes.salt).key);
}

void hash_route_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct hash_spec spec = {.choices = problem->extents.width};
    gpu_list_input(&spec.operands, problem, HASH_ROUTE_IDS, "ids", GPU_INDICES);
    gpu_list_output(&spec.operands, problem, HASH_ROUTE_EXPERTS, "experts", GPU_INDICES);
    struct gpu_launch launch = {emit_hash, bind_hash, &spec, sizeof spec, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "hash-route", &spec.operands, spec.choices, NULL);
}

/* ---- route ----
 * A block serves one expert, and reads all the assignments twice: to count those that go before its
 * own, and to place its own. So blocks share nothing, and need no atomics. The last block takes the
 * assignments that are out of range. A warp has one stretch of them, which keeps them in order. */

enum {
    EXPERTS,
    COUNTS,
    PLACES,
    SOURCES,
    FLAG,
    SORT_OPERANDS
};
enum {
    WARPS = 16,
    LOADS = 4, /* that a lane has under way at once */
    STEP = LOADS * KB_WARP
};

struct sorter {
    struct gpu_tensor tensors[SORT_OPERANDS];
    kb_val expert_count;
    kb_val expert;
    kb_val first; /* of the warp's stretch */
    kb_val end;
};

static kb_val begin_stretch(struct kb *b, const struct sorter *sorter)
{
    kb_val start = kb_for(b, sorter->first, sorter->end, kb_u32(b, STEP));
    return kb_add(b, start, kb_lane(b));
}

/* The experts of a lane's assignments in this step. Past the end, they match no block. */
static kb_vec load_experts(struct kb *b, const struct sorter *sorter, kb_val first)
{
    kb_vec experts = {LOADS};
    for (int i = 0; i < LOADS; i++) {
        kb_val assignment = kb_addi(b, first, i * KB_WARP);
        kb_val exists = kb_lt(b, assignment, sorter->end);
        kb_val expert = gpu_load_index(b, exists, gpu_at(b, sorter->tensors[EXPERTS], assignment));
        expert = kb_low(b, kb_min(b, expert, kb_widen(b, sorter->expert_count)));
        experts.v[i] = kb_select(b, exists, expert, kb_u32(b, UINT32_MAX));
    }
    return experts;
}

static void count_if(struct kb *b, kb_var count, kb_val condition)
{
    gpu_add_to(b, count, kb_select(b, condition, kb_u32(b, 1), kb_u32(b, 0)));
}

/* Stores the expert's count, and gives the place of the warp's first assignment to it. */
static kb_val count_stretches(struct kb *b, const struct sorter *sorter)
{
    kb_var earlier = kb_variable(b, kb_u32(b, 0));
    kb_var own = kb_variable(b, kb_u32(b, 0));
    kb_vec experts = load_experts(b, sorter, begin_stretch(b, sorter));
    for (int i = 0; i < LOADS; i++) {
        count_if(b, earlier, kb_lt(b, experts.v[i], sorter->expert));
        count_if(b, own, kb_eq(b, experts.v[i], sorter->expert));
    }
    kb_end_for(b);

    kb_vec totals = {2, {kb_get(b, earlier), kb_get(b, own)}};
    int bytes = totals.count * (int)sizeof(uint32_t);
    kb_val shared = kb_shared(b, WARPS * bytes, bytes);
    totals = gpu_reduce_each(b, KB_WARP, kb_add, totals);
    kb_store_vec_if(b, kb_eqi(b, kb_lane(b), 0), kb_index(b, shared, kb_warp(b), bytes), 0, totals);
    kb_barrier(b);
    kb_val other = kb_andi(b, kb_lane(b), WARPS - 1);
    totals = kb_load_vec(b, KB_I32, totals.count, kb_index(b, shared, other, bytes), 0);
    kb_val own_before = kb_select(b, kb_lt(b, other, kb_warp(b)), totals.v[1], kb_u32(b, 0));
    totals.v[0] = kb_add(b, totals.v[0], own_before);
    totals = gpu_reduce_each(b, WARPS, kb_add, totals);

    kb_val leads = kb_eqi(b, kb_thread_id(b, KB_X), 0);
    kb_val is_expert = kb_lt(b, sorter->expert, sorter->expert_count);
    kb_val has_strays = kb_and(b, kb_not(b, is_expert), kb_not(b, kb_eqi(b, totals.v[1], 0)));
    gpu_store_index(b, kb_and(b, leads, is_expert),
                    gpu_at(b, sorter->tensors[COUNTS], sorter->expert), totals.v[1]);
    gpu_raise_flag(b, kb_and(b, leads, has_strays), sorter->tensors[FLAG]);
    return totals.v[0];
}

static void place_stretch(struct kb *b, const struct sorter *sorter, kb_val first_place)
{
    kb_val lanes_before = kb_addi(b, kb_shl(b, kb_u32(b, 1), kb_lane(b)), -1);
    kb_var next = kb_variable(b, first_place);
    kb_val first = begin_stretch(b, sorter);
    kb_vec experts = load_experts(b, sorter, first);
    for (int i = 0; i < LOADS; i++) {
        kb_val assignment = kb_addi(b, first, i * KB_WARP);
        kb_val is_own = kb_eq(b, experts.v[i], sorter->expert);
        kb_val lanes = kb_ballot(b, is_own);
        kb_val place = kb_add(b, kb_get(b, next), kb_popcount(b, kb_and(b, lanes, lanes_before)));
        gpu_store_index(b, is_own, gpu_at(b, sorter->tensors[PLACES], assignment), place);
        gpu_store_index(b, is_own, gpu_at(b, sorter->tensors[SOURCES], place), assignment);
        gpu_add_to(b, next, kb_popcount(b, lanes));
    }
    kb_end_for(b);
}

static void emit_sort(struct kb *b, const void *operands)
{
    struct sorter sorter;
    kb_block_size(b, WARPS * KB_WARP, 1, 1);
    gpu_declare(b, operands, sorter.tensors);
    kb_val assignments = kb_param_u32(b, "assignments");
    sorter.expert_count = kb_param_u32(b, "expert_count");
    sorter.expert = kb_block_id(b, KB_X);
    kb_val steps = kb_divi(b, kb_addi(b, assignments, WARPS * STEP - 1), WARPS * STEP);
    kb_val stretch = kb_muli(b, steps, STEP);
    sorter.first = kb_mul(b, kb_warp(b), stretch);
    sorter.end = kb_min(b, kb_add(b, sorter.first, stretch), assignments);
    place_stretch(b, &sorter, count_stretches(b, &sorter));
}

static void bind_sort(struct gpu_arguments *arguments, const void *operands,
                      const struct op_problem *problem, const struct op_call *call)
{
    arguments->grid[0] = problem->extents.heads + 1;
    gpu_pass_operands(arguments, operands, call);
    gpu_pass_u32(arguments, call->rows * problem->extents.width);
    gpu_pass_u32(arguments, problem->extents.heads);
}

/* ---- The imbalance: one warp ---- */

enum {
    FINAL_COUNTS,
    IMBALANCE,
    IMBALANCE_OPERANDS
};

static void emit_imbalance(struct kb *b, const void *operands)
{
    struct gpu_tensor tensors[IMBALANCE_OPERANDS];
    kb_block_size(b, KB_WARP, 1, 1);
    gpu_declare(b, operands, tensors);
    kb_val expert_count = kb_param_u32(b, "expert_count");
    kb_var sum = kb_variable(b, kb_u32(b, 0));
    kb_var peak = kb_variable(b, kb_u32(b, 0));
    kb_val expert = kb_for(b, kb_lane(b), expert_count, kb_u32(b, KB_WARP));
    kb_val count = gpu_load_index(b, KB_NONE, gpu_at(b, tensors[FINAL_COUNTS], expert));
    gpu_add_to(b, sum, kb_low(b, count));
    kb_set(b, peak, kb_max(b, kb_get(b, peak), kb_low(b, count)));
    kb_end_for(b);

    kb_val total = gpu_reduce(b, KB_WARP, kb_add, kb_get(b, sum));
    kb_val most = gpu_reduce(b, KB_WARP, kb_max, kb_get(b, peak));
    kb_val if_all_had_most = kb_mul(b, kb_u32_to_f32(b, most), kb_u32_to_f32(b, expert_count));
    kb_val imbalance = kb_div(b, if_all_had_most, kb_u32_to_f32(b, kb_max(b, total, kb_u32(b, 1))));
    gpu_store_one(b, kb_eqi(b, kb_lane(b), 0), tensors[IMBALANCE], imbalance);
}

static void bind_imbalance(struct gpu_arguments *arguments, const void *operands,
                           const struct op_problem *problem, const struct op_call *call)
{
    gpu_pass_operands(arguments, operands, call);
    gpu_pass_u32(arguments, problem->extents.heads);
}

static void add_imbalance(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_operands operands = {0};
    gpu_list_output(&operands, problem, ROUTE_COUNTS, "counts", GPU_INDICES);
    gpu_list_output(&operands, problem, ROUTE_IMBALANCE, "imbalance", GPU_FIXED);
    struct gpu_launch launch = {emit_imbalance,  bind_imbalance,        &operands,
                                sizeof operands, .reduction_passes = 2, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "route-imbalance", &operands, 0, NULL);
}

void route_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_operands operands = {0};
    gpu_list_input(&operands, problem, ROUTE_EXPERTS, "experts", GPU_INDICES);
    gpu_list_output(&operands, problem, ROUTE_COUNTS, "counts", GPU_INDICES);
    gpu_list_output(&operands, problem, ROUTE_PLACES, "places", GPU_INDICES);
    gpu_list_output(&operands, problem, ROUTE_SOURCES, "sources", GPU_INDICES);
    gpu_list_index_flag(&operands);
    struct gpu_launch launch = {emit_sort,
                                bind_sort,
                                &operands,
                                sizeof operands,
                                .reduction_passes = 1,
                                .algorithm_passes = 2};
    gpu_add_variant(planner, &launch, "route-sort", &operands, 0, NULL);
    if (operand_present(&problem->outputs[ROUTE_IMBALANCE]))
        add_imbalance(planner, problem);
}
