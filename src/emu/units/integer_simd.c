/* Moves, integer arithmetic and logic. A negated source arrives inverted, and the op's
 * `negations` says how many ones to add for that. */
#include "emu/units/lanes.h"

static bool is_signed(const struct op *op)
{
    return type_is_signed(op->modifiers.type);
}

/* Flipping the top bit of unsigned numbers lets them be compared as signed. */
static uint32_t comparison_bias(const struct op *op)
{
    return is_signed(op) ? 0 : FLOAT_SIGN;
}

static uint32_t carry_in(const struct warp *warp, const struct op *op, struct predicate_source from)
{
    return op->modifiers.extended ? predicate(warp, from) : 0;
}

static bool has_no_carries(const struct isa_instruction *instruction)
{
    return !instruction->modifiers.extended &&
           (instruction->pu.kind == ISA_KIND_NONE || instruction->pu.index == ISA_PT) &&
           (instruction->pv.kind == ISA_KIND_NONE || instruction->pv.index == ISA_PT);
}

static HANDLER(move)
{
    FOR_LANES(l)
        d->u[l] = b->u[l];
}

static HANDLER(select_by_predicate)
{
    uint32_t takes_a = predicate(warp, op->pp);
    FOR_LANES(l)
        d->u[l] = choose_bits(lane_mask(takes_a, l), a->u[l], b->u[l]);
}

static HANDLER(add)
{
    uint32_t ones = op->negations;
    FOR_LANES(l)
        d->u[l] = a->u[l] + b->u[l] + c->u[l] + ones;
}

static HANDLER(add_with_carries)
{
    uint32_t first = carry_in(warp, op, op->pp), second = carry_in(warp, op, op->pq);
    uint32_t ones = op->negations;
    union row one_carry, two_carries;
    FOR_LANES(l) {
        uint32_t x = a->u[l], y = b->u[l], z = c->u[l];
        uint32_t sum = x + y + z + ones - lane_mask(first, l) - lane_mask(second, l);
        int32_t carries = mask_if(x + y < x) + mask_if(x + y + z < z) + mask_if(sum < x + y + z);
        one_carry.i[l] = carries;
        two_carries.i[l] = carries + 1;
        d->u[l] = sum;
    }
    set_predicate(warp, op->pu, lanes_of(&one_carry));
    set_predicate(warp, op->pv, lanes_of(&two_carries));
}

static HANDLER(multiply_add)
{
    uint32_t carry = carry_in(warp, op, op->pp), ones = op->negations;
    FOR_LANES(l)
        d->u[l] = a->u[l] * b->u[l] + c->u[l] + ones - lane_mask(carry, l);
}

static void multiply_unsigned(union row product[2], const union row *a, const union row *b)
{
#ifdef SIMD_AVX2
    for (int l = 0; l < WARP_LANES; l += 8) {
        __m256i x = *(const __m256i *)&a->u[l], y = *(const __m256i *)&b->u[l];
        __m256i even = _mm256_mul_epu32(x, y);
        __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(x, 32), _mm256_srli_epi64(y, 32));
        *(__m256i *)&product[0].u[l] =
            _mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), ODD_ELEMENTS);
        *(__m256i *)&product[1].u[l] =
            _mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, ODD_ELEMENTS);
    }
#else
    FOR_LANES(l)
        set_pair(product, l, (uint64_t)a->u[l] * b->u[l]);
#endif
}

TEMPLATE void multiply_add_long(struct warp *warp, const struct op *op, union row *low,
                                union row *high, const union row *a, const union row *b,
                                const union row *c)
{
    uint32_t carry = carry_in(warp, op, op->pp), ones = op->negations;
    uint32_t signs = mask_if(is_signed(op));
    union row product[2], carried;
    multiply_unsigned(product, a, b);
    FOR_LANES(l) {
        uint32_t x = a->u[l], y = b->u[l], bottom = product[0].u[l];
        uint32_t top = product[1].u[l] - (signs & ((y & (a->i[l] >> 31)) + (x & (b->i[l] >> 31))));
        uint32_t partial = bottom + c[0].u[l], sum = partial + ones - lane_mask(carry, l);
        uint32_t upper = top + c[1].u[l];
        uint32_t total = upper - mask_if(partial < bottom) - mask_if(sum < partial);
        carried.u[l] = mask_if(upper < top) | mask_if(total < upper);
        low->u[l] = sum;
        high->u[l] = total;
    }
    if (op->pu != PREDICATE_DISCARD)
        set_predicate(warp, op->pu, lanes_of(&carried));
}

static HANDLER(multiply_add_wide)
{
    multiply_add_long(warp, op, d, d + 1, a, b, c);
}

