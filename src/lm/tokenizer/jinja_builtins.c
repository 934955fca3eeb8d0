/* Jinja's operators, filters, tests and functions, and Python's methods, on JSON values. */
#include "jinja.h"
#include "json.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <utf8proc.h>

enum {
    MOST_RANGE = 100000, /* as in Jinja's sandbox */
    ITEM_BYTES = 16,     /* of a list, which grows by doubling */
    DATE_BYTES = 128,
    MOST_INDENT = 31
};

typedef const struct jinja_call call;

static json_t *integer(call *c, json_int_t value)
{
    return jinja_keep(c->run, json_integer(value));
}

static json_t *text(call *c, const char *begin, const char *end)
{
    return jinja_keep(c->run, json_stringn_nocheck(begin, end - begin));
}

static const char *end_of(const json_t *string)
{
    return json_string_value(string) + json_string_length(string);
}

static bool is_named(call *c, const char *name)
{
    return strcmp(c->node->name, name) == 0;
}

static json_t *misused(call *c)
{
    return jinja_fail(c->run, SM86T_ERROR_UNSUPPORTED, "\"%s\" is not supported on %s%s%s",
                      c->node->name, lm_json_quote(c->values[0]).text, c->count > 1 ? " and " : "",
                      c->count > 1 ? lm_json_quote(c->values[1]).text : "");
}

static void append(struct jinja_run *run, json_t *array, json_t *value)
{
    if (jinja_spend(run, ITEM_BYTES) && json_array_append(array, value) != 0)
        jinja_keep(run, NULL);
}

static size_t size_of(const json_t *value)
{
    return json_string_length(value) + json_array_size(value) + json_object_size(value);
}

bool jinja_is_true(const json_t *value)
{
    return json_is_true(value) || json_number_value(value) != 0 || size_of(value) > 0;
}

json_t *jinja_string(struct jinja_run *run, json_t *value)
{
    if (json_is_string(value))
        return value;
    if (json_is_integer(value))
        return jinja_keep(run, json_sprintf("%lld", (long long)json_integer_value(value)));
    if (json_is_boolean(value))
        return jinja_keep(run, json_string(json_is_true(value) ? "True" : "False"));
    if (!value || json_is_null(value))
        return jinja_keep(run, json_string(value ? "None" : ""));
    return jinja_fail(run, SM86T_ERROR_UNSUPPORTED, "printing %s is not supported",
                      lm_json_quote(value).text);
}

json_t *jinja_items(struct jinja_run *run, json_t *value)
{
    if (json_is_array(value))
        return value;
    if (value && !json_is_object(value))
        return jinja_fail(run, SM86T_ERROR_UNSUPPORTED, "a loop over %s is not supported",
                          lm_json_quote(value).text);
    json_t *keys = jinja_keep(run, json_array());
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        append(run, keys, jinja_keep(run, json_string(json_object_iter_key(at))));
    return keys;
}

/* Strings. */

/* Gives the character's length in bytes. */
static size_t read_character(const char *at, const char *end, const char *characters,
                             bool *is_among)
{
    utf8proc_int32_t code_point;
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)at, end - at, &code_point);
    const utf8proc_property_t *facts = utf8proc_get_property(code_point);
    bool is_space = facts->category == UTF8PROC_CATEGORY_ZS ||
                    facts->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
                    facts->bidi_class == UTF8PROC_BIDI_CLASS_B ||
                    facts->bidi_class == UTF8PROC_BIDI_CLASS_S; /* as Python defines it */
    size = size > 0 ? size : 1;
    *is_among = characters ? memmem(characters, strlen(characters), at, size) != NULL : is_space;
    return size;
}

void jinja_strip(const char **begin, const char **end, const char *characters, const char *sides)
{
    const char *first_kept = NULL;
    const char *past_kept = NULL;
    bool strips_right = strchr(sides, 'r');
    for (const char *at = *begin; at < *end && (strips_right || !first_kept);) {
        bool is_stripped;
        size_t size = read_character(at, *end, characters, &is_stripped);
        if (!is_stripped && !first_kept)
            first_kept = at;
        at += size;
        if (!is_stripped)
            past_kept = at;
    }
    if (strchr(sides, 'l'))
        *begin = first_kept ? first_kept : *end;
    if (strips_right)
        *end = past_kept ? past_kept : *begin;
}

