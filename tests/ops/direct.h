/* For tests that call the library directly: tensors from literal values, and a run of the same
 * tests on each device. */
#ifndef OPS_DIRECT_H
#define OPS_DIRECT_H

#include "ops/devices.h"
#include "ops/trial.h"

struct shape {
    uint32_t rank;
    int64_t sizes[SM86T_MAX_RANK];
};

struct tensors {
    uint32_t count;
    const sm86t_tensor *list[MOST_OPERANDS];
};

#define COUNT_OF_ARGUMENTS(type, ...) ((uint32_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define SHAPE(...) ((struct shape){COUNT_OF_ARGUMENTS(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define SCALAR ((struct shape){0})
#define TENSORS(...)                                                                               \
    ((struct tensors){COUNT_OF_ARGUMENTS(const void *, __VA_ARGS__), {__VA_ARGS__}})
#define ATTRIBUTES(...) (&(sm86t_attributes){sizeof(sm86t_attributes), __VA_ARGS__})

/* Numbers that repeat for as long as they are needed. */
struct values {
    int64_t count;
    const double *list;
};
#define VALUES(...)                                                                                \
    ((struct values){COUNT_OF_ARGUMENTS(double, __VA_ARGS__), (double[]){__VA_ARGS__}})
#define UNWRITTEN VALUES(NAN)

/* The device of the running test. */
extern struct test_device *this_device;

/* Runs the tests that the filter admits on each device, and returns the number that failed. */
int run_on_each_device(const struct CMUnitTest *tests, int count);

struct shape shape_of(const struct array *array);

/* A dense description with no data. */
sm86t_tensor tensor_shaped(sm86t_dtype dtype, struct shape shape);
int64_t tensor_count(const sm86t_tensor *tensor);

/* A dense tensor on this device. It lasts until the test ends, or tensors_release. */
sm86t_tensor *tensor_new(sm86t_dtype dtype, struct shape shape, struct values values);
void tensors_release(void);
void tensor_write(const sm86t_tensor *tensor, struct values values);

static inline sm86t_tensor *f32(struct shape shape, struct values values)
{
    return tensor_new(SM86T_F32, shape, values);
}

/* The caller frees the values. */
double *tensor_read(const sm86t_tensor *tensor);

/* It points into `inputs` and `outputs`, which may be NULL. */
sm86t_op op_of(const char *contract, const struct tensors *inputs, const struct tensors *outputs,
               const sm86t_attributes *attributes);
sm86t_status call_op(const char *contract, struct tensors inputs, struct tensors outputs,
                     const sm86t_attributes *attributes);

#define assert_near(got, wanted, tolerance)                                                        \
    check_near(got, wanted, tolerance, #got, 0, __FILE__, __LINE__)
#define assert_holds(tensor, wanted, tolerance)                                                    \
    check_tensor(tensor, wanted, tolerance, #tensor, __FILE__, __LINE__)

/* NaN is near only to NaN. */
void check_near(double got, double wanted, double tolerance, const char *name, int64_t index,
                const char *file, int line);
void check_tensor(const sm86t_tensor *tensor, struct values wanted, double tolerance,
                  const char *name, const char *file, int line);

#endif
