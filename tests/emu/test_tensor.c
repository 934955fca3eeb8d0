/* HMMA's sums against a reference in integers, for both builds of the executor. */
#include "emu/sass.h"

#include "base/numbers.h"

#include <math.h>

enum {
    A = 0, /* rows of 32 words in the data; D takes C's place */
    B = 4,
    C = 6,
    ROWS = 10
};

struct format {
    enum isa_type type;
    int exponent_bits, fraction_bits, element_bits;
};

static const struct format F32 = {ISA_TYPE_F32, 8, 23, 32};
static const struct format FORMATS[] = {
    {ISA_TYPE_BF16, 8, 7, 16}, {ISA_TYPE_F16, 5, 10, 16}, {ISA_TYPE_TF32, 8, 10, 32}};

/* significand * 2^(exponent - point) */
struct term {
    int64_t significand;
    int exponent, point;
};

static struct term take_apart(uint32_t bits, struct format format)
{
    bits >>= format.element_bits - 1 - format.exponent_bits - format.fraction_bits;
    int field = bits >> format.fraction_bits & ((1 << format.exponent_bits) - 1);
    int64_t size = (bits & ((1 << format.fraction_bits) - 1)) | (field != 0)
                                                                    << format.fraction_bits;
    bool is_negative = bits >> (format.fraction_bits + format.exponent_bits) & 1;
    return (struct term){is_negative ? -size : size,
                         (field ? field : 1) + 1 - (1 << (format.exponent_bits - 1)),
                         format.fraction_bits};
}

static uint32_t sum_terms(const struct term *terms, int count)
{
    int top = -1000;
    for (int i = 0; i < count; i++)
        if (terms[i].significand && terms[i].exponent > top)
            top = terms[i].exponent;
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        int drop = top - terms[i].exponent;
        if (terms[i].significand && drop < 40)
            total += terms[i].significand * (1 << (24 - terms[i].point)) / (INT64_C(1) << drop);
    }
    int unit = top - 24;
    while (total && (total >= 1 << 24 || total <= -(1 << 24) || unit < -149)) {
        total /= 2;
        unit++;
    }
    return f32_bits(ldexpf((float)total, unit));
}

/* Element k of A's row or of B's column, by the PTX manual's figures. */
static struct term factor(const uint32_t *data, bool of_a, int line, int k, struct format format)
{
    int per_word = 32 / format.element_bits, per_register = 4 * per_word;
    int row = of_a ? A + line / 8 + 2 * (k / per_register) : B + k / per_register;
    uint32_t word = data[32 * row + 4 * (line % 8) + k % per_register / per_word];
    return take_apart(per_word == 1 ? word : word >> 16 * (k % 2) & UINT16_MAX, format);
}

static uint32_t *sum_at(uint32_t *data, int m, int n)
{
    return &data[32 * (C + 2 * (m / 8) + n % 2) + 4 * (m % 8) + n / 2];
}

static uint32_t reference(uint32_t *data, int m, int n, struct format format)
{
    int block = 128 / format.element_bits;
    uint32_t sum = *sum_at(data, m, n);
    for (int first = 0; first < 2 * block; first += block) {
        struct term terms[9] = {take_apart(sum, F32)};
        for (int k = 0; k < block; k++) {
            struct term x = factor(data, true, m, first + k, format);
            struct term y = factor(data, false, n, first + k, format);
            terms[1 + k] =
                (struct term){x.significand * y.significand, x.exponent + y.exponent, 2 * x.point};
        }
        sum = sum_terms(terms, 1 + block);
    }
    return sum;
}

static void multiply(uint32_t data[SASS_DATA_WORDS], struct format format)
{
    struct sass_line lines[ROWS + 6] = {0};
    for (int row = 0; row < ROWS; row++)
        lines[row] =
            (struct sass_line){SASS(LDG, .d = R(8 + row + 2 * (row >= C)), GLOBAL(128 * row))};
    enum isa_shape shape = format.element_bits == 16 ? ISA_SHAPE_16X8X16 : ISA_SHAPE_16X8X8;
    lines[ROWS] = (struct sass_line){
        SASS(HMMA, .modifiers = {.shape = shape, .type = ISA_TYPE_F32, .source_type = format.type},
             .d = R(16), .a = R(8), .b = R(12), .c = R(16))};
    lines[ROWS + 1] = (struct sass_line){{ISA_NOP}};
    for (int i = 0; i < 4; i++)
        lines[ROWS + 2 + i] = (struct sass_line){SASS(STG, GLOBAL(128 * (C + i)), .b = R(16 + i))};
    assert_driver(sass_run(SASS_KERNEL(lines), data));
}

/* A finite number near 2^scale, or now and then zero. */
static uint32_t random_element(uint64_t *seed, struct format format, int scale, int zeros)
{
    int bias = (1 << (format.exponent_bits - 1)) - 1;
    int fraction_bits = format.element_bits - 1 - format.exponent_bits;
    int64_t field = max_i64(0, min_i64(2 * bias, bias + scale + random_between(seed, -6, 6)));
    if (random_between(seed, 0, 9) < zeros)
        return 0;
    return random_between(seed, 0, 1) << (format.element_bits - 1) | field << fraction_bits |
           random_between(seed, 0, (1 << fraction_bits) - 1);
}

static void sums_are_aligned_and_truncated(void **state)
{
    (void)state;
    static const int scales[][2] = {{0, 0},     {-12, -12}, {-55, -55},
                                    {-125, 90}, {-70, -70}, {55, 52}};
    uint64_t seed = 9;
    for (int round = 0; round < 360; round++) {
        struct format format = FORMATS[round % 3];
        const int *scale = scales[round / 3 % COUNT_OF(scales)];
        int zeros = (int)random_between(&seed, 0, 3) * 3;
        uint32_t data[SASS_DATA_WORDS] = {0}, wanted[16][8];
        for (int i = 0; i < 32 * C; i++)
            for (int at = 0; at < 32; at += format.element_bits)
                data[i] |= random_element(&seed, format, scale[i >= 32 * B], zeros) << at;
        for (int i = 32 * C; i < 32 * ROWS; i++)
            data[i] = random_element(&seed, F32, scale[0] + scale[1], zeros);
        for (int i = 0; i < 128; i++)
            wanted[i / 8][i % 8] = reference(data, i / 8, i % 8, format);
        sm86emu_set(SM86EMU_PORTABLE, round / 18 % 2);
        multiply(data, format);
        for (int i = 0; i < 128; i++)
            assert_true(f32_from_bits(*sum_at(data, i / 8, i % 8)) ==
                        f32_from_bits(wanted[i / 8][i % 8]));
    }
}

static void infinities_spread_only_along_their_row(void **state)
{
    (void)state;
    for (int portable = 1; portable >= 0; portable--) {
        uint32_t data[SASS_DATA_WORDS] = {[32 * A] = bf16_from_f32(INFINITY),
                                          [32 * B] = bf16_from_f32(-2)};
        sm86emu_set(SM86EMU_PORTABLE, portable);
        multiply(data, FORMATS[0]);
        assert_int_equal(*sum_at(data, 0, 0), f32_bits(-INFINITY));
        assert_true(isnan(f32_from_bits(*sum_at(data, 0, 1))));
        assert_int_equal(*sum_at(data, 1, 0), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_aligned_and_truncated),
        cmocka_unit_test(infinities_spread_only_along_their_row),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
