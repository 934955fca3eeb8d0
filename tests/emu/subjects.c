/* Between them, the subjects use each class of instruction that the back end emits. */
#include "emu/subjects.h"

#include "emit/emitted.h"
#include "emu/mutation.h"

enum {
    WARPS = SUBJECT_THREADS / KB_WARP,
    WORD = sizeof(float),
    VECTOR = 4 * WORD,
    TILE = SUBJECT_THREADS * VECTOR
};

static kb_val sum_over_warp(struct kb *b, kb_val x)
{
    for (int mask = KB_WARP / 2; mask > 0; mask /= 2) {
        kb_val other = kb_shuffle_xor(b, x, mask);
        x = kb_add(b, x, other);
    }
    return x;
}

static kb_val sum_over_block(struct kb *b, kb_val x, kb_val partials, int warps_read)
{
    kb_val partial = sum_over_warp(b, x);
    kb_store_if(b, kb_eqi(b, kb_lane(b), 0), KB_MEM_F32, kb_index(b, partials, kb_warp(b), WORD), 0,
                partial);
    kb_barrier(b);
    kb_val share = kb_load_if(b, kb_lti(b, kb_lane(b), warps_read), KB_MEM_F32,
                              kb_index(b, partials, kb_lane(b), WORD), 0, KB_NONE);
    return sum_over_warp(b, share);
}

static kb_val sum_of(struct kb *b, kb_vec x)
{
    return kb_add(b, kb_add(b, x.v[0], x.v[1]), kb_add(b, x.v[2], x.v[3]));
}

struct program *subject_layer_norm(int warps_read)
{
    struct kb *b = emitted_begin("layer_norm", SUBJECT_THREADS);
    kb_val input = kb_param_ptr(b, "input");
    kb_val output = kb_param_ptr(b, "output");
    kb_val sums = kb_shared(b, KB_WARP * WORD, WORD);
    kb_val square_sums = kb_shared(b, WARPS * WORD, WORD);
    kb_val row = kb_for(b, kb_u32(b, 0), kb_u32(b, NORM_ROWS), kb_u32(b, 1));
    kb_val at = kb_madi(b, row, SUBJECT_THREADS, kb_thread_id(b, KB_X));
    kb_vec x = kb_load_vec(b, KB_F32, 4, kb_index(b, input, at, VECTOR), 0);
    kb_val total = sum_over_block(b, sum_of(b, x), sums, warps_read);
    kb_vec squares = x;
    for (int i = 0; i < x.count; i++) {
        x.v[i] = kb_sub(b, x.v[i], kb_mulf(b, total, 1.0F / NORM_WIDTH));
        squares.v[i] = kb_mul(b, x.v[i], x.v[i]);
    }
    total = sum_over_block(b, sum_of(b, squares), square_sums, WARPS);
    for (int i = 0; i < x.count; i++)
        x.v[i] = kb_mul(b, x.v[i], kb_rsqrt(b, kb_mulf(b, total, 1.0F / NORM_WIDTH)));
    kb_store_vec(b, kb_index(b, output, at, VECTOR), 0, x);
    kb_end_for(b);
    return emitted_finish(b);
}

struct program *subject_weight_gradient(int stride)
{
    struct kb *b = emitted_begin("weight_gradient", SUBJECT_THREADS);
    kb_val input = kb_param_ptr(b, "input");
    kb_val output = kb_param_ptr(b, "output");
    kb_val partials = kb_shared(b, WARPS * WORD, WORD);
    kb_var sum = kb_variable(b, kb_f32(b, 0));
    kb_val row = kb_for(b, kb_thread_id(b, KB_X), kb_u32(b, GRADIENT_ROWS), kb_u32(b, stride));
    kb_val d_y = kb_load(b, KB_MEM_F32, kb_index(b, input, row, WORD), 0);
    kb_val x = kb_load(b, KB_MEM_F32, kb_index(b, input, row, WORD), GRADIENT_ROWS * WORD);
    kb_set(b, sum, kb_mad(b, d_y, x, kb_get(b, sum)));
    kb_end_for(b);
    kb_val total = sum_over_block(b, kb_get(b, sum), partials, WARPS);
    kb_store_if(b, kb_eqi(b, kb_thread_id(b, KB_X), 0), KB_MEM_F32, output, 0, total);
    return emitted_finish(b);
}

/* Each warp multiplies the part of the tile that another one copied. */
static void multiply_tiles(struct kb *b, kb_val input, const kb_var sums[4])
{
    kb_val thread = kb_thread_id(b, KB_X);
    kb_val tile = kb_shared(b, TILE, VECTOR);
    kb_val step = kb_for(b, kb_u32(b, 0), kb_u32(b, 3), kb_u32(b, 1));
    kb_copy_async(b, KB_NONE, kb_index(b, tile, thread, VECTOR), 0,
                  kb_index(b, input, kb_madi(b, step, SUBJECT_THREADS, thread), VECTOR), 0, VECTOR,
                  KB_NONE);
    kb_copy_commit(b);
    kb_copy_wait(b, 0);
    kb_barrier(b);
    kb_vec a = kb_ldmatrix(b, 4, false, kb_index(b, tile, kb_xori(b, thread, KB_WARP), VECTOR), 0);
    kb_mma(b, KB_MMA_BF16, sums, a.v, a.v);
    kb_mma(b, KB_MMA_TF32, sums, a.v, a.v + 2);
    kb_barrier(b);
    kb_end_for(b);
}

struct program *subject_pipeline(void)
{
    struct kb *b = emitted_begin("pipeline", SUBJECT_THREADS);
    kb_val input = kb_param_ptr(b, "input");
    kb_val output = kb_param_ptr(b, "output");
    kb_val thread = kb_thread_id(b, KB_X);
    kb_var sums[4];
    for (int i = 0; i < 4; i++)
        sums[i] = kb_variable(b, kb_f32(b, 0));
    multiply_tiles(b, input, sums);

    kb_val round = kb_for(b, kb_andi(b, thread, 3), kb_u32(b, 5), kb_u32(b, 1));
    kb_val pair = kb_pack_f16(b, kb_get(b, sums[0]), kb_u32_to_f32(b, round));
    kb_set(b, sums[0], kb_ex2(b, kb_unpack_f16(b, pair, 1)));
    kb_store(b, KB_MEM_I32, kb_index(b, output, kb_madi(b, thread, 8, round), WORD), 0, pair);
    kb_end_for(b);

    kb_val whole = kb_f32_to_u32(b, kb_get(b, sums[1]), KB_TOWARD_ZERO);
    kb_val votes = kb_ballot(b, kb_lt(b, kb_get(b, sums[2]), kb_get(b, sums[3])));
    kb_val old = kb_atomic_if(b, KB_NONE, KB_ATOMIC_ADD, kb_index(b, output, thread, WORD),
                              3 * TILE, kb_divi(b, whole, 7));
    kb_store(b, KB_MEM_I64, kb_index(b, output, thread, 2 * WORD), 2 * TILE,
             kb_mad_wide(b, old, votes, kb_widen(b, kb_as_i32(b, kb_get(b, sums[0])))));
    return emitted_finish(b);
}
