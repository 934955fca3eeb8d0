/* Laying out the arena. Blocks that are never live at the same step may share memory. The largest
 * is placed first, and each takes the lowest gap that is free for all of its life. */
#include "base/memory.h"
#include "base/numbers.h"
#include "graph/graph.h"

#include <stdlib.h>

struct block {
    int64_t bytes; /* 0 if it is never used */
    int64_t first_step, last_step;
    int64_t *offset;
    size_t order; /* breaks ties, so that the layout does not depend on how qsort does */
};

static void use(const sm86t_graph *graph, struct block *blocks, sm86t_value value, int64_t step)
{
    const struct storage *storage = graph_storage_of(graph, value);
    struct block *block = &blocks[graph->values[value].storage];
    if (!value || storage_is_in_store(storage))
        return;
    block->first_step = block->bytes ? min_i64(block->first_step, step) : step;
    block->last_step = max_i64(block->last_step, step);
    block->bytes = round_up(value_bytes(&graph->values[storage->whole]), MEMORY_ALIGNMENT);
}

/* A block for each storage, and then one for each step's workspace. */
static void find_lifetimes(sm86t_graph *graph, struct block *blocks)
{
    int64_t steps = (int64_t)graph->schedule.count;
    for (size_t i = 0; i < graph->storage_count; i++) {
        struct storage *storage = &graph->storages[i];
        blocks[i] = (struct block){.offset = &storage->arena_offset, .order = i};
        if (storage_persists(storage)) {
            use(graph, blocks, storage->whole, 0);
            use(graph, blocks, storage->whole, steps);
        }
    }
    for (int64_t at = 0; at < steps; at++) {
        struct step *step = &graph->schedule.steps[at];
        for (int i = 0; i < OP_MAX_INPUTS; i++)
            use(graph, blocks, node_read(&step->node, i), at);
        for (int i = 0; i < OP_MAX_OUTPUTS; i++)
            use(graph, blocks, step->node.outputs[i], at);
        size_t index = graph->storage_count + at;
        int64_t bytes = (int64_t)step->plan->workspace_bytes;
        blocks[index] = (struct block){bytes, at, at, &step->workspace_offset, index};
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct block *a = left;
    const struct block *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* Places blocks[count] among the `count` before it, which are kept in order of offset. */
static int64_t place(struct block *blocks, size_t count)
{
    struct block block = blocks[count];
    int64_t offset = 0;
    for (size_t i = 0; i < count && *blocks[i].offset < offset + block.bytes; i++) {
        if (blocks[i].first_step <= block.last_step && block.first_step <= blocks[i].last_step)
            offset = max_i64(offset, *blocks[i].offset + blocks[i].bytes);
    }
    *block.offset = offset;
    size_t at = count;
    for (; at > 0 && *blocks[at - 1].offset > offset; at--)
        blocks[at] = blocks[at - 1];
    blocks[at] = block;
    return offset + block.bytes;
}

sm86t_status graph_lay_out_arena(sm86t_graph *graph)
{
    struct schedule *schedule = &graph->schedule;
    size_t count = graph->storage_count + schedule->count;
    struct block *blocks = MEMORY_NEW(struct block, count);
    if (!blocks)
        return failure_out_of_memory();
    find_lifetimes(graph, blocks);
    qsort(blocks, count, sizeof *blocks, largest_first);
    bool fits = true;
    for (size_t i = 0; fits && i < count && blocks[i].bytes; i++) {
        schedule->unshared_bytes += blocks[i].bytes;
        schedule->arena_bytes = max_i64(schedule->arena_bytes, place(blocks, i));
        fits = schedule->unshared_bytes < INT64_MAX / 2;
    }
    memory_free(blocks);
    return fits ? SM86T_OK
                : failure(SM86T_ERROR_OUT_OF_MEMORY, "the graph is too large for any device");
}
