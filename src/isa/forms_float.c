/* The forms of arithmetic on floats, doubles and packed halves. */
#include "isa/notation.h"

/* clang-format off */
const struct isa_choice isa_roundings[] = {
    {ISA_ROUND_NEAREST, 0, ""}, {ISA_ROUND_DOWN, 1, ".RM"},
    {ISA_ROUND_UP, 2, ".RP"},   {ISA_ROUND_ZERO, 3, ".RZ"}, {0},
};

/* Doubles give the codes of "never" and "always" another use. */
static const struct isa_choice comparisons[] = {
    {ISA_COMPARE_FALSE, 0, ".F"},  {ISA_COMPARE_LT, 1, ".LT"},    {ISA_COMPARE_EQ, 2, ".EQ"},
    {ISA_COMPARE_LE, 3, ".LE"},    {ISA_COMPARE_GT, 4, ".GT"},    {ISA_COMPARE_NE, 5, ".NE"},
    {ISA_COMPARE_GE, 6, ".GE"},    {ISA_COMPARE_NUM, 7, ".NUM"},  {ISA_COMPARE_NAN, 8, ".NAN"},
    {ISA_COMPARE_LTU, 9, ".LTU"},  {ISA_COMPARE_EQU, 10, ".EQU"}, {ISA_COMPARE_LEU, 11, ".LEU"},
    {ISA_COMPARE_GTU, 12, ".GTU"}, {ISA_COMPARE_NEU, 13, ".NEU"}, {ISA_COMPARE_GEU, 14, ".GEU"},
    {ISA_COMPARE_TRUE, 15, ".T"},  {ISA_COMPARE_MIN, 0, ".MIN"},  {ISA_COMPARE_MAX, 15, ".MAX"},
    {0},
};

static const struct isa_choice flushes[] = {
    {false, 0, "", false}, {false, 1, ".FMZ", true}, {true, 2, ".FTZ", false}, {0},
};

static const struct isa_choice scales[] = {
    {0, 4, ""}, {1, 5, ".M2"}, {2, 6, ".M4"}, {3, 7, ".M8"},
    {(uint8_t)-1, 3, ".D2"}, {(uint8_t)-2, 2, ".D4"}, {(uint8_t)-3, 1, ".D8"}, {0},
};

static const struct isa_choice functions[] = {
    {ISA_MODE_COS, 0, ".COS"},       {ISA_MODE_SIN, 1, ".SIN"},       {ISA_MODE_EX2, 2, ".EX2"},
    {ISA_MODE_LG2, 3, ".LG2"},       {ISA_MODE_RCP, 4, ".RCP"},       {ISA_MODE_RSQ, 5, ".RSQ"},
    {ISA_MODE_RCP64H, 6, ".RCP64H"}, {ISA_MODE_RSQ64H, 7, ".RSQ64H"}, {ISA_MODE_SQRT, 8, ".SQRT"},
    {ISA_MODE_TANH, 9, ".TANH"},     {0},
};

static const struct isa_choice half_types[] = {
    {ISA_TYPE_F16, 0, ""}, {ISA_TYPE_BF16, 1, ".BF16_V2"}, {0},
};

