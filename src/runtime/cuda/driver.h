/* A library that implements the CUDA Driver API, opened at run time. */
#ifndef RUNTIME_CUDA_DRIVER_H
#define RUNTIME_CUDA_DRIVER_H

#include "runtime/cuda/api.h"

#include <sm86train/status.h>

#include <stdbool.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are parts of declarations. */
#define CUDA_DECLARE_TYPE(name, definition) typedef definition name;
#define CUDA_DECLARE_CONSTANT(name, value) name = value,
#define CUDA_DECLARE_ERROR(name, value, meaning) name = value,
#define CUDA_DECLARE_FUNCTION(symbol, type, parameters) CUresult(*symbol) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

CUDA_TYPES(CUDA_DECLARE_TYPE)

enum {
    CUDA_CONSTANTS(CUDA_DECLARE_CONSTANT) CUDA_ERRORS(CUDA_DECLARE_ERROR)
};

enum cuda_library {
    CUDA_LIBRARY_NVIDIA,
    CUDA_LIBRARY_EMULATOR
};

struct cuda_driver {
    CUDA_FUNCTIONS(CUDA_DECLARE_FUNCTION)
    CUDA_GRAPH_FUNCTIONS(CUDA_DECLARE_FUNCTION)
    bool has_graphs;
    bool is_emulator;
    int version; /* 1000 * major + 10 * minor */
    int device_count;
    int64_t process; /* the one that started it; 0 if none has */
};

/* Loads and starts the driver, once in a process. Fails with SM86T_ERROR_NO_DEVICE. */
sm86t_status cuda_driver_open(const struct cuda_driver **out, enum cuda_library library);

/* SM86T_OK for CUDA_SUCCESS; otherwise a failure whose message names the call and the error. */
sm86t_status cuda_check(CUresult result, const char *call);

#define CUDA_CALL(driver, symbol, ...) cuda_check((driver)->symbol(__VA_ARGS__), #symbol)

#endif
