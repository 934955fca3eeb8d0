/* The builder's errors, and what a finished program says of itself. */
#include "emit/emitted.h"

#include "emit/sm86/code.h"
#include "isa/cubin.h"

#include <string.h>

static kb_val thread(struct kb *b)
{
    return kb_thread_id(b, KB_X);
}

static kb_val real(struct kb *b)
{
    return kb_u32_to_f32(b, thread(b));
}

static kb_val odd(struct kb *b)
{
    return kb_eqi(b, kb_andi(b, thread(b), 1), 1);
}

static kb_val from_ended_if(struct kb *b)
{
    kb_if(b, odd(b));
    kb_val inner = kb_addi(b, thread(b), 1);
    kb_end_if(b);
    return inner;
}

static kb_var from_ended_loop(struct kb *b)
{
    kb_do(b);
    kb_var inner = kb_variable(b, thread(b));
    kb_while(b, odd(b));
    return inner;
}

static void nest_too_deeply(struct kb *b)
{
    for (int i = 0; i < 17; i++)
        kb_if(b, odd(b));
}

static void keep_too_many_values(struct kb *b)
{
    kb_val values[300];
    kb_val shared = kb_shared(b, sizeof(float) * COUNT_OF(values), 4);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = kb_load(b, KB_MEM_F32, shared, 4 * i);
    kb_barrier(b);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        kb_store(b, KB_MEM_F32, shared, 4 * i, values[i]);
}

/* clang-format off */
#define MISTAKES(X) \
    X(mixed_types, kb_add(b, thread(b), real(b)), "kb_add: the operands are I32 and F32") \
    X(wrong_type, kb_ex2(b, thread(b)), "kb_ex2: an operand cannot be I32") \
    X(no_operand, kb_neg(b, KB_NONE), "kb_neg: an operand is missing") \
    X(foreign_operand, kb_neg(b, (kb_val){1000}), "kb_neg: an operand is missing") \
    X(big_constant, kb_addi(b, thread(b), INT64_C(1) << 32), "4294967296 does not fit") \
    X(zero_divisor, kb_divi(b, thread(b), 0), "kb_div: the divisor is the constant zero") \
    X(dead_value, kb_neg(b, from_ended_if(b)), "made in an if or a loop that has ended") \
    X(dead_variable, kb_get(b, from_ended_loop(b)), "declared in an if or a loop that has ended") \
    X(no_variable, kb_get(b, (kb_var){0}), "kb_get: the variable was never declared") \
    X(retyped_variable, kb_set(b, kb_variable(b, thread(b)), kb_f32(b, 1)), "kb_set: the operands") \
    X(open_if, kb_if(b, odd(b)), "an if or a loop was never ended") \
    X(stray_else, kb_else(b), "kb_else: it does not match") \
    X(crossed_ends, (kb_do(b), kb_end_for(b)), "kb_end_for: it does not match") \
    X(too_deep, nest_too_deeply(b), "nested more than 16 deep") \
    X(second_block_size, kb_block_size(b, 1, 1, 1), "kb_block_size: it was set already") \
    X(big_block, kb_block_size(b, 64, 32, 1), "64 x 32 x 1 is not 1 to 1024 threads") \
    X(much_shared, kb_shared(b, KB_SHARED_MOST + 1, 16), "101377 bytes in all") \
    X(odd_alignment, kb_shared(b, 16, 12), "a power of two") \
    X(three_words, kb_load_vec(b, KB_F32, 3, thread(b), 0), "the count is 3") \
    X(many_words, kb_ldmatrix(b, 99, false, thread(b), 0), "the count is 99") \
    X(wrong_element, kb_store(b, KB_MEM_F32, thread(b), 0, thread(b)), "kb_store: an operand") \
    X(shared_atomic, kb_atomic_if(b, KB_NONE, KB_ATOMIC_ADD, thread(b), 0, thread(b)), "be I32") \
    X(odd_copy, kb_copy_async(b, KB_NONE, thread(b), 0, kb_i64(b, 0), 0, 12, KB_NONE), "12 bytes") \
    X(own_error, (kb_fail(b, "width %d", 7), kb_neg(b, KB_NONE)), "kernel mistaken: width 7") \
    X(no_registers, keep_too_many_values(b), "it needs 303 registers")
/* clang-format on */

#define DEFINE(name, call, words)                                                                  \
    static void name(struct kb *b)                                                                 \
    {                                                                                              \
        call;                                                                                      \
    }
MISTAKES(DEFINE)

static void each_mistake_is_named(void **state)
{
    (void)state;
#define ROW(name, call, words) {name, words},
    static const struct {
        void (*make)(struct kb *);
        const char *words;
    } mistakes[] = {MISTAKES(ROW)};
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        struct kb *b = emitted_begin("mistaken", 32);
        struct program *program;
        mistakes[i].make(b);
        assert_refused(kb_finish(b, &program), SM86T_ERROR_EMIT, mistakes[i].words);
        assert_null(program);
    }
}

static void a_kernel_needs_a_name_and_a_block(void **state)
{
    (void)state;
    struct kb *b;
    struct program *program;
    assert_refused(kb_create(&b, "two words"), SM86T_ERROR_INVALID, "\"two words\"");
    assert_refused(kb_create(&b, "1st"), SM86T_ERROR_INVALID, "must be a letter");
    assert_ok(kb_create(&b, "blockless"));
    assert_refused(kb_finish(b, &program), SM86T_ERROR_EMIT, "kb_block_size was never called");
}

