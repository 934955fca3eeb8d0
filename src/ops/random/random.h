/* Counter-based random bits: Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as
 * 1, 2, 3", 2011). A draw depends only on its number, so any thread of any device can make it. */
#ifndef OPS_RANDOM_RANDOM_H
#define OPS_RANDOM_RANDOM_H

#include "ops/cpu.h"
#include "ops/gpu.h"

enum {
    RANDOM_SEED, /* the elements of a `random` operand */
    RANDOM_COUNTER,
    RANDOM_STATE_ELEMENTS
};

enum {
    RANDOM_BLOCK_WORDS = 4,
    PHILOX_ROUNDS = 10
};

#define PHILOX_FIRST_MULTIPLIER 0xd2511f53U
#define PHILOX_SECOND_MULTIPLIER 0xcd9e8d57U
#define PHILOX_FIRST_KEY_STEP 0x9e3779b9U
#define PHILOX_SECOND_KEY_STEP 0xbb67ae85U
#define RANDOM_SALT_STEP 0x9e3779b97f4a7c15U

/* The rule of a contract's input. Its letter is Z, which a sample must give as "Z=2". */
/* clang-format off */
#define RANDOM_OPERAND(flags) {"random", "Z", TYPE_I64, flags, LAYOUT_DENSE}
/* clang-format on */

/* For a contract's `refine`. The input may have been left out. */
sm86t_status random_check_state(const struct op_problem *problem, int input);

/* The draws of one run of one op. */
struct random_stream {
    uint64_t key;
    uint64_t counter;
};

static inline struct random_stream random_open(const void *random, uint32_t salt)
{
    const uint64_t *state = random;
    return (struct random_stream){state[RANDOM_SEED] + salt * RANDOM_SALT_STEP,
                                  state[RANDOM_COUNTER]};
}

/* With a seed and a counter of 0, block number `id` is a hash of that id. */
static inline struct random_stream random_for_hashing(uint32_t salt)
{
    return random_open((const uint64_t[RANDOM_STATE_ELEMENTS]){0}, salt);
}

static inline void random_block(struct random_stream stream, uint64_t block,
                                uint32_t words[RANDOM_BLOCK_WORDS])
{
    uint32_t first_key = (uint32_t)stream.key;
    uint32_t second_key = (uint32_t)(stream.key >> 32);
    words[0] = (uint32_t)block;
    words[1] = (uint32_t)(block >> 32);
    words[2] = (uint32_t)stream.counter;
    words[3] = (uint32_t)(stream.counter >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        uint64_t first = (uint64_t)words[0] * PHILOX_FIRST_MULTIPLIER;
        uint64_t second = (uint64_t)words[2] * PHILOX_SECOND_MULTIPLIER;
        words[0] = (uint32_t)(second >> 32) ^ words[1] ^ first_key;
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^ second_key;
        words[3] = (uint32_t)first;
        first_key += PHILOX_FIRST_KEY_STEP;
        second_key += PHILOX_SECOND_KEY_STEP;
    }
}

/* next_random. Extents: one row of two elements. */
enum {
    NEXT_RANDOM_STATE
};
enum {
    NEXT_RANDOM_RANDOM,
    NEXT_RANDOM_NEXT
};

gpu_plan_function next_random_plan_gpu;
CPU_DECLARE(next_random_cpu);

#endif
