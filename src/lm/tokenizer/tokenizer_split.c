#include "tokenizer_split.h"

#include "bytes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Oniguruma's \s. PCRE2's also has U+180E. */
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

enum {
    MESSAGE_BYTES = 120,
    STEPS_AT_A_PLACE = 1000,
    SPARE_STEPS = 1 << 20,
    SPARE_STEPS_A_BYTE = 64,
    UTF8_CONTINUATION_MASK = 0xc0,
    UTF8_CONTINUATION = 0x80
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Whether what starts here means one thing to Oniguruma and another to PCRE2. */
static bool differs(const char *at, bool in_class, bool in_property)
{
    if (at[0] == '\\')
        return isalnum((uint8_t)at[1]) && !strchr(in_class ? "spPdrntf" : "sSpPdrntf", at[1]);
    if (in_class)
        return at[0] == '[' || starts_with(at, "&&");
    return starts_with(at, "(?m") || starts_with(at, "{,") || starts_with(at, "(?i)") ||
           (starts_with(at, "}+") && !in_property);
}

static sm86t_status translate(struct lm_bytes *out, const char *pattern)
{
    bool in_class = false;
    bool in_property = false;
    lm_bytes_append_text(out, "");
    for (const char *at = pattern; *at;) {
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !differs(at, in_class, in_property),
                  "the split pattern is not supported from \"%.20s\"", at);
        size_t length = at[0] == '\\' && at[1] ? 2 : 1;
        if (starts_with(at, "\\s"))
            lm_bytes_append_text(out, in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
        else if (starts_with(at, "\\S"))
            lm_bytes_append_text(out, "[^" WHITE_SPACE "]");
        else
            lm_bytes_append(out, at, length);
        in_class = at[0] == '[' || (in_class && at[0] != ']');
        in_property =
            starts_with(at, "\\p") || starts_with(at, "\\P") || (in_property && at[0] != '}');
        at += length;
    }
    return lm_bytes_status(out);
}

static sm86t_status pcre2_failure(sm86t_status status, const char *what, int code)
{
    PCRE2_UCHAR message[MESSAGE_BYTES];
    pcre2_get_error_message(code, message, sizeof message);
    return lm_fail(status, "%s: %s", what, (const char *)message);
}

static sm86t_status compile(pcre2_code **code, const struct lm_bytes *pattern)
{
    int error;
    PCRE2_SIZE offset;
    *code = pcre2_compile((PCRE2_SPTR)pattern->data, pattern->size,
                          PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_USE_OFFSET_LIMIT, &error,
                          &offset, NULL);
    if (!*code && error == PCRE2_ERROR_HEAP_FAILED)
        return lm_out_of_memory();
    if (!*code)
        return pcre2_failure(SM86T_ERROR_UNSUPPORTED, "the split pattern is not supported", error);
    pcre2_jit_compile(*code, PCRE2_JIT_COMPLETE); /* without it, matching is only slower */
    return SM86T_OK;
}

sm86t_status lm_split_rules_add(struct lm_split_rules *rules, const char *pattern)
{
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, rules->count < LM_MOST_SPLIT_RULES,
              "more than %d split rules are not supported", LM_MOST_SPLIT_RULES);
    size_t index = rules->count++;
    rules->patterns[index] = strdup(pattern);
    if (!rules->patterns[index])
        return lm_out_of_memory();
    struct lm_bytes translated = {0};
    sm86t_status status = translate(&translated, pattern);
    if (status == SM86T_OK)
        status = compile(&rules->codes[index], &translated);
    lm_bytes_free(&translated);
    return status;
}

void lm_split_rules_free(struct lm_split_rules *rules)
{
    for (size_t at = 0; at < rules->count; at++) {
        free(rules->patterns[at]);
        pcre2_code_free(rules->codes[at]);
    }
}

sm86t_status lm_splitter_open(struct lm_splitter *splitter, size_t size)
{
    splitter->match = pcre2_match_data_create(1, NULL);
    splitter->limits = pcre2_match_context_create(NULL);
    splitter->spare_steps = SPARE_STEPS + (uint64_t)SPARE_STEPS_A_BYTE * size;
    return splitter->match && splitter->limits ? SM86T_OK : lm_out_of_memory();
}

void lm_splitter_close(struct lm_splitter *splitter)
{
    pcre2_match_data_free(splitter->match);
    pcre2_match_context_free(splitter->limits);
}

struct search {
    const pcre2_code *code;
    const char *text;
    size_t size;
};

