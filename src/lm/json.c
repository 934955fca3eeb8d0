#include "json.h"

#include "abi.h"
#include "text_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    READABLE = JSON_INDENT(2) | JSON_REAL_PRECISION(15)
};

/* Counts brackets and commas, which is quick and takes no memory. Faults of syntax are Jansson's.
 */
static sm86t_status check_extent(const char *text, size_t size, json_error_t *place)
{
    size_t values = 0;
    size_t depth = 0;
    bool in_string = false;
    *place = (json_error_t){.line = 1};
    for (size_t at = 0; at < size; at++) {
        char byte = text[at];
        in_string ^= byte == '"';
        at += byte == '\\';
        if (in_string)
            continue;
        bool opens = byte == '[' || byte == '{';
        values += opens || byte == ',';
        depth += opens - (depth && (byte == ']' || byte == '}'));
        place->line += byte == '\n';
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, depth <= LM_JSON_MOST_DEPTH,
                  "it is nested deeper than the limit of %d", LM_JSON_MOST_DEPTH);
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, values <= LM_JSON_MOST_VALUES,
                  "it has more values than the limit of %d", LM_JSON_MOST_VALUES);
    }
    return SM86T_OK;
}

struct feed {
    const char *next, *end;
    bool in_string, is_escaped, in_token;
    bool lost_a_byte;
};

/* Jansson calls a lack of memory a fault of syntax, or drops a byte of a token and reads on. Only
 * errno shows either, so the text goes to it a byte at a time, and ends where one is lost. */
static size_t feed_byte(void *buffer, size_t room, void *context)
{
    struct feed *feed = context;
    (void)room;
    feed->lost_a_byte |= feed->in_token && errno == ENOMEM;
    errno = 0;
    if (feed->lost_a_byte || feed->next == feed->end)
        return 0;
    char byte = *feed->next++;
    feed->in_string ^= byte == '"' && !feed->is_escaped;
    feed->is_escaped = byte == '\\' && !feed->is_escaped;
    feed->in_token = feed->in_string || isalnum((unsigned char)byte) || strchr("+-.", byte);
    *(char *)buffer = byte;
    return 1;
}

static sm86t_status load(json_t **document, const char *text, size_t size, size_t flags,
                         json_error_t *error)
{
    struct feed feed = {text, text + size};
    *document = json_load_callback(feed_byte, &feed, flags, error);
    if (feed.lost_a_byte || (!*document && (errno == ENOMEM || !error->text[0]))) {
        json_decref(*document);
        *document = NULL;
        return lm_out_of_memory();
    }
    LM_DEMAND(SM86T_ERROR_FORMAT, *document, "%s", error->text);
    return SM86T_OK;
}

/* Whether a whole number that is too large for Jansson ends just before `end`. */
static bool is_too_large(const char *text, size_t end)
{
    static const char largest[] = "9223372036854775807";
    size_t first = end;
    while (first && isdigit((unsigned char)text[first - 1]))
        first--;
    size_t before = first - (first && text[first - 1] == '-');
    if (end - first < strlen(largest) || (before && strchr(".eE+", text[before - 1])))
        return false;
    return end - first > strlen(largest) || memcmp(text + first, largest, strlen(largest)) > 0;
}

/* Gives each such number a fraction, so that it is read as a real. */
static void respell_large_numbers(struct lm_bytes *out, const char *text, size_t size)
{
    bool in_string = false;
    size_t copied = 0;
    for (size_t at = 0; at < size; at++) {
        if (!in_string && strchr(",]} \t\n", text[at]) && is_too_large(text, at)) {
            lm_bytes_append(out, text + copied, at - copied);
            lm_bytes_append_text(out, ".0");
            copied = at;
        }
        in_string ^= text[at] == '"';
        at += text[at] == '\\';
    }
    lm_bytes_append(out, text + copied, size - copied);
}

