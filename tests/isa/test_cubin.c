/* The cubin reader on damaged copies of the library's own images. */
#include "isa/catalogue.h"
#include "isa/cubin.h"
#include "isa/damage.h"
#include "support/test.h"

#include <elf.h>
#include <string.h>

enum {
    PLANS_PER_SAMPLE = 100
};

static void check_damage(const void *image, size_t size, void *context)
{
    (void)context;
    assert_int_equal(cubin_claimed_size(image), size);
    assert_reader_survives_damage(image, size, 20000);
}

static void damage_is_survived(void **state)
{
    (void)state;
    visit_catalogue(PLANS_PER_SAMPLE, check_damage, NULL);
}

static void check_foreign_headers(const void *image, size_t size, void *context)
{
    static const struct {
        size_t offset;
        uint8_t value;
        const char *words;
    } changes[] = {
        {EI_MAG1, 'e', "not a cubin"},
        {EI_CLASS, ELFCLASS32, "not a cubin"},
        {offsetof(Elf64_Ehdr, e_machine), EM_X86_64, "not a cubin"},
        {EI_ABIVERSION, 9, "version 9"},
        {EI_OSABI, CUBIN_ABI8_OSABI, "ABI 0x41 version 7"},
        {offsetof(Elf64_Ehdr, e_type), ET_REL, "must be linked"},
    };
    (void)context;
    uint8_t *copy = test_malloc(size);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct cubin cubin;
        memcpy(copy, image, size);
        copy[changes[i].offset] = changes[i].value;
        assert_refused(cubin_read(&cubin, copy, size), SM86T_ERROR_FORMAT, changes[i].words);
    }
    test_free(copy);
}

static void other_files_are_refused_by_name(void **state)
{
    (void)state;
    visit_catalogue(PLANS_PER_SAMPLE, check_foreign_headers, NULL);
    assert_int_equal(cubin_claimed_size(".version 7.1"), 0);
    assert_int_equal(cubin_claimed_size(""), 0);
}

/* Either would let a small file ask for any amount of work. */
static void check_shared_code(const void *image, size_t size, void *context)
{
    (void)context;
    struct cubin cubin;
    Elf64_Ehdr header;
    assert_ok(cubin_read(&cubin, image, size));
    memcpy(&header, image, sizeof header);
    uint8_t *copy = memcpy(test_malloc(size), image, size);
    Elf64_Shdr *sections = (Elf64_Shdr *)(copy + header.e_shoff);
    Elf64_Shdr *code = &sections[cubin.kernels[0].section];
    size_t kernel = cubin_find_symbol(&cubin, cubin.kernels[0].name) - cubin.symbols;
    cubin_free(&cubin);

    while (sections->sh_type != SHT_SYMTAB)
        sections++;
    Elf64_Sym *symbols = (Elf64_Sym *)(copy + sections->sh_offset);
    symbols[kernel - 1] = symbols[kernel];
    assert_refused(cubin_read(&cubin, copy, size), SM86T_ERROR_FORMAT, "code of its own");
    code->sh_offset = 0;
    code->sh_size = size - size % sizeof(Elf64_Rel);
    assert_refused(cubin_read(&cubin, copy, size), SM86T_ERROR_FORMAT, "its sections overlap");
    test_free(copy);
}

static void shared_code_is_refused(void **state)
{
    (void)state;
    visit_catalogue(PLANS_PER_SAMPLE * 10, check_shared_code, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_is_survived),
        cmocka_unit_test(other_files_are_refused_by_name),
        cmocka_unit_test(shared_code_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
