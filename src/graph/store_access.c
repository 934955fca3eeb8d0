/* Reading, writing and viewing the parts of a parameter. */
#include "base/numbers.h"
#include "base/sized.h"
#include "graph/store.h"
#include "ops/operand.h"

#include <inttypes.h>

enum {
    ROUNDING_BATCH = 8192
};

/* NULL for a frozen 16-bit parameter, which has no FP32 form. */
static float *f32_address(const sm86t_store *store, const struct store_parameter *parameter,
                          sm86t_store_part part)
{
    if (!store_is_frozen(parameter))
        return store->parts[part] + parameter->offset;
    return parameter->description.dtype == SM86T_F32 ? (float *)(store->block + parameter->offset)
                                                     : NULL;
}

void *store_value_address(const sm86t_store *store, const struct store_parameter *parameter)
{
    if (store_is_frozen(parameter))
        return store->block + parameter->offset;
    if (parameter->description.dtype != SM86T_F32)
        return store->narrow_copy + parameter->offset;
    return f32_address(store, parameter, SM86T_PART_VALUE);
}

static bool is_bf16(struct store_range range)
{
    return range.parameter->description.dtype == SM86T_BF16;
}

sm86t_status store_upload(sm86t_store *store, struct store_range range, const float *values,
                          sm86t_stream stream)
{
    float *exact = f32_address(store, range.parameter, range.part);
    if (exact)
        TRY(sm86t_device_upload(store->device, exact + range.first, values,
                                range.count * sizeof *values, stream));
    if (range.part != SM86T_PART_VALUE || range.parameter->description.dtype == SM86T_F32)
        return SM86T_OK;

    uint16_t *destination = (uint16_t *)store_value_address(store, range.parameter) + range.first;
    for (int64_t done = 0; done < range.count; done += ROUNDING_BATCH) {
        uint16_t rounded[ROUNDING_BATCH];
        int64_t count = min_i64(ROUNDING_BATCH, range.count - done);
        for (int64_t i = 0; i < count; i++)
            rounded[i] =
                is_bf16(range) ? bf16_from_f32(values[done + i]) : f16_from_f32(values[done + i]);
        TRY(sm86t_device_upload(store->device, destination + done, rounded, count * sizeof *rounded,
                                stream));
    }
    return SM86T_OK;
}

sm86t_status store_download(sm86t_store *store, struct store_range range, float *values,
                            sm86t_stream stream)
{
    const float *exact = f32_address(store, range.parameter, range.part);
    if (exact)
        return sm86t_device_download(store->device, values, exact + range.first,
                                     range.count * sizeof *values, stream);

    /* Widened where they land, from the last, so that none is overwritten before it is read. */
    const uint16_t *source = (uint16_t *)store_value_address(store, range.parameter) + range.first;
    TRY(sm86t_device_download(store->device, values, source, range.count * sizeof *source, stream));
    for (int64_t i = range.count - 1; i >= 0; i--) {
        uint16_t bits;
        memcpy(&bits, (char *)values + i * sizeof bits, sizeof bits);
        values[i] = is_bf16(range) ? bf16_to_f32(bits) : f16_to_f32(bits);
    }
    return SM86T_OK;
}

static sm86t_status find_part(const sm86t_store *store, const char *name, sm86t_store_part part,
                              struct store_range *out)
{
    size_t index;
    TRY(store_find(store, name, &index));
    const struct store_parameter *parameter = &store->parameters[index];
    REQUIRE_KNOWN(part < STORE_PARTS, "part is %u, which names no part of a parameter", part);
    REQUIRE(part == SM86T_PART_VALUE || !store_is_frozen(parameter),
            "parameter %s is frozen, so it has no gradient or moments", name);
    REQUIRE(store_has_whole(store, part),
            "the store is sharded, so its moments cannot be reached by name");
    *out = (struct store_range){parameter, part, 0, parameter->elements};
    return SM86T_OK;
}

static sm86t_status begin_copy(sm86t_store *store, const char *name, sm86t_store_part part,
                               const float *values, uint64_t count, struct store_range *out)
{
    TRY(find_part(store, name, part, out));
    REQUIRE(count == (uint64_t)out->count,
            "parameter %s has %" PRId64 " elements, but the count is %" PRIu64, name, out->count,
            count);
    REQUIRE(values || !count, "values is NULL");
    return store_lay_out(store);
}

sm86t_status sm86t_store_read(sm86t_store *store, const char *name, sm86t_store_part part,
                              float *values, uint64_t count, sm86t_stream stream)
{
    struct store_range range;
    TRY(begin_copy(store, name, part, values, count, &range));
    return store_download(store, range, values, stream);
}

sm86t_status sm86t_store_write(sm86t_store *store, const char *name, sm86t_store_part part,
                               const float *values, uint64_t count, sm86t_stream stream)
{
    struct store_range range;
    TRY(begin_copy(store, name, part, values, count, &range));
    return store_upload(store, range, values, stream);
}

sm86t_status sm86t_store_view(sm86t_store *store, const char *name, sm86t_store_part part,
                              sm86t_tensor *view)
{
    struct store_range range;
    TRY(find_part(store, name, part, &range));
    TRY(sized_check(view, "view"));
    TRY(store_lay_out(store));
    const sm86t_parameter *description = &range.parameter->description;
    bool is_value = part == SM86T_PART_VALUE;
    sm86t_tensor ours = {
        .dtype = is_value ? description->dtype : SM86T_F32,
        .data = is_value ? store_value_address(store, range.parameter)
                         : f32_address(store, range.parameter, part),
        .rank = description->rank,
    };
    memcpy(ours.shape, description->shape, sizeof ours.shape);
    shape_dense_strides(ours.strides, ours.shape, (int)ours.rank);
    return SIZED_WRITE(view, ours);
}

sm86t_status sm86t_store_describe(sm86t_store *store, sm86t_store_info *info)
{
    REQUIRE(store, "store is NULL");
    TRY(sized_check(info, "info"));
    TRY(store_lay_out(store));
    sm86t_store_info ours = {
        .copy_dtype = store->narrow_dtype,
        .elements = store->elements,
        .undecayed = store->undecayed,
        .shard_elements = store->shard_elements,
        .values = store->parts[SM86T_PART_VALUE],
        .copies = store->narrow_copy,
        .gradients = store->parts[SM86T_PART_GRADIENT],
        .loss_sum = STORE_SCALAR(store, loss_sum),
        .count = STORE_SCALAR(store, count),
        .first_moments = store->parts[SM86T_PART_FIRST_MOMENT],
        .second_moments = store->parts[SM86T_PART_SECOND_MOMENT],
        .shard_norms = store->shard_norms,
    };
    return SIZED_WRITE(info, ours);
}
