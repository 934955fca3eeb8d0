/* The model library fails cleanly, and leaks nothing, whichever allocation fails. The allocator is
 * replaced for the whole process, so that those of Jansson and of the C library fail too. */
#include "lm/subject.h"
#include "support/test.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own allocator. */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *block, size_t bytes);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier) */

static int64_t until_failure; /* 0 for never */
static int64_t live_blocks;

static bool must_fail(void)
{
    bool fails = until_failure && --until_failure == 0;
    errno = fails ? ENOMEM : errno;
    return fails;
}

SM86T_API void *calloc(size_t nmemb, size_t size)
{
    void *block = must_fail() ? NULL : __libc_calloc(nmemb, size);
    live_blocks += block != NULL;
    return block;
}

SM86T_API void *realloc(void *ptr, size_t size)
{
    void *block = must_fail() ? NULL : __libc_realloc(ptr, size);
    live_blocks += block && !ptr;
    return block;
}

SM86T_API void *malloc(size_t size)
{
    void *block = must_fail() ? NULL : __libc_malloc(size);
    live_blocks += block != NULL;
    return block;
}

SM86T_API void free(void *ptr)
{
    live_blocks -= ptr != NULL;
    __libc_free(ptr);
}

static const char *const FILES[] = {"config.json", "tokenizer.json", "model.safetensors", "m.gguf"};

static sm86t_status write_all(const sm86t_lm_export *source)
{
    sm86t_status status = sm86t_lm_save_folder(source, scratch_folder(), NULL);
    return status == SM86T_OK ? sm86t_lm_save_gguf(source, subject_path("m.gguf"), NULL) : status;
}

/* The same model is written each time, so its files must never change, whatever was reported. */
static void writing_survives_any_failed_allocation(void **state)
{
    (void)state;
    enum {
        COUNT = sizeof FILES / sizeof FILES[0]
    };
    struct subject subject = subject_create(1);
    sm86t_lm_export source = subject_export(&subject);
    char *right[COUNT];
    size_t sizes[COUNT];
    assert_ok(write_all(&source));
    for (int file = 0; file < COUNT; file++)
        right[file] = read_whole_file(subject_path(FILES[file]), &sizes[file]);

    int64_t failures = 0;
    for (int64_t number = 1; until_failure == 0; number++) {
        int64_t before = live_blocks;
        until_failure = number;
        sm86t_status status = write_all(&source);
        int64_t left = until_failure;
        until_failure = 0;
        assert_true(status == SM86T_OK || status == SM86T_ERROR_OUT_OF_MEMORY);
        assert_int_equal(live_blocks, before);
        failures += status != SM86T_OK;
        for (int file = 0; file < COUNT; file++) {
            size_t size;
            char *found = read_whole_file(subject_path(FILES[file]), &size);
            assert_true(size == sizes[file] && memcmp(found, right[file], size) == 0);
            free(found);
        }
        until_failure = left;
    }
    until_failure = 0;
    assert_true(failures > 100);
    for (int file = 0; file < COUNT; file++)
        free(right[file]);
    subject_free(&subject);
}

#else

static void writing_survives_any_failed_allocation(void **state)
{
    (void)state;
    print_message("this build has an allocator that cannot be replaced\n");
    skip();
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(writing_survives_any_failed_allocation)};
    return cmocka_run_group_tests_name("model files, short of memory", tests, NULL, NULL);
}
