/* A quick trial of emitted code on a GPU, before anything depends on it. */
#ifndef OPS_SELF_CHECK_H
#define OPS_SELF_CHECK_H

#include <sm86train/device.h>

/* How a device's note starts if it has gone over to PTX. */
#define SELF_CHECK_NOTE "the machine code failed its self-check"

/* Runs a few small ops through one backend, and compares each result with the CPU device's. A
 * refused image, a fault and a wrong result all fail with SM86T_ERROR_DEVICE. */
sm86t_status self_check(sm86t_device *gpu, sm86t_backend backend);

#endif
