/* The builder's integer arithmetic, logic and comparisons, and what floats share with them. Most
 * 64-bit operations are built from halves here, so that the IR and its back ends lack them. */
#include "emit/builder.h"

static bool is_wide(struct kb *b, kb_val x)
{
    return kb_type_of(b, x) == KB_I64;
}

/* `node` has its op and modifiers; its type is that of the operands. */
static kb_val binary(struct kb *b, const char *call, struct ir_node node, kb_val x, kb_val y,
                     unsigned types)
{
    if (!builder_check_pair(b, call, x, y, types))
        return KB_NONE;
    node.type = node.op == IR_COMPARE ? KB_PRED : kb_type_of(b, x);
    node.arguments[0] = x.id;
    node.arguments[1] = y.id;
    return builder_add(b, node);
}

static kb_val compare(struct kb *b, const char *call, enum ir_relation relation, bool is_signed,
                      kb_val x, kb_val y)
{
    struct ir_node node = {IR_COMPARE, .mode = relation, .is_signed = is_signed};
    return binary(b, call, node, x, y, is_signed ? BUILDER_INTEGER : BUILDER_NUMBER);
}

static kb_val extreme(struct kb *b, const char *call, enum ir_op op, bool is_signed, kb_val x,
                      kb_val y)
{
    if (is_wide(b, x))
        return kb_select(b, compare(b, call, op == IR_MIN ? IR_LT : IR_GT, is_signed, x, y), x, y);
    struct ir_node node = {op, .is_signed = is_signed};
    return binary(b, call, node, x, y, is_signed ? BUILDER_INTEGER : BUILDER_NUMBER);
}

static kb_val logic(struct kb *b, const char *call, enum ir_op op, kb_val x, kb_val y)
{
    if (is_wide(b, x) && is_wide(b, y))
        return kb_join(b, logic(b, call, op, kb_low(b, x), kb_low(b, y)),
                       logic(b, call, op, kb_high(b, x), kb_high(b, y)));
    return binary(b, call, (struct ir_node){op}, x, y, BUILDER_BITS);
}

static kb_val shift(struct kb *b, const char *call, enum ir_op op, bool is_signed, kb_val x,
                    kb_val count)
{
    if (!builder_check(b, call, x, BUILDER_INTEGER) || !builder_check(b, call, count, BUILDER_I32))
        return KB_NONE;
    return builder_add(b, (struct ir_node){op, kb_type_of(b, x), .is_signed = is_signed,
                                           .arguments = {x.id, count.id}});
}

static kb_val half(struct kb *b, const char *call, kb_val x, int which)
{
    builder_check(b, call, x, BUILDER_I64);
    return builder_add(b, (struct ir_node){IR_HALF, KB_I32, which, .arguments = {x.id}});
}

/* The products that reach only the high word are added to it alone. */
static kb_val wide_mad(struct kb *b, kb_val x, kb_val y, kb_val z)
{
    kb_val sum = kb_mad_wide(b, kb_low(b, x), kb_low(b, y), z);
    kb_val high = kb_mad(b, kb_low(b, x), kb_high(b, y), kb_high(b, sum));
    return kb_join(b, kb_low(b, sum), kb_mad(b, kb_high(b, x), kb_low(b, y), high));
}

static kb_val wide_mul_high(struct kb *b, kb_val x, kb_val y)
{
    kb_val carry = kb_widen(b, kb_mul_high(b, kb_low(b, x), kb_low(b, y)));
    kb_val first = kb_mad_wide(b, kb_high(b, x), kb_low(b, y), carry);
    kb_val second = kb_mad_wide(b, kb_low(b, x), kb_high(b, y), kb_widen(b, kb_low(b, first)));
    kb_val top = kb_mad_wide(b, kb_high(b, x), kb_high(b, y), kb_widen(b, kb_high(b, first)));
    return kb_add(b, top, kb_widen(b, kb_high(b, second)));
}

kb_val kb_add(struct kb *b, kb_val x, kb_val y)
{
    return binary(b, __func__, (struct ir_node){IR_ADD}, x, y, BUILDER_NUMBER);
}

kb_val kb_sub(struct kb *b, kb_val x, kb_val y)
{
    builder_check_pair(b, __func__, x, y, BUILDER_NUMBER);
    return kb_add(b, x, kb_neg(b, y));
}

kb_val kb_mul(struct kb *b, kb_val x, kb_val y)
{
    if (is_wide(b, x) && is_wide(b, y))
        return wide_mad(b, x, y, kb_i64(b, 0));
    return binary(b, __func__, (struct ir_node){IR_MUL}, x, y, BUILDER_NUMBER);
}

