/* The emitted kernel of rotary positions. A thread turns the same few pairs in several heads of
 * one token, so that they share its cosines, its sines and its addressing. */
#include "ops/rope/rope.h"

#include "base/numbers.h"
#include "ops/gpu/operands.h"
#include "ops/gpu/spread.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    X,
    Y,
    TABLE,
    POSITIONS,
    FLAG,
    OPERANDS
};

/* The dimensions of x and y that have strides. */
enum {
    BATCH,
    TOKEN,
    HEAD,
    STRIDES
};

enum {
    MOST_HEADS = 4, /* of one thread */
    MOST_PAIRS = 16 /* in all of those, which bounds its registers */
};

struct spec {
    struct gpu_operands operands;
    bool is_backward;
    bool is_adjacent;
    int64_t heads;
    int64_t half; /* of a head: its pairs */
    int pack;
    int pairs;        /* that a thread turns in a head: one pack's worth, or two packs' */
    int thread_heads; /* which divides `heads` */
};

static int64_t token_units(const struct spec *spec)
{
    return spec->heads / spec->thread_heads * (spec->half / spec->pairs);
}

/* A thread's elements of one head, in the order of their addresses. */
struct head {
    kb_val v[2 * KB_VEC_MOST];
};

/* Where element `first` of those is, from the thread's first. */
static int element_offset(const struct spec *spec, int first)
{
    return spec->is_adjacent || first == 0 ? first : (int)spec->half;
}

static struct head load_head(struct kb *b, const struct spec *spec, kb_val condition,
                             struct gpu_tensor x)
{
    struct head head = {0};
    for (int first = 0; first < 2 * spec->pairs; first += spec->pack) {
        kb_vec values = gpu_load(b, condition, x, element_offset(spec, first), spec->pack, 0);
        for (int i = 0; i < spec->pack; i++)
            head.v[first + i] = values.v[i];
    }
    return head;
}

static void store_head(struct kb *b, const struct spec *spec, struct gpu_tensor y,
                       const struct head *head)
{
    for (int first = 0; first < 2 * spec->pairs; first += spec->pack) {
        kb_vec values = {spec->pack};
        for (int i = 0; i < spec->pack; i++)
            values.v[i] = head->v[first + i];
        gpu_store(b, KB_NONE, y, element_offset(spec, first), values);
    }
}

static void turn(struct kb *b, const struct spec *spec, struct head *head, const kb_vec *cosines,
                 const kb_vec *sines)
{
    for (int i = 0; i < spec->pairs; i++) {
        kb_val *first = &head->v[spec->is_adjacent ? 2 * i : i];
        kb_val *second = first + (spec->is_adjacent ? 1 : spec->pairs);
        kb_val sine = spec->is_backward ? kb_neg(b, sines->v[i]) : sines->v[i];
        kb_val turned = kb_mad(b, *first, cosines->v[i], kb_neg(b, kb_mul(b, *second, sine)));
        *second = kb_mad(b, *second, cosines->v[i], kb_mul(b, *first, sine));
        *first = turned;
    }
}

/* Declares the tensor's strides and goes to the thread's place. Its rows are then heads. */
static struct gpu_tensor locate(struct kb *b, struct gpu_tensor tensor, const char *name,
                                const kb_val *place, kb_val element)
{
    static const char *const dimensions[STRIDES] = {"batch", "token", "head"};
    tensor = gpu_at(b, tensor, element);
    for (int d = 0; d < STRIDES; d++) {
        char stride[SM86T_VARIANT_BYTES];
        snprintf(stride, sizeof stride, "%s_%s_bytes", name, dimensions[d]);
        tensor.row_bytes = kb_param_i64(b, stride);
        tensor = gpu_at_row(b, tensor, place[d]);
    }
    return tensor;
}

static struct gpu_tensor next_head(struct kb *b, struct gpu_tensor tensor)
{
    tensor.address = kb_add(b, tensor.address, tensor.row_bytes);
    return tensor;
}

