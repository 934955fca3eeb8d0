/* Our declarations of the Driver API against NVIDIA's headers, and each way in which a driver can
 * fail to start. A process starts its driver once, so those are tried on the reference program. */
#include "base/error.h"
#include "support/test.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NVIDIA's types and values stand where driver.h would put ours. */
static const char CHECKS[] =
    "#include <cuda.h>\n"
    "#include <cudaTypedefs.h>\n"
    "#undef cuEventElapsedTime /* we keep to the form that drivers before 12.8 have */\n"
    "CUresult cuEventElapsedTime(float *, CUevent, CUevent);\n"
    "#include API\n"
    "#define SAME(a, b) _Static_assert(__builtin_types_compatible_p(a, b), #a \" differs\");\n"
    "#define VALUE(name, value, ...) _Static_assert(name == value, #name \" differs\");\n"
    "#define FUNCTION(symbol, type, parameters) \\\n"
    "    SAME(type, CUresult(*) parameters) SAME(type, __typeof__(&symbol)) \\\n"
    "    EXACT(#symbol, symbol)\n"
    "#define EXACT(text, renamed) _Static_assert(sizeof text == sizeof SPELL(renamed), \\\n"
    "                                            text \" differs from the name in use\");\n"
    "#define SPELL(name) #name\n"
    "CUDA_TYPES(SAME) CUDA_CONSTANTS(VALUE) CUDA_ERRORS(VALUE) CUDA_FUNCTIONS(FUNCTION)\n"
    "CUDA_GRAPH_FUNCTIONS(FUNCTION)\n";

static const char *scratch_file(const char *name, const char *text)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    write_whole_file(path, text, strlen(text));
    return path;
}

/* Whether api.h passes, once sed has made this edit to it. The compiler's words are checked too. */
static bool passes_with(const char *edit)
{
    const char *nvcc = require_tool("cuda", "nvcc");
    int status;
    char *output = run_command(&status,
                               "sed '%s' src/runtime/cuda/api.h > %s/api.h && "
                               "%s -x c -DAPI='<api.h>' -I%s -c %s -o %s/checks.o",
                               edit, scratch_folder(), nvcc, scratch_folder(),
                               scratch_file("checks.c", CHECKS), scratch_folder());
    if (status != 0 && (!*edit || !strstr(output, "differs")))
        fail_msg("%s", output);
    free(output);
    return status == 0;
}

static void the_tables_agree_with_cuda_h(void **state)
{
    (void)state;
    assert_true(passes_with(""));
}

static void a_wrong_row_would_be_caught(void **state)
{
    (void)state;
    assert_false(passes_with("s/X(cuMemAlloc_v2,/X(cuMemAlloc,/"));
    assert_false(passes_with("s/address, size_t bytes/address, unsigned bytes/"));
    assert_false(passes_with("s/CUdeviceptr, unsigned long long/CUdeviceptr, unsigned/"));
    assert_false(passes_with("s/STUB_LIBRARY, 34/STUB_LIBRARY, 35/"));
}

/* Runs the gate with the scratch folder's libcuda.so.1 in the driver's place. */
static void assert_gate(const char *device, int wanted_status, const char *words)
{
    int status;
    char *output = run_command(&status,
                               "env -u SM86TRAIN_DEVICE SM86TRAIN_MATMUL=own LD_LIBRARY_PATH=%s "
                               "build/bin/train_qwen2_tiny --gate --device %s",
                               scratch_folder(), device);
    if (status != wanted_status || !strstr(output, words))
        fail_msg("wanted \"%s\", but it exited with %d:\n%s", words, status, output);
    if (status != 0)
        assert_ptr_equal(strchr(output, '\n') + 1, output + strlen(output));
    free(output);
}

static void assert_no_gpu_because(const char *words)
{
    assert_gate("cuda:0", 1, words);
    assert_gate("auto", 0, words); /* it notes why it came to the CPU */
}

static void install_driver(const char *command)
{
    int status;
    char *output = run_command(&status, "driver=%s/libcuda.so.1; rm -f $driver; %s",
                               scratch_folder(), command);
    if (status != 0)
        fail_msg("%s: %s", command, output);
    free(output);
}

