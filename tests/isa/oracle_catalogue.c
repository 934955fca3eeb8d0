/* Every kernel that `sm86train emit --all` writes, against nvdisasm and ptxas.
 *
 * Each tool takes a good part of a second on each kernel. So by default every instruction is
 * checked, but each twin is compiled for only one architecture, and nvdisasm opens only one cubin
 * in eight. SM86TRAIN_TEST_SWEEP=1 leaves nothing out. */
#include "base/buffer.h"
#include "isa/patterns.h"
#include "isa/tools.h"
#include "support/test.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CUBINS_PER_SAMPLE = 8
};

/* The paths, without their extension. */
static glob_t kernels;

static int emit_catalogue(void **state)
{
    (void)state;
    struct buffer pattern = {0};
    run_quietly("build/bin/sm86train emit --all %s/catalogue >/dev/null", scratch_folder());
    buffer_printf(&pattern, "%s/catalogue/*.cubin", scratch_folder());
    assert_int_equal(glob(pattern.data, 0, NULL, &kernels), 0);
    for (size_t i = 0; i < kernels.gl_pathc; i++)
        *strrchr(kernels.gl_pathv[i], '.') = '\0';
    buffer_free(&pattern);
    return 0;
}

static int forget_catalogue(void **state)
{
    (void)state;
    globfree(&kernels);
    return 0;
}

static bool is_chosen(size_t index, size_t one_in)
{
    return index % one_in == 0 || getenv("SM86TRAIN_TEST_SWEEP");
}

/* Runs each line as a command, on every core. */
static void run_all_quietly(struct buffer *commands)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s/commands", scratch_folder());
    write_whole_file(path.data, commands->data, commands->size);
    run_quietly("xargs -a %s -d '\\n' -n 1 -P \"$(nproc)\" sh -c", path.data);
    buffer_free(&path);
    buffer_free(commands);
}

static void nvdisasm_reads_every_instruction_as_meant(void **state)
{
    (void)state;
    struct buffer list = {0};
    for (size_t i = 0; i < kernels.gl_pathc; i++) {
        struct cubin_file file;
        cubin_file_read(&file, "%s.cubin", kernels.gl_pathv[i]);
        assert_int_equal(file.cubin.kernel_count, 1);
        const struct cubin_kernel *kernel = &file.cubin.kernels[0];
        for (size_t offset = 0; offset < kernel->code_bytes; offset += ISA_INSTRUCTION_BYTES) {
            struct isa_instruction instruction = instruction_at(kernel->code, offset, NULL);
            buffer_append(&list, &instruction, sizeof instruction);
        }
        cubin_file_free(&file);
    }
    assert_nvdisasm_agrees(&list);
}

/* CUDA 13's nvdisasm warns of the "old format" of any ABI 7 cubin, even one from ptxas. */
static void nvdisasm_opens_the_cubins_without_complaint(void **state)
{
    (void)state;
    const char *nvdisasm = require_tool("cuda12", "nvdisasm");
    struct buffer commands = {0};
    for (size_t i = 0; i < kernels.gl_pathc; i++) {
        const char *stem = kernels.gl_pathv[i];
        if (is_chosen(i, CUBINS_PER_SAMPLE))
            buffer_printf(&commands, "%s %s.cubin >%s.txt\n", nvdisasm, stem, stem);
    }
    run_all_quietly(&commands);
    for (size_t i = 0; i < kernels.gl_pathc; i++) {
        if (!is_chosen(i, CUBINS_PER_SAMPLE))
            continue;
        struct cubin_file file;
        struct buffer path = {0};
        cubin_file_read(&file, "%s.cubin", kernels.gl_pathv[i]);
        buffer_printf(&path, "%s.txt", kernels.gl_pathv[i]);
        char *listing = read_whole_file(path.data, NULL);
        assert_listing_agrees(&file.cubin, listing);
        free(listing);
        buffer_free(&path);
        cubin_file_free(&file);
    }
}

static void ptxas_accepts_the_twins(void **state)
{
    (void)state;
    static const int architectures[] = {80, 86, 89, 90};
    const char *ptxas = require_ptxas(false);
    struct buffer commands = {0};
    for (size_t i = 0; i < kernels.gl_pathc; i++) {
        for (size_t k = 0; k < COUNT_OF(architectures); k++) {
            const char *stem = kernels.gl_pathv[i];
            if (is_chosen(i + k, COUNT_OF(architectures)))
                buffer_printf(&commands, "%s -arch=sm_%d -o %s.sm_%d %s.ptx\n", ptxas,
                              architectures[k], stem, architectures[k], stem);
        }
    }
    run_all_quietly(&commands);
}

static void learn_from(struct patterns *known, const char *stem)
{
    for (int abi = 7; abi <= 8; abi++) {
        struct cubin_file file;
        cubin_file_read(&file, "%s.%d.cubin", stem, abi);
        patterns_learn(known, &file.cubin);
        cubin_file_free(&file);
    }
}

static void learn_from_cuda(struct patterns *known, const char *source)
{
    struct buffer stem = {0};
    buffer_printf(&stem, "%s/unit", scratch_folder());
    compile_cuda(source, "unit");
    learn_from(known, stem.data);
    buffer_free(&stem);
}

/* Where the witnesses show no instance of an instruction, the kernel's own twin may. */
static void every_bit_but_the_operands_is_as_ptxas_writes_it(void **state)
{
    (void)state;
    struct patterns known = {0};
    learn_from_cuda(&known, "tests/isa/kernels/breadth.cu");
    learn_from_cuda(&known, "tests/isa/kernels/witnesses.cu");
    int unknown = 0;
    for (size_t i = 0; i < kernels.gl_pathc; i++) {
        const char *stem = kernels.gl_pathv[i];
        struct cubin_file file;
        cubin_file_read(&file, "%s.cubin", stem);
        if (patterns_count_unknown(&known, &file.cubin, false)) {
            compile_ptx(stem);
            learn_from(&known, stem);
            unknown += patterns_count_unknown(&known, &file.cubin, true);
            patterns_learn(&known, &file.cubin); /* so that each is reported once */
        }
        cubin_file_free(&file);
    }
    if (unknown)
        fail_msg(
            "show that ptxas can write these in tests/isa/kernels/witnesses.cu, or avoid them");
    patterns_free(&known);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nvdisasm_reads_every_instruction_as_meant),
        cmocka_unit_test(nvdisasm_opens_the_cubins_without_complaint),
        cmocka_unit_test(ptxas_accepts_the_twins),
        cmocka_unit_test(every_bit_but_the_operands_is_as_ptxas_writes_it),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, emit_catalogue, forget_catalogue);
}
