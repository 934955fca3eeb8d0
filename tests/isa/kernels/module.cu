/* A small module with one of each thing that the cubin reader reports. */
struct Triple {
    float x, y, z;
};

__constant__ int table[4] = {11, 22, 33, 44};
__device__ int counter = 7;
__device__ int zeros[100];
__device__ int *second_zero = &zeros[1];

extern "C" __global__ void __launch_bounds__(96) first(char flag, int *io, Triple triple, short n)
{
    __shared__ int tile[25];
    int local[32];
    tile[threadIdx.x] = io[n] + triple.z;
    asm volatile("bar.sync 3;");
    for (int i = 0; i < 32; i++)
        local[io[i] & 31] = tile[io[i + 32]];
    io[0] = local[flag] + table[n] + counter + *second_zero;
}

extern "C" __global__ void second()
{
    counter = 1;
}
