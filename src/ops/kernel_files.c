/* A kernel's files: for sm86t_plan_save_image, and for SM86TRAIN_DUMP as each is emitted. */
#include "base/file.h"
#include "base/system.h"
#include "base/tree.h"
#include "ops/kernel.h"
#include "ops/plan.h"

#define DUMP_VARIABLE "SM86TRAIN_DUMP"

static const struct tree_format manifest_format = {"sm86train-kernel", 1, "a kernel's manifest"};

/* The keys are the fields' own names. */
#define ADD_FIELD(map, record, field) tree_add_number(map, #field, (record)->field)

static void add_triple(struct tree_branch parent, const char *key, const uint32_t values[3])
{
    struct tree_branch list = tree_add_list(parent, key, TREE_ONE_LINE);
    for (int axis = 0; axis < 3; axis++)
        tree_add_number(list, NULL, values[axis]);
}

static void add_extents(struct tree_branch parent, const sm86t_extents *extents)
{
    struct tree_branch map = tree_add_map(parent, "extents", TREE_ONE_LINE);
    ADD_FIELD(map, extents, rows);
    ADD_FIELD(map, extents, width);
    ADD_FIELD(map, extents, elements);
    ADD_FIELD(map, extents, depth);
    ADD_FIELD(map, extents, heads);
    ADD_FIELD(map, extents, queries);
    ADD_FIELD(map, extents, keys);
}

static void add_scalar_abi(struct tree_branch parent, const sm86t_scalar_abi *abi)
{
    struct tree_branch list = tree_add_list(parent, "scalar_abi", TREE_LINES);
    for (uint32_t at = 0; at < abi->count; at++) {
        const sm86t_scalar *scalar = abi->scalars[at];
        struct tree_branch map = tree_add_map(list, NULL, TREE_ONE_LINE);
        tree_add_text(map, "name", scalar->name);
        ADD_FIELD(map, scalar, offset);
        ADD_FIELD(map, scalar, bytes);
        tree_add_truth(map, "is_pointer", scalar->is_pointer);
    }
}

static void add_telemetry(struct tree_branch parent, const sm86t_telemetry *telemetry)
{
    struct tree_branch map = tree_add_map(parent, "telemetry", TREE_LINES);
    ADD_FIELD(map, telemetry, actual_instructions);
    ADD_FIELD(map, telemetry, actual_bytes);
    ADD_FIELD(map, telemetry, constant_loads);
    ADD_FIELD(map, telemetry, global_loads);
    ADD_FIELD(map, telemetry, global_stores);
    ADD_FIELD(map, telemetry, barriers);
    ADD_FIELD(map, telemetry, reduction_passes);
    ADD_FIELD(map, telemetry, algorithm_passes);
    ADD_FIELD(map, telemetry, host_fallbacks);
    ADD_FIELD(map, telemetry, encoded_fields);
    ADD_FIELD(map, telemetry, encoded_bits);
    ADD_FIELD(map, telemetry, highest_bit);
}

static sm86t_status write_manifest(struct buffer *text, const char *contract,
                                   const struct kernel *kernel, const sm86t_manifest *manifest)
{
    struct tree tree;
    struct tree_branch map = tree_begin(&tree, &manifest_format);
    tree_add_text(map, "variant", manifest->variant->name);
    tree_add_text(map, "entry", manifest->variant->entry);
    tree_add_text(map, "contract", contract);
    tree_add_hash(map, "sha256", kernel->sha256);
    tree_add_number(map, "cubin_bytes", (int64_t)kernel->cubin.size);
    add_extents(map, manifest->extents);
    add_triple(map, "grid", manifest->grid);
    add_triple(map, "block", manifest->block);
    ADD_FIELD(map, manifest, registers);
    ADD_FIELD(map, manifest, shared_bytes);
    ADD_FIELD(map, manifest, dynamic_shared_bytes);
    ADD_FIELD(map, manifest, expected_instructions);
    ADD_FIELD(map, manifest, expected_bytes);
    add_scalar_abi(map, manifest->scalar_abi);
    add_telemetry(map, manifest->telemetry);
    tree_add_text(map, "program", manifest->program);
    return tree_finish(&tree, text);
}

static sm86t_status save(const char *folder, const struct kernel *kernel, const char *suffix,
                         const struct buffer *contents)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s/%s.%s", folder, kernel->program->name, suffix);
    sm86t_status status = buffer_status(&path);
    if (status == SM86T_OK)
        status = file_write_whole(path.data, contents->data, contents->size);
    buffer_free(&path);
    return status;
}

static sm86t_status save_image(const char *folder, const char *contract, const sm86t_plan *plan,
                               struct plan_launch *launch)
{
    const struct kernel *kernel = launch->kernel;
    const sm86t_manifest *manifest;
    TRY(plan_launch_manifest(plan, launch, &manifest));
    TRY(save(folder, kernel, "cubin", &kernel->cubin));
    TRY(save(folder, kernel, "ptx", &kernel->ptx));
    struct buffer text = {0};
    sm86t_status status = write_manifest(&text, contract, kernel, manifest);
    if (status == SM86T_OK)
        status = save(folder, kernel, "yaml", &text);
    buffer_free(&text);
    return status;
}

sm86t_status sm86t_plan_save_image(const sm86t_plan *plan, uint32_t launch, const char *folder)
{
    REQUIRE(folder && *folder, "the folder is not named");
    TRY(sm86t_plan_image(plan, launch, &(sm86t_image_result)SM86T_INIT(sm86t_image_result)));
    const sm86t_plan *owner;
    struct plan_launch *step;
    TRY(plan_find_launch(plan, launch, &owner, &step));
    return save_image(folder, plan->request.problem.contract->name, owner, step);
}

static sm86t_status dump(const char *folder, const sm86t_plan *plan, struct plan_launch *launch)
{
    const struct kernel *kernel = launch->kernel;
    TRY(file_make_folder(folder));
    TRY(save_image(folder, plan->request.problem.contract->name, plan, launch));
    TRY(save(folder, kernel, "sass", &kernel->listing));
    struct buffer ir = {0};
    sm86t_status status = program_write_ir(kernel->program, &ir);
    if (status == SM86T_OK)
        status = save(folder, kernel, "ir", &ir);
    buffer_free(&ir);
    return status;
}

sm86t_status plan_dump_launch(const sm86t_plan *plan, struct plan_launch *launch)
{
    const char *folder = system_environment(DUMP_VARIABLE);
    if (!folder || atomic_load(&launch->kernel->is_dumped))
        return SM86T_OK;
    sm86t_status status = dump(folder, plan, launch);
    if (status != SM86T_OK)
        return failure_within(status, DUMP_VARIABLE);
    atomic_store(&launch->kernel->is_dumped, true);
    return SM86T_OK;
}
