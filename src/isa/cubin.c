/* Reads the ELF structure of a cubin. Every offset, size and index is checked before it is used. */
#include "isa/cubin_reader.h"

#include "base/memory.h"
#include "isa/form.h"

#include <inttypes.h>
#include <string.h>

enum {
    LARGEST_ALIGNMENT = 1 << 16,
    SYMBOL_TYPE_CUDA_OBJECT = 13
};

/* Where each kind of relocation puts which part of an address. Data takes all 64 bits. */
static const struct relocation_rule {
    uint32_t type;
    enum isa_field field;
    int shift;
} relocation_rules[] = {
    {CUBIN_RELOCATION_ADDRESS, FIELD_NONE, 0},
    {CUBIN_RELOCATION_GENERIC_ADDRESS, FIELD_NONE, 0},
    {CUBIN_RELOCATION_IMMEDIATE_LOW, FIELD_IMMEDIATE, 0},
    {CUBIN_RELOCATION_IMMEDIATE_HIGH, FIELD_IMMEDIATE, 32},
    {CUBIN_RELOCATION_CALL_TARGET, FIELD_ABSOLUTE_TARGET, 2},
};

static const struct relocation_rule *rule_of(uint32_t type)
{
    for (size_t i = 0; i < COUNT_OF(relocation_rules); i++) {
        if (relocation_rules[i].type == type)
            return &relocation_rules[i];
    }
    return NULL;
}

static bool fits(uint64_t offset, uint64_t bytes, uint64_t room)
{
    return offset <= room && bytes <= room - offset;
}

static bool is_cubin_header(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_machine == CUBIN_MACHINE;
}

/* Zero if it overflows. */
static uint64_t end_of_tables(const Elf64_Ehdr *header)
{
    uint64_t sections = header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize;
    uint64_t segments = header->e_phoff + (uint64_t)header->e_phnum * header->e_phentsize;
    if (sections < header->e_shoff || segments < header->e_phoff)
        return 0;
    return sections > segments ? sections : segments;
}

size_t cubin_claimed_size(const void *image)
{
    /* This stops at the first difference, so it is safe on a short text. */
    if (strncmp(image, ELFMAG, SELFMAG) != 0)
        return 0;
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    return is_cubin_header(&header) ? end_of_tables(&header) : 0;
}

static sm86t_status read_header(struct cubin_reader *reader, Elf64_Ehdr *header)
{
    if (reader->size < sizeof *header)
        return cubin_damaged("%zu bytes cannot hold an ELF header", reader->size);
    memcpy(header, reader->image, sizeof *header);
    if (!is_cubin_header(header))
        return failure(SM86T_ERROR_FORMAT, "the image is not a cubin");
    int version = header->e_ident[EI_ABIVERSION];
    int osabi = header->e_ident[EI_OSABI];
    if (!(version == 7 && osabi == CUBIN_ABI7_OSABI) &&
        !(version == 8 && osabi == CUBIN_ABI8_OSABI))
        return failure(SM86T_ERROR_FORMAT, "the cubin has ABI 0x%x version %d, not 7 or 8", osabi,
                       version);
    if (header->e_type != ET_EXEC)
        return failure(SM86T_ERROR_FORMAT,
                       "the cubin is not an executable: it must be linked first");
    uint64_t end = end_of_tables(header);
    if (header->e_shentsize != sizeof(Elf64_Shdr) || end == 0 || end > reader->size)
        return cubin_damaged("its tables do not fit in its %zu bytes", reader->size);
    reader->cubin->abi_version = version;
    reader->cubin->sm =
        header->e_flags >> (version == 8 ? CUBIN_ABI8_FLAGS_SM_SHIFT : 0) & UINT8_MAX;
    return SM86T_OK;
}

