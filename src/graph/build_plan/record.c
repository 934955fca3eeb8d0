/* What each entry of a build plan holds. */
#include "base/file.h"
#include "base/system.h"
#include "graph/build_plan/build_plan.h"
#include "graph/graph.h"
#include "ops/device_cache.h"
#include "ops/kernel.h"
#include "ops/qualify/evidence.h"

#include <sm86train/admission.h>

#include <stdio.h>
#include <string.h>

#if defined(__clang__)
#define COMPILER "clang " __clang_version__
#else
#define COMPILER "gcc " __VERSION__
#endif

struct subject {
    const sm86t_graph *graph;
    const sm86t_store *store;
    const sm86t_build_plan_options *options;
    sm86t_device_info device;
    const sm86t_verdict *verdict;
    const char *key; /* of the entry that is being written */
};

/* ---- The plans that the run queues ---- */

/* The graph's, then the update's, then the clearing that a graph which accumulates needs. NULL
 * after the last. */
static const sm86t_plan *plan_at(const struct subject *subject, size_t index, const char **phase)
{
    const struct schedule *schedule = &subject->graph->schedule;
    const struct store_step *update = subject->store->update.steps;
    *phase = index < schedule->forward_count ? "forward" : "backward";
    if (index < schedule->count)
        return schedule->steps[index].plan;
    index -= schedule->count;
    *phase = "update";
    for (int step = 0; step < STORE_STEPS && graph_has_backward(subject->graph); step++) {
        if (update[step].plan && index-- == 0)
            return update[step].plan;
    }
    bool accumulates = subject->graph->flags & SM86T_GRAPH_ACCUMULATE;
    return index == 0 && accumulates ? subject->store->clear.plan : NULL;
}

static const char *contract_of(const sm86t_plan *plan)
{
    return plan->request.problem.contract->name;
}

/* ---- The entries ---- */

static sm86t_status add_realization(struct tree_branch realizations, const struct subject *subject,
                                    const char *name, const char *contract)
{
    const sm86t_plan *plan;
    const char *phase;
    REQUIRE(contract, "the realization %s has no contract", name);
    for (size_t at = 0; (plan = plan_at(subject, at, &phase)); at++) {
        if (strcmp(contract_of(plan), contract) != 0)
            continue;
        struct tree_branch map = tree_add_map(realizations, name, TREE_ONE_LINE);
        tree_add_text(map, "op", contract);
        build_plan_add_steps(tree_add_list(map, "steps", TREE_ONE_LINE), plan);
        return SM86T_OK;
    }
    return failure(SM86T_ERROR_INVALID, "%s is to be realized by %s, which this run does not use",
                   name, contract);
}

static sm86t_status write_system(struct tree_branch map, const struct subject *subject)
{
    tree_add_text(map, "name", subject->options->system);
    struct tree_branch realizations = tree_add_map(map, "realizations", TREE_LINES);
    for (const char *const *pair = subject->options->realizations; pair && *pair; pair += 2)
        TRY(add_realization(realizations, subject, pair[0], pair[1]));
    return SM86T_OK;
}

static void add_parameter(struct tree_branch parameters, const sm86t_parameter *parameter)
{
    struct tree_branch map = tree_add_map(parameters, parameter->name, TREE_ONE_LINE);
    if (parameter->tied_to) {
        tree_add_text(map, "tied-to", parameter->tied_to);
        return;
    }
    tree_add_text(map, "dtype", sm86t_dtype_name(parameter->dtype));
    struct tree_branch shape = tree_add_list(map, "shape", TREE_ONE_LINE);
    for (uint32_t axis = 0; axis < parameter->rank; axis++)
        tree_add_number(shape, NULL, parameter->shape[axis]);
    tree_add_truth(map, "frozen", parameter->flags & SM86T_PARAMETER_FROZEN);
    tree_add_truth(map, "decays", !(parameter->flags & SM86T_PARAMETER_NO_DECAY));
    tree_add_float(map, "mean", parameter->initial_mean);
    tree_add_float(map, "deviation", parameter->initial_deviation);
    tree_add_float(map, "bound", parameter->initial_bound);
}

static void add_constants(struct tree_branch list, const sm86t_graph *graph)
{
    for (size_t at = 0; at < graph->storage_count; at++) {
        const struct storage *storage = &graph->storages[at];
        uint8_t sha256[SHA256_BYTES];
        if (storage->kind != STORAGE_CONSTANT)
            continue;
        sha256_of(storage->host_copy, value_bytes(&graph->values[storage->whole]), sha256);
        struct tree_branch map = tree_add_map(list, NULL, TREE_ONE_LINE);
        tree_add_number(map, "constant", (int64_t)at);
        tree_add_hash(map, "sha256", sha256);
    }
}

static sm86t_status write_model(struct tree_branch map, const struct subject *subject)
{
    tree_add_text(map, "description", subject->options->model);
    struct tree_branch parameters = tree_add_map(map, "parameters", TREE_LINES);
    for (size_t at = 0; at < subject->store->count; at++)
        add_parameter(parameters, &subject->store->parameters[at].description);
    add_constants(tree_add_list(map, "constants", TREE_LINES), subject->graph);
    return SM86T_OK;
}

