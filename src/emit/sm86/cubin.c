/* Writes a kernel as a cubin: an ELF file in ABI 7, stamped as CUDA 11.8's, which every driver that
 * knows these cards can load. docs/emitter.md lists how it differs from what ptxas writes. */
#include "emit/sm86/code.h"

#include "base/numbers.h"
#include "isa/cubin.h"

#include <elf.h>

enum {
    ABI_VERSION = 7,
    TOOLKIT_VERSION = 118,
    LEAST_PADDING = 8, /* NOPs after the closing branch */
    TABLE_ALIGNMENT = 8,
    SHARED_ALIGNMENT = 16
};

enum section {
    SECTION_NULL,
    SECTION_NAMES,
    SECTION_STRINGS,
    SECTION_SYMBOLS,
    SECTION_INFO,
    SECTION_KERNEL_INFO,
    SECTION_CONSTANTS,
    SECTION_TEXT,
    SECTION_SHARED, /* last, since a kernel may lack it */
    SECTION_COUNT
};

/* The sections from SECTION_KERNEL_INFO on have the kernel's name after their own. */
static const struct {
    const char *name;
    Elf64_Shdr header;
} layouts[SECTION_COUNT] = {
    [SECTION_NAMES] = {".shstrtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}},
    [SECTION_STRINGS] = {".strtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}},
    [SECTION_SYMBOLS] = {".symtab",
                         {.sh_type = SHT_SYMTAB,
                          .sh_link = SECTION_STRINGS,
                          .sh_addralign = TABLE_ALIGNMENT,
                          .sh_entsize = sizeof(Elf64_Sym)}},
    [SECTION_INFO] = {".nv.info",
                      {.sh_type = CUBIN_SECTION_INFO,
                       .sh_link = SECTION_SYMBOLS,
                       .sh_addralign = 4}},
    [SECTION_KERNEL_INFO] = {".nv.info.",
                             {.sh_type = CUBIN_SECTION_INFO,
                              .sh_link = SECTION_SYMBOLS,
                              .sh_info = SECTION_TEXT,
                              .sh_addralign = 4}},
    [SECTION_CONSTANTS] = {".nv.constant0.",
                           {.sh_type = SHT_PROGBITS,
                            .sh_flags = SHF_ALLOC,
                            .sh_info = SECTION_TEXT,
                            .sh_addralign = 4}},
    [SECTION_TEXT] = {".text.",
                      {.sh_type = SHT_PROGBITS,
                       .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                       .sh_link = SECTION_SYMBOLS,
                       .sh_addralign = CUBIN_TEXT_ALIGNMENT}},
    [SECTION_SHARED] = {".nv.shared.",
                        {.sh_type = SHT_NOBITS,
                         .sh_flags = SHF_WRITE | SHF_ALLOC,
                         .sh_info = SECTION_TEXT,
                         .sh_addralign = SHARED_ALIGNMENT}},
};

struct writer {
    const struct program *program;
    int section_count;
    Elf64_Shdr headers[SECTION_COUNT];
    struct buffer contents[SECTION_COUNT];
    uint32_t constants_symbol, kernel_symbol;
};

/* ---- Code ---- */

static sm86t_status encode(struct buffer *text, const struct isa_instruction *instruction,
                           struct isa_tally *tally)
{
    struct isa_word word;
    TRY(isa_encode(instruction, &word, tally));
    buffer_append(text, &word, sizeof word);
    return SM86T_OK;
}

static sm86t_status write_text(struct writer *w, struct program_encoding *encoding)
{
    const struct sm86_code *code = w->program->code;
    struct buffer *text = &w->contents[SECTION_TEXT];
    struct isa_tally tally = {0};
    uint32_t done = 0;
    while (done < code->count && encode(text, &code->instructions[done], &tally) == SM86T_OK)
        done++;
    *encoding = (struct program_encoding){tally.fields, tally.bits, tally.highest_exclusive_bit,
                                          done < code->count ? (int64_t)done : -1};
    if (done < code->count)
        return failure_within(SM86T_ERROR_EMIT, "kernel %s, instruction %u", w->program->name,
                              done);

    /* The instruction fetcher runs ahead of the last EXIT. */
    struct isa_control idle = {
        .yield = true, .write_barrier = ISA_NO_BARRIER, .read_barrier = ISA_NO_BARRIER};
    TRY(encode(text,
               &(struct isa_instruction){ISA_BRA, idle, .a = isa_target(-ISA_INSTRUCTION_BYTES)},
               NULL));
    int64_t padded =
        round_up(done + 1 + LEAST_PADDING, CUBIN_TEXT_ALIGNMENT / ISA_INSTRUCTION_BYTES);
    for (done++; done < padded; done++)
        TRY(encode(text, &(struct isa_instruction){ISA_NOP, idle}, NULL));
    return SM86T_OK;
}

/* ---- Names and symbols ---- */

static uint32_t add_string(struct buffer *table, const char *prefix, const char *name)
{
    uint32_t offset = table->size;
    buffer_printf(table, "%s%s", prefix, name);
    buffer_append(table, NULL, 1);
    return offset;
}

static uint32_t add_section_name(struct writer *w, enum section table, enum section section)
{
    return add_string(&w->contents[table], section ? layouts[section].name : "",
                      section >= SECTION_KERNEL_INFO ? w->program->symbol : "");
}

static uint32_t add_symbol(struct writer *w, Elf64_Sym symbol)
{
    buffer_append(&w->contents[SECTION_SYMBOLS], &symbol, sizeof symbol);
    return w->contents[SECTION_SYMBOLS].size / sizeof symbol - 1;
}

static uint32_t add_section_symbol(struct writer *w, enum section section)
{
    return add_symbol(w, (Elf64_Sym){.st_name = add_section_name(w, SECTION_STRINGS, section),
                                     .st_info = section ? ELF64_ST_INFO(STB_LOCAL, STT_SECTION) : 0,
                                     .st_shndx = section});
}

static void write_symbols(struct writer *w)
{
    add_section_symbol(w, SECTION_NULL);
    add_section_symbol(w, SECTION_TEXT);
    if (w->program->static_shared_bytes)
        add_section_symbol(w, SECTION_SHARED);
    w->constants_symbol = add_section_symbol(w, SECTION_CONSTANTS);
    w->kernel_symbol = add_symbol(
        w, (Elf64_Sym){.st_name = add_string(&w->contents[SECTION_STRINGS], "", w->program->symbol),
                       .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                       .st_other = CUBIN_SYMBOL_ENTRY,
                       .st_shndx = SECTION_TEXT,
                       .st_size = w->contents[SECTION_TEXT].size});
}

/* ---- Attributes ---- */

static void add_attribute(struct buffer *info, enum cubin_attribute_format format,
                          enum cubin_attribute id, uint32_t value)
{
    uint32_t header = format | id << 8 | value << 16;
    buffer_append(info, &header, sizeof header);
}

static void add_words(struct buffer *info, enum cubin_attribute id, const uint32_t *words,
                      size_t bytes)
{
    add_attribute(info, CUBIN_FORMAT_WORDS, id, bytes);
    buffer_append(info, words, bytes);
}

#define ADD_WORDS(info, id, ...)                                                                   \
    add_words((info), (id), (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

static bool is_exit(const struct isa_instruction *instruction)
{
    return instruction->opcode == ISA_EXIT;
}

static bool is_collective(const struct isa_instruction *instruction)
{
    return instruction->opcode == ISA_SHFL || instruction->opcode == ISA_VOTE;
}

/* A word for each instruction that passes the test: its offset, or else a mask of all lanes. */
static void add_list(struct buffer *info, enum cubin_attribute id, const struct sm86_code *code,
                     bool (*test)(const struct isa_instruction *))
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < code->count; i++)
        count += test(&code->instructions[i]);
    if (count)
        add_attribute(info, CUBIN_FORMAT_WORDS, id, count * sizeof count);
    for (uint32_t i = 0; i < code->count; i++) {
        uint32_t word =
            id == CUBIN_ATTRIBUTE_WARP_WIDE_MASKS ? UINT32_MAX : i * ISA_INSTRUCTION_BYTES;
        if (test(&code->instructions[i]))
            buffer_append(info, &word, sizeof word);
    }
}

static bool reads_block_z(const struct sm86_code *code)
{
    for (uint32_t i = 0; i < code->count; i++)
        if (code->instructions[i].opcode == ISA_S2R &&
            code->instructions[i].a.index == ISA_SR_BLOCK_Z)
            return true;
    return false;
}

static void write_parameters(struct writer *w, struct buffer *info)
{
    const struct program *program = w->program;
    ADD_WORDS(info, CUBIN_ATTRIBUTE_PARAMETER_BANK, w->constants_symbol,
              program->parameter_bytes << 16 | CUBIN_BANK0_PARAMETERS);
    add_attribute(info, CUBIN_FORMAT_HALF, CUBIN_ATTRIBUTE_PARAMETER_BYTES,
                  program->parameter_bytes);
    for (uint32_t i = program->parameter_count; i-- > 0;) {
        uint32_t offset = program->parameters[i].offset - CUBIN_BANK0_PARAMETERS;
        ADD_WORDS(info, CUBIN_ATTRIBUTE_PARAMETER, 0, offset << CUBIN_PARAMETER_OFFSET_SHIFT | i,
                  program->parameters[i].bytes << CUBIN_PARAMETER_SIZE_SHIFT |
                      CUBIN_PARAMETER_IN_BANK);
    }
}

static void write_attributes(struct writer *w)
{
    const struct program *program = w->program;
    struct buffer *info = &w->contents[SECTION_INFO];
    ADD_WORDS(info, CUBIN_ATTRIBUTE_REGISTER_COUNT, w->kernel_symbol, program->registers);
    ADD_WORDS(info, CUBIN_ATTRIBUTE_FRAME_SIZE, w->kernel_symbol, 0);
    ADD_WORDS(info, CUBIN_ATTRIBUTE_MIN_STACK_SIZE, w->kernel_symbol, 0);

    info = &w->contents[SECTION_KERNEL_INFO];
    ADD_WORDS(info, CUBIN_ATTRIBUTE_TOOLKIT_VERSION, TOOLKIT_VERSION);
    add_attribute(info, CUBIN_FORMAT_NONE, CUBIN_ATTRIBUTE_SW2861232_WORKAROUND, 0);
    if (program->parameter_count)
        write_parameters(w, info);
    add_attribute(info, CUBIN_FORMAT_HALF, CUBIN_ATTRIBUTE_REGISTER_LIMIT,
                  program->code->register_limit);
    add_list(info, CUBIN_ATTRIBUTE_WARP_WIDE_MASKS, program->code, is_collective);
    add_list(info, CUBIN_ATTRIBUTE_WARP_WIDE_OFFSETS, program->code, is_collective);
    add_list(info, CUBIN_ATTRIBUTE_EXIT_OFFSETS, program->code, is_exit);
    if (reads_block_z(program->code))
        add_attribute(info, CUBIN_FORMAT_NONE, CUBIN_ATTRIBUTE_BLOCK_Z_USED, 0);
    add_words(info, CUBIN_ATTRIBUTE_MAX_THREADS, program->block, sizeof program->block);
}

/* ---- The file ---- */

static void write_sections(struct writer *w, struct buffer *out)
{
    const struct program *program = w->program;
    for (int i = 0; i < w->section_count; i++) {
        w->headers[i] = layouts[i].header;
        w->headers[i].sh_name = add_section_name(w, SECTION_NAMES, i);
    }
    for (int i = 1; i < w->section_count; i++) {
        if (i != SECTION_SHARED) {
            /* The constants start a segment, which is aligned as the tables are. */
            buffer_align(out,
                         i == SECTION_CONSTANTS ? TABLE_ALIGNMENT : w->headers[i].sh_addralign);
            out->out_of_memory |= w->contents[i].out_of_memory;
        }
        w->headers[i].sh_offset = out->size;
        w->headers[i].sh_size = w->contents[i].size;
        buffer_append(out, w->contents[i].data, w->contents[i].size);
    }
    w->headers[SECTION_SYMBOLS].sh_info = w->kernel_symbol;
    w->headers[SECTION_TEXT].sh_flags |= program->barriers << CUBIN_TEXT_FLAGS_BARRIERS_SHIFT;
    w->headers[SECTION_TEXT].sh_info =
        program->registers << CUBIN_TEXT_INFO_REGISTERS_SHIFT | w->kernel_symbol;
    w->headers[SECTION_SHARED].sh_size = program->static_shared_bytes;
}

static Elf64_Phdr segment(uint32_t type, uint32_t flags, uint64_t offset, uint64_t bytes)
{
    return (Elf64_Phdr){.p_type = type,
                        .p_flags = flags,
                        .p_offset = offset,
                        .p_filesz = flags & PF_W ? 0 : bytes,
                        .p_memsz = bytes,
                        .p_align = TABLE_ALIGNMENT};
}

/* Returns how many. */
static int write_segments(const struct writer *w, struct buffer *out)
{
    const Elf64_Shdr *shared = &w->headers[SECTION_SHARED];
    const Elf64_Shdr *text = &w->headers[SECTION_TEXT];
    bool has_shared = w->section_count > SECTION_SHARED;
    uint64_t loaded = w->headers[SECTION_CONSTANTS].sh_offset;
    uint64_t table_bytes = (3 + has_shared) * sizeof(Elf64_Phdr);
    Elf64_Phdr segments[4];
    int count = 0;
    segments[count++] = segment(PT_PHDR, PF_R | PF_X, out->size, table_bytes);
    segments[count++] =
        segment(PT_LOAD, PF_R | PF_X, loaded, text->sh_offset + text->sh_size - loaded);
    if (has_shared)
        segments[count++] = segment(PT_LOAD, PF_R | PF_W, shared->sh_offset, shared->sh_size);
    segments[count++] = segment(PT_LOAD, PF_R | PF_X, out->size, table_bytes);
    buffer_append(out, segments, table_bytes);
    return count;
}

static sm86t_status write_file(struct writer *w, struct buffer *out)
{
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                     EV_CURRENT, CUBIN_ABI7_OSABI, ABI_VERSION},
                         .e_type = ET_EXEC,
                         .e_machine = CUBIN_MACHINE,
                         .e_version = TOOLKIT_VERSION,
                         .e_flags = CUBIN_ABI7_FLAGS_SM86,
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_phentsize = sizeof(Elf64_Phdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = w->section_count,
                         .e_shstrndx = SECTION_NAMES};
    buffer_append(out, NULL, sizeof header);
    write_sections(w, out);
    header.e_shoff = out->size;
    buffer_append(out, w->headers, w->section_count * sizeof *w->headers);
    header.e_phoff = out->size;
    header.e_phnum = write_segments(w, out);
    TRY(buffer_status(out));
    memcpy(out->data, &header, sizeof header);
    return SM86T_OK;
}

sm86t_status sm86_write_cubin(const struct program *program, struct buffer *out,
                              struct program_encoding *encoding)
{
    bool has_shared = program->static_shared_bytes || program->dynamic_shared_bytes;
    struct writer w = {program, has_shared ? SECTION_COUNT : SECTION_SHARED};
    sm86t_status status = write_text(&w, encoding);
    if (status == SM86T_OK) {
        buffer_append(&w.contents[SECTION_CONSTANTS], NULL,
                      CUBIN_BANK0_PARAMETERS + program->parameter_bytes);
        write_symbols(&w);
        write_attributes(&w);
        status = write_file(&w, out);
    }
    for (int i = 0; i < SECTION_COUNT; i++)
        buffer_free(&w.contents[i]);
    return status;
}
