// Integer arithmetic, logic and bit fields.
#include "harness.cuh"

SHARED_CODE u64 divisor(u64 y) { return y == 0 || y + 1 == 0 || u32(y) == 0 || u32(y) + 1 == 0 ? 7 : y; }

UNIFORM(add_three, u32, u32, x - y + z)
UNIFORM(add_three_long, u64, u64, x + y + z)
UNIFORM(subtract_long, u64, u64, -x - y + (z << 5))
UNIFORM(multiply, u32, u32, x * y - z)
UNIFORM(multiply_long, u64, u64, x * y - z)
UNIFORM(multiply_wide, u64, u32, u64(x) * y + z)
UNIFORM(multiply_wide_signed, u64, int, u64(i64(x) * y) - u64(i64(z) * 8))
UNIFORM(index_long, u64, u64, x + u64(i64(int(y))) * 16 - (u64(u32(z)) << 3))
UNIFORM(divide, u32, u32, x / u32(divisor(y)) + z % u32(divisor(y)))
UNIFORM(divide_signed, u32, int, u32(x / int(divisor(y))) + z % int(divisor(y)))
UNIFORM(divide_long, u64, u64, x / divisor(y) + z % divisor(y))
UNIFORM(divide_long_signed, u64, i64, u64(x / i64(divisor(y))) + z % i64(divisor(y)))
UNIFORM(divide_by_constants, u64, i64, u64(x / 7) + u64(y) % 1000003 + int(z) / 12 + u32(z) / 48 + int(x) % 8)
SAME(divide_short, int, short, x / short(y ? y : 3) + u16(z) % u16(y ? y : 3))
UNIFORM(logic, u32, u32, (x & ~y) ^ (z | x >> 3) ^ ((x ^ y) & 0x10 ? y : z))
UNIFORM(shift, u32, u32, (x << (y & 31)) ^ (z >> (x & 31)) ^ u32(int(y) >> (z & 31)))
UNIFORM(shift_long, u64, u64, (x << (y & 63)) ^ (z >> (x & 63)) ^ u64(i64(y) >> (z & 63)) ^ (x >> 37 | y << 43))
UNIFORM(compare, u32, u32, (x < y) + 2 * (int(x) >= int(z) && y != z) + 4 * (x <= z || int(y) > 9) + 8 * (x == y))
UNIFORM(compare_long, u32, u64, (x < y) + 2 * (i64(x) >= i64(z)) + 4 * (y != z) + 8 * (x == y) + 16 * (i64(y) > 5))
UNIFORM(extremes, u64, i64, u64(x < y ? x : y) + (u32(x) > u32(z) ? u32(x) : u32(z)) + (int(y) < int(z) ? int(y) : int(z)))
UNIFORM(narrow_parts, u32, u32, int8_t(x) + int16_t(y >> 16) * u8(z >> 8) + (int(x << 7) >> 20))
SAME(bytes_in_and_out, int8_t, int8_t, x * y + (z >> 1))
SAME(magnitude, u32, int, x < 0 ? 0u - x : x)

EQUAL(multiply_high, u32, u32, __umulhi(x, y) + __mulhi(y, z), u32(u64(x) * y >> 32) + u32(i64(int(y)) * int(z) >> 32))
EQUAL(multiply_high_long, u64, u64, __umul64hi(x, y) + __mul64hi(y, z),
      u64((unsigned __int128)x * y >> 64) + u64((__int128)i64(y) * i64(z) >> 64))
EQUAL(multiply_24, u32, u32, __umul24(x, y) + __mul24(y, z),
      (x & 0xffffff) * (y & 0xffffff) + u32(int(y << 8) >> 8) * u32(int(z << 8) >> 8))
EQUAL(average, u32, u32, __urhadd(x, y) + __hadd(int(y), int(z)), u32((u64(x) + y + 1) >> 1) + u32((i64(int(y)) + int(z)) >> 1))
EQUAL(count_bits, u32, u64, __popcll(x) + 100 * __clzll(y) + 10000 * __ffs(z) + 1000000 * __popc(~u32(z)),
      __builtin_popcountll(x) + 100 * (y ? __builtin_clzll(y) : 64) + 10000 * __builtin_ffs(z) +
          1000000 * __builtin_popcount(~u32(z)))
EQUAL(find_signed_bit, int, int, PTX(int, "r", "r", "bfind.shiftamt.s32 %0, %1"), x == 0 || x == -1 ? -1 : __builtin_clz(x < 0 ? ~x : x))
EQUAL(reverse_bits, u64, u64, __brevll(x), [&] {
    u64 result = 0;
    for (int i = 0; i < 64; i++)
        result |= (x >> i & 1) << (63 - i);
    return result;
}())
EQUAL(funnel_left, u32, u32, __funnelshift_l(x, y, z) ^ __funnelshift_lc(y, x, z),
      u32((u64(y) << 32 | x) << (z & 31) >> 32) ^ u32((u64(x) << 32 | y) << std::min(z, 32u) >> 32))
