/* The multi-stage pipeline of asynchronous copies. Every fetch commits one group, even if it is
 * skipped, so that "all but the latest n groups" always names the same tile. */
#include "ops/tile/stream.h"

static void fetch(struct kb *b, const struct tile_stream *stream, kb_val at, kb_val stage,
                  bool skip_past_end)
{
    if (skip_past_end)
        kb_if(b, kb_lt(b, at, stream->to));
    for (int i = 0; i < stream->count; i++) {
        struct tile_copy copy = stream->copies[i];
        copy.shared = tile_cursor_shifted(b, copy.shared, stage);
        copy.global = stream->along_rows[i] ? tile_matrix_from(b, copy.global, KB_NONE, at)
                                            : tile_matrix_from(b, copy.global, at, KB_NONE);
        tile_copy_in(b, &copy);
    }
    if (skip_past_end)
        kb_end_if(b);
    kb_copy_commit(b);
}

static void fetch_ahead(struct kb *b, struct tile_stream *stream, int tiles, bool skip_past_end)
{
    kb_val at = kb_addi(b, stream->at, tiles * stream->step);
    fetch(b, stream, at, kb_get(b, stream->write_stage), skip_past_end);
}

/* Fetches the first tiles. */
static void fill(struct kb *b, struct tile_stream *stream, int tiles, bool skip_past_end)
{
    for (int stage = 0; stage < tiles; stage++) {
        kb_val at = kb_addi(b, stream->from, stage * stream->step);
        fetch(b, stream, at, kb_u32(b, stage * stream->stage_bytes), skip_past_end && stage > 0);
    }
    stream->read_stage = kb_variable(b, kb_u32(b, 0));
    stream->write_stage = kb_variable(b, kb_u32(b, (stream->stages - 1) * stream->stage_bytes));
}

static void await(struct kb *b, int pending)
{
    kb_copy_wait(b, pending);
    kb_barrier(b);
}

static void rotate(struct kb *b, struct tile_stream *stream)
{
    kb_val read = kb_get(b, stream->read_stage);
    kb_val wraps = kb_eqi(b, read, (stream->stages - 1) * stream->stage_bytes);
    kb_set(b, stream->write_stage, read);
    kb_set(b, stream->read_stage,
           kb_select(b, wraps, kb_u32(b, 0), kb_addi(b, read, stream->stage_bytes)));
}

/* How many tiles the copies are ahead of the turn that starts them. */
static int lead(const struct tile_stream *stream)
{
    return stream->is_eager ? stream->stages : stream->stages - 1;
}

kb_val tile_stream_prime(struct kb *b, struct tile_stream *stream)
{
    fill(b, stream, lead(stream), false);
    await(b, lead(stream) - 1);
    return kb_get(b, stream->read_stage);
}

kb_val tile_stream_open(struct kb *b, struct tile_stream *stream)
{
    stream->at = kb_for(b, stream->from, stream->to, kb_u32(b, stream->step));
    return kb_get(b, stream->read_stage);
}

void tile_stream_fetch_ahead(struct kb *b, struct tile_stream *stream)
{
    fetch_ahead(b, stream, lead(stream), false);
}

kb_val tile_stream_turn(struct kb *b, struct tile_stream *stream)
{
    await(b, stream->stages - 2);
    rotate(b, stream);
    return kb_get(b, stream->read_stage);
}

void tile_stream_close(struct kb *b)
{
    kb_end_for(b);
    kb_copy_commit(b);
    await(b, 0);
}

kb_val tile_stream_begin(struct kb *b, struct tile_stream *stream)
{
    fill(b, stream, stream->stages - 1, true);
    kb_val stage = tile_stream_open(b, stream);
    if (stream->stages == 1) {
        stage = kb_u32(b, 0);
        fetch(b, stream, stream->at, stage, false);
        await(b, 0);
    } else {
        await(b, stream->stages - 2);
        fetch_ahead(b, stream, stream->stages - 1, true);
    }
    return stage;
}

void tile_stream_end(struct kb *b, struct tile_stream *stream)
{
    if (stream->stages == 1)
        kb_barrier(b);
    else
        rotate(b, stream);
    tile_stream_close(b);
}
