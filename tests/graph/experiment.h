/* A seeded random graph, with shared inputs, views, slices and the patterns that fusion joins. */
#ifndef GRAPH_EXPERIMENT_H
#define GRAPH_EXPERIMENT_H

#include "graph/shadow.h"

enum {
    MOST_ROOTS = 3
};

struct experiment {
    struct shadow *shadow;
    int number;
    uint64_t seed;
    uint32_t flags;
    bool shares_nothing; /* for now, each operand is a new leaf */
    struct root {        /* the objective is the sum of each root's elements times its weights */
        struct view *view;
        sm86t_value input; /* none for the loss */
        real weights[MOST_ELEMENTS];
    } roots[MOST_ROOTS];
    int root_count;
    bool kept[MOST_STORAGES];
    sm86t_value wanted[MOST_STORAGES];
};

static inline int64_t below(struct experiment *experiment, int64_t limit)
{
    return random_between(&experiment->seed, 0, limit - 1);
}

/* Records its ops, its roots, and what is kept or wanted. */
void experiment_record(struct experiment *experiment);

#endif
