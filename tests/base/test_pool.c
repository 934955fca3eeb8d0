/* The thread pool, and the count of cores that sizes it. */
#include "base/cores.h"
#include "base/pool.h"
#include "support/test.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_TASKS = 200,
    MOST_THREADS = 17,
    LONGER_THAN_A_SPIN_US = 3000,
};

struct tally {
    int threads;
    int runs[MOST_TASKS]; /* plain, so that a thread sanitizer sees any missing order */
    atomic_int busy[MOST_THREADS];
    atomic_int clashes;
};

static void count_task(void *context, int64_t task, int worker)
{
    struct tally *tally = context;
    if (worker < 0 || worker >= tally->threads || atomic_exchange(&tally->busy[worker], 1)) {
        tally->clashes++;
        return;
    }
    tally->runs[task]++;
    if (task == MOST_TASKS / 2)
        sched_yield();
    tally->busy[worker] = 0;
}

static bool runs_each_once(struct pool *pool, int64_t count)
{
    struct tally tally = {.threads = pool_threads(pool)};
    pool_run(pool, count, count_task, &tally);
    for (int i = 0; i < MOST_TASKS; i++) {
        if (tally.runs[i] != (i < count))
            return false;
    }
    return tally.clashes == 0;
}

static void each_task_runs_once_on_a_worker_of_its_own(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int threads = 1; threads <= MOST_THREADS; threads += (threads + 1) / 2) {
        struct pool *pool;
        assert_ok(pool_create(&pool, threads));
        assert_int_equal(pool_threads(pool), threads);
        for (int round = 0; round < 300; round++) {
            int64_t most = round % 2 ? MOST_TASKS : threads;
            assert_true(runs_each_once(pool, random_between(&seed, 0, most)));
        }
        pool_free(pool);
    }
}

static void meet_task(void *context, int64_t task, int worker)
{
    (void)task;
    pthread_barrier_wait(context);
    if (worker != 0)
        usleep(LONGER_THAN_A_SPIN_US);
}

static void sleeping_workers_and_a_sleeping_caller_are_woken(void **state)
{
    (void)state;
    const int threads = 4;
    struct pool *pool;
    assert_ok(pool_create(&pool, threads));
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, threads);
    for (int round = 0; round < 5; round++) {
        usleep(LONGER_THAN_A_SPIN_US);
        pool_run(pool, threads, meet_task, &barrier);
    }
    pthread_barrier_destroy(&barrier);
    pool_free(pool);
}

static void note_thread(void *context, int64_t task, int worker)
{
    (void)task;
    (void)worker;
    *(pthread_t *)context = pthread_self();
}

static void a_single_task_runs_on_the_caller(void **state)
{
    (void)state;
    struct pool *pool;
    assert_ok(pool_create(&pool, 3));
    for (int round = 0; round < 100; round++) {
        pthread_t thread;
        pool_run(pool, 1, note_thread, &thread);
        assert_true(pthread_equal(thread, pthread_self()));
    }
    pool_free(pool);
}

/* A forked child has none of the workers, so it would hang if it waited for one. */
static void absent_workers_are_not_waited_for(void **state)
{
    (void)state;
    struct pool *pool;
    assert_ok(pool_create(&pool, 4));
    pid_t child = fork();
    if (child == 0) {
        bool passed = runs_each_once(pool, MOST_TASKS);
        pool_free(pool);
        _exit(!passed);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    pool_free(pool);
}

static void a_pool_needs_a_thread(void **state)
{
    (void)state;
    struct pool *pool;
    assert_refused(pool_create(&pool, 0), SM86T_ERROR_INVALID, "at least 1 thread");
    pool_free(pool);
}

static void the_affinity_mask_limits_the_cores(void **state)
{
    (void)state;
    cpu_set_t saved;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof saved, &saved), 0);
    assert_in_range(pool_available_cores(), 1, CPU_COUNT(&saved));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int cores = pool_available_cores();
    assert_int_equal(sched_setaffinity(0, sizeof saved, &saved), 0);
    assert_int_equal(cores, 1);
}

/* Writes a file in the scratch folder, with the folders that lead to it. */
static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    write_whole_file(path, text, strlen(text));
}

static int quota_for(const char *membership)
{
    char path[PATH_MAX];
    put("membership", membership);
    snprintf(path, sizeof path, "%s/membership", scratch_folder());
    return cores_by_quota(path, scratch_folder());
}

static void the_tightest_quota_limits_the_cores(void **state)
{
    (void)state;
    put("a/b/cpu.max", "max 100000\n");
    assert_int_equal(quota_for("0::/a/b\n"), INT_MAX);
    put("a/b/cpu.max", "450000 100000\n");
    assert_int_equal(quota_for("0::/a/b\n"), 5);
    put("a/cpu.max", "150000 50000\n");
    assert_int_equal(quota_for("0::/a/b\n"), 3);
    assert_int_equal(quota_for("0::/\nnonsense\n"), INT_MAX);

    const char *first_version = "5:memory:/a\n4:cpu,cpuacct:/hidden/from/a/container\n";
    put("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(quota_for(first_version), INT_MAX);
    put("cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(quota_for(first_version), 2);
}

int main(void)
{
    alarm(120); /* a lost wake-up is a hang */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_on_a_worker_of_its_own),
        cmocka_unit_test(sleeping_workers_and_a_sleeping_caller_are_woken),
        cmocka_unit_test(a_single_task_runs_on_the_caller),
        cmocka_unit_test(absent_workers_are_not_waited_for),
        cmocka_unit_test(a_pool_needs_a_thread),
        cmocka_unit_test(the_affinity_mask_limits_the_cores),
        cmocka_unit_test(the_tightest_quota_limits_the_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
