/* Records a graph and a shadow of it, which the op references evaluate and differentiate on the
 * host. A view is only a list of its storage's elements here, so the two share no idea of strides.
 */
#ifndef GRAPH_SHADOW_H
#define GRAPH_SHADOW_H

#include "ops/direct.h"

enum {
    MOST_ELEMENTS = 256,
    MOST_STORAGES = 128,
    MOST_VIEWS = 512,
    MOST_STEPS = 40
};

enum origin {
    FROM_INPUT,
    FROM_PARAMETER,
    FROM_FROZEN,
    FROM_CONSTANT,
    FROM_OP
};

struct storage {
    enum origin origin;
    sm86t_dtype dtype;
    char name[16]; /* of a parameter */
    struct view *whole;
    real values[MOST_ELEMENTS];
    real gradient[MOST_ELEMENTS];
};

struct view {
    sm86t_value value;
    struct storage *storage;
    struct shape shape;
    int count;
    int elements[MOST_ELEMENTS];
};

struct step {
    struct op_case declared;
    struct view *operands[MOST_OPERANDS]; /* by the forward rule; NULL if left out */
};

struct shadow {
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_dtype dtype;
    bool on_host_only; /* ops are left out of the graph, for shadow_record to stand in for */
    int storage_count, view_count, step_count;
    struct storage storages[MOST_STORAGES];
    struct view views[MOST_VIEWS];
    struct step steps[MOST_STEPS];
};

struct shadow *shadow_create(sm86t_dtype dtype);
void shadow_free(struct shadow *shadow);

/* `values` is used only for a constant. */
struct view *shadow_leaf(struct shadow *shadow, enum origin origin, sm86t_dtype dtype,
                         struct shape shape, const double *values);

/* NULL if the library has no such view of a slice. */
struct view *shadow_reshape(struct shadow *shadow, const struct view *view, struct shape shape);
struct view *shadow_slice(struct shadow *shadow, const struct view *view, uint32_t axis,
                          int64_t start, int64_t count);

/* Records the trial's op in the graph alone, and gives its outputs' values to their views. */
void shadow_record(struct shadow *shadow, const struct trial *trial, struct view **operands);

/* Records the step, whose inputs are set. Returns its first output, whose storage the others'
 * follow. */
struct view *shadow_op(struct shadow *shadow, struct step step);

void shadow_forward(struct shadow *shadow);

/* Adds to the gradients, from those that the storages hold. */
void shadow_backward(struct shadow *shadow);
void shadow_add_gradient(const struct view *view, const real *contribution);

/* Prints what was recorded, to go with a failure. */
void shadow_print(const struct shadow *shadow);

#endif
