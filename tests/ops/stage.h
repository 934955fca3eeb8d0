/* Runs a trial on a device, and judges what comes back. */
#ifndef OPS_STAGE_H
#define OPS_STAGE_H

#include "ops/devices.h"
#include "ops/trial.h"

/* A trial's op. It points into itself, so it must not be copied. */
struct description {
    sm86t_op op;
    sm86t_attributes attributes;
    sm86t_policy policy;
    sm86t_tensor tensors[MOST_OPERANDS];
    const sm86t_tensor *operands[MOST_OPERANDS];
};

/* With the variation's shapes and strides, and no data. */
void trial_describe(const struct trial *trial, struct description *description);

/* One allocation on the device. */
struct block {
    size_t bytes;
    size_t start;    /* of the data, after the leading guard */
    char *memory;    /* on the device */
    uint8_t *before; /* what it is given */
    uint8_t *after;  /* what came back */
};

/* Input blocks end with their last element, so that the emulator sees a read past it, and have NaN
 * between their rows. Output blocks have guard bytes all round. The last block is the workspace. */
struct stage {
    struct trial *trial;
    struct test_device *device;
    struct description description;
    struct block blocks[MOST_OPERANDS + 1];
    sm86t_plan *plan;
    sm86t_status status;
    uint64_t digest;  /* of the outputs' bits */
    char fault[1280]; /* why the latest step returned false */
};

/* Lays out the operands, and plans the op. */
bool stage_open(struct stage *stage, struct trial *trial, struct test_device *device);

/* Takes the values of another trial, with the same layout, and keeps the plan. */
void stage_load(struct stage *stage, struct trial *trial);

/* Fills every block, runs the plan, and brings every block back. */
bool stage_run(struct stage *stage);

/* Compares the outputs with the reference, and every other byte with what it was. */
bool stage_check(struct stage *stage);
void stage_close(struct stage *stage);

/* All of the above, and a second run if the variation asks for one. */
bool stage_perform(struct stage *stage, struct trial *trial, struct test_device *device);

#endif
