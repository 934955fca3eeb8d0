// CUTLASS's multi-stage tensor-core GEMM, as a peer: C[m][n] = A[m][k] B[k][n].
// The types, the layouts and the tile are macros, which sm86_peers.py sets.
#include <cutlass/gemm/device/gemm.h>

using cutlass::gemm::GemmShape;
using bf16 = cutlass::bfloat16_t;
using f16 = cutlass::half_t;
using f32 = float;

using Swizzle = cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>;
using Epilogue = cutlass::epilogue::thread::LinearCombination<
    OUTPUT, 16 / sizeof(OUTPUT), SUM, SUM, cutlass::epilogue::thread::ScaleType::Nothing>;
using Gemm = cutlass::gemm::device::Gemm<
    FACTOR, cutlass::layout::A_LAYOUT, FACTOR, cutlass::layout::B_LAYOUT, OUTPUT,
    cutlass::layout::RowMajor, SUM, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    GemmShape<TILE_M, TILE_N, TILE_K>, GemmShape<WARP_M, WARP_N, TILE_K>, GemmShape<16, 8, 16>,
    Epilogue, Swizzle, STAGES>::GemmKernel;

struct Launch {
    unsigned grid[3], threads, shared_bytes, padding[3];
    Gemm::Params parameters;
};

// What CUTLASS's host code works out. It runs as a kernel, since the emulator has no CUDA runtime.
extern "C" __global__ void prepare(Launch *launch, FACTOR *a, FACTOR *b, OUTPUT *c, int m, int n,
                                   int k, int swizzles)
{
    cutlass::gemm::GemmCoord size(m, n, k);
    auto tiles = Swizzle().get_tiled_shape(size, {TILE_M, TILE_N, TILE_K}, 1);
    dim3 grid = swizzles ? Swizzle().get_grid_shape(tiles) : dim3(tiles.m(), tiles.n());
    cutlass::TensorRef<OUTPUT, cutlass::layout::RowMajor> product(c, n);
    *launch = {{grid.x, grid.y, grid.z},
               Gemm::kThreadCount,
               sizeof(Gemm::SharedStorage),
               {},
               Gemm::Params(size, tiles, {a, cutlass::layout::A_LAYOUT::packed({m, k})},
                            {b, cutlass::layout::B_LAYOUT::packed({k, n})}, product, product)};
    if (!swizzles) // as GemmIdentityThreadblockSwizzle<1> would have it
        launch->parameters.swizzle_log_tile = 0;
}

extern "C" __global__ void gemm(Gemm::Params parameters)
{
    extern __shared__ int shared[];
    Gemm()(parameters, *reinterpret_cast<Gemm::SharedStorage *>(shared));
}
