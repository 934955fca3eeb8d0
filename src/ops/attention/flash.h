/* What the attention kernels share.
 *
 * A block keeps some tokens of one head in shared memory, and streams the tokens of the other side
 * past them. Each warp has its own resident tokens, which are the rows of its scores, so a softmax
 * needs nothing from another warp and no two blocks write the same output. Scores stay in
 * registers.
 *
 *   pass      resident   streamed                 gives
 *   forward   q          k, v                     y, lse
 *   queries   q, d_y     k, v                     d_q, and each query's statistics
 *   keys      k, v       q, d_y, the statistics   d_k, d_v
 *
 * A block of the keys pass visits each query head of its group. Where that makes blocks too few and
 * long to keep the card evenly busy, a block has half the keys, and two teams of warps that share
 * out the queries. If the card would still be idle, each query head gets blocks of its own, and the
 * groups pass adds up their parts in order.
 */
#ifndef OPS_ATTENTION_FLASH_H
#define OPS_ATTENTION_FLASH_H

#include "ops/attention/attention.h"
#include "ops/tile/product.h"

enum flash_pass {
    FLASH_FORWARD,
    FLASH_QUERIES,
    FLASH_KEYS,
    FLASH_GROUPS
};

/* A query's statistics, F32 in the workspace. Without a float mask they are the first two. */
enum {
    FLASH_SHIFT, /* lse, in the units of the scores; +infinity if it sees no key */
    FLASH_DELTA, /* d_y . y, times the scale */
    FLASH_SHARE, /* what its weights are multiplied by: see SDPA_SUNKEN_LSE */
    FLASH_PADDING,
    FLASH_MOST_STATISTICS
};

/* The bounds of a token's document, two I32 in the workspace. */
enum {
    FLASH_FIRST,
    FLASH_END,
    FLASH_BOUNDS,
    FLASH_BOUNDS_BYTES = FLASH_BOUNDS * sizeof(int32_t)
};

enum {
    FLASH_OUTPUTS = 2,      /* y and lse; d_q; or d_k and d_v */
    FLASH_BLOCKS_PER_SM = 2 /* so that one block multiplies while the other takes exponentials */
};

struct flash_spec {
    enum flash_pass pass;
    struct tile_format input; /* suits every input that has heads */
    struct tile_format outputs[FLASH_OUTPUTS];
    struct tile_format mask;
    bool causal;
    bool windowed;
    bool has_documents;
    int head_size;

    /* The forward pass turns q and writes y_q. The others turn back their first output. */
    struct flash_rope {
        bool turns;
        bool is_adjacent;
        sm86t_dtype positions; /* 0 if there are none */
    } rope;

    int teams;            /* 1, or in the keys pass 2 */
    int warps;            /* in a team */
    int warp_tokens;      /* resident */
    int step;             /* streamed tokens in a stage */
    int stages;           /* 1 or 2 */
    bool holds_residents; /* in registers, and the second stage takes their place */

    bool by_query_head; /* the keys pass writes parts, and not the outputs */

    int64_t band_bytes; /* heads run together while their streamed tokens come to this much */

    /* Offsets in the workspace. Parts are F32 [B, Tk, H, flash_width]. */
    size_t documents;
    size_t statistics;
    size_t parts[FLASH_OUTPUTS];
};

static inline bool flash_keeps_keys(const struct flash_spec *spec)
{
    return spec->pass == FLASH_KEYS || spec->pass == FLASH_GROUPS;
}

static inline bool flash_visits_group(const struct flash_spec *spec)
{
    return flash_keeps_keys(spec) && !spec->by_query_head;
}

static inline bool flash_has_float_mask(const struct flash_spec *spec)
{
    return tile_present(spec->mask) && spec->mask.dtype != SM86T_BOOL;
}

static inline int flash_statistic_count(const struct flash_spec *spec)
{
    return flash_has_float_mask(spec) ? FLASH_MOST_STATISTICS : FLASH_SHARE;
}

static inline int flash_block_tokens(const struct flash_spec *spec)
{
    return spec->warps * spec->warp_tokens;
}

/* The head size, rounded up to what the engines take. */
int flash_width(const struct flash_spec *spec);
int flash_stage_bytes(const struct flash_spec *spec); /* of all the teams */
int flash_shared_bytes(const struct flash_spec *spec);

