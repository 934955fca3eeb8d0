/* The host's floating-point state, which the caller's thread may have changed. */
#ifndef EMU_UNITS_ROUNDING_H
#define EMU_UNITS_ROUNDING_H

#include "isa/modifiers.h"

#ifdef __x86_64__

/* The C library's calls also save the x87's state, which takes longer than a small kernel does. */
typedef uint32_t float_state;

static inline void float_state_restore(const float_state *state)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(*state) : "memory");
}

/* Arithmetic on values in memory does not move across this. */
static inline void round_as(enum isa_rounding rounding)
{
    enum {
        ALL_EXCEPTIONS_MASKED = 0x1f80,
        ROUNDING_SHIFT = 13 /* the field has the same codes as the GPU's */
    };
    const float_state state = ALL_EXCEPTIONS_MASKED | rounding << ROUNDING_SHIFT;
    float_state_restore(&state);
}

static inline float_state float_state_reset(void)
{
    float_state state;
    __asm__ volatile("stmxcsr %0" : "=m"(state));
    round_as(ISA_ROUND_NEAREST);
    return state;
}

#else

#include <fenv.h>

typedef fenv_t float_state;

static inline void float_state_restore(const float_state *state)
{
    fesetenv(state);
}

static inline void round_as(enum isa_rounding rounding)
{
    static const int modes[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
    fesetround(modes[rounding]);
}

static inline float_state float_state_reset(void)
{
    float_state state;
    fegetenv(&state);
    fesetenv(FE_DFL_ENV);
    return state;
}

#endif

static inline void begin_rounding(enum isa_rounding rounding)
{
    if (rounding != ISA_ROUND_NEAREST)
        round_as(rounding);
}

static inline void end_rounding(enum isa_rounding rounding)
{
    if (rounding != ISA_ROUND_NEAREST)
        round_as(ISA_ROUND_NEAREST);
}

#endif
