/* The raw-byte and character tokenizers. */
#include "tokenizer.h"

#include "abi.h"

#include <stdlib.h>
#include <string.h>

enum {
    LATIN1_FIRST_VISIBLE = 0xa1,
    LATIN1_SOFT_HYPHEN = 0xad,
    UTF8_TWO_BYTE_LEAD = 0xc0,
    UTF8_CONTINUATION = 0x80,
    UTF8_CONTINUATION_VALUES = 64
};

static bool is_visible(int byte)
{
    return (byte > ' ' && byte <= '~') ||
           (byte >= LATIN1_FIRST_VISIBLE && byte != LATIN1_SOFT_HYPHEN);
}

/* A visible byte is its own code point, and the others take those from U+0100 in turn. */
static int code_point_of(int byte)
{
    if (is_visible(byte))
        return byte;
    int code_point = LM_BYTE_VALUES;
    for (int earlier = 0; earlier < byte; earlier++)
        code_point += !is_visible(earlier);
    return code_point;
}

static void spell_byte(char spelling[LM_SPELLING_BYTES], int byte)
{
    int code_point = code_point_of(byte);
    memset(spelling, 0, LM_SPELLING_BYTES);
    if (code_point < UTF8_CONTINUATION) {
        spelling[0] = (char)code_point;
    } else {
        spelling[0] = (char)(UTF8_TWO_BYTE_LEAD + code_point / UTF8_CONTINUATION_VALUES);
        spelling[1] = (char)(UTF8_CONTINUATION + code_point % UTF8_CONTINUATION_VALUES);
    }
}

void lm_token_spelling(char spelling[LM_SPELLING_BYTES], const sm86t_lm_tokenizer *tokenizer,
                       int32_t id)
{
    if (id == tokenizer->end_of_text)
        memcpy(spelling, LM_END_OF_TEXT, sizeof LM_END_OF_TEXT);
    else
        spell_byte(spelling, (unsigned char)tokenizer->byte_of[id]);
}

int lm_byte_spelled(const char *spelling, size_t bytes)
{
    for (int byte = 0; byte < LM_BYTE_VALUES; byte++) {
        char candidate[LM_SPELLING_BYTES];
        spell_byte(candidate, byte);
        if (strlen(candidate) == bytes && memcmp(candidate, spelling, bytes) == 0)
            return byte;
    }
    return LM_NO_TOKEN;
}

static sm86t_status create(sm86t_lm_tokenizer **out, const bool present[LM_BYTE_VALUES],
                           bool has_end)
{
    LM_REQUIRE(out, "out is NULL");
    sm86t_lm_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer)
        return lm_out_of_memory();
    for (int byte = 0; byte < LM_BYTE_VALUES; byte++) {
        tokenizer->id_of[byte] = present[byte] ? tokenizer->size : LM_NO_TOKEN;
        if (present[byte])
            tokenizer->byte_of[tokenizer->size++] = (char)byte;
    }
    tokenizer->end_of_text = has_end ? tokenizer->size++ : LM_NO_TOKEN;
    *out = tokenizer;
    return SM86T_OK;
}

sm86t_status sm86t_lm_tokenizer_of_bytes(sm86t_lm_tokenizer **out)
{
    bool present[LM_BYTE_VALUES];
    memset(present, true, sizeof present);
    return create(out, present, false);
}

sm86t_status sm86t_lm_tokenizer_of_characters(sm86t_lm_tokenizer **out, const char *text,
                                              uint64_t bytes)
{
    LM_REQUIRE(text && bytes, "a vocabulary of characters needs a text that is not empty");
    bool present[LM_BYTE_VALUES] = {false};
    for (uint64_t at = 0; at < bytes; at++)
        present[(unsigned char)text[at]] = true;
    return create(out, present, true);
}

void sm86t_lm_tokenizer_free(sm86t_lm_tokenizer *tokenizer)
{
    free(tokenizer);
}

int64_t sm86t_lm_tokenizer_size(const sm86t_lm_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->size : 0;
}

sm86t_status sm86t_lm_encode(const sm86t_lm_tokenizer *tokenizer, const char *text, uint64_t bytes,
                             int32_t *ids, uint64_t capacity, uint64_t *count)
{
    LM_REQUIRE(tokenizer && count, "the tokenizer or the count is NULL");
    LM_REQUIRE(!bytes || (text && ids), "the text or the array of ids is NULL");
    LM_REQUIRE(bytes <= capacity, "the text has %llu tokens, but there is room for %llu",
               (unsigned long long)bytes, (unsigned long long)capacity);
    const unsigned char *values = (const unsigned char *)text;
    for (uint64_t at = 0; at < bytes; at++)
        LM_REQUIRE(tokenizer->id_of[values[at]] != LM_NO_TOKEN,
                   "byte 0x%02x, at offset %llu of the text, has no token", values[at],
                   (unsigned long long)at);
    for (uint64_t at = 0; at < bytes; at++)
        ids[at] = tokenizer->id_of[values[at]];
    *count = bytes;
    return SM86T_OK;
}

sm86t_status sm86t_lm_token_text(const sm86t_lm_tokenizer *tokenizer, int32_t id, const char **text,
                                 uint64_t *bytes)
{
    LM_REQUIRE(tokenizer && text && bytes, "the tokenizer or an output is NULL");
    LM_REQUIRE(id >= 0 && id < tokenizer->size, "token %d is not among the tokenizer's %d", id,
               tokenizer->size);
    bool is_end = id == tokenizer->end_of_text;
    *text = is_end ? LM_END_OF_TEXT : &tokenizer->byte_of[id];
    *bytes = is_end ? strlen(LM_END_OF_TEXT) : 1;
    return SM86T_OK;
}