EQUAL(funnel_right, u32, u32, __funnelshift_r(x, y, z) ^ __funnelshift_rc(y, x, z),
      u32((u64(y) << 32 | x) >> (z & 31)) ^ u32((u64(x) << 32 | y) >> std::min(z, 32u)))
EQUAL(shift_clamped, int, int, PTX(int, "r", "r", "shr.s32 %0, %1, %2") ^ PTX(int, "r", "r", "shl.b32 %0, %3, %2"),
      (x >> std::min(u32(y), 31u)) ^ (u32(y) < 32 ? u32(z) << y : 0))
EQUAL(shift_long_clamped, i64, i64, PTX(i64, "l", "l", ".reg .u32 n; cvt.u32.u64 n, %2; shr.s64 %0, %1, n"),
      x >> std::min(u32(y), 63u))
EQUAL(extract_field, int, int, (y &= 15, z &= 15, PTX(int, "r", "r", "bfe.s32 %0, %1, %2, %3")),
      z & 15 ? int(u32(x) << (32 - (y & 15) - (z & 15))) >> (32 - (z & 15)) : 0)
EQUAL(insert_field, u32, u32, (z &= 31, PTX(u32, "r", "r", "bfi.b32 %0, %1, %2, 5, %3")),
      (y & ~(((1u << (z & 31)) - 1) << 5)) | (x & ((1u << (z & 31)) - 1)) << 5)
EQUAL(difference, u32, u32, __sad(x, y, z) + __usad(x, z, 0), u32(std::llabs(i64(int(x)) - int(y))) + z + u32(std::llabs(i64(x) - z)))
EQUAL(saturate_to_byte, int, int, PTX(int, "r", "r", "cvt.sat.s8.s32 %0, %1"), std::clamp(x, -128, 127))
EQUAL(pack_bytes, u32, int, PTX(u32, "r", "r", "cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3"),
      u32(z) << 16 | std::clamp(x, 0, 255) << 8 | std::clamp(y, 0, 255))
EQUAL(pack_shorts, u32, int, PTX(u32, "r", "r", "cvt.pack.sat.s16.s32 %0, %1, %2"),
      u32(std::clamp(x, -32768, 32767)) << 16 | u16(std::clamp(y, -32768, 32767)))

#define OVER_BYTES(term)                                                                           \
    [&] {                                                                                          \
        u32 sum = 0;                                                                               \
        for (int at = 0; at < 32; at += 8)                                                         \
            sum += term;                                                                           \
        return sum;                                                                                \
    }()
#define BYTE_OF_PAIR(index) u32(u8((u64(y) << 32 | x) >> 8 * ((index) & 7)))

EQUAL(permute, u32, u32, __byte_perm(x, y, z), OVER_BYTES(BYTE_OF_PAIR(z >> at / 2) << at))
EQUAL(permute_fixed, u32, u32, __byte_perm(x, y, 0x2741), OVER_BYTES(BYTE_OF_PAIR(0x2741 >> at / 2) << at))
EQUAL(permute_signs, u32, u32, PTX(u32, "r", "r", "prmt.b32 %0, %1, %2, %3"),
      OVER_BYTES((z >> at / 2 & 8 ? (BYTE_OF_PAIR(z >> at / 2) >> 7) * 255 : BYTE_OF_PAIR(z >> at / 2)) << at))
EQUAL(permute_backward, u32, u32, PTX(u32, "r", "r", "prmt.b32.b4e %0, %1, %2, %3"), OVER_BYTES(BYTE_OF_PAIR((z & 3) - at / 8) << at))
EQUAL(dot_bytes, u32, u32, __dp4a(int(x), int(y), int(z)) + __dp4a(x, z, 0u),
      z + OVER_BYTES(int8_t(x >> at) * int8_t(y >> at) + u8(x >> at) * u8(z >> at)))
EQUAL(dot_shorts, u32, int, __dp2a_hi(x, y, z), u32(z) + short(x) * int8_t(y >> 16) + (x >> 16) * (y >> 24))
EQUAL(byte_differences, u32, u32, __vabsdiffu4(x, y) ^ __vsads4(x, z),
      OVER_BYTES(u32(std::abs(u8(x >> at) - u8(y >> at))) << at) ^ OVER_BYTES(std::abs(int8_t(x >> at) - int8_t(z >> at))))
EQUAL(byte_sums, u32, u32, __vaddss4(x, y), OVER_BYTES(u32(u8(std::clamp(int8_t(x >> at) + int8_t(y >> at), -128, 127))) << at))
