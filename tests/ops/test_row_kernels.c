/* What the emitted row kernels promise beyond right results: their cost as the emulator counts it,
 * the same bits in any order of blocks, and the accuracy of their functions. */
#include "ops/direct.h"

#include <sm86train/emu.h>

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    SECTOR_BYTES = 32,
    NOISE_COUNT = 4099, /* a prime, so that no two rows are alike */
    ROWS = 64
};

static sm86t_tensor *noise(sm86t_dtype dtype, struct shape shape)
{
    static uint64_t seed;
    static double list[NOISE_COUNT];
    for (int i = 0; i < NOISE_COUNT; i++)
        list[i] = random_uniform(&seed, -2, 2);
    return tensor_new(dtype, shape, (struct values){NOISE_COUNT, list});
}

static sm86emu_counters count(const char *contract, struct tensors inputs, struct tensors outputs)
{
    sm86emu_counters counters;
    assert_ok(sm86t_device_synchronize(this_device->handle, NULL));
    sm86emu_reset_counters();
    assert_ok(call_op(contract, inputs, outputs, NULL));
    assert_ok(sm86t_device_synchronize(this_device->handle, NULL));
    sm86emu_read_counters(&counters);
    assert_int_equal(counters.bank_conflicts, 0);
    return counters;
}

static void layer_norm_takes_at_most_ten_instructions_an_element(void **state)
{
    (void)state;
    static const int widths[] = {256,  320,  384,  512,  576,  640,  768,  896,  1000, 1024,
                                 1280, 1600, 2048, 2560, 3584, 4096, 6656, 7168, 16384};
    for (int i = 0; i < LENGTH(widths); i++) {
        sm86t_tensor *x = noise(SM86T_F32, SHAPE(ROWS, widths[i]));
        sm86t_tensor *y = noise(SM86T_F32, SHAPE(ROWS, widths[i]));
        sm86t_tensor *d_x = noise(SM86T_F32, SHAPE(ROWS, widths[i]));
        sm86t_tensor *weight = noise(SM86T_F32, SHAPE(widths[i]));
        sm86t_tensor *mean = noise(SM86T_F32, SHAPE(ROWS));
        sm86t_tensor *rstd = noise(SM86T_F32, SHAPE(ROWS));
        double elements = (double)tensor_count(x);
        sm86emu_counters forward =
            count("layer_norm", TENSORS(x, weight, weight), TENSORS(y, mean, rstd));
        sm86emu_counters backward =
            count("layer_norm_backward", TENSORS(y, x, weight, mean, rstd), TENSORS(d_x));
        print_message("width %d: %.2f forward and %.2f backward, counted\n", widths[i],
                      (double)forward.thread_instructions / elements,
                      (double)backward.thread_instructions / elements);
        assert_true(forward.thread_instructions <= 10 * elements);
        assert_true(backward.thread_instructions <= 10 * elements);
    }
}

/* The sectors that its instructions touch are those of `loads` and `stores` tensors like x, and at
 * most `side_sectors` more. */
static void assert_traffic(sm86emu_counters counters, const sm86t_tensor *x, int loads, int stores,
                           int64_t side_sectors)
{
    int64_t sectors = tensor_count(x) * sm86t_dtype_bytes(x->dtype) / SECTOR_BYTES;
    assert_in_range(counters.global_load_sectors + counters.global_store_sectors,
                    (loads + stores) * sectors, (loads + stores) * sectors + side_sectors);
}

static void streams_are_moved_once_in_whole_sectors(void **state)
{
    (void)state;
    enum {
        WIDTH = 1024
    };
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        sm86t_tensor *x = noise(dtype, SHAPE(ROWS, WIDTH));
        sm86t_tensor *y = noise(dtype, SHAPE(ROWS, WIDTH));
        sm86t_tensor *d_x = noise(dtype, SHAPE(ROWS, WIDTH));
        sm86t_tensor *weight = noise(dtype, SHAPE(WIDTH));
        sm86t_tensor *d_weight = noise(dtype, SHAPE(WIDTH));
        sm86t_tensor *row = noise(SM86T_F32, SHAPE(ROWS));
        sm86t_tensor *sum = noise(SM86T_F32, SCALAR);
        sm86t_tensor *labels = tensor_new(SM86T_I32, SHAPE(ROWS), VALUES(3, 900));
        int64_t weight_sectors = WIDTH * sm86t_dtype_bytes(dtype) / SECTOR_BYTES;

        assert_traffic(count("swiglu", TENSORS(x, y), TENSORS(y)), x, 2, 1, 0);
        assert_traffic(count("rms_norm", TENSORS(x, weight), TENSORS(y, row)), x, 1, 1,
                       ROWS * (weight_sectors + 1));
        assert_traffic(count("cross_entropy", TENSORS(x, labels), TENSORS(sum)), x, 1, 0, 4 * ROWS);
        /* The weights are read for every two rows, and an f32 part is written and read for every
         * eight. A pack of 8 takes two stores, which share their sectors. */
        int64_t part_sectors = (dtype == SM86T_F32 ? 2 : 3) * WIDTH * sizeof(float) / SECTOR_BYTES;
        assert_traffic(
            count("rms_norm_backward", TENSORS(y, x, weight, row), TENSORS(d_x, d_weight)), x, 2, 1,
            ROWS + (ROWS / 2 + 1) * weight_sectors + ROWS / 8 * part_sectors);
        /* Each warp also reads a row's rstd for every 16 sectors of it. */
        assert_traffic(
            count("rms_norm_backward", TENSORS(y, x, weight, row), TENSORS(NULL, d_weight)), x, 2,
            0, weight_sectors + ROWS * weight_sectors / 16);
    }
}

