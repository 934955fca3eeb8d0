#include "store_tensors.h"

#include "abi.h"

#include <sm86train/lm.h>

static bool next_parameter(void *context, uint32_t *cursor, sm86t_parameter *parameter)
{
    const struct lm_store_tensors *from = context;
    bool takes_frozen = from->part == SM86T_PART_VALUE && !from->is_trained_only;
    while (*cursor < sm86t_store_count(from->store)) {
        sm86t_store_at(from->store, (*cursor)++, parameter);
        if (!parameter->tied_to && (takes_frozen || !(parameter->flags & SM86T_PARAMETER_FROZEN)))
            return true;
    }
    return false;
}

static sm86t_status fetch_part(void *context, const sm86t_parameter *parameter, float *values,
                               int64_t count)
{
    const struct lm_store_tensors *from = context;
    LM_TRY(sm86t_store_read(from->store, parameter->name, from->part, values, count, from->stream));
    for (int64_t at = 0; from->divisor && at < count; at++)
        values[at] /= (float)from->divisor;
    return SM86T_OK;
}

sm86t_status lm_store_tensors_write(struct lm_output *output, struct lm_store_tensors tensors,
                                    sm86t_dtype dtype)
{
    struct lm_tensor_source source = {&tensors, next_parameter, fetch_part};
    return lm_tensors_write(output, &source, dtype);
}

sm86t_status lm_store_tensors_save(const char *folder, const char *name,
                                   struct lm_store_tensors tensors)
{
    struct lm_output output = {0};
    LM_TRY(lm_output_open(&output, folder, name));
    return lm_outputs_finish(&output, 1, lm_store_tensors_write(&output, tensors, SM86T_F32));
}

sm86t_status sm86t_lm_save_safetensors(sm86t_store *store, sm86t_store_part part, const char *path,
                                       sm86t_stream stream)
{
    LM_REQUIRE(store, "the store is NULL");
    return lm_store_tensors_save(NULL, path, (struct lm_store_tensors){store, part, stream});
}
