#include "run_file.h"

#include "abi.h"
#include "text_file.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum {
    PLACE_BYTES = 512,
    FORMAT_VERSION = 1,
    MOST_BYTES = 1 << 20,
    EVENTS_TO_THE_ROOT = 3, /* the stream's start, the document's, and the root's first */
    MOST_DEPTH = 32,
    MOST_NAMES = 64 /* anchors, aliases and %TAG directives */
};

static const char VERSION_KEY[] = "format_version";

/* What looks like a space in an editor, and is none to YAML. */
static const struct {
    const char *bytes;
    const char *name;
} unseen_faults[] = {{"\n\t", "a tab: indent with spaces"}, {"\xc2\xa0", "a no-break space"}};

/* From 0, as libyaml counts. */
static size_t line_at(const char *text, const char *place)
{
    size_t line = 0;
    for (; text < place; text++)
        line += *text == '\n';
    return line;
}

static sm86t_status refuse_syntax(const yaml_parser_t *parser, const char *path, const char *text)
{
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return lm_out_of_memory();
    /* The scanner may find a fault, other than a tab, lines after the token that has it. */
    bool is_tab = strstr(parser->problem, " tab ");
    bool has_start = parser->error == YAML_SCANNER_ERROR && parser->context && !is_tab;
    size_t line = has_start ? parser->context_mark.line : parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR)
        line = line_at(text, text + parser->problem_offset);
    lm_set_message("%s:%zu: this is not YAML: %s%s%s", path, line + 1, parser->problem,
                   parser->context ? ", " : "", parser->context ? parser->context : "");
    for (size_t at = 0; at < COUNT_OF(unseen_faults); at++) {
        const char *found = strstr(text, unseen_faults[at].bytes);
        if (found)
            lm_set_message("%s (line %zu has %s)", sm86t_last_error(), line_at(text, found + 1) + 1,
                           unseen_faults[at].name);
    }
    return SM86T_ERROR_FORMAT;
}

/* It reads events, since yaml_parser_load leaks if memory runs out at a list. */
struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors;
    const char *path, *text;
};

/* Close it even after a failure. */
static sm86t_status open_reader(struct reader *reader, const char *path, const char *text,
                                size_t size)
{
    *reader = (struct reader){.anchors = json_object(), path, text};
    if (!reader->anchors || !yaml_parser_initialize(&reader->parser))
        return lm_out_of_memory();
    yaml_parser_set_input_string(&reader->parser, (const unsigned char *)text, size);
    return SM86T_OK;
}

static void close_reader(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    json_decref(reader->anchors);
}

static sm86t_status advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event)
               ? SM86T_OK
               : refuse_syntax(&reader->parser, reader->path, reader->text);
}

static size_t line_of(const struct reader *reader)
{
    return reader->event.start_mark.line + 1;
}

static bool spells_null(const char *text)
{
    return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

/* A text with a NUL, at which a path would silently end, is no text. */
static json_t *scalar_of(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length)
        return json_object();
    bool is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && spells_null(text);
    return is_null ? json_null() : json_string_nocheck(text);
}

static sm86t_status read_value(struct reader *reader, json_t **value);

/* What is no list of texts becomes an empty object. */
static sm86t_status read_collection(struct reader *reader, json_t **value)
{
    const yaml_event_t *event = &reader->event;
    bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
    *value = json_array();
    LM_TRY(advance(reader));
    while (event->type != YAML_SEQUENCE_END_EVENT && event->type != YAML_MAPPING_END_EVENT) {
        json_t *item;
        sm86t_status status = read_value(reader, &item);
        is_list &= json_is_string(item);
        *value = lm_json_and(*value, item);
        LM_TRY(status);
    }
    if (*value && !is_list) {
        json_decref(*value);
        *value = json_object();
    }
    return SM86T_OK;
}

/* From a node's first event to the one after its last. Drop the value even after a failure. */
static sm86t_status read_value(struct reader *reader, json_t **value)
{
    /* Every kind of node has its anchor in this place. */
    const char *name = (const char *)reader->event.data.alias.anchor;
    if (reader->event.type == YAML_ALIAS_EVENT) {
        *value = json_incref(json_object_get(reader->anchors, name));
        LM_DEMAND(SM86T_ERROR_FORMAT, *value, "%s:%zu: this is not YAML: found undefined alias",
                  reader->path, line_of(reader));
        return advance(reader);
    }
    char *anchor = name ? strdup(name) : NULL;
    bool lacks_memory = name && !anchor;
    sm86t_status status = SM86T_OK;
    if (reader->event.type == YAML_SCALAR_EVENT)
        *value = scalar_of(&reader->event);
    else
        status = read_collection(reader, value);
    lacks_memory |= !*value || (anchor && json_object_set(reader->anchors, anchor, *value) != 0);
    free(anchor);
    LM_TRY(status);
    return lacks_memory ? lm_out_of_memory() : advance(reader);
}

