// Shuffles, votes and barriers.
#include "harness.cuh"

#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#define ACROSS(name, device, host)                                                                 \
    KERNEL name(u32 *out, const u32 *in)                                                           \
    {                                                                                              \
        [[maybe_unused]] u32 i = threadIdx.x, lane = i % 32, x = in[i];                            \
        out[i] = device;                                                                           \
    }

static __device__ u32 sum_of_tile(u32 x)
{
    namespace groups = cooperative_groups;
    auto tile = groups::tiled_partition<8>(groups::this_thread_block());
    return groups::reduce(tile, x, groups::plus<u32>()) + tile.shfl(x, 3);
}

static __device__ __noinline__ u32 neighbour(u32 x) { return __shfl_xor_sync(~0u, x, 1); }

static __device__ u32 exchange_in_pairs(u32 x)
{
    __shared__ u32 slots[128];
    slots[threadIdx.x] = x;
    asm volatile("bar.sync %0, 64;" : : "r"(1 + threadIdx.x / 64) : "memory");
    u32 other = slots[threadIdx.x ^ 32];
    asm volatile("bar.sync %0, 64;" : : "r"(1 + threadIdx.x / 64) : "memory");
    slots[threadIdx.x] = other + 1;
    __syncwarp();
    return slots[threadIdx.x ^ 1];
}

// The first warp fills a buffer three times, and the rest drain it.
static __device__ u32 produce_and_consume(u32 x)
{
    __shared__ u32 buffer[32];
    u32 sum = 0;
    for (int round = 1; round <= 3; round++) {
        if (threadIdx.x < 32) {
            buffer[threadIdx.x] = x * round;
            asm volatile("bar.arrive 1, 128; bar.sync 2, 128;" : : : "memory");
        } else {
            asm volatile("bar.sync 1, 128;" : : : "memory");
            sum += buffer[threadIdx.x % 32];
            asm volatile("bar.arrive 2, 128;" : : : "memory");
        }
    }
    return sum;
}
#else
// `warp` points at the inputs of the thread's own warp.
#define ACROSS(name, device, host)                                                                 \
    CHECK(name)                                                                                    \
    {                                                                                              \
        std::vector<u32> out(128), in = ordinary<u32>(128, 0, 40);                                 \
        launch({1, 128}, {out, in});                                                               \
        for (u32 i = 0; i < 128; i++) {                                                            \
            [[maybe_unused]] u32 lane = i % 32, x = in[i], *warp = &in[i - lane];                  \
            expect(out[i], host, i);                                                               \
        }                                                                                          \
    }

// Folds `step` over `count` threads, as r and l.
#define FOLD(count, start, step)                                                                   \
    [&] {                                                                                          \
        u32 r = start;                                                                             \
        for (u32 l = 0; l < count; l++)                                                            \
            r = step;                                                                              \
        return r;                                                                                  \
    }()
#endif

ACROSS(shuffle_index, __shfl_sync(~0u, x, x, 16), warp[lane / 16 * 16 + x % 16])
ACROSS(shuffle_up, __shfl_up_sync(~0u, x, 3, 8), lane % 8 < 3 ? x : warp[lane - 3])
ACROSS(shuffle_down, __shfl_down_sync(~0u, u64(x) << 32, 5, 16) >> 32, lane % 16 > 10 ? x : warp[lane + 5])
ACROSS(shuffle_xor, __shfl_xor_sync(~0u, x, 9, 8), lane & 8 ? warp[lane ^ 9] : x)
ACROSS(shuffle_in_part, lane < 16 ? __shfl_down_sync(0xffff, x, 8) * (lane < 8) : 7, lane < 8 ? warp[lane + 8] : lane < 16 ? 0 : 7)
ACROSS(shuffle_from_both_sides, x & 1 ? neighbour(x) * 3 : neighbour(x) + 1, x & 1 ? warp[lane ^ 1] * 3 : warp[lane ^ 1] + 1)
ACROSS(shuffle_inline_on_both_sides, x & 1 ? __shfl_xor_sync(~0u, x, 1) / (x | 1) : __shfl_xor_sync(~0u, x * 5, 1),
       warp[lane ^ 1] * (warp[lane ^ 1] & 1 ? 1 : 5) / (x & 1 ? x : 1))
ACROSS(ballot, __ballot_sync(~0u, x > 20), FOLD(32, 0, r | u32(warp[l] > 20) << l))
ACROSS(votes, __all_sync(~0u, x < 39) + 2 * __any_sync(~0u, x == 3) + 4 * __uni_sync(~0u, i < 40),
       FOLD(32, 1, r &(warp[l] < 39)) + 2 * FOLD(32, 0, r | (warp[l] == 3)) + 4 * (i / 32 != 1))
ACROSS(match_any, __match_any_sync(~0u, u64(x % 5) << 32), FOLD(32, 0, r | u32(warp[l] % 5 == x % 5) << l))
ACROSS(match_all, [&] { int same; u32 lanes = __match_all_sync(~0u, i / 48, &same); return lanes - 5 * same; }(), i / 32 == 1 ? 0 : -6)
ACROSS(reduce_min, __reduce_min_sync(~0u, int(x - 9)), FOLD(32, 99, std::min(int(r), int(warp[l] - 9))))
ACROSS(reduce_bits, __reduce_xor_sync(~0u, x) + __reduce_max_sync(~0u, x - 9),
       FOLD(32, 0, r ^ warp[l]) + FOLD(32, 0, std::max(r, warp[l] - 9)))
ACROSS(reduce_peers, __reduce_add_sync(__match_any_sync(~0u, x % 3), x), FOLD(32, 0, r + (warp[l] % 3 == x % 3) * warp[l]))
ACROSS(reduce_tile, sum_of_tile(x), FOLD(8, warp[lane / 8 * 8 + 3], r + warp[lane / 8 * 8 + l]))
ACROSS(barrier_count, __syncthreads_count(x > 9), FOLD(128, 0, r + (in[l] > 9)))
ACROSS(barrier_votes, !!__syncthreads_and(x < 40) + 2 * !!__syncthreads_and(i != 77) + 4 * !!__syncthreads_or(i == 99), 5)
ACROSS(named_barriers, exchange_in_pairs(x), in[i ^ 33] + 1)
ACROSS(arrive_and_wait, produce_and_consume(x), i < 32 ? 0 : 6 * in[lane])
