/* Cases for the fused ops. Their references are those of their parts, one after another. */
#include "ops/parts.h"

#include <string.h>

static double position(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'T'), false);
}

static double stray_position(struct draw draw)
{
    return draw_index(draw, trial_size(draw.trial, 'T'), true);
}

/* The mean of a wide row about 0 nearly cancels, and so could be checked only loosely. */
static double off_centre(struct draw draw)
{
    return random_uniform(draw.seed, -1, 3);
}

/* clang-format off */
#define FACTOR(name, shape) {name, shape, SHARED_FLOAT}
#define PASSED(name, shape) {name, shape, SHARED_FLOAT, OUT | OPTIONAL}
#define RESULT(name, shape) {name, shape, ANY_FLOAT, OUT}
#define BIAS(name, shape) {name, shape, ANY_FLOAT, OPTIONAL}
#define D(name, shape) {"d_" name, shape, ANY_FLOAT, GRADIENT}
#define STATISTIC(name) {name, "R", ONLY_F32, OUT | OPTIONAL}
#define ADDENDS FACTOR("a", "RC"), {"b", "RC", ANY_FLOAT}, {"weight", "C", ANY_FLOAT}
#define HEADS(name, shape, traits) {name, shape, ANY_FLOAT, traits}
#define ANGLES {"table", "TD", ONLY_F32}, {"positions", "BT", ANY_INDEX, OPTIONAL, position}
#define QKV FACTOR("x", "RK"), FACTOR("q_weight", "NK"), FACTOR("k_weight", "OK"), \
    FACTOR("v_weight", "PK")
#define GATED FACTOR("x", "RK"), FACTOR("gate_weight", "NK"), FACTOR("up_weight", "NK")
#define PRODUCT FACTOR("x", "RK"), FACTOR("weight", "NK")

static const struct op_rule norm_rules[] = {
    {"add_rms_norm", compose_parts,
     {ADDENDS, RESULT("y", "RC"), PASSED("sum", "RC"), STATISTIC("rstd")},
     {{"add", "a b sum"}, {"rms_norm", "sum weight y rstd"}}},
    {"add_layer_norm", compose_parts,
     {ADDENDS, BIAS("bias", "C"), RESULT("y", "RC"), PASSED("sum", "RC"), STATISTIC("mean"),
      STATISTIC("rstd")},
     {{"add", "a b sum"}, {"layer_norm", "sum weight bias y mean rstd"}}},
};

static const struct op_rule rope_rules[] = {
    {"rope_qk", compose_parts,
     {HEADS("q", "BTHD", 0), HEADS("k", "BTGD", 0), ANGLES, HEADS("y_q", "BTHD", OUT),
      HEADS("y_k", "BTGD", OUT)},
     {{"rope", "q table positions y_q"}, {"rope", "k table positions y_k"}}},
    {"rope_qk_backward", compose_parts,
     {HEADS("d_y_q", "BTHD", 0), HEADS("d_y_k", "BTGD", 0), ANGLES, D("q", "BTHD"), D("k", "BTGD")},
     {{"rope_backward", "d_y_q table positions d_q"},
      {"rope_backward", "d_y_k table positions d_k"}}},
};

static const struct op_rule group_rules[] = {
    {"qkv_projection", compose_parts,
     {QKV, BIAS("q_bias", "N"), BIAS("k_bias", "O"), BIAS("v_bias", "P"), RESULT("q", "RN"),
      RESULT("k", "RO"), RESULT("v", "RP")},
     {{"linear", "x q_weight q_bias q"}, {"linear", "x k_weight k_bias k"},
      {"linear", "x v_weight v_bias v"}}},
    {"qkv_projection_backward", compose_parts,
     {FACTOR("d_q", "RN"), FACTOR("d_k", "RO"), FACTOR("d_v", "RP"), QKV, D("x", "RK"),
      D("q_weight", "NK"), D("k_weight", "OK"), D("v_weight", "PK"), D("q_bias", "N"),
      D("k_bias", "O"), D("v_bias", "P")},
     {{"linear_backward", "d_q x q_weight d_x d_q_weight d_q_bias"},
      {"linear_backward", "d_k x k_weight d_x d_k_weight d_k_bias"},
      {"linear_backward", "d_v x v_weight d_x d_v_weight d_v_bias"}}},
};

