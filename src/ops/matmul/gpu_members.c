/* The members of a GEMM: their sizes, their parameters, and which of them a block serves. Their
 * tiles are laid end to end along the joined dimension, so a group needs no idle blocks. */
#include "ops/matmul/gemm_kernel.h"

#include "base/numbers.h"
#include "ops/tile/grid.h"

#include <stdio.h>

enum {
    BAND_TILES = 11, /* rows of tiles that run together, about the root of how many blocks do */
    MOST_BAND_TILES = 20,
    PART_RUN = OP_VECTOR_BYTES / sizeof(float), /* a part's rows are padded to whole accesses */
    NAME_BYTES = 32
};

static const enum gemm_dimension joined_dimensions[] = {
    [GEMM_NT] = GEMM_COLUMNS,
    [GEMM_NN] = GEMM_DEPTH,
    [GEMM_TN] = GEMM_ROWS,
};

static const struct tile_format part_format = {.dtype = SM86T_F32, .access_bytes = OP_VECTOR_BYTES};

/* ---- Sizes ---- */

static int index_of(const struct gemm_operand *operand, int member)
{
    return operand->index + (operand->traits & GEMM_OWN ? member : 0);
}

const struct operand *gemm_operand_of(const struct op_problem *problem,
                                      const struct gemm_operand *operand, int member)
{
    const struct operand *all = operand->traits & GEMM_OUTPUT ? problem->outputs : problem->inputs;
    return &all[index_of(operand, member)];
}

struct gemm_shape gemm_shape_of(const struct gemm_kernel *kernel, const struct op_problem *problem,
                                int64_t call_rows)
{
    const struct gemm_request *gemm = &kernel->gemm;
    struct gemm_shape shape = {.joined = joined_dimensions[gemm->layout], .count = kernel->count};
    for (int i = 0; i < kernel->count; i++) {
        int member = kernel->members[i];
        const struct operand *left = gemm_operand_of(problem, &gemm->operands[GEMM_LEFT], member);
        const struct operand *right = gemm_operand_of(problem, &gemm->operands[GEMM_RIGHT], member);
        shape.sizes[i][GEMM_ROWS] = gemm->layout == GEMM_TN ? left->width : call_rows;
        shape.sizes[i][GEMM_DEPTH] = gemm->layout == GEMM_TN ? call_rows : left->width;
        shape.sizes[i][GEMM_COLUMNS] = gemm->layout == GEMM_NT ? right->rows : right->width;
    }
    if (gemm_is_grouped(kernel))
        gemm_shape_groups(&shape, kernel, problem);
    return shape;
}

static int distinct_sizes(const struct gemm_shape *shape, enum gemm_dimension dimension)
{
    return dimension == shape->joined ? shape->count : 1;
}

int64_t gemm_pieces(const struct gemm_shape *shape, enum gemm_dimension dimension, int64_t step)
{
    int64_t pieces = 0;
    for (int i = 0; i < distinct_sizes(shape, dimension); i++)
        pieces += divide_up(shape->sizes[i][dimension], step);
    return pieces;
}

int64_t gemm_longest_depth(const struct gemm_shape *shape)
{
    int64_t longest = 0;
    for (int i = 0; i < shape->count; i++)
        longest = max_i64(longest, shape->sizes[i][GEMM_DEPTH]);
    return longest;
}

int64_t gemm_part_count(const struct gemm_shape *shape, int64_t part_depth)
{
    return part_depth > 0 ? max_i64(1, divide_up(gemm_longest_depth(shape), part_depth)) : 1;
}

int gemm_result_count(const struct gemm_shape *shape)
{
    return shape->joined == GEMM_DEPTH ? 1 : shape->count;
}

static int64_t part_stride(const struct gemm_shape *shape, int result)
{
    return round_up(shape->sizes[result][GEMM_COLUMNS], PART_RUN);
}

size_t gemm_parts_bytes(const struct gemm_shape *shape, int result, int64_t part_depth)
{
    int64_t floats = shape->sizes[result][GEMM_ROWS] * part_stride(shape, result);
    return (size_t)(gemm_part_count(shape, part_depth) * floats) * sizeof(float);
}

/* ---- Parameters ---- */

struct name {
    char text[NAME_BYTES];
};

static struct name numbered(const char *name, int number, int count)
{
    struct name full;
    if (count > 1)
        snprintf(full.text, sizeof full.text, "%s_%d", name, number);
    else
        snprintf(full.text, sizeof full.text, "%s", name);
    return full;
}

static kb_val pick(struct kb *b, kb_val member, const kb_val *values, int count)
{
    kb_val picked = values[0];
    for (int i = 1; i < count && tile_given(picked); i++)
        picked = kb_select(b, kb_eqi(b, member, i), values[i], picked);
    return picked;
}

void gemm_select_member(struct kb *b, struct gemm_block *block, kb_val member)
{
    const struct gemm_kernel *kernel = block->kernel;
    block->member = member;
    block->sizes[joined_dimensions[kernel->gemm.layout]] =
        pick(b, member, block->joined_sizes, kernel->count);
}

