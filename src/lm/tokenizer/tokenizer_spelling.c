/* GPT-2's alphabet, and the tokenizer.json that we write in it. */
#include "json.h"
#include "tokenizer.h"

#include <utf8proc.h>

/* The bytes that are not visible in Latin-1. They take the code points from U+0100 in turn. */
static const struct {
    int first, count;
} hidden[] = {{0x00, 33}, {0x7f, 34}, {0xad, 1}};

static int code_point_of(int byte)
{
    int next = LM_BYTE_VALUES;
    for (size_t at = 0; at < COUNT_OF(hidden); next += hidden[at++].count) {
        if (byte >= hidden[at].first && byte < hidden[at].first + hidden[at].count)
            return next + byte - hidden[at].first;
    }
    return byte;
}

/* -1 if it is not in the alphabet. */
static int byte_of(int code_point)
{
    if (code_point < LM_BYTE_VALUES)
        return code_point_of(code_point) == code_point ? code_point : -1;
    int index = code_point - LM_BYTE_VALUES;
    for (size_t at = 0; at < COUNT_OF(hidden); index -= hidden[at++].count) {
        if (index < hidden[at].count)
            return hidden[at].first + index;
    }
    return -1;
}

void lm_spell(struct lm_bytes *out, const sm86t_lm_tokenizer *tokenizer, int32_t id)
{
    const char *text = lm_token_bytes(tokenizer, id);
    const struct lm_token *token = &tokenizer->tokens[id];
    if (token->kind != LM_TOKEN_NORMAL) {
        lm_bytes_append(out, text, token->size);
        return;
    }
    for (uint32_t at = 0; at < token->size; at++) {
        uint8_t character[4];
        lm_bytes_append(out, character,
                        utf8proc_encode_char(code_point_of((uint8_t)text[at]), character));
    }
}

bool lm_unspell(struct lm_bytes *out, const char *spelling, size_t size)
{
    for (size_t at = 0; at < size;) {
        utf8proc_int32_t code_point;
        utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)spelling + at, size - at, &code_point);
        int byte = length > 0 ? byte_of(code_point) : -1;
        if (byte < 0)
            return false;
        lm_bytes_append(out, &(char){(char)byte}, 1);
        at += length;
    }
    return true;
}

static json_t *byte_level_step(void)
{
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                     "trim_offsets", false, "use_regex", false);
}

json_t *lm_tokenizer_document(const sm86t_lm_tokenizer *tokenizer)
{
    json_t *vocabulary = json_object();
    for (int32_t id = 0; id < tokenizer->size; id++) {
        struct lm_bytes spelling = {0};
        lm_spell(&spelling, tokenizer, id);
        vocabulary = lm_json_with(vocabulary, spelling.out_of_memory ? NULL : spelling.data,
                                  json_integer(id));
        lm_bytes_free(&spelling);
    }
    json_t *model = json_pack("{ss s[]}", "type", "BPE", "merges");
    json_t *document =
        json_pack("{ss s[{si ss sb sb sb sb sb}]}", "version", "1.0", "added_tokens", "id",
                  tokenizer->end_of_text, "content", LM_END_OF_TEXT, "single_word", false, "lstrip",
                  false, "rstrip", false, "normalized", false, "special", true);
    document = lm_json_with(document, "pre_tokenizer", byte_level_step());
    document = lm_json_with(document, "decoder", byte_level_step());
    return lm_json_with(document, "model", lm_json_with(model, "vocab", vocabulary));
}
