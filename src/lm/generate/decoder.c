#include "decoder.h"

#include "abi.h"
#include "floats.h"

#include <sm86train/call.h>

#include <stdlib.h>

enum {
    LEAST_PAST = 128
};

struct cache_name {
    char text[32];
};

static struct cache_name cache_name_of(int64_t layer, int kind)
{
    struct cache_name name;
    snprintf(name.text, sizeof name.text, "cache.%d.%s", (int)layer,
             kind == LM_KEYS ? "keys" : "values");
    return name;
}

sm86t_status lm_decoder_add_cache(sm86t_store *store, const sm86t_lm_model *model, int64_t context,
                                  sm86t_dtype dtype)
{
    for (int64_t layer = 0; layer < model->layers; layer++) {
        for (int kind = 0; kind < LM_CACHED_KINDS; kind++) {
            struct cache_name name = cache_name_of(layer, kind);
            sm86t_parameter cache = {sizeof cache,
                                     dtype,
                                     name.text,
                                     .rank = 4,
                                     .flags = SM86T_PARAMETER_FROZEN,
                                     .shape = {1, context, model->kv_heads, model->head_size}};
            LM_TRY(sm86t_store_add(store, &cache));
        }
    }
    return SM86T_OK;
}

void lm_decoder_close(struct lm_decoder *decoder)
{
    sm86t_graph_free(decoder->graph);
    free(decoder->pass.cache);
    free(decoder->numbers);
    free(decoder->mask);
    decoder->graph = NULL;
    decoder->pass.cache = NULL;
    decoder->numbers = NULL;
    decoder->mask = NULL;
}

static sm86t_status record_inputs(struct lm_decoder *decoder)
{
    sm86t_graph *graph = decoder->graph;
    struct lm_pass *pass = &decoder->pass;
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {1, decoder->width}};
    sm86t_tensor mask = {sizeof mask, SM86T_BOOL, .rank = 4,
                         .shape = {1, 1, 1, decoder->past + decoder->width}};
    LM_TRY(sm86t_graph_input(graph, &pass->ids, &tokens));
    LM_TRY(sm86t_graph_input(graph, &pass->positions, &tokens));
    LM_TRY(sm86t_graph_input(graph, &pass->mask, &mask));
    for (int64_t layer = 0; layer < decoder->model->layers; layer++) {
        for (int kind = 0; kind < LM_CACHED_KINDS; kind++) {
            sm86t_value whole;
            LM_TRY(sm86t_graph_parameter(graph, &whole, cache_name_of(layer, kind).text));
            LM_TRY(sm86t_graph_slice(graph, &pass->cache[layer][kind].past, whole, 1, 0,
                                     decoder->past));
        }
    }
    return SM86T_OK;
}

static sm86t_status build(struct lm_decoder *decoder)
{
    struct lm_pass *pass = &decoder->pass;
    *pass = (struct lm_pass){decoder->model, .position_count = decoder->past + decoder->width};
    pass->cache = calloc(decoder->model->layers, sizeof *pass->cache);
    decoder->numbers = calloc(2 * decoder->width, sizeof *decoder->numbers);
    decoder->mask = calloc(pass->position_count, 1);
    if (!pass->cache || !decoder->numbers || !decoder->mask)
        return lm_out_of_memory();
    LM_TRY(sm86t_graph_create(&decoder->graph, decoder->store));
    LM_TRY(record_inputs(decoder));
    LM_TRY(lm_record(decoder->graph, &decoder->logits, pass));
    if (decoder->gives_logits)
        LM_TRY(sm86t_graph_keep(decoder->graph, decoder->logits));
    for (int64_t layer = 0; layer < decoder->model->layers; layer++) {
        for (int kind = 0; kind < LM_CACHED_KINDS; kind++)
            LM_TRY(sm86t_graph_keep(decoder->graph, pass->cache[layer][kind].fresh));
    }
    return sm86t_graph_compile(decoder->graph, NULL);
}

/* The past that it sees doubles, so a short text does not pay for the whole context. */
static sm86t_status grow(struct lm_decoder *decoder, int64_t filled)
{
    int64_t past = LEAST_PAST;
    while (past < filled)
        past *= 2;
    past = past < decoder->context ? past : decoder->context;
    if (decoder->graph && decoder->past == past)
        return SM86T_OK;
    lm_decoder_close(decoder);
    decoder->past = past;
    sm86t_status status = build(decoder);
    if (status != SM86T_OK)
        lm_decoder_close(decoder);
    return status;
}

static sm86t_status cache_rows(struct lm_decoder *decoder, int64_t layer, int kind, int64_t first,
                               int64_t count)
{
    sm86t_tensor fresh = SM86T_INIT(sm86t_tensor);
    sm86t_tensor cache = SM86T_INIT(sm86t_tensor);
    LM_TRY(sm86t_graph_view(decoder->graph, decoder->pass.cache[layer][kind].fresh, &fresh));
    LM_TRY(sm86t_store_view(decoder->store, cache_name_of(layer, kind).text, SM86T_PART_VALUE,
                            &cache));
    cache.data = (char *)cache.data + first * cache.strides[1] * sm86t_dtype_bytes(cache.dtype);
    fresh.shape[1] = count;
    cache.shape[1] = count;
    sm86t_op copy = {
        .size = sizeof copy,
        .contract = "copy",
        .input_count = 1,
        .output_count = 1,
        .inputs = (const sm86t_tensor *[]){&fresh},
        .outputs = (const sm86t_tensor *[]){&cache},
    };
    return sm86t_call(decoder->device, &copy, NULL);
}

sm86t_status lm_decoder_run(struct lm_decoder *decoder, const int32_t *ids, int64_t first,
                            int64_t count)
{
    LM_TRY(grow(decoder, first));
    const struct lm_pass *pass = &decoder->pass;
    int32_t *positions = decoder->numbers + decoder->width;
    for (int64_t at = 0; at < decoder->width; at++) { /* no real token sees the padding after it */
        decoder->numbers[at] = at < count ? ids[at] : 0;
        positions[at] = (int32_t)(first + at);
    }
    for (int64_t at = 0; at < pass->position_count; at++)
        decoder->mask[at] = at < first || at >= decoder->past;
    uint64_t bytes = decoder->width * sizeof *positions;
    LM_TRY(sm86t_graph_write(decoder->graph, pass->ids, decoder->numbers, bytes, NULL));
    LM_TRY(sm86t_graph_write(decoder->graph, pass->positions, positions, bytes, NULL));
    LM_TRY(
        sm86t_graph_write(decoder->graph, pass->mask, decoder->mask, pass->position_count, NULL));
    LM_TRY(sm86t_graph_run(decoder->graph, SM86T_PHASE_FORWARD, NULL));
    for (int64_t layer = 0; layer < decoder->model->layers; layer++) {
        for (int kind = 0; kind < LM_CACHED_KINDS; kind++)
            LM_TRY(cache_rows(decoder, layer, kind, first, count));
    }
    return SM86T_OK;
}

sm86t_status lm_decoder_logits(struct lm_decoder *decoder, float *logits)
{
    sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    int64_t count = decoder->width * decoder->model->vocabulary;
    LM_TRY(sm86t_graph_view(decoder->graph, decoder->logits, &view));
    LM_TRY(sm86t_graph_read(decoder->graph, decoder->logits, logits,
                            count * sm86t_dtype_bytes(view.dtype), NULL));
    lm_widen(logits, logits, view.dtype, count);
    return SM86T_OK;
}
