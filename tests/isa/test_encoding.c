/* The encoder, the decoder and the disassembler, without outside tools. */
#include "base/buffer.h"
#include "isa/samples.h"
#include "support/test.h"

#include <string.h>

/* clang-format off */
#define R(number, ...) {ISA_KIND_REGISTER, number, __VA_ARGS__}
#define UR(number) {ISA_KIND_UNIFORM, number}
#define P(number, ...) {ISA_KIND_PREDICATE, number, __VA_ARGS__}
#define UP(number) {ISA_KIND_UNIFORM_PREDICATE, number}
#define IMMEDIATE(bits) {ISA_KIND_IMMEDIATE, .value = (bits)}
#define CONSTANT(offset) {ISA_KIND_CONSTANT, ISA_RZ, .value = (offset)}
#define AT(base, offset, ...) {ISA_KIND_ADDRESS, base, .value = (offset), __VA_ARGS__}
#define TARGET(bytes) {ISA_KIND_TARGET, .value = (bytes)}
#define NOT .negate = true
#define PLAIN_CONTROL {1, false, ISA_NO_BARRIER, ISA_NO_BARRIER}
#define OP(name, ...) {ISA_##name, PLAIN_CONTROL, __VA_ARGS__}
#define CONTROLLED(...) {ISA_STS, {__VA_ARGS__}, .a = AT(0, 0), .b = R(1)}

