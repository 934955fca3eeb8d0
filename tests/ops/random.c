/* The reference for draws, and the cases of next_random. */
#include "ops/random.h"

#include <string.h>

void reference_philox(uint32_t counter[4], const uint32_t key[2])
{
    for (uint32_t round = 0; round < 10; round++) {
        uint64_t p = 0xd2511f53ULL * counter[0];
        uint64_t q = 0xcd9e8d57ULL * counter[2];
        uint32_t next[] = {
            (uint32_t)(q >> 32) ^ counter[1] ^ (key[0] + round * 0x9e3779b9U), (uint32_t)q,
            (uint32_t)(p >> 32) ^ counter[3] ^ (key[1] + round * 0xbb67ae85U), (uint32_t)p};
        memcpy(counter, next, sizeof next);
    }
}

uint32_t reference_random_word(struct trial *trial, uint64_t index)
{
    const real *random = trial_values(trial, "random");
    uint64_t key =
        (uint64_t)(int64_t)random[0].value + trial->declared.attributes.salt * 0x9e3779b97f4a7c15U;
    uint64_t counter = (uint64_t)(int64_t)random[1].value;
    uint32_t block[] = {(uint32_t)(index / 4), (uint32_t)(index / 4 >> 32), (uint32_t)counter,
                        (uint32_t)(counter >> 32)};
    reference_philox(block, (uint32_t[]){(uint32_t)key, (uint32_t)(key >> 32)});
    return block[index % 4];
}

double random_state(struct draw draw)
{
    return (double)(random_bits(draw.seed) >> 12);
}

static void next_random(struct trial *trial)
{
    const real *state = trial_values(trial, "state");
    memcpy(trial_values(trial, "random"), state, 2 * sizeof *state);
    trial_values(trial, "next")[0] = state[0];
    trial_values(trial, "next")[1] = exact(state[1].value + 1);
}

static double before_a_carry(struct draw draw)
{
    (void)draw;
    return UINT32_MAX;
}

static const struct op_rule rules[] = {
    {"next_random",
     next_random,
     {{"state", "2", ONLY_I64, IN_PLACE, random_state},
      {"random", "2", ONLY_I64, OUT},
      {"next", "2", ONLY_I64, OUT | IN_PLACE}}},
};

static const struct op_case cases[] = {
    {"next_random", {1}, THOROUGH},
    {"next_random", {1}, .note = "carry", .given = {{"state", before_a_carry}}},
};

const struct op_family random_family = {"n", rules, LENGTH(rules), cases, LENGTH(cases), {1}};
