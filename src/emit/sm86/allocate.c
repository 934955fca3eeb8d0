/* Gives each group of virtual units real registers.
 *
 * Every register has a set of the positions at which it is taken, and a group gets the lowest
 * aligned place that is free wherever its units are live. Wide groups go first, and the narrow ones
 * fill the gaps between them, in the bank that suits them while the budget has room. */
#include "emit/sm86/passes.h"

#include "base/numbers.h"
#include "emit/sm86/bitset.h"
#include "emit/sm86/hazard.h"
#include "emit/sm86/ports.h"

#include <stdlib.h>

enum {
    /* Far more than the machine has, so that an error can say how many a kernel needs. */
    REGISTERS_TRIED = 512,
    LONG_LIVED = 256 /* positions */
};

/* Each uses fewer registers than the one before, or packs them differently. */
static const struct policy {
    bool lingers;    /* leaves a register alone while a slow instruction may still be reading it */
    bool long_first; /* places what lives long before all else, whatever its width */
    bool minds_banks;
} policies[] = {{true, true, true}, {true, true}, {false, true, true}, {false, true}, {false}};

struct group {
    uint32_t unit;
    uint32_t rank;
    uint32_t start, end;
};

struct allocator {
    const struct mir *mir;
    struct sm86_liveness liveness;
    struct sm86_rivals rivals;
    int wanted;
    struct group *groups;
    size_t group_count;
    uint32_t *released; /* for each instruction: the position by which it has read its sources */
    uint64_t *taken;    /* word w of register r's set is at [w * REGISTERS_TRIED + r] */
    size_t words;
    const struct policy *policy;
};

static void list_groups(struct allocator *a)
{
    const struct sm86_liveness *live = &a->liveness;
    for (uint32_t unit = MIR_FIRST_VIRTUAL; unit < a->mir->unit_count;) {
        struct group group = {unit, .start = UINT32_MAX};
        for (int left = a->mir->units[unit].width; left > 0; left--, unit++) {
            for (uint32_t i = live->first_segment[unit]; i; i = live->segments[i].next) {
                group.start = min_i64(group.start, live->segments[i].start);
                group.end = max_i64(group.end, live->segments[i].end);
            }
        }
        if (group.end)
            a->groups[a->group_count++] = group;
    }
}

static void find_releases(struct allocator *a)
{
    uint32_t first = 0;
    for (size_t index = 0; index < a->mir->block_count; index++) {
        const struct mir_block *block = &a->mir->blocks[index];
        for (size_t i = 0; i < block->count; i++) {
            const struct mir_instruction *reader = &block->instructions[i];
            uint32_t until = reader->cycle + hazard_cost(reader).release +
                             sm86_write_after_read(mir_class(reader), ISA_CLASS_ALU);
            size_t later = i + 1;
            while (later < block->count && block->instructions[later].cycle < until)
                later++;
            a->released[first + i] = later > i + 1 ? 2 * (first + later) : 0;
        }
        first += block->count;
    }
}

static uint32_t end_of(const struct allocator *a, const struct sm86_segment *segment)
{
    bool ends_at_read = segment->end % 2 == 1;
    return a->policy->lingers && ends_at_read ? max_i64(segment->end, a->released[segment->end / 2])
                                              : segment->end;
}

static uint64_t *taken_word(const struct allocator *a, size_t word, int index)
{
    return &a->taken[word * REGISTERS_TRIED + index];
}

/* `index` if that register is free throughout the segment; else a later one, in steps of `step`,
 * before which none is. */
static int skip_taken(const struct allocator *a, const struct sm86_segment *segment, int index,
                      int step)
{
    uint32_t end = end_of(a, segment);
    for (size_t word = segment->start / 64; word <= (end - 1) / 64; word++) {
        uint64_t wanted = bitset_range_word(word, segment->start, end);
        int first = index;
        while (index < REGISTERS_TRIED && (*taken_word(a, word, index) & wanted))
            index += step;
        if (index != first)
            break;
    }
    return index;
}

/* `base` if the group fits there, else a higher one, in steps of `step`, below which it does not.
 */
static int try_base(const struct allocator *a, uint32_t unit, int base, int step)
{
    const struct sm86_segment *segments = a->liveness.segments;
    for (int k = 0; k < a->mir->units[unit].width; k++) {
        for (uint32_t i = a->liveness.first_segment[unit + k]; i; i = segments[i].next) {
            int next = skip_taken(a, &segments[i], base + k, step) - k;
            if (next != base)
                return next;
        }
    }
    return base;
}

