/* What data-parallel training needs of the core: notices of complete gradients, and sharded stores.
 * The test itself passes data between the stores, as an application's communicator would. */
#include "graph/fixtures.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_SHARDS = 5, /* more than the model's elements fill */
    MOST_ELEMENTS = 512,
    ROWS = 8
};

static sm86t_store_info info_of(sm86t_store *store)
{
    sm86t_store_info info = SM86T_INIT(sm86t_store_info);
    assert_ok(sm86t_store_describe(store, &info));
    assert_true(info.elements <= MOST_ELEMENTS);
    return info;
}

static void download(void *host, const void *memory, size_t bytes)
{
    assert_ok(sm86t_device_download(this_device->handle, host, memory, bytes, NULL));
}

static void copy(void *to, const void *from, size_t offset, size_t bytes)
{
    float host[MOST_ELEMENTS];
    download(host, (const char *)from + offset, bytes);
    assert_ok(sm86t_device_upload(this_device->handle, (char *)to + offset, host, bytes, NULL));
}

static void run_backward(sm86t_store *store, int step)
{
    struct model model = model_new(store, ROWS, 0);
    double tokens[ROWS + 1];
    for (int i = 0; i <= ROWS; i++)
        tokens[i] = (step * ROWS + i) % MODEL_CLASSES;
    model_run(&model, (struct values){ROWS, tokens}, (struct values){ROWS, tokens + 1},
              SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD);
    sm86t_graph_free(model.graph);
}

struct witness {
    sm86t_store_info info;
    float seen[MOST_ELEMENTS];
    int notices[MOST_ELEMENTS];
    int calls;
    float table_at_first_call[MODEL_CLASSES * MODEL_WIDTH];
};

static sm86t_status look(void *context, int64_t first, int64_t count)
{
    struct witness *witness = context;
    download(witness->seen + first, witness->info.gradients + first, count * sizeof(float));
    for (int64_t at = first; at < first + count; at++)
        witness->notices[at]++;
    if (!witness->calls++)
        download(witness->table_at_first_call, witness->info.gradients,
                 sizeof witness->table_at_first_call);
    return SM86T_OK;
}

static sm86t_status refuse(void *context, int64_t first, int64_t count)
{
    (void)context, (void)first, (void)count;
    return sm86t_set_last_error(SM86T_ERROR_IO, "the link is down");
}

static void each_gradient_is_told_once_when_it_is_complete(void **state)
{
    (void)state;
    static const uint32_t flags[] = {0, SM86T_GRAPH_ACCUMULATE, SM86T_GRAPH_RECOMPUTE};
    for (int i = 0; i < LENGTH(flags); i++) {
        sm86t_store *store = store_new(1);
        assert_ok(model_add_parameters(store, SM86T_F32));
        struct model model = model_new(store, 3, flags[i]);
        struct witness witness = {info_of(store)};
        model_run(&model, VALUES(1, 2, 3), VALUES(4, 5, 6), SM86T_PHASE_FORWARD);
        assert_ok(
            sm86t_graph_run_and_notify(model.graph, SM86T_PHASE_BACKWARD, look, &witness, NULL));

        float final[MOST_ELEMENTS];
        download(final, witness.info.gradients, witness.info.elements * sizeof(float));
        assert_memory_equal(witness.seen, final, witness.info.elements * sizeof(float));
        for (int64_t at = 0; at < witness.info.elements; at++)
            assert_int_equal(witness.notices[at], 1);
        /* The gain's came while the table, which is also the head, had only one of its two parts.
         */
        assert_memory_not_equal(witness.table_at_first_call, final,
                                sizeof witness.table_at_first_call);
        assert_refused(sm86t_graph_run_and_notify(model.graph,
                                                  SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD,
                                                  refuse, NULL, NULL),
                       SM86T_ERROR_IO, "the link is down");
        sm86t_graph_free(model.graph);
        sm86t_store_free(store);
    }
}

