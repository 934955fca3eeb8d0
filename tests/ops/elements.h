/* Elements of each storage type in host memory, as doubles. */
#ifndef OPS_ELEMENTS_H
#define OPS_ELEMENTS_H

#include <sm86train/tensor.h>

int element_bytes(sm86t_dtype dtype);

/* Rounds a float to its type. In an integer type, NaN is stored as a number that no op gives. */
void element_put(void *memory, sm86t_dtype dtype, int64_t index, double value);
double element_get(const void *memory, sm86t_dtype dtype, int64_t index);

#endif
