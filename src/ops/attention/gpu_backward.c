/* Attention's backward kernels. With p = exp(score - lse) and delta = d_y . y:
 *
 *   d_dot = scale p (d_y . v - delta)
 *   d_q = d_dot k        d_k = d_dot^T q        d_v = p^T d_y
 *
 * d_q sums over keys, and the others over queries. Each sum has its own kernel, which works p out
 * again: that costs two more products than atomics would, and gives the same bits every time. */
#include "base/numbers.h"
#include "ops/attention/flash.h"
#include "ops/gpu/reduce.h"

#include <math.h>

enum {
    D_K, /* the outputs of the keys pass */
    D_V
};

static const struct tile_format lse_format = {.dtype = SM86T_F32, .access_bytes = sizeof(float)};
static const struct tile_format part_format = {.dtype = SM86T_F32, .access_bytes = OP_VECTOR_BYTES};
static const char *const key_output_names[FLASH_OUTPUTS] = {[D_K] = "d_k", [D_V] = "d_v"};

struct inputs {
    struct flash_tensor d_y;
    struct flash_tensor q;
    struct flash_tensor k;
    struct flash_tensor v;
    kb_val statistics;
};

static struct inputs declare_inputs(struct kb *b, const struct flash *flash)
{
    struct inputs inputs;
    inputs.d_y = flash_declare(b, flash, flash->spec->input, "d_y");
    inputs.q = flash_declare(b, flash, flash->spec->input, "q");
    inputs.k = flash_declare(b, flash, flash->spec->input, "k");
    inputs.v = flash_declare(b, flash, flash->spec->input, "v");
    inputs.statistics = kb_param_ptr(b, "statistics");
    return inputs;
}

/* `line` is batch * query heads + query head. */
static struct tile_matrix statistics_window(struct kb *b, const struct flash *flash,
                                            kb_val statistics, kb_val line, kb_val queries)
{
    int count = flash_statistic_count(flash->spec);
    int bytes = count * (int)sizeof(float);
    return (struct tile_matrix){
        .format = {.dtype = SM86T_F32, .access_bytes = bytes},
        .address = tile_stride_step(b, statistics, line, queries, bytes),
        .stride = kb_u32(b, count),
        .rows = queries,
    };
}

/* Those of a lane's queries, which are the rows of its scores or else their columns. */
struct statistics {
    bool by_column;
    kb_val of[TILE_SUMS_MOST][FLASH_MOST_STATISTICS];
};

static kb_val statistic_at(const struct statistics *statistics, int row, int column, int which)
{
    return statistics->of[statistics->by_column ? column : row][which];
}

/* Scores become p. */
static void weigh(struct kb *b, const struct flash *flash, const struct tile_sums *scores,
                  const struct statistics *statistics)
{
    for (int column = 0; column < scores->columns.count; column++) {
        for (int row = 0; row < scores->rows.count; row++) {
            kb_var score = tile_sum(scores, row, column);
            kb_val shift = statistic_at(statistics, row, column, FLASH_SHIFT);
            kb_val share = statistic_at(statistics, row, column, FLASH_SHARE);
            kb_val p = flash_exp(b, flash, kb_sub(b, kb_get(b, score), shift));
            kb_set(b, score, tile_given(share) ? kb_mul(b, p, share) : p);
        }
    }
}

/* d_y . v becomes d_dot. It is scaled before it is rounded, which matters in the short range of
 * f16. */
static void differentiate(struct kb *b, const struct flash *flash, const struct tile_sums *dots,
                          const struct tile_sums *p, const struct statistics *statistics)
{
    for (int column = 0; column < dots->columns.count; column++) {
        for (int row = 0; row < dots->rows.count; row++) {
            kb_var dot = tile_sum(dots, row, column);
            kb_val delta = statistic_at(statistics, row, column, FLASH_DELTA);
            kb_val excess = kb_mad(b, kb_get(b, dot), flash->scale, kb_neg(b, delta));
            kb_set(b, dot, kb_mul(b, kb_get(b, tile_sum(p, row, column)), excess));
        }
    }
}

