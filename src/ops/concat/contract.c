/* The contract of concat, and the copies that it comes to. */
#include "ops/concat/concat.h"

#include "ops/elementwise/gpu.h"
#include "ops/operand.h"
#include "ops/shapes.h"

/* The backward op has d_y before the pieces. */
static int first_piece(const struct op_problem *problem)
{
    return problem->contract->is_backward;
}

static int axis_of(const struct op_problem *problem)
{
    return __builtin_ctz(problem->attributes.axes);
}

static bool fits_beside(const struct operand *piece, const struct operand *first, int axis)
{
    struct operand resized = *piece;
    resized.shape[axis] = first->shape[axis];
    return shapes_are_equal(&resized, first);
}

static sm86t_status whole_shape(struct op_problem *problem, sm86t_tensor *whole)
{
    int first = first_piece(problem);
    const struct operand *pieces = &problem->inputs[first];
    TRY(attributes_resolve_axis(&problem->attributes, pieces));
    int axis = axis_of(problem);
    shapes_take(whole, pieces);
    for (int i = 1; i < CONCAT_PIECES; i++) {
        if (operand_present(&pieces[i]) && !fits_beside(&pieces[i], pieces, axis))
            return shapes_refuse(problem, first, first + i,
                                 "they must agree on every dimension but the one that is joined");
        whole->shape[axis] += pieces[i].shape[axis];
    }
    TRY(shape_check(whole->shape, whole->rank, "the result"));
    shapes_set_rows_first(&problem->extents, whole->shape, (int)whole->rank);
    return SM86T_OK;
}

/* A piece that was left out is an empty one. */
static sm86t_status backward_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    sm86t_tensor whole = {0};
    TRY(whole_shape(problem, &whole));
    for (int i = 0; i < CONCAT_PIECES; i++) {
        const struct operand *piece = &problem->inputs[first_piece(problem) + i];
        outputs[i] = whole;
        outputs[i].shape[axis_of(problem)] = piece->shape[axis_of(problem)];
        outputs[i].dtype = operand_present(piece) ? piece->dtype : problem->inputs[0].dtype;
    }
    return shapes_require(&problem->inputs[0], "d_y", &whole);
}

bool concat_pass(struct chain_pass *pass, const struct op_problem *problem, int piece)
{
    bool splits = problem->contract->is_backward;
    const struct operand *own = splits ? &problem->outputs[piece] : &problem->inputs[piece];
    if (!operand_present(own) || operand_elements(own) == 0)
        return false;
    int axis = axis_of(problem);
    int64_t start = 0;
    for (int i = 0; i < piece; i++)
        start += problem->inputs[first_piece(problem) + i].shape[axis];
    struct operand window = splits ? problem->inputs[0] : problem->outputs[0];
    window.shape[axis] = own->shape[axis];

    chain_of_copy(&pass->chain, problem, splits ? piece : 0, splits ? 0 : piece);
    int whole = splits ? 0 : WALK_FIRST_OUTPUT;
    walk_begin(&pass->walk, own);
    walk_add(&pass->walk, whole, &window);
    walk_add(&pass->walk, WALK_FIRST_OUTPUT - whole, own);
    pass->walk.starts[whole] = start * window.strides[axis];
    walk_simplify(&pass->walk);
    pass->first_row = axis == 0 ? start : 0;
    pass->rows = own->shape[0];
    pass->width = operand_elements(own) / pass->rows;
    return true;
}

static void plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct chain_pass pass;
    for (int piece = 0; piece < CONCAT_PIECES; piece++) {
        if (concat_pass(&pass, problem, piece))
            gpu_add_chain(planner, problem, &pass);
    }
}

static const struct op_sample samples[] = {
    {"x0=8x32 x1=8x96 y=8x128 "
     "-d_x2 -d_x3 -d_x4 -d_x5 -d_x6 -d_x7"},
    {0},
};

/* clang-format off */
#define VALUE(name, flags) {name, ".", TYPE_FLOAT, flags, LAYOUT_ANY}
#define PIECES(prefix, flags) \
    VALUE(prefix "x0", flags), VALUE(prefix "x1", flags), \
    VALUE(prefix "x2", (flags) | OPERAND_OPTIONAL), VALUE(prefix "x3", (flags) | OPERAND_OPTIONAL), \
    VALUE(prefix "x4", (flags) | OPERAND_OPTIONAL), VALUE(prefix "x5", (flags) | OPERAND_OPTIONAL), \
    VALUE(prefix "x6", (flags) | OPERAND_OPTIONAL), VALUE(prefix "x7", (flags) | OPERAND_OPTIONAL)

#define CONCAT \
    .version = 1, \
    .extents = {.rows = '*'}, \
    .attributes = ATTRIBUTE_AXES, \
    .plan_gpu = plan_gpu, \
    .cpu = CPU_KERNELS(concat_cpu)
/* clang-format on */

const struct op_contract concat_backward_contract = {
    .name = "concat_backward",
    .op_type = "concat-backward",
    CONCAT,
    .inputs = {VALUE("d_y", 0), PIECES("", OPERAND_SHAPE_ONLY)},
    .outputs = {PIECES(GRADIENT_PREFIX, OPERAND_GRADIENT)},
    .shape_rule = backward_rule,
    .is_backward = true,
};

const struct op_contract concat_contract = {
    .name = "concat",
    .op_type = "concat",
    CONCAT,
    .inputs = {PIECES("", 0)},
    .outputs = {VALUE("y", 0)},
    .shape_rule = whole_shape,
    .backward = &concat_backward_contract,
    .samples = samples,
};
