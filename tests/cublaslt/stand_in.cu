/* A strict stand-in for cuBLASLt on the emulator. It is C, built against NVIDIA's own header.
 *
 * Like the real library it checks no value until the heuristic or the matmul. Our library takes
 * that error for a refusal and falls back, so a broken rule is also printed, and kept in
 * stand_in_broken_rule. STAND_IN_REFUSAL in the environment makes it refuse in one of the ways that
 * the real one can: version, create, heuristic, none, state, workspace, epilogues or matmul. */
#include "base/numbers.h"

#include <cublasLt.h>
#include <cuda.h>
#include <sm86train/emu.h>

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

const char *stand_in_broken_rule;

#define RULE(holds)                                                                                \
    if (!(holds)) {                                                                                \
        stand_in_broken_rule = #holds;                                                             \
        fprintf(stderr, "cuBLASLt's rule is broken: %s\n", #holds);                                \
        return CUBLAS_STATUS_INVALID_VALUE;                                                        \
    }

enum {
    A,
    B,
    C,
    D,
    MATRICES
};
enum {
    DEFAULT_ALIGNMENT = 256,
    WORKSPACE_USED = 4096,
    GELU_AUX_STEP = 8,
    MASK_STEP = 128
};

struct layout {
    cudaDataType type;
    uint64_t rows, columns;
    int64_t ld;
};

struct operation {
    cublasComputeType_t compute;
    cudaDataType scale;
    int32_t transpose_a, transpose_b;
    uint32_t epilogue;
    uint64_t bias, aux;
    int64_t aux_ld;
};

struct preference {
    uint64_t workspace;
    uint32_t reduction_mask;
    uint32_t alignments[MATRICES];
};

/* What the heuristic was told, to which the matmul is held. */
struct algorithm {
    uint32_t epilogue;
    uint32_t alignments[MATRICES];
    uint32_t bias_alignment, aux_alignment;
};

enum {
    ADDS_BIAS = 1,
    RELU = 2,
    GELU = 4,
    SAVES = 8,
    DIFFERENTIATES = 16,
    SUMS_B = 32
};

/* -1 for an epilogue that the library has no reason to ask for. */
static int traits_of(uint32_t epilogue)
{
    static const struct {
        cublasLtEpilogue_t epilogue;
        int traits;
    } known[] = {
        {CUBLASLT_EPILOGUE_DEFAULT, 0},
        {CUBLASLT_EPILOGUE_BIAS, ADDS_BIAS},
        {CUBLASLT_EPILOGUE_RELU, RELU},
        {CUBLASLT_EPILOGUE_RELU_BIAS, RELU | ADDS_BIAS},
        {CUBLASLT_EPILOGUE_GELU, GELU},
        {CUBLASLT_EPILOGUE_GELU_BIAS, GELU | ADDS_BIAS},
        {CUBLASLT_EPILOGUE_GELU_AUX, GELU | SAVES},
        {CUBLASLT_EPILOGUE_GELU_AUX_BIAS, GELU | SAVES | ADDS_BIAS},
        {CUBLASLT_EPILOGUE_DRELU, RELU | DIFFERENTIATES},
        {CUBLASLT_EPILOGUE_DGELU, GELU | DIFFERENTIATES},
        {CUBLASLT_EPILOGUE_BGRADB, SUMS_B},
    };
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        if (known[i].epilogue == epilogue)
            return known[i].traits;
    }
    return -1;
}

static bool refuses(const char *way)
{
    const char *setting = getenv("STAND_IN_REFUSAL");
    return setting && strcmp(setting, way) == 0;
}

static int bytes_of(cudaDataType type)
{
    return type == CUDA_R_32F ? sizeof(float) : sizeof(uint16_t);
}

static uint32_t alignment_of(uint64_t address)
{
    address |= DEFAULT_ALIGNMENT;
    return (uint32_t)(address & -address);
}

static CUcontext current_context(void)
{
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    return context;
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value)
{
    const int too_old[] = {[MAJOR_VERSION] = 11, [MINOR_VERSION] = 7, [PATCH_LEVEL] = 0};
    const int current[] = {CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH};
    *value = (refuses("version") ? too_old : current)[type];
    return CUBLAS_STATUS_SUCCESS;
}

