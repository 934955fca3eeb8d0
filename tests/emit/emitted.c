/* The emitter's tests' way to the emulator and to ptxas. */
#include "emit/emitted.h"

#include "emit/sm86/code.h"
#include "emu/driver_api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ARGUMENTS = 16,
    PATH_BYTES = 512
};

static void check(CUresult result, const char *what)
{
    if (result != CUDA_SUCCESS)
        fail_msg("%s: error %d: %s", what, result, sm86emu_last_message());
}

struct kb *emitted_begin(const char *name, int threads)
{
    struct kb *b;
    assert_ok(kb_create(&b, name));
    kb_block_size(b, threads, 1, 1);
    return b;
}

struct program *emitted_finish(struct kb *b)
{
    struct program *program;
    assert_ok(kb_finish(b, &program));
    return program;
}

void *emitted_load(const void *cubin)
{
    static CUcontext context;
    if (!context) {
        check(cuInit(0), "cuInit");
        check(cuDevicePrimaryCtxRetain(&context, 0), "cuDevicePrimaryCtxRetain");
    }
    check(cuCtxSetCurrent(context), "cuCtxSetCurrent");
    sm86emu_clear_fault();
    CUmodule module;
    check(cuModuleLoadData(&module, cubin), "cuModuleLoadData");
    return module;
}

void emitted_unload(void *module)
{
    check(cuModuleUnload(module), "cuModuleUnload");
}

void emitted_run_in(void *module, const struct program *program, int blocks,
                    const struct emitted_argument *arguments)
{
    CUfunction function;
    CUdeviceptr values[MOST_ARGUMENTS];
    void *pointers[MOST_ARGUMENTS];
    assert_true(program->parameter_count <= MOST_ARGUMENTS);
    check(cuModuleGetFunction(&function, module, program->symbol), program->name);
    check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             (int)program->dynamic_shared_bytes),
          program->name);
    for (uint32_t i = 0; i < program->parameter_count; i++) {
        values[i] = arguments[i].bits;
        pointers[i] = &values[i];
        if (arguments[i].bytes) {
            check(cuMemAlloc_v2(&values[i], arguments[i].bytes), "cuMemAlloc");
            check(cuMemcpyHtoD_v2(values[i], arguments[i].data, arguments[i].bytes),
                  "cuMemcpyHtoD");
        }
    }
    check(cuLaunchKernel(function, blocks, 1, 1, program->block[KB_X], program->block[KB_Y],
                         program->block[KB_Z], program->dynamic_shared_bytes, NULL, pointers, NULL),
          program->name);
    check(cuCtxSynchronize(), program->name);
    for (uint32_t i = 0; i < program->parameter_count; i++) {
        if (arguments[i].bytes) {
            check(cuMemcpyDtoH_v2(arguments[i].data, values[i], arguments[i].bytes),
                  "cuMemcpyDtoH");
            check(cuMemFree_v2(values[i]), "cuMemFree");
        }
    }
}

void emitted_run(const struct program *program, int blocks,
                 const struct emitted_argument *arguments)
{
    struct buffer cubin = {0};
    assert_ok(program_write_cubin(program, &cubin, NULL));
    void *module = emitted_load(cubin.data);
    emitted_run_in(module, program, blocks, arguments);
    emitted_unload(module);
    buffer_free(&cubin);
}

char *emitted_assemble(const char *ptxas, struct program *const *programs, int count)
{
    struct buffer all = {0};
    for (int i = 0; i < count; i++) {
        struct buffer twin = {0};
        assert_ok(program_write_ptx(programs[i], &twin));
        /* A module has one heading, which ends at the first empty line. */
        buffer_printf(&all, "%s", i == 0 ? twin.data : strstr(twin.data, "\n\n"));
        buffer_free(&twin);
    }
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/twins.ptx", scratch_folder());
    write_whole_file(path, all.data, all.size);
    buffer_free(&all);
    int status;
    char *complaints =
        run_command(&status, "'%s' -arch=sm_86 '%s' -o '%s.cubin'", ptxas, path, path);
    if (status != 0 || *complaints)
        fail_msg("ptxas, on the twins from %s on: %s", programs[0]->name, complaints);
    free(complaints);
    (void)snprintf(path, sizeof path, "%s/twins.ptx.cubin", scratch_folder());
    return read_whole_file(path, NULL);
}

static int count_between(const struct program *program, const char *opcode, int64_t first,
                         int64_t end)
{
    int count = 0;
    for (int64_t i = first; i < end; i++)
        count += strcmp(isa_opcode_name(program->code->instructions[i].opcode), opcode) == 0;
    return count;
}

int emitted_count(const struct program *program, const char *opcode)
{
    return count_between(program, opcode, 0, program->instructions);
}

int emitted_count_in_loops(const struct program *program, const char *opcode)
{
    int count = 0;
    int64_t latest_end = 0;
    for (int64_t end = 1; end <= program->instructions; end++) {
        const struct isa_instruction *last = &program->code->instructions[end - 1];
        if (last->opcode != ISA_BRA || last->a.value >= 0)
            continue;
        int64_t head = end + last->a.value / ISA_INSTRUCTION_BYTES;
        count += head >= latest_end ? count_between(program, opcode, head, end) : 0;
        latest_end = end;
    }
    return count;
}