static const struct op_rule epilogue_rules[] = {
    {"gated_linear", compose_parts,
     {GATED, BIAS("gate_bias", "N"), BIAS("up_bias", "N"), RESULT("y", "RN"), PASSED("gate", "RN"),
      PASSED("up", "RN")},
     {{"linear", "x gate_weight gate_bias gate"}, {"linear", "x up_weight up_bias up"},
      {"swiglu", "gate up y"}}},
    {"gate_up_backward", compose_parts,
     {FACTOR("d_gate", "RN"), FACTOR("d_up", "RN"), GATED, D("x", "RK"), D("gate_weight", "NK"),
      D("up_weight", "NK"), D("gate_bias", "N"), D("up_bias", "N")},
     {{"linear_backward", "d_gate x gate_weight d_x d_gate_weight d_gate_bias"},
      {"linear_backward", "d_up x up_weight d_x d_up_weight d_up_bias"}}},
    {"swiglu_linear_backward", compose_parts,
     {FACTOR("d_y", "RN"), PRODUCT, FACTOR("gate", "RK"), FACTOR("up", "RK"), D("gate", "RK"),
      D("up", "RK"), D("weight", "NK"), D("bias", "N")},
     {{"linear_backward", "d_y x weight d_x d_weight d_bias"},
      {"swiglu_backward", "d_x gate up d_gate d_up"}}},
    {"linear_activation", compose_parts,
     {PRODUCT, BIAS("bias", "N"), RESULT("y", "RN"), PASSED("pre", "RN")},
     {{"linear", "x weight bias pre"}, {"f", "pre y"}}},
    {"linear_residual", compose_parts,
     {PRODUCT, BIAS("bias", "N"), {"residual", "RN", ANY_FLOAT, IN_PLACE},
      {"y", "RN", ANY_FLOAT, OUT | IN_PLACE}, PASSED("pre", "RN")},
     {{"linear", "x weight bias pre"}, {"add", "residual pre y"}}},
    {"activation_linear_backward", compose_parts,
     {FACTOR("d_y", "RN"), PRODUCT, FACTOR("pre", "RK"), D("pre", "RK"), D("weight", "NK"),
      D("bias", "N")},
     {{"linear_backward", "d_y x weight d_x d_weight d_bias"}, {"f_backward", "d_x pre d_pre"}}},
};
/* clang-format on */

static const struct op_case norm_cases[] = {
    {"add_rms_norm", {6, 64}, THOROUGH},
    {"add_rms_norm", {33, 31}, .attributes.epsilon = 0.25F},
    {"add_rms_norm", {3, 896}},
    {"add_rms_norm", {2, 20011}, LARGE},
    {"add_rms_norm", {300, 128}, LARGE},
    {"add_layer_norm", {6, 64}, THOROUGH, .given = {{"bias"}}},
    {"add_layer_norm", {3, 1}},
    {"add_layer_norm", {5, 896}, THOROUGH, .given = {{"bias"}, {"a", off_centre}}},
    {"add_layer_norm", {2, 7168}, LARGE, .given = {{"bias"}}},
    {"add_layer_norm", {2, 1025}, .given = {{"bias"}}},
    {"add_layer_norm", {2, 16392}, LARGE},
};

/* Batch, tokens, heads, key heads, head size. */
static const struct op_case rope_cases[] = {
    {"rope_qk", {2, 5, 4, 2, 32}, THOROUGH},
    {"rope_qk",
     {3, 4, 3, 1, 6},
     .attributes.rope_pairing = SM86T_ROPE_ADJACENT,
     .given = {{"positions"}}},
    {"rope_qk", {2, 7, 2, 2, 16}, .note = "out-of-range", .given = {{"positions", stray_position}}},
    {"rope_qk", {4, 65, 4, 2, 64}, LARGE},
};

#define QKV_BIASES .given = {{"q_bias"}, {"k_bias"}, {"v_bias"}}

