/* The emitted kernel of the products of heads. A block makes one tile of one head's result, on the
 * tensor cores if the type has 16 bits. */
#include "ops/attention_parts/attention_parts.h"

#include "base/numbers.h"
#include "ops/tile/product.h"
#include "ops/tile/stream.h"

enum {
    TILE = 64, /* rows and columns of a block */
    WARPS_EACH_WAY = 2,
    WARP_TILE = TILE / WARPS_EACH_WAY,
    THREADS = WARPS_EACH_WAY * WARPS_EACH_WAY * KB_WARP,
    STEP = 32, /* of the depth */
    STAGES = 2,
    FACTORS = HEAD_RESULT
};

static const struct form {
    const char *name;
    enum tile_order orders[FACTORS];
} forms[] = {
    [HEAD_SQUARES] = {"nt", {TILE_DEPTH_ACROSS, TILE_DEPTH_ACROSS}},
    [HEAD_QUERIES] = {"nn", {TILE_DEPTH_ACROSS, TILE_DEPTH_DOWN}},
    [HEAD_KEYS] = {"tn", {TILE_DEPTH_DOWN, TILE_DEPTH_DOWN}},
};

/* The code depends only on the form and the formats. */
struct spec {
    struct head_product product;
    struct tile_format formats[HEAD_OPERANDS];
};

struct block {
    const struct spec *spec;
    struct tile_matrix matrices[HEAD_OPERANDS];
    kb_val batch_strides[HEAD_OPERANDS];
    kb_val head_strides[HEAD_OPERANDS];
    kb_val heads, group, depth, scale;
    kb_val extents[FACTORS]; /* the result's rows and columns */
    kb_val origin[FACTORS];  /* the tile's first of each */
    kb_val batch, head;
    struct tile_scratch shared;
    struct tile_sums sums;
};

static void declare(struct kb *b, struct block *block)
{
    static const char *const names[HEAD_OPERANDS] = {"left", "right", "result"};
    for (int i = 0; i < HEAD_OPERANDS; i++) {
        block->matrices[i] = tile_matrix_declare(b, block->spec->formats[i], names[i]);
        block->batch_strides[i] = tile_stride_declare(b, names[i], "batch_stride", true);
        block->head_strides[i] = tile_stride_declare(b, names[i], "head_stride", true);
    }
    block->heads = kb_param_u32(b, "heads");
    block->group = kb_param_u32(b, "group");
    block->extents[HEAD_LEFT] = kb_param_u32(b, "rows");
    block->extents[HEAD_RIGHT] = kb_param_u32(b, "columns");
    block->depth = kb_param_u32(b, "depth");
    block->scale = kb_param_f32(b, "scale");
}

/* Blocks go through the columns, the rows, the heads and the batch, in that order. */
static void locate(struct kb *b, struct block *block)
{
    kb_val rest = kb_block_id(b, KB_X);
    for (int side = HEAD_RIGHT; side >= HEAD_LEFT; side--) {
        kb_val tiles = kb_divi(b, kb_addi(b, block->extents[side], TILE - 1), TILE);
        block->origin[side] = kb_muli(b, kb_rem(b, rest, tiles), TILE);
        rest = kb_div(b, rest, tiles);
    }
    block->head = kb_rem(b, rest, block->heads);
    block->batch = kb_div(b, rest, block->heads);
}

static struct tile_matrix matrix_of_head(struct kb *b, const struct block *block, int operand,
                                         kb_val head)
{
    struct tile_matrix matrix = block->matrices[operand];
    int bytes = tile_element_bytes(matrix.format.dtype);
    kb_val batch =
        tile_stride_step(b, matrix.address, block->batch, block->batch_strides[operand], bytes);
    matrix.address = tile_stride_step(b, batch, head, block->head_strides[operand], bytes);
    return matrix;
}

static struct tile stage_tile(const struct spec *spec, int side)
{
    enum tile_order order = forms[spec->product.form].orders[side];
    sm86t_dtype dtype = spec->formats[side].dtype;
    bool across = order == TILE_DEPTH_ACROSS;
    return (struct tile){dtype, across ? TILE : STEP, across ? STEP : TILE,
                         tile_product_swizzle(dtype, order)};
}

static struct tile_factor add_factor(struct kb *b, const struct block *block,
                                     struct tile_stream *stream, int side, kb_val head)
{
    enum tile_order order = forms[block->spec->product.form].orders[side];
    bool across = order == TILE_DEPTH_ACROSS;
    struct tile_matrix matrix = matrix_of_head(b, block, side, head);
    *(across ? &matrix.rows : &matrix.columns) = block->extents[side];
    *(across ? &matrix.columns : &matrix.rows) = block->depth;
    kb_val first = block->origin[side];
    matrix = across ? tile_matrix_from(b, matrix, first, KB_NONE)
                    : tile_matrix_from(b, matrix, KB_NONE, first);

    struct tile tile = stage_tile(block->spec, side);
    tile.address = kb_addi(b, block->shared.address, side * tile_bytes(tile));
    tile_stream_add(stream, tile_copy_prepare(b, tile, matrix, THREADS), across);
    if (side == HEAD_LEFT)
        return tile_factor_of(b, tile, TILE_LEFT, order, block->sums.rows);
    return tile_factor_of(b, tile, TILE_RIGHT, order, block->sums.columns);
}

