/* Our YAML files as trees, through libyaml. Each is a mapping with a `format` and a
 * `format_version`. A failure to read names the line. */
#ifndef BASE_TREE_H
#define BASE_TREE_H

#include "base/buffer.h"

#include <yaml.h>

enum {
    TREE_MOST_BYTES = 64 << 20 /* of a file */
};

struct tree_format {
    const char *name;
    int version;
    const char *description; /* finishes "it is not ..." */
};

/* A zeroed struct is an empty tree, which may be freed. */
struct tree {
    yaml_document_t document;
    bool is_open;
    bool has_failed;   /* while it was written */
    bool has_bad_text; /* which is one cause of that; the other is a lack of memory */
};

void tree_free(struct tree *tree);

/* ---- Reading ---- */

sm86t_status tree_parse(struct tree *out, const struct buffer *text,
                        const struct tree_format *format);

const yaml_node_t *tree_root(const struct tree *tree);

/* The items of a list, or the keys and values of a mapping. A scalar has none. */
size_t tree_count(const yaml_node_t *node);
const yaml_node_t *tree_item(const struct tree *tree, const yaml_node_t *node, size_t index);
const char *tree_key(const struct tree *tree, const yaml_node_t *map, size_t index);

/* NULL if there is no such key, or the node is no mapping. */
const yaml_node_t *tree_find(const struct tree *tree, const yaml_node_t *map, const char *key);

/* A mapping's keys in sorted order, for when many are to be found. Free `keys` afterwards. */
struct tree_index {
    struct tree_key {
        const char *text;
        const yaml_node_t *value;
    } * keys;
    size_t count;
};

sm86t_status tree_index(struct tree_index *out, const struct tree *tree, const yaml_node_t *map);
const yaml_node_t *tree_index_find(const struct tree_index *index, const char *key);

/* NULL unless the node is a scalar. YAML's other spellings of true, false and null give those. */
const char *tree_text(const yaml_node_t *node);

/* These fail unless the key is there, with that kind of value. */
sm86t_status tree_read_list(const struct tree *tree, const yaml_node_t *map, const char *key,
                            const yaml_node_t **out);
sm86t_status tree_read_text(const struct tree *tree, const yaml_node_t *map, const char *key,
                            const char **out);
sm86t_status tree_read_number(const struct tree *tree, const yaml_node_t *map, const char *key,
                              uint64_t *out);

/* Gives SM86T_ERROR_FORMAT, with the message "line N: KEY RULE". */
sm86t_status tree_refuse(const yaml_node_t *node, const char *key, const char *rule);

/* ---- Writing. A failure is kept until the end. `key` is NULL for an item of a list. ---- */

struct tree_branch {
    struct tree *tree;
    int node;
};

enum tree_layout {
    TREE_LINES,
    TREE_ONE_LINE
};

struct tree_branch tree_begin(struct tree *tree, const struct tree_format *format);
struct tree_branch tree_add_map(struct tree_branch parent, const char *key,
                                enum tree_layout layout);
struct tree_branch tree_add_list(struct tree_branch parent, const char *key,
                                 enum tree_layout layout);

/* Whether the mapping has been given this key. */
bool tree_has(struct tree_branch map, const char *key);

/* Text is quoted, so that no reader takes it for anything else. NULL is written as null. */
void tree_add_text(struct tree_branch parent, const char *key, const char *text);
void tree_add_number(struct tree_branch parent, const char *key, int64_t number);
void tree_add_float(struct tree_branch parent, const char *key, float number);
void tree_add_truth(struct tree_branch parent, const char *key, bool truth);
void tree_add_hash(struct tree_branch parent, const char *key, const uint8_t *sha256);

/* Appends the YAML to `text`, and frees the tree. */
sm86t_status tree_finish(struct tree *tree, struct buffer *text);

#endif
