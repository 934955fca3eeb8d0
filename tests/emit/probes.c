/* Each operation in each operand form, the approximations, division, and whole kernels. */
#include "emit/probes.h"

#include "base/numbers.h"
#include "emit/operations.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    THREADS = 256
};

static const char *(*find_ptxas)(void);

/* Frees the program. */
static void run(struct program *program, int blocks, const struct emitted_argument *arguments)
{
    if (find_ptxas) {
        char *cubin = emitted_assemble(find_ptxas(), &program, 1);
        void *module = emitted_load(cubin);
        emitted_run_in(module, program, blocks, arguments);
        emitted_unload(module);
        free(cubin);
    } else {
        emitted_run(program, blocks, arguments);
    }
    program_free(program);
}

/* The address of this thread's row in the array that the next parameter points to. */
static kb_val own_row(struct kb *b, int row_bytes)
{
    kb_val array = kb_param_ptr(b, "rows");
    return kb_index(b, array, kb_global_thread(b), row_bytes);
}

/* ---- Every exact operation, with each operand in a register, a parameter or the code ---- */

enum form {
    IN_REGISTER,
    IN_PARAMETER,
    IN_CODE,
    FORMS,
    MOST_COMBINATIONS = FORMS * FORMS * FORMS
};

struct form_row {
    uint64_t operands[3];
    uint64_t results[MOST_COMBINATIONS];
};

static enum form form_of(int combination, int operand)
{
    while (operand-- > 0)
        combination /= FORMS;
    return combination % FORMS;
}

struct form_trial {
    const struct exact_operation *operation;
    int arity, combinations;
    uint64_t fixed[MOST_COMBINATIONS][3]; /* parameters have those of combination 0 */
    struct form_row rows[THREADS];
};

static struct program *build_forms(const struct form_trial *trial)
{
    struct kb *b = emitted_begin(trial->operation->name, THREADS);
    kb_val row = own_row(b, sizeof(struct form_row));
    kb_val sources[3][FORMS];
    for (int i = 0; i < trial->arity; i++) {
        enum kb_type type = exact_type(trial->operation->signature[i + 1]);
        sources[i][IN_REGISTER] = exact_from_bits(b, type, kb_load(b, KB_MEM_I64, row, 8 * i));
        sources[i][IN_PARAMETER] = exact_from_bits(b, type, kb_param_i64(b, "operand"));
    }
    for (int combination = 0; combination < trial->combinations; combination++) {
        kb_val x[3] = {0};
        for (int i = 0; i < trial->arity; i++) {
            sources[i][IN_CODE] = exact_constant(b, kb_type_of(b, sources[i][IN_REGISTER]),
                                                 trial->fixed[combination][i]);
            x[i] = sources[i][form_of(combination, i)];
        }
        kb_store(b, KB_MEM_I64, row,
                 offsetof(struct form_row, results) + sizeof(uint64_t) * combination,
                 exact_observe(b, trial->operation->build(b, x[0], x[1], x[2])));
    }
    return emitted_finish(b);
}

static void check_form(const struct form_trial *trial, const struct form_row *row, int combination)
{
    uint64_t x[3] = {0};
    for (int i = 0; i < trial->arity; i++) {
        enum form form = form_of(combination, i);
        x[i] = form == IN_REGISTER ? row->operands[i]
                                   : trial->fixed[form == IN_CODE ? combination : 0][i];
    }
    uint64_t wanted = exact_observed(exact_type(trial->operation->signature[0]),
                                     trial->operation->evaluate(x[0], x[1], x[2]));
    if (row->results[combination] != wanted)
        fail_msg("%s(%#" PRIx64 ", %#" PRIx64 ", %#" PRIx64 ") in form %d gives %#" PRIx64
                 ", not %#" PRIx64,
                 trial->operation->name, x[0], x[1], x[2], combination, row->results[combination],
                 wanted);
}

