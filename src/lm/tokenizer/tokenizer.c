/* A tokenizer's tables, and the tokenizers of raw bytes and of characters. */
#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>

sm86t_status lm_tokenizer_create(sm86t_lm_tokenizer **out, int32_t size)
{
    sm86t_lm_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    struct lm_token *tokens = calloc(size, sizeof *tokens);
    if (!tokenizer || !tokens) {
        free(tokenizer);
        free(tokens);
        return lm_out_of_memory();
    }
    tokenizer->size = size;
    tokenizer->tokens = tokens;
    tokenizer->start = LM_NO_TOKEN;
    tokenizer->begin_of_text = LM_NO_TOKEN;
    tokenizer->end_of_text = LM_NO_TOKEN;
    for (int byte = 0; byte < LM_BYTE_VALUES; byte++)
        tokenizer->id_of[byte] = LM_NO_TOKEN;
    *out = tokenizer;
    return SM86T_OK;
}

void sm86t_lm_tokenizer_free(sm86t_lm_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    lm_chat_free(&tokenizer->chat);
    lm_split_rules_free(&tokenizer->rules);
    for (size_t pass = 0; pass < COUNT_OF(tokenizer->added); pass++)
        lm_bytes_free(&tokenizer->added[pass].ids);
    free(tokenizer->word_index.slots);
    free(tokenizer->merge_index.slots);
    free(tokenizer->merges);
    lm_bytes_free(&tokenizer->texts);
    free(tokenizer->tokens);
    free(tokenizer);
}

sm86t_status lm_tokenizer_set(sm86t_lm_tokenizer *tokenizer, int32_t id, enum lm_token_kind kind,
                              const char *text, size_t size)
{
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, tokenizer->texts.size + size < UINT32_MAX,
              "its tokens take more than 4 GiB");
    tokenizer->tokens[id] = (struct lm_token){tokenizer->texts.size, size, kind};
    lm_bytes_append(&tokenizer->texts, text, size);
    lm_bytes_append(&tokenizer->texts, "", 1);
    if (kind == LM_TOKEN_NORMAL && size == 1)
        tokenizer->id_of[(uint8_t)text[0]] = id;
    return lm_bytes_status(&tokenizer->texts);
}

sm86t_status lm_tokenizer_find_whole(sm86t_lm_tokenizer *tokenizer, int32_t id,
                                     bool after_normalizing)
{
    struct lm_added *added = &tokenizer->added[after_normalizing];
    added->starts_with[(uint8_t)*lm_token_bytes(tokenizer, id)] = true;
    lm_bytes_append(&added->ids, &id, sizeof id);
    return lm_bytes_status(&added->ids);
}

void lm_tokenizer_add_stop(sm86t_lm_tokenizer *tokenizer, int32_t id)
{
    bool is_new = id != LM_NO_TOKEN && tokenizer->stop_count < LM_MOST_STOPS;
    for (uint32_t at = 0; at < tokenizer->stop_count; at++)
        is_new &= tokenizer->stops[at] != id;
    if (is_new)
        tokenizer->stops[tokenizer->stop_count++] = id;
    if (tokenizer->end_of_text == LM_NO_TOKEN)
        tokenizer->end_of_text = id;
}

int32_t lm_token_named(const sm86t_lm_tokenizer *tokenizer, const char *text)
{
    int32_t found = LM_NO_TOKEN;
    size_t size = strlen(text);
    for (int32_t id = 0; id < tokenizer->size; id++) {
        const struct lm_token *token = &tokenizer->tokens[id];
        if (token->size == size && memcmp(lm_token_bytes(tokenizer, id), text, size) == 0 &&
            (found == LM_NO_TOKEN || token->kind != LM_TOKEN_NORMAL))
            found = id;
    }
    return size ? found : LM_NO_TOKEN;
}

static sm86t_status set_bytes(sm86t_lm_tokenizer *tokenizer, const bool present[LM_BYTE_VALUES])
{
    int32_t id = 0;
    for (int byte = 0; byte < LM_BYTE_VALUES; byte++) {
        if (present[byte])
            LM_TRY(lm_tokenizer_set(tokenizer, id++, LM_TOKEN_NORMAL, &(char){(char)byte}, 1));
    }
    if (id < tokenizer->size) {
        LM_TRY(lm_tokenizer_set(tokenizer, id, LM_TOKEN_SPECIAL, LM_END_OF_TEXT,
                                strlen(LM_END_OF_TEXT)));
        LM_TRY(lm_tokenizer_find_whole(tokenizer, id, false));
        lm_tokenizer_add_stop(tokenizer, id);
    }
    return lm_tokenizer_index(tokenizer, false);
}

static sm86t_status create(sm86t_lm_tokenizer **out, const bool present[LM_BYTE_VALUES],
                           bool has_end)
{
    int32_t size = has_end;
    for (int byte = 0; byte < LM_BYTE_VALUES; byte++)
        size += present[byte];
    sm86t_lm_tokenizer *tokenizer;
    LM_TRY(lm_tokenizer_create(&tokenizer, size));
    sm86t_status status = set_bytes(tokenizer, present);
    if (status == SM86T_OK)
        *out = tokenizer;
    else
        sm86t_lm_tokenizer_free(tokenizer);
    return status;
}

sm86t_status sm86t_lm_tokenizer_of_bytes(sm86t_lm_tokenizer **out)
{
    LM_REQUIRE(out, "out is NULL");
    *out = NULL;
    bool present[LM_BYTE_VALUES];
    memset(present, true, sizeof present);
    return create(out, present, false);
}

sm86t_status sm86t_lm_tokenizer_of_characters(sm86t_lm_tokenizer **out, const char *text,
                                              uint64_t bytes)
{
    LM_REQUIRE(out, "out is NULL");
    *out = NULL;
    LM_REQUIRE(text && bytes, "a vocabulary of characters needs a text that is not empty");
    bool present[LM_BYTE_VALUES] = {false};
    for (uint64_t at = 0; at < bytes; at++)
        present[(unsigned char)text[at]] = true;
    return create(out, present, true);
}

int64_t sm86t_lm_tokenizer_size(const sm86t_lm_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->size : 0;
}

int32_t sm86t_lm_tokenizer_start(const sm86t_lm_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->start : LM_NO_TOKEN;
}

int32_t sm86t_lm_tokenizer_stop(const sm86t_lm_tokenizer *tokenizer, uint32_t index)
{
    return tokenizer && index < tokenizer->stop_count ? tokenizer->stops[index] : LM_NO_TOKEN;
}

sm86t_status sm86t_lm_tokenizer_decode(const sm86t_lm_tokenizer *tokenizer, int32_t id,
                                       const char **text, uint64_t *bytes)
{
    LM_REQUIRE(tokenizer && text && bytes, "the tokenizer or an output is NULL");
    LM_REQUIRE(id >= 0 && id < tokenizer->size, "token %d is not among the tokenizer's %d", id,
               tokenizer->size);
    *text = lm_token_bytes(tokenizer, id);
    *bytes = tokenizer->tokens[id].size;
    return SM86T_OK;
}
