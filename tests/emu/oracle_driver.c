/* The emulator against the toolkit's cuda.h, and in the driver's place under a plain program. */
#include "isa/tools.h"
#include "support/test.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "emu/cuda_types.h"

/* Our lists, expanded where the names mean what NVIDIA's headers say. */
static const char SIGNATURES[] =
    "#include <cuda.h>\n"
    "#include <cudaTypedefs.h>\n"
    "#include \"emu/driver/profile.h\"\n"
    "#include \"emu/entries.h\"\n"
    "#include \"emu/results.h\"\n"
    "#define SAME(a, b) _Static_assert((int)(a) == (int)(b), #a \" differs\");\n"
    "#define RESULT(name, value, text) SAME(name, value)\n"
    "#define ATTRIBUTE(name, number, ...) SAME(CU_DEVICE_ATTRIBUTE_##name, number)\n"
    "#define ENTRY(base, suffix, version, parameters) SAME(1, __builtin_types_compatible_p( \\\n"
    "    PFN_##base##_v##version, CUresult (*) parameters))\n"
    "typedef CUresult (*PFN_cuCtxCreate_v3020)(CUcontext *, unsigned, CUdevice);\n"
    "typedef CUresult (*PFN_cuEventElapsedTime_v2000)(float *, CUevent, CUevent);\n"
    "typedef CUresult (*PFN_cuGetProcAddress_v11030)(const char *, void **, int, cuuint64_t);\n"
    "EMU_RESULTS(RESULT) EMU_DEVICE_ATTRIBUTES(ATTRIBUTE) EMU_ENTRIES(ENTRY)\n";

#define CONSTANT_CHECK(name, value) "SAME(" #name ", " #value ")\n"
static const char CONSTANTS[] = EMU_CONSTANTS(CONSTANT_CHECK);

static const char KERNEL[] =
    "__constant__ float scale;\n"
    "__device__ unsigned calls = 40;\n"
    "extern \"C\" __global__ void saxpy(float *y, const float *x, int n) {\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i == 0) calls++;\n"
    "    if (i < n) y[i] += scale * x[i];\n"
    "}\n";

static const char PROGRAM[] =
    "#include <cuda.h>\n"
    "#include <stdio.h>\n"
    "#include <stdlib.h>\n"
    "#define DO(call) do { CUresult r = call; const char *name; if (r) { \\\n"
    "    cuGetErrorName(r, &name); printf(\"%s: %s\\n\", #call, name); return 1; } } while (0)\n"
    "int main(int argc, char **argv) {\n"
    "    float x[100], scale = 3; unsigned calls; int n = atoi(argv[argc - 1]);\n"
    "    CUdevice device; CUcontext context; CUmodule module; CUfunction saxpy;\n"
    "    CUdeviceptr dx, dy, symbol;\n"
    "    for (int i = 0; i < 100; i++) x[i] = i;\n"
    "    DO(cuInit(0)); DO(cuDeviceGet(&device, 0)); DO(cuCtxCreate(&context, 0, 0, device));\n"
    "    DO(cuModuleLoad(&module, argv[1])); DO(cuModuleGetFunction(&saxpy, module, \"saxpy\"));\n"
    "    DO(cuModuleGetGlobal(&symbol, 0, module, \"scale\")); DO(cuMemcpyHtoD(symbol, &scale, "
    "4));\n"
    "    DO(cuMemAlloc(&dx, sizeof x)); DO(cuMemAlloc(&dy, sizeof x));\n"
    "    DO(cuMemcpyHtoD(dx, x, sizeof x)); DO(cuMemcpyDtoD(dy, dx, sizeof x));\n"
    "    DO(cuLaunchKernel(saxpy, 2, 1, 1, 64, 1, 1, 0, 0, (void *[]){&dy, &dx, &n}, 0));\n"
    "    DO(cuCtxSynchronize()); DO(cuMemcpyDtoH(x, dy, sizeof x));\n"
    "    DO(cuModuleGetGlobal(&symbol, 0, module, \"calls\")); DO(cuMemcpyDtoH(&calls, symbol, "
    "4));\n"
    "    DO(cuMemFree(dx)); DO(cuMemFree(dy)); DO(cuModuleUnload(module)); "
    "DO(cuCtxDestroy(context));\n"
    "    return printf(\"%g %u\\n\", x[99], calls) < 0;\n"
    "}\n";

static void write_scratch(const char *name, const char *text, const char *more)
{
    char path[PATH_MAX];
    struct buffer contents = {0};
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    buffer_printf(&contents, "%s%s", text, more);
    write_whole_file(path, contents.data, contents.size);
    buffer_free(&contents);
}

static void the_lists_agree_with_cuda_h(void **state)
{
    (void)state;
    write_scratch("lists.c", SIGNATURES, CONSTANTS);
    run_quietly("%s -Isrc -c %s/lists.c -o %s/lists.o", require_tool("cuda", "nvcc"),
                scratch_folder(), scratch_folder());
}

static void assert_program_prints(int abi, int count, int wanted_status, const char *words)
{
    int status;
    char *output = run_command(&status, "cd %s && LD_LIBRARY_PATH=driver ./plain saxpy.%d.cubin %d",
                               scratch_folder(), abi, count);
    if (status != wanted_status || !strstr(output, words))
        fail_msg("the program exited with %d and printed:\n%s", status, output);
    free(output);
}

static void a_program_linked_for_the_driver_runs_unchanged(void **state)
{
    (void)state;
    const char *folder = scratch_folder();
    char source[PATH_MAX];
    snprintf(source, sizeof source, "%s/saxpy.cu", folder);
    write_scratch("saxpy.cu", KERNEL, "");
    write_scratch("plain.c", PROGRAM, "");
    compile_cuda(source, "saxpy");
    run_quietly("%s -cudart none %s/plain.c -lcuda -o %s/plain", require_tool("cuda", "nvcc"),
                folder, folder);
    run_quietly("mkdir %s/driver && ln -s \"$PWD/lib/libsm86emu.so\" %s/driver/libcuda.so.1",
                folder, folder);
    assert_program_prints(7, 100, 0, "396 41\n");
    assert_program_prints(8, 100, 0, "396 41\n");
    assert_program_prints(8, 101, 1, "cuCtxSynchronize(): CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_program_prints(8, 101, 1, "sm86emu: kernel saxpy, block (1, 0, 0), warp 1, at 0x");
    assert_program_prints(8, 101, 1,
                          "lane 4 accesses 4 bytes at offset 400 of an allocation of 400");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lists_agree_with_cuda_h),
        cmocka_unit_test(a_program_linked_for_the_driver_runs_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