static void exact_operations_hold_in_every_form(void **state)
{
    (void)state;
    static struct form_trial trial;
    uint64_t seed = 1;
    for (int index = 0; index < exact_operation_count; index++) {
        trial = (struct form_trial){&exact_operations[index], .combinations = 1};
        for (const char *letter = trial.operation->signature + 1; *letter; letter++) {
            for (int i = 0; i < THREADS; i++)
                trial.rows[i].operands[trial.arity] =
                    exact_random_value(&seed, exact_type(*letter));
            for (int i = 0; i < MOST_COMBINATIONS; i++)
                trial.fixed[i][trial.arity] = exact_random_value(&seed, exact_type(*letter));
            trial.arity++;
            trial.combinations *= FORMS;
        }
        const uint64_t *parameters = trial.fixed[0];
        run(build_forms(&trial), 1,
            (struct emitted_argument[]){{trial.rows, sizeof trial.rows},
                                        {.bits = parameters[0]},
                                        {.bits = parameters[1]},
                                        {.bits = parameters[2]}});
        for (int i = 0; i < THREADS * trial.combinations; i++)
            check_form(&trial, &trial.rows[i % THREADS], i / THREADS);
    }
}

/* ---- Division, at the dividends where a wrong factor or estimate shows first ---- */

enum {
    DIVISORS = 64,
    DIVISION_BLOCKS = 4
};

struct division_row {
    uint64_t dividend, divisor;
    uint64_t by_constant, by_variable;
};

static void check_division(enum kb_type type, uint64_t *seed)
{
    static struct division_row rows[DIVISION_BLOCKS * THREADS][DIVISORS];
    struct kb *b = emitted_begin("division", THREADS);
    kb_val row = own_row(b, sizeof rows[0]);
    for (int k = 0; k < DIVISORS; k++) {
        uint64_t divisor = k < 16 ? 1 + (uint64_t)k : exact_random_value(seed, type);
        divisor += divisor == 0;
        for (size_t t = 0; t < COUNT_OF(rows); t++) {
            uint64_t near = t % 2 ? exact_cut(type, UINT64_MAX - t / 8 * divisor)
                                  : exact_random_value(seed, type);
            rows[t][k] =
                (struct division_row){exact_cut(type, near - near % divisor - t / 2 % 2), divisor};
        }
        int at = k * (int)sizeof(struct division_row);
        kb_val x = exact_from_bits(b, type, kb_load(b, KB_MEM_I64, row, at));
        kb_val y = exact_from_bits(b, type, kb_load(b, KB_MEM_I64, row, at + 8));
        kb_store(b, KB_MEM_I64, row, at + 16,
                 kb_widen(b, kb_div(b, x, exact_constant(b, type, divisor))));
        kb_store(b, KB_MEM_I64, row, at + 24, kb_widen(b, kb_div(b, x, y)));
    }
    run(emitted_finish(b), DIVISION_BLOCKS, &(struct emitted_argument){rows, sizeof rows});
    for (size_t i = 0; i < COUNT_OF(rows) * DIVISORS; i++) {
        const struct division_row *done = &rows[i / DIVISORS][i % DIVISORS];
        assert_int_equal(done->by_constant, done->dividend / done->divisor);
        assert_int_equal(done->by_variable, done->dividend / done->divisor);
    }
}

static void division_is_exact_beside_multiples(void **state)
{
    (void)state;
    uint64_t seed = 2;
    check_division(KB_I32, &seed);
    check_division(KB_I64, &seed);
}

/* ---- Approximations ---- */

static double reciprocal(double x)
{
    return 1 / x;
}

static double reciprocal_root(double x)
{
    return 1 / sqrt(x);
}

static double three_over(double x)
{
    return 3 / x;
}

static kb_val build_three_over(struct kb *b, kb_val x)
{
    return kb_div(b, kb_f32(b, 3), x);
}

