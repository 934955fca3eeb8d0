/* Compiles, as C, only if our declarations of NCCL and the driver agree with NVIDIA's. */
#include <cuda.h>
#include <nccl.h>

#include "nccl_api.h"

#define SAME(holds, text) _Static_assert(holds, text " differs");
#define TYPE(name, definition) SAME(__builtin_types_compatible_p(name, definition), #name)
#define CONSTANT(name, value) SAME((long)(name) == (value), #name)

/* A name that a header replaces by macro is not the symbol that a look-up should ask for. */
#define SPELLING(name) #name
#define FUNCTION(result, name, parameters)                                                         \
    SAME(__builtin_types_compatible_p(__typeof__(name), result parameters), #name)                 \
    SAME(sizeof #name == sizeof SPELLING(name), #name)

LM_NCCL_TYPES(TYPE)
LM_NCCL_CONSTANTS(CONSTANT)
LM_NCCL_FUNCTIONS(FUNCTION)
LM_CARD_FUNCTIONS(FUNCTION)
LM_DRIVER_FUNCTIONS(FUNCTION)
SAME(sizeof(CUuuid) == LM_UUID_BYTES, "CUuuid")

typedef LM_NCCL_UNIQUE_ID our_id;
SAME(sizeof(our_id) == sizeof(ncclUniqueId) && _Alignof(our_id) == _Alignof(ncclUniqueId),
     "ncclUniqueId")