/* Beside d_y and x, a warp reads a row's mean and rstd, and the parts are written and read once. */
static void layer_norms_parameter_gradient_reads_whole_sectors(void **state)
{
    (void)state;
    static const int widths[] = {64, 256, 512, 1024};
    enum {
        MANY = 300
    };
    for (int i = 0; i < LENGTH(widths); i++) {
        sm86t_tensor *x = noise(SM86T_F32, SHAPE(MANY, widths[i]));
        sm86t_tensor *weight = noise(SM86T_F32, SHAPE(widths[i]));
        sm86t_tensor *d_weight = noise(SM86T_F32, SHAPE(widths[i]));
        sm86t_tensor *d_bias = noise(SM86T_F32, SHAPE(widths[i]));
        sm86t_tensor *row = noise(SM86T_F32, SHAPE(MANY));
        sm86emu_counters counters = count("layer_norm_backward", TENSORS(x, x, weight, row, row),
                                          TENSORS(NULL, d_weight, d_bias));
        int64_t least = 2 * tensor_count(x) * (int64_t)sizeof(float) / SECTOR_BYTES;
        print_message("width %d: %.3f times the sectors of d_y and x, counted\n", widths[i],
                      (double)counters.global_load_sectors / (double)least);
        assert_in_range(counters.global_load_sectors, least, least + least / 6);
    }
}

static void assert_any_order(const char *contract, struct tensors inputs, struct tensors outputs)
{
    const sm86t_tensor *result = outputs.list[outputs.count - 1];
    double *first = NULL;
    for (int order = SM86EMU_ORDER_FORWARD; order <= SM86EMU_ORDER_SCATTERED; order++) {
        tensor_write(result, UNWRITTEN);
        uint64_t before = sm86emu_set(SM86EMU_BLOCK_ORDER, order);
        count(contract, inputs, outputs);
        sm86emu_set(SM86EMU_BLOCK_ORDER, before);
        double *values = tensor_read(result);
        assert_true(isfinite(values[0]));
        if (!first) {
            first = values;
            continue;
        }
        assert_memory_equal(values, first, tensor_count(result) * sizeof *values);
        free(values);
    }
    free(first);
}

static void sums_do_not_depend_on_the_order_of_blocks(void **state)
{
    (void)state;
    enum {
        MANY = 2100,
        WIDTH = 40
    };
    sm86t_tensor *x = noise(SM86T_F32, SHAPE(MANY, WIDTH));
    sm86t_tensor *d_y = noise(SM86T_F32, SHAPE(MANY, WIDTH));
    sm86t_tensor *row = noise(SM86T_F32, SHAPE(MANY));
    sm86t_tensor *weight = noise(SM86T_F32, SHAPE(WIDTH));
    sm86t_tensor *d_weight = noise(SM86T_F32, SHAPE(WIDTH));
    sm86t_tensor *ids = tensor_new(SM86T_I64, SHAPE(MANY), VALUES(0, 7, 7, 39, 0, 7, 21));
    sm86t_tensor *sum = noise(SM86T_F32, SCALAR);
    sm86t_tensor *norm = noise(SM86T_F32, SCALAR);
    sm86t_tensor *limit = tensor_new(SM86T_F32, SCALAR, VALUES(1));
    assert_any_order("layer_norm_backward", TENSORS(d_y, x, weight, row, row),
                     TENSORS(NULL, d_weight));
    assert_any_order("layer_norm_backward", TENSORS(d_y, x, weight, row, row),
                     TENSORS(noise(SM86T_F32, SHAPE(MANY, WIDTH)), d_weight));
    assert_any_order("cross_entropy", TENSORS(x, ids), TENSORS(sum));
    assert_any_order("clip_gradients", TENSORS(noise(SM86T_F32, SHAPE(MANY * WIDTH)), limit),
                     TENSORS(NULL, norm, sum));
    for (int table_rows = WIDTH; table_rows < MANY; table_rows *= 20) {
        sm86t_tensor *table = noise(SM86T_F32, SHAPE(table_rows, WIDTH));
        sm86t_tensor *d_table = noise(SM86T_F32, SHAPE(table_rows, WIDTH));
        assert_any_order("embedding_backward", TENSORS(d_y, table, ids), TENSORS(d_table));
    }
}

