/* Build plans: an ordered record, in YAML, that pins a whole run.
 *
 * Its entries are system, model, objective, learner, target, requirements, capability-evidence,
 * schedule, memory, host-emitter, final-host-elf, device-image, qmd, pushbuffer, gpfifo,
 * checkpoint, request-protocol, evidence and physical-lane. docs/formats.md says what each holds.
 * Use a build plan from one thread at a time. */
#ifndef SM86TRAIN_BUILD_PLAN_H
#define SM86TRAIN_BUILD_PLAN_H

#include <sm86train/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sm86t_build_plan sm86t_build_plan;

/* What only the application can say of its run, in its own words. Each may be NULL. */
typedef struct sm86t_build_plan_options {
    uint32_t size;
    uint32_t reserved;
    const char *system;
    const char *model;
    const char *objective;
    const char *checkpoint;
    const char *request_protocol; /* how the trained model is asked, and how it answers */

    /* The application's own versioned names for the ops that it rests on: a name and then a
     * contract that the run must use, again and again, and last NULL. */
    const char *const *realizations;
} sm86t_build_plan_options;

/* A value that is not as the plan recorded it. The strings last until the plan's next check. */
typedef struct sm86t_difference {
    uint32_t size;
    uint32_t reserved;
    const char *entry;    /* such as "device-image" */
    const char *path;     /* such as "target.compute-capability" or "schedule[3].op" */
    const char *recorded; /* NULL if the plan does not have it */
    const char *current;  /* NULL if this run does not have it */
} sm86t_difference;

/* Records a compiled graph, with its store, its device, this library and this program. Set the
 * store's optimizer first, if it is to have one. `options` may be NULL. */
SM86T_API sm86t_status sm86t_build_plan_create(sm86t_build_plan **out, const sm86t_graph *graph,
                                               const sm86t_build_plan_options *options);

/* Fails with SM86T_ERROR_FORMAT, naming the line, unless the file is a whole build plan, and with
 * SM86T_ERROR_UNSUPPORTED if it is past the limits of docs/formats.md. */
SM86T_API sm86t_status sm86t_build_plan_load(sm86t_build_plan **out, const char *path);

/* Its text and its differences go with it. */
SM86T_API void sm86t_build_plan_free(sm86t_build_plan *plan);

/* The file appears whole or not at all. */
SM86T_API sm86t_status sm86t_build_plan_save(const sm86t_build_plan *plan, const char *path);

/* The YAML, which belongs to the plan; NULL for NULL. */
SM86T_API const char *sm86t_build_plan_text(const sm86t_build_plan *plan);

/* Holds the plan against the one that this graph gives on this build and this device, and counts
 * the values that differ. A difference is not a failure. What admission observed, such as the free
 * memory, is not compared: only whether each requirement was met. */
SM86T_API sm86t_status sm86t_build_plan_check(sm86t_build_plan *plan, const sm86t_graph *graph,
                                              const sm86t_build_plan_options *options,
                                              uint32_t *difference_count);

/* One of those that the latest check found, in the order of the entries. */
SM86T_API sm86t_status sm86t_build_plan_difference(const sm86t_build_plan *plan, uint32_t index,
                                                   sm86t_difference *difference);

#ifdef __cplusplus
}
#endif

#endif
