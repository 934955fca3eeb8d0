/* Reading and writing safetensors files. */
#ifndef LM_SAFETENSORS_H
#define LM_SAFETENSORS_H

#include "file.h"

#include <sm86train/store.h>

#include <stdbool.h>

struct lm_shard;

struct lm_tensor {
    const char *name;
    const char *dtype_name; /* as the file has it */
    sm86t_dtype dtype;      /* f32, bf16 or f16; SM86T_DTYPE_DEFAULT for any other */
    uint32_t rank;
    int64_t shape[SM86T_MAX_RANK];
    int64_t elements;
    uint64_t begin, end; /* in its file */
    const struct lm_shard *shard;
};

/* The tensors of one file, or of a set of shards. A zeroed struct has none. */
struct lm_tensors {
    struct lm_tensor *tensors; /* sorted by name */
    size_t count;
    struct lm_shard *shards; /* a list */
    uint64_t header_bytes;   /* of them all */
};

/* Opens STEM.safetensors in `folder`, or the shards that STEM.safetensors.index.json lists, and
 * checks their layout. Close it even after a failure. */
sm86t_status lm_tensors_open(struct lm_tensors *tensors, const char *folder, const char *stem);
void lm_tensors_close(struct lm_tensors *tensors);

/* NULL if there is none. */
const struct lm_tensor *lm_tensors_find(const struct lm_tensors *tensors, const char *name);

/* Fails unless it has this shape, and a type that we read. */
sm86t_status lm_tensor_check(const struct lm_tensor *tensor, const int64_t *shape, uint32_t rank);

/* `count` elements from `first`, as f32. */
sm86t_status lm_tensor_read(const struct lm_tensor *tensor, int64_t first, int64_t count,
                            float *values);

int64_t lm_elements_of(const sm86t_parameter *tensor);

/* What to write: tensors in order, each described once for the header and then fetched. */
struct lm_tensor_source {
    void *context;
    /* Moves `*cursor`, which starts at 0, past the next tensor, and gives its name and shape.
     * False if there are no more. */
    bool (*next)(void *context, uint32_t *cursor, sm86t_parameter *tensor);
    /* The values of the tensor that `next` has just given. */
    sm86t_status (*fetch)(void *context, const sm86t_parameter *tensor, float *values,
                          int64_t count);
};

sm86t_status lm_tensors_write(struct lm_output *output, const struct lm_tensor_source *source,
                              sm86t_dtype dtype);

#endif
