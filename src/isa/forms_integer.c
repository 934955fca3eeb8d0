/* The forms of moves, integer arithmetic and logic. A uniform twin shares its parts. */
#include "isa/notation.h"

const struct isa_choice isa_signednesses[] = {
    {ISA_TYPE_S32, 1, ""},
    {ISA_TYPE_U32, 0, ".U32"},
    {0},
};

const struct isa_choice isa_combinations[] = {
    {ISA_COMBINE_AND, 0, ".AND"},
    {ISA_COMBINE_OR, 1, ".OR"},
    {ISA_COMBINE_XOR, 2, ".XOR"},
    {0},
};

/* clang-format off */
static const struct isa_choice comparisons[] = {
    {ISA_COMPARE_FALSE, 0, ".F"}, {ISA_COMPARE_LT, 1, ".LT"}, {ISA_COMPARE_EQ, 2, ".EQ"},
    {ISA_COMPARE_LE, 3, ".LE"},   {ISA_COMPARE_GT, 4, ".GT"}, {ISA_COMPARE_NE, 5, ".NE"},
    {ISA_COMPARE_GE, 6, ".GE"},   {ISA_COMPARE_TRUE, 7, ".T"}, {0},
};

static const struct isa_choice shift_types[] = {
    {ISA_TYPE_U32, 3, ".U32"}, {ISA_TYPE_S32, 2, ".S32"},
    {ISA_TYPE_U64, 1, ".U64"}, {ISA_TYPE_S64, 0, ".S64"}, {0},
};

static const struct isa_choice permutations[] = {
    {ISA_MODE_DEFAULT, 0, ""},           {ISA_MODE_PERMUTE_F4E, 1, ".F4E"},
    {ISA_MODE_PERMUTE_B4E, 2, ".B4E"},   {ISA_MODE_PERMUTE_RC8, 3, ".RC8"},
    {ISA_MODE_PERMUTE_ECL, 4, ".ECL"},   {ISA_MODE_PERMUTE_ECR, 5, ".ECR"},
    {ISA_MODE_PERMUTE_RC16, 6, ".RC16"}, {0},
};

static const struct isa_choice dots[] = {
    {ISA_MODE_DOT_4, 0, ".4A"}, {ISA_MODE_DOT_2_LOW, 1, ".2A.LO"},
    {ISA_MODE_DOT_2_HIGH, 3, ".2A.HI"}, {0},
};

static const struct isa_choice dot_bytes[] = {
    {ISA_TYPE_S8, 1, ".S8"}, {ISA_TYPE_U8, 0, ".U8"}, {0},
};

#define SIGNEDNESS CHOICE(type, FIELD_SIGNED, isa_signednesses)
#define EXTENDED FLAG(extended, FIELD_EXTENDED, ".X")
#define WRAP FLAG(wrap, FIELD_WRAP, ".W")
#define NEGATABLE .traits = TRAIT_NEGATES, .style = STYLE_SIGNED
#define INVERTIBLE .traits = (TRAIT_NEGATES | TRAIT_INVERTS)
#define SIGN .text = ".SIGN"
#define OR_ZERO .traits = TRAIT_OPTIONAL
#define A_AND_B REG_A(PLAIN), SRC_B(PLAIN)
#define END {PART_END}

static const struct isa_part move[] = {RESULT, SRC_B(PLAIN), FIXED(FIELD_MOVE_LANES, 0xf), END};
static const struct isa_part unary[] = {RESULT, SRC_B(PLAIN), END};
static const struct isa_part selection[] = {RESULT, A_AND_B, PP(SHOWN), END};
static const struct isa_part count_ones[] = {RESULT, SRC_B(INVERTIBLE), END};
static const struct isa_part extend[] = {WRAP, SIGNEDNESS, RESULT, A_AND_B, END};
static const struct isa_part bit_mask[] = {WRAP, RESULT, A_AND_B, END};

