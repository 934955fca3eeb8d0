/* Error messages, growing memory and the number formats. */
#include "base/buffer.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "ops/real.h"
#include "support/test.h"

#include <pthread.h>

static void *fail_on_another_thread(void *started_empty)
{
    *(bool *)started_empty = !*sm86t_last_error();
    sm86t_set_last_error(SM86T_ERROR_IO, "theirs");
    return NULL;
}

static void each_thread_has_its_own_message(void **state)
{
    (void)state;
    pthread_t thread;
    bool started_empty = false;
    assert_int_equal(sm86t_set_last_error(SM86T_ERROR_FORMAT, "ours"), SM86T_ERROR_FORMAT);
    assert_int_equal(pthread_create(&thread, NULL, fail_on_another_thread, &started_empty), 0);
    pthread_join(thread, NULL);
    assert_true(started_empty);
    assert_string_equal(sm86t_last_error(), "ours");
}

static void messages_are_copied_prefixed_and_cut(void **state)
{
    (void)state;
    sm86t_set_last_error(SM86T_ERROR_IO, "100%s");
    error_prefix("file %d", 7);
    sm86t_set_last_error(SM86T_ERROR_IO, sm86t_last_error());
    assert_string_equal(sm86t_last_error(), "file 7: 100%s");
    error_set("%5000s", "");
    error_prefix("outer");
    assert_int_equal(strlen(sm86t_last_error()), 1023);
    sm86t_set_last_error(SM86T_ERROR_IO, NULL);
    assert_string_equal(sm86t_last_error(), "");
}

static void any_status_has_a_name(void **state)
{
    (void)state;
    assert_string_equal(sm86t_status_name(SM86T_OK), "SM86T_OK");
    assert_string_equal(sm86t_status_name(SM86T_ERROR_INTERNAL), "SM86T_ERROR_INTERNAL");
    for (sm86t_status status = -2; status < 20; status++)
        assert_non_null(sm86t_status_name(status));
}

static void a_buffer_holds_what_was_appended(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    buffer_append(&buffer, "ab", 2);
    buffer_append(&buffer, NULL, 1);
    buffer_printf(&buffer, "%d", 123);
    buffer_align(&buffer, 8);
    buffer_align(&buffer, 8);
    assert_int_equal(buffer.size, 8);
    assert_memory_equal(buffer.data, ((char[]){'a', 'b', 0, '1', '2', '3', 0, 0, 0}), 9);
    buffer_printf(&buffer, "%9999s", "z");
    assert_int_equal(strlen(buffer.data + 8), 9999);
    assert_ok(buffer_status(&buffer));

    buffer_append(&buffer, NULL, SIZE_MAX - 8);
    buffer_append(&buffer, "c", 1);
    assert_refused(buffer_status(&buffer), SM86T_ERROR_OUT_OF_MEMORY, "memory");
    buffer_free(&buffer);
}

static void reserving_keeps_old_elements_and_zeroes_new_ones(void **state)
{
    (void)state;
    int *array = NULL;
    size_t capacity = 0;
    for (int i = 0; i < 100; i++) {
        assert_true(MEMORY_RESERVE(array, capacity, (size_t)i + 1));
        assert_int_equal(array[i], 0);
        array[i] = i;
    }
    assert_false(MEMORY_RESERVE(array, capacity, SIZE_MAX / 2));
    for (int i = 0; i < 100; i++)
        assert_int_equal(array[i], i);
    memory_free(array);
}

/* Every bf16 value, and the floats on each side of the tie above it. */
static void bf16_rounds_to_nearest_even(void **state)
{
    (void)state;
    const uint32_t tails[] = {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff};
    for (uint32_t head = 0; head <= UINT16_MAX; head++) {
        for (size_t i = 0; i < COUNT_OF(tails); i++) {
            float value = f32_from_bits(head << 16 | tails[i]);
            float got = bf16_to_f32(bf16_from_f32(value));
            assert_true(isnan(value) ? isnan(got) : got == round_to(SM86T_BF16, value));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_has_its_own_message),
        cmocka_unit_test(messages_are_copied_prefixed_and_cut),
        cmocka_unit_test(any_status_has_a_name),
        cmocka_unit_test(a_buffer_holds_what_was_appended),
        cmocka_unit_test(reserving_keeps_old_elements_and_zeroes_new_ones),
        cmocka_unit_test(bf16_rounds_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
