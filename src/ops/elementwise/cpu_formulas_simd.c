/* The rows of formulas.h on the CPU: a loop over floats for each formula, and one way to bring any
 * other row to it. */
#include "ops/elementwise/cpu_formulas.h"

#include "runtime/cpu/vector_math.h"

#define INVERSE_SQRT_2_PI ((float)(0.5 * M_2_SQRTPI * M_SQRT1_2))

VEC_INLINE vec sigmoid_slope(vec x)
{
    struct vec_logistic sigmoid = vec_logistic(x);
    return sigmoid.of_x * sigmoid.of_minus_x;
}

/* vec_exp overflows a little before a float does. */
VEC_INLINE vec exponential(vec x)
{
    ivec is_near_overflow = x > 88.0f;
    vec power = vec_exp(vec_select(is_near_overflow, x - 1.0f, x));
    return vec_select(is_near_overflow, power * (float)M_E, power);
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
#define EXP(x) exponential(x)
#define LOG(x) vec_log(x)
#define SQRT(x) vec_sqrt(x)
#define TANH(x) vec_tanh(x)
#define SIGMOID(x) vec_logistic(x).of_x
#define SIGMOID_SLOPE(x) sigmoid_slope(x)
#define NORMAL_CDF(x) normal_cdf(x)
#define NORMAL_PDF(x) (gaussian(x) * INVERSE_SQRT_2_PI)

enum {
    STAGED_ELEMENTS = 256 /* at a time */
};

/* `count` is whole vectors. It reads all of a vector's inputs before it writes an output, which
 * makes it safe in place. */
typedef void float_loop(float *const *to, const float *const *from, int64_t count);

static bool is_in_floats(struct row row)
{
    return row.data && row.dtype == SM86T_F32 && !row.accumulate && row.width % VEC_LANES == 0;
}

/* Rows of another type, short ends, and outputs that accumulate or were left out go by a buffer. */
static void apply_staged(float_loop *loop, int inputs, int outputs, const struct row *output_rows,
                         const struct row *input_rows, int64_t start)
{
    _Alignas(ROW_LINE_BYTES) float staged_inputs[FORMULA_MOST_INPUTS][STAGED_ELEMENTS];
    _Alignas(ROW_LINE_BYTES) float staged_outputs[FORMULA_MOST_OUTPUTS][STAGED_ELEMENTS];
    const float *from[FORMULA_MOST_INPUTS];
    float *to[FORMULA_MOST_OUTPUTS];
    int64_t count = min_i64(STAGED_ELEMENTS, input_rows[0].width - start);
    int64_t padded = round_up(count, VEC_LANES);
    for (int i = 0; i < inputs; i++) {
        struct row row = row_slice(input_rows[i], start, count);
        from[i] = is_in_floats(row) ? (const float *)row.data : staged_inputs[i];
        if (from[i] == staged_inputs[i]) {
            vec_store(&staged_inputs[i][padded - VEC_LANES], vec_zero());
            row_copy(row_of_floats(staged_inputs[i], count), row);
        }
    }
    for (int i = 0; i < outputs; i++) {
        struct row row = row_slice(output_rows[i], start, count);
        to[i] = output_rows[i].data && is_in_floats(row) ? (float *)row.data : staged_outputs[i];
    }
    loop(to, from, padded);
    for (int i = 0; i < outputs; i++) {
        if (output_rows[i].data && to[i] == staged_outputs[i])
            row_copy(row_slice(output_rows[i], start, count), row_of_floats(to[i], count));
    }
}

static __attribute__((noinline)) void apply(float_loop *loop, int inputs, int outputs,
                                            const struct row *output_rows,
                                            const struct row *input_rows)
{
    const float *from[FORMULA_MOST_INPUTS];
    float *to[FORMULA_MOST_OUTPUTS];
    int64_t width = input_rows[0].width;
    bool is_direct = true;
    for (int i = 0; i < inputs; i++) {
        from[i] = (const float *)input_rows[i].data;
        is_direct &= is_in_floats(row_slice(input_rows[i], 0, width));
    }
    for (int i = 0; i < outputs; i++) {
        to[i] = (float *)output_rows[i].data;
        is_direct &= is_in_floats(row_slice(output_rows[i], 0, width));
    }
    if (is_direct)
        loop(to, from, width);
    for (int64_t start = 0; !is_direct && start < width; start += STAGED_ELEMENTS)
        apply_staged(loop, inputs, outputs, output_rows, input_rows, start);
}

typedef void formula(vec *out, const vec *in);

VEC_INLINE void loop_over(formula *compute, int inputs, int outputs, float *const *restrict to,
                          const float *const *restrict from, int64_t count)
{
    FOR_EACH_VECTOR(at, count) {
        vec in[FORMULA_MOST_INPUTS];
        vec out[FORMULA_MOST_OUTPUTS];
        VEC_UNROLL
        for (int i = 0; i < inputs; i++)
            in[i] = vec_load(from[i] + at);
        compute(out, in);
        VEC_UNROLL
        for (int i = 0; i < outputs; i++)
            vec_store(to[i] + at, out[i]);
    }
}

#define FORMULA(name, kernel, inputs, owners, prefix, ...)                                         \
    static inline void compute_##name(vec *out, const vec *in)                                     \
    {                                                                                              \
        FORMULA_BODY(vec, inputs, __VA_ARGS__)                                                     \
    }                                                                                              \
    static void loop_##name(float *const *to, const float *const *from, int64_t count)             \
    {                                                                                              \
        loop_over(compute_##name, LIST_COUNT inputs, LIST_COUNT(__VA_ARGS__), to, from, count);    \
    }                                                                                              \
    static void apply_##name(const struct row *to, const struct row *from)                         \
    {                                                                                              \
        apply(loop_##name, LIST_COUNT inputs, LIST_COUNT(__VA_ARGS__), to, from);                  \
    }
EACH_FORMULA
#undef FORMULA

#define FORMULA(name, ...) apply_##name,
formula_function *const formula_functions[ELEMENTWISE_FORMULAS] = {EACH_FORMULA};
