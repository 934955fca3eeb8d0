#include "card.h"

#include "abi.h"
#include "hash.h"
#include "nccl_api.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION_SYMBOL(result, name, parameters) {#name, offsetof(struct driver, name)},

LM_NCCL_TYPES(LM_TYPE_ROW)

enum {
    LM_NCCL_CONSTANTS(LM_CONSTANT_ROW)
};

struct driver {
    LM_CARD_FUNCTIONS(LM_FUNCTION_FIELD)
};

static const struct lm_symbol card_symbols[] = {LM_CARD_FUNCTIONS(FUNCTION_SYMBOL)};

sm86t_status lm_card_bind(void *pointers, const sm86t_device_info *device,
                          const struct lm_symbol *symbols, size_t count)
{
    return lm_library_bind(pointers, device->is_emulated ? "libsm86emu.so.1" : "libcuda.so.1",
                           RTLD_NOLOAD, symbols, count);
}

int lm_card_ordinal(const sm86t_device_info *device)
{
    const char *colon = strchr(device->name, ':');
    return colon ? (int)strtol(colon + 1, NULL, 10) : 0;
}

bool lm_card_hash(const sm86t_device_info *device, uint64_t *hash)
{
    struct driver driver;
    CUdevice card;
    char uuid[LM_UUID_BYTES];
    if (device->is_emulated ||
        lm_card_bind(&driver, device, card_symbols, COUNT_OF(card_symbols)) != SM86T_OK ||
        driver.cuDeviceGet(&card, lm_card_ordinal(device)) != CUDA_SUCCESS ||
        driver.cuDeviceGetUuid_v2((CUuuid *)uuid, card) != CUDA_SUCCESS)
        return false;
    *hash = lm_hash_bytes(*hash, uuid, sizeof uuid);
    return true;
}
