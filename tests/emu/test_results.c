/* Known answers of the instructions that our kernels seldom use, for both builds of the executor.
 * oracle_kernels.c judges many more, but needs nvcc. */
#include "emu/sass.h"

#include <inttypes.h>
#include <string.h>

enum {
    A = SASS_FREE, /* pairs of registers */
    B = A + 2,
    C = B + 2,
    D = C + 2,
    RESULT_OFFSET = 8 /* in the data, after the place of an atomic, which starts as `a` */
};

struct answer {
    struct sass_line line;
    uint64_t wanted; /* in d, or in P0, or at an atomic's place */
    uint64_t a, b, c;
};

/* clang-format off */
#define UNARY(opcode, ...) {SASS(opcode, .d = R(D), .b = R(B), __VA_ARGS__)}
#define BINARY(opcode, ...) UNARY(opcode, .a = R(A), __VA_ARGS__)
#define TERNARY(opcode, ...) BINARY(opcode, .c = R(C), __VA_ARGS__)
#define TEST(opcode, how, ...) {SASS(opcode, .pu = P(0), .a = R(A), .b = R(B), \
                                     .modifiers = {.compare = ISA_COMPARE_##how, __VA_ARGS__})}
#define ATOMIC(how, kind, ...) UNARY(ATOMG, .a = isa_address(SASS_POINTER, 0), \
    .descriptor = UR(SASS_DESCRIPTOR), .modifiers = {.mode = ISA_MODE_##how, OF(kind)}, __VA_ARGS__)
#define CONVERT(opcode, to, from, ...) UNARY(opcode, .modifiers = {OF(to), FROM(from), __VA_ARGS__})
#define OF(kind) .type = ISA_TYPE_##kind
#define FROM(kind) .source_type = ISA_TYPE_##kind
/* clang-format on */

/* Bits of doubles, and of pairs of f16, the high one first. */
#define ONE 0x3ff0000000000000
#define TWO 0x4000000000000000
#define THREE 0x4008000000000000
#define TINY 0x3c30000000000000 /* 2^-60 */
#define NOT_A_NUMBER 0x7ff8000000000000
#define ONE_TWO 0x3c004000
#define THREE_HALF 0x42003800

static uint64_t result_of(const struct answer *answer)
{
    const struct isa_instruction *instruction = &answer->line.instruction;
    const uint64_t values[] = {answer->a, answer->b, answer->c, 0};
    struct sass_line lines[2 * COUNT_OF(values) + 3];
    size_t count = 0;
    for (; count < 2 * COUNT_OF(values); count++) {
        uint32_t word = (uint32_t)(values[count / 2] >> 32 * (count % 2));
        lines[count] = (struct sass_line){SASS(MOV, .d = R(A + count), .b = IMM(word))};
    }
    lines[count++] = answer->line;
    if (instruction->d.kind == ISA_KIND_NONE)
        lines[count++] =
            (struct sass_line){SASS(SEL, .d = R(D), .a = R(D), .b = IMM(1), .pp = NOT_P(0))};
    lines[count++] = (struct sass_line){
        SASS(STG, .modifiers.type = ISA_TYPE_U64, GLOBAL(RESULT_OFFSET), .b = R(D))};

    uint32_t data[SASS_DATA_WORDS] = {0};
    uint64_t stored[2];
    memcpy(data, &answer->a, sizeof answer->a);
    assert_driver(sass_run(&(struct sass_kernel){lines, count, .threads = 1}, data));
    memcpy(stored, data, sizeof stored);
    if (instruction->opcode != ISA_ATOMG)
        return stored[1];
    assert_int_equal(stored[1], answer->a);
    return stored[0];
}

static void check(const struct answer *answers, size_t count)
{
    for (int portable = 0; portable < 2; portable++) {
        sm86emu_set(SM86EMU_PORTABLE, portable);
        for (size_t at = 0; at < count; at++) {
            uint64_t got = result_of(&answers[at]);
            if (got != answers[at].wanted)
                fail_msg("row %zu gave %#" PRIx64 ", not %#" PRIx64, at, got, answers[at].wanted);
        }
    }
}

static void bits_and_bytes(void **state)
{
    (void)state;
    const struct answer answers[] = {
        {BINARY(SGXT, .modifiers = {OF(S32)}), 0xffffff80, 0x1280, 8},
        {BINARY(SGXT, .modifiers = {OF(U32)}), 0x80, 0x1280, 8},
        {BINARY(SGXT, .modifiers = {OF(S32)}), 0x80000001, 0x80000001, 40},
        {BINARY(BMSK), 0x70, 4, 3},
        {BINARY(BMSK), 0xc0000000, 30, 5},
        {BINARY(BMSK, .modifiers.wrap = true), 0x6, 33, 34},
        {UNARY(POPC), 5, .b = 0x80000f00},
        {UNARY(FLO, .modifiers = {OF(U32)}), 8, .b = 0x123},
        {UNARY(FLO, .modifiers = {OF(U32), .shift_amount = true}), 23, .b = 0x123},
        {UNARY(FLO, .modifiers = {OF(S32)}), 3, .b = 0xfffffff0},
        {UNARY(FLO, .modifiers = {OF(U32)}), 0xffffffff, .b = 0},
        {UNARY(BREV), 0x1e6a2c48, .b = 0x12345678},
        {TERNARY(VABSDIFF, .modifiers = {OF(S32)}), 105, 0xfffffffe, 3, 100},
        {TERNARY(VABSDIFF4, .modifiers = {OF(U8)}), 0x03010103, 0x01020304, 0x04030201},
        {TERNARY(VABSDIFF4, .modifiers = {OF(U8), .accumulate = true}), 18, 0x01020304, 0x04030201,
         10},
        {TERNARY(IDP, .modifiers = {.mode = ISA_MODE_DOT_4, OF(S8), FROM(U8)}), 112, 0xff020304,
         0x04030201, 100},
        {TERNARY(IDP, .modifiers = {.mode = ISA_MODE_DOT_2_HIGH, OF(S16), FROM(S8)}), 11,
         0xffff0005, 0x04030201},
    };
    check(answers, COUNT_OF(answers));
}

static void doubles(void **state)
{
    (void)state;
    const struct answer answers[] = {
        {BINARY(DADD), THREE, ONE, TWO},
        {BINARY(DADD), ONE, ONE, TINY},
        {BINARY(DADD, .modifiers.rounding = ISA_ROUND_UP), ONE + 1, ONE, TINY},
        {BINARY(DMUL), 0x4018000000000000, TWO, THREE},
        {TERNARY(DFMA), 0x401c000000000000, TWO, THREE, ONE},
        {TEST(DSETP, LT), 1, ONE, TWO},
        {TEST(DSETP, LT), 0, TWO, TWO},
        {TEST(DSETP, GE), 0, NOT_A_NUMBER, TWO},
        {TEST(DSETP, MIN), 1, TWO, NOT_A_NUMBER},
        {TEST(DSETP, MAX), 0, ONE, TWO},
        {UNARY(MUFU, .modifiers.mode = ISA_MODE_RCP64H), 0x3fe00000, .b = TWO >> 32},
        {CONVERT(F2F, F64, F32), THREE, .b = 0x40400000},
        {CONVERT(F2F, F32, F64, .rounding = ISA_ROUND_UP), 0x3f800001, .b = ONE + 1},
        {CONVERT(I2F, F64, S32), 0xc008000000000000, .b = 0xfffffffd},
        {CONVERT(I2F, F32, U64), 0x53800000, .b = 0x10000000000},
        {CONVERT(F2I, S64, F64), (uint64_t)-2, .b = 0xc004000000000000},
        {CONVERT(F2I, U32, F64), 0, .b = 0xc004000000000000},
    };
    check(answers, COUNT_OF(answers));
}

static void pairs_of_halves(void **state)
{
    (void)state;
    const struct answer answers[] = {
        {BINARY(HADD2, .modifiers = {OF(F16)}), 0x44004100, ONE_TWO, THREE_HALF},
        {BINARY(HADD2, .modifiers = {OF(F16), .saturate = true}), 0x3c000000, 0x3c00c000,
         THREE_HALF},
        {BINARY(HADD2, .modifiers = {OF(F16), .ftz = true}), 0, 0x00010001, 0x00010001},
        {BINARY(HMUL2, .modifiers = {OF(F16)}), 0x42003c00, ONE_TWO, THREE_HALF},
        {TERNARY(HFMA2, .modifiers = {OF(F16)}), 0x44004200, ONE_TWO, THREE_HALF, ONE_TWO},
        {TERNARY(HFMA2, .modifiers = {OF(F16), .relu = true}), 0x44000000, ONE_TWO, THREE_HALF,
         0x3c00c000},
        {TERNARY(HFMA2, .modifiers = {OF(BF16)}), 0x40e04000, 0x40003f80, 0x40403f80, 0x3f803f80},
        {BINARY(HMNMX2, .modifiers = {OF(F16)}, .pp = P(ISA_PT)), 0x3c003800, ONE_TWO, THREE_HALF},
        {BINARY(HMNMX2, .modifiers = {OF(F16)}, .pp = NOT_P(ISA_PT)), 0x42004000, ONE_TWO,
         THREE_HALF},
        {TEST(HSETP2, GT, OF(F16)), 1, ONE_TWO, THREE_HALF},
        {TEST(HSETP2, GT, OF(F16), .both_halves = true), 0, ONE_TWO, THREE_HALF},
        {BINARY(HSET2, .modifiers = {OF(F16), .compare = ISA_COMPARE_LT}), 0xffff0000, ONE_TWO,
         THREE_HALF},
        {BINARY(HSET2, .modifiers = {OF(F16), .compare = ISA_COMPARE_GT, .boolean_float = true}),
         0x3c00, ONE_TWO, THREE_HALF},
    };
    check(answers, COUNT_OF(answers));
}

static void atomics(void **state)
{
    (void)state;
    const struct answer answers[] = {
        {ATOMIC(ADD, U64), 0x100000000, 0xffffffff, 1},
        {ATOMIC(ADD, F64), THREE, ONE, TWO},
        {ATOMIC(ADD, F16X2), 0x44004100, ONE_TWO, THREE_HALF},
        {ATOMIC(MIN, S32), 0xffffffff, 3, 0xffffffff},
        {ATOMIC(MIN, U32), 3, 3, 0xffffffff},
        {ATOMIC(MAX, S32), 3, 0xffffffff, 3},
        {ATOMIC(INC, U32), 4, 3, 5},
        {ATOMIC(INC, U32), 0, 5, 5},
        {ATOMIC(DEC, U32), 2, 3, 5},
        {ATOMIC(DEC, U32), 5, 0, 5},
        {ATOMIC(AND, U32), 0x8, 0xc, 0xa},
        {ATOMIC(OR, U32), 0xe, 0xc, 0xa},
        {ATOMIC(XOR, U32), 0x6, 0xc, 0xa},
        {ATOMIC(EXCHANGE, U64), TWO, ONE, TWO},
    };
    check(answers, COUNT_OF(answers));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_and_bytes),
        cmocka_unit_test(doubles),
        cmocka_unit_test(pairs_of_halves),
        cmocka_unit_test(atomics),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
