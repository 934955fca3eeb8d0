/* The kernel builder. A kernel is a C function that calls these to say what one thread does; C
 * loops unroll as it runs. The builder owns registers, stalls and scoreboards.
 *
 * Errors. The builder keeps its first error and ignores the calls after it, so a kernel checks
 * nothing: kb_finish (emit/program.h) reports it.
 *
 * Values are immutable and typed, and an operation takes its type from its operands, which must
 * agree. Integers wrap, and are unsigned unless the function's name says signed. Constants fold,
 * equal expressions are computed once, and unused ones vanish. A value made inside an `if` or a
 * loop ends with it; a variable carries one out.
 *
 * Order. C leaves the order of a call's arguments open, yet every host compiler must give the same
 * image. Arithmetic, constants, ids and kb_get nest freely, since the builder orders them itself.
 * The calls under a heading marked "ordered" take effect as they are made: never pass one as an
 * argument beside another call that builds anything but a constant. Name its result first. */
#ifndef EMIT_KB_H
#define EMIT_KB_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct kb;

enum {
    KB_WARP = 32,    /* lanes */
    KB_VEC_MOST = 8, /* values in a kb_vec */
    KB_STATIC_SHARED_MOST = 48 * 1024,
    KB_SHARED_MOST = 99 * 1024
};

enum kb_type {
    KB_PRED,
    KB_I32, /* also a shared address, or two packed 16-bit floats */
    KB_I64, /* also a global address */
    KB_F32
};

enum kb_axis {
    KB_X,
    KB_Y,
    KB_Z
};

typedef struct {
    uint32_t id;
} kb_val;

typedef struct {
    uint32_t id;
} kb_var;

typedef struct {
    int count;
    kb_val v[KB_VEC_MOST];
} kb_vec;

/* No value; a zeroed kb_val is the same. As the condition of a memory access it means "always". */
#define KB_NONE ((kb_val){0})

/* Records an error of the kernel's own, unless there is one already. */
void kb_fail(struct kb *b, const char *format, ...) PRINTF_LIKE(2, 3);
enum kb_type kb_type_of(struct kb *b, kb_val x);

/* ---- Declarations (ordered) ---- */

/* Every launch has this block. Required, and before any id is read. */
void kb_block_size(struct kb *b, int x, int y, int z);

/* Keeps registers low enough that this many blocks fit on an SM, if the kernel allows it. */
void kb_blocks_per_sm(struct kb *b, int blocks);

/* Parameters are passed in the order of these calls. Names are copied. */
kb_val kb_param_ptr(struct kb *b, const char *name);
kb_val kb_param_u32(struct kb *b, const char *name);
kb_val kb_param_i64(struct kb *b, const char *name);
kb_val kb_param_f32(struct kb *b, const char *name);

/* Reserves shared memory and gives its address, a constant. The first is 0. When the total passes
 * KB_STATIC_SHARED_MOST, all of it becomes dynamic: see struct program. */
kb_val kb_shared(struct kb *b, int bytes, int alignment);

/* ---- Constants and ids ---- */

kb_val kb_bool(struct kb *b, bool value);
kb_val kb_u32(struct kb *b, uint32_t value);
kb_val kb_i64(struct kb *b, int64_t value);
kb_val kb_f32(struct kb *b, float value);

kb_val kb_thread_id(struct kb *b, enum kb_axis axis);
kb_val kb_block_id(struct kb *b, enum kb_axis axis);
kb_val kb_grid_size(struct kb *b, enum kb_axis axis);
kb_val kb_lane(struct kb *b);
kb_val kb_warp(struct kb *b);          /* within the block */
kb_val kb_global_thread(struct kb *b); /* block id * block size + thread id, along x */

/* ---- Arithmetic on I32, I64 or F32. Floats round to nearest, and are never fused unasked. ---- */

kb_val kb_add(struct kb *b, kb_val x, kb_val y);
kb_val kb_sub(struct kb *b, kb_val x, kb_val y);
kb_val kb_mul(struct kb *b, kb_val x, kb_val y);
kb_val kb_mad(struct kb *b, kb_val x, kb_val y, kb_val z); /* x * y + z; one rounding for F32 */
kb_val kb_neg(struct kb *b, kb_val x);
kb_val kb_min(struct kb *b, kb_val x, kb_val y); /* of a NaN and a number, the number */
kb_val kb_max(struct kb *b, kb_val x, kb_val y);

