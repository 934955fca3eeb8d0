/* Turns the text of each key into its value, by the table in keys.c. */
#include "settings.h"

#include "abi.h"
#include "keys.h"
#include "run_file.h"

#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_NUMBER_BYTES = 64,
    REASON_BYTES = 800
};

/* Every spelling of a decimal number that YAML 1.1 or 1.2 has, in any locale. NaN for the rest. */
static double number_of(const char *text)
{
    char digits[MOST_NUMBER_BYTES] = "";
    if (strlen(text) >= sizeof digits || text[strspn(text, "0123456789+-._eE")])
        return NAN;
    for (size_t count = 0; *text; text++) {
        if (*text != '_')
            digits[count++] = *text;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return NAN;
    char *end;
    double number = strtod_l(digits, &end, plain);
    freelocale(plain);
    return end == digits || *end ? NAN : number;
}

static sm86t_status parse_number(json_t **out, const struct lm_key *key, const char *text)
{
    double number = number_of(text);
    bool is_whole = key->kind == LM_KEY_WHOLE;
    LM_REQUIRE(
        number >= key->least && number <= key->most && (!is_whole || number == floor(number)),
        "%s is \"%s\", but must be a %snumber %s%s", key->name, text, is_whole ? "whole " : "",
        key->range, strchr(text, ',') ? ", written with no comma" : "");
    *out = is_whole ? json_integer((json_int_t)number) : json_real(number);
    return SM86T_OK;
}

static sm86t_status parse_truth(json_t **out, const struct lm_key *key, const char *text)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t at = 0; at < COUNT_OF(spellings); at++) {
        if (strcasecmp(text, spellings[at]) == 0) {
            *out = json_boolean(at % 2);
            return SM86T_OK;
        }
    }
    return lm_fail(SM86T_ERROR_INVALID, "%s is \"%s\", but must be true or false", key->name, text);
}

static sm86t_status parse_choice(json_t **out, const struct lm_key *key, const char *text)
{
    for (int at = 0; at < LM_KEY_MOST_CHOICES; at++) {
        if (key->choices[at] && strcasecmp(text, key->choices[at]) == 0) {
            *out = json_integer(at);
            return SM86T_OK;
        }
    }
    lm_set_message("%s is \"%s\", but must be one of:", key->name, text);
    for (int at = 0; at < LM_KEY_MOST_CHOICES; at++) {
        if (key->choices[at])
            lm_set_message("%s %s", sm86t_last_error(), key->choices[at]);
    }
    return SM86T_ERROR_INVALID;
}

/* No shell sees a run file, so a path's "~/" is expanded here. */
static sm86t_status parse_text(json_t **out, const struct lm_key *key, const char *text)
{
    LM_REQUIRE(*text, "%s is empty", key->name);
    const char *home = getenv("HOME");
    char expanded[PATH_MAX];
    if (key->kind != LM_KEY_TEXT && home && strncmp(text, "~/", 2) == 0) {
        LM_TRY(lm_path_join(expanded, home, text + 2));
        text = expanded;
    }
    *out = json_string_nocheck(text);
    return SM86T_OK;
}

static sm86t_status parse_item(json_t **list, const struct lm_key *key, const char *text)
{
    if (key->kind == LM_KEY_PATHS) {
        json_t *path;
        LM_TRY(parse_text(&path, key, text));
        *list = lm_json_and(*list, path);
        return SM86T_OK;
    }
    for (; *(text += strspn(text, ", ")); text += strcspn(text, ", "))
        *list = lm_json_and(*list, json_stringn_nocheck(text, strcspn(text, ", ")));
    return SM86T_OK;
}

/* The caller frees `*out` even after a failure. It is NULL if memory ran out. */
static sm86t_status parse(json_t **out, const struct lm_key *key, const json_t *value)
{
    static sm86t_status (*const parsers[])(json_t **, const struct lm_key *, const char *) = {
        [LM_KEY_TEXT] = parse_text,   [LM_KEY_PATH] = parse_text,     [LM_KEY_PATHS] = parse_item,
        [LM_KEY_NAMES] = parse_item,  [LM_KEY_TRUTH] = parse_truth,   [LM_KEY_WHOLE] = parse_number,
        [LM_KEY_REAL] = parse_number, [LM_KEY_CHOICE] = parse_choice,
    };
    bool is_list = parsers[key->kind] == parse_item;
    LM_REQUIRE(json_is_string(value) || (is_list && json_is_array(value)), "%s must be one value%s",
               key->name, is_list ? ", or a list of them" : "");
    *out = is_list ? json_array() : NULL;
    if (json_is_string(value))
        LM_TRY(parsers[key->kind](out, key, json_string_value(value)));
    for (size_t at = 0; at < json_array_size(value); at++)
        LM_TRY(parse_item(out, key, json_string_value(json_array_get(value, at))));
    LM_REQUIRE(!is_list || !*out || json_array_size(*out), "%s lists nothing", key->name);
    return SM86T_OK;
}

