/* Faults planted in the cubins that ptxas 12 and 13 make, from CUDA source and from our twins. */
#include "emu/mutation.h"
#include "emu/sass.h"
#include "emu/subjects.h"
#include "isa/tools.h"

#include <string.h>

static void mutate_both_abis(const char *stem)
{
    for (int abi = 7; abi <= 8; abi++) {
        struct cubin_file file;
        cubin_file_read(&file, "%s/%s.%d.cubin", scratch_folder(), stem, abi);
        assert_mutants_are_caught(file.image, file.size);
        cubin_file_free(&file);
    }
}

static void mutants_of_cuda_kernels_are_caught_or_harmless(void **state)
{
    (void)state;
    compile_cuda("tests/emu/kernels/subjects.cu", "subjects");
    mutate_both_abis("subjects");
}

static void mutate_twin(struct program *program)
{
    struct buffer ptx = {0};
    struct buffer path = {0};
    assert_ok(program_write_ptx(program, &ptx));
    /* Unrolling would add paths that never run, and a last BAR that nothing needs. */
    buffer_printf(&ptx, ".pragma \"nounroll\";\n");
    program_free(program);
    buffer_printf(&path, "%s/twin.ptx", scratch_folder());
    write_whole_file(path.data, ptx.data, ptx.size);
    *strrchr(path.data, '.') = '\0';
    compile_ptx(path.data);
    mutate_both_abis("twin");
    buffer_free(&path);
    buffer_free(&ptx);
}

static void mutants_of_twins_are_caught_or_harmless(void **state)
{
    (void)state;
    mutate_twin(subject_layer_norm(SUBJECT_THREADS / KB_WARP));
    mutate_twin(subject_pipeline());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mutants_of_cuda_kernels_are_caught_or_harmless),
        cmocka_unit_test(mutants_of_twins_are_caught_or_harmless),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
