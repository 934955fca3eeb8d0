/* The contract of scaled dot-product attention. */
#include "ops/contract.h"
#include "ops/attention/attention.h"

#include <inttypes.h>
#include <math.h>

sm86t_status attention_refine_heads(struct op_problem *problem, int64_t key_heads)
{
    int64_t heads = problem->extents.heads;
    int64_t head_size = problem->extents.depth;
    REQUIRE(key_heads > 0 && heads > 0 && heads % key_heads == 0,
            "q has %" PRId64 " heads, which must be a positive multiple of k's %" PRId64, heads,
            key_heads);
    REQUIRE(head_size > 0, "the head size is 0, and must be at least 1");
    problem->attributes.scale =
        attribute_or_default(problem->attributes.scale, (float)(1 / sqrt((double)head_size)));
    return SM86T_OK;
}

int sdpa_documents_input(const struct op_problem *problem)
{
    return problem->contract->is_backward ? SDPA_BACKWARD_DOCUMENTS : SDPA_DOCUMENTS;
}

static sm86t_status refine(struct op_problem *problem)
{
    const sm86t_attributes *attributes = &problem->attributes;
    const struct operand *k =
        &problem->inputs[problem->contract->is_backward ? SDPA_BACKWARD_K : SDPA_K];
    int64_t head_size = problem->extents.depth;
    TRY(attention_refine_heads(problem, k->shape[SDPA_HEAD]));
    if (head_size > SDPA_MAX_HEAD_SIZE)
        return failure(SM86T_ERROR_UNSUPPORTED, "the head size is %" PRId64 ", and the most is %d",
                       head_size, SDPA_MAX_HEAD_SIZE);
    REQUIRE(!attributes->window || attributes->causal,
            "the attribute window is %" PRId64 ", but a window needs the attribute causal",
            attributes->window);
    REQUIRE(!operand_present(&problem->inputs[sdpa_documents_input(problem)]) ||
                problem->extents.queries == problem->extents.keys,
            "there are %" PRId64 " queries and %" PRId64
            " keys, and documents need as many of each",
            problem->extents.queries, problem->extents.keys);
    return SM86T_OK;
}

static const struct op_sample samples[] = {
    {"B=1 Q=52 K=52 H=1 G=1 D=16", {.causal = SM86T_CAUSAL_END}},
    {"B=12 Q=64 K=64 H=4 G=2 D=32", {.causal = SM86T_CAUSAL_END}},
    {"B=8 Q=1024 K=1024 H=14 G=2 D=64", {.causal = SM86T_CAUSAL_END}},
    {"B=1 Q=512 K=512 H=9 G=3 D=64", {.causal = SM86T_CAUSAL_END}},
    {"B=8 Q=1024 K=1024 H=14 G=2 D=64 documents:i32", {.causal = SM86T_CAUSAL_END}},
    {"B=2 Q=90 K=90 H=2 G=1 D=16 documents:i64"},
    {"B=1 Q=70 K=200 H=2 G=2 D=32", {.causal = SM86T_CAUSAL_END, .window = 48}},
    {"B=1 Q=40 K=40 H=2 G=2 D=80 -lse -d_q"},
    {"B=2 Q=200 K=300 H=2 G=2 D=128"},
    {"B=2 Q=33 K=47 H=2 G=1 D=24 mask:bool"},
    {"B=2 Q=33 K=47 H=2 G=1 D=7 mask:* +d_q +d_k +d_v"},
    {"B=1 Q=64 K=64 H=1 G=1 D=256", {.causal = SM86T_CAUSAL_START}},
    {0},
};

/* clang-format off */
#define QUERIES(name, flags) {name, "BQHD", TYPE_FLOAT, OPERAND_SAME_TYPE | (flags), LAYOUT_STRIDED}
#define KEYS(name, flags) {name, "BKGD", TYPE_FLOAT, OPERAND_SAME_TYPE | (flags), LAYOUT_STRIDED}
#define LSE(flags) {"lse", "BHQ", TYPE_F32, flags, LAYOUT_DENSE}

#define VISIBILITY(mask_shape) \
    {"mask", mask_shape, TYPE_FLOAT | TYPE_BOOL, OPERAND_OPTIONAL | OPERAND_BROADCASTS, LAYOUT_ANY}, \
    {"documents", "BQ", TYPE_INDEX, OPERAND_OPTIONAL, LAYOUT_DENSE}

#define ATTENTION \
    .version = 1, \
    .extents = {.rows = 'B', .depth = 'D', .heads = 'H', .queries = 'Q', .keys = 'K'}, \
    .attributes = ATTRIBUTE_ATTENTION, \
    .providers = SM86T_PROVIDER_ATTENTION, \
    .refine = refine
/* clang-format on */

