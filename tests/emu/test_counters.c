/* The counters, and the order in which blocks run. */
#include "emu/sass.h"

#include <string.h>

static sm86emu_counters counted(const struct sass_kernel *kernel, uint32_t *data)
{
    sm86emu_counters counters;
    sm86emu_reset_counters();
    assert_driver(sass_run(kernel, data));
    sm86emu_read_counters(&counters);
    return counters;
}

static void instructions_are_counted_by_pipe(void **state)
{
    (void)state;
    enum {
        BLOCKS = 300,
        WARPS = 2 * BLOCKS,
        EACH = SASS_PREAMBLE_LINES + 3
    };
    const struct sass_line lines[] = {
        {SASS(FFMA, .d = R(8), .a = R(0), .b = R(0), .c = R(0))},
        {SASS(LDG, .d = R(9), GLOBAL(0))},
    };
    sm86emu_counters counters = counted(SASS_KERNEL(lines, .blocks = BLOCKS, .threads = 40), NULL);
    const uint64_t by_pipe[SM86EMU_PIPE_COUNT] = {
        [SM86EMU_PIPE_ALU] = WARPS,    [SM86EMU_PIPE_FMA] = 3 * WARPS,
        [SM86EMU_PIPE_XU] = 2 * WARPS, [SM86EMU_PIPE_UNIFORM] = WARPS,
        [SM86EMU_PIPE_GLOBAL] = WARPS, [SM86EMU_PIPE_CONTROL] = WARPS};
    assert_int_equal(counters.launches, 1);
    assert_int_equal(counters.blocks, BLOCKS);
    assert_int_equal(counters.instructions, EACH * WARPS);
    assert_memory_equal(counters.instructions_by_pipe, by_pipe, sizeof by_pipe);
    assert_int_equal(counters.thread_instructions, EACH * 40 * BLOCKS);
    assert_int_equal(counters.global_load_bytes, 4 * 40 * BLOCKS);
    assert_int_equal(counters.global_load_sectors, 5 * BLOCKS);
}

static const uint32_t ABSENT = 1U << 20;

/* How many different `offset / unit` there are among the lanes in [first, end), of those that leave
 * this remainder by `classes`. */
static uint64_t distinct(const uint32_t *offsets, int first, int end, uint32_t unit,
                         uint32_t classes, uint32_t remainder)
{
    bool seen[SASS_DATA_WORDS] = {false};
    uint64_t count = 0;
    for (int lane = first; lane < end; lane++) {
        if (offsets[lane] == ABSENT || offsets[lane] / unit % classes != remainder)
            continue;
        count += !seen[offsets[lane] / unit];
        seen[offsets[lane] / unit] = true;
    }
    return count;
}

static void choose_offsets(uint64_t *seed, uint32_t *offsets, uint32_t bytes)
{
    int64_t stride = random_between(seed, -1, 8), start = random_between(seed, 0, 7);
    int64_t absence = random_between(seed, 0, 2);
    for (int lane = 0; lane < 32; lane++) {
        int64_t index = stride < 0 ? random_between(seed, 0, 63) : start + lane * stride;
        offsets[lane] = random_between(seed, 0, 3) < absence ? ABSENT : index * bytes;
    }
}

