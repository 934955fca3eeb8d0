#include "ops/operand.h"

#include "base/sized.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    uint32_t bytes;
} dtypes[] = {
    [SM86T_F32] = {"f32", 4},   [SM86T_BF16] = {"bf16", 2}, [SM86T_F16] = {"f16", 2},
    [SM86T_I32] = {"i32", 4},   [SM86T_I64] = {"i64", 8},   [SM86T_U8] = {"u8", 1},
    [SM86T_BOOL] = {"bool", 1},
};

const char *sm86t_dtype_name(sm86t_dtype dtype)
{
    return dtype < COUNT_OF(dtypes) ? dtypes[dtype].name : NULL;
}

uint32_t sm86t_dtype_bytes(sm86t_dtype dtype)
{
    return dtype < COUNT_OF(dtypes) ? dtypes[dtype].bytes : 0;
}

struct shape_text shape_text(const int64_t *shape, int rank)
{
    struct shape_text out = {"["};
    size_t used = 1;
    for (int i = 0; i < rank; i++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, i ? ", " : "",
                         shape[i]);
    out.text[used] = ']';
    return out;
}

sm86t_status shape_check(const int64_t *shape, uint32_t rank, const char *name)
{
    REQUIRE(rank <= SM86T_MAX_RANK, "%s has rank %u, and the most is %d", name, rank,
            SM86T_MAX_RANK);
    int64_t product = 1;
    for (uint32_t i = 0; i < rank; i++) {
        REQUIRE(shape[i] >= 0, "%s has shape %s, with a negative size", name,
                shape_text(shape, rank).text);
        REQUIRE(shape[i] <= OPERAND_MAX_ELEMENTS / product,
                "%s has shape %s, which is too large: the most is 2^48 elements", name,
                shape_text(shape, rank).text);
        product *= shape[i] ? shape[i] : 1;
    }
    return SM86T_OK;
}

int64_t shape_elements(const int64_t *shape, int rank)
{
    int64_t product = 1;
    for (int i = 0; i < rank; i++)
        product *= shape[i];
    return product;
}

void shape_dense_strides(int64_t *strides, const int64_t *shape, int rank)
{
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= shape[i];
    }
}

/* The stride of a dimension of size 1 means nothing, and frameworks put anything there. It gets
 * the value that it would have in a dense tensor, so that later checks need no special case. */
static sm86t_status read_strides(struct operand *out, const int64_t *strides, const char *name)
{
    int64_t dense = 1;
    for (int i = out->rank - 1; i >= 0; i--) {
        int64_t size = out->shape[i];
        int64_t stride = size == 1 ? dense : strides[i];
        REQUIRE(stride >= 0, "%s has strides %s, and none may be negative", name,
                shape_text(strides, out->rank).text);
        REQUIRE(
            stride <= OPERAND_MAX_ELEMENTS / size,
            "%s has strides %s, which are too large: the most that it may span is 2^48 elements",
            name, shape_text(strides, out->rank).text);
        out->strides[i] = stride;
        dense = stride * size;
    }
    return SM86T_OK;
}

static int alignment_of(const struct operand *operand, const void *data)
{
    uint64_t offsets = (uintptr_t)data | OP_VECTOR_BYTES;
    for (int i = 0; i + 1 < operand->rank; i++) {
        if (operand->shape[i] > 1)
            offsets |= (uint64_t)operand->strides[i] * sm86t_dtype_bytes(operand->dtype);
    }
    return (int)(offsets & (0 - offsets));
}

sm86t_status operand_read(struct operand *out, const sm86t_tensor *tensor, const char *name)
{
    uint32_t bytes = sm86t_dtype_bytes(tensor->dtype);
    REQUIRE(tensor->dtype, "%s has dtype 0, which is not a type", name);
    REQUIRE_KNOWN(bytes, "%s has dtype %u, which is not a type", name, tensor->dtype);
    sm86t_status status =
        sized_check_unused(tensor->flags & ~SM86T_TENSOR_STRIDED, "its flags field");
    if (status != SM86T_OK)
        return failure_within(status, "%s", name);
    REQUIRE((uintptr_t)tensor->data % bytes == 0, "%s is at %p, which is not aligned for %s", name,
            tensor->data, sm86t_dtype_name(tensor->dtype));
    TRY(shape_check(tensor->shape, tensor->rank, name));

    memset(out, 0, sizeof *out); /* padding too, since problems are compared as bytes */
    int rank = (int)tensor->rank;
    out->dtype = tensor->dtype;
    out->rank = rank;
    memcpy(out->shape, tensor->shape, rank * sizeof out->shape[0]);
    out->rows = shape_elements(out->shape, rank - 1);
    out->width = rank ? out->shape[rank - 1] : 1;
    if ((tensor->flags & SM86T_TENSOR_STRIDED) && operand_elements(out))
        TRY(read_strides(out, tensor->strides, name));
    else
        shape_dense_strides(out->strides, out->shape, rank);

    out->row_stride = out->width;
    for (int i = 0; i + 1 < rank; i++) {
        if (out->shape[i] > 1)
            out->row_stride = out->strides[i];
    }
    out->alignment = alignment_of(out, tensor->data);
    return SM86T_OK;
}

