/* Bounds, alignment, what the cubin declares, partial warps, unknown bits and endless kernels. */
#include "emu/sass.h"

#include "isa/cubin.h"

enum {
    DATA_BYTES = SASS_DATA_WORDS * 4,
    LAST_LANES_OFFSET = 31 * 4
};

static void global_bounds_are_exact_to_the_byte(void **state)
{
    (void)state;
    const struct sass_line accesses[] = {
        {SASS(LDG, .modifiers.type = ISA_TYPE_U8, .d = R(8), GLOBAL(0))},
        {SASS(STG, .modifiers.type = ISA_TYPE_U8, GLOBAL(0), .b = R(0))},
    };
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        struct sass_line lines[] = {accesses[i]};
        lines[0].instruction.a.value = DATA_BYTES - 1 - LAST_LANES_OFFSET;
        assert_runs(SASS_KERNEL(lines));
        lines[0].instruction.a.value++;
        assert_faults(SASS_KERNEL(lines), CUDA_ERROR_ILLEGAL_ADDRESS,
                      "lane 31 accesses 1 bytes at offset 4096 of an allocation of 4096", 0);
        lines[0].instruction.a.value = -1;
        assert_faults(SASS_KERNEL(lines), CUDA_ERROR_ILLEGAL_ADDRESS, "at offset -1 of", 0);
    }
}

static void an_address_needs_its_carry(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS(IADD3, .d = R(SASS_POINTER), .pu = P(0), .a = R(SASS_POINTER), .b = IMM(3000))},
        {SASS(IADD3, .modifiers.extended = true, .d = R(SASS_POINTER + 1), .a = R(SASS_POINTER + 1),
              .b = IMM(0), .pp = P(0))},
        {SASS(LDG, .d = R(8), GLOBAL(0))},
    };
    assert_runs(SASS_KERNEL(lines));
    lines[1] = (struct sass_line){{ISA_NOP}};
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds in global", 2);
}