static json_t *strip(call *c)
{
    const json_t *string = jinja_string(c->run, c->values[0]);
    if (!jinja_spend(c->run, json_string_length(string) * json_string_length(c->values[1])))
        return NULL;
    const char *begin = json_string_value(string);
    const char *end = end_of(string);
    const char *sides = is_named(c, "lstrip") ? "l" : is_named(c, "rstrip") ? "r" : "lr";
    jinja_strip(&begin, &end, json_string_value(c->values[1]), sides);
    return text(c, begin, end);
}

static json_t *has_affix(call *c)
{
    size_t size = json_string_length(c->values[1]);
    if (size > json_string_length(c->values[0]))
        return json_false();
    const char *place =
        is_named(c, "startswith") ? json_string_value(c->values[0]) : end_of(c->values[0]) - size;
    return json_boolean(memcmp(place, json_string_value(c->values[1]), size) == 0);
}

static json_t *split(call *c)
{
    const char *at = json_string_value(c->values[0]);
    const char *end = end_of(c->values[0]);
    size_t size = json_string_length(c->values[1]);
    if (size == 0)
        return misused(c);
    json_t *parts = jinja_keep(c->run, json_array());
    for (const char *found; c->run->status == SM86T_OK &&
                            (found = memmem(at, end - at, json_string_value(c->values[1]), size));
         at = found + size)
        append(c->run, parts, text(c, at, found));
    append(c->run, parts, text(c, at, end));
    return parts;
}

static json_t *joined(call *c, const json_t *parts, const json_t *between)
{
    struct lm_bytes all = {0};
    lm_bytes_append_text(&all, "");
    for (size_t at = 0; at < json_array_size(parts); at++) {
        const json_t *part = jinja_string(c->run, json_array_get(parts, at));
        if (!jinja_spend(c->run,
                         ITEM_BYTES + json_string_length(between) + json_string_length(part)))
            break;
        lm_bytes_append(&all, json_string_value(between), at ? json_string_length(between) : 0);
        lm_bytes_append(&all, json_string_value(part), json_string_length(part));
    }
    json_t *result =
        all.out_of_memory ? jinja_keep(c->run, NULL) : text(c, all.data, all.data + all.size);
    lm_bytes_free(&all);
    return result;
}

static json_t *concatenate(call *c)
{
    json_t *parts = jinja_keep(c->run, json_array());
    for (size_t at = 0; at < c->count; at++)
        append(c->run, parts, jinja_string(c->run, c->values[at]));
    return joined(c, parts, NULL);
}

static json_t *join(call *c)
{
    return joined(c, c->values[0], c->values[1]);
}

static json_t *replace(call *c)
{
    return joined(c, split(c), c->values[2]);
}

static json_t *to_json(call *c)
{
    const json_t *indent = json_object_get(c->keywords, "indent");
    json_int_t spaces = json_integer_value(indent);
    if (!c->values[0] || json_object_size(c->keywords) > json_is_integer(indent) || spaces < 0 ||
        spaces > MOST_INDENT)
        return misused(c);
    return jinja_to_json(c->run, c->values[0], indent ? (int)spaces : JINJA_ONE_LINE);
}

/* Operators. */

static json_t *arithmetic(call *c)
{
    json_int_t a = json_integer_value(c->values[0]);
    json_int_t b = json_integer_value(c->values[1]);
    if (a < INT32_MIN || a > INT32_MAX || b < INT32_MIN || b > INT32_MAX)
        return misused(c);
    if (is_named(c, "unary -"))
        return integer(c, -a);
    if (is_named(c, "+") || is_named(c, "-"))
        return integer(c, is_named(c, "+") ? a + b : a - b);
    if (is_named(c, "*"))
        return integer(c, a * b);
    if (b == 0)
        return misused(c);
    json_int_t remainder = (a % b + b) % b; /* it has the divisor's sign */
    return integer(c, is_named(c, "%") ? remainder : (a - remainder) / b);
}

