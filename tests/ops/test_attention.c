/* What attention costs: the tiles that it skips, and its workspace. */
#include "ops/direct.h"

#include <sm86train/emu.h>

enum {
    TOKENS = 512,
    HEAD = 32,
    DOCUMENT = 64
};

static uint64_t count_products(const sm86t_tensor *documents, int64_t window)
{
    const sm86t_attributes *attributes = ATTRIBUTES(.causal = SM86T_CAUSAL_END, .window = window);
    sm86t_tensor *heads[5];
    for (int i = 0; i < LENGTH(heads); i++)
        heads[i] = tensor_new(SM86T_BF16, SHAPE(1, TOKENS, 1, HEAD), VALUES(0.5, -1, 0.25));
    sm86t_tensor *x = heads[0];
    sm86t_tensor *y = heads[1];
    sm86t_tensor *lse = f32(SHAPE(1, 1, TOKENS), UNWRITTEN);
    sm86emu_counters counters;
    sm86emu_reset_counters();
    assert_ok(call_op("sdpa", TENSORS(x, x, x, NULL, documents), TENSORS(y, lse), attributes));
    assert_ok(call_op("sdpa_backward", TENSORS(x, x, x, x, y, lse, NULL, documents),
                      TENSORS(heads[2], heads[3], heads[4]), attributes));
    assert_ok(sm86t_device_synchronize(this_device->handle, NULL));
    sm86emu_read_counters(&counters);
    return counters.hmmas;
}

/* The causal half has 36 tiles of 64 x 64. The documents leave 8 of them, and the window 15. */
static void hidden_tiles_are_not_multiplied(void **state)
{
    (void)state;
    this_device = test_device_emulator();
    double ids[TOKENS];
    for (int64_t token = 0, id = 0; token < TOKENS; id += ++token % DOCUMENT == 0)
        ids[token] = (double)id;
    sm86t_tensor *documents = tensor_new(SM86T_I32, SHAPE(1, TOKENS), (struct values){TOKENS, ids});
    uint64_t all = count_products(NULL, 0);
    assert_in_range(count_products(documents, 0), 1, all * 8 / 36);
    assert_in_range(count_products(NULL, DOCUMENT), 1, all * 15 / 36);
    tensors_release();
}

static uint64_t backward_workspace(int64_t tokens)
{
    sm86t_tensor q = tensor_shaped(SM86T_BF16, SHAPE(2, tokens, 14, 64));
    sm86t_tensor k = tensor_shaped(SM86T_BF16, SHAPE(2, tokens, 2, 64));
    sm86t_tensor lse = tensor_shaped(SM86T_F32, SHAPE(2, 14, tokens));
    sm86t_tensor documents = tensor_shaped(SM86T_I32, SHAPE(2, tokens));
    struct tensors inputs = TENSORS(&q, &q, &k, &k, &q, &lse, NULL, &documents);
    sm86t_op op = op_of("sdpa_backward", &inputs, NULL, ATTRIBUTES(.causal = SM86T_CAUSAL_END));
    sm86t_plan *plan;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(sm86t_plan_create(&plan, &op, NULL, NULL));
    assert_ok(sm86t_plan_describe(plan, &info));
    sm86t_plan_free(plan);
    return info.workspace_bytes;
}

static void the_workspace_is_linear_in_the_length(void **state)
{
    (void)state;
    assert_int_equal(backward_workspace(65536), 16 * backward_workspace(4096));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hidden_tiles_are_not_multiplied),
        cmocka_unit_test(the_workspace_is_linear_in_the_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
