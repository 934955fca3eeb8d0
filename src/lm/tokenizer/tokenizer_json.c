/* Reads tokenizer.json. Whatever would change the ids, and is not built, is refused by name. Its
 * truncation and padding belong to whoever makes the batches, and its decoder must be ByteLevel. */
#include "json.h"
#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_UNUSED_IDS = 1 << 16 /* each takes memory and time, and none of the file */
};

static bool has_type(const json_t *object, const char *type)
{
    return lm_json_is_named(json_object_get(object, "type"), type);
}

static sm86t_status unsupported(const char *part, const json_t *object, const char *key)
{
    return lm_fail(SM86T_ERROR_UNSUPPORTED, "the %s's %s is %s, which is not supported", part, key,
                   lm_json_quote(json_object_get(object, key)).text);
}

/* Each of the keys, which end in NULL, must be absent, null, false, 0 or "". */
static sm86t_status require_unset(const char *part, const json_t *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const json_t *value = lm_json_given(object, *keys);
        bool is_zero = json_is_number(value) && json_number_value(value) == 0;
        if (value && !json_is_false(value) && !is_zero && !lm_json_is_named(value, ""))
            return unsupported(part, object, *keys);
    }
    return SM86T_OK;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct reader {
    sm86t_lm_tokenizer *tokenizer;
    const json_t *vocabulary;
    struct lm_bytes scratch;
    bool is_byte_level;
};

/* The steps of the pipeline. */

typedef sm86t_status step_reader(struct reader *r, const json_t *step);

/* A part is null, one step, or a Sequence that lists its steps under `list`. */
static sm86t_status read_steps(struct reader *r, const json_t *part, const char *list,
                               step_reader *read)
{
    if (!part || json_is_null(part))
        return SM86T_OK;
    if (!has_type(part, "Sequence"))
        return read(r, part);
    const json_t *steps = json_object_get(part, list);
    LM_DEMAND(SM86T_ERROR_FORMAT, json_is_array(steps), "a Sequence has no list of %s", list);
    for (size_t at = 0; at < json_array_size(steps); at++)
        LM_TRY(read_steps(r, json_array_get(steps, at), list, read));
    return SM86T_OK;
}

static sm86t_status read_normalizer(struct reader *r, const json_t *step)
{
    r->tokenizer->composes = true;
    return has_type(step, "NFC") ? SM86T_OK : unsupported("normalizer", step, "type");
}

static sm86t_status read_split(struct reader *r, const json_t *step)
{
    const char *pattern = lm_json_name(json_object_get(json_object_get(step, "pattern"), "Regex"));
    if (!pattern)
        return unsupported("pre_tokenizer", step, "pattern");
    if (!lm_json_is_named(json_object_get(step, "behavior"), "Isolated"))
        return unsupported("pre_tokenizer", step, "behavior");
    LM_TRY(require_unset("pre_tokenizer", step, KEYS("invert")));
    return lm_split_rules_add(&r->tokenizer->rules, pattern);
}

static sm86t_status read_pre_tokenizer(struct reader *r, const json_t *step)
{
    struct lm_split_rules *rules = &r->tokenizer->rules;
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !r->is_byte_level,
              "a pre_tokenizer after ByteLevel is not supported");
    if (has_type(step, "Split"))
        return read_split(r, step);
    if (has_type(step, "Digits")) {
        bool one_by_one = json_is_true(json_object_get(step, "individual_digits"));
        return lm_split_rules_add(rules, one_by_one ? LM_PATTERN_DIGIT : LM_PATTERN_DIGIT "+");
    }
    if (!has_type(step, "ByteLevel"))
        return unsupported("pre_tokenizer", step, "type");
    LM_TRY(require_unset("pre_tokenizer", step, KEYS("add_prefix_space")));
    r->is_byte_level = true;
    bool splits = !json_is_false(json_object_get(step, "use_regex"));
    return splits ? lm_split_rules_add(rules, LM_PATTERN_GPT2) : SM86T_OK;
}

/* A template may put one token before the text, and nothing after it. */
static sm86t_status read_post_processor(struct reader *r, const json_t *step)
{
    if (has_type(step, "ByteLevel"))
        return SM86T_OK;
    if (!has_type(step, "TemplateProcessing"))
        return unsupported("post_processor", step, "type");
    json_t *single = json_object_get(step, "single");
    size_t parts = json_array_size(single);
    bool ends_with_text =
        json_is_object(json_object_get(json_array_get(single, parts - 1), "Sequence"));
    if (ends_with_text && parts == 1)
        return SM86T_OK;
    const json_t *first = json_object_get(json_array_get(single, 0), "SpecialToken");
    const json_t *token = json_object_get(json_object_get(step, "special_tokens"),
                                          json_string_value(json_object_get(first, "id")));
    json_int_t id;
    if (!ends_with_text || parts != 2 ||
        json_unpack(json_object_get(token, "ids"), "[I!]", &id) != 0 || id < 0 ||
        id >= r->tokenizer->size || r->tokenizer->start != LM_NO_TOKEN)
        return unsupported("post_processor", step, "single");
    r->tokenizer->start = (int32_t)id;
    return SM86T_OK;
}