static struct tile_format written_format(const struct flash_spec *spec, int output)
{
    return spec->by_query_head ? part_format : spec->outputs[output];
}

static void store(struct kb *b, const struct flash *flash, const struct tile_sums *sums, int output,
                  const char *name)
{
    if (flash->spec->teams > 1)
        flash_join_teams(b, flash, sums);
    if (flash->spec->rope.turns && output == 0)
        flash_turn_back(b, flash, sums);
    struct flash_tensor tensor = flash_declare(b, flash, written_format(flash->spec, output), name);
    struct tile_matrix window = flash_resident_window(b, flash, tensor, flash->head);
    window.rows = kb_select(b, kb_eqi(b, flash->team, 0), window.rows, kb_u32(b, 0));
    tile_sums_store(b, sums, window, flash->scratch);
}

/* ---- The queries pass ---- */

/* The lanes of a row take turns at the widest runs that the head allows. */
static kb_val row_dot(struct kb *b, const struct flash *flash, struct tile_matrix left,
                      struct tile_matrix right, int row)
{
    int width = flash_width(flash->spec);
    int run = TILE_CHUNK_BYTES / tile_element_bytes(left.format.dtype);
    while (width % (run * TILE_LANES_ACROSS) != 0)
        run /= 2;
    struct tile_axis columns = tile_axis_across(b, KB_NONE, 1, width, run);
    left = tile_lane_window(b, &flash->rows, &columns, left);
    right = tile_lane_window(b, &flash->rows, &columns, right);

    int token = tile_axis_offset(&flash->rows, row);
    kb_val sum = kb_f32(b, 0);
    for (int column = 0; column < columns.count; column += run) {
        kb_vec x = tile_matrix_load(b, &left, token, tile_axis_offset(&columns, column), run);
        kb_vec y = tile_matrix_load(b, &right, token, tile_axis_offset(&columns, column), run);
        for (int i = 0; i < run; i++)
            sum = kb_mad(b, x.v[i], y.v[i], sum);
    }
    return tile_row_reduce(b, sum, kb_add);
}

/* With no key seen lse is -infinity, and a shift of +infinity makes every p zero. */
static kb_val row_shift(struct kb *b, const struct flash *flash, struct tile_matrix lse, int row)
{
    lse.columns = KB_NONE;
    lse = tile_matrix_from(b, lse, flash->rows.first, KB_NONE);
    kb_val value = tile_matrix_load(b, &lse, tile_axis_offset(&flash->rows, row), 0, 1).v[0];
    return kb_select(b, kb_eq(b, value, kb_f32(b, -INFINITY)), kb_f32(b, INFINITY),
                     kb_mulf(b, value, flash_score_unit(flash->spec)));
}

static void make_statistics(struct kb *b, const struct flash *flash, const struct inputs *inputs,
                            struct statistics *statistics)
{
    struct flash_tensor y_tensor = flash_declare(b, flash, flash->spec->input, "y");
    struct flash_tensor lse_tensor = flash_declare(b, flash, lse_format, "lse");
    struct tile_matrix d_y = flash_resident_window(b, flash, inputs->d_y, flash->head);
    struct tile_matrix y = flash_resident_window(b, flash, y_tensor, flash->head);
    struct tile_matrix lse = flash_resident_window(b, flash, lse_tensor, flash->head);
    for (int row = 0; row < flash->rows.count; row++) {
        statistics->of[row][FLASH_SHIFT] = row_shift(b, flash, lse, row);
        kb_val delta = row_dot(b, flash, d_y, y, row);
        statistics->of[row][FLASH_DELTA] = kb_mul(b, delta, flash->scale);
    }
}

