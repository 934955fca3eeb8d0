/* How CPU kernels start, and share their work among threads.
 *
 * Kernels round to nearest, trap nothing, and treat denormals as zero, which would otherwise be a
 * hundred times slower. Each thread's own floating-point state is put back afterwards. */
#ifndef OPS_CPU_TASKS_H
#define OPS_CPU_TASKS_H

#include "base/numbers.h"
#include "base/pool.h"
#include "ops/cpu.h"

enum {
    /* Less work than this, counted in elements of a simple pass, is not worth a second thread. */
    CPU_TASK_ELEMENTS = 16384,

    /* The multiply-adds of a matrix product that take as long as one such element. */
    CPU_PRODUCTS_PER_ELEMENT = 16,

    /* Ranges of elements start at multiples of this, so that threads share no cache line. */
    CPU_LINE_ELEMENTS = 64,
};

typedef void cpu_run_function(const struct op_problem *problem, const struct op_call *call,
                              struct pool *pool);

void cpu_enter(cpu_run_function *run, const struct op_problem *problem, const struct op_call *call,
               struct pool *pool);

/* Defines the kernel that CPU_DECLARE(name) declares. */
#define CPU_DEFINE(name, workspace, run)                                                           \
    static void name##_enter(const struct op_problem *problem, const struct op_call *call,         \
                             struct pool *pool)                                                    \
    {                                                                                              \
        cpu_enter(run, problem, call, pool);                                                       \
    }                                                                                              \
    const struct cpu_kernel SIMD_NAME(name) = {workspace, name##_enter}

/* Runs numbered tasks, which are `elements` of work in all. */
void cpu_run_tasks(struct pool *pool, int64_t count, double elements, pool_task *task, void *job);

/* Covers items 0 to count - 1 with ranges. Where they are cut depends on the number of threads. */
typedef void cpu_range_function(const void *job, int64_t begin, int64_t end);
void cpu_run_ranges(struct pool *pool, int64_t count, int64_t elements_each,
                    cpu_range_function *function, const void *job);

/* The same, over single elements. */
void cpu_run_elements(struct pool *pool, int64_t count, cpu_range_function *function,
                      const void *job);

/* A sum over items is taken in slabs, whose number depends on the shape alone, so that its bits do
 * not depend on the threads. This is from 1 to `most`, and does not fall as `count` grows. */
static inline int64_t cpu_slab_count(int64_t count, int64_t elements_each, int64_t most)
{
    int64_t least_items = divide_up(CPU_TASK_ELEMENTS, max_i64(elements_each, 1));
    return max_i64(1, min_i64(count / least_items, most));
}

/* Where part number `part` starts, when `count` items are cut into nearly equal parts. */
static inline int64_t cpu_part_start(int64_t count, int64_t parts, int64_t part)
{
    return part * (count / parts) + min_i64(part, count % parts);
}

/* The same, cutting only at multiples of `unit`. */
static inline int64_t cpu_aligned_part_start(int64_t count, int64_t unit, int64_t parts,
                                             int64_t part)
{
    return min_i64(count, unit * cpu_part_start(divide_up(count, unit), parts, part));
}

/* Hands out the next floats of a worker's scratch. */
static inline float *cpu_take(float **scratch, int64_t floats)
{
    *scratch += floats;
    return *scratch - floats;
}

#endif