static sm86t_status write_objective(struct tree_branch map, const struct subject *subject)
{
    const sm86t_graph *graph = subject->graph;
    const char *loss = NULL;
    for (size_t at = 0; graph->loss_sum && at < graph->node_count; at++) {
        if (node_output_in(graph, &graph->nodes[at], graph->values[graph->loss_sum].storage) >= 0)
            loss = graph->nodes[at].contract->name;
    }
    tree_add_text(map, "description", subject->options->objective);
    tree_add_text(map, "loss", loss);
    tree_add_truth(map, "divided-by-count", graph->loss_count);
    tree_add_number(map, "given-gradients", (int64_t)graph->seeds.count);
    return SM86T_OK;
}

static sm86t_status write_learner(struct tree_branch map, const struct subject *subject)
{
    const sm86t_plan *optimizer = subject->store->update.steps[STORE_STEPS - 1].plan;
    char seed[sizeof "18446744073709551615"];
    snprintf(seed, sizeof seed, "%llu", (unsigned long long)subject->store->seed);
    tree_add_text(map, "optimizer", optimizer ? contract_of(optimizer) : NULL);
    if (optimizer) {
        build_plan_add_attributes(map, &optimizer->request.problem);
        tree_add_float(map, "max-norm", subject->store->max_norm);
    }
    tree_add_truth(map, "accumulates", subject->graph->flags & SM86T_GRAPH_ACCUMULATE);
    tree_add_text(map, "seed", seed);
    return SM86T_OK;
}

static bool is_cpu(const struct subject *subject)
{
    return subject->device.target->backends & SM86T_BACKEND_CPU;
}

static sm86t_status write_target(struct tree_branch map, const struct subject *subject)
{
    const sm86t_target *target = subject->device.target;
    struct tree_branch backends = tree_add_list(map, "backends", TREE_ONE_LINE);
    for (sm86t_backend left = target->backends; left; left &= left - 1)
        tree_add_text(backends, NULL, sm86t_backend_name(left & -left));
    if (is_cpu(subject)) {
        tree_add_text(map, "vector-set", sm86t_vector_set_name(target->vector_set));
        return SM86T_OK;
    }
    tree_add_number(map, "compute-capability", target->compute_capability);
    tree_add_number(map, "multiprocessors", target->multiprocessors);
    tree_add_number(map, "shared-bytes", target->shared_bytes);
    return SM86T_OK;
}

static bool finding_at(const struct subject *subject, uint32_t index, sm86t_finding *finding)
{
    *finding = (sm86t_finding)SM86T_INIT(sm86t_finding);
    return index < sm86t_verdict_count(subject->verdict) &&
           sm86t_verdict_at(subject->verdict, index, finding) == SM86T_OK;
}

static sm86t_status write_requirements(struct tree_branch map, const struct subject *subject)
{
    sm86t_finding finding;
    for (uint32_t at = 0; finding_at(subject, at, &finding); at++)
        tree_add_number(map, finding.requirement, (int64_t)finding.wanted);
    return SM86T_OK;
}

static sm86t_status write_capabilities(struct tree_branch map, const struct subject *subject)
{
    sm86t_finding finding;
    for (uint32_t at = 0; finding_at(subject, at, &finding); at++) {
        struct tree_branch found = tree_add_map(map, finding.requirement, TREE_ONE_LINE);
        tree_add_truth(found, "met", finding.is_met);
        tree_add_number(found, BUILD_PLAN_OBSERVED, (int64_t)finding.observed);
        tree_add_text(found, "evidence", finding.evidence);
    }
    return SM86T_OK;
}

static sm86t_status write_schedule(struct tree_branch list, const struct subject *subject)
{
    const struct schedule *schedule = &subject->graph->schedule;
    const sm86t_plan *plan;
    const char *phase;
    for (size_t at = 0; (plan = plan_at(subject, at, &phase)); at++) {
        const struct node *node = at < schedule->count ? &schedule->steps[at].node : NULL;
        TRY(build_plan_add_op(list, phase, plan, subject->graph, node));
    }
    return SM86T_OK;
}

static sm86t_status write_memory(struct tree_branch map, const struct subject *subject)
{
    bool is_callers = subject->store->allocator.allocate;
    tree_add_number(map, "store-bytes", subject->store->block_bytes);
    tree_add_number(map, "arena-bytes", subject->graph->schedule.arena_bytes);
    tree_add_text(map, "allocator", is_callers ? "application" : "device");
    return SM86T_OK;
}

static sm86t_status write_compiler(struct tree_branch map, const struct subject *subject)
{
    (void)subject;
    tree_add_text(map, "compiler", COMPILER);
    tree_add_number(map, "library-version", SM86T_VERSION);
    return SM86T_OK;
}