/* Words that ptxas wrote, with nvdisasm's text for them. They pin which member means what. */
static const struct example {
    const char *text;
    struct isa_word word;
    struct isa_instruction instruction;
} examples[] = {
    {"IADD3.X R21, ~R0, R21, R9, P0, P1", {0x0000001500157210, 0x000fe200007e2509},
     OP(IADD3, {.extended = true}, .d = R(21), .a = R(0, NOT), .b = R(21), .c = R(9), .pp = P(0),
        .pq = P(1))},
    {"IADD3 R20, P0, P1, -R20, R11, R8", {0x0000000b14147210, 0x000fe2000791e108},
     OP(IADD3, .d = R(20), .pu = P(0), .pv = P(1), .a = R(20, NOT), .b = R(11), .c = R(8))},
    {"UIADD3 UR4, UP0, UR4, 0x100, URZ", {0x0000010004047890, 0x000fe2000ff1e03f},
     OP(UIADD3, .d = UR(4), .pu = UP(0), .a = UR(4), .b = IMMEDIATE(0x100))},
    {"ISETP.GE.AND.EX P0, PT, R3, c[0x0][0x184], PT, P0", {0x0000610003007a0c, 0x000fe20003f06300},
     OP(ISETP, {.compare = ISA_COMPARE_GE, .extended = true}, .pu = P(0), .a = R(3),
        .b = CONSTANT(0x184), .pq = P(0))},
    {"LEA.HI.X R9, R9, c[0x0][0x164], R10, 0x2, P0", {0x0000590009097a11, 0x000fe200000f140a},
     OP(LEA, {.high = true, .extended = true, .shift = 2}, .d = R(9), .a = R(9),
        .b = CONSTANT(0x164), .c = R(10), .pp = P(0))},
    {"PLOP3.LUT P0, PT, P0, P1, PT, 0x2a, 0x0", {0x000000000000781c, 0x000fe20000702572},
     OP(PLOP3, {.table = 0x2a}, .pu = P(0), .pp = P(0), .pq = P(1))},
    {"LOP3.LUT P0, RZ, R22, UR5, R5, 0x40, !PT", {0x0000000516ff7c12, 0x000fe2000f804005},
     OP(LOP3, {.table = 0x40}, .pu = P(0), .a = R(22), .b = UR(5), .c = R(5))},
    {"IMAD.WIDE.U32 R18, R18, R19, c[0x0][0x160]", {0x0000580012127625, 0x000fe200078e0013},
     OP(IMAD_WIDE, {.type = ISA_TYPE_U32}, .d = R(18), .a = R(18), .b = R(19),
        .c = CONSTANT(0x160))},
    {"SHF.R.U32.HI R7, RZ, R7, R8", {0x00000007ff077219, 0x000fe20000011608},
     OP(SHF, {.type = ISA_TYPE_U32, .high = true}, .d = R(7), .a = R(ISA_RZ), .b = R(7),
        .c = R(8))},
    {"FFMA R12, R3, R11, 1", {0x3f800000030c7423, 0x000fe2000000000b},
     OP(FFMA, .d = R(12), .a = R(3), .b = R(11), .c = IMMEDIATE(0x3f800000))},
    {"FADD R13, -R13, 1", {0x3f8000000d0d7421, 0x000fe20000000100},
     OP(FADD, .d = R(13), .a = R(13, NOT), .b = IMMEDIATE(0x3f800000))},
    {"HADD2.F32 R5, -RZ, R5.H0_H0", {0x20000005ff057230, 0x000fe20000004100},
     OP(HADD2, {.type = ISA_TYPE_F32}, .d = R(5), .a = R(ISA_RZ, NOT),
        .b = R(5, .select = ISA_SELECT_H0_H0))},
    {"F2FP.BF16.PACK_AB R12, R5, R26", {0x0000001a050c723e, 0x000fe200000010ff},
     OP(F2FP, {.type = ISA_TYPE_BF16}, .d = R(12), .a = R(5), .b = R(26))},
    {"F2I.FTZ.U32.TRUNC.NTZ R17, R16", {0x0000001000117305, 0x000fe2000021f000},
     OP(F2I, {.type = ISA_TYPE_U32, .rounding = ISA_ROUND_ZERO, .ftz = true, .ntz = true},
        .d = R(17), .b = R(16))},
    {"I2F.U32.RP R26, R26", {0x0000001a001a7306, 0x000fe20000209000},
     OP(I2F, {.source_type = ISA_TYPE_U32, .rounding = ISA_ROUND_UP}, .d = R(26), .b = R(26))},
    {"HMMA.16816.F32.BF16 R32, R32, R32, R32", {0x000000202020723c, 0x000fe20000041820},
     OP(HMMA, {.shape = ISA_SHAPE_16X8X16, .source_type = ISA_TYPE_BF16}, .d = R(32), .a = R(32),
        .b = R(32), .c = R(32))},
    {"LDSM.16.MT88.4 R40, [R2+UR5]", {0x000000050228783b, 0x000fe20008004200},
     OP(LDSM, {.matrices = 4, .transpose = true}, .d = R(40),
        .a = AT(2, 0, .has_uniform = true, .uniform = 5))},
    {"LDG.E R10, [R10.64]", {0x000000040a0a7981, 0x000fe2000c1e1900},
     OP(LDG, .d = R(10), .a = AT(10, 0), .descriptor = UR(4))},
    {"STS [R11.X4], R0", {0x000000000b007388, 0x000fe20000004800},
     OP(STS, .a = AT(11, 0, .shift = 2), .b = R(0))},
    {"LDGSTS.E.BYPASS.LTC128B.128 [R23], [R2.64+0x120], P1",
     {0x0000012002177fae, 0x000fe20008901d46},
     OP(LDGSTS, {.type = ISA_TYPE_B128, .bypass = true, .prefetch = ISA_PREFETCH_128},
        .a = AT(23, 0), .b = AT(2, 0x120), .pp = P(1), .descriptor = UR(6))},
    {"RED.E.ADD.F32.FTZ.RN.STRONG.GPU [R2.64+0x110], R12", {0x0001100c0200798e, 0x000fe2000c10e784},
     OP(RED, {.type = ISA_TYPE_F32, .mode = ISA_MODE_ADD, .order = ISA_ORDER_STRONG,
              .scope = ISA_SCOPE_GPU}, .a = AT(2, 0x110), .b = R(12), .descriptor = UR(4))},
    {"SHFL.BFLY PT, R17, R21, 0x8, 0x1f", {0x0d001f0015117f89, 0x000fe200000e0000},
     OP(SHFL, {.mode = ISA_MODE_SHUFFLE_XOR}, .d = R(17), .a = R(21), .b = IMMEDIATE(8),
        .c = IMMEDIATE(31))},
    {"ULDC.64 UR4, c[0x0][0x118]", {0x0000460000047ab9, 0x000fe20000000a00},
     OP(ULDC, {.type = ISA_TYPE_U64}, .d = UR(4), .a = CONSTANT(0x118))},
    {"DEPBAR.LE SB0, 0x2", {0x000080800000791a, 0x000fe20000000000},
     OP(DEPBAR, .a = IMMEDIATE(0), .b = IMMEDIATE(2))},
    {"DEPBAR.LE SB0, 0x0, {2,1}", {0x000080060000791a, 0x000fe20000000000},
     OP(DEPBAR, .a = IMMEDIATE(0), .b = IMMEDIATE(0), .c = IMMEDIATE(6))},
    {"BAR.RED.POPC.DEFER_BLOCKING 0x0, !P0", {0x0000000000007b1d, 0x000fe20004014000},
     OP(BAR, {.mode = ISA_MODE_BARRIER_COUNT, .defer_blocking = true}, .a = IMMEDIATE(0),
        .pp = P(0, NOT))},
    {"@!P0 BRA 0x50", {0x0000004000008947, 0x000fe20003800000},
     OP(BRA, .a = TARGET(0x40), .guard = P(0, NOT))},
};

