/* The devices that tests run on, and the environment variables that choose what runs.
 *
 * SM86TRAIN_TEST_FILTER=DEVICE/CASE/TYPE/VARIATION runs only what matches. Each part is a shell
 * pattern, and one that is empty or left off matches everything: `emu/rms_norm-*` or `//bf16`. A
 * failure prints the filter that repeats it.
 *
 * SM86TRAIN_TEST_DEVICE=cuda:0 runs the tests on that device alone, in place of cpu and emu.
 *
 * The op cases hold a GPU to our own kernels. SM86TRAIN_TEST_CUBLASLT=1 lets them resolve to
 * cuBLASLt too, which need not round a value that passes between the parts of a fused op.
 *
 * With no filter, the emulator runs a sample of the trials. SM86TRAIN_TEST_SWEEP=1 runs them all,
 * and more mixtures. A greater number also gives every small case every variation, and multiplies
 * the random cases and graphs. */
#ifndef OPS_DEVICES_H
#define OPS_DEVICES_H

#include <sm86train/device.h>

#include <stdbool.h>

enum filter_part {
    FILTER_DEVICE,
    FILTER_CASE,
    FILTER_TYPE,
    FILTER_VARIATION
};

bool filter_admits(enum filter_part part, const char *name);

bool filter_is_set(void);
bool cublaslt_is_allowed(void);

/* 0 unless a longer sweep was asked for. */
int sweep_factor(void);

struct test_device {
    char name[32]; /* such as "cpu-avx2-3", with three threads, or "emu" */
    sm86t_device *handle;
    const sm86t_target *target;
    bool is_cpu;
    bool repeats_previous; /* must give the very bits of the device before it in the list */
};

/* Each vector set of this machine at 1 and 3 threads, then the emulator; ends with a NULL handle.
 */
struct test_device *test_devices(void);

/* They are opened afresh when next asked for, as the environment then says. */
void test_devices_close(void);

/* The emulator, with no fault left from before. Skips the test if it is not among them. */
struct test_device *test_device_emulator(void);

/* Makes the emulator run blocks and warps in another order, as a card may; or undoes that. */
void test_device_shuffle(const struct test_device *device, bool shuffled);

/* After a launch has failed, a GPU's context is of no more use. */
void test_device_reopen(struct test_device *device);

#endif
