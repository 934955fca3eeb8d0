/* Compiling small kernels and running them in the emulator. A failure fails the test. */
#ifndef TESTS_EMIT_EMITTED_H
#define TESTS_EMIT_EMITTED_H

#include "emit/program.h"
#include "support/test.h"

/* A pointer parameter has `bytes`, which go to the device and come back. A scalar has `bits`. */
struct emitted_argument {
    void *data;
    size_t bytes;
    uint64_t bits;
};

/* A builder for a one-dimensional block. */
struct kb *emitted_begin(const char *name, int threads);
struct program *emitted_finish(struct kb *b);

/* Runs the program's own cubin. */
void emitted_run(const struct program *program, int blocks,
                 const struct emitted_argument *arguments);

/* Runs the kernel of the same name from another cubin, in a module that emitted_load gave. */
void *emitted_load(const void *cubin);
void emitted_unload(void *module);
void emitted_run_in(void *module, const struct program *program, int blocks,
                    const struct emitted_argument *arguments);

/* One cubin from the PTX twins of several programs, which the caller frees. */
char *emitted_assemble(const char *ptxas, struct program *const *programs, int count);

/* How many instructions have this name, in the whole kernel or in its innermost loops. */
int emitted_count(const struct program *program, const char *opcode);
int emitted_count_in_loops(const struct program *program, const char *opcode);

#endif
