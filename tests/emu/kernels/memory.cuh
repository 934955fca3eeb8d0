// Constant, generic and shared memory, atomics, and async copies.
#include "harness.cuh"

struct Table {
    short narrow[10];
    double wide[6];
};

#ifdef __CUDACC__
#include <cuda_awbarrier_primitives.h>
#include <cuda_pipeline.h>

__constant__ int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__constant__ signed char signs[4] = {1, -1, -100, 100};
__device__ int squares[4] = {0, 1, 4, 9};
__device__ int *middle = &squares[2];
__device__ int zeros[3];

KERNEL constants(double *out, Table table, int which)
{
    int i = threadIdx.x;
    out[i] = primes[i % 8] * signs[i % 4] + primes[which] + primes[7] + middle[i % 2] + squares[1] + zeros[i % 3] +
             table.narrow[i % 10] * table.wide[which];
}

static __device__ __noinline__ void bump(int *place, float *total)
{
    *place += 10;
    atomicAdd(total, 1.f + __isShared(place) + 2 * __isLocal(place));
}

KERNEL generic(int *out, float *totals)
{
    __shared__ int tile[64];
    __shared__ float total;
    int i = threadIdx.x, own[2] = {i, 2 * i};
    tile[i] = 3 * i;
    total = 0;
    __syncthreads();
    int *place = i % 3 == 0 ? &out[i] : i % 3 == 1 ? &tile[i] : &own[i & 1];
    bump(place, i < 32 ? &total : totals);
    __syncthreads();
    out[i] = *place;
    if (i == 0)
        totals[1] = total;
}

KERNEL two_allocations(float4 *even, float4 *odd)
{
    float4 *mine = (threadIdx.x & 1 ? odd : even) + threadIdx.x / 2, value = __ldcs(mine);
    __stcg(mine, make_float4(value.w, value.z, value.y, value.x));
}

template <class T> static __device__ void update(T *cells, T x)
{
    atomicAdd(&cells[0], x);
    atomicMin(&cells[1], x);
    atomicMax(&cells[2], x);
    atomicOr(&cells[3], x & 0x505);
    atomicXor(&cells[4], x);
    T seen = cells[5], expected;
    do
        expected = seen;
    while ((seen = atomicCAS(&cells[5], expected, expected * (x | 1))) != expected);
    atomicAdd(&cells[6], atomicExch(&cells[7], x));
}

template <class T> static __device__ void update_both(T *global, const T *in)
{
    __shared__ T cells[8];
    if (threadIdx.x < 8)
        cells[threadIdx.x] = global[8 + threadIdx.x];
    __syncthreads();
    update(global, in[threadIdx.x]);
    update(cells, in[threadIdx.x]);
    __syncthreads();
    if (threadIdx.x < 8)
        global[8 + threadIdx.x] = cells[threadIdx.x];
}

KERNEL atomics_of_ints(int *cells, const int *in) { update_both(cells, in); }
KERNEL atomics_of_longs(u64 *cells, const u64 *in) { update_both(cells, in); }

KERNEL atomics_of_reals(double *wide, __half *halves, bf16 *bfloats, u32 *counts)
{
    atomicAdd(wide, threadIdx.x * 0.25);
    atomicAdd(&halves[1], __half(1));
    atomicAdd((__half2 *)&halves[2], __floats2half2_rn(2, -1));
    atomicAdd(&bfloats[threadIdx.x % 2], bf16(1));
    atomicInc(&counts[0], 9);
    atomicDec(&counts[1], 9);
}

KERNEL histogram(u32 *bins, const u8 *in, int count)
{
    extern __shared__ u32 local[];
    for (int i = threadIdx.x; i < 256; i += blockDim.x)
        local[i] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        atomicAdd(&local[in[i]], 1);
    __syncthreads();
    for (int i = threadIdx.x; i < 256; i += blockDim.x)
        atomicAdd(&bins[i], local[i]);
}

KERNEL transpose(u16 *out, const u16 *in, int rows, int columns)
{
    __shared__ u16 tile[32][33];
    int row = blockIdx.y * 32, column = blockIdx.x * 32, x = threadIdx.x;
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (row + y < rows && column + x < columns)
            tile[y][x] = in[(row + y) * columns + column + x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (column + y < columns && row + x < rows)
            out[(column + y) * rows + row + x] = tile[x][y];
}

// The compiler reads all four words of each record, though one is never written or used.
struct __align__(16) Record {
    float x, y, z;
};

KERNEL padded_records(float *values)
{
    __shared__ Record records[64];
    Record &mine = records[threadIdx.x];
    mine.x = values[threadIdx.x];
    mine.y = 2;
    mine.z = 3;
    __syncthreads();
    const Record &other = records[63 - threadIdx.x];
    values[threadIdx.x] = other.x * other.y + other.z;
}

// The last piece is cut short at the end of the input, and those after it are all zeros.
KERNEL copy_with_zeros(u8 *out, const u8 *in, int count)
{
    __shared__ __align__(16) u8 stage[64 * 28];
    int i = threadIdx.x;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(u32(__cvta_generic_to_shared(&stage[16 * i]))), "l"(in + 16 * i), "r"(max(0, min(16, count - 16 * i)))
                 : "memory");
    __pipeline_commit();
    __pipeline_memcpy_async(&stage[1024 + 8 * i], in + 8 * i, 8, 3);
    __pipeline_memcpy_async(&stage[1536 + 4 * i], in + 4 * i, 4);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    for (int at = i; at < 1024; at += 64)
        out[at] = stage[at];
    __pipeline_wait_prior(0);
    __syncthreads();
    for (int at = 1024 + i; at < sizeof stage; at += 64)
        out[at] = stage[at];
}

