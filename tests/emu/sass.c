#include "emu/sass.h"

#include "emit/sm86/code.h"
#include "isa/cubin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int sass_set_up(void **state)
{
    (void)state;
    CUcontext context;
    sm86emu_set(SM86EMU_QUIET, true);
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context);
}

int sass_tear_down(void **state)
{
    (void)state;
    return cuDevicePrimaryCtxRelease_v2(0);
}

static struct isa_instruction scheduled(const struct sass_line *line)
{
    struct isa_instruction instruction = line->instruction;
    bool is_variable = isa_has_variable_latency(isa_class_of(&instruction));
    bool is_commit = instruction.opcode == ISA_LDGDEPBAR;
    unsigned waits = ((1U << ISA_SCOREBOARD_BARRIERS) - 1) & ~(1U << SASS_COPIES) & ~line->ignores;
    instruction.control = (struct isa_control){
        .stall = line->stall ? line->stall : ISA_LONGEST_STALL,
        .yield = !line->stays,
        .reuse = line->reuse,
        .write_barrier = is_commit ? SASS_COPIES : ISA_NO_BARRIER,
        .read_barrier = is_variable && !is_commit ? SASS_READ : ISA_NO_BARRIER,
        .wait_mask = waits,
    };
    if (is_variable &&
        (instruction.d.kind != ISA_KIND_NONE || instruction.pu.kind != ISA_KIND_NONE))
        instruction.control.write_barrier =
            line->write_barrier ? line->write_barrier : SASS_WRITTEN;
    return instruction;
}

static void spoil(struct buffer *image, const struct sass_kernel *kernel)
{
    struct cubin cubin;
    assert_ok(cubin_read(&cubin, image->data, image->size));
    char *code = image->data + ((const char *)cubin.kernels[0].code - image->data);
    for (size_t i = 0; i < kernel->count; i++)
        for (size_t at = 0; at < ISA_INSTRUCTION_BYTES; at++)
            code[(SASS_PREAMBLE_LINES + i) * ISA_INSTRUCTION_BYTES + at] ^=
                ((const char *)&kernel->lines[i].flip)[at];
    cubin_free(&cubin);
}

struct buffer sass_assemble(const struct sass_kernel *kernel)
{
    const struct sass_line preamble[SASS_PREAMBLE_LINES] = {
        {SASS(S2R, .d = R(SASS_THREAD), .a = isa_special(ISA_SR_THREAD_X))},
        {SASS(S2R, .d = R(SASS_BLOCK), .a = isa_special(ISA_SR_BLOCK_X))},
        {SASS(ULDC, .modifiers.type = ISA_TYPE_U64, .d = UR(SASS_DESCRIPTOR),
              .a = isa_constant(0, CUBIN_BANK0_DESCRIPTOR))},
        {SASS(MOV, .d = R(SASS_OFFSET), .b = IMM(sizeof(uint32_t)))},
        {SASS(IMAD_WIDE, .d = R(SASS_POINTER), .a = R(SASS_THREAD), .b = R(SASS_OFFSET),
              .c = isa_constant(0, CUBIN_BANK0_PARAMETERS))},
        {SASS(IMAD, .d = R(SASS_OFFSET), .a = R(SASS_THREAD), .b = R(SASS_OFFSET))},
    };
    struct sm86_code code = {.count = SASS_PREAMBLE_LINES + kernel->count + 1,
                             .registers = kernel->registers ? kernel->registers : 64};
    code.instructions = test_calloc(code.count, sizeof *code.instructions);
    for (size_t i = 0; i + 1 < code.count; i++)
        code.instructions[i] = scheduled(
            i < SASS_PREAMBLE_LINES ? &preamble[i] : &kernel->lines[i - SASS_PREAMBLE_LINES]);
    code.instructions[code.count - 1] = scheduled(&(struct sass_line){{ISA_EXIT}});
    const struct program program = {
        .symbol = "probe",
        .parameters = &(struct program_parameter){.bytes = sizeof(CUdeviceptr),
                                                  .offset = CUBIN_BANK0_PARAMETERS},
        .parameter_count = 1,
        .parameter_bytes = sizeof(CUdeviceptr),
        .block = {kernel->threads ? kernel->threads : 32, 1, 1},
        .registers = code.registers,
        .static_shared_bytes = kernel->shared_bytes,
        .barriers = !kernel->without_barriers,
        .code = &code,
    };
    struct buffer image = {0};
    assert_ok(sm86_write_cubin(&program, &image, &(struct program_encoding){0}));
    test_free(code.instructions);
    spoil(&image, kernel);
    return image;
}

CUfunction sass_load(const struct sass_kernel *kernel, CUmodule *module)
{
    struct buffer image = sass_assemble(kernel);
    CUfunction function;
    assert_driver(cuModuleLoadData(module, image.data));
    buffer_free(&image);
    assert_driver(cuModuleGetFunction(&function, *module, "probe"));
    return function;
}

static char *last_fault;

CUresult sass_run(const struct sass_kernel *kernel, uint32_t data[SASS_DATA_WORDS])
{
    const size_t bytes = SASS_DATA_WORDS * sizeof *data;
    CUmodule module;
    CUfunction function = sass_load(kernel, &module);
    CUdeviceptr device;
    assert_driver(cuMemAlloc_v2(&device, bytes));
    if (data)
        assert_driver(cuMemcpyHtoD_v2(device, data, bytes));
    assert_driver(cuLaunchKernel(function, kernel->blocks ? kernel->blocks : 1, 1, 1,
                                 kernel->threads ? kernel->threads : 32, 1, 1, 0, NULL,
                                 (void *[]){&device}, NULL));
    CUresult result = cuCtxSynchronize();
    free(last_fault);
    last_fault = strdup(sm86emu_last_message());
    sm86emu_clear_fault();
    if (data)
        assert_driver(cuMemcpyDtoH_v2(data, device, bytes));
    assert_driver(cuMemFree_v2(device));
    assert_driver(cuModuleUnload(module));
    return result;
}

void sass_expect(const struct sass_kernel *kernel, CUresult code, const char *words, size_t index,
                 const char *file, int line)
{
    char place[32];
    snprintf(place, sizeof place, "at 0x%04zx `",
             (SASS_PREAMBLE_LINES + index) * ISA_INSTRUCTION_BYTES);
    CUresult result = sass_run(kernel, NULL);
    bool is_named = strstr(last_fault, "kernel probe") && strstr(last_fault, place) &&
                    strstr(last_fault, words);
    if (result == code && (code == CUDA_SUCCESS || is_named))
        return;
    print_error("wanted %d \"%s\" %s\ngot %d: %s\n", code, words, place, result, last_fault);
    _fail(file, line);
}
