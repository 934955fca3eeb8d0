/* The cycle model, on kernels whose time can be worked out by hand. */
#include "emu/sass.h"

#include <string.h>

enum {
    REPEATS = 96, /* a multiple of every period that a stream settles into */
    MOST_LINES = 4 * REPEATS + 16,
    ALL_BARRIERS = 0x3f,
    SHARED_BYTES = 4096,
    DATA_BYTES = 256 << 20,
    MULTIPROCESSORS = 82,
    SPARE = 40 /* registers from here up are for addresses */
};

#define assert_within(value, wanted, share) assert_float_equal((value) / (double)(wanted), 1, share)

/* A line that waits for nothing, and lets its warp go on in the next cycle. */
#define AT_ONCE .stall = 1, .stays = true, .ignores = ALL_BARRIERS

static sm86emu_launch latest;
static sm86emu_footprint footprint;
static char problem[256];

static void keep(void *context, const sm86emu_launch *launch)
{
    (void)context;
    latest = *launch;
    footprint = launch->footprint_count ? launch->footprints[0] : (sm86emu_footprint){0};
    strncpy(problem, launch->problem ? launch->problem : "", sizeof problem - 1);
}

static int sample_on_a_3090(void **state)
{
    (void)state;
    sm86emu_set(SM86EMU_CARD, SM86EMU_CARD_RTX3090);
    sm86emu_set(SM86EMU_RUN, SM86EMU_RUN_SAMPLE);
    sm86emu_observe(keep, NULL);
    return 0;
}

static double cycles_of(const struct sass_kernel *kernel)
{
    CUmodule module;
    CUfunction function = sass_load(kernel, &module);
    CUdeviceptr data;
    assert_driver(cuMemAlloc_v2(&data, DATA_BYTES));
    assert_driver(cuLaunchKernel(function, kernel->blocks ? kernel->blocks : 1, 1, 1,
                                 kernel->threads ? kernel->threads : 32, 1, 1, 0, NULL,
                                 (void *[]){&data}, NULL));
    if (cuCtxSynchronize() != CUDA_SUCCESS)
        fail_msg("%s", sm86emu_last_message());
    assert_driver(cuMemFree_v2(data));
    assert_driver(cuModuleUnload(module));
    return latest.cycles - latest.launch_cycles;
}

/* Lines that are repeated, after one that is not. Results go round a few registers, so that no line
 * waits for another's; and each address is `stride` bytes on from the last. */
struct stream {
    struct sass_line first, body[2];
    uint32_t threads;
    int stride;
};

static double cycles_of_repeats(const struct stream *stream, int repeats)
{
    static struct sass_line lines[MOST_LINES];
    size_t count = 0;
    lines[count++] =
        stream->first.instruction.d.kind ? stream->first : (struct sass_line){SASS(NOP)};
    for (int i = 0; i < repeats; i++) {
        for (size_t at = 0; at < COUNT_OF(stream->body) && stream->body[at].stall; at++) {
            lines[count] = stream->body[at];
            struct isa_instruction *instruction = &lines[count++].instruction;
            if (instruction->d.kind == ISA_KIND_REGISTER && instruction->d.index == SASS_FREE)
                instruction->d.index += 4 * (i % 8);
            if (instruction->a.kind == ISA_KIND_ADDRESS)
                instruction->a.value += (int64_t)i * stream->stride;
        }
    }
    lines[count++] = (struct sass_line){SASS(NOP), .stall = 15, .ignores = ALL_BARRIERS};
    return cycles_of(&(struct sass_kernel){lines, count, .threads = stream->threads,
                                           .shared_bytes = SHARED_BYTES});
}

static double cycles_each(const struct stream *stream)
{
    return (cycles_of_repeats(stream, 2 * REPEATS) - cycles_of_repeats(stream, REPEATS)) / REPEATS;
}

#define assert_cycles_each(wanted, ...)                                                            \
    assert_float_equal(cycles_each(&(struct stream){__VA_ARGS__}), wanted, 0.05)

