/* Laying the store out in one block, and giving the parameters their first values. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/sha256.h"
#include "graph/store.h"
#include "ops/operand.h"
#include "runtime/device.h"

#include <math.h>

enum group {
    FROZEN,
    DECAYED,
    UNDECAYED
};

static enum group group_of(const struct store_parameter *parameter)
{
    if (store_is_frozen(parameter))
        return FROZEN;
    return parameter->description.flags & SM86T_PARAMETER_NO_DECAY ? UNDECAYED : DECAYED;
}

/* Places a group's parameters from `*end`, and moves that past them. */
static sm86t_status place_group(sm86t_store *store, enum group group, int64_t *end)
{
    for (size_t i = 0; i < store->count; i++) {
        struct store_parameter *parameter = &store->parameters[i];
        if (parameter->owner != i || group_of(parameter) != group)
            continue;
        int64_t unit = group == FROZEN ? sm86t_dtype_bytes(parameter->description.dtype) : 1;
        parameter->offset = *end;
        *end += round_up(parameter->elements, STORE_ALIGNMENT) * unit;
        if (*end > OPERAND_MAX_ELEMENTS)
            return failure(SM86T_ERROR_OUT_OF_MEMORY,
                           "the parameters are too large for any device");
    }
    return SM86T_OK;
}

/* The caller's streams have no order with the default one, so this waits for it. */
static sm86t_status start_blank(const sm86t_store *store, char *block, int64_t bytes)
{
    struct store_scalars scalars = {.seed = store->seed};
    TRY(device_clear(store->device, block, bytes, NULL));
    TRY(sm86t_device_upload(store->device, block, &scalars, sizeof scalars, NULL));
    return device_wait_idle(store->device);
}

sm86t_status store_lay_out_blank(sm86t_store *store)
{
    if (store->block)
        return SM86T_OK;
    int64_t frozen_end = MEMORY_ALIGNMENT;
    int64_t elements = 0;
    _Static_assert(sizeof(struct store_scalars) <= MEMORY_ALIGNMENT, "the scalars come first");
    TRY(place_group(store, FROZEN, &frozen_end));
    TRY(place_group(store, DECAYED, &elements));
    int64_t decayed = elements;
    TRY(place_group(store, UNDECAYED, &elements));
    elements = round_up(elements, (int64_t)store->shard_count * STORE_ALIGNMENT);
    store->elements = elements;
    store->undecayed = elements - decayed;
    store->shard_elements = elements / store->shard_count;
    store->shard_first = store->shard * store->shard_elements;

    int64_t norms_start = round_up(frozen_end, MEMORY_ALIGNMENT);
    int64_t parts_end =
        norms_start + round_up(store->shard_count * (int64_t)sizeof(float), MEMORY_ALIGNMENT);
    int64_t part_starts[STORE_PARTS];
    for (int part = 0; part < STORE_PARTS; part++) {
        part_starts[part] = parts_end;
        parts_end += (store_has_whole(store, part) ? elements : store->shard_elements) *
                     (int64_t)sizeof(float);
    }
    bool has_copy = store->narrow_dtype != SM86T_DTYPE_DEFAULT;
    int64_t bytes = parts_end + (has_copy ? elements * (int64_t)sizeof(uint16_t) : 0);
    void *block;
    TRY(store_allocate(store, &block, bytes));
    sm86t_status status = start_blank(store, block, bytes);
    if (status != SM86T_OK) {
        store_release(store, block);
        return status;
    }
    store->block = block;
    store->block_bytes = bytes;
    store->shard_norms = (float *)(store->block + norms_start);
    for (int part = 0; part < STORE_PARTS; part++)
        store->parts[part] = (float *)(store->block + part_starts[part]);
    store->narrow_copy = has_copy ? (uint16_t *)(store->block + parts_end) : NULL;
    status = store_plan_clear(store);
    if (status != SM86T_OK)
        store_forget_layout(store);
    return status;
}

void store_forget_layout(sm86t_store *store)
{
    store_free_update(store, &store->update);
    sm86t_plan_free(store->clear.plan);
    store->clear.plan = NULL;
    store_release(store, store->block);
    store->block = NULL;
}

/* In (0, 1). */
static double next_uniform(uint64_t *state)
{
    return ((double)(random_next(state) >> 12) + 0.5) * 0x1p-52;
}

/* Box and Muller's method gives two at a time, so `values` has room for an even number. */
static void draw_normal(float *values, int64_t count, double mean, double deviation,
                        uint64_t *state)
{
    for (int64_t i = 0; i < count; i += 2) {
        double radius = deviation * sqrt(-2 * log(next_uniform(state)));
        double angle = 2 * M_PI * next_uniform(state);
        values[i] = (float)(mean + radius * cos(angle));
        values[i + 1] = (float)(mean + radius * sin(angle));
    }
}

static void draw_uniform(float *values, int64_t count, double mean, double bound, uint64_t *state)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(mean + bound * (2 * next_uniform(state) - 1));
}

/* Each parameter has a stream of its own, so adding another changes none of its values. */
static sm86t_status initialise(sm86t_store *store, const struct store_parameter *parameter,
                               float *chunk)
{
    const sm86t_parameter *description = &parameter->description;
    float spread = description->initial_deviation + description->initial_bound; /* one is 0 */
    if (description->initial_mean == 0 && spread == 0)
        return SM86T_OK;
    uint64_t key[] = {store->seed, sha256_prefix_of(description->name, strlen(description->name))};
    uint64_t state = sha256_prefix_of(key, sizeof key);
    for (int64_t first = 0; first < parameter->elements; first += STORE_CHUNK_ELEMENTS) {
        int64_t count = min_i64(STORE_CHUNK_ELEMENTS, parameter->elements - first);
        if (description->initial_bound != 0)
            draw_uniform(chunk, count, description->initial_mean, spread, &state);
        else
            draw_normal(chunk, count, description->initial_mean, spread, &state);
        TRY(store_upload(store, (struct store_range){parameter, SM86T_PART_VALUE, first, count},
                         chunk, NULL));
    }
    return SM86T_OK;
}

static sm86t_status initialise_all(sm86t_store *store, float *chunk)
{
    TRY(store_lay_out_blank(store));
    for (size_t i = 0; i < store->count; i++) {
        if (store->parameters[i].owner == i)
            TRY(initialise(store, &store->parameters[i], chunk));
    }
    return device_wait_idle(store->device);
}

sm86t_status store_lay_out(sm86t_store *store)
{
    if (store->block)
        return SM86T_OK;
    float *chunk = MEMORY_NEW(float, STORE_CHUNK_ELEMENTS);
    sm86t_status status = chunk ? initialise_all(store, chunk) : failure_out_of_memory();
    memory_free(chunk);
    if (status == SM86T_OK)
        return SM86T_OK;
    store_forget_layout(store);
    return failure_within(status, "the parameter store");
}
