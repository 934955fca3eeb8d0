/* Instruction selection for arithmetic.
 *
 * An instruction's first source is a register, and at most one other may be an immediate or a
 * constant. `emit` sees to that, so the rules only try to put such an operand second. */
#include "emit/sm86/lower.h"

#include "base/numbers.h"

enum {
    /* The truth tables of LOP3's sources. */
    TABLE_A = 0xf0,
    TABLE_B = 0xcc,
    TABLE_C = 0xaa,
    LOGIC_SOURCES = 3,
    LOGIC_DEPTH = 3
};

static const uint8_t roundings[] = {[KB_NEAREST] = ISA_ROUND_NEAREST,
                                    [KB_DOWN] = ISA_ROUND_DOWN,
                                    [KB_UP] = ISA_ROUND_UP,
                                    [KB_TOWARD_ZERO] = ISA_ROUND_ZERO};

static bool is_fixed(struct mir_operand operand)
{
    return operand.kind == ISA_KIND_IMMEDIATE || operand.kind == ISA_KIND_CONSTANT;
}

static void exchange(struct mir_operand *x, struct mir_operand *y)
{
    struct mir_operand first = *x;
    *x = *y;
    *y = first;
}

/* Returns whether they changed places. */
static bool put_fixed_second(struct mir_operand *x, struct mir_operand *y)
{
    bool wrong_way = is_fixed(*x) && !is_fixed(*y);
    if (wrong_way)
        exchange(x, y);
    return wrong_way;
}

static void emit(struct lowering *l, struct mir_instruction *instruction)
{
    enum isa_opcode opcode = instruction->opcode;
    bool c_may_be_fixed = opcode != ISA_IADD3 && opcode != ISA_LOP3;
    if (is_fixed(instruction->a))
        instruction->a = lower_in_register(l, instruction->a);
    if (is_fixed(instruction->c) && !c_may_be_fixed)
        instruction->c = lower_in_register(l, instruction->c);
    if (is_fixed(instruction->c) && is_fixed(instruction->b))
        instruction->b = lower_in_register(l, instruction->b);
    lower_emit(l, instruction);
}

#define EMIT(l, ...) emit((l), &(struct mir_instruction){__VA_ARGS__})

/* For an instruction whose first two sources commute. */
static void emit_commuting(struct lowering *l, struct mir_instruction *instruction)
{
    put_fixed_second(&instruction->a, &instruction->b);
    emit(l, instruction);
}

#define EMIT_COMMUTING(l, ...) emit_commuting((l), &(struct mir_instruction){__VA_ARGS__})

static uint8_t integer_type(const struct ir_node *node)
{
    return node->is_signed ? ISA_TYPE_S32 : ISA_TYPE_U32;
}

/* A source, with any negation or absolute value of a float taken into it. */
static struct mir_operand source_of(const struct lowering *l, uint32_t id)
{
    const struct ir_node *node = &l->ir->nodes[id];
    if (node->type != KB_F32 || (node->op != IR_NEG && node->op != IR_ABS))
        return l->values[id].words[0];
    struct mir_operand inner = source_of(l, node->arguments[0]);
    if (inner.kind == ISA_KIND_IMMEDIATE)
        return l->values[id].words[0];
    inner.absolute |= node->op == IR_ABS;
    inner.negate = node->op == IR_NEG && !inner.negate;
    return inner;
}

static struct mir_operand source(const struct lowering *l, const struct ir_node *node, int place)
{
    return source_of(l, node->arguments[place]);
}

/* ---- Sums ---- */

/* One word of a term, negated if its node is a negation that can be absorbed. */
static struct mir_operand term(const struct lowering *l, uint32_t id, int word, bool may_negate)
{
    const struct ir_node *node = &l->ir->nodes[id];
    const struct mir_operand *inner = l->values[node->arguments[0]].words;
    bool has_immediate = inner[0].kind == ISA_KIND_IMMEDIATE ||
                         (node->type == KB_I64 && inner[1].kind == ISA_KIND_IMMEDIATE);
    if (node->op == IR_NEG && may_negate && !has_immediate)
        return mir_negated(inner[word]);
    return l->values[id].words[word];
}

static void emit_wide_sum(struct lowering *l, const struct lowered *out,
                          const struct mir_operand x[2], const struct mir_operand y[2])
{
    struct mir_operand carry = mir_new_predicate(l->mir);
    EMIT_COMMUTING(l, ISA_IADD3, .d = out->words[0], .pu = carry, .a = x[0], .b = y[0],
                   .c = MIR_RZ);
    EMIT_COMMUTING(l, ISA_IADD3, .modifiers.extended = true, .d = out->words[1], .a = x[1],
                   .b = y[1], .c = MIR_RZ, .pp = carry);
}

