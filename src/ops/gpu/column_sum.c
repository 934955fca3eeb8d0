/* Column sums. A block is a few lanes across the columns, a pack each, and more down the rows.
 * Grid x tiles the columns, and grid y deals the rows out into parts. */
#include "ops/gpu/column_sum.h"

#include "base/numbers.h"

enum {
    ROW_LANES = 8,
    TOTAL_ROW_LANES = 32, /* parts are few, so only the length of a thread's loop matters */
    LEAST_COLUMN_LANES = 8,
    PART_ROWS = 64,   /* a part is worth its share of the second launch from this many rows */
    MOST_PARTS = 128, /* which bounds the second launch's loop */
    FULL_GRID = 512,  /* blocks enough to fill any SM86 card */
    SHARED_WORDS = 4, /* a lane's neighbouring words in shared memory: more would conflict */
};

struct stage {
    gpu_column_terms *add_terms;
    int64_t width;
    struct gpu_operands operands; /* the inputs, then the outputs */
    int input_count;
    int pack;
    int lanes;
    int row_lanes;
    struct gpu_parts parts;
};

static int64_t column_tiles(const struct stage *stage)
{
    return divide_up(stage->width / stage->pack, stage->lanes);
}

/* Each thread's sums over its rows. An output that was left out gets a count of 0. */
static void sum_rows(struct kb *b, const struct stage *stage, const struct gpu_tensor *tensors,
                     kb_val rows, kb_val column, kb_vec *sums)
{
    int sum_count = stage->operands.count - stage->input_count;
    kb_var totals[GPU_MAX_COLUMN_SUMS][KB_VEC_MOST] = {0};
    for (int s = 0; s < sum_count; s++) {
        sums[s].count = gpu_present(tensors[stage->input_count + s]) ? stage->pack : 0;
        for (int i = 0; i < sums[s].count; i++)
            totals[s][i] = kb_variable(b, kb_f32(b, 0));
    }
    struct gpu_tensor at_column[GPU_MAX_OPERANDS];
    for (int i = 0; i < stage->input_count; i++)
        at_column[i] = tensors[i].row_bytes.id ? gpu_at(b, tensors[i], column) : tensors[i];

    kb_val first = kb_madi(b, kb_block_id(b, KB_Y), stage->row_lanes, kb_thread_id(b, KB_Y));
    kb_val row = kb_for(b, first, rows, kb_muli(b, kb_grid_size(b, KB_Y), stage->row_lanes));
    struct gpu_tensor at_row[GPU_MAX_OPERANDS];
    for (int i = 0; i < stage->input_count; i++)
        at_row[i] = gpu_at_row(b, at_column[i], row);
    for (int s = 0; s < sum_count; s++) {
        for (int i = 0; i < sums[s].count; i++)
            sums[s].v[i] = kb_get(b, totals[s][i]);
    }
    stage->add_terms(b, at_row, row, sums);
    for (int s = 0; s < sum_count; s++) {
        for (int i = 0; i < sums[s].count; i++)
            kb_set(b, totals[s][i], sums[s].v[i]);
    }
    kb_end_for(b);

    for (int s = 0; s < sum_count; s++) {
        for (int i = 0; i < sums[s].count; i++)
            sums[s].v[i] = kb_get(b, totals[s][i]);
    }
}

/* One sum's values in shared memory, as [piece of the pack][row lane][column lane][word]. */
struct exchange {
    struct gpu_tensor memory; /* at this thread's column lane */
    int words;
    int row_words;
    int row_lanes;
};

static struct exchange share(struct kb *b, const struct stage *stage, kb_vec sum)
{
    int words = min_i64(sum.count, SHARED_WORDS);
    int bytes = stage->row_lanes * stage->lanes * sum.count * (int)sizeof(float);
    struct gpu_tensor memory = {SM86T_F32, .address = kb_shared(b, bytes, OP_VECTOR_BYTES)};
    struct exchange exchange = {gpu_at(b, memory, kb_muli(b, kb_thread_id(b, KB_X), words)), words,
                                stage->lanes * words, stage->row_lanes};
    kb_val row_start = kb_muli(b, kb_thread_id(b, KB_Y), exchange.row_words);
    struct gpu_tensor mine = gpu_at(b, exchange.memory, row_start);
    for (int piece = 0; piece * words < sum.count; piece++) {
        kb_vec values = {words};
        for (int i = 0; i < words; i++)
            values.v[i] = sum.v[piece * words + i];
        gpu_store(b, KB_NONE, mine, piece * exchange.row_lanes * exchange.row_words, values);
    }
    return exchange;
}

