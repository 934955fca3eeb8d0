#include "support/failures.h"

#include "emu/driver_api.h"
#include "ops/devices.h"
#include "support/allocator.h"

#include <sm86train/emu.h>

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_CHANCES = 1 << 22,
    MOST_FAULTS_SHOWN = 8,
    DESCRIPTORS_WATCHED = 32,
    NAME_BYTES = 128
};

static const char *const KIND_NAMES[] = {
    [HOST_ALLOCATIONS] = "host allocations",
    [DRIVER_CALLS] = "driver calls",
    [EMULATOR_ALLOCATIONS] = "allocations of the emulator",
};

/* If one fails, the driver keeps what it was to give up. The first two come before each. */
static const char *const CALLS_THAT_GIVE_UP[] = {"cuCtxGetCurrent", "cuCtxPush", "cuCtxPop", "Free",
                                                 "Destroy",         "Unload",    "Release"};

const struct scenario *this_scenario;
static int64_t injected[sizeof KIND_NAMES / sizeof KIND_NAMES[0]];

static struct life {
    int64_t failing; /* 0 for none */
    bool lasts;
    uint32_t *origins;

    int refusals;
    bool is_complete;
    uint64_t digest, files_digest;
    int64_t chances; /* calls or allocations that might have failed */
    char fault[2048];
} life;

#define FAULT(...) ((void)(life.fault[0] || snprintf(life.fault, sizeof life.fault, __VA_ARGS__)))

/* A GPU that fails while it is opened is refused. */
static bool fits_the_failure(sm86t_status status)
{
    if (this_scenario->kind == HOST_ALLOCATIONS)
        return status == SM86T_ERROR_OUT_OF_MEMORY;
    if (status == SM86T_ERROR_OUT_OF_MEMORY)
        return this_scenario->kind == EMULATOR_ALLOCATIONS;
    return status == SM86T_ERROR_DEVICE || status == SM86T_ERROR_NO_DEVICE;
}

bool failure_may_pass(sm86t_status status, const char *call, bool can_repeat)
{
    bool is_first = life.failing && ++life.refusals == 1;
    if (!is_first || !fits_the_failure(status) || !*sm86t_last_error())
        FAULT("%s %s %s: %s", call, is_first ? "gave" : "had no cause to give",
              sm86t_status_name(status), sm86t_last_error());
    /* The emulator's work runs late, and then a failure sticks. */
    return can_repeat && is_first && !life.lasts && this_scenario->kind != EMULATOR_ALLOCATIONS;
}

void failure_note_result(const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++)
        life.digest = random_bits(&life.digest) ^ ((const uint8_t *)bytes)[at];
}

static int open_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTORS_WATCHED; descriptor++)
        count += fcntl(descriptor, F_GETFD) != -1;
    return count;
}

static int is_half_written(const char *path, const struct stat *facts, int kind)
{
    (void)facts;
    (void)kind;
    return strstr(path, ".partial") != NULL;
}

static void start_failing(void)
{
    bool is_driver = this_scenario->kind == DRIVER_CALLS;
    sm86t_set_last_error(SM86T_OK, "");
    sm86emu_reset_counters();
    sm86emu_fail_call(NULL, is_driver ? life.failing : 0,
                      life.lasts ? CUDA_ERROR_LAUNCH_FAILED : CUDA_ERROR_UNKNOWN);
    allocator_start((struct allocator_watch){
        .owner = this_scenario->kind == EMULATOR_ALLOCATIONS ? OWNER_EMULATOR : OWNER_HOST,
        .failing = is_driver ? 0 : life.failing,
        .lasts = life.lasts,
        .origins = life.origins,
        .most_origins = life.origins ? MOST_CHANCES : 0,
    });
}

static void stop_failing(void)
{
    sm86emu_counters counters;
    allocator_stop();
    sm86emu_fail_call(NULL, 0, CUDA_SUCCESS);
    sm86emu_read_counters(&counters);
    int64_t chances[] = {
        [HOST_ALLOCATIONS] = allocator_counts(OWNER_HOST).made,
        [DRIVER_CALLS] = (int64_t)counters.driver_calls,
        [EMULATOR_ALLOCATIONS] = allocator_counts(OWNER_EMULATOR).made,
    };
    life.chances = chances[this_scenario->kind];
}

static bool driver_would_not_give_up(void)
{
    const char *message = sm86emu_last_message();
    for (size_t at = 0; at < sizeof CALLS_THAT_GIVE_UP / sizeof CALLS_THAT_GIVE_UP[0]; at++) {
        if (strstr(message, CALLS_THAT_GIVE_UP[at]) && strstr(message, "as was asked"))
            return true;
    }
    return false;
}

/* The test holds the context too, or its end would take what the library had left in it. */
static void check_and_clear_driver(CUcontext context)
{
    CUcontext current = NULL;
    int references = 0;
    bool is_excused = driver_would_not_give_up();
    while (cuCtxPopCurrent_v2(&current) == CUDA_SUCCESS && !is_excused)
        FAULT("a context was left current");
    cuCtxPushCurrent_v2(context);
    bool is_spoiled = cuCtxSynchronize() != CUDA_SUCCESS; /* it then refuses to free anything */
    cuCtxPopCurrent_v2(&current);
    sm86emu_counters counters;
    sm86emu_read_counters(&counters);
    int64_t left = allocator_counts(OWNER_EMULATOR).live_blocks +
                   (int64_t)(counters.allocations - counters.releases);
    if (left && !is_excused && !is_spoiled)
        FAULT("the driver still holds %" PRId64 " things", left);
    while (cuDevicePrimaryCtxRelease_v2(0) == CUDA_SUCCESS)
        references++;
    if (references != 1 && !is_excused)
        FAULT("the context was retained %d times more than it was released", references - 1);
}

