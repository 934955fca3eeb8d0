/* Races in shared memory, unwritten reads, and async copies. */
#include "emu/sass.h"

#define TWO_WARPS(lines) SASS_KERNEL(lines, .threads = 64, .shared_bytes = 1024)

/* R8 is the offset of the same lane in the other warp. */
#define FIND_PARTNER                                                                               \
    SASS(LOP3, .modifiers.table = 0x3c, .d = R(8), .a = R(SASS_OFFSET), .b = IMM(128))
#define PARTNERS .a = isa_address(8, 0)

static void assert_needs_line(struct sass_line *lines, size_t count, size_t needed,
                              const char *words, size_t faulting)
{
    struct sass_kernel kernel = {lines, count, .threads = 64, .shared_bytes = 1024};
    struct sass_line kept = lines[needed];
    for (int order = SM86EMU_ORDER_REVERSE; order >= SM86EMU_ORDER_FORWARD; order--) {
        sm86emu_set(SM86EMU_BLOCK_ORDER, order);
        lines[needed] = kept;
        assert_runs(&kernel);
        lines[needed] = (struct sass_line){{ISA_NOP}};
        assert_faults(&kernel, CUDA_ERROR_LAUNCH_FAILED, words, faulting);
    }
    lines[needed] = kept;
}

static void each_kind_of_conflict_needs_a_barrier(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {FIND_PARTNER}, {SASS(STS, SHARED(0), .b = R(0))},
        {SASS_BAR(0)},  {SASS(LDS, .d = R(9), PARTNERS)},
        {SASS_BAR(0)},  {SASS(STS, SHARED(0), .b = R(8))},
        {SASS_BAR(0)},  {SASS(STS, PARTNERS, .b = R(SASS_POINTER))},
    };
    assert_needs_line(lines, COUNT_OF(lines), 2, "reads unwritten shared memory", 3);
    assert_needs_line(lines, COUNT_OF(lines), 4, "wrote with no barrier", 3);
    assert_needs_line(lines, COUNT_OF(lines), 6, "wrote with no barrier", 5);
}

/* Both warps read a word, and then the one that read it last overwrites it. */
static void a_write_waits_for_every_reader(void **state)
{
    (void)state;
    struct sass_line lines[] = {
        {SASS_IF_THREAD(EQ, 63)},
        {SASS(STS, SHARED(0), .b = R(0))},
        {SASS_BAR(0)},
        {SASS(LDS, .d = R(9), .a = isa_address(ISA_RZ, 0))},
        {SASS_BAR(0)},
        {SASS(STS, .a = isa_address(ISA_RZ, 0), .b = R(0), .guard = P(0))},
    };
    assert_runs(TWO_WARPS(lines));
    lines[4] = (struct sass_line){{ISA_NOP}};
    assert_faults(TWO_WARPS(lines), CUDA_ERROR_LAUNCH_FAILED, "read with no barrier", 5);
}

static void what_an_earlier_block_wrote_is_unwritten(void **state)
{
    (void)state;
    const struct sass_line lines[] = {
        {SASS(ISETP, .modifiers.compare = ISA_COMPARE_EQ, .pu = P(0), .a = R(SASS_BLOCK),
              .b = IMM(0))},
        {SASS(STS, SHARED(0), .b = R(0), .guard = P(0))},
        {SASS(LDS, .d = R(9), SHARED(0))},
    };
    assert_runs(TWO_WARPS(lines));
    assert_faults(SASS_KERNEL(lines, .blocks = 2, .shared_bytes = 128), CUDA_ERROR_LAUNCH_FAILED,
                  "unwritten", 2);
}

static void unwritten_memory_reads_as_ones_where_that_is_allowed(void **state)
{
    (void)state;
    const struct sass_line lines[] = {
        {SASS(LDS, .d = R(9), SHARED(0))},
        {SASS(STS, SHARED(0), .b = R(0))},
        {SASS(STG, GLOBAL(0), .b = R(9))},
    };
    uint32_t data[SASS_DATA_WORDS] = {0};
    sm86emu_set(SM86EMU_ALLOW_UNWRITTEN, true);
    CUresult result = sass_run(SASS_KERNEL(lines, .blocks = 9, .shared_bytes = 128), data);
    sm86emu_set(SM86EMU_ALLOW_UNWRITTEN, false);
    assert_driver(result);
    assert_int_equal(data[5], UINT32_MAX);
}

static void two_lanes_may_write_one_place_only_alike(void **state)
{
    (void)state;
    struct sass_line lines[] = {{SASS(STS, .a = isa_address(ISA_RZ, 0), .b = R(SASS_BLOCK))}};
    assert_runs(TWO_WARPS(lines));
    lines[0].instruction.b = R(SASS_THREAD);
    assert_faults(TWO_WARPS(lines), CUDA_ERROR_LAUNCH_FAILED, "different values", 0);
}