struct shards {
    int count;
    sm86t_store *stores[MOST_SHARDS];
    sm86t_store_info infos[MOST_SHARDS];
};

static struct shards shards_new(int count, sm86t_dtype dtype)
{
    struct shards shards = {count};
    for (int i = 0; i < count; i++) {
        sm86t_store_options options = {sizeof options, .seed = 1, .shard = i, .shard_count = count};
        assert_ok(sm86t_store_create(&shards.stores[i], this_device->handle, &options));
        assert_ok(model_add_parameters(shards.stores[i], dtype));
        assert_ok(sm86t_store_set_optimizer(shards.stores[i],
                                            OPTIMIZER(.weight_decay = 0.5F, .max_norm = 0.1F)));
        assert_ok(sm86t_store_set_rate(shards.stores[i], 0.05F, NULL));
        shards.infos[i] = info_of(shards.stores[i]);
    }
    return shards;
}

static void shards_free(struct shards *shards)
{
    for (int i = 0; i < shards->count; i++)
        sm86t_store_free(shards->stores[i]);
}

static void shards_update(struct shards *shards)
{
    const sm86t_store_info *infos = shards->infos;
    size_t each = infos[0].shard_elements;
    for (int from = 0; shards->count > 1 && from < shards->count; from++) {
        assert_ok(sm86t_store_measure_shard(shards->stores[from], NULL));
        for (int to = 0; to < shards->count; to++)
            copy(infos[to].shard_norms, infos[from].shard_norms, from * sizeof(float),
                 sizeof(float));
    }
    for (int from = 0; from < shards->count; from++) {
        assert_ok(sm86t_store_update(shards->stores[from], NULL));
        for (int to = 0; to < shards->count; to++) {
            copy(infos[to].values, infos[from].values, from * each * sizeof(float),
                 each * sizeof(float));
            if (infos[to].copies)
                copy(infos[to].copies, infos[from].copies, from * each * sizeof(uint16_t),
                     each * sizeof(uint16_t));
        }
    }
}

static void shards_train(struct shards *shards, int first, int end)
{
    for (int step = first; step < end; step++) {
        for (int i = 0; i < shards->count; i++)
            run_backward(shards->stores[i], step);
        shards_update(shards);
    }
}

static sm86t_status fetch(void *context, sm86t_store_part part, int64_t first, int64_t count,
                          float *values)
{
    const struct shards *shards = context;
    int64_t each = shards->infos[0].shard_elements;
    for (int64_t at = first; at < first + count; at++) {
        const sm86t_store_info *owner = &shards->infos[at / each];
        const float *moments =
            part == SM86T_PART_FIRST_MOMENT ? owner->first_moments : owner->second_moments;
        download(values++, moments + at % each, sizeof(float));
    }
    return SM86T_OK;
}

static void assert_close_values(sm86t_store *store, sm86t_store *reference)
{
    static const char *const names[] = {"table", "gain"};
    static float ours[MOST_READ];
    static float theirs[MOST_READ];
    for (int i = 0; i < LENGTH(names); i++) {
        store_read(store, names[i], SM86T_PART_VALUE, ours);
        for (int64_t at = store_read(reference, names[i], SM86T_PART_VALUE, theirs); at--;)
            assert_true(fabsf(ours[at] - theirs[at]) <= 1e-5F);
    }
    assert_true(fabsf(store_report(store).gradient_norm / store_report(reference).gradient_norm -
                      1) <= 1e-5F);
}

static void shards_follow_a_whole_store_through_a_file_to_other_shards(void **state)
{
    (void)state;
    char path[4096];
    snprintf(path, sizeof path, "%s/store", scratch_folder());
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_BF16; dtype++) {
        struct shards whole = shards_new(1, dtype);
        shards_train(&whole, 0, 4);
        for (int count = 2; count <= MOST_SHARDS; count += 3) {
            struct shards before = shards_new(count, dtype);
            struct shards after = shards_new(count == 2 ? 3 : 1, dtype);
            assert_int_equal(before.infos[0].shard_elements * count, before.infos[0].elements);
            shards_train(&before, 0, 2);
            assert_ok(sm86t_store_save_shards(before.stores[0], path, fetch, &before, NULL));
            for (int i = 0; i < after.count; i++)
                assert_ok(sm86t_store_load(after.stores[i], path, NULL));
            shards_train(&after, 2, 4);
            assert_close_values(after.stores[after.count - 1], whole.stores[0]);
            shards_free(&before);
            shards_free(&after);
        }
        shards_free(&whole);
    }
}

