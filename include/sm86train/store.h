/* The parameter store: all the state of training, in one flat block on one device.
 *
 * It holds named parameters with their gradients and moments, the step count and the random state,
 * and is shared by graphs of any shape. Add every parameter first: the first call that needs their
 * values lays the store out, and no more can be added.
 *
 * A store and all of its graphs are for one thread at a time. Laying it out, setting its optimizer
 * and freeing it wait for the whole device, so do them outside any stream capture.
 *
 * Gradients are FP32, and are those of the summed loss. The update divides them by the loss's
 * count, so that accumulating over several batches weighs every counted label equally. */
#ifndef SM86TRAIN_STORE_H
#define SM86TRAIN_STORE_H

#include <sm86train/device.h>
#include <sm86train/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sm86t_store sm86t_store;

/* Device memory from the application. The struct is copied, and `context` must outlive its users.
 * `allocate` gives a block aligned to 256 bytes, or NULL. */
typedef struct sm86t_allocator {
    uint32_t size;
    uint32_t reserved;
    void *context;
    void *(*allocate)(void *context, uint64_t bytes);
    void (*release)(void *context, void *memory);
} sm86t_allocator;

typedef struct sm86t_store_options {
    uint32_t size;
    uint32_t reserved;
    uint64_t seed; /* with its name, this fixes a parameter's first values on every device */
    const sm86t_allocator *allocator; /* also used for the arenas of the store's graphs */
    /* With a count above 1, the trained elements are cut into that many equal shards. The store
     * then has the moments of one shard, and updates only that: see sm86t_store_measure_shard. */
    uint32_t shard;
    uint32_t shard_count;
} sm86t_store_options;

enum {
    SM86T_PARAMETER_FROZEN = 1,   /* it has no gradient, master copy or moments */
    SM86T_PARAMETER_NO_DECAY = 2, /* weight decay leaves it alone */

    /* A saved store only names it. Loading leaves it as it is, or zero if it has no value yet. */
    SM86T_PARAMETER_UNSAVED = 4
};

typedef struct sm86t_parameter {
    uint32_t size;
    sm86t_dtype dtype; /* what ops read: f32 (default), or bf16 or f16 over an FP32 master copy */
    const char *name;
    uint32_t rank;
    uint32_t flags; /* SM86T_PARAMETER_* */
    int64_t shape[SM86T_MAX_RANK];
    float initial_mean;      /* its first values are this, */
    float initial_deviation; /* plus a draw from a normal distribution with this deviation, */
    float initial_bound;     /* or else plus one that is uniform between -bound and bound */
    uint32_t reserved;
    const char *tied_to; /* makes `name` another name for this parameter, and the rest is ignored */
} sm86t_parameter;

typedef uint32_t sm86t_store_part;
enum {
    SM86T_PART_VALUE = 0, /* read from the master copy, if there is one, and written to both */
    SM86T_PART_GRADIENT = 1,
    SM86T_PART_FIRST_MOMENT = 2,
    SM86T_PART_SECOND_MOMENT = 3
};

typedef uint32_t sm86t_optimizer_kind;
enum {
    SM86T_OPTIMIZER_ADAMW = 0,
    SM86T_OPTIMIZER_SGD = 1 /* its velocity is the first moment */
};

/* A step of the op `adamw` or `sgd`, after clipping by the norm of all the gradients together.
 * Setting a field that the kind does not read is an error. */
typedef struct sm86t_optimizer {
    uint32_t size;
    float beta1;        /* default 0.9 */
    float beta2;        /* default 0.999 */
    float epsilon;      /* default 1e-8 */
    float weight_decay; /* default none */
    float max_norm;     /* default: no clipping */
    sm86t_optimizer_kind kind;
    float momentum;    /* of SGD; default none */
    uint32_t nesterov; /* of SGD: 0 or 1 */
} sm86t_optimizer;

typedef struct sm86t_store_report {
    uint32_t size;
    uint32_t skipped;    /* the latest update changed nothing, because its norm was not finite */
    int64_t steps;       /* updates made, not counting those skipped */
    int64_t count;       /* the labels counted in the gradients */
    float loss;          /* their mean loss; 0 if none was counted */
    float gradient_norm; /* at the latest update, before clipping */
} sm86t_store_report;

/* The trained parameters as flat arrays on the device, with zeros between them, which last as long
 * as the store. Stores with the same parameters and shard_count have the same layout. */
typedef struct sm86t_store_info {
    uint32_t size;
    sm86t_dtype copy_dtype; /* of `copies` */
    int64_t elements;
    int64_t undecayed; /* the last of those, which weight decay leaves alone */
    int64_t shard_elements;
    float *values;
    void *copies; /* what ops read of 16-bit parameters; NULL if there are none */
    float *gradients;
    float *loss_sum;      /* of the gradients' loss */
    int64_t *count;       /* and its count, which the update divides by */
    float *first_moments; /* of this shard alone, as are the second */
    float *second_moments;
    float *shard_norms; /* one for each shard */
} sm86t_store_info;

