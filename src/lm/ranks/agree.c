#include "agree.h"

#include "abi.h"

#include <stdlib.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 1024
};

struct verdict {
    sm86t_status status;
    int first; /* of the ranks that failed */
    int count;
};

static sm86t_status find_verdict(struct lm_team *team, sm86t_status own, struct verdict *verdict)
{
    sm86t_status *all;
    sm86t_status status = lm_team_collect(team, &all, &own, sizeof own);
    *verdict = (struct verdict){SM86T_OK};
    for (int rank = team->size - 1; status == SM86T_OK && rank >= 0; rank--) {
        if (all[rank] != SM86T_OK)
            *verdict = (struct verdict){all[rank], rank, verdict->count + 1};
    }
    free(all);
    return status;
}

sm86t_status lm_agree(struct lm_team *team, sm86t_status status)
{
    if (team->size == 1 || team->is_broken)
        return status;
    struct verdict verdict;
    LM_TRY(find_verdict(team, status, &verdict));
    if (verdict.status == SM86T_OK)
        return status;
    char message[MESSAGE_BYTES] = "";
    snprintf(message, sizeof message, "%s", sm86t_last_error());
    LM_TRY(lm_team_pass(team, LM_BROADCAST, message, sizeof message, verdict.first));
    team->failed_together = true;
    lm_set_message("%s", message);
    return verdict.count == team->size ? verdict.status
                                       : lm_within(verdict.status, "rank %d", verdict.first);
}

sm86t_status lm_agree_on_flags(struct lm_team *team, uint32_t *flags)
{
    uint32_t *all;
    sm86t_status status = lm_team_collect(team, &all, flags, sizeof *flags);
    for (int rank = 0; status == SM86T_OK && rank < team->size; rank++)
        *flags |= all[rank];
    free(all);
    return status;
}

static sm86t_status fetch_leaders(struct lm_team *team, json_t *own, json_t **leaders)
{
    char *text = lm_json_text(json_incref(own), JSON_COMPACT);
    uint64_t bytes = text ? strlen(text) : 0;
    sm86t_status status =
        text ? lm_team_pass(team, LM_BROADCAST, &bytes, sizeof bytes, 0) : lm_out_of_memory();
    if (status == SM86T_OK && !lm_team_leads(team)) {
        free(text);
        text = malloc(bytes);
    }
    if (status == SM86T_OK)
        status = text ? lm_team_pass(team, LM_BROADCAST, text, bytes, 0) : lm_out_of_memory();
    if (status == SM86T_OK)
        status = lm_json_parse(leaders, text, bytes, 0, &(json_error_t){0});
    free(text);
    return status;
}

/* Looks at the keys of `keyed`, which is one of the two. */
static sm86t_status compare(json_t *keyed, const json_t *own, const json_t *leaders)
{
    for (void *at = json_object_iter(keyed); at; at = json_object_iter_next(keyed, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *ours = json_object_get(own, key);
        const json_t *theirs = json_object_get(leaders, key);
        LM_REQUIRE(json_equal(ours, theirs),
                   "%s is %s here, but %s on rank 0: every rank needs the same run file, model, "
                   "data and checkpoint",
                   key, lm_json_quote(ours).text, lm_json_quote(theirs).text);
    }
    return SM86T_OK;
}

static sm86t_status compare_both_ways(json_t *own, json_t *leaders)
{
    LM_TRY(compare(own, own, leaders));
    return compare(leaders, own, leaders);
}

sm86t_status lm_agree_on_facts(struct lm_team *team, json_t *facts)
{
    json_t *leaders = NULL;
    sm86t_status status = fetch_leaders(team, facts, &leaders);
    if (status == SM86T_OK)
        status = lm_agree(team, compare_both_ways(facts, leaders));
    json_decref(leaders);
    json_decref(facts);
    return status;
}
