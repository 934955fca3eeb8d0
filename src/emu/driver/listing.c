/* A cubin as text, with what the checks at load find in it. */
#include "base/buffer.h"
#include "base/memory.h"
#include "emu/driver/driver.h"
#include "isa/isa.h"

#include <stdio.h>
#include <string.h>

/* Each instruction's are a list. A link is a place in `list` plus one, and zero ends it. */
struct finding {
    size_t next;
    char cause[FAULT_MESSAGE_BYTES];
};

struct findings {
    size_t *first; /* of each instruction */
    struct finding *list;
    size_t count, capacity;
    bool is_short_of_memory;
};

/* Two paths, or two operands, may lead to the same one. */
static void note(void *context, size_t index, const char *cause)
{
    struct findings *findings = context;
    if (!MEMORY_RESERVE(findings->list, findings->capacity, findings->count + 1)) {
        findings->is_short_of_memory = true;
        return;
    }
    size_t *link = &findings->first[index];
    for (; *link; link = &findings->list[*link - 1].next) {
        if (strcmp(findings->list[*link - 1].cause, cause) == 0)
            return;
    }
    struct finding *added = &findings->list[findings->count++];
    snprintf(added->cause, sizeof added->cause, "%s", cause);
    *link = findings->count;
}

static void print_instruction(struct buffer *out, const uint8_t *code, size_t index)
{
    struct isa_word word;
    struct isa_instruction instruction;
    char text[ISA_TEXT_BYTES];
    size_t address = index * ISA_INSTRUCTION_BYTES;
    memcpy(&word, code + address, sizeof word);
    if (isa_decode(word, &instruction) == SM86T_OK)
        isa_format(&instruction, address, ISA_FORMAT_CONTROL, text);
    else
        isa_format_unknown(word, text);
    buffer_printf(out, "%04zx  %s\n", address, text);
}

static void print_code(struct buffer *out, const uint8_t *code, size_t bytes,
                       const struct findings *findings)
{
    for (size_t index = 0; index < bytes / ISA_INSTRUCTION_BYTES; index++) {
        print_instruction(out, code, index);
        size_t link = findings->count ? findings->first[index] : 0;
        for (; link; link = findings->list[link - 1].next)
            buffer_printf(out, "      ^ hazard: %s\n", findings->list[link - 1].cause);
    }
    buffer_printf(out, "\n");
}

/* Gives how many hazards it has. */
static size_t print_kernel(struct buffer *out, struct kernel_source source)
{
    const struct cubin_kernel *header = source.header;
    struct findings findings = {MEMORY_NEW(size_t, header->code_bytes / ISA_INSTRUCTION_BYTES + 1)};
    source.on_flaw = note;
    source.flaw_context = &findings;
    struct kernel *kernel = findings.first ? kernel_create(&source, true) : NULL;
    out->out_of_memory |= !kernel || findings.is_short_of_memory;
    kernel_free(kernel);

    buffer_printf(out,
                  "kernel %s\n  registers %u, barriers %u, shared bytes %u, stack bytes %u, "
                  "parameter bytes %u\n",
                  header->name, header->registers, header->barriers, header->shared_bytes,
                  header->local_bytes, header->parameter_bytes);
    print_code(out, source.code, header->code_bytes, &findings);
    memory_free(findings.list);
    memory_free(findings.first);
    return findings.count;
}

static size_t print_module(struct buffer *out, CUmodule module)
{
    const struct cubin *cubin = &module->cubin;
    bool *is_listed = MEMORY_NEW(bool, cubin->section_count);
    size_t hazards = 0;
    out->out_of_memory |= !is_listed;
    for (size_t i = 0; is_listed && i < cubin->kernel_count; i++) {
        hazards += print_kernel(out, module->functions[i].source);
        is_listed[cubin->kernels[i].section] = true;
    }
    for (size_t index = 0; is_listed && index < cubin->section_count; index++) {
        const struct cubin_section *section = &cubin->sections[index];
        if (section->kind == CUBIN_CODE && !is_listed[index]) {
            buffer_printf(out, "section %s\n", section->name);
            print_code(out, section->bytes, section->size, &(struct findings){0});
        }
    }
    memory_free(is_listed);
    buffer_printf(out, "sm_%u: %zu kernel%s, %zu hazard%s\n", cubin->sm, cubin->kernel_count,
                  cubin->kernel_count == 1 ? "" : "s", hazards, hazards == 1 ? "" : "s");
    return hazards;
}

/* No other thread has the module, so it is read without the driver's lock. */
static CUresult list_file(const char *path, sm86emu_reader *reader, void *context)
{
    CUmodule module;
    TRY_DRIVER(cuModuleLoad(&module, path));
    struct buffer text = {0};
    size_t hazards = print_module(&text, module);
    CUresult result = text.out_of_memory ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS)
        reader(context, text.data, hazards);
    buffer_free(&text);
    cuModuleUnload(module);
    return result;
}

int sm86emu_disassemble(const char *path, sm86emu_reader *reader, void *context)
{
    CUcontext primary;
    if (!reader)
        return CUDA_ERROR_INVALID_VALUE;
    TRY_DRIVER(cuInit(0));
    TRY_DRIVER(cuDevicePrimaryCtxRetain(&primary, 0));
    CUresult result = cuCtxPushCurrent_v2(primary);
    if (result == CUDA_SUCCESS) {
        result = list_file(path, reader, context);
        cuCtxPopCurrent_v2(&primary);
    }
    cuDevicePrimaryCtxRelease_v2(0);
    return result;
}
