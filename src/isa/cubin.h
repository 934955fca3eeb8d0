/* The cubin container: its ELF and attribute constants, and a reader. */
#ifndef ISA_CUBIN_H
#define ISA_CUBIN_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* What a cubin adds to <elf.h>. */
enum {
    CUBIN_MACHINE = 190,
    CUBIN_ABI7_OSABI = 0x33,
    CUBIN_ABI8_OSABI = 0x41,
    CUBIN_ABI7_FLAGS_SM86 = 0x560556,
    CUBIN_ABI8_FLAGS_SM_SHIFT = 8,
    CUBIN_SECTION_INFO = 0x70000000,
    CUBIN_TEXT_FLAGS_BARRIERS_SHIFT = 20, /* ABI 7 only */
    CUBIN_TEXT_INFO_REGISTERS_SHIFT = 24,
    CUBIN_TEXT_ALIGNMENT = 128,
    CUBIN_SYMBOL_ENTRY = 0x10 /* in st_other */
};

/* An attribute is a format byte, an id byte and 16 bits: a value, or the length of what follows. */
enum cubin_attribute_format {
    CUBIN_FORMAT_NONE = 1,
    CUBIN_FORMAT_BYTE = 2,
    CUBIN_FORMAT_HALF = 3,
    CUBIN_FORMAT_WORDS = 4
};

enum cubin_attribute {
    CUBIN_ATTRIBUTE_BLOCK_Z_USED = 0x04,
    CUBIN_ATTRIBUTE_MAX_THREADS = 0x05,
    CUBIN_ATTRIBUTE_PARAMETER_BANK = 0x0a,
    CUBIN_ATTRIBUTE_REQUIRED_THREADS = 0x10,
    CUBIN_ATTRIBUTE_FRAME_SIZE = 0x11,
    CUBIN_ATTRIBUTE_MIN_STACK_SIZE = 0x12,
    CUBIN_ATTRIBUTE_PARAMETER = 0x17,
    CUBIN_ATTRIBUTE_PARAMETER_BYTES = 0x19,
    CUBIN_ATTRIBUTE_REGISTER_LIMIT = 0x1b,
    CUBIN_ATTRIBUTE_EXIT_OFFSETS = 0x1c,
    CUBIN_ATTRIBUTE_CALL_STACK_SIZE = 0x1e,
    CUBIN_ATTRIBUTE_WARP_WIDE_OFFSETS = 0x28,
    CUBIN_ATTRIBUTE_WARP_WIDE_MASKS = 0x29,
    CUBIN_ATTRIBUTE_REGISTER_COUNT = 0x2f,
    CUBIN_ATTRIBUTE_INDIRECT_TARGETS = 0x34,
    CUBIN_ATTRIBUTE_SW2861232_WORKAROUND = 0x35,
    CUBIN_ATTRIBUTE_TOOLKIT_VERSION = 0x37,
    CUBIN_ATTRIBUTE_LARGE_PARAMETER = 0x45,
    CUBIN_ATTRIBUTE_BARRIER_COUNT = 0x4c /* ABI 8 only */
};

/* The last two words of CUBIN_ATTRIBUTE_PARAMETER. */
enum {
    CUBIN_PARAMETER_OFFSET_SHIFT = 16, /* above the ordinal */
    CUBIN_PARAMETER_SIZE_SHIFT = 18,
    CUBIN_PARAMETER_IN_BANK = 0x1f000
};

/* What the driver puts in constant bank 0. */
enum {
    CUBIN_BANK0_BLOCK_SIZE = 0x0, /* x, y, z */
    CUBIN_BANK0_GRID_SIZE = 0xc,
    CUBIN_BANK0_SHARED_WINDOW = 0x18, /* 64-bit generic addresses */
    CUBIN_BANK0_LOCAL_WINDOW = 0x20,
    CUBIN_BANK0_STACK_POINTER = 0x28,
    CUBIN_BANK0_DYNAMIC_SHARED_BYTES = 0x2c,
    CUBIN_BANK0_DESCRIPTOR = 0x118,
    CUBIN_BANK0_PARAMETERS = 0x160,
    CUBIN_CONSTANT_BANKS = 18,
    CUBIN_CONSTANT_BANK_BYTES = 1 << 16
};