static json_t *chain(call *c)
{
    json_t *both = jinja_keep(c->run, json_array());
    if (!jinja_spend(c->run, ITEM_BYTES * (size_of(c->values[0]) + size_of(c->values[1]))))
        return NULL;
    if (json_array_extend(both, c->values[0]) != 0 || json_array_extend(both, c->values[1]) != 0)
        return jinja_keep(c->run, NULL);
    return both;
}

static json_t *compare(call *c)
{
    json_int_t a = json_integer_value(c->values[0]);
    json_int_t b = json_integer_value(c->values[1]);
    return json_boolean(strchr(c->node->name, a < b ? '<' : a > b ? '>' : '='));
}

/* To Python, true and 1.0 are both 1. */
static bool is_numeric(const json_t *value)
{
    return json_is_number(value) || json_is_boolean(value);
}

static bool are_equal(call *c, json_t *a, json_t *b)
{
    if (!jinja_spend(c->run, ITEM_BYTES) || a == b)
        return a == b;
    if (is_numeric(a) && is_numeric(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) + json_is_true(a) == json_number_value(b) + json_is_true(b);
    return size_of(a) == size_of(b) && jinja_spend_on_all(c->run, a) && json_equal(a, b);
}

static json_t *equal(call *c)
{
    bool is_equal = are_equal(c, c->values[0], c->values[1]);
    return json_boolean(is_equal == is_named(c, "=="));
}

static json_t *contains(call *c)
{
    json_t *item = c->values[0];
    const json_t *whole = c->values[1];
    const char *string = json_string_value(item);
    bool found = string && json_object_get(whole, string);
    for (size_t at = 0; !found && at < json_array_size(whole); at++)
        found = are_equal(c, item, json_array_get(whole, at));
    if (json_is_string(whole) && string)
        found = memmem(json_string_value(whole), size_of(whole), string, size_of(item));
    else if (whole && !json_is_array(whole) && !json_is_object(whole))
        return misused(c);
    return json_boolean(found == is_named(c, "in"));
}

static json_t *negate(call *c)
{
    return json_boolean(!jinja_is_true(c->values[0]));
}

/* Lists and objects. */

static json_t *subscript(call *c)
{
    const json_t *whole = c->values[0];
    const json_t *key = c->values[1];
    if (!whole)
        return jinja_fail(c->run, SM86T_ERROR_INVALID, "it asks for %s of what is not there",
                          lm_json_quote(key).text);
    if (json_is_boolean(key))
        return misused(c);
    if (!json_is_integer(key))
        return json_object_get(whole, json_string_value(key));
    json_int_t index = json_integer_value(key);
    if (json_is_string(whole))
        return misused(c);
    return json_array_get(whole, index < 0 ? index + json_array_size(whole) : (size_t)index);
}

static json_t *get(call *c)
{
    json_t *found = json_object_get(c->values[0], json_string_value(c->values[1]));
    return found ? found : c->count > 2 ? c->values[2] : json_null();
}

static bool is_in_range(json_int_t number)
{
    return number >= -MOST_RANGE && number <= MOST_RANGE;
}

static json_int_t slice_bound(const json_t *bound, json_int_t size, json_int_t step, bool is_start)
{
    json_int_t least = step < 0 ? -1 : 0;
    json_int_t most = size + least;
    if (!json_is_integer(bound))
        return is_start == (step > 0) ? least : most;
    json_int_t index = json_integer_value(bound) + (json_integer_value(bound) < 0 ? size : 0);
    return index < least ? least : index > most ? most : index;
}

static json_t *slice(call *c)
{
    json_int_t size = (json_int_t)json_array_size(c->values[0]);
    json_int_t step = json_is_integer(c->values[3]) ? json_integer_value(c->values[3]) : 1;
    if (step == 0 || !is_in_range(step))
        return misused(c);
    json_int_t stop = slice_bound(c->values[2], size, step, false);
    json_t *part = jinja_keep(c->run, json_array());
    for (json_int_t at = slice_bound(c->values[1], size, step, true); (stop - at) * step > 0;
         at += step)
        append(c->run, part, json_array_get(c->values[0], at));
    return part;
}

static json_t *range(call *c)
{
    json_int_t at = c->count > 1 ? json_integer_value(c->values[0]) : 0;
    json_int_t stop = json_integer_value(c->values[c->count > 1]);
    json_int_t step = c->count > 2 ? json_integer_value(c->values[2]) : 1;
    if (step == 0 || !is_in_range(at) || !is_in_range(stop) || !is_in_range(step))
        return misused(c);
    json_t *numbers = jinja_keep(c->run, json_array());
    for (; (stop - at) * step > 0; at += step)
        append(c->run, numbers, integer(c, at));
    return numbers;
}

static json_t *length(call *c)
{
    const json_t *value = c->values[0];
    if (value && !json_is_string(value) && !json_is_array(value) && !json_is_object(value))
        return misused(c);
    json_int_t count = (json_int_t)size_of(value);
    for (size_t at = 0; at < json_string_length(value); at++)
        count -= (json_string_value(value)[at] & 0xc0) == 0x80; /* it continues a character */
    return integer(c, count);
}

static json_t *end_item(call *c)
{
    return json_array_get(c->values[0], is_named(c, "first") ? 0 : size_of(c->values[0]) - 1);
}

static json_t *pairs(call *c)
{
    json_t *object = c->values[0];
    json_t *list = jinja_keep(c->run, json_array());
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_t *pair = jinja_keep(c->run, json_array());
        append(c->run, pair, jinja_keep(c->run, json_string(json_object_iter_key(at))));
        append(c->run, pair, json_object_iter_value(at));
        append(c->run, list, pair);
    }
    return list;
}