/* Unsigned I32 or I64, by a constant (cheap) or not (dear); by zero gives any value.
 * kb_div also takes F32: within 1 ulp while y, 1 / y and the quotient are normal. */
kb_val kb_div(struct kb *b, kb_val x, kb_val y);
kb_val kb_rem(struct kb *b, kb_val x, kb_val y);

/* The same with a constant, which takes the type of x. */
kb_val kb_addi(struct kb *b, kb_val x, int64_t y);
kb_val kb_muli(struct kb *b, kb_val x, int64_t y);
kb_val kb_madi(struct kb *b, kb_val x, int64_t y, kb_val z);
kb_val kb_divi(struct kb *b, kb_val x, int64_t y);
kb_val kb_remi(struct kb *b, kb_val x, int64_t y);
kb_val kb_addf(struct kb *b, kb_val x, float y);
kb_val kb_mulf(struct kb *b, kb_val x, float y);

/* ---- Integers and bits ---- */

kb_val kb_min_signed(struct kb *b, kb_val x, kb_val y);
kb_val kb_max_signed(struct kb *b, kb_val x, kb_val y);
kb_val kb_mul_high(struct kb *b, kb_val x, kb_val y); /* the upper half of the product */

/* I32, I64 or PRED. */
kb_val kb_and(struct kb *b, kb_val x, kb_val y);
kb_val kb_or(struct kb *b, kb_val x, kb_val y);
kb_val kb_xor(struct kb *b, kb_val x, kb_val y);
kb_val kb_not(struct kb *b, kb_val x);
kb_val kb_andi(struct kb *b, kb_val x, int64_t y);
kb_val kb_xori(struct kb *b, kb_val x, int64_t y);

/* x is I32 or I64, and the count I32. A count of the width or more shifts everything out. */
kb_val kb_shl(struct kb *b, kb_val x, kb_val count);
kb_val kb_shr(struct kb *b, kb_val x, kb_val count);
kb_val kb_shr_signed(struct kb *b, kb_val x, kb_val count);
kb_val kb_shli(struct kb *b, kb_val x, int count);
kb_val kb_shri(struct kb *b, kb_val x, int count);

/* Nibble i of `selector` picks byte i of the result: 0 to 3 from x, 4 to 7 from y. */
kb_val kb_permute(struct kb *b, kb_val x, kb_val y, kb_val selector);
kb_val kb_popcount(struct kb *b, kb_val x);

/* ---- 64 bits from 32 ---- */

kb_val kb_widen(struct kb *b, kb_val x); /* an I64 passes through */
kb_val kb_widen_signed(struct kb *b, kb_val x);
kb_val kb_low(struct kb *b, kb_val x);
kb_val kb_high(struct kb *b, kb_val x);
kb_val kb_join(struct kb *b, kb_val low, kb_val high);
kb_val kb_mul_wide(struct kb *b, kb_val x, kb_val y);           /* I32 * I32, in full */
kb_val kb_mad_wide(struct kb *b, kb_val x, kb_val y, kb_val z); /* the same + I64: 1 instruction */

/* base + index * element_bytes. With a global base the index is I32 or I64, and nothing wraps. */
kb_val kb_index(struct kb *b, kb_val base, kb_val index, int element_bytes);

/* ---- Comparisons of I32, I64 or F32. With a NaN only kb_ne is true. ---- */

kb_val kb_eq(struct kb *b, kb_val x, kb_val y);
kb_val kb_ne(struct kb *b, kb_val x, kb_val y);
kb_val kb_lt(struct kb *b, kb_val x, kb_val y);
kb_val kb_le(struct kb *b, kb_val x, kb_val y);
kb_val kb_gt(struct kb *b, kb_val x, kb_val y);
kb_val kb_ge(struct kb *b, kb_val x, kb_val y);
kb_val kb_lt_signed(struct kb *b, kb_val x, kb_val y);
kb_val kb_le_signed(struct kb *b, kb_val x, kb_val y);
kb_val kb_gt_signed(struct kb *b, kb_val x, kb_val y);
kb_val kb_ge_signed(struct kb *b, kb_val x, kb_val y);
kb_val kb_eqi(struct kb *b, kb_val x, int64_t y);
kb_val kb_lti(struct kb *b, kb_val x, int64_t y);
kb_val kb_select(struct kb *b, kb_val condition, kb_val if_true, kb_val if_false); /* any type */