static const struct refusal {
    const char *words;
    struct isa_instruction instruction;
} refusals[] = {
    {"MOV: operand b is missing", OP(MOV, .d = R(0))},
    {"operand b overflows", OP(MOV, .d = R(0), .b = IMMEDIATE(INT64_C(1) << 32))},
    {"operand b overflows", OP(MOV, .d = R(0), .b = IMMEDIATE(-1))},
    {"operand b overflows", OP(MOV, .d = R(0), .b = UR(64))},
    {"operand b overflows", OP(MOV, .d = R(0), .b = CONSTANT(1 << 16))},
    {"operand b is a misaligned constant", OP(MOV, .d = R(0), .b = CONSTANT(2))},
    {"operand b has a part", OP(MOV, .d = R(0), .b = R(1, NOT))},
    {"operand a is given", OP(MOV, .d = R(0), .a = R(1), .b = R(1))},
    {"the guard overflows", OP(NOP, .guard = P(8))},
    {"a modifier is set", OP(MOV, {.ftz = true}, .d = R(0), .b = R(1))},
    {"a modifier overflows", OP(LEA, {.shift = 32}, .d = R(0), .a = R(1), .b = R(1))},
    {"a modifier has a value", OP(MUFU, .d = R(0), .b = R(1))},
    {"is of a kind", OP(FFMA, .d = R(0), .a = R(1), .b = IMMEDIATE(0), .c = IMMEDIATE(0))},
    {"operand b has a part", OP(FADD, .d = R(0), .a = R(1), .b = {ISA_KIND_IMMEDIATE, NOT})},
    {"operand pp has no use", OP(IADD3, .d = R(0), .a = R(1), .b = R(2), .pp = P(0))},
    {"operand d is a misaligned group", OP(LDS, {.type = ISA_TYPE_B128}, .d = R(2), .a = AT(0, 0))},
    {"operand d runs past", OP(LDS, {.type = ISA_TYPE_B128}, .d = R(252), .a = AT(0, 0))},
    {"operand d has the wrong width", OP(LDS, .d = R(2, .count = 2), .a = AT(0, 0))},
    {"operand a overflows", OP(LDS, .d = R(2), .a = AT(0, 1 << 23))},
    {"operand a has a shift", OP(LDS, .d = R(2), .a = AT(0, 0, .shift = 1))},
    {"operand a is a misaligned group", OP(LDG, .d = R(2), .a = AT(3, 0), .descriptor = UR(4))},
    {"operand a is not at an instruction", OP(BRA, .a = TARGET(8))},
    {"operand b differs", OP(BAR, {.mode = ISA_MODE_BARRIER_SYNC}, .a = R(1), .b = R(2))},
    {"without yield", CONTROLLED(12, false, ISA_NO_BARRIER, ISA_NO_BARRIER)},
    {"without yield", CONTROLLED(0, false, ISA_NO_BARRIER, ISA_NO_BARRIER)},
    {"control code overflows", CONTROLLED(16, true, ISA_NO_BARRIER, ISA_NO_BARRIER)},
    {"does not exist", CONTROLLED(1, false, ISA_NO_BARRIER, 6)},
    {"sets a write barrier", CONTROLLED(1, false, 0, ISA_NO_BARRIER)},
    {"asks to reuse", CONTROLLED(1, false, ISA_NO_BARRIER, ISA_NO_BARRIER, .reuse = 1)},
    {"has no encoding", {ISA_OPCODE_COUNT, PLAIN_CONTROL}},
};