static void live(struct life start)
{
    CUcontext context;
    int descriptors = open_descriptors();
    life = start;
    sm86emu_clear_fault();
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
    assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    start_failing();
    life.is_complete = this_scenario->live() == SM86T_OK;
    this_scenario->release();
    stop_failing();
    struct allocator_counts left = allocator_counts(OWNER_HOST);
    if (left.live_blocks)
        FAULT("%" PRId64 " blocks of %" PRId64 " bytes leaked", left.live_blocks, left.live_bytes);
    if (open_descriptors() != descriptors)
        FAULT("a file was left open");
    if (ftw(scratch_folder(), is_half_written, DESCRIPTORS_WATCHED))
        FAULT("a half-written file was left");
    check_and_clear_driver(context);
    uint64_t results = life.digest;
    life.digest = 0;
    if (this_scenario->check)
        this_scenario->check();
    life.files_digest = life.digest;
    life.digest = results;
}

const char *failure_fault_of(const struct scenario *scenario)
{
    this_scenario = scenario;
    live((struct life){0}); /* what the process keeps for good is made now */
    live((struct life){0});
    return life.fault;
}

/* Lists the numbers of the chances to take, and gives how many there are. */
static int64_t choose(int64_t *numbers, const uint32_t *origins, int64_t chances)
{
    bool takes_all = this_scenario->kind == DRIVER_CALLS || chances <= this_scenario->sample ||
                     sweep_factor() > 1;
    int64_t count = 0;
    for (int64_t number = 1; number <= chances; number++) {
        int64_t at = takes_all ? count : 0;
        while (at < count && origins[numbers[at]] != origins[number])
            at++;
        if (at == count)
            numbers[count++] = number;
    }
    if (sweep_factor() || count <= this_scenario->sample)
        return count;
    uint64_t seed = 0; /* an even step could miss every call of one kind */
    for (int64_t at = 0; at < this_scenario->sample; at++)
        numbers[at] = numbers[random_between(&seed, at * count / this_scenario->sample,
                                             (at + 1) * count / this_scenario->sample - 1)];
    return this_scenario->sample;
}

static bool survives(int64_t number, bool lasts, const struct life *untroubled)
{
    live((struct life){.failing = number, .lasts = lasts});
    if (life.is_complete && life.digest != untroubled->digest)
        FAULT("the results changed");
    if ((life.is_complete || !this_scenario->starts_afresh) &&
        life.files_digest != untroubled->files_digest)
        FAULT("the files changed");
    injected[this_scenario->kind] += !lasts && life.chances >= number;
    if (!life.fault[0])
        return true;
    print_error("When number %" PRId64 " failed %s: %s\n  The driver's last message: %s\n", number,
                lasts ? "for good" : "once", life.fault, sm86emu_last_message());
    allocator_print_failure();
    return false;
}

static void fail_each(void **state)
{
    static uint32_t origins[MOST_CHANCES];
    static int64_t numbers[MOST_CHANCES];
    this_scenario = *state;
    live((struct life){0}); /* what the process keeps for good is made now */
    const struct life first = life;
    live((struct life){.origins = origins});
    assert_string_equal(life.fault, "");
    assert_true(life.is_complete && life.digest == first.digest);
    int64_t chances = life.chances;
    assert_in_range(chances, 1, MOST_CHANCES - 1);

    int64_t count = choose(numbers, origins, chances);
    int64_t reported = 0;
    int faults = 0;
    for (int64_t at = 0; at < count && faults < MOST_FAULTS_SHOWN; at++) {
        faults += !survives(numbers[at], false, &first) || !survives(numbers[at], true, &first);
        reported += life.refusals;
    }
    print_message("%" PRId64 " of %" PRId64 " were failed, and %" PRId64 " ended a life\n", count,
                  chances, reported);
    assert_int_equal(faults, 0);
    assert_true(2 * reported >= count);
}

int run_scenarios(const struct scenario *scenarios, size_t count)
{
    struct CMUnitTest *tests = calloc(count, sizeof *tests);
    char(*names)[NAME_BYTES] = calloc(count, sizeof *names);
    size_t chosen = 0;
    for (size_t at = 0; at < count; at++) {
        snprintf(names[at], NAME_BYTES, "%s on %s: %s", scenarios[at].name, scenarios[at].device,
                 KIND_NAMES[scenarios[at].kind]);
        if (filter_admits(FILTER_CASE, names[at]) && (scenarios[at].sample || sweep_factor()))
            tests[chosen++] =
                (struct CMUnitTest){names[at], fail_each, .initial_state = (void *)&scenarios[at]};
    }
    sm86emu_set(SM86EMU_QUIET, true);
    sm86emu_set(SM86EMU_THREADS, 1); /* so that each life numbers its allocations alike */
    int failed = _cmocka_run_group_tests("failures", tests, chosen, NULL, NULL);
    for (size_t kind = 0; kind < sizeof injected / sizeof injected[0]; kind++)
        print_message("%" PRId64 " %s were failed\n", injected[kind], KIND_NAMES[kind]);
    free(names);
    free(tests);
    return failed;
}