/* ---- F32 ---- */

kb_val kb_abs(struct kb *b, kb_val x);

/* The hardware's approximations, good to about 2^-22 (tanh: 2^-11). All but tanh take a subnormal
 * as zero and give zero for one. sin and cos take radians, and are good on [-pi, pi]. */
kb_val kb_ex2(struct kb *b, kb_val x);
kb_val kb_lg2(struct kb *b, kb_val x);
kb_val kb_rcp(struct kb *b, kb_val x);
kb_val kb_rsqrt(struct kb *b, kb_val x);
kb_val kb_sqrt(struct kb *b, kb_val x);
kb_val kb_sin(struct kb *b, kb_val x);
kb_val kb_cos(struct kb *b, kb_val x);
kb_val kb_tanh(struct kb *b, kb_val x);

enum kb_rounding {
    KB_NEAREST, /* ties to even */
    KB_DOWN,
    KB_UP,
    KB_TOWARD_ZERO
};

kb_val kb_round(struct kb *b, kb_val x, enum kb_rounding rounding); /* to a whole F32 */

/* These saturate, and a NaN gives 0. */
kb_val kb_f32_to_u32(struct kb *b, kb_val x, enum kb_rounding rounding);
kb_val kb_f32_to_s32(struct kb *b, kb_val x, enum kb_rounding rounding);
kb_val kb_u32_to_f32(struct kb *b, kb_val x);
kb_val kb_s32_to_f32(struct kb *b, kb_val x);

/* The same bits under the other type, at no cost. */
kb_val kb_as_f32(struct kb *b, kb_val x);
kb_val kb_as_i32(struct kb *b, kb_val x);

/* Two F32, rounded to nearest, in one I32; and half 0 (low) or 1 of such a word as an F32. */
kb_val kb_pack_bf16(struct kb *b, kb_val low, kb_val high);
kb_val kb_pack_f16(struct kb *b, kb_val low, kb_val high);
kb_val kb_unpack_bf16(struct kb *b, kb_val pair, int half);
kb_val kb_unpack_f16(struct kb *b, kb_val pair, int half);

/* ---- Variables (ordered, but for kb_get). They cost nothing until control flow merges. ---- */

kb_var kb_variable(struct kb *b, kb_val initial);
kb_val kb_get(struct kb *b, kb_var variable);
void kb_set(struct kb *b, kb_var variable, kb_val value);

/* ---- Control flow (ordered) ----
 * The builder works out which conditions are the same across a warp. The others may split it, and
 * it joins again at the end of the construct. Shuffles, votes, ldmatrix and mma need the whole
 * warp, and kb_barrier the whole block: mask edges with conditions rather than exiting early. */

void kb_if(struct kb *b, kb_val condition);
void kb_else(struct kb *b);
void kb_end_if(struct kb *b);

/* for (i = from; i < to; i += step), unsigned, in I32 or I64; gives i. `to + step` must fit. */
kb_val kb_for(struct kb *b, kb_val from, kb_val to, kb_val step);
void kb_end_for(struct kb *b);

/* do { ... } while (condition) */
void kb_do(struct kb *b);
void kb_while(struct kb *b, kb_val condition);

void kb_exit_if(struct kb *b, kb_val condition);
void kb_barrier(struct kb *b);

/* Orders a warp's shared accesses, so that its lanes may exchange data. */
void kb_warp_barrier(struct kb *b);

/* Orders this thread's global accesses before it against those after it, for the whole device. */
void kb_fence(struct kb *b);

/* x, with a promise that every lane of a warp holds the same value. */
kb_val kb_uniform(struct kb *b, kb_val x);

