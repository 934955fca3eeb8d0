/* Which streamed tokens a resident one meets. The causal mask, the window and the documents each
 * leave it one range, and neither end of that falls as the token rises. So the first and last
 * tokens of a block, or of a warp, say what all of it needs and what all of it is sure to see. */
#include "ops/attention/flash.h"

#include <math.h>

void flash_declare_spans(struct kb *b, struct flash *flash)
{
    flash->causal_offset = kb_param_u32(b, "causal_offset");
    if (flash->spec->windowed)
        flash->window = kb_param_u32(b, "window");
    if (flash->spec->has_documents)
        flash->documents = kb_param_ptr(b, "documents");
}

void flash_pass_spans(struct gpu_arguments *arguments, const struct flash_spec *spec,
                      const struct op_problem *problem, const struct op_call *call)
{
    gpu_pass_u32(arguments, (uint32_t)sdpa_causal_offset(problem));
    if (spec->windowed)
        gpu_pass_u32(arguments, (uint32_t)problem->attributes.window);
    if (spec->has_documents)
        gpu_pass_pointer(arguments, call->workspace ? call->workspace + spec->documents : NULL);
}

static bool limits_from(const struct flash_spec *spec)
{
    return spec->has_documents || (spec->pass == FLASH_KEYS ? spec->causal : spec->windowed);
}

/* Queries past the last need no hiding from resident keys, as their d_y is fetched as zeros. */
static bool limits_to(const struct flash_spec *spec)
{
    return spec->pass != FLASH_KEYS || spec->has_documents || spec->windowed;
}

static void narrow(struct kb *b, struct flash_span *span, kb_val from, kb_val to)
{
    if (tile_given(from))
        span->from = kb_max_signed(b, span->from, from);
    if (tile_given(to))
        span->to = kb_min_signed(b, span->to, to);
}

static void narrow_to_causal(struct kb *b, const struct flash *flash, struct flash_span *span,
                             kb_val token)
{
    bool windowed = flash->spec->windowed;
    if (flash->spec->pass == FLASH_KEYS) {
        kb_val from = kb_sub(b, token, flash->causal_offset);
        narrow(b, span, from, windowed ? kb_add(b, from, flash->window) : KB_NONE);
    } else {
        kb_val to = kb_add(b, token, kb_addi(b, flash->causal_offset, 1));
        narrow(b, span, windowed ? kb_sub(b, to, flash->window) : KB_NONE, to);
    }
}

/* `from` is not negative, but `to` may be. Tokens past the last stand for the last. */
static struct flash_span span_of(struct kb *b, const struct flash *flash, kb_val token)
{
    struct flash_span span = {kb_u32(b, 0), flash->streamed};
    token = kb_min(b, token, kb_addi(b, flash->residents, -1));
    if (flash->spec->has_documents) {
        kb_val row = tile_stride_step(b, flash->documents, flash->batch, flash->residents,
                                      FLASH_BOUNDS_BYTES);
        kb_vec bounds =
            kb_load_vec(b, KB_I32, FLASH_BOUNDS, kb_index(b, row, token, FLASH_BOUNDS_BYTES), 0);
        span = (struct flash_span){bounds.v[FLASH_FIRST], bounds.v[FLASH_END]};
    }
    if (flash->spec->causal)
        narrow_to_causal(b, flash, &span, token);
    return span;
}

/* For a token that the whole warp names. Neither end is negative. */
static struct flash_span shared_span_of(struct kb *b, const struct flash *flash, kb_val token)
{
    struct flash_span span = span_of(b, flash, token);
    if (flash->spec->causal)
        span.to = kb_max_signed(b, span.to, kb_u32(b, 0));
    if (flash->spec->has_documents) {
        span.from = kb_uniform(b, span.from);
        span.to = kb_uniform(b, span.to);
    }
    return span;
}

void flash_find_spans(struct kb *b, struct flash *flash)
{
    const struct flash_spec *spec = flash->spec;
    kb_val warp_first = kb_add(b, flash->first, flash->rows.origin);
    struct flash_span first = shared_span_of(b, flash, warp_first);
    struct flash_span last =
        shared_span_of(b, flash, kb_addi(b, warp_first, spec->warp_tokens - 1));
    flash->warp_needs = (struct flash_span){first.from, last.to};
    flash->warp_sees = (struct flash_span){last.from, first.to};

    first = shared_span_of(b, flash, flash->first);
    last = shared_span_of(b, flash, kb_addi(b, flash->first, flash_block_tokens(spec) - 1));
    flash->stream.span.from = first.from;
    flash->stream.span.to = last.to;
    if (spec->pass != FLASH_KEYS) /* so that one tile, and not two, lies across the diagonal */
        flash->stream.span.from = kb_andi(b, first.from, -spec->step);
}

static kb_val tile_end(struct kb *b, const struct flash *flash)
{
    return kb_addi(b, flash->stream.at, flash->spec->step);
}

kb_val flash_warp_needs_tile(struct kb *b, const struct flash *flash)
{
    const struct flash_spec *spec = flash->spec;
    if (!(spec->causal || spec->has_documents) || flash_block_tokens(spec) <= spec->step)
        return KB_NONE;
    kb_val needs = kb_bool(b, true);
    if (limits_from(spec))
        needs = kb_and(b, needs, kb_gt(b, tile_end(b, flash), flash->warp_needs.from));
    if (limits_to(spec))
        needs = kb_and(b, needs, kb_lt(b, flash->stream.at, flash->warp_needs.to));
    return needs;
}

void flash_hide_unless(struct kb *b, kb_var score, kb_val seen)
{
    kb_set(b, score, kb_select(b, seen, kb_get(b, score), kb_f32(b, -INFINITY)));
}

static void hide_row(struct kb *b, const struct flash *flash, const struct tile_sums *scores,
                     int row)
{
    kb_val first_row = kb_add(b, flash->first, scores->rows.first);
    kb_val first_column = kb_add(b, flash->stream.at, scores->columns.first);
    struct flash_span span =
        span_of(b, flash, kb_addi(b, first_row, tile_axis_offset(&scores->rows, row)));
    kb_val from = kb_sub(b, span.from, first_column);
    kb_val to = kb_sub(b, span.to, first_column);
    for (int column = 0; column < scores->columns.count; column++) {
        kb_val offset = kb_u32(b, tile_axis_offset(&scores->columns, column));
        kb_val seen = kb_bool(b, true);
        if (limits_from(flash->spec))
            seen = kb_and(b, seen, kb_le_signed(b, from, offset));
        if (limits_to(flash->spec))
            seen = kb_and(b, seen, kb_gt_signed(b, to, offset));
        flash_hide_unless(b, tile_sum(scores, row, column), seen);
    }
}

void flash_hide_outside_spans(struct kb *b, const struct flash *flash,
                              const struct tile_sums *scores)
{
    if (!limits_from(flash->spec) && !limits_to(flash->spec))
        return;
    kb_val crosses = kb_bool(b, false);
    if (limits_from(flash->spec))
        crosses = kb_or(b, crosses, kb_lt(b, flash->stream.at, flash->warp_sees.from));
    if (limits_to(flash->spec))
        crosses = kb_or(b, crosses, kb_gt(b, tile_end(b, flash), flash->warp_sees.to));
    kb_if(b, crosses);
    for (int row = 0; row < scores->rows.count; row++)
        hide_row(b, flash, scores, row);
    kb_end_if(b);
}