kb_val kb_mad(struct kb *b, kb_val x, kb_val y, kb_val z)
{
    if (!builder_check_pair(b, __func__, x, y, BUILDER_NUMBER) ||
        !builder_check_pair(b, __func__, x, z, BUILDER_NUMBER))
        return KB_NONE;
    if (kb_type_of(b, x) == KB_F32)
        return builder_add(b, (struct ir_node){IR_FMA, KB_F32, .arguments = {x.id, y.id, z.id}});
    return is_wide(b, x) ? wide_mad(b, x, y, z) : kb_add(b, kb_mul(b, x, y), z);
}

kb_val kb_neg(struct kb *b, kb_val x)
{
    builder_check(b, __func__, x, BUILDER_NUMBER);
    return builder_add(b, (struct ir_node){IR_NEG, kb_type_of(b, x), .arguments = {x.id}});
}

kb_val kb_min(struct kb *b, kb_val x, kb_val y)
{
    return extreme(b, __func__, IR_MIN, false, x, y);
}

kb_val kb_max(struct kb *b, kb_val x, kb_val y)
{
    return extreme(b, __func__, IR_MAX, false, x, y);
}

kb_val kb_min_signed(struct kb *b, kb_val x, kb_val y)
{
    return extreme(b, __func__, IR_MIN, true, x, y);
}

kb_val kb_max_signed(struct kb *b, kb_val x, kb_val y)
{
    return extreme(b, __func__, IR_MAX, true, x, y);
}

kb_val kb_addi(struct kb *b, kb_val x, int64_t y)
{
    return kb_add(b, x, builder_like(b, x, y));
}

kb_val kb_muli(struct kb *b, kb_val x, int64_t y)
{
    return kb_mul(b, x, builder_like(b, x, y));
}

kb_val kb_andi(struct kb *b, kb_val x, int64_t y)
{
    return kb_and(b, x, builder_like(b, x, y));
}

kb_val kb_xori(struct kb *b, kb_val x, int64_t y)
{
    return kb_xor(b, x, builder_like(b, x, y));
}

kb_val kb_eqi(struct kb *b, kb_val x, int64_t y)
{
    return kb_eq(b, x, builder_like(b, x, y));
}

kb_val kb_lti(struct kb *b, kb_val x, int64_t y)
{
    return kb_lt(b, x, builder_like(b, x, y));
}

kb_val kb_madi(struct kb *b, kb_val x, int64_t y, kb_val z)
{
    return kb_mad(b, x, builder_like(b, x, y), z);
}

kb_val kb_mul_high(struct kb *b, kb_val x, kb_val y)
{
    if (is_wide(b, x) && is_wide(b, y))
        return wide_mul_high(b, x, y);
    return binary(b, __func__, (struct ir_node){IR_MUL_HIGH}, x, y, BUILDER_INTEGER);
}

kb_val kb_and(struct kb *b, kb_val x, kb_val y)
{
    return logic(b, __func__, IR_AND, x, y);
}

kb_val kb_or(struct kb *b, kb_val x, kb_val y)
{
    return logic(b, __func__, IR_OR, x, y);
}

kb_val kb_xor(struct kb *b, kb_val x, kb_val y)
{
    return logic(b, __func__, IR_XOR, x, y);
}

kb_val kb_not(struct kb *b, kb_val x)
{
    if (is_wide(b, x))
        return kb_join(b, kb_not(b, kb_low(b, x)), kb_not(b, kb_high(b, x)));
    builder_check(b, __func__, x, BUILDER_BITS);
    return builder_add(b, (struct ir_node){IR_NOT, kb_type_of(b, x), .arguments = {x.id}});
}

kb_val kb_shl(struct kb *b, kb_val x, kb_val count)
{
    return shift(b, __func__, IR_SHL, false, x, count);
}

kb_val kb_shr(struct kb *b, kb_val x, kb_val count)
{
    return shift(b, __func__, IR_SHR, false, x, count);
}

kb_val kb_shr_signed(struct kb *b, kb_val x, kb_val count)
{
    return shift(b, __func__, IR_SHR, true, x, count);
}

kb_val kb_shli(struct kb *b, kb_val x, int count)
{
    return kb_shl(b, x, kb_u32(b, count));
}

kb_val kb_shri(struct kb *b, kb_val x, int count)
{
    return kb_shr(b, x, kb_u32(b, count));
}

