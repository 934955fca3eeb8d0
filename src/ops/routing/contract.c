/* The contracts of the routing ops, and the moves that they come to. */
#include "ops/contract.h"
#include "ops/routing/routing.h"
#include "ops/shapes.h"

#include <inttypes.h>

/* clang-format off */
#define TABLE(name, flags) {name, ".K", TYPE_INDEX, flags, LAYOUT_DENSE}
/* clang-format on */

/* ---- Choosing and sorting ---- */

static sm86t_status hash_shapes(struct op_problem *problem, sm86t_tensor *outputs)
{
    const struct operand *ids = &problem->inputs[HASH_ROUTE_IDS];
    const sm86t_attributes *attributes = &problem->attributes;
    REQUIRE(attributes->count <= attributes->classes,
            "%" PRId64 " experts cannot be chosen from %" PRId64, attributes->count,
            attributes->classes);
    REQUIRE(ids->rank < SM86T_MAX_RANK, "experts would have rank %d, and the most is %d",
            ids->rank + 1, SM86T_MAX_RANK);
    sm86t_tensor *experts = &outputs[HASH_ROUTE_EXPERTS];
    shapes_take(experts, ids);
    experts->shape[experts->rank++] = attributes->count;
    problem->extents.rows = operand_elements(ids);
    problem->extents.width = attributes->count;
    problem->extents.heads = attributes->classes;
    return SM86T_OK;
}

static sm86t_status route_shapes(struct op_problem *problem, sm86t_tensor *outputs)
{
    const struct operand *experts = &problem->inputs[ROUTE_EXPERTS];
    TRY(shapes_bind_inputs(problem));
    REQUIRE(operand_elements(experts) <= INT32_MAX,
            "there are %" PRId64 " assignments, and there must be fewer than 2^31",
            operand_elements(experts));
    REQUIRE(problem->attributes.classes <= ROUTE_MOST_EXPERTS,
            "the attribute classes is %" PRId64 ", and must be at most %d",
            problem->attributes.classes, ROUTE_MOST_EXPERTS);
    outputs[ROUTE_COUNTS] = (sm86t_tensor){.rank = 1, .shape = {problem->attributes.classes}};
    shapes_take(&outputs[ROUTE_PLACES], experts);
    shapes_take(&outputs[ROUTE_SOURCES], experts);
    problem->extents.rows = experts->rows;
    problem->extents.width = experts->width;
    problem->extents.heads = problem->attributes.classes;
    return SM86T_OK;
}

static int64_t any_id(const struct op_problem *problem, int64_t rows)
{
    (void)problem;
    (void)rows;
    return INT32_MAX;
}

static int64_t any_expert(const struct op_problem *problem, int64_t rows)
{
    (void)rows;
    return problem->extents.heads;
}

static const struct op_sample hash_samples[] = {
    {".=768 K=1", {.classes = 8}},
    {0},
};

static const struct op_sample route_samples[] = {
    {".=768 K=2 E=8", {.classes = 8}},
    {0},
};

const struct op_contract hash_route_contract = {
    .name = "hash_route",
    .version = 1,
    .op_type = "hash-route",
    .inputs = {{"ids", ".", TYPE_INDEX, 0, LAYOUT_DENSE}},
    .outputs = {TABLE("experts", 0)},
    .extents = {.rows = '.'},
    .attributes = ATTRIBUTE_CLASSES | ATTRIBUTE_COUNT | ATTRIBUTE_SALT,
    .shape_rule = hash_shapes,
    .plan_gpu = hash_route_plan_gpu,
    .cpu = CPU_KERNELS(hash_route_cpu),
    .samples = hash_samples,
    .index_bound = any_id,
};

const struct op_contract route_contract = {
    .name = "route",
    .version = 1,
    .op_type = "route",
    .inputs = {TABLE("experts", 0)},
    .outputs = {{"counts", "E", TYPE_INDEX, 0, LAYOUT_DENSE},
                TABLE("places", 0),
                TABLE("sources", 0),
                {"imbalance", "", TYPE_F32, OPERAND_OPTIONAL}},
    .extents = {.rows = '.'},
    .attributes = ATTRIBUTE_CLASSES,
    .shape_rule = route_shapes,
    .plan_gpu = route_plan_gpu,
    .cpu = CPU_KERNELS(route_cpu),
    .samples = route_samples,
    .index_bound = any_expert,
};

/* ---- Moving rows ---- */