#define SATURATE FLAG(saturate, FIELD_SATURATE, ".SAT")
#define FLUSH CHOICE_OF_TWO(ftz, fmz, FIELD_FLUSH, flushes, 0)
#define COMPARE_BUT(first, second) \
    CHOICE_AMONG(compare, FIELD_FLOAT_COMPARE, comparisons, \
                 ~(ONE_OF(ISA_COMPARE_##first) | ONE_OF(ISA_COMPARE_##second)))
#define COMPARE COMPARE_BUT(MIN, MAX)
#define COMBINE CHOICE(combine, FIELD_COMBINE, isa_combinations)
#define EXTREMUM \
    FTZ, FLAG(nan, FIELD_NAN, ".NAN"), FLAG(xor_sign, FIELD_XOR_SIGN, ".XORSIGN"), RESULT

#define FLOAT .traits = SIGNS, .style = STYLE_F32
#define DOUBLE .traits = SIGNS, .style = STYLE_F64, .width = WIDTH_PAIR
#define HALVES .traits = SIGNS | TRAIT_LANES, .style = STYLE_HALVES
#define FLOATS REG_A(FLOAT), SRC_B(FLOAT)
#define HALVES_A REG_A(HALVES, .select = FIELD_A_SELECT)
#define HALF_TYPE CHOICE(type, FIELD_HALF_BFLOAT, half_types)
#define ONLY_F16 ALWAYS(type, ISA_TYPE_F16, FIELD_NONE, 0, "")
#define HALF_COMBINE CHOICE(combine, FIELD_HALF_COMBINE, isa_combinations)

/* Sums and some comparisons write a b that is not a register with the layouts of c. */
#define B_AS_C(...) SOURCE(B, WIDE, __VA_ARGS__)

#define HALF_FMA(...) \
    PARTS(HALF_TYPE, FLUSH, __VA_ARGS__, RESULT, HALVES_A, \
          SRC_B(.traits = SIGNS | TRAIT_LANES | TRAIT_NEGATED_LANE, .style = STYLE_HALVES), \
          SRC_C(HALVES))

const struct isa_form isa_float_forms[] = {
    {ISA_FFMA, 0x023, VARY_EITHER, PARTS(FLUSH, ROUNDING, SATURATE, RESULT, FLOATS, SRC_C(FLOAT))},
    {ISA_FADD, 0x021, VARY_C,
     PARTS(FTZ, ROUNDING, SATURATE, RESULT, REG_A(FLOAT), B_AS_C(FLOAT, .reuse = 4))},
    {ISA_FMUL, 0x020, VARY_B,
     PARTS(FLUSH, CHOICE(scale, FIELD_SCALE, scales), ROUNDING, SATURATE, RESULT, FLOATS)},
    {ISA_FMNMX, 0x009, VARY_B, PARTS(EXTREMUM, FLOATS, PP(SHOWN))},
    {ISA_FSEL, 0x008, VARY_B, PARTS(FTZ, RESULT, FLOATS, PP(SHOWN))},
    {ISA_FSETP, 0x00b, VARY_B,
     PARTS(COMPARE, FTZ, COMBINE, PU(SHOWN), PV(SHOWN), FLOATS, PP(SHOWN))},
    {ISA_FSET, 0x00a, VARY_B, PARTS(TEXT(".BF"), COMPARE, FTZ, COMBINE, RESULT, FLOATS, PP(SHOWN))},
    {ISA_FCHK, 0x102, VARY_B, PARTS(PU(SHOWN), FLOATS)},
    {ISA_MUFU, 0x108, VARY_B,
     PARTS(CHOICE(mode, FIELD_FUNCTION, functions),
           ALWAYS(type, ISA_TYPE_F32, FIELD_FUNCTION_HALF, 0, ""), RESULT,
           SRC_B(.traits = SIGNS, .style = STYLE_OF_SOURCE_TYPE))},
    {ISA_MUFU, 0x108, VARY_B_BUT_IMMEDIATE,
     PARTS(CHOICE_AMONG(mode, FIELD_FUNCTION, functions, ~(MODE(RCP64H) | MODE(RSQ64H))),
           ALWAYS(type, ISA_TYPE_F16, FIELD_FUNCTION_HALF, 1, ".F16"), RESULT,
           SRC_B(.traits = SIGNS | TRAIT_NARROW))},

    {ISA_DADD, 0x029, VARY_C,
     PARTS(ROUNDING, WIDE_RESULT(WIDTH_PAIR), REG_A(DOUBLE), SOURCE(B, C, DOUBLE, .reuse = 4))},
    {ISA_DMUL, 0x028, VARY_B,
     PARTS(ROUNDING, WIDE_RESULT(WIDTH_PAIR), REG_A(DOUBLE), SRC_B(DOUBLE))},
    {ISA_DFMA, 0x02b, VARY_EITHER,
     PARTS(ROUNDING, WIDE_RESULT(WIDTH_PAIR), REG_A(DOUBLE), SRC_B(DOUBLE), SRC_C(DOUBLE))},
    {ISA_DSETP, 0x02a, VARY_C,
     PARTS(COMPARE_BUT(FALSE, TRUE), COMBINE, PU(SHOWN), PV(SHOWN), REG_A(DOUBLE),
           B_AS_C(DOUBLE, .reuse = 4), PP(SHOWN))},

    {ISA_HADD2, 0x030, VARY_C,
     PARTS(ALWAYS(type, ISA_TYPE_F16, FIELD_HALF_WIDENS, 0, ""), FTZ, SATURATE, RESULT, HALVES_A,
           B_AS_C(HALVES, .reuse = 4))},
    {ISA_HADD2, 0x030, VARY_C,
     PARTS(ALWAYS(type, ISA_TYPE_F32, FIELD_HALF_WIDENS, 1, ".F32"), FTZ, SATURATE, RESULT,
           OPERAND(A, REGISTER, FIELD_A, .traits = TRAIT_NEGATES | TRAIT_LANES,
                   .negate = FIELD_A_NEGATE, .select = FIELD_A_SELECT),
           B_AS_C(HALVES, .reuse = 4))},
    {ISA_HMUL2, 0x032, VARY_B, PARTS(ONLY_F16, FLUSH, SATURATE, RESULT, HALVES_A, SRC_B(HALVES))},
    {ISA_HFMA2, 0x031, VARY_EITHER, HALF_FMA(SATURATE)},
    {ISA_HFMA2, 0x031, VARY_EITHER,
     HALF_FMA(ALWAYS(relu, true, FIELD_HALF_RELU, 1, ".RELU"), FIXED(FIELD_PP, ISA_PT))},
    {ISA_HFMA2, 0x035, VARY_EITHER & ~(1 << LAYOUT_UR | 1 << LAYOUT_RU),
     PARTS(ALWAYS(mma, true, FIELD_NONE, 0, ".MMA"), ONLY_F16, FLUSH, SATURATE, RESULT, HALVES_A,
           SRC_B(HALVES), SRC_C(HALVES))},
    {ISA_HMNMX2, 0x040, VARY_B, PARTS(HALF_TYPE, EXTREMUM, HALVES_A, SRC_B(HALVES), PP(SHOWN))},
    {ISA_HSET2, 0x033, VARY_C,
     PARTS(ONLY_F16, FLAG(boolean_float, FIELD_HALF_RESULT, ".BF"), COMPARE, FTZ, HALF_COMBINE,
           RESULT, HALVES_A, B_AS_C(HALVES, .reuse = 4), PP(SHOWN))},
    {ISA_HSETP2, 0x034, VARY_C,
     PARTS(ONLY_F16, COMPARE, FLAG(both_halves, FIELD_HALF_RESULT, ".H_AND"), FTZ, HALF_COMBINE,
           PU(SHOWN), PV(SHOWN), HALVES_A, B_AS_C(HALVES, .reuse = 4), PP(SHOWN))},
    {0},
};
/* clang-format on */
