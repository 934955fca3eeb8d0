/* What `sm86train qualify` found on a card. docs/formats.md has the file. */
#ifndef OPS_QUALIFY_EVIDENCE_H
#define OPS_QUALIFY_EVIDENCE_H

#include "base/sha256.h"
#include "ops/plan.h"

#include <sm86train/qualify.h>

struct evidence_trial {
    const struct op_contract *contract;
    struct sha256_text images;
    double work;
    double roofline_nanoseconds; /* 0 if the card has no rated speeds */
    struct evidence_finding finding;
};

/* One block of memory. */
struct sm86t_evidence {
    char card[SM86T_TRIAL_TEXT_BYTES];
    bool is_emulated;
    uint32_t multiprocessors;
    uint8_t sha256[SM86T_SHA256_BYTES]; /* of the file */
    size_t count;
    struct evidence_trial trials[];
};

sm86t_status evidence_read(sm86t_evidence **out, const char *path);

/* Reads the file into the device's target. One that is of another card or driver is not used, and
 * the device's note says so. */
sm86t_status evidence_attach(sm86t_device *device, const char *path);

/* The hash of the hashes of the plan's own kernels. */
void evidence_images(const sm86t_plan *plan, uint8_t images[SM86T_SHA256_BYTES]);
double evidence_work(const struct op_problem *problem);

/* The trial of this op and these very kernels that is nearest in size, with the failures of every
 * size. It is all zeros if there is none, or `evidence` is NULL. */
struct evidence_trial evidence_find(const sm86t_evidence *evidence, const sm86t_plan *plan);

#endif
