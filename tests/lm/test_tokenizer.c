/* Byte-level BPE from tokenizer.json. interop_tokenizer.py compares it with `tokenizers`. */
#include "lm/text_folder.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

enum {
    ROOM = 256,
    MERGES = 40
};

#define IDS(...) (const int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)

static void assert_ids(const sm86t_lm_tokenizer *tokenizer, const char *text, const int32_t *wanted,
                       size_t wanted_count)
{
    int32_t ids[ROOM];
    uint64_t count;
    assert_ok(sm86t_lm_tokenizer_encode(tokenizer, text, strlen(text), ids, ROOM, &count));
    assert_int_equal(count, wanted_count);
    assert_memory_equal(ids, wanted, count * sizeof *ids);
}

struct merge {
    int32_t left, right, joined;
};

/* The definition: apply the first merge that fits, at its leftmost place, until none does. */
static size_t merge_plainly(int32_t *ids, size_t count, const struct merge *merges, size_t ranks)
{
    for (size_t rank = 0; rank < ranks; rank++) {
        for (size_t at = 0; at + 1 < count; at++) {
            if (ids[at] != merges[rank].left || ids[at + 1] != merges[rank].right)
                continue;
            ids[at] = merges[rank].joined;
            memmove(ids + at + 1, ids + at + 2, (count - at - 2) * sizeof *ids);
            return merge_plainly(ids, count - 1, merges, ranks);
        }
    }
    return count;
}

static size_t add_random_merges(json_t *document, struct merge merges[MERGES], uint64_t *seed)
{
    char spellings[FIRST_MERGED + MERGES][ROOM] = {['a'] = "a", ['b'] = "b", ['c'] = "c"};
    int32_t known[3 + MERGES] = {'a', 'b', 'c'};
    size_t count = 0;
    for (int trial = 0; trial < MERGES; trial++) {
        struct merge merge = {known[random_between(seed, 0, count / 2 + 2)],
                              known[random_between(seed, 0, count / 2 + 2)]};
        bool is_new = true;
        for (size_t at = 0; at < count; at++)
            is_new &= merges[at].left != merge.left || merges[at].right != merge.right;
        if (!is_new)
            continue;
        merge.joined = text_add_merge(document, spellings[merge.left], spellings[merge.right]);
        stpcpy(stpcpy(spellings[merge.joined], spellings[merge.left]), spellings[merge.right]);
        known[3 + count] = merge.joined;
        merges[count++] = merge;
    }
    return count;
}

static void merges_apply_by_rank_and_then_from_the_left(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 20; trial++) {
        uint64_t seed = trial;
        json_t *document = text_document();
        struct merge merges[MERGES];
        size_t ranks = add_random_merges(document, merges, &seed);
        sm86t_lm_tokenizer *tokenizer;
        assert_ok(text_tokenizer(&tokenizer, document, NULL));
        for (size_t size = 1; size < 100; size++) {
            char word[ROOM] = "";
            int32_t ids[ROOM];
            for (size_t at = 0; at < size; at++)
                ids[at] = (uint8_t)(word[at] = (char)random_between(&seed, 'a', 'b' + size % 2));
            size_t count = merge_plainly(ids, size, merges, ranks);
            assert_ids(tokenizer, word, ids, count);
            assert_string_equal(text_decoded(tokenizer, ids, count), word);
        }
        sm86t_lm_tokenizer_free(tokenizer);
    }
}

/* `changes` is JSON, with ' for ". */
static json_t *changed(json_t *document, const char *changes)
{
    char *text = strdup(changes);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *parsed = json_loads(text, 0, NULL);
    assert_int_equal(json_object_update_recursive(document, parsed), 0);
    json_decref(parsed);
    free(text);
    return document;
}