/* A handle is the context that it was made in. */
cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    RULE(current_context());
    if (refuses("create"))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = (cublasLtHandle_t)current_context();
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    RULE(handle && (CUcontext)handle == current_context());
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t ld)
{
    RULE(size >= sizeof *layout);
    *(struct layout *)layout = (struct layout){type, rows, columns, ld};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t desc, size_t size,
                                               cublasComputeType_t compute, cudaDataType_t scale)
{
    RULE(size >= sizeof *desc);
    *(struct operation *)desc =
        (struct operation){compute, scale, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref, size_t size)
{
    RULE(size >= sizeof *pref);
    struct preference *preference = (struct preference *)pref;
    *preference = (struct preference){.reduction_mask = CUBLASLT_REDUCTION_SCHEME_MASK};
    for (int i = 0; i < MATRICES; i++)
        preference->alignments[i] = DEFAULT_ALIGNMENT;
    return CUBLAS_STATUS_SUCCESS;
}

#define SETTABLE(id, field)                                                                        \
    if (attribute == (id)) {                                                                       \
        RULE(value &&size == sizeof(field));                                                       \
        memcpy(&(field), value, size);                                                             \
        return CUBLAS_STATUS_SUCCESS;                                                              \
    }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t desc,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size)
{
    struct operation *operation = (struct operation *)desc;
    SETTABLE(CUBLASLT_MATMUL_DESC_TRANSA, operation->transpose_a);
    SETTABLE(CUBLASLT_MATMUL_DESC_TRANSB, operation->transpose_b);
    SETTABLE(CUBLASLT_MATMUL_DESC_EPILOGUE, operation->epilogue);
    SETTABLE(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operation->bias);
    SETTABLE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, operation->aux);
    SETTABLE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, operation->aux_ld);
    RULE(!"a known attribute of a descriptor");
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t size)
{
    struct preference *preference = (struct preference *)pref;
    SETTABLE(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, preference->workspace);
    SETTABLE(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, preference->reduction_mask);
    SETTABLE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, preference->alignments[A]);
    SETTABLE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, preference->alignments[B]);
    SETTABLE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, preference->alignments[C]);
    SETTABLE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, preference->alignments[D]);
    RULE(!"a known attribute of a preference");
}

struct product {
    struct operation operation;
    struct layout layouts[MATRICES];
    uint64_t addresses[MATRICES];
    uint64_t workspace;
    float alpha, beta;
};

static struct product product_of(const void *operation, const void *a, const void *b, const void *c,
                                 const void *d)
{
    const struct layout *layouts[] = {a, b, c, d};
    return (struct product){*(const struct operation *)operation,
                            {*layouts[A], *layouts[B], *layouts[C], *layouts[D]}};
}

