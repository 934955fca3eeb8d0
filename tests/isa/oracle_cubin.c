/* The cubin reader on what ptxas writes, in both ABIs. The source says what it must find. */
#include "base/buffer.h"
#include "isa/damage.h"
#include "isa/tools.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

static void read_module(struct cubin_file *file, int abi)
{
    static bool compiled;
    if (!compiled)
        compile_cuda("tests/isa/kernels/module.cu", "module");
    compiled = true;
    cubin_file_read(file, "%s/module.%d.cubin", scratch_folder(), abi);
    assert_int_equal(file->cubin.abi_version, abi);
    assert_int_equal(file->cubin.sm, 86);
    assert_int_equal(cubin_claimed_size(file->image), file->size);
}

static void check_against_cuobjdump(const struct cubin_kernel *kernel, int abi)
{
    int status;
    char *usage =
        run_command(&status, "%s -res-usage -fun %s %s/module.%d.cubin",
                    require_tool("cuda", "cuobjdump"), kernel->name, scratch_folder(), abi);
    struct buffer ours = {0};
    buffer_printf(&ours, "REG:%u STACK:%u SHARED:%u ", kernel->registers, kernel->local_bytes,
                  kernel->shared_bytes);
    if (!strstr(usage, ours.data))
        fail_msg("cuobjdump does not say %s:\n%s", ours.data, usage);
    buffer_free(&ours);
    free(usage);
}

static void kernels_are_as_declared(void **state)
{
    static const struct cubin_parameter parameters[] = {{0, 1}, {8, 8}, {16, 12}, {28, 2}};
    int abi = *(int *)*state;
    struct cubin_file file;
    read_module(&file, abi);
    assert_int_equal(file.cubin.kernel_count, 2);
    assert_null(cubin_find_kernel(&file.cubin, "third"));

    const struct cubin_kernel *first = cubin_find_kernel(&file.cubin, "first");
    assert_int_equal(first->parameter_count, COUNT_OF(parameters));
    assert_memory_equal(first->parameters, parameters, sizeof parameters);
    assert_int_equal(first->parameter_base, 0x160);
    assert_int_equal(first->parameter_bytes, 30);
    assert_int_equal(first->barriers, 4);
    assert_int_equal(first->shared_bytes, 100);
    assert_int_equal(first->local_bytes, 128);
    assert_memory_equal(first->max_threads, ((uint32_t[]){96, 1, 1}), sizeof first->max_threads);
    check_against_cuobjdump(first, abi);

    const struct cubin_kernel *second = cubin_find_kernel(&file.cubin, "second");
    assert_int_equal(second->parameter_count, 0);
    assert_int_equal(second->barriers, 0);
    assert_int_equal(second->max_threads[0], 0);
    assert_int_not_equal(second->constant_banks[0], first->constant_banks[0]);
    check_against_cuobjdump(second, abi);
    cubin_file_free(&file);
}

static const uint8_t *bytes_of(const struct cubin *cubin, const char *name,
                               enum cubin_section_kind kind, size_t size)
{
    const struct cubin_symbol *symbol = cubin_find_symbol(cubin, name);
    assert_non_null(symbol);
    const struct cubin_section *section = &cubin->sections[symbol->section];
    assert_true(symbol->is_variable);
    assert_int_equal(symbol->size, size);
    assert_int_equal(section->kind, kind);
    return section->bytes ? section->bytes + symbol->offset : NULL;
}

/* What a pointer holds after loading, if every symbol is placed at `address`. */
static uint64_t relocated(const struct cubin *cubin, const char *pointer, uint64_t address)
{
    const struct cubin_symbol *symbol = cubin_find_symbol(cubin, pointer);
    const struct cubin_section *section = &cubin->sections[symbol->section];
    uint8_t *copy = memcpy(test_malloc(section->size), section->bytes, section->size);
    for (size_t i = 0; i < cubin->relocation_count; i++) {
        if (cubin->relocations[i].section == symbol->section)
            cubin_relocate(&cubin->relocations[i], address, copy);
    }
    uint64_t value;
    memcpy(&value, copy + symbol->offset, sizeof value);
    test_free(copy);
    return value;
}

static void data_is_as_declared(void **state)
{
    struct cubin_file file;
    read_module(&file, *(int *)*state);
    const struct cubin *cubin = &file.cubin;
    assert_memory_equal(bytes_of(cubin, "table", CUBIN_CONSTANTS, 16), ((int[]){11, 22, 33, 44}),
                        16);
    assert_memory_equal(bytes_of(cubin, "counter", CUBIN_GLOBAL_DATA, 4), &(int){7}, 4);
    assert_null(bytes_of(cubin, "zeros", CUBIN_GLOBAL_DATA, 400));
    assert_int_equal(cubin_find_kernel(cubin, "first")->constant_banks[3],
                     cubin_find_symbol(cubin, "table")->section);
    assert_int_equal(relocated(cubin, "second_zero", 0x123456789000), 0x123456789004);
    cubin_file_free(&file);
}

static void damage_is_survived(void **state)
{
    struct cubin_file file;
    read_module(&file, *(int *)*state);
    assert_reader_survives_damage(file.image, file.size, 200000);
    cubin_file_free(&file);
}

/* A debug build has its addresses in instructions. */
static void code_is_relocated(void **state)
{
    (void)state;
    const uint64_t address = 0x123456789ab0;
    const uint64_t wanted[] = {
        [CUBIN_RELOCATION_IMMEDIATE_LOW] = address & UINT32_MAX,
        [CUBIN_RELOCATION_IMMEDIATE_HIGH] = address >> 32,
        [CUBIN_RELOCATION_CALL_TARGET] = address,
    };
    bool seen[COUNT_OF(wanted)] = {0};
    struct cubin_file file;
    run_quietly("%s -arch=sm_86 -G -w -cubin -o %s/debug.cubin tests/isa/kernels/breadth.cu",
                require_tool("cuda", "nvcc"), scratch_folder());
    cubin_file_read(&file, "%s/debug.cubin", scratch_folder());
    for (size_t i = 0; i < file.cubin.relocation_count; i++) {
        const struct cubin_relocation *relocation = &file.cubin.relocations[i];
        const struct cubin_section *section = &file.cubin.sections[relocation->section];
        if (section->kind != CUBIN_CODE || relocation->addend)
            continue;
        uint8_t *copy = memcpy(test_malloc(section->size), section->bytes, section->size);
        cubin_relocate(relocation, address, copy);
        assert_int_equal(instruction_at(copy, relocation->offset, NULL).b.value,
                         wanted[relocation->type]);
        seen[relocation->type] = true;
        test_free(copy);
    }
    for (size_t type = 0; type < COUNT_OF(wanted); type++)
        assert_int_equal(seen[type], wanted[type] != 0);
    cubin_file_free(&file);
}

int main(void)
{
    static int abi7 = 7;
    static int abi8 = 8;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(kernels_are_as_declared, &abi7),
        cmocka_unit_test_prestate(kernels_are_as_declared, &abi8),
        cmocka_unit_test_prestate(data_is_as_declared, &abi7),
        cmocka_unit_test_prestate(data_is_as_declared, &abi8),
        cmocka_unit_test_prestate(damage_is_survived, &abi7),
        cmocka_unit_test_prestate(damage_is_survived, &abi8),
        cmocka_unit_test(code_is_relocated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
