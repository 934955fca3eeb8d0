/* An input is a file of text or JSON Lines. */
#include "fuzz/fuzz.h"
#include "lm/abi.h"
#include "lm/text_folder.h"

enum {
    CONTEXT = 48
};

static sm86t_lm_tokenizer *tokenizer;

static void prepare(void)
{
    static const char wide[] = "\xff\xfe"
                               "a\0b\0\r\0\n\0=\xd8\0\xde";
    json_t *document = text_document();
    text_add_merge(document, "a", "b");
    assert_ok(text_tokenizer(&tokenizer, document, CHATML_TEMPLATE));
    fuzz_seed(wide, sizeof wide - 1);
    fuzz_seed_text(
        "Plain text, ab\r\nabab \xe4\xb8\x80\xe3\x80\x82 <|endoftext|> and more than a row.");
    fuzz_seed_text(
        "{\"text\": \"ab\\u0000c\"}\n\n{\"prompt\": \"a\", \"completion\": \"b\"}\n"
        "{\"messages\": [{\"role\": \"user\", \"content\": \"<|im_end|>\"}, "
        "{\"role\": \"assistant\", \"content\": \"b\", \"weight\": 1}], \"tools\": "
        "[-9223372036854775809]}\n"
        "{\"system\": \"s\", \"conversations\": [{\"from\": \"gpt\", \"value\": \"b\"}]}\n"
        "{\"prompt\": [{\"role\": \"tool\", \"tool_calls\": [1]}], "
        "\"completion\": [{\"role\": \"gpt\", \"content\": \"\", \"train\": false}]}");
}

static void check_split(const sm86t_lm_data *data, const sm86t_lm_data_info *info,
                        sm86t_lm_split split)
{
    int64_t total = 0;
    int64_t size = sm86t_lm_tokenizer_size(tokenizer);
    for (int64_t row = 0; row < info->rows[split]; row++) {
        int32_t ids[CONTEXT], labels[CONTEXT], positions[CONTEXT];
        int64_t counted;
        assert_ok(sm86t_lm_data_rows(data, split, row, 1, ids, labels, positions, &counted));
        total += counted;
        for (int at = 0; at < CONTEXT; at++) {
            assert_in_range(ids[at], 0, size - 1);
            assert_in_range(positions[at], 0, at);
            assert_true(labels[at] == SM86T_IGNORE_LABEL || (labels[at] >= 0 && labels[at] < size));
        }
    }
    assert_int_equal(total, info->counted[split]);
}

static sm86t_status read_input(struct fuzz_span input)
{
    const char *path = "data";
    fuzz_write(path, input);
    sm86t_lm_data_options options = {
        sizeof options,       1, &path, tokenizer, CONTEXT, .validation_share = 0.3,
        .scratch_folder = "."};
    sm86t_lm_data *data;
    LM_TRY(sm86t_lm_data_open(&data, &options));
    sm86t_lm_data_info info = SM86T_INIT(sm86t_lm_data_info);
    assert_ok(sm86t_lm_data_describe(data, &info));
    check_split(data, &info, SM86T_LM_SPLIT_TRAINING);
    check_split(data, &info, SM86T_LM_SPLIT_VALIDATION);
    sm86t_lm_data_free(data);
    return SM86T_OK;
}

const struct fuzz_target fuzz_data = {"data", prepare, read_input, true};