const struct op_contract sdpa_backward_contract = {
    .name = "sdpa_backward",
    .op_type = "attention-backward",
    ATTENTION,
    .inputs = {QUERIES("d_y", 0), QUERIES("q", 0), KEYS("k", 0), KEYS("v", 0), QUERIES("y", 0),
               LSE(0), VISIBILITY("BHQK")},
    .outputs = {QUERIES("d_q", OPERAND_GRADIENT), KEYS("d_k", OPERAND_GRADIENT),
                KEYS("d_v", OPERAND_GRADIENT)},
    .is_backward = true,
    .plan_gpu = sdpa_backward_plan_gpu,
    .cpu = CPU_KERNELS(sdpa_backward_cpu),
};

const struct op_contract sdpa_contract = {
    .name = "sdpa",
    .op_type = "attention",
    ATTENTION,
    .inputs = {QUERIES("q", 0), KEYS("k", 0), KEYS("v", 0), VISIBILITY("BHQK")},
    .outputs = {QUERIES("y", 0), LSE(OPERAND_OPTIONAL)},
    .backward = &sdpa_backward_contract,
    .fused_by = SM86T_PROVIDER_ATTENTION,
    .parts = {{"attention_scores", "q k", "scores"},
              {"softmax", "scores", "weights"},
              {"attention_values", "weights v", "y"}},
    .plan_gpu = sdpa_plan_gpu,
    .cpu = CPU_KERNELS(sdpa_cpu),
    .samples = samples,
};

static sm86t_status refine_with_rope(struct op_problem *problem)
{
    TRY(refine(problem));
    return steps_check(&(struct step_list){problem, rope_sdpa_walk});
}

static const struct op_sample rope_samples[] = {
    {"B=12 Q=64 H=4 G=2 D=32 P=64", {.causal = SM86T_CAUSAL_END}},
    {"B=8 Q=1024 H=14 G=2 D=64 P=1024", {.causal = SM86T_CAUSAL_END}},
    {"B=1 Q=512 H=9 G=3 D=64 P=512 documents:i32 positions:i32", {.causal = SM86T_CAUSAL_END}},
    {"B=2 Q=20 H=2 G=1 D=32 P=20", {.rope_pairing = SM86T_ROPE_ADJACENT}},
    {0},
};

/* clang-format off */
#define OWN_KEYS(name, flags) {name, "BQGD", TYPE_FLOAT, OPERAND_SAME_TYPE | (flags), LAYOUT_STRIDED}

#define VISIBILITY_AND_ANGLES \
    VISIBILITY("BHQQ"), \
    {"table", "PD", TYPE_F32, 0, LAYOUT_DENSE}, \
    {"positions", "BQ", TYPE_INDEX, OPERAND_OPTIONAL, LAYOUT_DENSE}

#define ROTATED_ATTENTION \
    .version = 1, \
    .extents = {.rows = 'B', .depth = 'D', .heads = 'H', .queries = 'Q', .keys = 'Q'}, \
    .attributes = ATTRIBUTE_ATTENTION | ATTRIBUTE_ROPE, \
    .providers = SM86T_PROVIDER_ATTENTION, \
    .fused_by = SM86T_PROVIDER_ATTENTION, \
    .refine = refine_with_rope, \
    .plan_gpu = rope_sdpa_plan_gpu, \
    .cpu = CPU_KERNELS(rope_sdpa_cpu), \
    .samples = rope_samples
/* clang-format on */

const struct op_contract rope_sdpa_backward_contract = {
    .name = "rope_sdpa_backward",
    .op_type = "attention-backward",
    ROTATED_ATTENTION,
    .inputs = {QUERIES("d_y", 0), QUERIES("y_q", 0), OWN_KEYS("y_k", 0), OWN_KEYS("v", 0),
               QUERIES("y", 0), LSE(0), VISIBILITY_AND_ANGLES},
    .outputs = {QUERIES("d_q", OPERAND_OPTIONAL), OWN_KEYS("d_k", OPERAND_OPTIONAL),
                OWN_KEYS("d_v", OPERAND_GRADIENT)},
    .is_backward = true,
    .parts = {{"sdpa_backward", "d_y y_q y_k v y lse mask documents", "d_y_q d_y_k d_v"},
              {"rope_backward", "d_y_k table positions", "d_k"},
              {"rope_backward", "d_y_q table positions", "d_q"}},
};

const struct op_contract rope_sdpa_contract = {
    .name = "rope_sdpa",
    .op_type = "attention",
    ROTATED_ATTENTION,
    .inputs = {QUERIES("q", 0), OWN_KEYS("k", 0), OWN_KEYS("v", 0), VISIBILITY_AND_ANGLES},
    .outputs = {QUERIES("y", 0), LSE(OPERAND_OPTIONAL), QUERIES("y_q", 0), OWN_KEYS("y_k", 0)},
    .parts = {{"rope", "q table positions", "y_q"},
              {"rope", "k table positions", "y_k"},
              {"sdpa", "y_q y_k v mask documents", "y lse"}},
};
