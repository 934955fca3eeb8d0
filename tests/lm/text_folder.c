#include "lm/text_folder.h"

#include "lm/subject.h"
#include "support/test.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

json_t *text_document(void)
{
    static const char *const special[] = {"<|endoftext|>",       "<|im_start|>",      "<|im_end|>",
                                          "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"};
    json_t *vocabulary = json_object();
    for (int byte = 0, hidden = 256; byte < 256; byte++) {
        bool is_visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        int code = is_visible ? byte : hidden++;
        const char wide[] = {(char)(0xc0 | code >> 6), (char)(0x80 | (code & 63)), 0};
        json_object_set_new(vocabulary, code < 128 ? (char[]){(char)code, 0} : wide,
                            json_integer(byte));
    }
    json_t *added = json_array();
    for (int id = END_OF_TEXT; id < FIRST_MERGED; id++)
        json_array_append_new(added, json_pack("{si ss sb}", "id", id, "content",
                                               special[id - END_OF_TEXT], "special", true));
    return json_pack("{so s{ss} s{ss so s[]}}", "added_tokens", added, "pre_tokenizer", "type",
                     "ByteLevel", "model", "type", "BPE", "vocab", vocabulary, "merges");
}

int32_t text_add_merge(json_t *document, const char *left, const char *right)
{
    json_t *model = json_object_get(document, "model");
    json_t *vocabulary = json_object_get(model, "vocab");
    json_t *merges = json_object_get(model, "merges");
    char joined[256];
    snprintf(joined, sizeof joined, "%s%s", left, right);
    if (!json_object_get(vocabulary, joined))
        json_object_set_new(vocabulary, joined,
                            json_integer(FIRST_MERGED - 256 + json_object_size(vocabulary)));
    /* Files have either spelling. */
    json_array_append_new(merges, json_array_size(merges) % 2 ? json_pack("[ss]", left, right)
                                                              : json_sprintf("%s %s", left, right));
    return (int32_t)json_integer_value(json_object_get(vocabulary, joined));
}

const char *text_file(const char *name, const char *contents)
{
    const char *path = subject_path(name);
    unlink(path); /* overwriting would wait for the disk */
    if (contents)
        write_whole_file(path, contents, strlen(contents));
    return path;
}

sm86t_status text_tokenizer(sm86t_lm_tokenizer **out, json_t *document, const char *template)
{
    assert_int_equal(json_dump_file(document, text_file("tokenizer.json", NULL), 0), 0);
    json_decref(document);
    text_file("chat_template.jinja", template);
    return sm86t_lm_tokenizer_load(out, scratch_folder());
}

const char *text_decoded(const sm86t_lm_tokenizer *tokenizer, const int32_t *ids, size_t count)
{
    static char text[1 << 12];
    size_t size = 0;
    for (size_t at = 0; at < count; at++) {
        const char *piece;
        uint64_t bytes;
        assert_ok(sm86t_lm_tokenizer_decode(tokenizer, ids[at], &piece, &bytes));
        assert_true(size + bytes < sizeof text);
        memcpy(text + size, piece, bytes);
        size += bytes;
    }
    text[size] = '\0';
    return text;
}