/* The entries are an object, in which each key has an array of these. */
enum {
    ENTRY_LINE,
    ENTRY_VALUE
};

static long long line_of_entry(const json_t *entry)
{
    return json_integer_value(json_array_get(entry, ENTRY_LINE));
}

static sm86t_status add_entry(const struct reader *reader, json_t *entries, size_t line,
                              const char *key, json_t *value)
{
    LM_DEMAND(SM86T_ERROR_FORMAT, key, "%s:%zu: a key must be a name", reader->path, line);
    const json_t *earlier = json_object_get(entries, key);
    LM_DEMAND(SM86T_ERROR_FORMAT, !earlier, "%s:%zu: %s was given already, on line %lld",
              reader->path, line, key, line_of_entry(earlier));
    json_t *entry = lm_json_and(json_array(), json_integer((json_int_t)line));
    entry = lm_json_and(entry, json_incref(value));
    return json_object_set_new_nocheck(entries, key, entry) == 0 ? SM86T_OK : lm_out_of_memory();
}

static sm86t_status read_entries(struct reader *reader, json_t *entries)
{
    LM_TRY(advance(reader));
    while (reader->event.type != YAML_MAPPING_END_EVENT) {
        size_t line = line_of(reader);
        json_t *key;
        json_t *value = NULL;
        sm86t_status status = read_value(reader, &key);
        if (status == SM86T_OK)
            status = read_value(reader, &value);
        if (status == SM86T_OK)
            status = add_entry(reader, entries, line, json_string_value(key), value);
        json_decref(key);
        json_decref(value);
        LM_TRY(status);
    }
    return SM86T_OK;
}

static sm86t_status read_document(struct reader *reader, json_t *entries, bool *has_read_one)
{
    size_t line = line_of(reader);
    if (reader->event.type == YAML_MAPPING_START_EVENT && !*has_read_one) {
        *has_read_one = true;
        return read_entries(reader, entries);
    }
    json_t *root;
    sm86t_status status = read_value(reader, &root);
    bool is_empty = json_is_null(root);
    json_decref(root);
    if (status != SM86T_OK || is_empty)
        return status;
    return lm_fail(SM86T_ERROR_FORMAT, "%s:%zu: %s", reader->path, line,
                   *has_read_one
                       ? "a second document starts here, but a run file is one"
                       : "a run file is lines of `key: value`, with a space after the colon");
}

static sm86t_status read_documents(struct reader *reader, json_t *entries)
{
    for (bool has_read_one = false; reader->event.type != YAML_STREAM_END_EVENT;) {
        bool starts = reader->event.type == YAML_DOCUMENT_START_EVENT;
        LM_TRY(advance(reader));
        if (starts)
            LM_TRY(read_document(reader, entries, &has_read_one));
    }
    return SM86T_OK;
}

/* Takes over `value`. */
static sm86t_status deliver(lm_entry_visitor *visit, void *context, const char *place,
                            const char *key, json_t *value)
{
    sm86t_status status = value ? visit(context, place, key, value) : lm_out_of_memory();
    json_decref(value);
    return lm_within(status, "%s", place);
}

/* Before any other key, which a later version may have added. A file that states none is of 1. */
static sm86t_status check_version(const json_t *entry, const char *path)
{
    const char *text = json_string_value(json_array_get(entry, ENTRY_VALUE));
    const char *version = text ? text : "that is no number";
    char *end;
    LM_DEMAND(SM86T_ERROR_FORMAT, !entry || (strtol(version, &end, 10) == FORMAT_VERSION && !*end),
              "%s:%lld: it has format version %.40s, and this library reads %d", path,
              line_of_entry(entry), version, FORMAT_VERSION);
    return SM86T_OK;
}

static sm86t_status deliver_all(json_t *entries, const char *path, lm_entry_visitor *visit,
                                void *context)
{
    LM_TRY(check_version(json_object_get(entries, VERSION_KEY), path));
    json_object_del(entries, VERSION_KEY);
    for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at)) {
        const json_t *entry = json_object_iter_value(at);
        char place[PLACE_BYTES];
        snprintf(place, sizeof place, "%s:%lld", path, line_of_entry(entry));
        LM_TRY(deliver(visit, context, place, json_object_iter_key(at),
                       json_incref(json_array_get(entry, ENTRY_VALUE))));
    }
    return SM86T_OK;
}

