/* Keeps the fuzz targets alive: each must accept its seeds, and bear seeded changes to them. */
#include "base/buffer.h"
#include "base/error.h"
#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_SEEDS = 12, /* that are kept of a target's */
    CHANGED_INPUTS = 100,
    ROOM_TO_GROW = 256
};

static struct buffer seeds[MOST_SEEDS];
static size_t seed_count;

static void keep_seed(struct fuzz_span seed)
{
    if (seed_count < MOST_SEEDS)
        buffer_append(&seeds[seed_count++], seed.bytes, seed.size);
}

static sm86t_status read_changed(const struct fuzz_target *target, const struct buffer *seed,
                                 uint64_t *random)
{
    size_t size = seed->size;
    char *bytes = memcpy(malloc(size + ROOM_TO_GROW), seed->data, size);
    for (int64_t left = random_between(random, 1, 3); left > 0; left--) {
        if (target->is_text)
            size = fuzz_mutate_text(bytes, size, seed->size + ROOM_TO_GROW, random);
        else
            fuzz_mutate_field(bytes, size, random);
    }
    sm86t_status status = fuzz_read(target, (struct fuzz_span){bytes, size});
    free(bytes);
    return status;
}

static void seeds_are_accepted_and_changes_are_borne(void **state)
{
    const struct fuzz_target *target = *state;
    while (seed_count)
        buffer_free(&seeds[--seed_count]);
    fuzz_prepare(target, keep_seed);
    for (size_t at = 0; at < seed_count; at++)
        assert_ok(fuzz_read(target, (struct fuzz_span){seeds[at].data, seeds[at].size}));
    uint64_t random = 1;
    int refused = 0;
    for (size_t at = 0; seed_count && at < CHANGED_INPUTS; at++)
        refused += read_changed(target, &seeds[at % seed_count], &random) != SM86T_OK;
    assert_in_range(refused, 1, CHANGED_INPUTS - 1);
}

int main(void)
{
#define TEST(name)                                                                                 \
    {#name, seeds_are_accepted_and_changes_are_borne, .initial_state = (void *)&fuzz_##name},
    const struct CMUnitTest tests[] = {FUZZ_TARGETS(TEST)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
