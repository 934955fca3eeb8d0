/* One loop over rows, built once around each formula. */
#include "ops/elementwise/cpu_formulas.h"

#include "runtime/cpu/vector_math.h"

#define INVERSE_SQRT_2_PI ((float)(0.5 * M_2_SQRTPI * M_SQRT1_2))

/* (1 + tanh u) / 2 is the logistic function of 2u = GELU_LINEAR x + GELU_CUBIC x^3. */
#define GELU_LINEAR ((float)(M_2_SQRTPI * M_SQRT2))
#define GELU_CUBIC ((float)(M_2_SQRTPI * M_SQRT2 * 0.044715))

/* A function's value and derivative at a point. The compiler drops whichever is not used. */
struct curve {
    vec value;
    vec slope;
};

VEC_INLINE struct curve gelu_erf(vec x)
{
    vec bell = vec_exp(-0.5f * x * x);
    vec tail = 0.5f * vec_scaled_erfc(vec_abs(x) * (float)M_SQRT1_2) * bell;
    vec gate = vec_select(x < 0.0f, tail, 1.0f - tail);
    return (struct curve){x * gate, vec_fma(x * INVERSE_SQRT_2_PI, bell, gate)};
}

VEC_INLINE struct curve gelu_tanh(vec x)
{
    struct vec_logistic gate =
        vec_logistic(x * vec_fma(x * x, vec_splat(GELU_CUBIC), vec_splat(GELU_LINEAR)));
    vec value = x * gate.of_x;
    vec bump = value * gate.of_minus_x; /* first, since it is 0 where x * x overflows */
    vec through_gate = vec_fma(bump * x, x * (3.0f * GELU_CUBIC), bump * GELU_LINEAR);
    return (struct curve){value, gate.of_x + through_gate};
}

VEC_INLINE struct curve silu(vec x)
{
    struct vec_logistic gate = vec_logistic(x);
    vec value = x * gate.of_x;
    return (struct curve){value, vec_fma(value, gate.of_minus_x, gate.of_x)};
}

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

/* Defines the formula_function `name_rows`. The body of its formula follows. */
#define FORMULA(name, inputs, outputs)                                                             \
    static inline void name##_formula(vec *out, const vec *in);                                    \
    static void name##_rows(const struct row *to, const struct row *from)                          \
    {                                                                                              \
        apply(name##_formula, inputs, outputs, to, from);                                          \
    }                                                                                              \
    static inline void name##_formula(vec *out, const vec *in)

#define ACTIVATION(name)                                                                           \
    FORMULA(name, 1, 1)                                                                            \
    {                                                                                              \
        out[0] = name(in[0]).value;                                                                \
    }                                                                                              \
    FORMULA(name##_backward, 2, 1)                                                                 \
    {                                                                                              \
        out[0] = in[0] * name(in[1]).slope;                                                        \
    }

ACTIVATION(gelu_erf)
ACTIVATION(gelu_tanh)
ACTIVATION(silu)

FORMULA(copy, 1, 1)
{
    out[0] = in[0];
}

FORMULA(add, 2, 1)
{
    out[0] = in[0] + in[1];
}

FORMULA(add_backward, 1, 2)
{
    out[0] = in[0];
    out[1] = in[0];
}

FORMULA(mul, 2, 1)
{
    out[0] = in[0] * in[1];
}

FORMULA(mul_backward, 3, 2)
{
    out[0] = in[0] * in[2];
    out[1] = in[0] * in[1];
}

FORMULA(relu, 1, 1)
{
    out[0] = vec_keep(~(in[0] <= 0.0f), in[0]);
}

FORMULA(relu_backward, 2, 1)
{
    out[0] = vec_keep(~(in[1] <= 0.0f), in[0]);
}

FORMULA(swiglu, 2, 1)
{
    out[0] = silu(in[0]).value * in[1];
}

FORMULA(swiglu_backward, 3, 2)
{
    struct curve gate = silu(in[1]);
    out[0] = in[0] * in[2] * gate.slope;
    out[1] = in[0] * gate.value;
}

formula_function *const formula_functions[ELEMENTWISE_FORMULAS] = {
    [ELEMENTWISE_COPY] = copy_rows,
    [ELEMENTWISE_ADD] = add_rows,
    [ELEMENTWISE_ADD_BACKWARD] = add_backward_rows,
    [ELEMENTWISE_MUL] = mul_rows,
    [ELEMENTWISE_MUL_BACKWARD] = mul_backward_rows,
    [ELEMENTWISE_GELU_ERF] = gelu_erf_rows,
    [ELEMENTWISE_GELU_ERF_BACKWARD] = gelu_erf_backward_rows,
    [ELEMENTWISE_GELU_TANH] = gelu_tanh_rows,
    [ELEMENTWISE_GELU_TANH_BACKWARD] = gelu_tanh_backward_rows,
    [ELEMENTWISE_SILU] = silu_rows,
    [ELEMENTWISE_SILU_BACKWARD] = silu_backward_rows,
    [ELEMENTWISE_RELU] = relu_rows,
    [ELEMENTWISE_RELU_BACKWARD] = relu_backward_rows,
    [ELEMENTWISE_SWIGLU] = swiglu_rows,
    [ELEMENTWISE_SWIGLU_BACKWARD] = swiglu_backward_rows,
};
