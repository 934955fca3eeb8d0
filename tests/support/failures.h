/* Lives a scenario again and again, with another allocation or driver call failing each time.
 *
 * Each failure is tried twice. First it passes: the call that met it is made again, and the results
 * must be those of an untroubled life. Then it lasts, as a full heap or a kernel's fault does, and
 * the scenario gives up. Either way the status must say what happened, and once the handles are
 * freed no block, open or half-written file, or object of the driver's may be left.
 *
 * A long scenario fails only the first allocation that each chain of calls makes, and a sample of
 * those and of its driver calls. SM86TRAIN_TEST_SWEEP=1 takes the whole of that and not a sample,
 * and 2 fails every allocation. */
#ifndef SUPPORT_FAILURES_H
#define SUPPORT_FAILURES_H

#include "support/test.h"

enum failure_kind {
    HOST_ALLOCATIONS,
    DRIVER_CALLS,
    EMULATOR_ALLOCATIONS /* which make a driver call fail from within */
};

struct scenario {
    const char *name;
    const char *device;
    enum failure_kind kind;
    int64_t sample;             /* how many failures `make test` has time for; may be 0 */
    sm86t_status (*live)(void); /* gives what a STEP gives */
    void (*release)(void);      /* frees what it holds, however far it got */
    void (*check)(void);        /* after that, with nothing failing; may be NULL */
    bool starts_afresh;         /* `check` removes what the life wrote */
};

extern const struct scenario *this_scenario;

/* Of a test that has a function `release`. */
#define SCENARIO(live, device, kind, sample, ...)                                                  \
    {                                                                                              \
#live, device, kind, sample, live, release, __VA_ARGS__                                    \
    }

/* A call that changes nothing if it fails. */
#define STEP(call) TAKE_STEP(call, true)

/* One that may fail part-way, after which the scenario can only free what it holds. */
#define LAST_CHANCE(call) TAKE_STEP(call, false)

#define TAKE_STEP(call, can_repeat)                                                                \
    do {                                                                                           \
        sm86t_status status_;                                                                      \
        while ((status_ = (call)) != SM86T_OK) {                                                   \
            if (!failure_may_pass(status_, #call, can_repeat))                                     \
                return status_;                                                                    \
        }                                                                                          \
    } while (0)

bool failure_may_pass(sm86t_status status, const char *call, bool can_repeat);

/* Adds to the results of this life. Those of `check` must be the same even if it gave up, unless
 * the scenario says `starts_afresh`. */
void failure_note_result(const void *bytes, size_t size);

/* What is wrong with one untroubled life; "" if nothing is. */
const char *failure_fault_of(const struct scenario *scenario);

/* Runs each that the CASE part of SM86TRAIN_TEST_FILTER admits as a test, and prints the totals. */
int run_scenarios(const struct scenario *scenarios, size_t count);

#endif
