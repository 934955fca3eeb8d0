#include "support/test.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void check_status(sm86t_status got, sm86t_status wanted, const char *words, const char *call,
                  const char *file, int line)
{
    if (got == wanted && (got == SM86T_OK || strstr(sm86t_last_error(), words)))
        return;
    print_error("%s\n  gave %s: %s\n  wanted %s: %s\n", call, sm86t_status_name(got),
                got == SM86T_OK ? "" : sm86t_last_error(), sm86t_status_name(wanted), words);
    _fail(file, line);
}

uint64_t random_bits(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

int64_t random_between(uint64_t *seed, int64_t least, int64_t most)
{
    return least + (int64_t)(random_bits(seed) % (uint64_t)(most - least + 1));
}

double random_uniform(uint64_t *seed, double least, double most)
{
    return least + (most - least) * 0x1p-53 * (double)(random_bits(seed) >> 11);
}

static char *read_stream(FILE *stream, size_t *size)
{
    assert_non_null(stream);
    char *bytes = NULL;
    size_t count = 0;
    FILE *copy = open_memstream(&bytes, &count);
    char chunk[1 << 16];
    for (size_t got; (got = fread(chunk, 1, sizeof chunk, stream)) > 0;)
        fwrite(chunk, 1, got, copy);
    fclose(copy);
    if (size)
        *size = count;
    return bytes;
}

char *run_command(int *exit_status, const char *format, ...)
{
    char *command = NULL;
    char *joined = NULL;
    va_list values;
    va_start(values, format);
    assert_true(vasprintf(&command, format, values) >= 0);
    va_end(values);
    assert_true(asprintf(&joined, "(%s) 2>&1", command) >= 0);
    FILE *stream = popen(joined, "r");
    char *output = read_stream(stream, NULL);
    int status = pclose(stream);
    *exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    free(joined);
    free(command);
    return output;
}

const char *require_tool(const char *environment, const char *name)
{
    static struct {
        char name[128];
        char path[PATH_MAX];
    } found[16];
    char key[sizeof found[0].name];
    snprintf(key, sizeof key, "%s/bin/%s", environment, name);
    size_t slot = 0;
    for (; found[slot].name[0]; slot++) {
        if (strcmp(found[slot].name, key) == 0)
            return found[slot].path;
    }
    assert_true(slot + 1 < sizeof found / sizeof found[0]);

    int status;
    char *path = run_command(&status,
                             "PATH=\"${SM86TRAIN_TOOLS:-$HOME/.cache/sm86train/tools}/%s/bin:$PATH"
                             ":/usr/local/cuda/bin\" command -v %s",
                             environment, name);
    snprintf(found[slot].path, PATH_MAX, "%.*s", (int)strcspn(path, "\n"), path);
    free(path);
    if (status != 0) {
        print_message("%s is missing: `./bootstrap tools` installs it\n", name);
        if (getenv("CI"))
            fail();
        skip();
    }
    memcpy(found[slot].name, key, sizeof key);
    return found[slot].path;
}

static char scratch[PATH_MAX];
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    if (getpid() == scratch_owner)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void)
{
    if (!scratch[0]) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch, sizeof scratch, "%s/sm86train-test-XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(scratch));
        scratch_owner = getpid();
        atexit(remove_scratch);
    }
    return scratch;
}

char *read_whole_file(const char *path, size_t *size)
{
    FILE *stream = fopen(path, "rb");
    char *bytes = read_stream(stream, size);
    fclose(stream);
    return bytes;
}

void write_whole_file(const char *path, const void *bytes, size_t size)
{
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, size, stream), size);
    assert_int_equal(fclose(stream), 0);
}
