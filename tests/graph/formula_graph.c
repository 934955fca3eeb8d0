#include "graph/formula_graph.h"

#include "ops/random.h"

#include <string.h>

/* ---- Evaluating ---- */

static void place_of(const struct term *term, int index, int64_t *place)
{
    for (int axis = (int)term->shape.rank - 1; axis >= 0; axis--) {
        place[axis] = index % term->shape.sizes[axis];
        index /= (int)term->shape.sizes[axis];
    }
}

/* `place` may have more axes than the term, and may run along those where it has size 1. */
static int index_of(const struct term *term, const int64_t *place, uint32_t rank)
{
    int64_t index = 0;
    for (uint32_t axis = 0; axis < term->shape.rank; axis++) {
        int64_t size = term->shape.sizes[axis];
        index = index * size + (size == 1 ? 0 : place[rank - term->shape.rank + axis]);
    }
    return (int)index;
}

static double element_of(const struct term *term, const int64_t *place, uint32_t rank)
{
    return term ? term->values[index_of(term, place, rank)] : 0;
}

#define FOR_EACH_PLACE(term, i, place)                                                             \
    for (int(i) = 0; (i) < (term)->count && (place_of(term, i, place), true); (i)++)

static void map(struct term *term)
{
    int64_t place[TERM_RANK] = {0};
    FOR_EACH_PLACE(term, i, place)
    term->values[i] = term->formula(term, element_of(term->inputs[0], place, term->shape.rank),
                                    element_of(term->inputs[1], place, term->shape.rank));
}

static void loss(struct term *term)
{
    term->values[0] = 0;
    for (int i = 0; i < term->inputs[0]->count; i++)
        term->values[0] +=
            term->formula(term, term->inputs[0]->values[i], term->inputs[1]->values[i]);
}

static bool has_axis(const struct term *term, uint32_t rank, int axis)
{
    return term->attributes.axes & (SM86T_AXIS(axis) | SM86T_AXIS(axis - (int)rank));
}

static void reduce(struct term *term)
{
    const struct term *x = term->inputs[0];
    int64_t place[TERM_RANK] = {0};
    double share = strcmp(term->op, "mean") ? 1 : (double)term->count / x->count;
    memset(term->values, 0, sizeof term->values);
    FOR_EACH_PLACE(x, i, place)
    {
        int64_t index = 0;
        for (int axis = 0; axis < (int)x->shape.rank; axis++) {
            if (!has_axis(term, x->shape.rank, axis))
                index = index * x->shape.sizes[axis] + place[axis];
        }
        term->values[index] += share * x->values[i];
    }
}

static void softmax(struct term *term)
{
    const struct term *x = term->inputs[0];
    int64_t place[TERM_RANK] = {0};
    FOR_EACH_PLACE(term, i, place)
    {
        double sum = 0;
        for (place[term->axis] = 0; place[term->axis] < x->shape.sizes[term->axis];
             place[term->axis]++)
            sum += exp(element_of(x, place, x->shape.rank) - x->values[i]);
        term->values[i] = 1 / sum;
    }
}

/* Also a slice, which is the concatenation of one tensor from some way in. */
static void concat(struct term *term)
{
    int64_t place[TERM_RANK] = {0};
    FOR_EACH_PLACE(term, i, place)
    {
        const struct term *const *piece = term->inputs;
        place[term->axis] += term->start;
        for (; place[term->axis] >= (*piece)->shape.sizes[term->axis]; piece++)
            place[term->axis] -= (*piece)->shape.sizes[term->axis];
        term->values[i] = element_of(*piece, place, term->shape.rank);
    }
}

static void reshape(struct term *term)
{
    memcpy(term->values, term->inputs[0]->values, sizeof term->values);
}

static void permute(struct term *term)
{
    int64_t place[TERM_RANK] = {0};
    int64_t source[TERM_RANK] = {0};
    FOR_EACH_PLACE(term, i, place)
    {
        for (uint32_t axis = 0; axis < term->shape.rank; axis++)
            source[term->attributes.permutation[axis]] = place[axis];
        term->values[i] = element_of(term->inputs[0], source, term->shape.rank);
    }
}

