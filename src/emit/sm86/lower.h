/* What the files of the lowering pass share. */
#ifndef EMIT_SM86_LOWER_H
#define EMIT_SM86_LOWER_H

#include "emit/sm86/passes.h"

enum {
    LOWER_CACHED_CONSTANTS = 16
};

struct lowered {
    struct mir_operand words[2]; /* where its value is: registers, immediates or constants */
    struct mir_operand whole;    /* of an I64 or a node with parts: all of it as one operand */
    struct mir_operand merged;   /* of a phi: what each path writes */
    uint32_t uses;
};

struct lower_frame {
    bool splits;        /* lanes may take different paths */
    bool has_barrier;   /* and it rejoins them itself */
    uint32_t preheader; /* the block before the innermost loop, if there is a loop */
};

/* A constant that some block has put in registers. */
struct lower_cached {
    uint8_t kind;
    uint32_t value;
    uint32_t block;
    struct mir_operand registers;
};

struct lowering {
    const struct ir *ir;
    const struct program *program;
    struct mir *mir;
    struct lowered *values;
    uint32_t *blocks; /* for each node: where it was lowered; for a bracket, the block it starts */
    bool hoist;

    struct lower_frame frames[IR_MOST_DEPTH + 1];
    int depth, loop_depth, split_depth, barrier_depth;
    bool gathered; /* the whole warp is known to be here, though a branch may have split it */

    struct lower_cached cache[LOWER_CACHED_CONSTANTS];
    int next_cached;
};

typedef void lower_rule(struct lowering *l, const struct ir_node *node, struct lowered *out);

extern lower_rule *const lower_math_rules[IR_OP_COUNT];
extern lower_rule *const lower_memory_rules[IR_OP_COUNT];

#define LOWER_EMIT(l, ...) lower_emit((l), &(struct mir_instruction){__VA_ARGS__})

void lower_emit(struct lowering *l, const struct mir_instruction *instruction);

/* Fresh units for a value of the node's type, as one operand. */
struct mir_operand lower_define(struct lowering *l, const struct ir_node *node,
                                struct lowered *out);

/* The first or only word of an argument. */
struct mir_operand lower_argument(const struct lowering *l, const struct ir_node *node, int place);

/* Whether a node's work may move into its user: it has no other, and is in the same block. */
bool lower_can_fuse(const struct lowering *l, uint32_t id, enum ir_op op);

/* The calls below may emit, so each needs a statement of its own: see "Order" in kb.h. */

/* The operand if it is a register, else a register that holds it. */
struct mir_operand lower_in_register(struct lowering *l, struct mir_operand operand);

/* The words as one aligned group: where they are, or copied. */
struct mir_operand lower_gather(struct lowering *l, const struct mir_operand *words, int count);
struct mir_operand lower_copy_group(struct lowering *l, const struct mir_operand *words, int count);

/* An I64 in a pair of registers. */
struct mir_operand lower_pair(struct lowering *l, uint32_t id);

static inline struct mir_operand lower_word_of(struct mir_operand group, int word)
{
    if (group.kind == ISA_KIND_CONSTANT)
        return mir_constant(group.value + word * sizeof(uint32_t), 1);
    group.unit += group.unit ? word : 0;
    group.count = 1;
    return group;
}

#endif
