/* Saving and loading a store: resuming bit for bit, and files that must be refused. */
#include "graph/fixtures.h"

#include <sm86train/emu.h>

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static char path[PATH_MAX];

static sm86t_store *model_store(uint64_t seed, sm86t_dtype dtype, int steps)
{
    sm86t_store *store = store_new(seed);
    assert_ok(model_add_parameters(store, dtype));
    model_train(store, 0, steps);
    return store;
}

static void training_resumes_bit_for_bit(void **state)
{
    (void)state;
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        sm86t_store *unbroken = model_store(1, dtype, 5);
        assert_ok(sm86t_store_save(unbroken, path, NULL));
        uint64_t saved = store_digest(unbroken);
        model_train(unbroken, 5, 10);
        assert_int_not_equal(store_digest(unbroken), saved);

        sm86t_store *stores[] = {store_new(2), model_store(3, dtype, 2)};
        for (int i = 0; i < LENGTH(stores); i++) {
            assert_ok(sm86t_store_load(stores[i], path, NULL));
            assert_int_equal(store_digest(stores[i]), saved);
            model_train(stores[i], 5, 10);
            assert_int_equal(store_digest(stores[i]), store_digest(unbroken));
            sm86t_store_free(stores[i]);
        }
        sm86t_store_free(unbroken);
    }
}

static void a_file_moves_to_any_device_unchanged(void **state)
{
    (void)state;
    size_t size;
    size_t size_again;
    sm86t_store *store = model_store(1, SM86T_BF16, 2);
    assert_ok(sm86t_store_save(store, path, NULL));
    sm86t_store_free(store);
    char *bytes = read_whole_file(path, &size);
    assert_ok(sm86t_store_create(&store, test_devices()->handle, NULL));
    assert_ok(sm86t_store_load(store, path, NULL));
    assert_ok(sm86t_store_save(store, path, NULL));
    char *again = read_whole_file(path, &size_again);
    assert_int_equal(size, size_again);
    assert_memory_equal(bytes, again, size);
    sm86t_store_free(store);
    free(bytes);
    free(again);
}

static void a_large_parameter_survives_in_full(void **state)
{
    (void)state;
    enum {
        ELEMENTS = 1100003
    };
    static float before[ELEMENTS], after[ELEMENTS];
    sm86t_store *store = store_new(0);
    sm86t_store *loaded = store_new(0);
    for (int i = 0; i < ELEMENTS; i++)
        before[i] = (float)(i % 251);
    assert_ok(
        sm86t_store_add(store, PARAMETER(SM86T_BF16, "w", 1, SM86T_PARAMETER_FROZEN, {ELEMENTS})));
    assert_ok(sm86t_store_write(store, "w", SM86T_PART_VALUE, before, ELEMENTS, NULL));
    assert_ok(sm86t_store_save(store, path, NULL));
    assert_ok(sm86t_store_load(loaded, path, NULL));
    assert_ok(sm86t_store_read(loaded, "w", SM86T_PART_VALUE, after, ELEMENTS, NULL));
    assert_memory_equal(before, after, sizeof before);
    sm86t_store_free(store);
    sm86t_store_free(loaded);
}

static void a_damaged_file_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    size_t size;
    sm86t_store *store = model_store(1, SM86T_BF16, 1);
    sm86t_store *empty = store_new(0);
    assert_ok(sm86t_store_save(store, path, NULL));
    model_train(store, 1, 2);
    uint64_t digest = store_digest(store);
    char *bytes = read_whole_file(path, &size);
    for (size_t at = 0; at <= size; at += at < 64 || at + 16 > size ? 1 : 13) {
        write_whole_file(path, bytes, at == size ? size + 1 : at);
        assert_refused(sm86t_store_load(store, path, NULL), SM86T_ERROR_FORMAT, path);
        if (at == size)
            break;
        bytes[at] ^= 0x10;
        write_whole_file(path, bytes, size);
        assert_refused(sm86t_store_load(at % 2 ? store : empty, path, NULL), SM86T_ERROR_FORMAT,
                       path);
        bytes[at] ^= 0x10;
    }
    assert_int_equal(store_digest(store), digest);
    assert_int_equal(sm86t_store_count(empty), 0);
    sm86t_store_free(store);
    sm86t_store_free(empty);
    free(bytes);
}

