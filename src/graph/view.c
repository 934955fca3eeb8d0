/* Values as views: their geometry, reshaping and slicing. */
#include "graph/graph.h"
#include "ops/operand.h"

#include <inttypes.h>
#include <string.h>

struct value value_like(sm86t_dtype dtype, const int64_t *shape, int rank)
{
    struct value value = {.dtype = dtype, .rank = rank};
    memcpy(value.shape, shape, rank * sizeof *shape);
    return value;
}

bool values_have_one_shape(const struct value *a, const struct value *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof a->shape[0]) == 0;
}

bool values_are_same_view(const struct value *a, const struct value *b)
{
    return a->storage == b->storage && a->offset == b->offset && values_have_one_shape(a, b) &&
           memcmp(a->strides, b->strides, a->rank * sizeof a->strides[0]) == 0;
}

int64_t value_elements(const struct value *value)
{
    return shape_elements(value->shape, value->rank);
}

int64_t value_bytes(const struct value *value)
{
    return value_elements(value) * sm86t_dtype_bytes(value->dtype);
}

bool value_is_float(const struct value *value)
{
    return TYPE_BIT(value->dtype) & TYPE_FLOAT;
}

/* The same elements in the fewest dimensions. */
static struct value coalesced(const struct value *value)
{
    struct value runs = {0};
    for (int i = 0; i < value->rank; i++) {
        int64_t size = value->shape[i];
        if (size == 1)
            continue;
        if (runs.rank > 0 && runs.strides[runs.rank - 1] == value->strides[i] * size)
            size *= runs.shape[--runs.rank];
        runs.shape[runs.rank] = size;
        runs.strides[runs.rank++] = value->strides[i];
    }
    return runs;
}

bool value_is_dense(const struct value *value)
{
    struct value runs = coalesced(value);
    return value_elements(value) <= 1 || (runs.rank == 1 && runs.strides[0] == 1);
}

sm86t_tensor value_tensor(const struct value *value)
{
    sm86t_tensor tensor = {
        .size = sizeof tensor,
        .dtype = value->dtype,
        .data = (void *)(uintptr_t)(value->offset * sm86t_dtype_bytes(value->dtype)),
        .rank = value->rank,
        .flags = value_is_dense(value) ? 0 : SM86T_TENSOR_STRIDED,
    };
    memcpy(tensor.shape, value->shape, value->rank * sizeof tensor.shape[0]);
    memcpy(tensor.strides, value->strides, value->rank * sizeof tensor.strides[0]);
    return tensor;
}

/* Each evenly strided run of the old view must be split exactly by the new dimensions. */
static bool restride(struct value *view, const struct value *old)
{
    struct value runs = coalesced(old);
    int64_t left = 1; /* of the run being split */
    int64_t stride = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        if (left == 1 && view->shape[i] > 1) {
            runs.rank--;
            left = runs.shape[runs.rank];
            stride = runs.strides[runs.rank];
        }
        if (left % view->shape[i])
            return false;
        view->strides[i] = stride;
        stride *= view->shape[i];
        left /= view->shape[i];
    }
    return true;
}

static sm86t_status resolve_shape(struct value *view, const struct value *old, const int64_t *shape,
                                  uint32_t rank)
{
    REQUIRE(rank <= SM86T_MAX_RANK, "the rank is %u, and the most is %d", rank, SM86T_MAX_RANK);
    REQUIRE(shape || !rank, "shape is NULL");
    int open = -1;
    view->rank = (int)rank;
    for (int i = 0; i < view->rank; i++) {
        REQUIRE(shape[i] != -1 || open < 0, "%s has more than one -1",
                shape_text(shape, view->rank).text);
        open = shape[i] == -1 ? i : open;
        view->shape[i] = shape[i] == -1 ? 1 : shape[i];
    }
    TRY(shape_check(view->shape, rank, "the new view"));
    if (open >= 0 && value_elements(view))
        view->shape[open] = value_elements(old) / value_elements(view);
    REQUIRE(value_elements(view) == value_elements(old),
            "%s cannot become %s, because the number of elements must stay the same",
            shape_text(old->shape, old->rank).text, shape_text(shape, view->rank).text);
    return SM86T_OK;
}

static sm86t_status reshape_copy(sm86t_graph *graph, sm86t_value *out, sm86t_value value,
                                 struct value view)
{
    const struct value *old = &graph->values[value];
    if (!value_is_float(old) || graph_storage_of(graph, value)->kind == STORAGE_GRADIENT)
        return failure(SM86T_ERROR_UNSUPPORTED,
                       "reshape: a slice of shape %s and strides %s has no view as %s, and only "
                       "floats of the forward phase can be copied",
                       shape_text(old->shape, old->rank).text,
                       shape_text(old->strides, old->rank).text,
                       shape_text(view.shape, view.rank).text);
    struct graph_mark mark = graph_mark(graph);
    sm86t_status status = graph_record_dense_copy(graph, &value);
    if (status == SM86T_OK)
        status = sm86t_graph_reshape(graph, out, value, view.shape, (uint32_t)view.rank);
    if (status != SM86T_OK)
        graph_rewind(graph, mark);
    return status;
}

sm86t_status sm86t_graph_reshape(sm86t_graph *graph, sm86t_value *out, sm86t_value value,
                                 const int64_t *shape, uint32_t rank)
{
    TRY(graph_check_recording(graph));
    TRY(graph_check_value(graph, value));
    REQUIRE(out, "out is NULL");
    const struct value *old = &graph->values[value];
    struct value view = *old;
    sm86t_status status = resolve_shape(&view, old, shape, rank);
    if (status != SM86T_OK)
        return failure_within(status, "reshape");
    if (value_is_dense(old))
        shape_dense_strides(view.strides, view.shape, view.rank);
    else if (!restride(&view, old))
        return reshape_copy(graph, out, value, view);
    return graph_add_value(graph, out, view);
}

sm86t_status sm86t_graph_slice(sm86t_graph *graph, sm86t_value *out, sm86t_value value,
                               int32_t axis, int64_t start, int64_t count)
{
    TRY(graph_check_recording(graph));
    TRY(graph_check_value(graph, value));
    REQUIRE(out, "out is NULL");
    struct value view = graph->values[value];
    REQUIRE(axis >= -view.rank && axis < view.rank, "slice: %s has no axis %d",
            shape_text(view.shape, view.rank).text, axis);
    if (axis < 0)
        axis += view.rank;
    REQUIRE(start >= 0 && count >= 0 && count <= view.shape[axis] - start,
            "slice: %" PRId64 " from %" PRId64 " do not lie within axis %d of %s", count, start,
            axis, shape_text(view.shape, view.rank).text);
    view.offset += start * view.strides[axis];
    view.shape[axis] = count;
    return graph_add_value(graph, out, view);
}