/* A tensor of one matrix for each batch and head. */
struct flash_tensor {
    struct tile_matrix matrix; /* in the block's batch */
    kb_val head_stride;
};

/* A tile of the stream, as the right factor of either product. */
struct flash_streamed {
    struct tile_factor for_scores; /* resident times streamed^T */
    struct tile_factor for_sums;   /* scores times streamed */
};

/* The streamed tokens from `from` to before `to`. */
struct flash_span {
    kb_val from;
    kb_val to;
};

enum {
    FLASH_MOST_RESIDENT = 2, /* tensors */
    FLASH_MOST_STREAMED = 3,
    FLASH_MOST_HELD = 128 /* the widest head that registers may hold */
};

/* The left factor of the scores, or of their gradients. */
struct flash_resident {
    struct tile_factor factor;
    struct tile_slice slices[FLASH_MOST_HELD / TILE_WARP_LEAST]; /* if registers hold it */
};

struct flash_stream {
    struct tile_copy copies[FLASH_MOST_STREAMED]; /* into stage 0, from the group's first head */
    kb_val head_strides[FLASH_MOST_STREAMED];
    int count;
    struct flash_span span;
    kb_val tiles;
    kb_val units; /* tiles of all the heads that the block visits */

    /* Within the loop: */
    kb_val at;        /* the tile's first token */
    kb_val member;    /* its head within the group; KB_NONE unless the block visits them all */
    kb_val stage;     /* its offset in shared memory */
    kb_val is_needed; /* KB_NONE if every warp takes every tile */
};

/* A kernel that is being written. */
struct flash {
    const struct flash_spec *spec;
    kb_val line; /* batch * heads + head, for the heads that have blocks of their own */
    kb_val team;
    kb_val batch;
    kb_val head;
    kb_val key_head;
    kb_val group; /* query heads for each key head */
    kb_val residents;
    kb_val streamed;
    kb_val scale;
    kb_val first; /* the block's first resident token */
    struct flash_tensor mask;

    kb_val causal_offset;
    kb_val window;
    kb_val documents;
    struct flash_span warp_needs; /* what some token of the warp meets */
    struct flash_span warp_sees;  /* what all of them do */

    kb_val table;
    kb_val table_rows;
    kb_val positions;
    kb_val index_flag;

    struct tile_axis rows;
    struct tile_axis score_columns;
    struct tile_axis head_columns;

    kb_val shared;
    struct tile_scratch scratch; /* the team's share of that, for after the loop */
    struct flash_resident residents_kept[FLASH_MOST_RESIDENT];
    int resident_count;
    struct flash_stream stream;
};

/* Declares the block and the first parameters; and passes those. */
void flash_begin(struct kb *b, struct flash *flash, const struct flash_spec *spec);
void flash_pass_common(struct gpu_arguments *arguments, const struct flash_spec *spec,
                       const struct op_problem *problem, const struct op_call *call);

/* For [B, T, heads, D], or for lse, which is taken as [B, T, heads, 1]. */
struct flash_tensor flash_declare(struct kb *b, const struct flash *flash,
                                  struct tile_format format, const char *name);
void flash_pass_tensor(struct gpu_arguments *arguments, struct tile_format format,
                       const struct operand *operand, const void *pointer);

/* The block's own tokens of one head. */
struct tile_matrix flash_resident_window(struct kb *b, const struct flash *flash,
                                         struct flash_tensor tensor, kb_val head);

/* Each takes the next tile of shared memory. */
struct flash_resident *flash_keep(struct kb *b, struct flash *flash, struct flash_tensor tensor,
                                  kb_val head);
struct flash_resident *flash_keep_turned(struct kb *b, struct flash *flash, struct flash_tensor q,
                                         struct flash_tensor y_q);
struct flash_streamed flash_stream(struct kb *b, struct flash *flash, struct flash_tensor tensor,
                                   kb_val head);
struct tile flash_stream_statistics(struct kb *b, struct flash *flash, struct tile_matrix matrix);

/* gpu_loop.c. Starts copying the first tiles, once the stream has all its tensors. */
void flash_start_stream(struct kb *b, struct flash *flash);

/* A warp skips a tile that is all hidden from it. After the loop no copy is under way and no thread
 * is reading. */
