/* A row of the role table: all that the library knows about one op. */
#ifndef OPS_CONTRACT_H
#define OPS_CONTRACT_H

#include "ops/attributes.h"
#include "ops/cpu.h"
#include "ops/gpu.h"

#define TYPE_BIT(dtype) (1U << (dtype))

enum {
    TYPE_F32 = TYPE_BIT(SM86T_F32),
    TYPE_BF16 = TYPE_BIT(SM86T_BF16),
    TYPE_I64 = TYPE_BIT(SM86T_I64),
    TYPE_BOOL = TYPE_BIT(SM86T_BOOL),
    TYPE_16_BIT = TYPE_BF16 | TYPE_BIT(SM86T_F16),
    TYPE_FLOAT = TYPE_F32 | TYPE_16_BIT,
    TYPE_INDEX = TYPE_BIT(SM86T_I32) | TYPE_I64,
    TYPE_ANY = TYPE_FLOAT | TYPE_INDEX | TYPE_BIT(SM86T_U8) | TYPE_BOOL,
};

/* Which strides an operand may have. */
enum layout {
    LAYOUT_ROWS,    /* contiguous rows, one stride apart */
    LAYOUT_DENSE,   /* no gaps at all */
    LAYOUT_STRIDED, /* the last dimension is contiguous */
    LAYOUT_ANY,
};

enum {
    OPERAND_OPTIONAL = 1 << 0,
    OPERAND_ACCUMULATES = 1 << 1, /* an output that may be added to */
    OPERAND_UPDATED = 1 << 2,     /* an output that is read first */
    OPERAND_IN_PLACE = 1 << 3,    /* an output and an input that both have this may be one view */
    OPERAND_SAME_TYPE = 1 << 4,   /* all that have this share a type */
    OPERAND_BROADCASTS = 1 << 5,  /* any dimension may be 1 */
    OPERAND_SHAPE_ONLY = 1 << 6,  /* an input whose data is not read */
    OPERAND_IN_PLACE_APART = 1 << 7, /* as OPERAND_IN_PLACE, for a second pair */
    OPERAND_GRADIENT = OPERAND_OPTIONAL | OPERAND_ACCUMULATES,
};

/* `shape` has a capital letter for each dimension, and operands that share a letter must agree on
 * its size. A first "." stands for any leading dimensions, which must agree too. "" is a scalar. */
struct operand_rule {
    const char *name;
    const char *shape;
    uint32_t types;
    uint32_t flags;
    enum layout layout;
};

/* The letter behind each extent. "." is the product of the leading dimensions, and "*" takes the
 * first input as a matrix. */
struct extent_letters {
    char rows, width, depth, heads, queries, keys;
};

/* An op for the catalogue, which plans it and its backward op with each float type. `operands` is
 * a list of words:
 *   C=128     the size of a letter; ".=8x128" gives the leading dimensions
 *   b=8x1     an operand's whole shape, in place of its letters
 *   mask:bool an operand's type, where "*" is the float type; an optional input is there if named
 *   -rstd     leave an output out        +d_x  accumulate
 *   ~x        misalign by one element    _x    leave a gap after each row */
struct op_sample {
    const char *operands;
    sm86t_attributes attributes;
};

/* One op of a fused op's decomposition. Each field is a list of words. */
struct op_part {
    const char *contracts; /* any one of these; it has no use for names past its own operands */
    const char *inputs;    /* the fused op's operands, or other names for what only parts see */
    const char *outputs;
};

enum {
    OP_MAX_PARTS = 3
};

struct op_contract {
    const char *name;
    uint32_t version;
    const char *op_type;
    const char *epilogue; /* the name of the input that it adds, if it has one */
    sm86t_provider providers;

    struct operand_rule inputs[OP_MAX_INPUTS];
    struct operand_rule outputs[OP_MAX_OUTPUTS];
    struct extent_letters extents;
    uint32_t attributes; /* ATTRIBUTE_* */
    float default_epsilon;

    /* In place of the letters, which then serve only the samples. Given the inputs, it checks their
     * shapes and sets the extents' rows and width. `outputs` starts zeroed, and gets each output's
     * rank and shape, and its type if that is not the usual default. */
    sm86t_status (*shape_rule)(struct op_problem *problem, sm86t_tensor *outputs);

    /* Any rule that the shapes cannot say. It may fill in attributes. */
    sm86t_status (*refine)(struct op_problem *problem);

    /* The gradient rule. The backward op's operands are found by name: "x" is this op's operand
     * x, and "d_x" its gradient. */
    const struct op_contract *backward;
    bool is_backward;
    bool passes_gradient; /* each input's gradient is the output's, so it need not be computed */

    /* A fused op's family, and what it is made of. A graph looks for these parts, and joins them:
     * before differentiating if the op has a gradient rule, and otherwise afterwards. */
    sm86t_provider fused_by;
    struct op_part parts[OP_MAX_PARTS];
    uint32_t activation; /* of a part: the attribute that picks it from among others */

    int variation;               /* the family's own, to tell apart contracts that share kernels */
    gpu_plan_function *plan_gpu; /* a fused op may lack either kind of kernel */
    route_function *plan_cublaslt;
    const struct cpu_kernel *cpu[CPU_VECTOR_SETS];
    const struct custom_op *custom;  /* in place of those, for an application's own op */
    const struct op_sample *samples; /* ends with one whose `operands` is NULL */

    /* What the indices that a trial makes up must be below, if no letter V or P says so. */
    int64_t (*index_bound)(const struct op_problem *problem, int64_t rows);
};

#define GRADIENT_PREFIX "d_"

/* The table. */
uint32_t contract_count(void);
const struct op_contract *contract_at(uint32_t index);

/* These know the application's own ops too. The first gives NULL if there is none. */
const struct op_contract *contract_named(const char *name);
sm86t_status contract_find(const struct op_contract **out, const char *name);

int contract_input_count(const struct op_contract *contract);
int contract_output_count(const struct op_contract *contract);

/* The index of the operand of that name, or -1. */
int contract_input_named(const struct op_contract *contract, const char *name);
int contract_output_named(const struct op_contract *contract, const char *name);

/* "x" for "d_x"; NULL if the name is not a gradient's. */
const char *contract_differentiated_name(const char *name);

/* Whether a call's row count, not the plan's, says how much of the operand is used. */
bool contract_follows_rows(const struct op_contract *contract, const struct operand_rule *rule);

/* A `refine` for ops that are not defined on rows with no elements. */
sm86t_status contract_require_width(struct op_problem *problem);

#endif
