/* Products whose sizes cross the edges of the CPU kernel's passes, bands and blocks. The factors
 * are small integers, so every sum is exact in any order, and each result has one right value. */
#include "base/numbers.h"
#include "ops/devices.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <math.h>
#include <stdlib.h>

enum {
    DRAWS = 60,
    MOST_PRODUCTS = 1500000, /* multiply-adds in a draw */
    LARGEST_FACTOR = 3,
};

/* Each lies beside an edge, for floats or for pairs. */
static const int64_t sizes[] = {1,  2,   4,   5,   10,  31,  32,  47,  48,  49,  64,
                                97, 128, 257, 384, 385, 513, 544, 769, 770, 1539};

/* With NaN between its rows, which are not all aligned. */
struct matrix {
    sm86t_tensor tensor;
    void *memory;
    int64_t rows;
    int64_t columns;
    float *values; /* dense: what it was given */
};

static void put(const struct matrix *matrix, int64_t at, float value)
{
    if (matrix->tensor.dtype == SM86T_F32)
        ((float *)matrix->tensor.data)[at] = value;
    else
        ((uint16_t *)matrix->tensor.data)[at] = bf16_from_f32(value);
}

static float get(const struct matrix *matrix, int64_t at)
{
    return matrix->tensor.dtype == SM86T_F32 ? ((float *)matrix->tensor.data)[at]
                                             : bf16_to_f32(((uint16_t *)matrix->tensor.data)[at]);
}

static void refill(const struct matrix *matrix)
{
    int64_t stride = matrix->tensor.strides[0];
    for (int64_t i = 0; i < matrix->rows; i++) {
        for (int64_t j = 0; j < stride; j++)
            put(matrix, i * stride + j,
                j < matrix->columns ? matrix->values[i * matrix->columns + j] : NAN);
    }
}

static struct matrix draw_matrix(uint64_t *seed, sm86t_dtype dtype, int64_t rows, int64_t columns)
{
    int64_t stride = columns + random_between(seed, 0, 2);
    struct matrix matrix = {
        {sizeof(sm86t_tensor),
         dtype,
         .rank = 2,
         SM86T_TENSOR_STRIDED,
         {rows, columns},
         {stride, 1}},
        calloc(rows * stride + 1, sizeof(float)),
        rows,
        columns,
        calloc(rows * columns, sizeof(float)),
    };
    assert_true(matrix.memory && matrix.values);
    size_t element_bytes = dtype == SM86T_F32 ? sizeof(float) : sizeof(uint16_t);
    matrix.tensor.data = (char *)matrix.memory + random_between(seed, 0, 1) * element_bytes;
    for (int64_t i = 0; i < rows * columns; i++)
        matrix.values[i] = (float)random_between(seed, -LARGEST_FACTOR, LARGEST_FACTOR);
    refill(&matrix);
    return matrix;
}

/* Element [i, k] of a factor is at i * down + k * along. */
struct factor {
    const float *values;
    int64_t down;
    int64_t along;
};

/* What c must hold after a b^T, rounded to its type. The caller frees it. */
static float *wanted_of(const struct matrix *c, struct factor a, struct factor b, int64_t depth,
                        const float *bias, bool accumulates)
{
    float *wanted = calloc(c->rows * c->columns, sizeof *wanted);
    assert_non_null(wanted);
    for (int64_t at = 0; at < c->rows * c->columns; at++) {
        int64_t i = at / c->columns;
        int64_t j = at % c->columns;
        float sum = (bias ? bias[j] : 0) + (accumulates ? c->values[at] : 0);
        for (int64_t k = 0; k < depth; k++)
            sum += a.values[i * a.down + k * a.along] * b.values[j * b.down + k * b.along];
        wanted[at] = c->tensor.dtype == SM86T_F32 ? sum : bf16_to_f32(bf16_from_f32(sum));
    }
    return wanted;
}

static void check_matrix(const struct matrix *c, const float *wanted, const char *device,
                         const char *name, int draw)
{
    int64_t stride = c->tensor.strides[0];
    for (int64_t at = 0; at < c->rows * stride; at++) {
        int64_t i = at / stride;
        int64_t j = at % stride;
        float got = get(c, at);
        if (j < c->columns ? got != wanted[i * c->columns + j] : !isnan(got))
            fail_msg("draw %d on %s: %s[%lld, %lld] is %g", draw, device, name, (long long)i,
                     (long long)j, got);
    }
}

