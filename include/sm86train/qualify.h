/* Trials of the catalogue's kernels on a card, against the CPU device.
 *
 * `sm86train qualify` runs them all and writes an evidence file. A device that is opened with that
 * file resolves each op that it has evidence for to the backend that was right and fastest. */
#ifndef SM86TRAIN_QUALIFY_H
#define SM86TRAIN_QUALIFY_H

#include <sm86train/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SM86T_TRIAL_KERNELS 8
#define SM86T_TRIAL_TEXT_BYTES 256

typedef uint32_t sm86t_outcome;
enum {
    SM86T_OUTCOME_UNAVAILABLE = 0, /* the backend cannot serve this op here */
    SM86T_OUTCOME_PASSED = 1,
    SM86T_OUTCOME_FAILED = 2 /* a wrong result, or a fault that may leave the device unusable */
};

/* It holds no pointer, so that it can be sent from one process to another. */
typedef struct sm86t_trial {
    uint32_t size;
    sm86t_outcome outcome;
    char message[SM86T_TRIAL_TEXT_BYTES]; /* why it did not pass */
    char card[SM86T_TRIAL_TEXT_BYTES];    /* the card and its driver: what evidence is tied to */
    char contract[SM86T_VARIANT_BYTES];
    char operands[SM86T_TRIAL_TEXT_BYTES]; /* the type and shape of each input that was timed */

    double error;   /* the largest, as a share of what the trial allows */
    double seconds; /* of one run, by the device's clock */
    double work;    /* the size of what was timed, by which evidence finds the nearest op */
    /* The least time that the card's rated speeds allow; 0 for an emulator, which has none. */
    double roofline_seconds;

    /* Our kernels for the op, whichever backend was tried, and the hash of all their hashes. */
    uint32_t kernel_count;
    uint32_t is_emulated;
    char variants[SM86T_TRIAL_KERNELS][SM86T_VARIANT_BYTES];
    uint8_t sha256[SM86T_TRIAL_KERNELS][SM86T_SHA256_BYTES];
    uint8_t images[SM86T_SHA256_BYTES];
    uint32_t multiprocessors; /* of the card, on which the choice of kernels depends */
    uint32_t reserved;
} sm86t_trial;

/* Tries one entry of the catalogue on one backend of a GPU: SM86, PTX or cuBLASLt. The op is
 * checked at the least size that keeps its kernels, and timed at the catalogue's size if that fits.
 *
 * A trial that does not pass is still SM86T_OK, but one that runs out of memory has no outcome. A
 * kernel's fault ends all GPU work in its process, so run trials in a process of their own. */
SM86T_API sm86t_status sm86t_trial_run(sm86t_device *device, uint32_t entry, sm86t_backend backend,
                                       sm86t_trial *trial);

/* Fills in only the contract, the card and the kernels, and runs nothing. */
SM86T_API sm86t_status sm86t_trial_describe(sm86t_device *device, uint32_t entry,
                                            sm86t_trial *trial);

#ifdef __cplusplus
}
#endif

#endif
