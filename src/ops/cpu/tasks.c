/* Running a kernel's tasks in a known floating-point state. */
#include "ops/cpu/tasks.h"

enum {
    RANGES_PER_THREAD = 4 /* so that a thread which starts late still takes a fair part */
};

#if defined(__x86_64__)

#include <pmmintrin.h>

typedef unsigned float_state;

static float_state float_state_enter(void)
{
    float_state saved = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_NEAREST | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return saved;
}

static void float_state_leave(float_state saved)
{
    _mm_setcsr(saved);
}

#else

#include <fenv.h>

typedef fenv_t float_state;

static float_state float_state_enter(void)
{
    float_state saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
#if defined(__aarch64__)
    const uint64_t flush_to_zero = UINT64_C(1) << 24;
    __asm__ volatile("msr fpcr, %0" : : "r"(flush_to_zero));
#endif
    return saved;
}

static void float_state_leave(float_state saved)
{
    fesetenv(&saved);
}

#endif

void cpu_enter(cpu_run_function *run, const struct op_problem *problem, const struct op_call *call,
               struct pool *pool)
{
    float_state saved = float_state_enter();
    run(problem, call, pool);
    float_state_leave(saved);
}

struct tasks {
    pool_task *task;
    void *job;
};

static void run_task(void *context, int64_t task, int worker)
{
    const struct tasks *tasks = context;
    float_state saved = float_state_enter();
    tasks->task(tasks->job, task, worker);
    float_state_leave(saved);
}

void cpu_run_tasks(struct pool *pool, int64_t count, double elements, pool_task *task, void *job)
{
    if (elements >= 2 * CPU_TASK_ELEMENTS && pool_threads(pool) > 1) {
        pool_run(pool, count, run_task, &(struct tasks){task, job});
        return;
    }
    for (int64_t i = 0; i < count; i++)
        task(job, i, 0);
}

struct ranges {
    cpu_range_function *function;
    const void *job;
    int64_t count;
    int64_t unit;
    int64_t parts;
};

static void run_range(void *context, int64_t part, int worker)
{
    (void)worker;
    const struct ranges *all = context;
    all->function(all->job, cpu_aligned_part_start(all->count, all->unit, all->parts, part),
                  cpu_aligned_part_start(all->count, all->unit, all->parts, part + 1));
}

static void run_ranges(struct pool *pool, struct ranges ranges, int64_t elements_each)
{
    if (ranges.count == 0)
        return;
    int64_t threads = pool_threads(pool);
    ranges.parts = cpu_slab_count(ranges.count, elements_each, threads * RANGES_PER_THREAD);
    if (ranges.parts > threads)
        ranges.parts -= ranges.parts % threads;
    cpu_run_tasks(pool, ranges.parts, (double)ranges.count * elements_each, run_range, &ranges);
}

void cpu_run_ranges(struct pool *pool, int64_t count, int64_t elements_each,
                    cpu_range_function *function, const void *job)
{
    run_ranges(pool, (struct ranges){function, job, count, .unit = 1}, elements_each);
}

void cpu_run_elements(struct pool *pool, int64_t count, cpu_range_function *function,
                      const void *job)
{
    run_ranges(pool, (struct ranges){function, job, count, .unit = CPU_LINE_ELEMENTS}, 1);
}
