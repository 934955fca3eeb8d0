/* The kernel IR: a list of nodes in SSA form, with control flow as brackets among them. A node is
 * named by its index, and node 0 is "none". */
#ifndef EMIT_IR_H
#define EMIT_IR_H

#include "base/buffer.h"
#include "emit/kb.h"

enum ir_trait {
    IR_PURE = 0,
    IR_FLOATS = 1,     /* the same throughout the kernel, so it has no place of its own */
    IR_COMMUTES = 2,   /* in its first two arguments */
    IR_ORDERED = 4,    /* stays where it was put */
    IR_EFFECT = 8,     /* needed even if its value is not */
    IR_PER_LANE = 16,  /* may differ between lanes whose arguments agree */
    IR_WARP_WIDE = 32, /* all lanes must run it together */
    IR_STATEMENT = IR_ORDERED | IR_EFFECT
};

/* Name, traits, and in the comment the arguments, then any other fields in brackets. */
/* clang-format off */
#define IR_OPS(X) \
    X(NONE, IR_FLOATS) \
    X(CONSTANT, IR_FLOATS)                /* [value: the bits, zero-extended] */ \
    X(PARAMETER, IR_FLOATS)               /* [value: its ordinal] */ \
    X(THREAD_ID, IR_FLOATS | IR_PER_LANE) /* [mode: kb_axis] */ \
    X(BLOCK_ID, IR_FLOATS)                /* [mode: kb_axis] */ \
    X(GRID_SIZE, IR_FLOATS)               /* [mode: kb_axis] */ \
    X(LANE, IR_FLOATS | IR_PER_LANE) \
    X(ADD, IR_COMMUTES) \
    X(MUL, IR_COMMUTES)      /* 32 bits only, as is all that the builder can split in halves */ \
    X(FMA, IR_COMMUTES) \
    X(NEG, IR_PURE) \
    X(ABS, IR_PURE) \
    X(MIN, IR_COMMUTES)      /* [is_signed] */ \
    X(MAX, IR_COMMUTES)      /* [is_signed] */ \
    X(MUL_HIGH, IR_COMMUTES) \
    X(MAD_WIDE, IR_COMMUTES) /* I32, I32, I64 */ \
    X(AND, IR_COMMUTES) \
    X(OR, IR_COMMUTES) \
    X(XOR, IR_COMMUTES) \
    X(NOT, IR_PURE) \
    X(SHL, IR_PURE) \
    X(SHR, IR_PURE)          /* [is_signed] */ \
    X(PERMUTE, IR_PURE)      /* x, y, selector */ \
    X(POPCOUNT, IR_PURE) \
    X(JOIN, IR_PURE)         /* low, high */ \
    X(HALF, IR_PURE)         /* of an I64 [mode: 0 for the low one] */ \
    X(COMPARE, IR_PURE)      /* [mode: ir_relation; is_signed] */ \
    X(SELECT, IR_PURE)       /* condition, if true, if false */ \
    X(APPROXIMATE, IR_PURE)  /* [mode: ir_function] */ \
    X(ROUND, IR_PURE)        /* [mode: kb_rounding] */ \
    X(TO_INTEGER, IR_PURE)   /* [mode: kb_rounding; is_signed] */ \
    X(TO_FLOAT, IR_PURE)     /* [mode: kb_rounding; is_signed] */ \
    X(CAST, IR_PURE) \
    X(PACK_BF16, IR_PURE)    /* low, high */ \
    X(PACK_F16, IR_PURE)     /* low, high */ \
    X(UNPACK_F16, IR_PURE)   /* [mode: the half] */ \
    X(UNIFORM, IR_PURE) \
    /* A node with a `count` of words has no value: a PART after it names each word. */ \
    X(PART, IR_ORDERED)      /* [mode: the word] */ \
    /* Brackets. `partner` leads from IF to ELSE to END_IF to IF, and between DO and WHILE. */ \
    X(IF, IR_STATEMENT)      /* condition */ \
    X(ELSE, IR_STATEMENT) \
    X(END_IF, IR_STATEMENT) \
    X(DO, IR_STATEMENT) \
    X(WHILE, IR_STATEMENT)   /* condition */ \
    X(PHI, IR_ORDERED)       /* after END_IF: if true, if false. After DO: at first, later */ \
    X(EXIT, IR_STATEMENT)    /* condition */ \
    X(BARRIER, IR_STATEMENT | IR_WARP_WIDE) \
    X(WARP_BARRIER, IR_STATEMENT) \
    X(FENCE, IR_STATEMENT) \
    /* Memory: condition, address, then as noted. [offset] */ \
    X(LOAD, IR_ORDERED)      /* a fill for each word [mode: kb_element; count] */ \
    X(STORE, IR_STATEMENT)   /* the words [mode: kb_element; count] */ \
    X(ATOMIC, IR_STATEMENT | IR_PER_LANE) /* the operand [mode: kb_atomic] */ \
    X(COPY, IR_STATEMENT)    /* global address, in bounds [second_offset; mode: the bytes] */ \
    X(LDMATRIX, IR_ORDERED | IR_PER_LANE | IR_WARP_WIDE) /* [mode: transposed; count] */ \
    X(COPY_COMMIT, IR_STATEMENT) \
    X(COPY_WAIT, IR_STATEMENT)            /* [value: the groups left pending] */ \
    X(SHUFFLE, IR_ORDERED | IR_WARP_WIDE) /* x, lane [mode: kb_shuffle] */ \
    X(VOTE, IR_ORDERED | IR_WARP_WIDE)    /* condition [mode: ir_vote] */ \
    X(MMA, IR_ORDERED | IR_PER_LANE | IR_WARP_WIDE) /* A, B, C [mode: kb_mma; count] */
