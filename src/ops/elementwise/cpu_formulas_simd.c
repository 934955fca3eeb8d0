/* The rows of formulas.h on the CPU: one loop over rows, built once around each formula. */
#include "ops/elementwise/cpu_formulas.h"

#include "runtime/cpu/vector_math.h"

#define INVERSE_SQRT_2_PI ((float)(0.5 * M_2_SQRTPI * M_SQRT1_2))

VEC_INLINE vec sigmoid_slope(vec x)
{
    struct vec_logistic sigmoid = vec_logistic(x);
    return sigmoid.of_x * sigmoid.of_minus_x;
}

VEC_INLINE vec gaussian(vec x)
{
    return vec_exp(-0.5f * x * x);
}

VEC_INLINE vec normal_cdf(vec x)
{
    vec tail = 0.5f * vec_scaled_erfc(vec_abs(x) * (float)M_SQRT1_2) * gaussian(x);
    return vec_select(x < 0.0f, tail, 1.0f - tail);
}

#define NUMBER(value) vec_splat(value)
#define ADD(x, y) ((x) + (y))
#define SUB(x, y) ((x) - (y))
#define MUL(x, y) ((x) * (y))
#define DIV(x, y) ((x) / (y))
#define FMA(x, y, z) vec_fma(x, y, z)
#define NEG(x) (-(x))
#define ABS(x) vec_abs(x)
#define LESS(x, y) ((x) < (y))
#define AT_MOST(x, y) ((x) <= (y))
#define CHOOSE(condition, x, y) vec_select(condition, x, y)
#define EXP(x) vec_exp(x)
#define LOG(x) vec_log(x)
#define SQRT(x) vec_sqrt(x)
#define TANH(x) vec_tanh(x)
#define SIGMOID(x) vec_logistic(x).of_x
#define SIGMOID_SLOPE(x) sigmoid_slope(x)
#define NORMAL_CDF(x) normal_cdf(x)
#define NORMAL_PDF(x) (gaussian(x) * INVERSE_SQRT_2_PI)

typedef void formula(vec *out, const vec *in);

/* Reads all of a vector's inputs before it writes an output, which makes it safe in place. */
VEC_INLINE void apply(formula *compute, int inputs, int outputs, const struct row *output_rows,
                      const struct row *input_rows)
{
    int64_t width = input_rows[0].width;
    struct row from[FORMULA_MOST_INPUTS];
    struct row to[FORMULA_MOST_OUTPUTS];
    VEC_UNROLL
    for (int i = 0; i < inputs; i++)
        from[i] = row_slice(input_rows[i], 0, width);
    VEC_UNROLL
    for (int i = 0; i < outputs; i++)
        to[i] = row_slice(output_rows[i], 0, width);
    FOR_EACH_VECTOR(at, width) {
        vec in[FORMULA_MOST_INPUTS];
        vec out[FORMULA_MOST_OUTPUTS];
        VEC_UNROLL
        for (int i = 0; i < inputs; i++)
            in[i] = row_load(from[i], at);
        compute(out, in);
        VEC_UNROLL
        for (int i = 0; i < outputs; i++) {
            if (to[i].data)
                row_store(to[i], at, out[i]);
        }
    }
}

#define FORMULA(name, kernel, inputs, owners, prefix, ...)                                         \
    static inline void compute_##name(vec *out, const vec *in)                                     \
    {                                                                                              \
        FORMULA_BODY(vec, inputs, __VA_ARGS__)                                                     \
    }                                                                                              \
    static void apply_##name(const struct row *to, const struct row *from)                         \
    {                                                                                              \
        apply(compute_##name, LIST_COUNT inputs, LIST_COUNT(__VA_ARGS__), to, from);               \
    }
EACH_FORMULA
#undef FORMULA

#define FORMULA(name, ...) apply_##name,
formula_function *const formula_functions[ELEMENTWISE_FORMULAS] = {EACH_FORMULA};
