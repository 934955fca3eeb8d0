/* Wait masks, found by following on every path which registers each scoreboard barrier still
 * protects. Predicates and the descriptor need none: they are never written late, and are read at
 * issue. */
#include "emit/sm86/passes.h"

#include "emit/sm86/bitset.h"

#include <string.h>

enum {
    WORDS = BITSET_WORDS(MIR_P0)
};

/* For each barrier, the registers that may not be touched, then those that may not be written. */
struct pending {
    uint64_t sets[ISA_SCOREBOARD_BARRIERS][2][WORDS];
};

enum {
    UNTOUCHABLE,
    UNWRITABLE
};

static bool must_wait(const struct pending *pending, int barrier,
                      const struct mir_instruction *instruction,
                      const struct mir_accesses *accesses)
{
    if (instruction->drains & 1 << barrier)
        return bitset_next(pending->sets[barrier][UNWRITABLE], WORDS, 0) != SIZE_MAX;
    for (int i = 0; i < accesses->count; i++) {
        struct mir_access access = accesses->list[i];
        if (mir_is_real_register(access.unit) &&
            bitset_has(pending->sets[barrier][access.written], access.unit))
            return true;
    }
    return false;
}

static void wait_and_raise(struct pending *pending, struct mir_instruction *instruction)
{
    struct isa_control *control = &instruction->control;
    struct mir_accesses accesses;
    mir_list_accesses(instruction, &accesses);
    control->wait_mask = 0;
    for (int barrier = 0; barrier < ISA_SCOREBOARD_BARRIERS; barrier++) {
        if (must_wait(pending, barrier, instruction, &accesses)) {
            control->wait_mask |= 1 << barrier;
            memset(pending->sets[barrier], 0, sizeof pending->sets[barrier]);
        }
    }
    for (int i = 0; i < accesses.count; i++) {
        struct mir_access access = accesses.list[i];
        bool own_barrier = !access.written && control->read_barrier != ISA_NO_BARRIER;
        int barrier = own_barrier ? control->read_barrier : control->write_barrier;
        if (barrier == ISA_NO_BARRIER || !mir_is_real_register(access.unit))
            continue;
        bitset_add(pending->sets[barrier][UNWRITABLE], access.unit);
        if (access.written)
            bitset_add(pending->sets[barrier][UNTOUCHABLE], access.unit);
    }
}

/* What is pending at a block's start only grows, so this ends. */
static void find_waits(struct mir *mir, struct pending *at_start)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t block = 0; block < mir->block_count; block++) {
            struct pending pending = at_start[block];
            for (size_t i = 0; i < mir->blocks[block].count; i++)
                wait_and_raise(&pending, &mir->blocks[block].instructions[i]);
            uint32_t successors[2];
            for (int i = mir_successors(mir, block, successors); i-- > 0;) {
                bool grew = bitset_unite((uint64_t *)&at_start[successors[i]], (uint64_t *)&pending,
                                         sizeof pending / sizeof(uint64_t));
                changed |= grew && successors[i] <= block;
            }
        }
    }
}

sm86t_status sm86_set_waits(struct mir *mir)
{
    struct scratch scratch = {0};
    struct pending *at_start = SCRATCH_NEW(&scratch, struct pending, mir->block_count);
    if (!at_start)
        return failure_out_of_memory();
    find_waits(mir, at_start);
    scratch_free(&scratch);
    return SM86T_OK;
}
