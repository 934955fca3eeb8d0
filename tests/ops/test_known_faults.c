/* Faults that have happened in other training kernels, each with its smallest input and the right
 * answer worked out by hand. Those of whole training steps are in tests/graph. */
#include "ops/direct.h"

#define FIVE_PLACES 1e-5

static void a_query_that_sees_no_key_gives_zeros(void **state)
{
    (void)state;
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_F16; dtype++) {
        struct shape shape = SHAPE(1, 2, 1, 2);
        sm86t_tensor *q = tensor_new(dtype, shape, VALUES(2, 0, 5, 7));
        sm86t_tensor *k = tensor_new(dtype, shape, VALUES(0, 1, 0, -1));
        sm86t_tensor *v = tensor_new(dtype, shape, VALUES(1, 2, 3, 4));
        sm86t_tensor *mask = tensor_new(SM86T_BOOL, SHAPE(1, 1, 2, 2), VALUES(1, 1, 0, 0));
        sm86t_tensor *y = tensor_new(dtype, shape, UNWRITTEN);
        sm86t_tensor *lse = f32(SHAPE(1, 1, 2), UNWRITTEN);
        const sm86t_attributes *unscaled = ATTRIBUTES(.scale = 1);
        assert_ok(call_op("sdpa", TENSORS(q, k, v, mask), TENSORS(y, lse), unscaled));
        assert_holds(y, VALUES(2, 3, 0, 0), FIVE_PLACES);
        assert_holds(lse, VALUES(M_LN2, -INFINITY), FIVE_PLACES);

        sm86t_tensor *d_y = tensor_new(dtype, shape, VALUES(1));
        sm86t_tensor *d_q = tensor_new(dtype, shape, UNWRITTEN);
        sm86t_tensor *d_k = tensor_new(dtype, shape, UNWRITTEN);
        sm86t_tensor *d_v = tensor_new(dtype, shape, UNWRITTEN);
        assert_ok(call_op("sdpa_backward", TENSORS(d_y, q, k, v, y, lse, mask),
                          TENSORS(d_q, d_k, d_v), unscaled));
        assert_holds(d_q, VALUES(0, -2, 0, 0), FIVE_PLACES);
        assert_holds(d_k, VALUES(-2, 0, 2, 0), FIVE_PLACES);
        assert_holds(d_v, VALUES(0.5), FIVE_PLACES);
    }
}

static void the_causal_anchor_matters_with_unequal_lengths(void **state)
{
    (void)state;
    sm86t_tensor *q = f32(SHAPE(1, 2, 1, 1), VALUES(0));
    sm86t_tensor *k = f32(SHAPE(1, 5, 1, 1), VALUES(0));
    sm86t_tensor *v = f32(SHAPE(1, 5, 1, 1), VALUES(0, 1, 2, 3, 4));
    sm86t_tensor *y = f32(SHAPE(1, 2, 1, 1), UNWRITTEN);
    assert_ok(
        call_op("sdpa", TENSORS(q, k, v), TENSORS(y), ATTRIBUTES(.causal = SM86T_CAUSAL_END)));
    assert_holds(y, VALUES(1.5, 2), FIVE_PLACES);
    assert_ok(
        call_op("sdpa", TENSORS(q, k, v), TENSORS(y), ATTRIBUTES(.causal = SM86T_CAUSAL_START)));
    assert_holds(y, VALUES(0, 0.5), FIVE_PLACES);
}

static void every_label_is_ignored(void **state)
{
    (void)state;
    sm86t_tensor *logits = f32(SHAPE(4, 5), VALUES(1, 2, 3));
    sm86t_tensor *labels = tensor_new(SM86T_I64, SHAPE(4), VALUES(SM86T_IGNORE_LABEL));
    sm86t_tensor *sum = f32(SCALAR, UNWRITTEN);
    sm86t_tensor *count = tensor_new(SM86T_I64, SCALAR, UNWRITTEN);
    sm86t_tensor *lse = f32(SHAPE(4), UNWRITTEN);
    assert_ok(call_op("cross_entropy", TENSORS(logits, labels), TENSORS(sum, count, lse), NULL));
    assert_ok(call_op("cross_entropy_backward", TENSORS(NULL, logits, labels, lse, count),
                      TENSORS(logits), NULL));
    assert_holds(sum, VALUES(0), 0);
    assert_holds(count, VALUES(0), 0);
    assert_holds(logits, VALUES(0), 0);
}

