/* Draws random graphs. */
#include "graph/experiment.h"

#include "ops/parts.h"

#include <string.h>

static int64_t some_size(struct experiment *experiment)
{
    return 4 << below(experiment, 3);
}

static struct view *slice_to(struct experiment *experiment, struct view *view, uint32_t axis,
                             int64_t count)
{
    int64_t spare = view->shape.sizes[axis] - count;
    return spare ? shadow_slice(experiment->shadow, view, axis, below(experiment, spare + 1), count)
                 : view;
}

/* Unlike statistics and scalars, these have gradients. */
static bool is_matrix_or_heads(const struct view *view)
{
    return view->shape.rank == 2 || view->shape.rank == ARRAY_RANK;
}

/* Part of something that the graph has, with the newest most likely; or else a new leaf. */
static struct view *some_matrix(struct experiment *experiment, int64_t rows, int64_t width)
{
    struct shadow *shadow = experiment->shadow;
    for (int i = shadow->storage_count - 1; i >= 0 && !experiment->shares_nothing; i--) {
        struct view *whole = shadow->storages[i].whole;
        if (whole->storage->dtype != shadow->dtype || !is_matrix_or_heads(whole) ||
            whole->count < rows * width || below(experiment, 2))
            continue;
        int64_t whole_width =
            whole->count / rows >= 2 * width && below(experiment, 2) ? 2 * width : width;
        if (whole->count % whole_width)
            continue;
        struct view *matrix =
            shadow_reshape(shadow, whole, SHAPE(whole->count / whole_width, whole_width));
        return slice_to(experiment, slice_to(experiment, matrix, 0, rows), 1, width);
    }
    static const enum origin origins[] = {FROM_INPUT, FROM_INPUT, FROM_PARAMETER, FROM_PARAMETER,
                                          FROM_FROZEN};
    return shadow_leaf(shadow, origins[below(experiment, LENGTH(origins))], shadow->dtype,
                       SHAPE(rows, width), NULL);
}

static struct view *some_operand(struct experiment *experiment, const struct array *array)
{
    struct shape shape = shape_of(array);
    if (array->rule->kind > SHARED_FLOAT)
        return shadow_leaf(experiment->shadow, FROM_CONSTANT, array->dtype, shape, array->before);
    int64_t width =
        array->shape[array->rank - 1] * (array->rank == ARRAY_RANK ? array->shape[2] : 1);
    struct view *view = shadow_reshape(experiment->shadow,
                                       some_matrix(experiment, array->count / width, width), shape);
    assert_non_null(view);
    return view;
}

static struct view *add_op(struct experiment *experiment, struct op_case declared)
{
    struct trial trial;
    struct step step = {declared};
    trial_draw(&trial, rule_named(declared.contract), &declared, experiment->shadow->dtype, NULL);
    for (int i = 0; !(trial.arrays[i].rule->traits & OUT); i++)
        step.operands[i] =
            trial.arrays[i].present ? some_operand(experiment, &trial.arrays[i]) : NULL;
    trial_free(&trial);
    return shadow_op(experiment->shadow, step);
}

/* One of the rule's parts, over the views of the whole's operands, which it draws as it needs. */
static void add_part(struct experiment *experiment, struct trial *whole, const struct part *part,
                     struct view **views)
{
    struct step step = {part_case(whole, part)};
    const struct op_rule *rule = rule_named(step.declared.contract);
    int inputs = 0;
    for (; !(rule->operands[inputs].traits & OUT); inputs++) {
        const struct array *array = part_operand(whole, part, inputs);
        struct view **view = &views[array - whole->arrays];
        if (!*view && array->present)
            *view = some_operand(experiment, array);
        step.operands[inputs] = *view;
    }
    if (strcmp(rule->contract, "linear") == 0 && !step.operands[inputs - 1])
        step.declared.contract = "matmul_nt";
    const struct storage *output = shadow_op(experiment->shadow, step)->storage;
    for (int i = inputs; i < rule_operand_count(rule); i++)
        views[part_operand(whole, part, i) - whole->arrays] = output++->whole;
}

/* The shadow always has the parts. The graph has them too, or else the fused op by name. */
static struct view *add_fused_op(struct experiment *experiment, struct op_case declared)
{
    struct shadow *shadow = experiment->shadow;
    struct trial whole;
    struct view *views[MOST_OPERANDS] = {0};
    bool by_name = below(experiment, 4) == 0;
    trial_draw(&whole, rule_named(declared.contract), &declared, shadow->dtype, NULL);
    views[0] = some_operand(experiment, &whole.arrays[0]);
    experiment->shares_nothing = below(experiment, 3); /* or parts would seldom be free to join */
    int inputs = 1;
    for (; !(whole.arrays[inputs].rule->traits & OUT); inputs++) {
        if (by_name && whole.arrays[inputs].present)
            views[inputs] = some_operand(experiment, &whole.arrays[inputs]);
    }
    shadow->on_host_only = by_name;
    for (int i = 0; i < MOST_PARTS && whole.rule->parts[i].contract; i++)
        add_part(experiment, &whole, &whole.rule->parts[i], views);
    shadow->on_host_only = false;
    if (by_name)
        shadow_record(shadow, &whole, views);
    trial_free(&whole);
    return views[inputs];
}

