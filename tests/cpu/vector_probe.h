/* The vector layer of each instruction set, behind functions that any test can call. */
#ifndef CPU_VECTOR_PROBE_H
#define CPU_VECTOR_PROBE_H

#include <sm86train/tensor.h>

enum probe_function {
    PROBE_EXP,
    PROBE_LOG,
    PROBE_LOGISTIC,
    PROBE_LOGISTIC_OF_MINUS,
    PROBE_TANH,
    PROBE_SCALED_ERFC,
    PROBE_ERF,
};

struct vector_probe {
    void (*evaluate)(enum probe_function function, float *to, const float *from, int64_t count);
    void (*narrow)(sm86t_dtype dtype, uint16_t *to, const float *from, int64_t count);
    void (*widen)(sm86t_dtype dtype, float *to, const uint16_t *from, int64_t count);
};

extern const struct vector_probe vector_probe_portable, vector_probe_avx2, vector_probe_avx512;

#endif