static const struct isa_part add[] = {
    EXTENDED, RESULT, PU(TRAIT_QUIET), PV(TRAIT_QUIET), REG_A(NEGATABLE), SRC_B(NEGATABLE),
    SRC_C(.traits = TRAIT_NEGATES | TRAIT_OPTIONAL), CARRY_IN(PP), CARRY_IN(PQ), END,
};

#define MULTIPLY_ADD(result_width, addend_width, carry_out) \
    SIGNEDNESS, EXTENDED, WIDE_RESULT(result_width), PU(carry_out), REG_A(PLAIN), \
    SRC_B(.style = STYLE_SIGNED), \
    SRC_C(.traits = TRAIT_NEGATES | TRAIT_OPTIONAL, .style = STYLE_SIGNED, \
          .width = (addend_width)), \
    CARRY_IN(PP)

static const struct isa_part multiply_wide[] = {
    TEXT(".WIDE"), MULTIPLY_ADD(WIDTH_PAIR, WIDTH_PAIR, TRAIT_QUIET), END,
};

static const struct isa_part compare[] = {
    CHOICE(compare, FIELD_INTEGER_COMPARE, comparisons), SIGNEDNESS,
    CHOICE(combine, FIELD_COMBINE, isa_combinations), FLAG(extended, FIELD_COMPARE_EXTENDED, ".EX"),
    PU(SHOWN), PV(SHOWN), REG_A(PLAIN), SRC_B(.style = STYLE_SIGNED), PP(SHOWN),
    PREDICATE_IN(PQ, PR, SHOWN, MEMBER(extended)), END,
};

static const struct isa_part logic[] = {
    TEXT(".LUT"), PU(TRAIT_QUIET), RESULT, A_AND_B, SRC_C(OR_ZERO), NUMBER(table, FIELD_TABLE),
    PP(TRAIT_IDLE_FALSE), END,
};

#define PREDICATE_LOGIC(...) \
    TEXT(".LUT"), PU(SHOWN), PV(SHOWN), PP(SHOWN), PREDICATE_IN(PQ, PQ, SHOWN, 0), __VA_ARGS__, \
    NUMBER(table, FIELD_PREDICATE_TABLE), NUMBER(second_table, FIELD_SECOND_TABLE)

static const struct isa_part predicate_logic[] = {
    PREDICATE_LOGIC(PREDICATE_IN(PR, PR, SHOWN, 0)), END,
};

static const struct isa_part funnel_shift[] = {
    CHOICE(left, FIELD_SHIFT_RIGHT, CHOICES({true, 0, ".L"}, {false, 1, ".R"})), WRAP,
    CHOICE(type, FIELD_SHIFT_TYPE, shift_types), FLAG(high, FIELD_HIGH, ".HI"),
    RESULT, A_AND_B, SRC_C(OR_ZERO), END,
};

/* Only the high word of a shift needs c, and not if the sign stands in for it. */
#define SHIFT_ADD(is_high, text, is_signed, signed_text, c_traits) \
    ALWAYS(high, is_high, FIELD_HIGH, is_high, text), EXTENDED, \
    ALWAYS(sign_extend, is_signed, FIELD_LEA_SIGN_EXTEND, is_signed, signed_text), \
    RESULT, PU(TRAIT_QUIET), REG_A(.traits = TRAIT_NEGATES), \
    SRC_B(.traits = TRAIT_NEGATES | TRAIT_NEGATES_IF_WIDE), \
    SRC_C(.traits = (c_traits)), NUMBER(shift, FIELD_LEA_SHIFT), CARRY_IN(PP), END

static const struct isa_part lea_low[] = {SHIFT_ADD(false, "", false, "", UNUSED)};
static const struct isa_part lea_high[] = {SHIFT_ADD(true, ".HI", false, "", TRAIT_OPTIONAL)};
static const struct isa_part lea_signed[] = {SHIFT_ADD(true, ".HI", true, ".SX32", UNUSED)};

static const struct isa_part find_leading[] = {
    SIGNEDNESS, FLAG(shift_amount, FIELD_SHIFT_AMOUNT, ".SH"), RESULT, PU(TRAIT_QUIET),
    SRC_B(INVERTIBLE), END,
};