static void other_spaces_have_bounds_too(void **state)
{
    (void)state;
    const struct sass_line shared[] = {{SASS(STS, SHARED(0), .b = R(0))}};
    assert_runs(SASS_KERNEL(shared, .shared_bytes = 128));
    assert_faults(SASS_KERNEL(shared, .shared_bytes = 112), CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds in shared memory: lane 28", 0);
    const struct sass_line local[] = {
        {SASS(MOV, .d = R(1), .b = isa_constant(0, CUBIN_BANK0_STACK_POINTER))},
        {SASS(STL, .a = isa_address(1, -4), .b = R(0))},
    };
    assert_faults(SASS_KERNEL(local), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds in local", 1);
    struct sass_line constant[] = {
        {SASS(MOV, .d = R(8), .b = isa_constant(0, CUBIN_BANK0_PARAMETERS + 4))}};
    assert_runs(SASS_KERNEL(constant));
    constant[0].instruction.b.value += 4;
    assert_faults(SASS_KERNEL(constant), CUDA_ERROR_ILLEGAL_ADDRESS, "constant is out of bounds",
                  0);
}

static void accesses_are_aligned_to_their_width(void **state)
{
    (void)state;
    const struct sass_line accesses[] = {
        {SASS(LDG, .modifiers.type = ISA_TYPE_B128, .d = R(8), GLOBAL(0))},
        {SASS(STG, .modifiers.type = ISA_TYPE_U64, GLOBAL(0), .b = R(8))},
        {SASS(STS, .modifiers.type = ISA_TYPE_U64, SHARED(0), .b = R(8))},
    };
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        const struct sass_line lines[] = {accesses[i]};
        assert_runs(SASS_KERNEL(lines, .threads = 1, .shared_bytes = 128));
        assert_faults(SASS_KERNEL(lines, .threads = 2, .shared_bytes = 128),
                      CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address: lane 1", 0);
    }
}

static void the_descriptor_keeps_its_value(void **state)
{
    (void)state;
    const struct sass_line lines[] = {
        {SASS(UMOV, .d = UR(SASS_DESCRIPTOR + 1), .b = IMM(0))},
        {SASS(LDG, .d = R(8), GLOBAL(0))},
    };
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_LAUNCH_FAILED, "the descriptor in UR4", 1);
}

static void registers_and_barriers_are_declared(void **state)
{
    (void)state;
    const struct sass_line lines[] = {{SASS(MOV, .d = R(21), .b = IMM(0))}, {SASS_BAR(0)}};
    assert_runs(SASS_KERNEL(lines, .registers = 24));
    assert_faults(SASS_KERNEL(lines, .registers = 23), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "R21 is beyond the declared register count", 0);
    assert_faults(SASS_KERNEL(lines, .without_barriers = true), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "barrier 0 is undeclared", 1);
}

static void a_bit_that_is_not_known_is_refused(void **state)
{
    (void)state;
    const struct isa_word flips[] = {{.low = 0x1ff}, {.high = UINT64_C(1) << 30}};
    for (size_t i = 0; i < COUNT_OF(flips); i++) {
        const struct sass_line lines[] = {{SASS(MOV, .d = R(8), .b = IMM(0)), .flip = flips[i]}};
        assert_faults(SASS_KERNEL(lines), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                      "unknown opcode or modifier", 0);
    }
}

static void warp_wide_instructions_need_the_whole_warp(void **state)
{
    (void)state;
    const struct sass_line wide[] = {
        {SASS_BAR(0)},
        {SASS(SHFL, .modifiers.mode = ISA_MODE_SHUFFLE_XOR, .d = R(8), .a = R(0), .b = IMM(16),
              .c = IMM(31))},
        {SASS(LDSM, .modifiers.matrices = 1, .d = R(8), .a = isa_address(ISA_RZ, 0))},
        {SASS(HMMA, .modifiers = {.shape = ISA_SHAPE_16X8X8, .type = ISA_TYPE_F32}, .d = R(8),
              .a = R(12), .b = R(14), .c = R(8))},
    };
    const struct isa_operand barrier = isa_convergence_barrier(0);
    for (size_t i = 0; i < COUNT_OF(wide); i++) {
        struct sass_line lines[] = {
            {SASS(STS, SHARED(0), .b = R(0))},
            {SASS_IF_THREAD(LT, 5)},
            {SASS(BSSY, .d = barrier, .a = LINES_ON(4))},
            {SASS(BRA, .a = LINES_ON(2), .guard = P(0))},
            {{ISA_NOP}},
            {SASS(BSYNC, .a = barrier)},
            wide[i],
        };
        const struct sass_kernel *kernel = SASS_KERNEL(lines, .shared_bytes = 128);
        assert_runs(kernel);
        lines[5] = (struct sass_line){SASS(WARPSYNC, .b = IMM(UINT32_MAX))};
        assert_runs(kernel);
        lines[5] = (struct sass_line){{ISA_NOP}};
        assert_faults(kernel, CUDA_ERROR_LAUNCH_FAILED, "a partial warp", 6);
        lines[3] = (struct sass_line){SASS(EXIT, .guard = P(0))};
        assert_faults(kernel, CUDA_ERROR_LAUNCH_FAILED, "a partial warp", 6);
    }
}

static void a_barrier_does_without_threads_only_on_request(void **state)
{
    (void)state;
    for (int staying = 32; staying <= 40; staying += 8) {
        const struct sass_line lines[] = {
            {SASS_IF_THREAD(GE, staying)},
            {SASS(BRA, .a = LINES_ON(2), .guard = P(0))},
            {SASS_BAR(0)},
        };
        sm86emu_set(SM86EMU_ALLOW_EARLY_EXIT, true);
        assert_runs(SASS_KERNEL(lines, .threads = 64));
        sm86emu_set(SM86EMU_ALLOW_EARLY_EXIT, false);
        assert_faults(SASS_KERNEL(lines, .threads = 64), CUDA_ERROR_LAUNCH_FAILED,
                      "not all its threads reach this barrier", 2);
    }
}

static void an_endless_kernel_times_out(void **state)
{
    (void)state;
    const struct sass_line stuck[] = {{SASS(BRA, .a = LINES_ON(0))}};
    assert_faults(SASS_KERNEL(stuck), CUDA_ERROR_LAUNCH_TIMEOUT, "timeout", 0);
    const struct sass_line looping[] = {{{ISA_NOP}}, {SASS(BRA, .a = LINES_ON(-1))}};
    uint64_t limit = sm86emu_set(SM86EMU_INSTRUCTION_LIMIT, 100000);
    assert_faults(SASS_KERNEL(looping, .blocks = 1000000), CUDA_ERROR_LAUNCH_TIMEOUT,
                  "block (0, 0, 0)", 1);
    sm86emu_set(SM86EMU_INSTRUCTION_LIMIT, limit);
    const struct sass_line astray[] = {{SASS(BRA, .a = LINES_ON(1000))}};
    assert_faults(SASS_KERNEL(astray), CUDA_ERROR_INVALID_PC, "target", 0);
}

static void registers_start_as_poison(void **state)
{
    (void)state;
    const struct sass_line lines[] = {{SASS(STG, GLOBAL(0), .b = R(9))}};
    uint32_t data[SASS_DATA_WORDS] = {0};
    assert_driver(sass_run(SASS_KERNEL(lines), data));
    assert_int_equal(data[31], UINT32_MAX);
    assert_int_equal(data[32], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(global_bounds_are_exact_to_the_byte),
        cmocka_unit_test(an_address_needs_its_carry),
        cmocka_unit_test(other_spaces_have_bounds_too),
        cmocka_unit_test(accesses_are_aligned_to_their_width),
        cmocka_unit_test(the_descriptor_keeps_its_value),
        cmocka_unit_test(registers_and_barriers_are_declared),
        cmocka_unit_test(a_bit_that_is_not_known_is_refused),
        cmocka_unit_test(warp_wide_instructions_need_the_whole_warp),
        cmocka_unit_test(a_barrier_does_without_threads_only_on_request),
        cmocka_unit_test(an_endless_kernel_times_out),
        cmocka_unit_test(registers_start_as_poison),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