static int lowest_base(const struct allocator *a, uint32_t unit, int base, int step)
{
    for (int next; (next = try_base(a, unit, base, step)) != base;)
        base = next;
    return base;
}

static int choose_base(const struct allocator *a, uint32_t unit, const uint32_t *assigned)
{
    int width = a->mir->units[unit].width;
    int base = lowest_base(a, unit, 0, width);
    if (width > 1 || !a->policy->minds_banks)
        return base;
    int bank = sm86_better_bank(&a->rivals, a->mir, unit, assigned);
    if (bank < 0 || base % PORT_BANKS == bank || base + MIR_HIDDEN_REGISTERS >= a->wanted)
        return base;
    int in_bank = lowest_base(a, unit, base + 1, PORT_BANKS);
    return in_bank + MIR_HIDDEN_REGISTERS < a->wanted ? in_bank : base;
}

static void take_range(struct allocator *a, int index, uint32_t start, uint32_t end)
{
    for (size_t word = start / 64; word <= (end - 1) / 64; word++)
        *taken_word(a, word, index) |= bitset_range_word(word, start, end);
}

static void take(struct allocator *a, uint32_t unit, int index)
{
    const struct sm86_segment *segments = a->liveness.segments;
    for (uint32_t i = a->liveness.first_segment[unit]; i; i = segments[i].next)
        take_range(a, index, segments[i].start, end_of(a, &segments[i]));
}

static int compare_groups(const void *one, const void *other)
{
    const struct group *x = one;
    const struct group *y = other;
    if (x->rank != y->rank)
        return x->rank > y->rank ? -1 : 1;
    if (x->start != y->start)
        return x->start < y->start ? -1 : 1;
    return x->unit < y->unit ? -1 : 1;
}

/* Returns the count to declare. */
static int assign(struct allocator *a, uint32_t *assigned)
{
    for (struct group *group = a->groups; group < a->groups + a->group_count; group++) {
        bool early = a->policy->long_first && group->end - group->start >= LONG_LIVED;
        group->rank = a->mir->units[group->unit].width + early * MIR_MOST_WORDS;
    }
    qsort(a->groups, a->group_count, sizeof *a->groups, compare_groups);
    memset(a->taken, 0, REGISTERS_TRIED * a->words * sizeof *a->taken);
    memset(assigned, 0, a->mir->unit_count * sizeof *assigned);
    int used = MIR_STACK_POINTER - MIR_R0 + 1;
    take_range(a, used - 1, 0, a->liveness.positions);
    for (const struct group *group = a->groups; group < a->groups + a->group_count; group++) {
        int width = a->mir->units[group->unit].width;
        int base = choose_base(a, group->unit, assigned);
        if (base >= REGISTERS_TRIED)
            return REGISTERS_TRIED;
        for (int k = 0; k < width; k++) {
            take(a, group->unit + k, base + k);
            assigned[group->unit + k] = MIR_R0 + base + k;
        }
        used = max_i64(used, base + width);
    }
    return used + MIR_HIDDEN_REGISTERS;
}

sm86t_status sm86_allocate_registers(struct mir *mir, int wanted, int most, int *registers)
{
    struct scratch scratch = {0};
    size_t count = mir_instruction_count(mir);
    struct allocator a = {mir, .wanted = wanted, .words = BITSET_WORDS(2 * count)};
    a.groups = SCRATCH_NEW(&scratch, struct group, mir->unit_count);
    a.released = SCRATCH_NEW(&scratch, uint32_t, count);
    a.taken = SCRATCH_NEW(&scratch, uint64_t, REGISTERS_TRIED * a.words);
    uint32_t *trial = SCRATCH_NEW(&scratch, uint32_t, mir->unit_count);
    uint32_t *best = SCRATCH_NEW(&scratch, uint32_t, mir->unit_count);
    bool ok = sm86_find_live_ranges(&a.liveness, mir, &scratch) &&
              sm86_find_rivals(&a.rivals, mir, &scratch);
    if (ok) {
        list_groups(&a);
        find_releases(&a);
        *registers = INT32_MAX;
        for (a.policy = policies; a.policy < policies + COUNT_OF(policies) && *registers > wanted;
             a.policy++) {
            int needed = assign(&a, trial);
            if (needed < *registers)
                memcpy(best, trial, mir->unit_count * sizeof *best);
            *registers = min_i64(*registers, needed);
        }
        if (*registers <= most)
            mir_rename(mir, best);
    }
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}
