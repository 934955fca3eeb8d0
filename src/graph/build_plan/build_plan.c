/* Making, loading, saving and checking build plans. */
#include "graph/build_plan/build_plan.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/sized.h"
#include "graph/graph.h"

static const struct tree_format format = {"sm86train-build-plan", 1, "a build plan"};

void sm86t_build_plan_free(sm86t_build_plan *plan)
{
    if (!plan)
        return;
    buffer_free(&plan->text);
    tree_free(&plan->tree);
    differences_free(&plan->differences);
    memory_free(plan);
}

static sm86t_status parse(sm86t_build_plan *plan)
{
    TRY(tree_parse(&plan->tree, &plan->text, &format));
    for (size_t at = 0; build_plan_entry(at); at++) {
        if (!tree_find(&plan->tree, tree_root(&plan->tree), build_plan_entry(at)))
            return failure(SM86T_ERROR_FORMAT, "the entry %s is missing", build_plan_entry(at));
    }
    return SM86T_OK;
}

static sm86t_status hand_over(sm86t_build_plan **out, sm86t_build_plan *plan, sm86t_status status)
{
    if (status != SM86T_OK) {
        sm86t_build_plan_free(plan);
        return failure_within(status, "the build plan");
    }
    *out = plan;
    return SM86T_OK;
}

static sm86t_status record(sm86t_build_plan *plan, const sm86t_graph *graph,
                           const sm86t_build_plan_options *options)
{
    sm86t_build_plan_options ours;
    TRY(graph_check_compiled(graph));
    TRY(SIZED_READ(ours, options));
    TRY(sized_check_unused(ours.reserved, "the options' reserved field"));
    TRY(build_plan_record(tree_begin(&plan->tree, &format), graph, &ours));
    TRY(tree_finish(&plan->tree, &plan->text));
    return parse(plan);
}

sm86t_status sm86t_build_plan_create(sm86t_build_plan **out, const sm86t_graph *graph,
                                     const sm86t_build_plan_options *options)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    sm86t_build_plan *plan = MEMORY_NEW(sm86t_build_plan, 1);
    if (!plan)
        return failure_out_of_memory();
    return hand_over(out, plan, record(plan, graph, options));
}

static sm86t_status load(sm86t_build_plan *plan, const char *path)
{
    TRY(file_read_whole(path, TREE_MOST_BYTES, &plan->text));
    sm86t_status status = parse(plan);
    return status == SM86T_OK ? status : failure_within(status, "%s", path);
}

sm86t_status sm86t_build_plan_load(sm86t_build_plan **out, const char *path)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    REQUIRE(path, "path is NULL");
    sm86t_build_plan *plan = MEMORY_NEW(sm86t_build_plan, 1);
    if (!plan)
        return failure_out_of_memory();
    return hand_over(out, plan, load(plan, path));
}

sm86t_status sm86t_build_plan_save(const sm86t_build_plan *plan, const char *path)
{
    REQUIRE(plan, "plan is NULL");
    REQUIRE(path, "path is NULL");
    return file_write_whole(path, plan->text.data, plan->text.size);
}

const char *sm86t_build_plan_text(const sm86t_build_plan *plan)
{
    return plan ? plan->text.data : NULL;
}

sm86t_status sm86t_build_plan_check(sm86t_build_plan *plan, const sm86t_graph *graph,
                                    const sm86t_build_plan_options *options,
                                    uint32_t *difference_count)
{
    REQUIRE(plan, "plan is NULL");
    REQUIRE(difference_count, "difference_count is NULL");
    sm86t_build_plan *current;
    struct differences found = {0};
    TRY(sm86t_build_plan_create(&current, graph, options));
    sm86t_status status = build_plan_compare(&found, &plan->tree, &current->tree);
    sm86t_build_plan_free(current);
    differences_free(status == SM86T_OK ? &plan->differences : &found);
    if (status == SM86T_OK) {
        plan->differences = found;
        *difference_count = (uint32_t)found.count;
    }
    return status;
}

sm86t_status sm86t_build_plan_difference(const sm86t_build_plan *plan, uint32_t index,
                                         sm86t_difference *difference)
{
    REQUIRE(plan, "plan is NULL");
    REQUIRE(index < plan->differences.count, "there is no difference %u: the check found %zu",
            index, plan->differences.count);
    const struct difference *found = &plan->differences.at[index];
    sm86t_difference ours = {
        .entry = found->entry,
        .path = found->path,
        .recorded = found->recorded,
        .current = found->current,
    };
    return SIZED_WRITE(difference, ours);
}
