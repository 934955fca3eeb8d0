/* Messages and sized structs. */
#include "abi.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 1024,
    SIZE_FIELD_BYTES = sizeof(uint32_t),
    MOST_STRUCT_BYTES = 4096
};

void lm_set_message(const char *format, ...)
{
    char line[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    sm86t_set_last_error(SM86T_ERROR_INVALID, line);
}

sm86t_status lm_within(sm86t_status status, const char *format, ...)
{
    if (status == SM86T_OK)
        return status;
    char place[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);
    return lm_fail(status, "%s: %s", place, sm86t_last_error());
}

static size_t stated_size(const void *theirs)
{
    return *(const uint32_t *)theirs;
}

static void copy_fields(void *to, size_t to_bytes, const void *from, size_t from_bytes)
{
    char *fields = (char *)to + SIZE_FIELD_BYTES;
    size_t shared_bytes = to_bytes < from_bytes ? to_bytes : from_bytes;
    memset(fields, 0, to_bytes - SIZE_FIELD_BYTES);
    memcpy(fields, (const char *)from + SIZE_FIELD_BYTES, shared_bytes - SIZE_FIELD_BYTES);
}

sm86t_status lm_check_struct(const void *theirs, const char *what)
{
    LM_REQUIRE(theirs, "%s is NULL", what);
    size_t bytes = stated_size(theirs);
    LM_REQUIRE(bytes && bytes <= MOST_STRUCT_BYTES && bytes % SIZE_FIELD_BYTES == 0,
               "%s has size %zu: set it to the size of the struct, as SM86T_INIT does", what,
               bytes);
    return SM86T_OK;
}

sm86t_status lm_read_struct(void *ours, size_t our_bytes, const void *theirs, const char *what)
{
    LM_TRY(lm_check_struct(theirs, what));
    for (size_t at = our_bytes; at < stated_size(theirs); at++)
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, ((const char *)theirs)[at] == 0,
                  "%s sets a field at byte %zu, which needs a newer library", what, at);
    copy_fields(ours, our_bytes, theirs, stated_size(theirs));
    *(uint32_t *)ours = (uint32_t)our_bytes;
    return SM86T_OK;
}

void lm_write_struct(void *theirs, const void *ours, size_t our_bytes)
{
    copy_fields(theirs, stated_size(theirs), ours, our_bytes);
}
