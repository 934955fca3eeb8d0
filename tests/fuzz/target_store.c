/* An input is a saved store without its checksum, which is worked out for it. It is loaded into an
 * empty store, and into one that has parameters. */
#include "base/sha256.h"
#include "fuzz/fuzz.h"

#include <sm86train/store.h>

#include <stdlib.h>
#include <string.h>

enum {
    MOST_DEVICE_BYTES = 1 << 20, /* a file may name parameters that it does not hold */
    ALIGNMENT = 256
};

static sm86t_device *device;

static void *allocate(void *context, uint64_t bytes)
{
    (void)context;
    void *memory = NULL;
    return bytes <= MOST_DEVICE_BYTES && posix_memalign(&memory, ALIGNMENT, bytes) == 0 ? memory
                                                                                        : NULL;
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static sm86t_store *create(size_t parameter_count, uint32_t shard_count)
{
    static const sm86t_parameter parameters[] = {
        {sizeof *parameters, SM86T_BF16, "trained.", 2, 0, {2, 3}, .initial_deviation = 1},
        {sizeof *parameters, .name = "tie.", .tied_to = "trained."},
        {sizeof *parameters, SM86T_F16, "icy.", 1, SM86T_PARAMETER_FROZEN, {4}, 1},
        {sizeof *parameters, SM86T_F32, "one.", 0, SM86T_PARAMETER_NO_DECAY},
        {sizeof *parameters,
         SM86T_F32,
         "far.",
         1,
         SM86T_PARAMETER_FROZEN | SM86T_PARAMETER_UNSAVED,
         {9}},
    };
    static const sm86t_allocator allocator = {sizeof allocator, .allocate = allocate, release};
    sm86t_store_options options = {sizeof options, .allocator = &allocator,
                                   .shard_count = shard_count};
    sm86t_store *store;
    assert_ok(sm86t_store_create(&store, device, &options));
    for (size_t at = 0; at < parameter_count && at < sizeof parameters / sizeof *parameters; at++)
        assert_ok(sm86t_store_add(store, &parameters[at]));
    return store;
}

static void prepare(void)
{
    sm86t_device_options options = {sizeof options, .threads = 1};
    assert_ok(sm86t_device_open(&device, "cpu", &options));
    for (size_t count = 1; count <= 5; count += 2) {
        sm86t_store *store = create(count, 0);
        assert_ok(sm86t_store_save(store, "seed", NULL));
        sm86t_store_free(store);
        size_t size;
        char *bytes = read_whole_file("seed", &size);
        fuzz_seed(bytes, size - SHA256_BYTES);
        free(bytes);
    }
}

static sm86t_status read_input(struct fuzz_span input)
{
    char *file = malloc(input.size + SHA256_BYTES);
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, memcpy(file, input.bytes, input.size), input.size);
    sha256_finish(&hash, (uint8_t *)file + input.size);
    fuzz_write("store", (struct fuzz_span){file, input.size + SHA256_BYTES});

    sm86t_store *store = create(SIZE_MAX, 2);
    sm86t_store_load(store, "store", NULL);
    sm86t_store_free(store);
    store = create(0, 0);
    sm86t_status status = sm86t_store_load(store, "store", NULL);
    assert_true(status == SM86T_OK || sm86t_store_count(store) == 0);
    if (status == SM86T_OK) { /* nothing that a file says is lost */
        size_t size;
        assert_ok(sm86t_store_save(store, "again", NULL));
        char *again = read_whole_file("again", &size);
        assert_int_equal(size, input.size + SHA256_BYTES);
        assert_memory_equal(again, file, size);
        free(again);
    }
    sm86t_store_free(store);
    free(file);
    return status;
}

const struct fuzz_target fuzz_store = {"store", prepare, read_input};