static void words_are_split_and_composed_and_added_tokens_found(void **state)
{
    (void)state;
    json_t *document = changed(
        text_document(),
        "{'normalizer': {'type': 'NFC'}, 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': "
        "[{'type': 'Digits', 'individual_digits': true}, {'type': 'ByteLevel'}]}}");
    int32_t space_a = text_add_merge(document, "Ġ", "a");
    int32_t acute = text_add_merge(document, "Ã", "©");
    text_add_merge(document, "1", "2");
    text_add_merge(document, "a", "!");
    json_array_append_new(json_object_get(document, "added_tokens"),
                          json_pack("{si ss}", "id", 300, "content", "<|im"));
    sm86t_lm_tokenizer *tokenizer;
    assert_ok(text_tokenizer(&tokenizer, document, NULL));
    assert_int_equal(sm86t_lm_tokenizer_size(tokenizer), 301);
    assert_ids(tokenizer, "a!  a12", IDS('a', '!', ' ', space_a, '1', '2'));
    assert_ids(tokenizer, "e\xcc\x81\xc3\xa9", IDS(acute, acute));
    /* The dot below sorts first and joins the letter; the two marks above keep their order. */
    assert_ids(tokenizer, "a\xcc\x81\xcc\xa3\xcc\x80",
               IDS(0xe1, 0xba, 0xa1, 0xcc, 0x81, 0xcc, 0x80));
    assert_ids(tokenizer, "<<|im_end|><|im_ a", IDS('<', TURN_END, 300, '_', space_a));

    uint64_t count = 0;
    assert_ok(sm86t_lm_tokenizer_encode(tokenizer, "x a", 3, NULL, 0, &count));
    assert_int_equal(count, 2);
    assert_refused(sm86t_lm_tokenizer_encode(tokenizer, "ab\xe9", 3, NULL, 0, &count),
                   SM86T_ERROR_INVALID, "offset 2");
    sm86t_lm_tokenizer_free(tokenizer);
}

static void a_word_of_a_megabyte_is_merged(void **state)
{
    (void)state;
    enum {
        SIZE = 1 << 20
    };
    json_t *document = text_document();
    text_add_merge(document, "Ġ", "Ġ");
    text_add_merge(document, "ĠĠ", "ĠĠ");
    sm86t_lm_tokenizer *tokenizer;
    assert_ok(text_tokenizer(&tokenizer, document, NULL));
    char *spaces = test_malloc(SIZE);
    memset(spaces, ' ', SIZE);
    uint64_t count;
    assert_ok(sm86t_lm_tokenizer_encode(tokenizer, spaces, SIZE, NULL, 0, &count));
    assert_int_equal(count, SIZE / 4);
    test_free(spaces);
    sm86t_lm_tokenizer_free(tokenizer);
}

static void special_tokens_come_from_every_file(void **state)
{
    (void)state;
    text_file("tokenizer_config.json", "{\"eos_token\": {\"content\": \"<|eot_id|>\"}}");
    text_file("generation_config.json", "{\"eos_token_id\": [256, 261, 9999]}");
    json_t *document =
        changed(text_document(), "{'post_processor': {'type': 'TemplateProcessing', 'single': "
                                 "[{'SpecialToken': {'id': 'b'}}, {'Sequence': {'id': 'A'}}], "
                                 "'special_tokens': {'b': {'ids': [259]}}}}");
    sm86t_lm_tokenizer *tokenizer;
    assert_ok(text_tokenizer(&tokenizer, document, CHATML_TEMPLATE));
    assert_int_equal(sm86t_lm_tokenizer_start(tokenizer), HEADER_START);
    const int32_t stops[] = {END_OF_TURN, END_OF_TEXT, TURN_END, SM86T_LM_NO_TOKEN};
    for (uint32_t at = 0; at < 4; at++)
        assert_int_equal(sm86t_lm_tokenizer_stop(tokenizer, at), stops[at]);
    sm86t_lm_tokenizer_free(tokenizer);
    text_file("tokenizer_config.json", NULL);
    text_file("generation_config.json", NULL);
}

static void only_a_model_of_bytes_may_lack_a_tokenizer(void **state)
{
    (void)state;
    sm86t_lm_tokenizer *tokenizer;
    text_file("tokenizer.json", NULL);
    text_file("config.json", "{\"vocab_size\": 257}");
    assert_refused(sm86t_lm_tokenizer_load(&tokenizer, scratch_folder()), SM86T_ERROR_IO,
                   "no tokenizer.json");
    text_file("config.json", "{\"vocab_size\": 256}");
    assert_ok(sm86t_lm_tokenizer_load(&tokenizer, scratch_folder()));
    assert_ids(tokenizer, "a\xff", IDS('a', 255));
    sm86t_lm_tokenizer_free(tokenizer);
    text_file("config.json", NULL);
}

