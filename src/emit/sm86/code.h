/* The SM86 back end, as the rest of the emitter sees it. */
#ifndef EMIT_SM86_CODE_H
#define EMIT_SM86_CODE_H

#include "emit/ir.h"
#include "emit/program.h"
#include "isa/isa.h"

/* Finished instructions, without the closing branch and the padding. */
struct sm86_code {
    struct isa_instruction *instructions;
    uint32_t count;
    uint32_t registers;      /* to declare */
    uint32_t register_limit; /* the most that a block of its size could have */
};

/* compile.c. `program` has its parameters, block and shared bytes. Gives the code, and the
 * simplified IR that it came from; on failure neither needs freeing. */
sm86t_status sm86_compile(struct sm86_code *code, struct ir *simplified, const struct ir *source,
                          const struct program *program, uint32_t blocks_per_sm);

/* cubin.c */
sm86t_status sm86_write_cubin(const struct program *program, struct buffer *out,
                              struct program_encoding *encoding);

#endif
