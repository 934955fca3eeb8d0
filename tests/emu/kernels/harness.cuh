// Each file here is compiled twice: by nvcc, which sees the kernels, and as host C++, which sees
// their checks. The host program calls the Driver API through the toolkit's own cuda.h.
#pragma once

#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = unsigned long long;
using i64 = long long;
using bf16 = __nv_bfloat16;

constexpr int ELEMENTS = 2048;

// `device` and `host` are expressions in x, y and z. A tolerance of zero asks for the same bits.
#define SAME(name, Out, In, both) CLOSE(name, Out, In, 0, both, both)
#define EQUAL(name, Out, In, device, host) CLOSE(name, Out, In, 0, device, host)

#ifdef __CUDACC__

#define KERNEL extern "C" __global__ void
#define SHARED_CODE static __device__

#define CLOSE(name, Out, In, tolerance, device, host)                                              \
    KERNEL name(Out *out, const In *xs, const In *ys, const In *zs)                                \
    {                                                                                              \
        int i = blockIdx.x * blockDim.x + threadIdx.x;                                             \
        [[maybe_unused]] In x = xs[i], y = ys[i], z = zs[i];                                       \
        out[i] = device;                                                                           \
    }

// The same on parameters, which invites the uniform datapath.
#define UNIFORM(name, Out, In, both)                                                               \
    SAME(name, Out, In, both)                                                                      \
    KERNEL name##_uniform(Out *out, [[maybe_unused]] In x, [[maybe_unused]] In y,                  \
                          [[maybe_unused]] In z)                                                   \
    {                                                                                              \
        out[threadIdx.x] = Out(both) + threadIdx.x;                                                \
    }

// One PTX instruction on x, y and z, which are %1 to %3.
#define PTX(Out, out, in, text)                                                                    \
    [&] {                                                                                          \
        Out result;                                                                                \
        asm("{" text "; }" : "=" out(result) : in(x), in(y), in(z));                                     \
        return result;                                                                             \
    }()

#else

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <cuda.h>
#include <limits>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#define SHARED_CODE static

struct Check {
    const char *name;
    void (*run)();
    Check(const char *name, void (*run)());
};

#define CHECK(name)                                                                                \
    static void check_##name();                                                                    \
    static Check registered_##name(#name, check_##name);                                           \
    static void check_##name()

extern bool fast_math; // then inputs are tame, and floats need only be near
extern std::mt19937_64 generator;

struct Shape {
    dim3 grid, block;
    unsigned shared_bytes = 0;
};

// A vector goes to the device and comes back. Anything else is passed by value.
struct Argument {
    void *data;
    size_t bytes;
    bool is_array;
    template <class T> Argument(std::vector<T> &v) : data(v.data()), bytes(v.size() * sizeof(T)), is_array(true) {}
    template <class T> Argument(const T &value) : data((void *)&value), bytes(sizeof(T)), is_array(false) {}
};

// Runs the kernel that is named as the check is, with this suffix.
void launch(Shape shape, std::initializer_list<Argument> arguments, const char *suffix = "");

template <class To, class From> To bits_as(From from)
{
    To to{};
    memcpy((void *)&to, &from, std::min(sizeof to, sizeof from));
    return to;
}

template <class T> constexpr bool is_real = !std::is_integral_v<T>;

template <class T> std::vector<T> ordinary(size_t count, double low = -2, double high = 2)
{
    std::vector<T> values(count);
    for (T &value : values)
        value = T(std::uniform_real_distribution<double>(low, high)(generator));
    return values;
}

// Edge cases, small numbers, and any bits at all.
template <class T> std::vector<T> awkward(size_t count)
{
    static const double edges[] = {0, -0.0, 1, -1, 0.5, 2.5, -3.5, 65504, 65520, 0x1p-14, 0x1p-24, 0x1p-126,
                                   0x1p-140, 0x1p31, -0x1p31, 0x1p32, 0x1p63, 0x1p64, 0x1.fffffep127, 0x1p-1070,
                                   INFINITY, -INFINITY, NAN};
    std::vector<T> values = ordinary<T>(count, is_real<T> ? -9 : 0, is_real<T> ? 9 : 70);
    for (T &value : values) {
        u64 kind = generator() % 4, bits = generator();
        if constexpr (is_real<T>) {
            if (kind < 2 && !fast_math)
                value = kind ? bits_as<T>(bits) : T(edges[bits % std::size(edges)]);
        } else if (kind < 3) {
            u64 power = 1ull << bits % (8 * sizeof(T));
            value = kind == 2 ? bits : kind ? power - generator() % 2 : -power;
        }
    }
    return values;
}

template <class T, class Wanted> void expect(T got, Wanted wanted, size_t at, double tolerance = 0)
{
    bool is_right = bits_as<u64>(got) == bits_as<u64>(T(wanted));
    if constexpr (is_real<T>) {
        double x = double(got), y = double(wanted), least = sizeof(T) == 8 ? 1e-300 : 1e-37;
        is_right |= std::isnan(x) && std::isnan(y);
        is_right |= tolerance > 0 && std::fabs(x - y) <= tolerance * std::fabs(y) + least;
        is_right |= fast_math && std::fabs(x - y) <= 1e-4 * (std::fabs(y) + 1);
    }
    char text[128];
    if (!is_right && snprintf(text, sizeof text, "element %zu is %a (0x%llx), not %a", at, double(got),
                              bits_as<u64>(got), double(wanted)))
        throw std::runtime_error(text);
}

// For sums, whose error does not shrink with the result.
inline void expect_near(double got, double wanted, size_t at, double tolerance = 1e-5)
{
    double offset = 1 + 2 * std::fabs(wanted);
    expect(got + offset, wanted + offset, at, tolerance);
}

// The volatile copies keep the arithmetic between the two changes of mode.
#define ROUNDED(mode, expression)                                                                  \
    ([](auto p, auto q, auto r) {                                                                  \
        fesetround(mode);                                                                          \
        [[maybe_unused]] volatile auto x = p, y = q, z = r;                                        \
        volatile auto result = expression;                                                         \
        fesetround(FE_TONEAREST);                                                                  \
        return result;                                                                             \
    }(x, y, z))

#define CLOSE(name, Out, In, tolerance, device, host)                                              \
    CHECK(name)                                                                                    \
    {                                                                                              \
        auto xs = awkward<In>(ELEMENTS), ys = awkward<In>(ELEMENTS), zs = awkward<In>(ELEMENTS);   \
        std::vector<Out> out(ELEMENTS);                                                            \
        launch({ELEMENTS / 128, 128}, {out, xs, ys, zs});                                          \
        for (int i = 0; i < ELEMENTS; i++) {                                                       \
            [[maybe_unused]] In x = xs[i], y = ys[i], z = zs[i];                                   \
            expect(out[i], host, i, tolerance);                                                    \
        }                                                                                          \
    }

#define UNIFORM(name, Out, In, both)                                                               \
    SAME(name, Out, In, both)                                                                      \
    CHECK(name##_uniform)                                                                          \
    {                                                                                              \
        for (int i = 0; i < 100; i++) {                                                            \
            auto in = awkward<In>(3);                                                              \
            [[maybe_unused]] In x = in[0], y = in[1], z = in[2];                                   \
            std::vector<Out> out(2);                                                               \
            launch({1, 2}, {out, x, y, z});                                                        \
            expect(out[1], Out(both) + 1, i);                                                      \
        }                                                                                          \
    }

#endif
