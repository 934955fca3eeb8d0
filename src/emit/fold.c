/* Constant folding and local algebra, applied to each node as it is added.
 *
 * A rule gives the node that stands for its input, or 0 to keep the input, which it may have
 * changed. Rules copy the nodes that they look at, since adding one moves the rest, and add nodes
 * one to a statement, so that their order is the same under every host compiler. */
#include "emit/ir.h"

#include "base/numbers.h"

#include <math.h>

enum {
    OFFSET_SEARCH_DEPTH = 4,
    /* Offsets below these fit in an instruction. */
    OFFSET_LIMIT = 1 << 23,
    COPY_SHARED_OFFSET_LIMIT = 1 << 19,
    COPY_GLOBAL_OFFSET_LIMIT = 1 << 11
};

static const uint32_t F32_SIGN = 0x80000000U;

/* The node being folded, and copies of its first arguments. */
struct site {
    struct ir *ir;
    struct ir_node node;
    struct ir_node x, y;
};

static bool is_constant(const struct ir_node *node)
{
    return node->op == IR_CONSTANT;
}

static int64_t signed_value(const struct ir_node *node)
{
    return node->type == KB_I64 ? (int64_t)node->value : (int32_t)node->value;
}

static float float_value(const struct ir_node *node)
{
    return f32_from_bits(node->value);
}

static uint32_t result(struct site *s, uint64_t value)
{
    return ir_constant(s->ir, s->node.type, value);
}

/* The host's NaNs are not the device's, so they are left to it. */
static uint32_t float_result(struct site *s, float value)
{
    return isnan(value) ? 0 : result(s, f32_bits(value));
}

static uint32_t binary(struct ir *ir, enum ir_op op, uint32_t x, uint32_t y)
{
    return ir_add(ir, (struct ir_node){op, ir->nodes[x].type, .arguments = {x, y}});
}

static uint32_t with_constant(struct ir *ir, enum ir_op op, uint32_t x, uint64_t value)
{
    return binary(ir, op, x, ir_constant(ir, ir->nodes[x].type, value));
}

/* Whether x is `op` with a constant on its right, as the node itself has. */
static bool chains(const struct site *s, enum ir_op op, uint64_t *inner)
{
    const struct ir_node *right = ir_argument(s->ir, &s->x, 1);
    *inner = right->value;
    return s->x.op == op && is_constant(right) && is_constant(&s->y);
}

static bool is_wide_product(const struct ir *ir, const struct ir_node *node)
{
    return node->op == IR_MAD_WIDE && ir_is_constant(ir_argument(ir, node, 2), 0);
}

static uint32_t fold_add(struct site *s)
{
    uint64_t inner;
    bool both = is_constant(&s->x) && is_constant(&s->y);
    if (s->node.type == KB_F32)
        return both ? float_result(s, float_value(&s->x) + float_value(&s->y)) : 0;
    if (both)
        return result(s, s->x.value + s->y.value);
    if (ir_is_constant(&s->y, 0))
        return s->node.arguments[0];
    if (chains(s, IR_ADD, &inner))
        return with_constant(s->ir, IR_ADD, s->x.arguments[0], inner + s->y.value);
    for (int side = 0; side < 2 && !is_constant(&s->y); side++) {
        struct ir_node product = side ? s->y : s->x;
        if (is_wide_product(s->ir, &product)) {
            product.arguments[2] = s->node.arguments[!side];
            return ir_add(s->ir, product);
        }
    }
    return 0;
}

static uint32_t fold_mul(struct site *s)
{
    uint64_t inner;
    if (!is_constant(&s->y))
        return 0;
    if (s->node.type == KB_F32) {
        if (is_constant(&s->x))
            return float_result(s, float_value(&s->x) * float_value(&s->y));
        return s->y.value == f32_bits(1) ? s->node.arguments[0] : 0;
    }
    if (is_constant(&s->x) || s->y.value == 0)
        return result(s, s->x.value * s->y.value);
    if (chains(s, IR_MUL, &inner))
        return with_constant(s->ir, IR_MUL, s->x.arguments[0], inner * s->y.value);
    if (__builtin_popcountll(s->y.value) == 1)
        return with_constant(s->ir, IR_SHL, s->node.arguments[0], __builtin_ctzll(s->y.value));
    return 0;
}