static void save_statistics(struct kb *b, const struct flash *flash, const struct inputs *inputs,
                            const struct statistics *statistics)
{
    struct tile_matrix saved =
        statistics_window(b, flash, inputs->statistics, flash->line, flash->residents);
    saved = tile_matrix_from(b, saved, flash->first, KB_NONE);
    for (int row = 0; row < flash->rows.count; row++) {
        kb_vec values = {flash_statistic_count(flash->spec)};
        for (int i = 0; i < values.count; i++)
            values.v[i] = i == FLASH_PADDING ? kb_f32(b, 0) : statistics->of[row][i];
        flash_store_per_token(b, flash, saved, row, values);
    }
}

static void add_up_weights(struct kb *b, const struct tile_sums *p, const kb_var *totals)
{
    for (int row = 0; row < p->rows.count; row++) {
        for (int column = 0; column < p->columns.count; column++)
            gpu_add_to(b, totals[row], kb_get(b, tile_sum(p, row, column)));
    }
}

static kb_val share_of(struct kb *b, kb_val shift, kb_var own_total)
{
    kb_val total = tile_row_reduce(b, kb_get(b, own_total), kb_add);
    kb_val is_sunken = kb_le(b, shift, kb_f32(b, SDPA_SUNKEN_LSE));
    kb_val divides = kb_and(b, is_sunken, kb_gt(b, total, kb_f32(b, 0)));
    return kb_select(b, divides, kb_rcp(b, total), kb_f32(b, 1));
}

/* With a float mask it goes through the keys even if d_q is not wanted, to find the shares. */
void flash_emit_queries(struct kb *b, const void *context)
{
    const struct flash_spec *spec = context;
    bool wants_d_q = tile_present(spec->outputs[SDPA_D_Q]);
    bool finds_shares = flash_has_float_mask(spec);
    struct flash flash;
    struct statistics statistics = {0};
    flash_begin(b, &flash, spec);
    struct inputs inputs = declare_inputs(b, &flash);
    if (!wants_d_q && !finds_shares) {
        make_statistics(b, &flash, &inputs, &statistics);
        save_statistics(b, &flash, &inputs, &statistics);
        return;
    }

    struct flash_resident *q = flash_keep(b, &flash, inputs.q, flash.head);
    struct flash_resident *d_y = flash_keep(b, &flash, inputs.d_y, flash.head);
    struct flash_streamed k = flash_stream(b, &flash, inputs.k, flash.key_head);
    struct flash_streamed v = flash_stream(b, &flash, inputs.v, flash.key_head);
    flash_start_stream(b, &flash);
    make_statistics(b, &flash, &inputs, &statistics);
    if (!finds_shares)
        save_statistics(b, &flash, &inputs, &statistics);
    kb_var totals[TILE_ROWS_MOST] = {0};
    for (int row = 0; finds_shares && row < flash.rows.count; row++)
        totals[row] = kb_variable(b, kb_f32(b, 0));
    struct tile_sums d_q;
    tile_sums_create(b, &d_q, flash.rows, flash.head_columns);

    flash_loop_begin(b, &flash);
    struct tile_sums p;
    struct tile_sums d_dots;
    flash_dots(b, &flash, &p, q, &k);
    flash_score(b, &flash, &p, flash.head);
    flash_dots(b, &flash, &d_dots, d_y, &v);
    weigh(b, &flash, &p, &statistics);
    if (finds_shares)
        add_up_weights(b, &p, totals);
    differentiate(b, &flash, &d_dots, &p, &statistics);
    flash_accumulate(b, &flash, &d_q, &d_dots, &k);
    flash_loop_end(b, &flash);

    for (int row = 0; finds_shares && row < flash.rows.count; row++) {
        kb_val *of = statistics.of[row];
        of[FLASH_SHARE] = share_of(b, of[FLASH_SHIFT], totals[row]);
        tile_sums_scale_row(b, &d_q, row, of[FLASH_SHARE]);
    }
    if (finds_shares)
        save_statistics(b, &flash, &inputs, &statistics);
    if (wants_d_q)
        store(b, &flash, &d_q, SDPA_D_Q, "d_q");
}

