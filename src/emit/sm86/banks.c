/* Which bank each register would best lie in, so that an instruction's sources arrive together. */
#include "emit/sm86/passes.h"

#include "base/numbers.h"
#include "emit/sm86/ports.h"

enum {
    SOURCES = 3,
    LOOP_WEIGHT_BITS = 3, /* a loop is taken to run 8 times */
    DEEPEST_WEIGHED = 4
};

/* The units that an instruction must read from the banks. */
static int list_reads(const struct mir_instruction *before,
                      const struct mir_instruction *instruction, uint32_t units[SOURCES])
{
    int count = 0;
    for (int slot = ISA_SLOT_A; slot <= ISA_SLOT_C; slot++) {
        const struct mir_operand *source = &instruction->operands[slot];
        if (source->kind == ISA_KIND_REGISTER && source->unit &&
            !(before && port_can_keep(before, instruction, slot)))
            units[count++] = source->unit;
    }
    return count;
}

/* The FP32 pipe takes an instruction in every cycle, and so minds any two sources in one bank. The
 * others take two cycles, and mind only three. */
static bool minds_banks(const struct mir_instruction *instruction, int reads)
{
    enum isa_class class = mir_class(instruction);
    bool is_fp32 = class == ISA_CLASS_FMA && instruction->opcode != ISA_IMAD;
    return is_fp32 || (reads == SOURCES && (class == ISA_CLASS_ALU || class == ISA_CLASS_FMA));
}

static void add_block(struct sm86_rivals *rivals, uint32_t *count, const struct mir_block *block)
{
    uint32_t weight = 1U << LOOP_WEIGHT_BITS * min_i64(block->loop_depth, DEEPEST_WEIGHED);
    for (size_t i = 0; i < block->count; i++) {
        const struct mir_instruction *instruction = &block->instructions[i];
        uint32_t units[SOURCES];
        int reads = list_reads(i > 0 ? instruction - 1 : NULL, instruction, units);
        if (!minds_banks(instruction, reads))
            continue;
        for (int one = 0; one < reads; one++) {
            for (int other = 0; other < reads; other++) {
                if (units[one] == units[other])
                    continue;
                uint32_t *first = &rivals->first[units[one]];
                rivals->list[++*count] = (struct sm86_rival){units[other], weight, *first};
                *first = *count;
            }
        }
    }
}

bool sm86_find_rivals(struct sm86_rivals *out, const struct mir *mir, struct scratch *scratch)
{
    size_t most = mir_instruction_count(mir) * SOURCES * (SOURCES - 1);
    out->list = SCRATCH_NEW(scratch, struct sm86_rival, most + 1);
    out->first = SCRATCH_NEW(scratch, uint32_t, mir->unit_count);
    uint32_t count = 0;
    for (size_t block = 0; !scratch->failed && block < mir->block_count; block++)
        add_block(out, &count, &mir->blocks[block]);
    return !scratch->failed;
}

/* A member of a wider group has its bank before it has its register, since groups are aligned. */
int sm86_better_bank(const struct sm86_rivals *rivals, const struct mir *mir, uint32_t unit,
                     const uint32_t *assigned)
{
    uint64_t weights[PORT_BANKS] = {0};
    for (uint32_t i = rivals->first[unit]; i; i = rivals->list[i].next) {
        const struct sm86_rival *rival = &rivals->list[i];
        if (mir->units[rival->unit].width > 1)
            weights[mir->units[rival->unit].place % PORT_BANKS] += rival->weight;
        else if (assigned[rival->unit])
            weights[(assigned[rival->unit] - MIR_R0) % PORT_BANKS] += rival->weight;
    }
    return weights[0] == weights[1] ? -1 : weights[0] > weights[1];
}