static void dropout(struct term *term)
{
    uint64_t key = TERM_SEED + term->attributes.salt * 0x9e3779b97f4a7c15U;
    for (int i = 0; i < term->count; i++) {
        uint32_t block[] = {(uint32_t)i / 4, 0, TERM_COUNTER, 0};
        reference_philox(block, (uint32_t[]){(uint32_t)key, (uint32_t)(key >> 32)});
        bool is_dropped = block[i % 4] * 0x1p-32 < term->attributes.dropout;
        term->values[i] =
            is_dropped ? 0 : term->inputs[0]->values[i] / (1 - term->attributes.dropout);
    }
}

double formula_graph_objective(struct formula_graph *graph)
{
    double objective = 0;
    for (struct term *term = graph->terms; term < graph->terms + graph->count; term++) {
        if (term->op)
            term->evaluate(term);
        for (int i = 0; term->is_root && i < term->count; i++)
            objective += term->weights[i] * term->values[i];
    }
    return objective;
}

#define FORMULA(name, value)                                                                       \
    static double name(__attribute__((unused)) const struct term *term, double a,                  \
                       __attribute__((unused)) double b)                                           \
    {                                                                                              \
        return value;                                                                              \
    }

/* clang-format off */
FORMULA(same, a)
FORMULA(scaled, a * term->attributes.scale)
FORMULA(added, a + b)
FORMULA(subtracted, a - b)
FORMULA(multiplied, a * b)
FORMULA(divided, a / b)
FORMULA(exp_of, exp(a))
FORMULA(log_of, log(a))
FORMULA(sqrt_of, sqrt(a))
FORMULA(tanh_of, tanh(a))
FORMULA(sigmoid_of, 1 / (1 + exp(-a)))
FORMULA(relu_of, fmax(a, 0))
FORMULA(silu_of, a / (1 + exp(-a)))
FORMULA(gelu_of, a * erfc(-a * M_SQRT1_2) / 2)
FORMULA(squared_error, (a - b) * (a - b))
FORMULA(huber_error, fabs(a - b) <= 1 ? (a - b) * (a - b) / 2 : fabs(a - b) - 0.5)
FORMULA(logistic_error, b * log1p(exp(-a)) + (1 - b) * log1p(exp(a)))
/* clang-format on */

/* ---- Drawing ---- */

#define LARGEST 30.0
#define LEAST_DIVISOR 0.2
#define LEAST_FROM_KINK 1e-3

static int below(struct formula_graph *graph, int64_t limit)
{
    return (int)random_between(&graph->seed, 0, limit - 1);
}

static int count_of(struct shape shape)
{
    sm86t_tensor tensor = tensor_shaped(SM86T_F32, shape);
    return (int)tensor_count(&tensor);
}

/* Numbers that every float type holds. */
static void draw_values(struct formula_graph *graph, double *values, int count, double least)
{
    for (int i = 0; i < count; i++)
        values[i] = round(random_uniform(&graph->seed, least, 1.5) * 64) / 64;
}

static struct term *add_leaf(struct formula_graph *graph, struct shape shape)
{
    struct term *leaf = &graph->terms[graph->count++];
    *leaf = (struct term){.shape = shape, .count = count_of(shape)};
    draw_values(graph, leaf->values, leaf->count, below(graph, 3) ? -1.5 : 0.25);
    return leaf;
}

/* Most often the latest, which makes chains. */
static const struct term *some_term(struct formula_graph *graph)
{
    return &graph->terms[below(graph, 3) ? graph->count - 1 : below(graph, graph->count)];
}

static bool broadcast(struct shape *shape, struct shape other)
{
    struct shape result = shape->rank > other.rank ? *shape : other;
    struct shape lesser = shape->rank > other.rank ? other : *shape;
    for (uint32_t axis = 0; axis < lesser.rank; axis++) {
        int64_t *size = &result.sizes[result.rank - lesser.rank + axis];
        if (*size != 1 && lesser.sizes[axis] != 1 && *size != lesser.sizes[axis])
            return false;
        *size = *size == 1 ? lesser.sizes[axis] : *size;
    }
    *shape = result;
    return true;
}

/* Each gets a term with its first input and that input's shape. False if the op does not suit. */

static bool draw_unary(struct formula_graph *graph, struct term *term)
{
    term->attributes.scale = term->formula == scaled ? (float)(below(graph, 9) - 4) / 2 : 0;
    for (int i = 0; i < term->inputs[0]->count; i++) {
        double x = term->inputs[0]->values[i];
        if ((term->formula == log_of || term->formula == sqrt_of) && x < LEAST_DIVISOR)
            return false;
        if (term->formula == relu_of && fabs(x) < LEAST_FROM_KINK)
            return false;
    }
    return true;
}

