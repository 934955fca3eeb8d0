/* The parameter store from the inside. */
#ifndef GRAPH_STORE_H
#define GRAPH_STORE_H

#include "ops/plan.h"

#include <sm86train/store.h>

#include <stdatomic.h>

enum {
    STORE_PARTS = SM86T_PART_SECOND_MOMENT + 1,
    STORE_FORMAT_VERSION = 1, /* of its file */
    STORE_MAX_NAME_BYTES = 1024,
    STORE_MAX_SHARDS = 1 << 16,
    STORE_ALIGNMENT = 64, /* a parameter or shard starts on a cache line, even of 16-bit elements */
    STORE_CHUNK_ELEMENTS = 1 << 16, /* the most that passes through the host at once */
};

/* On the device, so that a step never needs the host to know them. */
struct store_scalars {
    int64_t steps;
    uint64_t seed; /* the random state is the seed, and how many draws have been used */
    uint64_t draws;
    int64_t count; /* of the loss behind the gradients; cleared together with `loss_sum` */
    float loss_sum;
    float rate;
    float max_norm;
    float norm;
    float scale;
};

#define STORE_SCALAR(store, field)                                                                 \
    ((void *)((store)->block + offsetof(struct store_scalars, field)))

struct store_parameter {
    sm86t_parameter description; /* its name is its own; `tied_to` is its owner's name */
    size_t owner;                /* the parameter that has the memory: itself, unless it is tied */
    int64_t elements;
    int64_t offset; /* in elements of each flat part, or if it is frozen in bytes of the block */
};

/* An op of the update, with its operands' addresses. */
struct store_step {
    sm86t_plan *plan;
    struct op_call call;
};

enum {
    STORE_MEASURE, /* of a shard, which the caller runs apart */
    STORE_CLIP,
    STORE_OPTIMIZER,
    STORE_STEPS
};

struct store_update {
    struct store_step steps[STORE_STEPS];
    void *workspace;
};

struct sm86t_store {
    atomic_int holders;
    sm86t_device *device;
    sm86t_allocator allocator;
    uint64_t seed;
    uint32_t shard, shard_count;

    struct store_parameter *parameters;
    size_t count, capacity;
    size_t *slots; /* a hash table of their names: each is an index plus one, or zero */
    size_t slot_count;

    /* The block holds the scalars, the frozen parameters, and then the flat parts. In each of
     * those the parameters that decay come first, so that one launch can update them all. */
    char *block; /* NULL until the store is laid out */
    int64_t block_bytes;
    int64_t elements;
    int64_t undecayed;
    int64_t shard_first, shard_elements;
    float *parts[STORE_PARTS]; /* the moments start at the shard */
    float *shard_norms;
    uint16_t *narrow_copy;    /* of the master values; NULL if every trained parameter is f32 */
    sm86t_dtype narrow_dtype; /* the one 16-bit type that trained parameters have, or 0 */

    struct store_step clear; /* of the gradients */
    struct store_update update;
    float max_norm;
    uint64_t optimizers_set;
    bool has_rate;
};

sm86t_store *store_retain(sm86t_store *store);

/* Device memory, from the application's allocator if it gave one. */
sm86t_status store_allocate(const sm86t_store *store, void **out, uint64_t bytes);
void store_release(const sm86t_store *store, void *memory);

/* Gives the parameter that owns the name's memory. */
sm86t_status store_find(const sm86t_store *store, const char *name, size_t *index);

/* Forgets every parameter, and the layout. */
void store_empty(sm86t_store *store);

static inline bool store_is_frozen(const struct store_parameter *parameter)
{
    return parameter->description.flags & SM86T_PARAMETER_FROZEN;
}

static inline bool store_is_sharded(const sm86t_store *store)
{
    return store->shard_count > 1;
}

static inline bool store_has_whole(const sm86t_store *store, sm86t_store_part part)
{
    return part < SM86T_PART_FIRST_MOMENT || !store_is_sharded(store);
}

/* Both do nothing the second time. The first leaves every value zero. */
sm86t_status store_lay_out_blank(sm86t_store *store);
sm86t_status store_lay_out(sm86t_store *store);

/* Frees the block, and the plans over it. */
void store_forget_layout(sm86t_store *store);

/* Where ops read a parameter's value, in its own type. */
void *store_value_address(const sm86t_store *store, const struct store_parameter *parameter);

/* A run of one parameter's elements. */
struct store_range {
    const struct store_parameter *parameter;
    sm86t_store_part part;
    int64_t first;
    int64_t count;
};

sm86t_status store_upload(sm86t_store *store, struct store_range range, const float *values,
                          sm86t_stream stream);
sm86t_status store_download(sm86t_store *store, struct store_range range, float *values,
                            sm86t_stream stream);

/* Plans the zeroing of the gradients, once they have their place. */
sm86t_status store_plan_clear(sm86t_store *store);

/* Fails unless sm86t_store_update has all that it needs. */
sm86t_status store_check_update(const sm86t_store *store);
void store_free_update(const sm86t_store *store, struct store_update *update);

/* Queues the zeroing of the loss and its count. */
sm86t_status store_clear_loss(sm86t_store *store, sm86t_stream stream);

#endif
