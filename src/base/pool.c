/* The thread pool. Each thread has a share of the tasks, so that it meets the same data from one
 * run to the next, and takes from the others' shares once its own is empty. The caller can thus do
 * every task itself, and never waits for a worker that is asleep or has no core. */
#include "base/pool.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/system.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CACHE_LINE = 128, /* lines are fetched in pairs */
    SPINS_PER_YIELD = 256,
};

/* Long enough to bridge the gap between two ops of a step. */
#define SPIN_SECONDS 200e-6

/* A number that threads wait to see change. */
struct signal {
    _Alignas(CACHE_LINE) atomic_uint value;
    atomic_int sleepers;
};

struct worker {
    _Alignas(CACHE_LINE) _Atomic int64_t left; /* of its share, which ends at `end` */
    int64_t end;
    struct pool *pool;
    pthread_t thread;
};

struct pool {
    struct signal started;
    struct signal finished;

    /* A worker reads `task`, `context` and `end` only while it holds a task, when they are fixed.
     */
    _Alignas(CACHE_LINE) _Atomic int64_t unfinished;
    pool_task *task;
    void *context;

    _Alignas(CACHE_LINE) atomic_bool stopping;
    int threads;
    int running; /* workers 1 to this have a thread */
    int64_t process;
    struct worker workers[];
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void signal_raise(struct signal *signal, int most_to_wake)
{
    atomic_fetch_add(&signal->value, 1);
    if (atomic_load(&signal->sleepers) > 0)
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, most_to_wake, NULL, NULL, 0);
}

static bool signal_spin(struct signal *signal, unsigned seen)
{
    for (int i = 0; i < SPINS_PER_YIELD; i++) {
        if (atomic_load(&signal->value) != seen)
            return true;
        relax();
    }
    return false;
}

/* Yields while it spins, in case the thread that it waits for needs this core. */
static void signal_wait(struct signal *signal, unsigned seen)
{
    if (signal_spin(signal, seen))
        return;
    double deadline = system_seconds() + SPIN_SECONDS;
    while (system_seconds() < deadline) {
        sched_yield();
        if (signal_spin(signal, seen))
            return;
    }
    atomic_fetch_add(&signal->sleepers, 1);
    while (atomic_load(&signal->value) == seen)
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    atomic_fetch_sub(&signal->sleepers, 1);
}

/* Runs tasks until the owner's share is empty, and counts them. */
static int64_t drain(struct pool *pool, struct worker *owner, int self)
{
    int64_t done = 0;
    int64_t left = atomic_load(&owner->left);
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&owner->left, &left, left - 1))
            continue;
        pool->task(pool->context, owner->end - left, self);
        done++;
        left--;
    }
    return done;
}

static void work(struct pool *pool, int self)
{
    int64_t done = 0;
    for (int i = 0; i < pool->threads; i++)
        done += drain(pool, &pool->workers[(self + i) % pool->threads], self);
    if (done > 0 && atomic_fetch_sub(&pool->unfinished, done) == done)
        signal_raise(&pool->finished, 1);
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    for (;;) {
        unsigned seen = atomic_load(&pool->started.value);
        if (atomic_load(&pool->stopping))
            return NULL;
        work(pool, (int)(worker - pool->workers));
        signal_wait(&pool->started, seen);
    }
}

/* Workers block every signal, since those belong to the program. Returns an errno value. */
static int start_workers(struct pool *pool)
{
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = 0;
    while (!error && pool->running + 1 < pool->threads) {
        struct worker *worker = &pool->workers[pool->running + 1];
        worker->pool = pool;
        error = pthread_create(&worker->thread, NULL, worker_main, worker);
        pool->running += !error;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

sm86t_status pool_create(struct pool **out, int threads)
{
    *out = NULL;
    REQUIRE(threads >= 1, "a pool needs at least 1 thread, not %d", threads);
    size_t bytes = sizeof(struct pool) + (size_t)threads * sizeof(struct worker);
    struct pool *pool = memory_allocate_aligned(bytes);
    if (!pool)
        return failure_out_of_memory();
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->process = system_process_id();
    int error = start_workers(pool);
    if (error) {
        pool_free(pool);
        return failure(SM86T_ERROR_OUT_OF_MEMORY, "cannot start %d threads: %s", threads,
                       strerror(error));
    }
    *out = pool;
    return SM86T_OK;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    signal_raise(&pool->started, INT_MAX);
    bool forked = pool->process != system_process_id(); /* the workers stayed in the parent */
    for (int i = 1; !forked && i <= pool->running; i++)
        pthread_join(pool->workers[i].thread, NULL);
    memory_free(pool);
}

int pool_threads(const struct pool *pool)
{
    return pool->threads;
}

void pool_run(struct pool *pool, int64_t count, pool_task *task, void *context)
{
    if (count <= 1 || pool->threads == 1) {
        for (int64_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    unsigned seen = atomic_load(&pool->finished.value);
    pool->task = task;
    pool->context = context;
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    int sharers = (int)min_i64(count, pool->threads);
    int64_t end = 0;
    for (int i = 0; i < sharers; i++) {
        int64_t share = count / sharers + (i < count % sharers);
        end += share;
        pool->workers[i].end = end;
        atomic_store_explicit(&pool->workers[i].left, share, memory_order_release);
    }
    signal_raise(&pool->started, sharers - 1);
    work(pool, 0);
    signal_wait(&pool->finished, seen);
}
