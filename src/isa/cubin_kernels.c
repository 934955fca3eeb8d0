/* Reads what a cubin's attributes and section headers say of each kernel. */
#include "isa/cubin_reader.h"

#include "base/memory.h"

#include <string.h>

enum {
    ATTRIBUTE_HEAD_BYTES = 4,
    ATTRIBUTE_WORDS_READ = 3,
    MOST_REGISTERS = 255,
    MOST_BARRIERS = 16,
    BARRIER_COUNT_MASK = 0x7f
};

struct attribute {
    enum cubin_attribute id;
    uint16_t value;                       /* or the length of the words, in bytes */
    uint32_t words[ATTRIBUTE_WORDS_READ]; /* zeros past the end */
};

static sm86t_status next_attribute(const struct cubin_section *section, size_t *offset,
                                   struct attribute *out)
{
    if (section->size - *offset < ATTRIBUTE_HEAD_BYTES)
        return cubin_damaged("%s ends within an attribute", section->name);
    const uint8_t *head = section->bytes + *offset;
    int format = head[0];
    *out = (struct attribute){.id = head[1]};
    memcpy(&out->value, head + 2, format == CUBIN_FORMAT_BYTE ? 1 : sizeof out->value);
    *offset += ATTRIBUTE_HEAD_BYTES;
    size_t length = format == CUBIN_FORMAT_WORDS ? out->value : 0;
    if (format < CUBIN_FORMAT_NONE || format > CUBIN_FORMAT_WORDS ||
        length > section->size - *offset)
        return cubin_damaged("%s holds a malformed attribute", section->name);
    memcpy(out->words, head + ATTRIBUTE_HEAD_BYTES,
           length < sizeof out->words ? length : sizeof out->words);
    *offset += length;
    return SM86T_OK;
}

static sm86t_status add_parameter(struct cubin_kernel *kernel, size_t *capacity,
                                  const struct attribute *attribute)
{
    uint32_t ordinal = attribute->words[1] & UINT16_MAX;
    uint32_t size = attribute->id == CUBIN_ATTRIBUTE_PARAMETER
                        ? attribute->words[2] >> CUBIN_PARAMETER_SIZE_SHIFT
                        : attribute->words[2] & UINT16_MAX;
    if (!MEMORY_RESERVE(kernel->parameters, *capacity, ordinal + 1))
        return failure_out_of_memory();
    kernel->parameters[ordinal] =
        (struct cubin_parameter){attribute->words[1] >> CUBIN_PARAMETER_OFFSET_SHIFT, size};
    if (ordinal >= kernel->parameter_count)
        kernel->parameter_count = ordinal + 1;
    return SM86T_OK;
}

static sm86t_status apply_own(struct cubin_kernel *kernel, size_t *parameter_capacity,
                              const struct attribute *attribute)
{
    switch (attribute->id) {
    case CUBIN_ATTRIBUTE_PARAMETER:
    case CUBIN_ATTRIBUTE_LARGE_PARAMETER:
        return add_parameter(kernel, parameter_capacity, attribute);
    case CUBIN_ATTRIBUTE_PARAMETER_BANK:
        kernel->parameter_base = attribute->words[1] & UINT16_MAX;
        kernel->parameter_bytes = attribute->words[1] >> CUBIN_PARAMETER_OFFSET_SHIFT;
        break;
    case CUBIN_ATTRIBUTE_MAX_THREADS:
        memcpy(kernel->max_threads, attribute->words, sizeof kernel->max_threads);
        break;
    case CUBIN_ATTRIBUTE_REQUIRED_THREADS:
        memcpy(kernel->required_threads, attribute->words, sizeof kernel->required_threads);
        break;
    case CUBIN_ATTRIBUTE_BARRIER_COUNT:
        kernel->barriers = attribute->value;
        break;
    default:
        break;
    }
    return SM86T_OK;
}

/* An attribute of the whole module starts with the symbol that it is about. */
static sm86t_status apply_shared(struct cubin_kernel *kernel, const struct attribute *attribute)
{
    uint32_t value = attribute->words[1];
    if (attribute->id == CUBIN_ATTRIBUTE_REGISTER_COUNT) {
        if (kernel->registers && kernel->registers != value)
            return cubin_damaged("kernel %s declares two register counts", kernel->name);
        kernel->registers = value;
    }
    bool is_stack = attribute->id == CUBIN_ATTRIBUTE_FRAME_SIZE ||
                    attribute->id == CUBIN_ATTRIBUTE_MIN_STACK_SIZE;
    /* All ones stands for a depth that is not known. */
    if (is_stack && value != UINT32_MAX && value > kernel->local_bytes)
        kernel->local_bytes = value;
    return SM86T_OK;
}

