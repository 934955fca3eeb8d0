/* The builder's floating-point functions and conversions. */
#include "emit/builder.h"

/* `node` has all but its argument. */
static kb_val unary(struct kb *b, const char *call, struct ir_node node, kb_val x, unsigned types)
{
    builder_check(b, call, x, types);
    node.arguments[0] = x.id;
    return builder_add(b, node);
}

static kb_val approximate(struct kb *b, const char *call, enum ir_function function, kb_val x)
{
    return unary(b, call, (struct ir_node){IR_APPROXIMATE, KB_F32, function}, x, BUILDER_F32);
}

static kb_val rounded(struct kb *b, const char *call, struct ir_node node, kb_val x,
                      enum kb_rounding rounding)
{
    builder_require(b, call, rounding <= KB_TOWARD_ZERO, "there is no such rounding");
    node.mode = rounding;
    return unary(b, call, node, x, BUILDER_F32);
}

static kb_val cast(struct kb *b, const char *call, enum kb_type type, kb_val x)
{
    if (builder_check(b, call, x, BUILDER_WORD) && kb_type_of(b, x) == type)
        return x;
    return unary(b, call, (struct ir_node){IR_CAST, type}, x, BUILDER_WORD);
}

static kb_val pack(struct kb *b, const char *call, enum ir_op op, kb_val low, kb_val high)
{
    builder_check_pair(b, call, low, high, BUILDER_F32);
    return builder_add(b, (struct ir_node){op, KB_I32, .arguments = {low.id, high.id}});
}

static void check_half(struct kb *b, const char *call, kb_val pair, int half)
{
    builder_check(b, call, pair, BUILDER_I32);
    builder_require(b, call, half == 0 || half == 1, "the half must be 0 or 1");
}

kb_val kb_addf(struct kb *b, kb_val x, float y)
{
    return kb_add(b, x, kb_f32(b, y));
}

kb_val kb_mulf(struct kb *b, kb_val x, float y)
{
    return kb_mul(b, x, kb_f32(b, y));
}

kb_val kb_abs(struct kb *b, kb_val x)
{
    return unary(b, __func__, (struct ir_node){IR_ABS, KB_F32}, x, BUILDER_F32);
}

kb_val kb_ex2(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_EX2, x);
}

kb_val kb_lg2(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_LG2, x);
}

kb_val kb_rcp(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_RCP, x);
}

kb_val kb_rsqrt(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_RSQRT, x);
}

kb_val kb_sqrt(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_SQRT, x);
}

kb_val kb_sin(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_SIN, x);
}

kb_val kb_cos(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_COS, x);
}

kb_val kb_tanh(struct kb *b, kb_val x)
{
    return approximate(b, __func__, IR_TANH, x);
}

kb_val kb_round(struct kb *b, kb_val x, enum kb_rounding rounding)
{
    return rounded(b, __func__, (struct ir_node){IR_ROUND, KB_F32}, x, rounding);
}

kb_val kb_f32_to_u32(struct kb *b, kb_val x, enum kb_rounding rounding)
{
    return rounded(b, __func__, (struct ir_node){IR_TO_INTEGER, KB_I32}, x, rounding);
}

kb_val kb_f32_to_s32(struct kb *b, kb_val x, enum kb_rounding rounding)
{
    struct ir_node node = {IR_TO_INTEGER, KB_I32, .is_signed = true};
    return rounded(b, __func__, node, x, rounding);
}

kb_val kb_u32_to_f32(struct kb *b, kb_val x)
{
    return unary(b, __func__, (struct ir_node){IR_TO_FLOAT, KB_F32}, x, BUILDER_I32);
}

kb_val kb_s32_to_f32(struct kb *b, kb_val x)
{
    struct ir_node node = {IR_TO_FLOAT, KB_F32, .is_signed = true};
    return unary(b, __func__, node, x, BUILDER_I32);
}

kb_val kb_as_f32(struct kb *b, kb_val x)
{
    return cast(b, __func__, KB_F32, x);
}

kb_val kb_as_i32(struct kb *b, kb_val x)
{
    return cast(b, __func__, KB_I32, x);
}

kb_val kb_pack_bf16(struct kb *b, kb_val low, kb_val high)
{
    return pack(b, __func__, IR_PACK_BF16, low, high);
}

kb_val kb_pack_f16(struct kb *b, kb_val low, kb_val high)
{
    return pack(b, __func__, IR_PACK_F16, low, high);
}

kb_val kb_unpack_bf16(struct kb *b, kb_val pair, int half)
{
    check_half(b, __func__, pair, half);
    return kb_as_f32(b, half ? kb_andi(b, pair, 0xffff0000) : kb_shli(b, pair, 16));
}

kb_val kb_unpack_f16(struct kb *b, kb_val pair, int half)
{
    check_half(b, __func__, pair, half);
    return unary(b, __func__, (struct ir_node){IR_UNPACK_F16, KB_F32, half}, pair, BUILDER_I32);
}
