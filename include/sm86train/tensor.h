/* Tensors: borrowed views of memory. */
#ifndef SM86TRAIN_TENSOR_H
#define SM86TRAIN_TENSOR_H

#include <sm86train/status.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SM86T_MAX_RANK 8

typedef uint32_t sm86t_dtype;
enum {
    SM86T_DTYPE_DEFAULT = 0,
    SM86T_F32 = 1,
    SM86T_BF16 = 2,
    SM86T_F16 = 3,
    SM86T_I32 = 4,
    SM86T_I64 = 5,
    SM86T_U8 = 6,
    SM86T_BOOL = 7 /* one byte; zero is false */
    /* Values from 256 are kept for block-quantised types. */
};

enum {
    SM86T_TENSOR_STRIDED = 1 /* `strides` is set; otherwise the tensor is dense and row-major */
};

/* The struct may go once a call returns, and `data` once the work that the call queued is done. */
typedef struct sm86t_tensor {
    uint32_t size;
    sm86t_dtype dtype;
    void *data;     /* the first element, aligned to its type, in the device's memory */
    uint32_t rank;  /* 0 is a scalar */
    uint32_t flags; /* SM86T_TENSOR_* */
    int64_t shape[SM86T_MAX_RANK];
    int64_t strides[SM86T_MAX_RANK]; /* in elements, and not negative; 0 repeats an input */
} sm86t_tensor;

/* Such as "bf16"; NULL for a value that names no type. */
SM86T_API const char *sm86t_dtype_name(sm86t_dtype dtype);

/* Bytes an element; 0 for a value that names no type. */
SM86T_API uint32_t sm86t_dtype_bytes(sm86t_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
