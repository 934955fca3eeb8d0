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
    MOST_DEPTH = 32,
    MOST_NAMES = 64 /* anchors, aliases and %TAG directives */
};

static const char VERSION_KEY[] = "format_version";

/* What looks like a space in an editor, and is none to YAML. */
static const struct {
    const char *bytes;
    const char *name;
} unseen_faults[] = {{"\n\t", "a tab: indent with spaces"}, {"\xc2\xa0", "a no-break space"}};

/* NULL unless it is a scalar, and one with no NUL, at which a path would silently end. */
static const char *text_of(const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool spells_null(const char *text)
{
    return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

static bool is_null(const yaml_node_t *node)
{
    return text_of(node) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           spells_null(text_of(node));
}

/* NULL if memory ran out. */
static json_t *value_of(yaml_document_t *document, const yaml_node_t *node)
{
    if (text_of(node))
        return is_null(node) ? json_null() : json_string_nocheck(text_of(node));
    if (node->type != YAML_SEQUENCE_NODE)
        return json_object();
    json_t *list = json_array();
    for (yaml_node_item_t *at = node->data.sequence.items.start; at < node->data.sequence.items.top;
         at++) {
        const char *item = text_of(yaml_document_get_node(document, *at));
        if (!item) {
            json_decref(list);
            return json_object();
        }
        list = lm_json_and(list, json_string_nocheck(item));
    }
    return list;
}

/* Takes over `value`. */
static sm86t_status deliver(lm_entry_visitor *visit, void *context, const char *place,
                            const char *key, json_t *value)
{
    sm86t_status status = value ? visit(context, place, key, value) : lm_out_of_memory();
    json_decref(value);
    return lm_within(status, "%s", place);
}

static sm86t_status check_key(yaml_document_t *document, const yaml_node_t *root,
                              const yaml_node_pair_t *pair)
{
    const char *key = text_of(yaml_document_get_node(document, pair->key));
    LM_DEMAND(SM86T_ERROR_FORMAT, key, "a key must be a name");
    for (const yaml_node_pair_t *earlier = root->data.mapping.pairs.start; earlier < pair;
         earlier++) {
        const yaml_node_t *other = yaml_document_get_node(document, earlier->key);
        LM_DEMAND(SM86T_ERROR_FORMAT, strcmp(key, text_of(other)) != 0,
                  "%s was given already, on line %zu", key, other->start_mark.line + 1);
    }
    return SM86T_OK;
}

static bool is_version(yaml_document_t *document, const yaml_node_pair_t *pair)
{
    const char *key = text_of(yaml_document_get_node(document, pair->key));
    return key && strcmp(key, VERSION_KEY) == 0;
}

/* Before any other key, which a later version may have added. A file that states none is of 1. */
static sm86t_status check_version(yaml_document_t *document, const yaml_node_t *root,
                                  const char *path)
{
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        const yaml_node_t *value = yaml_document_get_node(document, pair->value);
        const char *version = text_of(value) ? text_of(value) : "that is no number";
        char *end;
        LM_DEMAND(SM86T_ERROR_FORMAT,
                  !is_version(document, pair) ||
                      (strtol(version, &end, 10) == FORMAT_VERSION && !*end),
                  "%s:%zu: it has format version %.40s, and this library reads %d", path,
                  value->start_mark.line + 1, version, FORMAT_VERSION);
    }
    return SM86T_OK;
}

static sm86t_status read_document(yaml_document_t *document, const char *path,
                                  lm_entry_visitor *visit, void *context)
{
    const yaml_node_t *root = yaml_document_get_root_node(document);
    LM_DEMAND(SM86T_ERROR_FORMAT, root->type == YAML_MAPPING_NODE,
              "%s:%zu: a run file is lines of `key: value`, with a space after the colon", path,
              root->start_mark.line + 1);
    LM_TRY(check_version(document, root, path));
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(document, pair->key);
        char place[PLACE_BYTES];
        snprintf(place, sizeof place, "%s:%zu", path, key->start_mark.line + 1);
        LM_TRY(lm_within(check_key(document, root, pair), "%s", place));
        if (!is_version(document, pair))
            LM_TRY(deliver(visit, context, place, text_of(key),
                           value_of(document, yaml_document_get_node(document, pair->value))));
    }
    return SM86T_OK;
}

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

static sm86t_status read_documents(yaml_parser_t *parser, const char *path, const char *text,
                                   lm_entry_visitor *visit, void *context)
{
    for (bool has_read_one = false;;) {
        yaml_document_t document;
        if (!yaml_parser_load(parser, &document))
            return refuse_syntax(parser, path, text);
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        bool is_end = !root;
        sm86t_status status = SM86T_OK;
        if (root && !is_null(root)) {
            status = has_read_one
                         ? lm_fail(SM86T_ERROR_FORMAT,
                                   "%s:%zu: a second document starts here, but a run file is one",
                                   path, root->start_mark.line + 1)
                         : read_document(&document, path, visit, context);
            has_read_one = true;
        }
        yaml_document_delete(&document);
        if (is_end || status != SM86T_OK)
            return status;
    }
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
    yaml_parser_t parser;
    sm86t_status status = lm_within(check_extent(text, size), "%s", path);
    if (status == SM86T_OK && !yaml_parser_initialize(&parser))
        status = lm_out_of_memory();
    if (status == SM86T_OK) {
        yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
        status = read_documents(&parser, path, text, visit, context);
        yaml_parser_delete(&parser);
    }
    free(text);
    return status;
}

static sm86t_status parse_list(json_t **list, const char *text)
{
    yaml_parser_t parser;
    yaml_document_t document;
    LM_TRY(check_extent(text, strlen(text)));
    if (!yaml_parser_initialize(&parser))
        return lm_out_of_memory();
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    bool is_whole = yaml_parser_load(&parser, &document);
    if (is_whole) {
        *list = value_of(&document, yaml_document_get_root_node(&document));
        yaml_document_delete(&document);
    }
    bool lacked_memory = !is_whole && !parser.problem;
    yaml_parser_delete(&parser);
    if (lacked_memory)
        return lm_out_of_memory();
    LM_REQUIRE(is_whole, "a list is written as [a, b], in UTF-8");
    return SM86T_OK;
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
