/* What every test includes: cmocka, a seeded generator, and outside tools. */
#ifndef SUPPORT_TEST_H
#define SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sm86train/status.h>

/* ASan and TSan take memory and address space of their own, and keep what is freed. */
#if defined(__has_feature)
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED 1
#else
#define IS_SANITIZED 0
#endif

#define SKIP(reason)                                                                               \
    do {                                                                                           \
        print_message("skipped: %s\n", reason);                                                    \
        skip();                                                                                    \
    } while (0)

#define assert_ok(call) check_status((call), SM86T_OK, "", #call, __FILE__, __LINE__)

/* The call must fail with this status, and its message must contain `words`. */
#define assert_refused(call, status, words)                                                        \
    check_status((call), (status), (words), #call, __FILE__, __LINE__)

/* Returns from the calling function if `call` fails. */
#define RETURN_IF_FAILED(call)                                                                     \
    do {                                                                                           \
        sm86t_status status_ = (call);                                                             \
        if (status_ != SM86T_OK)                                                                   \
            return status_;                                                                        \
    } while (0)

void check_status(sm86t_status got, sm86t_status wanted, const char *words, const char *call,
                  const char *file, int line);

/* SplitMix64: any value is a good seed. */
uint64_t random_bits(uint64_t *seed);
int64_t random_between(uint64_t *seed, int64_t least, int64_t most);
double random_uniform(uint64_t *seed, double least, double most);

/* The path of an outside program: `$SM86TRAIN_TOOLS/environment/bin/name`, else on PATH. Without
 * it the test is skipped, or fails if CI is set. The path lasts as long as the process. */
const char *require_tool(const char *environment, const char *name);

/* A folder of this process's own, which is removed when it exits. */
const char *scratch_folder(void);

/* Runs a shell command. Returns what it wrote to either stream, which the caller frees. */
char *run_command(int *exit_status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A whole file with a NUL after it, which the caller frees. `size` may be NULL. */
char *read_whole_file(const char *path, size_t *size);
void write_whole_file(const char *path, const void *bytes, size_t size);

#endif