/* A program may be run where it cannot read itself, and then has no hash. */
static void add_file_hash(struct tree_branch map, const char *key, const char *path)
{
    uint8_t sha256[SHA256_BYTES];
    char earlier[ERROR_MESSAGE_BYTES];
    error_save(earlier);
    bool is_read = file_hash(path, sha256) == SM86T_OK;
    error_restore(earlier);
    tree_add_text(map, key, is_read ? sha256_text(sha256).text : NULL);
}

static sm86t_status write_program(struct tree_branch map, const struct subject *subject)
{
    (void)subject;
    add_file_hash(map, "program-sha256", system_program_path());
    add_file_hash(map, "library-sha256", system_own_path());
    return SM86T_OK;
}

static sm86t_status write_images(struct tree_branch map, const struct subject *subject)
{
    const sm86t_plan *plan;
    const char *phase;
    for (size_t at = 0; (plan = plan_at(subject, at, &phase)); at++) {
        sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
        TRY(sm86t_plan_describe(plan, &info));
        for (uint32_t index = 0; index < info.launch_count; index++) {
            const sm86t_plan *owner;
            struct plan_launch *launch;
            TRY(plan_find_launch(plan, index, &owner, &launch));
            const struct kernel *kernel = launch->kernel;
            if (!tree_has(map, kernel->program->name))
                tree_add_hash(map, kernel->program->name, kernel->sha256);
        }
    }
    return SM86T_OK;
}

/* The driver owns these parts, and admission has seen them work. */
static sm86t_status write_driver_part(struct tree_branch map, const struct subject *subject)
{
    sm86t_finding finding;
    tree_add_text(map, "provider", is_cpu(subject) ? NULL : "driver");
    for (uint32_t at = 0; finding_at(subject, at, &finding); at++) {
        if (strcmp(finding.requirement, subject->key) == 0)
            tree_add_text(map, "evidence", finding.evidence);
    }
    return SM86T_OK;
}

static sm86t_status write_checkpoint(struct tree_branch map, const struct subject *subject)
{
    tree_add_text(map, "description", subject->options->checkpoint);
    tree_add_number(map, "store-format-version", STORE_FORMAT_VERSION);
    return SM86T_OK;
}

static sm86t_status write_protocol(struct tree_branch map, const struct subject *subject)
{
    tree_add_text(map, "description", subject->options->request_protocol);
    return SM86T_OK;
}

static sm86t_status write_evidence(struct tree_branch map, const struct subject *subject)
{
    const sm86t_evidence *evidence = subject->device.target->evidence;
    const sm86t_plan *plan;
    const char *phase;
    int64_t tried = 0;
    for (size_t at = 0; (plan = plan_at(subject, at, &phase)); at++)
        tried += evidence_find(evidence, plan).contract != NULL;
    tree_add_text(map, "sha256", evidence ? sha256_text(evidence->sha256).text : NULL);
    tree_add_number(map, "ops-tried", tried);
    return SM86T_OK;
}

static sm86t_status write_lane(struct tree_branch map, const struct subject *subject)
{
    tree_add_text(map, "device", subject->device.name);
    tree_add_text(map, "description", subject->device.description);
    tree_add_truth(map, "emulated", subject->device.is_emulated);
    tree_add_number(map, "driver-version", subject->device.driver_version);
    return SM86T_OK;
}

static const struct entry {
    const char *key;
    sm86t_status (*write)(struct tree_branch branch, const struct subject *subject);
    bool is_list;
} entries[] = {
    {"system", write_system},
    {"model", write_model},
    {"objective", write_objective},
    {"learner", write_learner},
    {"target", write_target},
    {"requirements", write_requirements},
    {BUILD_PLAN_CAPABILITIES, write_capabilities},
    {"schedule", write_schedule, .is_list = true},
    {"memory", write_memory},
    {"host-emitter", write_compiler},
    {"final-host-elf", write_program},
    {"device-image", write_images},
    {"qmd", write_driver_part},
    {"pushbuffer", write_driver_part},
    {"gpfifo", write_driver_part},
    {"checkpoint", write_checkpoint},
    {"request-protocol", write_protocol},
    {"evidence", write_evidence},
    {"physical-lane", write_lane},
};

const char *build_plan_entry(size_t index)
{
    return index < COUNT_OF(entries) ? entries[index].key : NULL;
}

sm86t_status build_plan_record(struct tree_branch root, const sm86t_graph *graph,
                               const sm86t_build_plan_options *options)
{
    struct subject subject = {graph, graph->store, options, SM86T_INIT(sm86t_device_info)};
    struct device_records *records;
    TRY(sm86t_device_describe(graph->store->device, &subject.device));
    TRY(device_cache_records(graph->store->device, &records));
    subject.verdict = records->verdict;
    for (const struct entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        subject.key = entry->key;
        TRY(entry->write(
            (entry->is_list ? tree_add_list : tree_add_map)(root, entry->key, TREE_LINES),
            &subject));
    }
    return SM86T_OK;
}
