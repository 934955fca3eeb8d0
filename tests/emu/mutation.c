/* Makes mutants, runs them through the Driver API, and judges those that survive. */
#include "emu/mutation.h"

#include "emu/harmless.h"
#include "emu/sass.h"
#include "isa/tools.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    REGISTERS_OF_THE_HARDWARE = 2,
    LONGEST_COMPLAINT = 4096
};

enum mutation {
    DROPPED_WAIT,
    SHORTER_STALL,
    REMOVED_BAR,
    FEWER_REGISTERS,
    LESS_SHARED_MEMORY,
    MUTATIONS
};

static const struct {
    const char *name, *cause;
} mutations[MUTATIONS] = {
    [DROPPED_WAIT] = {"waits", "scoreboard wait"},
    [SHORTER_STALL] = {"stalls", "the stall is too short"},
    [REMOVED_BAR] = {"BARs", "no barrier"},
    [FEWER_REGISTERS] = {"registers", "beyond the declared register count"},
    [LESS_SHARED_MEMORY] = {"shared", "out of bounds"},
};

struct trial {
    const uint8_t *original;
    uint8_t *mutant; /* equal to the original between mutations */
    size_t size;
    const struct cubin *cubin;
    const struct cubin_kernel *kernel;
    struct listing code;
    int caught[MUTATIONS], harmless[MUTATIONS], escaped;
};

float subject_input(int index)
{
    uint64_t seed = index;
    return (float)random_uniform(&seed, 1, 2);
}

static CUresult synchronise_and_listen(struct buffer *complaint)
{
    char text[LONGEST_COMPLAINT];
    int saved = dup(STDERR_FILENO);
    int capture = memfd_create("stderr", 0);
    uint64_t was_quiet = sm86emu_set(SM86EMU_QUIET, false);
    dup2(capture, STDERR_FILENO);
    CUresult result = cuCtxSynchronize();
    dup2(saved, STDERR_FILENO);
    sm86emu_set(SM86EMU_QUIET, was_quiet);
    buffer_append(complaint, text, pread(capture, text, sizeof text, 0));
    close(capture);
    close(saved);
    return result;
}

CUresult subject_run(const void *image, const char *name, float output[SUBJECT_FLOATS],
                     struct buffer *complaint)
{
    float input[SUBJECT_FLOATS];
    for (int i = 0; i < SUBJECT_FLOATS; i++)
        input[i] = subject_input(i);
    CUmodule module;
    CUfunction function;
    CUdeviceptr from;
    assert_driver(cuModuleLoadData(&module, image));
    assert_driver(cuModuleGetFunction(&function, module, name));
    assert_driver(cuMemAlloc_v2(&from, 2 * sizeof input));
    assert_driver(cuMemcpyHtoD_v2(from, input, sizeof input));
    CUdeviceptr to = from + sizeof input;
    assert_driver(cuLaunchKernel(function, 1, 1, 1, SUBJECT_THREADS, 1, 1, 0, NULL,
                                 (void *[]){&from, &to}, NULL));
    CUresult result = synchronise_and_listen(complaint);
    sm86emu_clear_fault();
    if (output)
        assert_driver(cuMemcpyDtoH_v2(output, to, sizeof input));
    assert_driver(cuMemFree_v2(from));
    assert_driver(cuModuleUnload(module));
    return result;
}

void assert_complaint(const struct buffer *complaint, const void *image, size_t size,
                      const char *name, const char *cause)
{
    const char *text = complaint->size ? complaint->data : "";
    const char *place = strstr(text, "at 0x");
    size_t address = place ? strtoull(place + strlen("at "), NULL, 16) : 0;
    struct cubin cubin;
    assert_ok(cubin_read(&cubin, image, size));
    const struct cubin_kernel *kernel = cubin_find_kernel(&cubin, name);
    assert_true(address < kernel->code_bytes);
    struct isa_instruction instruction = instruction_at(kernel->code, address, NULL);
    char quoted[ISA_TEXT_BYTES];
    isa_format(&instruction, address, 0, quoted);
    if (!place || !strstr(place, quoted) || !strstr(text, name) || !strstr(text, cause))
        fail_msg("wanted %s, `%s` and \"%s\" in: %s", name, quoted, cause, text);
    cubin_free(&cubin);
}

