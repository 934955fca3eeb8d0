/* A plan on a device, with operands of its own that hold seeded values. */
#ifndef OPS_QUALIFY_BENCH_H
#define OPS_QUALIFY_BENCH_H

#include "ops/plan.h"

struct bench {
    sm86t_device *device;
    sm86t_plan *plan; /* prepared; the bench frees it */
    struct op_call call;
    int runs; /* that bench_queue makes */
};

/* Of the operands, for this many rows. */
int64_t bench_bytes(const struct op_problem *problem, int64_t rows);

/* Allocates and fills the operands: the same problem gets the same values on any device. Outputs
 * that are not read start as NaN. */
sm86t_status bench_fill(struct bench *bench, int64_t rows);

/* A device_work, whose context is a bench. */
sm86t_status bench_queue(void *context, sm86t_stream stream);

/* Fails with SM86T_ERROR_DEVICE, naming an element, unless every output is as the reference's.
 * `error` is the largest, as a share of what is allowed. */
sm86t_status bench_compare(const struct bench *bench, const struct bench *reference, double *error);

void bench_free(struct bench *bench);

#endif