static void lower_wide_add(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_operand x[2];
    struct mir_operand y[2];
    for (int i = 0; i < 2; i++) {
        y[i] = term(l, node->arguments[1], i, true);
        x[i] = term(l, node->arguments[0], i, !y[i].negate);
    }
    emit_wide_sum(l, out, x, y);
}

/* product + other or (x << n) + other, in one instruction. */
static bool fuse_scaled_term(struct lowering *l, struct mir_operand d, uint32_t id, uint32_t other)
{
    const struct ir_node *scaled = &l->ir->nodes[id];
    struct mir_operand x = lower_argument(l, scaled, 0);
    struct mir_operand y = lower_argument(l, scaled, 1);
    struct mir_operand addend = l->values[other].words[0];
    if (lower_can_fuse(l, id, IR_MUL))
        EMIT_COMMUTING(l, ISA_IMAD, .d = d, .a = x, .b = y, .c = addend);
    else if (lower_can_fuse(l, id, IR_SHL) && ir_argument(l->ir, scaled, 1)->op == IR_CONSTANT)
        EMIT(l, ISA_LEA, .modifiers.shift = y.value, .d = d, .a = x, .b = addend);
    else
        return false;
    return true;
}

static bool has_scaled_term(const struct lowering *l, const struct ir_node *sum)
{
    for (int i = 0; i < 2; i++)
        if (lower_can_fuse(l, sum->arguments[i], IR_MUL) ||
            lower_can_fuse(l, sum->arguments[i], IR_SHL))
            return true;
    return false;
}

/* The terms of IADD3: those of an inner sum too, unless that has a better form of its own. */
static int list_terms(const struct lowering *l, const struct ir_node *node, uint32_t terms[3])
{
    for (int side = 0; side < 2; side++) {
        const struct ir_node *inner = ir_argument(l->ir, node, side);
        if (!lower_can_fuse(l, node->arguments[side], IR_ADD) || has_scaled_term(l, inner))
            continue;
        terms[0] = inner->arguments[0];
        terms[1] = inner->arguments[1];
        terms[2] = node->arguments[!side];
        int fixed = 0;
        for (int i = 0; i < 3; i++)
            fixed += is_fixed(term(l, terms[i], 0, true));
        if (fixed <= 1)
            return 3;
    }
    terms[0] = node->arguments[0];
    terms[1] = node->arguments[1];
    return 2;
}

static void lower_narrow_add(struct lowering *l, const struct ir_node *node, struct mir_operand d)
{
    if (fuse_scaled_term(l, d, node->arguments[0], node->arguments[1]) ||
        fuse_scaled_term(l, d, node->arguments[1], node->arguments[0]))
        return;
    uint32_t terms[3];
    struct mir_operand sources[3] = {MIR_RZ, MIR_RZ, MIR_RZ};
    bool negated = false;
    for (int i = list_terms(l, node, terms); i-- > 0;) {
        sources[i] = term(l, terms[i], 0, !negated);
        negated |= sources[i].negate;
    }
    put_fixed_second(&sources[2], &sources[1]);
    EMIT_COMMUTING(l, ISA_IADD3, .d = d, .a = sources[0], .b = sources[1], .c = sources[2]);
}

static void lower_add(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_operand d = lower_define(l, node, out);
    if (node->type == KB_F32)
        EMIT_COMMUTING(l, ISA_FADD, .d = d, .a = source(l, node, 0), .b = source(l, node, 1));
    else if (node->type == KB_I64)
        lower_wide_add(l, node, out);
    else
        lower_narrow_add(l, node, d);
}

/* Also an absolute value. Adding -0 changes no number. */
static void lower_neg(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_operand x[2] = {MIR_RZ, MIR_RZ};
    struct mir_operand zero[2] = {MIR_RZ, MIR_RZ};
    for (int i = 0; i < (node->type == KB_I64 ? 2 : 1); i++) {
        x[i] = l->values[node->arguments[0]].words[i];
        if (x[i].kind == ISA_KIND_IMMEDIATE)
            x[i] = lower_in_register(l, x[i]);
        x[i].negate = node->op == IR_NEG;
        x[i].absolute = node->op == IR_ABS;
    }
    struct mir_operand d = lower_define(l, node, out);
    if (node->type == KB_F32)
        EMIT_COMMUTING(l, ISA_FADD, .d = d, .a = x[0], .b = mir_negated(MIR_RZ));
    else if (node->type == KB_I64)
        emit_wide_sum(l, out, x, zero);
    else
        EMIT_COMMUTING(l, ISA_IADD3, .d = d, .a = x[0], .b = MIR_RZ, .c = MIR_RZ);
}

