/* Laying out the arena. Blocks that are never live at the same step may share memory. The largest
 * is placed first, and each takes the lowest gap that is free for all of its life. */
#include "base/memory.h"
#include "base/numbers.h"
#include "graph/graph.h"
#include "graph/occupancy.h"

#include <stdlib.h>

struct block {
    int64_t bytes; /* 0 if it is never used */
    struct lifetime life;
    int64_t *offset;
    size_t order; /* breaks ties, so that the layout does not depend on how qsort does */
};

static void use(const sm86t_graph *graph, struct block *blocks, sm86t_value value, int64_t step)
{
    const struct storage *storage = graph_storage_of(graph, value);
    struct block *block = &blocks[graph->values[value].storage];
    if (!value || storage_is_in_store(storage))
        return;
    block->life.first_step = block->bytes ? min_i64(block->life.first_step, step) : step;
    block->life.last_step = max_i64(block->life.last_step, step);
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
        blocks[index] = (struct block){bytes, {at, at}, &step->workspace_offset, index};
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

static sm86t_status place(struct schedule *schedule, struct occupancy *occupancy,
                          const struct block *blocks, size_t count)
{
    TRY(occupancy_create(occupancy, (int64_t)schedule->count));
    for (size_t i = 0; i < count && blocks[i].bytes; i++) {
        occupancy_expect(occupancy, blocks[i].life);
        schedule->unshared_bytes += blocks[i].bytes;
        if (schedule->unshared_bytes >= INT64_MAX / 2)
            return failure(SM86T_ERROR_OUT_OF_MEMORY, "the graph is too large for any device");
    }
    TRY(occupancy_make_room(occupancy));
    for (size_t i = 0; i < count && blocks[i].bytes; i++) {
        *blocks[i].offset = occupancy_place(occupancy, blocks[i].life, blocks[i].bytes);
        schedule->arena_bytes = max_i64(schedule->arena_bytes, *blocks[i].offset + blocks[i].bytes);
    }
    return SM86T_OK;
}

sm86t_status graph_lay_out_arena(sm86t_graph *graph)
{
    size_t count = graph->storage_count + graph->schedule.count;
    struct block *blocks = MEMORY_NEW(struct block, count);
    if (!blocks)
        return failure_out_of_memory();
    find_lifetimes(graph, blocks);
    qsort(blocks, count, sizeof *blocks, largest_first);
    struct occupancy occupancy;
    sm86t_status status = place(&graph->schedule, &occupancy, blocks, count);
    occupancy_free(&occupancy);
    memory_free(blocks);
    return status;
}
