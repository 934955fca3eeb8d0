/* Names: of results, of entry points, and of the old ABI's calls, which are traps. */
#include "emu/driver/driver.h"

#include <string.h>

struct result_words {
    CUresult result;
    const char *name;
    const char *text;
};

#define RESULT_ROW(name, value, text) {name, #name, text},
static const struct result_words results[] = {EMU_RESULTS(RESULT_ROW)};

static struct result_words words_for(CUresult result)
{
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (results[i].result == result)
            return results[i];
    return (struct result_words){0};
}

static CUresult give_words(const char **out, const char *words)
{
    if (out)
        *out = words;
    return out && words ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    return give_words(name, words_for(error).name);
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return give_words(text, words_for(error).text);
}

static CUresult refuse_old_name(const char *name)
{
    ENTER(NEED_NOTHING);
    return refusal(CUDA_ERROR_NOT_SUPPORTED,
                   "the symbol %s belongs to an old ABI, which cuda.h replaces: call %s_v2", name,
                   name);
}

#define DEFINE_TRAP(name)                                                                          \
    SM86T_API CUresult name(void);                                                                 \
    CUresult name(void)                                                                            \
    {                                                                                              \
        return refuse_old_name(#name);                                                             \
    }
EMU_OLD_NAMES(DEFINE_TRAP)

/* The versions of one name rise. A null function is a newer signature that we do not serve. */
#define ENTRY_ROW(base, suffix, version, parameters) {#base, version, (void (*)(void))base##suffix},
static const struct {
    const char *name;
    int version;
    void (*function)(void);
} entries[] = {
    /* clang-format off */
    EMU_ENTRIES(ENTRY_ROW)
    {"cuCtxCreate", 11040, NULL},
    {"cuStreamGetCtx", 12050, NULL},
    {"cuCtxGetDevice", 13000, NULL},
    {"cuCtxSynchronize", 13000, NULL},
    /* clang-format on */
};

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *verdict)
{
    (void)flags;
    ENTER(NEED_NOTHING);
    if (!name || !function || version > (int)emu.machine.settings[SM86EMU_DRIVER_VERSION])
        return CUDA_ERROR_INVALID_VALUE;
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    int best_version = 0;
    *function = NULL;
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (strcmp(entries[i].name, name) != 0)
            continue;
        if (entries[i].version > version && !best_version)
            found = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (entries[i].version > version || entries[i].version < best_version)
            continue;
        best_version = entries[i].version;
        memcpy(function, &entries[i].function, sizeof *function);
        found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    }
    if (verdict)
        *verdict = found;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    return cuGetProcAddress_v2(name, function, version, flags, NULL);
}
