#include "base/sha256.h"
#include "base/tree.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    NUMBER_BYTES = 32
};

static int new_scalar(struct tree *tree, const char *text, yaml_scalar_style_t style)
{
    errno = 0; /* libyaml does not say why it fails */
    int node = yaml_document_add_scalar(&tree->document, NULL, (yaml_char_t *)text, -1, style);
    tree->has_bad_text |= !node && errno != ENOMEM;
    return node;
}

/* A key may be the application's text, such as 007 or "no", which a reader must not convert. */
static yaml_scalar_style_t style_of_key(const char *key)
{
    static const char *const words[] = {"true", "false", "null", "yes", "no",
                                        "on",   "off",   "y",    "n"};
    bool is_plain = isalpha((unsigned char)*key);
    for (size_t at = 0; at < COUNT_OF(words); at++)
        is_plain &= strcasecmp(key, words[at]) != 0;
    return is_plain ? YAML_ANY_SCALAR_STYLE : YAML_SINGLE_QUOTED_SCALAR_STYLE;
}

static struct tree_branch attach(struct tree_branch parent, const char *key, int node)
{
    yaml_document_t *document = &parent.tree->document;
    int name = key ? new_scalar(parent.tree, key, style_of_key(key)) : 0;
    bool is_attached =
        parent.node && node &&
        (key ? name && yaml_document_append_mapping_pair(document, parent.node, name, node)
             : yaml_document_append_sequence_item(document, parent.node, node));
    parent.tree->has_failed |= !is_attached;
    return (struct tree_branch){parent.tree, is_attached ? node : 0};
}

static void add_scalar(struct tree_branch parent, const char *key, const char *text,
                       yaml_scalar_style_t style)
{
    if (parent.node)
        attach(parent, key, new_scalar(parent.tree, text, style));
}

struct tree_branch tree_begin(struct tree *tree, const struct tree_format *format)
{
    struct tree_branch root = {tree};
    *tree = (struct tree){0};
    tree->is_open = yaml_document_initialize(&tree->document, NULL, NULL, NULL, true, true);
    if (tree->is_open)
        root.node = yaml_document_add_mapping(&tree->document, NULL, YAML_BLOCK_MAPPING_STYLE);
    tree->has_failed = !root.node;
    add_scalar(root, "format", format->name, YAML_PLAIN_SCALAR_STYLE);
    tree_add_number(root, "format_version", format->version);
    return root;
}

struct tree_branch tree_add_map(struct tree_branch parent, const char *key, enum tree_layout layout)
{
    yaml_mapping_style_t style =
        layout == TREE_LINES ? YAML_BLOCK_MAPPING_STYLE : YAML_FLOW_MAPPING_STYLE;
    if (!parent.node)
        return parent;
    return attach(parent, key, yaml_document_add_mapping(&parent.tree->document, NULL, style));
}

struct tree_branch tree_add_list(struct tree_branch parent, const char *key,
                                 enum tree_layout layout)
{
    yaml_sequence_style_t style =
        layout == TREE_LINES ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE;
    if (!parent.node)
        return parent;
    return attach(parent, key, yaml_document_add_sequence(&parent.tree->document, NULL, style));
}

bool tree_has(struct tree_branch map, const char *key)
{
    return map.node &&
           tree_find(map.tree, yaml_document_get_node(&map.tree->document, map.node), key);
}

void tree_add_text(struct tree_branch parent, const char *key, const char *text)
{
    if (!text)
        add_scalar(parent, key, "null", YAML_PLAIN_SCALAR_STYLE);
    else
        add_scalar(parent, key, text,
                   strchr(text, '\n') ? YAML_LITERAL_SCALAR_STYLE
                                      : YAML_SINGLE_QUOTED_SCALAR_STYLE);
}

void tree_add_number(struct tree_branch parent, const char *key, int64_t number)
{
    char text[NUMBER_BYTES];
    snprintf(text, sizeof text, "%" PRId64, number);
    add_scalar(parent, key, text, YAML_PLAIN_SCALAR_STYLE);
}

/* The fewest digits that read back as the same float, with a point in any locale. */
static void print_finite(char text[NUMBER_BYTES], float number)
{
    for (int digits = FLT_DIG; digits <= FLT_DECIMAL_DIG; digits++) {
        snprintf(text, NUMBER_BYTES, "%.*g", digits, number);
        if (strtof(text, NULL) == number)
            break;
    }
    if (strchr(text, 'e') && !strpbrk(text, ".,")) /* YAML 1.1 takes 1e-08 for text */
        snprintf(text, NUMBER_BYTES, "%.1e", number);
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
}

void tree_add_float(struct tree_branch parent, const char *key, float number)
{
    char finite[NUMBER_BYTES];
    const char *text = isnan(number) ? ".nan" : number < 0 ? "-.inf" : ".inf";
    if (isfinite(number)) {
        print_finite(finite, number);
        text = finite;
    }
    add_scalar(parent, key, text, YAML_PLAIN_SCALAR_STYLE);
}

void tree_add_truth(struct tree_branch parent, const char *key, bool truth)
{
    add_scalar(parent, key, truth ? "true" : "false", YAML_PLAIN_SCALAR_STYLE);
}

void tree_add_hash(struct tree_branch parent, const char *key, const uint8_t *sha256)
{
    tree_add_text(parent, key, sha256_text(sha256).text);
}

static int append_text(void *text, unsigned char *bytes, size_t count)
{
    buffer_append(text, bytes, count);
    return true;
}

sm86t_status tree_finish(struct tree *tree, struct buffer *text)
{
    yaml_emitter_t emitter;
    if (tree->has_failed || !yaml_emitter_initialize(&emitter)) {
        bool has_bad_text = tree->has_bad_text;
        tree_free(tree);
        REQUIRE(!has_bad_text, "a text is not UTF-8");
        return failure_out_of_memory();
    }
    yaml_emitter_set_output(&emitter, append_text, text);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1); /* no folded lines, so that grep works */
    bool is_written = yaml_emitter_dump(&emitter, &tree->document) && yaml_emitter_close(&emitter);
    yaml_emitter_delete(&emitter);
    *tree = (struct tree){0}; /* dumping has freed the document */
    return is_written ? buffer_status(text) : failure_out_of_memory();
}
