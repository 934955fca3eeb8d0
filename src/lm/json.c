#include "json.h"

#include "abi.h"
#include "text_file.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    READABLE = JSON_INDENT(2) | JSON_REAL_PRECISION(15)
};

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

json_int_t lm_json_whole(const json_t *value, json_int_t otherwise)
{
    double real = json_real_value(value);
    if (json_is_real(value) && fabs(real) < 0x1p63 && real == trunc(real))
        return (json_int_t)real;
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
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
