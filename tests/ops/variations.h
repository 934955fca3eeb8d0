/* The variations that follow from an op's rule. */
#ifndef OPS_VARIATIONS_H
#define OPS_VARIATIONS_H

#include "ops/trial.h"

enum {
    MOST_VARIATIONS = 96
};

struct variations {
    int count;
    struct variation list[MOST_VARIATIONS];
};

/* The plain one first. Those of a backward op have names that start with "backward-". */
void variations_list(struct variations *out, const struct op_rule *rule,
                     const struct op_case *declared, sm86t_dtype dtype);

/* Such as "accumulated: d_x; misaligned: x weight; ". */
void variation_explain(char *text, size_t room, const struct op_rule *rule,
                       const struct variation *variation);

#endif
