/* Where each gradient is, while the backward phase is being recorded.
 *
 * Gradients belong to storages, and a view's gradient is the same view of its storage's. The first
 * contribution overwrites and later ones accumulate, so nothing is cleared unless only a slice of
 * it is written. Several storages may share one gradient, as both inputs of an add do; it is copied
 * only if one of them gets more while another still needs it. */
#ifndef GRAPH_GRADIENTS_H
#define GRAPH_GRADIENTS_H

#include "graph/graph.h"

struct gradients {
    sm86t_graph *graph;
    size_t count;      /* the storages that were recorded */
    bool *needed;      /* for each: a trained parameter or a wanted gradient lies behind it */
    uint32_t *holding; /* for each: the storage of its gradient so far, or 0 */
};

static inline bool gradient_is_needed(const struct gradients *gradients, sm86t_value value)
{
    return value && gradients->needed[gradients->graph->values[value].storage];
}

static inline bool gradient_exists(const struct gradients *gradients, sm86t_value value)
{
    return value && gradients->holding[gradients->graph->values[value].storage];
}

/* The gradient so far, which must exist. */
sm86t_status gradient_of(struct gradients *gradients, sm86t_value *out, sm86t_value value);

/* Where an op should write a contribution, and whether it must add to what is there. */
sm86t_status gradient_target(struct gradients *gradients, sm86t_value *out, bool *accumulate,
                             sm86t_value value);

/* Contributes a value that has been computed already. If `value` was broadcast, that has the larger
 * shape. */
sm86t_status gradient_add(struct gradients *gradients, sm86t_value value, sm86t_value contribution);

/* Says that the value's gradient will not be read again. */
void gradient_release(struct gradients *gradients, sm86t_value value);

/* Each records one node. A copy sums over the axes along which `to` was broadcast. A clear covers
 * the whole of its storage. */
sm86t_status gradient_record_copy(sm86t_graph *graph, sm86t_value to, sm86t_value from,
                                  bool accumulate);
sm86t_status gradient_record_clear(sm86t_graph *graph, sm86t_value value);

#endif
