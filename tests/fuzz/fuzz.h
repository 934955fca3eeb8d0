/* Fuzz targets. libFuzzer drives them under `make fuzz`, and test_targets.c does in `make test`.
 * They work in the scratch folder, and state what must hold with cmocka's assertions. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "support/test.h"

struct fuzz_span {
    const char *bytes;
    size_t size;
};

struct fuzz_target {
    const char *name;
    /* Makes what `read` needs, and gives fuzz_seed some inputs that it accepts. */
    void (*prepare)(void);
    /* Reads an input, and uses what it has read. */
    sm86t_status (*read)(struct fuzz_span input);
    bool is_text; /* so that fuzz_mutate_text suits it */
};

/* clang-format off */
#define FUZZ_TARGETS(X) \
    X(safetensors) X(gguf) X(config) X(tokenizer) X(template) X(run_file) X(data) X(store) \
    X(checkpoint) X(build_plan) X(evidence) X(cubin) X(descriptor)
/* clang-format on */

#define FUZZ_DECLARE(name) extern const struct fuzz_target fuzz_##name;
FUZZ_TARGETS(FUZZ_DECLARE)

/* NULL past the last. */
const struct fuzz_target *fuzz_target(size_t index);

/* Enters a folder of the target's own, and prepares it. `sow` gets each seed. */
void fuzz_prepare(const struct fuzz_target *target, void (*sow)(struct fuzz_span seed));

/* Reads an input, and checks that a refusal has a message of one line. */
sm86t_status fuzz_read(const struct fuzz_target *target, struct fuzz_span input);

/* For targets. An input that stands for several files has FUZZ_NEXT between them. */

#define FUZZ_NEXT "\n=====\n"

void fuzz_seed(const void *bytes, size_t size);
void fuzz_seed_text(const char *text);

/* Joins the files into one seed. The list ends in NULL. A missing file is an empty part. */
void fuzz_seed_files(const char *const *paths);

/* Takes the next part from the front of `rest`. */
struct fuzz_span fuzz_part(struct fuzz_span *rest);

/* Writes a file, or removes it if there is nothing to write. */
void fuzz_write(const char *path, struct fuzz_span contents);

/* Gives each file its part, and leaves what follows in `rest`. The list ends in NULL. */
void fuzz_write_files(const char *const *paths, struct fuzz_span *rest);

/* A copy with a NUL after it, which the caller frees. */
char *fuzz_string(struct fuzz_span span);

/* Changes a word, a number or a line, so that JSON, YAML and Jinja mostly stay well formed, which
 * they seldom do when bytes change. Gives the new size, which is at most `room`. */
size_t fuzz_mutate_text(char *text, size_t size, size_t room, uint64_t *seed);

/* Sets an aligned field to a number at the edge of some range. */
void fuzz_mutate_field(char *bytes, size_t size, uint64_t *seed);

#endif
