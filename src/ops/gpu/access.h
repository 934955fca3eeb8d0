/* Reading and writing tensors of any float or index type. In registers every float is an F32.
 *
 * A pack is 1, 2, 4 or 8 neighbouring elements, aligned to its size or to 16 bytes. Offsets here
 * count elements. A condition may be KB_NONE, for "always". Loads and stores are ordered. */
#ifndef OPS_GPU_ACCESS_H
#define OPS_GPU_ACCESS_H

#include "emit/kb.h"

#include <sm86train/tensor.h>

/* A place in a tensor. */
struct gpu_tensor {
    sm86t_dtype dtype; /* 0 if it was left out */
    bool accumulate;
    kb_val address;
    kb_val row_bytes; /* I64, or KB_NONE if it has no rows */
};

static inline bool gpu_present(struct gpu_tensor tensor)
{
    return tensor.dtype != SM86T_DTYPE_DEFAULT;
}

/* Both conditions. */
kb_val gpu_both(struct kb *b, kb_val first, kb_val second);

/* The place some elements (I32 or I64) or rows (I32) further on. A tensor that was left out stays
 * so, and one without rows has the same row everywhere. */
struct gpu_tensor gpu_at(struct kb *b, struct gpu_tensor tensor, kb_val elements);
struct gpu_tensor gpu_at_row(struct kb *b, struct gpu_tensor tensor, kb_val rows);

/* Where the condition is false, every element is `fill`. */
kb_vec gpu_load(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset, int pack,
                float fill);

/* Makes the values what they would be after a store in this type. */
void gpu_round(struct kb *b, sm86t_dtype dtype, kb_val *values, int count);

/* The values, plus what is there now if the tensor accumulates. */
kb_vec gpu_accumulated(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset,
                       kb_vec values);

/* Each rounds once. gpu_store accumulates if the tensor does. No load moves above a store, so a
 * kernel with many packs to store takes gpu_accumulated of them all, and then overwrites. */
void gpu_overwrite(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset,
                   kb_vec values);
void gpu_store(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset, kb_vec values);

/* One float. The store does nothing to a tensor that was left out. */
kb_val gpu_load_one(struct kb *b, struct gpu_tensor tensor);
void gpu_store_one(struct kb *b, kb_val condition, struct gpu_tensor tensor, kb_val value);

/* An i32 or i64 as an I64, with its sign; zero where the condition is false. */
kb_val gpu_load_index(struct kb *b, kb_val condition, struct gpu_tensor tensor);
/* From an unsigned I32, or an I64. It accumulates if the tensor does. */
void gpu_store_index(struct kb *b, kb_val condition, struct gpu_tensor tensor, kb_val value);

/* Reports an index out of range. */
void gpu_raise_flag(struct kb *b, kb_val condition, struct gpu_tensor index_flag);

#endif
