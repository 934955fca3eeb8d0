/* The elementwise ops on the CPU: one loop, built once around each formula. */
#include "ops/cpu/job.h"
#include "ops/elementwise/elementwise.h"
#include "runtime/cpu/vector_math.h"

enum {
    MOST_INPUTS = 3,
    MOST_OUTPUTS = 2
};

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
VEC_INLINE void apply(formula *compute, int inputs, int outputs, const struct job *job,
                      int64_t index, int64_t start, int64_t width)
{
    struct row from[MOST_INPUTS];
    struct row to[MOST_OUTPUTS];
    VEC_UNROLL
    for (int i = 0; i < inputs; i++)
        from[i] = row_slice(job_input_row(job, i, index), start, width);
    VEC_UNROLL
    for (int i = 0; i < outputs; i++)
        to[i] = row_slice(job_output_row(job, i, index), start, width);
    FOR_EACH_VECTOR(at, width) {
        vec in[MOST_INPUTS];
        vec out[MOST_OUTPUTS];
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

/* Works on `width` elements of row `index`, from `start`. */
typedef void span_function(const struct job *job, int64_t index, int64_t start, int64_t width);

/* Defines the span_function `name_span`. The body of its formula follows. */
#define FORMULA(name, inputs, outputs)                                                             \
    VEC_INLINE void name##_formula(vec *out, const vec *in);                                       \
    static void name##_span(const struct job *job, int64_t index, int64_t start, int64_t width)    \
    {                                                                                              \
        apply(name##_formula, inputs, outputs, job, index, start, width);                          \
    }                                                                                              \
    VEC_INLINE void name##_formula(vec *out, const vec *in)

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

static span_function *const spans[ELEMENTWISE_FORMULAS] = {
    [ELEMENTWISE_COPY] = copy_span,
    [ELEMENTWISE_ADD] = add_span,
    [ELEMENTWISE_ADD_BACKWARD] = add_backward_span,
    [ELEMENTWISE_MUL] = mul_span,
    [ELEMENTWISE_MUL_BACKWARD] = mul_backward_span,
    [ELEMENTWISE_GELU_ERF] = gelu_erf_span,
    [ELEMENTWISE_GELU_ERF_BACKWARD] = gelu_erf_backward_span,
    [ELEMENTWISE_GELU_TANH] = gelu_tanh_span,
    [ELEMENTWISE_GELU_TANH_BACKWARD] = gelu_tanh_backward_span,
    [ELEMENTWISE_SILU] = silu_span,
    [ELEMENTWISE_SILU_BACKWARD] = silu_backward_span,
    [ELEMENTWISE_RELU] = relu_span,
    [ELEMENTWISE_RELU_BACKWARD] = relu_backward_span,
    [ELEMENTWISE_SWIGLU] = swiglu_span,
    [ELEMENTWISE_SWIGLU_BACKWARD] = swiglu_backward_span,
};

static bool rows_touch(const struct operand *operands, int count)
{
    for (int i = 0; i < count; i++) {
        if (operand_present(&operands[i]) && operands[i].row_stride != operands[i].width)
            return false;
    }
    return true;
}

/* Elements are numbered row by row. Rows that touch in every operand are taken as one. */
static void elementwise_range(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const struct op_problem *problem = job->problem;
    span_function *span = spans[elementwise_formula(problem)];
    bool as_one =
        rows_touch(problem->inputs, MOST_INPUTS) && rows_touch(problem->outputs, MOST_OUTPUTS);
    int64_t width = as_one ? end : problem->extents.width;
    for (int64_t index = begin / width; index * width < end; index++) {
        int64_t start = max_i64(begin - index * width, 0);
        span(job, index, start, min_i64(end - index * width, width) - start);
    }
}

static void elementwise_run(const struct op_problem *problem, const struct op_call *call,
                            struct pool *pool)
{
    struct job job = {problem, call};
    cpu_run_elements(pool, call->rows * problem->extents.width, elementwise_range, &job);
}

CPU_DEFINE(elementwise_cpu, NULL, elementwise_run);
