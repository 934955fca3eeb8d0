/* The emitted kernels of the embedding's gradient.
 *
 * A warp owns some columns of one table row. It searches the ids for that row, 32 at a time, and
 * adds the rows of d_y in the order of their ids. So no two warps write one place, and the sum is
 * rounded once.
 *
 * With a large table that search would cost more than the sums. The ids are then cut into at
 * most 32 segments, and a launch first gives each table row a word that marks the segments that
 * hold its id. It uses an atomic OR, whose result does not depend on order. */
#include "ops/embedding/gpu.h"

#include "base/numbers.h"
#include "ops/gpu/functions.h"
#include "ops/gpu/operands.h"
#include "ops/gpu/reduce.h"

enum {
    BLOCK_WARPS = 4,
    MARK_THREADS = 512,
    MARK_ROWS = 8192,   /* of the table, for each block that marks */
    LANE_ELEMENTS = 8,  /* of a row, at most */
    ROWS_IN_FLIGHT = 4, /* of d_y: an id that is often repeated waits for memory this much less */
    SEGMENTS = 32,      /* the bits of a word */
    CHEAP_SEARCH = 32 * 1024 /* steps of a warp, in all, that cost less than one more launch */
};

/* The kernel that marks takes the first three. */
enum {
    MARKS,
    IDS,
    FLAG,
    D_Y,
    D_TABLE,
    OPERANDS
};

struct spec {
    struct gpu_operands operands;
    int64_t width;
    int pack;
    int lane_packs;
    int64_t tiles; /* warps along a row */
    bool has_ignored;
};

/* A segment is a power of two ids, and at least a warp's worth. */
static int segment_shift(int64_t ids)
{
    int shift = 0;
    while (1 << shift < KB_WARP || (int64_t)SEGMENTS << shift < ids)
        shift++;
    return shift;
}

/* The parameters that follow the operands. */
struct sizes {
    kb_val ids;
    kb_val segment_shift;
    struct embedding_bounds bounds;
};

static struct sizes declare_sizes(struct kb *b)
{
    struct sizes sizes;
    sizes.ids = kb_param_u32(b, "rows");
    sizes.segment_shift = kb_param_u32(b, "segment_shift");
    sizes.bounds = embedding_declare_bounds(b);
    return sizes;
}

static void pass_sizes(struct gpu_arguments *arguments, const struct op_problem *problem,
                       const struct op_call *call)
{
    gpu_pass_u32(arguments, call->rows);
    gpu_pass_u32(arguments, segment_shift(call->rows));
    embedding_pass_bounds(arguments, problem);
}

/* A block clears the marks of its own table rows, and then looks through all the ids for them. */
static void emit_mark(struct kb *b, const void *operands)
{
    kb_block_size(b, MARK_THREADS, 1, 1);
    struct gpu_tensor tensors[OPERANDS];
    gpu_declare(b, operands, tensors);
    struct sizes sizes = declare_sizes(b);
    kb_val thread = kb_thread_id(b, KB_X);
    kb_val threads = kb_u32(b, MARK_THREADS);
    kb_val first = kb_muli(b, kb_block_id(b, KB_X), MARK_ROWS);
    kb_val owned =
        kb_min(b, kb_sub(b, kb_low(b, sizes.bounds.table_rows), first), kb_u32(b, MARK_ROWS));
    struct gpu_tensor marks = gpu_at(b, tensors[MARKS], first);
    kb_val cleared = kb_for(b, thread, owned, threads);
    kb_store(b, KB_MEM_I32, gpu_at(b, marks, cleared).address, 0, kb_u32(b, 0));
    kb_end_for(b);
    kb_barrier(b);

    kb_val row = kb_for(b, thread, sizes.ids, threads);
    kb_val id = gpu_load_index(b, KB_NONE, gpu_at(b, tensors[IDS], row));
    kb_val in_range = kb_lt(b, id, sizes.bounds.table_rows);
    kb_val place = kb_sub(b, kb_low(b, id), first);
    kb_val mark = kb_shl(b, kb_u32(b, 1), kb_shr(b, row, sizes.segment_shift));
    kb_val is_owned = kb_and(b, in_range, kb_lt(b, place, owned));
    kb_atomic_if(b, is_owned, KB_ATOMIC_OR, gpu_at(b, marks, place).address, 0, mark);
    gpu_raise_flag(b, embedding_is_stray(b, &sizes.bounds, id), tensors[FLAG]);
    kb_end_for(b);
}

