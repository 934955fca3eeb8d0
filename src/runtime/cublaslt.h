/* Products by cuBLASLt, which is opened at run time if it is there. */
#ifndef RUNTIME_CUBLASLT_H
#define RUNTIME_CUBLASLT_H

#include <sm86train/device.h>
#include <sm86train/tensor.h>

#include <stdbool.h>

/* The values are cuBLASLt's. Its GELU is the tanh form, and its ReLU turns NaN into 0. */
enum lt_epilogue {
    LT_DEFAULT = 1,
    LT_RELU = 2,
    LT_BIAS = 4,
    LT_RELU_BIAS = 6,
    LT_GELU = 32,
    LT_GELU_BIAS = 36,
    LT_DRELU = 136,
    LT_GELU_AUX = 160,
    LT_GELU_AUX_BIAS = 164,
    LT_DGELU = 192,
    LT_BGRADB = 512,
};

enum lt_operand {
    LT_A,
    LT_B,
    LT_D,
    LT_BIAS_VECTOR,
    LT_AUX,
    LT_OPERANDS
};

/* D = epilogue(op(A) op(B)), plus D if it accumulates. Everything is in column order: D has m rows
 * and n columns. A row-major matrix is its own transpose in these terms. */
struct lt_product {
    int64_t m, n, k;
    bool transpose_a, transpose_b;
    bool accumulate;
    bool allows_tf32; /* only with f32 inputs */
    sm86t_dtype input_type, output_type;
    enum lt_epilogue epilogue;
    int64_t leading[LT_OPERANDS]; /* in elements; for DRELU's mask, in bits */
    int alignment[LT_OPERANDS];   /* in bytes; 0 for an operand that is not there */
};

struct lt_algorithm {
    uint64_t opaque[8];
};

const char *lt_epilogue_name(enum lt_epilogue epilogue);

/* What every product is given, and may use. */
uint64_t lt_workspace_bytes(const sm86t_target *target);

/* Both fail with SM86T_ERROR_UNSUPPORTED if cuBLASLt refuses, and then nothing has been queued. */
sm86t_status lt_choose(sm86t_device *device, const struct lt_product *product,
                       struct lt_algorithm *out);
sm86t_status lt_multiply(sm86t_device *device, const struct lt_product *product,
                         const struct lt_algorithm *algorithm, void *const operands[LT_OPERANDS],
                         void *workspace, sm86t_stream stream);

/* Why the device's target lacks the cuBLASLt backend; NULL if it has it, or is the CPU. */
const char *lt_absence(const sm86t_device *device);

#endif
