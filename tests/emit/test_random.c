/* Random kernels with loops, divergence, shared memory and many live registers give, in the
 * emulator and with its hazard checks on, what the host gives. */
#include "emit/script.h"

#include "emit/sm86/code.h"

#include <stdlib.h>

/* The back end's rule is narrower than the emulator's: the next instruction reads what is kept.
 * Returns how many sources are kept. */
static int check_reuse(const struct program *program)
{
    int count = 0;
    for (uint32_t i = 0; i < program->instructions; i++) {
        const struct isa_instruction *first = &program->code->instructions[i];
        unsigned unexplained = first->control.reuse;
        for (int slot = ISA_SLOT_A; unexplained && slot <= ISA_SLOT_C; slot++) {
            unsigned bit = isa_reuse_bit(first, slot) & unexplained;
            if (!bit)
                continue;
            const struct isa_operand *kept = &first->operands[slot];
            assert_int_equal(isa_reuse_bit(first + 1, slot), bit);
            assert_int_equal(first[1].operands[slot].index, kept->index);
            assert_false(first->d.kind == ISA_KIND_REGISTER &&
                         first->d.index < kept->index + kept->count &&
                         kept->index < first->d.index + first->d.count);
            unexplained &= ~bit;
            count++;
        }
        assert_int_equal(unexplained, 0);
    }
    return count;
}

static void random_kernels_agree_with_the_host(void **state)
{
    (void)state;
    static struct script_memory expected;
    uint64_t end = script_first_seed() + script_count(300);
    int kept = 0;
    for (uint64_t seed = script_first_seed(); seed < end; seed++) {
        struct script *script = script_generate(seed);
        struct program *program = script_compile(script);
        script_interpret(script, &expected);
        assert_true(script_agrees(script, program, NULL, &expected));
        kept += check_reuse(program);
        program_free(program);
        free(script);
    }
    assert_true(kept > 0 || end - script_first_seed() < 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_kernels_agree_with_the_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