static sm86t_status read_name(const struct cubin_reader *reader, size_t table, uint64_t offset,
                              const char **name)
{
    if (table >= reader->cubin->section_count || reader->headers[table].sh_type != SHT_STRTAB)
        return cubin_damaged("section %zu is not a string table", table);
    const struct cubin_section *strings = &reader->cubin->sections[table];
    if (offset >= strings->size || strings->bytes[strings->size - 1] != 0)
        return cubin_damaged("a name runs past the end of section %zu", table);
    *name = (const char *)strings->bytes + offset;
    return SM86T_OK;
}

/* What follows the prefix, or NULL. */
static const char *after(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

static sm86t_status read_bank(struct cubin_section *section, const char *digits)
{
    const char *digit = digits;
    for (; *digit >= '0' && *digit <= '9' && section->bank < CUBIN_CONSTANT_BANKS; digit++)
        section->bank = section->bank * 10 + (*digit - '0');
    if (digit == digits || section->bank >= CUBIN_CONSTANT_BANKS ||
        section->size > CUBIN_CONSTANT_BANK_BYTES)
        return cubin_damaged("%s is not a possible constant bank", section->name);
    return SM86T_OK;
}

static sm86t_status classify_section(const struct cubin_reader *reader, size_t index)
{
    const Elf64_Shdr *header = &reader->headers[index];
    struct cubin_section *section = &reader->cubin->sections[index];
    const char *bank = after(section->name, ".nv.constant");
    if (header->sh_flags & SHF_EXECINSTR) {
        section->kind = CUBIN_CODE;
        if (!section->bytes || section->size == 0 || section->size % ISA_INSTRUCTION_BYTES)
            return cubin_damaged("%s does not hold whole instructions", section->name);
        return SM86T_OK;
    }
    if (bank) {
        section->kind = CUBIN_CONSTANTS;
        TRY(read_bank(section, bank));
    } else if (after(section->name, ".nv.shared")) {
        section->kind = CUBIN_SHARED_DATA;
    } else if (after(section->name, ".nv.global")) {
        section->kind = CUBIN_GLOBAL_DATA;
    } else if (header->sh_type != CUBIN_SECTION_INFO) {
        return SM86T_OK;
    }
    section->owner = header->sh_info;
    if (section->owner && (section->owner >= reader->cubin->section_count ||
                           !(reader->headers[section->owner].sh_flags & SHF_EXECINSTR)))
        return cubin_damaged("%s belongs to no code", section->name);
    return SM86T_OK;
}

static sm86t_status locate_section(const struct cubin_reader *reader, size_t index)
{
    const Elf64_Shdr *header = &reader->headers[index];
    struct cubin_section *section = &reader->cubin->sections[index];
    section->size = header->sh_size;
    section->alignment = header->sh_addralign ? header->sh_addralign : 1;
    if (section->alignment > LARGEST_ALIGNMENT || section->alignment & (section->alignment - 1))
        return cubin_damaged("section %zu has an impossible alignment", index);
    if (header->sh_type == SHT_NOBITS)
        return SM86T_OK;
    if (!fits(header->sh_offset, header->sh_size, reader->size))
        return cubin_damaged("section %zu lies outside it", index);
    section->bytes = reader->image + header->sh_offset;
    return SM86T_OK;
}

/* Sections that shared their bytes could make a small file any amount of work. */
static sm86t_status check_total(const struct cubin_reader *reader)
{
    uint64_t total = 0;
    for (size_t i = 0; i < reader->cubin->section_count; i++) {
        const struct cubin_section *section = &reader->cubin->sections[i];
        if (section->kind == CUBIN_CODE || reader->headers[i].sh_type == CUBIN_SECTION_INFO)
            total += section->size;
    }
    return total <= reader->size ? SM86T_OK : cubin_damaged("its sections overlap");
}

static sm86t_status read_sections(struct cubin_reader *reader, const Elf64_Ehdr *header)
{
    struct cubin *cubin = reader->cubin;
    cubin->section_count = header->e_shnum;
    cubin->sections = MEMORY_NEW(struct cubin_section, cubin->section_count);
    reader->headers = MEMORY_NEW(Elf64_Shdr, cubin->section_count);
    if (!cubin->sections || !reader->headers)
        return failure_out_of_memory();
    memcpy(reader->headers, reader->image + header->e_shoff,
           cubin->section_count * sizeof(Elf64_Shdr));
    if (reader->headers[0].sh_type != SHT_NULL || reader->headers[0].sh_flags)
        return cubin_damaged("its first section is not empty");
    for (size_t i = 0; i < cubin->section_count; i++)
        TRY(locate_section(reader, i));
    for (size_t i = 0; i < cubin->section_count; i++) {
        TRY(read_name(reader, header->e_shstrndx, reader->headers[i].sh_name,
                      &cubin->sections[i].name));
        TRY(classify_section(reader, i));
    }
    return check_total(reader);
}

static sm86t_status read_symbol(const struct cubin_reader *reader, size_t table, size_t index)
{
    const struct cubin *cubin = reader->cubin;
    struct cubin_symbol *symbol = &cubin->symbols[index];
    Elf64_Sym entry;
    memcpy(&entry, cubin->sections[table].bytes + index * sizeof entry, sizeof entry);
    int type = ELF64_ST_TYPE(entry.st_info);
    *symbol = (struct cubin_symbol){
        .section = entry.st_shndx,
        .offset = entry.st_value,
        .size = entry.st_size,
        .is_function = type == STT_FUNC,
        .is_variable = type == STT_OBJECT || type == SYMBOL_TYPE_CUDA_OBJECT,
        .is_kernel = type == STT_FUNC && entry.st_other & CUBIN_SYMBOL_ENTRY && entry.st_shndx,
    };
    TRY(read_name(reader, reader->headers[table].sh_link, entry.st_name, &symbol->name));
    if (symbol->section >= cubin->section_count)
        return cubin_damaged("symbol %zu is in no section", index);
    const struct cubin_section *section = &cubin->sections[symbol->section];
    if (symbol->section && section->kind != CUBIN_SHARED_DATA &&
        !fits(symbol->offset, symbol->size, section->size))
        return cubin_damaged("symbol %zu lies outside %s", index, section->name);
    return SM86T_OK;
}

static sm86t_status read_symbols(const struct cubin_reader *reader)
{
    struct cubin *cubin = reader->cubin;
    size_t table = 0;
    while (table < cubin->section_count && reader->headers[table].sh_type != SHT_SYMTAB)
        table++;
    if (table == cubin->section_count)
        return cubin_damaged("it has no symbol table");
    cubin->symbol_count = cubin->sections[table].size / sizeof(Elf64_Sym);
    cubin->symbols = MEMORY_NEW(struct cubin_symbol, cubin->symbol_count);
    if (!cubin->symbols)
        return failure_out_of_memory();
    for (size_t i = 0; i < cubin->symbol_count; i++)
        TRY(read_symbol(reader, table, i));
    return SM86T_OK;
}

static sm86t_status check_relocation(const struct cubin *cubin,
                                     const struct cubin_relocation *relocation)
{
    const struct cubin_section *target = &cubin->sections[relocation->section];
    const struct relocation_rule *rule = rule_of(relocation->type);
    if (!rule)
        return failure(SM86T_ERROR_FORMAT, "%s has a relocation of the unknown type %" PRIu32,
                       target->name, relocation->type);
    size_t bytes = rule->field ? ISA_INSTRUCTION_BYTES : sizeof(uint64_t);
    if (!target->bytes || !fits(relocation->offset, bytes, target->size) ||
        relocation->symbol >= cubin->symbol_count)
        return cubin_damaged("a relocation of %s points outside it", target->name);
    return SM86T_OK;
}

/* Those of debugging sections are left out. */
static sm86t_status read_relocations(const struct cubin_reader *reader, size_t table,
                                     size_t *capacity)
{
    struct cubin *cubin = reader->cubin;
    const Elf64_Shdr *header = &reader->headers[table];
    size_t entry_bytes = header->sh_type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
    if (header->sh_info >= cubin->section_count)
        return cubin_damaged("%s applies to no section", cubin->sections[table].name);
    if (cubin->sections[header->sh_info].kind == CUBIN_OTHER)
        return SM86T_OK;
    size_t count = header->sh_size / entry_bytes;
    if (cubin->relocation_count + count > reader->size / sizeof(Elf64_Rel))
        return cubin_damaged("its tables of relocations overlap");
    if (count && !MEMORY_RESERVE(cubin->relocations, *capacity, cubin->relocation_count + count))
        return failure_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        Elf64_Rela entry = {0};
        memcpy(&entry, cubin->sections[table].bytes + i * entry_bytes, entry_bytes);
        struct cubin_relocation *relocation = &cubin->relocations[cubin->relocation_count++];
        *relocation = (struct cubin_relocation){
            .section = header->sh_info,
            .symbol = ELF64_R_SYM(entry.r_info),
            .type = ELF64_R_TYPE(entry.r_info),
            .offset = entry.r_offset,
            .addend = entry.r_addend,
            .addend_in_place = header->sh_type == SHT_REL,
        };
        TRY(check_relocation(cubin, relocation));
    }
    return SM86T_OK;
}

