/* Small tensors on the running test's device. */
#include "ops/direct.h"

#include "ops/elements.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TENSORS = 512
};

struct test_device *this_device;

static struct {
    sm86t_tensor tensor;
    void *memory;
} made[MOST_TENSORS];
static int made_count;

void tensors_release(void)
{
    while (made_count)
        sm86t_device_release(this_device->handle, made[--made_count].memory);
}

static int end_test(void **state)
{
    (void)state;
    sm86t_status status = sm86t_device_synchronize(this_device->handle, NULL);
    tensors_release();
    if (status == SM86T_OK)
        return 0;
    print_error("the test left a failure behind: %s\n", sm86t_last_error());
    if (!this_device->is_cpu)
        test_device_reopen(this_device);
    return 1;
}

int run_on_each_device(const struct CMUnitTest *tests, int count)
{
    struct CMUnitTest *chosen = calloc((size_t)count, sizeof *chosen);
    size_t chosen_count = 0;
    for (int i = 0; i < count; i++) {
        if (filter_admits(FILTER_CASE, tests[i].name)) {
            chosen[chosen_count] = tests[i];
            chosen[chosen_count++].teardown_func = end_test;
        }
    }
    int failed = 0;
    for (this_device = test_devices(); this_device->handle; this_device++) {
        print_message("On %s:\n", this_device->name);
        failed += _cmocka_run_group_tests(this_device->name, chosen, chosen_count, NULL, NULL);
    }
    free(chosen);
    return failed;
}

struct shape shape_of(const struct array *array)
{
    struct shape shape = {(uint32_t)array->rank};
    memcpy(shape.sizes, array->shape, sizeof array->shape);
    return shape;
}

sm86t_tensor tensor_shaped(sm86t_dtype dtype, struct shape shape)
{
    sm86t_tensor tensor = {sizeof tensor, dtype, .rank = shape.rank};
    memcpy(tensor.shape, shape.sizes, sizeof tensor.shape);
    return tensor;
}

int64_t tensor_count(const sm86t_tensor *tensor)
{
    int64_t count = 1;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

static size_t tensor_bytes(const sm86t_tensor *tensor)
{
    return (size_t)tensor_count(tensor) * (size_t)element_bytes(tensor->dtype);
}

sm86t_tensor *tensor_new(sm86t_dtype dtype, struct shape shape, struct values values)
{
    assert_true(made_count < MOST_TENSORS);
    sm86t_tensor *tensor = &made[made_count].tensor;
    *tensor = tensor_shaped(dtype, shape);
    assert_ok(sm86t_device_allocate(this_device->handle, &tensor->data, tensor_bytes(tensor)));
    made[made_count++].memory = tensor->data;
    tensor_write(tensor, values);
    return tensor;
}

void tensor_write(const sm86t_tensor *tensor, struct values values)
{
    void *bytes = malloc(tensor_bytes(tensor) + 1);
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        element_put(bytes, tensor->dtype, i, values.list[i % values.count]);
    assert_ok(
        sm86t_device_upload(this_device->handle, tensor->data, bytes, tensor_bytes(tensor), NULL));
    free(bytes);
}

double *tensor_read(const sm86t_tensor *tensor)
{
    void *bytes = malloc(tensor_bytes(tensor) + 1);
    double *values = calloc((size_t)tensor_count(tensor) + 1, sizeof *values);
    assert_ok(sm86t_device_download(this_device->handle, bytes, tensor->data, tensor_bytes(tensor),
                                    NULL));
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        values[i] = element_get(bytes, tensor->dtype, i);
    free(bytes);
    return values;
}

sm86t_op op_of(const char *contract, const struct tensors *inputs, const struct tensors *outputs,
               const sm86t_attributes *attributes)
{
    return (sm86t_op){
        .size = sizeof(sm86t_op),
        .contract = contract,
        .input_count = inputs->count,
        .output_count = outputs ? outputs->count : 0,
        .inputs = inputs->list,
        .outputs = outputs ? outputs->list : NULL,
        .attributes = attributes,
    };
}

sm86t_status call_op(const char *contract, struct tensors inputs, struct tensors outputs,
                     const sm86t_attributes *attributes)
{
    sm86t_op op = op_of(contract, &inputs, &outputs, attributes);
    return sm86t_call(this_device->handle, &op, NULL);
}

void check_near(double got, double wanted, double tolerance, const char *name, int64_t index,
                const char *file, int line)
{
    if (got == wanted || fabs(got - wanted) <= tolerance || (isnan(got) && isnan(wanted)))
        return;
    print_error("%s[%" PRId64 "] is %.9g, wanted %.9g within %.3g\n", name, index, got, wanted,
                tolerance);
    _fail(file, line);
}

void check_tensor(const sm86t_tensor *tensor, struct values wanted, double tolerance,
                  const char *name, const char *file, int line)
{
    double *got = tensor_read(tensor);
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        check_near(got[i], wanted.list[i % wanted.count], tolerance, name, i, file, line);
    free(got);
}
