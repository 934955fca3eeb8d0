/* Recording and compiling: views, the arena, and every misuse with its message. */
#include "graph/fixtures.h"

#define INVALID SM86T_ERROR_INVALID
#define UNSUPPORTED SM86T_ERROR_UNSUPPORTED

static sm86t_graph_info info_of(const sm86t_graph *graph)
{
    sm86t_graph_info info = SM86T_INIT(sm86t_graph_info);
    assert_ok(sm86t_graph_describe(graph, &info));
    return info;
}

static sm86t_status reshape(sm86t_graph *graph, sm86t_value *out, sm86t_value value,
                            struct shape shape)
{
    return sm86t_graph_reshape(graph, out, value, shape.sizes, shape.rank);
}

static void views_copy_nothing(void **state)
{
    (void)state;
    sm86t_graph *graph = lone_graph();
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(24));
    sm86t_value cube, columns, row;
    assert_ok(reshape(graph, &cube, x, SHAPE(2, -1, 4)));
    assert_ok(sm86t_graph_slice(graph, &columns, cube, -1, 1, 2));
    assert_ok(sm86t_graph_slice(graph, &row, cube, 0, 1, 1));
    assert_null(view_of(graph, x)->data);
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_int_equal(info_of(graph).plan_count, 0);

    const float *data = view_of(graph, x)->data;
    const sm86t_tensor *view = view_of(graph, columns);
    assert_ptr_equal(view->data, data + 1);
    assert_int_equal(view->flags, SM86T_TENSOR_STRIDED);
    assert_memory_equal(view->shape, ((int64_t[]){2, 3, 2}), 3 * sizeof(int64_t));
    assert_memory_equal(view->strides, ((int64_t[]){12, 4, 1}), 3 * sizeof(int64_t));
    assert_ptr_equal(view_of(graph, row)->data, data + 12);
    float host[12];
    assert_refused(sm86t_graph_read(graph, columns, host, sizeof host, NULL), INVALID, "dense");
    sm86t_graph_free(graph);
}

static void a_chain_reuses_memory_and_skips_dead_ends(void **state)
{
    (void)state;
    enum {
        LINKS = 20,
        ELEMENTS = 1024,
        BYTES = ELEMENTS * 4
    };
    sm86t_graph *graph = lone_graph();
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(ELEMENTS));
    sm86t_value y = x;
    for (int i = 0; i < LINKS; i++) {
        y = APPLY(graph, "add", y, x);
        APPLY(graph, "gelu", y);
    }
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_compile(graph, UNFUSED));
    sm86t_graph_info info = info_of(graph);
    assert_int_equal(info.plan_count, LINKS);
    assert_in_range(info.arena_bytes, 2 * BYTES, 4 * BYTES);
    assert_true(info.unshared_bytes >= (LINKS + 1) * (uint64_t)BYTES);
    tensor_write(view_of(graph, x), VALUES(1, 2));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    assert_holds(view_of(graph, y), VALUES(LINKS + 1, 2 * (LINKS + 1)), 0);
    sm86t_graph_free(graph);
}

static void plans_are_listed_in_the_order_that_they_run(void **state)
{
    (void)state;
    static const char *const order[] = {"gelu", "silu", "silu_backward"};
    const sm86t_plan *plan;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    sm86t_value seed, gradient;
    sm86t_graph *graph = lone_graph();
    sm86t_value middle = APPLY(graph, "gelu", input_of(graph, SM86T_F32, SHAPE(8)));
    sm86t_value y = APPLY(graph, "silu", middle);
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_seed(graph, &seed, y));
    assert_ok(sm86t_graph_gradient(graph, &gradient, middle));
    assert_ok(sm86t_graph_compile(graph, UNFUSED));
    for (uint32_t i = 0; i < info_of(graph).plan_count; i++) {
        assert_ok(sm86t_graph_plan(graph, i, &plan));
        assert_ok(sm86t_plan_describe(plan, &info));
        assert_string_equal(info.contract, i < LENGTH(order) ? order[i] : "copy");
        assert_true(info.backend & this_device->target->backends);
    }
    assert_true(info_of(graph).plan_count >= LENGTH(order));
    assert_refused(sm86t_graph_plan(graph, info_of(graph).plan_count, &plan), INVALID, "no plan");
    sm86t_graph_free(graph);
}

