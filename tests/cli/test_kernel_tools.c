/* sm86train disasm and SM86TRAIN_DUMP. */
#include "cli/programs.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORD_BYTES = 16,
    STALL_BYTE = 13, /* it has the stall count in bits 1 to 4, and then the yield flag */
    STALL_BITS = 0x3e,
    STALL_OF_ONE = 0x22
};

static char *in_scratch(const char *name)
{
    static char path[1024];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    return path;
}

static int count_of(const char *text, const char *words)
{
    int count = 0;
    for (const char *at = text; (at = strstr(at, words)); at++)
        count++;
    return count;
}

/* Leaves the files of a kernel that opening the emulator emits, as k.cubin and so on. */
static int dump_kernels(void **state)
{
    (void)state;
    free(program_output("SM86TRAIN_DUMP='new/a dump' sm86train devices >/dev/null && "
                        "for file in new/a*/*-norm-*; do cp \"$file\" k.${file##*.}; done",
                        0));
    return 0;
}

static void each_kernel_is_dumped_in_every_form(void **state)
{
    (void)state;
    char *counts = program_output("for suffix in cubin ir ptx sass yaml; do "
                                  "ls new/a*/*.$suffix | wc -l; done | uniq",
                                  0);
    assert_int_equal(count_of(counts, "\n"), 1);
    assert_true(strtol(counts, NULL, 10) > 1);
    free(counts);
    free(
        program_output("grep -q $(sha256sum < k.cubin | cut -c-64) k.yaml && grep -q STORE k.ir && "
                       "grep -q '.entry' k.ptx && grep -q 'S[0-9][0-9]] EXIT' k.sass",
                       0));
    assert_program_refuses("SM86TRAIN_DUMP=k.ir/x sm86train emit --all out", 1,
                           "SM86TRAIN_DUMP: cannot make the folder k.ir/x");
}

static void a_sound_cubin_is_listed_as_it_was_emitted(void **state)
{
    (void)state;
    char *listing = program_output("sm86train disasm --strict k.cubin", 0);
    char *emitted = read_whole_file(in_scratch("k.sass"), NULL);
    assert_contains(listing, "kernel sm86_");
    assert_contains(listing, emitted);
    assert_contains(listing, "sm_86: 1 kernel, 0 hazards\n");
    free(emitted);
    free(listing);
}

/* Copies k.cubin to spoiled.cubin, with a change to each of its code's first words. */
static void spoil(int words, int byte, int cleared, int set)
{
    char *place = program_output("readelf -SW k.cubin 2>/dev/null | "
                                 "sed -n 's/.* .text.* PROGBITS *[0-9a-f]* //p'",
                                 0);
    size_t size;
    char *cubin = read_whole_file(in_scratch("k.cubin"), &size);
    char *word = cubin + strtol(place, NULL, 16);
    for (int at = 0; at < words; at++, word += WORD_BYTES)
        word[byte] = (char)((word[byte] & ~cleared) | set);
    write_whole_file(in_scratch("spoiled.cubin"), cubin, size);
    free(cubin);
    free(place);
}

static void every_hazard_is_shown_under_its_instruction(void **state)
{
    (void)state;
    spoil(40, STALL_BYTE, STALL_BITS, STALL_OF_ONE);
    char *listing = program_output("sm86train disasm spoiled.cubin", 0);
    int hazards = count_of(listing, "\n      ^ hazard: the stall is too short");
    char summary[64];
    snprintf(summary, sizeof summary, "1 kernel, %d hazards\n", hazards);
    assert_true(hazards > 1);
    assert_contains(listing, summary);
    free(listing);
    free(program_output("sm86train disasm spoiled.cubin --strict", 1));

    spoil(2, 0, 0xff, 0xff);
    listing = program_output("sm86train disasm spoiled.cubin", 0);
    assert_int_equal(count_of(listing, "] .unknown 0x"), 2);
    assert_contains(listing, "EXIT");
    free(listing);
}

static void what_is_no_cubin_is_refused(void **state)
{
    (void)state;
    assert_program_refuses("sm86train disasm absent.cubin", 1, "No such file");
    assert_program_refuses("sm86train disasm new", 1, "directory");
    assert_program_refuses("sm86train disasm k.yaml", 1, "not a cubin");
    assert_program_refuses("head -c 500 k.cubin > cut.cubin; sm86train disasm cut.cubin", 1,
                           "damaged");
    assert_program_refuses("truncate -s 64G huge.cubin && sm86train disasm huge.cubin", 1,
                           "larger than the limit of 1024 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kernel_is_dumped_in_every_form),
        cmocka_unit_test(a_sound_cubin_is_listed_as_it_was_emitted),
        cmocka_unit_test(every_hazard_is_shown_under_its_instruction),
        cmocka_unit_test(what_is_no_cubin_is_refused),
    };
    return cmocka_run_group_tests_name("tools for kernel authors", tests, dump_kernels, NULL);
}
