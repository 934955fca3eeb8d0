/* Between a fused op and its parts, which name their operands as the fused op's contract does. */
#ifndef GRAPH_PARTS_H
#define GRAPH_PARTS_H

#include "graph/graph.h"

enum {
    PARTS_MAX_NAMES = OP_MAX_INPUTS + OP_MAX_OUTPUTS + OP_MAX_PARTS,
    PARTS_NAME_BYTES = 32,
};

struct binding {
    char name[PARTS_NAME_BYTES];
    sm86t_value value;
    uint32_t readers; /* a bit for each part */
    uint32_t writers;
};

/* Nodes that are, so far, the first parts of a fused op. */
struct match {
    const struct op_contract *fused;
    int count;
    size_t members[OP_MAX_PARTS];
    struct binding bindings[PARTS_MAX_NAMES];
    int binding_count;
    sm86t_attributes attributes;
    uint32_t attribute_groups;
};

int parts_count(const struct op_contract *fused);

/* Makes a node the next part. If it is not that part, this gives false and spoils the match. */
bool match_extend(const sm86t_graph *graph, struct match *match, size_t node);

/* The fused node of a whole match. An output that no part gives is left out. */
struct node match_node(const sm86t_graph *graph, const struct match *match);

/* Records a fused node's parts in its place. */
sm86t_status parts_record(sm86t_graph *graph, const struct node *fused);

#endif
