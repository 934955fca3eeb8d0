/* The forms of what a warp does together: matrix products, exchanges and special registers. */
#include "isa/notation.h"

/* clang-format off */
static const struct isa_choice float_shapes[] = {
    {ISA_SHAPE_16X8X8, 0, ".1688"}, {ISA_SHAPE_16X8X16, 1, ".16816"},
    {ISA_SHAPE_16X8X4, 2, ".1684"}, {0},
};

static const struct isa_choice float_sums[] = {
    {ISA_TYPE_F32, 1, ".F32"}, {ISA_TYPE_F16, 0, ".F16"}, {0},
};

static const struct isa_choice float_inputs[] = {
    {ISA_TYPE_F16, 0, ""}, {ISA_TYPE_BF16, 1, ".BF16"}, {ISA_TYPE_TF32, 2, ".TF32"}, {0},
};

static const struct isa_choice integer_shapes[] = {
    {ISA_SHAPE_8X8X16, 0, ".8816"},   {ISA_SHAPE_8X8X32, 2, ".8832"},
    {ISA_SHAPE_16X8X16, 4, ".16816"}, {ISA_SHAPE_16X8X32, 5, ".16832"},
    {ISA_SHAPE_16X8X64, 6, ".16864"}, {0},
};

static const struct isa_choice integer_inputs[] = {
    {ISA_TYPE_S8, 1, ".S8"}, {ISA_TYPE_U8, 0, ".U8"},
    {ISA_TYPE_S4, 3, ".S4"}, {ISA_TYPE_U4, 2, ".U4"}, {0},
};

static const struct isa_choice shuffles[] = {
    {ISA_MODE_SHUFFLE_INDEX, 0, ".IDX"}, {ISA_MODE_SHUFFLE_UP, 1, ".UP"},
    {ISA_MODE_SHUFFLE_DOWN, 2, ".DOWN"}, {ISA_MODE_SHUFFLE_XOR, 3, ".BFLY"}, {0},
};

static const struct isa_choice votes[] = {
    {ISA_MODE_ALL, 0, ".ALL"}, {ISA_MODE_ANY, 1, ".ANY"}, {ISA_MODE_EQUAL, 2, ".EQ"}, {0},
};

static const struct isa_choice reductions[] = {
    {ISA_MODE_AND, 0, ""},     {ISA_MODE_OR, 1, ".OR"},   {ISA_MODE_XOR, 2, ".XOR"},
    {ISA_MODE_ADD, 3, ".SUM"}, {ISA_MODE_MIN, 4, ".MIN"}, {ISA_MODE_MAX, 5, ".MAX"}, {0},
};

#define SHAPE(name) ONE_OF(ISA_SHAPE_##name)

#define FRAGMENTS(a_text, b_text) \
    WIDE_RESULT(WIDTH_OF_MMA_SUMS), REG_A(.width = WIDTH_OF_MMA_A, .text = (a_text)), \
    REG_B(.width = WIDTH_OF_MMA_B, .reuse = 2, .text = (b_text)), \
    REG_C(.width = WIDTH_OF_MMA_SUMS, .traits = TRAIT_OPTIONAL)

#define FLOAT_MMA(shapes, sums, inputs) PARTS( \
    CHOICE_AMONG(shape, FIELD_HMMA_SHAPE, float_shapes, shapes), \
    CHOICE_AMONG(type, FIELD_HMMA_SUMS, float_sums, sums), \
    CHOICE_AMONG(source_type, FIELD_HMMA_INPUTS, float_inputs, inputs), FRAGMENTS("", ""))

#define INTEGER_MMA(shapes, inputs) PARTS( \
    CHOICE_AMONG(shape, FIELD_IMMA_SHAPE, integer_shapes, shapes), \
    CHOICE_AMONG(type, FIELD_IMMA_A_TYPE, integer_inputs, inputs), \
    CHOICE_AMONG(source_type, FIELD_IMMA_B_TYPE, integer_inputs, inputs), \
    FLAG(saturate, FIELD_IMMA_SATURATE, ".SAT"), FIXED(FIELD_IMMA_B_BY_COLUMN, 1), \
    FRAGMENTS(".ROW", ".COL"))

#define SHUFFLE(lane, bounds) \
    PARTS(CHOICE(mode, FIELD_SHUFFLE_MODE, shuffles), PU(SHOWN), RESULT, REG_A(PLAIN), lane, bounds)
#define FIXED_LANE OPERAND(B, IMMEDIATE, FIELD_SHUFFLE_LANE, PLAIN)
#define FIXED_BOUNDS OPERAND(C, IMMEDIATE, FIELD_SHUFFLE_BOUNDS, PLAIN)

#define MATCH(which, bit, words, verdict) PARTS( \
    ALWAYS(mode, which, FIELD_MATCH_ANY, bit, words), \
    CHOICE(type, FIELD_MATCH_PAIR, CHOICES({ISA_TYPE_U32, 0, ""}, {ISA_TYPE_U64, 1, ".U64"})), \
    PU(verdict), RESULT, REG_A(.width = WIDTH_OF_TYPE))