/* ---- Memory (ordered) ----
 * An I64 address is global and an I32 address shared. `offset` is in bytes and free of cost. An
 * access is aligned to its whole size. Where `condition` is false no memory is touched, and a load
 * gives `fill` (KB_NONE: zero). Loads are moved up as far as the stores before them allow. */

enum kb_element {
    KB_MEM_U8, /* the narrow ones are extended to an I32, or cut from one */
    KB_MEM_S8,
    KB_MEM_U16,
    KB_MEM_S16,
    KB_MEM_I32,
    KB_MEM_F32,
    KB_MEM_I64
};

kb_val kb_load(struct kb *b, enum kb_element element, kb_val address, int offset);
kb_val kb_load_if(struct kb *b, kb_val condition, enum kb_element element, kb_val address,
                  int offset, kb_val fill);
void kb_store(struct kb *b, enum kb_element element, kb_val address, int offset, kb_val value);
void kb_store_if(struct kb *b, kb_val condition, enum kb_element element, kb_val address,
                 int offset, kb_val value);

/* 1, 2 or 4 words of KB_I32 or KB_F32 in one access. */
kb_vec kb_load_vec(struct kb *b, enum kb_type type, int count, kb_val address, int offset);
kb_vec kb_load_vec_if(struct kb *b, kb_val condition, enum kb_type type, int count, kb_val address,
                      int offset, kb_val fill);
void kb_store_vec(struct kb *b, kb_val address, int offset, kb_vec words);
void kb_store_vec_if(struct kb *b, kb_val condition, kb_val address, int offset, kb_vec words);

enum kb_atomic {
    KB_ATOMIC_ADD, /* I32, or F32 with subnormals flushed; the rest are unsigned I32 */
    KB_ATOMIC_MIN,
    KB_ATOMIC_MAX,
    KB_ATOMIC_AND,
    KB_ATOMIC_OR,
    KB_ATOMIC_XOR,
    KB_ATOMIC_EXCHANGE
};

/* On global memory. Gives the old value, or zero if skipped; it is cheaper if that goes unused. */
kb_val kb_atomic_if(struct kb *b, kb_val condition, enum kb_atomic operation, kb_val address,
                    int offset, kb_val value);

/* Starts copying 4, 8 or 16 bytes from global to shared memory. Where `condition` is false nothing
 * happens; where `in_bounds` is false nothing is read, and zeros are written. */
void kb_copy_async(struct kb *b, kb_val condition, kb_val shared, int shared_offset, kb_val global,
                   int global_offset, int bytes, kb_val in_bounds);
void kb_copy_commit(struct kb *b);

/* Waits until at most `pending` of this thread's committed groups are unfinished. */
void kb_copy_wait(struct kb *b, int pending);

/* ---- Whole warps (ordered) ---- */

enum kb_shuffle {
    KB_SHUFFLE_INDEX, /* from that lane, modulo 32 */
    KB_SHUFFLE_UP,    /* from that many lanes below; a lane with none keeps its own */
    KB_SHUFFLE_DOWN,
    KB_SHUFFLE_XOR
};

kb_val kb_shuffle(struct kb *b, enum kb_shuffle mode, kb_val x, kb_val lane); /* I32 or F32 */
kb_val kb_shuffle_xor(struct kb *b, kb_val x, int mask);
kb_val kb_vote_any(struct kb *b, kb_val condition);
kb_val kb_vote_all(struct kb *b, kb_val condition);
kb_val kb_ballot(struct kb *b, kb_val condition);

/* 1, 2 or 4 matrices of 8 x 8 16-bit elements, an I32 each. Lane 8j + r gives the shared address
 * of row r of matrix j. */
kb_vec kb_ldmatrix(struct kb *b, int count, bool transpose, kb_val address, int offset);

enum kb_mma {
    KB_MMA_BF16, /* m16n8k16, on packed I32 */
    KB_MMA_F16,  /* m16n8k16, on packed I32 */
    KB_MMA_TF32  /* m16n8k8, on I32 or F32 whose low 13 bits are ignored */
};

/* sums += A B, with the fragments in PTX's order. The sums are F32. */
void kb_mma(struct kb *b, enum kb_mma kind, const kb_var sums[4], const kb_val a_fragment[4],
            const kb_val b_fragment[2]);

#endif
