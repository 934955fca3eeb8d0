/* Faults that have happened in other training kernels, each with its smallest input and the right
 * answer in closed form. Those of whole training steps are in tests/graph. */
#include "ops/known_faults.h"

#include "emu/driver_api.h"
#include "ops/direct.h"

#include <sm86train/emu.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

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

static sm86t_tensor moved_on(sm86t_dtype dtype, struct shape shape, struct values values,
                             int elements)
{
    sm86t_tensor view = tensor_shaped(dtype, shape);
    char *memory = tensor_new(dtype, SHAPE(tensor_count(&view) + elements), UNWRITTEN)->data;
    view.data = memory + (size_t)elements * sm86t_dtype_bytes(dtype);
    tensor_write(&view, values);
    return view;
}

/* The aligned call comes first, and the emulator would fault if its plan served the others. */
static void move_each_operand(const char *contract, sm86t_dtype dtype, struct shape weight,
                              int inputs)
{
    const int64_t width = weight.sizes[0];
    const struct shape shapes[] = {SHAPE(2, width), SHAPE(2, width), weight, SHAPE(width)};
    const struct values values[] = {UNWRITTEN, VALUES(1, -2, 0.5, 3, -1), VALUES(0.25, -0.5, 0.125),
                                    VALUES(1, 2, -3)};
    double *aligned = NULL;
    for (int moved = -1; moved <= inputs; moved++) {
        sm86t_tensor views[LENGTH(shapes)];
        struct tensors given = {(uint32_t)inputs, {&views[1], &views[2], &views[3]}};
        for (int i = 0; i <= inputs; i++)
            views[i] = moved_on(dtype, shapes[i], values[i], i == moved);
        assert_ok(call_op(contract, given, TENSORS(&views[0]), NULL));
        aligned = aligned ? aligned : tensor_read(&views[0]);
        assert_true(isfinite(aligned[0]) && aligned[0] != aligned[1]);
        assert_holds(&views[0], ((struct values){2 * width, aligned}),
                     dtype == SM86T_F32 ? FIVE_PLACES : 0x1p-6);
    }
    free(aligned);
}

static void a_misaligned_view_gets_a_plan_of_its_own(void **state)
{
    (void)state;
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_BF16; dtype++) {
        move_each_operand("rms_norm", dtype, SHAPE(64), 2);
        move_each_operand("layer_norm", dtype, SHAPE(64), 3);
        move_each_operand("linear", dtype, SHAPE(64, 64), 3);
    }
}

/* Two batches add into one sum and one count, and each gradient is divided by that count. */
static void accumulation_weighs_labels_not_batches(void **state)
{
    (void)state;
    const int64_t rows[] = {1, 3};
    const double others[] = {0, log(3)};
    const double slopes[] = {0.5 / 4, 0.75 / 4};
    sm86t_tensor *sum = f32(SCALAR, VALUES(0));
    sm86t_tensor *count = tensor_new(SM86T_I64, SCALAR, VALUES(0));
    struct tensors backward[LENGTH(rows)];
    for (int i = 0; i < LENGTH(rows); i++) {
        struct tensors inputs = TENSORS(f32(SHAPE(rows[i], 2), VALUES(0, others[i])),
                                        tensor_new(SM86T_I64, SHAPE(rows[i]), VALUES(0)));
        struct tensors outputs = TENSORS(sum, count, f32(SHAPE(rows[i]), UNWRITTEN));
        sm86t_op op = op_of("cross_entropy", &inputs, &outputs, NULL);
        op.accumulate = 1 << 0 | 1 << 1;
        assert_ok(sm86t_call(this_device->handle, &op, NULL));
        backward[i] = TENSORS(NULL, inputs.list[0], inputs.list[1], outputs.list[2], count);
    }
    assert_holds(sum, VALUES(4 * 1.21301), 4 * FIVE_PLACES);
    assert_holds(count, VALUES(4), 0);
    for (int i = 0; i < LENGTH(rows); i++) {
        sm86t_tensor *d_logits = f32(SHAPE(rows[i], 2), UNWRITTEN);
        assert_ok(call_op("cross_entropy_backward", backward[i], TENSORS(d_logits), NULL));
        assert_holds(d_logits, VALUES(-slopes[i], slopes[i]), FIVE_PLACES);
    }
}