static uint32_t fold_neg(struct site *s)
{
    if (is_constant(&s->x))
        return result(s, s->node.type == KB_F32 ? s->x.value ^ F32_SIGN : -s->x.value);
    return s->x.op == IR_NEG ? s->x.arguments[0] : 0;
}

static uint32_t fold_abs(struct site *s)
{
    if (is_constant(&s->x))
        return result(s, s->x.value & ~F32_SIGN);
    if (s->x.op == IR_NEG || s->x.op == IR_ABS)
        s->node.arguments[0] = s->x.arguments[0];
    return 0;
}

/* How two integer constants compare. */
static enum ir_relation outcome(const struct site *s)
{
    if (s->x.value == s->y.value)
        return IR_EQ;
    bool less =
        s->node.is_signed ? signed_value(&s->x) < signed_value(&s->y) : s->x.value < s->y.value;
    return less ? IR_LT : IR_GT;
}

static uint32_t fold_min_max(struct site *s)
{
    if (s->node.type == KB_F32 || !is_constant(&s->x) || !is_constant(&s->y))
        return 0;
    return s->node.arguments[(outcome(s) == IR_LT) != (s->node.op == IR_MIN)];
}

static uint32_t fold_mul_high(struct site *s)
{
    if (is_constant(&s->y) && (is_constant(&s->x) || s->y.value <= 1))
        return result(s, is_constant(&s->x) ? s->x.value * s->y.value >> 32 : 0);
    return 0;
}

static uint32_t fold_mad_wide(struct site *s)
{
    if (is_constant(&s->y) && (is_constant(&s->x) || s->y.value == 0))
        return with_constant(s->ir, IR_ADD, s->node.arguments[2], s->x.value * s->y.value);
    return 0;
}

static uint64_t apply_logic(enum ir_op op, uint64_t x, uint64_t y)
{
    if (op == IR_AND)
        return x & y;
    return op == IR_OR ? x | y : x ^ y;
}

/* The bits of an integer that may be set. */
static uint64_t possible_bits(const struct ir *ir, const struct ir_node *node)
{
    const struct ir_node *right = ir_argument(ir, node, 1);
    uint64_t all = ir_type_mask(node->type);
    if (node->op == IR_LANE)
        return KB_WARP - 1;
    if (node->op == IR_THREAD_ID)
        return UINT32_MAX >> __builtin_clz((ir->block[node->mode] - 1) | 1);
    if (node->op == IR_AND && is_constant(right))
        return right->value;
    if (node->op == IR_SHR && !node->is_signed && is_constant(right) && right->value < 64)
        return possible_bits(ir, ir_argument(ir, node, 0)) >> right->value;
    return all;
}

static uint32_t fold_logic(struct site *s)
{
    enum ir_op op = s->node.op;
    uint32_t x = s->node.arguments[0];
    uint64_t inner;
    if (x == s->node.arguments[1])
        return op == IR_XOR ? result(s, 0) : x;
    if (!is_constant(&s->y))
        return 0;
    if (is_constant(&s->x))
        return result(s, apply_logic(op, s->x.value, s->y.value));
    if (chains(s, op, &inner))
        return with_constant(s->ir, op, s->x.arguments[0], apply_logic(op, inner, s->y.value));
    uint64_t possible = possible_bits(s->ir, &s->x);
    uint64_t from_zeros = apply_logic(op, 0, s->y.value);
    uint64_t from_ones = apply_logic(op, possible, s->y.value);
    if (from_zeros == from_ones)
        return result(s, from_zeros);
    return from_zeros == 0 && from_ones == possible ? x : 0;
}

static uint32_t fold_not(struct site *s)
{
    if (is_constant(&s->x))
        return result(s, ~s->x.value);
    return s->x.op == IR_NOT ? s->x.arguments[0] : 0;
}

