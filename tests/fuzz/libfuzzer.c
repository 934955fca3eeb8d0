/* libFuzzer's entry points. `fuzz --NAME FOLDER` writes a target's seeds in the folder and fuzzes
 * from there, and `fuzz --NAME FILE` reads one input again. Paths must be absolute. */
#include "fuzz/fuzz.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

static const struct fuzz_target *target;
static const char *corpus;

static void write_seed(struct fuzz_span seed)
{
    static int count;
    struct stat facts;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", corpus, count++);
    if (stat(corpus, &facts) == 0 && S_ISDIR(facts.st_mode))
        write_whole_file(path, seed.bytes, seed.size);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    for (size_t at = 0; *argc > 2 && fuzz_target(at); at++) {
        if (strcmp((*argv)[1] + strspn((*argv)[1], "-"), fuzz_target(at)->name) == 0)
            target = fuzz_target(at);
    }
    if (!target) {
        fprintf(stderr, "usage: fuzz --TARGET FOLDER|FILE [libFuzzer's options]\n");
        exit(EXIT_FAILURE);
    }
    corpus = (*argv)[2];
    fuzz_prepare(target, write_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_read(target, (struct fuzz_span){(const char *)bytes, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    uint64_t state = seed;
    if (random_bits(&state) % 2)
        return LLVMFuzzerMutate(bytes, size, room);
    if (target->is_text)
        return fuzz_mutate_text((char *)bytes, size, room, &state);
    fuzz_mutate_field((char *)bytes, size, &state);
    return size;
}
