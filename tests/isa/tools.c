/* Runs NVIDIA's compilers, and compares nvdisasm's listings with our disassembler. */
#include "isa/tools.h"

#include "support/test.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_DIFFERENCES_SHOWN = 20
};

void run_quietly(const char *format, ...)
{
    char *command = NULL;
    va_list values;
    va_start(values, format);
    assert_true(vasprintf(&command, format, values) >= 0);
    va_end(values);
    int status;
    char *output = run_command(&status, "%s", command);
    if (status != 0 || output[0])
        fail_msg("%s\nexited with %d and printed:\n%.800s", command, status, output);
    free(output);
    free(command);
}

const char *require_ptxas(bool abi7)
{
    return require_tool(abi7 ? "cuda12" : "cuda", "ptxas");
}

void compile_ptx(const char *stem_path)
{
    for (int abi = 7; abi <= 8; abi++)
        run_quietly("%s -arch=sm_86 --disable-warnings -o %s.%d.cubin %s.ptx",
                    require_ptxas(abi == 7), stem_path, abi, stem_path);
}

void compile_cuda(const char *source, const char *stem)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), stem);
    run_quietly("%s -arch=sm_86 -ptx -o %s.ptx %s", require_tool("cuda", "nvcc"), path, source);
    /* The older ptxas refuses the newer version number, though not what follows it. */
    run_quietly("sed -i 's/^.version 9.*/.version 8.8/' %s.ptx", path);
    compile_ptx(path);
}

void cubin_file_read(struct cubin_file *file, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list values;
    va_start(values, path_format);
    vsnprintf(path, sizeof path, path_format, values);
    va_end(values);
    file->image = read_whole_file(path, &file->size);
    assert_ok(cubin_read(&file->cubin, file->image, file->size));
}

void cubin_file_free(struct cubin_file *file)
{
    cubin_free(&file->cubin);
    free(file->image);
}

struct isa_instruction instruction_at(const uint8_t *code, size_t offset, struct isa_word *word)
{
    struct isa_word bits;
    struct isa_instruction instruction;
    memcpy(&bits, code + offset, sizeof bits);
    assert_ok(isa_decode(bits, &instruction));
    if (word)
        *word = bits;
    return instruction;
}

/* Moves the cursor past the next line that starts with an address. Returns its instruction's text,
 * without the semicolon or a remark, or NULL at the end. */
static const char *next_instruction(const char **cursor, size_t *address, int *length)
{
    for (const char *mark; (mark = strstr(*cursor, "/*"));) {
        char *end;
        *address = strtoull(mark + 2, &end, 16);
        *cursor = end;
        if (strncmp(end, "*/", 2) != 0)
            continue;
        const char *text = end + 2 + strspn(end + 2, " ");
        *length = (int)strcspn(text, ";\n");
        *cursor = text + *length;
        const char *remark = memmem(text, *length, "(*", 2);
        if (remark)
            *length = (int)(remark - text);
        while (text[*length - 1] == ' ')
            --*length;
        return text;
    }
    return NULL;
}

/* Replaces a closing `(label) by the address of the instruction that follows that label. */
static void resolve_label(const char *listing, char text[ISA_TEXT_BYTES * 4])
{
    char *reference = strstr(text, "`(");
    if (!reference)
        return;
    struct buffer label = {0};
    buffer_printf(&label, "\n%.*s:\n", (int)strlen(reference) - 3, reference + 2);
    const char *cursor = strstr(listing, label.data);
    size_t address = 0;
    int length;
    if (cursor && next_instruction(&cursor, &address, &length))
        sprintf(reference, "0x%zx", address);
    buffer_free(&label);
}

/* Returns how many of the listing's instructions differ. It must hold exactly `count`. */
static size_t count_differences(const char *listing, const struct isa_instruction *instructions,
                                size_t count)
{
    const char *cursor = listing;
    size_t differences = 0;
    size_t index = 0;
    size_t address;
    int length;
    for (const char *text; (text = next_instruction(&cursor, &address, &length)); index++) {
        char theirs[ISA_TEXT_BYTES * 4];
        char ours[ISA_TEXT_BYTES];
        assert_true(index < count);
        assert_int_equal(address, index * ISA_INSTRUCTION_BYTES);
        snprintf(theirs, sizeof theirs, "%.*s", length, text);
        resolve_label(listing, theirs);
        if (strcmp(isa_format(&instructions[index], address, 0, ours), theirs) != 0 &&
            differences++ < MOST_DIFFERENCES_SHOWN)
            print_error("at 0x%zx nvdisasm has \"%s\", and we have \"%s\"\n", address, theirs,
                        ours);
    }
    assert_int_equal(index, count);
    return differences;
}

void assert_nvdisasm_agrees(struct buffer *list)
{
    const struct isa_instruction *instructions = (const struct isa_instruction *)list->data;
    size_t count = list->size / sizeof *instructions;
    assert_ok(buffer_status(list));
    const char *nvdisasm = require_tool("cuda", "nvdisasm");
    char path[PATH_MAX];
    struct isa_word *words = calloc(count, sizeof *words);
    for (size_t i = 0; i < count; i++)
        assert_ok(isa_encode(&instructions[i], &words[i], NULL));
    snprintf(path, sizeof path, "%s/words", scratch_folder());
    write_whole_file(path, words, count * sizeof *words);
    run_quietly("%s -b SM86 %s >%s.txt", nvdisasm, path, path);
    snprintf(path, sizeof path, "%s/words.txt", scratch_folder());
    char *listing = read_whole_file(path, NULL);
    assert_int_equal(count_differences(listing, instructions, count), 0);
    free(listing);
    free(words);
    buffer_free(list);
    print_message("%zu instructions agree\n", count);
}

static void assert_section_agrees(const struct cubin_section *section, const char *listing)
{
    struct buffer heading = {0};
    buffer_printf(&heading, "\t.section\t%s,", section->name);
    const char *start = strstr(listing, heading.data);
    assert_non_null(start);
    const char *end = strstr(start + 1, "\t.section\t");
    char *part = strndup(start, end ? (size_t)(end - start) : strlen(start));
    size_t count = section->size / ISA_INSTRUCTION_BYTES;
    struct isa_instruction *instructions = calloc(count, sizeof *instructions);
    for (size_t i = 0; i < count; i++)
        instructions[i] = instruction_at(section->bytes, i * ISA_INSTRUCTION_BYTES, NULL);
    if (count_differences(part, instructions, count))
        fail_msg("nvdisasm reads %s differently", section->name);
    free(instructions);
    free(part);
    buffer_free(&heading);
}

void assert_listing_agrees(const struct cubin *cubin, const char *listing)
{
    assert_true(cubin->kernel_count > 0);
    for (size_t i = 0; i < cubin->section_count; i++) {
        if (cubin->sections[i].kind == CUBIN_CODE)
            assert_section_agrees(&cubin->sections[i], listing);
    }
}
