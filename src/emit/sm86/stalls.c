/* Stall counts. From each instruction it walks back along every path, as far as any hazard reaches,
 * and adds what is lacking to the stall of the instruction just before on that path. Stalls only
 * grow, so what holds once holds for good. */
#include "emit/sm86/passes.h"

#include "base/numbers.h"
#include "emit/sm86/hazard.h"

/* Instructions are numbered through all blocks, from 1. */
struct step {
    struct mir_instruction *instruction;
    uint64_t reads, writes; /* units modulo 64: if these do not meet, the units do not */
    int reach;              /* the most that any later instruction may need to be from it */
    bool falls_in;          /* from the one before */
    uint32_t first_branch;  /* to this one */
    uint32_t next_branch;   /* to the same place as this one */
};

static int operand_distance(const struct mir_instruction *first,
                            const struct mir_instruction *second)
{
    int distance = 0;
    for (int slot = 0; slot < ISA_SLOT_COUNT; slot++) {
        int end = slot < ISA_SLOT_A ? ISA_SLOT_COUNT : ISA_SLOT_A; /* two reads need no distance */
        for (int earlier = 0; second->operands[slot].unit && earlier < end; earlier++)
            if (mir_overlap(&first->operands[earlier], &second->operands[slot]))
                distance = max_i64(distance, hazard_distance(mir_class(first), earlier < ISA_SLOT_A,
                                                             second, slot));
    }
    return distance;
}

static int distance_needed(const struct step *first, const struct step *second)
{
    const struct mir_instruction *x = first->instruction;
    const struct mir_instruction *y = second->instruction;
    int awaited = y->control.wait_mask | (y->opcode == ISA_DEPBAR ? 1 << y->a.value : 0);
    int distance = 0;
    if (awaited & (1 << x->control.write_barrier | 1 << x->control.read_barrier))
        distance = SM86_SCOREBOARD_DISTANCE;
    if (x->opcode == ISA_HMMA && y->opcode == ISA_HMMA)
        distance = SM86_TENSOR_DISTANCE;
    if ((first->writes & (second->reads | second->writes)) || (first->reads & second->writes))
        distance = max_i64(distance, operand_distance(x, y));
    return distance;
}

struct walk {
    const struct step *steps;
    const struct step *last; /* the instruction whose needs are being met */
    bool round_loops;
};

/* The most cycles lacking on any path that ends at `id`, which is followed by `elapsed` more. */
static int shortfall(const struct walk *walk, uint32_t id, int elapsed)
{
    int lacking = 0;
    for (;; id--) {
        const struct step *step = &walk->steps[id];
        elapsed += step->instruction->control.stall;
        if (elapsed >= SM86_LONGEST_DISTANCE)
            return lacking;
        if (elapsed < step->reach)
            lacking = max_i64(lacking, distance_needed(step, walk->last) - elapsed);
        for (uint32_t from = step->first_branch; from; from = walk->steps[from].next_branch)
            if (from < id || walk->round_loops)
                lacking = max_i64(lacking, shortfall(walk, from, elapsed));
        if (!step->falls_in)
            return lacking;
    }
}

static void meet_needs(const struct step *steps, uint32_t id, bool round_loops)
{
    struct walk walk = {steps, &steps[id], round_loops};
    if (steps[id].falls_in)
        steps[id - 1].instruction->control.stall += shortfall(&walk, id - 1, 0);
    for (uint32_t from = steps[id].first_branch; from; from = steps[from].next_branch)
        if (from < id || round_loops)
            steps[from].instruction->control.stall += shortfall(&walk, from, 0);
}

static struct step describe(struct mir_instruction *instruction,
                            const struct mir_instruction *before)
{
    struct step step = {instruction};
    step.falls_in = before && (before->opcode != ISA_BRA || mir_is_guarded(before));
    step.reach = sm86_longest_distance_from(mir_class(instruction),
                                            instruction->pu.unit || instruction->pv.unit);
    struct mir_accesses accesses;
    mir_list_accesses(instruction, &accesses);
    for (int i = 0; i < accesses.count; i++)
        *(accesses.list[i].written ? &step.writes : &step.reads) |= UINT64_C(1)
                                                                    << accesses.list[i].unit % 64;
    instruction->control.stall = sm86_least_stall(instruction->opcode);
    return step;
}

static void list_steps(const struct mir *mir, struct step *steps, uint32_t *firsts)
{
    uint32_t count = 0;
    for (size_t block = 0; block < mir->block_count; block++) {
        firsts[block] = count + 1;
        for (size_t i = 0; i < mir->blocks[block].count; i++, count++)
            steps[count + 1] =
                describe(&mir->blocks[block].instructions[i], steps[count].instruction);
    }
    for (uint32_t id = 1; id <= count; id++) {
        if (steps[id].instruction->opcode == ISA_BRA) {
            struct step *target = &steps[firsts[steps[id].instruction->a.value]];
            steps[id].next_branch = target->first_branch;
            target->first_branch = id;
        }
    }
}

sm86t_status sm86_set_stalls(struct mir *mir)
{
    struct scratch scratch = {0};
    size_t count = mir_instruction_count(mir);
    struct step *steps = SCRATCH_NEW(&scratch, struct step, count + 1);
    uint32_t *firsts = SCRATCH_NEW(&scratch, uint32_t, mir->block_count);
    bool ok = !scratch.failed;
    if (ok) {
        list_steps(mir, steps, firsts);
        for (uint32_t id = 1; id <= count; id++)
            meet_needs(steps, id, false);
        /* Back edges come second, when the stalls at the ends of loops are known. */
        uint32_t since_label = SM86_LONGEST_DISTANCE;
        for (uint32_t id = 1; id <= count; id++) {
            since_label = steps[id].first_branch ? 0 : since_label + 1;
            if (since_label < SM86_LONGEST_DISTANCE)
                meet_needs(steps, id, true);
        }
    }
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}