static json_t *make_list(call *c)
{
    json_t *list = jinja_keep(c->run, json_array());
    for (size_t at = 0; at < c->count; at++) {
        if (!c->values[at])
            return misused(c);
        append(c->run, list, c->values[at]);
    }
    return list;
}

static json_t *make_object(call *c)
{
    json_t *object = c->keywords ? c->keywords : jinja_keep(c->run, json_object());
    for (size_t at = 0; at + 1 < c->count; at += 2) {
        if (!json_is_string(c->values[at]) || !c->values[at + 1])
            return misused(c);
        if (json_object_set(object, json_string_value(c->values[at]), c->values[at + 1]) != 0)
            return jinja_keep(c->run, NULL);
    }
    return object;
}

/* Only these may be changed, so that a template cannot change its messages. */
static json_t *make_namespace(call *c)
{
    json_t *object = make_object(c);
    if (json_object_setn_nocheck(c->run->namespaces, (const char *)&object, sizeof(json_t *),
                                 json_true()) != 0)
        return jinja_keep(c->run, NULL);
    return object;
}

/* The rest. */

static json_t *with_default(call *c)
{
    bool is_missing = jinja_is_true(c->values[2]) ? !jinja_is_true(c->values[0]) : !c->values[0];
    return !is_missing ? c->values[0] : c->count > 1 ? c->values[1] : jinja_string(c->run, NULL);
}

static json_t *raise_exception(call *c)
{
    const char *reason = json_string_value(c->values[0]);
    return jinja_fail(c->run, SM86T_ERROR_INVALID, "%s",
                      *reason ? reason : "it raises an exception, and gives no reason");
}

static json_t *format_now(call *c)
{
    time_t now = c->run->now;
    struct tm parts;
    char date[DATE_BYTES];
    if (!gmtime_r(&now, &parts))
        return misused(c);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    size_t size = strftime(date, sizeof date, json_string_value(c->values[0]), &parts);
#pragma GCC diagnostic pop
    return text(c, date, date + size);
}

/* A letter for each kind of value: undefined, object, array, string, integer, real, true, false and
 * null. */
static char letter_of(const json_t *value)
{
    static const char letters[] = {
        [JSON_OBJECT] = 'o', [JSON_ARRAY] = 'a', [JSON_STRING] = 's', [JSON_INTEGER] = 'i',
        [JSON_REAL] = 'r',   [JSON_TRUE] = 't',  [JSON_FALSE] = 'f',  [JSON_NULL] = 'n'};
    return value ? letters[json_typeof(value)] : 'u';
}

