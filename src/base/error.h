/* Failing with a message. Functions return a status; the message is kept per thread. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <sm86train/status.h>

#define PRINTF_LIKE(format_index, first_value)                                                     \
    __attribute__((format(printf, format_index, first_value)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    ERROR_MESSAGE_BYTES = 1024
};

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        sm86t_status tried_ = (call);                                                              \
        if (tried_ != SM86T_OK)                                                                    \
            return tried_;                                                                         \
    } while (0)

void error_set(const char *format, ...) PRINTF_LIKE(1, 2);
void error_prefix(const char *format, ...) PRINTF_LIKE(1, 2);

/* Around work that tries things which may fail, in a call that as a whole succeeds. */
void error_save(char message[ERROR_MESSAGE_BYTES]);
void error_restore(const char *message);

/* Sets the message and gives `status`. Macros, so that analysers see which status comes back. */
#define failure(status, ...) (error_set(__VA_ARGS__), (sm86t_status)(status))
#define failure_out_of_memory() failure(SM86T_ERROR_OUT_OF_MEMORY, "the host is out of memory")

/* Returns SM86T_ERROR_INVALID from the calling function, with a message, unless `rule` holds. */
#define REQUIRE(rule, ...)                                                                         \
    do {                                                                                           \
        if (!(rule))                                                                               \
            return failure(SM86T_ERROR_INVALID, __VA_ARGS__);                                      \
    } while (0)

/* For an enumerator, which a later version may know. */
#define REQUIRE_KNOWN(rule, ...)                                                                   \
    TRY((rule) ? SM86T_OK : failure(SM86T_ERROR_UNSUPPORTED, __VA_ARGS__))

/* Puts "context: " before the message that a callee set, and gives `status`. */
#define failure_within(status, ...) (error_prefix(__VA_ARGS__), (sm86t_status)(status))

#endif