/* clang-format on */

#define IR_OP_ENUMERATOR(name, traits) IR_##name,
enum ir_op {
    IR_OPS(IR_OP_ENUMERATOR) IR_OP_COUNT
};
#undef IR_OP_ENUMERATOR

/* A mask of the outcomes that pass. Floats that are unordered pass IR_NE alone. */
enum ir_relation {
    IR_LT = 1,
    IR_EQ = 2,
    IR_GT = 4,
    IR_LE = IR_LT | IR_EQ,
    IR_NE = IR_LT | IR_GT,
    IR_GE = IR_GT | IR_EQ
};

enum ir_function {
    IR_EX2,
    IR_LG2,
    IR_RCP,
    IR_RSQRT,
    IR_SQRT,
    IR_SIN,
    IR_COS,
    IR_TANH
};

enum ir_vote {
    IR_VOTE_ANY,
    IR_VOTE_ALL,
    IR_VOTE_BALLOT
};

/* Places among a node's arguments. */
enum {
    IR_CONDITION = 0,
    IR_ADDRESS = 1,
    IR_DATA = 2,
    IR_COPY_SOURCE = 2,
    IR_COPY_IN_BOUNDS = 3,
    IR_MMA_A = 0,
    IR_MMA_B = 4,
    IR_MMA_C = 6,
    IR_MOST_ARGUMENTS = 10
};

enum {
    IR_MOST_WORDS = 4,
    IR_MOST_DEPTH = 32 /* of brackets */
};

struct ir_node {
    uint8_t op;   /* enum ir_op */
    uint8_t type; /* enum kb_type */
    uint8_t mode;
    uint8_t count;
    bool is_signed;
    bool divergent; /* the value, or a bracket's condition, may differ between a warp's lanes */
    uint32_t scope; /* the arm of an `if` that it lies in */
    uint32_t partner;
    uint32_t arguments[IR_MOST_ARGUMENTS]; /* ended by 0 */
    union {
        uint64_t value;
        struct {
            int32_t offset;
            int32_t second_offset;
        };
    };
};

struct ir {
    struct ir_node *nodes;
    size_t count, capacity;
    uint32_t block[3];

    /* The open brackets and their scopes, from 1 up; scope 0 is the whole kernel. */
    uint32_t depth;
    uint32_t brackets[IR_MOST_DEPTH + 1];
    uint32_t scopes[IR_MOST_DEPTH + 1];

    uint32_t *numbering; /* a hash table of pure nodes, if equal ones are to be shared */
    size_t numbering_size;
    bool out_of_memory;
};

extern const uint8_t ir_traits[IR_OP_COUNT];
extern const char *const ir_op_names[IR_OP_COUNT];
extern const char *const ir_type_names[];

static inline bool ir_has(const struct ir_node *node, enum ir_trait trait)
{
    return (ir_traits[node->op] & trait) != 0;
}

static inline int ir_argument_count(const struct ir_node *node)
{
    int count = 0;
    while (count < IR_MOST_ARGUMENTS && node->arguments[count])
        count++;
    return count;
}

static inline const struct ir_node *ir_argument(const struct ir *ir, const struct ir_node *node,
                                                int place)
{
    return &ir->nodes[node->arguments[place]];
}

static inline bool ir_is_constant(const struct ir_node *node, uint64_t value)
{
    return node->op == IR_CONSTANT && node->value == value;
}

/* The relation that holds with the operands exchanged. */
static inline enum ir_relation ir_mirror(enum ir_relation relation)
{
    return (relation & IR_EQ) | (relation & IR_LT ? IR_GT : 0) | (relation & IR_GT ? IR_LT : 0);
}

/* ir.c. Adding a node moves the others, and gives 0 if memory has run out. */
sm86t_status ir_init(struct ir *ir, const uint32_t block[3]);
void ir_free(struct ir *ir);
uint32_t ir_append(struct ir *ir, struct ir_node node);
uint32_t ir_constant(struct ir *ir, enum kb_type type, uint64_t value);
bool ir_in_scope(const struct ir *ir, uint32_t id);
int ir_type_bits(enum kb_type type);
uint64_t ir_type_mask(enum kb_type type);
uint32_t ir_end_of_if(const struct ir *ir, uint32_t if_node);
bool ir_uses(const struct ir *ir, enum ir_op op);
void ir_print(const struct ir *ir, struct buffer *out);

/* fold.c: adds the node, or something simpler with the same value. */
uint32_t ir_add(struct ir *ir, struct ir_node node);

/* simplify.c: a copy without dead or repeated work, in an order that owes nothing to the order in
 * which pure nodes were added. `hoist` moves what a loop does not change out of it. */
sm86t_status ir_simplify(struct ir *out, const struct ir *in, bool hoist);

/* divergence.c: sets every node's `divergent`. */
void ir_find_divergence(struct ir *ir);

#endif
