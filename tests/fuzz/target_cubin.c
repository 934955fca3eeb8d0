/* An input is a cubin. It is read, disassembled, and loaded into the emulator, but never run. */
#include "emu/sass.h"
#include "fuzz/fuzz.h"
#include "isa/catalogue.h"
#include "isa/cubin.h"
#include "isa/samples.h"

#include <sm86train/emu.h>

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_SEED_BYTES = 6000,
    CATALOGUE_STRIDE = 37,
    DEVICE_BYTES = 1 << 24,
    SAMPLES_IN_A_SEED = 8
};

static void seed_if_small(const void *image, size_t size, void *context)
{
    (void)context;
    if (size <= MOST_SEED_BYTES)
        fuzz_seed(image, size);
}

/* Our emitter writes no relocations, so a table of them is added at the end of a cubin. */
static void seed_with_relocations(struct buffer *image, uint32_t code_section)
{
    const Elf64_Rela entries[] = {{0, ELF64_R_INFO(1, CUBIN_RELOCATION_IMMEDIATE_LOW), 4},
                                  {16, ELF64_R_INFO(2, CUBIN_RELOCATION_ADDRESS)}};
    Elf64_Shdr table = {.sh_type = SHT_RELA,
                        .sh_offset = image->size,
                        .sh_size = sizeof entries,
                        .sh_info = code_section};
    Elf64_Ehdr header;
    memcpy(&header, image->data, sizeof header);
    struct buffer longer = {0};
    buffer_append(&longer, image->data, image->size);
    buffer_append(&longer, entries, sizeof entries);
    buffer_append(&longer, image->data + header.e_shoff, header.e_shnum++ * sizeof table);
    buffer_append(&longer, &table, sizeof table);
    header.e_shoff = image->size + sizeof entries;
    memcpy(longer.data, &header, sizeof header);
    fuzz_seed(longer.data, longer.size);
    buffer_free(&longer);
}

struct sampler {
    struct buffer *image;
    char *code;
    size_t count;
};

static void seed_sample(const struct isa_instruction *instruction, struct isa_word word,
                        void *context)
{
    (void)instruction;
    struct sampler *sampler = context;
    memcpy(sampler->code + sampler->count++ % SAMPLES_IN_A_SEED * sizeof word, &word, sizeof word);
    if (sampler->count % SAMPLES_IN_A_SEED == 0)
        fuzz_seed(sampler->image->data, sampler->image->size);
}

static void prepare(void)
{
    sm86emu_set(SM86EMU_MEMORY_BYTES, DEVICE_BYTES);
    assert_int_equal(sass_set_up(NULL), 0);
    visit_catalogue(CATALOGUE_STRIDE, seed_if_small, NULL);
    const struct sass_line lines[] = {{SASS_BAR(0)}, {SASS_BAR(0)}};
    struct buffer image =
        sass_assemble(SASS_KERNEL(lines, .registers = UINT8_MAX, .shared_bytes = 64));
    struct cubin cubin;
    assert_ok(cubin_read(&cubin, image.data, image.size));
    seed_with_relocations(&image, cubin.kernels[0].section);
    visit_samples(1, 1, seed_sample, &(struct sampler){&image, (char *)cubin.kernels[0].code});
    cubin_free(&cubin);
    buffer_free(&image);
}

static void check_listing(void *context, const char *text, uint64_t hazards)
{
    (void)context;
    assert_true(!hazards || strstr(text, "hazard"));
}

static void load(const struct cubin *cubin)
{
    CUmodule module;
    if (cuModuleLoad(&module, "cubin") != CUDA_SUCCESS)
        return;
    for (size_t at = 0; at < cubin->kernel_count; at++) {
        CUfunction function;
        cuModuleGetFunction(&function, module, cubin->kernels[at].name);
    }
    for (size_t at = 0; at < cubin->symbol_count; at++)
        cuModuleGetGlobal_v2(NULL, NULL, module, cubin->symbols[at].name);
    assert_driver(cuModuleUnload(module));
}

static sm86t_status read_input(struct fuzz_span input)
{
    struct cubin cubin;
    TRY(cubin_read(&cubin, input.bytes, input.size));
    fuzz_write("cubin", input);
    sm86emu_disassemble("cubin", check_listing, NULL);
    load(&cubin);
    cubin_free(&cubin);
    return SM86T_OK;
}

const struct fuzz_target fuzz_cubin = {"cubin", prepare, read_input};
