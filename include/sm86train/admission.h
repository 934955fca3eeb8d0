/* Admission: what a program needs of a device, held against what is observed of it.
 *
 * Opening a device always judges it, by the requirements in its options. A verdict shows the same
 * judgement finding by finding, for a device that is refused as well as for one that is admitted.
 */
#ifndef SM86TRAIN_ADMISSION_H
#define SM86TRAIN_ADMISSION_H

#include <sm86train/device.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Every GPU must also have unified addressing and timestamps, and run our kernels correctly with
 * no host fallback. The CPU is asked only for memory: the larger of the two sizes. */
struct sm86t_requirements {
    uint32_t size;
    uint32_t compute_capability; /* 10 * major + minor; never below 86 for cubins or 80 for PTX */
    uint64_t free_memory_bytes;
    uint64_t mapped_range_end; /* one range of addresses must map from 0 to here; default 1 MiB */
    uint64_t grid_x;           /* blocks along x; default 2^31 - 1, which any kernel may use */
};

/* One requirement. Those that are true or false are 1 or 0. The strings belong to the verdict.
 *
 * In order, a GPU's are: compute-capability, free-memory, mapped-range-end, grid-x,
 * unified-addressing, submission, timestamps, host-fallbacks, resource-manager, qmd, pushbuffer and
 * gpfifo. Those from submission on need a launch, so a GPU too old for one does not have them. */
typedef struct sm86t_finding {
    uint32_t size;
    uint32_t is_met;
    const char *requirement;
    uint64_t wanted; /* the least; for host-fallbacks, the most */
    uint64_t observed;
    const char *summary;  /* for people, such as "wanted 8.0, observed 7.5" */
    const char *evidence; /* how it was observed, or what went wrong */
} sm86t_finding;

typedef struct sm86t_verdict sm86t_verdict;

/* How many GPUs the driver finds, admitted or not. Fails with SM86T_ERROR_NO_DEVICE, and says why,
 * if there is no working driver. */
SM86T_API sm86t_status sm86t_gpu_count(uint32_t *count);

/* Judges the device that sm86t_device_open would try, and holds it until the verdict is freed. A
 * refusal is not a failure here: this fails only if there is no device to judge. */
SM86T_API sm86t_status sm86t_verdict_create(sm86t_verdict **out, const char *name,
                                            const sm86t_device_options *options);

/* Also lets go of the device that it judged. */
SM86T_API void sm86t_verdict_free(sm86t_verdict *verdict);

/* SM86T_OK if the device is admitted. Otherwise it fails with SM86T_ERROR_NO_DEVICE, and the
 * message names each unmet requirement with its wanted and observed values. */
SM86T_API sm86t_status sm86t_verdict_check(const sm86t_verdict *verdict);

/* As sm86t_device_describe. The strings and the target belong to the verdict. */
SM86T_API sm86t_status sm86t_verdict_describe_device(const sm86t_verdict *verdict,
                                                     sm86t_device_info *info);

/* How many findings there are; 0 for NULL. */
SM86T_API uint32_t sm86t_verdict_count(const sm86t_verdict *verdict);

/* One finding, in the order given above. */
SM86T_API sm86t_status sm86t_verdict_at(const sm86t_verdict *verdict, uint32_t index,
                                        sm86t_finding *finding);

#ifdef __cplusplus
}
#endif

#endif
