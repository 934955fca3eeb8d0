/* The role table: the one list of ops. Each row is defined in its family's folder. */
#include "ops/contract.h"
#include "ops/custom/custom.h"

#include <string.h>

/* clang-format off */
#define CONTRACTS(ROW) \
    ROW(add) ROW(mul) ROW(matmul_nt) ROW(linear) ROW(rms_norm) \
    ROW(gelu) ROW(silu) ROW(relu) ROW(swiglu) ROW(sdpa) \
    ROW(layer_norm) ROW(rope) ROW(embedding) ROW(cross_entropy) ROW(copy) \
    ROW(clip_gradients) ROW(adamw) ROW(tally) ROW(argmax) ROW(pack_signs) ROW(clear) \
    ROW(add_backward) ROW(mul_backward) ROW(matmul_nt_backward) ROW(linear_backward) \
    ROW(rms_norm_backward) ROW(gelu_backward) ROW(silu_backward) ROW(relu_backward) \
    ROW(swiglu_backward) ROW(sdpa_backward) ROW(layer_norm_backward) ROW(rope_backward) \
    ROW(embedding_backward) ROW(cross_entropy_backward) ROW(copy_backward) \
    ROW(sgd) ROW(next_random) ROW(grouped_matmul_nt) ROW(grouped_matmul_nt_backward) \
    ROW(hash_route) ROW(top_k) ROW(top_k_backward) ROW(route) \
    ROW(route_gather) ROW(route_gather_backward) ROW(route_combine) ROW(route_combine_backward) \
    ROW(draw_classes) ROW(row_dot) ROW(row_dot_backward) \
    ROW(sampled_logits) ROW(sampled_logits_backward) ROW(permute) ROW(permute_backward) \
    ROW(sub) ROW(sub_backward) ROW(div) ROW(div_backward) \
    ROW(scale) ROW(scale_backward) ROW(exp) ROW(exp_backward) \
    ROW(log) ROW(log_backward) ROW(sqrt) ROW(sqrt_backward) \
    ROW(tanh) ROW(tanh_backward) ROW(sigmoid) ROW(sigmoid_backward) \
    ROW(cast) ROW(cast_backward) ROW(dropout) ROW(dropout_backward) \
    ROW(sum) ROW(sum_backward) ROW(mean) ROW(mean_backward) \
    ROW(concat) ROW(concat_backward) ROW(mse) ROW(mse_backward) \
    ROW(huber) ROW(huber_backward) ROW(binary_cross_entropy) ROW(binary_cross_entropy_backward) \
    ROW(attention_scores) ROW(softmax) ROW(attention_values) \
    ROW(attention_scores_backward) ROW(softmax_backward) ROW(attention_values_backward) \
    ROW(rope_sdpa) ROW(rope_sdpa_backward) /* a graph tries these before rope_qk */ \
    ROW(add_rms_norm) ROW(add_layer_norm) ROW(rope_qk) ROW(rope_qk_backward) \
    ROW(gated_linear) ROW(qkv_projection) ROW(linear_activation) \
    ROW(qkv_projection_backward) ROW(gate_up_backward) \
    ROW(linear_cross_entropy) ROW(linear_cross_entropy_backward) \
    ROW(swiglu_linear_backward) ROW(activation_linear_backward) ROW(linear_residual)

#define DECLARE(name) extern const struct op_contract name##_contract;
CONTRACTS(DECLARE)

#define ADDRESS(name) &name##_contract,
static const struct op_contract *const contracts[] = {CONTRACTS(ADDRESS)};
/* clang-format on */

uint32_t contract_count(void)
{
    return COUNT_OF(contracts);
}

const struct op_contract *contract_at(uint32_t index)
{
    return contracts[index];
}

const struct op_contract *contract_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(contracts); i++) {
        if (strcmp(contracts[i]->name, name) == 0)
            return contracts[i];
    }
    return custom_find(name);
}

sm86t_status contract_find(const struct op_contract **out, const char *name)
{
    REQUIRE(name, "the op's contract is NULL");
    const struct op_contract *found = contract_named(name);
    REQUIRE(found, "there is no op named \"%s\"", name);
    *out = found;
    return SM86T_OK;
}
