// Floats and doubles: roundings, division, conversions, and the maths library.
#include "harness.cuh"

#define EACH_ROUNDING(name, Out, In, function, operands, host)                                     \
    EQUAL(name##_rn, Out, In, function##_rn operands, ROUNDED(FE_TONEAREST, host))                 \
    EQUAL(name##_rz, Out, In, function##_rz operands, ROUNDED(FE_TOWARDZERO, host))                \
    EQUAL(name##_ru, Out, In, function##_ru operands, ROUNDED(FE_UPWARD, host))                    \
    EQUAL(name##_rd, Out, In, function##_rd operands, ROUNDED(FE_DOWNWARD, host))

EACH_ROUNDING(add, float, float, __fadd, (x, -fabsf(y)), x - std::fabs(y))
EACH_ROUNDING(times, float, float, __fmul, (x, y), x *y)
EACH_ROUNDING(fused, float, float, __fmaf, (-x, y, z), std::fma(-x, y, z))
EACH_ROUNDING(quotient, float, float, __fdiv, (x, y), x / y)
EACH_ROUNDING(root, float, float, __fsqrt, (x), std::sqrt(x))
EACH_ROUNDING(reciprocal, float, float, __frcp, (x), 1 / x)
EACH_ROUNDING(double_sum, double, double, __dadd, (x, -fabs(y)), x - std::fabs(y))
EACH_ROUNDING(double_fused, double, double, __fma, (x, y, -z), std::fma(x, y, -z))
EACH_ROUNDING(double_quotient, double, double, __ddiv, (x, y), x / y)
EACH_ROUNDING(double_root, double, double, __dsqrt, (x), std::sqrt(x))
EACH_ROUNDING(from_int, float, int, __int2float, (x), float(x))
EACH_ROUNDING(from_unsigned, float, u32, __uint2float, (x), float(x))
EACH_ROUNDING(from_long, float, i64, __ll2float, (x), float(x))
EACH_ROUNDING(from_unsigned_long, double, u64, __ull2double, (x), double((long double)x))
EACH_ROUNDING(from_double, float, double, __double2float, (x), float(x))

#ifndef __CUDACC__
// As PTX has it: NaN gives zero from a float to 32 bits, and else the top bit.
template <class T, class From> T clamped(From whole)
{
    if (std::isnan(whole))
        return sizeof(T) == 4 && sizeof(From) == 4 ? 0 : T(1ull << (8 * sizeof(T) - 1));
    return T(std::clamp<long double>(whole, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

template <class T> T least(T x, T y)
{
    return x == y ? (std::signbit(x) ? x : y) : std::isnan(y) || x < y ? x : y;
}

static float flush(float x) { return std::fabs(x) < 0x1p-126f ? std::copysign(0.f, x) : x; }
#endif

EACH_ROUNDING(to_int, int, float, __float2int, (x), clamped<int>(std::nearbyint(x)))
EACH_ROUNDING(to_unsigned, u32, float, __float2uint, (x), clamped<u32>(std::nearbyint(x)))
EACH_ROUNDING(to_long, i64, float, __float2ll, (x), clamped<i64>(std::nearbyint(x)))
EQUAL(double_to_integers, u64, double, __double2int_rn(x) + __double2ull_rz(y),
      clamped<int>(std::nearbyint(x)) + clamped<u64>(std::trunc(y)))
SAME(from_narrow, float, u32, float(int8_t(x >> 8)) - float(u16(y >> 16)) - float(u8(z >> 24)) - float(short(z)))
SAME(widen, double, float, x)
SAME(double_from_int, double, int, double(x) - double(u32(y)))
SAME(whole_numbers, float, float, z < 0 ? floorf(x) - ceilf(y) : truncf(x) - rintf(y))
SAME(whole_doubles, double, double, z < 0 ? floor(x) - ceil(y) : round(x) - rint(y))
SAME(compare_floats, u32, float, (x < y) + 2 * (x >= z) + 4 * !(y > z) + 8 * (x != y && x == x) + 16 * (fabsf(x) <= -z))
SAME(compare_doubles, u32, double, (x < y) + 2 * (x >= z) + 4 * !(y > z) + 8 * (x != y && x == x) + 16 * (fabs(x) <= 2.5))
SAME(compare_to_float, float, float, x > y ? 1.f : 0.f)
SAME(select_float, float, float, x > 0 ? copysignf(y, z) : -z)
CLOSE(scale_float, float, float, 1e-9, x * y * 4, x * y * 4)
SAME(remainder_float, float, float, fabsf(y) < 0.01f ? 0 : fmodf(x, y))
EQUAL(least_float, float, float, fmaxf(fminf(x, y), z), -least(-least(x, y), -z))
EQUAL(least_double, double, double, fmax(fmin(x, y), z), -least(-least(x, y), -z))
EQUAL(least_or_nan, float, float, PTX(float, "f", "f", "min.NaN.f32 %0, %1, %2"), std::isunordered(x, y) ? NAN : least(x, y))
EQUAL(least_by_size, float, float, PTX(float, "f", "f", "min.xorsign.abs.f32 %0, %1, %2"),
      std::copysign(least(std::fabs(x), std::fabs(y)), std::signbit(x) != std::signbit(y) ? -1.f : 1.f))
EQUAL(saturate, float, float, __saturatef(x + y), x + y > 0 ? std::min(x + y, 1.f) : 0)
EQUAL(flush_to_zero, float, float, PTX(float, "f", "f", "add.ftz.f32 %0, %1, %2"), flush(flush(x) + flush(y)))
EQUAL(to_tf32, u32, float, isfinite(x) ? PTX(u32, "r", "f", "cvt.rna.tf32.f32 %0, %1") : 0,
      std::isfinite(x) ? (bits_as<u32>(x) + 0x1000) & 0xffffe000 : 0)

// The tolerances are a few ulps, as the toolkit documents them.
#define LIBRARY(name, operands)                                                                    \
    CLOSE(library_##name##f, float, float, 6e-7, name##f operands, [](double x, double y) { return name operands; }(x, y)) \
    CLOSE(library_##name, double, double, 2e-15, name operands, name operands)

LIBRARY(exp, (x))
LIBRARY(expm1, (x))
LIBRARY(log, (x))
LIBRARY(log1p, (x))
LIBRARY(tanh, (x))
LIBRARY(erf, (x))
LIBRARY(sin, (x))
LIBRARY(cos, (x))
LIBRARY(atan2, (x, y))
CLOSE(library_powf, float, float, 6e-7, powf(fabsf(x), y), std::pow(double(std::fabs(x)), double(y)))
CLOSE(library_pow, double, double, 2e-15, pow(fabs(x), y), std::pow(std::fabs(x), y))
CLOSE(inverse_root, float, float, 3e-7, rsqrtf(x), 1 / std::sqrt(double(x)))
CLOSE(double_inverse_root, double, double, 5e-16, rsqrt(x), 1 / std::sqrt(x))
CLOSE(quick_power, float, float, 2.4e-7, PTX(float, "f", "f", "ex2.approx.f32 %0, %1"), std::exp2(double(x)))
CLOSE(quick_logarithm, float, float, 2.4e-7, __log2f(x), std::log2(double(x)))
CLOSE(quick_tanh, float, float, 1e-6, PTX(float, "f", "f", "tanh.approx.f32 %0, %1"), std::tanh(double(x)))
CLOSE(quick_sines, float, float, 2e-6, fabsf(x) < 9 ? 3 + __sinf(x) + __cosf(x) : 0,
      std::fabs(x) < 9 ? 3 + std::sin(x) + std::cos(x) : 0)