static void mistakes_in_recording_leave_the_graph_as_it_was(void **state)
{
    (void)state;
    sm86t_graph *graph = lone_graph();
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(4, 6));
    sm86t_value ids = input_of(graph, SM86T_I32, SHAPE(4));
    sm86t_value columns;
    sm86t_value out[2] = {0};
    sm86t_tensor strided = {sizeof strided, SM86T_F32, NULL, 1, SM86T_TENSOR_STRIDED, {4}, {2}};
    assert_ok(sm86t_graph_slice(graph, &columns, x, 1, 0, 3));
    sm86t_value id_columns = input_of(graph, SM86T_I32, SHAPE(4, 6));
    assert_ok(sm86t_graph_slice(graph, &id_columns, id_columns, 1, 0, 3));

    assert_refused(sm86t_graph_input(graph, out, &strided), INVALID, "dense");
    assert_refused(sm86t_graph_input(graph, out, NULL), INVALID, "NULL");
    assert_refused(sm86t_graph_constant(graph, out, view_of(graph, x)), INVALID, "data is NULL");
    assert_refused(sm86t_graph_parameter(graph, out, "w"), INVALID, "\"w\"");
    assert_refused(sm86t_graph_op(graph, out, 1, "cosh", &x, 1, NULL), INVALID, "cosh");
    assert_refused(sm86t_graph_op(graph, out, 2, "relu", &x, 1, NULL), INVALID, "2 outputs");
    assert_refused(sm86t_graph_op(graph, out, 1, "relu", &ids, 1, NULL), INVALID, "i32");
    assert_refused(sm86t_graph_op(graph, out, 1, "relu", &x, 1, ATTRIBUTES(.causal = 1)), INVALID,
                   "causal");
    assert_refused(sm86t_graph_op(graph, out, 1, "add", (sm86t_value[]){x, columns}, 2, NULL),
                   INVALID, "[4, 3]");
    assert_refused(sm86t_graph_op(graph, out, 1, "add", (sm86t_value[]){x, 0}, 2, NULL), INVALID,
                   "missing");
    assert_refused(sm86t_graph_op(graph, out, 1, "add", (sm86t_value[]){x, 99}, 2, NULL), INVALID,
                   "99");
    assert_refused(sm86t_graph_op(graph, out, 1, "adamw", &x, 1, NULL), UNSUPPORTED, "in place");
    assert_refused(reshape(graph, out, x, SHAPE(5, -1)), INVALID, "number of elements");
    assert_refused(reshape(graph, out, x, SHAPE(0, -1)), INVALID, "number of elements");
    assert_refused(reshape(graph, out, x, SHAPE(-1, -1)), INVALID, "more than one");
    assert_refused(reshape(graph, out, x, SHAPE(-2, -12)), INVALID, "negative");
    assert_refused(reshape(graph, out, id_columns, SHAPE(12)), UNSUPPORTED, "only floats");
    assert_refused(sm86t_graph_slice(graph, out, x, 2, 0, 1), INVALID, "no axis 2");
    assert_refused(sm86t_graph_slice(graph, out, x, 0, 3, 2), INVALID, "within axis 0");
    assert_refused(sm86t_graph_slice(graph, out, x, 0, -1, 2), INVALID, "within axis 0");
    assert_refused(sm86t_graph_slice(graph, out, x, 0, INT64_MAX, INT64_MAX), INVALID, "within");
    assert_refused(sm86t_graph_keep(graph, 0), INVALID, "not a value");
    assert_refused(sm86t_graph_loss(graph, x, 0), INVALID, "scalar");
    assert_refused(sm86t_graph_seed(graph, out, ids), INVALID, "only floats");
    assert_refused(sm86t_graph_gradient(graph, out, ids), INVALID, "only floats");
    assert_refused(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL), INVALID, "compiled");
    assert_refused(sm86t_graph_compile(graph, GRAPH_OPTIONS(1 << 20)), SM86T_ERROR_UNSUPPORTED,
                   "flags");
    assert_int_equal(out[0], 0);

    sm86t_value y = APPLY(graph, "relu", columns);
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_int_equal(info_of(graph).plan_count, 1);
    tensor_write(view_of(graph, x), VALUES(1, -2, 3, 4, 5, 6));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    assert_holds(view_of(graph, y), VALUES(1, 0, 3), 0);
    sm86t_graph_free(graph);
    sm86t_graph_free(NULL);
}

static void mistakes_in_running_are_refused(void **state)
{
    (void)state;
    float host[4] = {0};
    sm86t_value seed;
    sm86t_graph *graph = lone_graph();
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(4));
    sm86t_value middle = APPLY(graph, "relu", x);
    sm86t_value y = APPLY(graph, "relu", middle);
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_seed(graph, &seed, y));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_refused(sm86t_graph_compile(graph, NULL), INVALID, "compiled");
    assert_refused(sm86t_graph_keep(graph, middle), INVALID, "compiled");
    assert_refused(sm86t_graph_set_arena(graph, NULL, 0), INVALID, "already");
    assert_refused(sm86t_graph_write(graph, x, host, 12, NULL), INVALID, "16 bytes");
    assert_refused(sm86t_graph_write(graph, x, NULL, 16, NULL), INVALID, "NULL");
    assert_refused(sm86t_graph_write(graph, y, host, 16, NULL), INVALID, "not an input");
    assert_refused(sm86t_graph_read(graph, middle, host, 16, NULL), INVALID, "not kept");
    assert_null(view_of(graph, middle)->data);
    assert_refused(sm86t_graph_run(graph, 0, NULL), INVALID, "phases");
    assert_refused(sm86t_graph_run(graph, 8, NULL), SM86T_ERROR_UNSUPPORTED, "phases");
    assert_refused(sm86t_graph_run(graph, SM86T_PHASE_ALL, NULL), INVALID, "optimizer");
    assert_refused(sm86t_graph_run(graph, SM86T_PHASE_BACKWARD, NULL), INVALID, "forward");
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    assert_refused(sm86t_graph_run(graph, SM86T_PHASE_BACKWARD, NULL), INVALID, "forward");
    sm86t_graph_free(graph);
}

