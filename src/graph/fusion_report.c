/* The account that a compiled graph gives of what was fused, and of what was not. */
#include "base/memory.h"
#include "base/sized.h"
#include "graph/graph.h"

#include <stdio.h>
#include <string.h>

sm86t_status graph_note_fusion(sm86t_graph *graph, sm86t_provider provider, const char *contract,
                               const char *parts, const char *reason)
{
    if (!MEMORY_RESERVE(graph->fusions, graph->fusion_capacity, graph->fusion_count + 1))
        return failure_out_of_memory();
    struct fusion *fusion = &graph->fusions[graph->fusion_count];
    *fusion = (struct fusion){provider, contract, reason ? memory_duplicate_string(reason) : NULL};
    if (reason && !fusion->reason)
        return failure_out_of_memory();
    snprintf(fusion->parts, sizeof fusion->parts, "%s", parts);
    graph->fusion_count++;
    return SM86T_OK;
}

void graph_name_part(char parts[FUSION_PARTS_BYTES], const struct node *part)
{
    size_t used = strlen(parts);
    snprintf(parts + used, FUSION_PARTS_BYTES - used, "%s%s", used ? ", " : "",
             part->contract->name);
}

sm86t_status graph_note_unfused(sm86t_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        sm86t_provider left =
            node->contract->providers & ~node->contract->fused_by & ~node->considered_by;
        for (; left; left &= left - 1)
            TRY(graph_note_fusion(graph, left & (0 - left), NULL, node->contract->name,
                                  "the ops beside it complete none of this provider's fused ops"));
    }
    return SM86T_OK;
}

void graph_forget_fusions(sm86t_graph *graph)
{
    while (graph->fusion_count)
        memory_free(graph->fusions[--graph->fusion_count].reason);
}

sm86t_status sm86t_graph_fusion(const sm86t_graph *graph, uint32_t index, sm86t_fusion *fusion)
{
    TRY(graph_check_compiled(graph));
    REQUIRE(index < graph->fusion_count, "there is no fusion candidate %u: the graph has %zu",
            index, graph->fusion_count);
    const struct fusion *noted = &graph->fusions[index];
    sm86t_fusion ours = {
        .provider = noted->provider,
        .contract = noted->contract,
        .parts = noted->parts,
        .reason = noted->reason,
    };
    for (size_t i = 0; i < graph->schedule.count; i++) {
        const struct step *step = &graph->schedule.steps[i];
        if (step->node.fusion == index + 1) {
            ours.plan = step->plan;
            ours.backend = step->plan->backend;
        }
    }
    return SIZED_WRITE(fusion, ours);
}
