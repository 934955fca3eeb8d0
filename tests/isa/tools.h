/* NVIDIA's tools as oracles, and the cubins that they read and write. */
#ifndef ISA_TOOLS_H
#define ISA_TOOLS_H

#include "base/buffer.h"
#include "isa/cubin.h"
#include "isa/isa.h"

/* Runs a command that must succeed and print nothing. */
void run_quietly(const char *format, ...) PRINTF_LIKE(1, 2);

/* The ptxas that writes ABI 7, or else the one that writes ABI 8. */
const char *require_ptxas(bool abi7);

/* Compiles STEM.ptx for sm_86 with each ptxas, to STEM.7.cubin and STEM.8.cubin. */
void compile_ptx(const char *stem_path);

/* Writes STEM.ptx in the scratch folder, and compiles it likewise. */
void compile_cuda(const char *source, const char *stem);

struct cubin_file {
    char *image;
    size_t size;
    struct cubin cubin;
};

void cubin_file_read(struct cubin_file *file, const char *path_format, ...) PRINTF_LIKE(2, 3);
void cubin_file_free(struct cubin_file *file);

/* Decodes one instruction. The test fails if that does. */
struct isa_instruction instruction_at(const uint8_t *code, size_t offset, struct isa_word *word);

/* Each fails the test unless nvdisasm prints what isa_format does for every instruction. The
 * buffer holds structs, and is freed. The listing is what `nvdisasm -c` printed for the cubin. */
void assert_nvdisasm_agrees(struct buffer *list);
void assert_listing_agrees(const struct cubin *cubin, const char *listing);

#endif