void flash_loop_begin(struct kb *b, struct flash *flash);
void flash_loop_end(struct kb *b, struct flash *flash);

/* dots = resident streamed^T */
void flash_dots(struct kb *b, const struct flash *flash, struct tile_sums *dots,
                struct flash_resident *resident, const struct flash_streamed *streamed);

/* sums += weights streamed */
void flash_accumulate(struct kb *b, const struct flash *flash, const struct tile_sums *sums,
                      const struct tile_sums *weights, const struct flash_streamed *streamed);

/* Gives each of two teams the total of their sums. */
void flash_join_teams(struct kb *b, const struct flash *flash, const struct tile_sums *sums);

/* Scales the dots of query head `head` and masks them, with -infinity for what is hidden. */
void flash_score(struct kb *b, const struct flash *flash, const struct tile_sums *dots,
                 kb_val head);

/* Scores are kept times log2(e), so that their exponential is one instruction. A float mask may be
 * too large for that, and with one they are kept as they are. */
float flash_score_unit(const struct flash_spec *spec);
kb_val flash_exp(struct kb *b, const struct flash *flash, kb_val score);

/* Writes a few floats for the token of a lane's row, from one of the lanes that share it. */
void flash_store_per_token(struct kb *b, const struct flash *flash, struct tile_matrix matrix,
                           int row, kb_vec values);

/* gpu_spans.c: the causal mask, the window and the documents. */

void flash_declare_spans(struct kb *b, struct flash *flash);
void flash_pass_spans(struct gpu_arguments *arguments, const struct flash_spec *spec,
                      const struct op_problem *problem, const struct op_call *call);

/* Sets the warp's spans, and leaves out of the stream what is hidden from the whole block. */
void flash_find_spans(struct kb *b, struct flash *flash);
kb_val flash_warp_needs_tile(struct kb *b, const struct flash *flash);

/* Only a tile that lies across the end of a span pays for this. */
void flash_hide_outside_spans(struct kb *b, const struct flash *flash,
                              const struct tile_sums *scores);
void flash_hide_unless(struct kb *b, kb_var score, kb_val seen);

/* Adds the launch that finds the documents' bounds, and gives their offset in the workspace. */
size_t flash_add_documents(struct gpu_planner *planner, const struct op_problem *problem);

/* gpu_rope.c, for heads that are a multiple of FLASH_ROPE_HEAD. */

enum {
    FLASH_ROPE_HEAD = 32
};

void flash_declare_rope(struct kb *b, struct flash *flash);
void flash_pass_rope(struct gpu_arguments *arguments, const struct flash_spec *spec,
                     const struct op_problem *problem, const struct op_call *call);

/* Fills the tile and y_q with the block's turned queries. */
void flash_turn_in(struct kb *b, const struct flash *flash, struct tile tile, struct tile_matrix q,
                   struct tile_matrix y_q);
void flash_turn_back(struct kb *b, const struct flash *flash, const struct tile_sums *sums);

void flash_emit_forward(struct kb *b, const void *context);
void flash_emit_queries(struct kb *b, const void *context);
void flash_emit_keys(struct kb *b, const void *context);
void flash_emit_groups(struct kb *b, const void *spec);
void flash_bind_forward(struct gpu_arguments *arguments, const void *context,
                        const struct op_problem *problem, const struct op_call *call);
void flash_bind_backward(struct gpu_arguments *arguments, const void *context,
                         const struct op_problem *problem, const struct op_call *call);

void flash_bind_groups(struct gpu_arguments *arguments, const void *context,
                       const struct op_problem *problem, const struct op_call *call);

/* The dimensions of lse and of the mask. */
enum {
    FLASH_SCORE_BATCH,
    FLASH_SCORE_HEAD,
    FLASH_SCORE_QUERY,
    FLASH_SCORE_KEY
};

static inline int flash_mask_input(enum flash_pass pass)
{
    return pass == FLASH_FORWARD ? SDPA_MASK : SDPA_BACKWARD_MASK;
}

/* A pass's view of a problem. */
struct flash_sides {
    int64_t heads; /* that have blocks of their own */
    int64_t group;
    int64_t residents;
    int64_t streamed;
};

struct flash_sides flash_sides_of(const struct flash_spec *spec, const struct op_problem *problem);

#endif
