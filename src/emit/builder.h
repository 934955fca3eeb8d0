/* The builder's state, and what its files share. */
#ifndef EMIT_BUILDER_H
#define EMIT_BUILDER_H

#include "emit/ir.h"
#include "emit/program.h"

enum builder_construct {
    BUILDER_THEN,
    BUILDER_ELSE,
    BUILDER_DO,
    BUILDER_FOR
};

struct builder_variable {
    uint32_t value; /* 0 once the construct that declared it has ended */
    enum kb_type type;
};

struct builder_frame {
    enum builder_construct construct;
    size_t variable_count; /* when it opened */
    uint32_t *saved;       /* for each of those: its value on the other path, or its phi */
    bool guarded;          /* the rest are for BUILDER_FOR */
    kb_var index;
    kb_val to, step;
};

struct kb {
    struct ir ir;
    char *name;
    struct program_parameter *parameters;
    size_t parameter_count, parameter_capacity;
    uint32_t parameter_bytes;
    uint32_t shared_bytes;
    uint32_t blocks_per_sm;

    struct builder_variable *variables;
    size_t variable_count, variable_capacity;
    struct builder_frame frames[IR_MOST_DEPTH];
    int frame_count;

    sm86t_status status;
    char message[ERROR_MESSAGE_BYTES];
};

/* Sets of types. */
enum {
    BUILDER_PRED = 1 << KB_PRED,
    BUILDER_I32 = 1 << KB_I32,
    BUILDER_I64 = 1 << KB_I64,
    BUILDER_F32 = 1 << KB_F32,
    BUILDER_INTEGER = BUILDER_I32 | BUILDER_I64,
    BUILDER_WORD = BUILDER_I32 | BUILDER_F32,
    BUILDER_NUMBER = BUILDER_INTEGER | BUILDER_F32,
    BUILDER_BITS = BUILDER_INTEGER | BUILDER_PRED,
    BUILDER_ANY = BUILDER_NUMBER | BUILDER_PRED
};

static inline bool builder_ok(const struct kb *b)
{
    return b->status == SM86T_OK;
}

void builder_out_of_memory(struct kb *b);

/* These are false after any error. `call` names the culprit in the message. */
bool builder_require(struct kb *b, const char *call, bool holds, const char *rule);
bool builder_check(struct kb *b, const char *call, kb_val x, unsigned types);
bool builder_check_pair(struct kb *b, const char *call, kb_val x, kb_val y, unsigned types);

/* KB_NONE after any error. */
kb_val builder_add(struct kb *b, struct ir_node node);
kb_val builder_constant(struct kb *b, enum kb_type type, uint64_t bits);

/* A number as a constant of the type of x. */
kb_val builder_like(struct kb *b, kb_val x, int64_t value);

#endif
