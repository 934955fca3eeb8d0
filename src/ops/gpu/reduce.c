/* Reductions: butterflies of shuffles, joined through shared memory between warps. */
#include "ops/gpu/reduce.h"

#include "base/numbers.h"

enum {
    WORD_BYTES = 4,
    MOST_WARPS = 32 /* in a block */
};

static kb_vec butterfly(struct kb *b, int lanes, gpu_combine *combine, kb_vec values)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        for (int i = 0; i < values.count; i++) {
            kb_val other = kb_shuffle_xor(b, values.v[i], distance);
            values.v[i] = combine(b, values.v[i], other);
        }
    }
    return values;
}

/* Lane i of every warp gets the values of its team's warp i, modulo the team's warps. Each call has
 * shared memory of its own, so one barrier is enough. */
static kb_vec transpose_warps(struct kb *b, int warps, kb_vec values)
{
    int stride = MOST_WARPS * WORD_BYTES;
    kb_val shared = kb_shared(b, values.count * stride, WORD_BYTES);
    kb_val own = kb_index(b, shared, kb_warp(b), WORD_BYTES);
    kb_val is_first_lane = kb_eqi(b, kb_lane(b), 0);
    for (int i = 0; i < values.count; i++)
        kb_store_vec_if(b, is_first_lane, own, i * stride, (kb_vec){1, {values.v[i]}});
    kb_barrier(b);
    kb_val warp = kb_madi(b, kb_thread_id(b, KB_Y), warps, kb_andi(b, kb_lane(b), warps - 1));
    kb_val other = kb_index(b, shared, warp, WORD_BYTES);
    for (int i = 0; i < values.count; i++)
        values.v[i] = kb_load_vec(b, kb_type_of(b, values.v[i]), 1, other, i * stride).v[0];
    return values;
}

kb_vec gpu_reduce_each(struct kb *b, int threads, gpu_combine *combine, kb_vec values)
{
    values = butterfly(b, min_i64(threads, KB_WARP), combine, values);
    int warps = threads / KB_WARP;
    if (warps <= 1)
        return values;
    return butterfly(b, warps, combine, transpose_warps(b, warps, values));
}

kb_val gpu_reduce(struct kb *b, int threads, gpu_combine *combine, kb_val value)
{
    return gpu_reduce_each(b, threads, combine, (kb_vec){1, {value}}).v[0];
}

void gpu_add_product(struct kb *b, kb_var total, kb_val x, kb_val y)
{
    kb_set(b, total, kb_mad(b, x, y, kb_get(b, total)));
}

void gpu_add_to(struct kb *b, kb_var total, kb_val x)
{
    kb_set(b, total, kb_add(b, kb_get(b, total), x));
}
