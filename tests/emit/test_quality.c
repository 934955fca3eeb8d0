/* What kernel authors count on from the back end, read from the instructions that it emits. */
#include "emit/emitted.h"

#include "emit/sm86/code.h"
#include "emit/sm86/latency.h"

static int first_of(const struct program *program, enum isa_opcode opcode, int skipped)
{
    for (uint32_t i = 0; i < program->instructions; i++)
        if (program->code->instructions[i].opcode == opcode && skipped-- == 0)
            return (int)i;
    fail_msg("%s has too few of %s", program->name, isa_opcode_name(opcode));
    return -1;
}

enum {
    TILES = 4, /* of 16 x 16, each way: 128 sums */
    SUM_GROUPS = 2 * TILES * TILES
};

static void load_fragments(struct kb *b, kb_vec fragments[2 * TILES], kb_val address)
{
    for (int i = 0; i < 2 * TILES; i++)
        fragments[i] = kb_ldmatrix(b, 4, false, address, 512 * i);
}

static void multiply(struct kb *b, kb_var sums[SUM_GROUPS][4], const kb_vec fragments[2 * TILES])
{
    for (int i = 0; i < SUM_GROUPS; i++)
        kb_mma(b, KB_MMA_BF16, sums[i], fragments[i % TILES].v,
               &fragments[TILES + i / (2 * TILES)].v[i / TILES % 2 * 2]);
}

static void a_pipelined_matrix_product_loops_without_moves(void **state)
{
    (void)state;
    struct kb *b = emitted_begin("product", 128);
    kb_val out = kb_param_ptr(b, "out");
    kb_val depth = kb_param_u32(b, "depth");
    kb_val tile = kb_index(b, kb_shared(b, 32768, 16), kb_lane(b), 16);
    kb_var sums[SUM_GROUPS][4];
    kb_var carried[2 * TILES][4];
    kb_vec even[2 * TILES];
    kb_vec odd[2 * TILES];
    load_fragments(b, even, tile);
    for (int i = 0; i < 4 * SUM_GROUPS; i++)
        sums[i / 4][i % 4] = kb_variable(b, kb_f32(b, 0));
    for (int i = 0; i < 8 * TILES; i++)
        carried[i / 4][i % 4] = kb_variable(b, even[i / 4].v[i % 4]);

    kb_val stage = kb_add(b, tile, kb_for(b, kb_u32(b, 0), depth, kb_u32(b, 8192)));
    load_fragments(b, odd, stage);
    for (int i = 0; i < 8 * TILES; i++)
        even[i / 4].v[i % 4] = kb_get(b, carried[i / 4][i % 4]);
    multiply(b, sums, even);
    kb_barrier(b);
    load_fragments(b, even, kb_addi(b, stage, 4096));
    multiply(b, sums, odd);
    for (int i = 0; i < 8 * TILES; i++)
        kb_set(b, carried[i / 4][i % 4], even[i / 4].v[i % 4]);
    kb_end_for(b);

    for (int i = 0; i < 4 * SUM_GROUPS; i++)
        kb_store(b, KB_MEM_F32, out, 4 * i, kb_get(b, sums[i / 4][i % 4]));
    struct program *program = emitted_finish(b);
    assert_int_equal(emitted_count_in_loops(program, "HMMA"), 2 * SUM_GROUPS);
    assert_int_equal(emitted_count_in_loops(program, "MOV"), 0);
    assert_int_equal(emitted_count_in_loops(program, "IADD3"), 2);
    assert_int_equal(emitted_count(program, "CS2R"), 2 * SUM_GROUPS);
    assert_true(program->registers <= 4 * SUM_GROUPS + 16 * TILES + 16);
    program_free(program);
}

/* Whether two of the sources that the instruction before has not kept lie in one bank. */
static bool waits_for_a_bank(const struct isa_instruction *instruction)
{
    int reads[2] = {0};
    for (int slot = ISA_SLOT_A; slot <= ISA_SLOT_C; slot++)
        if (!(instruction[-1].control.reuse & isa_reuse_bit(instruction, slot)))
            reads[instruction->operands[slot].index % 2]++;
    return reads[0] > 1 || reads[1] > 1;
}

