// Whole kernels, as people write them for training.
#include "harness.cuh"

#ifdef __CUDACC__
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

KERNEL sgemm(float *c, const float *a, const float *b, int m, int n, int k)
{
    __shared__ float tile_a[8][64 + 4], tile_b[8][64];
    int x = threadIdx.x % 16, y = threadIdx.x / 16, row = blockIdx.y * 64, column = blockIdx.x * 64;
    float sums[4][4] = {};
    for (int first = 0; first < k; first += 8) {
        for (int i = threadIdx.x; i < 512; i += 256) {
            tile_a[i % 8][i / 8] = row + i / 8 < m && first + i % 8 < k ? a[(row + i / 8) * k + first + i % 8] : 0;
            tile_b[i / 64][i % 64] = first + i / 64 < k && column + i % 64 < n ? b[(first + i / 64) * n + column + i % 64] : 0;
        }
        __syncthreads();
#pragma unroll
        for (int step = 0; step < 8 * 16; step++)
            sums[step / 4 % 4][step % 4] += tile_a[step / 16][4 * y + step / 4 % 4] * tile_b[step / 16][4 * x + step % 4];
        __syncthreads();
    }
    for (int i = 0; i < 16; i++)
        if (row + 4 * y + i / 4 < m && column + 4 * x + i % 4 < n)
            c[(row + 4 * y + i / 4) * n + column + 4 * x + i % 4] = sums[i / 4][i % 4];
}

