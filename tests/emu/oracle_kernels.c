/* Code from NVIDIA's compilers must give right results in the emulator, and raise no hazard. The
 * kernels and their checks on the host are in kernels/all.cu. */
#include "isa/tools.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

#define SOURCE "tests/emu/kernels/all.cu"

enum {
    LEAST_CHECKS = 280
};

static void build_checker(void)
{
    static bool built;
    if (!built)
        run_quietly("%s -x c++ -cudart none -Xcompiler -ffp-contract=off,-frounding-math " SOURCE
                    " -Llib -lsm86emu -Xlinker -rpath,\"$PWD/lib\" -o %s/check",
                    require_tool("cuda", "nvcc"), scratch_folder());
    built = true;
}

/* The older ptxas refuses the newer version number, though not what follows it. */
static void write_ptx(const char *flags)
{
    static const char *written;
    if (!written || strcmp(written, flags) != 0)
        run_quietly("%s -arch=sm_86 -ptx %s " SOURCE " -o %s/new.ptx && cd %s && "
                    "sed 's/^.version 9.*/.version 8.8/' new.ptx > all.ptx",
                    require_tool("cuda", "nvcc"), flags, scratch_folder(), scratch_folder());
    written = flags;
}

static void assemble(bool abi7, const char *flags)
{
    run_quietly("%s -arch=sm_86 --disable-warnings %s %s/all.ptx -o %s/all.cubin",
                require_ptxas(abi7), flags, scratch_folder(), scratch_folder());
}

static void assert_checks_pass(const char *settings, const char *argument)
{
    build_checker();
    int status;
    char *output = run_command(&status, "%s %s/check %s/all.cubin %s", settings, scratch_folder(),
                               scratch_folder(), argument);
    char *rest;
    if (status != 0 || strtol(output, &rest, 10) < LEAST_CHECKS ||
        strcmp(rest, " checks, 0 failed\n") != 0)
        fail_msg("%.900s", output);
    free(output);
}

static void optimised_code_runs_in_any_order_and_on_any_processor(void **state)
{
    (void)state;
    write_ptx("");
    assemble(false, "-O3");
    assert_checks_pass("", "");
    assert_checks_pass("SM86EMU_BLOCK_ORDER=2 SM86EMU_PORTABLE=1", "");
}

/* The model may decline a kernel, but must leave every result as it was. */
static void the_cycle_model_disturbs_nothing(void **state)
{
    (void)state;
    write_ptx("");
    assemble(false, "-O3");
    assert_checks_pass("SM86EMU_REPORT=instructions 2>/dev/null", "");
}

static void code_from_cuda_12_runs(void **state)
{
    (void)state;
    write_ptx("");
    assemble(true, "-O3");
    assert_checks_pass("", "");
}

static void less_optimised_code_runs(void **state)
{
    (void)state;
    write_ptx("");
    assemble(false, "-O1");
    assert_checks_pass("", "");
    assemble(true, "-O0");
    assert_checks_pass("", "");
}

static void fast_math_runs(void **state)
{
    (void)state;
    write_ptx("-use_fast_math");
    assemble(false, "-O3");
    assert_checks_pass("", "fast");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(optimised_code_runs_in_any_order_and_on_any_processor),
        cmocka_unit_test(the_cycle_model_disturbs_nothing),
        cmocka_unit_test(code_from_cuda_12_runs),
        cmocka_unit_test(less_optimised_code_runs),
        cmocka_unit_test(fast_math_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