/* Relative to the result, so 1 + erf would fail from x = -2 down. */
static void gelu_keeps_its_digits_in_the_lower_tail(void **state)
{
    (void)state;
    enum {
        POINTS = 4096
    };
    static double points[POINTS];
    for (int i = 0; i < POINTS; i++)
        points[i] = (float)(-12 + 18.0 * i / POINTS);
    sm86t_tensor *x = tensor_new(SM86T_F32, SHAPE(POINTS), (struct values){POINTS, points});
    assert_ok(call_op("gelu", TENSORS(x), TENSORS(x), NULL));
    double *y = tensor_read(x);
    for (int i = 0; i < POINTS; i++) {
        double wanted = points[i] * erfc(-points[i] / sqrt(2)) / 2;
        double ulps = 8 + points[i] * points[i]; /* the second for rounding exp's argument */
        assert_near(y[i], wanted, ulps * FLT_EPSILON * fabs(wanted));
    }
    free(y);
}

/* From zero moments and a zero weight, one step moves by a known ratio of the two corrections. */
static void bias_corrections_are_accurate_at_every_step(void **state)
{
    (void)state;
    const double beta1 = 0.9F;
    const double beta2 = 0.999F;
    sm86t_tensor *one = tensor_new(SM86T_F32, SHAPE(1), VALUES(1));
    sm86t_tensor *rate = tensor_new(SM86T_F32, SCALAR, VALUES(1));
    for (int64_t taken = 0; taken < INT64_C(1) << 34; taken = 2 * taken + 1) {
        sm86t_tensor *weight = tensor_new(SM86T_F32, SHAPE(1), VALUES(0));
        sm86t_tensor *first = tensor_new(SM86T_F32, SHAPE(1), VALUES(0));
        sm86t_tensor *second = tensor_new(SM86T_F32, SHAPE(1), VALUES(0));
        sm86t_tensor *step = tensor_new(SM86T_I64, SCALAR, VALUES((double)taken));
        assert_ok(call_op("adamw", TENSORS(one, rate), TENSORS(weight, first, second, step), NULL));
        double number = (double)taken + 1;
        double wanted = -(1 - beta1) / (1 - pow(beta1, number)) /
                        (sqrt((1 - beta2) / (1 - pow(beta2, number))) + 1e-8);
        assert_holds(weight, VALUES(wanted), 6 * FLT_EPSILON * fabs(wanted));
        assert_holds(step, VALUES(number), 0);
    }
}

/* A mean that is out by one rounding would be scaled up to the size of the output. */
static void a_constant_row_far_from_zero_normalises_to_zero(void **state)
{
    (void)state;
    enum {
        WIDTH = 900
    };
    sm86t_tensor *x = tensor_new(SM86T_F32, SHAPE(1, WIDTH), VALUES(40000.1));
    sm86t_tensor *weight = tensor_new(SM86T_F32, SHAPE(WIDTH), VALUES(1));
    sm86t_tensor *y = tensor_new(SM86T_F32, SHAPE(1, WIDTH), UNWRITTEN);
    assert_ok(call_op("layer_norm", TENSORS(x, weight), TENSORS(y), NULL));
    assert_holds(y, VALUES(0), 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layer_norm_takes_at_most_ten_instructions_an_element),
        cmocka_unit_test(streams_are_moved_once_in_whole_sectors),
        cmocka_unit_test(layer_norms_parameter_gradient_reads_whole_sectors),
        cmocka_unit_test(sums_do_not_depend_on_the_order_of_blocks),
        cmocka_unit_test(gelu_keeps_its_digits_in_the_lower_tail),
        cmocka_unit_test(bias_corrections_are_accurate_at_every_step),
        cmocka_unit_test(a_constant_row_far_from_zero_normalises_to_zero),
    };
    setenv("SM86TRAIN_TEST_FILTER", "emu", 1);
    return run_on_each_device(tests, LENGTH(tests));
}
