/* Parsing JSON within our limits, and around what Jansson 2.14 does when memory runs out. */
#include "json.h"

#include "abi.h"
#include "bytes.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    TOKEN_MARGIN = 8 /* Jansson keeps the character after a token too */
};

struct extent {
    size_t size;          /* up to the bracket that closes the first, or all of the text */
    size_t longest_token; /* or more */
    bool is_closed;
};

static size_t skip_space(const char *text, size_t size, size_t at)
{
    while (at < size && text[at] && strchr(" \t\r\n", text[at]))
        at++;
    return at;
}

static sm86t_status refuse_at(const char *text, size_t at, json_error_t *error, sm86t_status status)
{
    *error = (json_error_t){.line = 1, .column = 1};
    for (size_t i = 0; i < at; i++) {
        error->line += text[i] == '\n';
        error->column = text[i] == '\n' ? 1 : error->column + ((text[i] & 0xC0) != 0x80);
    }
    snprintf(error->text, sizeof error->text, "%s", sm86t_last_error());
    return status;
}

/* Counts brackets and commas, which is quick and takes no memory. Other faults are Jansson's to
 * find. After a failure, `extent->size` is where it is. */
static sm86t_status measure(struct extent *extent, const char *text, size_t size)
{
    size_t values = 0;
    size_t depth = 0;
    bool in_string = false;
    size_t last_comma = skip_space(text, size, 0);
    *extent = (struct extent){last_comma};
    LM_DEMAND(SM86T_ERROR_FORMAT, last_comma < size, "it is empty");
    LM_DEMAND(SM86T_ERROR_FORMAT, text[last_comma] == '{' || text[last_comma] == '[',
              "it is no JSON object, which would begin with '{'");
    for (size_t at = last_comma; at < size && !extent->is_closed; at++) {
        char byte = text[at];
        in_string ^= byte == '"';
        at += byte == '\\' && at + 1 < size;
        extent->size = at + 1;
        if (extent->size - last_comma > extent->longest_token)
            extent->longest_token = extent->size - last_comma;
        if (in_string)
            continue;
        bool opens = byte == '[' || byte == '{';
        last_comma = byte == ',' ? at : last_comma;
        values += opens || byte == ',';
        depth += opens - (byte == ']' || byte == '}');
        extent->is_closed = depth == 0;
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, depth <= LM_JSON_MOST_DEPTH,
                  "it is nested deeper than the limit of %d", LM_JSON_MOST_DEPTH);
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, values <= LM_JSON_MOST_VALUES,
                  "it has more values than the limit of %d", LM_JSON_MOST_VALUES);
    }
    return SM86T_OK;
}

/* If Jansson cannot grow its buffer for a token it drops a byte and reads on, and aborts or reads
 * past the buffer if that was the token's last. So it is given `[0.000..., TEXT]`, with a number
 * longer than any token of the text. The buffer grows only within that, where errno shows a failure
 * in time to stop. */
enum piece_name {
    OPENING,
    ZEROS,
    COMMA,
    TEXT,
    CLOSING,
    PIECES
};

struct feed {
    struct {
        const char *bytes; /* NULL for zeros */
        size_t size;
    } pieces[PIECES];
    int current;
    bool lost_a_byte;
};

static size_t feed_more(void *buffer, size_t room, void *context)
{
    struct feed *feed = context;
    feed->lost_a_byte |= feed->current == ZEROS && errno == ENOMEM;
    errno = 0;
    while (feed->current < PIECES && !feed->pieces[feed->current].size)
        feed->current++;
    if (feed->lost_a_byte || feed->current == PIECES)
        return 0;
    const char **bytes = &feed->pieces[feed->current].bytes;
    size_t *left = &feed->pieces[feed->current].size;
    size_t size = *left < room ? *left : room;
    *left -= size;
    if (!*bytes) {
        memset(buffer, '0', size); /* NOLINT(bugprone-suspicious-memset-usage): the digit */
        return size;
    }
    memcpy(buffer, *bytes, size);
    *bytes += size;
    return size;
}

static sm86t_status load_first_value(json_t **document, const char *text,
                                     const struct extent *extent, size_t flags, json_error_t *error)
{
    /* The buffer grows at an even byte, and this makes the comma an odd one. */
    size_t zeros = (extent->longest_token + TOKEN_MARGIN) & ~(size_t)1;
    struct feed feed = {{
        [OPENING] = {"[0.", 3},
        [ZEROS] = {NULL, zeros},
        [COMMA] = {",\n", 2},
        [TEXT] = {text, extent->size},
        [CLOSING] = {"]", extent->is_closed},
    }};
    json_t *pair = json_load_callback(feed_more, &feed, flags, error);
    error->line -= error->line > 1;
    /* It calls any other lack of memory a fault of syntax. */
    if (!pair && (feed.lost_a_byte || errno == ENOMEM || !error->text[0]))
        return lm_out_of_memory();
    LM_DEMAND(SM86T_ERROR_FORMAT, pair, "%s", error->text);
    *document = json_incref(json_array_get(pair, 1));
    json_decref(pair);
    return SM86T_OK;
}

static sm86t_status load(json_t **document, const char *text, size_t size, size_t flags,
                         json_error_t *error)
{
    struct extent extent;
    *document = NULL;
    sm86t_status status = measure(&extent, text, size);
    if (status != SM86T_OK)
        return refuse_at(text, extent.size, error, status);
    LM_TRY(load_first_value(document, text, &extent, flags, error));
    size_t end = skip_space(text, size, extent.size);
    if (end == size)
        return SM86T_OK;
    json_decref(*document);
    *document = NULL;
    return refuse_at(text, end, error,
                     lm_fail(SM86T_ERROR_FORMAT, "there is more after its closing bracket"));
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

/* Makes each such number a real, by giving up its last two digits. No column moves. */
static void respell_large_numbers(char *text, size_t size)
{
    bool in_string = false;
    for (size_t at = 0; at < size; at++) {
        if (!in_string && strchr(",]} \t\r\n", text[at]) && is_too_large(text, at)) {
            text[at - 2] = 'e';
            text[at - 1] = '2';
        }
        in_string ^= text[at] == '"';
        at += text[at] == '\\';
    }
}

sm86t_status lm_json_parse(json_t **document, const char *text, size_t size, size_t flags,
                           json_error_t *error)
{
    sm86t_status status = load(document, text, size, flags, error);
    if (status != SM86T_ERROR_FORMAT || json_error_code(error) != json_error_numeric_overflow)
        return status;
    struct lm_bytes respelled = {0};
    lm_bytes_append(&respelled, text, size);
    LM_TRY(lm_bytes_status(&respelled));
    respell_large_numbers(respelled.data, size);
    status = load(document, respelled.data, size, flags, error);
    lm_bytes_free(&respelled);
    return status;
}
