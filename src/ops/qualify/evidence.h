/* What `sm86train qualify` found on a card, as resolution uses it. docs/formats.md has the file. */
#ifndef OPS_QUALIFY_EVIDENCE_H
#define OPS_QUALIFY_EVIDENCE_H

#include "ops/plan.h"

/* Reads the file into the device's target. One that is of another card or driver is not used, and
 * the device's note says so. */
sm86t_status evidence_attach(sm86t_device *device, const char *path);

/* The hash of the hashes of the plan's own kernels. */
void evidence_images(const sm86t_plan *plan, uint8_t images[SM86T_SHA256_BYTES]);
double evidence_work(const struct op_problem *problem);

/* The trial of this op and these very kernels that is nearest in size; all zeros if there is none.
 */
struct evidence_finding evidence_find(const sm86t_evidence *evidence, const sm86t_plan *plan);

#endif
