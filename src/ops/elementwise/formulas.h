/* Every elementwise op: its formula and its derivatives, written once for all devices.
 *
 *   OP(NAME, "kernel", (inputs), y, (inputs of the backward op), a gradient for each input...)
 *   LINEAR(NAME, "kernel", (inputs), y)       an op whose backward op has the same formula
 *
 * `k` is the number that the op takes from its attributes, and `random` is a draw from [0, 1).
 * A backend expands the rows after it has defined the words that they are written in:
 *
 *   NUMBER ADD SUB MUL DIV FMA NEG ABS        LESS AT_MOST, which are false with a NaN, and CHOOSE
 *   EXP LOG SQRT TANH SIGMOID SIGMOID_SLOPE NORMAL_CDF NORMAL_PDF
 *
 * Both work out a repeated expression only once. */
#ifndef OPS_ELEMENTWISE_FORMULAS_H
#define OPS_ELEMENTWISE_FORMULAS_H

/* clang-format off */
#define ELEMENTWISE_OPS(OP, LINEAR) \
    LINEAR(COPY, "copy", (x), x) \
    LINEAR(SCALE, "scale", (x, k), MUL(x, k)) \
    LINEAR(DROPOUT, "dropout", (x, random, k), \
           CHOOSE(LESS(random, k), NUMBER(0), MUL(x, DIV(NUMBER(1), SUB(NUMBER(1), k))))) \
    OP(ADD, "add", (a, b), ADD(a, b), (d_y), d_y, d_y) \
    OP(SUB, "sub", (a, b), SUB(a, b), (d_y), d_y, NEG(d_y)) \
    OP(MUL, "mul", (a, b), MUL(a, b), (d_y, a, b), MUL(d_y, b), MUL(d_y, a)) \
    OP(DIV, "div", (a, b), DIV(a, b), (d_y, a, b), DIV(d_y, b), NEG(MUL(DIV(d_y, b), DIV(a, b)))) \
    OP(EXP, "exp", (x), EXP(x), (d_y, x), MUL(d_y, EXP(x))) \
    OP(LOG, "log", (x), LOG(x), (d_y, x), DIV(d_y, x)) \
    OP(SQRT, "sqrt", (x), SQRT(x), (d_y, x), DIV(MUL(d_y, NUMBER(0.5f)), SQRT(x))) \
    OP(TANH, "tanh", (x), TANH(x), (d_y, x), MUL(d_y, MUL(NUMBER(4), BELL(ADD(x, x))))) \
    OP(SIGMOID, "sigmoid", (x), SIGMOID(x), (d_y, x), MUL(d_y, BELL(x))) \
    OP(RELU, "relu", (x), RECTIFIED(x, x), (d_y, x), RECTIFIED(x, d_y)) \
    OP(SILU, "silu", (x), SILU(x), (d_y, x), MUL(d_y, SILU_SLOPE(x))) \
    OP(GELU_ERF, "gelu-erf", (x), MUL(x, NORMAL_CDF(x)), \
       (d_y, x), MUL(d_y, FMA(x, NORMAL_PDF(x), NORMAL_CDF(x)))) \
    OP(GELU_TANH, "gelu-tanh", (x), MUL(x, SIGMOID(GELU_CUBIC(x, 1))), \
       (d_y, x), MUL(d_y, GELU_TANH_SLOPE(x))) \
    OP(SWIGLU, "swiglu", (gate, up), MUL(SILU(gate), up), \
       (d_y, gate, up), MUL(d_y, MUL(up, SILU_SLOPE(gate))), MUL(d_y, SILU(gate))) \
    OP(MSE, "mse", (prediction, target), SQUARE(SUB(prediction, target)), \
       (d_sum, prediction, target), \
       MUL(ADD(d_sum, d_sum), SUB(prediction, target)), \
       MUL(ADD(d_sum, d_sum), SUB(target, prediction))) \
    OP(HUBER, "huber", (prediction, target, k), HUBER(SUB(prediction, target), k), \
       (d_sum, prediction, target, k), \
       MUL(d_sum, CLAMP(SUB(prediction, target), k)), \
       NEG(MUL(d_sum, CLAMP(SUB(prediction, target), k)))) \
    OP(BINARY_CROSS_ENTROPY, "binary-cross-entropy", (logits, target), \
       ADD(FMA(NEG(logits), target, RECTIFIED(logits, logits)), LOG_1_PLUS(EXP(NEG(ABS(logits))))), \
       (d_sum, logits, target), MUL(d_sum, SUB(SIGMOID(logits), target)), NEG(MUL(d_sum, logits)))

