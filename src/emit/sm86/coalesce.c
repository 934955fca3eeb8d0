/* Removes copies by giving both ends the same unit. The narrower group moves into the wider one,
 * if it stays aligned and no two units that would merge ever hold different values. Copies in the
 * deepest loops go first. */
#include "emit/sm86/passes.h"

struct coalescer {
    const struct mir *mir;
    struct sm86_liveness liveness;
    uint32_t *merged_into; /* or 0 */
};

static uint32_t representative(struct coalescer *c, uint32_t unit)
{
    uint32_t root = unit;
    while (c->merged_into[root])
        root = c->merged_into[root];
    while (unit != root) {
        uint32_t next = c->merged_into[unit];
        c->merged_into[unit] = root;
        unit = next;
    }
    return root;
}

static bool interfere(const struct sm86_liveness *liveness, uint32_t one, uint32_t other)
{
    uint32_t i = liveness->first_segment[one];
    uint32_t j = liveness->first_segment[other];
    while (i && j) {
        const struct sm86_segment *x = &liveness->segments[i];
        const struct sm86_segment *y = &liveness->segments[j];
        if (x->start < y->end && y->start < x->end && x->value != y->value)
            return true;
        if (x->end <= y->end)
            i = x->next;
        else
            j = y->next;
    }
    return false;
}

static void merge_segments(struct sm86_liveness *liveness, uint32_t into, uint32_t from)
{
    uint32_t *link = &liveness->first_segment[into];
    uint32_t other = liveness->first_segment[from];
    while (other) {
        if (!*link || liveness->segments[other].start < liveness->segments[*link].start) {
            uint32_t displaced = *link;
            *link = other;
            other = displaced;
        }
        link = &liveness->segments[*link].next;
    }
}

static void try_to_merge(struct coalescer *c, uint32_t one, uint32_t other)
{
    const struct mir_unit *units = c->mir->units;
    uint32_t wide = units[one].width >= units[other].width ? one : other;
    uint32_t narrow = wide == one ? other : one;
    int width = units[narrow].width;
    if (wide == narrow || units[wide].place % width != units[narrow].place)
        return;
    uint32_t into = wide - units[narrow].place;
    uint32_t from = narrow - units[narrow].place;
    for (int i = 0; i < width; i++)
        if (interfere(&c->liveness, into + i, from + i))
            return;
    for (int i = 0; i < width; i++) {
        merge_segments(&c->liveness, into + i, from + i);
        c->merged_into[from + i] = into + i;
    }
}

static void coalesce_block(struct coalescer *c, const struct mir_block *block)
{
    for (size_t i = 0; i < block->count; i++) {
        uint32_t source = mir_copy_source(&block->instructions[i]);
        if (source)
            try_to_merge(c, representative(c, source),
                         representative(c, mir_copy_target(&block->instructions[i])));
    }
}

sm86t_status sm86_coalesce(struct mir *mir)
{
    struct scratch scratch = {0};
    struct coalescer c = {mir, .merged_into = SCRATCH_NEW(&scratch, uint32_t, mir->unit_count)};
    bool ok = sm86_find_live_ranges(&c.liveness, mir, &scratch);
    if (ok) {
        for (uint32_t depth = IR_MOST_DEPTH; depth-- > 0;)
            for (size_t block = 0; block < mir->block_count; block++)
                if (mir->blocks[block].loop_depth == depth)
                    coalesce_block(&c, &mir->blocks[block]);
        for (size_t unit = MIR_FIRST_VIRTUAL; unit < mir->unit_count; unit++)
            representative(&c, unit);
        mir_rename(mir, c.merged_into);
    }
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}