static void an_outer_product_reuses_a_source_and_reads_two_banks(void **state)
{
    (void)state;
    enum {
        ROWS = 4,
        COLUMNS = 16
    };
    struct kb *b = emitted_begin("outer", 128);
    kb_val out = kb_param_ptr(b, "out");
    kb_val depth = kb_param_u32(b, "depth");
    kb_val tile = kb_index(b, kb_shared(b, 32768, 16), kb_lane(b), 16);
    kb_var sums[ROWS][COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        sums[i / COLUMNS][i % COLUMNS] = kb_variable(b, kb_f32(b, 0));
    kb_val at = kb_add(b, tile, kb_for(b, kb_u32(b, 0), depth, kb_u32(b, 1024)));
    kb_vec left = kb_load_vec(b, KB_F32, ROWS, at, 0);
    kb_vec right[COLUMNS / 4];
    for (int i = 0; i < COLUMNS / 4; i++)
        right[i] = kb_load_vec(b, KB_F32, 4, at, 16 + 16 * i);
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int column = i / ROWS;
        kb_var sum = sums[i % ROWS][column];
        kb_set(b, sum,
               kb_mad(b, left.v[i % ROWS], right[column / 4].v[column % 4], kb_get(b, sum)));
    }
    kb_end_for(b);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        kb_store(b, KB_MEM_F32, out, 4 * i, kb_get(b, sums[i / COLUMNS][i % COLUMNS]));

    struct program *program = emitted_finish(b);
    int waits = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++)
        waits += waits_for_a_bank(&program->code->instructions[first_of(program, ISA_FFMA, i)]);
    assert_in_range(waits, 0, COLUMNS + 2); /* a column's first has three sources to read */
    program_free(program);
}

static struct program *sum_of_loads(int loads, int blocks_per_sm)
{
    struct kb *b = emitted_begin("sum", 256);
    kb_blocks_per_sm(b, blocks_per_sm);
    kb_val row = kb_param_ptr(b, "row");
    kb_val sum = kb_f32(b, 1);
    for (int i = 0; i < loads; i++)
        sum = kb_add(b, sum, kb_load(b, KB_MEM_F32, row, 4 * i));
    kb_store(b, KB_MEM_F32, row, 0, sum);
    return emitted_finish(b);
}

static void loads_move_up_as_far_as_registers_allow(void **state)
{
    (void)state;
    struct program *roomy = sum_of_loads(60, 1);
    struct program *tight = sum_of_loads(60, 6);
    assert_true(first_of(roomy, ISA_LDG, 59) < first_of(roomy, ISA_FADD, 0));
    assert_true(first_of(tight, ISA_LDG, 24) < first_of(tight, ISA_FADD, 0));
    assert_true(tight->registers <= 40);
    program_free(roomy);
    program_free(tight);
}

/* `stores` stores under a condition, then one more. */
static struct program *guarded_stores(kb_val (*id)(struct kb *), int stores)
{
    struct kb *b = emitted_begin("guarded", 128);
    kb_val out = kb_param_ptr(b, "out");
    kb_if(b, kb_lti(b, id(b), 3));
    for (int i = 0; i < stores; i++)
        kb_store(b, KB_MEM_I32, out, 4 * i, kb_lane(b));
    kb_end_if(b);
    kb_store(b, KB_MEM_I32, out, 0, kb_lane(b));
    return emitted_finish(b);
}