enum cubin_relocation_type {
    CUBIN_RELOCATION_ADDRESS = 2, /* these two are in data, and the rest in instructions */
    CUBIN_RELOCATION_GENERIC_ADDRESS = 4,
    CUBIN_RELOCATION_IMMEDIATE_LOW = 56,
    CUBIN_RELOCATION_IMMEDIATE_HIGH = 57,
    CUBIN_RELOCATION_CALL_TARGET = 58
};

enum cubin_section_kind {
    CUBIN_OTHER,
    CUBIN_CODE,
    CUBIN_CONSTANTS,
    CUBIN_GLOBAL_DATA,
    CUBIN_SHARED_DATA
};

/* Sections and symbols keep their ELF indices, so index 0 means "none". */
struct cubin_section {
    const char *name;
    enum cubin_section_kind kind;
    const uint8_t *bytes; /* NULL if it is all zeros and takes no room in the file */
    uint64_t size;
    uint64_t alignment;
    uint32_t bank;  /* of constants */
    uint32_t owner; /* the code section that it serves, or 0 for the whole module */
};

struct cubin_symbol {
    const char *name;
    uint32_t section; /* 0 if it is undefined, as vprintf is */
    uint64_t offset;  /* with `size`, inside the section, unless that is shared data */
    uint64_t size;
    bool is_function;
    bool is_variable;
    bool is_kernel;
};

/* Asks for a symbol's address, plus the addend, at a place in code, constants or global data. */
struct cubin_relocation {
    uint32_t section;
    uint32_t symbol;
    uint32_t type; /* enum cubin_relocation_type */
    uint64_t offset;
    int64_t addend;
    bool addend_in_place; /* what the place holds already is added too */
};

struct cubin_parameter {
    uint32_t offset; /* from the kernel's `parameter_base` */
    uint32_t size;
};

struct cubin_kernel {
    const char *name;
    uint32_t section;
    const uint8_t *code; /* starts at the entry; ends with local functions and padding */
    size_t code_bytes;
    uint32_t registers;
    uint32_t barriers;
    uint32_t shared_bytes;        /* static */
    uint32_t local_bytes;         /* a thread's stack, its callees' frames included */
    uint32_t max_threads[3];      /* zeros if it sets no bound */
    uint32_t required_threads[3]; /* likewise */
    uint32_t parameter_base;      /* in bank 0 */
    uint32_t parameter_bytes;
    uint32_t parameter_count;
    struct cubin_parameter *parameters;            /* in the order declared */
    uint32_t constant_banks[CUBIN_CONSTANT_BANKS]; /* sections: its own, else the module's */
};

/* Names and bytes point into the image, which must outlive this. */
struct cubin {
    uint32_t abi_version;
    uint32_t sm; /* 86 for sm_86 */
    size_t section_count, symbol_count, relocation_count, kernel_count;
    struct cubin_section *sections;
    struct cubin_symbol *symbols;
    struct cubin_relocation *relocations;
    struct cubin_kernel *kernels;
};

/* The size that an image's own headers claim, for callers that are given only its address, as
 * cuModuleLoadData is. It reads the ELF header alone. Zero if that is not a cubin's. */
size_t cubin_claimed_size(const void *image);

/* Reads nothing outside the `size` bytes, which need no alignment. A damaged image fails with
 * SM86T_ERROR_FORMAT, and leaves nothing to free. */
sm86t_status cubin_read(struct cubin *out, const void *image, size_t size);
void cubin_free(struct cubin *cubin);

/* NULL if there is none of that name. */
const struct cubin_kernel *cubin_find_kernel(const struct cubin *cubin, const char *name);
const struct cubin_symbol *cubin_find_symbol(const struct cubin *cubin, const char *name);

/* Applies one of the cubin's relocations to `section_bytes`, a copy of the section that it names.
 */
void cubin_relocate(const struct cubin_relocation *relocation, uint64_t symbol_address,
                    uint8_t *section_bytes);

#endif