static sm86t_status read_all(struct cubin_reader *reader)
{
    Elf64_Ehdr header;
    TRY(read_header(reader, &header));
    if (header.e_shnum == 0)
        return cubin_damaged("it has no sections");
    TRY(read_sections(reader, &header));
    TRY(read_symbols(reader));
    size_t capacity = 0;
    for (size_t i = 0; i < header.e_shnum; i++) {
        if (reader->headers[i].sh_type == SHT_REL || reader->headers[i].sh_type == SHT_RELA)
            TRY(read_relocations(reader, i, &capacity));
    }
    return cubin_read_kernels(reader);
}

sm86t_status cubin_read(struct cubin *out, const void *image, size_t size)
{
    *out = (struct cubin){0};
    struct cubin_reader reader = {.cubin = out, .image = image, .size = size};
    sm86t_status status = read_all(&reader);
    memory_free(reader.headers);
    if (status != SM86T_OK)
        cubin_free(out);
    return status;
}

void cubin_free(struct cubin *cubin)
{
    for (size_t i = 0; i < cubin->kernel_count; i++)
        memory_free(cubin->kernels[i].parameters);
    memory_free(cubin->kernels);
    memory_free(cubin->relocations);
    memory_free(cubin->symbols);
    memory_free(cubin->sections);
    *cubin = (struct cubin){0};
}

