#include "resolutions.h"

#include "abi.h"
#include "bytes.h"

#include <string.h>

enum {
    QUOTED_HASH_BYTES = 6
};

static void append_word(struct lm_bytes *line, const char *word)
{
    lm_bytes_append_text(line, " ");
    lm_bytes_append_text(line, word ? word : "unknown");
}

static sm86t_status describe_step(struct lm_bytes *line, const sm86t_plan *plan, uint32_t index,
                                  const sm86t_target *target)
{
    sm86t_step step = SM86T_INIT(sm86t_step);
    sm86t_image_result image = SM86T_INIT(sm86t_image_result);
    LM_TRY(sm86t_plan_step(plan, index, &step));
    append_word(line, sm86t_backend_name(step.backend));
    if (step.backend == SM86T_BACKEND_CPU) {
        append_word(line, sm86t_vector_set_name(target->vector_set));
        return SM86T_OK;
    }
    append_word(line, step.name);
    if (step.launch < 0 || sm86t_plan_image(plan, step.launch, &image) != SM86T_OK)
        return SM86T_OK;
    char digits[2 * QUOTED_HASH_BYTES + 1];
    for (int at = 0; at < QUOTED_HASH_BYTES; at++)
        snprintf(digits + 2 * at, sizeof digits - 2 * at, "%02x", image.sha256[at]);
    append_word(line, digits);
    return SM86T_OK;
}

/* Its contract and provider, and for each step the backend and what that runs. */
static sm86t_status describe_plan(struct lm_bytes *line, const struct lm_network *network,
                                  uint32_t index)
{
    const sm86t_plan *plan;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    LM_TRY(sm86t_graph_plan(network->graph, index, &plan));
    LM_TRY(sm86t_plan_describe(plan, &info));
    lm_bytes_append_text(line, info.contract);
    if (info.provider)
        append_word(line, sm86t_provider_name(info.provider));
    lm_bytes_append_text(line, ":");
    for (uint32_t step = 0; step < info.step_count; step++)
        LM_TRY(describe_step(line, plan, step, network->job->device_info.target));
    return lm_bytes_status(line);
}

sm86t_status lm_resolutions_of(const struct lm_network *network, json_t **resolutions)
{
    sm86t_graph_info graph = SM86T_INIT(sm86t_graph_info);
    *resolutions = json_array();
    LM_TRY(sm86t_graph_describe(network->graph, &graph));
    for (uint32_t index = 0; index < graph.plan_count; index++) {
        struct lm_bytes line = {0};
        sm86t_status status = describe_plan(&line, network, index);
        if (status == SM86T_OK)
            *resolutions = lm_json_and(*resolutions, json_string(line.data));
        lm_bytes_free(&line);
        LM_TRY(status);
    }
    return *resolutions ? SM86T_OK : lm_out_of_memory();
}

static sm86t_status plan(const struct lm_job *job, sm86t_backend forbidden, json_t **resolutions)
{
    struct lm_network network;
    struct lm_network_options options = {
        .is_trained = true, .is_only_planned = true, .forbidden_backends = forbidden};
    sm86t_status status = lm_network_open(&network, job, &job->settings, options);
    if (status == SM86T_OK)
        status = lm_resolutions_of(&network, resolutions);
    lm_network_close(&network);
    return status;
}

static const char *line_at(const json_t *resolutions, size_t index)
{
    const char *line = json_string_value(json_array_get(resolutions, index));
    return line ? line : "nothing";
}

static sm86t_backend unused_backends(const json_t *resolutions)
{
    sm86t_backend unused = 0;
    for (sm86t_backend backend = 1; sm86t_backend_name(backend); backend <<= 1) {
        char word[LM_NAME_BYTES];
        snprintf(word, sizeof word, " %s ", sm86t_backend_name(backend));
        size_t at = 0;
        while (at < json_array_size(resolutions) && !strstr(line_at(resolutions, at), word))
            at++;
        unused |= at == json_array_size(resolutions) ? backend : 0;
    }
    return unused;
}

static void note_difference(const struct lm_job *job, const json_t *pinned, const json_t *present)
{
    size_t first = 0;
    while (first < json_array_size(pinned) &&
           strcmp(line_at(pinned, first), line_at(present, first)) == 0)
        first++;
    lm_note(
        job,
        "note: the checkpoint's resolutions cannot be kept, so from here the run's bits may differ "
        "from those of an unbroken one. Op %zu of %zu was \"%.300s\", and is now \"%.300s\"",
        first + 1, json_array_size(pinned), line_at(pinned, first), line_at(present, first));
}

sm86t_status lm_resolutions_keep(const struct lm_job *job, const json_t *pinned,
                                 sm86t_backend *forbidden)
{
    json_t *present = NULL;
    json_t *narrowed = NULL;
    *forbidden = 0;
    sm86t_status status = plan(job, 0, &present);
    if (status == SM86T_OK && !json_equal(present, pinned)) {
        sm86t_backend unused = unused_backends(pinned);
        if (plan(job, unused, &narrowed) == SM86T_OK && json_equal(narrowed, pinned))
            *forbidden = unused;
        else
            note_difference(job, pinned, present);
    }
    json_decref(present);
    json_decref(narrowed);
    return status;
}