static void bind_mark(struct gpu_arguments *arguments, const void *operands,
                      const struct op_problem *problem, const struct op_call *call)
{
    arguments->grid[0] = max_i64(divide_up(problem->extents.depth, MARK_ROWS), 1);
    gpu_pass_operands(arguments, operands, call);
    pass_sizes(arguments, problem, call);
}

/* One id may occur thousands of times, so its sum keeps what each addition rounds away. */
struct careful_sum {
    kb_var sum;
    kb_var lost;
};

static void add_carefully(struct kb *b, struct careful_sum total, kb_val term)
{
    kb_val before = kb_get(b, total.sum);
    gpu_add_to(b, total.sum, term);
    gpu_add_to(b, total.lost, kb_add(b, kb_sub(b, before, kb_get(b, total.sum)), term));
}

static kb_val careful_result(struct kb *b, struct careful_sum total)
{
    kb_val sum = kb_get(b, total.sum);
    return kb_select(b, gpu_is_finite(b, sum), kb_add(b, sum, kb_get(b, total.lost)), sum);
}

struct scatter {
    const struct spec *spec;
    struct gpu_tensor tensors[OPERANDS]; /* d_y and d_table are at the lane's first column */
    struct sizes sizes;
    kb_val id;
    kb_val is_trained;            /* false for the ignored row; may be KB_NONE */
    kb_val in_row[LANE_ELEMENTS]; /* of each of the lane's packs; may be KB_NONE */
    struct careful_sum sums[LANE_ELEMENTS];
};

static kb_val is_any(struct kb *b, kb_val bits)
{
    return kb_ne(b, bits, kb_u32(b, 0));
}

/* Clears the variable's lowest set bit, and gives that bit's number. */
static kb_val take_lowest(struct kb *b, kb_var bits)
{
    kb_val all = kb_get(b, bits);
    kb_val less = kb_addi(b, all, -1);
    kb_set(b, bits, kb_and(b, all, less));
    return kb_popcount(b, kb_and(b, kb_not(b, all), less));
}

/* Runs what comes before end_bits for as long as the variable that it gives has a bit set. */
static kb_var begin_bits(struct kb *b, kb_val bits)
{
    kb_if(b, is_any(b, bits));
    kb_var left = kb_variable(b, bits);
    kb_do(b);
    return left;
}

static void end_bits(struct kb *b, kb_var left)
{
    kb_while(b, is_any(b, kb_get(b, left)));
    kb_end_if(b);
}

static int pack_offset(const struct spec *spec, int pack_number)
{
    return pack_number * KB_WARP * spec->pack;
}

/* Takes the first few of `matches`, which marks rows from `start` on, and adds those rows. */
static void add_rows(struct kb *b, const struct scatter *scatter, kb_val start, kb_var matches)
{
    const struct spec *spec = scatter->spec;
    kb_val terms[LANE_ELEMENTS] = {0};
    for (int r = 0; r < ROWS_IN_FLIGHT; r++) {
        kb_val is_match = r == 0 ? KB_NONE : is_any(b, kb_get(b, matches));
        kb_val lane = take_lowest(b, matches);
        struct gpu_tensor d_y = gpu_at_row(b, scatter->tensors[D_Y], kb_add(b, start, lane));
        for (int p = 0; p < spec->lane_packs; p++) {
            kb_val is_read = gpu_both(b, is_match, scatter->in_row[p]);
            kb_vec values = gpu_load(b, is_read, d_y, pack_offset(spec, p), spec->pack, 0);
            kb_val *term = &terms[p * spec->pack];
            for (int i = 0; i < spec->pack; i++)
                term[i] = r == 0 ? values.v[i] : kb_add(b, term[i], values.v[i]);
        }
    }
    for (int i = 0; i < spec->lane_packs * spec->pack; i++)
        add_carefully(b, scatter->sums[i], terms[i]);
}

