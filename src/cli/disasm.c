/* sm86train disasm: any sm_86 cubin as text, with the hazards that the emulator finds at load. */
#include "cli.h"

#include <sm86train/emu.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    STRICT
};

static void print(void *context, const char *text, uint64_t hazards)
{
    fputs(text, stdout);
    *(uint64_t *)context = hazards;
}

static void run(const struct cli_arguments *arguments)
{
    const char *path = arguments->operand;
    FILE *file = fopen(path, "rb");
    if (!file || (fgetc(file) == EOF && ferror(file)))
        cli_fail(CLI_EXIT_FAILED, "cannot read %s: %s", path, strerror(errno));
    fclose(file);

    __typeof__(sm86emu_set) *set;
    __typeof__(sm86emu_disassemble) *disassemble;
    __typeof__(sm86emu_last_message) *last_message;
    cli_emulator_function("sm86emu_set", &set);
    cli_emulator_function("sm86emu_disassemble", &disassemble);
    cli_emulator_function("sm86emu_last_message", &last_message);
    set(SM86EMU_QUIET, 1);
    uint64_t hazards = 0;
    int result = disassemble(path, print, &hazards);
    if (result != 0 && *last_message())
        cli_fail(CLI_EXIT_FAILED, "cannot load %s: %s", path, last_message());
    if (result != 0)
        cli_fail(CLI_EXIT_FAILED, "cannot load %s: the emulator gave error %d", path, result);
    if (hazards && arguments->values[STRICT])
        cli_fail(CLI_EXIT_FAILED, "%s has hazards", path);
}

const struct cli_command cli_disasm = {
    .name = "disasm",
    .operand = "FILE.cubin",
    .summary = "Prints a cubin's code and control codes, with the hazards found at load.",
    .options = {[STRICT] = {"strict", NULL, "fail if there is a hazard"}},
    .run = run,
};
