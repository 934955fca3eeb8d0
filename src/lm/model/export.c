/* Checks that a store holds exactly a model's weights, and copies weights to a file. */
#include "export.h"

#include "abi.h"

#include <stdlib.h>
#include <string.h>

static sm86t_status check_weight(const sm86t_store *store, const struct lm_weight *weight)
{
    sm86t_parameter found = SM86T_INIT(sm86t_parameter);
    LM_REQUIRE(sm86t_store_find(store, weight->name, &found) == SM86T_OK,
               "the store lacks %s, which the model needs", weight->name);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !found.tied_to,
              "%s is another name for %s, but must be a parameter of its own", weight->name,
              found.tied_to);
    bool fits = found.rank == weight->rank &&
                memcmp(found.shape, weight->shape, weight->rank * sizeof found.shape[0]) == 0;
    LM_REQUIRE(fits || weight->rank == 2, "%s must have the shape [%d] to fit the model",
               weight->name, (int)weight->shape[0]);
    LM_REQUIRE(fits, "%s must have the shape [%d, %d] to fit the model", weight->name,
               (int)weight->shape[0], (int)weight->shape[1]);
    return SM86T_OK;
}

static bool is_weight_of(const sm86t_lm_model *model, const char *name)
{
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, model);) {
        if (strcmp(weight.name, name) == 0)
            return true;
    }
    return false;
}

/* A parameter that is left out would make a file that loads, and gives wrong results. */
static sm86t_status check_store(const sm86t_store *store, const sm86t_lm_model *model)
{
    uint32_t needed = 0;
    for (struct lm_weight weight = {0}; lm_weight_next(&weight, model); needed++)
        LM_TRY(check_weight(store, &weight));
    if (sm86t_store_count(store) == needed)
        return SM86T_OK;
    for (uint32_t at = 0; at < sm86t_store_count(store); at++) {
        sm86t_parameter held = SM86T_INIT(sm86t_parameter);
        LM_TRY(sm86t_store_at(store, at, &held));
        LM_REQUIRE(held.tied_to || is_weight_of(model, held.name),
                   "the store has %s, which is no weight of the model", held.name);
    }
    return SM86T_OK;
}

sm86t_status lm_export_read(struct lm_export *source, const sm86t_lm_source *theirs,
                            sm86t_stream stream)
{
    sm86t_lm_source given;
    LM_TRY(lm_read_struct(&given, sizeof given, theirs, "the export"));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !given.reserved,
              "the export sets a reserved field, which needs a newer library");
    LM_REQUIRE(given.store && given.tokenizer, "the export's store or tokenizer is NULL");
    *source = (struct lm_export){given.store, .tokenizer = given.tokenizer, .stream = stream};
    LM_TRY(lm_model_read(&source->model, given.model));
    LM_REQUIRE(
        given.tokenizer->size == source->model.vocabulary ||
            (given.tokenizer->is_from_file && given.tokenizer->size < source->model.vocabulary),
        "the tokenizer has %d tokens, but the model's vocabulary is %d", given.tokenizer->size,
        (int)source->model.vocabulary);
    source->name = given.name ? given.name : lm_family(source->model.family)->model_type;
    return check_store(source->store, &source->model);
}