/* From a piece of the whole joined dimension to its member, and its number within that. */
static kb_val find_member(struct kb *b, struct gemm_block *block, kb_val piece, int step)
{
    kb_val member = kb_u32(b, 0);
    kb_val start = member;
    kb_val end = member;
    for (int i = 1; i < block->kernel->count; i++) {
        end = kb_add(b, end, kb_divi(b, kb_addi(b, block->joined_sizes[i - 1], step - 1), step));
        kb_val is_later = kb_ge(b, piece, end);
        member = kb_select(b, is_later, kb_u32(b, i), member);
        start = kb_select(b, is_later, end, start);
    }
    gemm_select_member(b, block, member);
    return kb_sub(b, piece, start);
}

struct gemm_block gemm_locate(struct kb *b, const struct gemm_kernel *kernel, int tile_rows,
                              int tile_columns)
{
    static const char *const names[GEMM_DIMENSIONS] = {"rows", "columns", "depth"};
    enum gemm_dimension joined = joined_dimensions[kernel->gemm.layout];
    struct gemm_block block = {.kernel = kernel};
    struct tile_cell cell = tile_grid_declare(b);
    for (enum gemm_dimension dimension = 0; dimension < GEMM_DIMENSIONS; dimension++) {
        if (dimension != joined)
            block.sizes[dimension] = kb_param_u32(b, names[dimension]);
        for (int i = 0; dimension == joined && i < kernel->count; i++)
            block.joined_sizes[i] = kb_param_u32(b, numbered(names[joined], i, kernel->count).text);
    }
    if (joined == GEMM_ROWS)
        cell.line = find_member(b, &block, cell.line, tile_rows);
    if (joined == GEMM_COLUMNS)
        cell.step = find_member(b, &block, cell.step, tile_columns);
    block.row = kb_muli(b, cell.line, tile_rows);
    block.column = kb_muli(b, cell.step, tile_columns);
    return block;
}

/* A height that divides the lines leaves no idle blocks between the parts of a cut product. */
static int64_t band_height(int64_t lines)
{
    for (int64_t height = BAND_TILES; height <= min_i64(lines, MOST_BAND_TILES); height++)
        if (lines % height == 0)
            return height;
    return BAND_TILES;
}

void gemm_pass_location(struct gpu_arguments *arguments, const struct gemm_shape *shape,
                        int tile_rows, int tile_columns, int extra_columns_of_tiles)
{
    int64_t lines = gemm_pieces(shape, GEMM_ROWS, tile_rows);
    tile_grid_pass(arguments, lines,
                   gemm_pieces(shape, GEMM_COLUMNS, tile_columns) + extra_columns_of_tiles,
                   band_height(lines));
    for (enum gemm_dimension dimension = 0; dimension < GEMM_DIMENSIONS; dimension++)
        for (int i = 0; i < distinct_sizes(shape, dimension); i++)
            gpu_pass_u32(arguments, (uint32_t)shape->sizes[i][dimension]);
}

static struct tile_matrix declare_each(struct kb *b, kb_val member, struct tile_format format,
                                       const struct gemm_operand *operand, int count)
{
    kb_val addresses[GEMM_MEMBERS_MOST] = {0};
    kb_val strides[GEMM_MEMBERS_MOST] = {0};
    for (int i = 0; i < count; i++) {
        struct name name = numbered(operand->name, i, count);
        addresses[i] = kb_param_ptr(b, name.text);
        if (!(operand->traits & GEMM_VECTOR))
            strides[i] = tile_stride_declare(b, name.text, "stride", format.far);
    }
    return (struct tile_matrix){
        .format = format,
        .address = pick(b, member, addresses, count),
        .stride = pick(b, member, strides, count),
    };
}

static int copies_of(const struct gemm_kernel *kernel, enum gemm_slot slot)
{
    if (!tile_present(kernel->formats[slot]))
        return 0;
    return kernel->gemm.operands[slot].traits & GEMM_OWN ? kernel->count : 1;
}

struct tile_matrix gemm_declare(struct kb *b, const struct gemm_block *block, enum gemm_slot slot)
{
    const struct gemm_kernel *kernel = block->kernel;
    struct tile_matrix matrix = declare_each(b, block->member, kernel->formats[slot],
                                             &kernel->gemm.operands[slot], copies_of(kernel, slot));
    return tile_matrix_from(b, matrix, block->first_rows[slot], KB_NONE);
}

void gemm_pass(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
               enum gemm_slot slot, const struct op_problem *problem, const struct op_call *call)
{
    const struct gemm_operand *operand = &kernel->gemm.operands[slot];
    for (int i = 0; i < copies_of(kernel, slot); i++) {
        int index = index_of(operand, kernel->members[i]);
        gpu_pass_pointer(arguments, operand->traits & GEMM_OUTPUT ? call->outputs[index]
                                                                  : call->inputs[index]);
        if (!(operand->traits & GEMM_VECTOR))
            tile_stride_pass(arguments,
                             gemm_operand_of(problem, operand, kernel->members[i])->row_stride,
                             kernel->formats[slot].far);
    }
}

struct tile_matrix gemm_declare_parts(struct kb *b, const struct gemm_block *block)
{
    static const struct gemm_operand parts = {.name = "parts"};
    int results = block->kernel->gemm.layout == GEMM_NN ? 1 : block->kernel->count;
    return declare_each(b, block->member, part_format, &parts, results);
}

void gemm_pass_parts(struct gpu_arguments *arguments, const struct gemm_kernel *kernel,
                     const struct gemm_shape *shape, const struct op_call *call)
{
    for (int i = 0; i < gemm_result_count(shape); i++)
        tile_matrix_pass(arguments, part_format, call->workspace + kernel->parts[i],
                         part_stride(shape, i));
}
