/* Generating text a token at a time, over a cache of keys and values. */
#include "abi.h"
#include "decoder.h"
#include "model/parameters.h"
#include "sample.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_DEFAULT_CONTEXT = 4096,
    PROMPT_WIDTH = 32
};

struct sm86t_lm_generator {
    sm86t_lm_generator_options options;
    sm86t_lm_model model;
    sm86t_lm_tokenizer *tokenizer;
    sm86t_store *store;
    struct lm_decoder reader; /* of prompts */
    struct lm_decoder writer; /* of the token after the last */
    int32_t *ids;
    int64_t count;
    int64_t cached; /* the first of the ids, and never the last */
    float *logits;
    struct lm_candidate *candidates;
};

static sm86t_status read_options(sm86t_lm_generator_options *ours,
                                 const sm86t_lm_generator_options *theirs)
{
    if (theirs)
        LM_TRY(lm_read_struct(ours, sizeof *ours, theirs, "the generator's options"));
    LM_REQUIRE(ours->temperature >= 0 && isfinite(ours->temperature),
               "the temperature is %g, and must be finite and not negative", ours->temperature);
    LM_REQUIRE(ours->top_p >= 0 && ours->top_p <= 1, "top_p is %g, and must be from 0 to 1",
               ours->top_p);
    LM_REQUIRE(ours->top_k >= 0 && ours->context >= 0,
               "top_k and the context must not be negative");
    return SM86T_OK;
}

static sm86t_status settle_options(sm86t_lm_generator *generator, const sm86t_device *device)
{
    sm86t_lm_generator_options *options = &generator->options;
    int64_t longest = generator->model.context;
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    LM_TRY(sm86t_device_describe(device, &info));
    LM_REQUIRE(options->context <= longest,
               "the context is %lld, but the model's max_position_embeddings is %lld",
               (long long)options->context, (long long)longest);
    if (!options->context)
        options->context = longest < MOST_DEFAULT_CONTEXT ? longest : MOST_DEFAULT_CONTEXT;
    if (!options->dtype)
        options->dtype = lm_default_dtype(&info);
    return SM86T_OK;
}

static sm86t_status load(sm86t_lm_generator *generator, sm86t_device *device,
                         const struct lm_pretrained *pretrained)
{
    const sm86t_lm_generator_options *options = &generator->options;
    const sm86t_lm_model *model = &generator->model;
    generator->model = pretrained->config.model;
    LM_TRY(settle_options(generator, device));
    LM_TRY(lm_pretrained_tokenizer(pretrained, &generator->tokenizer));
    struct lm_parameters parameters = {pretrained, LM_USE_FROZEN, .dtype = options->dtype};
    LM_TRY(sm86t_store_create(&generator->store, device, NULL));
    LM_TRY(lm_parameters_add(generator->store, &parameters));
    LM_TRY(lm_decoder_add_cache(generator->store, model, options->context, options->dtype));
    LM_TRY(lm_parameters_load(generator->store, &parameters, NULL));

    /* The store holds the device. */
    generator->reader =
        (struct lm_decoder){device, generator->store, model, options->context, PROMPT_WIDTH};
    generator->writer = (struct lm_decoder){device, generator->store,    model, options->context,
                                            1,      .gives_logits = true};
    generator->ids = calloc(options->context, sizeof *generator->ids);
    generator->logits = calloc(model->vocabulary, sizeof *generator->logits);
    generator->candidates = calloc(model->vocabulary, sizeof *generator->candidates);
    return generator->ids && generator->logits && generator->candidates ? SM86T_OK
                                                                        : lm_out_of_memory();
}

static sm86t_status open_model(sm86t_lm_generator *generator, sm86t_device *device,
                               const char *path)
{
    struct lm_pretrained pretrained;
    sm86t_status status =
        lm_pretrained_open(&pretrained, path, generator->options.base, LM_WANT_WEIGHTS);
    if (status == SM86T_OK)
        status = load(generator, device, &pretrained);
    lm_pretrained_close(&pretrained);
    return status;
}

sm86t_status sm86t_lm_generator_open(sm86t_lm_generator **out, sm86t_device *device,
                                     const char *model, const sm86t_lm_generator_options *options)
{
    LM_REQUIRE(out, "out is NULL");
    *out = NULL;
    sm86t_lm_generator *generator = calloc(1, sizeof *generator);
    sm86t_status status =
        generator ? read_options(&generator->options, options) : lm_out_of_memory();
    if (status == SM86T_OK)
        status = open_model(generator, device, model);
    if (status == SM86T_OK)
        *out = generator;
    else
        sm86t_lm_generator_free(generator);
    return status;
}

void sm86t_lm_generator_free(sm86t_lm_generator *generator)
{
    if (!generator)
        return;
    lm_decoder_close(&generator->reader);
    lm_decoder_close(&generator->writer);
    sm86t_store_free(generator->store);
    sm86t_lm_tokenizer_free(generator->tokenizer);
    free(generator->ids);
    free(generator->logits);
    free(generator->candidates);
    free(generator);
}

const sm86t_lm_tokenizer *sm86t_lm_generator_tokenizer(const sm86t_lm_generator *generator)
{
    return generator ? generator->tokenizer : NULL;
}

sm86t_status sm86t_lm_generator_prompt(sm86t_lm_generator *generator, const int32_t *ids,
                                       uint64_t count)
{
    LM_REQUIRE(generator, "the generator is NULL");
    LM_REQUIRE(ids && count, "the prompt is empty");
    LM_REQUIRE(count < (uint64_t)generator->options.context,
               "the prompt has %llu tokens, which leaves no room in the context of %lld",
               (unsigned long long)count, (long long)generator->options.context);
    for (uint64_t at = 0; at < count; at++)
        LM_REQUIRE(ids[at] >= 0 && ids[at] < generator->model.vocabulary,
                   "the prompt has the id %d, which the model does not", ids[at]);
    int64_t shared = 0;
    while (shared < generator->cached && shared + 1 < (int64_t)count &&
           ids[shared] == generator->ids[shared])
        shared++;
    for (uint64_t at = shared; at < count; at++)
        generator->ids[at] = ids[at];
    generator->cached = shared;
    generator->count = (int64_t)count;
    return SM86T_OK;
}

sm86t_status sm86t_lm_generator_next(sm86t_lm_generator *generator, int32_t *id)
{
    LM_REQUIRE(generator && id, "%s is NULL", generator ? "id" : "the generator");
    LM_REQUIRE(generator->count, "the generator has no prompt");
    if (generator->count == generator->options.context) {
        *id = SM86T_LM_NO_TOKEN;
        return SM86T_OK;
    }
    int64_t last = generator->count - 1;
    while (generator->cached < last) {
        int64_t count =
            last - generator->cached < PROMPT_WIDTH ? last - generator->cached : PROMPT_WIDTH;
        LM_TRY(lm_decoder_run(&generator->reader, generator->ids + generator->cached,
                              generator->cached, count));
        generator->cached += count;
    }
    LM_TRY(lm_decoder_run(&generator->writer, generator->ids + last, last, 1));
    LM_TRY(lm_decoder_logits(&generator->writer, generator->logits));
    /* A model may have rows of padding, for which its tokenizer has no text. */
    LM_TRY(lm_sample(id, generator->logits, sm86t_lm_tokenizer_size(generator->tokenizer),
                     generator->candidates, &generator->options, generator->count));
    generator->cached = generator->count;
    generator->ids[generator->count++] = *id;
    return SM86T_OK;
}