const struct cubin_kernel *cubin_find_kernel(const struct cubin *cubin, const char *name)
{
    for (size_t i = 0; i < cubin->kernel_count; i++) {
        if (strcmp(cubin->kernels[i].name, name) == 0)
            return &cubin->kernels[i];
    }
    return NULL;
}

const struct cubin_symbol *cubin_find_symbol(const struct cubin *cubin, const char *name)
{
    for (size_t i = 1; i < cubin->symbol_count; i++) {
        if (strcmp(cubin->symbols[i].name, name) == 0)
            return &cubin->symbols[i];
    }
    return NULL;
}

void cubin_relocate(const struct cubin_relocation *relocation, uint64_t symbol_address,
                    uint8_t *section_bytes)
{
    const struct relocation_rule *rule = rule_of(relocation->type);
    size_t bytes = rule->field ? sizeof(struct isa_word) : sizeof(uint64_t);
    uint64_t value = (symbol_address + (uint64_t)relocation->addend) >> rule->shift;
    struct isa_word place = {0};
    memcpy(&place, section_bytes + relocation->offset, bytes);
    if (relocation->addend_in_place)
        value += rule->field ? isa_field_get(place, rule->field) : place.low;
    if (rule->field)
        isa_field_set(&place, rule->field, value);
    else
        place.low = value;
    memcpy(section_bytes + relocation->offset, &place, bytes);
}
