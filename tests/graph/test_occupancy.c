/* The arena's search for a gap, beside a map of every byte at every step. */
#include "graph/occupancy.h"
#include "support/test.h"

#include <string.h>

enum {
    SEEDS = 200,
    BLOCKS = 60,
    MOST_STEPS = 40,
    MOST_BYTES = 9
};

static bool is_taken[MOST_STEPS][BLOCKS * MOST_BYTES];

static int64_t take_lowest_gap(struct lifetime life, int64_t bytes)
{
    int64_t offset = 0;
    for (int64_t address = 0; address < offset + bytes; address++) {
        for (int64_t step = life.first_step; step <= life.last_step; step++)
            offset = is_taken[step][address] ? address + 1 : offset;
    }
    for (int64_t step = life.first_step; step <= life.last_step; step++)
        memset(&is_taken[step][offset], true, (size_t)bytes);
    return offset;
}

static void each_block_takes_the_lowest_gap(void **state)
{
    (void)state;
    for (uint64_t first_seed = 0; first_seed < SEEDS; first_seed++) {
        uint64_t seed = first_seed;
        int64_t last_step = (int64_t)(first_seed % MOST_STEPS);
        struct lifetime lives[BLOCKS];
        struct occupancy occupancy;
        assert_ok(occupancy_create(&occupancy, last_step));
        for (int i = 0; i < BLOCKS; i++) {
            lives[i].first_step = random_between(&seed, 0, last_step);
            lives[i].last_step =
                i % 3 ? random_between(&seed, lives[i].first_step, last_step) : lives[i].first_step;
            occupancy_expect(&occupancy, lives[i]);
        }
        assert_ok(occupancy_make_room(&occupancy));
        memset(is_taken, false, sizeof is_taken);
        for (int i = 0; i < BLOCKS; i++) {
            int64_t bytes = random_between(&seed, 1, MOST_BYTES);
            assert_int_equal(occupancy_place(&occupancy, lives[i], bytes),
                             take_lowest_gap(lives[i], bytes));
        }
        occupancy_free(&occupancy);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_block_takes_the_lowest_gap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
