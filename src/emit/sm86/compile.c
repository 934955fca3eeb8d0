/* The SM86 pipeline, and the search for a version of the kernel that fits its registers. */
#include "emit/sm86/passes.h"

#include "base/numbers.h"

enum {
    SM_REGISTERS = 65536,
    SM_PARTITIONS = 4,
    SM_WARPS = 48,
    SM_BLOCKS = 16,
    SM_SHARED_BYTES = 100 * 1024,
    SHARED_BYTES_A_BLOCK_COSTS = 1024,
    REGISTER_GRANULE = 8,
    MOST_REGISTERS = MIR_USABLE_REGISTERS + MIR_HIDDEN_REGISTERS,
    UNAVAILABLE_REGISTERS = MIR_HIDDEN_REGISTERS + 1, /* with the stack pointer */
    ROOM_TO_SCHEDULE = 6
};

/* Each gives up some speed for fewer registers. */
static const struct attempt {
    bool hoist;
    int margin; /* registers kept from the scheduler, for the gaps that alignment leaves */
} attempts[] = {{true, 2}, {true, 10}, {false, 10}, {false, MOST_REGISTERS}};

struct version {
    struct ir ir;
    struct mir mir;
    int registers;
};

struct budget {
    int warps;  /* in a block */
    int blocks; /* that an SM holds, registers apart */
    int most;   /* beyond which the block cannot launch */
    int wanted; /* 0 until it is known */
};

static int registers_for(const struct budget *budget, int blocks)
{
    int warps_a_partition = divide_up((int64_t)blocks * budget->warps, SM_PARTITIONS);
    int share = SM_REGISTERS / SM_PARTITIONS / KB_WARP / warps_a_partition;
    return min_i64(share - share % REGISTER_GRANULE, MOST_REGISTERS);
}

static struct budget find_budget(const struct program *program, uint32_t blocks_per_sm)
{
    const uint32_t *block = program->block;
    struct budget budget = {divide_up(block[KB_X] * block[KB_Y] * block[KB_Z], KB_WARP)};
    int64_t shared = program->static_shared_bytes + program->dynamic_shared_bytes;
    budget.blocks = min_i64(min_i64(SM_BLOCKS, SM_WARPS / budget.warps),
                            SM_SHARED_BYTES / (shared + SHARED_BYTES_A_BLOCK_COSTS));
    budget.most = registers_for(&budget, 1);
    if (blocks_per_sm)
        budget.wanted = registers_for(&budget, min_i64(blocks_per_sm, budget.blocks));
    return budget;
}

/* Unless the author chose, all the registers that cost no more occupancy than the kernel's own. */
static sm86t_status settle_budget(struct budget *budget, const struct mir *mir)
{
    if (budget->wanted)
        return SM86T_OK;
    int pressure;
    TRY(sm86_measure_pressure(mir, &pressure));
    int needed = pressure + UNAVAILABLE_REGISTERS + ROOM_TO_SCHEDULE;
    int blocks = budget->blocks;
    while (blocks > 1 && registers_for(budget, blocks) < needed)
        blocks--;
    budget->wanted = registers_for(budget, blocks);
    return SM86T_OK;
}

static sm86t_status select_and_allocate(struct version *version, const struct ir *source,
                                        const struct program *program,
                                        const struct attempt *attempt, struct budget *budget)
{
    struct mir *mir = &version->mir;
    TRY(ir_simplify(&version->ir, source, attempt->hoist));
    TRY(sm86_lower(mir, &version->ir, program, attempt->hoist));
    TRY(sm86_remove_dead_code(mir));
    TRY(sm86_thin_out_predicates(mir));
    TRY(sm86_coalesce(mir));
    TRY(sm86_drop_repeated_constants(mir));
    sm86_pair_zeros(mir);
    TRY(sm86_allocate_predicates(mir));
    TRY(settle_budget(budget, mir));
    TRY(sm86_schedule(mir, budget->wanted - UNAVAILABLE_REGISTERS - attempt->margin));
    return sm86_allocate_registers(mir, budget->wanted, budget->most, &version->registers);
}

static sm86t_status finish(struct sm86_code *code, struct mir *mir)
{
    TRY(sm86_predicate_ifs(mir));
    TRY(sm86_schedule(mir, MOST_REGISTERS));
    TRY(sm86_separate_copies(mir));
    TRY(sm86_choose_scoreboards(mir));
    TRY(sm86_set_waits(mir));
    TRY(sm86_set_stalls(mir));
    sm86_set_reuse(mir);
    return sm86_lay_out(code, mir);
}

static void free_version(struct version *version)
{
    ir_free(&version->ir);
    mir_free(&version->mir);
}

/* Registers are granted in granules, so within one the earlier, faster version is the better. */
static bool is_better(const struct version *version, const struct version *best, int most)
{
    return !best->registers || (best->registers > most && version->registers < best->registers) ||
           divide_up(version->registers, REGISTER_GRANULE) <
               divide_up(best->registers, REGISTER_GRANULE);
}

static sm86t_status find_best(struct version *best, const struct ir *source,
                              const struct program *program, struct budget *budget)
{
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        struct version version = {0};
        sm86t_status status = select_and_allocate(&version, source, program, &attempts[i], budget);
        if (status == SM86T_OK && is_better(&version, best, budget->most)) {
            free_version(best);
            *best = version;
        } else {
            free_version(&version);
        }
        if (status != SM86T_OK || best->registers <= budget->wanted)
            return status;
    }
    if (best->registers > budget->most)
        return failure(SM86T_ERROR_EMIT,
                       "it needs %d registers, but a thread of a block of %d warps may have %d",
                       best->registers, budget->warps, budget->most);
    return SM86T_OK;
}

sm86t_status sm86_compile(struct sm86_code *code, struct ir *simplified, const struct ir *source,
                          const struct program *program, uint32_t blocks_per_sm)
{
    struct budget budget = find_budget(program, blocks_per_sm);
    struct version best = {0};
    sm86t_status status = find_best(&best, source, program, &budget);
    if (status == SM86T_OK)
        status = finish(code, &best.mir);
    if (status == SM86T_OK) {
        code->registers = best.registers;
        code->register_limit = budget.most;
        *simplified = best.ir;
        best.ir = (struct ir){0};
    }
    free_version(&best);
    return status;
}
