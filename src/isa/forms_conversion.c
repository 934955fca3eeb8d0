/* The forms of conversions. Those that touch 64 bits have opcodes of their own. */
#include "isa/notation.h"

/* clang-format off */
static const struct isa_choice integers[] = {
    {ISA_TYPE_S32, 6, ""},     {ISA_TYPE_U32, 2, ".U32"}, {ISA_TYPE_S16, 5, ".S16"},
    {ISA_TYPE_U16, 1, ".U16"}, {ISA_TYPE_S8, 4, ".S8"},   {ISA_TYPE_U8, 0, ".U8"},
    {ISA_TYPE_S64, 7, ".S64"}, {ISA_TYPE_U64, 3, ".U64"}, {0},
};

static const struct isa_choice floats[] = {
    {ISA_TYPE_F32, 2, ""}, {ISA_TYPE_F16, 1, ".F16"}, {ISA_TYPE_F64, 3, ".F64"}, {0},
};

static const struct isa_choice named_floats[] = {
    {ISA_TYPE_F32, 2, ".F32"}, {ISA_TYPE_F16, 1, ".F16"},
    {ISA_TYPE_F64, 3, ".F64"}, {ISA_TYPE_BF16, 4, ".BF16"}, {0},
};

/* The same type as result and as source: one octal digit each. */
static const struct isa_choice rounded_floats[] = {
    {ISA_TYPE_F32, 022, ""}, {ISA_TYPE_F16, 011, ".F16"}, {ISA_TYPE_F64, 033, ".F64"}, {0},
};

static const struct isa_choice whole_roundings[] = {
    {ISA_ROUND_NEAREST, 0, ""}, {ISA_ROUND_DOWN, 1, ".FLOOR"},
    {ISA_ROUND_UP, 2, ".CEIL"}, {ISA_ROUND_ZERO, 3, ".TRUNC"}, {0},
};

static const struct isa_choice packed_integers[] = {
    {ISA_TYPE_U8, 0, ".U8"},   {ISA_TYPE_S8, 1, ".S8"},  {ISA_TYPE_U16, 2, ".U16"},
    {ISA_TYPE_S16, 3, ".S16"}, {ISA_TYPE_U4, 14, ".U4"}, {ISA_TYPE_S4, 15, ".S4"}, {0},
};

#define LONG_INTEGERS (TYPE(S64) | TYPE(U64))
#define SHORT_INTEGERS (~LONG_INTEGERS)
#define NIBBLES (TYPE(U4) | TYPE(S4))
#define SHORT_FLOATS (TYPE(F32) | TYPE(F16))
#define NEAREST_OR_ZERO (ONE_OF(ISA_ROUND_NEAREST) | ONE_OF(ISA_ROUND_ZERO))
#define WHOLE_ROUNDING CHOICE(rounding, FIELD_ROUNDING, whole_roundings)

#define MERGED \
    SRC_C(.traits = TRAIT_OPTIONAL, .style = STYLE_F32, \
          .choices = CHOICES({ISA_SELECT_WHOLE, 0, ""}))

#define CONVERTED(signs) \
    WIDE_RESULT(WIDTH_OF_TYPE), \
    SRC_B(.traits = (signs) | TRAIT_NARROW, .width = WIDTH_OF_SOURCE_TYPE, \
          .style = STYLE_OF_SOURCE_TYPE)

#define INTEGER_TO_FLOAT(to, from) PARTS( \
    CHOICE_AMONG(type, FIELD_TO_FLOAT, floats, to), \
    CHOICE_AMONG(source_type, FIELD_FROM_INTEGER, integers, from), ROUNDING, CONVERTED(0))

#define FLOAT_TO_INTEGER(to, from) PARTS( \
    FTZ, CHOICE_AMONG(type, FIELD_TO_INTEGER, integers, to), \
    CHOICE_AMONG(source_type, FIELD_FROM_FLOAT, floats, from), WHOLE_ROUNDING, \
    FLAG(ntz, FIELD_NTZ, ".NTZ"), CONVERTED(SIGNS))

#define FLOAT_TO_FLOAT(to, from) PARTS( \
    FTZ, CHOICE_AMONG(type, FIELD_TO_FLOAT, named_floats, to), \
    CHOICE_AMONG(source_type, FIELD_FROM_FLOAT, named_floats, from), ROUNDING, CONVERTED(SIGNS))

#define ROUND_TO_WHOLE(types) PARTS( \
    FTZ, CHOICE_AMONG(type, FIELD_ROUNDED_TYPE, rounded_floats, types), WHOLE_ROUNDING, \
    WIDE_RESULT(WIDTH_OF_TYPE), \
    SRC_B(.traits = SIGNS | TRAIT_NARROW, .width = WIDTH_OF_TYPE, .style = STYLE_OF_SOURCE_TYPE))