static HANDLER(multiply_add_high)
{
    union row low;
    multiply_add_long(warp, op, &low, d, a, b, c);
}

static HANDLER(absolute)
{
    FOR_LANES(l)
        d->u[l] = b->i[l] < 0 ? 0U - b->u[l] : b->u[l];
}

static HANDLER(least_or_greatest)
{
    uint32_t wants_least = predicate(warp, op->pp), bias = comparison_bias(op);
    FOR_LANES(l) {
        uint32_t a_is_greater = mask_if((int32_t)(a->u[l] ^ bias) > (int32_t)(b->u[l] ^ bias));
        d->u[l] = choose_bits(a_is_greater ^ lane_mask(wants_least, l), a->u[l], b->u[l]);
    }
}

static HANDLER(compare)
{
    uint32_t bias = comparison_bias(op);
    union row less, equal;
    FOR_LANES(l) {
        less.u[l] = mask_if((int32_t)(a->u[l] ^ bias) < (int32_t)(b->u[l] ^ bias));
        equal.u[l] = mask_if(a->u[l] == b->u[l]);
    }
    struct ordering order = {lanes_of(&less), lanes_of(&equal)};
    order.greater = ~(order.less | order.equal);
    uint32_t passed = lanes_passing(order, op->modifiers.compare);
    if (op->modifiers.extended)
        passed = choose_bits(order.equal, predicate(warp, op->pq), passed);
    set_compared(warp, op, passed);
}

/* Bit 4a + 2b + c of the table is the result. */
TEMPLATE uint32_t by_table(unsigned table, uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t by_c[4];
    for (int i = 0; i < 4; i++)
        by_c[i] = choose_bits(c, mask_if(table >> 2 * i & 2), mask_if(table >> 2 * i & 1));
    return choose_bits(a, choose_bits(b, by_c[3], by_c[2]), choose_bits(b, by_c[1], by_c[0]));
}

static HANDLER(logic)
{
    unsigned table = op->modifiers.table;
    FOR_LANES(l)
        d->u[l] = by_table(table, a->u[l], b->u[l], c->u[l]);
    if (op->pu == PREDICATE_DISCARD)
        return;
    union row nonzero;
    FOR_LANES(l)
        nonzero.u[l] = mask_if(d->u[l] != 0);
    set_predicate(warp, op->pu, lanes_of(&nonzero) | predicate(warp, op->pp));
}

static HANDLER(predicate_logic)
{
    uint32_t p = predicate(warp, op->pp), q = predicate(warp, op->pq), r = predicate(warp, op->pr);
    set_predicate(warp, op->pu, by_table(op->modifiers.table, p, q, r));
    set_predicate(warp, op->pv, by_table(op->modifiers.second_table, p, q, r));
}

/* Bits `count` to `count + 31` of high:low, for a count below 32. */
static uint32_t funnel_right(uint32_t low, uint32_t high, uint32_t count)
{
    return low >> count | high << 1 << (31 - count);
}

/* Any shift of a pair picks 32 bits from the words: zero, zero, low, high, sign, sign. */
static HANDLER(funnel_shift)
{
    const struct isa_modifiers *modifiers = &op->modifiers;
    uint32_t width = type_bits(modifiers->type), signs = mask_if(is_signed(op));
    uint32_t wrap = modifiers->wrap ? width - 1 : UINT32_MAX, leftward = mask_if(modifiers->left);
    int32_t start = modifiers->high ? 32 : 0;
    FOR_LANES(l) {
        uint32_t count = (b->u[l] & wrap) < width ? b->u[l] & wrap : width;
        int32_t from = start + ((count ^ leftward) - leftward), word = from >> 5;
        uint32_t low = a->u[l], high = c->u[l], sign = signs & (c->i[l] >> 31);
        uint32_t first =
            (low & mask_if(word == 0)) | (high & mask_if(word == 1)) | (sign & mask_if(word > 1));
        uint32_t second =
            (low & mask_if(word == -1)) | (high & mask_if(word == 0)) | (sign & mask_if(word > 0));
        d->u[l] = funnel_right(first, second, from & 31);
    }
}