static struct program *small_program(void)
{
    struct kb *b = emitted_begin("small-one-v1", 96);
    kb_val count = kb_param_u32(b, "count");
    kb_val out = kb_param_ptr(b, "out");
    kb_param_f32(b, "unused");
    kb_shared(b, 5, 1);
    kb_val slot = kb_shared(b, 16, 16);
    kb_store_if(b, kb_eqi(b, thread(b), 0), KB_MEM_I32, slot, 0, count);
    kb_barrier(b);
    kb_store(b, KB_MEM_I32, out, 0, kb_load(b, KB_MEM_I32, slot, 0));
    return emitted_finish(b);
}

static void the_cubin_declares_what_the_program_does(void **state)
{
    (void)state;
    struct program *program = small_program();
    assert_string_equal(program->symbol, "small_one_v1");
    assert_int_equal(program->parameter_bytes, 20);
    assert_int_equal(program->static_shared_bytes, 32);
    assert_int_equal(program->barriers, 1);

    struct buffer image = {0};
    struct cubin cubin;
    assert_ok(program_write_cubin(program, &image, NULL));
    assert_ok(cubin_read(&cubin, image.data, image.size));
    const struct cubin_kernel *kernel = cubin_find_kernel(&cubin, program->symbol);
    assert_non_null(kernel);
    assert_int_equal(kernel->registers, program->registers);
    assert_int_equal(kernel->shared_bytes, 32);
    assert_int_equal(kernel->barriers, 1);
    assert_int_equal(kernel->max_threads[KB_X], 96);
    assert_int_equal(kernel->parameter_count, 3);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(kernel->parameters[i].offset, 8 * i);
        assert_int_equal(program->parameters[i].offset, 0x160 + 8 * i);
    }
    assert_in_range(kernel->code_bytes / PROGRAM_INSTRUCTION_BYTES - program->instructions, 9, 16);
    cubin_free(&cubin);
    buffer_free(&image);
    program_free(program);
}

static void each_text_shows_the_kernel(void **state)
{
    (void)state;
    struct program *program = small_program();
    struct buffer text = {0};
    assert_ok(program_write_ir(program, &text));
    assert_ok(program_write_ptx(program, &text));
    assert_ok(program_write_listing(program, &text));
    const char *rest = text.data;
    const char *const lines[] = {"\nBARRIER\n", ".entry small_one_v1(", "bar.sync 0;", "BAR.SYNC",
                                 "EXIT\n"};
    for (size_t i = 0; i < COUNT_OF(lines) && rest; i++)
        rest = strstr(rest, lines[i]);
    assert_non_null(rest);
    buffer_free(&text);
    program_free(program);
}

static void an_instruction_that_cannot_be_encoded_is_named(void **state)
{
    (void)state;
    struct program *program = small_program();
    struct buffer image = {0};
    struct program_encoding encoding;
    program->code->instructions[3].control.stall = ISA_LONGEST_STALL + 1;
    assert_refused(program_write_cubin(program, &image, &encoding), SM86T_ERROR_EMIT,
                   "kernel small-one-v1, instruction 3");
    assert_int_equal(encoding.failed_instruction, 3);
    buffer_free(&image);
    program_free(program);
}

/* Builds the same terms in either order, as two host compilers might. */
static void write_sum_of_terms(struct buffer *image, bool backwards)
{
    struct kb *b = emitted_begin("terms", 64);
    kb_val out = kb_param_ptr(b, "out");
    kb_val terms[8];
    for (int step = 0; step < 8; step++) {
        int i = backwards ? 7 - step : step;
        kb_val id = i % 2 ? kb_lane(b) : kb_block_id(b, KB_X);
        kb_val shared_term = i % 3 ? kb_add(b, id, thread(b)) : kb_add(b, thread(b), id);
        terms[i] = kb_divi(b, kb_muli(b, shared_term, 3 + i / 2), 5 + i);
    }
    for (int i = 1; i < 8; i++)
        terms[0] = kb_xor(b, terms[0], terms[i]);
    kb_store(b, KB_MEM_I32, out, 0, terms[0]);
    struct program *program = emitted_finish(b);
    assert_ok(program_write_cubin(program, image, NULL));
    assert_ok(program_write_ptx(program, image));
    program_free(program);
}

static void the_order_of_pure_calls_changes_no_byte(void **state)
{
    (void)state;
    struct buffer images[2] = {0};
    write_sum_of_terms(&images[0], false);
    write_sum_of_terms(&images[1], true);
    assert_int_equal(images[0].size, images[1].size);
    assert_memory_equal(images[0].data, images[1].data, images[0].size);
    buffer_free(&images[0]);
    buffer_free(&images[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(a_kernel_needs_a_name_and_a_block),
        cmocka_unit_test(the_cubin_declares_what_the_program_does),
        cmocka_unit_test(each_text_shows_the_kernel),
        cmocka_unit_test(an_instruction_that_cannot_be_encoded_is_named),
        cmocka_unit_test(the_order_of_pure_calls_changes_no_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