static void a_file_of_other_parameters_is_refused(void **state)
{
    (void)state;
    const struct {
        const sm86t_parameter *parameter;
        const char *words;
    } others[] = {
        {PARAMETER(SM86T_F32, "v", 2, 0, {2, 3}), "but v in the store"},
        {PARAMETER(SM86T_F32, "w", 2, 0, {3, 2}), "[3, 2]"},
        {PARAMETER(SM86T_BF16, "w", 2, 0, {2, 3}), "type"},
        {PARAMETER(SM86T_F32, "w", 2, SM86T_PARAMETER_FROZEN, {2, 3}), "flags"},
    };
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(SM86T_F32, "w", 2, 0, {2, 3}, 5)));
    assert_ok(sm86t_store_save(store, path, NULL));
    sm86t_store_free(store);
    for (int i = 0; i < LENGTH(others); i++) {
        store = store_new(0);
        assert_ok(sm86t_store_add(store, others[i].parameter));
        assert_refused(sm86t_store_load(store, path, NULL), SM86T_ERROR_INVALID, others[i].words);
        assert_ok(sm86t_store_add(store, PARAMETER(.name = "extra")));
        assert_refused(sm86t_store_load(store, path, NULL), SM86T_ERROR_INVALID, "the store has 2");
        assert_part(store, others[i].parameter->name, VALUE, VALUES(0), 0);
        sm86t_store_free(store);
    }
}

/* A limit on the size of files stands in for a full disk. */
static void a_failed_save_leaves_the_old_file(void **state)
{
    (void)state;
    sm86t_store *store = model_store(1, SM86T_F32, 0);
    struct rlimit limit;
    write_whole_file(path, "old", 3);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, limit.rlim_max}), 0);
    sm86t_status status = sm86t_store_save(store, path, NULL);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_refused(status, SM86T_ERROR_IO, path);

    char *found = run_command(&status, "cd '%s' && ls -A && cat store", scratch_folder());
    assert_string_equal(found, "store\nold");
    free(found);
    sm86t_store_free(store);
}

static void bad_paths_are_named(void **state)
{
    (void)state;
    char missing[PATH_MAX];
    snprintf(missing, sizeof missing, "%s/no/such/file", scratch_folder());
    sm86t_store *store = store_new(0);
    assert_refused(sm86t_store_load(store, missing, NULL), SM86T_ERROR_IO, missing);
    assert_refused(sm86t_store_save(store, missing, NULL), SM86T_ERROR_IO, missing);
    assert_refused(sm86t_store_save(store, scratch_folder(), NULL), SM86T_ERROR_IO,
                   "not a regular file");
    assert_refused(sm86t_store_load(store, scratch_folder(), NULL), SM86T_ERROR_IO,
                   scratch_folder());
    assert_refused(sm86t_store_save(store, NULL, NULL), SM86T_ERROR_INVALID, "path is NULL");
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "still open")));
    sm86t_store_free(store);
}

static void a_load_that_cannot_go_on_leaves_an_unused_store_unused(void **state)
{
    (void)state;
    sm86t_store *saved = model_store(1, SM86T_F32, 1);
    sm86t_store *empty = store_new(0);
    assert_ok(sm86t_store_save(saved, path, NULL));
    assert_ok(sm86t_store_set_rate(empty, 1, NULL));
    assert_refused(sm86t_store_load(empty, path, NULL), SM86T_ERROR_INVALID, "load it before");
    sm86t_store_free(saved);
    sm86t_store_free(empty);

    sm86t_device *emu;
    sm86t_store *stores[2];
    assert_ok(sm86t_device_open(&emu, "emu", NULL));
    for (int i = 0; i < LENGTH(stores); i++) {
        assert_ok(sm86t_store_create(&stores[i], emu, NULL));
        assert_ok(model_add_parameters(stores[i], SM86T_F32));
    }
    sm86emu_fail_call("cuMemcpyHtoD", 3, 1); /* after the layout and one part; an invalid value */
    assert_refused(sm86t_store_load(stores[0], path, NULL), SM86T_ERROR_DEVICE, "cuMemcpyHtoD");
    assert_int_equal(store_digest(stores[0]), store_digest(stores[1]));
    sm86t_store_free(stores[0]);
    sm86t_store_free(stores[1]);
    sm86t_device_free(emu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_resumes_bit_for_bit),
        cmocka_unit_test(a_file_moves_to_any_device_unchanged),
        cmocka_unit_test(a_large_parameter_survives_in_full),
        cmocka_unit_test(a_damaged_file_is_refused_and_changes_nothing),
        cmocka_unit_test(a_file_of_other_parameters_is_refused),
        cmocka_unit_test(a_failed_save_leaves_the_old_file),
        cmocka_unit_test(a_load_that_cannot_go_on_leaves_an_unused_store_unused),
        cmocka_unit_test(bad_paths_are_named),
    };
    snprintf(path, sizeof path, "%s/store", scratch_folder());
    return run_on_each_device(tests, LENGTH(tests));
}