// The block that finishes last adds up the others' parts.
KERNEL gradient_norm(float *parts, u32 *finished, const bf16 *__restrict__ gradient, size_t count)
{
    using Reduce = cub::BlockReduce<float, 128>;
    __shared__ Reduce::TempStorage storage;
    __shared__ bool is_last;
    float sum = 0;
    for (size_t i = blockIdx.x * 128 + threadIdx.x; i < count; i += gridDim.x * 128)
        sum += float(gradient[i]) * float(gradient[i]);
    sum = Reduce(storage).Sum(sum);
    if (threadIdx.x == 0) {
        parts[blockIdx.x] = sum;
        __threadfence();
        is_last = atomicInc(finished, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (!is_last)
        return;
    sum = Reduce(storage).Sum(threadIdx.x < gridDim.x ? __ldcg(&parts[threadIdx.x]) : 0, gridDim.x);
    if (threadIdx.x == 0)
        parts[0] = sqrtf(sum);
}

KERNEL sort_and_scan(u32 *ids)
{
    using Sort = cub::BlockRadixSort<u32, 64, 2>;
    using Scan = cub::BlockScan<u32, 64>;
    __shared__ Sort::TempStorage sorting;
    __shared__ Scan::TempStorage scanning;
    u32 mine[2] = {ids[2 * threadIdx.x], ids[2 * threadIdx.x + 1]};
    Sort(sorting).Sort(mine, 0, 12);
    Scan(scanning).InclusiveSum(mine, mine);
    ids[2 * threadIdx.x] = mine[0];
    ids[2 * threadIdx.x + 1] = mine[1];
}

KERNEL rope(__half2 *x, i64 count, int pairs, int length, float base)
{
    i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= count)
        return;
    float sine, cosine;
    sincosf(i / pairs % length * powf(base, -float(i % pairs) / pairs), &sine, &cosine);
    float2 v = __half22float2(x[i]);
    x[i] = __floats2half2_rn(v.x * cosine - v.y * sine, v.x * sine + v.y * cosine);
}

// One warp to a row, with Welford's sums, and a tree in shared memory for the bias's gradient.
KERNEL norm_backward(float *dx, float *bias, const float *dy, const float *x, int width)
{
    extern __shared__ float columns[];
    int lane = threadIdx.x, row = blockIdx.x * blockDim.y + threadIdx.y;
    float count = 0, mean = 0, spread = 0, of_dy = 0, of_both = 0;
    x += row * width, dy += row * width;
    for (int i = lane; i < width; i += 32) {
        float step = x[i] - mean;
        mean += step / ++count;
        spread += step * (x[i] - mean);
        of_dy += columns[threadIdx.y * width + i] = dy[i];
        of_both += dy[i] * x[i];
    }
    for (int apart = 16; apart; apart /= 2) {
        float other = __shfl_xor_sync(~0u, count, apart), step = __shfl_xor_sync(~0u, mean, apart) - mean;
        spread += __shfl_xor_sync(~0u, spread, apart) + step * step * count * other / (count + other);
        mean += step * other / (count + other);
        count += other;
        of_dy += __shfl_xor_sync(~0u, of_dy, apart);
        of_both += __shfl_xor_sync(~0u, of_both, apart);
    }
    for (int i = lane; i < width; i += 32)
        dx[row * width + i] = rsqrtf(spread / width) * (dy[i] - of_dy / width - (x[i] - mean) * (of_both - mean * of_dy) / spread);
    for (int half = blockDim.y / 2; half; half /= 2) {
        __syncthreads();
        for (int i = lane; threadIdx.y < half && i < width; i += 32)
            columns[threadIdx.y * width + i] += columns[(threadIdx.y + half) * width + i];
    }
    for (int i = lane; threadIdx.y == 0 && i < width; i += 32)
        atomicAdd(&bias[i], columns[i]);
}
#else
#include <numeric>

CHECK(sgemm)
{
    const int m = 70, n = 100, k = 29;
    auto a = ordinary<float>(m * k), b = ordinary<float>(k * n), c = ordinary<float>(m * n);
    launch({{2, 2}, 256}, {c, a, b, m, n, k});
    for (int i = 0; i < m * n; i++) {
        double sum = 0;
        for (int step = 0; step < k; step++)
            sum += double(a[i / n * k + step]) * b[step * n + i % n];
        expect_near(c[i], sum, i);
    }
}

CHECK(gradient_norm)
{
    auto gradient = ordinary<bf16>(9001);
    std::vector<float> parts(11);
    std::vector<u32> finished(1);
    launch({11, 128}, {parts, finished, gradient, gradient.size()});
    double sum = 0;
    for (float value : gradient)
        sum += value * value;
    expect_near(parts[0], std::sqrt(sum), 0);
}

CHECK(sort_and_scan)
{
    auto ids = ordinary<u32>(128, 0, 4096), wanted = ids;
    launch({1, 64}, {ids});
    std::sort(wanted.begin(), wanted.end());
    std::partial_sum(wanted.begin(), wanted.end(), wanted.begin());
    for (int i = 0; i < 128; i++)
        expect(ids[i], wanted[i], i);
}

CHECK(rope)
{
    auto x = ordinary<__half>(2 * 1000), before = x;
    launch({8, 128}, {x, 1000ll, 12, 50, 10000.f});
    for (int i = 0; i < 2000; i++) {
        double angle = i / 24 % 50 * std::pow(10000, -(i / 2 % 12) / 12.0);
        expect_near(x[i], double(before[i]) * std::cos(angle) + double(before[i ^ 1]) * std::sin(i % 2 ? angle : -angle), i, 1e-3);
    }
}

CHECK(norm_backward)
{
    const int rows = 16, width = 1700;
    auto x = ordinary<float>(rows * width), dy = ordinary<float>(rows * width), dx = x;
    std::vector<float> bias(width);
    std::vector<double> sums(width);
    launch({2, {32, 8}, 8 * width * sizeof(float)}, {dx, bias, dy, x, width});
    for (int first = 0; first < rows * width; first += width) {
        double mean = std::accumulate(&x[first], &x[first] + width, 0.0) / width, variance = 0, of_dy = 0, of_both = 0;
        for (int i = first; i < first + width; i++) {
            variance += (x[i] - mean) * (x[i] - mean) / width;
            of_dy += double(dy[i]) / width;
            of_both += dy[i] * (x[i] - mean) / width;
            sums[i - first] += dy[i];
        }
        for (int i = first; i < first + width; i++)
            expect_near(dx[i], (dy[i] - of_dy - (x[i] - mean) * of_both / variance) / std::sqrt(variance), i);
    }
    for (int i = 0; i < width; i++)
        expect_near(bias[i], sums[i], i);
}
#endif