/* ---- The keys pass, in which every matrix of scores is transposed ---- */

struct keys_pass {
    struct flash flash;
    struct inputs inputs;
    bool wants[FLASH_OUTPUTS];
    struct flash_resident *k;
    struct flash_resident *v;
    struct tile_sums sums[FLASH_OUTPUTS];
};

static void read_statistics(struct kb *b, const struct tile_axis *columns, struct tile tile,
                            kb_val stage, struct statistics *statistics)
{
    struct tile_cursor cursor =
        tile_cursor_shifted(b, tile_cursor_at(b, tile, columns->first, KB_NONE), stage);
    int each = tile.columns;
    int at_once = (int)min_i64(columns->run, FLASH_MOST_STATISTICS / each);
    for (int column = 0; column < columns->count; column += at_once) {
        struct tile_place from =
            tile_cursor_place(b, &cursor, tile_axis_offset(columns, column), 0);
        kb_vec floats = kb_load_vec(b, KB_F32, at_once * each, from.address, from.offset);
        for (int i = 0; i < floats.count; i++)
            statistics->of[column + i / each][i % each] = floats.v[i];
    }
}

static void sum_over_queries(struct kb *b, struct keys_pass *pass)
{
    struct flash *flash = &pass->flash;
    kb_val heads = flash_visits_group(flash->spec) ? flash->group : kb_u32(b, 1);
    kb_val head = kb_mul(b, flash->head, heads);
    kb_val line = kb_mul(b, flash->line, heads);
    struct flash_streamed q = flash_stream(b, flash, pass->inputs.q, head);
    struct flash_streamed d_y = flash_stream(b, flash, pass->inputs.d_y, head);
    struct tile saved = flash_stream_statistics(
        b, flash, statistics_window(b, flash, pass->inputs.statistics, line, flash->streamed));

    flash_start_stream(b, flash);
    flash_loop_begin(b, flash);
    struct statistics statistics = {.by_column = true};
    struct tile_sums p;
    struct tile_sums d_dots;
    flash_dots(b, flash, &p, pass->k, &q);
    kb_val member = flash->stream.member;
    flash_score(b, flash, &p, tile_given(member) ? kb_add(b, head, member) : head);
    if (pass->wants[D_K])
        flash_dots(b, flash, &d_dots, pass->v, &d_y);
    read_statistics(b, &flash->score_columns, saved, flash->stream.stage, &statistics);
    weigh(b, flash, &p, &statistics);
    if (pass->wants[D_K])
        differentiate(b, flash, &d_dots, &p, &statistics);
    if (pass->wants[D_V])
        flash_accumulate(b, flash, &pass->sums[D_V], &p, &d_y);
    if (pass->wants[D_K])
        flash_accumulate(b, flash, &pass->sums[D_K], &d_dots, &q);
    flash_loop_end(b, flash);
}

void flash_emit_keys(struct kb *b, const void *context)
{
    const struct flash_spec *spec = context;
    struct keys_pass pass = {0};
    struct flash *flash = &pass.flash;
    flash_begin(b, flash, spec);
    pass.inputs = declare_inputs(b, flash);
    for (int i = 0; i < FLASH_OUTPUTS; i++) {
        pass.wants[i] = tile_present(spec->outputs[i]);
        if (pass.wants[i])
            tile_sums_create(b, &pass.sums[i], flash->rows, flash->head_columns);
    }
    pass.k = flash_keep(b, flash, pass.inputs.k, flash->key_head);
    if (pass.wants[D_K])
        pass.v = flash_keep(b, flash, pass.inputs.v, flash->key_head);

    sum_over_queries(b, &pass);

    if (pass.wants[D_K])
        store(b, flash, &pass.sums[D_K], D_K, key_output_names[D_K]);
    if (pass.wants[D_K] && pass.wants[D_V])
        kb_barrier(b); /* both stores may go through shared memory */
    if (pass.wants[D_V])
        store(b, flash, &pass.sums[D_V], D_V, key_output_names[D_V]);
}