static void add_product(struct kb *b, const struct block *block, kb_val left_head,
                        kb_val right_head)
{
    struct tile_stream stream = {.stages = STAGES,
                                 .stage_bytes = block->shared.bytes / STAGES,
                                 .from = kb_u32(b, 0),
                                 .to = block->depth,
                                 .step = STEP};
    struct tile_factor left = add_factor(b, block, &stream, HEAD_LEFT, left_head);
    struct tile_factor right = add_factor(b, block, &stream, HEAD_RIGHT, right_head);
    kb_val stage = tile_stream_begin(b, &stream);
    left = tile_factor_shifted(b, left, stage);
    right = tile_factor_shifted(b, right, stage);
    tile_product(b, &block->sums, &left, &right);
    tile_stream_end(b, &stream);
}

static void create_sums(struct kb *b, struct block *block)
{
    const enum tile_order *orders = forms[block->spec->product.form].orders;
    sm86t_dtype dtype = block->spec->formats[HEAD_LEFT].dtype;
    struct tile_axis rows =
        tile_axis_down(b, kb_divi(b, kb_warp(b), WARPS_EACH_WAY), WARPS_EACH_WAY, WARP_TILE,
                       tile_product_run(dtype, TILE_LEFT, orders[HEAD_LEFT], WARP_TILE));
    struct tile_axis columns =
        tile_axis_across(b, kb_remi(b, kb_warp(b), WARPS_EACH_WAY), WARPS_EACH_WAY, WARP_TILE,
                         tile_product_run(dtype, TILE_RIGHT, orders[HEAD_RIGHT], WARP_TILE));
    tile_sums_create(b, &block->sums, rows, columns);
}

static void emit_product(struct kb *b, const void *spec)
{
    struct block block = {spec};
    kb_block_size(b, THREADS, 1, 1);
    declare(b, &block);
    block.shared.bytes = STAGES * FACTORS * tile_bytes(stage_tile(spec, HEAD_LEFT));
    block.shared.address = kb_shared(b, block.shared.bytes, TILE_LINE_BYTES);
    locate(b, &block);
    create_sums(b, &block);

    if (block.spec->product.form == HEAD_KEYS) {
        kb_val first = kb_mul(b, block.head, block.group);
        kb_val head = kb_for(b, first, kb_add(b, first, block.group), kb_u32(b, 1));
        add_product(b, &block, head, head);
        kb_end_for(b);
    } else {
        add_product(b, &block, block.head, kb_div(b, block.head, block.group));
    }

    for (int row = 0; row < block.sums.rows.count; row++)
        tile_sums_scale_row(b, &block.sums, row, block.scale);
    struct tile_matrix result = matrix_of_head(b, &block, HEAD_RESULT, block.head);
    result.rows = block.extents[HEAD_LEFT];
    result.columns = block.extents[HEAD_RIGHT];
    result = tile_matrix_from(b, result, block.origin[HEAD_LEFT], block.origin[HEAD_RIGHT]);
    tile_sums_store(b, &block.sums, result, block.shared);
}

static void bind_product(struct gpu_arguments *arguments, const void *opaque,
                         const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    const struct spec *spec = opaque;
    const struct head_product *product = &spec->product;
    arguments->grid[0] = call->rows * product->heads * divide_up(product->rows, TILE) *
                         divide_up(product->columns, TILE);
    for (int i = 0; i < HEAD_OPERANDS; i++) {
        const struct head_operand *operand = &product->operands[i];
        const void *data =
            i == HEAD_RESULT ? call->outputs[operand->index] : call->inputs[operand->index];
        tile_matrix_pass(arguments, spec->formats[i], data, operand->token_stride);
        gpu_pass_i64(arguments, operand->batch_stride);
        gpu_pass_i64(arguments, operand->head_stride);
    }
    const int64_t sizes[] = {product->heads, product->group, product->rows, product->columns,
                             product->depth};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        gpu_pass_u32(arguments, sizes[i]);
    gpu_pass_f32(arguments, product->scale);
}

void head_products_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct head_product products[HEAD_PRODUCTS_MOST];
    int count = head_products(problem, products);
    for (int p = 0; p < count; p++) {
        struct spec spec = {products[p]};
        struct tile_format_name names[HEAD_OPERANDS];
        for (int i = 0; i < HEAD_OPERANDS; i++) {
            const struct head_operand *operand = &spec.product.operands[i];
            const struct operand *list = i == HEAD_RESULT ? problem->outputs : problem->inputs;
            spec.formats[i] = tile_format_of(&list[operand->index], operand->token_stride);
            names[i] = tile_format_name(spec.formats[i]);
        }
        struct gpu_launch launch = {emit_product, bind_product, &spec, sizeof spec,
                                    .algorithm_passes = 1};
        gpu_add_launch(planner, &launch, "sm86-head-product-%s%s%s-to%s-v1",
                       forms[spec.product.form].name, names[HEAD_LEFT].text, names[HEAD_RIGHT].text,
                       names[HEAD_RESULT].text);
    }
}
