/* A chain is elementwise formulas that are applied in turn to each element, in one pass over
 * memory. It gives the bits that they would give one after another. A lone op is a chain of one. */
#ifndef OPS_ELEMENTWISE_CHAIN_H
#define OPS_ELEMENTWISE_CHAIN_H

#include "ops/contract.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/walk.h"

enum {
    CHAIN_MOST_STEPS = 32,
    CHAIN_SLOTS = GPU_MAX_ARGUMENTS - 1, /* each may be an argument, as the element count is */
    CHAIN_NO_SLOT = WALK_OPERANDS,       /* for an output that was left out */
};

/* A draw is the high bits of a random word, as many as an f32 holds. */
#define CHAIN_DRAW_SHIFT 8
#define CHAIN_DRAW_UNIT 0x1p-24f

enum chain_kind {
    CHAIN_UNUSED,
    CHAIN_TENSOR,      /* an input or an output */
    CHAIN_STATE,       /* the input `random` */
    CHAIN_BETWEEN,     /* a value that only the steps see */
    CHAIN_CONSTANT,    /* `bits` are those of an f32 */
    CHAIN_OP_CONSTANT, /* that of a lone op, which may depend on the call's rows */
    CHAIN_DRAWS,       /* from the state in slot `operand`, with `bits` as the salt */
};

/* What steps read and write. The first slots are the operands of the chain's walk. */
struct chain_slot {
    uint8_t kind;
    uint8_t dtype;
    uint16_t operand; /* its number among the call's inputs or outputs */
    uint32_t bits;
};

struct chain_step {
    uint8_t formula;
    uint8_t accumulate; /* a bit for each output */
    uint8_t inputs[FORMULA_MOST_INPUTS];
    uint8_t outputs[FORMULA_MOST_OUTPUTS];
};

struct chain {
    int slot_count;
    int step_count;
    struct chain_slot slots[CHAIN_SLOTS];
    struct chain_step steps[CHAIN_MOST_STEPS];
};

/* A chain over the operands of an op. It covers some of the op's rows, of `width` elements each. */
struct chain_pass {
    struct chain chain;
    struct walk walk;
    int64_t first_row;
    int64_t rows;
    int64_t width;
};

/* The op that a graph makes of several. It is in no table, since its operands are its own. */
struct chain_op {
    struct op_contract contract;
    struct chain chain;
    struct chain_op *next; /* for its owner */
};

#define CHAIN_OP_NAME "elementwise_chain"

/* Makes the contract of the op's chain. */
void chain_op_finish(struct chain_op *op);

/* Whether the op can be a step of a chain. */
static inline bool chain_admits(const struct op_contract *contract)
{
    return contract && contract->plan_gpu == elementwise_plan_gpu &&
           contract->fused_by != SM86T_PROVIDER_ELEMENTWISE;
}

/* Whether an input is the random state, which is not broadcast as the others are. */
static inline bool chain_input_is_state(const struct op_contract *contract, int input)
{
    return contract->inputs[input].types == TYPE_I64;
}

void chain_begin(struct chain *chain);

/* Adds the op as a step, with a slot for each input that it reads and for each output. False if the
 * chain has no room. */
bool chain_add_step(struct chain *chain, const struct op_problem *problem, const uint8_t *inputs,
                    const uint8_t *outputs);

/* CHAIN_NO_SLOT if there is no room. */
uint8_t chain_add_slot(struct chain *chain, struct chain_slot slot);

/* The pass of an op whose kernels are the elementwise ones. False if it has no output. */
bool chain_pass_of(struct chain_pass *pass, const struct op_problem *problem);

/* A copy between one of the op's inputs and one of its outputs. The caller sets the rest. */
void chain_of_copy(struct chain *chain, const struct op_problem *problem, int output, int input);

int64_t chain_pass_elements(const struct chain_pass *pass, const struct op_call *call);
float chain_constant(const struct chain_slot *slot, const struct op_problem *problem,
                     const struct op_call *call);

const char *chain_operand_name(const struct chain *chain, int slot);

#endif
