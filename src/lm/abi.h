/* The ABI's rules for errors and sized structs, kept through the core's public calls alone. */
#ifndef LM_ABI_H
#define LM_ABI_H

#include <sm86train/status.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void lm_set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and gives `status`. A macro, so that analysers see which status comes back. */
#define lm_fail(status, ...) (lm_set_message(__VA_ARGS__), (sm86t_status)(status))
#define lm_out_of_memory() lm_fail(SM86T_ERROR_OUT_OF_MEMORY, "the host is out of memory")

/* Each returns from the calling function: if `call` fails, or unless `rule` holds. */
#define LM_TRY(call)                                                                               \
    do {                                                                                           \
        sm86t_status outcome_ = (call);                                                            \
        if (outcome_ != SM86T_OK)                                                                  \
            return outcome_;                                                                       \
    } while (0)
#define LM_DEMAND(status, rule, ...) LM_TRY((rule) ? SM86T_OK : lm_fail(status, __VA_ARGS__))
#define LM_REQUIRE(rule, ...) LM_DEMAND(SM86T_ERROR_INVALID, rule, __VA_ARGS__)

/* Puts "PLACE: " before the message of a failure, and gives `status` back. */
sm86t_status lm_within(sm86t_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Fails unless `theirs` is a struct whose size has been set. */
sm86t_status lm_check_struct(const void *theirs, const char *what);

/* Copies the caller's struct, older or newer, into ours. What it lacks becomes zero. */
sm86t_status lm_read_struct(void *ours, size_t our_bytes, const void *theirs, const char *what);

/* Fills as much of a checked struct as it has room for. */
void lm_write_struct(void *theirs, const void *ours, size_t our_bytes);

#endif