static uint32_t fold_shift(struct site *s)
{
    uint64_t bits = ir_type_bits(s->node.type);
    uint64_t count = s->y.value;
    uint64_t inner;
    if (!is_constant(&s->y))
        return 0;
    if (count == 0)
        return s->node.arguments[0];
    if (s->node.is_signed)
        return is_constant(&s->x) ? result(s, signed_value(&s->x) >> min_i64(count, bits - 1)) : 0;
    if (count >= bits || (s->node.op == IR_SHR && possible_bits(s->ir, &s->x) >> count == 0))
        return result(s, 0);
    if (is_constant(&s->x))
        return result(s, s->node.op == IR_SHL ? s->x.value << count : s->x.value >> count);
    if (chains(s, s->node.op, &inner) && !s->x.is_signed)
        return binary(s->ir, s->node.op, s->x.arguments[0],
                      ir_constant(s->ir, KB_I32, inner + count));
    return 0;
}

static uint32_t fold_join(struct site *s)
{
    if (is_constant(&s->x) && is_constant(&s->y))
        return result(s, s->x.value | s->y.value << 32);
    bool halves = s->x.op == IR_HALF && s->y.op == IR_HALF && s->x.mode == 0 && s->y.mode == 1;
    return halves && s->x.arguments[0] == s->y.arguments[0] ? s->x.arguments[0] : 0;
}

static uint32_t fold_half(struct site *s)
{
    if (is_constant(&s->x))
        return result(s, s->x.value >> (32 * s->node.mode));
    return s->x.op == IR_JOIN ? s->x.arguments[s->node.mode] : 0;
}

static uint32_t fold_compare(struct site *s)
{
    if (s->x.type == KB_F32 || !is_constant(&s->y))
        return 0;
    if (is_constant(&s->x))
        return result(s, (outcome(s) & s->node.mode) != 0);
    bool below_or_not = s->node.mode == IR_LT || s->node.mode == IR_GE;
    if (!s->node.is_signed && below_or_not && possible_bits(s->ir, &s->x) < s->y.value)
        return result(s, s->node.mode == IR_LT);
    return 0;
}

static uint32_t fold_select(struct site *s)
{
    if (is_constant(&s->x))
        return s->node.arguments[s->x.value ? 1 : 2];
    return s->node.arguments[1] == s->node.arguments[2] ? s->node.arguments[1] : 0;
}

static uint32_t fold_to_float(struct site *s)
{
    if (!is_constant(&s->x) || s->node.mode != KB_NEAREST)
        return 0;
    return float_result(s, (float)(s->node.is_signed ? signed_value(&s->x) : (int64_t)s->x.value));
}

static uint32_t fold_cast(struct site *s)
{
    if (is_constant(&s->x))
        return result(s, s->x.value);
    return s->x.op == IR_CAST ? s->x.arguments[0] : 0;
}

static uint32_t fold_uniform(struct site *s)
{
    return is_constant(&s->x) ? s->node.arguments[0] : 0;
}

/* Rewrites an address as base + constant: gives the base, and adds to `constant`. With `ir`
 * unchanged and a result of no use if `build` is false. */
static uint32_t split_address(struct ir *ir, uint32_t id, int depth, bool build, uint64_t *constant)
{
    struct ir_node node = ir->nodes[id];
    struct ir_node right = *ir_argument(ir, &node, 1);
    uint64_t found = 0;
    if (is_constant(&node)) {
        found = node.value;
        node.value = 0;
    } else if (depth > 0 && node.op == IR_ADD) {
        node.arguments[0] = split_address(ir, node.arguments[0], depth - 1, build, &found);
        node.arguments[1] = split_address(ir, node.arguments[1], depth - 1, build, &found);
    } else if (depth > 0 && node.op == IR_MAD_WIDE) {
        node.arguments[2] = split_address(ir, node.arguments[2], depth - 1, build, &found);
    } else if (depth > 0 && (node.op == IR_SHL || node.op == IR_MUL) && is_constant(&right)) {
        node.arguments[0] = split_address(ir, node.arguments[0], depth - 1, build, &found);
        found = node.op == IR_SHL ? found << right.value : found * right.value;
    }
    *constant += found;
    bool changed = found != 0 || node.arguments[0] != ir->nodes[id].arguments[0] ||
                   node.arguments[1] != ir->nodes[id].arguments[1] ||
                   node.arguments[2] != ir->nodes[id].arguments[2];
    return build && changed ? ir_add(ir, node) : id;
}

