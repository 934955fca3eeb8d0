/* Describing a product to cuBLASLt, asking for an algorithm, and running it. */
#include "base/error.h"
#include "runtime/cuda/gpu.h"

#include <string.h>

enum {
    MEBIBYTE = 1 << 20,
    HOPPER_CAPABILITY = 90,
};

const char *lt_epilogue_name(enum lt_epilogue epilogue)
{
    static const struct {
        enum lt_epilogue epilogue;
        const char *name;
    } names[] = {
        {LT_RELU, "RELU"},           {LT_BIAS, "BIAS"},
        {LT_RELU_BIAS, "RELU_BIAS"}, {LT_GELU, "GELU"},
        {LT_GELU_BIAS, "GELU_BIAS"}, {LT_DRELU, "DRELU"},
        {LT_GELU_AUX, "GELU_AUX"},   {LT_GELU_AUX_BIAS, "GELU_AUX_BIAS"},
        {LT_DGELU, "DGELU"},         {LT_BGRADB, "BGRADB"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].epilogue == epilogue)
            return names[i].name;
    }
    return "DEFAULT";
}

/* The sizes that NVIDIA advises. */
uint64_t lt_workspace_bytes(const sm86t_target *target)
{
    return (target->compute_capability >= HOPPER_CAPABILITY ? 32 : 4) * (uint64_t)MEBIBYTE;
}

struct setting {
    int attribute;
    const void *value; /* NULL leaves it unset */
    size_t bytes;
};

static int apply(int (*set)(void *, int, const void *, size_t), struct lt_opaque *object,
                 const struct setting *settings, size_t count)
{
    int result = LT_SUCCESS;
    for (size_t i = 0; result == LT_SUCCESS && i < count; i++) {
        if (settings[i].value)
            result = set(object, settings[i].attribute, settings[i].value, settings[i].bytes);
    }
    return result;
}

/* A layout describes its matrix as it is stored, before any transpose. */
static int describe_layouts(const struct lt_api *api, const struct lt_product *product,
                            struct lt_opaque *layouts)
{
    static const int types[] = {
        [SM86T_F32] = LT_TYPE_F32, [SM86T_BF16] = LT_TYPE_BF16, [SM86T_F16] = LT_TYPE_F16};
    const struct {
        sm86t_dtype type;
        int64_t sizes[2];
        bool transposed;
    } matrices[] = {
        [LT_A] = {product->input_type, {product->m, product->k}, product->transpose_a},
        [LT_B] = {product->input_type, {product->k, product->n}, product->transpose_b},
        [LT_D] = {product->output_type, {product->m, product->n}, false},
    };
    int result = LT_SUCCESS;
    for (int i = LT_A; result == LT_SUCCESS && i <= LT_D; i++)
        result = api->cublasLtMatrixLayoutInit_internal(
            &layouts[i], sizeof layouts[i], types[matrices[i].type],
            matrices[i].sizes[matrices[i].transposed], matrices[i].sizes[!matrices[i].transposed],
            product->leading[i]);
    return result;
}

int lt_describe(const struct lt_api *api, const struct lt_product *product,
                void *const operands[LT_OPERANDS], struct lt_descriptors *out)
{
    bool has_bias = product->alignment[LT_BIAS_VECTOR];
    bool has_aux = product->alignment[LT_AUX];
    const struct setting settings[] = {
        {LT_DESC_TRANSA, &(int32_t){product->transpose_a}, sizeof(int32_t)},
        {LT_DESC_TRANSB, &(int32_t){product->transpose_b}, sizeof(int32_t)},
        {LT_DESC_EPILOGUE, &(uint32_t){product->epilogue}, sizeof(uint32_t)},
        {LT_DESC_BIAS_POINTER, has_bias ? &operands[LT_BIAS_VECTOR] : NULL, sizeof(void *)},
        {LT_DESC_AUX_POINTER, has_aux ? &operands[LT_AUX] : NULL, sizeof(void *)},
        {LT_DESC_AUX_LD, has_aux ? &product->leading[LT_AUX] : NULL, sizeof(int64_t)},
    };
    memset(out, 0, sizeof *out);
    int result = api->cublasLtMatmulDescInit_internal(
        &out->operation, sizeof out->operation,
        product->allows_tf32 ? LT_COMPUTE_TF32 : LT_COMPUTE_F32, LT_TYPE_F32);
    if (result == LT_SUCCESS)
        result = apply(api->cublasLtMatmulDescSetAttribute, &out->operation, settings,
                       COUNT_OF(settings));
    return result == LT_SUCCESS ? describe_layouts(api, product, out->layouts) : result;
}

/* Left alone, cuBLASLt assumes 256-byte alignment, and may add split-K sums in the output's type.
 */