/* A match that starts from `first` to `last`, in at most `steps` at each of those places. */
static int match(struct lm_splitter *splitter, struct search search, size_t first, size_t last,
                 uint64_t steps)
{
    pcre2_set_offset_limit(splitter->limits, last);
    pcre2_set_match_limit(splitter->limits, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
    return pcre2_match(search.code, (PCRE2_SPTR)search.text, search.size, first,
                       PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, splitter->match, splitter->limits);
}

/* PCRE2 does not say how many steps it took, so the allowance is raised until it is enough. */
static int match_at(struct lm_splitter *splitter, struct search search, size_t place)
{
    for (uint64_t steps = STEPS_AT_A_PLACE;; steps *= 2) {
        int found = match(splitter, search, place, place, steps);
        if (found != PCRE2_ERROR_MATCHLIMIT || splitter->spare_steps < steps)
            return found;
        splitter->spare_steps -= steps;
    }
}

/* A long run of spaces needs many steps once. A pattern that backtracks without end needs them
 * again and again, and runs out. */
static int match_from(struct lm_splitter *splitter, struct search search, size_t first)
{
    int found = match(splitter, search, first, PCRE2_UNSET, STEPS_AT_A_PLACE);
    if (found != PCRE2_ERROR_MATCHLIMIT)
        return found;
    found = PCRE2_ERROR_NOMATCH;
    for (size_t place = first; found == PCRE2_ERROR_NOMATCH && place < search.size; place++) {
        if ((search.text[place] & UTF8_CONTINUATION_MASK) != UTF8_CONTINUATION)
            found = match_at(splitter, search, place);
    }
    return found;
}

static sm86t_status split_by(struct lm_splitter *splitter, size_t rule, const char *text,
                             size_t size)
{
    if (size == 0)
        return SM86T_OK;
    if (rule == splitter->rules->count)
        return splitter->take(splitter->context, text, size);
    for (size_t at = 0; at < size;) {
        int found =
            match_from(splitter, (struct search){splitter->rules->codes[rule], text, size}, at);
        if (found == PCRE2_ERROR_NOMATCH)
            return split_by(splitter, rule + 1, text + at, size - at);
        if (found < 0)
            return pcre2_failure(SM86T_ERROR_UNSUPPORTED, "cannot split the text", found);
        const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(splitter->match);
        size_t begin = bounds[0];
        size_t end = bounds[1];
        LM_TRY(split_by(splitter, rule + 1, text + at, begin - at));
        LM_TRY(split_by(splitter, rule + 1, text + begin, end - begin));
        at = end;
    }
    return SM86T_OK;
}

sm86t_status lm_split(struct lm_splitter *splitter, const char *text, size_t size)
{
    return split_by(splitter, 0, text, size);
}

/* Of the character that ends at `end`, which is above 0. */
static utf8proc_category_t category_before(const char *text, size_t end)
{
    size_t start = end - 1;
    while (start > 0 && (text[start] & UTF8_CONTINUATION_MASK) == UTF8_CONTINUATION)
        start--;
    utf8proc_int32_t code_point;
    utf8proc_iterate((const uint8_t *)text + start, end - start, &code_point);
    return utf8proc_category(code_point);
}

static bool is_visible(utf8proc_category_t category)
{
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_SO;
}

static bool is_letter_or_number(utf8proc_category_t category)
{
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
           (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

/* No word goes on from a visible character to a space; from a letter or number to a line end or to
 * punctuation; or past a line end that stands alone between visible characters. Added tokens are
 * spelled with ASCII's punctuation, so only that of other scripts counts, which may have no spaces.
 */
static bool may_cut_before(const char *text, size_t at, size_t size)
{
    utf8proc_int32_t next;
    if (utf8proc_iterate((const uint8_t *)text + at, size - at, &next) < 0)
        return false; /* within a character */
    utf8proc_category_t before = category_before(text, at);
    utf8proc_category_t after = utf8proc_category(next);
    if (next == ' ')
        return is_visible(before);
    if (text[at - 1] == '\n')
        return at > 1 && is_visible(category_before(text, at - 1)) && is_visible(after);
    return is_letter_or_number(before) &&
           (next == '\n' || (next > INT8_MAX && after == UTF8PROC_CATEGORY_PO));
}

size_t lm_split_safe_end(const char *text, size_t from, size_t size)
{
    for (size_t at = size ? size - 1 : 0; at > from; at--) {
        if (may_cut_before(text, at, size))
            return at;
    }
    return 0;
}
