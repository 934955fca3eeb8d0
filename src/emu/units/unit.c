/* Choosing the build of the handlers that this processor can run. */
#include "emu/units/unit.h"

const struct unit_set *units_for_this_host(bool portable)
{
#ifdef __x86_64__
    if (!portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &units_avx2;
#endif
    (void)portable;
    return &units_portable;
}