/* Rows, the three widths, depth. */
static const struct op_case group_cases[] = {
    {"qkv_projection", {18, 32, 16, 24, 40}, THOROUGH, QKV_BIASES},
    {"qkv_projection", {7, 13, 5, 9, 19}, .given = {{"k_bias"}}},
    {"qkv_projection", {1, 1, 1, 1, 1}},
    {"qkv_projection", {5, 8, 0, 8, 16}, QKV_BIASES},
    {"qkv_projection", {5, 8, 8, 8, 0}, QKV_BIASES},
    {"qkv_projection", {130, 136, 64, 72, 48}, LARGE, QKV_BIASES},
    {"qkv_projection", {1100, 16, 8, 8, 16}, LARGE, QKV_BIASES},
};

#define RELU .note = "relu", .attributes.activation = SM86T_ACTIVATION_RELU
#define SILU .note = "silu", .attributes.activation = SM86T_ACTIVATION_SILU
#define GELU(form)                                                                                 \
    .note = #form,                                                                                 \
    .attributes = {.activation = SM86T_ACTIVATION_GELU, .gelu_form = SM86T_GELU_##form}

/* Rows, N, K. */
static const struct op_case epilogue_cases[] = {
    {"gated_linear", {18, 24, 40}, THOROUGH, .given = {{"gate_bias"}, {"up_bias"}}},
    {"gated_linear", {7, 13, 19}, .given = {{"up_bias"}}},
    {"gated_linear", {4, 8, 0}, .given = {{"gate_bias"}, {"up_bias"}}},
    {"gated_linear", {129, 136, 48}, LARGE},
    {"gated_linear", {5, 16, 1100}, LARGE},
    {"gated_linear", {780, 20, 4}, LARGE},
    {"gated_linear", {50, 8, 392}, LARGE},
    {"gate_up_backward", {18, 24, 40}, THOROUGH},
    {"gate_up_backward", {7, 13, 19}},
    {"gate_up_backward", {4, 0, 8}},
    {"gate_up_backward", {129, 136, 48}, LARGE},
    {"swiglu_linear_backward", {18, 24, 40}, THOROUGH},
    {"swiglu_linear_backward", {7, 13, 19}},
    {"swiglu_linear_backward", {4, 0, 8}},
    {"swiglu_linear_backward", {129, 48, 136}, LARGE},
    {"swiglu_linear_backward", {50, 392, 8}, LARGE},
    {"swiglu_linear_backward", {5, 1100, 16}, LARGE},
    {"linear_activation", {18, 24, 40}, THOROUGH, GELU(TANH), .given = {{"bias"}}},
    {"linear_activation", {7, 13, 19}, GELU(ERF)},
    {"linear_activation", {9, 16, 8}, RELU, .given = {{"bias"}}},
    {"linear_activation", {129, 136, 48}, LARGE, SILU},
    {"linear_residual", {18, 24, 40}, THOROUGH, .given = {{"bias"}}},
    {"linear_residual", {129, 136, 48}, LARGE},
    {"linear_residual", {5, 13, 1100}, LARGE},
    {"activation_linear_backward", {18, 24, 40}, THOROUGH, GELU(TANH)},
    {"activation_linear_backward", {7, 13, 19}, GELU(ERF)},
    {"activation_linear_backward", {9, 16, 8}, RELU},
    {"activation_linear_backward", {129, 48, 136}, LARGE, SILU},
};

static void finish_random_rope(struct op_case *drawn, uint64_t *seed)
{
    drawn->sizes[2] *= drawn->sizes[3];
    drawn->sizes[4] *= 2;
    drawn->attributes.rope_pairing = random_bits(seed) & 1;
}

static void finish_random_epilogue(struct op_case *drawn, uint64_t *seed)
{
    if (strstr(drawn->contract, "activation"))
        drawn->attributes.activation =
            (uint32_t)random_between(seed, SM86T_ACTIVATION_RELU, SM86T_ACTIVATION_SILU);
}

#define LISTS(name) name##_rules, LENGTH(name##_rules), name##_cases, LENGTH(name##_cases)

const struct op_family fused_norm_family = {"RC", LISTS(norm), {24, 600}};
const struct op_family fused_rope_family = {
    "BTHGD", LISTS(rope), {3, 20, 3, 2, 40}, finish_random_rope};
const struct op_family fused_group_family = {"RNOPK", LISTS(group), {50, 50, 30, 30, 50}};
const struct op_family fused_epilogue_family = {
    "RNK", LISTS(epilogue), {70, 70, 70}, finish_random_epilogue};
