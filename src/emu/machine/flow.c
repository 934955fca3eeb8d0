#include "emu/machine/flow.h"

#include "base/memory.h"

static bool is_direct_call(const struct op *op)
{
    return op->instruction->opcode == ISA_CALL && op->target;
}

/* A return goes back to the callers of the nearest function above it. False if it has none. */
static bool visit_callers(const struct kernel *kernel, const struct op *from, flow_visitor *visit,
                          void *context)
{
    const struct op *ops = kernel->ops, *function = NULL;
    for (size_t i = 0; i < kernel->count; i++)
        if (is_direct_call(&ops[i]) && ops[i].target <= from &&
            (!function || ops[i].target > function))
            function = ops[i].target;
    for (size_t i = 0; i + 1 < kernel->count; i++)
        if (is_direct_call(&ops[i]) && ops[i].target == function)
            visit(context, i + 1);
    return function != NULL;
}

bool flow_visit_successors(const struct kernel *kernel, size_t index, flow_visitor *visit,
                           void *context)
{
    const struct op *op = &kernel->ops[index];
    enum isa_opcode opcode = op->instruction->opcode;
    bool jumps = opcode == ISA_BRA || opcode == ISA_BRX || opcode == ISA_BRXU || opcode == ISA_CALL;
    bool leaves = jumps || opcode == ISA_RET || opcode == ISA_EXIT;
    bool surely =
        op_always_runs(op) && op->pp.index == ISA_PT && !op->pp.flip && !op->modifiers.mode;
    if ((!leaves || !surely) && index + 1 < kernel->count)
        visit(context, index + 1);
    if (jumps && op->target && op->target < kernel->ops + kernel->count)
        visit(context, op->target - kernel->ops);
    return opcode == ISA_RET ? visit_callers(kernel, op, visit, context) : !jumps || op->target;
}

/* A search forward for a read of one register. */
struct search {
    size_t *pending, *marks;
    size_t pending_count, mark;
};

static void add_pending(void *context, size_t index)
{
    struct search *search = context;
    if (search->marks[index] != search->mark)
        search->pending[search->pending_count++] = index;
    search->marks[index] = search->mark;
}

static bool names(const struct access_list *accesses, int register_index, bool written)
{
    const struct isa_access wanted = {ISA_KIND_REGISTER, register_index, 1};
    for (int i = 0; i < accesses->count; i++)
        if (accesses->items[i].written == written &&
            accesses_overlap(&accesses->items[i], &wanted) >= 0)
            return true;
    return false;
}

static bool may_be_read(const struct kernel *kernel, struct search *search, size_t origin,
                        int register_index)
{
    search->mark++;
    search->pending_count = 0;
    flow_visit_successors(kernel, origin, add_pending, search);
    while (search->pending_count > 0) {
        size_t index = search->pending[--search->pending_count];
        const struct access_list *accesses = &kernel->accesses[index];
        if (names(accesses, register_index, false))
            return true;
        bool replaced =
            op_always_runs(&kernel->ops[index]) && names(accesses, register_index, true);
        if (!replaced && !flow_visit_successors(kernel, index, add_pending, search))
            return true;
    }
    return false;
}

/* ptxas loads three words as four, so the fourth may be padding that was never written. A load that
 * is of no use at all is given no such excuse. */
static uint8_t unused_words_of(const struct kernel *kernel, struct search *search, size_t index)
{
    const struct isa_operand *result = &kernel->instructions[index].d;
    unsigned unused = 0;
    for (int word = 0; word < result->count; word++)
        unused |= !may_be_read(kernel, search, index, result->index + word) << word;
    return unused == (1U << result->count) - 1 ? 0 : unused;
}

bool flow_find_unused_words(struct kernel *kernel)
{
    struct search search = {MEMORY_NEW(size_t, kernel->count), MEMORY_NEW(size_t, kernel->count)};
    bool has_memory = search.pending && search.marks;
    for (size_t i = 0; has_memory && i < kernel->count; i++)
        if (kernel->instructions[i].opcode == ISA_LDS && kernel->ops[i].merged_rows > 1)
            kernel->ops[i].unused_words = unused_words_of(kernel, &search, i);
    memory_free(search.pending);
    memory_free(search.marks);
    return has_memory;
}
