/* Seeded instructions of every form, with a bias toward the ends of each field. */
#ifndef ISA_SAMPLES_H
#define ISA_SAMPLES_H

#include "isa/form.h"

typedef void sample_visitor(const struct isa_instruction *instruction, struct isa_word word,
                            void *context);

/* Visits `count` instructions of each layout of each form. The test fails if the encoder never
 * chooses one of those. */
void visit_samples(uint64_t seed, int count, sample_visitor *visit, void *context);

struct isa_word with_bit_flipped(struct isa_word word, int bit);

#endif
