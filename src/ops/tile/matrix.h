/* A window on a matrix in global memory, with its bounds. The products and attention reach their
 * operands only through these, so edges, alignment and 64-bit offsets are handled once. */
#ifndef OPS_TILE_MATRIX_H
#define OPS_TILE_MATRIX_H

#include "emit/kb.h"
#include "ops/gpu.h"

/* All that a kernel is specialised on for one operand. */
struct tile_format {
    sm86t_dtype dtype; /* 0 if the operand was left out */
    int access_bytes;  /* the widest access that is aligned and never crosses the end of a row */
    bool far;          /* the row stride does not fit in 32 bits */
    bool accumulate;
};

struct tile_format_name {
    char text[sizeof "-none-a16-far-add"];
};

struct tile_matrix {
    struct tile_format format;
    kb_val address;
    kb_val stride;        /* between rows, in elements; KB_NONE if every row is the same */
    kb_val column_stride; /* KB_NONE if rows are contiguous; otherwise accesses are of 1 element */

    /* How many of each lie in bounds. They are signed, and KB_NONE means all. */
    kb_val rows;
    kb_val columns;
    int sure_columns; /* this many are known to be in bounds, and so need no test */
};

static inline bool tile_given(kb_val value)
{
    return value.id != 0;
}

static inline bool tile_present(struct tile_format format)
{
    return format.dtype != SM86T_DTYPE_DEFAULT;
}

static inline int tile_element_bytes(sm86t_dtype dtype)
{
    return (int)sm86t_dtype_bytes(dtype);
}

/* Of an operand whose rows are `stride` elements apart. */
struct tile_format tile_format_of(const struct operand *operand, int64_t stride);

/* One that serves two operands of the same type. */
struct tile_format tile_format_for_both(struct tile_format one, struct tile_format other);

/* Its part of a variant's name, such as "-bf16" or "-f32-a8-add". */
struct tile_format_name tile_format_name(struct tile_format format);

/* The parameters NAME and NAME_stride, as a matrix with no bounds; and their arguments. */
struct tile_matrix tile_matrix_declare(struct kb *b, struct tile_format format, const char *name);
void tile_matrix_pass(struct gpu_arguments *arguments, struct tile_format format,
                      const void *pointer, int64_t stride);

/* The parameter NAME_WHAT: a stride of 64 bits if `far`, and of 32 otherwise. */
kb_val tile_stride_declare(struct kb *b, const char *name, const char *what, bool far);
void tile_stride_pass(struct gpu_arguments *arguments, int64_t stride, bool far);

/* base + index * stride * element_bytes, in 64 bits. */
kb_val tile_stride_step(struct kb *b, kb_val base, kb_val index, kb_val stride, int element_bytes);

/* The window that starts at (row, column). Either may be KB_NONE, for 0. */
struct tile_matrix tile_matrix_from(struct kb *b, struct tile_matrix matrix, kb_val row,
                                    kb_val column);

/* The same for one thread, whose column is at most `reach`. */
struct tile_matrix tile_matrix_for_thread(struct kb *b, struct tile_matrix matrix, kb_val row,
                                          kb_val column, int reach);

/* What an access to one element needs. */
struct tile_place {
    kb_val address;
    int offset;
    kb_val in_bounds; /* KB_NONE if it always is */
};

struct tile_place tile_matrix_place(struct kb *b, const struct tile_matrix *matrix, int row,
                                    int column);

/* `count` neighbours in a row, from a column that `count` divides. Floats are F32 here; a bool is
 * I32, and needs a column stride. Out of bounds, a load gives zero and a store does nothing. */
kb_vec tile_matrix_load(struct kb *b, const struct tile_matrix *matrix, int row, int column,
                        int count);
void tile_matrix_store(struct kb *b, const struct tile_matrix *matrix, int row, int column,
                       kb_vec values);

#endif
