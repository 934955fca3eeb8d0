/* The machine IR: SM86 instructions in basic blocks, before and after they have real registers.
 *
 * All storage is counted in units: a 32-bit register or a predicate. The first units are the real
 * ones, and the rest are virtual. Virtual units come in groups of 1, 2 or 4, which must get
 * consecutive, aligned registers. Unit 0 is RZ or PT. */
#ifndef EMIT_SM86_MIR_H
#define EMIT_SM86_MIR_H

#include "emit/scratch.h"
#include "isa/isa.h"

enum {
    MIR_R0 = 1,
    MIR_STACK_POINTER = MIR_R0 + 1,
    MIR_USABLE_REGISTERS = 253,
    MIR_HIDDEN_REGISTERS = 2, /* the hardware takes these beyond the highest that is used */
    MIR_P0 = MIR_R0 + ISA_RZ,
    MIR_PREDICATES = ISA_PT,
    MIR_DESCRIPTOR = MIR_P0 + MIR_PREDICATES, /* the uniform pair that global accesses name */
    MIR_FIRST_VIRTUAL = MIR_DESCRIPTOR + 2,
    MIR_MOST_WORDS = 4,
    MIR_MOST_ACCESSES = 24,
    MIR_COPY_BARRIER = 0 /* the scoreboard that counts groups of async copies */
};

struct mir_operand {
    uint8_t kind;   /* enum isa_kind */
    uint8_t count;  /* of units, or of a constant's words */
    uint8_t select; /* enum isa_select */
    bool negate, absolute;
    uint32_t unit;  /* the first; of an address, its base */
    uint32_t value; /* bits, an offset, a target block, or a special register or barrier's number */
};

/* What an instruction must stay in order with, apart from its operands. */
enum mir_resource {
    MIR_GLOBAL_MEMORY = 1,
    MIR_SHARED_MEMORY = 2,
    MIR_ACTIVE_LANES = 4,
    MIR_EVERYTHING = 7,
    MIR_RESOURCES = 3
};

enum mir_place {
    MIR_ANYWHERE,
    MIR_FIRST,    /* in its block */
    MIR_NO_SOONER /* than all that was written before it */
};

struct mir_instruction {
    uint8_t opcode;            /* enum isa_opcode */
    uint8_t place;             /* enum mir_place */
    uint8_t observes, changes; /* masks of enum mir_resource */
    uint8_t drains; /* scoreboard barriers to wait on if they count anything, needed or not */
    struct isa_modifiers modifiers;
    struct isa_control control; /* its stall may pass the longest, until layout adds NOPs */
    uint32_t cycle;             /* when the scheduler expects it to issue, within its block */
    union {
        struct {
            struct mir_operand d, pu, pv, a, b, c, pp, pq, pr, descriptor, guard;
        };
        struct mir_operand operands[ISA_SLOT_COUNT];
    };
};

/* Only its last instruction may branch. Blocks lie in the order of the source, so the blocks of a
 * loop run from its head to the one that branches back. */
struct mir_block {
    struct mir_instruction *instructions;
    size_t count, capacity;
    uint32_t loop_depth;
    bool needs_schedule;
};

struct mir_unit {
    uint8_t width; /* of its group */
    uint8_t place; /* in its group */
    bool is_predicate;
    bool is_phi; /* written on each path into a block, and read at that block's start */
};

struct mir {
    struct mir_block *blocks;
    size_t block_count, block_capacity;
    struct mir_unit *units;
    size_t unit_count, unit_capacity;
    bool out_of_memory; /* after which additions are dropped */
};

struct mir_access {
    uint32_t unit;
    uint8_t slot; /* enum isa_slot */
    bool written;
};

struct mir_accesses {
    int count;
    struct mir_access list[MIR_MOST_ACCESSES]; /* reads, then writes */
};

extern const uint8_t mir_classes[ISA_OPCODE_COUNT];

static inline enum isa_class mir_class(const struct mir_instruction *instruction)
{
    return mir_classes[instruction->opcode];
}

static inline bool mir_is_real_register(uint32_t unit)
{
    return unit >= MIR_R0 && unit < MIR_P0;
}

static inline bool mir_is_guarded(const struct mir_instruction *instruction)
{
    return instruction->guard.unit || instruction->guard.negate;
}

static inline bool mir_overlap(const struct mir_operand *x, const struct mir_operand *y)
{
    return x->unit && x->unit < y->unit + y->count && y->unit < x->unit + x->count;
}

static inline struct mir_operand mir_register(uint32_t unit, int count)
{
    return (struct mir_operand){ISA_KIND_REGISTER, count, .unit = unit};
}

static inline struct mir_operand mir_predicate(uint32_t unit, bool negate)
{
    return (struct mir_operand){ISA_KIND_PREDICATE, 1, .negate = negate, .unit = unit};
}

static inline struct mir_operand mir_immediate(uint32_t bits)
{
    return (struct mir_operand){ISA_KIND_IMMEDIATE, .value = bits};
}

static inline struct mir_operand mir_constant(uint32_t offset, int count)
{
    return (struct mir_operand){ISA_KIND_CONSTANT, count, .value = offset};
}

static inline struct mir_operand mir_negated(struct mir_operand operand)
{
    operand.negate = !operand.negate;
    return operand;
}

#define MIR_RZ mir_register(0, 1)
#define MIR_PT mir_predicate(0, false)

sm86t_status mir_init(struct mir *mir);
void mir_free(struct mir *mir);
sm86t_status mir_status(const struct mir *mir);

struct mir_operand mir_new_registers(struct mir *mir, int count);
struct mir_operand mir_new_predicate(struct mir *mir);
void mir_add_block(struct mir *mir, uint32_t loop_depth);
void mir_append(struct mir *mir, struct mir_block *block,
                const struct mir_instruction *instruction);

/* Empties a block so that it can be built again, and gives what it held, to be freed. */
struct mir_block mir_take_block(struct mir_block *block);
void mir_free_block(struct mir_block *block);

/* Drops the instructions that a pass has turned into NOPs. */
void mir_drop_nops(struct mir *mir);

/* Replaces each target by `blocks[target]`. */
void mir_retarget(struct mir *mir, const uint32_t *blocks);

/* Replaces each unit by `renamed[unit]`, where that is not 0, and drops copies to the same place.
 */
void mir_rename(struct mir *mir, const uint32_t *renamed);

struct mir_instruction mir_copy(struct mir_operand to, struct mir_operand from);

/* The unit that an instruction only copies, or 0. */
uint32_t mir_copy_source(const struct mir_instruction *instruction);
uint32_t mir_copy_target(const struct mir_instruction *instruction);

void mir_list_accesses(const struct mir_instruction *instruction, struct mir_accesses *out);

/* The same, but a guarded write also counts as a read, since the old value may survive it. */
void mir_list_flow(const struct mir_instruction *instruction, struct mir_accesses *out);

/* NULL if the block ends without one. */
struct mir_instruction *mir_branch(const struct mir_block *block);

/* Returns how many. */
int mir_successors(const struct mir *mir, uint32_t block, uint32_t successors[2]);
size_t mir_instruction_count(const struct mir *mir);

#endif