static void call(const struct test_device *device, const char *contract,
                 const sm86t_tensor **inputs, const sm86t_tensor **outputs, uint32_t output_count,
                 uint32_t accumulate)
{
    sm86t_op op = {sizeof op, accumulate, contract, 3, output_count, inputs, outputs};
    assert_ok(sm86t_call(device->handle, &op, NULL));
}

static void check_draw(int draw, sm86t_dtype dtype)
{
    uint64_t seed = draw;
    int64_t size[3];
    do {
        for (int i = 0; i < 3; i++)
            size[i] = sizes[random_between(&seed, 0, sizeof sizes / sizeof sizes[0] - 1)];
    } while (size[0] * size[1] * size[2] > MOST_PRODUCTS);
    const int64_t m = size[0];
    const int64_t n = size[1];
    const int64_t k = size[2];
    bool accumulates = random_between(&seed, 0, 1);
    enum {
        X,
        WEIGHT,
        BIAS,
        D_Y,
        Y,
        D_X,
        D_WEIGHT,
        MATRICES
    };
    const int64_t shapes[MATRICES][2] = {{m, k}, {n, k}, {1, n}, {m, n}, {m, n}, {m, k}, {n, k}};
    struct matrix all[MATRICES];
    for (int i = 0; i < MATRICES; i++)
        all[i] = draw_matrix(&seed, dtype, shapes[i][0], shapes[i][1]);
    sm86t_tensor bias = {sizeof bias, dtype, all[BIAS].tensor.data, .rank = 1, .shape = {n}};

    const float *x = all[X].values;
    const float *weight = all[WEIGHT].values;
    const float *d_y = all[D_Y].values;
    static const char *const names[] = {[Y] = "y", [D_X] = "d_x", [D_WEIGHT] = "d_weight"};
    float *wanted[] = {
        [Y] = wanted_of(&all[Y], (struct factor){x, k, 1}, (struct factor){weight, k, 1}, k,
                        all[BIAS].values, false),
        [D_X] = wanted_of(&all[D_X], (struct factor){d_y, n, 1}, (struct factor){weight, 1, k}, n,
                          NULL, accumulates),
        [D_WEIGHT] = wanted_of(&all[D_WEIGHT], (struct factor){d_y, 1, n}, (struct factor){x, 1, k},
                               m, NULL, accumulates),
    };
    for (const struct test_device *device = test_devices(); device->is_cpu; device++) {
        for (int i = Y; i < MATRICES; i++)
            refill(&all[i]);
        call(device, "linear", (const sm86t_tensor *[]){&all[X].tensor, &all[WEIGHT].tensor, &bias},
             (const sm86t_tensor *[]){&all[Y].tensor}, 1, 0);
        call(device, "matmul_nt_backward",
             (const sm86t_tensor *[]){&all[D_Y].tensor, &all[X].tensor, &all[WEIGHT].tensor},
             (const sm86t_tensor *[]){&all[D_X].tensor, &all[D_WEIGHT].tensor}, 2,
             accumulates ? 3 : 0);
        for (int i = Y; i < MATRICES; i++)
            check_matrix(&all[i], wanted[i], device->name, names[i], draw);
    }
    for (int i = 0; i < MATRICES; i++) {
        free(all[i].memory);
        free(all[i].values);
        free(wanted[i]);
    }
}

static void check_draws(sm86t_dtype dtype)
{
    if (!test_devices()->is_cpu)
        skip();
    for (int draw = 0; draw < DRAWS * (1 + sweep_factor()); draw++)
        check_draw(draw, dtype);
}

static void f32_products_are_exact_at_every_edge(void **state)
{
    (void)state;
    check_draws(SM86T_F32);
}

static void bf16_products_are_rounded_once_at_every_edge(void **state)
{
    (void)state;
    check_draws(SM86T_BF16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(f32_products_are_exact_at_every_edge),
        cmocka_unit_test(bf16_products_are_rounded_once_at_every_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
