/* Stall counts and scoreboard barriers. Each test shows a kernel that runs and one that does not,
 * which differ by one cycle or one wait. */
#include "emu/sass.h"

#define HMMA_LINE                                                                                  \
    SASS(HMMA,                                                                                     \
         .modifiers = {.shape = ISA_SHAPE_16X8X16,                                                 \
                       .type = ISA_TYPE_F32,                                                       \
                       .source_type = ISA_TYPE_BF16},                                              \
         .d = R(8), .a = R(12), .b = R(16), .c = R(20))

enum {
    ANY_WAIT = 1 << SASS_WRITTEN | 1 << SASS_READ
};

static void assert_needs_distance(struct sass_line first, struct sass_line second, int distance,
                                  const char *words)
{
    struct sass_line lines[] = {first, {{ISA_NOP}}, second};
    bool is_long = distance > ISA_LONGEST_STALL;
    struct sass_kernel kernel = {lines, is_long ? 3 : 2, .shared_bytes = 128};
    if (!is_long)
        lines[1] = second;
    lines[0].stall = is_long ? distance - ISA_LONGEST_STALL : distance;
    assert_runs(&kernel);
    lines[0].stall--;
    assert_faults(&kernel, CUDA_ERROR_LAUNCH_FAILED, words, kernel.count - 1);
}

static void a_result_is_not_read_before_its_stall_allows(void **state)
{
    (void)state;
    const struct sass_line add = {SASS(IADD3, .d = R(8), .a = R(0), .b = R(0))};
    const struct sass_line uniform_add = {SASS(UIADD3, .d = UR(8), .a = UR(4), .b = IMM(1))};
    const struct sass_line compare = {SASS_IF_THREAD(LT, 3)};
    const struct sass_line alu = {SASS(MOV, .d = R(30), .b = R(8))};
    const struct sass_line fma = {SASS(FADD, .d = R(30), .a = R(8), .b = R(8))};
    const struct sass_line store = {SASS(STG, GLOBAL(0), .b = R(8))};
    const struct {
        struct sass_line first, second;
        int distance;
    } cases[] = {
        {add, alu, 4},
        {add, fma, 5},
        {add, store, 5},
        {add, {SASS(POPC, .d = R(30), .b = R(8))}, 4},
        {{SASS(FMUL, .d = R(8), .a = R(0), .b = R(0))}, fma, 4},
        {{SASS(FMUL, .d = R(8), .a = R(0), .b = R(0))}, alu, 5},
        {{SASS(MOV, .d = R(15), .b = R(0))}, {HMMA_LINE}, 7},
        {{HMMA_LINE}, fma, 24},
        {{HMMA_LINE}, store, 23},
        {compare, {SASS(SEL, .d = R(30), .a = R(0), .b = R(0), .pp = P(0))}, 4},
        {compare, {SASS(MOV, .d = R(30), .b = R(0), .guard = P(0))}, 13},
        {uniform_add, {SASS(MOV, .d = R(30), .b = UR(8))}, 6},
        {{SASS(UMOV, .d = UR(8), .b = IMM(1))}, {SASS(MOV, .d = R(30), .b = UR(8))}, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_needs_distance(cases[i].first, cases[i].second, cases[i].distance, "is read");
}

static void a_register_is_not_overwritten_before_its_stall_allows(void **state)
{
    (void)state;
    const struct sass_line load = {SASS(LDG, .d = R(8), GLOBAL(0))};
    assert_needs_distance((struct sass_line){HMMA_LINE},
                          (struct sass_line){SASS(MOV, .d = R(17), .b = IMM(0))}, 7,
                          "R17 is overwritten");
    assert_needs_distance((struct sass_line){SASS(MOV, .d = R(8), .b = IMM(0))}, load, 6,
                          "R8 is overwritten");
    assert_needs_distance((struct sass_line){SASS(MOV, .d = R(9), .b = R(8))}, load, 2,
                          "R8 is overwritten");
}

static void barriers_take_time_to_act(void **state)
{
    (void)state;
    const struct sass_line store = {SASS(STS, SHARED(0), .b = R(0))};
    assert_needs_distance((struct sass_line){SASS(LDG, .d = R(8), GLOBAL(0))},
                          (struct sass_line){{ISA_NOP}}, 2, "to take effect");
    assert_needs_distance((struct sass_line){SASS_BAR(0)}, store, 6, "to take effect");
    assert_needs_distance((struct sass_line){SASS(DEPBAR, .a = IMM(0), .b = IMM(0))}, store, 4,
                          "to take effect");
}

/* The loop never goes round, yet its back edge is checked. */
static void stalls_hold_on_every_path(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS_IF_THREAD(GT, 99)},
        {SASS(FADD, .d = R(9), .a = R(8), .b = R(8))},
        {SASS(MOV, .d = R(8), .b = R(0)), .stall = 1},
        {SASS(BRA, .a = LINES_ON(-2), .guard = P(0)), .stall = 4},
    };
    assert_runs(SASS_KERNEL(lines));
    lines[3].stall = 3;
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_LAUNCH_FAILED, "R8 is read 4 cycles", 1);
}

