/* With the linker's --wrap, this takes the place of the processor's answer. */
#include "runtime/cpu/cpu.h"

sm86t_vector_set simde_widest_vector_set(void) __asm__("__wrap_cpu_widest_vector_set");

sm86t_vector_set simde_widest_vector_set(void)
{
    return SM86T_VECTOR_AVX512_BF16;
}
