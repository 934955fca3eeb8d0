/* An input is a folder's tokenizer files, and then a text to encode and decode. */
#include "fuzz/fuzz.h"
#include "lm/tokenizer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

static const char *const files[] = {LM_TOKENIZER_FILE, "tokenizer_config.json", "config.json",
                                    NULL};

#define MODEL                                                                                      \
    "\"added_tokens\": [\n{\"id\": 7, \"content\": \"<|im_start|>\", \"special\": true},\n"        \
    "{\"id\": 8, \"content\": \"<|im_end|>\", \"special\": true},\n"                               \
    "{\"id\": 10, \"content\": \"ba\", \"normalized\": true}\n],\n"                                \
    "\"model\": {\n\"type\": \"BPE\",\n\"ignore_merges\": true,\n\"unk_token\": null,\n"           \
    "\"vocab\": {\n\"a\": 0,\n\"b\": 1,\n\"\\u0120\": 2,\n\"ab\": 3,\n\"\\u0120ab\": 4,\n"         \
    "\"aa\": 5,\n\"1\": 6\n},\n\"merges\": [\n\"a b\",\n[\"\\u0120\", \"ab\"],\n\"a a\"\n]\n}\n}"

static void prepare(void)
{
    fuzz_seed_text(
        "{\n\"pre_tokenizer\": {\"type\": \"ByteLevel\"},\n" MODEL FUZZ_NEXT FUZZ_NEXT FUZZ_NEXT
        "aaab ab 11<|im_end|>ba");
    fuzz_seed_text(
        "{\n\"normalizer\": {\"type\": \"NFC\"},\n\"decoder\": {\"type\": \"ByteLevel\"},\n"
        "\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [\n"
        "{\"type\": \"Digits\", \"individual_digits\": true},\n"
        "{\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\n"
        "\"Regex\": "
        "\"(?i:'s)|[^\\\\r\\\\p{L}]?\\\\p{L}+|\\\\p{N}{1,3}|\\\\s+(?!\\\\S)|\\\\s+\"\n}},\n"
        "{\"type\": \"ByteLevel\", \"use_regex\": false}\n]},\n"
        "\"post_processor\": {\"type\": \"TemplateProcessing\",\n"
        "\"single\": [{\"SpecialToken\": {\"id\": \"s\"}}, {\"Sequence\": {}}],\n"
        "\"special_tokens\": {\"s\": {\"ids\": [7]}}\n},\n" MODEL FUZZ_NEXT
        "{\n\"eos_token\": {\"content\": \"<|im_end|>\"},\n\"bos_token\": \"a\",\n"
        "\"chat_template\": [{\"name\": \"default\",\n"
        "\"template\": \"<|im_start|>assistant\\n{{ messages[0].content "
        "}}<|im_end|>\"}]\n}" FUZZ_NEXT "{\n\"most\": 10000000000000000000,\n\"eos_token_id\": [1, "
        "8],\n\"bos_token_id\": 7\n}" FUZZ_NEXT "a\xcc\x81 ab's  1\n\xe4\xb8\x80");
    fuzz_seed_text(FUZZ_NEXT FUZZ_NEXT "{\"vocab_size\": 256}" FUZZ_NEXT "\xff raw");
}

static bool has_every_byte(const sm86t_lm_tokenizer *tokenizer, struct fuzz_span text)
{
    for (size_t at = 0; at < text.size; at++) {
        if (tokenizer->id_of[(uint8_t)text.bytes[at]] == LM_NO_TOKEN)
            return false;
    }
    return true;
}

static void encode_and_decode(const sm86t_lm_tokenizer *tokenizer, struct fuzz_span text)
{
    uint64_t count;
    int32_t *ids = malloc(3 * text.size * sizeof *ids + 1);
    if (sm86t_lm_tokenizer_encode(tokenizer, text.bytes, text.size, ids, 3 * text.size, &count) !=
        SM86T_OK) {
        assert_null(strstr(sm86t_last_error(), "room for"));
        count = 0;
    }
    struct lm_bytes decoded = {0};
    struct lm_bytes spelled = {0};
    for (uint64_t at = 0; at < count; at++) {
        const char *piece;
        uint64_t size;
        assert_ok(sm86t_lm_tokenizer_decode(tokenizer, ids[at], &piece, &size));
        lm_bytes_append(&decoded, piece, size);
        lm_spell(&spelled, tokenizer, ids[at]);
    }
    if (count && !tokenizer->composes && has_every_byte(tokenizer, text)) {
        assert_int_equal(decoded.size, text.size);
        assert_memory_equal(decoded.data, text.bytes, text.size);
    }
    lm_bytes_free(&spelled);
    lm_bytes_free(&decoded);
    free(ids);
}

static sm86t_status read_input(struct fuzz_span input)
{
    sm86t_lm_tokenizer *tokenizer;
    fuzz_write_files(files, &input);
    LM_TRY(sm86t_lm_tokenizer_load(&tokenizer, "."));
    encode_and_decode(tokenizer, input);
    uint64_t count;
    const char *const words[] = {"user"};
    sm86t_lm_tokenizer_encode_chat(tokenizer, words, words, 1, NULL, 0, &count);
    sm86t_lm_tokenizer_free(tokenizer);
    return SM86T_OK;
}

const struct fuzz_target fuzz_tokenizer = {"tokenizer", prepare, read_input, true};