/* Adds the rows from `from` up to `to` that have the warp's id. */
static void search(struct kb *b, const struct scatter *scatter, kb_val from, kb_val to)
{
    kb_val start = kb_for(b, from, to, kb_u32(b, KB_WARP));
    kb_val row = kb_add(b, start, kb_lane(b));
    kb_val exists = kb_lt(b, row, to);
    kb_val id = gpu_load_index(b, exists, gpu_at(b, scatter->tensors[IDS], row));
    if (!gpu_present(scatter->tensors[MARKS]))
        gpu_raise_flag(b, embedding_is_stray(b, &scatter->sizes.bounds, id),
                       scatter->tensors[FLAG]);
    kb_val counts = gpu_both(b, exists, scatter->is_trained);
    kb_val found = kb_ballot(b, kb_and(b, counts, kb_eq(b, id, kb_widen(b, scatter->id))));
    kb_var matches = begin_bits(b, found);
    add_rows(b, scatter, start, matches);
    end_bits(b, matches);
    kb_end_for(b);
}

static void search_marked_segments(struct kb *b, const struct scatter *scatter)
{
    kb_val address = gpu_at(b, scatter->tensors[MARKS], scatter->id).address;
    kb_val marks = kb_uniform(b, kb_load(b, KB_MEM_I32, address, 0));
    if (scatter->tensors[D_TABLE].accumulate)
        kb_exit_if(b, kb_eqi(b, marks, 0));
    kb_var segments = begin_bits(b, marks);
    kb_val segment = take_lowest(b, segments);
    kb_val end = kb_shl(b, kb_addi(b, segment, 1), scatter->sizes.segment_shift);
    search(b, scatter, kb_shl(b, segment, scatter->sizes.segment_shift),
           kb_min(b, end, scatter->sizes.ids));
    end_bits(b, segments);
}

static void emit_scatter(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct scatter scatter = {spec};
    struct gpu_tensor *tensors = scatter.tensors;
    kb_block_size(b, BLOCK_WARPS * KB_WARP, 1, 1);
    gpu_declare(b, &spec->operands, tensors);
    scatter.sizes = declare_sizes(b);
    kb_val ignored = kb_low(b, scatter.sizes.bounds.ignored);

    kb_val block = kb_block_id(b, KB_X);
    scatter.id = kb_madi(b, kb_divi(b, block, spec->tiles), BLOCK_WARPS, kb_warp(b));
    kb_exit_if(b, kb_ge(b, scatter.id, kb_low(b, scatter.sizes.bounds.table_rows)));
    scatter.is_trained = spec->has_ignored ? kb_ne(b, scatter.id, ignored) : KB_NONE;
    int tile_columns = pack_offset(spec, spec->lane_packs);
    kb_val column = kb_madi(b, kb_remi(b, block, spec->tiles), tile_columns,
                            kb_muli(b, kb_lane(b), spec->pack));
    tensors[D_Y] = gpu_at(b, tensors[D_Y], column);
    for (int p = 0; p < spec->lane_packs; p++) {
        if (pack_offset(spec, p + 1) + (spec->tiles - 1) * tile_columns > spec->width)
            scatter.in_row[p] = kb_lti(b, column, spec->width - pack_offset(spec, p));
    }
    for (int i = 0; i < spec->lane_packs * spec->pack; i++) {
        scatter.sums[i].sum = kb_variable(b, kb_f32(b, 0));
        scatter.sums[i].lost = kb_variable(b, kb_f32(b, 0));
    }

    if (gpu_present(tensors[MARKS]))
        search_marked_segments(b, &scatter);
    else
        search(b, &scatter, kb_u32(b, 0), scatter.sizes.ids);

    struct gpu_tensor d_table = gpu_at_row(b, gpu_at(b, tensors[D_TABLE], column), scatter.id);
    for (int p = 0; p < spec->lane_packs; p++) {
        kb_vec sums = {spec->pack};
        for (int i = 0; i < spec->pack; i++)
            sums.v[i] = careful_result(b, scatter.sums[p * spec->pack + i]);
        gpu_store(b, scatter.in_row[p], d_table, pack_offset(spec, p), sums);
    }
}