/* What an instruction touches: "=" marks a write, and ":n" a group. */
static const struct access_example {
    const char *accesses;
    struct isa_instruction instruction;
} access_examples[] = {
    {"=R0:4 R4:4 R8:2 R12:4",
     OP(HMMA, {.shape = ISA_SHAPE_16X8X16}, .d = R(0), .a = R(4), .b = R(8), .c = R(12))},
    {"=R0:4 R4:2 R8",
     OP(HMMA, {.shape = ISA_SHAPE_16X8X4, .source_type = ISA_TYPE_TF32}, .d = R(0), .a = R(4),
        .b = R(8))},
    {"=R0:2 R4 R8",
     OP(IMMA, {.shape = ISA_SHAPE_8X8X16}, .d = R(0), .a = R(4), .b = R(8))},
    {"=R2 =P1 R5 R6:2 P3",
     OP(IMAD_HI, .d = R(2), .pu = P(1), .a = R(5), .b = IMMEDIATE(3), .c = R(6),
        .guard = P(3, NOT))},
    {"=R2 R4:2", OP(F2I, {.source_type = ISA_TYPE_F64}, .d = R(2), .b = R(4))},
    {"R2:2 R8:4 UR4:2",
     OP(STG, {.type = ISA_TYPE_B128}, .a = AT(2, 0), .b = R(8), .descriptor = UR(4))},
    {"=R0 R3 UR6:2",
     OP(LDG, .d = R(0), .a = AT(3, 0, .count = 1, .has_uniform = true, .uniform = 6))},
    {"=R0:2 R3", OP(LDC, {.type = ISA_TYPE_U64}, .d = R(0), .a = {ISA_KIND_CONSTANT, 3})},
    {"=R2:2 R7 R4:2 R8:2",
     OP(ATOMS, {.type = ISA_TYPE_U64, .mode = ISA_MODE_COMPARE_STORE}, .d = R(2), .a = AT(7, 0),
        .b = R(4), .c = R(8))},
    {"R1 =P0 =P2", OP(R2P, .a = R(1), .b = IMMEDIATE(5))},
    {"=B2", OP(BSSY, .d = {ISA_KIND_CONVERGENCE_BARRIER, 2}, .a = TARGET(32))},
    {"", OP(LDS, .d = R(ISA_RZ), .a = AT(ISA_RZ, 0))},
};
/* clang-format on */

static bool same_operand(const struct isa_operand *x, const struct isa_operand *y)
{
    return x->kind == y->kind && x->index == y->index && x->count == y->count &&
           x->select == y->select && x->negate == y->negate && x->absolute == y->absolute &&
           x->has_uniform == y->has_uniform && x->uniform == y->uniform &&
           x->uniform_count == y->uniform_count && x->shift == y->shift && x->bank == y->bank &&
           x->value == y->value;
}

static bool same_instruction(const struct isa_instruction *x, const struct isa_instruction *y)
{
    for (int slot = 0; slot < ISA_SLOT_COUNT; slot++) {
        if (!same_operand(&x->operands[slot], &y->operands[slot]))
            return false;
    }
    return x->opcode == y->opcode && memcmp(&x->control, &y->control, sizeof x->control) == 0 &&
           memcmp(&x->modifiers, &y->modifiers, sizeof x->modifiers) == 0;
}

static void examples_give_the_words_of_ptxas(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        char text[ISA_TEXT_BYTES];
        struct isa_word word;
        assert_ok(isa_encode(&examples[i].instruction, &word, NULL));
        assert_string_equal(isa_format(&examples[i].instruction, 0, 0, text), examples[i].text);
        assert_int_equal(word.low, examples[i].word.low);
        assert_int_equal(word.high, examples[i].word.high);
    }
}

static void control_codes_have_their_places(void **state)
{
    (void)state;
    struct isa_instruction load = {ISA_LDS, {13, true, 2, 5, 0x9}, .d = R(1), .a = AT(2, 0)};
    char text[ISA_TEXT_BYTES];
    struct isa_word word;
    assert_ok(isa_encode(&load, &word, NULL));
    assert_int_equal(word.high >> (105 - 64), 13 | 0 << 4 | 2 << 5 | 5 << 8 | 0x9 << 11);
    assert_string_equal(isa_format(&load, 0, ISA_FORMAT_CONTROL, text),
                        "[B0--3--:R5:W2:Y:S13] LDS R1, [R2]");
}

static void bad_instructions_are_refused_with_the_cause(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        const struct isa_instruction *instruction = &refusals[i].instruction;
        char text[ISA_TEXT_BYTES];
        struct isa_word word;
        assert_refused(isa_encode(instruction, &word, NULL), SM86T_ERROR_INVALID,
                       refusals[i].words);
        assert_string_equal(isa_format(instruction, 0, 0, text),
                            isa_opcode_name(instruction->opcode));
    }
}

static void unknown_words_are_refused(void **state)
{
    (void)state;
    struct isa_instruction instruction;
    struct isa_word word = examples[0].word;
    assert_refused(isa_decode((struct isa_word){0}, &instruction), SM86T_ERROR_INVALID,
                   "opcode is not known");
    assert_refused(isa_decode(with_bit_flipped(word, 100), &instruction), SM86T_ERROR_INVALID,
                   "as IADD3, it has a modifier or a bit that is not known");
}

