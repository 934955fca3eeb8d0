// The tensor cores, through the toolkit's WMMA interface, which knows the fragments' layouts.
#include "harness.cuh"

constexpr int SIDE = 32;

#ifdef __CUDACC__
#include <mma.h>

namespace wmma = nvcuda::wmma;

// C += A B, by way of shared memory, with B stored by rows or by columns.
template <int M, int N, int K, class Element, class BLayout, class In, class Sum>
static __device__ void multiply_tiles(Sum *c, const In *a, const In *b)
{
    __shared__ __align__(32) In tile_a[SIDE * SIDE], tile_b[SIDE * SIDE];
    constexpr bool by_rows = std::is_same_v<BLayout, wmma::row_major>;
    for (int i = threadIdx.x; i < SIDE * SIDE; i += blockDim.x) {
        tile_a[i] = a[i];
        tile_b[by_rows ? i : i % SIDE * SIDE + i / SIDE] = b[i];
    }
    __syncthreads();
    for (int tile = threadIdx.x / 32; tile < SIDE / M * (SIDE / N); tile += blockDim.x / 32) {
        int row = tile / (SIDE / N) * M, column = tile % (SIDE / N) * N;
        wmma::fragment<wmma::matrix_a, M, N, K, Element, wmma::row_major> of_a;
        wmma::fragment<wmma::matrix_b, M, N, K, Element, BLayout> of_b;
        wmma::fragment<wmma::accumulator, M, N, K, Sum> sums;
        wmma::load_matrix_sync(sums, c + row * SIDE + column, SIDE, wmma::mem_row_major);
        for (int k = 0; k < SIDE; k += K) {
            wmma::load_matrix_sync(of_a, tile_a + row * SIDE + k, SIDE);
            wmma::load_matrix_sync(of_b, tile_b + (by_rows ? k * SIDE + column : column * SIDE + k), SIDE);
            wmma::mma_sync(sums, of_a, of_b, sums);
        }
        wmma::store_matrix_sync(c + row * SIDE + column, sums, SIDE, wmma::mem_row_major);
    }
}

#define PRODUCT(name, M, N, K, Element, layout, In, Sum)                                           \
    KERNEL name(Sum *c, const In *a, const In *b) { multiply_tiles<M, N, K, Element, wmma::layout>(c, a, b); }

KERNEL short_product(float4 *c, const uint2 *a, const u32 *b)
{
    float4 d = c[threadIdx.x];
    u32 moved;
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(moved) : "r"(b[threadIdx.x]));
    asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
        : "r"(a[threadIdx.x].x), "r"(a[threadIdx.x].y), "r"(moved));
    c[threadIdx.x] = d;
}

KERNEL long_integer_product(int4 *c, const uint4 *a, const uint2 *b)
{
    int4 d = c[threadIdx.x];
    uint4 x = a[threadIdx.x];
    uint2 y = b[threadIdx.x];
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(d.x), "+r"(d.y), "+r"(d.z), "+r"(d.w)
        : "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(y.x), "r"(y.y));
    c[threadIdx.x] = d;
}
#else
// Small whole numbers make every sum exact.
template <class T> static std::vector<T> small_wholes(size_t count)
{
    std::vector<int> wholes = ordinary<int>(count, -7, 7);
    return std::vector<T>(wholes.begin(), wholes.end());
}

#define PRODUCT(name, M, N, K, Element, layout, In, Sum)                                           \
    CHECK(name)                                                                                    \
    {                                                                                              \
        auto a = small_wholes<In>(SIDE * SIDE), b = small_wholes<In>(SIDE * SIDE);                 \
        auto c = small_wholes<Sum>(SIDE * SIDE), before = c;                                       \
        launch({1, 64}, {c, a, b});                                                                \
        for (int i = 0; i < SIDE * SIDE; i++) {                                                    \
            double sum = double(before[i]);                                                        \
            for (int k = 0; k < SIDE; k++)                                                         \
                sum += double(a[i / SIDE * SIDE + k]) * double(b[k * SIDE + i % SIDE]);            \
            expect(double(c[i]), sum, i);                                                          \
        }                                                                                          \
    }

CHECK(short_product)
{
    auto a = small_wholes<bf16>(128), b = small_wholes<bf16>(64);
    std::vector<float> c(128);
    launch({1, 32}, {c, a, b});
    for (int i = 0; i < 128; i++) {
        float sum = 0;
        for (int k = 0; k < 8; k++)
            sum += float(a[i / 16 * 16 + k / 2 * 4 + (i & 2) + k % 2]) * float(b[8 * k + i / 4 % 4 * 2 + i % 2]);
        expect(c[i], sum, i);
    }
}

CHECK(long_integer_product)
{
    auto a = awkward<int8_t>(512);
    auto b = awkward<u8>(256);
    std::vector<int> c(128, 1);
    launch({1, 32}, {c, a, b});
    for (int i = 0; i < 128; i++) {
        int sum = 1, column = i / 4 % 4 * 2 + i % 2;
        for (int k = 0; k < 32; k++)
            sum += a[i / 16 * 64 + k % 16 / 4 * 16 + k / 16 * 8 + (i & 2) * 2 + k % 4] *
                   b[column * 32 + k % 16 / 4 * 8 + k / 16 * 4 + k % 4];
        expect(c[i], sum, i);
    }
}
#endif

PRODUCT(product_f16, 16, 16, 16, __half, row_major, __half, float)
PRODUCT(product_f16_sums, 32, 8, 16, __half, col_major, __half, __half)
PRODUCT(product_bf16, 8, 32, 16, bf16, row_major, bf16, float)
PRODUCT(product_tf32, 16, 16, 8, wmma::precision::tf32, col_major, float, float)
PRODUCT(product_s8, 16, 16, 16, signed char, col_major, signed char, int)
PRODUCT(product_f64, 8, 8, 4, double, row_major, double, double)
