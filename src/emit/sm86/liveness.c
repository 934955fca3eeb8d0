/* Where each virtual unit holds a value that will be read. */
#include "emit/sm86/passes.h"

#include "emit/sm86/bitset.h"

#include <string.h>

/* Notes what a block reads before writing it, and what it writes. */
static void summarise(const struct mir_block *block, uint64_t *exposed, uint64_t *written)
{
    for (size_t i = 0; i < block->count; i++) {
        struct mir_accesses accesses;
        mir_list_flow(&block->instructions[i], &accesses);
        for (int k = 0; k < accesses.count; k++) {
            uint32_t unit = accesses.list[k].unit;
            if (accesses.list[k].written)
                bitset_add(written, unit);
            else if (unit >= MIR_FIRST_VIRTUAL && !bitset_has(written, unit))
                bitset_add(exposed, unit);
        }
    }
}

bool sm86_find_live_sets(struct sm86_liveness *out, const struct mir *mir, struct scratch *scratch)
{
    size_t words = BITSET_WORDS(mir->unit_count);
    *out = (struct sm86_liveness){words, SCRATCH_NEW(scratch, uint64_t, words * mir->block_count)};
    uint64_t *live_in = SCRATCH_NEW(scratch, uint64_t, words * mir->block_count);
    uint64_t *written = SCRATCH_NEW(scratch, uint64_t, words * mir->block_count);
    if (scratch->failed)
        return false;
    for (size_t block = 0; block < mir->block_count; block++)
        summarise(&mir->blocks[block], live_in + block * words, written + block * words);
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t block = mir->block_count; block-- > 0;) {
            size_t at = block * words;
            uint32_t successors[2];
            for (int i = mir_successors(mir, block, successors); i-- > 0;)
                changed |= bitset_unite(out->live_out + at, live_in + successors[i] * words, words);
            for (size_t i = at; i < at + words; i++)
                live_in[i] |= out->live_out[i] & ~written[i];
        }
    }
    return true;
}

struct range_finder {
    struct sm86_liveness *out;
    const struct mir *mir;
    uint32_t segment_count;
    uint32_t *values; /* for each unit: the unit that first computed what it holds in the end */
    uint64_t *live;
};

/* Before coalescing a unit has one lasting value, so one walk in order traces every copy. Returns
 * a bound on the segments that start inside blocks. */
static size_t trace_values(const struct mir *mir, uint32_t *values)
{
    size_t writes = 0;
    for (size_t unit = 0; unit < mir->unit_count; unit++)
        values[unit] = unit;
    for (size_t block = 0; block < mir->block_count; block++) {
        for (size_t i = 0; i < mir->blocks[block].count; i++) {
            const struct mir_instruction *instruction = &mir->blocks[block].instructions[i];
            uint32_t source = mir_copy_source(instruction);
            for (int slot = ISA_SLOT_D; slot < ISA_SLOT_A; slot++) {
                const struct mir_operand *result = &instruction->operands[slot];
                for (uint32_t unit = result->unit; unit < result->unit + result->count; unit++)
                    values[unit] = source && !mir->units[unit].is_phi ? values[source] : unit;
                writes += result->count;
            }
        }
    }
    return writes;
}

/* Starts as if live from the top of the block, until a write is met. */
static void open_segment(struct range_finder *f, uint32_t unit, uint32_t block_start, uint32_t end)
{
    uint32_t index = ++f->segment_count;
    f->out->segments[index] =
        (struct sm86_segment){block_start, end, f->values[unit], f->out->first_segment[unit]};
    f->out->first_segment[unit] = index;
    bitset_add(f->live, unit);
}

/* What one path computes for a phi is not the phi's own value, which may still be live. */
static uint32_t value_written(const struct range_finder *f, uint32_t unit, uint32_t source,
                              uint32_t position)
{
    if (source)
        return f->values[source];
    return f->mir->units[unit].is_phi ? f->mir->unit_count + position : f->values[unit];
}

static void step_back(struct range_finder *f, const struct mir_instruction *instruction,
                      uint32_t block_start, uint32_t position)
{
    struct mir_accesses accesses;
    mir_list_flow(instruction, &accesses);
    uint32_t source = mir_copy_source(instruction);
    for (int k = accesses.count; k-- > 0;) {
        struct mir_access access = accesses.list[k];
        if (access.unit < MIR_FIRST_VIRTUAL)
            continue;
        if (!bitset_has(f->live, access.unit))
            open_segment(f, access.unit, block_start, position + access.written + 1);
        if (access.written) {
            struct sm86_segment *segment = &f->out->segments[f->out->first_segment[access.unit]];
            segment->start = position + 1;
            segment->value = value_written(f, access.unit, source, position);
            bitset_remove(f->live, access.unit);
        }
    }
}

static size_t count_members(const uint64_t *set, size_t words)
{
    size_t count = 0;
    for (size_t i = 0; i < words; i++)
        count += set[i] ? __builtin_popcountll(set[i]) : 0;
    return count;
}

bool sm86_find_live_ranges(struct sm86_liveness *out, const struct mir *mir,
                           struct scratch *scratch)
{
    struct range_finder f = {out, mir, .values = SCRATCH_NEW(scratch, uint32_t, mir->unit_count)};
    if (!sm86_find_live_sets(out, mir, scratch))
        return false;
    /* A segment starts at a write or at the top of a block, which has at most two ways out. */
    size_t words = out->words;
    size_t most =
        trace_values(mir, f.values) + 2 * count_members(out->live_out, words * mir->block_count);
    out->segments = SCRATCH_NEW(scratch, struct sm86_segment, most + mir->unit_count);
    out->first_segment = SCRATCH_NEW(scratch, uint32_t, mir->unit_count);
    f.live = SCRATCH_NEW(scratch, uint64_t, words);
    if (scratch->failed)
        return false;
    uint32_t end = out->positions = 2 * mir_instruction_count(mir);
    for (size_t index = mir->block_count; index-- > 0;) {
        const struct mir_block *block = &mir->blocks[index];
        const uint64_t *live_out = out->live_out + index * words;
        uint32_t start = end - 2 * block->count;
        memset(f.live, 0, words * sizeof *f.live);
        for (size_t unit = 0;
             start < end && (unit = bitset_next(live_out, words, unit + 1)) != SIZE_MAX;)
            open_segment(&f, unit, start, end);
        for (size_t i = block->count; i-- > 0;)
            step_back(&f, &block->instructions[i], start, start + 2 * i);
        end = start;
    }
    return true;
}

sm86t_status sm86_measure_pressure(const struct mir *mir, int *pressure)
{
    struct scratch scratch = {0};
    struct sm86_liveness liveness;
    int *changes = SCRATCH_NEW(&scratch, int, 2 * mir_instruction_count(mir) + 1);
    bool ok = sm86_find_live_ranges(&liveness, mir, &scratch);
    for (size_t unit = MIR_FIRST_VIRTUAL; ok && unit < mir->unit_count; unit++) {
        for (uint32_t i = liveness.first_segment[unit]; i; i = liveness.segments[i].next) {
            changes[liveness.segments[i].start]++;
            changes[liveness.segments[i].end]--;
        }
    }
    int live = *pressure = 0;
    for (uint32_t position = 0; ok && position < liveness.positions; position++) {
        live += changes[position];
        *pressure = live > *pressure ? live : *pressure;
    }
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}