static void assert_needs_wait(struct sass_line *lines, size_t count, uint8_t harmless,
                              uint8_t needed, const char *words)
{
    struct sass_kernel kernel = {lines, count, .shared_bytes = 128};
    lines[count - 1].ignores = harmless;
    assert_runs(&kernel);
    lines[count - 1].ignores = harmless | needed;
    assert_faults(&kernel, CUDA_ERROR_LAUNCH_FAILED, words, count - 1);
}

static void a_result_needs_its_write_barrier(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS(LDG, .d = R(8), GLOBAL(0))},
        {SASS(MOV, .d = R(9), .b = R(8))},
    };
    assert_needs_wait(lines, 2, 1 << SASS_READ, 1 << SASS_WRITTEN,
                      "R8 is read before the scoreboard");
    lines[1].instruction.d = R(8);
    lines[1].instruction.b = R(0);
    assert_needs_wait(lines, 2, 1 << SASS_READ, 1 << SASS_WRITTEN, "R8 is overwritten before");
}

static void a_source_needs_either_barrier(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS(LDG, .d = R(8), GLOBAL(0))},
        {SASS(MOV, .d = R(SASS_POINTER + 1), .b = IMM(0))},
    };
    assert_needs_wait(lines, 2, 1 << SASS_READ, 1 << SASS_WRITTEN, "R3 is overwritten with no");
    assert_needs_wait(lines, 2, 1 << SASS_WRITTEN, 1 << SASS_READ, "R3 is overwritten with no");
}

static void only_some_queues_finish_in_order(void **state)
{
    (void)state;
    enum {
        LATER = 3
    };
    struct sass_line lines[] = {
        {SASS(STS, SHARED(0), .b = R(0))},
        {SASS(LDS, .d = R(8), SHARED(0))},
        {SASS(LDS, .d = R(9), SHARED(0)), .ignores = ANY_WAIT, .write_barrier = LATER},
        {SASS(MOV, .d = R(10), .b = R(8))},
    };
    assert_needs_wait(lines, 4, ANY_WAIT, 1 << LATER, "R8 is read");
    lines[1].instruction = (struct isa_instruction){ISA_LDG, .d = R(8), GLOBAL(0)};
    assert_needs_wait(lines, 4, 1 << SASS_READ, 1 << SASS_WRITTEN, "R8 is read");
    lines[2].instruction = (struct isa_instruction){ISA_LDG, .d = R(9), GLOBAL(0)};
    assert_needs_wait(lines, 4, 1 << SASS_READ, 1 << SASS_WRITTEN, "R8 is read");
}

static void depbar_also_waits_for_the_barriers_that_it_lists(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS(LDG, .d = R(8), GLOBAL(0))},
        {SASS(DEPBAR, .a = IMM(0), .b = IMM(0), .c = IMM(1 << SASS_WRITTEN)), .ignores = ANY_WAIT},
        {SASS(MOV, .d = R(9), .b = R(8)), .ignores = ANY_WAIT},
    };
    assert_runs(SASS_KERNEL(lines));
    lines[1].instruction.c = IMM(1 << SASS_READ);
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_LAUNCH_FAILED, "R8 is read", 2);
}

static void lanes_that_did_not_load_need_no_wait(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS_IF_THREAD(LT, 5)},
        {SASS(LDG, .d = R(8), GLOBAL(0), .guard = P(0))},
        {SASS(MOV, .d = R(8), .b = IMM(0), .guard = NOT_P(0)), .ignores = ANY_WAIT},
    };
    assert_runs(SASS_KERNEL(lines));
    lines[2].instruction.guard = P(0);
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_LAUNCH_FAILED, "R8 is overwritten", 2);
}

static void a_kept_source_is_not_read_after_it_changes(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS(IADD3, .d = R(30), .a = R(8), .b = R(0)), .stall = 6, .stays = true, .reuse = 1},
        {SASS(MOV, .d = R(12), .b = IMM(1))},
        {SASS(IADD3, .d = R(31), .a = R(8), .b = R(0))},
    };
    assert_runs(SASS_KERNEL(lines));
    lines[1].instruction.d.index = 8;
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_LAUNCH_FAILED, "the reuse cache is stale: R8", 2);
    lines[0].reuse = 2; /* the other source */
    assert_runs(SASS_KERNEL(lines));

    lines[0].reuse = 1;
    lines[0].instruction.d.index = 8;
    lines[1].instruction.d.index = 12;
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_LAUNCH_FAILED, "the reuse cache is stale: R8", 2);
    /* A read of the same bank at the same position takes its place. */
    lines[1] = (struct sass_line){SASS(IADD3, .d = R(12), .a = R(10), .b = R(0))};
    assert_runs(SASS_KERNEL(lines));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_is_not_read_before_its_stall_allows),
        cmocka_unit_test(a_register_is_not_overwritten_before_its_stall_allows),
        cmocka_unit_test(barriers_take_time_to_act),
        cmocka_unit_test(stalls_hold_on_every_path),
        cmocka_unit_test(a_kept_source_is_not_read_after_it_changes),
        cmocka_unit_test(a_result_needs_its_write_barrier),
        cmocka_unit_test(a_source_needs_either_barrier),
        cmocka_unit_test(only_some_queues_finish_in_order),
        cmocka_unit_test(depbar_also_waits_for_the_barriers_that_it_lists),
        cmocka_unit_test(lanes_that_did_not_load_need_no_wait),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
