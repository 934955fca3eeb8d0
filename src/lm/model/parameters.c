#include "parameters.h"

#include "abi.h"
#include "hash.h"

#include <math.h>
#include <stdlib.h>

sm86t_dtype lm_default_dtype(const sm86t_device_info *device)
{
    bool is_card = !device->is_emulated && !(device->target->backends & SM86T_BACKEND_CPU);
    return is_card ? SM86T_BF16 : SM86T_F32;
}

static bool is_adapted(const struct lm_parameters *parameters, const struct lm_weight *weight)
{
    return parameters->use == LM_USE_ADAPTED && lm_lora_adapts(&parameters->lora, weight->kind);
}

/* B starts at zero, so that the adapter does. A has the variance that PEFT gives it. */
static sm86t_status add_adapter(sm86t_store *store, const struct lm_parameters *parameters,
                                const struct lm_weight *weight)
{
    for (int half = 0; half < LM_LORA_HALVES; half++) {
        struct lm_weight part = lm_lora_weight(&parameters->lora, weight, half);
        sm86t_parameter parameter =
            lm_weight_parameter(&part, &parameters->pretrained->config.model, parameters->dtype);
        parameter.initial_deviation =
            half == LM_LORA_A ? (float)(1 / sqrt(3 * (double)part.shape[1])) : 0;
        LM_TRY(sm86t_store_add(store, &parameter));
    }
    return SM86T_OK;
}

sm86t_status lm_parameters_add(sm86t_store *store, const struct lm_parameters *parameters)
{
    const sm86t_lm_model *model = &parameters->pretrained->config.model;
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, model);) {
        sm86t_parameter parameter = lm_weight_parameter(&weight, model, parameters->dtype);
        if (parameters->use != LM_USE_UNTRAINED)
            parameter.initial_deviation = 0;
        if (parameters->use == LM_USE_FROZEN || parameters->use == LM_USE_ADAPTED)
            parameter.flags = SM86T_PARAMETER_FROZEN | SM86T_PARAMETER_UNSAVED;
        LM_TRY(sm86t_store_add(store, &parameter));
        if (is_adapted(parameters, &weight))
            LM_TRY(add_adapter(store, parameters, &weight));
    }
    return SM86T_OK;
}

struct loader {
    sm86t_store *store;
    const struct lm_parameters *parameters;
    uint64_t *fingerprint;
    float *values; /* room for the weight, or for a half of its adapter */
};

static sm86t_status put(const struct loader *loader, const struct lm_weight *weight)
{
    if (loader->fingerprint)
        *loader->fingerprint =
            lm_hash_bytes(*loader->fingerprint, loader->values, weight->elements * sizeof(float));
    return sm86t_store_write(loader->store, weight->name, SM86T_PART_VALUE, loader->values,
                             weight->elements, NULL);
}

static sm86t_status load_weight(const struct loader *loader, const struct lm_weight *weight)
{
    const struct lm_pretrained *pretrained = loader->parameters->pretrained;
    bool is_apart = is_adapted(loader->parameters, weight) && pretrained->lora.rank;
    LM_TRY((is_apart ? lm_pretrained_read_base : lm_pretrained_read)(pretrained, weight,
                                                                     loader->values));
    LM_TRY(put(loader, weight));
    for (int half = 0; is_apart && half < LM_LORA_HALVES; half++) {
        struct lm_weight part = lm_lora_weight(&pretrained->lora, weight, half);
        LM_TRY(lm_pretrained_read_lora(pretrained, weight, half, loader->values));
        LM_TRY(put(loader, &part));
    }
    return SM86T_OK;
}

sm86t_status lm_parameters_load(sm86t_store *store, const struct lm_parameters *parameters,
                                uint64_t *fingerprint)
{
    if (parameters->use == LM_USE_UNTRAINED)
        return SM86T_OK;
    const struct lm_pretrained *pretrained = parameters->pretrained;
    sm86t_status status = SM86T_OK;
    for (struct lm_weight weight = {0};
         status == SM86T_OK && lm_weight_next(&weight, &pretrained->config.model);) {
        int64_t room =
            weight.elements + pretrained->lora.rank * (weight.shape[0] + weight.shape[1]);
        struct loader loader = {store, parameters, fingerprint, malloc(room * sizeof(float))};
        status = loader.values ? load_weight(&loader, &weight) : lm_out_of_memory();
        free(loader.values);
    }
    return status;
}
