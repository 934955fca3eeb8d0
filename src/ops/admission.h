/* Judging an opened device. */
#ifndef OPS_ADMISSION_H
#define OPS_ADMISSION_H

#include <sm86train/admission.h>

/* Takes over the device, which nothing else uses yet, and frees it on failure. A GPU whose machine
 * code fails the self-check goes over to PTX. */
sm86t_status admission_judge(sm86t_verdict **out, sm86t_device *device,
                             const sm86t_requirements *wanted);

sm86t_device *admission_device(const sm86t_verdict *verdict);

/* Leaves a copy of the findings in the device's records, for build plans. */
sm86t_status admission_keep(const sm86t_verdict *verdict);

#endif
