/* Making a kernel from its code, and checking it against what its cubin declares. */
#include "emu/machine/kernel.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "emu/machine/flow.h"
#include "emu/units/unit.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    RESERVED_REGISTERS = 2 /* the hardware takes these from the declared count */
};

struct phrase kernel_quote(const struct kernel *kernel, size_t index)
{
    struct phrase phrase;
    char text[ISA_TEXT_BYTES] = "the end of the code";
    size_t address = index * ISA_INSTRUCTION_BYTES;
    if (index < kernel->count)
        isa_format(&kernel->instructions[index], address, 0, text);
    snprintf(phrase.text, sizeof phrase.text, "0x%04zx `%s`", address, text);
    return phrase;
}

struct phrase register_name(int kind, int index)
{
    static const char *const prefixes[] = {[ISA_KIND_REGISTER] = "R",
                                           [ISA_KIND_UNIFORM] = "UR",
                                           [ISA_KIND_PREDICATE] = "P",
                                           [ISA_KIND_UNIFORM_PREDICATE] = "UP",
                                           [ISA_KIND_CONVERGENCE_BARRIER] = "B"};
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s%d", prefixes[kind], index);
    return phrase;
}

void kernel_flag(struct kernel *kernel, size_t index, CUresult code, const char *format, ...)
{
    if (!kernel_wants_flaws(kernel))
        return;
    char cause[FAULT_MESSAGE_BYTES / 2];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    if (kernel->source->on_flaw)
        kernel->source->on_flaw(kernel->source->flaw_context, index, cause);
    kernel->flaw.code = code;
    snprintf(kernel->flaw.message, sizeof kernel->flaw.message, "kernel %.128s, at %s: %s",
             kernel->source->header->name, kernel_quote(kernel, index).text, cause);
}

struct region kernel_bank(const struct kernel *kernel, unsigned bank)
{
    if (bank == 0)
        return (struct region){.size = kernel->bank0_bytes, .storage = kernel->bank0};
    return bank < CUBIN_CONSTANT_BANKS ? kernel->source->banks[bank] : (struct region){0};
}

static void decode(struct kernel *kernel)
{
    for (size_t i = 0; i < kernel->count && kernel_wants_flaws(kernel); i++) {
        struct isa_word word;
        memcpy(&word, kernel->source->code + i * sizeof word, sizeof word);
        if (isa_decode(word, &kernel->instructions[i]) != SM86T_OK) {
            kernel->flaw.code = CUDA_ERROR_ILLEGAL_INSTRUCTION;
            snprintf(kernel->flaw.message, sizeof kernel->flaw.message,
                     "kernel %.128s, at 0x%04zx `0x%016" PRIx64 "%016" PRIx64
                     "`: unknown opcode or modifier bits: %.512s",
                     kernel->source->header->name, i * sizeof word, word.high, word.low,
                     sm86t_last_error());
            if (kernel->source->on_flaw)
                kernel->source->on_flaw(kernel->source->flaw_context, i, sm86t_last_error());
            continue;
        }
        struct access_list *list = &kernel->accesses[i];
        list->count = isa_list_accesses(&kernel->instructions[i], list->items);
    }
}

static void check_register(struct kernel *kernel, size_t index, const struct isa_access *access)
{
    uint32_t end = access->first + access->count, declared = kernel->source->header->registers;
    uint32_t *rows = access->kind == ISA_KIND_REGISTER              ? &kernel->register_rows
                     : access->kind == ISA_KIND_UNIFORM             ? &kernel->uniform_rows
                     : access->kind == ISA_KIND_CONVERGENCE_BARRIER ? &kernel->convergence_rows
                                                                    : NULL;
    if (rows && end > *rows)
        *rows = end;
    if (access->kind == ISA_KIND_REGISTER && end + RESERVED_REGISTERS > declared)
        kernel_flag(
            kernel, index, CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "R%u is beyond the declared register count of %u, of which the hardware takes %d",
            end - 1, declared, RESERVED_REGISTERS);
    if (access->kind == ISA_KIND_UNIFORM && end > ISA_URZ)
        kernel_flag(kernel, index, CUDA_ERROR_ILLEGAL_INSTRUCTION, "UR%u does not exist", end - 1);
}

static void check_resources(struct kernel *kernel, size_t index)
{
    const struct isa_instruction *instruction = &kernel->instructions[index];
    for (int i = 0; i < kernel->accesses[index].count; i++)
        check_register(kernel, index, &kernel->accesses[index].items[i]);
    uint32_t barriers = kernel->source->header->barriers;
    if (instruction->opcode == ISA_BAR && instruction->a.kind == ISA_KIND_IMMEDIATE &&
        instruction->a.value >= barriers)
        kernel_flag(kernel, index, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                    "barrier %d is undeclared: the cubin declares %u", (int)instruction->a.value,
                    barriers);
}

static bool is_sound(const struct kernel *kernel)
{
    return kernel->flaw.code == CUDA_SUCCESS;
}

static bool prepare(struct kernel *kernel)
{
    const struct cubin_kernel *header = kernel->source->header;
    kernel->count = header->code_bytes / ISA_INSTRUCTION_BYTES;
    kernel->bank0_bytes =
        round_up(max_i64(header->parameter_base, CUBIN_BANK0_PARAMETERS) + header->parameter_bytes,
                 WORD_BYTES);
    kernel->bank0 = memory_allocate(kernel->bank0_bytes, 1);
    kernel->instructions = MEMORY_NEW(struct isa_instruction, kernel->count);
    kernel->accesses = MEMORY_NEW(struct access_list, kernel->count + 1);
    if (!kernel->bank0 || !kernel->instructions || !kernel->accesses)
        return false;
    decode(kernel);
    for (size_t i = 0; i < kernel->count && kernel_wants_flaws(kernel); i++)
        check_resources(kernel, i);
    if (is_sound(kernel) && !kernel_predecode(kernel))
        return false;
    if (is_sound(kernel))
        kernel_check_reuse(kernel);
    return !is_sound(kernel) || (kernel_check_stalls(kernel) && flow_find_unused_words(kernel));
}

struct kernel *kernel_create(const struct kernel_source *source, bool portable)
{
    struct kernel *kernel = MEMORY_NEW(struct kernel, 1);
    if (!kernel)
        return NULL;
    kernel->source = source;
    kernel->units = units_for_this_host(portable);
    if (prepare(kernel))
        return kernel;
    kernel_free(kernel);
    return NULL;
}

void kernel_free(struct kernel *kernel)
{
    if (!kernel)
        return;
    memory_free(kernel->instructions);
    memory_free(kernel->accesses);
    memory_free(kernel->ops);
    memory_free(kernel->constants);
    memory_free(kernel->constant_rows);
    memory_free(kernel->bank0);
    memory_free(kernel);
}