/* ---- Products ---- */

static void lower_mul(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_instruction product = {ISA_FMUL, .d = lower_define(l, node, out),
                                      .a = source(l, node, 0), .b = source(l, node, 1)};
    if (node->op == IR_FMA) {
        product.opcode = ISA_FFMA;
        product.c = source(l, node, 2);
    } else if (node->op == IR_MUL_HIGH) {
        product.opcode = ISA_IMAD_HI;
        product.modifiers.type = ISA_TYPE_U32;
        product.c = mir_register(0, 2);
    } else if (node->type == KB_I32) {
        product.opcode = ISA_IMAD;
        product.c = MIR_RZ;
    }
    emit_commuting(l, &product);
}

static void lower_mad_wide(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_operand addend = l->values[node->arguments[2]].whole;
    if (ir_is_constant(ir_argument(l->ir, node, 2), 0))
        addend = mir_register(0, 2);
    else if (addend.kind != ISA_KIND_CONSTANT)
        addend = lower_pair(l, node->arguments[2]);
    EMIT_COMMUTING(l, ISA_IMAD_WIDE, .modifiers.type = ISA_TYPE_U32,
                   .d = lower_define(l, node, out), .a = source(l, node, 0),
                   .b = source(l, node, 1), .c = addend);
}

static void lower_min_max(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    bool is_float = node->type == KB_F32;
    EMIT_COMMUTING(l, is_float ? ISA_FMNMX : ISA_IMNMX,
                   .modifiers.type = is_float ? ISA_TYPE_DEFAULT : integer_type(node),
                   .d = lower_define(l, node, out), .a = source(l, node, 0),
                   .b = source(l, node, 1), .pp = mir_predicate(0, node->op == IR_MAX));
}

/* ---- Comparisons and logic ---- */

static void emit_comparison(struct lowering *l, const struct ir_node *node, struct mir_operand pu,
                            enum isa_combine combine, struct mir_operand with)
{
    enum kb_type type = ir_argument(l->ir, node, 0)->type;
    struct mir_instruction set = {ISA_ISETP,
                                  .modifiers.type = integer_type(node),
                                  .pu = pu,
                                  .a = source(l, node, 0),
                                  .b = source(l, node, 1),
                                  .pp = with};
    bool mirrored = put_fixed_second(&set.a, &set.b);
    set.modifiers.compare = mirrored ? ir_mirror(node->mode) : node->mode;
    if (type == KB_F32) {
        set.opcode = ISA_FSETP;
        set.modifiers.type = ISA_TYPE_DEFAULT;
        set.modifiers.compare = node->mode == IR_NE ? ISA_COMPARE_NEU : set.modifiers.compare;
    } else if (type == KB_I64) {
        struct mir_instruction low = set;
        low.modifiers.type = ISA_TYPE_U32;
        low.pu = set.pq = mir_new_predicate(l->mir);
        low.pp = MIR_PT;
        emit(l, &low);
        set.modifiers.extended = true;
        set.a = l->values[node->arguments[mirrored]].words[1];
        set.b = l->values[node->arguments[!mirrored]].words[1];
    }
    set.modifiers.combine = combine;
    emit(l, &set);
}

_Static_assert((int)IR_LT == ISA_COMPARE_LT && (int)IR_EQ == ISA_COMPARE_EQ &&
                   (int)IR_GT == ISA_COMPARE_GT,
               "relations are the machine's masks");

static void lower_compare(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    emit_comparison(l, node, lower_define(l, node, out), ISA_COMBINE_AND, MIR_PT);
}

/* A function of up to three sources. */
struct logic {
    int count;
    struct mir_operand sources[LOGIC_SOURCES];
};

static bool is_logic(enum ir_op op)
{
    return op == IR_AND || op == IR_OR || op == IR_XOR || op == IR_NOT;
}

/* The source's place, or -1 if there is no room. */
static int find_source(struct logic *logic, struct mir_operand wanted)
{
    for (int i = 0; i < logic->count; i++) {
        const struct mir_operand *known = &logic->sources[i];
        if (known->kind == wanted.kind && known->unit == wanted.unit &&
            known->value == wanted.value && known->negate == wanted.negate)
            return i;
    }
    if (logic->count == LOGIC_SOURCES)
        return -1;
    logic->sources[logic->count] = wanted;
    return logic->count++;
}

