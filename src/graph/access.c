/* A compiled graph: its addresses, what it says of itself, and copies in and out. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/sized.h"
#include "graph/graph.h"
#include "ops/operand.h"
#include "runtime/device.h"

#include <inttypes.h>

enum {
    MOST_STAGED_BYTES = 16 << 20 /* pinned memory is dear, so a larger input goes in pieces */
};

static char *storage_address(const sm86t_graph *graph, char *arena, const struct storage *storage)
{
    const sm86t_store *store = graph->store;
    if (storage->kind == STORAGE_PARAMETER)
        return store_value_address(store, &store->parameters[storage->source]);
    if (storage->kind == STORAGE_PARAMETER_GRADIENT)
        return (char *)(store->parts[SM86T_PART_GRADIENT] +
                        store->parameters[storage->source].offset);
    if (storage->kind == STORAGE_STORE_SCALAR)
        return store->block + storage->source;
    return arena ? arena + storage->arena_offset : NULL;
}

static char *address_of(const sm86t_graph *graph, char *arena, sm86t_value value)
{
    const struct value *view = &graph->values[value];
    char *start = value ? storage_address(graph, arena, graph_storage_of(graph, value)) : NULL;
    return start ? start + view->offset * sm86t_dtype_bytes(view->dtype) : NULL;
}

sm86t_status graph_bind_arena(sm86t_graph *graph, char *arena)
{
    sm86t_device *device = graph->store->device;
    int64_t staged_bytes = 0;
    for (size_t i = 1; i < graph->storage_count; i++) {
        const struct storage *storage = &graph->storages[i];
        char *address = storage_address(graph, arena, storage);
        int64_t bytes = value_bytes(&graph->values[storage->whole]);
        if (storage->kind == STORAGE_INPUT)
            staged_bytes = max_i64(staged_bytes, min_i64(bytes, MOST_STAGED_BYTES));
        if (storage->kind == STORAGE_CONSTANT)
            TRY(sm86t_device_upload(device, address, storage->host_copy, bytes, NULL));
        else if (storage_persists(storage) && !storage_is_in_store(storage))
            TRY(device_clear(device, address, bytes, NULL));
    }
    if (!graph->stage && staged_bytes)
        TRY(device_stage_create(device, &graph->stage, staged_bytes));
    TRY(device_wait_idle(device)); /* the caller's streams have no order with the default one */

    for (size_t at = 0; at < graph->schedule.count; at++) {
        struct step *step = &graph->schedule.steps[at];
        for (int i = 0; i < OP_MAX_INPUTS; i++)
            step->call.inputs[i] = address_of(graph, arena, step->node.inputs[i]);
        for (int i = 0; i < OP_MAX_OUTPUTS; i++)
            step->call.outputs[i] = address_of(graph, arena, step->node.outputs[i]);
        step->call.rows = step->plan->request.problem.extents.rows;
        step->call.workspace = arena ? arena + step->workspace_offset : NULL;
    }
    graph->arena = arena;
    graph->has_arena = true;
    return SM86T_OK;
}

sm86t_status graph_check_ready(const sm86t_graph *graph)
{
    TRY(graph_check_compiled(graph));
    REQUIRE(!(graph->flags & SM86T_GRAPH_PLAN_ONLY), "the graph was only planned, and cannot run");
    REQUIRE(graph->has_arena, "the graph has no arena: call sm86t_graph_set_arena");
    return SM86T_OK;
}

sm86t_status sm86t_graph_set_arena(sm86t_graph *graph, void *arena, uint64_t bytes)
{
    TRY(graph_check_compiled(graph));
    int64_t wanted = graph->schedule.arena_bytes;
    REQUIRE(!(graph->flags & SM86T_GRAPH_PLAN_ONLY), "the graph was only planned, and cannot run");
    REQUIRE(!graph->has_arena, "the graph already has an arena");
    REQUIRE(arena || !wanted, "arena is NULL");
    REQUIRE((uintptr_t)arena % MEMORY_ALIGNMENT == 0,
            "the arena is at %p, and must be aligned to %d bytes", arena, MEMORY_ALIGNMENT);
    REQUIRE(bytes >= (uint64_t)wanted,
            "the arena has %" PRIu64 " bytes, but the graph needs %" PRId64, bytes, wanted);
    TRY(device_wait_idle(graph->store->device)); /* the caller's queued work may still use it */
    return graph_bind_arena(graph, arena);
}

