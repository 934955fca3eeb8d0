// Divergence, calls, recursion, jump tables and stacks.
#include "harness.cuh"

#ifdef __CUDACC__
#define NOT_INLINED __noinline__
#else
#define NOT_INLINED
#endif

SHARED_CODE u32 collatz(u32 x, u32 y, u32 z)
{
    u32 steps = 0;
    for (u32 outer = 0; outer < y % 5; outer++) {
        for (u32 n = (x + outer) % 1000 + 1; n != 1; steps++) {
            if (n == z % 64)
                goto done;
            if (n % 7 == 0 && ++n % 3 == 0)
                break;
            n = n & 1 ? 3 * n + 1 : n / 2;
            if (steps > 300)
                return steps ^ n;
        }
        steps += 1000;
    }
done:
    return steps * 3;
}

SHARED_CODE NOT_INLINED u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + 2 * fibonacci(n - 2); }

SHARED_CODE NOT_INLINED u32 twice(u32 x) { return 2 * x; }
SHARED_CODE NOT_INLINED u32 digits(u32 x) { return x ? 1 + digits(x / 1000) : 0; }
SHARED_CODE NOT_INLINED u32 squared(u32 x) { return x * x; }

SHARED_CODE u32 call_one(u32 x, u32 y)
{
    u32 (*const functions[])(u32) = {twice, digits, squared};
    return functions[y % 3](x) + 1;
}

SHARED_CODE u32 interpret(u32 x, u32 program)
{
    for (; program; program >>= 4) {
        switch (program & 15) {
        case 0: x = x * 3 + 1; break;
        case 1: x ^= x >> 7; break;
        case 2: x /= program | 1; break;
        case 3: x = ~x; [[fallthrough]];
        case 4: x += program; break;
        case 5: x = twice(x); break;
        case 6: x %= 1001; break;
        case 7: return x;
        case 8: x <<= 3; continue;
        case 9: x = squared(x); break;
        default: x--;
        }
        x += 5;
    }
    return x;
}

// The indices are not known when compiling, so the array lives on the stack.
template <class T> SHARED_CODE NOT_INLINED void sort(T *values, int count)
{
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && values[j] < values[j - 1]; j--) {
            T kept = values[j];
            values[j] = values[j - 1];
            values[j - 1] = kept;
        }
}

template <class T> SHARED_CODE T ranked(u64 x, u64 y)
{
    T values[19];
    for (T &value : values)
        value = T((x = x * 6364136223846793005ull + 1) >> 20);
    sort(values, 10 + y % 10);
    return values[y % 19];
}

// More flags than there are predicates, alive across a loop.
SHARED_CODE u32 many_flags(u32 x, u32 y, u32 z)
{
    for (u32 round = 0; round < z % 4; round++) {
#pragma unroll
        for (int bit = 0; bit < 14; bit++)
            if (x >> bit & 1)
                y = y * (2 * bit + 3) + round;
    }
    return y;
}

SAME(nested_loops, u32, u32, collatz(x, y, z))
SAME(recursion, u32, u32, fibonacci(x % 8))
SAME(function_pointers, u32, u32, call_one(x, y))
SAME(jump_table, u32, u32, interpret(x, y))
SAME(stack_of_bytes, int8_t, u64, ranked<int8_t>(x, y))
SAME(stack_of_longs, i64, u64, ranked<i64>(x, y))
UNIFORM(flags, u32, u32, many_flags(x, y, z))

#ifdef __CUDACC__
// The bound leaves too few registers, so some spill.
KERNEL __launch_bounds__(1024, 1) spills(float *values, int rounds)
{
    float kept[80];
#pragma unroll
    for (int i = 0; i < 80; i++)
        kept[i] = values[i * 32 + threadIdx.x];
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < 80; i++)
            kept[i] = fmaf(kept[(i + 7) % 80], 0.5f, kept[i]);
    }
#pragma unroll
    for (int i = 0; i < 80; i++)
        values[i * 32 + threadIdx.x] = kept[i];
}

// Lanes of one warp contend for the lock, so its holder must get to run.
KERNEL spin_lock(int *lock, volatile int *total)
{
    while (atomicCAS(lock, 0, 1) != 0)
        __nanosleep(10);
    __threadfence();
    *total = *total + threadIdx.x;
    __threadfence();
    atomicExch(lock, 0);
}

KERNEL indices(u32 *out)
{
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, lane, below;
    asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;" : "=r"(lane), "=r"(below));
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] += thread + 1000 * block + (lane ^ below) + gridDim.z;
}
#else
CHECK(spills)
{
    auto values = ordinary<float>(80 * 32), wanted = values;
    launch({1, 32}, {values, 3});
    for (int step = 0; step < 3 * 80 * 32; step++)
        wanted[step % 2560] = std::fma(wanted[(step + 7 * 32) % 2560], 0.5f, wanted[step % 2560]);
    for (size_t i = 0; i < values.size(); i++)
        expect(values[i], wanted[i], i);
}

CHECK(spin_lock)
{
    std::vector<int> lock(1), total(1);
    launch({3, 64}, {lock, total});
    expect(total[0], 3 * 63 * 32, 0);
}

CHECK(indices)
{
    std::vector<u32> out(24 * 105);
    launch({{2, 3, 4}, {3, 7, 5}}, {out});
    for (u32 i = 0; i < out.size(); i++)
        expect(out[i], i % 105 + 1000 * (i / 105) + (i % 105 % 32 ^ ((1u << i % 105 % 32) - 1)) + 4, i);
}
#endif
