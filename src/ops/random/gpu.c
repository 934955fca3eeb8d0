/* Philox in a kernel, and next_random with a thread for each element. */
#include "ops/random/gpu.h"

static kb_val load_state(struct kb *b, kb_val state, int element)
{
    return kb_load(b, KB_MEM_I64, state, element * (int)sizeof(int64_t));
}

struct gpu_random gpu_random_open(struct kb *b, kb_val random, kb_val salt)
{
    kb_val seed = load_state(b, random, RANDOM_SEED);
    kb_val counter = load_state(b, random, RANDOM_COUNTER);
    return (struct gpu_random){kb_madi(b, kb_widen(b, salt), (int64_t)RANDOM_SALT_STEP, seed),
                               counter};
}

kb_vec gpu_random_block(struct kb *b, struct gpu_random stream, kb_val block)
{
    block = kb_widen(b, block);
    kb_vec words = {RANDOM_BLOCK_WORDS,
                    {kb_low(b, block), kb_high(b, block), kb_low(b, stream.counter),
                     kb_high(b, stream.counter)}};
    for (uint32_t round = 0; round < PHILOX_ROUNDS; round++) {
        kb_val first_key =
            kb_add(b, kb_low(b, stream.key), kb_u32(b, round * PHILOX_FIRST_KEY_STEP));
        kb_val second_key =
            kb_add(b, kb_high(b, stream.key), kb_u32(b, round * PHILOX_SECOND_KEY_STEP));
        kb_val first = kb_mul_wide(b, words.v[0], kb_u32(b, PHILOX_FIRST_MULTIPLIER));
        kb_val second = kb_mul_wide(b, words.v[2], kb_u32(b, PHILOX_SECOND_MULTIPLIER));
        words.v[0] = kb_xor(b, kb_xor(b, kb_high(b, second), words.v[1]), first_key);
        words.v[1] = kb_low(b, second);
        words.v[2] = kb_xor(b, kb_xor(b, kb_high(b, first), words.v[3]), second_key);
        words.v[3] = kb_low(b, first);
    }
    return words;
}

static void emit_next(struct kb *b, const void *spec)
{
    (void)spec;
    kb_block_size(b, RANDOM_STATE_ELEMENTS, 1, 1);
    kb_val element = kb_thread_id(b, KB_X);
    kb_val state = kb_param_ptr(b, "state");
    kb_val random = kb_param_ptr(b, "random");
    kb_val next = kb_param_ptr(b, "next");
    kb_val value = kb_load(b, KB_MEM_I64, kb_index(b, state, element, sizeof(int64_t)), 0);
    kb_val moved = kb_select(b, kb_eqi(b, element, RANDOM_COUNTER), kb_addi(b, value, 1), value);
    kb_store(b, KB_MEM_I64, kb_index(b, random, element, sizeof(int64_t)), 0, value);
    kb_store(b, KB_MEM_I64, kb_index(b, next, element, sizeof(int64_t)), 0, moved);
}

static void bind_next(struct gpu_arguments *arguments, const void *spec,
                      const struct op_problem *problem, const struct op_call *call)
{
    (void)spec;
    (void)problem;
    gpu_pass_pointer(arguments, call->inputs[NEXT_RANDOM_STATE]);
    gpu_pass_pointer(arguments, call->outputs[NEXT_RANDOM_RANDOM]);
    gpu_pass_pointer(arguments, call->outputs[NEXT_RANDOM_NEXT]);
}

void next_random_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    (void)problem;
    struct gpu_launch launch = {emit_next, bind_next, .algorithm_passes = 1};
    gpu_add_launch(planner, &launch, "sm86-next-random-v1");
}
