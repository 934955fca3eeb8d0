/* Build plans from the inside. One is its YAML and the tree of that, however it came to be. */
#ifndef GRAPH_BUILD_PLAN_BUILD_PLAN_H
#define GRAPH_BUILD_PLAN_BUILD_PLAN_H

#include "base/tree.h"

#include <sm86train/build_plan.h>

/* Its strings are its own. */
struct difference {
    char *entry;
    char *path;
    char *recorded;
    char *current;
};

struct differences {
    struct difference *at;
    size_t count, capacity;
};

struct sm86t_build_plan {
    struct buffer text;
    struct tree tree;
    struct differences differences;
};

/* The one key, of one entry, whose value may change between equal runs, and so is not compared. */
#define BUILD_PLAN_CAPABILITIES "capability-evidence"
#define BUILD_PLAN_OBSERVED "observed"

/* The entries' keys, in order; NULL after the last. */
const char *build_plan_entry(size_t index);

sm86t_status build_plan_record(struct tree_branch root, const sm86t_graph *graph,
                               const sm86t_build_plan_options *options);

struct node;
struct op_problem;

/* An item of the schedule. `node` is NULL for the store's own ops, which span all its parameters.
 */
sm86t_status build_plan_add_op(struct tree_branch list, const char *phase, const sm86t_plan *plan,
                               const sm86t_graph *graph, const struct node *node);
void build_plan_add_attributes(struct tree_branch parent, const struct op_problem *problem);
void build_plan_add_steps(struct tree_branch list, const sm86t_plan *plan);

/* Adds to `out`, which the caller frees even if it fails. */
sm86t_status build_plan_compare(struct differences *out, const struct tree *recorded,
                                const struct tree *current);
void differences_free(struct differences *differences);

#endif