static void pass_parts(struct gpu_arguments *arguments, const struct flash_spec *spec,
                       const struct op_problem *problem, const struct op_call *call, int output)
{
    int64_t head = flash_width(spec);
    int64_t token = head * problem->extents.heads;
    struct operand parts = {
        .rank = SDPA_ELEMENT + 1,
        .strides = {[SDPA_BATCH] = token * problem->extents.keys,
                    [SDPA_TOKEN] = token,
                    [SDPA_HEAD] = head},
    };
    flash_pass_tensor(arguments, part_format, &parts, call->workspace + spec->parts[output]);
}

static void pass_output(struct gpu_arguments *arguments, const struct flash_spec *spec,
                        const struct op_problem *problem, const struct op_call *call, int output)
{
    int place = (flash_keeps_keys(spec) ? SDPA_D_K : SDPA_D_Q) + output;
    flash_pass_tensor(arguments, spec->outputs[output], &problem->outputs[place],
                      call->outputs[place]);
}

void flash_bind_backward(struct gpu_arguments *arguments, const void *context,
                         const struct op_problem *problem, const struct op_call *call)
{
    const struct flash_spec *spec = context;
    const struct operand *inputs = problem->inputs;
    flash_pass_common(arguments, spec, problem, call);
    for (int i = SDPA_BACKWARD_D_Y; i <= SDPA_BACKWARD_V; i++)
        flash_pass_tensor(arguments, spec->input, &inputs[i], call->inputs[i]);
    gpu_pass_pointer(arguments, call->workspace ? call->workspace + spec->statistics : NULL);
    if (spec->pass == FLASH_QUERIES)
        for (int i = SDPA_BACKWARD_Y; i <= SDPA_BACKWARD_LSE; i++)
            flash_pass_tensor(arguments, i == SDPA_BACKWARD_Y ? spec->input : lse_format,
                              &inputs[i], call->inputs[i]);

    for (int i = 0; i < FLASH_OUTPUTS; i++)
        if (tile_present(spec->outputs[i]))
            (spec->by_query_head ? pass_parts : pass_output)(arguments, spec, problem, call, i);
}

/* ---- The groups pass ---- */

static void add_up_group(struct kb *b, const struct flash *flash, int output)
{
    static const char *const names[FLASH_OUTPUTS] = {[D_K] = "d_k_parts", [D_V] = "d_v_parts"};
    struct flash_tensor parts = flash_declare(b, flash, part_format, names[output]);
    struct tile_sums sums;
    int run = OP_VECTOR_BYTES / sizeof(float);
    tile_sums_create(b, &sums, flash->rows,
                     tile_axis_across(b, KB_NONE, 1, flash_width(flash->spec), run));

    kb_val member = kb_for(b, kb_u32(b, 0), flash->group, kb_u32(b, 1));
    kb_val head = kb_mad(b, flash->head, flash->group, member);
    tile_sums_add(b, &sums, flash_resident_window(b, flash, parts, head));
    kb_end_for(b);
    store(b, flash, &sums, output, key_output_names[output]);
}

void flash_emit_groups(struct kb *b, const void *spec)
{
    struct flash flash;
    flash_begin(b, &flash, spec);
    for (int i = 0; i < FLASH_OUTPUTS; i++)
        if (tile_present(flash.spec->outputs[i]))
            add_up_group(b, &flash, i);
}

void flash_bind_groups(struct gpu_arguments *arguments, const void *context,
                       const struct op_problem *problem, const struct op_call *call)
{
    const struct flash_spec *spec = context;
    flash_pass_common(arguments, spec, problem, call);
    for (int i = 0; i < FLASH_OUTPUTS; i++) {
        if (tile_present(spec->outputs[i])) {
            pass_parts(arguments, spec, problem, call, i);
            pass_output(arguments, spec, problem, call, i);
        }
    }
}
