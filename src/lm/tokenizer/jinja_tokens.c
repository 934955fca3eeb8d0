/* Cuts a template into tokens, and applies the rules for white space around tags: "-" and "+",
 * and Jinja's trim_blocks and lstrip_blocks. */
#include "file.h"
#include "jinja.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum {
    TAG_BYTES = 2,
    DECIMAL = 10,
    HEXADECIMAL = 16
};

struct scanner {
    json_t *tokens;
    const char *source;
    const char *at;
    struct lm_bytes text;
};

/* Takes over `value`. */
static sm86t_status put(struct scanner *s, enum jinja_token_kind kind, json_t *value)
{
    bool is_kept = json_array_append_new(s->tokens, json_pack("[io]", kind, value)) == 0;
    return is_kept ? SM86T_OK : lm_out_of_memory();
}

static sm86t_status put_word(struct scanner *s, size_t size)
{
    s->at += size;
    return put(s, JINJA_WORD, json_stringn_nocheck(s->at - size, size));
}

static sm86t_status refuse(const struct scanner *s)
{
    return lm_fail(SM86T_ERROR_UNSUPPORTED, "it cannot be read from \"%.30s\"", s->at);
}

/* `s->at` is just past a backslash. */
static sm86t_status scan_escape(struct scanner *s)
{
    static const char letters[] = "nrt\\'\"";
    static const char meanings[] = "\n\r\t\\'\"";
    const char *letter = *s->at ? strchr(letters, *s->at) : NULL;
    if (letter) {
        lm_bytes_append(&s->text, &meanings[letter - letters], 1);
        s->at++;
        return SM86T_OK;
    }
    char digits[sizeof "ffff"] = "";
    if (*s->at != 'u' || strspn(s->at + 1, "0123456789abcdefABCDEF") < sizeof digits - 1)
        return refuse(s);
    memcpy(digits, s->at + 1, sizeof digits - 1);
    int32_t code_point = (int32_t)strtol(digits, NULL, HEXADECIMAL);
    if (!utf8proc_codepoint_valid(code_point))
        return refuse(s);
    uint8_t character[4];
    lm_bytes_append(&s->text, character, utf8proc_encode_char(code_point, character));
    s->at += sizeof digits;
    return SM86T_OK;
}

static sm86t_status scan_string(struct scanner *s)
{
    char quote = *s->at++;
    s->text.size = 0;
    lm_bytes_append_text(&s->text, "");
    while (*s->at != quote) {
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, *s->at, "it ends inside a string");
        if (*s->at++ == '\\')
            LM_TRY(scan_escape(s));
        else
            lm_bytes_append(&s->text, s->at - 1, 1);
    }
    s->at++;
    LM_TRY(lm_bytes_status(&s->text));
    return put(s, JINJA_LITERAL, json_stringn_nocheck(s->text.data, s->text.size));
}

static sm86t_status scan_token(struct scanner *s)
{
    const char *at = s->at;
    if (*at == '\'' || *at == '"')
        return scan_string(s);
    if (isdigit((uint8_t)*at)) {
        char *end;
        long long number = strtoll(at, &end, DECIMAL);
        if (*end == '.' || number > INT32_MAX)
            return refuse(s);
        s->at = end;
        return put(s, JINJA_LITERAL, json_integer(number));
    }
    size_t size = 0;
    while (isalnum((uint8_t)at[size]) || at[size] == '_')
        size++;
    if (size)
        return size <= JINJA_MOST_NAME_BYTES ? put_word(s, size) : refuse(s);
    if (!*at || !strchr("=!<>+-*/%~|.,:()[]{}", *at))
        return refuse(s);
    bool is_pair = (strchr("=!<>", at[0]) && at[1] == '=') || (at[0] == '/' && at[1] == '/');
    return put_word(s, is_pair ? 2 : 1);
}

/* From inside a tag to just past its end. `*sign` is the "-" or "+" before that end, or 0. */
static sm86t_status scan_tag(struct scanner *s, char kind, char *sign)
{
    const char end[] = {kind == '{' ? '}' : kind, '}', '\0'};
    for (int braces = 0;;) {
        s->at += strspn(s->at, " \t\n");
        *sign = *s->at == '-' || *s->at == '+' ? *s->at : '\0';
        if (braces == 0 && strncmp(s->at + !!*sign, end, TAG_BYTES) == 0) {
            s->at += !!*sign;
            if (kind != '#')
                return put_word(s, TAG_BYTES);
            s->at += TAG_BYTES;
            return SM86T_OK;
        }
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, *s->at, "it ends inside a tag");
        if (kind == '#') {
            s->at++;
            continue;
        }
        braces += (*s->at == '{') - (*s->at == '}');
        LM_TRY(scan_token(s));
    }
}

/* The text up to a tag, or to the end. */
static sm86t_status scan_text(struct scanner *s)
{
    const char *begin = s->at;
    while (*s->at && !(s->at[0] == '{' && s->at[1] && strchr("{%#", s->at[1])))
        s->at++;
    const char *end = s->at;
    if (*end && end[TAG_BYTES] == '-') {
        jinja_strip(&begin, &end, NULL, "r");
    } else if (*end && end[1] != '{' && end[TAG_BYTES] != '+') {
        const char *line = end;
        while (line > begin && (line[-1] == ' ' || line[-1] == '\t'))
            line--;
        if (line == s->source || line[-1] == '\n')
            end = line;
    }
    return begin == end ? SM86T_OK : put(s, JINJA_TEXT, json_stringn_nocheck(begin, end - begin));
}

static sm86t_status scan(struct scanner *s)
{
    const char *end = s->source + strlen(s->source);
    LM_TRY(scan_text(s));
    while (*s->at) {
        char kind = s->at[1];
        if (kind == '#')
            s->at += TAG_BYTES;
        else
            LM_TRY(put_word(s, TAG_BYTES));
        s->at += *s->at == '-' || *s->at == '+';
        char sign;
        LM_TRY(scan_tag(s, kind, &sign));
        if (sign == '-')
            jinja_strip(&s->at, &end, NULL, "l");
        else if (!sign && kind != '{' && *s->at == '\n')
            s->at++;
        LM_TRY(scan_text(s));
    }
    return put(s, JINJA_END, json_string("the end"));
}

/* Jinja makes every line end an LF, and drops one from the end. */
sm86t_status jinja_tokenize(json_t *tokens, const char *source)
{
    LM_TRY(lm_check_size("it", strlen(source), JINJA_MOST_SOURCE_BYTES));
    struct lm_bytes plain = {0};
    lm_bytes_append_text(&plain, "");
    for (const char *at = source; *at; at++) {
        at += at[0] == '\r' && at[1] == '\n';
        bool is_line_end = *at == '\r' || *at == '\n';
        if (!is_line_end || at[1])
            lm_bytes_append(&plain, is_line_end ? "\n" : at, 1);
    }
    struct scanner s = {tokens, plain.data, plain.data};
    sm86t_status status = plain.out_of_memory ? lm_out_of_memory() : scan(&s);
    lm_bytes_free(&s.text);
    lm_bytes_free(&plain);
    return status;
}
