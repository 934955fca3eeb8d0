/* Branches, calls, barriers and waits. */
#include "emu/units/lanes.h"

static uint32_t lanes_taking(const struct warp *warp, const struct op *op)
{
    return warp->lanes & predicate(warp, op->pp);
}

static HANDLER(do_nothing)
{
}

static HANDLER(exit_lanes)
{
    paths_exit(warp, lanes_taking(warp, op));
}

static HANDLER(branch)
{
    uint32_t taken = lanes_taking(warp, op);
    if (taken && op->target == op)
        warp_fail(warp, CUDA_ERROR_LAUNCH_TIMEOUT, "timeout: this loop never ends");
    paths_branch(warp, taken, op->target);
}

static HANDLER(branch_if_all_do)
{
    if (lanes_taking(warp, op) == warp->active)
        branch(warp, op, d, a, b, c);
}

static void note_sync(struct warp *warp, uint32_t lanes, uint32_t mask)
{
    warp->in_subgroup = choose_bits(lanes, mask_if(mask != ALL_LANES), warp->in_subgroup);
}

static HANDLER(branch_on_convergence)
{
    uint32_t mask = op->instruction->b.kind == ISA_KIND_NONE ? ALL_LANES : b->u[0];
    bool is_split = (mask & warp->live & ~warp->active) != 0;
    note_sync(warp, warp->active, mask);
    if (is_split == (op->modifiers.mode == ISA_MODE_BRANCH_DIVERGED))
        branch(warp, op, d, a, b, c);
}

static uint64_t address_of(const struct warp *warp, const struct op *op)
{
    return warp->worker->kernel->source->code_address + op_index(warp, op) * ISA_INSTRUCTION_BYTES;
}

static const struct op *op_at(struct warp *warp, uint64_t address)
{
    const struct kernel *kernel = warp->worker->kernel;
    uint64_t offset = address - kernel->source->code_address;
    if (offset % ISA_INSTRUCTION_BYTES != 0 || offset / ISA_INSTRUCTION_BYTES >= kernel->count)
        warp_fail(
            warp, CUDA_ERROR_INVALID_PC,
            "the target is not an instruction of this kernel (calls to printf, assert, malloc "
            "and other modules' functions are not emulated)");
    return &kernel->ops[offset / ISA_INSTRUCTION_BYTES];
}

/* Each lane may go to a place of its own. */
static HANDLER(branch_indirectly)
{
    uint64_t base =
        op->instruction->b.value + (op->modifiers.absolute ? 0 : address_of(warp, op + 1));
    for (uint32_t left = lanes_taking(warp, op); left;) {
        uint64_t offset = pair_at(a, first_lane(left));
        uint32_t together = 0;
        FOR_EACH_BIT(l, left)
            together |= (uint32_t)(pair_at(a, l) == offset) << l;
        paths_branch(warp, together, op_at(warp, base + offset));
        left &= ~together;
    }
}

static HANDLER(read_address)
{
    broadcast(d, (uint32_t)address_of(warp, op));
    broadcast(d + 1, address_of(warp, op) >> 32);
}

static HANDLER(trap)
{
    warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped");
}

/* Each lane has its own copy of a convergence barrier: the lanes that it will rejoin. */
static HANDLER(mark_convergence)
{
    broadcast(d, lanes_taking(warp, op));
}

static HANDLER(converge)
{
    paths_park(warp, lanes_taking(warp, op), PATH_AT_BSYNC, op->sources[0]);
}

static HANDLER(break_out)
{
    uint32_t staying = ~lanes_taking(warp, op);
    union row *barrier = &warp->rows[op->sources[0]];
    FOR_LANES(l)
        barrier->u[l] &= staying;
}

static HANDLER(move_barrier)
{
    copy_rows(d, a, 1);
    if (op->modifiers.clear)
        merge_rows(&warp->rows[op->sources[0]], &warp->rows[ROW_ZEROS], 1, warp->lanes);
}

/* Lanes may give different masks. Those of one mask wait together, and apart from the rest. */
static HANDLER(sync_warp)
{
    for (uint32_t left = lanes_taking(warp, op); left;) {
        uint32_t mask = b->u[first_lane(left)], together = 0;
        FOR_EACH_BIT(l, left)
            together |= (uint32_t)(b->u[l] == mask) << l;
        if (together & ~mask)
            warp_fail(warp, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                      "lanes 0x%08x are not in the mask 0x%08x that they give", together & ~mask,
                      mask);
        note_sync(warp, together, mask);
        left &= ~together;
        paths_park(warp, together, PATH_AT_WARPSYNC, mask);
    }
}