static void only_long_divergent_ifs_need_rejoining(void **state)
{
    (void)state;
    static const struct {
        kb_val (*id)(struct kb *);
        int stores, branches, joins;
    } cases[] = {{kb_lane, 2, 0, 0}, {kb_lane, 20, 1, 1}, {kb_warp, 20, 1, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program *program = guarded_stores(cases[i].id, cases[i].stores);
        assert_int_equal(emitted_count(program, "BRA"), cases[i].branches);
        assert_int_equal(emitted_count(program, "BSSY"), cases[i].joins);
        assert_int_equal(emitted_count(program, "BSYNC"), cases[i].joins);
        program_free(program);
    }
}

static void many_masks_are_recomputed_and_not_kept(void **state)
{
    (void)state;
    enum {
        MASKS = 40
    };
    struct kb *b = emitted_begin("masks", 32);
    kb_val out = kb_param_ptr(b, "out");
    for (int i = 0; i < 2 * MASKS; i++)
        kb_store_if(b, kb_lti(b, kb_global_thread(b), 1 + i % MASKS), KB_MEM_I32, out, 4 * i,
                    kb_lane(b));
    struct program *program = emitted_finish(b);
    assert_int_equal(emitted_count(program, "SEL"), 0);
    assert_true(program->registers <= 16);
    program_free(program);
}

static void constants_and_invariants_cost_a_loop_nothing(void **state)
{
    (void)state;
    struct kb *b = emitted_begin("invariants", 64);
    kb_val out = kb_param_ptr(b, "out");
    kb_val count = kb_param_u32(b, "count");
    kb_val i = kb_for(b, kb_u32(b, 0), count, kb_u32(b, 1));
    kb_val value = kb_rsqrt(b, kb_u32_to_f32(b, kb_lane(b)));
    kb_store(b, KB_MEM_F32, kb_addi(b, kb_index(b, out, i, 4), 256), 0, value);
    kb_end_for(b);
    struct program *program = emitted_finish(b);
    assert_int_equal(emitted_count_in_loops(program, "IMAD_WIDE"), 1);
    assert_int_equal(emitted_count_in_loops(program, "IADD3"), 1);
    assert_int_equal(
        emitted_count_in_loops(program, "MUFU") + emitted_count_in_loops(program, "MOV"), 0);
    program_free(program);
}

/* As ptxas does; the emulator cannot tell, since no known rule needs them. */
static void three_idle_loads_part_a_barrier_from_async_copies(void **state)
{
    (void)state;
    struct kb *b = emitted_begin("copies", 32);
    kb_val in = kb_param_ptr(b, "in");
    kb_val slots = kb_shared(b, 32, 16);
    kb_barrier(b);
    for (int i = 0; i < 2; i++)
        kb_copy_async(b, KB_NONE, slots, 16 * i, in, 16 * i, 16, KB_NONE);
    struct program *program = emitted_finish(b);
    assert_int_equal(emitted_count(program, "LDS"), 3);
    assert_int_equal(first_of(program, ISA_LDS, 0) + 3, first_of(program, ISA_LDGSTS, 0));
    program_free(program);
}

static void a_fence_has_the_control_codes_of_ptxas(void **state)
{
    (void)state;
    struct kb *b = emitted_begin("fence", 32);
    kb_fence(b);
    struct program *program = emitted_finish(b);
    int at = first_of(program, ISA_ERRBAR, 0);
    assert_int_equal(program->code->instructions[at].control.stall, 0);
    assert_true(program->code->instructions[at].control.yield);
    program_free(program);
}

/* The stalls pass looks no further back than this bound. */
static void no_hazard_outreaches_its_bound(void **state)
{
    (void)state;
    for (enum isa_class first = 0; first < ISA_CLASS_COUNT; first++) {
        for (enum sm86_storage storage = 0; storage <= SM86_STEERING_PREDICATE; storage++) {
            int bound = sm86_longest_distance_from(first, storage != SM86_REGISTER);
            assert_in_range(bound, SM86_SCOREBOARD_DISTANCE, SM86_LONGEST_DISTANCE);
            for (enum isa_class second = 0; second < ISA_CLASS_COUNT; second++) {
                assert_true(sm86_read_after_write(first, second, storage) <= bound);
                assert_true(sm86_write_after_write(first, second, storage) <= bound);
                assert_true(sm86_write_after_read(first, second) <= bound);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pipelined_matrix_product_loops_without_moves),
        cmocka_unit_test(an_outer_product_reuses_a_source_and_reads_two_banks),
        cmocka_unit_test(loads_move_up_as_far_as_registers_allow),
        cmocka_unit_test(only_long_divergent_ifs_need_rejoining),
        cmocka_unit_test(many_masks_are_recomputed_and_not_kept),
        cmocka_unit_test(constants_and_invariants_cost_a_loop_nothing),
        cmocka_unit_test(three_idle_loads_part_a_barrier_from_async_copies),
        cmocka_unit_test(no_hazard_outreaches_its_bound),
        cmocka_unit_test(a_fence_has_the_control_codes_of_ptxas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
