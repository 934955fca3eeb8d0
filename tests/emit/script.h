/* Random kernels, as scripts that can be handed to the builder or run on the host. The host's run
 * shares nothing with the emitter, so it checks the builder's folding as well as the back end. */
#ifndef TESTS_EMIT_SCRIPT_H
#define TESTS_EMIT_SCRIPT_H

#include "emit/emitted.h"
#include "emit/operations.h"

enum {
    SCRIPT_BLOCKS = 2,
    SCRIPT_THREADS = 64,
    SCRIPT_INPUTS = 1024,       /* 64-bit words that all threads read; a power of two */
    SCRIPT_OWN_BYTES = 32,      /* of global memory, and of shared memory, that each thread has */
    SCRIPT_EXCHANGE_BYTES = 16, /* that each thread shows the others */
    SCRIPT_MOST_VARIABLES = 200,
    SCRIPT_MOST_EXPRESSIONS = 4096,
    SCRIPT_MOST_STATEMENTS = 256
};

enum script_source {
    SCRIPT_CONSTANT,  /* `value` */
    SCRIPT_PARAMETER, /* of the expression's type */
    SCRIPT_VARIABLE,  /* number `value` */
    SCRIPT_BLOCK_ID,
    SCRIPT_WARP_ID,
    SCRIPT_DISGUISED_WARP_ID, /* which the builder cannot tell is the same across a warp */
    SCRIPT_THREAD_ID,
    SCRIPT_LANE_ID,
    SCRIPT_OPERATION /* number `value` */
};

struct script_expression {
    enum script_source source;
    enum kb_type type;
    uint64_t value;
    int operands[3];
};

/* `condition`, `index` and `values` are expressions, and `targets` are variables. */
enum script_action {
    SCRIPT_SET,     /* targets[0] = values[0], and at the same time the next if `mode` is 2 */
    SCRIPT_IF,      /* condition; the statements up to `middle`, else those up to `end` */
    SCRIPT_FOR,     /* targets[0] from 0 to index % 4, over the statements up to `end` */
    SCRIPT_DO,      /* the same, but at least once, and only while the condition holds */
    SCRIPT_EXIT,    /* condition */
    SCRIPT_READ,    /* targets[0] = input[index] if the condition holds, else values[0] */
    SCRIPT_LOAD,    /* from the thread's own memory, likewise [mode: script_accesses; shared] */
    SCRIPT_STORE,   /* values, likewise */
    SCRIPT_ATOMIC,  /* targets[0] = own word, changed by values[0] [mode: kb_atomic] */
    SCRIPT_COPY,    /* input[index] to own shared memory, or zeros unless values[0] [mode: bytes] */
    SCRIPT_SHUFFLE, /* targets[0] = values[0] of lane `index` [mode: kb_shuffle] */
    SCRIPT_VOTE,    /* on the condition: any or all, by `mode`, or a ballot, by targets[0]'s type */
    SCRIPT_EXCHANGE, /* all show values; targets = those of thread `index` */
    SCRIPT_LDMATRIX, /* all show values; targets = ldmatrix, each naming thread `index`'s [mode] */
    SCRIPT_MMA,      /* targets += a product of small numbers from values [mode: kb_mma] */
    SCRIPT_ACTIONS
};

struct script_statement {
    enum script_action action;
    int mode;
    bool shared;
    int condition, index;
    int values[4], targets[4];
    int middle, end;
};

struct script_access {
    enum kb_element element;
    int bytes;
    int words; /* variables that it fills */
};

extern const struct script_access script_accesses[8];

struct script_memory {
    uint64_t input[SCRIPT_INPUTS];
    uint8_t own[SCRIPT_BLOCKS * SCRIPT_THREADS][SCRIPT_OWN_BYTES];
    uint64_t results[SCRIPT_BLOCKS * SCRIPT_THREADS][SCRIPT_MOST_VARIABLES];
};

struct script {
    uint64_t seed;
    uint64_t parameters[4]; /* by type */
    int variable_count, expression_count, statement_count;
    enum kb_type variable_types[SCRIPT_MOST_VARIABLES];
    struct script_expression expressions[SCRIPT_MOST_EXPRESSIONS];
    /* The first `variable_count` give each variable its first value. */
    struct script_statement statements[SCRIPT_MOST_VARIABLES + SCRIPT_MOST_STATEMENTS];
    struct script_memory start;
};

/* The caller frees it. */
struct script *script_generate(uint64_t seed);
void script_interpret(const struct script *script, struct script_memory *memory);
struct program *script_compile(const struct script *script);

/* Runs the kernel in `module`, or with NULL the program's own cubin, and compares all memory.
 * Says what differs, so that a long run can go on. */
bool script_agrees(const struct script *script, const struct program *program, void *module,
                   const struct script_memory *expected);

/* SM86TRAIN_TEST_PROGRAMS and SM86TRAIN_TEST_SEED, or else `usual` and 1. */
uint64_t script_count(uint64_t usual);
uint64_t script_first_seed(void);

#endif
