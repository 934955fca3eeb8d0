#include "network.h"

#include "abi.h"
#include "model/record.h"

#include <stdlib.h>

static enum lm_use use_of(const struct lm_settings *settings, bool is_trained)
{
    if (settings->from_scratch)
        return LM_USE_UNTRAINED;
    if (!is_trained)
        return LM_USE_FROZEN;
    return settings->lora_rank ? LM_USE_ADAPTED : LM_USE_TRAINED;
}

static sm86t_status record_loss(struct lm_network *network)
{
    const struct lm_config *config = &network->job->pretrained.config;
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2,
                           .shape = {network->rows, network->context}};
    for (int kind = 0; kind < LM_INPUT_KINDS; kind++)
        LM_TRY(sm86t_graph_input(network->graph, &network->inputs[kind], &tokens));
    struct lm_pass pass = {
        .model = &config->model,
        .ids = network->inputs[LM_IDS],
        .positions = network->inputs[LM_POSITIONS],
        .position_count = network->context,
        .documents = network->inputs[LM_DOCUMENTS],
        .padding_token = config->padding_token >= 0 ? &config->padding_token : NULL,
    };
    if (network->parameters.use == LM_USE_ADAPTED)
        pass.lora = network->parameters.lora;
    sm86t_value scored[] = {0, network->inputs[LM_LABELS]};
    sm86t_value totals[2];
    LM_TRY(lm_record(network->graph, &scored[0], &pass));
    LM_TRY(sm86t_graph_op(network->graph, totals, COUNT_OF(totals), "cross_entropy", scored,
                          COUNT_OF(scored), NULL));
    network->sum = totals[0];
    network->count = totals[1];
    LM_TRY(sm86t_graph_keep(network->graph, network->sum));
    return sm86t_graph_keep(network->graph, network->count);
}

sm86t_status lm_network_open(struct lm_network *network, const struct lm_job *job,
                             const struct lm_settings *settings, struct lm_network_options options)
{
    *network = (struct lm_network){
        .job = job,
        .parameters = {&job->pretrained, use_of(settings, options.is_trained),
                       lm_job_lora(job, settings), (sm86t_dtype)settings->dtype},
        .rows = settings->micro_batch,
        .context = settings->context,
        .accumulates = options.is_trained && settings->micro_batch < lm_job_rank_rows(job),
    };
    sm86t_store_options seeded = {sizeof seeded, .seed = (uint64_t)settings->seed};
    if (settings->shard) {
        seeded.shard = job->team->rank;
        seeded.shard_count = job->team->size;
    }
    LM_TRY(sm86t_store_create(&network->store, job->device, &seeded));
    LM_TRY(lm_parameters_add(network->store, &network->parameters));
    LM_TRY(sm86t_graph_create(&network->graph, network->store));
    LM_TRY(record_loss(network));
    if (options.is_trained)
        LM_TRY(sm86t_graph_loss(network->graph, network->sum, network->count));

    sm86t_policy policy = {sizeof policy, .forbidden_backends = options.forbidden_backends};
    sm86t_graph_options how = {sizeof how, .policy = &policy};
    how.flags |= network->accumulates ? SM86T_GRAPH_ACCUMULATE : 0;
    how.flags |= options.is_trained && settings->recompute ? SM86T_GRAPH_RECOMPUTE : 0;
    how.flags |= options.is_only_planned ? SM86T_GRAPH_PLAN_ONLY : 0;
    LM_TRY(sm86t_graph_compile(network->graph, &how));
    if (options.is_only_planned)
        return SM86T_OK;
    network->host = calloc(LM_INPUT_KINDS * network->rows * network->context, sizeof(int32_t));
    return network->host ? SM86T_OK : lm_out_of_memory();
}

void lm_network_close(struct lm_network *network)
{
    free(network->host);
    sm86t_graph_free(network->graph);
    sm86t_store_free(network->store);
    *network = (struct lm_network){0};
}

/* Gives the graph the rows from `first`, and padding in place of those from `end`. */
static sm86t_status feed(struct lm_network *network, sm86t_lm_split split, int64_t first,
                         int64_t end)
{
    int64_t rows = end - first < network->rows ? end - first : network->rows;
    int64_t tokens = network->rows * network->context;
    int32_t *host[LM_INPUT_KINDS];
    for (int kind = 0; kind < LM_INPUT_KINDS; kind++)
        host[kind] = network->host + kind * tokens;
    LM_TRY(sm86t_lm_data_rows(network->job->data, split, first, rows, host[LM_IDS], host[LM_LABELS],
                              host[LM_POSITIONS], NULL));
    for (int64_t at = rows * network->context; at < tokens; at++) {
        host[LM_IDS][at] = 0;
        host[LM_LABELS][at] = SM86T_IGNORE_LABEL;
        host[LM_POSITIONS][at] = 0;
    }
    for (int64_t at = 0; at < tokens; at++) /* a document is named by where it starts */
        host[LM_DOCUMENTS][at] = (int32_t)(at % network->context) - host[LM_POSITIONS][at];
    for (int kind = 0; kind < LM_INPUT_KINDS; kind++)
        LM_TRY(sm86t_graph_write(network->graph, network->inputs[kind], host[kind],
                                 tokens * sizeof(int32_t), NULL));
    return SM86T_OK;
}

sm86t_status lm_network_backward(struct lm_network *network, int64_t first, int64_t count,
                                 sm86t_gradient_notice notice, void *context)
{
    if (network->accumulates)
        LM_TRY(sm86t_store_clear_gradients(network->store, NULL));
    bool is_last = false; /* with no rows, one part of padding makes the gradients zero */
    for (int64_t row = first; !is_last; row += network->rows) {
        is_last = row + network->rows >= first + count;
        LM_TRY(feed(network, SM86T_LM_SPLIT_TRAINING, row, first + count));
        LM_TRY(sm86t_graph_run_and_notify(network->graph,
                                          SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD,
                                          is_last ? notice : NULL, context, NULL));
    }
    return SM86T_OK;
}

struct total {
    double sum;
    int64_t count;
};

static sm86t_status add_up_ranks(struct lm_team *team, struct total own, sm86t_lm_score *score)
{
    struct total *totals;
    double sum = 0;
    sm86t_status status = lm_team_collect(team, &totals, &own, sizeof own);
    *score = (sm86t_lm_score)SM86T_INIT(sm86t_lm_score);
    for (int rank = 0; status == SM86T_OK && rank < team->size; rank++) {
        sum += totals[rank].sum;
        score->tokens += totals[rank].count;
    }
    score->loss = score->tokens ? sum / (double)score->tokens : 0;
    free(totals);
    return status;
}

sm86t_status lm_network_score(struct lm_network *network, sm86t_lm_split split, int64_t most,
                              sm86t_lm_score *score)
{
    int64_t rows = network->job->data_info.rows[split];
    struct lm_share share = lm_team_share(network->job->team, most && most < rows ? most : rows);
    int64_t end = share.first + share.count;
    struct total total = {0};
    for (int64_t row = share.first; row < end; row += network->rows) {
        float sum;
        int64_t count;
        LM_TRY(feed(network, split, row, end));
        LM_TRY(sm86t_graph_run(network->graph, SM86T_PHASE_FORWARD, NULL));
        LM_TRY(sm86t_graph_read(network->graph, network->sum, &sum, sizeof sum, NULL));
        LM_TRY(sm86t_graph_read(network->graph, network->count, &count, sizeof count, NULL));
        total.sum += sum;
        total.count += count;
    }
    return add_up_ranks(network->job->team, total, score);
}
