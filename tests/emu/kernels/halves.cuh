// Halves and bfloats. Where both sides call one function, the host's is the toolkit's own.
#include "harness.cuh"

#ifndef __CUDACC__
// The nearest value of the type, by one rounding. A long double holds a fused sum of halves.
template <class T> T nearest(long double value)
{
    int precision = std::is_same_v<T, __half> ? 11 : 8, lowest = std::is_same_v<T, __half> ? -24 : -133;
    int unit = std::isfinite(value) && value != 0 ? std::max(std::ilogb(value) + 1 - precision, lowest) : 0;
    return T(float(std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit)));
}

// Rounding the sum to odd keeps a far smaller addend from being lost.
template <class T> T fused(T x, T y, T z)
{
    volatile long double product = (long double)float(x) * float(y), sum = product + float(z);
    volatile long double taken = sum - product, error = (product - (sum - taken)) + (float(z) - taken);
    return nearest<T>(error > 0 || error < 0 ? std::nextafter(sum, error * INFINITY) : sum);
}
#endif

#define HALF_TYPE(name, T, T2, pair, to_pair)                                                      \
    SAME(name##_from_float, T, float, __float2##name##_rn(x))                                      \
    SAME(name##_from_float_rz, T, float, __float2##name##_rz(x))                                   \
    SAME(name##_from_float_ru, T, float, __float2##name##_ru(x))                                   \
    SAME(name##_from_float_rd, T, float, __float2##name##_rd(x))                                   \
    SAME(name##_from_double, T, double, __double2##name(x))                                        \
    SAME(name##_from_int, T, int, __int2##name##_rn(x))                                            \
    SAME(name##_from_floats, T, float, z < 0 ? to_pair(x, y).x : to_pair(x, y).y)                  \
    SAME(name##_to_float, float, T, __high2float(pair(x, y)) - __low2float(pair(z, y)))            \
    SAME(name##_to_int, int, T, __##name##2int_rz(x))                                              \
    SAME(name##_sum, T, T, __hsub(x, __habs(y)))                                                   \
    SAME(name##_product, T, T, __hmul2(pair(x, y), pair(z, z)).y)                                  \
    SAME(name##_swapped, T, T, __hadd2(__lowhigh2highlow(pair(x, y)), __hneg2(pair(z, x))).x)      \
    SAME(name##_extremes, T, T, __hmax2(__hmin2(pair(x, y), pair(z, x)), pair(y, z)).y)            \
    SAME(name##_extreme_or_nan, T, T, __hmax_nan(x, __habs(y) + T(1.f)))                                            \
    SAME(name##_compare, u32, T,                                                                   \
         __hlt(x, y) + 2 * __hgeu(x, z) + 4 * __hble2(pair(x, y), pair(z, z)) + 8 * __hisnan(y))   \
    SAME(name##_compare_to_one, T, T, __hgt2(pair(x, y), pair(z, x)).y)                            \
    SAME(name##_compare_to_mask, u32, T, __hne2_mask(pair(x, y), pair(z, x)))                      \
    EQUAL(name##_fused, T, T, __hfma2(pair(z, x), pair(z, y), pair(x, z)).y, fused(x, y, z))       \
    EQUAL(name##_fused_relu, T, T, __hfma_relu(x, y, z), float(fused(x, y, z)) <= 0 ? T(0.f) : fused(x, y, z)) \
    EQUAL(name##_floor, T, T, hfloor(x), T(std::floor(float(x))))                                  \
    CLOSE(name##_exp, T, T, 0.01, float(x) > -9 ? hexp(x) : T(0.f), T(float(x) > -9 ? std::exp(float(x)) : 0)) \
    CLOSE(name##_root, T, T, 0.01, hsqrt(x), T(std::sqrt(float(x))))

HALF_TYPE(half, __half, __half2, __halves2half2, __floats2half2_rn)
HALF_TYPE(bfloat16, bf16, __nv_bfloat162, __halves2bfloat162, __floats2bfloat162_rn)

SAME(half_saturated, __half, __half, __hadd_sat(x, y))
CLOSE(half_quotient, __half, __half, 0.001, __hdiv(x, y), __half(float(x) / float(y)))
CLOSE(half_tanh, __half, __half, 0.001, htanh_approx(x), __half(std::tanh(float(x))))
EQUAL(half_pack_relu, u32, float, PTX(u32, "r", "f", "cvt.rz.relu.f16x2.f32 %0, %1, %2"),
      u32(bits_as<u16>(__float2half_rz(x <= 0 ? 0 : x))) << 16 | bits_as<u16>(__float2half_rz(y <= 0 ? 0 : y)))