static void sectors_and_conflicts_follow_their_definitions(void **state)
{
    (void)state;
    static const uint8_t types[] = {ISA_TYPE_U8, ISA_TYPE_U16, ISA_TYPE_U32, ISA_TYPE_U64,
                                    ISA_TYPE_B128};
    uint64_t seed = 5;
    for (int round = 0; round < 600; round++) {
        uint32_t bytes = 1U << round % 5, width = bytes < 4 ? 4 : bytes, phase = 128 / width;
        uint32_t offsets[SASS_DATA_WORDS] = {0}, passes = 0, phases = 0;
        choose_offsets(&seed, offsets, bytes);
        const struct sass_line lines[] = {
            {SASS(LDG, .d = R(8), GLOBAL(0))},
            {SASS(ISETP, .modifiers.compare = ISA_COMPARE_LT, .pu = P(0), .a = R(8),
                  .b = IMM(ABSENT))},
            {SASS(IADD3, .d = R(9), .a = R(8),
                  .b = {ISA_KIND_REGISTER, SASS_OFFSET, .negate = true})},
            {SASS(IMAD_WIDE, .d = R(SASS_POINTER), .a = R(9), .b = IMM(1), .c = R(SASS_POINTER))},
            {SASS(STS, .modifiers.type = types[round % 5], .a = isa_address(8, 0), .b = R(12),
                  .guard = P(0))},
            {SASS(STG, .modifiers.type = types[round % 5], GLOBAL(0), .b = R(12), .guard = P(0))},
        };
        for (uint32_t first = 0; first < 32; first += phase) {
            uint64_t worst = 0;
            for (uint32_t bank = 0; bank < phase; bank++) {
                uint64_t words = distinct(offsets, first, first + phase, width, phase, bank);
                worst = words > worst ? words : worst;
            }
            passes += worst;
            phases += worst > 0;
        }
        uint64_t sectors = distinct(offsets, 0, 32, 32, 1, 0);
        sm86emu_set(SM86EMU_PORTABLE, round % 2);
        sm86emu_counters counters = counted(SASS_KERNEL(lines, .shared_bytes = 4096), offsets);
        assert_int_equal(counters.global_store_sectors, sectors);
        assert_int_equal(counters.shared_passes, passes);
        assert_int_equal(counters.bank_conflicts, passes - phases);
    }
}

enum {
    TICKETS = 200
};

/* Each block takes the next ticket, and writes it under its own index. */
static void take_tickets(uint32_t data[SASS_DATA_WORDS], uint64_t order, uint64_t threads)
{
    const struct sass_line lines[] = {
        {SASS(MOV, .d = R(8), .b = IMM(1))},
        {SASS(ATOMG, .modifiers.mode = ISA_MODE_ADD, .d = R(9), GLOBAL(4 * TICKETS), .b = R(8))},
        {SASS(IMAD_WIDE, .d = R(SASS_POINTER), .a = R(SASS_BLOCK), .b = IMM(4),
              .c = R(SASS_POINTER))},
        {SASS(STG, GLOBAL(0), .b = R(9))},
    };
    sm86emu_set(SM86EMU_BLOCK_ORDER, order);
    sm86emu_set(SM86EMU_THREADS, threads);
    memset(data, 0, SASS_DATA_WORDS * sizeof *data);
    assert_driver(sass_run(SASS_KERNEL(lines, .blocks = TICKETS, .threads = 1), data));
}

static void blocks_run_in_the_order_chosen_at_any_thread_count(void **state)
{
    (void)state;
    static uint32_t forward[SASS_DATA_WORDS], reverse[SASS_DATA_WORDS], scattered[SASS_DATA_WORDS],
        again[SASS_DATA_WORDS];
    take_tickets(forward, SM86EMU_ORDER_FORWARD, 4);
    take_tickets(reverse, SM86EMU_ORDER_REVERSE, 4);
    take_tickets(scattered, SM86EMU_ORDER_SCATTERED, 4);
    take_tickets(again, SM86EMU_ORDER_SCATTERED, 1);
    bool taken[TICKETS] = {false};
    int neighbours = 0;
    for (int block = 0; block < TICKETS; block++) {
        assert_int_equal(forward[block], block);
        assert_int_equal(reverse[block], TICKETS - 1 - block);
        assert_in_range(scattered[block], 0, TICKETS - 1);
        assert_false(taken[scattered[block]]);
        taken[scattered[block]] = true;
        neighbours += scattered[block + 1] - scattered[block] + 1 <= 2;
    }
    assert_true(neighbours < TICKETS / 10);
    assert_memory_equal(scattered, again, sizeof again);
}

static void blocks_on_many_threads_lose_no_atomic(void **state)
{
    (void)state;
    const struct sass_line lines[] = {
        {SASS(RED, .modifiers.mode = ISA_MODE_ADD, GLOBAL(0), .b = R(0))}};
    uint32_t data[SASS_DATA_WORDS] = {0};
    sm86emu_set(SM86EMU_THREADS, 4);
    assert_int_equal(counted(SASS_KERNEL(lines, .blocks = 50000), data).blocks, 50000);
    for (uint32_t lane = 0; lane < 32; lane++)
        assert_int_equal(data[lane], 50000 * lane);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_are_counted_by_pipe),
        cmocka_unit_test(sectors_and_conflicts_follow_their_definitions),
        cmocka_unit_test(blocks_run_in_the_order_chosen_at_any_thread_count),
        cmocka_unit_test(blocks_on_many_threads_lose_no_atomic),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
