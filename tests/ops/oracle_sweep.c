/* What is too slow for every run: all the op trials on the emulator, and very large grids. */
#include "ops/cases.h"
#include "ops/direct.h"

#include <stdlib.h>

static void attention_has_more_batches_or_heads_than_a_grid_has_rows(void **state)
{
    (void)state;
    const struct shape shapes[] = {SHAPE(65536, 1, 1, 1), SHAPE(1, 1, 65536, 1)};
    struct values values = VALUES(1, 2, 3, 4, 5, 6, 7);
    for (int i = 0; i < LENGTH(shapes); i++) {
        sm86t_tensor *v = f32(shapes[i], values);
        sm86t_tensor *y = f32(shapes[i], UNWRITTEN);
        assert_ok(call_op("sdpa", TENSORS(v, v, v), TENSORS(y), NULL));
        assert_holds(y, values, 1e-5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_has_more_batches_or_heads_than_a_grid_has_rows),
    };
    setenv("SM86TRAIN_TEST_SWEEP", "1", 0);
    int failed = run_on_each_device(tests, LENGTH(tests));
    return cases_run(0, 1) || failed;
}