static void the_toolkits_stub_is_told_apart(void **state)
{
    (void)state;
    char command[2 * PATH_MAX];
    snprintf(command, sizeof command,
             "top=$(dirname $(realpath %s))/.. && "
             "cp $(find -L $top/lib* $top/targets -path '*/stubs/libcuda.so' | head -n 1) $driver",
             require_tool("cuda", "nvcc"));
    install_driver(command);
    assert_no_gpu_because("libcuda.so.1 is the toolkit's stub");
}

/* Every symbol is there and gives START; the version and the count of GPUs are as told. */
static const char BROKEN_DRIVER[] =
    "#include \"runtime/cuda/api.h\"\n"
    "static int start(void) { return START; }\n"
    "#define DEFINE(symbol, ...) int symbol(int *out) { \\\n"
    "    if (!__builtin_strcmp(#symbol, \"cuDriverGetVersion\")) *out = VERSION; \\\n"
    "    if (!__builtin_strcmp(#symbol, \"cuDeviceGetCount\")) *out = 0; \\\n"
    "    return start(); }\n"
    "CUDA_FUNCTIONS(DEFINE)\n";

static void each_failure_to_start_names_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"-DSTART=100 -DVERSION=12040", "finds no GPU"},
        {"-DSTART=803 -DVERSION=12040", "reboot after a driver update"},
        {"-DSTART=0 -DVERSION=11000", "for CUDA 11.0, and 11.1 or later is needed"},
        {"-DSTART=0 -DVERSION=12040", "finds 0 GPUs"},
        {"-DSTART=0 -DVERSION=12040 -DcuLaunchKernel=other", "lacks cuLaunchKernel"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        char command[2 * PATH_MAX];
        snprintf(command, sizeof command, "cc -shared -fPIC -Isrc %s %s -o $driver", cases[at][0],
                 scratch_file("driver.c", BROKEN_DRIVER));
        install_driver(command);
        assert_no_gpu_because(cases[at][1]);
    }
}

/* Two GPUs, of which the first is too old. The emulator, which this links, does all the rest. */
static const char MIXED_DRIVER[] =
    "#include <dlfcn.h>\n"
    "static int asked;\n"
    "int cuDeviceGetCount(int *count) { *count = 2; return 0; }\n"
    "int cuDeviceGet(int *device, int ordinal) { asked = ordinal; return *device = 0; }\n"
    "int cuDeviceGetAttribute(int *value, int attribute, int device) {\n"
    "    int (*real)(int *, int, int) = dlsym(dlopen(EMULATOR, RTLD_NOW), __func__);\n"
    "    int result = real(value, attribute, device);\n"
    "    *value -= asked == 0 && (attribute == 75 || attribute == 76);\n"
    "    return result;\n"
    "}\n";

static void auto_passes_over_a_refused_gpu(void **state)
{
    (void)state;
    char command[2 * PATH_MAX];
    snprintf(command, sizeof command,
             "emulator=$PWD/lib/libsm86emu.so.1; cc -shared -fPIC -DEMULATOR=\\\"$emulator\\\" %s "
             "-o $driver -Wl,--no-as-needed,-rpath,$PWD/lib $emulator -ldl",
             scratch_file("driver.c", MIXED_DRIVER));
    install_driver(command);
    assert_gate("cuda:0", 1, "cuda:0 is refused for compute-capability (wanted 8.0, observed 7.5)");
    assert_gate("auto", 0, "device: cuda:1");
    assert_gate("cuda:2", 1, "cannot open cuda:2: the driver finds 2 GPUs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tables_agree_with_cuda_h),
        cmocka_unit_test(a_wrong_row_would_be_caught),
        cmocka_unit_test(the_toolkits_stub_is_told_apart),
        cmocka_unit_test(each_failure_to_start_names_its_cause),
        cmocka_unit_test(auto_passes_over_a_refused_gpu),
    };
    return cmocka_run_group_tests_name("the driver, by NVIDIA's files", tests, NULL, NULL);
}