static bool draw_binary(struct formula_graph *graph, struct term *term)
{
    const struct term *other = &graph->terms[below(graph, graph->count)];
    if (below(graph,
              2)) { /* a new leaf, which may lack the first axes, and have others of size 1 */
        struct shape shape = {0};
        for (uint32_t axis = below(graph, 2) ? 0 : (uint32_t)below(graph, term->shape.rank + 1);
             axis < term->shape.rank; axis++) {
            int64_t size =
                term->shape.sizes[axis] == 1 ? 1 + below(graph, 3) : term->shape.sizes[axis];
            shape.sizes[shape.rank++] = below(graph, 4) ? size : 1;
        }
        if (count_of(shape) <= MOST_TERM_ELEMENTS)
            other = add_leaf(graph, shape);
    }
    int side = below(graph, 2);
    term->inputs[!side] = term->inputs[0];
    term->inputs[side] = other;
    for (int i = 0; term->formula == divided && i < term->inputs[1]->count; i++) {
        if (fabs(term->inputs[1]->values[i]) < LEAST_DIVISOR)
            return false;
    }
    return broadcast(&term->shape, other->shape);
}

static bool draw_loss(struct formula_graph *graph, struct term *term)
{
    term->inputs[1] = add_leaf(graph, term->shape);
    term->shape = SCALAR;
    return true;
}

static uint32_t either_name(struct formula_graph *graph, int axis, uint32_t rank)
{
    return SM86T_AXIS(below(graph, 2) ? axis : axis - (int)rank);
}

static bool draw_axis(struct formula_graph *graph, struct term *term)
{
    if (!term->shape.rank)
        return false;
    term->axis = below(graph, term->shape.rank);
    term->attributes.axes = either_name(graph, term->axis, term->shape.rank);
    return true;
}

static bool draw_reduce(struct formula_graph *graph, struct term *term)
{
    struct shape whole = term->shape;
    if (!draw_axis(graph, term))
        return false;
    term->attributes.axes |= either_name(graph, below(graph, whole.rank), whole.rank);
    term->attributes.keep_axes = (uint32_t)below(graph, 2);
    term->shape = SCALAR;
    for (int axis = 0; axis < (int)whole.rank; axis++) {
        bool is_summed = has_axis(term, whole.rank, axis);
        if (!is_summed || term->attributes.keep_axes)
            term->shape.sizes[term->shape.rank++] = is_summed ? 1 : whole.sizes[axis];
    }
    return true;
}

static bool draw_concat(struct formula_graph *graph, struct term *term)
{
    if (!draw_axis(graph, term))
        return false;
    struct shape shape = term->shape;
    shape.sizes[term->axis] = 1 + below(graph, 2);
    if (count_of(shape) > MOST_TERM_ELEMENTS)
        return false;
    term->inputs[1] = add_leaf(graph, shape);
    term->inputs[2] = below(graph, 2) ? term->inputs[0] : NULL;
    term->shape.sizes[term->axis] *= term->inputs[2] ? 2 : 1;
    term->shape.sizes[term->axis] += shape.sizes[term->axis];
    return true;
}

static bool draw_slice(struct formula_graph *graph, struct term *term)
{
    if (!draw_axis(graph, term))
        return false;
    int64_t *size = &term->shape.sizes[term->axis];
    term->start = below(graph, *size);
    *size = 1 + below(graph, *size - term->start);
    return true;
}

static bool draw_reshape(struct formula_graph *graph, struct term *term)
{
    int first = 1 + below(graph, 4);
    int count = count_of(term->shape);
    term->shape = below(graph, 2) ? SHAPE(first, count / first) : SHAPE(first, 1, count / first);
    return count % first == 0;
}

static bool draw_permute(struct formula_graph *graph, struct term *term)
{
    uint8_t *order = term->attributes.permutation;
    for (uint32_t axis = 0; axis < term->shape.rank; axis++) {
        int other = below(graph, axis + 1);
        order[axis] = order[other];
        order[other] = (uint8_t)axis;
    }
    for (uint32_t axis = 0; axis < term->shape.rank; axis++)
        term->shape.sizes[axis] = term->inputs[0]->shape.sizes[order[axis]];
    return term->shape.rank > 1;
}

