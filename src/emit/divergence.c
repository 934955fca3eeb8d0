/* Finds the values that may differ between the lanes of a warp, and so the branches that may split
 * it. Everything starts uniform, and divergence spreads until nothing changes. */
#include "emit/ir.h"

enum {
    LANE_BITS = 5
};

static bool warps_lie_along_x(const struct ir *ir)
{
    return ir->block[0] % KB_WARP == 0 || ir->block[1] * ir->block[2] == 1;
}

/* Whether the node looks only at the bits of the thread id that number the warp. */
static bool ignores_the_lane(const struct ir *ir, const struct ir_node *node)
{
    const struct ir_node *x = ir_argument(ir, node, 0);
    const struct ir_node *y = ir_argument(ir, node, 1);
    if (!warps_lie_along_x(ir))
        return false;
    if (node->op == IR_THREAD_ID)
        return node->mode != KB_X;
    if (x->op != IR_THREAD_ID || y->op != IR_CONSTANT)
        return false;
    if (node->op == IR_SHR)
        return y->value >= LANE_BITS;
    bool is_bound = node->op == IR_COMPARE && (node->mode == IR_LT || node->mode == IR_GE);
    return (node->op == IR_AND || is_bound) && y->value % KB_WARP == 0;
}

static bool value_diverges(const struct ir *ir, const struct ir_node *node)
{
    if (node->op == IR_UNIFORM || node->op == IR_VOTE || ignores_the_lane(ir, node))
        return false;
    if (node->op == IR_SHUFFLE && node->mode == KB_SHUFFLE_INDEX &&
        !ir_argument(ir, node, 1)->divergent)
        return false;
    bool divergent = ir_has(node, IR_PER_LANE);
    for (int i = ir_argument_count(node); i-- > 0;)
        divergent |= ir_argument(ir, node, i)->divergent;
    return divergent;
}

static bool spread(struct ir *ir)
{
    bool changed = false;
    bool after_split = false;  /* the latest bracket may split the warp, so its phis diverge */
    uint32_t uneven_until = 0; /* lanes leave this loop at different times, with different values */
    for (uint32_t id = 1; id < ir->count; id++) {
        struct ir_node *node = &ir->nodes[id];
        bool divergent = value_diverges(ir, node);
        if (node->op == IR_DO || node->op == IR_END_IF) {
            divergent = after_split = ir->nodes[node->partner].divergent;
            if (node->op == IR_DO && divergent && node->partner > uneven_until)
                uneven_until = node->partner;
        } else if (ir_has(node, IR_ORDERED) && !node->partner) {
            divergent |= id < uneven_until || (node->op == IR_PHI && after_split);
        }
        changed |= divergent && !node->divergent;
        node->divergent |= divergent;
    }
    return changed;
}

void ir_find_divergence(struct ir *ir)
{
    for (uint32_t id = 1; id < ir->count; id++)
        ir->nodes[id].divergent = false;
    while (spread(ir))
        ;
}