/* The truth table of a node, looking `depth` levels into its arguments; -1 if they are too many. */
static int truth_table(const struct lowering *l, struct logic *logic, const struct ir_node *node,
                       int depth)
{
    static const int source_tables[LOGIC_SOURCES] = {TABLE_A, TABLE_B, TABLE_C};
    int tables[2] = {0};
    for (int i = 0; i < ir_argument_count(node); i++) {
        const struct ir_node *inner = ir_argument(l->ir, node, i);
        if (depth > 0 && is_logic(inner->op) && lower_can_fuse(l, node->arguments[i], inner->op)) {
            tables[i] = truth_table(l, logic, inner, depth - 1);
        } else {
            int place = find_source(logic, lower_argument(l, node, i));
            tables[i] = place < 0 ? -1 : source_tables[place];
        }
        if (tables[i] < 0)
            return -1;
    }
    if (node->op == IR_NOT)
        return ~tables[0] & UINT8_MAX;
    if (node->op == IR_XOR)
        return tables[0] ^ tables[1];
    return node->op == IR_AND ? tables[0] & tables[1] : tables[0] | tables[1];
}

/* The table of as much of the tree as one instruction takes, with any fixed source second. */
static int largest_logic(const struct lowering *l, struct logic *logic, const struct ir_node *node)
{
    for (int depth = LOGIC_DEPTH;; depth--) {
        logic->count = 0;
        if (truth_table(l, logic, node, depth) < 0)
            continue;
        for (; logic->count < LOGIC_SOURCES; logic->count++)
            logic->sources[logic->count] = node->type == KB_PRED ? MIR_PT : MIR_RZ;
        put_fixed_second(&logic->sources[0], &logic->sources[1]);
        put_fixed_second(&logic->sources[2], &logic->sources[1]);
        if (depth == 0 || !(is_fixed(logic->sources[0]) || is_fixed(logic->sources[2])))
            return truth_table(l, logic, node, depth);
    }
}

/* A comparison combines its outcome with another predicate at no cost. */
static bool fuse_comparison(struct lowering *l, const struct ir_node *node, struct mir_operand pu)
{
    static const uint8_t combines[IR_OP_COUNT] = {
        [IR_AND] = ISA_COMBINE_AND, [IR_OR] = ISA_COMBINE_OR, [IR_XOR] = ISA_COMBINE_XOR};
    for (int side = 1; side >= 0; side--) {
        if (lower_can_fuse(l, node->arguments[side], IR_COMPARE)) {
            emit_comparison(l, ir_argument(l->ir, node, side), pu, combines[node->op],
                            lower_argument(l, node, !side));
            return true;
        }
    }
    return false;
}

static void lower_logic(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    if (node->type == KB_PRED && node->op == IR_NOT) {
        out->words[0] = mir_negated(lower_argument(l, node, 0));
        return;
    }
    struct mir_operand d = lower_define(l, node, out);
    if (node->type == KB_PRED && fuse_comparison(l, node, d))
        return;
    struct logic logic;
    int table = largest_logic(l, &logic, node);
    const struct mir_operand *in = logic.sources;
    if (node->type == KB_PRED)
        EMIT(l, ISA_PLOP3, .modifiers.table = table, .pu = d, .pp = in[0], .pq = in[1],
             .pr = in[2]);
    else
        EMIT(l, ISA_LOP3, .modifiers.table = table, .d = d, .a = in[0], .b = in[1], .c = in[2]);
}

static void lower_select(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_instruction select = {
        ISA_SEL, .d = lower_define(l, node, out), .a = lower_argument(l, node, 1),
        .b = lower_argument(l, node, 2), .pp = lower_argument(l, node, IR_CONDITION)};
    select.pp.negate ^= put_fixed_second(&select.a, &select.b);
    emit(l, &select);
}

/* ---- Bits ---- */

/* SHF shifts the pair c:a. One word of a result comes from both halves, and the other from one. */
static void lower_shift(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    const struct mir_operand *x = l->values[node->arguments[0]].words;
    struct mir_operand count = lower_argument(l, node, 1);
    bool wide = node->type == KB_I64;
    bool left = node->op == IR_SHL;
    int single = wide && !left;
    lower_define(l, node, out);
    if (wide)
        EMIT(l, ISA_SHF,
             .modifiers = {.type = node->is_signed ? ISA_TYPE_S64 : ISA_TYPE_U64,
                           .left = left,
                           .high = left},
             .d = out->words[!single], .a = x[0], .b = count, .c = x[1]);
    EMIT(l, ISA_SHF, .modifiers = {.type = integer_type(node), .left = left, .high = !left},
         .d = out->words[single], .a = left ? x[0] : MIR_RZ, .b = count,
         .c = left ? MIR_RZ : x[single]);
}

