/* Sets the flags that keep a source in the reuse cache for the next instruction. */
#include "emit/sm86/passes.h"

#include "emit/sm86/latency.h"
#include "emit/sm86/ports.h"
#include "isa/form.h"

/* Another warp would empty the cache, so the flag is set only where the warp does not yield. The
 * tensor cores' stall is the one that is worth sitting out, as ptxas does. */
static bool stays_on_warp(const struct mir_instruction *instruction)
{
    int longest = instruction->opcode == ISA_HMMA ? SM86_TENSOR_DISTANCE : SM86_LONGEST_STALL_KEPT;
    return instruction->control.stall <= longest;
}

static void keep_sources(struct mir_instruction *first, const struct mir_instruction *second)
{
    for (int slot = ISA_SLOT_A; slot <= ISA_SLOT_C; slot++) {
        if (!port_can_keep(first, second, slot))
            continue;
        unsigned bit = isa_reuse_bit_of(first->opcode, slot);
        if (bit == isa_reuse_bit_of(second->opcode, slot))
            first->control.reuse |= bit;
    }
}

void sm86_set_reuse(struct mir *mir)
{
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++)
        for (size_t i = 1; i < block->count; i++)
            if (stays_on_warp(&block->instructions[i - 1]))
                keep_sources(&block->instructions[i - 1], &block->instructions[i]);
}
