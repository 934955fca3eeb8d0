/* How a build plan writes down one op: enough that no other computation reads the same. */
#include "base/sha256.h"
#include "graph/build_plan/build_plan.h"
#include "graph/graph.h"
#include "ops/elementwise/chain.h"
#include "ops/operand.h"

#include <inttypes.h>

/* Where an operand lies, which is what joins one op to the next. */
static void print_place(struct buffer *text, const sm86t_graph *graph, sm86t_value number)
{
    static const char *const kinds[] = {
        [STORAGE_COMPUTED] = "value",
        [STORAGE_GRADIENT] = "value",
        [STORAGE_INPUT] = "input",
        [STORAGE_CONSTANT] = "constant",
        [STORAGE_PARAMETER] = "parameter",
        [STORAGE_PARAMETER_GRADIENT] = "the gradient of",
        [STORAGE_STORE_SCALAR] = "the store at byte",
    };
    const struct value *value = &graph->values[number];
    const struct storage *storage = graph_storage_of(graph, number);
    buffer_printf(text, " in %s ", kinds[storage->kind]);
    if (storage->kind == STORAGE_STORE_SCALAR)
        buffer_printf(text, "%zu", storage->source);
    else if (storage_is_in_store(storage))
        buffer_printf(text, "%s", graph->store->parameters[storage->source].description.name);
    else
        buffer_printf(text, "%" PRIu32, value->storage);
    if (value->offset)
        buffer_printf(text, " from %" PRId64, value->offset);
    if (!value_is_dense(value))
        buffer_printf(text, " by %s", shape_text(value->strides, value->rank).text);
}

/* An op's inputs, or its outputs. */
struct side {
    const char *key;
    int count;
    const struct operand_rule *rules;
    const struct operand *operands;
    const sm86t_value *values; /* NULL if the op is the store's */
};

static sm86t_status add_operands(struct tree_branch parent, const sm86t_graph *graph,
                                 struct side side)
{
    struct tree_branch map = tree_add_map(parent, side.key, TREE_ONE_LINE);
    struct buffer text = {0};
    for (int i = 0; i < side.count; i++) {
        const struct operand *operand = &side.operands[i];
        if (!operand_present(operand))
            continue;
        text.size = 0;
        buffer_printf(&text, "%s%s%s", operand->accumulate ? "+" : "",
                      sm86t_dtype_name(operand->dtype),
                      shape_text(operand->shape, operand->rank).text);
        if (side.values && side.values[i])
            print_place(&text, graph, side.values[i]);
        tree_add_text(map, side.rules[i].name, text.data);
    }
    sm86t_status status = buffer_status(&text);
    buffer_free(&text);
    return status;
}

static void add_permutation(struct tree_branch list, const struct op_problem *problem)
{
    for (int axis = 0; axis < problem->inputs[0].rank; axis++)
        tree_add_number(list, NULL, problem->attributes.permutation[axis]);
}

void build_plan_add_attributes(struct tree_branch parent, const struct op_problem *problem)
{
    struct tree_branch map = tree_add_map(parent, "attributes", TREE_ONE_LINE);
    struct attribute attribute;
    for (size_t at = 0; attribute_at(&attribute, &problem->attributes, at); at++) {
        if (attribute.value == 0 || !(attribute.groups & problem->contract->attributes))
            continue;
        if (attribute.groups & ATTRIBUTE_PERMUTATION)
            add_permutation(tree_add_list(map, attribute.name, TREE_ONE_LINE), problem);
        else if (attribute.is_whole) /* as a double, INT64_MAX has been rounded out of range */
            tree_add_number(map, attribute.name,
                            attribute.value < 0x1p63 ? (int64_t)attribute.value : INT64_MAX);
        else
            tree_add_float(map, attribute.name, (float)attribute.value);
    }
}

void build_plan_add_steps(struct tree_branch list, const sm86t_plan *plan)
{
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    sm86t_step step = SM86T_INIT(sm86t_step);
    sm86t_plan_describe(plan, &info);
    for (uint32_t at = 0; at < info.step_count && sm86t_plan_step(plan, at, &step) == SM86T_OK;
         at++)
        tree_add_text(list, NULL, step.name);
}

/* Every chain has the same name, and its formulas and their constants are in no attribute. */
static void add_chain(struct tree_branch map, const struct op_contract *contract)
{
    const struct chain *chain = &((const struct chain_op *)contract)->chain;
    uint8_t sha256[SHA256_BYTES];
    sha256_of(chain, sizeof *chain, sha256);
    tree_add_hash(map, "formulas-sha256", sha256);
}

sm86t_status build_plan_add_op(struct tree_branch list, const char *phase, const sm86t_plan *plan,
                               const sm86t_graph *graph, const struct node *node)
{
    const struct op_problem *problem = &plan->request.problem;
    const struct op_contract *contract = problem->contract;
    struct tree_branch map = tree_add_map(list, NULL, TREE_LINES);
    tree_add_text(map, "op", contract->name);
    tree_add_number(map, "version", contract->version);
    tree_add_text(map, "phase", phase);
    tree_add_text(map, "provider", sm86t_provider_name(resolve_provider(plan)));
    tree_add_text(map, "backend", sm86t_backend_name(plan->backend));
    TRY(add_operands(map, graph,
                     (struct side){"inputs", contract_input_count(contract), contract->inputs,
                                   problem->inputs, node ? node->inputs : NULL}));
    TRY(add_operands(map, graph,
                     (struct side){"outputs", contract_output_count(contract), contract->outputs,
                                   problem->outputs, node ? node->outputs : NULL}));
    build_plan_add_attributes(map, problem);
    if (contract->fused_by == SM86T_PROVIDER_ELEMENTWISE)
        add_chain(map, contract);
    build_plan_add_steps(tree_add_list(map, "steps", TREE_ONE_LINE), plan);
    return SM86T_OK;
}