/* A negated a means the negation of the shifted value, so its inversion is undone and redone. */
static HANDLER(shift_add)
{
    const struct isa_modifiers *modifiers = &op->modifiers;
    uint32_t shift = modifiers->shift, inverted = op->adjustments[0].flip;
    uint32_t carry = carry_in(warp, op, op->pp), ones = op->negations;
    uint32_t is_high = mask_if(modifiers->high), extends = mask_if(modifiers->sign_extend);
    union row carried;
    FOR_LANES(l) {
        uint32_t low = a->u[l] ^ inverted, high = choose_bits(extends, (int32_t)low >> 31, c->u[l]);
        uint32_t shifted =
            choose_bits(is_high, high << shift | low >> 1 >> (31 - shift), low << shift);
        uint32_t partial = (shifted ^ inverted) + b->u[l],
                 sum = partial + ones - lane_mask(carry, l);
        carried.u[l] = mask_if(partial < b->u[l]) | mask_if(sum < partial);
        d->u[l] = sum;
    }
    if (op->pu != PREDICATE_DISCARD)
        set_predicate(warp, op->pu, lanes_of(&carried));
}

/* A nibble of the selector picks one of the eight bytes, and its top bit spreads that byte's sign.
 */
static HANDLER(permute)
{
    FOR_LANES(l) {
        uint32_t result = 0;
        for (int place = 0; place < WORD_BYTES; place++) {
            uint32_t nibble = b->u[l] >> 4 * place;
            uint32_t word = choose_bits(mask_if(nibble & 4), c->u[l], a->u[l]);
            int32_t on_top = word << (24 - 8 * (nibble & 3));
            result |= choose_bits(mask_if(nibble & 8), on_top >> 31, on_top) >> 24 << 8 * place;
        }
        d->u[l] = result;
    }
}

#ifdef SIMD_AVX2
/* The usual case, as two byte shuffles whose controls pick nothing where the top bit is set. */
static HANDLER(permute_by_constant)
{
    uint32_t from_a = 0, from_c = 0;
    for (int place = 0; place < WORD_BYTES; place++) {
        uint32_t nibble = b->u[0] >> 4 * place;
        from_a |= (nibble & 4 ? 0x80 : nibble & 3) << 8 * place;
        from_c |= (nibble & 4 ? nibble & 3 : 0x80) << 8 * place;
    }
    const __m256i words = _mm256_set_epi64x(0x0c0c0c0c08080808, 0x0404040400000000,
                                            0x0c0c0c0c08080808, 0x0404040400000000);
    __m256i pick_a = _mm256_set1_epi32(from_a) | words, pick_c = _mm256_set1_epi32(from_c) | words;
    for (int l = 0; l < WARP_LANES; l += 8)
        *(__m256i *)&d->u[l] = _mm256_shuffle_epi8(*(const __m256i *)&a->u[l], pick_a) |
                               _mm256_shuffle_epi8(*(const __m256i *)&c->u[l], pick_c);
}

static bool only_moves_bytes(const struct isa_instruction *instruction)
{
    return instruction->modifiers.mode == ISA_MODE_DEFAULT &&
           instruction->b.kind == ISA_KIND_IMMEDIATE && !(instruction->b.value & 0x8888);
}
#endif

/* Each mode is four selectors, of which b's low bits choose one. */
static HANDLER(permute_by_mode)
{
    static const uint16_t selectors[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, /* forward extract */
        {0x5670, 0x6701, 0x7012, 0x0123}, /* backward extract */
        {0x0000, 0x1111, 0x2222, 0x3333}, /* replicate a byte */
        {0x3210, 0x3211, 0x3222, 0x3333}, /* clamp the left edge */
        {0x0000, 0x1110, 0x2210, 0x3210}, /* clamp the right edge */
        {0x1010, 0x3232, 0x1010, 0x3232}, /* replicate a half */
    };
    union row selector;
    for (int l = 0; l < WARP_LANES; l++)
        selector.u[l] = selectors[op->modifiers.mode - ISA_MODE_PERMUTE_F4E][b->u[l] & 3];
    permute(warp, op, d, a, &selector, c);
}

static bool has_mode(const struct isa_instruction *instruction)
{
    return instruction->modifiers.mode != ISA_MODE_DEFAULT;
}

const struct unit VARIANT(integer_units)[] = {
    {ISA_MOV, move},
    {ISA_SEL, select_by_predicate},
    {ISA_IADD3, add, .fits = has_no_carries},
    {ISA_IADD3, add_with_carries},
    {ISA_IMAD, multiply_add},
    {ISA_IMAD_WIDE, multiply_add_wide},
    {ISA_IMAD_HI, multiply_add_high},
    {ISA_IABS, absolute},
    {ISA_IMNMX, least_or_greatest},
    {ISA_ISETP, compare},
    {ISA_LOP3, logic},
    {ISA_PLOP3, predicate_logic},
    {ISA_SHF, funnel_shift},
    {ISA_LEA, shift_add},
#ifdef SIMD_AVX2
    {ISA_PRMT, permute_by_constant, .fits = only_moves_bytes},
#endif
    {ISA_PRMT, permute_by_mode, .fits = has_mode},
    {ISA_PRMT, permute},
    {0},
};
