/* Graphs: record ops once, compile them with their gradients, and run them many times.
 *
 * Compiling fuses and differentiates the graph, plans every op, and lays out all that they need in
 * one arena, where tensors that are never live together share memory. Running never waits, and
 * allocates only to record a CUDA graph, once.
 *
 * A store and all of its graphs are for one thread at a time. Compiling a graph, giving it an arena
 * and freeing it may wait for the whole device, so do them outside any stream capture. */
#ifndef SM86TRAIN_GRAPH_H
#define SM86TRAIN_GRAPH_H

#include <sm86train/plan.h>
#include <sm86train/store.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sm86t_graph sm86t_graph;

/* A tensor of one graph. Zero is none, and leaves out an optional operand. */
typedef uint32_t sm86t_value;

enum {
    SM86T_GRAPH_ACCUMULATE = 1, /* backward adds to the store's gradients, loss and count */
    SM86T_GRAPH_OWN_ARENA = 2,  /* the caller gives the arena, with sm86t_graph_set_arena */
    SM86T_GRAPH_NO_REPLAY = 4,  /* every kernel is launched on its own, and no CUDA graph is made */

    /* The forward phase saves only a few values, and the backward phase works the others out again
     * from those. The arena is smaller, a step is slower, and every result has the same bits. */
    SM86T_GRAPH_RECOMPUTE = 8,

    /* Dropout passes its input on, as it does in any graph with neither a loss nor a seed. */
    SM86T_GRAPH_EVALUATION = 16,

    /* It can be described, but not run: neither an arena nor the store's memory is allocated. */
    SM86T_GRAPH_PLAN_ONLY = 32
};

typedef struct sm86t_graph_options {
    uint32_t size;
    uint32_t flags;             /* SM86T_GRAPH_* */
    const sm86t_policy *policy; /* for every op; forbidding all providers turns fusion off */
} sm86t_graph_options;

typedef uint32_t sm86t_phase;
enum {
    SM86T_PHASE_FORWARD = 1,
    SM86T_PHASE_BACKWARD = 2, /* uses up what the forward phase saved */
    SM86T_PHASE_UPDATE = 4,   /* as sm86t_store_update */
    SM86T_PHASE_ALL = 7
};

typedef struct sm86t_graph_info {
    uint32_t size;
    uint32_t plan_count;
    uint64_t arena_bytes;
    uint64_t unshared_bytes; /* what the arena would take if nothing shared memory */
    uint32_t fusion_count;
    uint32_t reserved;
} sm86t_graph_info;

/* A candidate for fusion: ops that were joined, or that were not. It points into the graph. */
typedef struct sm86t_fusion {
    uint32_t size;
    sm86t_backend backend; /* that of `plan` */
    sm86t_provider provider;
    const char *contract;   /* the fused op; NULL if the ops beside this one complete none */
    const char *parts;      /* such as "add, rms_norm" */
    const char *reason;     /* why it was declined; NULL if it was fused */
    const sm86t_plan *plan; /* NULL unless it runs as it is: it may be part of a larger one */
} sm86t_fusion;

/* A graph on the store's device. The store may have no parameters. */
SM86T_API sm86t_status sm86t_graph_create(sm86t_graph **out, sm86t_store *store);

/* Its values, plans and views go with it. The store stays. */
SM86T_API void sm86t_graph_free(sm86t_graph *graph);

/* Recording. A mistake is reported by the call that makes it, and leaves the graph as it was. */

/* A dense tensor of this type and shape, which the caller writes before running. */
SM86T_API sm86t_status sm86t_graph_input(sm86t_graph *graph, sm86t_value *out,
                                         const sm86t_tensor *description);

/* A copy of a dense tensor whose data is on the host. */
SM86T_API sm86t_status sm86t_graph_constant(sm86t_graph *graph, sm86t_value *out,
                                            const sm86t_tensor *host);

/* A parameter of the store. The gradients of all its uses add up. */
SM86T_API sm86t_status sm86t_graph_parameter(sm86t_graph *graph, sm86t_value *out,
                                             const char *name);

/* The `random` input of the ops that draw. Each forward phase takes it from the store's random
 * state, which it then moves on, so draws are new at each step and the same when a run resumes.
 * Each op that reads it and has no `salt` is given one of its own. */
SM86T_API sm86t_status sm86t_graph_random(sm86t_graph *graph, sm86t_value *out);

/* Records an op of ops.h, and gives its first `output_count` outputs. `attributes` may be NULL. */
SM86T_API sm86t_status sm86t_graph_op(sm86t_graph *graph, sm86t_value *outputs,
                                      uint32_t output_count, const char *contract,
                                      const sm86t_value *inputs, uint32_t input_count,
                                      const sm86t_attributes *attributes);