static void approximations_are_as_good_as_promised(void **state)
{
    (void)state;
    static const struct {
        kb_val (*build)(struct kb *, kb_val);
        double (*exact)(double);
        double least, most, relative, absolute;
    } functions[] = {{kb_ex2, exp2, -30, 30, 0x1p-22, 0},
                     {kb_lg2, log2, 1e-3, 1e3, 0x1p-22, 0x1p-22},
                     {kb_rcp, reciprocal, -50, 50, 0x1p-23, 0},
                     {kb_rsqrt, reciprocal_root, 1e-3, 1e3, 0x1p-22, 0},
                     {kb_sqrt, sqrt, 0, 1e3, 0x1p-22, 0},
                     {kb_sin, sin, -M_PI, M_PI, 0, 0x1p-20},
                     {kb_cos, cos, -M_PI, M_PI, 0, 0x1p-20},
                     {kb_tanh, tanh, -5, 5, 0x1p-11, 0},
                     {build_three_over, three_over, -50, 50, 0x1p-23, 0}};
    static float rows[THREADS][COUNT_OF(functions)][2];
    uint64_t seed = 3;
    struct kb *b = emitted_begin("approximations", THREADS);
    kb_val row = own_row(b, sizeof rows[0]);
    for (size_t k = 0; k < COUNT_OF(functions); k++) {
        for (int t = 0; t < THREADS; t++)
            rows[t][k][0] = (float)-random_uniform(&seed, functions[k].least, functions[k].most);
        kb_val x = kb_neg(b, kb_load(b, KB_MEM_F32, row, 8 * k));
        kb_store(b, KB_MEM_F32, row, 8 * k + 4, functions[k].build(b, x));
    }
    run(emitted_finish(b), 1, &(struct emitted_argument){rows, sizeof rows});
    for (size_t k = 0; k < COUNT_OF(functions); k++) {
        for (int t = 0; t < THREADS; t++) {
            double wanted = functions[k].exact(-rows[t][k][0]);
            if (!(fabs(rows[t][k][1] - wanted) <=
                  functions[k].relative * fabs(wanted) + functions[k].absolute))
                fail_msg("function %zu of %g gives %.9g, not %.9g", k, -rows[t][k][0],
                         rows[t][k][1], wanted);
        }
    }
}

/* ---- Whole kernels ---- */

/* Lanes swap through the far end of dynamic shared memory, in a block of three dimensions. */
static void ids_and_dynamic_shared_memory_work(void **state)
{
    (void)state;
    enum {
        X = 8,
        Y = 6,
        Z = 2,
        BLOCKS = 3
    };
    uint32_t rows[BLOCKS][X * Y * Z][4] = {0};
    struct kb *b;
    assert_ok(kb_create(&b, "ids"));
    kb_block_size(b, X, Y, Z);
    kb_val out = kb_param_ptr(b, "out");
    kb_shared(b, KB_SHARED_MOST - 4 * X * Y * Z, 16);
    kb_val slots = kb_shared(b, 4 * X * Y * Z, 4);
    kb_val t = kb_madi(b, kb_warp(b), KB_WARP, kb_lane(b));
    kb_store(b, KB_MEM_I32, kb_index(b, slots, t, 4), 0, kb_thread_id(b, KB_X));
    kb_warp_barrier(b);
    kb_val other = kb_load(b, KB_MEM_I32, kb_index(b, slots, kb_xori(b, t, 3), 4), 0);
    kb_val grid =
        kb_add(b, kb_grid_size(b, KB_X), kb_add(b, kb_grid_size(b, KB_Y), kb_block_id(b, KB_Z)));
    kb_store_vec(b, kb_index(b, out, kb_madi(b, kb_block_id(b, KB_X), X * Y * Z, t), 16), 0,
                 (kb_vec){4, {other, kb_thread_id(b, KB_Y), kb_thread_id(b, KB_Z), grid}});
    struct program *program = emitted_finish(b);
    assert_int_equal(program->static_shared_bytes, 0);
    assert_int_equal(program->dynamic_shared_bytes, KB_SHARED_MOST);
    run(program, BLOCKS, &(struct emitted_argument){rows, sizeof rows});
    for (uint32_t i = 0; i < BLOCKS * X * Y * Z; i++) {
        uint32_t wanted[4] = {(i ^ 3) % X, i / X % Y, i / (X * Y) % Z, BLOCKS + 1};
        assert_memory_equal(rows[i / (X * Y * Z)][i % (X * Y * Z)], wanted, sizeof wanted);
    }
}

