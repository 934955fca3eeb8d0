/* What the two halves of the cubin reader share. */
#ifndef ISA_CUBIN_READER_H
#define ISA_CUBIN_READER_H

#include "isa/cubin.h"

#include <elf.h>

struct cubin_reader {
    struct cubin *cubin;
    const uint8_t *image;
    size_t size;
    Elf64_Shdr *headers; /* an aligned copy of the section table */
};

#define cubin_damaged(...) failure(SM86T_ERROR_FORMAT, "the cubin is damaged: " __VA_ARGS__)

/* Fills in the kernels, once the sections and symbols have been checked. */
sm86t_status cubin_read_kernels(const struct cubin_reader *reader);

#endif