/* Gives `count` elements of a moment, from element `first` of the flat arrays, on the host. */
typedef sm86t_status (*sm86t_moment_source)(void *context, sm86t_store_part part, int64_t first,
                                            int64_t count, float *values);

/* An empty store, which keeps the device open. `options` may be NULL. */
SM86T_API sm86t_status sm86t_store_create(sm86t_store **out, sm86t_device *device,
                                          const sm86t_store_options *options);

/* The store lives on until its graphs are freed too. */
SM86T_API void sm86t_store_free(sm86t_store *store);

/* Copies the description. Fails with SM86T_ERROR_INVALID if the name is taken, or the store is laid
 * out already. */
SM86T_API sm86t_status sm86t_store_add(sm86t_store *store, const sm86t_parameter *parameter);

/* How many parameters there are. They keep the order that they were added in, and their strings
 * belong to the store. */
SM86T_API uint32_t sm86t_store_count(const sm86t_store *store);

/* The parameter at an index below that count. */
SM86T_API sm86t_status sm86t_store_at(const sm86t_store *store, uint32_t index,
                                      sm86t_parameter *parameter);

/* The parameter of that name. Fails with SM86T_ERROR_INVALID if there is none. */
SM86T_API sm86t_status sm86t_store_find(const sm86t_store *store, const char *name,
                                        sm86t_parameter *parameter);

/* Waits, and copies a whole part of one parameter to `count` floats on the host. */
SM86T_API sm86t_status sm86t_store_read(sm86t_store *store, const char *name, sm86t_store_part part,
                                        float *values, uint64_t count, sm86t_stream stream);

/* Queues a copy of `count` floats from the host over a whole part of one parameter. They may be
 * reused at once, unless the caller pinned them. */
SM86T_API sm86t_status sm86t_store_write(sm86t_store *store, const char *name,
                                         sm86t_store_part part, const float *values, uint64_t count,
                                         sm86t_stream stream);

/* A view of the part on the device, valid as long as the store. A value is in the parameter's own
 * type; change a trained one only through sm86t_store_write, which keeps the master copy in step.
 */
SM86T_API sm86t_status sm86t_store_view(sm86t_store *store, const char *name, sm86t_store_part part,
                                        sm86t_tensor *view);

/* Lays the store out, and says where. An application that trains on several devices adds up their
 * gradients, loss_sum and count here, between the backward phase and the update. */
SM86T_API sm86t_status sm86t_store_describe(sm86t_store *store, sm86t_store_info *info);

/* Plans the update. It may be called again, and keeps the moments. NULL gives the defaults. */
SM86T_API sm86t_status sm86t_store_set_optimizer(sm86t_store *store,
                                                 const sm86t_optimizer *optimizer);

/* Queues the learning rate for the updates that follow. It must be set before the first. */
SM86T_API sm86t_status sm86t_store_set_rate(sm86t_store *store, float rate, sm86t_stream stream);

/* Queues clipping and one optimizer step, which leave the gradients as they are. */
SM86T_API sm86t_status sm86t_store_update(sm86t_store *store, sm86t_stream stream);

/* Queues the norm of a sharded store's own gradients, into its place in `shard_norms`. The caller
 * fills the other places before the update, which clips and skips by them all, and afterwards
 * brings in the other shards' values or copies. Such a store's moments cannot be reached by name.
 */
SM86T_API sm86t_status sm86t_store_measure_shard(sm86t_store *store, sm86t_stream stream);

/* Queues the zeroing of the gradients, their loss and their count, for graphs that accumulate. */
SM86T_API sm86t_status sm86t_store_clear_gradients(sm86t_store *store, sm86t_stream stream);

/* Waits for the stream, as sm86t_device_synchronize does, and reports on the latest step. */
SM86T_API sm86t_status sm86t_store_observe(sm86t_store *store, sm86t_store_report *report,
                                           sm86t_stream stream);

/* Saves the values, moments, step count and random state. The file appears whole or not at all. */
SM86T_API sm86t_status sm86t_store_save(sm86t_store *store, const char *path, sm86t_stream stream);

/* Writes the same file from a sharded store, taking every shard's moments from `source`. A failure
 * of that ends the call, and is its result. Any store can load the file, and keeps its own shard.
 */
SM86T_API sm86t_status sm86t_store_save_shards(sm86t_store *store, const char *path,
                                               sm86t_moment_source source, void *context,
                                               sm86t_stream stream);

/* Loads a file from any device, so that training goes on with the same bits. A store with no
 * parameters takes the file's; otherwise they must be the same ones, in the same order. The
 * optimizer and the rate are the caller's to set. */
SM86T_API sm86t_status sm86t_store_load(sm86t_store *store, const char *path, sm86t_stream stream);

#ifdef __cplusplus
}
#endif

#endif
