#include "base/memory.h"
#include "base/tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_DEPTH = 32
};

void tree_free(struct tree *tree)
{
    if (tree->is_open)
        yaml_document_delete(&tree->document);
    *tree = (struct tree){0};
}

static const yaml_node_t *node_at(const struct tree *tree, int index)
{
    return &tree->document.nodes.start[index - 1];
}

const yaml_node_t *tree_root(const struct tree *tree)
{
    return tree->document.nodes.top > tree->document.nodes.start ? node_at(tree, 1) : NULL;
}

size_t tree_count(const yaml_node_t *node)
{
    if (node->type == YAML_SEQUENCE_NODE)
        return node->data.sequence.items.top - node->data.sequence.items.start;
    if (node->type == YAML_MAPPING_NODE)
        return node->data.mapping.pairs.top - node->data.mapping.pairs.start;
    return 0;
}

const yaml_node_t *tree_item(const struct tree *tree, const yaml_node_t *node, size_t index)
{
    return node_at(tree, node->type == YAML_SEQUENCE_NODE
                             ? node->data.sequence.items.start[index]
                             : node->data.mapping.pairs.start[index].value);
}

static const char *spelling_of(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

const char *tree_text(const yaml_node_t *node)
{
    static const char *const synonyms[][2] = {
        {"True", "true"}, {"TRUE", "true"}, {"False", "false"}, {"FALSE", "false"},
        {"Null", "null"}, {"NULL", "null"}, {"~", "null"},      {"", "null"},
    };
    const char *text = spelling_of(node);
    if (!text || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return text;
    for (size_t at = 0; at < COUNT_OF(synonyms); at++) {
        if (strcmp(text, synonyms[at][0]) == 0)
            return synonyms[at][1];
    }
    return text;
}

const char *tree_key(const struct tree *tree, const yaml_node_t *map, size_t index)
{
    const char *key = spelling_of(node_at(tree, map->data.mapping.pairs.start[index].key));
    return key ? key : "";
}

const yaml_node_t *tree_find(const struct tree *tree, const yaml_node_t *map, const char *key)
{
    for (size_t at = 0; map && map->type == YAML_MAPPING_NODE && at < tree_count(map); at++) {
        if (strcmp(tree_key(tree, map, at), key) == 0)
            return tree_item(tree, map, at);
    }
    return NULL;
}

sm86t_status tree_refuse(const yaml_node_t *node, const char *key, const char *rule)
{
    return failure(SM86T_ERROR_FORMAT, "line %zu: %s %s", node->start_mark.line + 1, key, rule);
}

static sm86t_status read_node(const struct tree *tree, const yaml_node_t *map, const char *key,
                              yaml_node_type_t type, const yaml_node_t **out)
{
    const yaml_node_t *node = tree_find(tree, map, key);
    *out = node ? node : map;
    if (!node)
        return tree_refuse(map, key, "is missing");
    if (node->type != type)
        return tree_refuse(node, key,
                           type == YAML_SCALAR_NODE ? "must be a single value" : "must be a list");
    return SM86T_OK;
}

sm86t_status tree_read_list(const struct tree *tree, const yaml_node_t *map, const char *key,
                            const yaml_node_t **out)
{
    return read_node(tree, map, key, YAML_SEQUENCE_NODE, out);
}

sm86t_status tree_read_text(const struct tree *tree, const yaml_node_t *map, const char *key,
                            const char **out)
{
    const yaml_node_t *node;
    TRY(read_node(tree, map, key, YAML_SCALAR_NODE, &node));
    *out = (const char *)node->data.scalar.value;
    return SM86T_OK;
}

/* Whole numbers only, which no locale spells differently. */
sm86t_status tree_read_number(const struct tree *tree, const yaml_node_t *map, const char *key,
                              uint64_t *out)
{
    const yaml_node_t *node;
    TRY(read_node(tree, map, key, YAML_SCALAR_NODE, &node));
    const char *text = (const char *)node->data.scalar.value;
    if (!*text || text[strspn(text, "0123456789")])
        return tree_refuse(node, key, "must be a whole number that is not negative");
    *out = strtoull(text, NULL, 10);
    return SM86T_OK;
}

static sm86t_status parser_failure(const yaml_parser_t *parser, const struct buffer *text)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return failure_out_of_memory();
    size_t line = parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR && text->data) { /* the reader counts only bytes */
        for (size_t at = 0; at < parser->problem_offset && at < text->size; at++)
            line += text->data[at] == '\n';
    }
    return failure(SM86T_ERROR_FORMAT, "line %zu: %s", line + 1, parser->problem);
}

