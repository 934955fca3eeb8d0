#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[ERROR_MESSAGE_BYTES];

void error_set(const char *format, ...)
{
    char message[ERROR_MESSAGE_BYTES]; /* an argument may be the old message */
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    /* Names come from files, and must not break the line or reach a terminal as commands. */
    for (char *at = message; *at; at++) {
        if ((unsigned char)*at < ' ')
            *at = '?';
    }
    memcpy(last_message, message, strlen(message) + 1);
}

void error_prefix(const char *format, ...)
{
    char context[ERROR_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(context, sizeof context, format, values);
    va_end(values);
    error_set("%s: %s", context, last_message);
}

void error_save(char message[ERROR_MESSAGE_BYTES])
{
    memcpy(message, last_message, strlen(last_message) + 1);
}

void error_restore(const char *message)
{
    memcpy(last_message, message, strlen(message) + 1);
}

const char *sm86t_last_error(void)
{
    return last_message;
}

sm86t_status sm86t_set_last_error(sm86t_status status, const char *message)
{
    return failure(status, "%s", message ? message : "");
}

const char *sm86t_status_name(sm86t_status status)
{
#define NAMED(enumerator) [enumerator] = #enumerator
    static const char *const names[] = {
        NAMED(SM86T_OK),
        NAMED(SM86T_ERROR_INVALID),
        NAMED(SM86T_ERROR_UNSUPPORTED),
        NAMED(SM86T_ERROR_OUT_OF_MEMORY),
        NAMED(SM86T_ERROR_NO_DEVICE),
        NAMED(SM86T_ERROR_DEVICE),
        NAMED(SM86T_ERROR_EMIT),
        NAMED(SM86T_ERROR_INDEX),
        NAMED(SM86T_ERROR_IO),
        NAMED(SM86T_ERROR_FORMAT),
        NAMED(SM86T_ERROR_INTERNAL),
    };
#undef NAMED
    return (uint32_t)status < COUNT_OF(names) ? names[status] : "SM86T_ERROR_UNKNOWN";
}

uint32_t sm86t_version(void)
{
    return SM86T_VERSION;
}