/* Every thread adds to one float; the one that draws the last ticket then sees the whole sum. */
static void a_fence_and_a_ticket_find_the_last_thread(void **state)
{
    (void)state;
    enum {
        BLOCKS = 3,
        ALL = BLOCKS * THREADS
    };
    uint32_t cells[3] = {0};
    struct kb *b = emitted_begin("ticket", THREADS);
    kb_val at = kb_param_ptr(b, "cells");
    kb_atomic_if(b, KB_NONE, KB_ATOMIC_ADD, at, 0, kb_u32_to_f32(b, kb_global_thread(b)));
    kb_fence(b);
    kb_val ticket = kb_atomic_if(b, KB_NONE, KB_ATOMIC_ADD, at, 4, kb_u32(b, 1));
    kb_exit_if(b, kb_lti(b, ticket, ALL - 1));
    kb_fence(b);
    kb_store(b, KB_MEM_F32, at, 8, kb_atomic_if(b, KB_NONE, KB_ATOMIC_ADD, at, 0, kb_f32(b, 0)));
    run(emitted_finish(b), BLOCKS, &(struct emitted_argument){cells, sizeof cells});
    assert_int_equal(cells[2], f32_bits(0.5F * ALL * (ALL - 1)));
}

/* Offsets too large for an instruction, and a loop on an index beyond 32 bits. */
static void far_offsets_reach_the_right_bytes(void **state)
{
    (void)state;
    enum {
        FAR = 0x40001230,
        STEPS = 5
    };
    const int64_t origin = (INT64_C(3) << 32) - 2;
    uint32_t words[2 * STEPS] = {11, 22, 33, 44, 55};
    struct kb *b = emitted_begin("far", 1);
    kb_val base = kb_param_ptr(b, "words");
    kb_val back = kb_param_i64(b, "back");
    kb_val from = kb_param_i64(b, "from");
    kb_val slot = kb_shared(b, 4, 4);
    kb_val i = kb_for(b, from, kb_addi(b, from, STEPS), kb_i64(b, 1));
    kb_val shifted = kb_index(b, kb_sub(b, base, back), i, 4);
    kb_copy_async(b, KB_NONE, slot, 0, shifted, FAR, 4, KB_NONE);
    kb_copy_commit(b);
    kb_copy_wait(b, 0);
    kb_store(b, KB_MEM_I32, shifted, FAR + 4 * STEPS, kb_load(b, KB_MEM_I32, slot, 0));
    kb_end_for(b);
    run(emitted_finish(b), 1,
        (struct emitted_argument[]){
            {words, sizeof words}, {.bits = 4 * origin + FAR}, {.bits = origin}});
    for (int k = 0; k < 2 * STEPS; k++)
        assert_int_equal(words[k], 11 * (k % STEPS + 1));
}

int probes_run(const char *(*ptxas)(void))
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exact_operations_hold_in_every_form),
        cmocka_unit_test(division_is_exact_beside_multiples),
        cmocka_unit_test(approximations_are_as_good_as_promised),
        cmocka_unit_test(ids_and_dynamic_shared_memory_work),
        cmocka_unit_test(a_fence_and_a_ticket_find_the_last_thread),
        cmocka_unit_test(far_offsets_reach_the_right_bytes),
    };
    find_ptxas = ptxas;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