static kb_vec gather(struct kb *b, const struct exchange *exchange, int pack)
{
    kb_vec sum = {pack};
    for (int piece = 0; piece * exchange->words < pack; piece++) {
        kb_val *totals = &sum.v[piece * exchange->words];
        for (int lane = 0; lane < exchange->row_lanes; lane++) {
            int offset = (piece * exchange->row_lanes + lane) * exchange->row_words;
            kb_vec values = gpu_load(b, KB_NONE, exchange->memory, offset, exchange->words, 0);
            for (int i = 0; i < values.count; i++)
                totals[i] = lane ? kb_add(b, totals[i], values.v[i]) : values.v[i];
        }
    }
    return sum;
}

static void emit_stage(struct kb *b, const void *spec)
{
    const struct stage *stage = spec;
    kb_block_size(b, stage->lanes, stage->row_lanes, 1);
    struct gpu_tensor tensors[GPU_MAX_OPERANDS];
    gpu_declare(b, &stage->operands, tensors);
    kb_val rows = kb_param_u32(b, "rows");

    /* A lane past the last column repeats it, and stores nothing. */
    int64_t packs = stage->width / stage->pack;
    bool is_ragged = packs % stage->lanes != 0;
    kb_val lane = kb_global_thread(b);
    kb_val in_range = is_ragged ? kb_lti(b, lane, packs) : KB_NONE;
    kb_val last = kb_u32(b, packs - 1);
    kb_val column = kb_muli(b, is_ragged ? kb_min(b, lane, last) : lane, stage->pack);

    kb_vec sums[GPU_MAX_COLUMN_SUMS] = {0};
    sum_rows(b, stage, tensors, rows, column, sums);
    struct exchange exchanges[GPU_MAX_COLUMN_SUMS];
    for (int s = 0; s < GPU_MAX_COLUMN_SUMS; s++) {
        if (sums[s].count)
            exchanges[s] = share(b, stage, sums[s]);
    }
    kb_barrier(b);

    kb_exit_if(b, kb_not(b, gpu_both(b, kb_eqi(b, kb_thread_id(b, KB_Y), 0), in_range)));
    kb_val place =
        kb_mad_wide(b, kb_block_id(b, KB_Y), kb_u32(b, stage->width), kb_widen(b, column));
    for (int s = 0; s < GPU_MAX_COLUMN_SUMS; s++) {
        if (!sums[s].count)
            continue;
        kb_vec sum = gather(b, &exchanges[s], stage->pack);
        gpu_store(b, KB_NONE, gpu_at(b, tensors[stage->input_count + s], place), 0, sum);
    }
}

static bool overwrites_an_output(const struct gpu_operands *sums)
{
    for (int s = 0; s < sums->count; s++) {
        if (sums->at[s].dtype && !sums->at[s].accumulate)
            return true;
    }
    return false;
}

int64_t gpu_part_count(const struct gpu_parts *parts, int64_t rows)
{
    if (rows == 0)
        return parts->most == 1 && overwrites_an_output(&parts->outputs);
    return min_i64(divide_up(rows, parts->rows_each), parts->most);
}

static void pass_stage(struct gpu_arguments *arguments, const struct stage *stage,
                       const struct op_call *call, int64_t rows)
{
    arguments->grid[0] = column_tiles(stage);
    gpu_pass_operands(arguments, &stage->operands, call);
    gpu_pass_u32(arguments, rows);
}

static void bind_parts(struct gpu_arguments *arguments, const void *spec,
                       const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    const struct stage *stage = spec;
    arguments->grid[1] = gpu_part_count(&stage->parts, call->rows);
    pass_stage(arguments, stage, call, call->rows);
}

static void bind_totals(struct gpu_arguments *arguments, const void *spec,
                        const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    const struct stage *stage = spec;
    arguments->grid[1] = call->rows > 0 || overwrites_an_output(&stage->parts.outputs);
    pass_stage(arguments, stage, call, gpu_part_count(&stage->parts, call->rows));
}