#define PACK_PREDICATES(file, mask_style) PARTS( \
    CHOICE(byte, FIELD_BYTE, CHOICES({0, 0, ""}, {1, 1, ".B1"}, {2, 2, ".B2"}, {3, 3, ".B3"})), \
    RESULT, TEXT(file), REG_A(PLAIN), SRC_B(.style = (mask_style)))
#define UNPACK_PREDICATES(file) PARTS( \
    TEXT(file), REG_A(.select = FIELD_BYTE, .choices = isa_byte_selectors), \
    SRC_B(.traits = TRAIT_IDLE_BYTE))

#define DOT(modes, a_types) PARTS( \
    CHOICE_AMONG(mode, FIELD_DOT_MODE, dots, modes), CHOICE(type, FIELD_SIGNED, a_types), \
    CHOICE(source_type, FIELD_DOT_B_SIGNED, dot_bytes), RESULT, A_AND_B, SRC_C(OR_ZERO))

const struct isa_form isa_integer_forms[] = {
    {ISA_MOV, 0x002, VARY_B, move},
    {ISA_SEL, 0x007, VARY_B, selection},
    {ISA_IADD3, 0x010, VARY_B, add},
    {ISA_IMAD, 0x024, VARY_EITHER, PARTS({PART_ALIAS}, MULTIPLY_ADD(WIDTH_ONE, WIDTH_ONE, UNUSED))},
    {ISA_IMAD_WIDE, 0x025, VARY_EITHER & ~(1 << LAYOUT_RI), multiply_wide, .name = "IMAD"},
    {ISA_IMAD_HI, 0x027, VARY_EITHER & ~(1 << LAYOUT_RI),
     PARTS(TEXT(".HI"), MULTIPLY_ADD(WIDTH_ONE, WIDTH_PAIR, TRAIT_QUIET)), .name = "IMAD"},
    {ISA_ISETP, 0x00c, VARY_B, compare},
    {ISA_LOP3, 0x012, VARY_B, logic},
    {ISA_SHF, 0x019, VARY_EITHER, funnel_shift},
    {ISA_LEA, 0x011, VARY_B, lea_low},
    {ISA_LEA, 0x011, VARY_B | 1 << LAYOUT_RI, lea_high},
    {ISA_LEA, 0x011, VARY_B, lea_signed},
    {ISA_PRMT, 0x016, VARY_EITHER,
     PARTS(CHOICE(mode, FIELD_PERMUTE_MODE, permutations), RESULT, A_AND_B, SRC_C(OR_ZERO))},
    {ISA_PLOP3, 0x81c, NO_LAYOUTS, predicate_logic},
    {ISA_PLOP3, 0x81c, NO_LAYOUTS,
     PARTS(PREDICATE_LOGIC(FIXED(FIELD_PR_UNIFORM, 1),
                           OPERAND(PR, UNIFORM_PREDICATE, FIELD_PR, .negate = FIELD_PR_NOT,
                                   .traits = TRAIT_NEGATES)))},
    {ISA_PLOP3, 0x01f, REGISTERS_ONLY,
     PARTS(TEXT(".LUT"), PU(SHOWN), PV(SHOWN), REG_A(SIGN), SRC_B(SIGN), SRC_C(SIGN),
           NUMBER(table, FIELD_TABLE), NUMBER(second_table, FIELD_SECOND_TABLE))},
    {ISA_IABS, 0x013, VARY_B, PARTS(RESULT, SRC_B(.style = STYLE_SIGNED))},
    {ISA_IMNMX, 0x017, VARY_B,
     PARTS(SIGNEDNESS, RESULT, REG_A(PLAIN), SRC_B(.style = STYLE_SIGNED), PP(SHOWN))},
    {ISA_SGXT, 0x01a, VARY_B, extend},
    {ISA_BMSK, 0x01b, VARY_B, bit_mask},
    {ISA_VABSDIFF, 0x014, VARY_EITHER,
     PARTS(SIGNEDNESS, RESULT, PU(UNUSED), A_AND_B, SRC_C(OR_ZERO))},
    {ISA_VABSDIFF4, 0x015, VARY_EITHER,
     PARTS(CHOICE(type, FIELD_SIGNED, CHOICES({ISA_TYPE_S8, 1, ""}, {ISA_TYPE_U8, 0, ".U8"})),
           FLAG(accumulate, FIELD_ACCUMULATE, ".ACC"), RESULT, PU(UNUSED), A_AND_B,
           SRC_C(OR_ZERO))},
    {ISA_IDP, 0x026, VARY_B_BUT_IMMEDIATE, DOT(MODE(DOT_4), dot_bytes)},
    {ISA_IDP, 0x026, VARY_B_BUT_IMMEDIATE,
     DOT(MODE(DOT_2_LOW) | MODE(DOT_2_HIGH),
         CHOICES({ISA_TYPE_S16, 1, ".S16"}, {ISA_TYPE_U16, 0, ".U16"}))},
    {ISA_FLO, 0x100, VARY_B, find_leading},
    {ISA_BREV, 0x101, VARY_B, unary},
    {ISA_POPC, 0x109, VARY_B, count_ones},
    {ISA_P2R, 0x003, VARY_B, PACK_PREDICATES("PR", STYLE_SIGNED)},
    {ISA_R2P, 0x004, VARY_B, UNPACK_PREDICATES("PR")},

    {ISA_UMOV, 0x882, NO_LAYOUTS,
     PARTS(RESULT, OPERAND(B, IMMEDIATE, FIELD_IMMEDIATE, PLAIN)), .uniform = true},
    {ISA_UMOV, 0x082, 1 << LAYOUT_UR, unary, .uniform = true},
    {ISA_USEL, 0x087, IMMEDIATE_B, selection, .uniform = true},
    {ISA_UIADD3, 0x090, IMMEDIATE_B, add, .uniform = true},
    {ISA_UIMAD, 0x0a4, IMMEDIATE_EITHER, PARTS(MULTIPLY_ADD(WIDTH_ONE, WIDTH_ONE, UNUSED)),
     .uniform = true},
    {ISA_UIMAD_WIDE, 0x0a5, IMMEDIATE_B, multiply_wide, .uniform = true, .name = "UIMAD"},
    {ISA_UISETP, 0x08c, IMMEDIATE_B, compare, .uniform = true},
    {ISA_ULOP3, 0x092, IMMEDIATE_B, logic, .uniform = true},
    {ISA_UPLOP3, 0x89c, NO_LAYOUTS, predicate_logic, .uniform = true},
    {ISA_USHF, 0x099, IMMEDIATE_EITHER, funnel_shift, .uniform = true},
    {ISA_ULEA, 0x091, IMMEDIATE_B, lea_low, .uniform = true},
    {ISA_ULEA, 0x091, IMMEDIATE_EITHER, lea_high, .uniform = true},
    {ISA_ULEA, 0x091, IMMEDIATE_B, lea_signed, .uniform = true},
    {ISA_UPRMT, 0x096, IMMEDIATE_B, PARTS(RESULT, A_AND_B, SRC_C(OR_ZERO)), .uniform = true},
    {ISA_USGXT, 0x09a, IMMEDIATE_B, extend, .uniform = true},
    {ISA_UBMSK, 0x09b, IMMEDIATE_B, bit_mask, .uniform = true},
    {ISA_UFLO, 0x0bd, IMMEDIATE_B, find_leading, .uniform = true},
    {ISA_UBREV, 0x0be, IMMEDIATE_B, unary, .uniform = true},
    {ISA_UPOPC, 0x0bf, IMMEDIATE_B, count_ones, .uniform = true},
    {ISA_UP2UR, 0x083, 1 << LAYOUT_IR, PACK_PREDICATES("UPR", STYLE_UNSIGNED), .uniform = true},
    {ISA_UR2UP, 0x084, 1 << LAYOUT_IR, UNPACK_PREDICATES("UPR"), .uniform = true},
    {0},
};
/* clang-format on */
