/* Versions, status codes and error messages: what every other header builds on.
 *
 * These rules hold for the whole ABI.
 *  - A call that can fail returns a status, and on failure changes nothing but the calling
 *    thread's message, and the handle that it would have made, which is NULL. The library never
 *    aborts, exits or prints.
 *  - A struct starts with its own size, which the caller sets: SM86T_INIT does it. Every other
 *    field means "default" when its bits are zero. Structs grow only at the end; the library
 *    accepts an older, smaller one, and never writes past the size it was given.
 *  - A field, flag or enumerator that the library does not know, or a `reserved` field that is not
 *    zero, fails with SM86T_ERROR_UNSUPPORTED. Only a policy may forbid what is unknown. An unknown
 *    name, as of an op or a device, is SM86T_ERROR_INVALID.
 *  - Handles are opaque, and may be freed in any order. Freeing NULL is harmless.
 *  - Strings and paths are UTF-8.
 *  - A call takes the handle that it acts on, then where to put what it makes, then its inputs,
 *    then what it fills in, and last the stream. `read` and `write` copy memory, and `load` and
 *    `save` use files. */
#ifndef SM86TRAIN_STATUS_H
#define SM86TRAIN_STATUS_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(SM86T_BUILDING_DLL)
#define SM86T_API __declspec(dllexport)
#elif defined(_WIN32)
#define SM86T_API __declspec(dllimport)
#else
#define SM86T_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define SM86T_VERSION_MAJOR 1
#define SM86T_VERSION_MINOR 0
#define SM86T_VERSION_PATCH 0
#define SM86T_VERSION                                                                              \
    (SM86T_VERSION_MAJOR * 1000000 + SM86T_VERSION_MINOR * 1000 + SM86T_VERSION_PATCH)

/* A struct with its size set and every other field at its default:
 *     sm86t_tensor x = SM86T_INIT(sm86t_tensor); */
/* clang-format off */
#ifdef __cplusplus
#define SM86T_INIT(type) sm86t_initial<type>()
extern "C++" {
template <typename T> inline T sm86t_initial()
{
    T value = T();
    value.size = sizeof(T);
    return value;
}
}
#else
#define SM86T_INIT(type) {.size = (uint32_t)sizeof(type)}
#endif
/* clang-format on */

/* A real zero, for a floating-point field whose default is something else. */
#define SM86T_ZERO (-0.0f)

typedef int32_t sm86t_status;
enum {
    SM86T_OK = 0,
    SM86T_ERROR_INVALID = 1,       /* an argument breaks the call's contract */
    SM86T_ERROR_UNSUPPORTED = 2,   /* a valid request that this build or device cannot serve */
    SM86T_ERROR_OUT_OF_MEMORY = 3, /* on the host or the device */
    SM86T_ERROR_NO_DEVICE = 4,     /* no driver, no such device, or a device that was refused */
    SM86T_ERROR_DEVICE = 5,        /* the driver reported a failure */
    SM86T_ERROR_EMIT = 6,          /* a kernel's image could not be built or verified */
    SM86T_ERROR_INDEX = 7,         /* an earlier op was given an index out of range */
    SM86T_ERROR_IO = 8,            /* a file could not be read or written */
    SM86T_ERROR_FORMAT = 9,        /* a file is damaged, or is not of the expected kind */
    SM86T_ERROR_INTERNAL = 10      /* a fault in this library: please report it */
};

/* The version of the library that is loaded, encoded as SM86T_VERSION is. */
SM86T_API uint32_t sm86t_version(void);

/* The enumerator's name, such as "SM86T_ERROR_INVALID". Static, and never NULL. */
SM86T_API const char *sm86t_status_name(sm86t_status status);

/* One line on this thread's latest failure, naming the op, the value and the rule. Never NULL.
 * It is valid until the thread's next failing call. */
SM86T_API const char *sm86t_last_error(void);

/* Sets this thread's message and returns `status`, so that callbacks and libraries built on this
 * one report failures the same way. The message is copied, and cut at 1023 bytes. */
SM86T_API sm86t_status sm86t_set_last_error(sm86t_status status, const char *message);

#ifdef __cplusplus
}
#endif

#endif
