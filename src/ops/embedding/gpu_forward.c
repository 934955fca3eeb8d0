/* The emitted kernel of the embedding lookup: a thread copies one pack. */
#include "ops/embedding/gpu.h"

#include "ops/gpu/operands.h"
#include "ops/gpu/spread.h"

enum {
    TABLE,
    IDS,
    Y,
    FLAG,
    OPERANDS
};

struct spec {
    struct gpu_operands operands;
    int pack;
    int64_t packs; /* in a row */
};

struct embedding_bounds embedding_declare_bounds(struct kb *b)
{
    struct embedding_bounds bounds;
    bounds.table_rows = kb_param_i64(b, "table_rows");
    bounds.ignored = kb_param_i64(b, "ignore_label");
    bounds.has_ignored = kb_param_u32(b, "has_ignore_label");
    return bounds;
}

void embedding_pass_bounds(struct gpu_arguments *arguments, const struct op_problem *problem)
{
    gpu_pass_i64(arguments, problem->extents.depth);
    gpu_pass_i64(arguments, problem->attributes.ignore_label);
    gpu_pass_u32(arguments, problem->attributes.has_ignore_label);
}

kb_val embedding_is_stray(struct kb *b, const struct embedding_bounds *bounds, kb_val id)
{
    kb_val is_meant = kb_or(b, kb_ne(b, id, bounds->ignored), kb_eqi(b, bounds->has_ignored, 0));
    return kb_and(b, is_meant, kb_ge(b, id, bounds->table_rows));
}

static void emit_gather(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct gpu_tensor tensors[OPERANDS];
    gpu_declare(b, &spec->operands, tensors);
    kb_val rows = kb_param_u32(b, "rows");
    struct embedding_bounds bounds = embedding_declare_bounds(b);
    struct gpu_place place = gpu_spread_rows(b, rows, spec->packs);
    kb_val column = kb_muli(b, place.unit, spec->pack);

    kb_val id = gpu_load_index(b, KB_NONE, gpu_at(b, tensors[IDS], place.row));
    kb_val in_range = kb_lt(b, id, bounds.table_rows);
    struct gpu_tensor entry = gpu_at_row(b, gpu_at(b, tensors[TABLE], column), kb_low(b, id));
    kb_vec values = gpu_load(b, in_range, entry, 0, spec->pack, 0);
    gpu_store(b, KB_NONE, gpu_at_row(b, gpu_at(b, tensors[Y], column), place.row), 0, values);
    gpu_raise_flag(b, embedding_is_stray(b, &bounds, id), tensors[FLAG]);
}

static void bind_gather(struct gpu_arguments *arguments, const void *opaque,
                        const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    arguments->grid[0] = gpu_row_blocks(call->rows, spec->packs);
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, call->rows);
    embedding_pass_bounds(arguments, problem);
}

void embedding_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    int64_t width = problem->extents.width;
    if (width == 0)
        return;
    struct spec spec = {0};
    gpu_list_input(&spec.operands, problem, EMBEDDING_TABLE, "table", GPU_ROWS);
    gpu_list_input(&spec.operands, problem, EMBEDDING_IDS, "ids", GPU_INDICES);
    gpu_list_output(&spec.operands, problem, EMBEDDING_Y, "y", GPU_ROWS);
    gpu_list_index_flag(&spec.operands);
    spec.pack = gpu_pack(&spec.operands, width);
    spec.packs = width / spec.pack;
    struct gpu_launch launch = {emit_gather, bind_gather, &spec, sizeof spec,
                                .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "embedding-gather", &spec.operands, width, NULL);
}