sm86t_status operand_check_type(const struct operand *operand, const struct operand_rule *rule)
{
    if (rule->types & TYPE_BIT(operand->dtype))
        return SM86T_OK;
    char wanted[64] = "";
    size_t used = 0;
    for (sm86t_dtype dtype = 0; dtype < COUNT_OF(dtypes); dtype++) {
        if (rule->types & TYPE_BIT(dtype))
            used += snprintf(wanted + used, sizeof wanted - used, "%s%s", used ? " or " : "",
                             dtypes[dtype].name);
    }
    return failure(SM86T_ERROR_INVALID, "%s is %s, and must be %s", rule->name,
                   sm86t_dtype_name(operand->dtype), wanted);
}

static bool rows_are_contiguous(const struct operand *operand)
{
    return operand->rank == 0 || operand->strides[operand->rank - 1] == 1;
}

static bool rows_are_evenly_spaced(const struct operand *operand)
{
    int64_t expected = operand->row_stride;
    for (int i = operand->rank - 2; i >= 0; i--) {
        if (operand->shape[i] > 1 && operand->strides[i] != expected)
            return false;
        expected *= operand->shape[i];
    }
    return rows_are_contiguous(operand);
}

bool operand_is_dense(const struct operand *operand)
{
    return operand_elements(operand) == 0 ||
           (rows_are_evenly_spaced(operand) && operand->row_stride == operand->width);
}

static const struct {
    bool (*holds)(const struct operand *operand);
    const char *rule;
} layouts[] = {
    [LAYOUT_ROWS] = {rows_are_evenly_spaced, "its rows must be contiguous and evenly spaced"},
    [LAYOUT_DENSE] = {operand_is_dense, "it must be dense"},
    [LAYOUT_STRIDED] = {rows_are_contiguous, "its last dimension must be contiguous"},
    [LAYOUT_ANY] = {NULL, NULL},
};

bool operand_has_layout(const struct operand *operand, enum layout layout)
{
    return !layouts[layout].holds || layouts[layout].holds(operand);
}

sm86t_status operand_check_layout(const struct operand *operand, const struct operand_rule *rule)
{
    if (!operand_has_layout(operand, rule->layout))
        return failure(SM86T_ERROR_UNSUPPORTED, "%s has shape %s and strides %s, but %s",
                       rule->name, shape_text(operand->shape, operand->rank).text,
                       shape_text(operand->strides, operand->rank).text,
                       layouts[rule->layout].rule);

    /* Kernels count rows and columns in 32 bits, and only offsets in 64. */
    bool is_flat = rule->layout == LAYOUT_DENSE && operand->rank <= 1;
    if (!is_flat && (operand->rows > INT32_MAX || operand->width > INT32_MAX))
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "%s has shape %s, but its rows and its width must each be below 2^31",
                       rule->name, shape_text(operand->shape, operand->rank).text);
    return SM86T_OK;
}

sm86t_status operand_check_writable(const struct operand *operand, const char *name)
{
    /* Each dimension must step over all that the dimensions with smaller strides span. */
    for (int i = 0; operand_elements(operand) && i < operand->rank; i++) {
        int64_t inner_span = 1;
        for (int j = 0; j < operand->rank; j++) {
            if (j != i && operand->strides[j] <= operand->strides[i])
                inner_span += (operand->shape[j] - 1) * operand->strides[j];
        }
        REQUIRE(operand->shape[i] == 1 || operand->strides[i] >= inner_span,
                "the output %s has shape %s and strides %s, so it overlaps itself", name,
                shape_text(operand->shape, operand->rank).text,
                shape_text(operand->strides, operand->rank).text);
    }
    return SM86T_OK;
}

int64_t operand_span_bytes(const struct operand *operand)
{
    if (operand_elements(operand) == 0)
        return 0;
    int64_t span = 1;
    for (int i = 0; i < operand->rank; i++)
        span += (operand->shape[i] - 1) * operand->strides[i];
    return span * sm86t_dtype_bytes(operand->dtype);
}

sm86t_tensor operand_tensor(const struct operand *operand, void *data)
{
    sm86t_tensor tensor = {
        .size = sizeof tensor,
        .dtype = operand->dtype,
        .data = data,
        .rank = operand->rank,
        .flags = operand_is_dense(operand) ? 0 : SM86T_TENSOR_STRIDED,
    };
    memcpy(tensor.shape, operand->shape, sizeof tensor.shape);
    memcpy(tensor.strides, operand->strides, sizeof tensor.strides);
    return tensor;
}
