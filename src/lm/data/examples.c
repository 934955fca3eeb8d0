/* Reads each file a block at a time, as plain text or as JSON Lines, and cuts it into examples. */
#include "examples.h"

#include "json.h"
#include "text_file.h"

#include <string.h>
#include <strings.h>

static const char *const json_endings[] = {".jsonl", ".ndjson", ".json", NULL};
static const char *const table_endings[] = {".csv", ".tsv", NULL};

enum {
    RECORD_FLAGS = JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES,
    MOST_HELD_BYTES = LM_JSON_MOST_BYTES
};

/* Reads on, when what is held is not yet a whole `piece`. */
static sm86t_status read_more(struct lm_text_file *file, const char *piece)
{
    LM_TRY(lm_within(lm_check_size(piece, file->text.size, MOST_HELD_BYTES), "%s:%lld", file->path,
                     file->lines + 1));
    return lm_text_more(file);
}

void lm_examples_put(struct lm_examples *examples, int32_t id)
{
    if (id != LM_NO_TOKEN)
        lm_bytes_append(&examples->ids, &id, sizeof id);
}

/* Gives the whole windows of a text, each starting on the last token of the one before, and at the
 * text's end what is left. */
static sm86t_status give_windows(struct lm_examples *examples, bool is_end)
{
    LM_TRY(lm_bytes_status(&examples->ids));
    const int32_t *ids = (const int32_t *)examples->ids.data;
    size_t count = examples->ids.size / sizeof *ids;
    size_t context = examples->options->context;
    size_t at = 0;
    for (; count - at > context; at += context)
        LM_TRY(examples->take(examples->receiver, ids + at, context + 1));
    if (is_end && count - at > 1)
        LM_TRY(examples->take(examples->receiver, ids + at, count - at));
    lm_bytes_drop(&examples->ids, (is_end ? count : at) * sizeof *ids);
    return SM86T_OK;
}

/* A reply depends on all that came before it, so what exceeds the context is lost. */
static sm86t_status give_exchange(struct lm_examples *examples)
{
    int32_t *ids = (int32_t *)examples->ids.data;
    const bool *learned = (const bool *)examples->learned.data;
    size_t most = examples->options->context + 1;
    size_t kept = 0;
    bool is_cut = false;
    for (size_t at = 1; at < examples->learned.size; at++) {
        if (!learned[at])
            ids[at] = ~ids[at];
        else if (at < most)
            kept = at + 1;
        else
            is_cut = true;
    }
    examples->info->cut_short += is_cut;
    examples->info->left_out += kept == 0;
    return kept ? examples->take(examples->receiver, ids, kept) : SM86T_OK;
}

static sm86t_status read_plain_text(struct lm_examples *examples, struct lm_text_file *file)
{
    const sm86t_lm_tokenizer *tokenizer = examples->options->tokenizer;
    bool may_cut_anywhere = tokenizer->merge_count == 0 && !tokenizer->composes &&
                            !tokenizer->added[false].ids.size && !tokenizer->added[true].ids.size;
    examples->info->documents++;
    examples->ids.size = 0;
    lm_examples_put(examples, tokenizer->start);
    for (size_t searched = 0;; searched = file->text.size) {
        LM_TRY(read_more(file, "a stretch with no break between words"));
        size_t end = file->at_end || may_cut_anywhere
                         ? file->text.size
                         : lm_split_safe_end(file->text.data, searched, file->text.size);
        sm86t_status status = lm_tokenize(tokenizer, file->text.data, end, &examples->ids);
        if (status != SM86T_OK)
            return lm_fail(status, "%s: %s", file->path, sm86t_last_error());
        lm_bytes_drop(&file->text, end);
        LM_TRY(give_windows(examples, file->at_end));
        if (file->at_end)
            return SM86T_OK;
    }
}

/* Files that were joined have a mark at the start of each. */
static const char *past_mark(const char *line)
{
    size_t size = strlen(LM_BYTE_ORDER_MARK);
    return strncmp(line, LM_BYTE_ORDER_MARK, size) == 0 ? line + size : line;
}

