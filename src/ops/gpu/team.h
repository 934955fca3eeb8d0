/* Kernels in which a team of threads shares each row: part of a warp, a warp or a block.
 *
 * Neighbouring threads take neighbouring packs, and the packs that a thread holds at once are its
 * strip. A row of one strip a thread is read once and stays in registers. A wider row is swept in a
 * loop, as often as the kernel needs it. Either way a kernel says:
 *
 *     for (struct gpu_sweep sweep = gpu_sweep(b, &team); gpu_next_strip(&sweep);) {
 *         struct gpu_strip strip = gpu_read(&sweep, &x);
 *         ...
 *     }
 *
 * The body may be inside a loop of the kernel, so values leave it in variables. */
#ifndef OPS_GPU_TEAM_H
#define OPS_GPU_TEAM_H

#include "ops/gpu/operands.h"
#include "ops/gpu/reduce.h"

enum {
    GPU_STRIP_MOST = 64
};

/* The spec of such a kernel, or the first member of it. */
struct gpu_team_spec {
    struct gpu_operands operands;
    int64_t width;
    bool sums_columns;    /* see below */
    bool has_long_strips; /* it holds so little else that they fit in registers */
};

/* Sets the grid, and passes the operands and the rows. */
void gpu_bind_teams(struct gpu_arguments *arguments, const void *spec,
                    const struct op_problem *problem, const struct op_call *call);

/* A thread's place. A team beyond the last row repeats that row, and writes nothing. */
struct gpu_team {
    int64_t width;
    int pack;
    int threads;
    int per_block;  /* teams */
    bool keeps_row; /* in registers, so that it is read once */
    kb_val rows;
    kb_val row;
    kb_val column;  /* of the thread's first element */
    kb_val is_live; /* its row exists; may be KB_NONE */
    kb_val leads;   /* it is the first thread of a live team */
};

/* Declares the block, and the parameters that gpu_bind_teams passes. */
struct gpu_team gpu_declare_teams(struct kb *b, const struct gpu_team_spec *spec,
                                  struct gpu_tensor *tensors);

/* How often `sweeps` sweeps read a row. */
int gpu_team_passes(const struct gpu_team_spec *spec, int sweeps);

struct gpu_strip {
    int count;
    kb_val v[GPU_STRIP_MOST];
};

/* A thread's view of its team's row in one tensor. */
struct gpu_row {
    struct gpu_tensor tensor;
    kb_val is_read; /* where this is false, or past the row's end, a read gives `fill` */
    float fill;
    struct gpu_strip kept;
};

/* It is always read, and its fill is 0. */
struct gpu_row gpu_row(struct kb *b, const struct gpu_team *team, struct gpu_tensor tensor);

struct gpu_sweep {
    struct kb *b;
    const struct gpu_team *team;
    int64_t done; /* the columns before the next strip */
    bool in_loop;
    kb_val start;    /* the first column of the team's strips */
    int64_t columns; /* that they cover */
};

struct gpu_sweep gpu_sweep(struct kb *b, const struct gpu_team *team);
bool gpu_next_strip(struct gpu_sweep *sweep);

struct gpu_strip gpu_read(const struct gpu_sweep *sweep, struct gpu_row *row);

/* Reads a row now if it stays in registers, so that sweeps inside a loop or an `if` share it. */
void gpu_keep(struct kb *b, const struct gpu_team *team, struct gpu_row *row);

void gpu_write(const struct gpu_sweep *sweep, const struct gpu_row *row,
               const struct gpu_strip *strip);

/* Element i of the strip is in column gpu_strip_column + gpu_strip_offset. */
kb_val gpu_strip_column(const struct gpu_sweep *sweep);
int gpu_strip_offset(const struct gpu_sweep *sweep, int i);

/* `value`, or zero if element i is past the row's end. */
kb_val gpu_or_zero(const struct gpu_sweep *sweep, int i, kb_val value);

/* Combines a strip's elements pairwise, which keeps both the error and the latency small. */
kb_val gpu_fold(struct kb *b, gpu_combine *combine, struct gpu_strip strip);

/* ---- Teams that also sum down the columns ----
 * Each takes row after row, with a variable for each element of its strip. A block then makes one
 * part, in the sense of column_sum.h, and there may be any number of blocks. */

/* Whether a row and its sums fit in registers. */
bool gpu_can_sum_columns(int64_t width);
int gpu_teams_per_block(const struct gpu_team_spec *spec);

/* The team has a row only between these. */
void gpu_begin_rows(struct kb *b, struct gpu_team *team);
void gpu_end_rows(struct kb *b, struct gpu_team *team);

struct gpu_strip_sums {
    int count;
    kb_var v[GPU_STRIP_MOST];
};

/* Zeros; or none, if `parts` was left out. */
struct gpu_strip_sums gpu_strip_sums(struct kb *b, const struct gpu_team *team,
                                     struct gpu_tensor parts);

/* Adds up the block's teams, and stores the result in the block's row of `parts`. */
void gpu_store_part(struct kb *b, const struct gpu_team *team, const struct gpu_strip_sums *sums,
                    struct gpu_tensor parts);

#endif
