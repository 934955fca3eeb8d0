#include "replica.h"

#include "abi.h"
#include "agree.h"
#include "hash.h"

#include <stdlib.h>

enum {
    /* A bucket is long enough to fill a link, and short enough that little is left at the end. */
    MOST_BUCKET_ELEMENTS = 1 << 22,
    LEAST_BUCKETS = 16,
    HASHED_BYTES = 1 << 20 /* at a time */
};

struct bucket {
    int64_t first, end;
    int64_t awaited; /* elements that the backward pass has yet to complete */
};

static int64_t least_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t most_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static struct bucket *bucket_at(const struct lm_replica *replica, size_t index)
{
    bool exists = index < replica->buckets.size / sizeof(struct bucket);
    return exists ? (struct bucket *)replica->buckets.data + index : NULL;
}

/* From the end, as the backward pass goes. No bucket lies in two shards. */
static void cut_buckets(struct lm_replica *replica, int64_t first, int64_t end)
{
    int64_t size = least_of(MOST_BUCKET_ELEMENTS, 1 + replica->store.elements / LEAST_BUCKETS);
    int64_t shard = replica->store.shard_elements;
    while (end > first) {
        struct bucket bucket = {most_of(most_of(first, end - size), (end - 1) / shard * shard),
                                end};
        lm_bytes_append(&replica->buckets, &bucket, sizeof bucket);
        end = bucket.first;
    }
}

sm86t_status lm_replica_open(struct lm_replica *replica, struct lm_network *network)
{
    const struct lm_job *job = network->job;
    *replica = (struct lm_replica){network, job->team, .store = SM86T_INIT(sm86t_store_info)};
    if (job->team->size == 1)
        return SM86T_OK;
    LM_TRY(sm86t_store_describe(network->store, &replica->store));
    replica->is_sharded = job->settings.shard;
    /* The norms and biases of every layer lie together at the end, and so are complete last. */
    int64_t matrices = replica->store.elements - replica->store.undecayed;
    cut_buckets(replica, 0, matrices);
    cut_buckets(replica, matrices, replica->store.elements);
    LM_TRY(lm_bytes_status(&replica->buckets));
    return lm_link_open(&replica->link, job);
}

void lm_replica_close(struct lm_replica *replica, bool has_failed)
{
    lm_link_close(&replica->link, has_failed);
    lm_bytes_free(&replica->buckets);
}

static sm86t_status start_next_bucket(struct lm_replica *replica)
{
    const struct bucket *bucket = bucket_at(replica, replica->next_bucket++);
    bool is_for_all = !replica->is_sharded || replica->network->job->settings.trace;
    struct lm_transfer sum = {is_for_all ? LM_SUM : LM_SUM_TO_PEER, SM86T_F32,
                              replica->store.gradients + bucket->first, bucket->end - bucket->first,
                              (int)(bucket->first / replica->store.shard_elements)};
    return lm_link_start(&replica->link, sum);
}

/* Buckets start in their own order, not as they fill, which may differ between unlike cards. */
static sm86t_status take_notice(void *context, int64_t first, int64_t count)
{
    struct lm_replica *replica = context;
    struct bucket *bucket;
    for (size_t at = replica->next_bucket; (bucket = bucket_at(replica, at)); at++)
        bucket->awaited -=
            most_of(0, least_of(bucket->end, first + count) - most_of(bucket->first, first));
    while ((bucket = bucket_at(replica, replica->next_bucket)) && !bucket->awaited)
        LM_TRY(start_next_bucket(replica));
    return lm_link_poll(&replica->link);
}

static sm86t_status start_sum(struct lm_replica *replica, sm86t_dtype dtype, void *scalar)
{
    return lm_link_start(&replica->link, (struct lm_transfer){LM_SUM, dtype, scalar, 1});
}

sm86t_status lm_replica_backward(struct lm_replica *replica, int64_t first, int64_t count)
{
    if (replica->team->size == 1)
        return lm_network_backward(replica->network, first, count, NULL, NULL);
    struct bucket *bucket;
    replica->next_bucket = 0;
    for (size_t at = 0; (bucket = bucket_at(replica, at)); at++)
        bucket->awaited = bucket->end - bucket->first;
    struct lm_share rows = lm_team_share(replica->team, count);
    LM_TRY(lm_network_backward(replica->network, first + rows.first, rows.count, take_notice,
                               replica));
    while (bucket_at(replica, replica->next_bucket))
        LM_TRY(start_next_bucket(replica));
    LM_TRY(start_sum(replica, SM86T_F32, replica->store.loss_sum));
    LM_TRY(start_sum(replica, SM86T_I64, replica->store.count));
    return lm_link_finish(&replica->link);
}

static sm86t_status gather(struct lm_replica *replica, sm86t_dtype dtype, void *all, int64_t each)
{
    LM_TRY(lm_link_start(&replica->link, (struct lm_transfer){LM_GATHER, dtype, all, each}));
    return lm_link_finish(&replica->link);
}

/* A run's trained weights have one type, so a step needs either the copies or the masters. */
sm86t_status lm_replica_update(struct lm_replica *replica)
{
    const sm86t_store_info *info = &replica->store;
    sm86t_store *store = replica->network->store;
    if (!replica->is_sharded)
        return sm86t_store_update(store, NULL);
    LM_TRY(sm86t_store_measure_shard(store, NULL));
    LM_TRY(gather(replica, SM86T_F32, info->shard_norms, 1));
    LM_TRY(sm86t_store_update(store, NULL));
    return info->copies ? gather(replica, info->copy_dtype, info->copies, info->shard_elements)
                        : gather(replica, SM86T_F32, info->values, info->shard_elements);
}

static sm86t_status hash_memory(const struct lm_replica *replica, const char *memory, int64_t bytes,
                                uint64_t *hash)
{
    void *chunk = malloc(HASHED_BYTES);
    sm86t_status status = chunk ? SM86T_OK : lm_out_of_memory();
    for (int64_t at = 0; status == SM86T_OK && at < bytes; at += HASHED_BYTES) {
        int64_t count = least_of(HASHED_BYTES, bytes - at);
        status = sm86t_device_download(replica->link.device, chunk, memory + at, count, NULL);
        if (status == SM86T_OK)
            *hash = lm_hash_bytes(*hash, chunk, count);
    }
    free(chunk);
    return status;
}

sm86t_status lm_replica_settle(struct lm_replica *replica, uint64_t *fingerprint)
{
    const sm86t_store_info *info = &replica->store;
    *fingerprint = 0;
    if (replica->team->size == 1)
        return SM86T_OK;
    if (replica->is_sharded && info->copies)
        LM_TRY(gather(replica, SM86T_F32, info->values, info->shard_elements));
    LM_TRY(hash_memory(replica, (const char *)info->values, info->elements * (int64_t)sizeof(float),
                       fingerprint));
    if (info->copies)
        LM_TRY(hash_memory(replica, info->copies,
                           info->elements * sm86t_dtype_bytes(info->copy_dtype), fingerprint));
    uint64_t leaders = *fingerprint;
    LM_TRY(lm_team_pass(replica->team, LM_BROADCAST, &leaders, sizeof leaders, 0));
    return lm_agree(replica->team, leaders == *fingerprint
                                       ? SM86T_OK
                                       : lm_fail(SM86T_ERROR_DEVICE,
                                                 "its weights are not those of rank 0, so a file "
                                                 "differs between them, or a device is faulty"));
}