#define FFMA(x, y, z) SASS(FFMA, .d = R(SASS_FREE), .a = R(x), .b = R(y), .c = R(z))
#define HMMA(sums, factors, size)                                                                  \
    SASS(HMMA, .modifiers = {ISA_TYPE_##sums, ISA_TYPE_##factors, .shape = ISA_SHAPE_##size},      \
         .d = R(SASS_FREE), .a = R(44), .b = R(48), .c = R(ISA_RZ)),                               \
        .stall = 8

static void stalls_add_up(void **state)
{
    (void)state;
    assert_cycles_each(7, .body = {{FFMA(0, 5, ISA_RZ), .stall = 7}});
    assert_cycles_each(2, .body = {{FFMA(0, 5, ISA_RZ), .stall = 1}}); /* for it yields */
    /* A partition's second warp fits in the first one's stalls. */
    assert_cycles_each(7, .body = {{FFMA(0, 5, ISA_RZ), .stall = 7}}, .threads = 256);
}

static void each_pipe_has_its_rate(void **state)
{
    (void)state;
    const struct sass_line add = {SASS(IADD3, .d = R(SASS_FREE), .a = R(0), .b = R(5)), AT_ONCE};
    const struct sass_line multiply = {SASS(IMAD, .d = R(50), .a = R(0), .b = R(5)), AT_ONCE};
    assert_cycles_each(1, .body = {{FFMA(0, 5, ISA_RZ), AT_ONCE}});
    assert_cycles_each(2, .body = {add});
    assert_cycles_each(2, .body = {multiply});
    assert_cycles_each(2, .body = {add, multiply});
    assert_cycles_each(
        8, .body = {{SASS(MUFU, .modifiers.mode = ISA_MODE_EX2, .d = R(SASS_FREE), .b = R(0)),
                     AT_ONCE}});
}

static void four_partitions_issue_at_once(void **state)
{
    (void)state;
    assert_cycles_each(1, .body = {{FFMA(0, 5, ISA_RZ), AT_ONCE}}, .threads = 128);
    assert_cycles_each(2, .body = {{FFMA(0, 5, ISA_RZ), AT_ONCE}}, .threads = 160);
    assert_cycles_each(8, .body = {{FFMA(0, 5, ISA_RZ), AT_ONCE}}, .threads = 1024);
}

static void geforce_halves_the_tensor_rate_of_f32_sums(void **state)
{
    (void)state;
    for (int card = 0; card < SM86EMU_CARD_COUNT; card++) {
        int slow = card == SM86EMU_CARD_A6000 ? 16 : 32;
        sm86emu_set(SM86EMU_CARD, card);
        assert_cycles_each(slow, .body = {{HMMA(F32, BF16, 16X8X16)}});
        assert_cycles_each(slow, .body = {{HMMA(F32, TF32, 16X8X8)}});
        assert_cycles_each(slow / 2, .body = {{HMMA(F32, BF16, 16X8X8)}});
        assert_cycles_each(16, .body = {{HMMA(F16, F16, 16X8X16)}});
    }
}

static void a_bank_gives_one_register_a_cycle(void **state)
{
    (void)state;
    assert_cycles_each(3, .body = {{FFMA(0, 2, 4), AT_ONCE}});
    assert_cycles_each(2, .body = {{FFMA(0, 2, 5), AT_ONCE}});
    assert_cycles_each(1, .body = {{FFMA(0, 2, 5), AT_ONCE, .reuse = 1}});
    assert_cycles_each(1, .body = {{FFMA(0, 2, 4), AT_ONCE, .reuse = 3}});
}

#define SPREAD(bytes)                                                                              \
    {                                                                                              \
        SASS(IMAD, .d = R(SPARE), .a = R(SASS_THREAD), .b = IMM(bytes))                            \
    }
#define LDS(size)                                                                                  \
    SASS(LDS, .modifiers.type = ISA_TYPE_##size, .d = R(SASS_FREE), .a = isa_address(SPARE, 0))

static void shared_memory_makes_a_pass_a_cycle(void **state)
{
    (void)state;
    assert_cycles_each(24, SPREAD(4), {{LDS(U32), .stall = 2}});
    assert_cycles_each(4, SPREAD(4), {{LDS(U32), AT_ONCE}}); /* one partition's limit */
    assert_cycles_each(4 * 2, SPREAD(4), {{LDS(U32), AT_ONCE}}, 128);
    assert_cycles_each(32, SPREAD(128), {{LDS(U32), AT_ONCE}});
    assert_cycles_each(4 * 4, SPREAD(16), {{LDS(B128), AT_ONCE}}, 128);
    assert_cycles_each(4 * 2, SPREAD(0), {{LDS(B128), AT_ONCE}}, 128); /* its phases merge */
}

static void each_level_of_memory_has_its_latency(void **state)
{
    (void)state;
    const struct sass_line load = {SASS(LDG, .d = R(SASS_FREE), GLOBAL(0)), .stall = 2};
    struct sass_line past_l1 = load;
    past_l1.instruction.modifiers.order = ISA_ORDER_STRONG;
    past_l1.instruction.modifiers.scope = ISA_SCOPE_GPU;
    assert_cycles_each(32, .body = {load});
    assert_within(cycles_each(&(struct stream){.body = {past_l1}}), 220, 0.02);
    assert_within(cycles_each(&(struct stream){.body = {load}, .stride = 128}), 500, 0.02);
}

static void a_wait_for_copies_leaves_the_latest_in_flight(void **state)
{
    (void)state;
    double cycles[2];
    for (int pending = 0; pending < 2; pending++) {
        const struct sass_line lines[] = {
            {SASS(LDGSTS, SHARED(0), .b = isa_address(SASS_POINTER, 0),
                  .descriptor = UR(SASS_DESCRIPTOR))},
            {SASS(LDGDEPBAR)},
            {SASS(DEPBAR, .a = IMM(SASS_COPIES), .b = IMM(pending))},
            {SASS(LDG, .d = R(SASS_FREE), GLOBAL(128))},
        };
        cycles[pending] = cycles_of(SASS_KERNEL(lines, .shared_bytes = SHARED_BYTES));
    }
    assert_within(cycles[0] - cycles[1], 500 - 2 * ISA_LONGEST_STALL, 0.02);
}

/* Each of two warps has a long stretch to itself, one before the middle and one after. */
static double cycles_of_relay(struct sass_line middle)
{
    struct sass_line lines[2 * REPEATS + 4] = {{SASS_IF_THREAD(LT, 32)}};
    for (size_t i = 1; i < COUNT_OF(lines); i++)
        lines[i] = (struct sass_line){SASS(NOP)};
    lines[1] = (struct sass_line){SASS(BRA, .guard = P(0), .a = LINES_ON(REPEATS + 1))};
    lines[REPEATS + 2] = middle;
    lines[REPEATS + 3] = (struct sass_line){SASS(EXIT, .guard = NOT_P(0))};
    return cycles_of(SASS_KERNEL(lines, .threads = 64));
}

static void a_barrier_waits_for_the_slowest_warp(void **state)
{
    (void)state;
    double apart = cycles_of_relay((struct sass_line){SASS(NOP)});
    double in_turn = cycles_of_relay((struct sass_line){SASS_BAR(0)});
    assert_within(in_turn - apart, REPEATS * ISA_LONGEST_STALL, 0.01);
}

/* A block that only stalls, for `turns` times 45 cycles and a little. */
static double cycles_of_idling(struct isa_operand turns, uint32_t blocks, uint32_t shared_bytes)
{
    const struct sass_line lines[] = {
        {SASS(MOV, .d = R(8), .b = turns)},
        {SASS(IADD3, .d = R(8), .a = R(8), .b = IMM(UINT32_MAX))},
        {SASS(ISETP, .modifiers = {.type = ISA_TYPE_S32, .compare = ISA_COMPARE_GT}, .pu = P(0),
              .a = R(8), .b = IMM(0))},
        {SASS(BRA, .guard = P(0), .a = LINES_ON(-2))},
    };
    return cycles_of(SASS_KERNEL(lines, .blocks = blocks, .shared_bytes = shared_bytes));
}

static void blocks_run_in_waves(void **state)
{
    (void)state;
    const uint32_t large = 40 * 1024, wave = 2 * MULTIPROCESSORS;
    double one = cycles_of_idling(IMM(1000), 1, large);
    assert_int_equal(latest.resident_blocks, 2);
    assert_int_equal(latest.main_loop.instructions, 3 * 1000);
    assert_within(cycles_of_idling(IMM(1000), wave, large), one, 0.01);
    assert_within(cycles_of_idling(IMM(1000), wave + 1, large), 2 * one, 0.01);
    assert_within(cycles_of_idling(IMM(1000), 8 * wave, 0), one, 0.01);

    /* These are too many to time, or even to deal out one by one. */
    assert_within(cycles_of_idling(IMM(1000), 5000 * wave, large), 5000 * one, 0.01);
    assert_within(latest.main_loop.instructions, 3e3 * 5000 * wave, 1e-6);
    sm86emu_set(SM86EMU_CARD, SM86EMU_CARD_RTX3060);
    assert_within(cycles_of_idling(IMM(1000), wave, large), 3 * one, 0.01);
}

static void the_longest_block_is_not_averaged_away(void **state)
{
    (void)state;
    assert_within(cycles_of_idling(R(SASS_BLOCK), 1001, 0), cycles_of_idling(IMM(1000), 1, 0),
                  0.01);
}

static void idle_blocks_among_long_ones_are_all_found(void **state)
{
    (void)state;
    const struct sass_line lines[] = {
        {SASS(LOP3, .modifiers.table = 0xf0 & 0xcc, .d = R(9), .a = R(SASS_BLOCK), .b = IMM(7))},
        {SASS(ISETP, .modifiers.compare = ISA_COMPARE_EQ, .pu = P(0), .a = R(9), .b = IMM(7))},
        {SASS(EXIT, .guard = P(0))},
        {SASS(MOV, .d = R(50), .b = IMM(0))},
        {HMMA(F32, BF16, 16X8X16)},
        {SASS(IADD3, .d = R(50), .a = R(50), .b = IMM(1))},
        {SASS(ISETP, .modifiers.compare = ISA_COMPARE_LT, .pu = P(0), .a = R(50), .b = IMM(4000))},
        {SASS(BRA, .guard = P(0), .a = LINES_ON(-3))},
    };
    double cycles = cycles_of(SASS_KERNEL(lines, .blocks = 8 * MULTIPROCESSORS, .threads = 128));
    assert_within(latest.counted.hmmas, 7 * MULTIPROCESSORS * 4 * 4000, 1e-3);
    assert_true(cycles >= 7 * 4000 * 32);
}

/* Each block of 1024 threads loads or stores 4 KiB, from a place that its number and the mask give.
 */
static double cycles_of_moving(uint32_t blocks, uint32_t mask, enum isa_opcode opcode)
{
    struct sass_line lines[] = {
        {SASS(LOP3, .modifiers.table = 0xf0 & 0xcc, .d = R(9), .a = R(SASS_BLOCK), .b = IMM(mask))},
        {SASS(IMAD_WIDE, .d = R(SASS_POINTER), .a = R(9), .b = IMM(4096), .c = R(SASS_POINTER))},
        {SASS(STG, GLOBAL(0), .b = R(0))},
    };
    if (opcode == ISA_LDG)
        lines[2] = (struct sass_line){SASS(LDG, .d = R(8), GLOBAL(0))};
    return cycles_of(SASS_KERNEL(lines, .blocks = blocks, .threads = 1024));
}

static void l2_keeps_what_fits(void **state)
{
    (void)state;
    cycles_of_moving(1 << 13, 255, ISA_LDG);
    assert_within(latest.dram_bytes, 1 << 20, 0.05);
    cycles_of_moving(1 << 13, 4095, ISA_LDG); /* 16 MiB, twice over */
    assert_within(latest.dram_bytes, 32 << 20, 0.02);

    /* Where some fits, it matters which lines share a set, but not which allocation holds them. */
    sm86emu_set(SM86EMU_RUN, SM86EMU_RUN_COUNT);
    double cycles = cycles_of_moving(1 << 12, 2047, ISA_LDG), bytes = latest.dram_bytes;
    assert_in_range(bytes, 9 << 20, 16 << 20);
    assert_true(cycles_of_moving(1 << 12, 2047, ISA_LDG) == cycles && latest.dram_bytes == bytes);
}

static void dram_gives_nine_tenths_of_its_rating(void **state)
{
    (void)state;
    static const double ratings[] = {936e9, 360e9, 768e9};
    struct sass_line lines[1 + 16] = {{SASS(IMAD_WIDE, .d = R(SASS_POINTER), .a = R(SASS_BLOCK),
                                            .b = IMM(16 * 1024), .c = R(SASS_POINTER))}};
    for (int card = 0; card < SM86EMU_CARD_COUNT; card++) {
        sm86emu_set(SM86EMU_CARD, card);
        for (int i = 0; i < 16; i++)
            lines[1 + i] = (struct sass_line){SASS(LDG, .d = R(8 + i), GLOBAL(1024 * i)),
                                              .stall = 2, .ignores = ALL_BARRIERS};
        cycles_of(SASS_KERNEL(lines, .blocks = DATA_BYTES / (16 * 1024), .threads = 256));
        assert_in_range(1e3 * DATA_BYTES / latest.seconds / ratings[card], 870, 900);
    }
}

static void a_launch_has_a_cost_of_its_own(void **state)
{
    (void)state;
    const struct sass_line lines[] = {{SASS(NOP)}};
    assert_in_range(cycles_of(SASS_KERNEL(lines)), 7 * ISA_LONGEST_STALL, 10 * ISA_LONGEST_STALL);
    assert_within(latest.launch_cycles, 2.5e-6 * 1.695e9, 1e-3);
    assert_within(latest.seconds, latest.cycles / 1.695e9, 1e-6);
}

static void footprints_count_each_sector_once(void **state)
{
    (void)state;
    sm86emu_set(SM86EMU_RUN, SM86EMU_RUN_COUNT);
    cycles_of_moving(20, 7, ISA_LDG);
    assert_int_equal(latest.counted.global_load_sectors, 20 * 128);
    assert_int_equal(footprint.loaded_sectors, 8 * 128);
    assert_int_equal(footprint.stored_sectors, 0);
    cycles_of_moving(20, 3, ISA_STG);
    assert_int_equal(footprint.stored_sectors, 4 * 128);
    assert_int_equal(footprint.bytes, DATA_BYTES);
}

static void a_block_that_waits_for_another_runs_but_is_not_modelled(void **state)
{
    (void)state;
    const struct isa_modifiers strong = {.order = ISA_ORDER_STRONG, .scope = ISA_SCOPE_GPU};
    const struct sass_line lines[] = {
        {SASS(STG, .modifiers = strong, GLOBAL(0), .b = R(SASS_POINTER + 1))},
        {SASS(LDG, .modifiers = strong, .d = R(8), GLOBAL(0))},
        {SASS(ISETP, .modifiers.compare = ISA_COMPARE_NE, .pu = P(0), .a = R(8),
              .b = R(SASS_POINTER + 1))},
        {SASS(BRA, .guard = P(0), .a = LINES_ON(-2))},
    };
    assert_faults(SASS_KERNEL(lines), CUDA_ERROR_NOT_SUPPORTED, "waits for another block", 1);
    sm86emu_set(SM86EMU_RUN, SM86EMU_RUN_ALL);
    assert_runs(SASS_KERNEL(lines));
    assert_non_null(strstr(problem, "waits for another block"));
    assert_int_equal(latest.counted.instructions, SASS_PREAMBLE_LINES + COUNT_OF(lines) + 1);
}

static void the_device_poses_as_the_card(void **state)
{
    (void)state;
    static const struct {
        const char *word, *name;
        int multiprocessors;
        double teraflops;
    } cards[] = {{"rtx3090", "GeForce RTX 3090", 82, 71.2},
                 {"rtx3060", "GeForce RTX 3060", 28, 25.5},
                 {"a6000", "RTX A6000", 84, 154.8}};
    for (int card = 0; card < SM86EMU_CARD_COUNT; card++) {
        char name[128];
        int multiprocessors;
        sm86emu_card ratings;
        sm86emu_set(SM86EMU_CARD, card);
        sm86emu_describe_card(&ratings);
        assert_driver(cuDeviceGetName(name, sizeof name, 0));
        assert_driver(cuDeviceGetAttribute(&multiprocessors, 16, 0));
        assert_string_equal(sm86emu_setting_word(SM86EMU_CARD, card), cards[card].word);
        assert_true(strstr(name, cards[card].name) && strstr(name, "not a GPU"));
        assert_int_equal(multiprocessors, cards[card].multiprocessors);
        assert_within(ratings.bf16_flops, 1e12 * cards[card].teraflops, 1e-3);
    }
    assert_null(sm86emu_setting_word(SM86EMU_CARD, SM86EMU_CARD_COUNT));
}

#define MODEL_TEST(name) cmocka_unit_test_setup(name, sample_on_a_3090)

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(stalls_add_up),
        MODEL_TEST(each_pipe_has_its_rate),
        MODEL_TEST(four_partitions_issue_at_once),
        MODEL_TEST(geforce_halves_the_tensor_rate_of_f32_sums),
        MODEL_TEST(a_bank_gives_one_register_a_cycle),
        MODEL_TEST(shared_memory_makes_a_pass_a_cycle),
        MODEL_TEST(each_level_of_memory_has_its_latency),
        MODEL_TEST(a_wait_for_copies_leaves_the_latest_in_flight),
        MODEL_TEST(a_barrier_waits_for_the_slowest_warp),
        MODEL_TEST(blocks_run_in_waves),
        MODEL_TEST(the_longest_block_is_not_averaged_away),
        MODEL_TEST(idle_blocks_among_long_ones_are_all_found),
        MODEL_TEST(l2_keeps_what_fits),
        MODEL_TEST(dram_gives_nine_tenths_of_its_rating),
        MODEL_TEST(a_launch_has_a_cost_of_its_own),
        MODEL_TEST(footprints_count_each_sector_once),
        MODEL_TEST(a_block_that_waits_for_another_runs_but_is_not_modelled),
        MODEL_TEST(the_device_poses_as_the_card),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