enum {
    GATHER,
    GATHER_BACKWARD,
    COMBINE,
    COMBINE_BACKWARD
};

/* For each op, the operands of its moves. */
static const struct recipe {
    struct named_move {
        const char *to, *from, *indices, *factors;
    } spread, collect, dots;
} recipes[] = {
    [GATHER] = {.spread = {"y", "x", "sources"}},
    [GATHER_BACKWARD] = {.collect = {"d_x", "d_y", "places"}},
    [COMBINE] = {.collect = {"y", "x", "places", "gates"}},
    [COMBINE_BACKWARD] = {.spread = {"d_x", "d_y", "sources", "gates"},
                          .dots = {"d_gates", "x", "places", "d_y"}},
};

static int if_present(const struct operand *operands, int index)
{
    return index >= 0 && operand_present(&operands[index]) ? index : ROUTE_NO_OPERAND;
}

static struct route_move move_of(const struct op_problem *problem, const struct named_move *names)
{
    const struct op_contract *contract = problem->contract;
    return (struct route_move){
        .from = contract_input_named(contract, names->from),
        .indices = contract_input_named(contract, names->indices),
        .factors = if_present(problem->inputs, contract_input_named(contract, names->factors)),
        .to = if_present(problem->outputs, contract_output_named(contract, names->to)),
    };
}

struct route_moves route_moves_of(const struct op_problem *problem)
{
    const struct recipe *recipe = &recipes[problem->contract->variation];
    return (struct route_moves){move_of(problem, &recipe->spread),
                                move_of(problem, &recipe->collect),
                                move_of(problem, &recipe->dots)};
}

static sm86t_status refine_move(struct op_problem *problem)
{
    REQUIRE(problem->extents.depth > 0, "K is 0, but each token must have an expert");
    return contract_require_width(problem);
}

static int64_t any_assignment(const struct op_problem *problem, int64_t rows)
{
    return rows * problem->extents.depth;
}

static const struct op_sample move_samples[] = {
    {".=48 K=2 C=256 gates:*"},
    {0},
};

/* clang-format off */
#define TOKENS(name, flags) {name, ".C", TYPE_FLOAT, flags}
#define SORTED(name, flags) {name, ".KC", TYPE_FLOAT, flags}
#define GATES(name, flags) {name, ".K", TYPE_FLOAT, flags}

#define MOVE(which) \
    .version = 1, \
    .extents = {.rows = '.', .width = 'C', .depth = 'K'}, \
    .refine = refine_move, \
    .variation = (which), \
    .plan_gpu = route_moves_plan_gpu, \
    .cpu = CPU_KERNELS(route_moves_cpu), \
    .index_bound = any_assignment
/* clang-format on */

const struct op_contract route_gather_backward_contract = {
    .name = "route_gather_backward",
    .op_type = "route-gather-backward",
    MOVE(GATHER_BACKWARD),
    .inputs = {SORTED("d_y", 0), TABLE("places", 0)},
    .outputs = {TOKENS("d_x", OPERAND_GRADIENT)},
    .is_backward = true,
};

const struct op_contract route_gather_contract = {
    .name = "route_gather",
    .op_type = "route-gather",
    MOVE(GATHER),
    .inputs = {TOKENS("x", 0), TABLE("places", OPERAND_SHAPE_ONLY), TABLE("sources", 0)},
    .outputs = {SORTED("y", 0)},
    .backward = &route_gather_backward_contract,
    .samples = move_samples,
};

const struct op_contract route_combine_backward_contract = {
    .name = "route_combine_backward",
    .op_type = "route-combine-backward",
    MOVE(COMBINE_BACKWARD),
    .inputs = {TOKENS("d_y", 0), SORTED("x", 0), TABLE("places", 0), TABLE("sources", 0),
               GATES("gates", OPERAND_OPTIONAL)},
    .outputs = {SORTED("d_x", OPERAND_GRADIENT), GATES("d_gates", OPERAND_GRADIENT)},
    .is_backward = true,
};

const struct op_contract route_combine_contract = {
    .name = "route_combine",
    .op_type = "route-combine",
    MOVE(COMBINE),
    .inputs = {SORTED("x", 0), TABLE("places", 0), TABLE("sources", OPERAND_SHAPE_ONLY),
               GATES("gates", OPERAND_OPTIONAL)},
    .outputs = {TOKENS("y", 0)},
    .backward = &route_combine_backward_contract,
    .samples = move_samples,
};
