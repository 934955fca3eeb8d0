/* Draws in bulk, and next_random, on the CPU. */
#include "ops/random/cpu.h"

#include "ops/cpu/tasks.h"

#include <string.h>

enum {
    BATCH_BLOCKS = 16, /* a fixed number, so that the compiler gives each block a vector's lane */
    BATCH_WORDS = BATCH_BLOCKS * RANDOM_BLOCK_WORDS
};

void random_fill(struct random_stream stream, uint64_t first, int64_t count, uint32_t *words)
{
    while (count > 0) {
        uint32_t batch[BATCH_WORDS];
        uint64_t block = first / RANDOM_BLOCK_WORDS;
        for (uint64_t i = 0; i < BATCH_BLOCKS; i++)
            random_block(stream, block + i, &batch[i * RANDOM_BLOCK_WORDS]);
        int64_t skipped = (int64_t)(first % RANDOM_BLOCK_WORDS);
        int64_t taken = min_i64(count, BATCH_WORDS - skipped);
        memcpy(words, batch + skipped, taken * sizeof *words);
        words += taken;
        first += taken;
        count -= taken;
    }
}

static void next_run(const struct op_problem *problem, const struct op_call *call,
                     struct pool *pool)
{
    (void)problem;
    (void)pool;
    const uint64_t *state = call->inputs[NEXT_RANDOM_STATE];
    uint64_t *random = call->outputs[NEXT_RANDOM_RANDOM];
    uint64_t *next = call->outputs[NEXT_RANDOM_NEXT];
    for (int i = 0; i < RANDOM_STATE_ELEMENTS; i++) {
        random[i] = state[i];
        next[i] = state[i] + (i == RANDOM_COUNTER);
    }
}

CPU_DEFINE(next_random_cpu, NULL, next_run);
