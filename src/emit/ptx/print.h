/* A program's IR as PTX: its twin, for other GPUs and for comparison with NVIDIA's compiler. */
#ifndef EMIT_PTX_PRINT_H
#define EMIT_PTX_PRINT_H

#include "emit/program.h"

void ptx_print(const struct program *program, struct buffer *out);

#endif
