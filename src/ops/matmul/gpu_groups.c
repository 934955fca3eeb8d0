/* A GEMM whose rows come in groups, each with a weight of its own. Only the device knows the
 * groups' sizes, so the grid has enough blocks for any, and each block looks its group up.
 *
 * The rows after the last group count as one more, with no depth, and so get zeros. */
#include "ops/matmul/gemm_kernel.h"

#include "base/numbers.h"
#include "ops/gpu/access.h"
#include "ops/gpu/reduce.h"

/* ---- On the host ---- */

static int64_t group_count(const struct gemm_kernel *kernel, const struct op_problem *problem)
{
    return problem->inputs[kernel->gemm.groups.counts].width;
}

/* The rows of one group's weight. */
static int64_t weight_rows(const struct gemm_kernel *kernel, const struct op_problem *problem)
{
    const struct gemm_request *gemm = &kernel->gemm;
    int slot = gemm->layout == GEMM_TN ? GEMM_EXTRA : GEMM_RIGHT;
    return gemm_operand_of(problem, &gemm->operands[slot], 0)->shape[1];
}

void gemm_shape_groups(struct gemm_shape *shape, const struct gemm_kernel *kernel,
                       const struct op_problem *problem)
{
    int64_t *sizes = shape->sizes[0];
    int64_t groups = group_count(kernel, problem);
    if (kernel->gemm.layout == GEMM_NT)
        sizes[GEMM_COLUMNS] = weight_rows(kernel, problem);
    if (kernel->gemm.layout == GEMM_TN) {
        sizes[GEMM_ROWS] *= groups;
        sizes[GEMM_DEPTH] = divide_up(sizes[GEMM_DEPTH], max_i64(groups, 1));
    }
}

void gemm_pass_groups(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
                      const struct op_problem *problem, const struct op_call *call)
{
    const struct gemm_tile *tile = &kernel->schedule.tile;
    struct gemm_shape shape = gemm_shape_of(kernel, problem, call->rows);
    int64_t groups = group_count(kernel, problem);
    int64_t lines = kernel->gemm.layout == GEMM_TN
                        ? groups * divide_up(weight_rows(kernel, problem), tile->rows)
                        : min_i64(call->rows, divide_up(call->rows, tile->rows) + groups);
    shape.sizes[0][GEMM_ROWS] = lines * tile->rows;
    gemm_pass_location(arguments, &shape, tile->rows, tile->columns, 0);
    gpu_pass_pointer(arguments, call->inputs[kernel->gemm.groups.counts]);
    gpu_pass_pointer(arguments, call->index_flag);
    gpu_pass_u32(arguments, (uint32_t)groups);
    gpu_pass_u32(arguments, (uint32_t)call->rows);
    gpu_pass_u32(arguments, (uint32_t)weight_rows(kernel, problem));
}

/* ---- In the kernel ---- */

struct groups {
    struct gpu_tensor counts;
    struct gpu_tensor index_flag;
    kb_val count;
    kb_val rows; /* of them all */
    kb_val weight_rows;
};

enum {
    NUMBER, /* what a search gives of a group */
    FIRST_ROW,
    END_ROW,
    FIRST_LINE, /* of tiles, where each group starts a new one */
    FACTS
};

/* A running total over the lanes, and over calls, which stops at `most`. */
struct span {
    kb_val first;
    kb_val end;
};

static struct span take_span(struct kb *b, kb_var total, kb_val size, kb_val most)
{
    kb_val before = kb_get(b, total);
    for (int distance = 1; distance < KB_WARP; distance *= 2) {
        kb_val below = kb_shuffle(b, KB_SHUFFLE_UP, size, kb_u32(b, distance));
        kb_val sum = kb_min(b, kb_add(b, size, below), most);
        size = kb_select(b, kb_lti(b, kb_lane(b), distance), size, sum);
    }
    struct span span = {.end = kb_min(b, kb_add(b, before, size), most)};
    kb_val previous = kb_shuffle(b, KB_SHUFFLE_UP, span.end, kb_u32(b, 1));
    span.first = kb_select(b, kb_eqi(b, kb_lane(b), 0), before, previous);
    kb_set(b, total, kb_shuffle(b, KB_SHUFFLE_INDEX, span.end, kb_u32(b, KB_WARP - 1)));
    return span;
}

static struct span rows_of_group(struct kb *b, const struct groups *groups, kb_var total,
                                 kb_val number)
{
    kb_val exists = kb_lt(b, number, groups->count);
    kb_val count = gpu_load_index(b, exists, gpu_at(b, groups->counts, number));
    kb_val fitting =
        kb_min_signed(b, kb_max_signed(b, count, kb_i64(b, 0)), kb_widen(b, groups->rows));
    kb_val size = kb_select(b, exists, kb_low(b, fitting), groups->rows);
    struct span rows = take_span(b, total, size, groups->rows);
    kb_val is_cut = kb_ne(b, count, kb_widen(b, kb_sub(b, rows.end, rows.first)));
    gpu_raise_flag(b, kb_and(b, exists, is_cut), groups->index_flag);
    return rows;
}