int lt_describe_preference(const struct lt_api *api, const struct lt_product *product,
                           uint64_t workspace_bytes, struct lt_opaque *out)
{
    const struct setting settings[] = {
        {LT_PREFERENCE_WORKSPACE, &workspace_bytes, sizeof workspace_bytes},
        {LT_PREFERENCE_REDUCTION_MASK, &(uint32_t){LT_REDUCE_IN_COMPUTE_TYPE}, sizeof(uint32_t)},
        {LT_PREFERENCE_ALIGNMENT_A, &product->alignment[LT_A], sizeof(uint32_t)},
        {LT_PREFERENCE_ALIGNMENT_B, &product->alignment[LT_B], sizeof(uint32_t)},
        {LT_PREFERENCE_ALIGNMENT_C, &product->alignment[LT_D], sizeof(uint32_t)},
        {LT_PREFERENCE_ALIGNMENT_D, &product->alignment[LT_D], sizeof(uint32_t)},
    };
    memset(out, 0, sizeof *out);
    int result = api->cublasLtMatmulPreferenceInit_internal(out, sizeof *out);
    if (result != LT_SUCCESS)
        return result;
    return apply(api->cublasLtMatmulPreferenceSetAttribute, out, settings, COUNT_OF(settings));
}

static sm86t_status ask(const struct cuda_device *gpu, const struct lt_product *product,
                        struct lt_algorithm *out)
{
    const struct lt_api *api = &gpu->lt.api;
    uint64_t workspace_bytes = lt_workspace_bytes(&gpu->common.target);
    void *aligned[LT_OPERANDS]; /* the heuristic reads only the alignment of these */
    for (int i = 0; i < LT_OPERANDS; i++)
        aligned[i] = (void *)(uintptr_t)(MEBIBYTE + product->alignment[i]);

    struct lt_descriptors described;
    struct lt_opaque preference;
    struct lt_opaque *layouts = described.layouts;
    struct lt_heuristic best = {0};
    int found = 0; /* a failed call leaves it unwritten */
    int result = lt_describe(api, product, aligned, &described);
    if (result == LT_SUCCESS)
        result = lt_describe_preference(api, product, workspace_bytes, &preference);
    if (result == LT_SUCCESS)
        result = api->cublasLtMatmulAlgoGetHeuristic(gpu->lt.handle, &described.operation,
                                                     &layouts[LT_A], &layouts[LT_B], &layouts[LT_D],
                                                     &layouts[LT_D], &preference, 1, &best, &found);
    if (result != LT_SUCCESS)
        return failure(SM86T_ERROR_UNSUPPORTED, "cuBLASLt's heuristic gave status %d", result);
    if (found < 1)
        return failure(SM86T_ERROR_UNSUPPORTED, "cuBLASLt's heuristic found no algorithm");
    if (best.state != LT_SUCCESS)
        return failure(SM86T_ERROR_UNSUPPORTED, "cuBLASLt's best algorithm has status %d",
                       best.state);
    if (best.workspace_bytes > workspace_bytes)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "cuBLASLt's best algorithm needs %zu bytes of workspace",
                       best.workspace_bytes);
    *out = best.algorithm;
    return SM86T_OK;
}

sm86t_status lt_choose(sm86t_device *device, const struct lt_product *product,
                       struct lt_algorithm *out)
{
    if (lt_absence(device))
        return failure(SM86T_ERROR_UNSUPPORTED, "%s", lt_absence(device));
    struct cuda_visit visit;
    TRY(cuda_enter(&visit, device));
    return cuda_leave(&visit, ask((const struct cuda_device *)device, product, out));
}

static sm86t_status multiply_status(int result)
{
    if (result == LT_SUCCESS)
        return SM86T_OK;
    bool is_refusal =
        result == LT_NOT_SUPPORTED || result == LT_INVALID_VALUE || result == LT_ARCH_MISMATCH;
    return failure(is_refusal ? SM86T_ERROR_UNSUPPORTED : SM86T_ERROR_DEVICE,
                   "cublasLtMatmul gave status %d", result);
}

sm86t_status lt_multiply(sm86t_device *device, const struct lt_product *product,
                         const struct lt_algorithm *algorithm, void *const operands[LT_OPERANDS],
                         void *workspace, sm86t_stream stream)
{
    const struct lt_link *link = &((const struct cuda_device *)device)->lt;
    const float alpha = 1;
    const float beta = product->accumulate ? 1 : 0;
    struct lt_descriptors described;
    struct lt_opaque *layouts = described.layouts;
    struct cuda_visit visit;
    TRY(multiply_status(lt_describe(&link->api, product, operands, &described)));
    TRY(cuda_enter(&visit, device));
    int result = link->api.cublasLtMatmul(
        link->handle, &described.operation, &alpha, operands[LT_A], &layouts[LT_A], operands[LT_B],
        &layouts[LT_B], &beta, operands[LT_D], &layouts[LT_D], operands[LT_D], &layouts[LT_D],
        algorithm, workspace, lt_workspace_bytes(&device->target), stream);
    if (result == LT_SUCCESS)
        device_count(device, DEVICE_CUBLASLT_CALLS, 1);
    return cuda_leave(&visit, multiply_status(result));
}
