#include "fuzz/fuzz.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define PICK(seed, array) (array)[random_bits(seed) % (sizeof(array) / sizeof((array)[0]))]

/* clang-format off */
static const char *const edge_values[] = {
    "0", "1", "2", "3", "7", "-1", "-0.0", "0.5", "255", "256", "4096", "65536", "1048576",
    "16777215", "2147483647", "2147483648", "4294967296", "1000000000000", "9223372036854775807",
    "-9223372036854775808", "1e-320", "1e-40", "1e19", "1e39", "1e308",
    "null", "true", "false", "\"\"", "\"\\u0000\"", "\"\\n\"", "\"../x\"", "[]", "{}", "[[]]", "[0, 1]",
};
/* clang-format on */

static bool is_of_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '.' || byte == '-';
}

static bool is_of_line(char byte)
{
    return byte != '\n';
}

static struct fuzz_span run_around(struct fuzz_span text, size_t at, bool (*is_of)(char))
{
    size_t begin = at;
    size_t end = at;
    while (begin > 0 && is_of(text.bytes[begin - 1]))
        begin--;
    while (end < text.size && is_of(text.bytes[end]))
        end++;
    return (struct fuzz_span){text.bytes + begin, end - begin};
}

static struct fuzz_span any_word(struct fuzz_span text, uint64_t *seed)
{
    size_t at = random_bits(seed) % text.size;
    while (at < text.size && !is_of_word(text.bytes[at]))
        at++;
    return run_around(text, at, is_of_word);
}

/* With its end. */
static struct fuzz_span any_line(struct fuzz_span text, uint64_t *seed)
{
    struct fuzz_span line = run_around(text, random_bits(seed) % text.size, is_of_line);
    line.size += line.bytes + line.size < text.bytes + text.size;
    return line;
}

/* What follows the last colon of a line, less any comma; or else a word. */
static struct fuzz_span any_value(struct fuzz_span text, uint64_t *seed)
{
    struct fuzz_span line = run_around(text, random_bits(seed) % text.size, is_of_line);
    const char *colon = memrchr(line.bytes, ':', line.size);
    const char *end = line.bytes + line.size;
    if (!colon || colon + 2 >= end || random_bits(seed) % 2)
        return any_word(text, seed);
    return (struct fuzz_span){colon + 2, end - colon - 2 - (end[-1] == ',')};
}

size_t fuzz_mutate_text(char *text, size_t size, size_t room, uint64_t *seed)
{
    if (size == 0)
        return 0;
    struct fuzz_span whole = {text, size};
    const char *edge = PICK(seed, edge_values);
    struct fuzz_span line = any_line(whole, seed);
    const struct {
        struct fuzz_span old, new;
    } edits[] =
        {
            {any_value(whole, seed), {edge, strlen(edge)}},
            {any_value(whole, seed), {edge, strlen(edge)}},
            {any_value(whole, seed), any_value(whole, seed)},
            {any_word(whole, seed), any_word(whole, seed)},
            {line, {"", 0}},
            {{line.bytes, 0}, any_line(whole, seed)},
        },
      *edit = &PICK(seed, edits);
    if (size - edit->old.size + edit->new.size > room)
        return size;
    char *copy = fuzz_string(edit->new);
    size_t at = edit->old.bytes - text;
    memmove(text + at + edit->new.size, text + at + edit->old.size, size - at - edit->old.size);
    memcpy(text + at, copy, edit->new.size);
    free(copy);
    return size - edit->old.size + edit->new.size;
}

void fuzz_mutate_field(char *bytes, size_t size, uint64_t *seed)
{
    size_t width = (size_t)1 << random_bits(seed) % 4;
    if (size < width)
        return;
    uint64_t power = (uint64_t)1 << random_bits(seed) % (8 * width);
    const uint64_t edges[] = {0, random_bits(seed) % 16, power, power - 1, -power, size};
    memcpy(bytes + random_bits(seed) % (size / width) * width, &PICK(seed, edges), width);
}
