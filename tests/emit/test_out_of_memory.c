/* Each allocation that compiling and writing a kernel makes is failed in turn. This file stands in
 * for base/memory.c, which the linker then leaves out. */
#include "emit/emitted.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static long until_failure = -1;
static long blocks_held;

static void *resize(void *block, size_t old_bytes, size_t bytes)
{
    if (until_failure-- == 0)
        return NULL;
    char *larger = realloc(block, bytes + 1);
    assert_non_null(larger);
    memset(larger + old_bytes, 0, bytes - old_bytes);
    blocks_held += block == NULL;
    return larger;
}

void *memory_allocate(size_t count, size_t element_bytes)
{
    return resize(NULL, 0, count * element_bytes);
}

void *memory_allocate_aligned(size_t bytes)
{
    fail_msg("the emitter has no use for %zu aligned bytes", bytes);
    return NULL;
}

void *memory_duplicate(const void *source, size_t bytes)
{
    void *copy = resize(NULL, 0, bytes);
    return copy ? memcpy(copy, source, bytes) : NULL;
}

char *memory_duplicate_string(const char *source)
{
    return memory_duplicate(source, strlen(source) + 1);
}

void memory_free(void *block)
{
    blocks_held -= block != NULL;
    free(block);
}

/* Grows by no more than it must, so that every append can fail. */
bool memory_reserve(void *array_pointer, size_t *capacity, size_t count, size_t element_bytes)
{
    if (count <= *capacity)
        return true;
    void *array = resize(*(void **)array_pointer, *capacity * element_bytes, count * element_bytes);
    if (array) {
        *(void **)array_pointer = array;
        *capacity = count;
    }
    return array != NULL;
}

/* Something for every pass: a loop, a short if, copies, and more predicates than fit. */
static void build(struct kb *b)
{
    kb_block_size(b, 64, 1, 1);
    kb_val data = kb_param_ptr(b, "data");
    kb_val slots = kb_shared(b, 64, 16);
    kb_var sum = kb_variable(b, kb_lane(b));
    kb_val masks[9];
    for (size_t k = 0; k < COUNT_OF(masks); k++)
        masks[k] = kb_vote_any(b, kb_eqi(b, kb_lane(b), k));
    kb_val i = kb_for(b, kb_u32(b, 0), kb_lane(b), kb_u32(b, 1));
    kb_copy_async(b, KB_NONE, slots, 0, kb_index(b, data, i, 16), 0, 16, KB_NONE);
    kb_if(b, kb_eqi(b, i, 3));
    kb_set(b, sum, kb_divi(b, kb_get(b, sum), 7));
    kb_else(b);
    kb_store_vec(b, data, 0, (kb_vec){2, {i, i}});
    kb_end_if(b);
    kb_end_for(b);
    for (size_t k = 0; k < COUNT_OF(masks); k++)
        kb_store_if(b, masks[k], KB_MEM_I32, data, 4 * k, kb_get(b, sum));
}

static sm86t_status compile_and_write(struct buffer *out)
{
    static sm86t_status (*const writers[])(const struct program *, struct buffer *) = {
        program_write_ir, program_write_ptx, program_write_listing};
    struct kb *b;
    struct program *program;
    TRY(kb_create(&b, "frugal"));
    build(b);
    TRY(kb_finish(b, &program));
    sm86t_status status = program_write_cubin(program, out, NULL);
    for (size_t i = 0; i < COUNT_OF(writers) && status == SM86T_OK; i++)
        status = writers[i](program, out);
    program_free(program);
    return status;
}

static void every_failed_allocation_is_reported_and_leaks_nothing(void **state)
{
    (void)state;
    long failures = 0;
    for (bool failed = true; failed; failures++) {
        struct buffer out = {0};
        until_failure = failures;
        sm86t_status status = compile_and_write(&out);
        failed = until_failure < 0;
        buffer_free(&out);
        if (failed)
            assert_refused(status, SM86T_ERROR_OUT_OF_MEMORY, "out of memory");
        else
            assert_ok(status);
        assert_int_equal(blocks_held, 0);
    }
    assert_true(failures > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_failed_allocation_is_reported_and_leaks_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
