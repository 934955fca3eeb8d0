#include "ops/pointers.h"

#include "base/numbers.h"
#include "ops/operand.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_STEPS = 2 * SM86T_MAX_RANK + 1,
    MOST_TRIES = 4096 /* in the search for a shared byte; views of one tensor take a handful */
};

/* The memory that an operand has in one run. */
struct placed {
    const struct operand *operand;
    const struct operand_rule *rule;
    uintptr_t start, end;
    bool has_gaps;
};

static sm86t_status place(struct placed *out, const struct op_problem *problem, int64_t rows,
                          const struct operand *operand, const struct operand_rule *rule,
                          const void *data)
{
    *out = (struct placed){operand, rule};
    if (!operand_present(operand) || (rule->flags & OPERAND_SHAPE_ONLY))
        return SM86T_OK;
    int64_t bytes = operand_span_bytes(operand);
    bool is_dense = operand_is_dense(operand);
    bool is_cut = rows < problem->extents.rows && contract_follows_rows(problem->contract, rule);
    if (bytes && is_cut) /* of a strided view, only the first byte is then sure to be used */
        bytes = max_i64(is_dense ? bytes / problem->extents.rows * rows : 0, rows > 0);
    if (!bytes)
        return SM86T_OK;
    REQUIRE(data, "%s is NULL", rule->name);
    REQUIRE((uintptr_t)data % operand->alignment == 0,
            "%s is at %p, but was planned aligned to %d bytes", rule->name, data,
            operand->alignment);
    out->start = (uintptr_t)data;
    out->end = out->start + bytes;
    out->has_gaps = !is_dense && !is_cut;
    return SM86T_OK;
}

static bool in_place(const struct placed *a, const struct placed *b)
{
    return (a->rule->flags & b->rule->flags & (OPERAND_IN_PLACE | OPERAND_IN_PLACE_APART)) &&
           a->start == b->start && a->operand->dtype == b->operand->dtype &&
           operand_elements(a->operand) == operand_elements(b->operand) &&
           memcmp(a->operand->strides, b->operand->strides, sizeof a->operand->strides) == 0;
}

/* Views with gaps may interleave. They share a byte if steps forward from the first byte of one,
 * and back from the last byte of the other, can cover just the distance between those two. */
struct search {
    int count;
    struct step {
        int64_t bytes;
        int64_t most;    /* times that it may be taken */
    } steps[MOST_STEPS]; /* longest first */
    int tries;
};

static void add_step(struct search *search, struct step step)
{
    int at = 0;
    while (at < search->count && search->steps[at].bytes > step.bytes)
        at++;
    if (at < search->count && search->steps[at].bytes == step.bytes) {
        search->steps[at].most += step.most;
    } else if (step.bytes && step.most) {
        memmove(&search->steps[at + 1], &search->steps[at], (search->count - at) * sizeof step);
        search->steps[at] = step;
        search->count++;
    }
}

static void add_steps(struct search *search, const struct placed *placed)
{
    if (!placed->has_gaps) {
        add_step(search, (struct step){1, (int64_t)(placed->end - placed->start) - 1});
        return;
    }
    const struct operand *operand = placed->operand;
    int64_t bytes = sm86t_dtype_bytes(operand->dtype);
    add_step(search, (struct step){1, bytes - 1});
    for (int axis = 0; axis < operand->rank; axis++)
        add_step(search, (struct step){operand->strides[axis] * bytes, operand->shape[axis] - 1});
}

/* With the steps from `first` on, which together reach `reach` bytes. */
static bool can_cover(struct search *search, int first, int64_t distance, int64_t reach)
{
    if (first == search->count)
        return distance == 0;
    struct step step = search->steps[first];
    reach -= step.bytes * step.most;
    for (int64_t times = min_i64(step.most, distance / step.bytes);
         times >= 0 && distance - times * step.bytes <= reach && search->tries++ < MOST_TRIES;
         times--) {
        if (can_cover(search, first + 1, distance - times * step.bytes, reach))
            return true;
    }
    return false;
}

static bool overlap(const struct placed *a, const struct placed *b)
{
    if (a->start >= b->end || b->start >= a->end)
        return false;
    if (a->start == b->start)
        return true;
    struct search search = {0};
    add_steps(&search, a);
    add_steps(&search, b);
    int64_t reach = (int64_t)(a->end - a->start + b->end - b->start) - 2;
    return can_cover(&search, 0, (int64_t)(b->end - 1 - a->start), reach);
}

sm86t_status op_check_call(const struct op_problem *problem, const struct op_call *call,
                           size_t workspace_bytes)
{
    const struct op_contract *contract = problem->contract;
    REQUIRE(call->rows >= 0 && call->rows <= problem->extents.rows,
            "rows is %" PRId64 ", and must be from 0 to the %" PRId64 " that were planned",
            call->rows, problem->extents.rows);

    struct placed placed[OP_MAX_INPUTS + OP_MAX_OUTPUTS] = {0};
    int inputs = contract_input_count(contract);
    int outputs = contract_output_count(contract);
    for (int i = 0; i < inputs; i++)
        TRY(place(&placed[i], problem, call->rows, &problem->inputs[i], &contract->inputs[i],
                  call->inputs[i]));
    for (int i = 0; i < outputs; i++) {
        struct placed *output = &placed[inputs + i];
        TRY(place(output, problem, call->rows, &problem->outputs[i], &contract->outputs[i],
                  call->outputs[i]));
        for (int j = 0; j < inputs + i; j++)
            REQUIRE(!overlap(output, &placed[j]) || (j < inputs && in_place(output, &placed[j])),
                    "the output %s overlaps %s, which the contract does not allow",
                    output->rule->name, placed[j].rule->name);
    }
    struct placed workspace = {.start = (uintptr_t)call->workspace};
    workspace.end = workspace.start + workspace_bytes;
    for (int i = 0; workspace_bytes && i < inputs + outputs; i++)
        REQUIRE(!overlap(&workspace, &placed[i]), "the workspace, of %zu bytes, overlaps %s",
                workspace_bytes, placed[i].rule->name);
    return SM86T_OK;
}