/* Finds the group that has line number `wanted`, of tiles that are `tile_rows` high; or with no
 * tiles, the group of that number. If there is none, every fact is 0. A lane takes each group. */
static kb_vec find_group(struct kb *b, const struct groups *groups, kb_val wanted, int tile_rows)
{
    kb_var found[FACTS];
    for (int i = 0; i < FACTS; i++)
        found[i] = kb_variable(b, kb_u32(b, 0));
    kb_var rows_so_far = kb_variable(b, kb_u32(b, 0));
    kb_var lines_so_far = kb_variable(b, kb_u32(b, 0));

    kb_val start = kb_for(b, kb_u32(b, 0), kb_addi(b, groups->count, 1), kb_u32(b, KB_WARP));
    kb_val number = kb_add(b, start, kb_lane(b));
    struct span rows = rows_of_group(b, groups, rows_so_far, number);
    struct span lines = {number, kb_addi(b, number, 1)};
    if (tile_rows) {
        kb_val size = kb_sub(b, rows.end, rows.first);
        kb_val tiles = kb_divi(b, kb_addi(b, size, tile_rows - 1), tile_rows);
        lines = take_span(b, lines_so_far, tiles, groups->rows);
    }
    kb_val is_wanted = kb_and(b, kb_le(b, lines.first, wanted), kb_lt(b, wanted, lines.end));
    const kb_val own[FACTS] = {number, rows.first, rows.end, lines.first};
    for (int i = 0; i < FACTS; i++)
        kb_set(b, found[i], kb_select(b, is_wanted, own[i], kb_get(b, found[i])));
    kb_end_for(b);

    kb_vec facts = {FACTS};
    for (int i = 0; i < FACTS; i++)
        facts.v[i] = kb_get(b, found[i]);
    facts = gpu_reduce_each(b, KB_WARP, kb_max, facts);
    for (int i = 0; i < FACTS; i++)
        facts.v[i] = kb_uniform(b, facts.v[i]);
    return facts;
}

/* The block has a tile of some group's rows, and reads that group's weight. */
static void enter_rows(struct kb *b, struct gemm_block *block, const struct groups *groups,
                       kb_val line)
{
    int tile_rows = block->kernel->schedule.tile.rows;
    kb_vec group = find_group(b, groups, line, tile_rows);
    kb_exit_if(b, kb_eqi(b, group.v[END_ROW], 0));
    block->row = kb_madi(b, kb_sub(b, line, group.v[FIRST_LINE]), tile_rows, group.v[FIRST_ROW]);
    block->sizes[GEMM_ROWS] = group.v[END_ROW];
    block->first_rows[GEMM_RIGHT] = kb_mul(b, group.v[NUMBER], groups->weight_rows);
    bool has_member = tile_given(block->member);
    kb_val *depth = has_member ? &block->sizes[GEMM_DEPTH] : &block->joined_sizes[0];
    *depth = kb_select(b, kb_lt(b, group.v[NUMBER], groups->count), *depth, kb_u32(b, 0));
}

/* The block has a tile of one weight's gradient, whose depth is that group's rows. */
static void enter_weight(struct kb *b, struct gemm_block *block, const struct groups *groups,
                         kb_val line)
{
    int tile_rows = block->kernel->schedule.tile.rows;
    kb_val lines_each = kb_divi(b, kb_addi(b, groups->weight_rows, tile_rows - 1), tile_rows);
    kb_val number = kb_div(b, line, lines_each);
    kb_vec group = find_group(b, groups, number, 0);
    block->row = kb_muli(b, kb_rem(b, line, lines_each), tile_rows);
    block->sizes[GEMM_ROWS] = groups->weight_rows;
    block->sizes[GEMM_DEPTH] = kb_sub(b, group.v[END_ROW], group.v[FIRST_ROW]);
    block->first_rows[GEMM_LEFT] = group.v[FIRST_ROW];
    block->first_rows[GEMM_RIGHT] = group.v[FIRST_ROW];
    block->first_rows[GEMM_EXTRA] = kb_mul(b, number, groups->weight_rows);
}

void gemm_enter_group(struct kb *b, struct gemm_block *block)
{
    const struct gemm_kernel *kernel = block->kernel;
    struct groups groups = {{kernel->gemm.groups.dtype}, {SM86T_I32}};
    groups.counts.address = kb_param_ptr(b, "counts");
    groups.index_flag.address = kb_param_ptr(b, "index_flag");
    groups.count = kb_param_u32(b, "groups");
    groups.rows = kb_param_u32(b, "grouped_rows");
    groups.weight_rows = kb_param_u32(b, "weight_rows");
    kb_val line = kb_divi(b, block->row, kernel->schedule.tile.rows);
    (kernel->gemm.layout == GEMM_TN ? enter_weight : enter_rows)(b, block, &groups, line);
}