static sm86t_status read_attributes(const struct cubin_section *section, size_t symbol,
                                    struct cubin_kernel *kernel, size_t *parameter_capacity)
{
    for (size_t offset = 0; offset < section->size;) {
        struct attribute attribute;
        TRY(next_attribute(section, &offset, &attribute));
        if (section->owner)
            TRY(apply_own(kernel, parameter_capacity, &attribute));
        else if (attribute.words[0] == symbol)
            TRY(apply_shared(kernel, &attribute));
    }
    return SM86T_OK;
}

static sm86t_status check_kernel(const struct cubin *cubin, const struct cubin_kernel *kernel)
{
    if (kernel->registers > MOST_REGISTERS || kernel->barriers > MOST_BARRIERS)
        return cubin_damaged("kernel %s declares too many registers or barriers", kernel->name);
    uint32_t bank = kernel->constant_banks[0];
    if (!bank || kernel->parameter_base < CUBIN_BANK0_PARAMETERS ||
        kernel->parameter_base + kernel->parameter_bytes > cubin->sections[bank].size)
        return cubin_damaged("the parameters of kernel %s are not in its bank", kernel->name);
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        const struct cubin_parameter *parameter = &kernel->parameters[i];
        if (parameter->size == 0 || parameter->offset + parameter->size > kernel->parameter_bytes)
            return cubin_damaged("kernel %s has no room for parameter %u", kernel->name, i);
    }
    return SM86T_OK;
}

static sm86t_status read_resources(const struct cubin_reader *reader, size_t symbol,
                                   struct cubin_kernel *kernel)
{
    size_t parameter_capacity = 0;
    for (uint32_t i = 0; i < reader->cubin->section_count; i++) {
        const struct cubin_section *section = &reader->cubin->sections[i];
        bool own = section->owner == kernel->section;
        if (section->owner && !own)
            continue;
        if (section->kind == CUBIN_CONSTANTS && (own || !kernel->constant_banks[section->bank]))
            kernel->constant_banks[section->bank] = i;
        if (section->kind == CUBIN_SHARED_DATA && own) {
            if (section->size > INT32_MAX)
                return cubin_damaged("%s is impossibly large", section->name);
            kernel->shared_bytes = section->size;
        }
        if (reader->headers[i].sh_type == CUBIN_SECTION_INFO)
            TRY(read_attributes(section, symbol, kernel, &parameter_capacity));
    }
    return SM86T_OK;
}

static sm86t_status read_kernel(const struct cubin_reader *reader, size_t index,
                                struct cubin_kernel *kernel)
{
    const struct cubin_symbol *symbol = &reader->cubin->symbols[index];
    const struct cubin_section *text = &reader->cubin->sections[symbol->section];
    const Elf64_Shdr *header = &reader->headers[symbol->section];
    if (text->kind != CUBIN_CODE || symbol->offset != 0)
        return cubin_damaged("kernel %s does not start a section of code", symbol->name);
    *kernel = (struct cubin_kernel){
        .name = symbol->name,
        .section = symbol->section,
        .code = text->bytes,
        .code_bytes = text->size,
        .registers = header->sh_info >> CUBIN_TEXT_INFO_REGISTERS_SHIFT,
        .parameter_base = CUBIN_BANK0_PARAMETERS,
    };
    TRY(read_resources(reader, index, kernel));
    /* Each ABI has its own place for the barrier count, and takes no notice of the other's. */
    if (reader->cubin->abi_version == 7)
        kernel->barriers = header->sh_flags >> CUBIN_TEXT_FLAGS_BARRIERS_SHIFT & BARRIER_COUNT_MASK;
    return check_kernel(reader->cubin, kernel);
}

sm86t_status cubin_read_kernels(const struct cubin_reader *reader)
{
    struct cubin *cubin = reader->cubin;
    size_t count = 0;
    for (size_t i = 0; i < cubin->symbol_count; i++)
        count += cubin->symbols[i].is_kernel;
    if (count > cubin->section_count)
        return cubin_damaged("it has more kernels than sections");
    cubin->kernels = MEMORY_NEW(struct cubin_kernel, count);
    if (!cubin->kernels)
        return failure_out_of_memory();
    for (size_t i = 0; i < cubin->symbol_count; i++) {
        if (cubin->symbols[i].is_kernel)
            TRY(read_kernel(reader, i, &cubin->kernels[cubin->kernel_count++]));
    }
    return SM86T_OK;
}