struct visitor {
    sm86t_tensor *x;
    sm86t_tensor *y;
    CUcontext arrives_with;
    CUcontext leaves_with;
    sm86t_status status;
};

static bool is_emulator(void)
{
    return strcmp(this_device->name, "emu") == 0;
}

/* cmocka's checks are for the main thread, so this only reports. */
static void *multiply_as_a_visitor(void *context)
{
    struct visitor *visitor = context;
    if (is_emulator())
        cuCtxSetCurrent(visitor->arrives_with);
    visitor->status =
        call_op("matmul_nt", TENSORS(visitor->x, visitor->x), TENSORS(visitor->y), NULL);
    if (is_emulator())
        cuCtxGetCurrent(&visitor->leaves_with);
    return NULL;
}

static void visit_with(CUcontext context)
{
    struct visitor visitor = {f32(SHAPE(2, 4), VALUES(1, 2, 3, 4, 1, 0, 1, 0)),
                              f32(SHAPE(2, 2), UNWRITTEN), context};
    pthread_t thread;
    assert_ok(call_op("matmul_nt", TENSORS(visitor.x, visitor.x), TENSORS(visitor.y), NULL));
    tensor_write(visitor.y, UNWRITTEN);
    assert_int_equal(pthread_create(&thread, NULL, multiply_as_a_visitor, &visitor), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(visitor.status, SM86T_OK);
    assert_ptr_equal(visitor.leaves_with, context);
    assert_holds(visitor.y, VALUES(30, 4, 4, 2), 0);
}

static void an_op_runs_on_a_fresh_thread_and_leaves_its_context(void **state)
{
    (void)state;
    visit_with(NULL);
    if (!is_emulator())
        return;
    CUcontext foreign;
    sm86emu_set(SM86EMU_DEVICES, 2);
    assert_int_equal(cuDevicePrimaryCtxRetain(&foreign, 1), CUDA_SUCCESS);
    visit_with(foreign);
    assert_int_equal(cuDevicePrimaryCtxRelease_v2(1), CUDA_SUCCESS);
    sm86emu_set(SM86EMU_DEVICES, 1);
}

enum {
    TOKENS = 3,
    QUERY_HEADS = 4,
    KEY_HEADS = 2,
    HEAD_SIZE = 4
};

/* Projects and turns some tokens. Row i of each 8 is row `order[i]` of a fixed weight. */
static sm86t_tensor *turned_heads(int64_t heads, const int *order, uint32_t pairing)
{
    double rows[QUERY_HEADS * HEAD_SIZE][2];
    for (int i = 0; i < LENGTH(rows); i++) {
        int row = i / 8 * 8 + order[i % 8];
        rows[i][0] = sin(row + (double)heads);
        rows[i][1] = cos(3 * row);
    }
    float angles[TOKENS][HEAD_SIZE];
    assert_ok(sm86t_rope_table(&angles[0][0], TOKENS, HEAD_SIZE, 10));
    sm86t_tensor *table = f32(SHAPE(TOKENS, HEAD_SIZE), UNWRITTEN);
    assert_ok(sm86t_device_upload(this_device->handle, table->data, angles, sizeof angles, NULL));
    sm86t_tensor *weight =
        f32(SHAPE(heads * HEAD_SIZE, 2), (struct values){2 * LENGTH(rows), rows[0]});
    sm86t_tensor *turned = f32(SHAPE(1, TOKENS, heads, HEAD_SIZE), UNWRITTEN);
    sm86t_tensor flat = tensor_shaped(SM86T_F32, SHAPE(TOKENS, heads * HEAD_SIZE));
    flat.data = turned->data;
    assert_ok(call_op("matmul_nt",
                      TENSORS(f32(SHAPE(TOKENS, 2), VALUES(1, 2, -1, 0.5, 2, -2)), weight),
                      TENSORS(&flat), NULL));
    assert_ok(call_op("rope", TENSORS(turned, table), TENSORS(turned),
                      ATTRIBUTES(.rope_pairing = pairing)));
    return turned;
}

static sm86t_tensor *scores_with(const int *order, uint32_t pairing)
{
    sm86t_tensor *scores = f32(SHAPE(1, QUERY_HEADS, TOKENS, TOKENS), UNWRITTEN);
    assert_ok(call_op(
        "attention_scores",
        TENSORS(turned_heads(QUERY_HEADS, order, pairing), turned_heads(KEY_HEADS, order, pairing)),
        TENSORS(scores), NULL));
    return scores;
}

/* tests/cli/test_export.c checks that a GGUF file has this order. */
static void rows_in_adjacent_order_give_the_same_scores(void **state)
{
    (void)state;
    const int halves[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const int adjacent[] = {0, 2, 1, 3, 4, 6, 5, 7};
    double *wanted = tensor_read(scores_with(halves, SM86T_ROPE_HALVES));
    double *unmoved = tensor_read(scores_with(halves, SM86T_ROPE_ADJACENT));
    assert_holds(scores_with(adjacent, SM86T_ROPE_ADJACENT),
                 ((struct values){QUERY_HEADS * TOKENS * TOKENS, wanted}), FIVE_PLACES);
    assert_true(fabs(wanted[1] - unmoved[1]) > 0.01);
    free(wanted);
    free(unmoved);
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

/* ---- Their neighbours ---- */

/* At 2^24 the logits are still exact, but their lse has lost the log of the sum. */
static void a_large_shift_changes_no_loss_or_gradient(void **state)
{
    (void)state;
    const double shifts[] = {0, 1e4, -1e6, 0x1p24};
    const int64_t widths[] = {2, 600, 13000};
    for (int i = 0; i < 2 * LENGTH(widths); i++) {
        int64_t width = widths[i / 2];
        double smoothing = i % 2 ? 0.25 : 0;
        double pairs = (double)width / 2;
        double sum = pairs * (1 + exp(2));
        const sm86t_attributes *attributes = ATTRIBUTES(.label_smoothing = (float)smoothing);
        double *values = calloc(LENGTH(shifts) * (size_t)width, sizeof *values);
        struct values rows = {LENGTH(shifts) * width, values};
        for (int64_t at = 0; at < rows.count; at++)
            values[at] = shifts[at / width] + (double)(at % 2 * 2);
        sm86t_tensor *logits = f32(SHAPE(LENGTH(shifts), width), rows);
        sm86t_tensor *labels = tensor_new(SM86T_I32, SHAPE(LENGTH(shifts)), VALUES(0));
        sm86t_tensor *lse = f32(SHAPE(LENGTH(shifts)), UNWRITTEN);
        sm86t_tensor *losses = f32(SHAPE(LENGTH(shifts)), UNWRITTEN);
        assert_ok(call_op("cross_entropy", TENSORS(logits, labels),
                          TENSORS(f32(SCALAR, UNWRITTEN), NULL, lse, losses), attributes));
        assert_ok(call_op("cross_entropy_backward", TENSORS(NULL, logits, labels, lse),
                          TENSORS(logits), attributes));
        for (int64_t at = 0; at < rows.count; at++)
            values[at] = exp((double)(at % 2 * 2)) / sum - smoothing / (double)width -
                         (at % width ? 0 : 1 - smoothing);
        assert_holds(losses, VALUES(log(sum) - smoothing), FIVE_PLACES);
        assert_holds(logits, rows, FIVE_PLACES / pairs + 0x1p-23);
        free(values);
    }
}

/* The logits' sum is beyond FP32, though their differences are not. */
static void smoothing_survives_equal_logits_of_any_size(void **state)
{
    (void)state;
    const double sizes[] = {1e36, -3e38, 3e38};
    for (int i = 0; i < LENGTH(sizes); i++) {
        sm86t_tensor *loss = f32(SCALAR, UNWRITTEN);
        assert_ok(call_op("cross_entropy",
                          TENSORS(f32(SHAPE(1, 600), VALUES(sizes[i])),
                                  tensor_new(SM86T_I32, SHAPE(1), VALUES(0))),
                          TENSORS(loss), ATTRIBUTES(.label_smoothing = 0.1F)));
        assert_holds(loss, VALUES(log(600)), FIVE_PLACES);
    }
}

/* Every score is the same, so each query's weights are equal however far the mask lowers them. */
static void a_query_that_a_finite_mask_hides_gets_the_mean(void **state)
{
    (void)state;
    enum {
        KEYS = 128,
        QUERIES = 4
    };
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_BF16; dtype++) {
        struct shape queries = SHAPE(1, QUERIES, 1, 2);
        struct shape keys = SHAPE(1, KEYS, 1, 2);
        sm86t_tensor *q = tensor_new(dtype, queries, VALUES(4, 0));
        sm86t_tensor *k = tensor_new(dtype, keys, VALUES(0, 1, 0, -1));
        sm86t_tensor *v = tensor_new(dtype, keys, VALUES(1, 2, 3, 4));
        sm86t_tensor *mask = f32(SHAPE(1, 1, QUERIES, 1), VALUES(0, -1e4, -1e9, -FLT_MAX));
        sm86t_tensor *y = tensor_new(dtype, queries, UNWRITTEN);
        sm86t_tensor *lse = f32(SHAPE(1, 1, QUERIES), UNWRITTEN);
        const sm86t_attributes *unscaled = ATTRIBUTES(.scale = 1);
        assert_ok(call_op("sdpa", TENSORS(q, k, v, mask), TENSORS(y, lse), unscaled));
        assert_holds(y, VALUES(2, 3), FIVE_PLACES);
        for (int wants_d_q = 0; wants_d_q <= 1; wants_d_q++) {
            sm86t_tensor *d_q = wants_d_q ? tensor_new(dtype, queries, UNWRITTEN) : NULL;
            sm86t_tensor *d_k = tensor_new(dtype, keys, UNWRITTEN);
            sm86t_tensor *d_v = tensor_new(dtype, keys, UNWRITTEN);
            assert_ok(call_op("sdpa_backward",
                              TENSORS(tensor_new(dtype, queries, VALUES(1)), q, k, v, y, lse, mask),
                              TENSORS(d_q, d_k, d_v), unscaled));
            assert_holds(d_k, VALUES(-8.0 * QUERIES / KEYS, 0, 8.0 * QUERIES / KEYS, 0),
                         FIVE_PLACES);
            assert_holds(d_v, VALUES((double)QUERIES / KEYS), FIVE_PLACES);
            if (d_q)
                assert_holds(d_q, VALUES(0, -2), FIVE_PLACES);
        }
    }
}

enum {
    TERMS = 4096
};

/* An op whose output number `output` adds up TERMS equal numbers. */
struct long_sum {
    const char *contract;
    struct tensors inputs;
    uint32_t output;
    struct shape shape;
    double wanted;
    const sm86t_attributes *attributes;
};

static void check_long_sum(const struct long_sum *sum, sm86t_dtype dtype)
{
    struct tensors outputs = {sum->output + 1};
    outputs.list[sum->output] = tensor_new(dtype, sum->shape, UNWRITTEN);
    assert_ok(call_op(sum->contract, sum->inputs, outputs, sum->attributes));
    check_tensor(outputs.list[sum->output], VALUES(sum->wanted), 0, sum->contract, __FILE__,
                 __LINE__);
}

static void check_long_sums(sm86t_dtype dtype)
{
    sm86t_tensor *tall = tensor_new(dtype, SHAPE(TERMS, 2), VALUES(1));
    sm86t_tensor *wide = tensor_new(dtype, SHAPE(2, TERMS), VALUES(1));
    sm86t_tensor *square = tensor_new(dtype, SHAPE(2, 2), VALUES(1));
    sm86t_tensor *row = tensor_new(dtype, SHAPE(2), VALUES(1));
    sm86t_tensor *long_row = tensor_new(dtype, SHAPE(TERMS), VALUES(1));
    sm86t_tensor *ids = tensor_new(SM86T_I32, SHAPE(TERMS), VALUES(0));
    sm86t_tensor *statistics = f32(SHAPE(TERMS), VALUES(1));
    sm86t_tensor *token = tensor_new(dtype, SHAPE(1, 1, 1, 2), VALUES(1));
    sm86t_tensor *tokens = tensor_new(dtype, SHAPE(1, TERMS, 1, 2), VALUES(1));
    sm86t_tensor *heads = tensor_new(dtype, SHAPE(1, TERMS / 8, 8, 2), VALUES(1));
    sm86t_tensor *places = tensor_new(SM86T_I32, SHAPE(1, TERMS), VALUES(0));
    const sm86t_attributes *unscaled = ATTRIBUTES(.scale = 1);
    const struct long_sum sums[] = {
        {"linear", TENSORS(wide, wide, tensor_new(dtype, SHAPE(2), VALUES(0))), 0, SHAPE(2, 2),
         TERMS},
        {"linear_backward", TENSORS(wide, square, tall), 0, SHAPE(2, 2), TERMS},
        {"linear_backward", TENSORS(tall, tall, square), 1, SHAPE(2, 2), TERMS},
        {"linear_backward", TENSORS(tall, tall, square), 2, SHAPE(2), TERMS},
        {"gate_up_backward", TENSORS(wide, wide, square, tall, tall), 0, SHAPE(2, 2), 2 * TERMS},
        {"grouped_matmul_nt_backward",
         TENSORS(tall, tall, tensor_new(dtype, SHAPE(1, 2, 2), VALUES(1)),
                 tensor_new(SM86T_I32, SHAPE(1), VALUES(TERMS))),
         1, SHAPE(1, 2, 2), TERMS},
        {"rms_norm", TENSORS(wide, long_row), 0, SHAPE(2, TERMS), 1},
        {"rms_norm_backward", TENSORS(tall, tall, row, statistics), 1, SHAPE(2), TERMS},
        {"layer_norm_backward", TENSORS(tall, tall, row, statistics, statistics), 2, SHAPE(2),
         TERMS},
        {"embedding_backward", TENSORS(tall, tensor_new(dtype, SHAPE(1, 2), VALUES(0)), ids), 0,
         SHAPE(1, 2), TERMS},
        {"sum", TENSORS(long_row), 0, SCALAR, TERMS},
        {"mean", TENSORS(tall), 0, SHAPE(2), 1, ATTRIBUTES(.axes = SM86T_AXIS(0))},
        {"row_dot", TENSORS(wide, wide), 0, SHAPE(2), TERMS},
        {"softmax", TENSORS(wide), 0, SHAPE(2, TERMS), 1.0 / TERMS},
        {"sdpa", TENSORS(token, tokens, tokens), 0, SHAPE(1, 1, 1, 2), 1},
        {"sdpa_backward",
         TENSORS(heads, heads, token, token, heads, f32(SHAPE(1, 8, TERMS / 8), VALUES(2))), 2,
         SHAPE(1, 1, 1, 2), TERMS, unscaled},
        {"attention_values", TENSORS(tensor_new(dtype, SHAPE(1, 1, 1, TERMS), VALUES(1)), tokens),
         0, SHAPE(1, 1, 1, 2), TERMS},
        {"route_gather_backward", TENSORS(tensor_new(dtype, SHAPE(1, TERMS, 2), VALUES(1)), places),
         0, SHAPE(1, 2), TERMS},
    };
    for (int i = 0; i < LENGTH(sums); i++)
        check_long_sum(&sums[i], dtype);
}

/* A sum that is kept in f16 stops at 2048, and one in bf16 at 256. */
static void long_sums_of_ones_are_exact(void **state)
{
    (void)state;
    check_long_sums(SM86T_BF16);
    check_long_sums(SM86T_F16);
}

/* Each chunk of one row adds 1/2 to the gradient, which in bf16 would stop at 128. */
static void a_heads_chunks_add_up_in_fp32(void **state)
{
    (void)state;
    enum {
        ROWS = 300
    };
    sm86t_tensor *d_weight = tensor_new(SM86T_BF16, SHAPE(2, 1), UNWRITTEN);
    assert_ok(call_op("linear_cross_entropy_backward",
                      TENSORS(NULL, tensor_new(SM86T_BF16, SHAPE(ROWS, 1), VALUES(1)),
                              tensor_new(SM86T_BF16, SHAPE(2, 1), VALUES(0)),
                              tensor_new(SM86T_I32, SHAPE(ROWS), VALUES(0))),
                      TENSORS(NULL, d_weight), ATTRIBUTES(.chunk_rows = 1)));
    assert_holds(d_weight, VALUES(-ROWS / 2.0, ROWS / 2.0), 0);
}

static void a_repeated_index_gets_the_sum_of_its_gradients(void **state)
{
    (void)state;
    sm86t_tensor *d_x = f32(SHAPE(1, 4), UNWRITTEN);
    sm86t_tensor *indices = tensor_new(SM86T_I32, SHAPE(1, 3), VALUES(2, 0, 2));
    assert_ok(call_op("top_k_backward", TENSORS(f32(SHAPE(1, 3), VALUES(1, 2, 4)), d_x, indices),
                      TENSORS(d_x), ATTRIBUTES(.count = 3)));
    assert_holds(d_x, VALUES(2, 0, 5, 0), 0);
}

int known_faults_run(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_query_that_sees_no_key_gives_zeros),
        cmocka_unit_test(the_causal_anchor_matters_with_unequal_lengths),
        cmocka_unit_test(every_label_is_ignored),
        cmocka_unit_test(variance_survives_a_large_mean),
        cmocka_unit_test(a_misaligned_view_gets_a_plan_of_its_own),
        cmocka_unit_test(accumulation_weighs_labels_not_batches),
        cmocka_unit_test(an_op_runs_on_a_fresh_thread_and_leaves_its_context),
        cmocka_unit_test(rows_in_adjacent_order_give_the_same_scores),
        cmocka_unit_test(rope_angles_keep_their_precision),
        cmocka_unit_test(no_rows_leave_no_stale_gradient),
        cmocka_unit_test(a_gradient_with_gaps_in_its_rows_is_refused),
        cmocka_unit_test(small_updates_add_up_under_bf16),
        cmocka_unit_test(each_step_reads_its_own_rate),
        cmocka_unit_test(a_norm_that_is_not_finite_skips_the_step),
        cmocka_unit_test(a_large_shift_changes_no_loss_or_gradient),
        cmocka_unit_test(smoothing_survives_equal_logits_of_any_size),
        cmocka_unit_test(a_query_that_a_finite_mask_hides_gets_the_mean),
        cmocka_unit_test(long_sums_of_ones_are_exact),
        cmocka_unit_test(a_heads_chunks_add_up_in_fp32),
        cmocka_unit_test(a_repeated_index_gets_the_sum_of_its_gradients),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