static void variance_survives_a_large_mean(void **state)
{
    (void)state;
    sm86t_tensor *x = f32(SHAPE(1, 4), VALUES(40000, 40001, 40002, 40003));
    sm86t_tensor *y = f32(SHAPE(1, 4), UNWRITTEN);
    assert_ok(sm86t_layer_norm(this_device->handle, y, x, f32(SHAPE(4), VALUES(1)),
                               f32(SHAPE(4), VALUES(0)), NULL, NULL));
    assert_holds(y, VALUES(-1.34164, -0.44721, 0.44721, 1.34164), FIVE_PLACES);
}

/* Each call comes after an aligned one with the same shapes, whose plan must not be reused. */
static void a_misaligned_view_gets_a_plan_of_its_own(void **state)
{
    (void)state;
    enum {
        WIDTH = 64
    };
    const struct {
        const char *contract;
        struct shape weight;
        double result;
    } ops[] = {{"layer_norm", SHAPE(WIDTH), 3}, {"linear", SHAPE(WIDTH, WIDTH), 4 * WIDTH + 3}};
    for (int op = 0; op < LENGTH(ops); op++) {
        const struct shape shapes[] = {SHAPE(2, WIDTH), ops[op].weight, SHAPE(WIDTH),
                                       SHAPE(2, WIDTH)};
        const struct values values[] = {VALUES(2), VALUES(2), VALUES(3), UNWRITTEN};
        for (int moved = -1; moved < LENGTH(shapes); moved++) {
            sm86t_tensor views[LENGTH(shapes)];
            for (int i = 0; i < LENGTH(shapes); i++) {
                views[i] = tensor_shaped(SM86T_F32, shapes[i]);
                float *memory = f32(SHAPE(tensor_count(&views[i]) + 1), UNWRITTEN)->data;
                views[i].data = memory + (i == moved);
                tensor_write(&views[i], values[i]);
            }
            assert_ok(call_op(ops[op].contract, TENSORS(&views[0], &views[1], &views[2]),
                              TENSORS(&views[3]), NULL));
            assert_holds(&views[3], VALUES(ops[op].result), 0);
        }
    }
}

static void rope_angles_keep_their_precision(void **state)
{
    (void)state;
    enum {
        POSITIONS = 8192
    };
    static float angles[POSITIONS][2];
    assert_ok(sm86t_rope_table(&angles[0][0], POSITIONS, 2, 10000));
    sm86t_tensor *table = f32(SHAPE(POSITIONS, 2), UNWRITTEN);
    assert_ok(sm86t_device_upload(this_device->handle, table->data, angles, sizeof angles, NULL));
    sm86t_tensor *x = tensor_new(SM86T_BF16, SHAPE(1, 2, 1, 2), VALUES(1, 0));
    sm86t_tensor *positions = tensor_new(SM86T_I32, SHAPE(1, 2), VALUES(257, 8191));
    assert_ok(call_op("rope", TENSORS(x, table, positions), TENSORS(x), NULL));
    double wanted[] = {0.8193, -0.5734, -0.6464, -0.7630};
    for (int i = 0; i < LENGTH(wanted); i++)
        wanted[i] = round_to(SM86T_BF16, wanted[i]);
    assert_holds(x, ((struct values){LENGTH(wanted), wanted}), 0);
}

static void no_rows_leave_no_stale_gradient(void **state)
{
    (void)state;
    sm86t_tensor *d_weight = f32(SHAPE(3, 4), UNWRITTEN);
    sm86t_tensor *d_bias = f32(SHAPE(3), UNWRITTEN);
    struct tensors inputs = TENSORS(f32(SHAPE(0, 3), UNWRITTEN), f32(SHAPE(0, 4), UNWRITTEN),
                                    f32(SHAPE(3, 4), VALUES(1)));
    struct tensors outputs = TENSORS(NULL, d_weight, d_bias);
    sm86t_op op = op_of("linear_backward", &inputs, &outputs, NULL);
    assert_ok(sm86t_call(this_device->handle, &op, NULL));
    assert_holds(d_weight, VALUES(0), 0);
    assert_holds(d_bias, VALUES(0), 0);

    tensor_write(d_weight, VALUES(5));
    tensor_write(d_bias, VALUES(7));
    op.accumulate = 1 << 1 | 1 << 2;
    assert_ok(sm86t_call(this_device->handle, &op, NULL));
    assert_holds(d_weight, VALUES(5), 0);
    assert_holds(d_bias, VALUES(7), 0);
}