static HANDLER(yield)
{
    if (warp->path_count)
        paths_yield(warp);
}

static HANDLER(block_barrier)
{
    if (warp->lanes != (allows_early_exit(warp->worker) ? warp->active : warp->launched))
        warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                  "not all its threads reach this barrier: a partial warp, with only lanes 0x%08x "
                  "(see SM86EMU_ALLOW_EARLY_EXIT)",
                  warp->lanes);
    if (warp->active != warp->live) {
        /* The other lanes may be on their way out. This will issue again, and count then. */
        warp->worker->counters.instructions_by_pipe[op->pipe]--;
        warp->worker->counters.thread_instructions -= count_lanes(warp->active);
        paths_park(warp, warp->active, PATH_AT_BAR, 0);
        return;
    }
    int lane = first_lane(warp->lanes);
    block_arrive(warp, a->u[lane], b->u[lane], lanes_taking(warp, op),
                 op->modifiers.mode != ISA_MODE_BARRIER_ARRIVE);
}

/* One register holds both the barrier and, above it, the count of threads. */
static HANDLER(block_barrier_by_register)
{
    enum {
        THREADS_SHIFT = 16,
        THREADS_MASK = 0xfff
    };
    union row id, threads;
    FOR_LANES(l) {
        id.u[l] = a->u[l] % BLOCK_BARRIERS;
        threads.u[l] = a->u[l] >> THREADS_SHIFT & THREADS_MASK;
    }
    block_barrier(warp, op, d, &id, &threads, c);
}

static HANDLER(read_barrier_result)
{
    broadcast(d, warp->reduced_count);
    set_predicate(warp, op->pu, mask_if(warp->reduced_verdict));
}

/* c is a mask of further barriers, which must reach zero. */
static HANDLER(wait_for_count)
{
    scoreboard_wait_for_count(warp, a->u[0], b->u[0]);
    if (c->u[0])
        scoreboard_wait(warp, c->u[0]);
}

static HANDLER(commit_copies)
{
    warp->copies.commits++;
    warp->copies.barrier_mask = op->write_barrier_mask;
}

static bool is_plain_branch(const struct isa_instruction *instruction)
{
    return instruction->modifiers.mode == ISA_MODE_DEFAULT;
}

static bool is_uniform_branch(const struct isa_instruction *instruction)
{
    return instruction->modifiers.mode == ISA_MODE_BRANCH_UNIFORM;
}

static bool is_direct_call(const struct isa_instruction *instruction)
{
    return instruction->a.kind == ISA_KIND_NONE && !instruction->modifiers.absolute;
}

static bool has_one_register(const struct isa_instruction *instruction)
{
    return instruction->a.kind == ISA_KIND_REGISTER && instruction->b.kind == ISA_KIND_REGISTER;
}

/* Memory is always coherent here, so fences and cache control have nothing to do. */
const struct unit control_units[] = {
    {ISA_NOP, do_nothing},
    {ISA_MEMBAR, do_nothing},
    {ISA_ERRBAR, do_nothing},
    {ISA_CCTL, do_nothing},
    {ISA_EXIT, exit_lanes},
    {ISA_BRA, branch, .fits = is_plain_branch},
    {ISA_BRA, branch_if_all_do, .fits = is_uniform_branch},
    {ISA_BRA, branch_on_convergence},
    {ISA_BRX, branch_indirectly},
    {ISA_CALL, branch, .fits = is_direct_call},
    {ISA_CALL, branch_indirectly},
    {ISA_RET, branch_indirectly},
    {ISA_LEPC, read_address},
    {ISA_BPT, trap},
    {ISA_BSSY, mark_convergence},
    {ISA_BSYNC, converge},
    {ISA_BREAK, break_out},
    {ISA_BMOV, move_barrier},
    {ISA_WARPSYNC, sync_warp},
    {ISA_YIELD, yield},
    {ISA_NANOSLEEP, yield},
    {ISA_BAR, block_barrier_by_register, .fits = has_one_register},
    {ISA_BAR, block_barrier},
    {ISA_B2R, read_barrier_result},
    {ISA_DEPBAR, wait_for_count},
    {ISA_LDGDEPBAR, commit_copies},
    {0},
};
