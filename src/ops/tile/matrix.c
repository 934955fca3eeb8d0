/* Windows on matrices in global memory: their parameters, addresses and bounds. */
#include "ops/tile/matrix.h"

#include "base/numbers.h"
#include "ops/gpu/access.h"

#include <stdio.h>

enum {
    PARAMETER_NAME_BYTES = 48
};

struct tile_format tile_format_of(const struct operand *operand, int64_t stride)
{
    if (!operand_present(operand))
        return (struct tile_format){0};
    int64_t multiples = operand->alignment | operand->width * tile_element_bytes(operand->dtype);
    return (struct tile_format){
        .dtype = operand->dtype,
        .access_bytes = (int)(multiples & -multiples),
        .far = stride > UINT32_MAX,
        .accumulate = operand->accumulate,
    };
}

struct tile_format tile_format_for_both(struct tile_format one, struct tile_format other)
{
    one.access_bytes = (int)min_i64(one.access_bytes, other.access_bytes);
    one.far = one.far || other.far;
    return one;
}

struct tile_format_name tile_format_name(struct tile_format format)
{
    if (!tile_present(format))
        return (struct tile_format_name){"-none"};

    char access[sizeof "-a16"] = "";
    if (format.access_bytes < OP_VECTOR_BYTES)
        snprintf(access, sizeof access, "-a%u", (unsigned)format.access_bytes % OP_VECTOR_BYTES);
    struct tile_format_name name;
    snprintf(name.text, sizeof name.text, "-%s%s%s%s", sm86t_dtype_name(format.dtype), access,
             format.far ? "-far" : "", format.accumulate ? "-add" : "");
    return name;
}

kb_val tile_stride_declare(struct kb *b, const char *name, const char *what, bool far)
{
    char full[PARAMETER_NAME_BYTES];
    snprintf(full, sizeof full, "%s_%s", name, what);
    return far ? kb_param_i64(b, full) : kb_param_u32(b, full);
}

void tile_stride_pass(struct gpu_arguments *arguments, int64_t stride, bool far)
{
    if (far)
        gpu_pass_i64(arguments, stride);
    else
        gpu_pass_u32(arguments, (uint32_t)stride);
}

struct tile_matrix tile_matrix_declare(struct kb *b, struct tile_format format, const char *name)
{
    struct tile_matrix matrix = {.format = format};
    matrix.address = kb_param_ptr(b, name);
    matrix.stride = tile_stride_declare(b, name, "stride", format.far);
    return matrix;
}

void tile_matrix_pass(struct gpu_arguments *arguments, struct tile_format format,
                      const void *pointer, int64_t stride)
{
    gpu_pass_pointer(arguments, pointer);
    tile_stride_pass(arguments, stride, format.far);
}

kb_val tile_stride_step(struct kb *b, kb_val base, kb_val index, kb_val stride, int element_bytes)
{
    kb_val elements = kb_type_of(b, stride) == KB_I64 ? kb_mul(b, kb_widen(b, index), stride)
                                                      : kb_mul_wide(b, index, stride);
    return kb_index(b, base, elements, element_bytes);
}

struct tile_matrix tile_matrix_from(struct kb *b, struct tile_matrix matrix, kb_val row,
                                    kb_val column)
{
    int bytes = tile_element_bytes(matrix.format.dtype);
    if (tile_given(row)) {
        if (tile_given(matrix.stride))
            matrix.address = tile_stride_step(b, matrix.address, row, matrix.stride, bytes);
        if (tile_given(matrix.rows))
            matrix.rows = kb_sub(b, matrix.rows, row);
    }
    if (tile_given(column)) {
        if (tile_given(matrix.column_stride))
            matrix.address =
                tile_stride_step(b, matrix.address, column, matrix.column_stride, bytes);
        else
            matrix.address = kb_index(b, matrix.address, column, bytes);
        if (tile_given(matrix.columns))
            matrix.columns = kb_sub(b, matrix.columns, column);
        matrix.sure_columns = 0;
    }
    return matrix;
}

struct tile_matrix tile_matrix_for_thread(struct kb *b, struct tile_matrix matrix, kb_val row,
                                          kb_val column, int reach)
{
    struct tile_matrix window = tile_matrix_from(b, matrix, row, column);
    window.sure_columns = matrix.sure_columns - reach;
    return window;
}

/* A column that is out of bounds counts as having no rows. That leaves one comparison for each
 * access, and no predicate to keep between them. */
static kb_val in_bounds(struct kb *b, const struct tile_matrix *matrix, int row, int column)
{
    kb_val has_column = KB_NONE;
    if (tile_given(matrix->columns) && column >= matrix->sure_columns)
        has_column = kb_gt_signed(b, matrix->columns, kb_u32(b, column));
    if (!tile_given(matrix->rows))
        return has_column;

    kb_val rows = matrix->rows;
    if (tile_given(has_column))
        rows = kb_select(b, has_column, rows, kb_u32(b, 0));
    return kb_gt_signed(b, rows, kb_u32(b, row));
}

struct tile_place tile_matrix_place(struct kb *b, const struct tile_matrix *matrix, int row,
                                    int column)
{
    int bytes = tile_element_bytes(matrix->format.dtype);
    struct tile_place place = {
        .address = matrix->address,
        .in_bounds = in_bounds(b, matrix, row, column),
    };
    if (row > 0 && tile_given(matrix->stride))
        place.address = kb_index(b, place.address, matrix->stride, row * bytes);
    if (column > 0 && tile_given(matrix->column_stride))
        place.address = kb_index(b, place.address, matrix->column_stride, column * bytes);
    else
        place.offset = column * bytes;
    return place;
}

static int access_elements(const struct tile_matrix *matrix, int count)
{
    if (tile_given(matrix->column_stride))
        return 1;
    int widest = matrix->format.access_bytes / tile_element_bytes(matrix->format.dtype);
    return (int)min_i64(widest, count);
}

static kb_vec load_access(struct kb *b, sm86t_dtype dtype, struct tile_place from, int count)
{
    if (dtype == SM86T_BOOL) {
        kb_val byte = kb_load_if(b, from.in_bounds, KB_MEM_U8, from.address, from.offset, KB_NONE);
        return (kb_vec){.count = 1, .v = {byte}};
    }
    struct gpu_tensor tensor = {.dtype = dtype, .address = from.address};
    return gpu_load(b, from.in_bounds, tensor, from.offset / tile_element_bytes(dtype), count, 0);
}

kb_vec tile_matrix_load(struct kb *b, const struct tile_matrix *matrix, int row, int column,
                        int count)
{
    int each = access_elements(matrix, count);
    kb_vec values = {.count = count};
    for (int done = 0; done < count; done += each) {
        struct tile_place from = tile_matrix_place(b, matrix, row, column + done);
        kb_vec part = load_access(b, matrix->format.dtype, from, each);
        for (int i = 0; i < each; i++)
            values.v[done + i] = part.v[i];
    }
    return values;
}

void tile_matrix_store(struct kb *b, const struct tile_matrix *matrix, int row, int column,
                       kb_vec values)
{
    sm86t_dtype dtype = matrix->format.dtype;
    kb_vec part = {.count = access_elements(matrix, values.count)};
    for (int done = 0; done < values.count; done += part.count) {
        for (int i = 0; i < part.count; i++)
            part.v[i] = values.v[done + i];
        struct tile_place to = tile_matrix_place(b, matrix, row, column + done);
        struct gpu_tensor tensor = {.dtype = dtype, .address = to.address};
        gpu_overwrite(b, to.in_bounds, tensor, to.offset / tile_element_bytes(dtype), part);
    }
}