/* As in a feed-forward block, where the backward ops of this product and of `x` can be joined. */
static struct view *add_product_of(struct experiment *experiment, struct view *x)
{
    int64_t width = some_size(experiment);
    struct step step = {{"matmul_nt", {x->shape.sizes[0], width, x->shape.sizes[1]}}, {x}};
    step.operands[1] = some_matrix(experiment, width, x->shape.sizes[1]);
    return shadow_op(experiment->shadow, step);
}

static struct view *add_some_op(struct experiment *experiment)
{
    int64_t rows = some_size(experiment);
    int64_t width = some_size(experiment);
    int64_t other = some_size(experiment);
    const char *bias = below(experiment, 2) ? "bias" : NULL;
    const struct op_case choices[] = {
        {"add", {rows, width}},
        {"add", {other, width}},
        {"add", {rows, other}},
        {"mul", {rows, width}},
        {"copy", {rows, width}},
        {"swiglu", {rows, width}},
        {"gelu", {rows, width}, .attributes.gelu_form = SM86T_GELU_TANH},
        {"silu", {rows, width}},
        {"relu", {rows, width}},
        {"matmul_nt", {rows, other, width}},
        {"linear", {rows, other, width}},
        {"rms_norm", {rows, width}, .attributes.epsilon = 0.25F},
        {"layer_norm", {rows, width}, .attributes.epsilon = 0.25F, .given = {{bias}}},
        {"embedding", {other, width, rows}},
        {"rope", {2, rows / 2, 1, width, rows}},
        {"sdpa", {1, rows, other, 2, 1, 8}, .attributes.causal = SM86T_CAUSAL_END},
        {"add_rms_norm", {rows, width}, .attributes.epsilon = 0.25F},
        {"add_layer_norm", {rows, width}, .attributes.epsilon = 0.25F, .given = {{bias}}},
        {"rope_qk", {1, rows, 2, 1, 8}},
        {"qkv_projection", {rows, width, other, other, 8}, .given = {{"q_bias"}, {"v_bias"}}},
        {"qkv_projection", {rows, other, 8, 8, width}},
        {"qkv_projection", {rows, 8, 8, 8, other}},
        {"gated_linear", {rows, other, width}},
        {"gated_linear", {rows, other, width}, .given = {{"gate_bias"}, {"up_bias"}}},
        {"linear_activation",
         {rows, other, width},
         .given = {{bias}},
         .attributes.activation = SM86T_ACTIVATION_RELU + (uint32_t)below(experiment, 3)},
    };
    struct op_case chosen = choices[below(experiment, LENGTH(choices))];
    if (!rule_named(chosen.contract)->parts[0].contract)
        return add_op(experiment, chosen);
    struct view *y = add_fused_op(experiment, chosen);
    if (y->shape.rank == 2 && below(experiment, 3))
        y = add_product_of(experiment, y);
    experiment->shares_nothing = false;
    return y;
}

/* Cut along up to three axes, so that it need not be a matrix of contiguous rows. */
static struct view *some_block_of(struct experiment *experiment, struct view *view)
{
    if (below(experiment, 2))
        return view;
    view = shadow_reshape(experiment->shadow, view, SHAPE(view->count / 16, 4, 4));
    for (uint32_t axis = 0; axis < view->shape.rank; axis++)
        view = slice_to(experiment, view, axis, 1 + below(experiment, view->shape.sizes[axis]));
    return view;
}

static void add_seed(struct experiment *experiment, struct view *view)
{
    struct root *root = &experiment->roots[experiment->root_count++];
    root->view = some_block_of(experiment, view);
    assert_ok(sm86t_graph_seed(experiment->shadow->graph, &root->input, root->view->value));
}

static void add_loss(struct experiment *experiment)
{
    struct root *root = &experiment->roots[experiment->root_count++];
    root->view = add_op(experiment, (struct op_case){"cross_entropy", {4, some_size(experiment)}});
    root->weights[0] = exact(1);
    assert_ok(sm86t_graph_loss(experiment->shadow->graph, root->view->value, 0));
}

void experiment_record(struct experiment *experiment)
{
    struct shadow *shadow = experiment->shadow;
    int64_t ops = 1 + below(experiment, shadow->dtype == SM86T_F32 ? 8 : 3);
    struct view *outputs[MOST_STEPS] = {0};
    for (int i = 0; i < ops; i++)
        outputs[i] = add_some_op(experiment);
    int64_t ending = below(experiment, 3);
    if (ending > 0)
        add_loss(experiment);
    if (ending < 2) {
        add_seed(experiment, outputs[ops - 1]);
        add_seed(experiment, outputs[below(experiment, ops)]);
    }
    for (int i = 0; i < shadow->storage_count; i++) {
        const struct storage *storage = &shadow->storages[i];
        bool is_output = storage->origin == FROM_OP && is_matrix_or_heads(storage->whole);
        if (storage->origin == FROM_INPUT ? below(experiment, 4)
                                          : is_output && !below(experiment, 5))
            assert_ok(
                sm86t_graph_gradient(shadow->graph, &experiment->wanted[i], storage->whole->value));
        experiment->kept[i] = storage == experiment->roots[0].view->storage ||
                              (storage->origin == FROM_OP && !below(experiment, 6));
        if (experiment->kept[i])
            assert_ok(sm86t_graph_keep(shadow->graph, storage->whole->value));
    }
}
