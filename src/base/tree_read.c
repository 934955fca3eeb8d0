#include "base/memory.h"
#include "base/tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_DEPTH = 32,
    MOST_VALUES = 1 << 22 /* keys among them; each may take 400 bytes, and 2 of the file */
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
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem) /* it forgets to note some */
        return failure_out_of_memory();
    size_t line = parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR && text->data) { /* the reader counts only bytes */
        for (size_t at = 0; at < parser->problem_offset && at < text->size; at++)
            line += text->data[at] == '\n';
    }
    return failure(SM86T_ERROR_FORMAT, "line %zu: %s", line + 1, parser->problem);
}

static sm86t_status refuse_extent(size_t line, const char *excess, int limit)
{
    return failure(SM86T_ERROR_UNSUPPORTED, "line %zu: it %s than the limit of %d", line, excess,
                   limit);
}

/* libyaml takes quadratic time over deep nesting and over many anchors or %TAG directives, and an
 * alias can make a tree endless. Our files have none of these, so their tokens are refused before
 * any tree is built. A fault of syntax is left for that to report. */
static sm86t_status check_tokens(yaml_parser_t *parser, const struct buffer *text, struct tree *out)
{
    (void)text;
    (void)out;
    int depth = 0;
    int values = 0;
    for (yaml_token_t token; yaml_parser_scan(parser, &token) && token.type != YAML_NO_TOKEN;) {
        yaml_token_type_t type = token.type;
        size_t line = token.start_mark.line + 1;
        bool has_nul = type == YAML_SCALAR_TOKEN &&
                       memchr(token.data.scalar.value, 0, token.data.scalar.length);
        yaml_token_delete(&token);
        bool opens =
            type == YAML_BLOCK_SEQUENCE_START_TOKEN || type == YAML_BLOCK_MAPPING_START_TOKEN ||
            type == YAML_FLOW_SEQUENCE_START_TOKEN || type == YAML_FLOW_MAPPING_START_TOKEN;
        bool closes = type == YAML_BLOCK_END_TOKEN || type == YAML_FLOW_SEQUENCE_END_TOKEN ||
                      type == YAML_FLOW_MAPPING_END_TOKEN;
        depth += opens - (closes && depth);
        values += opens || type == YAML_BLOCK_ENTRY_TOKEN || type == YAML_FLOW_ENTRY_TOKEN ||
                  type == YAML_KEY_TOKEN || type == YAML_VALUE_TOKEN;
        if (type == YAML_ANCHOR_TOKEN || type == YAML_ALIAS_TOKEN ||
            type == YAML_TAG_DIRECTIVE_TOKEN)
            return failure(SM86T_ERROR_FORMAT,
                           "line %zu: anchors, aliases and tag directives are not read", line);
        if (has_nul)
            return failure(SM86T_ERROR_FORMAT, "line %zu: a text has a NUL in it", line);
        if (depth > MOST_DEPTH)
            return refuse_extent(line, "is nested deeper", MOST_DEPTH);
        if (values > MOST_VALUES)
            return refuse_extent(line, "has more values", MOST_VALUES);
    }
    return parser->error == YAML_MEMORY_ERROR ? failure_out_of_memory() : SM86T_OK;
}

/* yaml_parser_load leaks if memory runs out at a list or a mapping, so the tree is built here. */
struct loader {
    yaml_parser_t *parser;
    const struct buffer *text;
    yaml_document_t *document;
    yaml_event_t event;
};

static sm86t_status next_event(struct loader *loader)
{
    yaml_event_delete(&loader->event);
    return yaml_parser_parse(loader->parser, &loader->event)
               ? SM86T_OK
               : parser_failure(loader->parser, loader->text);
}

/* Gives 0 if memory ran out. */
static int add_node(yaml_document_t *document, const yaml_event_t *event)
{
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return yaml_document_add_sequence(document, NULL, YAML_ANY_SEQUENCE_STYLE);
    if (event->type == YAML_MAPPING_START_EVENT)
        return yaml_document_add_mapping(document, NULL, YAML_ANY_MAPPING_STYLE);
    return yaml_document_add_scalar(document, NULL, event->data.scalar.value,
                                    (int)event->data.scalar.length, event->data.scalar.style);
}

