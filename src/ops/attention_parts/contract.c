/* The contracts of attention's parts, and the products that they come to. */
#include "ops/contract.h"
#include "ops/attention_parts/attention_parts.h"

enum {
    SCORES,
    SCORES_BACKWARD,
    VALUES,
    VALUES_BACKWARD
};

/* For each op, how each output is made from two inputs. */
static const struct recipe {
    enum head_form form;
    int left;
    int right;
} recipes[][HEAD_PRODUCTS_MOST] = {
    [SCORES] = {{HEAD_SQUARES, 0, 1}},
    [SCORES_BACKWARD] = {{HEAD_QUERIES, 0, 2}, {HEAD_KEYS, 0, 1}},
    [VALUES] = {{HEAD_QUERIES, 0, 1}},
    [VALUES_BACKWARD] = {{HEAD_SQUARES, 0, 2}, {HEAD_KEYS, 1, 0}},
};

/* Squares have their heads before their tokens, and the others after. */
static struct head_operand locate(const struct operand *operands, int index, bool is_square)
{
    const int64_t *strides = operands[index].strides;
    return (struct head_operand){index, strides[SDPA_BATCH],
                                 strides[is_square ? SDPA_TOKEN : SDPA_HEAD],
                                 strides[is_square ? SDPA_HEAD : SDPA_TOKEN]};
}

/* Each op's last input is k or v. */
static int64_t key_heads(const struct op_problem *problem)
{
    return problem->inputs[contract_input_count(problem->contract) - 1].shape[SDPA_HEAD];
}

static struct head_product product_of(const struct op_problem *problem, int output)
{
    const struct recipe *recipe = &recipes[problem->contract->variation][output];
    const sm86t_extents *extents = &problem->extents;
    bool makes_squares = recipe->form == HEAD_SQUARES;
    bool makes_keys = recipe->form == HEAD_KEYS;
    int64_t summed_tokens = makes_keys ? extents->queries : extents->keys;
    return (struct head_product){
        .form = recipe->form,
        .scale = problem->contract->attributes & ATTRIBUTE_SCALE ? problem->attributes.scale : 1,
        .heads = makes_keys ? key_heads(problem) : extents->heads,
        .group = extents->heads / key_heads(problem),
        .rows = makes_keys ? extents->keys : extents->queries,
        .columns = makes_squares ? extents->keys : extents->depth,
        .depth = makes_squares ? extents->depth : summed_tokens,
        .operands = {locate(problem->inputs, recipe->left, !makes_squares),
                     locate(problem->inputs, recipe->right, false),
                     locate(problem->outputs, output, makes_squares)},
    };
}

int head_products(const struct op_problem *problem, struct head_product *products)
{
    int count = 0;
    for (int output = 0; output < HEAD_PRODUCTS_MOST; output++) {
        if (operand_present(&problem->outputs[output]))
            products[count++] = product_of(problem, output);
    }
    return count;
}

static sm86t_status refine(struct op_problem *problem)
{
    return attention_refine_heads(problem, key_heads(problem));
}

static const struct op_sample product_samples[] = {
    {"B=2 Q=256 K=256 H=4 G=2 D=64"},
    {"B=2 Q=33 K=47 H=2 G=1 D=7 +d_q +d_k +d_v"},
    {0},
};

/* clang-format off */
#define HEADS(name, shape, flags) {name, shape, TYPE_FLOAT, OPERAND_SAME_TYPE | (flags), LAYOUT_STRIDED}

#define PRODUCT(which) \
    .version = 1, \
    .providers = SM86T_PROVIDER_ATTENTION, \
    .extents = {.rows = 'B', .depth = 'D', .heads = 'H', .queries = 'Q', .keys = 'K'}, \
    .refine = refine, \
    .variation = (which), \
    .plan_gpu = head_products_plan_gpu, \
    .cpu = CPU_KERNELS(head_products_cpu)
/* clang-format on */

const struct op_contract attention_scores_backward_contract = {
    .name = "attention_scores_backward",
    .op_type = "attention-scores-backward",
    PRODUCT(SCORES_BACKWARD),
    .inputs = {HEADS("d_scores", "BHQK", 0), HEADS("q", "BQHD", 0), HEADS("k", "BKGD", 0)},
    .outputs = {HEADS("d_q", "BQHD", OPERAND_GRADIENT), HEADS("d_k", "BKGD", OPERAND_GRADIENT)},
    .attributes = ATTRIBUTE_SCALE,
    .is_backward = true,
};

const struct op_contract attention_scores_contract = {
    .name = "attention_scores",
    .op_type = "attention-scores",
    PRODUCT(SCORES),
    .inputs = {HEADS("q", "BQHD", 0), HEADS("k", "BKGD", 0)},
    .outputs = {HEADS("scores", "BHQK", 0)},
    .attributes = ATTRIBUTE_SCALE,
    .backward = &attention_scores_backward_contract,
    .samples = product_samples,
};

const struct op_contract attention_values_backward_contract = {
    .name = "attention_values_backward",
    .op_type = "attention-values-backward",
    PRODUCT(VALUES_BACKWARD),
    .inputs = {HEADS("d_y", "BQHD", 0), HEADS("weights", "BHQK", 0), HEADS("v", "BKGD", 0)},
    .outputs = {HEADS("d_weights", "BHQK", OPERAND_GRADIENT),
                HEADS("d_v", "BKGD", OPERAND_GRADIENT)},
    .is_backward = true,
};

const struct op_contract attention_values_contract = {
    .name = "attention_values",
    .op_type = "attention-values",
    PRODUCT(VALUES),
    .inputs = {HEADS("weights", "BHQK", 0), HEADS("v", "BKGD", 0)},
    .outputs = {HEADS("y", "BQHD", 0)},
    .backward = &attention_values_backward_contract,
    .samples = product_samples,
};
