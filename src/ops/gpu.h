/* How an op family tells a plan which emitted kernels to launch.
 *
 * A planner adds launches in the order that they run. Each has a variant name, which must spell
 * everything that `emit` depends on, because kernels are cached by name. Row counts and strides
 * are parameters. Errors are kept until planning ends, so a planner checks nothing. */
#ifndef OPS_GPU_H
#define OPS_GPU_H

#include "base/error.h"
#include "ops/problem.h"

#include <sm86train/device.h>

struct kb;
struct gpu_planner;
struct router;

enum {
    GPU_MAX_ARGUMENTS = 64,
    GPU_MAX_GRID_X = INT32_MAX,
    GPU_MAX_GRID_YZ = 65535,
};

/* What varies from one call to the next. */
struct gpu_arguments {
    int64_t grid[3]; /* starts as 1, 1, 1; a zero skips the launch */
    int count;
    uint8_t bytes[GPU_MAX_ARGUMENTS];
    uint64_t values[GPU_MAX_ARGUMENTS];
};

/* Each gives the next parameter, in the order that `emit` declared them. The plan checks that the
 * counts and sizes agree. */
void gpu_pass_pointer(struct gpu_arguments *arguments, const void *pointer);
void gpu_pass_u32(struct gpu_arguments *arguments, uint32_t value);
void gpu_pass_i64(struct gpu_arguments *arguments, int64_t value);
void gpu_pass_f32(struct gpu_arguments *arguments, float value);

struct gpu_launch {
    /* Writes the kernel, with its parameters and block size, into a new builder. */
    void (*emit)(struct kb *builder, const void *spec);

    /* Sets the grid and passes the arguments, without allocating. It is also called once while
     * planning, at the planned rows and with pointers that lead nowhere. */
    void (*bind)(struct gpu_arguments *arguments, const void *spec,
                 const struct op_problem *problem, const struct op_call *call);

    const void *spec; /* the family's own struct, which the plan copies */
    size_t spec_bytes;
    int reduction_passes; /* as in sm86t_telemetry */
    int algorithm_passes;
};

/* The variant is such as "sm86-layer-norm-forward-f32-1024-v1": a-z, 0-9 and '-'. */
void gpu_add_launch(struct gpu_planner *planner, const struct gpu_launch *launch,
                    const char *variant_format, ...) PRINTF_LIKE(3, 4);

/* Reserves workspace for the whole run, and gives its offset, a multiple of 256. */
size_t gpu_reserve(struct gpu_planner *planner, size_t bytes);

/* With every field set. */
const sm86t_target *gpu_target(const struct gpu_planner *planner);

/* Whether the policy has SM86T_ALLOW_TF32. */
bool gpu_allows_tf32(const struct gpu_planner *planner);

/* Says that the kernels cannot serve this problem, and why. */
void gpu_decline(struct gpu_planner *planner, const char *format, ...) PRINTF_LIKE(2, 3);

typedef void gpu_plan_function(struct gpu_planner *planner, const struct op_problem *problem);

/* For ops that cuBLASLt can serve too: see ops/routes/routes.h. */
typedef void route_function(struct router *router, const struct op_problem *problem);

#endif
