// The memory-bound ops as a careful CUDA programmer would write them, as peers: bf16 in 16-byte
// accesses, FP32 arithmetic, the hardware's exponential, and sizes fixed when compiled.
// WIDTH, HEADS, KEY_HEADS and HEAD_SIZE are macros. Every kernel takes blocks of 256 threads.
#include <cuda_bf16.h>

constexpr int THREADS = 256, LANES = 32, WARPS = THREADS / LANES, VECTOR = 8;
constexpr int ROW_VECTORS = WIDTH / VECTOR, LANE_VECTORS = (ROW_VECTORS + LANES - 1) / LANES;

struct Vector {
    float at[VECTOR];
};

#define FOR(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS) void

using In = const uint4 *__restrict__;
using Out = uint4 *__restrict__;

static __device__ Vector widen(uint4 packed)
{
    const unsigned words[] = {packed.x, packed.y, packed.z, packed.w};
    Vector wide;
    FOR(i, VECTOR) wide.at[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    return wide;
}

static __device__ unsigned narrow(float low, float high)
{
    __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return *reinterpret_cast<unsigned *>(&pair);
}

static __device__ uint4 narrow(const Vector &v)
{
    return {narrow(v.at[0], v.at[1]), narrow(v.at[2], v.at[3]), narrow(v.at[4], v.at[5]),
            narrow(v.at[6], v.at[7])};
}

static __device__ unsigned global_thread()
{
    return blockIdx.x * THREADS + threadIdx.x;
}

static __device__ float sigmoid(float x)
{
    return __fdividef(1, 1 + __expf(-x));
}

static __device__ float warp_sum(float value)
{
    for (int step = LANES / 2; step; step /= 2)
        value += __shfl_xor_sync(~0U, value, step);
    return value;
}

// A thread for each vector.
KERNEL swiglu(In gate, In up, Out y, unsigned vectors)
{
    unsigned at = global_thread();
    if (at >= vectors)
        return;
    Vector g = widen(gate[at]), u = widen(up[at]);
    FOR(i, VECTOR) u.at[i] *= g.at[i] * sigmoid(g.at[i]);
    y[at] = narrow(u);
}

KERNEL swiglu_backward(In d_y, In gate, In up, Out d_gate, Out d_up, unsigned vectors)
{
    unsigned at = global_thread();
    if (at >= vectors)
        return;
    Vector d = widen(d_y[at]), g = widen(gate[at]), u = widen(up[at]);
    FOR(i, VECTOR)
    {
        float s = sigmoid(g.at[i]), silu = g.at[i] * s;
        g.at[i] = d.at[i] * u.at[i] * (s + silu * (1 - s));
        u.at[i] = d.at[i] * silu;
    }
    d_gate[at] = narrow(g);
    d_up[at] = narrow(u);
}

KERNEL gelu(In x, Out y, unsigned vectors)
{
    unsigned at = global_thread();
    if (at >= vectors)
        return;
    Vector v = widen(x[at]);
    FOR(i, VECTOR) v.at[i] *= 0.5F + 0.5F * erff(v.at[i] * 0.70710678F);
    y[at] = narrow(v);
}

KERNEL gelu_backward(In d_y, In x, Out d_x, unsigned vectors)
{
    unsigned at = global_thread();
    if (at >= vectors)
        return;
    Vector d = widen(d_y[at]), v = widen(x[at]);
    FOR(i, VECTOR)
    {
        float density = 0.39894228F * __expf(-0.5F * v.at[i] * v.at[i]);
        d.at[i] *= 0.5F + 0.5F * erff(v.at[i] * 0.70710678F) + v.at[i] * density;
    }
    d_x[at] = narrow(d);
}

// A thread for each vector of the first half of a head, with its partner in the second half.
KERNEL rope_qk(In q, In k, const float4 *__restrict__ table, Out y_q, Out y_k, unsigned tokens,
               unsigned context)
{
    constexpr int HALF = HEAD_SIZE / 2 / VECTOR, EACH = (HEADS + KEY_HEADS) * HALF;
    unsigned token = global_thread() / EACH, head = global_thread() % EACH / HALF;
    unsigned part = global_thread() % HALF;
    if (token >= tokens)
        return;
    bool is_query = head < HEADS;
    size_t at = (is_query ? token * HEADS + head : token * KEY_HEADS + head - HEADS) * 2 * HALF + part;
    Vector a = widen((is_query ? q : k)[at]), b = widen((is_query ? q : k)[at + HALF]);
    const float4 *angles = table + token % context * (HEAD_SIZE / 4) + 2 * part;
    FOR(j, 2)
    {
        float4 c = angles[j], s = angles[j + HEAD_SIZE / 8];
        const float cosines[] = {c.x, c.y, c.z, c.w}, sines[] = {s.x, s.y, s.z, s.w};
        FOR(i, 4)
        {
            float first = a.at[4 * j + i], second = b.at[4 * j + i];
            a.at[4 * j + i] = first * cosines[i] - second * sines[i];
            b.at[4 * j + i] = second * cosines[i] + first * sines[i];
        }
    }
    (is_query ? y_q : y_k)[at] = narrow(a);
    (is_query ? y_q : y_k)[at + HALF] = narrow(b);
}

// A thread for each four parameters. `step` holds the rate, the gradient's scale, and the two
// corrections of bias.
KERNEL adamw(const float4 *__restrict__ gradient, float4 *__restrict__ master,
             float4 *__restrict__ first, float4 *__restrict__ second, uint2 *__restrict__ weight,
             const float4 *__restrict__ step, unsigned vectors, float beta1, float beta2,
             float epsilon, float decay)
{
    unsigned at = global_thread();
    float4 s = *step;
    if (at >= vectors || !isfinite(s.y))
        return;
    float4 g = gradient[at], w = master[at], m = first[at], v = second[at];
    auto update = [&](float slope, float &value, float &mean, float &square) {
        slope *= s.y;
        mean = beta1 * mean + (1 - beta1) * slope;
        square = beta2 * square + (1 - beta2) * slope * slope;
        value -= s.x * (mean * s.z / (sqrtf(square * s.w) + epsilon) + decay * value);
    };
    update(g.x, w.x, m.x, v.x);
    update(g.y, w.y, m.y, v.y);
    update(g.z, w.z, m.z, v.z);
    update(g.w, w.w, m.w, v.w);
    master[at] = w;
    first[at] = m;
    second[at] = v;
    weight[at] = {narrow(w.x, w.y), narrow(w.z, w.w)};
}

// The norms have a warp for each row, which stays in registers.
#define FOR_OWN(j, column)                                                                         \
    FOR(j, LANE_VECTORS)                                                                           \
    if (unsigned column = j * LANES + threadIdx.x % LANES; column < ROW_VECTORS)

template <bool CENTRES, bool ADDS>
static __device__ void normalise(In x, In residual, In weight, In bias, Out y, Out sum, float *mean,
                                 float *rstd, unsigned rows, float epsilon)
{
    size_t row = global_thread() / LANES;
    if (row >= rows)
        return;
    Vector v[LANE_VECTORS];
    float centre = 0, squares = 0;
    FOR_OWN(j, column)
    {
        v[j] = widen(x[row * ROW_VECTORS + column]);
        if (ADDS) {
            Vector more = widen(residual[row * ROW_VECTORS + column]);
            FOR(i, VECTOR) v[j].at[i] += more.at[i];
            v[j] = widen(sum[row * ROW_VECTORS + column] = narrow(v[j]));
        }
        FOR(i, VECTOR) centre += v[j].at[i];
    }
    centre = CENTRES ? warp_sum(centre) * (1.F / WIDTH) : 0;
    FOR_OWN(j, column) FOR(i, VECTOR)
    {
        v[j].at[i] -= centre;
        squares += v[j].at[i] * v[j].at[i];
    }
    float scale = rsqrtf(warp_sum(squares) * (1.F / WIDTH) + epsilon);
    FOR_OWN(j, column)
    {
        Vector w = widen(weight[column]), b = CENTRES ? widen(bias[column]) : Vector{};
        FOR(i, VECTOR) v[j].at[i] = v[j].at[i] * scale * w.at[i] + b.at[i];
        y[row * ROW_VECTORS + column] = narrow(v[j]);
    }
    if (threadIdx.x % LANES == 0) {
        rstd[row] = scale;
        if (CENTRES)
            mean[row] = centre;
    }
}

KERNEL rms_norm(In x, In weight, Out y, float *rstd, unsigned rows, float epsilon)
{
    normalise<false, false>(x, nullptr, weight, nullptr, y, nullptr, nullptr, rstd, rows, epsilon);
}

KERNEL add_rms_norm(In a, In b, In weight, Out y, Out sum, float *rstd, unsigned rows, float epsilon)
{
    normalise<false, true>(a, b, weight, nullptr, y, sum, nullptr, rstd, rows, epsilon);
}

KERNEL layer_norm(In x, In weight, In bias, Out y, float *mean, float *rstd, unsigned rows,
                  float epsilon)
{
    normalise<true, false>(x, nullptr, weight, bias, y, nullptr, mean, rstd, rows, epsilon);
}

// Adds up the block's warps' sums for each column, in a fixed order.
static __device__ void write_partial(float *partial, const Vector (&sums)[LANE_VECTORS])
{
    __shared__ float4 shared[WARPS][2][ROW_VECTORS];
    __syncthreads();
    FOR_OWN(j, column) FOR(half, 2)
    {
        const float *four = sums[j].at + 4 * half;
        shared[threadIdx.x / LANES][half][column] = {four[0], four[1], four[2], four[3]};
    }
    __syncthreads();
    if (threadIdx.x >= 2 * ROW_VECTORS)
        return;
    unsigned half = threadIdx.x / ROW_VECTORS, column = threadIdx.x % ROW_VECTORS;
    float4 total = {};
    FOR(warp, WARPS)
    {
        float4 more = shared[warp][half][column];
        total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
    }
    reinterpret_cast<float4 *>(partial)[2 * column + half] = total;
}

// Any grid. Each block leaves a row of partial sums for the weight, and then one for the bias.
template <bool CENTRES>
static __device__ void normalise_backward(In d_y, In x, In weight, const float *mean,
                                          const float *rstd, Out d_x, float *partials, unsigned rows)
{
    Vector w[LANE_VECTORS], d_weight[LANE_VECTORS] = {}, d_bias[LANE_VECTORS] = {};
    FOR_OWN(j, column) w[j] = widen(weight[column]);
    for (size_t row = global_thread() / LANES; row < rows; row += gridDim.x * WARPS) {
        Vector d[LANE_VECTORS], v[LANE_VECTORS];
        float scale = rstd[row], centre = CENTRES ? mean[row] : 0, along = 0, level = 0;
        FOR_OWN(j, column)
        {
            d[j] = widen(d_y[row * ROW_VECTORS + column]);
            v[j] = widen(x[row * ROW_VECTORS + column]);
            FOR(i, VECTOR)
            {
                v[j].at[i] = (v[j].at[i] - centre) * scale;
                d_weight[j].at[i] += d[j].at[i] * v[j].at[i];
                d_bias[j].at[i] += d[j].at[i];
                d[j].at[i] *= w[j].at[i];
                along += d[j].at[i] * v[j].at[i];
                level += d[j].at[i];
            }
        }
        along = warp_sum(along) * (1.F / WIDTH);
        level = CENTRES ? warp_sum(level) * (1.F / WIDTH) : 0;
        FOR_OWN(j, column)
        {
            FOR(i, VECTOR) d[j].at[i] = (d[j].at[i] - level - v[j].at[i] * along) * scale;
            d_x[row * ROW_VECTORS + column] = narrow(d[j]);
        }
    }
    partials += blockIdx.x * (1 + CENTRES) * WIDTH;
    write_partial(partials, d_weight);
    if (CENTRES)
        write_partial(partials + WIDTH, d_bias);
}

KERNEL rms_norm_backward(In d_y, In x, In weight, const float *rstd, Out d_x, float *partials,
                         unsigned rows)
{
    normalise_backward<false>(d_y, x, weight, nullptr, rstd, d_x, partials, rows);
}

KERNEL layer_norm_backward(In d_y, In x, In weight, const float *mean, const float *rstd, Out d_x,
                           float *partials, unsigned rows)
{
    normalise_backward<true>(d_y, x, weight, mean, rstd, d_x, partials, rows);
}

// A block for each 32 columns of the partial sums.
KERNEL add_partials(const float *__restrict__ partials, float *__restrict__ totals, unsigned rows,
                    unsigned columns)
{
    __shared__ float shared[THREADS];
    unsigned column = blockIdx.x * LANES + threadIdx.x % LANES;
    float total = 0;
    for (unsigned row = threadIdx.x / LANES; row < rows; row += WARPS)
        total += partials[row * columns + column];
    shared[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x >= LANES)
        return;
    FOR(warp, WARPS - 1) total += shared[(warp + 1) * LANES + threadIdx.x];
    totals[column] = total;
}