static const char *past_blanks(const char *line)
{
    return line + strspn(line, " \t");
}

static sm86t_status parse_record(json_t **record, const char *line, size_t size)
{
    LM_DEMAND(SM86T_ERROR_FORMAT, *past_blanks(line) != '[',
              "this is a JSON array, but JSON Lines has one object on each line: jq -c '.[]' "
              "converts it");
    json_error_t error;
    sm86t_status status = lm_json_parse(record, line, size, RECORD_FLAGS, &error);
    if (status != SM86T_ERROR_FORMAT)
        return status;
    bool is_open = json_error_code(&error) == json_error_premature_end_of_input;
    return lm_fail(SM86T_ERROR_FORMAT, "%s, at column %d%s", error.text, error.column,
                   is_open ? ": each record must be whole on one line" : "");
}

static sm86t_status read_record(struct lm_examples *examples, const char *line, size_t size)
{
    json_t *record;
    LM_TRY(parse_record(&record, line, size));
    examples->info->documents++;
    examples->ids.size = 0;
    examples->learned.size = 0;
    sm86t_status status = lm_record_tokenize(examples, record);
    json_decref(record);
    LM_TRY(status);
    if (examples->learned.size)
        return give_exchange(examples);
    examples->info->left_out += examples->ids.size < 2 * sizeof(int32_t);
    return give_windows(examples, true);
}

/* Makes the text hold the whole line that starts at `*start`, and gives its size. */
static sm86t_status hold_line(struct lm_text_file *file, size_t *start, size_t *size)
{
    for (*size = 0;;) {
        *size += strcspn(file->text.data + *start + *size, "\n");
        if (*start + *size < file->text.size || file->at_end)
            return SM86T_OK;
        lm_bytes_drop(&file->text, *start);
        *start = 0;
        LM_TRY(read_more(file, "the line"));
    }
}

static sm86t_status read_json_lines(struct lm_examples *examples, struct lm_text_file *file)
{
    size_t start = 0;
    for (long long number = 1;; number++) {
        size_t size;
        LM_TRY(hold_line(file, &start, &size));
        const char *end = file->text.data + start + size;
        const char *line = past_mark(end - size);
        sm86t_status status =
            past_blanks(line) < end ? read_record(examples, line, end - line) : SM86T_OK;
        if (status != SM86T_OK)
            return lm_fail(status, "%s:%lld: %s", file->path, number, sm86t_last_error());
        if (!*end)
            return SM86T_OK;
        start += size + 1;
    }
}

static bool has_ending(const char *path, const char *const *endings)
{
    const char *ending = strrchr(path, '.');
    for (; ending && *endings; endings++) {
        if (strcasecmp(ending, *endings) == 0)
            return true;
    }
    return false;
}

/* Records under another name, such as data.jsonl.txt or a pipe's, are still records. So are faulty
 * ones, and those in an array: they must be refused, and not learned as text. */
static bool starts_as_json(const char *text)
{
    text += strspn(text, " \t\n");
    text += *text == '[';
    text += strspn(text, " \t\n");
    return *text == '{' && text[1 + strspn(text + 1, " \t\n")] == '"';
}

static sm86t_status read_file(struct lm_examples *examples, struct lm_text_file *file,
                              const char *path)
{
    LM_TRY(lm_text_open(file, path));
    LM_TRY(lm_text_more(file));
    if (has_ending(path, json_endings) || starts_as_json(file->text.data))
        return read_json_lines(examples, file);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !has_ending(path, table_endings),
              "%s:1: a table is not supported: save its rows as JSON Lines, or name it .txt to "
              "learn it as plain text",
              path);
    return read_plain_text(examples, file);
}

sm86t_status lm_examples_read(struct lm_examples *examples)
{
    sm86t_status status = SM86T_OK;
    for (uint32_t at = 0; status == SM86T_OK && at < examples->options->path_count; at++) {
        struct lm_text_file file;
        status = read_file(examples, &file, examples->options->paths[at]);
        lm_text_close(&file);
    }
    lm_bytes_free(&examples->ids);
    lm_bytes_free(&examples->learned);
    return status;
}
