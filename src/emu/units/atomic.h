/* The operations of atomics, which REDUX shares. */
#ifndef EMU_UNITS_ATOMIC_H
#define EMU_UNITS_ATOMIC_H

#include "isa/modifiers.h"

/* What takes the place of `old`. Bits above the type's width are to be dropped. */
uint64_t atomic_result(const struct isa_modifiers *modifiers, uint64_t old, uint64_t b, uint64_t c);

#endif