static void one_bad_gradient_makes_every_shard_skip(void **state)
{
    (void)state;
    struct shards shards = shards_new(3, SM86T_F32);
    for (int i = 0; i < shards.count; i++)
        run_backward(shards.stores[i], 0);
    store_write(shards.stores[2], "gain", SM86T_PART_GRADIENT, VALUES(INFINITY));
    shards_update(&shards);
    for (int i = 0; i < shards.count; i++) {
        assert_true(store_report(shards.stores[i]).skipped);
        assert_int_equal(store_report(shards.stores[i]).steps, 0);
    }
    shards_free(&shards);
}

static void *note_request(void *context, uint64_t bytes)
{
    *(uint64_t *)context = bytes;
    return NULL;
}

static void release_nothing(void *context, void *memory)
{
    (void)context, (void)memory;
}

static void a_store_asks_for_only_its_share_of_the_moments(void **state)
{
    (void)state;
    const uint64_t elements = 12 << 20;
    for (uint32_t count = 1; count <= 4; count++) {
        uint64_t asked = 0;
        sm86t_store *store;
        sm86t_allocator allocator = {sizeof allocator, 0, &asked, note_request, release_nothing};
        sm86t_store_options options = {sizeof options, .allocator = &allocator,
                                       .shard_count = count};
        assert_ok(sm86t_store_create(&store, this_device->handle, &options));
        assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", 1, .shape = {(int64_t)elements})));
        assert_refused(sm86t_store_set_optimizer(store, NULL), SM86T_ERROR_OUT_OF_MEMORY,
                       "refused");
        assert_in_range(asked - 8 * elements - 8 * elements / count, 0, 1024);
        sm86t_store_free(store);
    }
}

static void what_a_shard_cannot_do_is_refused(void **state)
{
    (void)state;
    float values[MODEL_WIDTH];
    sm86t_store *store;
    sm86t_store_options options = {sizeof options, .shard = 2, .shard_count = 2};
    assert_refused(sm86t_store_create(&store, this_device->handle, &options), SM86T_ERROR_INVALID,
                   "shard is 2 of 2");
    struct shards whole = shards_new(1, SM86T_F32);
    struct shards shards = shards_new(2, SM86T_F32);
    struct model model = model_new(shards.stores[0], ROWS, 0);
    assert_refused(sm86t_store_measure_shard(whole.stores[0], NULL), SM86T_ERROR_INVALID,
                   "not sharded");
    assert_refused(sm86t_graph_run(model.graph, SM86T_PHASE_ALL, NULL), SM86T_ERROR_INVALID,
                   "apart");
    assert_refused(sm86t_store_save(shards.stores[0], "unwritten", NULL), SM86T_ERROR_INVALID,
                   "sm86t_store_save_shards");
    assert_refused(sm86t_store_read(shards.stores[0], "gain", SM86T_PART_FIRST_MOMENT, values,
                                    MODEL_WIDTH, NULL),
                   SM86T_ERROR_INVALID, "sharded");
    sm86t_graph_free(model.graph);
    shards_free(&shards);
    shards_free(&whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_gradient_is_told_once_when_it_is_complete),
        cmocka_unit_test(shards_follow_a_whole_store_through_a_file_to_other_shards),
        cmocka_unit_test(one_bad_gradient_makes_every_shard_skip),
        cmocka_unit_test(a_store_asks_for_only_its_share_of_the_moments),
        cmocka_unit_test(what_a_shard_cannot_do_is_refused),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
