/* Reuse flags. A flagged source stays in a cache, which has a place for each operand position and
 * bank, until the next read at that place. Nothing is known to update the cache when the register
 * is written, so that read must not be of the same register with a newer value. */
#include "emu/machine/flow.h"

#include "isa/form.h"

enum {
    BANKS = 2
};

/* The source that an instruction reads at the place of this flag and register, or NULL. */
static const struct isa_operand *read_at_place(const struct isa_instruction *instruction,
                                               unsigned flag, int kept)
{
    for (int slot = ISA_SLOT_A; slot < ISA_SLOT_A + SOURCES; slot++) {
        const struct isa_operand *source = &instruction->operands[slot];
        if (source->kind == ISA_KIND_REGISTER && source->index != ISA_RZ &&
            source->index % BANKS == kept % BANKS &&
            isa_reuse_bit_of(instruction->opcode, slot) == flag)
            return source;
    }
    return NULL;
}

static bool overwrites(const struct kernel *kernel, size_t index, const struct isa_operand *kept)
{
    const struct isa_access read = {ISA_KIND_REGISTER, kept->index, kept->count};
    const struct access_list *accesses = &kernel->accesses[index];
    for (int i = 0; i < accesses->count; i++)
        if (accesses->items[i].written && accesses_overlap(&accesses->items[i], &read) >= 0)
            return !op_never_runs(&kernel->ops[index]);
    return false;
}

/* It follows straight code only, since ptxas keeps nothing across a change of flow. */
static void check_kept(struct kernel *kernel, size_t origin, const struct isa_operand *kept,
                       unsigned flag)
{
    bool is_stale = overwrites(kernel, origin, kept);
    for (size_t index = origin + 1; index < kernel->count; index++) {
        const struct isa_instruction *instruction = &kernel->instructions[index];
        const struct isa_operand *source = read_at_place(instruction, flag, kept->index);
        if (source && is_stale && source->index == kept->index)
            kernel_flag(kernel, index, CUDA_ERROR_LAUNCH_FAILED,
                        "the reuse cache is stale: %s has been overwritten since it was kept by %s",
                        register_name(ISA_KIND_REGISTER, kept->index).text,
                        kernel_quote(kernel, origin).text);
        if (source || isa_class_of(instruction) == ISA_CLASS_CONTROL)
            return;
        is_stale |= overwrites(kernel, index, kept);
    }
}

void kernel_check_reuse(struct kernel *kernel)
{
    for (size_t index = 0; index < kernel->count && kernel_wants_flaws(kernel); index++) {
        const struct isa_instruction *instruction = &kernel->instructions[index];
        for (int slot = ISA_SLOT_A; instruction->control.reuse && slot < ISA_SLOT_A + SOURCES;
             slot++) {
            const struct isa_operand *source = &instruction->operands[slot];
            unsigned flag =
                isa_reuse_bit_of(instruction->opcode, slot) & instruction->control.reuse;
            if (flag && source->kind == ISA_KIND_REGISTER && source->index != ISA_RZ)
                check_kept(kernel, index, source, flag);
        }
    }
}
