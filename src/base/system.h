/* The clock, the environment and shared libraries. */
#ifndef BASE_SYSTEM_H
#define BASE_SYSTEM_H

#include <stdint.h>

/* Seconds on a clock that never goes back. */
double system_seconds(void);

/* NULL if the variable is unset or empty. */
const char *system_environment(const char *name);

int64_t system_process_id(void);
uint64_t system_memory_bytes(void);

/* A hint, for memory that is not yet touched: with small pages, a kernel that strides through a
 * large tensor waits for the translation of addresses. */
void system_prefer_huge_pages(void *memory, uint64_t bytes);

/* The file of the running program, and the one that holds this code, which may be the same. */
const char *system_program_path(void);
const char *system_own_path(void);

/* Libraries stay loaded, since drivers do not survive being closed. NULL sets the message. */
void *system_library_open(const char *name);

/* Only if the process has it already. */
void *system_library_loaded(const char *name);

/* As system_library_open, trying first the folder that holds the calling code. */
void *system_library_open_beside(const char *name);

/* Stores the address in the function pointer at `function_pointer`; NULL if there is none. */
void system_library_symbol(void *library, const char *name, void *function_pointer);

#endif
