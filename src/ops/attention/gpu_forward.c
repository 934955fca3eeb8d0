/* Attention's forward kernel: y = softmax(scores) v, with the softmax worked out online. */
#include "ops/attention/flash.h"

#include "ops/gpu/functions.h"

#include <float.h>

/* For each of a lane's rows, over the keys so far: the greatest score, and the lane's share of the
 * sum of exp(score - greatest). */
struct softmax {
    kb_var greatest[TILE_ROWS_MOST];
    kb_var total[TILE_ROWS_MOST];
};

static void start_softmax(struct kb *b, struct softmax *softmax, int rows)
{
    for (int row = 0; row < rows; row++) {
        /* Finite, so that a row with every key hidden never takes infinity from infinity. */
        softmax->greatest[row] = kb_variable(b, kb_f32(b, -FLT_MAX));
        softmax->total[row] = kb_variable(b, kb_f32(b, 0));
    }
}

/* Turns a row of scores into weights, and gives the factor by which the earlier ones shrink. */
static kb_val weigh_row(struct kb *b, const struct flash *flash, const struct softmax *softmax,
                        const struct tile_sums *scores, int row)
{
    kb_val before = kb_get(b, softmax->greatest[row]);
    kb_val greatest = before;
    for (int column = 0; column < scores->columns.count; column++)
        greatest = kb_max(b, greatest, kb_get(b, tile_sum(scores, row, column)));
    greatest = tile_row_reduce(b, greatest, kb_max);
    kb_set(b, softmax->greatest[row], greatest);

    kb_val added = KB_NONE;
    for (int column = 0; column < scores->columns.count; column++) {
        kb_var score = tile_sum(scores, row, column);
        kb_val weight = flash_exp(b, flash, kb_sub(b, kb_get(b, score), greatest));
        kb_set(b, score, weight);
        added = column == 0 ? weight : kb_add(b, added, weight);
    }
    kb_val shrink = flash_exp(b, flash, kb_sub(b, before, greatest));
    kb_set(b, softmax->total[row], kb_mad(b, kb_get(b, softmax->total[row]), shrink, added));
    return shrink;
}

/* Divides a row of y by its total, and gives its lse. With no key seen, that is lg2(0). */
static kb_val finish_row(struct kb *b, const struct flash *flash, const struct softmax *softmax,
                         const struct tile_sums *y, int row)
{
    kb_val zero = kb_f32(b, 0);
    kb_val total = tile_row_reduce(b, kb_get(b, softmax->total[row]), kb_add);
    tile_sums_scale_row(b, y, row, kb_select(b, kb_eq(b, total, zero), zero, kb_rcp(b, total)));

    kb_val greatest = kb_get(b, softmax->greatest[row]);
    return kb_mad(b, kb_lg2(b, total), kb_f32(b, GPU_LN_2),
                  kb_mulf(b, greatest, 1 / flash_score_unit(flash->spec)));
}

static void finish(struct kb *b, const struct flash *flash, const struct softmax *softmax,
                   const struct tile_sums *y)
{
    const struct tile_format *formats = flash->spec->outputs;
    kb_val lse[TILE_ROWS_MOST] = {0};
    for (int row = 0; row < flash->rows.count; row++)
        lse[row] = finish_row(b, flash, softmax, y, row);

    struct flash_tensor output = flash_declare(b, flash, formats[SDPA_Y], "y");
    tile_sums_store(b, y, flash_resident_window(b, flash, output, flash->head), flash->scratch);
    if (!tile_present(formats[SDPA_LSE]))
        return;
    output = flash_declare(b, flash, formats[SDPA_LSE], "lse");
    for (int row = 0; row < flash->rows.count; row++)
        flash_store_per_token(b, flash, flash_resident_window(b, flash, output, flash->head), row,
                              (kb_vec){.count = 1, .v = {lse[row]}});
}

void flash_emit_forward(struct kb *b, const void *context)
{
    const struct flash_spec *spec = context;
    struct flash flash;
    flash_begin(b, &flash, spec);
    struct flash_tensor q_tensor = flash_declare(b, &flash, spec->input, "q");
    struct flash_tensor k_tensor = flash_declare(b, &flash, spec->input, "k");
    struct flash_tensor v_tensor = flash_declare(b, &flash, spec->input, "v");

    struct flash_streamed k = flash_stream(b, &flash, k_tensor, flash.key_head);
    struct flash_streamed v = flash_stream(b, &flash, v_tensor, flash.key_head);
    flash_start_stream(b, &flash);
    struct flash_resident *q;
    if (spec->rope.turns)
        q = flash_keep_turned(b, &flash, q_tensor, flash_declare(b, &flash, spec->input, "y_q"));
    else
        q = flash_keep(b, &flash, q_tensor, flash.head);

    struct softmax softmax = {0};
    struct tile_sums y;
    start_softmax(b, &softmax, flash.rows.count);
    tile_sums_create(b, &y, flash.rows, flash.head_columns);

    flash_loop_begin(b, &flash);
    struct tile_sums scores;
    flash_dots(b, &flash, &scores, q, &k);
    flash_score(b, &flash, &scores, flash.head);
    for (int row = 0; row < flash.rows.count; row++) {
        kb_val shrink = weigh_row(b, &flash, &softmax, &scores, row);
        tile_sums_scale_row(b, &y, row, shrink);
    }
    flash_accumulate(b, &flash, &y, &scores, &v);
    flash_loop_end(b, &flash);

    finish(b, &flash, &softmax, &y);
}

void flash_bind_forward(struct gpu_arguments *arguments, const void *context,
                        const struct op_problem *problem, const struct op_call *call)
{
    const struct flash_spec *spec = context;
    flash_pass_common(arguments, spec, problem, call);
    for (int i = SDPA_Q; i <= SDPA_V; i++) {
        bool is_y_k = spec->rope.turns && i == SDPA_K;
        flash_pass_tensor(arguments, spec->input,
                          is_y_k ? &problem->outputs[ROPE_SDPA_Y_K] : &problem->inputs[i],
                          is_y_k ? call->outputs[ROPE_SDPA_Y_K] : call->inputs[i]);
    }
    if (spec->rope.turns)
        flash_pass_tensor(arguments, spec->input, &problem->outputs[ROPE_SDPA_Y_Q],
                          call->outputs[ROPE_SDPA_Y_Q]);
    for (int i = SDPA_Y; i <= SDPA_LSE; i++)
        if (tile_present(spec->outputs[i]))
            flash_pass_tensor(arguments, spec->outputs[i], &problem->outputs[i], call->outputs[i]);
}
