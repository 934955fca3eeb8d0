/* The store's life, and its list of parameters. */
#include "graph/store.h"

#include "base/memory.h"
#include "base/sha256.h"
#include "base/sized.h"
#include "ops/operand.h"
#include "runtime/device.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

sm86t_status sm86t_store_create(sm86t_store **out, sm86t_device *device,
                                const sm86t_store_options *options)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    REQUIRE(device, "device is NULL");
    sm86t_store_options ours;
    sm86t_allocator allocator;
    TRY(SIZED_READ(ours, options));
    TRY(sized_read(&allocator, sizeof allocator, ours.allocator, "allocator"));
    TRY(sized_check_unused(ours.reserved, "the options' reserved field"));
    TRY(sized_check_unused(allocator.reserved, "the allocator's reserved field"));
    REQUIRE(!ours.allocator || (allocator.allocate && allocator.release),
            "the allocator's %s is NULL", allocator.allocate ? "release" : "allocate");
    ours.shard_count += !ours.shard_count;
    REQUIRE(ours.shard < ours.shard_count && ours.shard_count <= STORE_MAX_SHARDS,
            "shard is %u of %u, and must be below a shard_count of at most %d", ours.shard,
            ours.shard_count, STORE_MAX_SHARDS);

    sm86t_store *store = MEMORY_NEW(sm86t_store, 1);
    if (!store)
        return failure_out_of_memory();
    atomic_init(&store->holders, 1);
    store->device = device_retain(device);
    store->allocator = allocator;
    store->seed = ours.seed;
    store->shard = ours.shard;
    store->shard_count = ours.shard_count;
    *out = store;
    return SM86T_OK;
}

sm86t_store *store_retain(sm86t_store *store)
{
    atomic_fetch_add(&store->holders, 1);
    return store;
}

void store_empty(sm86t_store *store)
{
    store_forget_layout(store);
    store->narrow_dtype = SM86T_DTYPE_DEFAULT;
    while (store->count)
        memory_free((char *)store->parameters[--store->count].description.name);
    memory_free(store->slots);
    store->slots = NULL;
    store->slot_count = 0;
}

void sm86t_store_free(sm86t_store *store)
{
    if (!store || atomic_fetch_sub(&store->holders, 1) > 1)
        return;
    store_empty(store);
    memory_free(store->parameters);
    sm86t_device_free(store->device);
    memory_free(store);
}

sm86t_status store_allocate(const sm86t_store *store, void **out, uint64_t bytes)
{
    const sm86t_allocator *allocator = &store->allocator;
    if (!allocator->allocate || !bytes)
        return device_allocate(store->device, out, bytes);
    void *memory = allocator->allocate(allocator->context, bytes);
    if (!memory)
        return failure(SM86T_ERROR_OUT_OF_MEMORY,
                       "the application's allocator refused %" PRIu64 " bytes", bytes);
    /* A caching allocator hands out blocks that work on its own streams may still use. */
    sm86t_status status =
        (uintptr_t)memory % MEMORY_ALIGNMENT
            ? failure(SM86T_ERROR_INVALID,
                      "the application's allocator gave %p, which is not aligned to %d bytes",
                      memory, MEMORY_ALIGNMENT)
            : device_wait_idle(store->device);
    if (status == SM86T_OK)
        *out = memory;
    else
        allocator->release(allocator->context, memory);
    return status;
}

void store_release(const sm86t_store *store, void *memory)
{
    if (!memory)
        return;
    /* Queued work may still use it. If the device has failed, none will, so go on regardless. */
    device_wait_idle(store->device);
    if (store->allocator.release)
        store->allocator.release(store->allocator.context, memory);
    else
        device_release(store->device, memory);
}

/* The slot that has this name, or the empty one where it would go. */
static size_t *slot_of(const sm86t_store *store, const char *name)
{
    for (size_t at = sha256_prefix_of(name, strlen(name));; at++) {
        size_t *slot = &store->slots[at % store->slot_count];
        if (!*slot || strcmp(store->parameters[*slot - 1].description.name, name) == 0)
            return slot;
    }
}

static const struct store_parameter *named(const sm86t_store *store, const char *name)
{
    size_t number = store->count ? *slot_of(store, name) : 0;
    return number ? &store->parameters[number - 1] : NULL;
}

/* Makes room for one more parameter, with half of the slots left empty. */
static bool make_room(sm86t_store *store)
{
    if (!MEMORY_RESERVE(store->parameters, store->capacity, store->count + 1))
        return false;
    if (store->slot_count >= 2 * store->capacity)
        return true;
    size_t *slots = MEMORY_NEW(size_t, 2 * store->capacity);
    if (!slots)
        return false;
    memory_free(store->slots);
    store->slots = slots;
    store->slot_count = 2 * store->capacity;
    for (size_t i = 0; i < store->count; i++)
        *slot_of(store, store->parameters[i].description.name) = i + 1;
    return true;
}

