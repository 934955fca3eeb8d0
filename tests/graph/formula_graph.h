/* A seeded random graph of the general ops, as plain data that the host evaluates in double
 * precision, and that can then be recorded any number of times. */
#ifndef GRAPH_FORMULA_GRAPH_H
#define GRAPH_FORMULA_GRAPH_H

#include "graph/fixtures.h"

enum {
    MOST_TERMS = 48,
    MOST_TERM_INPUTS = 3,
    MOST_TERM_ELEMENTS = 192,
    TERM_RANK = 4,     /* the most */
    TERM_SEED = 12345, /* the random state of every dropout */
    TERM_COUNTER = 6
};

struct term {
    const char *op; /* a contract, "slice" or "reshape"; NULL for a leaf */
    void (*evaluate)(struct term *term);
    double (*formula)(const struct term *term, double a, double b);
    const struct term *inputs[MOST_TERM_INPUTS];
    sm86t_attributes attributes;
    int axis;
    int64_t start; /* of a slice */
    struct shape shape;
    int count;
    double values[MOST_TERM_ELEMENTS];

    /* The objective is the sum of the roots' values times their weights. */
    bool is_root;
    double weights[MOST_TERM_ELEMENTS];
};

struct formula_graph {
    uint64_t seed;
    int count;
    struct term terms[MOST_TERMS];
};

/* No value lies where its op is not smooth, or grows large. */
void formula_graph_draw(struct formula_graph *graph, uint64_t seed);

/* From the leaves as they are now. */
double formula_graph_objective(struct formula_graph *graph);

#endif