#define PACK_HALVES(merges, words) \
    FLAG(finite, FIELD_PACK_FINITE, ".SATFINITE"), FLAG(relu, FIELD_PACK_RELU, ".RELU"), \
    CHOICE(type, FIELD_PACK_BFLOAT, CHOICES({ISA_TYPE_F16, 0, ""}, {ISA_TYPE_BF16, 1, ".BF16"})), \
    ALWAYS(source_type, ISA_TYPE_F32, FIELD_NONE, 0, ""), \
    ALWAYS(merge, merges, FIELD_PACK_MERGE, merges, words), \
    CHOICE_AMONG(rounding, FIELD_PACK_ROUNDING, isa_roundings, NEAREST_OR_ZERO), RESULT

#define SATURATED_FROM_S32(types) \
    CHOICE_AMONG(type, FIELD_PACK_TYPE, packed_integers, types), \
    ALWAYS(source_type, ISA_TYPE_S32, FIELD_NONE, 0, ".S32"), TEXT(".SAT"), RESULT

#define PACK_INTEGERS(types, bits_kept) PARTS( \
    SATURATED_FROM_S32(types), REG_A(PLAIN), SRC_B(.style = STYLE_SIGNED), \
    SRC_C(.traits = TRAIT_OPTIONAL, .text = (bits_kept)))

const struct isa_form isa_conversion_forms[] = {
    {ISA_I2F, 0x106, VARY_B, INTEGER_TO_FLOAT(SHORT_FLOATS, SHORT_INTEGERS)},
    {ISA_I2F, 0x112, VARY_B_BUT_IMMEDIATE,
     INTEGER_TO_FLOAT(SHORT_FLOATS | TYPE(F64), LONG_INTEGERS)},
    {ISA_I2F, 0x112, VARY_B, INTEGER_TO_FLOAT(TYPE(F64), SHORT_INTEGERS)},
    {ISA_I2FP, 0x045, VARY_B,
     PARTS(CHOICE_AMONG(type, FIELD_TO_FLOAT, named_floats, TYPE(F32)),
           CHOICE(source_type, FIELD_FROM_INTEGER,
                  CHOICES({ISA_TYPE_S32, 6, ".S32"}, {ISA_TYPE_U32, 2, ".U32"})),
           CHOICE_AMONG(rounding, FIELD_ROUNDING, isa_roundings, NEAREST_OR_ZERO), CONVERTED(0))},
    {ISA_F2I, 0x105, VARY_B, FLOAT_TO_INTEGER(SHORT_INTEGERS, SHORT_FLOATS)},
    {ISA_F2I, 0x111, VARY_B, FLOAT_TO_INTEGER(LONG_INTEGERS, SHORT_FLOATS | TYPE(F64))},
    {ISA_F2I, 0x111, VARY_B, FLOAT_TO_INTEGER(SHORT_INTEGERS, TYPE(F64))},
    {ISA_F2F, 0x104, VARY_B, FLOAT_TO_FLOAT(TYPE(F16) | TYPE(BF16), TYPE(F32))},
    {ISA_F2F, 0x104, VARY_B_BUT_IMMEDIATE, FLOAT_TO_FLOAT(TYPE(F32), TYPE(F16))},
    {ISA_F2F, 0x110, VARY_B, FLOAT_TO_FLOAT(TYPE(F64), SHORT_FLOATS)},
    {ISA_F2F, 0x110, VARY_B, FLOAT_TO_FLOAT(SHORT_FLOATS, TYPE(F64))},
    {ISA_FRND, 0x107, VARY_B, ROUND_TO_WHOLE(SHORT_FLOATS)},
    {ISA_FRND, 0x113, VARY_B, ROUND_TO_WHOLE(TYPE(F64))},
    {ISA_F2FP, 0x03e, VARY_B,
     PARTS(PACK_HALVES(false, ".PACK_AB"), REG_A(PLAIN), SRC_B(.style = STYLE_F32),
           SRC_C(.traits = UNUSED))},
    {ISA_F2FP, 0x03e, VARY_EITHER,
     PARTS(PACK_HALVES(true, ".MERGE_C"), REG_A(.traits = UNUSED), SRC_B(.style = STYLE_F32),
           MERGED)},
    {ISA_I2I, 0x038, VARY_B,
     PARTS(SATURATED_FROM_S32(~NIBBLES), SRC_B(.style = STYLE_SIGNED))},
    {ISA_I2IP, 0x039, VARY_B, PACK_INTEGERS(~NIBBLES, "")},
    {ISA_I2IP, 0x039, VARY_B, PACK_INTEGERS(NIBBLES, ".24")},
    {ISA_F2IP, 0x043, VARY_EITHER,
     PARTS(CHOICE_AMONG(type, FIELD_PACK_SIGNED, packed_integers, TYPE(U8) | TYPE(S8)),
           ALWAYS(source_type, ISA_TYPE_F32, FIELD_NONE, 0, ".F32"),
           CHOICE_AMONG(rounding, FIELD_ROUNDING, whole_roundings, NEAREST_OR_ZERO),
           FLAG(ntz, FIELD_PACK_NTZ, ".NTZ"), FLAG(relu, FIELD_PACK_RELU, ".RELU"), RESULT,
           REG_A(PLAIN), SRC_B(.style = STYLE_F32), MERGED)},
    {0},
};
/* clang-format on */