sm86t_status lm_json_parse(json_t **document, const char *text, size_t size, size_t flags,
                           json_error_t *error)
{
    LM_TRY(check_extent(text, size, error));
    sm86t_status status = load(document, text, size, flags, error);
    if (status != SM86T_ERROR_FORMAT || json_error_code(error) != json_error_numeric_overflow)
        return status;
    struct lm_bytes respelled = {0};
    respell_large_numbers(&respelled, text, size);
    status = lm_bytes_status(&respelled);
    if (status == SM86T_OK)
        status = load(document, respelled.data, respelled.size, flags, error);
    lm_bytes_free(&respelled);
    return status;
}

static sm86t_status parse(json_t **document, const char *path, const char *text, size_t size)
{
    json_error_t error;
    json_t *parsed;
    sm86t_status status = lm_json_parse(&parsed, text, size, JSON_ALLOW_NUL, &error);
    if (status != SM86T_OK)
        return lm_fail(status, "%s:%d: %s", path, error.line, sm86t_last_error());
    if (!json_is_object(parsed)) {
        json_decref(parsed);
        return lm_fail(SM86T_ERROR_FORMAT, "%s:1: it does not hold a JSON object", path);
    }
    *document = parsed;
    return SM86T_OK;
}

sm86t_status lm_json_read(json_t **document, const char *folder, const char *name)
{
    char path[PATH_MAX];
    char *text;
    size_t size;
    LM_TRY(lm_path_of_member(path, folder, name));
    LM_TRY(lm_text_read(path, LM_JSON_MOST_BYTES, &text, &size));
    sm86t_status status = parse(document, path, text, size);
    free(text);
    return status;
}

json_t *lm_json_with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *lm_json_and(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *lm_json_given(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *lm_json_name(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool lm_json_is_named(const json_t *value, const char *name)
{
    return lm_json_name(value) && strcmp(json_string_value(value), name) == 0;
}

bool lm_json_is(const json_t *value, const char *text)
{
    static const char *const spellings[] = {[JSON_OBJECT] = "{}",
                                            [JSON_ARRAY] = "[]",
                                            [JSON_TRUE] = "true",
                                            [JSON_FALSE] = "false",
                                            [JSON_NULL] = "null"};
    if (json_is_number(value))
        return isdigit((unsigned char)*text) &&
               json_number_value(value) == (double)strtol(text, NULL, 10);
    if (json_is_string(value))
        return *text == '"' && json_string_length(value) + 2 == strlen(text) &&
               memcmp(json_string_value(value), text + 1, json_string_length(value)) == 0;
    return value && !json_object_size(value) && !json_array_size(value) &&
           strcmp(spellings[json_typeof(value)], text) == 0;
}

char *lm_json_text(json_t *document, size_t flags)
{
    char *text = NULL;
    size_t bytes = document ? json_dumpb(document, NULL, 0, flags) : 0;
    if (bytes)
        text = calloc(bytes + 1, 1);
    if (text && json_dumpb(document, text, bytes, flags) != bytes) {
        free(text);
        text = NULL;
    }
    json_decref(document);
    return text;
}

sm86t_status lm_json_write(struct lm_output *output, const char *folder, const char *name,
                           json_t *document)
{
    char *text = lm_json_text(document, READABLE);
    if (!text)
        return lm_out_of_memory();
    sm86t_status status = lm_output_open(output, folder, name);
    if (status == SM86T_OK) {
        lm_output_write(output, text, strlen(text));
        lm_output_write(output, "\n", 1);
    }
    free(text);
    return status;
}

/* Stops the dump once the quotation is full, so that a large value costs no more than a small. */
static int quote_more(const char *text, size_t size, void *context)
{
    struct lm_quotation *quotation = context;
    size_t room = sizeof quotation->text - 1 - strlen(quotation->text);
    strncat(quotation->text, text, size < room ? size : room);
    return size < room ? 0 : -1;
}

struct lm_quotation lm_json_quote(const json_t *value)
{
    struct lm_quotation quotation = {""};
    if (!value)
        return (struct lm_quotation){"not set"};
    json_dump_callback(value, quote_more, &quotation, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    quotation.text[lm_utf8_prefix(quotation.text, strlen(quotation.text))] = '\0';
    return quotation;
}