static __device__ void arrive_and_wait(__mbarrier_t *barrier)
{
    __mbarrier_token_t token = __mbarrier_arrive(barrier);
    while (!__mbarrier_test_wait(barrier, token))
        __nanosleep(20);
}

KERNEL copy_with_mbarriers(u32 *values)
{
    __shared__ __mbarrier_t full, empty;
    __shared__ u32 stage[96];
    if (threadIdx.x == 0) {
        __mbarrier_init(&full, 96);
        __mbarrier_init(&empty, 96);
    }
    __syncthreads();
    for (u32 *mine = values + threadIdx.x; mine < values + 3 * 96; mine += 96) {
        __pipeline_memcpy_async(&stage[threadIdx.x], mine, 4);
        __pipeline_arrive_on(&full);
        arrive_and_wait(&full);
        *mine = stage[95 - threadIdx.x];
        arrive_and_wait(&empty);
    }
}
#else
CHECK(copy_with_mbarriers)
{
    auto values = awkward<u32>(3 * 96), before = values;
    launch({1, 96}, {values});
    for (int i = 0; i < 3 * 96; i++)
        expect(values[i], before[i / 96 * 96 + 95 - i % 96], i);
}

CHECK(constants)
{
    const int primes[] = {2, 3, 5, 7, 11, 13, 17, 19}, signs[] = {1, -1, -100, 100};
    Table table = {{1, -2, 3, -4, 5, -6, 7, -8, 9, -10}, {0, 0, 0, 0, 0.5}};
    std::vector<double> out(40);
    launch({1, 40}, {out, table, 4});
    for (int i = 0; i < 40; i++)
        expect(out[i], primes[i % 8] * signs[i % 4] + 31 + (i % 2 ? 9 : 4) + table.narrow[i % 10] * 0.5, i);
}

CHECK(generic)
{
    std::vector<int> out(64, 5);
    std::vector<float> totals(2), wanted(2);
    launch({1, 64}, {out, totals});
    for (int i = 0; i < 64; i++) {
        expect(out[i], 10 + (i % 3 == 0 ? 5 : i % 3 == 1 ? 3 * i : i << (i & 1)), i);
        wanted[i < 32] += 1 + i % 3;
    }
    for (int i = 0; i < 2; i++)
        expect(totals[i], wanted[i], i);
}

CHECK(two_allocations)
{
    auto even = ordinary<float>(64), odd = ordinary<float>(64), old_even = even, old_odd = odd;
    launch({1, 32}, {even, odd});
    for (int i = 0; i < 64; i++)
        expect(even[i] - odd[i], old_even[i ^ 3] - old_odd[i ^ 3], i);
}

template <class T> static void check_atomics()
{
    std::vector<T> in = awkward<T>(96), cells(16, 1), wanted(8, 1);
    launch({1, 96}, {cells, in});
    for (T x : in)
        wanted = {T(u64(wanted[0]) + x), std::min(wanted[1], x), std::max(wanted[2], x), T(wanted[3] | (x & 0x505)),
                  T(wanted[4] ^ x), T(u64(wanted[5]) * (x | 1))};
    for (int first : {0, 8}) {
        for (int i = 0; i < 6; i++)
            expect(cells[first + i], wanted[i], first + i);
        expect(T(u64(cells[first + 6]) + cells[first + 7]), u64(wanted[0]) + 1, first + 6);
    }
}

CHECK(atomics_of_ints) { check_atomics<int>(); }
CHECK(atomics_of_longs) { check_atomics<u64>(); }

CHECK(atomics_of_reals)
{
    std::vector<double> wide(1);
    std::vector<__half> halves(4, 0.f);
    std::vector<bf16> bfloats(2, 0.f);
    std::vector<u32> counts(2);
    launch({2, 64}, {wide, halves, bfloats, counts});
    const double got[] = {wide[0], halves[0], halves[1], halves[2], halves[3], bfloats[0], bfloats[1], 1. * counts[0], 1. * counts[1]};
    const double wanted[] = {63 * 16, 0, 128, 256, -128, 64, 64, 8, 2};
    for (size_t i = 0; i < std::size(got); i++)
        expect(got[i], wanted[i], i);
}

CHECK(histogram)
{
    auto in = awkward<u8>(5001);
    std::vector<u32> bins(256);
    launch({5, 96, 1024}, {bins, in, 5001});
    for (int i = 0; i < 256; i++)
        expect(bins[i], std::count(in.begin(), in.end(), i), i);
}

CHECK(transpose)
{
    auto in = awkward<u16>(45 * 70), out = in;
    launch({{3, 2}, {32, 8}}, {out, in, 45, 70});
    for (int i = 0; i < 45 * 70; i++)
        expect(out[i], in[i % 45 * 70 + i / 45], i);
}

CHECK(padded_records)
{
    auto values = ordinary<float>(64), before = values;
    launch({1, 64}, {values});
    for (int i = 0; i < 64; i++)
        expect(values[i], before[63 - i] * 2 + 3, i);
}

CHECK(copy_with_zeros)
{
    std::vector<u8> in = ordinary<u8>(901, 1, 255), out(64 * 28);
    launch({1, 64}, {out, in, 901});
    for (int i = 0; i < 64 * 28; i++)
        expect(out[i], i < 901 ? in[i] : i < 1024 ? 0 : i < 1536 ? in[i - 1024] * (i % 8 < 5) : in[i - 1536], i);
}
#endif
