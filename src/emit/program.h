/* From a builder to a compiled kernel, and from that to its texts and its cubin. Nothing here has
 * global state, and a finished program is only read, so any thread may use it. */
#ifndef EMIT_PROGRAM_H
#define EMIT_PROGRAM_H

#include "base/buffer.h"
#include "emit/kb.h"

enum {
    PROGRAM_PARAMETER_BASE = 0x160, /* in constant bank 0 */
    PROGRAM_INSTRUCTION_BYTES = 16
};

enum program_parameter_kind {
    PROGRAM_POINTER,
    PROGRAM_U32,
    PROGRAM_I64,
    PROGRAM_F32
};

struct program_parameter {
    const char *name;
    enum program_parameter_kind kind;
    uint32_t bytes;
    uint32_t offset; /* in constant bank 0, so PROGRAM_PARAMETER_BASE or more */
};

/* Everything that it points to is its own. */
struct program {
    const char *name;
    const char *symbol; /* the entry in the cubin and the PTX: the name, with '_' for '-' */
    const struct program_parameter *parameters;
    uint32_t parameter_count;
    uint32_t parameter_bytes;
    uint32_t block[3];
    uint32_t registers; /* as declared to the driver */
    uint32_t static_shared_bytes;
    uint32_t dynamic_shared_bytes; /* for the launch, after raising the function's limit to it */
    uint32_t barriers;             /* block barriers declared: 0 or 1 */
    uint32_t instructions;         /* without the closing branch to itself and the padding */

    const struct ir *ir;
    const struct sm86_code *code;
};

/* What the encoder did. */
struct program_encoding {
    uint64_t fields;
    uint64_t bits;
    uint32_t highest_bit;       /* exclusive */
    int64_t failed_instruction; /* the one that could not be encoded, or -1 */
};

/* The name is copied: letters, digits, '_' and '-', starting with a letter. */
sm86t_status kb_create(struct kb **out, const char *name);

/* Compiles the kernel, or reports the builder's first error. Frees the builder either way. */
sm86t_status kb_finish(struct kb *b, struct program **out);

/* For a builder that will not be finished. */
void kb_free(struct kb *b);

void program_free(struct program *program);

/* Each appends to `out`. */
sm86t_status program_write_ir(const struct program *program, struct buffer *out);
sm86t_status program_write_ptx(const struct program *program, struct buffer *out);
sm86t_status program_write_listing(const struct program *program, struct buffer *out);

/* `out` is empty. `encoding` may be NULL, and is filled on failure too. */
sm86t_status program_write_cubin(const struct program *program, struct buffer *out,
                                 struct program_encoding *encoding);

#endif
