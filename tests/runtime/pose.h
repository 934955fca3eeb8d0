/* Makes "emu" pose as another card, or as a faulty one. Kernels still run on the emulator. */
#ifndef RUNTIME_POSE_H
#define RUNTIME_POSE_H

#include <sm86train/device.h>

#include <stdbool.h>

enum pose_cubins {
    CUBINS_WORK,
    CUBINS_ARE_REFUSED,
    CUBINS_MISS_A_BLOCK, /* so their results are wrong */
    CUBINS_FAULT         /* their first pointer leads nowhere */
};

/* Zero leaves the emulator as it is. */
struct pose {
    int compute_capability;
    int largest_grid_x;
    bool lacks_unified_addressing;
    bool lacks_timestamps;
    enum pose_cubins cubins;
    const char *ptxas; /* compiles PTX, as a driver would; without it PTX is refused */
};

void pose_as(struct pose wanted);

/* A teardown for cmocka: ends the pose, and clears any fault. */
int pose_end(void **state);

/* Adds two vectors in one call, waits, and checks the sum if that succeeds. */
sm86t_status pose_add_vectors(sm86t_device *device, int64_t count);

#endif