static void emit_rope(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct gpu_tensor tensors[OPERANDS];
    gpu_declare(b, &spec->operands, tensors);
    kb_val tokens = kb_param_u32(b, "tokens");
    kb_val length = kb_param_u32(b, "length");
    kb_val table_rows = kb_param_i64(b, "table_rows");

    struct gpu_place work = gpu_spread_rows(b, tokens, token_units(spec));
    int64_t head_units = spec->half / spec->pairs;
    kb_val place[STRIDES];
    place[BATCH] = kb_div(b, work.row, length);
    place[TOKEN] = kb_sub(b, work.row, kb_mul(b, place[BATCH], length));
    place[HEAD] = kb_muli(b, kb_divi(b, work.unit, head_units), spec->thread_heads);
    kb_val pair = kb_muli(b, kb_remi(b, work.unit, head_units), spec->pairs);
    kb_val element = kb_muli(b, pair, spec->is_adjacent ? 2 : 1);
    struct gpu_tensor x = locate(b, tensors[X], spec->operands.at[X].name, place, element);
    struct gpu_tensor y = locate(b, tensors[Y], spec->operands.at[Y].name, place, element);

    /* Out of range, nothing is read, and the zeros that stand in turn to zeros. */
    kb_val in_range = KB_NONE;
    kb_val position = place[TOKEN];
    if (gpu_present(tensors[POSITIONS])) {
        kb_val given = gpu_load_index(b, KB_NONE, gpu_at(b, tensors[POSITIONS], work.row));
        in_range = kb_lt(b, given, table_rows);
        position = kb_low(b, given);
    }
    tensors[TABLE].row_bytes = kb_i64(b, 2 * spec->half * (int64_t)sizeof(float));
    struct gpu_tensor angles = gpu_at_row(b, gpu_at(b, tensors[TABLE], pair), position);
    kb_vec cosines = gpu_load(b, in_range, angles, 0, spec->pairs, 0);
    kb_vec sines = gpu_load(b, in_range, angles, spec->half, spec->pairs, 0);
    struct head heads[MOST_HEADS];
    for (int h = 0; h < spec->thread_heads; h++, x = next_head(b, x))
        heads[h] = load_head(b, spec, in_range, x);
    for (int h = 0; h < spec->thread_heads; h++, y = next_head(b, y)) {
        turn(b, spec, &heads[h], &cosines, &sines);
        store_head(b, spec, y, &heads[h]);
    }
    if (in_range.id)
        gpu_raise_flag(b, kb_not(b, in_range), tensors[FLAG]);
}

static void pass_stride(struct gpu_arguments *arguments, const struct operand *operand,
                        int dimension)
{
    gpu_pass_i64(arguments, operand->strides[dimension] * sm86t_dtype_bytes(operand->dtype));
}

static void bind_rope(struct gpu_arguments *arguments, const void *opaque,
                      const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    int64_t tokens = call->rows * problem->extents.queries;
    arguments->grid[0] = gpu_row_blocks(tokens, token_units(spec));
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_u32(arguments, tokens);
    gpu_pass_u32(arguments, problem->extents.queries);
    gpu_pass_i64(arguments, problem->inputs[ROPE_TABLE].rows);
    for (int d = 0; d < STRIDES; d++)
        pass_stride(arguments, &problem->inputs[ROPE_X], d);
    for (int d = 0; d < STRIDES; d++)
        pass_stride(arguments, &problem->outputs[ROPE_Y], d);
}

static void list_operands(struct gpu_operands *operands, const struct op_problem *problem)
{
    bool is_backward = rope_is_backward(problem);
    gpu_list_input(operands, problem, ROPE_X, is_backward ? "d_y" : "x", GPU_DENSE);
    gpu_list_output(operands, problem, ROPE_Y, is_backward ? "d_x" : "y", GPU_DENSE);
    gpu_list_input(operands, problem, ROPE_TABLE, "table", GPU_FIXED);
    gpu_list_input(operands, problem, ROPE_POSITIONS, "positions", GPU_INDICES);
    gpu_list_index_flag(operands);

    /* The table is read in packs too, so where it is ill aligned it narrows those of x. */
    int table_alignment = problem->inputs[ROPE_TABLE].alignment;
    if (table_alignment < OP_VECTOR_BYTES) {
        struct gpu_operand *x = &operands->at[X];
        int elements = table_alignment / (int)sizeof(float);
        x->alignment = min_i64(x->alignment, elements * sm86t_dtype_bytes(x->dtype));
    }
}

void rope_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    static const char *const kernels[2][2] = {{"rope-halves", "rope-adjacent"},
                                              {"rope-halves-backward", "rope-adjacent-backward"}};
    const sm86t_extents *extents = &problem->extents;
    if (!operand_present(&problem->outputs[ROPE_Y]) || extents->heads == 0)
        return;
    if (extents->rows * extents->queries > INT32_MAX) {
        gpu_decline(planner, "%" PRId64 " tokens are more than 2^31 - 1",
                    extents->rows * extents->queries);
        return;
    }
    struct spec spec = {.is_backward = rope_is_backward(problem),
                        .is_adjacent = problem->attributes.rope_pairing == SM86T_ROPE_ADJACENT,
                        .heads = extents->heads,
                        .half = extents->depth / 2};
    list_operands(&spec.operands, problem);
    int64_t run = spec.is_adjacent ? extents->depth : spec.half;
    spec.pack = gpu_pack(&spec.operands, run);
    spec.pairs = spec.is_adjacent ? (int)divide_up(spec.pack, 2) : spec.pack;
    spec.thread_heads = min_i64(MOST_HEADS, MOST_PAIRS / spec.pairs);
    while (spec.heads % spec.thread_heads != 0)
        spec.thread_heads--;

    char shape[SM86T_VARIANT_BYTES];
    snprintf(shape, sizeof shape, "%" PRId64 "x%" PRId64, extents->heads, extents->depth);
    struct gpu_launch launch = {emit_rope, bind_rope, &spec, sizeof spec, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, kernels[spec.is_backward][spec.is_adjacent], &spec.operands,
                    run, shape);
}