/* Views. One dimension of a new shape may be -1, for whatever is left. They copy nothing, unless a
 * slice's strides suit neither its new shape nor the op that reads it. */
SM86T_API sm86t_status sm86t_graph_reshape(sm86t_graph *graph, sm86t_value *out, sm86t_value value,
                                           const int64_t *shape, uint32_t rank);

/* A view of `count` places along an axis, from `start`. Axis -1 is the last. */
SM86T_API sm86t_status sm86t_graph_slice(sm86t_graph *graph, sm86t_value *out, sm86t_value value,
                                         int32_t axis, int64_t start, int64_t count);

/* Keeps a value, so that it can be read after a run. What is neither kept nor needed for a
 * gradient is not computed. */
SM86T_API sm86t_status sm86t_graph_keep(sm86t_graph *graph, sm86t_value value);

/* Makes the backward phase start from this loss, and keeps both values. `sum` is an f32 scalar.
 * `count`, an i64 scalar, is what the update divides by; with none, each backward phase counts as
 * one. */
SM86T_API sm86t_status sm86t_graph_loss(sm86t_graph *graph, sm86t_value sum, sm86t_value count);

/* Makes the backward phase start from a gradient for `value`: `out` is the input that holds it. */
SM86T_API sm86t_status sm86t_graph_seed(sm86t_graph *graph, sm86t_value *out, sm86t_value value);

/* Asks for the gradient of an input or of an op's output, through all views of the same elements.
 * `out` is kept after the backward phase.
 */
SM86T_API sm86t_status sm86t_graph_gradient(sm86t_graph *graph, sm86t_value *out,
                                            sm86t_value value);

/* Ends recording. `options` may be NULL. An op with no gradient rule on the path to a loss is an
 * error that names it. */
SM86T_API sm86t_status sm86t_graph_compile(sm86t_graph *graph, const sm86t_graph_options *options);

/* Device memory of at least the arena's size, aligned to 256 bytes. It may be given once. It stays
 * the caller's, to release after the graph is freed and its last run is done. */
SM86T_API sm86t_status sm86t_graph_set_arena(sm86t_graph *graph, void *arena, uint64_t bytes);

/* What compiling came to. The graph must be compiled. */
SM86T_API sm86t_status sm86t_graph_describe(const sm86t_graph *graph, sm86t_graph_info *info);

/* The plans of the forward and backward phases, in the order that they run when one call queues
 * both. They belong to the graph. */
SM86T_API sm86t_status sm86t_graph_plan(const sm86t_graph *graph, uint32_t index,
                                        const sm86t_plan **plan);

/* One of the `fusion_count` candidates that compiling considered. */
SM86T_API sm86t_status sm86t_graph_fusion(const sm86t_graph *graph, uint32_t index,
                                          sm86t_fusion *fusion);

/* A value's type and shape. Once there is an arena, an input or kept value has its `data` too. */
SM86T_API sm86t_status sm86t_graph_view(const sm86t_graph *graph, sm86t_value value,
                                        sm86t_tensor *view);

/* Queues a copy of a whole input from the host. It holds until it is written again. The source
 * may be reused at once, and on a GPU the transfer overlaps the work that is already queued. */
SM86T_API sm86t_status sm86t_graph_write(sm86t_graph *graph, sm86t_value input, const void *source,
                                         uint64_t bytes, sm86t_stream stream);

/* Queues the phases, in order. On a GPU, the first run of each set of phases also records it as one
 * CUDA graph, which later runs replay. On a stream that is capturing, they join that capture. */
SM86T_API sm86t_status sm86t_graph_run(sm86t_graph *graph, sm86t_phase phases, sm86t_stream stream);

/* Says that the work queued so far completes `count` of the store's flat gradients, from `first`:
 * one parameter's, with the zeros that follow it. It must not call the graph. */
typedef sm86t_status (*sm86t_gradient_notice)(void *context, int64_t first, int64_t count);

/* As sm86t_graph_run, but it calls `notice`, unless that is NULL, once for each gradient that the
 * backward phase writes, so that the caller can use one while the rest are worked out. Kernels are
 * then launched one by one. A failure of `notice` ends the call part-way, and is its result. */
SM86T_API sm86t_status sm86t_graph_run_and_notify(sm86t_graph *graph, sm86t_phase phases,
                                                  sm86t_gradient_notice notice, void *context,
                                                  sm86t_stream stream);

/* Waits for the stream, as sm86t_device_synchronize does, and copies a whole dense kept value. */
SM86T_API sm86t_status sm86t_graph_read(sm86t_graph *graph, sm86t_value value, void *destination,
                                        uint64_t bytes, sm86t_stream stream);

#ifdef __cplusplus
}
#endif

#endif