/* Runs the mutant and undoes it. `argument` says whether it is harmless, and must
 * contradict the emulator neither way. */
static void judge(struct trial *trial, enum mutation mutation, size_t where,
                  bool (*argument)(const struct trial *trial, size_t where))
{
    const char *name = trial->kernel->name;
    struct buffer complaint = {0};
    bool is_harmless = argument && argument(trial, where);
    if (subject_run(trial->mutant, name, NULL, &complaint) != CUDA_SUCCESS) {
        assert_complaint(&complaint, trial->mutant, trial->size, name, mutations[mutation].cause);
        if (is_harmless)
            fail_msg("a harmless mutant is refused: %s", complaint.data);
        trial->caught[mutation]++;
    } else if (is_harmless) {
        trial->harmless[mutation]++;
    } else {
        print_error("a mutant of the %s of %s escapes, at %zu\n", mutations[mutation].name, name,
                    where);
        trial->escaped++;
    }
    buffer_free(&complaint);
    memcpy(trial->mutant, trial->original, trial->size);
}

static uint8_t *in_mutant(const struct trial *trial, const uint8_t *in_original)
{
    return trial->mutant + (in_original - trial->original);
}

static bool wait_was_idle(const struct trial *trial, size_t index)
{
    (void)index;
    return waits_suffice(&trial->code);
}

static bool stall_was_slack(const struct trial *trial, size_t index)
{
    return stall_suffices(&trial->code, index);
}

static void judge_instruction(struct trial *trial, enum mutation mutation, size_t index,
                              struct isa_instruction changed)
{
    static bool (*const arguments[MUTATIONS])(const struct trial *, size_t) = {
        [DROPPED_WAIT] = wait_was_idle, [SHORTER_STALL] = stall_was_slack};
    struct isa_instruction original = trial->code.instructions[index];
    struct isa_word word;
    assert_ok(isa_encode(&changed, &word, NULL));
    memcpy(in_mutant(trial, trial->kernel->code) + index * sizeof word, &word, sizeof word);
    trial->code.instructions[index] = changed;
    judge(trial, mutation, index, arguments[mutation]);
    trial->code.instructions[index] = original;
}

static void mutate_instruction(struct trial *trial, size_t index)
{
    const struct isa_instruction original = trial->code.instructions[index];
    for (int barrier = 0; barrier < ISA_SCOREBOARD_BARRIERS; barrier++) {
        struct isa_instruction changed = original;
        changed.control.wait_mask &= ~(1U << barrier);
        if (changed.control.wait_mask != original.control.wait_mask)
            judge_instruction(trial, DROPPED_WAIT, index, changed);
    }
    /* One cycle less is the hardest to notice, and a single cycle the likeliest to do harm. */
    for (int stall = original.control.stall - 1; stall >= 1; stall = stall > 1 ? 1 : 0) {
        struct isa_instruction changed = original;
        changed.control.stall = stall;
        judge_instruction(trial, SHORTER_STALL, index, changed);
    }
    if (original.opcode == ISA_BAR)
        judge_instruction(trial, REMOVED_BAR, index,
                          (struct isa_instruction){ISA_NOP, original.control});
}

static Elf64_Shdr *mutant_header(const struct trial *trial, size_t section)
{
    return (Elf64_Shdr *)(trial->mutant + ((const Elf64_Ehdr *)trial->mutant)->e_shoff) + section;
}

