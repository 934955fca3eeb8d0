/* Applies the vector layer to arrays. */
#include "cpu/vector_probe.h"

#include "ops/cpu/row.h"
#include "runtime/cpu/vector_math.h"

static vec logistic(vec x)
{
    return vec_logistic(x).of_x;
}

static vec logistic_of_minus(vec x)
{
    return vec_logistic(x).of_minus_x;
}

static void evaluate(enum probe_function function, float *to, const float *from, int64_t count)
{
    static vec (*const functions[])(vec) = {
        [PROBE_EXP] = vec_exp,       [PROBE_LOG] = vec_log,
        [PROBE_LOGISTIC] = logistic, [PROBE_LOGISTIC_OF_MINUS] = logistic_of_minus,
        [PROBE_TANH] = vec_tanh,     [PROBE_SCALED_ERFC] = vec_scaled_erfc,
        [PROBE_ERF] = vec_erf,
    };
    FOR_EACH_VECTOR(at, count)
        row_store(row_of_floats(to, count), at,
                  functions[function](row_load(row_of_floats(from, count), at)));
}

static void narrow(sm86t_dtype dtype, uint16_t *to, const float *from, int64_t count)
{
    row_copy((struct row){(char *)to, count, dtype}, row_of_floats(from, count));
}

static void widen(sm86t_dtype dtype, float *to, const uint16_t *from, int64_t count)
{
    row_copy(row_of_floats(to, count), (struct row){(char *)from, count, dtype});
}

const struct vector_probe SIMD_NAME(vector_probe) = {evaluate, narrow, widen};
