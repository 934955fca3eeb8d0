#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*sow_seed)(struct fuzz_span seed);

const struct fuzz_target *fuzz_target(size_t index)
{
#define ADDRESS(name) &fuzz_##name,
    static const struct fuzz_target *const targets[] = {FUZZ_TARGETS(ADDRESS)};
    return index < sizeof targets / sizeof targets[0] ? targets[index] : NULL;
}

void fuzz_prepare(const struct fuzz_target *target, void (*sow)(struct fuzz_span seed))
{
    int status;
    free(run_command(&status, "rm -rf '%s'/*", scratch_folder()));
    assert_int_equal(chdir(scratch_folder()), 0);
    sow_seed = sow;
    target->prepare();
}

sm86t_status fuzz_read(const struct fuzz_target *target, struct fuzz_span input)
{
    sm86t_status status = target->read(input);
    if (status == SM86T_OK)
        return status;
    const char *message = sm86t_last_error();
    assert_true(*message);
    for (; *message; message++)
        assert_true((unsigned char)*message >= ' ');
    return status;
}

void fuzz_seed(const void *bytes, size_t size)
{
    sow_seed((struct fuzz_span){bytes, size});
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

void fuzz_seed_files(const char *const *paths)
{
    char *joined;
    size_t joined_size;
    FILE *stream = open_memstream(&joined, &joined_size);
    for (; *paths; paths++) {
        if (access(*paths, F_OK) == 0) {
            size_t size;
            char *bytes = read_whole_file(*paths, &size);
            fwrite(bytes, 1, size, stream);
            free(bytes);
        }
        fputs(paths[1] ? FUZZ_NEXT : "", stream);
    }
    assert_int_equal(fclose(stream), 0);
    fuzz_seed(joined, joined_size);
    free(joined);
}

struct fuzz_span fuzz_part(struct fuzz_span *rest)
{
    const char *end = memmem(rest->bytes, rest->size, FUZZ_NEXT, strlen(FUZZ_NEXT));
    struct fuzz_span part = {rest->bytes, end ? (size_t)(end - rest->bytes) : rest->size};
    size_t taken = part.size + (end ? strlen(FUZZ_NEXT) : 0);
    *rest = (struct fuzz_span){rest->bytes + taken, rest->size - taken};
    return part;
}

void fuzz_write(const char *path, struct fuzz_span contents)
{
    unlink(path); /* overwriting would wait for the disk */
    if (contents.size)
        write_whole_file(path, contents.bytes, contents.size);
}

void fuzz_write_files(const char *const *paths, struct fuzz_span *rest)
{
    for (; *paths; paths++)
        fuzz_write(*paths, fuzz_part(rest));
}

char *fuzz_string(struct fuzz_span span)
{
    char *copy = calloc(span.size + 1, 1);
    assert_non_null(copy);
    return memcpy(copy, span.bytes, span.size);
}