static sm86t_status read_decoder(struct reader *r, const json_t *step)
{
    (void)r;
    return has_type(step, "ByteLevel") ? SM86T_OK : unsupported("decoder", step, "type");
}

/* The tokens. */

static sm86t_status note_id(const json_t *id, int32_t *size)
{
    json_int_t value = json_is_integer(id) ? json_integer_value(id) : -1;
    LM_DEMAND(SM86T_ERROR_FORMAT, value >= 0 && value < LM_MOST_TOKENS,
              "a token's id is %s, but must be from 0 to %d", lm_json_quote(id).text,
              LM_MOST_TOKENS - 1);
    if (value >= *size)
        *size = (int32_t)value + 1;
    return SM86T_OK;
}

static sm86t_status count_tokens(json_t *vocabulary, const json_t *added, int32_t *size)
{
    *size = 0;
    for (void *at = json_object_iter(vocabulary); at; at = json_object_iter_next(vocabulary, at))
        LM_TRY(note_id(json_object_iter_value(at), size));
    LM_DEMAND(SM86T_ERROR_FORMAT, *size > 0, "the model has no vocab");
    for (size_t at = 0; at < json_array_size(added); at++)
        LM_TRY(note_id(json_object_get(json_array_get(added, at), "id"), size));
    size_t listed = json_object_size(vocabulary) + json_array_size(added);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, (size_t)*size <= listed + MOST_UNUSED_IDS,
              "its ids go up to %d, which leaves more unused than the limit of %d", *size - 1,
              MOST_UNUSED_IDS);
    return SM86T_OK;
}

static int32_t id_spelled(const struct reader *r, const char *spelling, size_t size)
{
    const json_t *id = json_object_getn(r->vocabulary, spelling, size);
    return id ? (int32_t)json_integer_value(id) : LM_NO_TOKEN;
}

static sm86t_status read_added_token(struct reader *r, const json_t *token)
{
    const json_t *content = json_object_get(token, "content");
    const char *text = json_string_value(content);
    size_t size = json_string_length(content);
    int32_t id = (int32_t)json_integer_value(json_object_get(token, "id"));
    LM_DEMAND(SM86T_ERROR_FORMAT, size > 0, "the added token %d has no content", id);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, size <= LM_MOST_ADDED_BYTES,
              "the added token %d is longer than the limit of %d bytes", id, LM_MOST_ADDED_BYTES);
    LM_TRY(require_unset("added token", token, KEYS("lstrip", "rstrip", "single_word")));
    int32_t listed = id_spelled(r, text, size);
    LM_DEMAND(SM86T_ERROR_FORMAT,
              (listed == id || listed == LM_NO_TOKEN) && !r->tokenizer->tokens[id].kind,
              "the added token %s, with id %d, clashes with another", text, id);
    bool is_special = json_is_true(json_object_get(token, "special"));
    LM_TRY(lm_tokenizer_set(r->tokenizer, id, is_special ? LM_TOKEN_SPECIAL : LM_TOKEN_ADDED, text,
                            size));
    if (size == 1 && listed == id)
        r->tokenizer->id_of[(uint8_t)*text] = id;
    return lm_tokenizer_find_whole(r->tokenizer, id,
                                   json_is_true(json_object_get(token, "normalized")));
}

static sm86t_status read_token(struct reader *r, const char *spelling, int32_t id)
{
    const struct lm_token *token = &r->tokenizer->tokens[id];
    if (token->kind != LM_TOKEN_UNUSED) {
        LM_DEMAND(SM86T_ERROR_FORMAT,
                  token->kind != LM_TOKEN_NORMAL &&
                      strcmp(lm_token_bytes(r->tokenizer, id), spelling) == 0,
                  "two tokens have the id %d", id);
        return SM86T_OK;
    }
    r->scratch.size = 0;
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED,
              *spelling && lm_unspell(&r->scratch, spelling, strlen(spelling)),
              "the token \"%s\" is not in the alphabet of byte-level BPE", spelling);
    LM_TRY(lm_bytes_status(&r->scratch));
    return lm_tokenizer_set(r->tokenizer, id, LM_TOKEN_NORMAL, r->scratch.data, r->scratch.size);
}

