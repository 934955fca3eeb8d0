/* Mutation of cubins: each small fault that can be planted in a good kernel must be caught. */
#ifndef EMU_MUTATION_H
#define EMU_MUTATION_H

#include "base/buffer.h"
#include "emu/driver_api.h"

/* A subject takes two pointers, to its input and its output, and runs as one block. On that input
 * it runs every instruction, needs every BAR, and uses the last byte of its shared memory. */
enum {
    SUBJECT_THREADS = 128,
    SUBJECT_FLOATS = 8192 /* in each of the two arrays */
};

float subject_input(int index);

/* Gives what the synchronisation did. `output` may be NULL. What the emulator wrote to stderr is
 * appended to `complaint`. */
CUresult subject_run(const void *image, const char *name, float output[SUBJECT_FLOATS],
                     struct buffer *complaint);

/* The complaint must name the kernel, quote one of its instructions, and contain `cause`. */
void assert_complaint(const struct buffer *complaint, const void *image, size_t size,
                      const char *name, const char *cause);

/* For each kernel of the cubin: drops each wait bit, shortens each stall, removes each BAR, lowers
 * the register count and shrinks shared memory, one at a time. Fails the test if a mutant is
 * neither caught nor shown to be harmless. */
void assert_mutants_are_caught(const void *image, size_t size);

#endif