/* ---- Phrases that the rows share ---- */

#define SQUARE(x) MUL(x, x)
#define RECTIFIED(x, value) CHOOSE(AT_MOST(x, NUMBER(0)), NUMBER(0), value)
#define CLAMP(x, k) CHOOSE(LESS(k, x), k, CHOOSE(LESS(x, NEG(k)), NEG(k), x))
#define HUBER(error, k) MUL(CLAMP(error, k), FMA(CLAMP(error, k), NUMBER(-0.5f), error))

/* The sigmoid's slope is even, and keeps its digits where the sigmoid is small. */
#define BELL(x) SIGMOID_SLOPE(NEG(ABS(x)))

/* For x from 0 to 1. The second term gives back what rounding 1 + x lost. */
#define LOG_1_PLUS(x) ADD(LOG(ADD(x, NUMBER(1))), SUB(x, SUB(ADD(x, NUMBER(1)), NUMBER(1))))

#define SILU(x) MUL(x, SIGMOID(x))
#define SILU_SLOPE(x) FMA(SIGMOID_SLOPE(x), x, SIGMOID(x))

/* The tanh form of GELU is x sigmoid(u), where u = 2 sqrt(2 / pi) (x + 0.044715 x^3). With n = 1
 * this is u, and with n = 3 it is x du/dx. Far out it overflows, and would turn the zero that it
 * multiplies into NaN; the slope is 0 or 1 long before. */
#define GELU_CUBIC(x, n) \
    MUL(x, FMA(SQUARE(x), NUMBER((n) * 0.0713548162726002488f), NUMBER(1.59576912160573071f)))
#define GELU_TANH_SLOPE(x) \
    CHOOSE(LESS(NUMBER(1e4f), SQUARE(x)), SIGMOID(GELU_CUBIC(x, 1)), \
           FMA(SIGMOID_SLOPE(GELU_CUBIC(x, 1)), GELU_CUBIC(x, 3), SIGMOID(GELU_CUBIC(x, 1))))

/* ---- Expanding the rows ---- */

/* FORMULA(NAME, "kernel", (inputs), (what its outputs are named after), prefix, outputs...), which
 * the user defines, for each op and each backward op. */
#define EACH_FORMULA ELEMENTWISE_OPS(FORMULAS_OF_OP, FORMULA_OF_LINEAR)
#define FORMULA_OF_LINEAR(name, kernel, inputs, value) FORMULA(name, kernel, inputs, (y), "", value)
#define FORMULAS_OF_OP(name, kernel, inputs, value, backward_inputs, ...) \
    FORMULA(name, kernel, inputs, (y), "", value) \
    FORMULA(name##_BACKWARD, kernel "-backward", backward_inputs, inputs, "d_", __VA_ARGS__)

/* A list is up to four things in brackets. This gives ACTION(argument, thing, index) for each. */
#define LIST_EACH(ACTION, argument, list) LIST_EACH_OF(ACTION, argument, LIST_OPEN list)
#define LIST_COUNT(...) LIST_FIFTH(__VA_ARGS__, 4, 3, 2, 1, 0)

#define LIST_OPEN(...) __VA_ARGS__
#define LIST_FIFTH(p, q, r, s, fifth, ...) fifth
#define LIST_EACH_OF(ACTION, argument, ...) \
    LIST_FIFTH(__VA_ARGS__, LIST_4, LIST_3, LIST_2, LIST_1, 0)(ACTION, argument, __VA_ARGS__)
#define LIST_1(ACTION, argument, p) ACTION(argument, p, 0)
#define LIST_2(ACTION, argument, p, q) LIST_1(ACTION, argument, p) ACTION(argument, q, 1)
#define LIST_3(ACTION, argument, p, q, r) LIST_2(ACTION, argument, p, q) ACTION(argument, r, 2)
#define LIST_4(ACTION, argument, p, q, r, s) LIST_3(ACTION, argument, p, q, r) ACTION(argument, s, 3)

/* The body of a function that sets `out` from `in`, which are arrays of `type`. */
#define FORMULA_BODY(type, inputs, ...) \
    LIST_EACH(FORMULA_INPUT, type, inputs) LIST_EACH(FORMULA_OUTPUT, out, (__VA_ARGS__))
#define FORMULA_INPUT(type, name, index) const type name = in[index];
#define FORMULA_OUTPUT(array, value, index) (array)[index] = value;
/* clang-format on */

#endif
