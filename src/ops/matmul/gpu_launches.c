/* From a GEMM's description to its launches: which members share one, and what it is called. */
#include "ops/matmul/gemm_kernel.h"

#include "base/numbers.h"
#include "ops/gpu/column_sum.h"

#include <stdio.h>
#include <string.h>

enum {
    /* A block of row sums goes through the whole depth, so beside short parts it would be late. */
    MOST_PARTS_WITH_ROW_SUMS = 8
};

static const char *const layout_names[] = {[GEMM_NT] = "nt", [GEMM_NN] = "nn", [GEMM_TN] = "tn"};

/* ---- Names ---- */

struct text {
    char chars[SM86T_VARIANT_BYTES];
};

static void append(struct text *text, const char *more)
{
    size_t used = strlen(text->chars);
    snprintf(text->chars + used, sizeof text->chars - used, "%s", more);
}

static void append_extras(struct text *text, const struct gemm_kernel *kernel, bool outputs)
{
    for (int slot = GEMM_EXTRA; slot < GEMM_SLOTS; slot++) {
        const struct gemm_operand *operand = &kernel->gemm.operands[slot];
        if (operand->name && outputs == ((operand->traits & GEMM_OUTPUT) != 0))
            append(text, tile_format_name(kernel->formats[slot]).text);
    }
}

static bool has_extra(const struct gemm_kernel *kernel, bool output)
{
    for (int slot = GEMM_EXTRA; slot < GEMM_SLOTS; slot++)
        if (tile_present(kernel->formats[slot]) &&
            output == ((kernel->gemm.operands[slot].traits & GEMM_OUTPUT) != 0))
            return true;
    return false;
}

/* Such as "-to-f32", "-with-f32-to-bf16" or "-swiglu-to-bf16-bf16-bf16". */
static struct text epilogue_name(const struct gemm_kernel *kernel)
{
    struct text text = {""};
    if (kernel->gemm.epilogue.name) {
        append(&text, "-");
        append(&text, kernel->gemm.epilogue.name);
    }
    if (has_extra(kernel, false)) {
        append(&text, "-with");
        append_extras(&text, kernel, false);
    }
    append(&text, "-to");
    append_extras(&text, kernel, true);
    return text;
}

/* Such as "nt", "tn3" or "nn-groups-i32". */
static struct text layout_name(const struct gemm_kernel *kernel)
{
    struct text text = {""};
    append(&text, layout_names[kernel->gemm.layout]);
    if (kernel->count > 1)
        append(&text, (char[]){(char)('0' + kernel->count), '\0'});
    if (gemm_is_grouped(kernel)) {
        append(&text, "-groups-");
        append(&text, sm86t_dtype_name(kernel->gemm.groups.dtype));
    }
    return text;
}

static void add_launches(struct gpu_planner *planner, const struct gemm_kernel *kernel)
{
    const struct gemm_tile *tile = &kernel->schedule.tile;
    const struct tile_format *formats = kernel->formats;
    bool cut = kernel->schedule.part_depth > 0;
    struct text ending = cut ? (struct text){"-to-parts"} : epilogue_name(kernel);
    if (tile_present(formats[GEMM_ROW_SUMS])) {
        append(&ending, "-sums");
        append(&ending, tile_format_name(formats[GEMM_ROW_SUMS]).text);
    }

    struct gpu_launch launch = {gemm_emit_product, gemm_bind_product, kernel, sizeof *kernel,
                                .algorithm_passes = 1};
    gpu_add_launch(planner, &launch, "sm86-gemm-%s%s%s%s-%dx%dx%d-s%d%s-v1",
                   layout_name(kernel).chars, kernel->is_tf32 ? "-tf32" : "",
                   tile_format_name(formats[GEMM_LEFT]).text,
                   tile_format_name(formats[GEMM_RIGHT]).text, tile->rows, tile->columns,
                   tile->depth, tile->stages, ending.chars);
    if (!cut)
        return;
    launch.emit = gemm_emit_sum;
    launch.bind = gemm_bind_sum;
    gpu_add_launch(planner, &launch, "sm86-gemm-%s-%s-parts%s-v1", layout_name(kernel).chars,
                   sm86t_dtype_name(formats[GEMM_LEFT].dtype), epilogue_name(kernel).chars);
}

