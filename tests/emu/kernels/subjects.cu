/* Kernels for the mutation tests. tests/emu/mutation.h has their contract. They avoid library
 * functions, which bring slow paths that would never run. */
constexpr int THREADS = 128;

__device__ float power_of_2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ float sum_over_warp(float x)
{
    for (int mask = 16; mask > 0; mask /= 2)
        x += __shfl_xor_sync(~0U, x, mask);
    return x;
}

extern "C" __global__ void softmax(const float4 *input, float4 *output)
{
    __shared__ float partials[THREADS / 32];
#pragma unroll 1
    for (int row = blockIdx.x; row < 2; row += gridDim.x) {
        float4 x = input[row * THREADS + threadIdx.x];
        x = {power_of_2(x.x), power_of_2(x.y), power_of_2(x.z), power_of_2(x.w)};
        float sum = sum_over_warp(x.x + x.y + x.z + x.w);
        partials[threadIdx.x / 32] = sum;
        __syncthreads();
        float scale = __fdividef(1, partials[0] + partials[1] + partials[2] + partials[3]);
        output[row * THREADS + threadIdx.x] = {x.x * scale, x.y * scale, x.z * scale, x.w * scale};
        __syncthreads();
    }
}

extern "C" __global__ void transpose(const unsigned *input, unsigned long long *output)
{
    __shared__ unsigned tile[4][THREADS];
    for (int i = 0; i < 4; i++)
        tile[i][threadIdx.x] = input[i * THREADS + threadIdx.x + blockIdx.x * 77];
    __syncthreads();
    unsigned long long hash = blockIdx.x * 0x9e3779b97f4a7c15ULL + gridDim.x;
#pragma unroll 1
    for (unsigned i = threadIdx.x % 3; i < 4; i++) {
        unsigned word = tile[i][THREADS - 1 - threadIdx.x];
        asm("fma.rn.f16x2 %0, %0, %0, %0;" : "+r"(word));
        hash = hash * word + __popc(word) + word % (threadIdx.x + 1);
    }
    output[threadIdx.x] = hash + atomicAdd(&output[THREADS], hash);
}