/* Moves an address's constants into the offset, or the offset into the address if it is too big. */
static void fold_offset(struct ir *ir, uint32_t *address, int32_t *offset, int64_t limit)
{
    struct ir_node total = {IR_CONSTANT, ir->nodes[*address].type, .value = (int64_t)*offset};
    split_address(ir, *address, OFFSET_SEARCH_DEPTH, false, &total.value);
    int64_t wanted = signed_value(&total);
    if (wanted > -limit && wanted < limit) {
        *address = split_address(ir, *address, OFFSET_SEARCH_DEPTH, true, &total.value);
        *offset = (int32_t)wanted;
    } else if (*offset <= -limit || *offset >= limit) {
        /* Neighbouring accesses then share the sum. */
        int32_t kept = *offset % limit;
        *address = with_constant(ir, IR_ADD, *address, (int64_t)*offset - kept);
        *offset = kept;
    }
}

static uint32_t fold_access(struct site *s)
{
    fold_offset(s->ir, &s->node.arguments[IR_ADDRESS], &s->node.offset, OFFSET_LIMIT);
    return 0;
}

static uint32_t fold_copy(struct site *s)
{
    uint32_t *arguments = s->node.arguments;
    fold_offset(s->ir, &arguments[IR_ADDRESS], &s->node.offset, COPY_SHARED_OFFSET_LIMIT);
    fold_offset(s->ir, &arguments[IR_COPY_SOURCE], &s->node.second_offset,
                COPY_GLOBAL_OFFSET_LIMIT);
    return 0;
}

static uint32_t (*const rules[IR_OP_COUNT])(struct site *) = {
    [IR_ADD] = fold_add,           [IR_MUL] = fold_mul,           [IR_NEG] = fold_neg,
    [IR_ABS] = fold_abs,           [IR_MIN] = fold_min_max,       [IR_MAX] = fold_min_max,
    [IR_MUL_HIGH] = fold_mul_high, [IR_MAD_WIDE] = fold_mad_wide, [IR_AND] = fold_logic,
    [IR_OR] = fold_logic,          [IR_XOR] = fold_logic,         [IR_NOT] = fold_not,
    [IR_SHL] = fold_shift,         [IR_SHR] = fold_shift,         [IR_JOIN] = fold_join,
    [IR_HALF] = fold_half,         [IR_COMPARE] = fold_compare,   [IR_SELECT] = fold_select,
    [IR_TO_FLOAT] = fold_to_float, [IR_CAST] = fold_cast,         [IR_UNIFORM] = fold_uniform,
    [IR_LOAD] = fold_access,       [IR_STORE] = fold_access,      [IR_ATOMIC] = fold_access,
    [IR_LDMATRIX] = fold_access,   [IR_COPY] = fold_copy,
};

static void put_constant_on_the_right(const struct ir *ir, struct ir_node *node)
{
    uint32_t left = node->arguments[0];
    if (!is_constant(&ir->nodes[left]) || !(ir_has(node, IR_COMMUTES) || node->op == IR_COMPARE))
        return;
    node->arguments[0] = node->arguments[1];
    node->arguments[1] = left;
    if (node->op == IR_COMPARE)
        node->mode = ir_mirror(node->mode);
}

uint32_t ir_add(struct ir *ir, struct ir_node node)
{
    put_constant_on_the_right(ir, &node);
    if (!rules[node.op] || ir->out_of_memory)
        return ir_append(ir, node);
    struct site site = {ir, node, *ir_argument(ir, &node, 0), *ir_argument(ir, &node, 1)};
    uint32_t simpler = rules[node.op](&site);
    return simpler ? simpler : ir_append(ir, site.node);
}
