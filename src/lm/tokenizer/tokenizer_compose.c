/* Unicode's NFC. utf8proc_map would do, but it orders a run of marks in quadratic time. */
#include "tokenizer.h"

#include <stdlib.h>
#include <utf8proc.h>

enum {
    MOST_PARTS = 4, /* of a character's canonical decomposition */
    CODE_POINT_BITS = 21,
    CLASS_SHIFT = 56
};

static const utf8proc_option_t OPTIONS = UTF8PROC_STABLE | UTF8PROC_COMPOSE;

static uint64_t class_of(utf8proc_int32_t code_point)
{
    return utf8proc_get_property(code_point)->combining_class;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* By class, and then as they came. */
static sm86t_status order_marks(utf8proc_int32_t *marks, size_t count)
{
    uint64_t *keys = malloc(count * sizeof *keys);
    if (!keys)
        return lm_out_of_memory();
    for (size_t at = 0; at < count; at++)
        keys[at] = class_of(marks[at]) << CLASS_SHIFT | at << CODE_POINT_BITS | (uint64_t)marks[at];
    qsort(keys, count, sizeof *keys, ascending);
    for (size_t at = 0; at < count; at++)
        marks[at] = (utf8proc_int32_t)(keys[at] & ((1U << CODE_POINT_BITS) - 1));
    free(keys);
    return SM86T_OK;
}

/* Appends code points, each a utf8proc_int32_t. */
static sm86t_status decompose(struct lm_bytes *out, const char *text, size_t size)
{
    for (size_t at = 0; at < size;) {
        utf8proc_int32_t whole;
        utf8proc_int32_t parts[MOST_PARTS];
        at += utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size - at), &whole);
        utf8proc_ssize_t count = utf8proc_decompose_char(whole, parts, MOST_PARTS, OPTIONS, NULL);
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, count > 0 && count <= MOST_PARTS,
                  "the character U+%04X cannot be normalized", whole);
        lm_bytes_append(out, parts, count * sizeof *parts);
    }
    return lm_bytes_status(out);
}

sm86t_status lm_compose(struct lm_bytes *out, const char *text, size_t size)
{
    LM_TRY(decompose(out, text, size));
    utf8proc_int32_t *code_points = (utf8proc_int32_t *)out->data;
    size_t count = out->size / sizeof *code_points;
    for (size_t first = 0, end; first < count; first = end + 1) {
        for (end = first; end < count && class_of(code_points[end]);)
            end++;
        if (end - first > 1)
            LM_TRY(order_marks(code_points + first, end - first));
    }
    out->size = utf8proc_reencode(code_points, (utf8proc_ssize_t)count, OPTIONS); /* in place */
    return SM86T_OK;
}
