#include "library.h"

#include "abi.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

sm86t_status lm_library_bind(void *pointers, const char *file, int flags,
                             const struct lm_symbol *symbols, size_t count)
{
    void *library = dlopen(file, RTLD_NOW | flags);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, library, "%s", dlerror());
    for (const struct lm_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        /* A program that links a global library has its own copies of that library's objects. */
        void *address = dlsym(flags & RTLD_GLOBAL ? RTLD_DEFAULT : library, symbol->name);
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, address, "%s lacks %s", file, symbol->name);
        memcpy((char *)pointers + symbol->offset, &address, sizeof address);
    }
    return SM86T_OK;
}

const char *lm_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
