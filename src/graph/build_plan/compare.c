/* Walks two build plans side by side, and lists the values that differ. */
#include "base/memory.h"
#include "graph/build_plan/build_plan.h"

#include <string.h>

struct comparison {
    const struct tree *recorded_tree, *current_tree;
    const char *entry;
    struct buffer path;
    struct differences *found;
};

void differences_free(struct differences *differences)
{
    for (size_t at = 0; at < differences->count; at++) {
        memory_free(differences->at[at].entry);
        memory_free(differences->at[at].path);
        memory_free(differences->at[at].recorded);
        memory_free(differences->at[at].current);
    }
    memory_free(differences->at);
    *differences = (struct differences){0};
}

/* A node that is not there stays NULL. False if the host is out of memory. */
static bool describe(char **out, const yaml_node_t *node)
{
    static const char *const kinds[] = {
        [YAML_SEQUENCE_NODE] = "a list", [YAML_MAPPING_NODE] = "a mapping"};
    if (node)
        *out = memory_duplicate_string(tree_text(node) ? tree_text(node) : kinds[node->type]);
    return !node || *out;
}

static sm86t_status note(struct comparison *comparison, const yaml_node_t *recorded,
                         const yaml_node_t *current)
{
    struct differences *found = comparison->found;
    if (!MEMORY_RESERVE(found->at, found->capacity, found->count + 1))
        return failure_out_of_memory();
    struct difference *added = &found->at[found->count++];
    added->entry = memory_duplicate_string(comparison->entry);
    added->path = memory_duplicate_string(comparison->path.data);
    bool is_whole = added->entry && added->path && describe(&added->recorded, recorded) &&
                    describe(&added->current, current);
    return is_whole ? SM86T_OK : failure_out_of_memory();
}

static sm86t_status compare(struct comparison *comparison, const yaml_node_t *recorded,
                            const yaml_node_t *current);

/* One step down the path: to the value of `key`, or with no key to the item at `index`. */
static sm86t_status descend(struct comparison *comparison, const char *key, size_t index,
                            const yaml_node_t *recorded, const yaml_node_t *current)
{
    struct buffer *path = &comparison->path;
    size_t length = path->size;
    if (length == 0)
        comparison->entry = key;
    if (key && strcmp(key, BUILD_PLAN_OBSERVED) == 0 &&
        strcmp(comparison->entry, BUILD_PLAN_CAPABILITIES) == 0)
        return SM86T_OK;
    if (key)
        buffer_printf(path, "%s%s", length ? "." : "", key);
    else
        buffer_printf(path, "[%zu]", index);
    TRY(buffer_status(path));
    TRY(compare(comparison, recorded, current));
    path->size = length;
    return SM86T_OK;
}

struct side {
    const yaml_node_t *map;
    struct tree_index index;
};

static sm86t_status compare_keys(struct comparison *comparison, const struct side *recorded,
                                 const struct side *current)
{
    const struct tree *theirs = comparison->recorded_tree;
    const struct tree *ours = comparison->current_tree;
    for (size_t at = 0; at < tree_count(current->map); at++) {
        const char *key = tree_key(ours, current->map, at);
        TRY(descend(comparison, key, 0, tree_index_find(&recorded->index, key),
                    tree_item(ours, current->map, at)));
    }
    for (size_t at = 0; at < tree_count(recorded->map); at++) {
        const char *key = tree_key(theirs, recorded->map, at);
        if (!tree_index_find(&current->index, key))
            TRY(descend(comparison, *key ? key : "?", 0, tree_item(theirs, recorded->map, at),
                        NULL));
    }
    return SM86T_OK;
}

static sm86t_status compare_maps(struct comparison *comparison, const yaml_node_t *recorded,
                                 const yaml_node_t *current)
{
    struct side theirs = {recorded};
    struct side ours = {current};
    sm86t_status status = tree_index(&theirs.index, comparison->recorded_tree, recorded);
    if (status == SM86T_OK)
        status = tree_index(&ours.index, comparison->current_tree, current);
    if (status == SM86T_OK)
        status = compare_keys(comparison, &theirs, &ours);
    memory_free(theirs.index.keys);
    memory_free(ours.index.keys);
    return status;
}

static const yaml_node_t *item_if_any(const struct tree *tree, const yaml_node_t *list, size_t at)
{
    return at < tree_count(list) ? tree_item(tree, list, at) : NULL;
}

static sm86t_status compare(struct comparison *comparison, const yaml_node_t *recorded,
                            const yaml_node_t *current)
{
    if (!recorded || !current || recorded->type != current->type)
        return note(comparison, recorded, current);
    if (current->type == YAML_SCALAR_NODE)
        return strcmp(tree_text(recorded), tree_text(current)) == 0
                   ? SM86T_OK
                   : note(comparison, recorded, current);
    if (current->type == YAML_MAPPING_NODE)
        return compare_maps(comparison, recorded, current);
    for (size_t at = 0; at < tree_count(recorded) || at < tree_count(current); at++)
        TRY(descend(comparison, NULL, at, item_if_any(comparison->recorded_tree, recorded, at),
                    item_if_any(comparison->current_tree, current, at)));
    return SM86T_OK;
}

sm86t_status build_plan_compare(struct differences *out, const struct tree *recorded,
                                const struct tree *current)
{
    struct comparison comparison = {recorded, current, .found = out};
    sm86t_status status = compare_maps(&comparison, tree_root(recorded), tree_root(current));
    buffer_free(&comparison.path);
    return status;
}