static void a_failed_compile_names_its_cause_and_can_be_retried(void **state)
{
    (void)state;
    sm86t_value seed, gradient, outputs[2];
    sm86t_graph *graph = lone_graph();
    sm86t_value x = input_of(graph, SM86T_F32, SHAPE(4));
    assert_ok(sm86t_graph_gradient(graph, &gradient, x));
    assert_refused(sm86t_graph_op(graph, outputs, 1, "relu", &gradient, 1, NULL), INVALID,
                   "gradient");
    assert_refused(sm86t_graph_compile(graph, NULL), INVALID, "no loss or seed");
    assert_ok(sm86t_graph_seed(graph, &seed, APPLY(graph, "mul", x, x)));
    sm86t_policy nothing = {sizeof nothing, this_device->target->backends};
    assert_refused(sm86t_graph_compile(graph, GRAPH_OPTIONS(.policy = &nothing)), UNSUPPORTED,
                   "policy");
    assert_ok(sm86t_graph_compile(graph, NULL));
    tensor_write(view_of(graph, x), VALUES(3));
    tensor_write(view_of(graph, seed), VALUES(1, 2));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
    assert_holds(view_of(graph, gradient), VALUES(6, 12), 0);
    sm86t_graph_free(graph);

    const char *const contracts[] = {"mul_backward", "rms_norm"}; /* rstd has no gradient */
    for (int i = 0; i < LENGTH(contracts); i++) {
        graph = lone_graph();
        x = input_of(graph, SM86T_F32, SHAPE(4));
        assert_ok(sm86t_graph_gradient(graph, &gradient, x));
        assert_ok(
            sm86t_graph_op(graph, outputs, 2, contracts[i], (sm86t_value[]){x, x, x}, 3 - i, NULL));
        assert_ok(sm86t_graph_seed(graph, &seed, outputs[1]));
        assert_refused(sm86t_graph_compile(graph, NULL), UNSUPPORTED, contracts[i]);
        sm86t_graph_free(graph);
    }
}

static void the_caller_may_give_the_arena(void **state)
{
    (void)state;
    sm86t_graph *graph = lone_graph();
    sm86t_tensor host = tensor_shaped(SM86T_F32, SHAPE(2));
    float values[] = {3, 4};
    sm86t_value constant;
    host.data = values;
    assert_ok(sm86t_graph_constant(graph, &constant, &host));
    values[0] = NAN;
    sm86t_value y = APPLY(graph, "mul", constant, constant);
    assert_ok(sm86t_graph_keep(graph, y));
    assert_ok(sm86t_graph_compile(graph, GRAPH_OPTIONS(SM86T_GRAPH_OWN_ARENA)));
    assert_refused(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL), INVALID, "no arena");

    uint64_t bytes = info_of(graph).arena_bytes;
    char *arena = tensor_new(SM86T_U8, SHAPE((int64_t)bytes), VALUES(0xff))->data;
    assert_refused(sm86t_graph_set_arena(graph, arena, bytes - 1), INVALID, "needs");
    assert_refused(sm86t_graph_set_arena(graph, arena + 16, bytes), INVALID, "256");
    assert_refused(sm86t_graph_set_arena(graph, NULL, bytes), INVALID, "NULL");
    assert_ok(sm86t_graph_set_arena(graph, arena, bytes));
    assert_refused(sm86t_graph_set_arena(graph, arena, bytes), INVALID, "already");
    assert_refused(sm86t_graph_run(graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL),
                   INVALID, "no loss");
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    sm86t_tensor result = *view_of(graph, y);
    assert_in_range((char *)result.data - arena, 0, bytes - sizeof values);
    sm86t_graph_free(graph);
    assert_holds(&result, VALUES(9, 16), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_copy_nothing),
        cmocka_unit_test(a_chain_reuses_memory_and_skips_dead_ends),
        cmocka_unit_test(plans_are_listed_in_the_order_that_they_run),
        cmocka_unit_test(mistakes_in_recording_leave_the_graph_as_it_was),
        cmocka_unit_test(mistakes_in_running_are_refused),
        cmocka_unit_test(a_failed_compile_names_its_cause_and_can_be_retried),
        cmocka_unit_test(the_caller_may_give_the_arena),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
