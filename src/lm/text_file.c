#include "text_file.h"

#include "file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <utf8proc.h>

enum {
    BLOCK_BYTES = 1 << 16,
    MOST_CHARACTER_BYTES = 4,
    FIRST_NON_ASCII = 0x80
};

/* UTF-32LE comes before UTF-16LE, whose mark starts its own. A NULL encoding is UTF-8. */
static const struct {
    const char *bytes;
    size_t size;
    const char *encoding;
} marks[] = {
    {LM_BYTE_ORDER_MARK, 3, NULL}, {"\xff\xfe\0\0", 4, "UTF-32LE"}, {"\0\0\xfe\xff", 4, "UTF-32BE"},
    {"\xff\xfe", 2, "UTF-16LE"},   {"\xfe\xff", 2, "UTF-16BE"},
};

/* How files start that hold text, but are none. No text starts so. */
static const struct {
    const char *start;
    const char *name;
} containers[] = {
    {"\x1f\x8b", "gzip"},  {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd\x37zXZ", "xz"},
    {"PK\x03\x04", "zip"}, {"PAR1\x15", "Parquet"},      {"\xff\xff\xff\xff", "Arrow"},
};

size_t lm_utf8_prefix(const char *text, size_t size)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t at = 0;
    while (at < size) {
        utf8proc_int32_t code_point;
        utf8proc_ssize_t length =
            bytes[at] < FIRST_NON_ASCII
                ? 1
                : utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(size - at), &code_point);
        if (length < 0)
            break;
        at += length;
    }
    return at;
}

static sm86t_status cannot_read(const struct lm_text_file *file)
{
    return lm_cannot("read", file->path, errno);
}

static sm86t_status read_block(struct lm_text_file *file)
{
    char *place = lm_bytes_room(&file->raw, BLOCK_BYTES);
    if (!place)
        return lm_out_of_memory();
    file->raw.size += fread(place, 1, BLOCK_BYTES, file->stream);
    return ferror(file->stream) ? cannot_read(file) : SM86T_OK;
}

static bool starts_with(const struct lm_text_file *file, const char *bytes, size_t size)
{
    return file->raw.size >= size && memcmp(file->raw.data, bytes, size) == 0;
}

sm86t_status lm_text_open(struct lm_text_file *file, const char *path)
{
    *file = (struct lm_text_file){path};
    LM_REQUIRE(path && *path, "the path is empty");
    file->stream = fopen(path, "rbe");
    if (!file->stream)
        return cannot_read(file);
    LM_TRY(read_block(file));
    for (size_t at = 0; at < COUNT_OF(containers); at++)
        LM_DEMAND(
            SM86T_ERROR_UNSUPPORTED,
            !starts_with(file, containers[at].start, strlen(containers[at].start)),
            "%s:1: this is %s, which is not supported: save what it holds as text or JSON Lines",
            path, containers[at].name);
    for (size_t at = 0; at < COUNT_OF(marks); at++) {
        if (starts_with(file, marks[at].bytes, marks[at].size)) {
            lm_bytes_drop(&file->raw, marks[at].size);
            file->encoding = marks[at].encoding;
            break;
        }
    }
    if (!file->encoding)
        return SM86T_OK;
    file->converter = iconv_open("UTF-8", file->encoding);
    file->has_converter = (intptr_t)file->converter != -1;
    return file->has_converter ? SM86T_OK : cannot_read(file);
}

void lm_text_close(struct lm_text_file *file)
{
    if (file->has_converter)
        iconv_close(file->converter);
    if (file->stream)
        fclose(file->stream);
    lm_bytes_free(&file->raw);
    lm_bytes_free(&file->text);
    *file = (struct lm_text_file){0};
}

/* Moves the valid start of `raw` to `place`, which has `room` bytes, and gives its size there. */
static size_t decode(struct lm_text_file *file, char *place, size_t room)
{
    char *from = file->raw.data;
    size_t left = file->raw.size;
    char *to = place;
    if (file->has_converter) {
        iconv(file->converter, &from, &left, &to, &room);
    } else {
        size_t valid = lm_utf8_prefix(from, left);
        to = mempcpy(to, from, valid);
        left -= valid;
    }
    lm_bytes_drop(&file->raw, file->raw.size - left);
    return to - place;
}

/* Adds to the text the `size` decoded bytes that lie just beyond it. */
static sm86t_status keep(struct lm_text_file *file, size_t size)
{
    char *to = file->text.data + file->text.size;
    for (const char *from = to, *end = to + size; from < end; from++) {
        char byte = *from;
        LM_DEMAND(SM86T_ERROR_FORMAT, byte != '\0',
                  "%s:%lld: there is a NUL, so this is not text, or is UTF-16 with no byte order "
                  "mark: save it as UTF-8",
                  file->path, file->lines + 1);
        if (byte != '\n' || !file->after_return) {
            *to = byte == '\r' ? '\n' : byte;
            file->lines += *to++ == '\n';
        }
        file->after_return = byte == '\r';
    }
    *to = '\0';
    file->text.size = to - file->text.data;
    return SM86T_OK;
}

sm86t_status lm_text_more(struct lm_text_file *file)
{
    if (file->at_end)
        return SM86T_OK;
    LM_TRY(read_block(file));
    file->at_end = feof(file->stream);
    size_t room = 2 * file->raw.size;
    char *place = lm_bytes_room(&file->text, room);
    if (!place)
        return lm_out_of_memory();
    LM_TRY(keep(file, decode(file, place, room)));
    bool may_go_on = !file->at_end && file->raw.size < MOST_CHARACTER_BYTES;
    LM_DEMAND(SM86T_ERROR_FORMAT, file->raw.size == 0 || may_go_on,
              "%s:%lld: the byte 0x%02x is not valid %s: save the file as UTF-8", file->path,
              file->lines + 1, (uint8_t)file->raw.data[0],
              file->encoding ? file->encoding : "UTF-8");
    return SM86T_OK;
}

/* A plain file that is too large is refused unread. A pipe shows its size only as it is read. */
static sm86t_status read_to_end(struct lm_text_file *file, size_t most_bytes)
{
    struct stat facts;
    if (fstat(fileno(file->stream), &facts) != 0)
        return cannot_read(file);
    LM_TRY(lm_check_size(file->path, facts.st_size, most_bytes));
    while (!file->at_end) {
        LM_TRY(lm_text_more(file));
        LM_TRY(lm_check_size(file->path, file->text.size, most_bytes));
    }
    return SM86T_OK;
}

sm86t_status lm_text_read(const char *path, size_t most_bytes, char **text, size_t *size)
{
    struct lm_text_file file;
    sm86t_status status = lm_text_open(&file, path);
    if (status == SM86T_OK)
        status = read_to_end(&file, most_bytes);
    if (status == SM86T_OK) {
        *text = file.text.data;
        *size = file.text.size;
        file.text.data = NULL;
    }
    lm_text_close(&file);
    return status;
}