static bool registers_were_spare(const struct trial *trial, size_t declared)
{
    for (size_t i = 0; i < trial->code.count; i++) {
        struct isa_access accesses[ISA_MOST_ACCESSES];
        for (int k = isa_list_accesses(&trial->code.instructions[i], accesses); k-- > 0;) {
            size_t end = accesses[k].first + accesses[k].count + REGISTERS_OF_THE_HARDWARE;
            if (accesses[k].kind == ISA_KIND_REGISTER && end > declared)
                return false;
        }
    }
    return true;
}

/* The count is declared twice: in the header of the code, and in an attribute. */
static void declare_registers(struct trial *trial, uint32_t count)
{
    Elf64_Shdr *text = mutant_header(trial, trial->kernel->section);
    uint32_t symbol = text->sh_info % (1U << CUBIN_TEXT_INFO_REGISTERS_SHIFT);
    uint32_t head =
        CUBIN_FORMAT_WORDS | CUBIN_ATTRIBUTE_REGISTER_COUNT << 8 | 2 * sizeof head << 16;
    uint32_t attribute[] = {head, symbol, trial->kernel->registers};
    uint8_t *place = memmem(trial->mutant, trial->size, attribute, sizeof attribute);
    assert_non_null(place);
    attribute[2] = count;
    memcpy(place, attribute, sizeof attribute);
    text->sh_info = symbol | count << CUBIN_TEXT_INFO_REGISTERS_SHIFT;
}

static void mutate_resources(struct trial *trial)
{
    for (uint32_t count = 1; count < trial->kernel->registers; count++) {
        declare_registers(trial, count);
        judge(trial, FEWER_REGISTERS, count, registers_were_spare);
    }
    for (size_t i = 0; i < trial->cubin->section_count; i++) {
        const struct cubin_section *section = &trial->cubin->sections[i];
        if (section->kind != CUBIN_SHARED_DATA || section->owner != trial->kernel->section)
            continue;
        const size_t sizes[] = {section->size - 1, section->size - 4, section->size / 2, 0};
        for (size_t k = 0; k < COUNT_OF(sizes); k++) {
            mutant_header(trial, i)->sh_size = sizes[k];
            judge(trial, LESS_SHARED_MEMORY, sizes[k], NULL);
        }
    }
}

static void mutate_kernel(struct trial trial)
{
    struct buffer text = {0};
    if (subject_run(trial.original, trial.kernel->name, NULL, &text) != CUDA_SUCCESS)
        fail_msg("the original fails: %s", text.data);
    trial.code.count = trial.kernel->code_bytes / ISA_INSTRUCTION_BYTES;
    trial.code.instructions = test_calloc(trial.code.count, sizeof *trial.code.instructions);
    for (size_t i = 0; i < trial.code.count; i++)
        trial.code.instructions[i] =
            instruction_at(trial.kernel->code, i * ISA_INSTRUCTION_BYTES, NULL);
    assert_true(waits_suffice(&trial.code));
    for (size_t i = 0; i < trial.code.count; i++)
        mutate_instruction(&trial, i);
    mutate_resources(&trial);

    for (int mutation = 0; mutation < MUTATIONS; mutation++)
        buffer_printf(&text, " %s %d + %d;", mutations[mutation].name, trial.caught[mutation],
                      trial.harmless[mutation]);
    print_message("%s, caught + harmless:%s escaped %d\n", trial.kernel->name, text.data,
                  trial.escaped);
    for (int mutation = 0; mutation < MUTATIONS; mutation++)
        assert_int_not_equal(trial.caught[mutation], 0);
    assert_int_equal(trial.escaped, 0);
    test_free(trial.code.instructions);
    buffer_free(&text);
}

void assert_mutants_are_caught(const void *image, size_t size)
{
    struct cubin cubin;
    uint8_t *mutant = memcpy(test_malloc(size), image, size);
    assert_ok(cubin_read(&cubin, image, size));
    assert_int_not_equal(cubin.kernel_count, 0);
    for (size_t i = 0; i < cubin.kernel_count; i++)
        mutate_kernel((struct trial){image, mutant, size, &cubin, &cubin.kernels[i]});
    cubin_free(&cubin);
    test_free(mutant);
}
