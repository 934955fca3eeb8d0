/* Faults planted in our own cubins, and two that a LayerNorm kernel is known to have had. */
#include "emu/mutation.h"
#include "emu/sass.h"
#include "emu/subjects.h"

#include <math.h>

/* Frees the program. */
static struct buffer image_of(struct program *program)
{
    struct buffer image = {0};
    assert_ok(program_write_cubin(program, &image, NULL));
    program_free(program);
    return image;
}

static void every_mutant_is_caught_or_harmless(void **state)
{
    (void)state;
    struct buffer images[] = {
        image_of(subject_layer_norm(SUBJECT_THREADS / KB_WARP)),
        image_of(subject_weight_gradient(SUBJECT_THREADS)),
        image_of(subject_pipeline()),
    };
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        assert_mutants_are_caught(images[i].data, images[i].size);
        buffer_free(&images[i]);
    }
}

/* On a card this gives right results for as long as the stale memory happens to hold zeros. */
static void a_second_stage_that_reads_what_no_warp_wrote_is_caught(void **state)
{
    (void)state;
    struct buffer image = image_of(subject_layer_norm(KB_WARP));
    struct buffer complaint = {0};
    assert_int_not_equal(subject_run(image.data, "layer_norm", NULL, &complaint), CUDA_SUCCESS);
    assert_complaint(&complaint, image.data, image.size, "layer_norm", "unwritten shared memory");
    buffer_free(&complaint);
    buffer_free(&image);
}

/* The kernel's sum, as a fraction of the right one. */
static double share_summed(int stride)
{
    float output[SUBJECT_FLOATS];
    struct buffer image = image_of(subject_weight_gradient(stride));
    struct buffer complaint = {0};
    assert_driver(subject_run(image.data, "weight_gradient", output, &complaint));
    buffer_free(&complaint);
    buffer_free(&image);
    double wanted = 0;
    for (int row = 0; row < GRADIENT_ROWS; row++)
        wanted += (double)subject_input(row) * subject_input(GRADIENT_ROWS + row);
    return output[0] / wanted;
}

/* This one breaks no rule of the machine, so only a reference can show it. */
static void a_stride_that_ignores_the_block_size_is_caught(void **state)
{
    (void)state;
    assert_true(fabs(share_summed(SUBJECT_THREADS) - 1) < 1e-6);
    assert_true(fabs(share_summed(4 * SUBJECT_THREADS) - 0.25) < 0.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mutant_is_caught_or_harmless),
        cmocka_unit_test(a_second_stage_that_reads_what_no_warp_wrote_is_caught),
        cmocka_unit_test(a_stride_that_ignores_the_block_size_is_caught),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