static const struct {
    const char *name;
    const char *letters;
} tests[] = {
    {"defined", "oasirtfn"}, {"undefined", "u"},   {"none", "n"},        {"string", "s"},
    {"mapping", "o"},        {"iterable", "uoas"}, {"sequence", "uoas"}, {"number", "irtf"},
    {"integer", "i"},        {"boolean", "tf"},    {"true", "t"},        {"false", "f"},
};

/* `takes` has a letter for each argument, with '*' for any value. Those after a '/' are optional,
 * and a '=' at the end allows keywords. NULL takes any number. */
static const struct builtin {
    char prefix;
    const char *name;
    const char *takes;
    json_t *(*apply)(call *c);
} builtins[] = {
    {0, "[]", "**", subscript},
    {0, "+", "ss", concatenate},
    {0, "==", "**", equal},
    {0, "!=", "**", equal},
    {0, "not", "*", negate},
    {0, "+", "ii", arithmetic},
    {0, "+", "aa", chain},
    {0, "-", "ii", arithmetic},
    {0, "*", "ii", arithmetic},
    {0, "%", "ii", arithmetic},
    {0, "//", "ii", arithmetic},
    {0, "unary -", "i", arithmetic},
    {0, "~", "**", concatenate},
    {0, "<", "ii", compare},
    {0, "<=", "ii", compare},
    {0, ">", "ii", compare},
    {0, ">=", "ii", compare},
    {0, "in", "**", contains},
    {0, "not in", "**", contains},
    {0, "[:]", "a**/*", slice},
    {0, "[...]", NULL, make_list},
    {0, "{...}", NULL, make_object},
    {0, "namespace", "/=", make_namespace},
    {0, "range", "i/ii", range},
    {0, "raise_exception", "s", raise_exception},
    {0, "strftime_now", "s", format_now},
    {'|', "trim", "*/s", strip},
    {'|', "length", "*", length},
    {'|', "count", "*", length},
    {'|', "first", "a", end_item},
    {'|', "last", "a", end_item},
    {'|', "items", "o", pairs},
    {'|', "string", "*", concatenate},
    {'|', "join", "a/s", join},
    {'|', "replace", "sss", replace},
    {'|', "default", "*/**", with_default},
    {'|', "tojson", "*/=", to_json},
    {'.', "strip", "s/s", strip},
    {'.', "lstrip", "s/s", strip},
    {'.', "rstrip", "s/s", strip},
    {'.', "startswith", "ss", has_affix},
    {'.', "endswith", "ss", has_affix},
    {'.', "split", "ss", split},
    {'.', "replace", "sss", replace},
    {'.', "items", "o", pairs},
    {'.', "get", "os/*", get},
};

static bool fits(call *c, const char *takes)
{
    if (!takes)
        return true;
    if (c->count < strcspn(takes, "/") || (c->keywords && !strchr(takes, '=')))
        return false;
    for (size_t at = 0; at < c->count; at++, takes++) {
        takes += *takes == '/';
        if (*takes != '*' && *takes != letter_of(c->values[at]))
            return false;
    }
    return true;
}

json_t *jinja_call(call *c)
{
    for (size_t at = 0; c->node->prefix == '?' && at < COUNT_OF(tests); at++) {
        if (is_named(c, tests[at].name))
            return json_boolean(strchr(tests[at].letters, letter_of(c->values[0])));
    }
    for (size_t at = 0; at < c->count; at++) {
        if (!jinja_spend(c->run, ITEM_BYTES + json_string_length(c->values[at])))
            return NULL;
    }
    bool is_known = false;
    for (const struct builtin *row = builtins; row < builtins + COUNT_OF(builtins); row++) {
        if (row->prefix != c->node->prefix || !is_named(c, row->name))
            continue;
        if (fits(c, row->takes))
            return row->apply(c);
        is_known = true;
    }
    return is_known ? misused(c)
                    : jinja_fail(c->run, SM86T_ERROR_UNSUPPORTED, "\"%s\" is not supported",
                                 c->node->name);
}
