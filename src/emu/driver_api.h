/* The emulator's Driver API, under its exported names. It takes the place of cuda.h. */
#ifndef EMU_DRIVER_API_H
#define EMU_DRIVER_API_H

#include "emu/cuda_types.h"
#include "emu/entries.h"

#include <sm86train/emu.h>

#define EMU_DECLARE(base, suffix, version, parameters) SM86T_API CUresult base##suffix parameters;
EMU_ENTRIES(EMU_DECLARE)
#undef EMU_DECLARE

#endif
