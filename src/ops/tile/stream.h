/* A loop over the tiles of a few matrices, which copies later tiles into a ring of stages in shared
 * memory while the block works on the current one. */
#ifndef OPS_TILE_STREAM_H
#define OPS_TILE_STREAM_H

#include "ops/tile/shared.h"

enum {
    TILE_STREAM_MOST = 3 /* matrices */
};

struct tile_stream {
    /* The copies fill stage 0, and each later stage lies `stage_bytes` further on. */
    struct tile_copy copies[TILE_STREAM_MOST];
    int count;
    bool along_rows[TILE_STREAM_MOST]; /* it advances by columns, rather than by rows */
    int stages;
    int stage_bytes;
    bool is_eager; /* a stage is filled again as soon as it has been read; see below */

    /* The loop is for (at = from; at < to; at += step). */
    kb_val from;
    kb_val to;
    int step;

    /* Within the loop: */
    kb_val at;
    kb_var read_stage; /* offsets in bytes */
    kb_var write_stage;
};

static inline void tile_stream_add(struct tile_stream *stream, struct tile_copy copy,
                                   bool along_rows)
{
    stream->copies[stream->count] = copy;
    stream->along_rows[stream->count++] = along_rows;
}

/* Opens the loop, and gives the offset of the stage that holds the tiles at `stream->at`. Copies
 * started before the loop have arrived too. */
kb_val tile_stream_begin(struct kb *b, struct tile_stream *stream);

/* Closes it. Afterwards no copy is under way and no thread is reading, so any tile may be reused.
 */
void tile_stream_end(struct kb *b, struct tile_stream *stream);

/* The same loop in parts, for a caller that spreads them among its arithmetic. It has no branch
 * but its own, since tiles past the end are fetched as zeros, and needs two stages or more.
 *
 *   prime; open; { fetch_ahead; ...; turn; ... } close
 *   prime; open; { ...; turn; ...; fetch_ahead; ... } close      if it `is_eager`
 *
 * `prime` and `turn` wait for the next tiles, and give their stage. The stage before is
 * overwritten by the next `fetch_ahead`, so it must have been read before `turn`. */
kb_val tile_stream_prime(struct kb *b, struct tile_stream *stream);
kb_val tile_stream_open(struct kb *b, struct tile_stream *stream);
void tile_stream_fetch_ahead(struct kb *b, struct tile_stream *stream);
kb_val tile_stream_turn(struct kb *b, struct tile_stream *stream);
void tile_stream_close(struct kb *b);

#endif
