/* Compiles, as C, only if our declarations of Open MPI agree with its header. */
#include <mpi.h>

#include "mpi_api.h"

#define SAME(holds, text) _Static_assert(holds, text " differs");
#define TYPE(name, definition) SAME(__builtin_types_compatible_p(name, definition), #name)
#define CONSTANT(name, value) SAME((long)(name) == (value), #name)
#define HANDLE(name, symbol) SAME((void *)(name) == (void *)&(symbol), #name)
#define FUNCTION(name, parameters)                                                                 \
    SAME(__builtin_types_compatible_p(__typeof__(name), int parameters), #name)

LM_MPI_TYPES(TYPE)
LM_MPI_CONSTANTS(CONSTANT)
LM_MPI_HANDLES(HANDLE)
LM_MPI_FUNCTIONS(FUNCTION)