static cublasStatus_t check_epilogue(const struct operation *op, struct layout d)
{
    int traits = traits_of(op->epilogue);
    RULE(traits >= 0);
    bool uses_bias = traits & (ADDS_BIAS | SUMS_B);
    bool uses_aux = traits & (SAVES | DIFFERENTIATES);
    RULE(uses_bias == (op->bias != 0));
    RULE(uses_aux == (op->aux != 0));
    RULE(op->bias % bytes_of(d.type) == 0);
    RULE(!(traits & SUMS_B) || op->transpose_b == CUBLAS_OP_T);
    RULE(!uses_aux || op->aux_ld >= (int64_t)d.rows);
    RULE(!uses_aux || op->aux_ld % (traits & RELU ? MASK_STEP : GELU_AUX_STEP) == 0);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t check_product(cublasLtHandle_t handle, const struct product *product)
{
    const struct operation *op = &product->operation;
    const struct layout *all = product->layouts;
    RULE(handle && (CUcontext)handle == current_context());
    RULE(op->compute == CUBLAS_COMPUTE_32F ||
         (op->compute == CUBLAS_COMPUTE_32F_FAST_TF32 && all[A].type == CUDA_R_32F));
    RULE(op->scale == CUDA_R_32F);
    RULE(op->transpose_a == CUBLAS_OP_N || op->transpose_a == CUBLAS_OP_T);
    RULE(op->transpose_b == CUBLAS_OP_N || op->transpose_b == CUBLAS_OP_T);
    for (const struct layout *each = all; each < all + MATRICES; each++) {
        RULE(each->type == CUDA_R_32F || each->type == CUDA_R_16BF || each->type == CUDA_R_16F);
        RULE(each->rows > 0 && each->columns > 0 && each->columns <= INT32_MAX);
        RULE(each->ld >= (int64_t)each->rows && each->ld <= INT32_MAX);
    }
    RULE(all[A].type == all[B].type);
    RULE(all[D].type == all[A].type || all[D].type == CUDA_R_32F);
    RULE(all[C].type == all[D].type && all[C].rows == all[D].rows &&
         all[C].columns == all[D].columns);
    uint64_t a_sizes[] = {all[A].rows, all[A].columns};
    uint64_t b_sizes[] = {all[B].rows, all[B].columns};
    RULE(a_sizes[op->transpose_a] == all[D].rows);
    RULE(b_sizes[!op->transpose_b] == all[D].columns);
    RULE(a_sizes[!op->transpose_a] == b_sizes[op->transpose_b]);
    return check_epilogue(op, all[D]);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t pref, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *found)
{
    struct product product = product_of(desc, a, b, c, d);
    const struct operation *op = &product.operation;
    const struct preference *preference = (const struct preference *)pref;
    if (check_product(handle, &product) != CUBLAS_STATUS_SUCCESS)
        return CUBLAS_STATUS_INVALID_VALUE;
    RULE(wanted >= 1 && preference->workspace >= WORKSPACE_USED);
    RULE((preference->reduction_mask & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0);
    struct algorithm algorithm = {op->epilogue, {0}, alignment_of(op->bias), alignment_of(op->aux)};
    for (int i = 0; i < MATRICES; i++) {
        algorithm.alignments[i] = preference->alignments[i];
        RULE(__builtin_popcount(algorithm.alignments[i]) == 1);
    }
    if (refuses("heuristic") || (refuses("epilogues") && op->epilogue != CUBLASLT_EPILOGUE_DEFAULT))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *found = !refuses("none");
    results[0] = (cublasLtMatmulHeuristicResult_t){
        .workspaceSize = refuses("workspace") ? preference->workspace + 1 : WORKSPACE_USED,
        .state = refuses("state") ? CUBLAS_STATUS_ARCH_MISMATCH : CUBLAS_STATUS_SUCCESS};
    if (*found && results[0].state == CUBLAS_STATUS_SUCCESS)
        memcpy(&results[0].algo, &algorithm, sizeof algorithm);
    return CUBLAS_STATUS_SUCCESS;
}

/* Device memory, which keeps the first error. */
struct memory {
    sm86emu_move *move;
    int error;
};

static void transfer(struct memory *memory, void *host, uint64_t address, uint64_t bytes,
                     bool writes)
{
    if (!memory->error)
        memory->error = memory->move(host, address, bytes, writes);
}

static float rounded(cudaDataType type, double value)
{
    if (type == CUDA_R_32F)
        return (float)value;
    return type == CUDA_R_16BF ? bf16_to_f32(bf16_from_f32(value))
                               : f16_to_f32(f16_from_f32(value));
}

static float load(struct memory *memory, uint64_t base, cudaDataType type, uint64_t index)
{
    uint32_t bits = 0;
    transfer(memory, &bits, base + index * bytes_of(type), bytes_of(type), false);
    if (type == CUDA_R_32F)
        return f32_from_bits(bits);
    return type == CUDA_R_16BF ? bf16_to_f32(bits) : f16_to_f32(bits);
}

static void store(struct memory *memory, uint64_t base, cudaDataType type, uint64_t index,
                  float value)
{
    uint32_t bits = f32_bits(value);
    if (type != CUDA_R_32F)
        bits = type == CUDA_R_16BF ? bf16_from_f32(value) : f16_from_f32(value);
    transfer(memory, &bits, base + index * bytes_of(type), bytes_of(type), true);
}

/* A factor as `count` vectors of `depth`, which are either its stored columns or its rows. */
static float *gather(struct memory *memory, const struct product *product, int matrix,
                     bool as_columns, uint64_t count, uint64_t depth)
{
    struct layout layout = product->layouts[matrix];
    float *values = malloc(count * depth * sizeof *values);
    for (uint64_t i = 0; i < count; i++) {
        for (uint64_t k = 0; k < depth; k++)
            values[i * depth + k] = load(memory, product->addresses[matrix], layout.type,
                                         as_columns ? i * layout.ld + k : k * layout.ld + i);
    }
    return values;
}

static double gelu(double x, bool gives_slope)
{
    const double scale = sqrt(2 / M_PI);
    const double cubic = 0.044715;
    double t = tanh(scale * (x + cubic * x * x * x));
    if (!gives_slope)
        return x * (1 + t) / 2;
    return (1 + t) / 2 + x * (1 - t * t) * scale * (1 + 3 * cubic * x * x) / 2;
}

/* An activation works on the product as D's type holds it, as it does when cuBLASLt runs it as a
 * second kernel. */
static double apply_epilogue(struct memory *memory, const struct product *product, double value,
                             uint64_t row, uint64_t column)
{
    const struct operation *op = &product->operation;
    cudaDataType type = product->layouts[D].type;
    int traits = traits_of(op->epilogue);
    uint64_t place = column * op->aux_ld + row;
    if (traits & ADDS_BIAS)
        value += load(memory, op->bias, type, row);
    value = rounded(type, value);
    if (traits & SAVES)
        store(memory, op->aux, type, place, value);
    if (traits == (RELU | DIFFERENTIATES)) {
        uint8_t mask = 0;
        transfer(memory, &mask, op->aux + place / 8, 1, false);
        return mask >> place % 8 & 1 ? value : 0;
    }
    if (traits == (GELU | DIFFERENTIATES))
        return value * gelu(load(memory, op->aux, type, place), true);
    if (traits & RELU)
        return value > 0 ? value : 0;
    return traits & GELU ? gelu(value, false) : value;
}

static int compute(const void *data, sm86emu_move *move)
{
    const struct product *product = data;
    const struct operation *op = &product->operation;
    struct layout d = product->layouts[D];
    uint64_t depth = op->transpose_a ? product->layouts[A].rows : product->layouts[A].columns;
    struct memory memory = {move};
    uint8_t garbage[WORKSPACE_USED];
    memset(garbage, UINT8_MAX, sizeof garbage);
    transfer(&memory, garbage, product->workspace, sizeof garbage, true);
    float *a = gather(&memory, product, A, op->transpose_a, d.rows, depth);
    float *b = gather(&memory, product, B, !op->transpose_b, d.columns, depth);
    for (uint64_t j = 0; j < d.columns; j++) {
        for (uint64_t i = 0; i < d.rows; i++) {
            double sum = 0;
            for (uint64_t k = 0; k < depth; k++)
                sum += (double)a[i * depth + k] * b[j * depth + k];
            sum *= product->alpha;
            if (product->beta != 0)
                sum += product->beta *
                       load(&memory, product->addresses[C], d.type, j * product->layouts[C].ld + i);
            store(&memory, product->addresses[D], d.type, j * d.ld + i,
                  apply_epilogue(&memory, product, sum, i, j));
        }
        if (op->epilogue == CUBLASLT_EPILOGUE_BGRADB) {
            double sum = 0;
            for (uint64_t k = 0; k < depth; k++)
                sum += b[j * depth + k];
            store(&memory, op->bias, d.type, j, sum);
        }
    }
    free(a);
    free(b);
    return memory.error;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream)
{
    struct product product = product_of(desc, a_layout, b_layout, c_layout, d_layout);
    const struct operation *op = &product.operation;
    const struct algorithm *algorithm = (const struct algorithm *)algo;
    const void *pointers[] = {a, b, c, d};
    if (check_product(handle, &product) != CUBLAS_STATUS_SUCCESS)
        return CUBLAS_STATUS_INVALID_VALUE;
    RULE(algorithm && algorithm->epilogue == op->epilogue);
    RULE(op->bias % algorithm->bias_alignment == 0 && op->aux % algorithm->aux_alignment == 0);
    RULE(workspace && workspace_bytes >= WORKSPACE_USED);
    RULE((uintptr_t)workspace % DEFAULT_ALIGNMENT == 0);
    RULE(op->epilogue != CUBLASLT_EPILOGUE_BGRADB || product.layouts[B].columns > 1);
    for (int i = 0; i < MATRICES; i++) {
        product.addresses[i] = (uintptr_t)pointers[i];
        RULE(pointers[i] && product.addresses[i] % algorithm->alignments[i] == 0);
    }
    if (refuses("matmul"))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    product.workspace = (uintptr_t)workspace;
    product.alpha = *(const float *)alpha;
    product.beta = *(const float *)beta;
    bool is_queued = sm86emu_queue_task(stream, compute, &product, sizeof product) == CUDA_SUCCESS;
    return is_queued ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