static struct stage make_stage(const struct gpu_column_sums *sums, int most_lanes, int row_lanes)
{
    struct stage stage = {sums->add_terms, sums->width, sums->inputs, sums->inputs.count};
    for (int s = 0; s < sums->outputs.count; s++)
        stage.operands.at[stage.operands.count++] = sums->outputs.at[s];
    stage.pack = gpu_pack(&stage.operands, stage.width);
    stage.lanes = LEAST_COLUMN_LANES;
    while (stage.lanes < most_lanes && stage.lanes * stage.pack < stage.width)
        stage.lanes *= 2;
    stage.row_lanes = row_lanes;
    return stage;
}

static void add_plain_terms(struct kb *b, const struct gpu_tensor *inputs, kb_val row, kb_vec *sums)
{
    (void)row;
    for (int s = 0; s < GPU_MAX_COLUMN_SUMS && sums[s].count; s++) {
        kb_vec terms = gpu_load(b, KB_NONE, inputs[s], 0, sums[s].count, 0);
        for (int i = 0; i < terms.count; i++)
            sums[s].v[i] = kb_add(b, sums[s].v[i], terms.v[i]);
    }
}

void gpu_reserve_parts(struct gpu_planner *planner, const struct op_problem *problem,
                       struct gpu_parts *parts)
{
    parts->most = max_i64(gpu_part_count(parts, problem->extents.rows), 1);
    parts->written = parts->outputs;
    if (parts->most == 1)
        return;
    parts->written.count = 0;
    for (int s = 0; s < parts->outputs.count; s++) {
        struct gpu_operand sum = parts->outputs.at[s];
        if (sum.dtype) {
            size_t offset = gpu_reserve(planner, parts->most * parts->width * sizeof(float));
            sum = gpu_buffer(offset, SM86T_F32, parts->width);
        }
        gpu_list(&parts->written, sum, parts->outputs.at[s].name, GPU_REUSED);
    }
}

void gpu_add_totals(struct gpu_planner *planner, const struct gpu_parts *parts)
{
    /* By how many matrices it totals. */
    static const struct {
        const char *kernel;
        const char *input;
        const char *output;
    } names[GPU_MAX_COLUMN_SUMS] = {
        {"column-total", "parts", "sums"},
        {"column-total-pair", "other_parts", "other_sums"},
    };
    if (parts->most == 1)
        return;
    struct gpu_column_sums sums = {NULL, add_plain_terms, parts->width};
    for (int s = 0; s < parts->outputs.count; s++) {
        if (!parts->outputs.at[s].dtype)
            continue;
        int slot = sums.inputs.count;
        sums.kernel = names[slot].kernel;
        gpu_list(&sums.inputs, parts->written.at[s], names[slot].input, GPU_ROWS);
        gpu_list(&sums.outputs, parts->outputs.at[s], names[slot].output, GPU_REUSED);
    }
    struct stage stage = make_stage(&sums, LEAST_COLUMN_LANES, TOTAL_ROW_LANES);
    stage.parts = *parts;
    struct gpu_launch launch = {emit_stage,   bind_totals,           &stage,
                                sizeof stage, .reduction_passes = 1, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, sums.kernel, &stage.operands, stage.width, NULL);
}

void gpu_add_column_sums(struct gpu_planner *planner, const struct op_problem *problem,
                         const struct gpu_column_sums *sums)
{
    if (!gpu_any_present(&sums->outputs) || sums->width == 0)
        return;
    struct stage stage = make_stage(sums, KB_WARP, ROW_LANES);
    int most = min_i64(divide_up(FULL_GRID, column_tiles(&stage)), MOST_PARTS);
    struct gpu_parts parts = {sums->width, PART_ROWS, most, sums->outputs};
    gpu_reserve_parts(planner, problem, &parts);

    struct gpu_column_sums to_parts = *sums;
    to_parts.outputs = parts.written;
    stage = make_stage(&to_parts, KB_WARP, ROW_LANES);
    stage.parts = parts;
    struct gpu_launch launch = {
        emit_stage, bind_parts, &stage, sizeof stage, .reduction_passes = 1, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, sums->kernel, &stage.operands, stage.width, NULL);
    gpu_add_totals(planner, &parts);
}

void gpu_add_column_sum(struct gpu_planner *planner, const struct op_problem *problem, int input,
                        int output)
{
    struct gpu_column_sums plain = {"column-sum", add_plain_terms, problem->inputs[input].width};
    gpu_list_input(&plain.inputs, problem, input, "terms", GPU_ROWS);
    gpu_list_output(&plain.outputs, problem, output, "sums", GPU_REUSED);
    gpu_add_column_sums(planner, problem, &plain);
}