static void lower_permute(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    EMIT(l, ISA_PRMT, .d = lower_define(l, node, out), .a = source(l, node, 0),
         .b = source(l, node, 2), .c = source(l, node, 1));
}

/* ---- Functions of one source, and conversions ---- */

static void emit_unary(struct lowering *l, enum isa_opcode opcode, struct isa_modifiers modifiers,
                       struct mir_operand d, struct mir_operand x)
{
    if (x.kind == ISA_KIND_IMMEDIATE)
        x = lower_in_register(l, x);
    EMIT(l, opcode, .modifiers = modifiers, .d = d, .b = x);
}

static void lower_popcount(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    emit_unary(l, ISA_POPC, (struct isa_modifiers){0}, lower_define(l, node, out),
               source(l, node, 0));
}

static void lower_approximate(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    static const uint8_t modes[] = {
        [IR_EX2] = ISA_MODE_EX2,   [IR_LG2] = ISA_MODE_LG2,   [IR_RCP] = ISA_MODE_RCP,
        [IR_RSQRT] = ISA_MODE_RSQ, [IR_SQRT] = ISA_MODE_SQRT, [IR_SIN] = ISA_MODE_SIN,
        [IR_COS] = ISA_MODE_COS,   [IR_TANH] = ISA_MODE_TANH};
    const float turns_a_radian = 0.15915494F;
    struct mir_operand x = source(l, node, 0);
    if (node->mode == IR_SIN || node->mode == IR_COS) {
        struct mir_operand turns = mir_new_registers(l->mir, 1);
        EMIT(l, ISA_FMUL, .modifiers.rounding = ISA_ROUND_ZERO, .d = turns, .a = x,
             .b = mir_immediate(f32_bits(turns_a_radian)));
        x = turns;
    }
    emit_unary(l, ISA_MUFU, (struct isa_modifiers){.mode = modes[node->mode]},
               lower_define(l, node, out), x);
}

static void lower_conversion(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct isa_modifiers modifiers = {.rounding = roundings[node->mode]};
    enum isa_opcode opcode = ISA_FRND;
    if (node->op == IR_TO_INTEGER) {
        opcode = ISA_F2I;
        modifiers.type = integer_type(node);
        modifiers.ntz = true;
    } else if (node->op == IR_TO_FLOAT) {
        opcode = node->mode == KB_NEAREST ? ISA_I2FP : ISA_I2F;
        modifiers.type = ISA_TYPE_F32;
        modifiers.source_type = integer_type(node);
    }
    emit_unary(l, opcode, modifiers, lower_define(l, node, out), source(l, node, 0));
}

static void lower_pack(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_operand low = lower_in_register(l, lower_argument(l, node, 0));
    EMIT(l, ISA_F2FP, .modifiers.type = node->op == IR_PACK_BF16 ? ISA_TYPE_BF16 : ISA_TYPE_F16,
         .d = lower_define(l, node, out), .a = lower_argument(l, node, 1), .b = low);
}

static void lower_unpack_f16(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_operand half = lower_in_register(l, lower_argument(l, node, 0));
    half.select = node->mode ? ISA_SELECT_H1_H1 : ISA_SELECT_H0_H0;
    EMIT(l, ISA_HADD2, .modifiers.type = ISA_TYPE_F32, .d = lower_define(l, node, out),
         .a = mir_negated(MIR_RZ), .b = half);
}

lower_rule *const lower_math_rules[IR_OP_COUNT] = {
    [IR_ADD] = lower_add,
    [IR_NEG] = lower_neg,
    [IR_ABS] = lower_neg,
    [IR_MUL] = lower_mul,
    [IR_FMA] = lower_mul,
    [IR_MUL_HIGH] = lower_mul,
    [IR_MAD_WIDE] = lower_mad_wide,
    [IR_MIN] = lower_min_max,
    [IR_MAX] = lower_min_max,
    [IR_COMPARE] = lower_compare,
    [IR_AND] = lower_logic,
    [IR_OR] = lower_logic,
    [IR_XOR] = lower_logic,
    [IR_NOT] = lower_logic,
    [IR_SELECT] = lower_select,
    [IR_SHL] = lower_shift,
    [IR_SHR] = lower_shift,
    [IR_PERMUTE] = lower_permute,
    [IR_POPCOUNT] = lower_popcount,
    [IR_APPROXIMATE] = lower_approximate,
    [IR_ROUND] = lower_conversion,
    [IR_TO_INTEGER] = lower_conversion,
    [IR_TO_FLOAT] = lower_conversion,
    [IR_PACK_BF16] = lower_pack,
    [IR_PACK_F16] = lower_pack,
    [IR_UNPACK_F16] = lower_unpack_f16,
};
