#include "shards.h"

#include "abi.h"

#include <stdlib.h>

enum {
    MOST_ASKED = 1 << 16 /* elements */
};

/* What the leader asks of a shard's owner. A count of 0 says that it needs no more. */
struct request {
    int64_t part, first, count;
};

static sm86t_status read_own(const struct lm_replica *replica, struct request request,
                             float *values)
{
    const sm86t_store_info *info = &replica->store;
    const float *moments =
        request.part == SM86T_PART_FIRST_MOMENT ? info->first_moments : info->second_moments;
    return sm86t_device_download(replica->link.device, values,
                                 moments + request.first % info->shard_elements,
                                 request.count * sizeof *values, NULL);
}

static sm86t_status ask(struct lm_replica *replica, int owner, struct request request,
                        float *values)
{
    LM_TRY(lm_team_pass(replica->team, LM_SEND, &request, sizeof request, owner));
    return lm_team_pass(replica->team, LM_RECEIVE, values, request.count * sizeof *values, owner);
}

static sm86t_status fetch(void *context, sm86t_store_part part, int64_t first, int64_t count,
                          float *values)
{
    struct lm_replica *replica = context;
    int64_t shard = replica->store.shard_elements;
    for (int64_t at = first; at < first + count;) {
        int owner = (int)(at / shard);
        int64_t end = (owner + 1) * shard < first + count ? (owner + 1) * shard : first + count;
        struct request request = {part, at, end - at < MOST_ASKED ? end - at : MOST_ASKED};
        float *place = values + (at - first);
        LM_TRY(owner ? ask(replica, owner, request, place) : read_own(replica, request, place));
        at += request.count;
    }
    return SM86T_OK;
}

static sm86t_status lead(struct lm_replica *replica, const char *path)
{
    struct lm_team *team = replica->team;
    sm86t_status status =
        sm86t_store_save_shards(replica->network->store, path, fetch, replica, NULL);
    struct request none = {0};
    for (int rank = 1; rank < team->size && !team->is_broken; rank++)
        LM_TRY(lm_team_pass(team, LM_SEND, &none, sizeof none, rank));
    return status;
}

static sm86t_status answer(struct lm_replica *replica, float *values)
{
    for (;;) {
        struct request request;
        LM_TRY(lm_team_pass(replica->team, LM_RECEIVE, &request, sizeof request, 0));
        if (!request.count)
            return SM86T_OK;
        LM_TRY(read_own(replica, request, values));
        LM_TRY(lm_team_pass(replica->team, LM_SEND, values, request.count * sizeof *values, 0));
    }
}

sm86t_status lm_shards_save(struct lm_replica *replica, const char *path)
{
    bool leads = lm_team_leads(replica->team);
    if (!replica->is_sharded)
        return leads ? sm86t_store_save(replica->network->store, path, NULL) : SM86T_OK;
    if (leads)
        return lead(replica, path);
    float *values = malloc(MOST_ASKED * sizeof *values);
    sm86t_status status = values ? answer(replica, values) : lm_out_of_memory();
    free(values);
    replica->team->is_broken |= status != SM86T_OK; /* the leader is left with no answer */
    return status;
}