/* YAML allows a tab on a line that is blank or a comment, and libyaml does not. */
static void untab_empty_lines(char *text)
{
    for (char *line = text; *line; line += strcspn(line, "\r\n"), line += *line != '\0') {
        size_t indent = strspn(line, " \t");
        if (strchr("#\r\n", line[indent]))
            memset(line, ' ', indent);
    }
}

/* libyaml takes quadratic time over nesting and over names, and each alias is a copy to us. So they
 * are counted before a document is built. Faults of syntax are left for that to report. */
static sm86t_status check_extent(const char *text, size_t size)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return lm_out_of_memory();
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    int depth = 0;
    int names = 0;
    yaml_token_t token;
    while (depth <= MOST_DEPTH && names <= MOST_NAMES && yaml_parser_scan(&parser, &token) &&
           token.type != YAML_NO_TOKEN) {
        yaml_token_type_t type = token.type;
        yaml_token_delete(&token);
        names += type == YAML_ANCHOR_TOKEN || type == YAML_ALIAS_TOKEN ||
                 type == YAML_TAG_DIRECTIVE_TOKEN;
        depth += type == YAML_BLOCK_SEQUENCE_START_TOKEN ||
                 type == YAML_BLOCK_MAPPING_START_TOKEN || type == YAML_FLOW_SEQUENCE_START_TOKEN ||
                 type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -= depth && (type == YAML_BLOCK_END_TOKEN || type == YAML_FLOW_SEQUENCE_END_TOKEN ||
                           type == YAML_FLOW_MAPPING_END_TOKEN);
    }
    bool lacked_memory = parser.error == YAML_MEMORY_ERROR;
    yaml_parser_delete(&parser);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, depth <= MOST_DEPTH,
              "it is nested deeper than the limit of %d", MOST_DEPTH);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, names <= MOST_NAMES,
              "it has more anchors, aliases and tag directives than the limit of %d", MOST_NAMES);
    return lacked_memory ? lm_out_of_memory() : SM86T_OK;
}

sm86t_status lm_run_file_read(const char *path, lm_entry_visitor *visit, void *context)
{
    char *text;
    size_t size;
    LM_TRY(lm_text_read(path, MOST_BYTES, &text, &size));
    untab_empty_lines(text);
    struct reader reader;
    json_t *entries = json_object();
    sm86t_status status = open_reader(&reader, path, text, size);
    if (status == SM86T_OK)
        status = entries ? lm_within(check_extent(text, size), "%s", path) : lm_out_of_memory();
    if (status == SM86T_OK)
        status = read_documents(&reader, entries);
    if (status == SM86T_OK)
        status = deliver_all(entries, path, visit, context);
    close_reader(&reader);
    json_decref(entries);
    free(text);
    return status;
}

static sm86t_status parse_list(json_t **list, const char *text)
{
    LM_TRY(check_extent(text, strlen(text)));
    struct reader reader;
    json_t *value = NULL;
    sm86t_status status = open_reader(&reader, "", text, strlen(text));
    for (int event = 0; status == SM86T_OK && event < EVENTS_TO_THE_ROOT; event++)
        status = advance(&reader);
    if (status == SM86T_OK)
        status = read_value(&reader, &value);
    close_reader(&reader);
    if (status == SM86T_OK)
        *list = value;
    else
        json_decref(value);
    LM_REQUIRE(status != SM86T_ERROR_FORMAT, "a list is written as [a, b], in UTF-8");
    return status;
}

sm86t_status lm_run_word_read(const char *word, lm_entry_visitor *visit, void *context)
{
    const char *equals = word ? strchr(word, '=') : NULL;
    LM_REQUIRE(equals, "\"%s\" is not a setting: write KEY=VALUE", word ? word : "");
    char key[PLACE_BYTES];
    char place[PLACE_BYTES];
    snprintf(key, sizeof key, "%.*s", (int)(equals - word), word);
    snprintf(place, sizeof place, "\"%.200s\"", word);
    const char *text = equals + 1;
    json_t *value = NULL;
    if (*text == '[' && text[strlen(text) - 1] == ']')
        LM_TRY(lm_within(parse_list(&value, text), "%s", place));
    else
        value = spells_null(text) ? json_null() : json_string_nocheck(text);
    return deliver(visit, context, place, key, value);
}
