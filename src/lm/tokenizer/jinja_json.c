/* The filter tojson, which must spell a value byte for byte as Python's json.dumps does. */
#include "jinja.h"
#include "json.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NUMBER_BYTES = 32,
    LEAST_PLAIN_EXPONENT = -4, /* outside these, a real is printed with its exponent */
    MOST_PLAIN_EXPONENT = 15
};

struct speller {
    struct jinja_run *run;
    int indent;
    struct lm_bytes text;
};

static void put(struct speller *s, const char *text)
{
    lm_bytes_append_text(&s->text, text);
}

static void spell_string(struct speller *s, const char *bytes, size_t size)
{
    static const char *const escapes[] = {
        ['"'] = "\\\"", ['\\'] = "\\\\", ['\b'] = "\\b", ['\f'] = "\\f",
        ['\n'] = "\\n", ['\r'] = "\\r",  ['\t'] = "\\t"};
    put(s, "\"");
    for (size_t at = 0; at < size; at++) {
        unsigned char byte = bytes[at];
        char escape[sizeof "\\u0000"];
        if (byte < COUNT_OF(escapes) && escapes[byte]) {
            put(s, escapes[byte]);
        } else if (byte < ' ') {
            snprintf(escape, sizeof escape, "\\u%04x", byte);
            put(s, escape);
        } else {
            lm_bytes_append(&s->text, &byte, 1);
        }
    }
    put(s, "\"");
}

static void spell_integer(struct speller *s, long long number)
{
    char text[NUMBER_BYTES];
    snprintf(text, sizeof text, "%lld", number);
    put(s, text);
}

/* The fewest that read back as the same number. Gives the exponent of the first. */
static int shortest_digits(char digits[NUMBER_BYTES], double magnitude)
{
    char text[NUMBER_BYTES];
    for (int count = 1; count <= DBL_DECIMAL_DIG; count++) {
        snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
        /* At a power of two the doubles are closer below, so only the next decimal up may do. */
        char *last = strchr(text, 'e') - 1;
        if (strtod(text, NULL) < magnitude && *last != '9')
            (*last)++;
        if (strtod(text, NULL) == magnitude)
            break;
    }
    const char *at = text;
    for (; *at != 'e'; at++) {
        if (*at >= '0' && *at <= '9') /* the point is the locale's */
            *digits++ = *at;
    }
    *digits = '\0';
    return (int)strtol(at + 1, NULL, 10);
}

static void spell_real(struct speller *s, const json_t *value)
{
    double real = json_real_value(value);
    if (fabs(real) >= 0x1p63) /* it may have been a whole number, whose last digits are lost */
        jinja_fail(s->run, SM86T_ERROR_UNSUPPORTED,
                   "tojson of %s, which is beyond 64 bits, is not supported",
                   lm_json_quote(value).text);
    char digits[NUMBER_BYTES];
    int exponent = shortest_digits(digits, fabs(real));
    int count = (int)strlen(digits);
    bool is_plain = exponent >= LEAST_PLAIN_EXPONENT && exponent <= MOST_PLAIN_EXPONENT;
    int whole = is_plain ? exponent + 1 : 1; /* the digits before the point */
    int end = is_plain && count <= whole ? whole + 1 : count;
    put(s, signbit(real) ? "-" : "");
    for (int at = whole > 0 ? 0 : whole - 1; at < end; at++) {
        put(s, at == whole ? "." : "");
        lm_bytes_append(&s->text, at >= 0 && at < count ? &digits[at] : "0", 1);
    }
    snprintf(digits, sizeof digits, "e%+03d", exponent);
    put(s, is_plain ? "" : digits);
}

static void start_line(struct speller *s, int depth)
{
    if (s->indent == JINJA_ONE_LINE)
        return;
    put(s, "\n");
    for (int column = 0; column < depth * s->indent; column++)
        put(s, " ");
}

static void spell(struct speller *s, json_t *value, int depth);

static void spell_container(struct speller *s, json_t *value, int depth)
{
    size_t count = json_array_size(value) + json_object_size(value);
    void *member = json_object_iter(value);
    put(s, json_is_array(value) ? "[" : "{");
    for (size_t at = 0; at < count; at++) {
        if (at > 0)
            put(s, s->indent == JINJA_ONE_LINE ? ", " : ",");
        start_line(s, depth + 1);
        if (member) {
            spell_string(s, json_object_iter_key(member), json_object_iter_key_len(member));
            put(s, ": ");
        }
        spell(s, member ? json_object_iter_value(member) : json_array_get(value, at), depth + 1);
        member = json_object_iter_next(value, member);
    }
    if (count > 0)
        start_line(s, depth);
    put(s, json_is_array(value) ? "]" : "}");
}

static void spell(struct speller *s, json_t *value, int depth)
{
    static const char *const words[] = {
        [JSON_TRUE] = "true", [JSON_FALSE] = "false", [JSON_NULL] = "null"};
    if (json_is_array(value) || json_is_object(value))
        spell_container(s, value, depth);
    else if (json_is_string(value))
        spell_string(s, json_string_value(value), json_string_length(value));
    else if (json_is_real(value))
        spell_real(s, value);
    else if (json_is_integer(value))
        spell_integer(s, json_integer_value(value));
    else
        put(s, words[json_typeof(value)]);
}

json_t *jinja_to_json(struct jinja_run *run, json_t *value, int indent)
{
    if (!jinja_spend_on_all(run, value))
        return NULL;
    struct speller s = {run, indent};
    spell(&s, value, 0);
    json_t *text = s.text.out_of_memory ? NULL : json_stringn_nocheck(s.text.data, s.text.size);
    lm_bytes_free(&s.text);
    return jinja_keep(run, text);
}