sm86t_status store_find(const sm86t_store *store, const char *name, size_t *index)
{
    REQUIRE(store && name, "%s is NULL", store ? "the parameter's name" : "store");
    const struct store_parameter *parameter = named(store, name);
    REQUIRE(parameter, "the store has no parameter named \"%s\"", name);
    *index = parameter->owner;
    return SM86T_OK;
}

static sm86t_status check_description(const sm86t_parameter *description)
{
    static const struct operand_rule rule = {.name = "its type", .types = TYPE_FLOAT};
    uint32_t known_flags =
        SM86T_PARAMETER_FROZEN | SM86T_PARAMETER_NO_DECAY | SM86T_PARAMETER_UNSAVED;
    REQUIRE_KNOWN(sm86t_dtype_name(description->dtype), "its dtype, %u, is not a type",
                  description->dtype);
    TRY(operand_check_type(&(struct operand){.dtype = description->dtype}, &rule));
    TRY(sized_check_unused(description->flags & ~known_flags, "its flags field"));
    REQUIRE(isfinite(description->initial_mean), "initial_mean is %g, and must be finite",
            description->initial_mean);
    REQUIRE(isfinite(description->initial_deviation) && description->initial_deviation >= 0,
            "initial_deviation is %g, and must be finite and not negative",
            description->initial_deviation);
    REQUIRE(isfinite(description->initial_bound) && description->initial_bound >= 0,
            "initial_bound is %g, and must be finite and not negative", description->initial_bound);
    REQUIRE(description->initial_bound == 0 || description->initial_deviation == 0,
            "it has an initial_bound and an initial_deviation, and may have only one");
    return shape_check(description->shape, description->rank, "it");
}

static bool has_narrow_copy(const struct store_parameter *parameter)
{
    return !store_is_frozen(parameter) && parameter->description.dtype != SM86T_F32;
}

static sm86t_status describe_new(const sm86t_store *store, const sm86t_parameter *given,
                                 struct store_parameter *out)
{
    REQUIRE(!store->block, "the store is in use, so no more can be added");
    REQUIRE(!named(store, given->name), "the store already has one of that name");
    if (given->tied_to) {
        size_t owner;
        TRY(store_find(store, given->tied_to, &owner));
        *out = store->parameters[owner];
        out->description.tied_to = out->description.name;
        return SM86T_OK;
    }
    *out = (struct store_parameter){.description = *given, .owner = store->count};
    sm86t_parameter *description = &out->description;
    if (description->dtype == SM86T_DTYPE_DEFAULT)
        description->dtype = SM86T_F32;
    TRY(check_description(description));
    if (has_narrow_copy(out) && store->narrow_dtype && store->narrow_dtype != description->dtype)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "it is %s and another is %s, but a store trains only one 16-bit type",
                       sm86t_dtype_name(description->dtype), sm86t_dtype_name(store->narrow_dtype));
    for (uint32_t i = description->rank; i < SM86T_MAX_RANK; i++)
        description->shape[i] = 0;
    out->elements = shape_elements(description->shape, (int)description->rank);
    return SM86T_OK;
}

sm86t_status sm86t_store_add(sm86t_store *store, const sm86t_parameter *parameter)
{
    REQUIRE(store, "store is NULL");
    sm86t_parameter given;
    TRY(sized_check(parameter, "parameter"));
    TRY(SIZED_READ(given, parameter));
    TRY(sized_check_unused(given.reserved, "the parameter's reserved field"));
    REQUIRE(given.name && *given.name, "a parameter must have a name");
    REQUIRE(strlen(given.name) < STORE_MAX_NAME_BYTES,
            "the name of the parameter %.40s... must be shorter than %d bytes", given.name,
            STORE_MAX_NAME_BYTES);

    struct store_parameter added;
    sm86t_status status = describe_new(store, &given, &added);
    if (status != SM86T_OK)
        return failure_within(status, "parameter %s", given.name);
    if (!make_room(store))
        return failure_out_of_memory();
    added.description.name = memory_duplicate_string(given.name);
    if (!added.description.name)
        return failure_out_of_memory();
    store->parameters[store->count++] = added;
    *slot_of(store, given.name) = store->count;
    if (has_narrow_copy(&added))
        store->narrow_dtype = added.description.dtype;
    return SM86T_OK;
}

uint32_t sm86t_store_count(const sm86t_store *store)
{
    return store ? (uint32_t)store->count : 0;
}

sm86t_status sm86t_store_at(const sm86t_store *store, uint32_t index, sm86t_parameter *parameter)
{
    REQUIRE(store, "store is NULL");
    REQUIRE(index < store->count, "there is no parameter %u: the store has %zu", index,
            store->count);
    return SIZED_WRITE(parameter, store->parameters[index].description);
}

sm86t_status sm86t_store_find(const sm86t_store *store, const char *name,
                              sm86t_parameter *parameter)
{
    size_t owner;
    TRY(store_find(store, name, &owner));
    return sm86t_store_at(store, (uint32_t)(named(store, name) - store->parameters), parameter);
}
