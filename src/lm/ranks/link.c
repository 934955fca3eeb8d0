#include "link.h"

#include "abi.h"
#include "agree.h"

#include <stdlib.h>

enum {
    MEANS_BYTES = 512,
    NCCL_MAJOR = 10000,
    EARLY_NCCL_MAJOR = 1000, /* before 2.9 */
    NCCL_MINOR = 100
};

static sm86t_status find_nccl(struct lm_link *link, const struct lm_job *job,
                              char means[MEANS_BYTES])
{
    sm86t_status status = lm_nccl_load(&link->nccl, &job->device_info);
    uint32_t is_missing = status == SM86T_ERROR_UNSUPPORTED;
    snprintf(means, MEANS_BYTES,
             "MPI through the host's memory, which is slower than NCCL (%.300s)",
             is_missing ? sm86t_last_error() : "another rank has no libnccl.so.2");
    LM_TRY(lm_agree(link->team, is_missing ? SM86T_OK : status));
    LM_TRY(lm_agree_on_flags(link->team, &is_missing));
    if (is_missing) {
        lm_link_close(link, false);
        return SM86T_OK;
    }
    int version = lm_nccl_version(link->nccl);
    int major = version < NCCL_MAJOR ? EARLY_NCCL_MAJOR : NCCL_MAJOR;
    snprintf(means, MEANS_BYTES, "NCCL %d.%d.%d", version / major, version % major / NCCL_MINOR,
             version % NCCL_MINOR);
    return lm_nccl_connect(link->nccl, link->team, &job->device_info);
}

sm86t_status lm_link_open(struct lm_link *link, const struct lm_job *job)
{
    *link = (struct lm_link){job->team, job->device,
                             .is_on_host = job->device_info.target->backends & SM86T_BACKEND_CPU};
    char means[MEANS_BYTES] = "MPI";
    if (!link->is_on_host) {
        LM_TRY(lm_place_check_cards(&job->place, job->team, &job->device_info));
        LM_TRY(find_nccl(link, job, means));
    }
    lm_note(job, "ranks: %d on %s, summing gradients with %s", job->team->size,
            lm_counted(job->place.hosts, "host").text, means);
    return SM86T_OK;
}

void lm_link_close(struct lm_link *link, bool has_failed)
{
    lm_nccl_free(link->nccl, has_failed);
    link->nccl = NULL;
}

static sm86t_status pass_copy(struct lm_link *link, struct lm_transfer transfer, void *copy,
                              size_t bytes)
{
    void *memory = transfer.data;
    transfer.data = copy;
    LM_TRY(sm86t_device_download(link->device, copy, memory, bytes, NULL));
    LM_TRY(lm_team_start(link->team, transfer));
    LM_TRY(lm_team_finish(link->team));
    return sm86t_device_upload(link->device, memory, copy, bytes, NULL);
}

sm86t_status lm_link_start(struct lm_link *link, struct lm_transfer transfer)
{
    if (link->nccl)
        return lm_nccl_start(link->nccl, transfer);
    if (link->is_on_host)
        return lm_team_start(link->team, transfer);
    size_t bytes = transfer.count * sm86t_dtype_bytes(transfer.dtype) *
                   (transfer.kind == LM_GATHER ? link->team->size : 1);
    void *copy = malloc(bytes);
    sm86t_status status = copy ? pass_copy(link, transfer, copy, bytes) : lm_out_of_memory();
    free(copy);
    return status;
}

sm86t_status lm_link_poll(struct lm_link *link)
{
    bool is_done;
    return lm_team_poll(link->team, &is_done);
}

sm86t_status lm_link_finish(struct lm_link *link)
{
    return link->nccl ? lm_nccl_finish(link->nccl) : lm_team_finish(link->team);
}
