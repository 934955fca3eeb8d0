/* Checking the stall counts, once, at load. From each instruction it follows every path for as
 * many cycles as the longest latency, and gives no credit for time spent in waits. */
#include "base/memory.h"
#include "emu/machine/flow.h"
#include "emu/machine/latency.h"

/* A walk forward from one instruction. */
struct walk {
    struct kernel *kernel;
    size_t origin;
    int reach;
    struct visit {
        size_t origin_plus_one;
        int distance;
    } * visits;
};

/* What a path has passed since the origin. */
struct trail {
    struct walk *walk;
    int distance;
    bool guard_changed;
    uint64_t replaced[4]; /* general registers that no longer hold the origin's result */
};

static bool is_replaced(const struct trail *trail, int kind, int index)
{
    return kind == ISA_KIND_REGISTER && trail->replaced[index / 64] >> index % 64 & 1;
}

static void check_register(struct walk *walk, size_t index, const struct trail *trail,
                           const struct isa_access *before, const struct isa_access *after)
{
    struct kernel *kernel = walk->kernel;
    int shared = accesses_overlap(before, after);
    if (shared < 0 || (!before->written && !after->written) ||
        is_replaced(trail, before->kind, shared))
        return;
    int needed = latency_between((struct register_use){&kernel->instructions[walk->origin], before},
                                 (struct register_use){&kernel->instructions[index], after});
    if (trail->distance < needed)
        kernel_flag(kernel, index, CUDA_ERROR_LAUNCH_FAILED,
                    "the stall is too short: %s is %s %d cycles after it is %s by %s, and needs %d",
                    register_name(after->kind, shared).text,
                    after->written ? "overwritten" : "read", trail->distance,
                    before->written ? "written" : "read", kernel_quote(kernel, walk->origin).text,
                    needed);
}

static void check_registers(struct walk *walk, size_t index, const struct trail *trail)
{
    const struct kernel *kernel = walk->kernel;
    const struct op *first = &kernel->ops[walk->origin], *second = &kernel->ops[index];
    if (!filters_overlap(&first->written, &second->touched) &&
        !filters_overlap(&first->touched, &second->written))
        return;
    bool exclusive = op_never_runs(first) || op_never_runs(second) ||
                     (first->guard.index == second->guard.index &&
                      first->guard.flip != second->guard.flip && !trail->guard_changed);
    const struct access_list *befores = &kernel->accesses[walk->origin];
    const struct access_list *afters = &kernel->accesses[index];
    for (int i = 0; !exclusive && i < befores->count; i++)
        for (int j = 0; j < afters->count; j++)
            check_register(walk, index, trail, &befores->items[i], &afters->items[j]);
}

static int distance_for_control(const struct op *first, const struct op *second)
{
    if (first->instruction->opcode == ISA_DEPBAR)
        return DEPBAR_TO_NEXT;
    if (first->instruction->opcode == ISA_BAR && second->queue & (QUEUE_GLOBAL | QUEUE_SHARED))
        return BAR_TO_MEMORY;
    if ((first->write_barrier_mask | first->read_barrier_mask) & second->wait_mask)
        return BARRIER_SET_TO_WAIT;
    return 0;
}

static void check_control(struct walk *walk, size_t index, int distance)
{
    struct kernel *kernel = walk->kernel;
    int needed = distance_for_control(&kernel->ops[walk->origin], &kernel->ops[index]);
    if (distance < needed)
        kernel_flag(
            kernel, index, CUDA_ERROR_LAUNCH_FAILED,
            "the stall is too short: this issues %d cycles after %s, whose barrier needs %d "
            "to take effect",
            distance, kernel_quote(kernel, walk->origin).text, needed);
}

static void note_writes(const struct walk *walk, size_t index, struct trail *trail)
{
    const struct kernel *kernel = walk->kernel;
    const struct isa_operand *guard = &kernel->instructions[walk->origin].guard;
    const struct isa_access guard_access = {guard->kind, guard->index, 1};
    const struct access_list *accesses = &kernel->accesses[index];
    for (int i = 0; i < accesses->count; i++) {
        const struct isa_access *access = &accesses->items[i];
        if (!access->written)
            continue;
        trail->guard_changed |= accesses_overlap(access, &guard_access) >= 0;
        if (index == walk->origin || access->kind != ISA_KIND_REGISTER ||
            !op_always_runs(&kernel->ops[index]))
            continue;
        for (int at = access->first; at < access->first + access->count; at++)
            trail->replaced[at / 64] |= UINT64_C(1) << at % 64;
    }
}

/* A stall of zero is a long wait. It gets credit only where ptxas is known to rely on it. */
static bool drains(const struct op *op)
{
    return op->instruction->control.stall == 0 &&
           (op->instruction->opcode == ISA_ERRBAR || op->instruction->opcode == ISA_DMMA ||
            op->pipe == SM86EMU_PIPE_TENSOR);
}

static void visit(void *context, size_t index);

static void leave(struct trail trail, size_t index)
{
    const struct op *op = &trail.walk->kernel->ops[index];
    trail.distance += op->instruction->control.stall ? op->instruction->control.stall : 1;
    if (trail.distance >= trail.walk->reach || drains(op))
        return;
    note_writes(trail.walk, index, &trail);
    flow_visit_successors(trail.walk->kernel, index, visit, &trail);
}

static void visit(void *context, size_t index)
{
    const struct trail *trail = context;
    struct walk *walk = trail->walk;
    struct visit *last = &walk->visits[index];
    if (last->origin_plus_one == walk->origin + 1 && last->distance <= trail->distance)
        return;
    *last = (struct visit){walk->origin + 1, trail->distance};
    check_control(walk, index, trail->distance);
    check_registers(walk, index, trail);
    leave(*trail, index);
}

bool kernel_check_stalls(struct kernel *kernel)
{
    struct walk walk = {.kernel = kernel, .visits = MEMORY_NEW(struct visit, kernel->count)};
    if (!walk.visits)
        return false;
    for (; walk.origin < kernel->count && kernel_wants_flaws(kernel); walk.origin++) {
        walk.reach = latency_reach(&kernel->instructions[walk.origin]);
        leave((struct trail){&walk}, walk.origin);
    }
    memory_free(walk.visits);
    return true;
}