kb_val kb_permute(struct kb *b, kb_val x, kb_val y, kb_val selector)
{
    builder_check_pair(b, __func__, x, y, BUILDER_I32);
    builder_check(b, __func__, selector, BUILDER_I32);
    return builder_add(
        b, (struct ir_node){IR_PERMUTE, KB_I32, .arguments = {x.id, y.id, selector.id}});
}

kb_val kb_popcount(struct kb *b, kb_val x)
{
    builder_check(b, __func__, x, BUILDER_I32);
    return builder_add(b, (struct ir_node){IR_POPCOUNT, KB_I32, .arguments = {x.id}});
}

kb_val kb_widen(struct kb *b, kb_val x)
{
    builder_check(b, __func__, x, BUILDER_INTEGER);
    return is_wide(b, x) ? x : kb_join(b, x, kb_u32(b, 0));
}

kb_val kb_widen_signed(struct kb *b, kb_val x)
{
    builder_check(b, __func__, x, BUILDER_INTEGER);
    return is_wide(b, x) ? x : kb_join(b, x, kb_shr_signed(b, x, kb_u32(b, 31)));
}

kb_val kb_low(struct kb *b, kb_val x)
{
    return half(b, __func__, x, 0);
}

kb_val kb_high(struct kb *b, kb_val x)
{
    return half(b, __func__, x, 1);
}

kb_val kb_join(struct kb *b, kb_val low, kb_val high)
{
    builder_check_pair(b, __func__, low, high, BUILDER_I32);
    return builder_add(b, (struct ir_node){IR_JOIN, KB_I64, .arguments = {low.id, high.id}});
}

kb_val kb_mul_wide(struct kb *b, kb_val x, kb_val y)
{
    builder_check_pair(b, __func__, x, y, BUILDER_I32);
    return kb_mad_wide(b, x, y, kb_i64(b, 0));
}

kb_val kb_mad_wide(struct kb *b, kb_val x, kb_val y, kb_val z)
{
    builder_check_pair(b, __func__, x, y, BUILDER_I32);
    builder_check(b, __func__, z, BUILDER_I64);
    return builder_add(b, (struct ir_node){IR_MAD_WIDE, KB_I64, .arguments = {x.id, y.id, z.id}});
}

kb_val kb_index(struct kb *b, kb_val base, kb_val index, int element_bytes)
{
    builder_check(b, __func__, base, BUILDER_INTEGER);
    builder_check(b, __func__, index, is_wide(b, base) ? BUILDER_INTEGER : BUILDER_I32);
    return kb_madi(b, is_wide(b, base) ? kb_widen(b, index) : index, element_bytes, base);
}

kb_val kb_eq(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_EQ, false, x, y);
}

kb_val kb_ne(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_NE, false, x, y);
}

kb_val kb_lt(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_LT, false, x, y);
}

kb_val kb_le(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_LE, false, x, y);
}

kb_val kb_gt(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_GT, false, x, y);
}

kb_val kb_ge(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_GE, false, x, y);
}

kb_val kb_lt_signed(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_LT, true, x, y);
}

kb_val kb_le_signed(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_LE, true, x, y);
}

kb_val kb_gt_signed(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_GT, true, x, y);
}

kb_val kb_ge_signed(struct kb *b, kb_val x, kb_val y)
{
    return compare(b, __func__, IR_GE, true, x, y);
}

kb_val kb_select(struct kb *b, kb_val condition, kb_val if_true, kb_val if_false)
{
    if (!builder_check(b, __func__, condition, BUILDER_PRED) ||
        !builder_check_pair(b, __func__, if_true, if_false, BUILDER_ANY))
        return KB_NONE;
    enum kb_type type = kb_type_of(b, if_true);
    if (type == KB_PRED)
        return kb_or(b, kb_and(b, condition, if_true), kb_and(b, kb_not(b, condition), if_false));
    if (type == KB_I64)
        return kb_join(b, kb_select(b, condition, kb_low(b, if_true), kb_low(b, if_false)),
                       kb_select(b, condition, kb_high(b, if_true), kb_high(b, if_false)));
    return builder_add(
        b, (struct ir_node){IR_SELECT, type, .arguments = {condition.id, if_true.id, if_false.id}});
}

kb_val kb_uniform(struct kb *b, kb_val x)
{
    builder_check(b, __func__, x, BUILDER_ANY);
    return builder_add(b, (struct ir_node){IR_UNIFORM, kb_type_of(b, x), .arguments = {x.id}});
}