#define SPLIT(fields)                                                                              \
    "{'pre_tokenizer': {'type': 'Split', 'behavior': 'Isolated', 'pattern': " fields "}}"

static void what_is_not_supported_is_named(void **state)
{
    (void)state;
    static const struct {
        const char *changes, *words;
        sm86t_status status;
    } cases[] = {
        {"{'model': {'type': 'Unigram'}}", "Unigram", SM86T_ERROR_UNSUPPORTED},
        {"{'model': {'byte_fallback': true}}", "byte_fallback", SM86T_ERROR_UNSUPPORTED},
        {"{'model': {'dropout': 0.1}}", "dropout", SM86T_ERROR_UNSUPPORTED},
        {"{'model': {'end_of_word_suffix': '</w>'}}", "end_of_word", SM86T_ERROR_UNSUPPORTED},
        {"{'model': {'vocab': {'▁a': 400}}}", "▁a", SM86T_ERROR_UNSUPPORTED},
        {"{'normalizer': {'type': 'Lowercase'}}", "Lowercase", SM86T_ERROR_UNSUPPORTED},
        {"{'pre_tokenizer': {'type': 'Metaspace'}}", "Metaspace", SM86T_ERROR_UNSUPPORTED},
        {"{'pre_tokenizer': {'add_prefix_space': true}}", "add_prefix", SM86T_ERROR_UNSUPPORTED},
        {"{'pre_tokenizer': null}", "ByteLevel", SM86T_ERROR_UNSUPPORTED},
        {SPLIT("{'Regex': 'a'}, 'invert': true"), "invert", SM86T_ERROR_UNSUPPORTED},
        {SPLIT("{'Regex': '[a&&b]'}"), "&&b", SM86T_ERROR_UNSUPPORTED},
        {SPLIT("{'Regex': 'a{1,3}+'}"), "}+", SM86T_ERROR_UNSUPPORTED},
        {SPLIT("{'Regex': '(a'}"), "parenthesis", SM86T_ERROR_UNSUPPORTED},
        {"{'post_processor': {'type': 'BertProcessing'}}", "Bert", SM86T_ERROR_UNSUPPORTED},
        {"{'decoder': {'type': 'WordPiece'}}", "WordPiece", SM86T_ERROR_UNSUPPORTED},
        {"{'added_tokens': [{'id': 256, 'content': 'xy', 'lstrip': true}]}", "lstrip",
         SM86T_ERROR_UNSUPPORTED},
        {"{'added_tokens': [{'id': 7, 'content': 'xy'}]}", "the id 7", SM86T_ERROR_FORMAT},
        {"{'added_tokens': [{'id': 300, 'content': ''}]}", "no content", SM86T_ERROR_FORMAT},
        {"{'model': {'vocab': {'ab': -1}}}", "id is -1", SM86T_ERROR_FORMAT},
        {"{'model': {'merges': ['a b']}}", "\"a b\" needs a token", SM86T_ERROR_FORMAT},
        {"{'model': {'merges': [['a']]}}", "not a pair", SM86T_ERROR_FORMAT},
        {"{'model': 3}", "no vocab", SM86T_ERROR_FORMAT},
    };
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++) {
        sm86t_lm_tokenizer *tokenizer = NULL;
        assert_refused(
            text_tokenizer(&tokenizer, changed(text_document(), cases[at].changes), NULL),
            cases[at].status, cases[at].words);
        assert_non_null(strstr(sm86t_last_error(), "tokenizer.json"));
        assert_null(tokenizer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merges_apply_by_rank_and_then_from_the_left),
        cmocka_unit_test(words_are_split_and_composed_and_added_tokens_found),
        cmocka_unit_test(a_word_of_a_megabyte_is_merged),
        cmocka_unit_test(special_tokens_come_from_every_file),
        cmocka_unit_test(only_a_model_of_bytes_may_lack_a_tokenizer),
        cmocka_unit_test(what_is_not_supported_is_named),
    };
    return cmocka_run_group_tests_name("tokenizers", tests, NULL, NULL);
}
