/* The draws that ops.h promises, written apart from the library's. */
#ifndef OPS_RANDOM_H
#define OPS_RANDOM_H

#include "ops/trial.h"

/* Replaces the counter with its block of Philox4x32-10. */
void reference_philox(uint32_t counter[4], const uint32_t key[2]);

/* Word number `index` of the draws of an op with the input `random` and the attribute `salt`. */
uint32_t reference_random_word(struct trial *trial, uint64_t index);

/* For such an input: numbers that use both halves of an i64, and that a double holds. */
fill_function random_state;

#endif
