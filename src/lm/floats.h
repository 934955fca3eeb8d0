/* Conversions between f32 and the float types of model files: f32, bf16 and f16. */
#ifndef LM_FLOATS_H
#define LM_FLOATS_H

#include <sm86train/tensor.h>

#include <stdbool.h>

/* `from` may be unaligned, and may start where `to` does. */
void lm_widen(float *to, const void *from, sm86t_dtype dtype, int64_t count);

/* Rounds to nearest, ties to even. `to` may be unaligned, and may start where `from` does. */
void lm_narrow(void *to, const float *from, sm86t_dtype dtype, int64_t count);

/* Whether a finite value would round to an infinity of the 16-bit type. */
bool lm_overflows(float value, sm86t_dtype dtype);

#endif