static void bind_scatter(struct gpu_arguments *arguments, const void *opaque,
                         const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    bool is_idle = call->rows == 0 && spec->operands.at[D_TABLE].accumulate;
    arguments->grid[0] = is_idle ? 0 : divide_up(problem->extents.depth, BLOCK_WARPS) * spec->tiles;
    gpu_pass_operands(arguments, &spec->operands, call);
    pass_sizes(arguments, problem, call);
}

/* Gives the scatter its marks, and adds the launch that makes them. */
static void plan_marks(struct gpu_planner *planner, const struct op_problem *problem,
                       struct gpu_operands *scatter)
{
    struct gpu_operands operands = *scatter;
    operands.count = MARKS;
    size_t offset = gpu_reserve(planner, problem->extents.depth * sizeof(uint32_t));
    gpu_list(&operands, gpu_buffer(offset, SM86T_I32, 1), "marks", GPU_FIXED);
    scatter->at[MARKS] = operands.at[MARKS];
    operands.count = FLAG + 1;
    struct gpu_launch launch = {emit_mark, bind_mark, &operands, sizeof operands,
                                .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "embedding-mark", &operands, 0, NULL);
}

void embedding_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    const sm86t_extents *extents = &problem->extents;
    if (!operand_present(&problem->outputs[EMBEDDING_D_TABLE]) || extents->width == 0)
        return;
    int64_t ignored = problem->attributes.ignore_label;
    struct spec spec = {.width = extents->width};
    spec.has_ignored = ignored >= 0 && ignored < extents->depth;
    spec.operands.count = MARKS + 1; /* left out, unless plan_marks fills it in */
    gpu_list_input(&spec.operands, problem, EMBEDDING_BACKWARD_IDS, "ids", GPU_INDICES);
    gpu_list_index_flag(&spec.operands);
    gpu_list_input(&spec.operands, problem, EMBEDDING_BACKWARD_D_Y, "d_y", GPU_ROWS);
    gpu_list_output(&spec.operands, problem, EMBEDDING_D_TABLE, "d_table", GPU_ROWS);
    spec.pack = gpu_pack(&spec.operands, spec.width);
    spec.lane_packs =
        min_i64(LANE_ELEMENTS / spec.pack, divide_up(spec.width, pack_offset(&spec, 1)));
    spec.tiles = divide_up(spec.width, pack_offset(&spec, spec.lane_packs));

    /* A table without rows has no warp to notice that every id is out of range. */
    int64_t warps = extents->depth * spec.tiles;
    bool is_marked = warps == 0 || divide_up(extents->rows, KB_WARP) > CHEAP_SEARCH / warps;
    if (is_marked)
        plan_marks(planner, problem, &spec.operands);
    struct gpu_launch launch = {emit_scatter, bind_scatter,          &spec,
                                sizeof spec,  .reduction_passes = 1, .algorithm_passes = 1};
    static const char *const names[2][2] = {
        {"embedding-scatter", "embedding-scatter-ignoring"},
        {"embedding-scatter-marked", "embedding-scatter-marked-ignoring"}};
    gpu_add_variant(planner, &launch, names[is_marked][spec.has_ignored], &spec.operands,
                    spec.width, NULL);
}