/* ---- Members ---- */

static struct tile_format format_of(const struct op_problem *problem,
                                    const struct gemm_request *gemm, int slot, int member)
{
    if (!gemm->operands[slot].name)
        return (struct tile_format){0};
    const struct operand *operand = gemm_operand_of(problem, &gemm->operands[slot], member);
    return tile_format_of(operand, operand->row_stride);
}

static bool are_alike(const struct op_problem *problem, const struct gemm_request *gemm, int one,
                      int other)
{
    for (int slot = 0; slot < GEMM_SLOTS; slot++) {
        struct tile_format first = format_of(problem, gemm, slot, one);
        struct tile_format second = format_of(problem, gemm, slot, other);
        if (first.dtype != second.dtype || first.accumulate != second.accumulate)
            return false;
    }
    return true;
}

static void admit(struct gemm_kernel *kernel, const struct op_problem *problem, int member)
{
    struct tile_format *formats = kernel->formats;
    for (int slot = 0; slot < GEMM_SLOTS; slot++) {
        struct tile_format format = format_of(problem, &kernel->gemm, slot, member);
        formats[slot] = kernel->count == 0 ? format : tile_format_for_both(formats[slot], format);
    }
    if (tile_present(formats[GEMM_PAIRED])) {
        formats[GEMM_RIGHT] = tile_format_for_both(formats[GEMM_RIGHT], formats[GEMM_PAIRED]);
        formats[GEMM_PAIRED] = formats[GEMM_RIGHT];
    }
    kernel->members[kernel->count++] = member;
}

static void sum_rows_apart(struct gpu_planner *planner, const struct op_problem *problem,
                           struct gemm_kernel *kernel)
{
    const struct gemm_operand *operands = kernel->gemm.operands;
    for (int i = 0; i < kernel->count && tile_present(kernel->formats[GEMM_ROW_SUMS]); i++)
        gpu_add_column_sum(planner, problem, operands[GEMM_LEFT].index + kernel->members[i],
                           operands[GEMM_ROW_SUMS].index + kernel->members[i]);
    kernel->formats[GEMM_ROW_SUMS] = (struct tile_format){0};
}

static void add_kernel(struct gpu_planner *planner, const struct op_problem *problem,
                       struct gemm_kernel *kernel)
{
    if (!has_extra(kernel, true)) {
        sum_rows_apart(planner, problem, kernel);
        return;
    }
    struct gemm_shape shape = gemm_shape_of(kernel, problem, problem->extents.rows);
    kernel->is_tf32 = kernel->formats[GEMM_LEFT].dtype == SM86T_F32 && gpu_allows_tf32(planner);
    kernel->schedule = gemm_choose(gpu_target(planner), kernel, &shape);
    int64_t part_depth = kernel->schedule.part_depth;
    for (int i = 0; part_depth > 0 && i < gemm_result_count(&shape); i++)
        kernel->parts[i] = gpu_reserve(planner, gemm_parts_bytes(&shape, i, part_depth));
    if (gemm_part_count(&shape, part_depth) > MOST_PARTS_WITH_ROW_SUMS)
        sum_rows_apart(planner, problem, kernel);
    add_launches(planner, kernel);
}

void gemm_add(struct gpu_planner *planner, const struct op_problem *problem,
              const struct gemm_request *gemm)
{
    bool served[GEMM_MEMBERS_MOST] = {false};
    for (int first = 0; first < gemm->members; first++) {
        if (served[first])
            continue;
        struct gemm_kernel kernel = {.gemm = *gemm};
        for (int member = first; member < gemm->members; member++) {
            if (are_alike(problem, gemm, first, member)) {
                admit(&kernel, problem, member);
                served[member] = true;
            }
        }
        add_kernel(planner, problem, &kernel);
    }
}
