#include "base/sized.h"

#include "base/error.h"

#include <inttypes.h>
#include <string.h>

/* Far above any struct of ours, so that a size that was never set is likely to be caught. */
enum {
    LARGEST_STRUCT_BYTES = 4096
};

static uint32_t size_of(const void *theirs)
{
    uint32_t size;
    memcpy(&size, theirs, sizeof size);
    return size;
}

sm86t_status sized_check(const void *theirs, const char *what)
{
    REQUIRE(theirs, "%s is NULL", what);
    uint32_t size = size_of(theirs);
    REQUIRE(size >= sizeof size && size <= LARGEST_STRUCT_BYTES && size % sizeof size == 0,
            "%s has size %u: set it to the size of the struct, as SM86T_INIT does", what, size);
    return SM86T_OK;
}

sm86t_status sized_read(void *ours, size_t our_bytes, const void *theirs, const char *what)
{
    memset(ours, 0, our_bytes);
    if (theirs) {
        TRY(sized_check(theirs, what));
        size_t their_bytes = size_of(theirs);
        for (size_t at = our_bytes; at < their_bytes; at++) {
            if (((const char *)theirs)[at])
                return failure(SM86T_ERROR_UNSUPPORTED,
                               "%s sets a field at byte %zu, which needs a newer library", what,
                               at);
        }
        memcpy(ours, theirs, their_bytes < our_bytes ? their_bytes : our_bytes);
    }
    uint32_t size = (uint32_t)our_bytes;
    memcpy(ours, &size, sizeof size);
    return SM86T_OK;
}

sm86t_status sized_write(void *theirs, const void *ours, size_t our_bytes, const char *what)
{
    TRY(sized_check(theirs, what));
    uint32_t size = size_of(theirs);
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < our_bytes ? size : our_bytes);
    memcpy(theirs, &size, sizeof size);
    return SM86T_OK;
}

sm86t_status sized_check_unused(uint64_t bits, const char *field)
{
    if (!bits)
        return SM86T_OK;
    return failure(SM86T_ERROR_UNSUPPORTED, "%s has %#" PRIx64 " set, which needs a newer library",
                   field, bits);
}
