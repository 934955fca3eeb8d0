/* Plans: one op, resolved to kernels once and then run many times.
 *
 * Planning emits code and needs only a description of the target. Preparing loads the code onto a
 * device. Running never allocates or synchronises. A prepared plan may be run and read from several
 * threads at once, each run with a workspace of its own. */
#ifndef SM86TRAIN_PLAN_H
#define SM86TRAIN_PLAN_H

#include <sm86train/device.h>
#include <sm86train/kernel.h>
#include <sm86train/ops.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SM86T_ALL_ROWS (-1)

typedef struct sm86t_plan sm86t_plan;

/* Faster arithmetic that gives up some precision. Each is one bit, and a permission: a backend that
 * has no such path gives the usual result. */
enum {
    /* A GPU's matmul, linear and fused products may round f32 factors to TF32, which has 10
     * fraction bits, and multiply them on the tensor cores. Sums stay FP32. */
    SM86T_ALLOW_TF32 = 1
};

/* Says what resolution may choose. To force a backend or provider, forbid the others. */
typedef struct sm86t_policy {
    uint32_t size;
    sm86t_backend forbidden_backends;
    sm86t_provider forbidden_providers;
    uint64_t allowed; /* SM86T_ALLOW_* */
} sm86t_policy;

/* An op and its operands, in the order of its contract (see ops.h).
 *
 * A NULL operand, or one past the count, is left out. If `outputs` itself is NULL, every output is
 * wanted. An output of type SM86T_DTYPE_DEFAULT takes the contract's type and shape, and is dense.
 *
 * Planning looks at `data` only for its alignment, up to 16 bytes; NULL counts as aligned. */
typedef struct sm86t_op {
    uint32_t size;
    uint32_t accumulate; /* bit i: add to output i, instead of overwriting it */
    const char *contract;
    uint32_t input_count;
    uint32_t output_count;
    const sm86t_tensor *const *inputs;
    const sm86t_tensor *const *outputs;
    const sm86t_attributes *attributes;
    const sm86t_policy *policy;
} sm86t_op;

typedef struct sm86t_plan_info {
    uint32_t size;
    sm86t_backend backend;
    sm86t_provider provider; /* the fusion family, or none */
    const char *contract;
    int64_t rows;
    uint64_t workspace_bytes;
    uint32_t launch_count; /* of emitted kernels: a CPU plan has none */
    uint32_t declined_count;
    uint32_t step_count;
    uint32_t reserved;
} sm86t_plan_info;

/* One thing that a plan does when it runs. */
typedef struct sm86t_step {
    uint32_t size;
    sm86t_backend backend;
    const char *name; /* a kernel's variant, cuBLASLt's epilogue, or on the CPU the contract */
    int32_t launch;   /* its index among the emitted kernels; -1 if it has no image */
    uint32_t reserved;
} sm86t_step;

/* A candidate that resolution passed over: a backend, a provider, or with both set, one of
 * cuBLASLt's epilogues. cuBLASLt's own refusals join the list when it is prepared, and as it runs.
 */
typedef struct sm86t_declined {
    uint32_t size;
    sm86t_backend backend;
    sm86t_provider provider;
    const char *reason; /* belongs to the plan */
} sm86t_declined;

/* Checks `op`, resolves it and emits its kernels. `target` may be NULL for the defaults.
 *
 * Fails with SM86T_ERROR_INVALID if the op breaks its contract, SM86T_ERROR_UNSUPPORTED if no
 * backend can serve it, or SM86T_ERROR_EMIT. Then `rejection`, unless NULL, has the variant, the
 * offending value and the failure, which is SM86T_FAILURE_NONE if kernel.h lists none for it. */
SM86T_API sm86t_status sm86t_plan_create(sm86t_plan **out, const sm86t_op *op,
                                         const sm86t_target *target, sm86t_telemetry *rejection);

/* Its manifests, images and reasons go with it. */
SM86T_API void sm86t_plan_free(sm86t_plan *plan);

/* How the op was resolved, and what running it takes. */
SM86T_API sm86t_status sm86t_plan_describe(const sm86t_plan *plan, sm86t_plan_info *info);

/* An output's type, shape and strides. One that was left out has SM86T_DTYPE_DEFAULT. */
SM86T_API sm86t_status sm86t_plan_output(const sm86t_plan *plan, uint32_t index,
                                         sm86t_tensor *output);

/* One of its `step_count` steps, in the order that they run. */
SM86T_API sm86t_status sm86t_plan_step(const sm86t_plan *plan, uint32_t index, sm86t_step *step);

/* One of the `declined_count` candidates that were passed over. */
SM86T_API sm86t_status sm86t_plan_declined(const sm86t_plan *plan, uint32_t index,
                                           sm86t_declined *declined);

/* A launch's manifest. A launch over zero rows has none: the call fails with
 * SM86T_ERROR_EMIT, and still fills `result` with the failure and the telemetry. */
SM86T_API sm86t_status sm86t_plan_manifest(const sm86t_plan *plan, uint32_t launch,
                                           sm86t_plan_result *result);

/* A launch's cubin, once it has been decoded again and found to match its manifest. It fails with
 * SM86T_ERROR_EMIT if not, or as sm86t_plan_manifest does, and still fills `result`. */
SM86T_API sm86t_status sm86t_plan_image(const sm86t_plan *plan, uint32_t launch,
                                        sm86t_image_result *result);

/* Writes a launch's image in a folder that exists, as VARIANT.cubin, VARIANT.ptx and the manifest
 * VARIANT.yaml. Fails as sm86t_plan_image does, or with SM86T_ERROR_IO.
 *
 * With SM86TRAIN_DUMP=FOLDER in the environment, planning does this for each kernel that it emits,
 * and also writes its IR as VARIANT.ir and its machine code as VARIANT.sass. */
SM86T_API sm86t_status sm86t_plan_save_image(const sm86t_plan *plan, uint32_t launch,
                                             const char *folder);

/* Ties the plan to one device, which must be able to run what was resolved. If the driver refuses
 * a cubin and the policy allows PTX, the plan goes over to PTX, and lists SM86 as declined. */
SM86T_API sm86t_status sm86t_plan_prepare(sm86t_plan *plan, sm86t_device *device);

/* Queues the op over its first `rows` rows: from 0 to those planned, or SM86T_ALL_ROWS.
 *
 * `inputs` and `outputs` hold the data pointers, as many as the op's description counted. Each has
 * at least the alignment that was planned; one for an empty or absent operand may be NULL.
 * `workspace` is device memory of the plan's size, aligned to 256 bytes. */
SM86T_API sm86t_status sm86t_plan_run(const sm86t_plan *plan, const void *const *inputs,
                                      void *const *outputs, int64_t rows, void *workspace,
                                      sm86t_stream stream);

/* How many entries the catalogue has: plans for the default target that between them use every
 * emitter. */
SM86T_API uint32_t sm86t_catalogue_count(void);

/* An entry's op, as a static string. */
SM86T_API sm86t_status sm86t_catalogue_contract(uint32_t index, const char **contract);

/* Plans an entry. The caller frees the plan. */
SM86T_API sm86t_status sm86t_catalogue_plan(sm86t_plan **out, uint32_t index);

#ifdef __cplusplus
}
#endif

#endif