static bool draw_dropout(struct formula_graph *graph, struct term *term)
{
    term->attributes.dropout = 0.25F;
    term->attributes.salt = 1 + (uint32_t)below(graph, 1000);
    return true;
}

static const struct kind {
    const char *op;
    bool (*draw)(struct formula_graph *graph, struct term *term);
    void (*evaluate)(struct term *term);
    double (*formula)(const struct term *term, double a, double b);
    int weight;
} kinds[] = {
    {"add", draw_binary, map, added, 4},
    {"sub", draw_binary, map, subtracted, 4},
    {"mul", draw_binary, map, multiplied, 4},
    {"div", draw_binary, map, divided, 8},
    {"cast", draw_unary, map, same, 1},
    {"scale", draw_unary, map, scaled, 2},
    {"exp", draw_unary, map, exp_of, 2},
    {"log", draw_unary, map, log_of, 6},
    {"sqrt", draw_unary, map, sqrt_of, 6},
    {"tanh", draw_unary, map, tanh_of, 2},
    {"sigmoid", draw_unary, map, sigmoid_of, 2},
    {"relu", draw_unary, map, relu_of, 1},
    {"silu", draw_unary, map, silu_of, 1},
    {"gelu", draw_unary, map, gelu_of, 1},
    {"dropout", draw_dropout, dropout, NULL, 2},
    {"softmax", draw_axis, softmax, NULL, 2},
    {"sum", draw_reduce, reduce, NULL, 1},
    {"mean", draw_reduce, reduce, NULL, 1},
    {"concat", draw_concat, concat, NULL, 2},
    {"slice", draw_slice, concat, NULL, 2},
    {"reshape", draw_reshape, reshape, NULL, 2},
    {"permute", draw_permute, permute, NULL, 2},
    {"mse", draw_loss, loss, squared_error},
    {"huber", draw_loss, loss, huber_error},
    {"binary_cross_entropy", draw_loss, loss, logistic_error},
};

enum {
    LOSS_KINDS = 3, /* the last, which only end a graph */
    MOST_WEIGHT = 8
};

static bool try_term(struct formula_graph *graph, const struct kind *kind)
{
    int count = graph->count;
    struct term term = {
        kind->op, kind->evaluate, kind->formula, {some_term(graph)}, SM86T_INIT(sm86t_attributes)};
    term.shape = term.inputs[0]->shape;
    bool suits = kind->draw(graph, &term) && count_of(term.shape) <= MOST_TERM_ELEMENTS;
    term.count = count_of(term.shape);
    if (suits)
        term.evaluate(&term);
    for (int i = 0; suits && kind->evaluate != loss && i < term.count; i++)
        suits = fabs(term.values[i]) < LARGEST;
    if (suits)
        graph->terms[graph->count++] = term;
    else
        graph->count = count;
    return suits;
}

static bool is_used(const struct formula_graph *graph, const struct term *term)
{
    for (const struct term *user = term; user < graph->terms + graph->count; user++) {
        for (int i = 0; i < MOST_TERM_INPUTS; i++) {
            if (user->inputs[i] == term)
                return true;
        }
    }
    return false;
}

void formula_graph_draw(struct formula_graph *graph, uint64_t seed)
{
    static const int widths[] = {1, 3, 4, 8, 8};
    graph->seed = seed;
    graph->count = 0;
    struct shape shape = {1 + (uint32_t)below(graph, TERM_RANK)};
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = 2 + (axis < 2 && below(graph, 2));
    shape.sizes[shape.rank - 1] = widths[below(graph, LENGTH(widths))];
    add_leaf(graph, shape);
    for (int wanted = 4 + below(graph, 20); graph->count < wanted;) {
        const struct kind *kind = &kinds[below(graph, LENGTH(kinds))];
        if (below(graph, MOST_WEIGHT) < kind->weight)
            try_term(graph, kind);
    }
    if (below(graph, 2))
        try_term(graph, &kinds[LENGTH(kinds) - 1 - below(graph, LOSS_KINDS)]);
    for (struct term *term = graph->terms; term < graph->terms + graph->count; term++) {
        term->is_root = term->op && (!is_used(graph, term) || !below(graph, 12));
        draw_values(graph, term->weights, term->count, -1.5);
    }
}