static bool is_listed(const struct step *step)
{
    return !step->node.is_superseded;
}

sm86t_status sm86t_graph_describe(const sm86t_graph *graph, sm86t_graph_info *info)
{
    TRY(graph_check_compiled(graph));
    sm86t_graph_info ours = {
        .arena_bytes = graph->schedule.arena_bytes,
        .unshared_bytes = graph->schedule.unshared_bytes,
        .fusion_count = (uint32_t)graph->fusion_count,
    };
    for (size_t i = 0; i < graph->schedule.count; i++)
        ours.plan_count += is_listed(&graph->schedule.steps[i]);
    return SIZED_WRITE(info, ours);
}

sm86t_status sm86t_graph_plan(const sm86t_graph *graph, uint32_t index, const sm86t_plan **plan)
{
    TRY(graph_check_compiled(graph));
    REQUIRE(plan, "plan is NULL");
    uint32_t count = 0;
    for (size_t i = 0; i < graph->schedule.count; i++) {
        if (is_listed(&graph->schedule.steps[i]) && count++ == index) {
            *plan = graph->schedule.steps[i].plan;
            return SM86T_OK;
        }
    }
    return failure(SM86T_ERROR_INVALID, "there is no plan %u: the graph has %u", index, count);
}

sm86t_status sm86t_graph_view(const sm86t_graph *graph, sm86t_value value, sm86t_tensor *view)
{
    TRY(graph_check_value(graph, value));
    sm86t_tensor ours = value_tensor(&graph->values[value]);
    bool has_data = graph->has_arena && storage_persists(graph_storage_of(graph, value));
    ours.data = has_data ? address_of(graph, graph->arena, value) : NULL;
    return SIZED_WRITE(view, ours);
}

static sm86t_status check_copy(const sm86t_graph *graph, sm86t_value value, const void *host,
                               uint64_t bytes)
{
    TRY(graph_check_ready(graph));
    TRY(graph_check_value(graph, value));
    const struct value *view = &graph->values[value];
    REQUIRE(value_is_dense(view),
            "value %u is a slice with gaps, and only a dense one can be copied", value);
    REQUIRE(bytes == (uint64_t)value_bytes(view),
            "value %u is %s %s, which is %" PRId64 " bytes, not %" PRIu64, value,
            sm86t_dtype_name(view->dtype), shape_text(view->shape, view->rank).text,
            value_bytes(view), bytes);
    REQUIRE(host || !bytes, "the host memory for value %u is NULL", value);
    return SM86T_OK;
}

sm86t_status sm86t_graph_write(sm86t_graph *graph, sm86t_value input, const void *source,
                               uint64_t bytes, sm86t_stream stream)
{
    TRY(check_copy(graph, input, source, bytes));
    REQUIRE(graph_storage_of(graph, input)->kind == STORAGE_INPUT, "value %u is not an input",
            input);
    char *destination = address_of(graph, graph->arena, input);
    for (int64_t done = 0; done < (int64_t)bytes; done += MOST_STAGED_BYTES)
        TRY(device_stage_upload(graph->stage, destination + done, (const char *)source + done,
                                min_i64(MOST_STAGED_BYTES, (int64_t)bytes - done), stream));
    return SM86T_OK;
}

sm86t_status sm86t_graph_read(sm86t_graph *graph, sm86t_value value, void *destination,
                              uint64_t bytes, sm86t_stream stream)
{
    TRY(check_copy(graph, value, destination, bytes));
    REQUIRE(storage_persists(graph_storage_of(graph, value)),
            "value %u was not kept: call sm86t_graph_keep before compiling", value);
    TRY(sm86t_device_synchronize(graph->store->device, stream));
    return sm86t_device_download(graph->store->device, destination,
                                 address_of(graph, graph->arena, value), bytes, stream);
}