static void an_async_copy_needs_its_wait_and_then_a_barrier(void **state)
{
    (void)state;
    const struct isa_operand source = isa_address(SASS_POINTER, 0);
    struct sass_line lines[] = {
        {FIND_PARTNER},
        {SASS(LDGSTS, SHARED(0), .b = source, .descriptor = UR(SASS_DESCRIPTOR))},
        {{ISA_LDGDEPBAR}},
        {SASS(LDGSTS, SHARED(256), .b = source, .descriptor = UR(SASS_DESCRIPTOR))},
        {{ISA_LDGDEPBAR}},
        {SASS(DEPBAR, .a = IMM(SASS_COPIES), .b = IMM(1))},
        {SASS_BAR(0)},
        {SASS(LDS, .d = R(9), PARTNERS)},
    };
    assert_needs_line(lines, COUNT_OF(lines), 4, "has not been waited for", 7);
    assert_needs_line(lines, COUNT_OF(lines), 5, "has not been waited for", 7);
    assert_needs_line(lines, COUNT_OF(lines), 6, "no barrier", 7);
    lines[7].instruction.a.value = 256;
    assert_faults(TWO_WARPS(lines), CUDA_ERROR_LAUNCH_FAILED, "has not been waited for", 7);
}

enum {
    WARPS = 3,
    BYTES = 32,
    STEPS = 9
};

struct step {
    int warp, offset, bytes; /* no bytes for a barrier */
    bool writes;
};

/* By the definition: two warps touch a byte between the same barriers, and one of them writes it.
 * Also a read of a byte that neither an earlier phase nor the warp itself has written. */
static bool is_faulty(const struct step steps[STEPS])
{
    for (int i = 0; i < STEPS; i++) {
        for (int at = steps[i].offset; at < steps[i].offset + steps[i].bytes; at++) {
            bool same_phase = true, written = steps[i].writes;
            for (int j = i - 1; j >= 0; j--) {
                same_phase &= steps[j].bytes != 0;
                if (at < steps[j].offset || at >= steps[j].offset + steps[j].bytes)
                    continue;
                if (same_phase && steps[j].warp != steps[i].warp &&
                    (steps[i].writes || steps[j].writes))
                    return true;
                written |= steps[j].writes;
            }
            if (!written)
                return true;
        }
    }
    return false;
}

static struct step random_step(uint64_t *seed, int index)
{
    if (index < 2)
        return (struct step){0, 16 * index, 16 - 8 * (int)random_between(seed, 0, index), true};
    if (index == 2 || random_between(seed, 0, 3) == 0)
        return (struct step){0};
    int bytes = 1 << random_between(seed, 0, 4);
    return (struct step){random_between(seed, 0, WARPS - 1),
                         bytes * random_between(seed, 0, BYTES / bytes - 1), bytes,
                         random_between(seed, 0, 1)};
}

/* Every store has a value of its own, so that none is excused for changing nothing. */
static size_t write_step(struct sass_line *lines, struct step step, int index)
{
    static const uint8_t types[] = {[1] = ISA_TYPE_U8,
                                    [2] = ISA_TYPE_U16,
                                    [4] = ISA_TYPE_U32,
                                    [8] = ISA_TYPE_U64,
                                    [16] = ISA_TYPE_B128};
    if (!step.bytes) {
        lines[0] = (struct sass_line){SASS_BAR(0)};
        return 1;
    }
    lines[0] = (struct sass_line){SASS_IF_THREAD(EQ, 32 * step.warp + index)};
    for (int word = 0; word < 4; word++)
        lines[1 + word] =
            (struct sass_line){SASS(MOV, .d = R(8 + word), .b = IMM(0x01010101 * (index + 1)))};
    lines[5] =
        (struct sass_line){{step.writes ? ISA_STS : ISA_LDS, .modifiers.type = types[step.bytes],
                            .a = isa_address(ISA_RZ, step.offset), .guard = P(0)}};
    *(step.writes ? &lines[5].instruction.b : &lines[5].instruction.d) = R(8);
    return 6;
}

static void random_accesses_fault_exactly_when_they_race(void **state)
{
    (void)state;
    enum {
        ROUNDS = 1500
    };
    uint64_t seed = 3;
    int faulty = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct step steps[STEPS];
        struct sass_line lines[6 * STEPS];
        struct sass_kernel kernel = {lines, .threads = 32 * WARPS, .shared_bytes = BYTES};
        for (int i = 0; i < STEPS; i++) {
            steps[i] = random_step(&seed, i);
            kernel.count += write_step(lines + kernel.count, steps[i], i);
        }
        sm86emu_set(SM86EMU_BLOCK_ORDER, round % 2);
        sm86emu_set(SM86EMU_PORTABLE, round / 2 % 2);
        assert_int_equal(sass_run(&kernel, NULL), is_faulty(steps) ? CUDA_ERROR_LAUNCH_FAILED : 0);
        faulty += is_faulty(steps);
    }
    assert_in_range(faulty, ROUNDS / 5, ROUNDS - ROUNDS / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_conflict_needs_a_barrier),
        cmocka_unit_test(a_write_waits_for_every_reader),
        cmocka_unit_test(what_an_earlier_block_wrote_is_unwritten),
        cmocka_unit_test(unwritten_memory_reads_as_ones_where_that_is_allowed),
        cmocka_unit_test(two_lanes_may_write_one_place_only_alike),
        cmocka_unit_test(an_async_copy_needs_its_wait_and_then_a_barrier),
        cmocka_unit_test(random_accesses_fault_exactly_when_they_race),
    };
    return cmocka_run_group_tests(tests, sass_set_up, sass_tear_down);
}
