/* One part of a store's parameters, as safetensors. */
#ifndef LM_STORE_TENSORS_H
#define LM_STORE_TENSORS_H

#include "safetensors.h"

struct lm_store_tensors {
    sm86t_store *store;
    sm86t_store_part part;
    sm86t_stream stream;
    bool is_trained_only; /* a frozen parameter has a value, and no other part */
    int64_t divisor;      /* of every element, unless it is 0 */
};

/* A second name for a tied parameter is left out. */
sm86t_status lm_store_tensors_write(struct lm_output *output, struct lm_store_tensors tensors,
                                    sm86t_dtype dtype);

/* The same, as a whole file in f32. `folder` may be NULL. */
sm86t_status lm_store_tensors_save(const char *folder, const char *name,
                                   struct lm_store_tensors tensors);

#endif
