/* Makes ptxas write the variants of instructions that our back end uses, but that it
 * seldom picks by itself. These kernels are read, never run. */

/* With both results in use, ptxas cannot turn the comparison into its opposite. */
#define COMPARE(how, combine, type, letter, b)                                                     \
    asm volatile("{ .reg .pred p, q, r; setp.ne.u32 r, %3, 0;"                                     \
                 "setp." how "." combine "." type " p|q, %1, %2, r;"                               \
                 "@p st.volatile.global.u32 [%0], 1; @q st.volatile.global.u32 [%0], 2; }"         \
                 :                                                                                 \
                 : "l"(values), letter(values[0]), letter(b), "r"(*flag));
#define WITH_EACH_SOURCE(how, combine, type, letter)                                               \
    COMPARE(how, combine, type, letter, values[1])                                                 \
    COMPARE(how, combine, type, letter, constant)                                                  \
    COMPARE(how, combine, type, letter, (decltype(constant))0x4321000001234)
#define EACH(how, type, letter)                                                                    \
    WITH_EACH_SOURCE(how, "and", type, letter) WITH_EACH_SOURCE(how, "or", type, letter)
#define RELATIONS(suffix, type, letter)                                                            \
    EACH("lt" suffix, type, letter)                                                                \
    EACH("le" suffix, type, letter)                                                                \
    EACH("gt" suffix, type, letter)                                                                \
    EACH("ge" suffix, type, letter)                                                                \
    EACH("eq" suffix, type, letter)                                                                \
    EACH("ne" suffix, type, letter)
#define COMPARISONS(name, T, ...)                                                                  \
    extern "C" __global__ void name(volatile T *values, T constant, volatile int *flag)            \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

COMPARISONS(words, int, RELATIONS("", "s32", "r") RELATIONS("", "u32", "r"))
COMPARISONS(pairs, long long, RELATIONS("", "s64", "l") RELATIONS("", "u64", "l"))
COMPARISONS(floats, float,
            RELATIONS("", "f32", "f") RELATIONS("u", "f32", "f") EACH("num", "f32", "f")
                EACH("nan", "f32", "f"))

#define APPLY(operation, b)                                                                        \
    {                                                                                              \
        int x = values[0];                                                                         \
        asm volatile(operation " %0, %0, %1;" : "+r"(x) : "r"(b));                                 \
        values[0] = x;                                                                             \
    }
#define TO_EACH_SOURCE(operation)                                                                  \
    APPLY(operation, values[1]) APPLY(operation, constant) APPLY(operation, 5)

extern "C" __global__ void operations(volatile int *values, int constant)
{
    TO_EACH_SOURCE("min.u32")
    TO_EACH_SOURCE("max.s32")
    TO_EACH_SOURCE("shl.b32")
    TO_EACH_SOURCE("shr.u32")
    TO_EACH_SOURCE("shr.s32")
    TO_EACH_SOURCE("mul.hi.u32")
}

extern "C" __global__ void pair_shifts(volatile unsigned long long *values)
{
    values[0] = values[1] >> 5;
}

template <typename T> __device__ void copy_through_shared(T *global, int *indices)
{
    extern __shared__ int4 shared[];
    ((T *)shared)[indices[0]] = global[threadIdx.x];
    __syncthreads();
    global[threadIdx.x] = ((T *)shared)[indices[1]];
}

extern "C" __global__ void accesses(int4 *data, int *indices)
{
    indices += threadIdx.x;
    copy_through_shared((unsigned char *)data, indices);
    copy_through_shared((unsigned short *)data, indices);
    copy_through_shared((int *)data, indices);
    copy_through_shared((int2 *)data, indices);
    copy_through_shared(data, indices);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(indices[0]), "l"(data));
}