/* A merge is ["a", "b"], or "a b". */
static sm86t_status read_merge(struct reader *r, json_t *entry, struct lm_merge *merge)
{
    const char *left = json_string_value(entry);
    const char *right = left ? strchr(left, ' ') : NULL;
    size_t left_size = right ? (size_t)(right++ - left) : 0;
    LM_DEMAND(SM86T_ERROR_FORMAT,
              right || json_unpack(entry, "[s%s!]", &left, &left_size, &right) == 0,
              "the merge %s is not a pair", lm_json_quote(entry).text);
    r->scratch.size = 0;
    lm_bytes_append(&r->scratch, left, left_size);
    lm_bytes_append_text(&r->scratch, right);
    LM_TRY(lm_bytes_status(&r->scratch));
    *merge = (struct lm_merge){id_spelled(r, left, left_size), id_spelled(r, right, strlen(right)),
                               id_spelled(r, r->scratch.data, r->scratch.size)};
    LM_DEMAND(SM86T_ERROR_FORMAT, merge->left >= 0 && merge->right >= 0 && merge->joined >= 0,
              "the merge %s needs a token that is not in the vocab", lm_json_quote(entry).text);
    return SM86T_OK;
}

static sm86t_status read_merges(struct reader *r, const json_t *merges)
{
    sm86t_lm_tokenizer *tokenizer = r->tokenizer;
    LM_DEMAND(SM86T_ERROR_FORMAT, json_is_array(merges), "the model has no list of merges");
    tokenizer->merge_count = json_array_size(merges);
    tokenizer->merges = calloc(tokenizer->merge_count + 1, sizeof *tokenizer->merges);
    if (!tokenizer->merges)
        return lm_out_of_memory();
    for (size_t rank = 0; rank < tokenizer->merge_count; rank++)
        LM_TRY(read_merge(r, json_array_get(merges, rank), &tokenizer->merges[rank]));
    return SM86T_OK;
}

/* The unknown token would stand for a byte that has none. */
static sm86t_status check_unknown_token(const sm86t_lm_tokenizer *tokenizer, const json_t *model)
{
    for (int byte = 0; byte < LM_BYTE_VALUES; byte++) {
        if (tokenizer->id_of[byte] == LM_NO_TOKEN)
            return require_unset("model", model, KEYS("unk_token"));
    }
    return SM86T_OK;
}

static sm86t_status read_document(struct reader *r, const json_t *document)
{
    const json_t *model = json_object_get(document, "model");
    const json_t *added = json_object_get(document, "added_tokens");
    json_t *vocabulary = json_object_get(model, "vocab");
    if (lm_json_given(model, "type") && !has_type(model, "BPE"))
        return unsupported("model", model, "type");
    LM_TRY(require_unset(
        "model", model,
        KEYS("byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix")));
    int32_t size;
    LM_TRY(count_tokens(vocabulary, added, &size));
    LM_TRY(lm_tokenizer_create(&r->tokenizer, size));
    r->tokenizer->is_from_file = true;
    r->vocabulary = vocabulary;

    LM_TRY(read_steps(r, json_object_get(document, "normalizer"), "normalizers", read_normalizer));
    LM_TRY(read_steps(r, json_object_get(document, "pre_tokenizer"), "pretokenizers",
                      read_pre_tokenizer));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, r->is_byte_level,
              "it has no ByteLevel pre_tokenizer, and only byte-level BPE is supported");
    LM_TRY(read_steps(r, json_object_get(document, "post_processor"), "processors",
                      read_post_processor));
    LM_TRY(read_steps(r, json_object_get(document, "decoder"), "decoders", read_decoder));

    for (size_t at = 0; at < json_array_size(added); at++)
        LM_TRY(read_added_token(r, json_array_get(added, at)));
    for (void *at = json_object_iter(vocabulary); at; at = json_object_iter_next(vocabulary, at))
        LM_TRY(read_token(r, json_object_iter_key(at),
                          (int32_t)json_integer_value(json_object_iter_value(at))));
    LM_TRY(check_unknown_token(r->tokenizer, model));
    LM_TRY(read_merges(r, json_object_get(model, "merges")));
    return lm_tokenizer_index(r->tokenizer, json_is_true(json_object_get(model, "ignore_merges")));
}

sm86t_status lm_tokenizer_parse(sm86t_lm_tokenizer **out, const json_t *document)
{
    struct reader r = {0};
    sm86t_status status = read_document(&r, document);
    lm_bytes_free(&r.scratch);
    *out = r.tokenizer;
    return status;
}