/* libyaml takes quadratic time over deep nesting and over many anchors, and an alias can make a
 * tree endless. Our files have none of these, so they are refused before any tree is built. */
static sm86t_status check_events(yaml_parser_t *parser, const struct buffer *text, struct tree *out)
{
    (void)out;
    for (int depth = 0, roots = 0;;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return parser_failure(parser, text);
        yaml_event_type_t type = event.type;
        size_t line = event.start_mark.line + 1;
        bool opens = type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        /* Every event that can have an anchor has it as its first member. */
        bool has_anchor = (opens || type == YAML_SCALAR_EVENT || type == YAML_ALIAS_EVENT) &&
                          event.data.alias.anchor;
        yaml_event_delete(&event);
        roots += opens && depth == 0;
        depth += opens - (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT);
        if (has_anchor)
            return failure(SM86T_ERROR_FORMAT, "line %zu: anchors and aliases are not read", line);
        if (roots > 1)
            return failure(SM86T_ERROR_FORMAT, "line %zu: a second document is not read", line);
        if (depth > MOST_DEPTH)
            return failure(SM86T_ERROR_FORMAT, "line %zu: it is nested more than %d deep", line,
                           MOST_DEPTH);
        if (type == YAML_STREAM_END_EVENT)
            return SM86T_OK;
    }
}

static sm86t_status load_document(yaml_parser_t *parser, const struct buffer *text,
                                  struct tree *out)
{
    out->is_open = yaml_parser_load(parser, &out->document);
    return out->is_open ? SM86T_OK : parser_failure(parser, text);
}

typedef sm86t_status parser_pass(yaml_parser_t *parser, const struct buffer *text,
                                 struct tree *out);

static sm86t_status run_pass(parser_pass *pass, const struct buffer *text, struct tree *out)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return failure_out_of_memory();
    yaml_parser_set_input_string(&parser, (const unsigned char *)(text->data ? text->data : ""),
                                 text->size);
    sm86t_status status = pass(&parser, text, out);
    yaml_parser_delete(&parser);
    return status;
}

struct key {
    const char *text;
    const yaml_node_t *node;
};

/* By their text, and then by their place in the file. */
static int compare_keys(const void *left, const void *right)
{
    const struct key *a = left;
    const struct key *b = right;
    int order = strcmp(a->text, b->text);
    return order ? order : (a->node > b->node) - (a->node < b->node);
}

/* Readers differ on which of two equal keys wins, so neither does. */
static sm86t_status check_keys(const struct tree *tree, const yaml_node_t *map)
{
    size_t count = tree_count(map);
    struct key *keys = MEMORY_NEW(struct key, count);
    if (!keys)
        return failure_out_of_memory();
    for (size_t at = 0; at < count; at++)
        keys[at] = (struct key){tree_key(tree, map, at),
                                node_at(tree, map->data.mapping.pairs.start[at].key)};
    qsort(keys, count, sizeof *keys, compare_keys);
    sm86t_status status = SM86T_OK;
    for (size_t at = 1; status == SM86T_OK && at < count; at++) {
        if (strcmp(keys[at - 1].text, keys[at].text) == 0)
            status = tree_refuse(keys[at].node, keys[at].text, "is given twice");
    }
    memory_free(keys);
    return status;
}

static sm86t_status check_mappings(const struct tree *tree)
{
    for (const yaml_node_t *node = tree_root(tree); node < tree->document.nodes.top; node++) {
        if (node->type == YAML_MAPPING_NODE)
            TRY(check_keys(tree, node));
    }
    return SM86T_OK;
}

static sm86t_status check_format(const struct tree *tree, const struct tree_format *format)
{
    const yaml_node_t *root = tree_root(tree);
    const char *name = tree_text(tree_find(tree, root, "format"));
    uint64_t version;
    if (!name || strcmp(name, format->name) != 0)
        return failure(SM86T_ERROR_FORMAT, "it is not %s", format->description);
    TRY(tree_read_number(tree, root, "format_version", &version));
    if (version != (uint64_t)format->version)
        return failure(SM86T_ERROR_FORMAT,
                       "it has format version %" PRIu64 ", and this library reads %d", version,
                       format->version);
    return SM86T_OK;
}

sm86t_status tree_parse(struct tree *out, const struct buffer *text,
                        const struct tree_format *format)
{
    *out = (struct tree){0};
    TRY(run_pass(check_events, text, out));
    TRY(run_pass(load_document, text, out));
    sm86t_status status = check_format(out, format);
    if (status == SM86T_OK)
        status = check_mappings(out);
    if (status != SM86T_OK)
        tree_free(out);
    return status;
}