#define SPECIAL OPERAND(A, SPECIAL, FIELD_SPECIAL, PLAIN)

const struct isa_form isa_warp_forms[] = {
    {ISA_HMMA, 0x23c, NO_LAYOUTS,
     FLOAT_MMA(SHAPE(16X8X16) | SHAPE(16X8X8), TYPE(F32), TYPE(F16) | TYPE(BF16))},
    {ISA_HMMA, 0x23c, NO_LAYOUTS, FLOAT_MMA(SHAPE(16X8X16) | SHAPE(16X8X8), TYPE(F16), TYPE(F16))},
    {ISA_HMMA, 0x23c, NO_LAYOUTS, FLOAT_MMA(SHAPE(16X8X8) | SHAPE(16X8X4), TYPE(F32), TYPE(TF32))},
    {ISA_IMMA, 0x237, NO_LAYOUTS,
     INTEGER_MMA(SHAPE(8X8X16) | SHAPE(16X8X16) | SHAPE(16X8X32), TYPE(S8) | TYPE(U8))},
    {ISA_IMMA, 0x237, NO_LAYOUTS,
     INTEGER_MMA(SHAPE(8X8X32) | SHAPE(16X8X32) | SHAPE(16X8X64), TYPE(S4) | TYPE(U4))},
    {ISA_DMMA, 0x03f, REGISTERS_ONLY,
     PARTS(TEXT(".884"), ROUNDING, WIDE_RESULT(WIDTH_QUAD),
           REG_A(.traits = SIGNS, .width = WIDTH_PAIR),
           SRC_B(.traits = SIGNS, .width = WIDTH_PAIR),
           SOURCE(C, C, .traits = SIGNS, .width = WIDTH_QUAD))},
    {ISA_MOVM, 0x23a, NO_LAYOUTS, PARTS(TEXT(".16.MT88"), RESULT, REG_A(PLAIN))},

    {ISA_SHFL, 0xf89, NO_LAYOUTS, SHUFFLE(FIXED_LANE, FIXED_BOUNDS)},
    {ISA_SHFL, 0x589, NO_LAYOUTS, SHUFFLE(REG_B(PLAIN), FIXED_BOUNDS)},
    {ISA_SHFL, 0x989, NO_LAYOUTS, SHUFFLE(FIXED_LANE, REG_C(PLAIN))},
    {ISA_SHFL, 0x389, NO_LAYOUTS, SHUFFLE(REG_B(PLAIN), REG_C(PLAIN))},
    {ISA_VOTE, 0x806, NO_LAYOUTS,
     PARTS(CHOICE(mode, FIELD_VOTE_MODE, votes), REG_D(.traits = TRAIT_OPTIONAL | TRAIT_QUIET),
           PU(SHOWN), PP(SHOWN))},
    {ISA_VOTEU, 0x886, NO_LAYOUTS,
     PARTS(CHOICE(mode, FIELD_VOTE_MODE, votes),
           UNIFORM_RESULT(.traits = TRAIT_OPTIONAL | TRAIT_QUIET),
           OPERAND(PU, UNIFORM_PREDICATE, FIELD_PU, .traits = TRAIT_OPTIONAL), PP(SHOWN))},
    {ISA_MATCH, 0x3a1, NO_LAYOUTS, MATCH(ISA_MODE_ANY, 1, ".ANY", UNUSED)},
    {ISA_MATCH, 0x3a1, NO_LAYOUTS, MATCH(ISA_MODE_ALL, 0, ".ALL", SHOWN)},
    {ISA_REDUX, 0x3c4, NO_LAYOUTS,
     PARTS(CHOICE(mode, FIELD_REDUCE_MODE, reductions),
           CHOICE(type, FIELD_SIGNED, CHOICES({ISA_TYPE_U32, 0, ""}, {ISA_TYPE_S32, 1, ".S32"})),
           UNIFORM_RESULT(PLAIN), REG_A(PLAIN))},

    {ISA_S2R, 0x919, NO_LAYOUTS, PARTS(RESULT, SPECIAL)},
    {ISA_S2UR, 0x9c3, NO_LAYOUTS, PARTS(RESULT, SPECIAL), .uniform = true},
    {ISA_CS2R, 0x805, NO_LAYOUTS,
     PARTS(CHOICE(type, FIELD_SPECIAL_PAIR,
                  CHOICES({ISA_TYPE_U64, 1, ""}, {ISA_TYPE_U32, 0, ".32"})),
           WIDE_RESULT(WIDTH_OF_TYPE), SPECIAL)},
    {ISA_R2UR, 0x3c2, NO_LAYOUTS, PARTS(PU(TRAIT_QUIET), UNIFORM_RESULT(PLAIN), REG_A(PLAIN))},
    {0},
};
/* clang-format on */
