/* Finds where each token's document starts and ends, so that an attention block can bound its work
 * with one load. A warp takes 32 tokens and looks back from them for the latest change of id. The
 * ends are found by the same code, on the row read backwards. */
#include "ops/attention/flash.h"

#include "base/numbers.h"
#include "ops/gpu/operands.h"
#include "ops/gpu/reduce.h"

enum {
    IDS,
    BOUNDS,
    OPERANDS
};

struct row {
    struct gpu_tensor ids;
    kb_val tokens;
    kb_val is_mirrored;
};

static kb_val token_at(struct kb *b, const struct row *row, kb_val place)
{
    return kb_select(b, row->is_mirrored, kb_sub(b, kb_addi(b, row->tokens, -1), place), place);
}

/* The place, if a document starts there, and otherwise 0. */
static kb_val start_at(struct kb *b, const struct row *row, kb_val place)
{
    kb_val before = kb_addi(b, place, -1);
    kb_val has_both = kb_lt(b, before, kb_addi(b, row->tokens, -1));
    kb_val id = gpu_load_index(b, has_both, gpu_at(b, row->ids, token_at(b, row, place)));
    kb_val previous = gpu_load_index(b, has_both, gpu_at(b, row->ids, token_at(b, row, before)));
    return kb_select(b, kb_ne(b, id, previous), place, kb_u32(b, 0));
}

/* The latest start before the warp's first place. */
static kb_val earlier_start(struct kb *b, const struct row *row, kb_val first)
{
    kb_var start = kb_variable(b, kb_u32(b, 0));
    kb_var at = kb_variable(b, first);
    kb_do(b);
    kb_set(b, at, kb_addi(b, kb_get(b, at), -KB_WARP));
    kb_val found = start_at(b, row, kb_add(b, kb_get(b, at), kb_lane(b)));
    kb_set(b, start, found);
    kb_val none = kb_vote_all(b, kb_eqi(b, found, 0));
    kb_while(b, kb_and(b, none, kb_gt_signed(b, kb_get(b, at), kb_u32(b, 0))));
    return gpu_reduce(b, KB_WARP, kb_max, kb_get(b, start));
}

static void emit(struct kb *b, const void *spec)
{
    struct gpu_tensor tensors[OPERANDS];
    kb_block_size(b, KB_WARP, 1, 1);
    gpu_declare(b, spec, tensors);
    kb_val tokens = kb_param_u32(b, "tokens");
    kb_val warps = kb_divi(b, kb_addi(b, tokens, KB_WARP - 1), KB_WARP);
    kb_val batch = kb_div(b, kb_block_id(b, KB_X), warps);
    kb_val first = kb_muli(b, kb_sub(b, kb_block_id(b, KB_X), kb_mul(b, batch, warps)), KB_WARP);
    kb_val row_start = kb_mul_wide(b, batch, tokens);
    kb_val side = kb_block_id(b, KB_Y);
    struct row row = {gpu_at(b, tensors[IDS], row_start), tokens, kb_eqi(b, side, FLASH_END)};

    kb_val place = kb_add(b, first, kb_lane(b));
    kb_val start = start_at(b, &row, place);
    for (int distance = 1; distance < KB_WARP; distance *= 2) {
        kb_val below = kb_shuffle(b, KB_SHUFFLE_UP, start, kb_u32(b, distance));
        start = kb_max(b, start, below);
    }
    kb_val earlier = earlier_start(b, &row, first);
    start = kb_max(b, start, earlier);

    kb_val to = kb_index(b, tensors[BOUNDS].address, row_start, FLASH_BOUNDS_BYTES);
    to = kb_index(b, to, token_at(b, &row, place), FLASH_BOUNDS_BYTES);
    kb_store_if(b, kb_lt(b, place, tokens), KB_MEM_I32, kb_index(b, to, side, sizeof(int32_t)), 0,
                kb_select(b, row.is_mirrored, kb_sub(b, tokens, start), start));
}

static void bind(struct gpu_arguments *arguments, const void *spec,
                 const struct op_problem *problem, const struct op_call *call)
{
    arguments->grid[KB_X] = call->rows * divide_up(problem->extents.queries, KB_WARP);
    arguments->grid[KB_Y] = FLASH_BOUNDS;
    gpu_pass_operands(arguments, spec, call);
    gpu_pass_u32(arguments, (uint32_t)problem->extents.queries);
}

size_t flash_add_documents(struct gpu_planner *planner, const struct op_problem *problem)
{
    size_t tokens = (size_t)(problem->extents.rows * problem->extents.queries);
    size_t bounds = gpu_reserve(planner, tokens * FLASH_BOUNDS_BYTES);
    struct gpu_operands operands = {0};
    gpu_list_input(&operands, problem, sdpa_documents_input(problem), "documents", GPU_INDICES);
    gpu_list_workspace(&operands, bounds, FLASH_BOUNDS, "bounds", GPU_FIXED);
    struct gpu_launch launch = {
        emit, bind, &operands, sizeof operands, .reduction_passes = 1, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "sdpa-documents", &operands, 0, NULL);
    return bounds;
}
