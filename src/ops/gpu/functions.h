/* Functions of an F32, built on the hardware's approximations. All keep a NaN. */
#ifndef OPS_GPU_FUNCTIONS_H
#define OPS_GPU_FUNCTIONS_H

#include "emit/kb.h"

#define GPU_LOG2_E 1.44269504088896341f
#define GPU_LN_2 0.693147180559945309f

/* e^x, as if x had been rounded once more: a relative error of about (2 + |x|) 2^-23. */
kb_val gpu_exp(struct kb *b, kb_val x);

/* e^x - 1 for x <= 0, and the natural logarithm. Each is within a few ulp, even near its zero. */
kb_val gpu_expm1(struct kb *b, kb_val x);
kb_val gpu_log(struct kb *b, kb_val x);

/* 1 / (1 + e^-x) */
kb_val gpu_sigmoid(struct kb *b, kb_val x);

/* The standard normal density and distribution. The second keeps its accuracy in the lower tail,
 * where 1 + erf would cancel. */
kb_val gpu_normal_pdf(struct kb *b, kb_val x);
kb_val gpu_normal_cdf(struct kb *b, kb_val x);

kb_val gpu_is_finite(struct kb *b, kb_val x);

/* An unsigned I64 as an F32, and the same but at least 1 for a signed one. */
kb_val gpu_u64_to_f32(struct kb *b, kb_val x);
kb_val gpu_divisor(struct kb *b, kb_val count);

#endif
