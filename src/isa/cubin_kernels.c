/* Reads what a cubin's attributes and section headers say of each kernel. */
#include "isa/cubin_reader.h"

#include "base/memory.h"

#include <string.h>

enum {
    ATTRIBUTE_HEAD_BYTES = 4,
    ATTRIBUTE_WORDS_READ = 3,
    PARAMETER_ATTRIBUTE_BYTES = 16,
    MOST_REGISTERS = 255,
    MOST_BARRIERS = 16,
    BARRIER_COUNT_MASK = 0x7f
};

struct attribute {
    enum cubin_attribute id;
    uint16_t value;                       /* or the length of the words, in bytes */
    uint32_t words[ATTRIBUTE_WORDS_READ]; /* zeros past the end */
};

/* There is one for each section, so that one pass finds every kernel's resources. */
struct slot {
    struct cubin_kernel *kernel; /* whose code the section is, or NULL */
    size_t parameter_capacity;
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

static sm86t_status add_parameter(struct slot *slot, const struct cubin_section *section,
                                  const struct attribute *attribute)
{
    struct cubin_kernel *kernel = slot->kernel;
    uint32_t ordinal = attribute->words[1] & UINT16_MAX;
    uint32_t size = attribute->id == CUBIN_ATTRIBUTE_PARAMETER
                        ? attribute->words[2] >> CUBIN_PARAMETER_SIZE_SHIFT
                        : attribute->words[2] & UINT16_MAX;
    if (ordinal >= section->size / PARAMETER_ATTRIBUTE_BYTES)
        return cubin_damaged("kernel %s lacks a parameter before number %u", kernel->name, ordinal);
    if (!MEMORY_RESERVE(kernel->parameters, slot->parameter_capacity, ordinal + 1))
        return failure_out_of_memory();
    kernel->parameters[ordinal] =
        (struct cubin_parameter){attribute->words[1] >> CUBIN_PARAMETER_OFFSET_SHIFT, size};
    if (ordinal >= kernel->parameter_count)
        kernel->parameter_count = ordinal + 1;
    return SM86T_OK;
}

static sm86t_status apply_own(struct slot *slot, const struct cubin_section *section,
                              const struct attribute *attribute)
{
    struct cubin_kernel *kernel = slot->kernel;
    switch (attribute->id) {
    case CUBIN_ATTRIBUTE_PARAMETER:
    case CUBIN_ATTRIBUTE_LARGE_PARAMETER:
        return add_parameter(slot, section, attribute);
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
static sm86t_status apply_shared(const struct cubin *cubin, const struct slot *slots,
                                 const struct attribute *attribute)
{
    uint32_t symbol = attribute->words[0];
    if (symbol >= cubin->symbol_count || !cubin->symbols[symbol].is_kernel)
        return SM86T_OK;
    struct cubin_kernel *kernel = slots[cubin->symbols[symbol].section].kernel;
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

static sm86t_status read_attributes(const struct cubin *cubin, struct slot *slots,
                                    const struct cubin_section *section)
{
    for (size_t offset = 0; offset < section->size;) {
        struct attribute attribute;
        TRY(next_attribute(section, &offset, &attribute));
        TRY(section->owner ? apply_own(&slots[section->owner], section, &attribute)
                           : apply_shared(cubin, slots, &attribute));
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

/* Gives a section to its kernel, or if it holds the whole module's constants to `module_banks`. */
static sm86t_status read_resource(const struct cubin_reader *reader, struct slot *slots,
                                  uint32_t index, uint32_t *module_banks)
{
    const struct cubin_section *section = &reader->cubin->sections[index];
    struct cubin_kernel *kernel = slots[section->owner].kernel;
    if (section->owner && !kernel)
        return SM86T_OK;
    if (section->kind == CUBIN_CONSTANTS && kernel)
        kernel->constant_banks[section->bank] = index;
    else if (section->kind == CUBIN_CONSTANTS && !module_banks[section->bank])
        module_banks[section->bank] = index;
    if (section->kind == CUBIN_SHARED_DATA && kernel) {
        if (section->size > INT32_MAX)
            return cubin_damaged("%s is impossibly large", section->name);
        kernel->shared_bytes = section->size;
    }
    bool has_attributes = reader->headers[index].sh_type == CUBIN_SECTION_INFO;
    return has_attributes ? read_attributes(reader->cubin, slots, section) : SM86T_OK;
}

static sm86t_status begin_kernel(const struct cubin_reader *reader, struct slot *slots,
                                 const struct cubin_symbol *symbol)
{
    struct cubin *cubin = reader->cubin;
    const struct cubin_section *text = &cubin->sections[symbol->section];
    if (text->kind != CUBIN_CODE || symbol->offset != 0 || slots[symbol->section].kernel)
        return cubin_damaged("kernel %s does not start a section of code of its own", symbol->name);
    slots[symbol->section].kernel = &cubin->kernels[cubin->kernel_count++];
    *slots[symbol->section].kernel = (struct cubin_kernel){
        .name = symbol->name,
        .section = symbol->section,
        .code = text->bytes,
        .code_bytes = text->size,
        .registers = reader->headers[symbol->section].sh_info >> CUBIN_TEXT_INFO_REGISTERS_SHIFT,
        .parameter_base = CUBIN_BANK0_PARAMETERS,
    };
    return SM86T_OK;
}

static sm86t_status finish_kernel(const struct cubin_reader *reader, struct cubin_kernel *kernel,
                                  const uint32_t *module_banks)
{
    for (int bank = 0; bank < CUBIN_CONSTANT_BANKS; bank++) {
        if (!kernel->constant_banks[bank])
            kernel->constant_banks[bank] = module_banks[bank];
    }
    /* Each ABI has its own place for the barrier count, and takes no notice of the other's. */
    uint64_t flags = reader->headers[kernel->section].sh_flags;
    if (reader->cubin->abi_version == 7)
        kernel->barriers = flags >> CUBIN_TEXT_FLAGS_BARRIERS_SHIFT & BARRIER_COUNT_MASK;
    return check_kernel(reader->cubin, kernel);
}

static sm86t_status fill_kernels(const struct cubin_reader *reader, struct slot *slots)
{
    const struct cubin *cubin = reader->cubin;
    uint32_t module_banks[CUBIN_CONSTANT_BANKS] = {0};
    for (size_t i = 0; i < cubin->symbol_count; i++) {
        if (cubin->symbols[i].is_kernel)
            TRY(begin_kernel(reader, slots, &cubin->symbols[i]));
    }
    for (uint32_t i = 0; i < cubin->section_count; i++)
        TRY(read_resource(reader, slots, i, module_banks));
    for (size_t i = 0; i < cubin->kernel_count; i++)
        TRY(finish_kernel(reader, &cubin->kernels[i], module_banks));
    return SM86T_OK;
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
    struct slot *slots = MEMORY_NEW(struct slot, cubin->section_count);
    sm86t_status status =
        cubin->kernels && slots ? fill_kernels(reader, slots) : failure_out_of_memory();
    memory_free(slots);
    return status;
}