static void check_round_trip(const struct isa_instruction *instruction, struct isa_word word,
                             void *context)
{
    bool *seen = context;
    char text[ISA_TEXT_BYTES];
    struct isa_instruction decoded;
    assert_ok(isa_decode(word, &decoded));
    if (!same_instruction(instruction, &decoded))
        fail_msg("%s does not come back", isa_format(instruction, 0, ISA_FORMAT_CONTROL, text));
    seen[instruction->opcode] = true;
}

static void every_opcode_survives_a_round_trip(void **state)
{
    (void)state;
    bool seen[ISA_OPCODE_COUNT] = {0};
    visit_samples(3, 50, check_round_trip, seen);
    for (int opcode = 0; opcode < ISA_OPCODE_COUNT; opcode++) {
        if (!seen[opcode])
            fail_msg("%s has no form", isa_opcode_name(opcode));
    }
}

static void check_every_bit_counts(const struct isa_instruction *instruction, struct isa_word word,
                                   void *context)
{
    (void)context;
    for (int bit = 0; bit < ISA_INSTRUCTION_BYTES * 8; bit++) {
        struct isa_instruction other;
        if (isa_decode(with_bit_flipped(word, bit), &other) == SM86T_OK &&
            same_instruction(instruction, &other))
            fail_msg("bit %d of %s is ignored", bit, isa_opcode_name(instruction->opcode));
    }
}

static void no_bit_is_ignored(void **state)
{
    (void)state;
    visit_samples(4, 2, check_every_bit_counts, NULL);
}

static void accesses_have_their_widths(void **state)
{
    (void)state;
    static const char *const files[] = {"", "R", "UR", "P", "UP", "B"};
    for (size_t i = 0; i < COUNT_OF(access_examples); i++) {
        struct isa_word word;
        struct isa_instruction decoded;
        struct isa_access accesses[ISA_MOST_ACCESSES];
        struct buffer text = {0};
        assert_ok(isa_encode(&access_examples[i].instruction, &word, NULL));
        assert_ok(isa_decode(word, &decoded));
        int count = isa_list_accesses(&decoded, accesses);
        for (int k = 0; k < count; k++) {
            buffer_printf(&text, "%s%s%s%d", k ? " " : "", accesses[k].written ? "=" : "",
                          files[accesses[k].kind], accesses[k].first);
            if (accesses[k].count != 1)
                buffer_printf(&text, ":%d", accesses[k].count);
        }
        assert_string_equal(count ? text.data : "", access_examples[i].accesses);
        buffer_free(&text);
    }
}

static void reuse_follows_the_opcode(void **state)
{
    (void)state;
    struct isa_instruction sum = OP(FADD, .d = R(0), .a = R(1), .b = R(2));
    struct isa_instruction product = OP(FMUL, .d = R(0), .a = R(1), .b = R(2));
    struct isa_instruction count = OP(POPC, .d = R(0), .b = R(2));
    assert_int_equal(isa_reuse_bit(&sum, ISA_SLOT_A), 1);
    assert_int_equal(isa_reuse_bit(&sum, ISA_SLOT_B), 4);
    assert_int_equal(isa_reuse_bit(&product, ISA_SLOT_B), 2);
    assert_int_equal(isa_reuse_bit(&count, ISA_SLOT_B), 0);
}

/* A NOP is an opcode and a layout, a guard and its sign, and six control codes. */
static void the_tally_adds_up(void **state)
{
    (void)state;
    struct isa_instruction nop = {ISA_NOP, PLAIN_CONTROL};
    struct isa_tally tally = {0};
    struct isa_word word;
    assert_ok(isa_encode(&nop, &word, &tally));
    assert_ok(isa_encode(&nop, &word, &tally));
    assert_int_equal(tally.fields, 2 * 10);
    assert_int_equal(tally.bits, 2 * (12 + 4 + 20));
    assert_int_equal(tally.highest_exclusive_bit, 125);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples_give_the_words_of_ptxas),
        cmocka_unit_test(control_codes_have_their_places),
        cmocka_unit_test(bad_instructions_are_refused_with_the_cause),
        cmocka_unit_test(unknown_words_are_refused),
        cmocka_unit_test(every_opcode_survives_a_round_trip),
        cmocka_unit_test(no_bit_is_ignored),
        cmocka_unit_test(accesses_have_their_widths),
        cmocka_unit_test(reuse_follows_the_opcode),
        cmocka_unit_test(the_tally_adds_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