static sm86t_status set(struct lm_settings *settings, const struct lm_key *key, const json_t *text)
{
    json_t *value = NULL;
    sm86t_status status = parse(&value, key, text);
    if (status == SM86T_OK && json_object_set(settings->values, key->name, value) != 0)
        status = lm_out_of_memory();
    json_decref(value);
    return status;
}

static sm86t_status take_entry(void *context, const char *place, const char *name,
                               const json_t *text)
{
    struct lm_settings *settings = context;
    const struct lm_key *key = lm_key_nearest(name);
    LM_REQUIRE(strcmp(name, key->name) == 0, "unknown key \"%s\": did you mean \"%s\"?", name,
               key->name);
    json_object_del(settings->values, name);
    json_object_del(settings->places, name);
    if (json_is_null(text))
        return SM86T_OK;
    LM_TRY(set(settings, key, text));
    return json_object_set_new(settings->places, name, json_string_nocheck(place)) == 0
               ? SM86T_OK
               : lm_out_of_memory();
}

/* A word that gives the run's length replaces the file's, in whichever way that gave it. */
static sm86t_status take_word(void *context, const char *place, const char *name,
                              const json_t *text)
{
    struct lm_settings *settings = context;
    if (!json_is_null(text) && (strcmp(name, "steps") == 0 || strcmp(name, "epochs") == 0)) {
        json_object_del(settings->values, "steps");
        json_object_del(settings->values, "epochs");
    }
    return take_entry(context, place, name, text);
}

static sm86t_status fill(struct lm_settings *settings, const struct lm_key *key)
{
    if (key->otherwise && !json_object_get(settings->values, key->name)) {
        json_t *text = json_string(key->otherwise);
        sm86t_status status = text ? set(settings, key, text) : lm_out_of_memory();
        json_decref(text);
        LM_TRY(status);
    }
    const json_t *value = json_object_get(settings->values, key->name);
    void *field = (char *)settings + key->offset;
    if (json_is_string(value))
        *(const char **)field = json_string_value(value);
    else if (json_is_array(value))
        *(const json_t **)field = value;
    else if (json_is_boolean(value))
        *(bool *)field = json_is_true(value);
    else if (json_is_integer(value))
        *(int64_t *)field = json_integer_value(value);
    else if (json_is_real(value))
        *(double *)field = json_real_value(value);
    return SM86T_OK;
}

sm86t_status lm_settings_read(struct lm_settings *settings, const sm86t_lm_run *run)
{
    *settings =
        (struct lm_settings){.file = run->file, .values = json_object(), .places = json_object()};
    if (!settings->values || !settings->places)
        return lm_out_of_memory();
    LM_REQUIRE(run->settings || !run->setting_count, "the run's settings are NULL");
    if (run->file)
        LM_TRY(lm_run_file_read(run->file, take_entry, settings));
    for (uint32_t at = 0; at < run->setting_count; at++)
        LM_TRY(lm_run_word_read(run->settings[at], take_word, settings));
    for (size_t at = 0; lm_key(at); at++)
        LM_TRY(fill(settings, lm_key(at)));
    return SM86T_OK;
}

void lm_settings_free(struct lm_settings *settings)
{
    json_decref(settings->values);
    json_decref(settings->places);
    *settings = (struct lm_settings){0};
}

sm86t_status lm_settings_blame(const struct lm_settings *settings, const char *key,
                               sm86t_status status)
{
    const char *place = json_string_value(json_object_get(settings->places, key));
    place = place ? place : settings->file;
    return place ? lm_within(status, "%s", place) : status;
}

sm86t_status lm_settings_refuse(const struct lm_settings *settings, const char *key,
                                const char *format, ...)
{
    char reason[REASON_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return lm_settings_blame(settings, key, lm_fail(SM86T_ERROR_INVALID, "%s", reason));
}

static json_t *present_value(const struct lm_settings *settings, const struct lm_key *key)
{
    const void *field = (const char *)settings + key->offset;
    if (key->kind == LM_KEY_TRUTH)
        return json_boolean(*(const bool *)field);
    if (key->kind == LM_KEY_REAL)
        return json_real(*(const double *)field);
    int64_t whole = *(const int64_t *)field;
    return key->kind == LM_KEY_CHOICE ? json_string(key->choices[whole]) : json_integer(whole);
}

json_t *lm_settings_record(const struct lm_settings *settings, enum lm_on_change on_change)
{
    json_t *record = json_object();
    for (size_t at = 0; lm_key(at); at++) {
        if (lm_key(at)->on_change == on_change)
            record = lm_json_with(record, lm_key(at)->name, present_value(settings, lm_key(at)));
    }
    return record;
}