static void a_gradient_with_gaps_in_its_rows_is_refused(void **state)
{
    (void)state;
    sm86t_tensor *ones = f32(SHAPE(8), VALUES(1));
    sm86t_tensor *d_x = f32(SHAPE(4), UNWRITTEN);
    sm86t_tensor d_y = {sizeof d_y, SM86T_F32, ones->data, 1, SM86T_TENSOR_STRIDED, {4}};
    struct tensors inputs =
        TENSORS(&d_y, f32(SHAPE(4), VALUES(1, 2, 3, 4)), f32(SHAPE(4), VALUES(1)),
                f32(SCALAR, VALUES(1 / sqrt(7.5 + 1e-6))));
    for (d_y.strides[0] = 0; d_y.strides[0] <= 2; d_y.strides[0] += 2)
        assert_refused(call_op("rms_norm_backward", inputs, TENSORS(d_x), NULL),
                       SM86T_ERROR_UNSUPPORTED, "contiguous");
    assert_holds(d_x, UNWRITTEN, 0);
    d_y.strides[0] = 1;
    assert_ok(call_op("rms_norm_backward", inputs, TENSORS(d_x), NULL));
    assert_holds(d_x, VALUES(0.24343, 0.12172, 0, -0.12172), FIVE_PLACES);
    assert_holds(ones, VALUES(1), 0);
}

enum {
    MASTER,
    FIRST_MOMENT,
    SECOND_MOMENT,
    STEP,
    WEIGHT
};

static struct tensors fresh_state(void)
{
    return TENSORS(f32(SHAPE(2), VALUES(1)), f32(SHAPE(2), VALUES(0)), f32(SHAPE(2), VALUES(0)),
                   tensor_new(SM86T_I64, SCALAR, VALUES(0)),
                   tensor_new(SM86T_BF16, SHAPE(2), VALUES(1)));
}

static void small_updates_add_up_under_bf16(void **state)
{
    (void)state;
    struct tensors inputs = TENSORS(f32(SHAPE(2), VALUES(1)), f32(SCALAR, VALUES(1e-4)));
    struct tensors trained = fresh_state();
    for (int step = 0; step < 100; step++)
        assert_ok(call_op("adamw", inputs, trained, NULL));
    assert_holds(trained.list[MASTER], VALUES(0.99), FIVE_PLACES);
    assert_holds(trained.list[WEIGHT], VALUES(0.98828125), 0);
}

static void each_step_reads_its_own_rate(void **state)
{
    (void)state;
    const double steps[][2] = {{0.1, 0.9}, {0.01, 0.89}, {0.001, 0.889}};
    sm86t_tensor *rate = f32(SCALAR, UNWRITTEN);
    struct tensors inputs = TENSORS(f32(SHAPE(2), VALUES(1)), rate);
    struct tensors trained = fresh_state();
    for (int step = 0; step < LENGTH(steps); step++) {
        tensor_write(rate, VALUES(steps[step][0]));
        assert_ok(call_op("adamw", inputs, trained, NULL));
        assert_holds(trained.list[MASTER], VALUES(steps[step][1]), FIVE_PLACES);
    }
    assert_holds(trained.list[STEP], VALUES(3), 0);
}

static void a_norm_that_is_not_finite_skips_the_step(void **state)
{
    (void)state;
    const double faults[] = {INFINITY, NAN};
    for (int i = 0; i < LENGTH(faults); i++) {
        sm86t_tensor *gradient = f32(SHAPE(2), VALUES(3, faults[i]));
        sm86t_tensor *one = f32(SCALAR, VALUES(1));
        sm86t_tensor *norm = f32(SCALAR, VALUES(0));
        sm86t_tensor *scale = f32(SCALAR, VALUES(1));
        struct tensors trained = fresh_state();
        assert_ok(
            call_op("clip_gradients", TENSORS(gradient, one), TENSORS(NULL, norm, scale), NULL));
        assert_ok(call_op("adamw", TENSORS(gradient, one, scale), trained, NULL));
        assert_holds(norm, VALUES(faults[i]), 0);
        for (int part = MASTER; part <= WEIGHT; part++)
            assert_holds(trained.list[part], VALUES(part == MASTER || part == WEIGHT), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_query_that_sees_no_key_gives_zeros),
        cmocka_unit_test(the_causal_anchor_matters_with_unequal_lengths),
        cmocka_unit_test(every_label_is_ignored),
        cmocka_unit_test(variance_survives_a_large_mean),
        cmocka_unit_test(a_misaligned_view_gets_a_plan_of_its_own),
        cmocka_unit_test(rope_angles_keep_their_precision),
        cmocka_unit_test(no_rows_leave_no_stale_gradient),
        cmocka_unit_test(a_gradient_with_gaps_in_its_rows_is_refused),
        cmocka_unit_test(small_updates_add_up_under_bf16),
        cmocka_unit_test(each_step_reads_its_own_rate),
        cmocka_unit_test(a_norm_that_is_not_finite_skips_the_step),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
