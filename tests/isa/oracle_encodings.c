/* The encoding table against nvdisasm, in both directions: our words for every form, and the words
 * that NVIDIA's compilers write. */
#include "base/buffer.h"
#include "isa/samples.h"
#include "isa/tools.h"
#include "support/test.h"

#include <glob.h>
#include <stdlib.h>

enum {
    SAMPLES_PER_FORM = 200
};

static void collect(const struct isa_instruction *instruction, struct isa_word word, void *list)
{
    (void)word;
    buffer_append(list, instruction, sizeof *instruction);
}

static void every_form_reads_as_meant(void **state)
{
    (void)state;
    struct buffer list = {0};
    visit_samples(1, SAMPLES_PER_FORM, collect, &list);
    assert_nvdisasm_agrees(&list);
}

static void collect_neighbours(const struct isa_instruction *instruction, struct isa_word word,
                               void *list)
{
    for (int bit = 0; bit < ISA_INSTRUCTION_BYTES * 8; bit++) {
        struct isa_instruction neighbour;
        if (isa_decode(with_bit_flipped(word, bit), &neighbour) == SM86T_OK)
            collect(&neighbour, word, list);
    }
    (void)instruction;
}

/* This reaches words that the generator would not think of. */
static void whatever_the_decoder_accepts_reads_the_same(void **state)
{
    (void)state;
    struct buffer list = {0};
    visit_samples(2, 2, collect_neighbours, &list);
    assert_nvdisasm_agrees(&list);
}

/* IMAD's name depends on its operands' values, which chance seldom lines up. */
static void multiply_adds_take_the_same_aliases(void **state)
{
    (void)state;
    struct isa_operand sources[40] = {
        isa_register(ISA_RZ), isa_register(1),  isa_uniform(ISA_URZ), isa_uniform(1),
        isa_constant(0, 0),   isa_immediate(0), isa_immediate(3),     isa_immediate(UINT32_MAX)};
    for (int power = 0; power < 32; power++)
        sources[COUNT_OF(sources) - 1 - power] = isa_immediate(1U << power);
    struct buffer list = {0};
    for (size_t pair = 0; pair < COUNT_OF(sources) * COUNT_OF(sources); pair++) {
        for (int flags = 0; flags < 16; flags++) {
            struct isa_instruction product = {
                ISA_IMAD,
                {1, false, ISA_NO_BARRIER, ISA_NO_BARRIER},
                {.type = flags & 1 ? ISA_TYPE_U32 : ISA_TYPE_S32, .extended = flags & 2},
                .a = sources[flags >> 2 & 1],
                .b = sources[pair / COUNT_OF(sources)],
                .c = sources[pair % COUNT_OF(sources)],
            };
            product.c.negate = flags & 8;
            struct isa_word word;
            if (isa_encode(&product, &word, NULL) == SM86T_OK)
                collect(&product, word, &list);
        }
    }
    assert_nvdisasm_agrees(&list);
}

static void check_compiled(const char *source)
{
    const char *nvdisasm = require_tool("cuda", "nvdisasm");
    compile_cuda(source, "unit");
    for (int abi = 7; abi <= 8; abi++) {
        struct cubin_file file;
        cubin_file_read(&file, "%s/unit.%d.cubin", scratch_folder(), abi);
        int status;
        char *listing =
            run_command(&status, "%s -c %s/unit.%d.cubin", nvdisasm, scratch_folder(), abi);
        assert_int_equal(status, 0);
        assert_listing_agrees(&file.cubin, listing);
        free(listing);
        cubin_file_free(&file);
    }
}

/* Decoding succeeds only where encoding gives the same bits back. */
static void compiled_kernels_decode_and_read_the_same(void **state)
{
    (void)state;
    glob_t sources;
    assert_int_equal(glob("tests/*/kernels/*.cu", 0, NULL, &sources), 0);
    for (size_t i = 0; i < sources.gl_pathc; i++)
        check_compiled(sources.gl_pathv[i]);
    globfree(&sources);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_reads_as_meant),
        cmocka_unit_test(whatever_the_decoder_accepts_reads_the_same),
        cmocka_unit_test(multiply_adds_take_the_same_aliases),
        cmocka_unit_test(compiled_kernels_decode_and_read_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