/* From the node's first event to the one after its last. */
static sm86t_status load_node(struct loader *loader, int *node)
{
    yaml_document_t *document = loader->document;
    const yaml_event_t *event = &loader->event;
    yaml_event_type_t type = event->type;
    *node = add_node(document, event);
    if (!*node)
        return failure_out_of_memory();
    yaml_document_get_node(document, *node)->start_mark = event->start_mark;
    TRY(next_event(loader));
    if (type == YAML_SCALAR_EVENT)
        return SM86T_OK;
    while (event->type != YAML_SEQUENCE_END_EVENT && event->type != YAML_MAPPING_END_EVENT) {
        int key = 0;
        int value;
        if (type == YAML_MAPPING_START_EVENT)
            TRY(load_node(loader, &key));
        TRY(load_node(loader, &value));
        if (key ? !yaml_document_append_mapping_pair(document, *node, key, value)
                : !yaml_document_append_sequence_item(document, *node, value))
            return failure_out_of_memory();
    }
    return next_event(loader);
}

static sm86t_status load_stream(struct loader *loader)
{
    const yaml_event_t *event = &loader->event;
    int root = 0;
    while (event->type != YAML_STREAM_END_EVENT) {
        bool is_root = event->type == YAML_DOCUMENT_START_EVENT;
        TRY(next_event(loader));
        if (is_root && !root)
            TRY(load_node(loader, &root));
        /* An empty one, as after a closing "---", says nothing. */
        else if (is_root && (event->type != YAML_SCALAR_EVENT || event->data.scalar.length))
            return failure(SM86T_ERROR_FORMAT, "line %zu: a second document is not read",
                           event->start_mark.line + 1);
    }
    return SM86T_OK;
}

static sm86t_status load_document(yaml_parser_t *parser, const struct buffer *text,
                                  struct tree *out)
{
    out->is_open = yaml_document_initialize(&out->document, NULL, NULL, NULL, true, true);
    if (!out->is_open)
        return failure_out_of_memory();
    struct loader loader = {parser, text, &out->document};
    sm86t_status status = load_stream(&loader);
    yaml_event_delete(&loader.event);
    return status;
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

static int by_text(const void *left, const void *right)
{
    return strcmp(((const struct tree_key *)left)->text, ((const struct tree_key *)right)->text);
}

static int by_text_and_place(const void *left, const void *right)
{
    const struct tree_key *a = left;
    const struct tree_key *b = right;
    int order = by_text(a, b);
    return order ? order : (a->value > b->value) - (a->value < b->value);
}

sm86t_status tree_index(struct tree_index *out, const struct tree *tree, const yaml_node_t *map)
{
    size_t count = tree_count(map);
    *out = (struct tree_index){MEMORY_NEW(struct tree_key, count), count};
    if (!out->keys)
        return failure_out_of_memory();
    for (size_t at = 0; at < count; at++)
        out->keys[at] = (struct tree_key){tree_key(tree, map, at), tree_item(tree, map, at)};
    qsort(out->keys, count, sizeof *out->keys, by_text_and_place);
    return SM86T_OK;
}

const yaml_node_t *tree_index_find(const struct tree_index *index, const char *key)
{
    const struct tree_key *found =
        bsearch(&(struct tree_key){key}, index->keys, index->count, sizeof *found, by_text);
    return found ? found->value : NULL;
}

/* Readers differ on which of two equal keys wins, so neither does. */
static sm86t_status check_keys(const struct tree *tree, const yaml_node_t *map)
{
    struct tree_index index;
    TRY(tree_index(&index, tree, map));
    sm86t_status status = SM86T_OK;
    for (size_t at = 1; status == SM86T_OK && at < index.count; at++) {
        const struct tree_key *key = &index.keys[at];
        if (by_text(key - 1, key) == 0) /* a key's node comes just before its value's */
            status = tree_refuse(key->value - 1, key->text, "is given twice");
    }
    memory_free(index.keys);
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
    TRY(run_pass(check_tokens, text, out));
    sm86t_status status = run_pass(load_document, text, out);
    if (status == SM86T_OK)
        status = check_format(out, format);
    if (status == SM86T_OK)
        status = check_mappings(out);
    if (status != SM86T_OK)
        tree_free(out);
    return status;
}
