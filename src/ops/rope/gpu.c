/* The emitted kernel of rotary positions, on one tensor or on queries and keys together. A thread
 * turns the same few pairs in a group of one token's heads, so that they share its cosines, its
 * sines and its addressing: that is a unit. A batch of as many tokens as a block has threads gets a
 * block for each unit of a token, so every lane has work, and no block has both queries and keys.
 */
#include "ops/rope/rope.h"

#include "base/numbers.h"
#include "ops/contract.h"
#include "ops/gpu/operands.h"
#include "ops/rope/gpu.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_SIDES = 2 /* a side is an input and its output */
};

enum {
    INPUTS,
    OUTPUTS = INPUTS + MOST_SIDES,
    TABLE = OUTPUTS + MOST_SIDES,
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
    THREADS = 128,
    MOST_HEADS = 4, /* of one thread */
    MOST_PAIRS = 24 /* in all of those, which bounds its registers */
};

struct spec {
    struct gpu_operands operands;
    bool is_backward;
    bool is_adjacent;
    int64_t half; /* of a head: its pairs */
    int pack;
    int pairs; /* that a thread turns in a head: one pack's worth, or two packs' */
    struct side {
        int group_heads;
        int64_t groups; /* 0 if the side has nothing to write */
    } sides[MOST_SIDES];
};

static int64_t side_units(const struct spec *spec, int side)
{
    return spec->sides[side].groups * (spec->half / spec->pairs);
}

static int64_t token_units(const struct spec *spec)
{
    return side_units(spec, 0) + side_units(spec, 1);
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
        kb_val turned = rope_turn(b, *first, *second, cosines->v[i], kb_neg(b, sine));
        *second = rope_turn(b, *second, *first, cosines->v[i], sine);
        *first = turned;
    }
}

struct rotation {
    const struct spec *spec;
    struct gpu_tensor tensors[OPERANDS];
    kb_val strides[TABLE][STRIDES]; /* in bytes */
    kb_val tokens;
    kb_val length;
    kb_val table_rows;
    kb_val first_token; /* of the block's batch */
    kb_val place[STRIDES];
    kb_val element;  /* the thread's first, in a head */
    kb_val in_range; /* the position is; may be KB_NONE */
    kb_vec cosines;
    kb_vec sines;
};

static void declare_strides(struct kb *b, struct rotation *rotation)
{
    static const char *const dimensions[STRIDES] = {"batch", "token", "head"};
    for (int t = 0; t < TABLE; t++) {
        for (int d = 0; d < STRIDES && gpu_present(rotation->tensors[t]); d++) {
            char name[SM86T_VARIANT_BYTES];
            snprintf(name, sizeof name, "%s_%s_bytes", rotation->spec->operands.at[t].name,
                     dimensions[d]);
            rotation->strides[t][d] = kb_param_i64(b, name);
        }
    }
}

/* The thread's place in a tensor, whose rows are then heads. */
static struct gpu_tensor locate(struct kb *b, const struct rotation *rotation, int operand)
{
    struct gpu_tensor tensor = gpu_at(b, rotation->tensors[operand], rotation->element);
    for (int d = 0; d < STRIDES; d++) {
        tensor.row_bytes = rotation->strides[operand][d];
        tensor = gpu_at_row(b, tensor, rotation->place[d]);
    }
    return tensor;
}

static struct gpu_tensor next_head(struct kb *b, struct gpu_tensor tensor)
{
    tensor.address = kb_add(b, tensor.address, tensor.row_bytes);
    return tensor;
}

static void turn_group(struct kb *b, struct rotation *rotation, int side, kb_val group)
{
    const struct spec *spec = rotation->spec;
    int count = spec->sides[side].group_heads;
    rotation->place[HEAD] = kb_muli(b, group, count);
    struct gpu_tensor x = locate(b, rotation, INPUTS + side);
    struct gpu_tensor y = locate(b, rotation, OUTPUTS + side);
    struct head heads[MOST_HEADS];
    for (int h = 0; h < count; h++, x = next_head(b, x))
        heads[h] = load_head(b, spec, rotation->in_range, x);
    for (int h = 0; h < count; h++, y = next_head(b, y)) {
        turn(b, spec, &heads[h], &rotation->cosines, &rotation->sines);
        store_head(b, spec, y, &heads[h]);
    }
}

/* For a position out of range nothing is read, and the zeros that stand in turn to zeros. */
static void load_angles(struct kb *b, struct rotation *rotation, kb_val token, kb_val pair)
{
    const struct spec *spec = rotation->spec;
    kb_val position = rotation->place[TOKEN];
    if (gpu_present(rotation->tensors[POSITIONS])) {
        kb_val given = gpu_load_index(b, KB_NONE, gpu_at(b, rotation->tensors[POSITIONS], token));
        rotation->in_range = kb_lt(b, given, rotation->table_rows);
        position = kb_low(b, given);
    }
    struct gpu_tensor angles = gpu_at(b, rotation->tensors[TABLE], pair);
    angles.row_bytes = kb_i64(b, 2 * spec->half * (int64_t)sizeof(float));
    angles = gpu_at_row(b, angles, position);
    rotation->cosines = gpu_load(b, rotation->in_range, angles, 0, spec->pairs, 0);
    rotation->sines = gpu_load(b, rotation->in_range, angles, spec->half, spec->pairs, 0);
}

/* `block` counts those of the side, within the batch. */
static void turn_side(struct kb *b, struct rotation rotation, int side, kb_val block)
{
    const struct spec *spec = rotation.spec;
    int64_t head_units = spec->half / spec->pairs;
    kb_val index = kb_madi(b, block, THREADS, kb_thread_id(b, KB_X));
    kb_val token = kb_add(b, rotation.first_token, kb_divi(b, index, side_units(spec, side)));
    kb_val unit = kb_remi(b, index, side_units(spec, side));
    kb_exit_if(b, kb_ge(b, token, rotation.tokens));

    kb_val pair = kb_muli(b, kb_remi(b, unit, head_units), spec->pairs);
    rotation.place[BATCH] = kb_div(b, token, rotation.length);
    rotation.place[TOKEN] = kb_rem(b, token, rotation.length);
    rotation.element = kb_muli(b, pair, spec->is_adjacent ? 2 : 1);
    load_angles(b, &rotation, token, pair);
    turn_group(b, &rotation, side, kb_divi(b, unit, head_units));
    if (rotation.in_range.id)
        gpu_raise_flag(b, kb_not(b, rotation.in_range), rotation.tensors[FLAG]);
}

static void emit_rope(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct rotation rotation = {spec};
    kb_block_size(b, THREADS, 1, 1);
    gpu_declare(b, &spec->operands, rotation.tensors);
    declare_strides(b, &rotation);
    rotation.tokens = kb_param_u32(b, "tokens");
    rotation.length = kb_param_u32(b, "length");
    rotation.table_rows = kb_param_i64(b, "table_rows");
    rotation.first_token = kb_muli(b, kb_divi(b, kb_block_id(b, KB_X), token_units(spec)), THREADS);

    kb_val block = kb_remi(b, kb_block_id(b, KB_X), token_units(spec));
    int64_t first_units = side_units(spec, 0);
    if (first_units && side_units(spec, 1)) {
        kb_if(b, kb_lti(b, block, first_units));
        turn_side(b, rotation, 0, block);
        kb_else(b);
        turn_side(b, rotation, 1, kb_addi(b, block, -first_units));
        kb_end_if(b);
    } else {
        turn_side(b, rotation, first_units ? 0 : 1, block);
    }
}

static void bind_rope(struct gpu_arguments *arguments, const void *opaque,
                      const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    int64_t tokens = call->rows * problem->extents.queries;
    arguments->grid[0] = divide_up(tokens, THREADS) * token_units(spec);
    gpu_pass_operands(arguments, &spec->operands, call);
    for (int t = 0; t < TABLE; t++) {
        const struct gpu_operand *listed = &spec->operands.at[t];
        const struct operand *operand =
            (t < OUTPUTS ? problem->inputs : problem->outputs) + listed->place;
        for (int d = 0; d < STRIDES && listed->dtype; d++)
            gpu_pass_i64(arguments, operand->strides[d] * sm86t_dtype_bytes(operand->dtype));
    }
    gpu_pass_u32(arguments, tokens);
    gpu_pass_u32(arguments, problem->extents.queries);
    gpu_pass_i64(arguments, problem->inputs[spec->operands.at[TABLE].place].rows);
}

/* The contract's inputs are one for each side, then the table and the positions. */
static void list_operands(struct gpu_operands *operands, const struct op_problem *problem,
                          int sides)
{
    const struct op_contract *contract = problem->contract;
    for (int s = 0; s < MOST_SIDES; s++)
        gpu_list_input(operands, problem, s, s < sides ? contract->inputs[s].name : NULL,
                       GPU_DENSE);
    for (int s = 0; s < MOST_SIDES; s++)
        gpu_list_output(operands, problem, s, contract->outputs[s].name, GPU_DENSE);
    gpu_list_input(operands, problem, sides, "table", GPU_FIXED);
    gpu_list_input(operands, problem, sides + 1, "positions", GPU_INDICES);
    gpu_list_index_flag(operands);

    /* The table is read in packs too, so where it is ill aligned it narrows those of x. */
    int table_alignment = operands->at[TABLE].alignment;
    if (table_alignment < OP_VECTOR_BYTES) {
        struct gpu_operand *x = &operands->at[INPUTS];
        int elements = table_alignment / (int)sizeof(float);
        x->alignment = min_i64(x->alignment, elements * sm86t_dtype_bytes(x->dtype));
    }
}

static struct side group_heads(const struct operand *output, int pairs)
{
    int64_t heads = operand_present(output) ? output->shape[HEAD] : 0;
    int size = min_i64(MOST_HEADS, MOST_PAIRS / pairs);
    while (heads % size != 0)
        size--;
    return (struct side){size, heads / size};
}

void rope_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    const sm86t_extents *extents = &problem->extents;
    if (extents->rows * extents->queries > INT32_MAX) {
        gpu_decline(planner, "%" PRId64 " tokens are more than 2^31 - 1",
                    extents->rows * extents->queries);
        return;
    }
    int sides = contract_output_count(problem->contract);
    struct spec spec = {.is_backward = rope_is_backward(problem),
                        .is_adjacent = problem->attributes.rope_pairing == SM86T_ROPE_ADJACENT,
                        .half = extents->depth / 2};
    list_operands(&spec.operands, problem, sides);
    int64_t run = spec.is_adjacent ? extents->depth : spec.half;
    spec.pack = gpu_pack(&spec.operands, run);
    spec.pairs = spec.is_adjacent ? (int)divide_up(spec.pack, 2) : spec.pack;
    for (int s = 0; s < sides; s++)
        spec.sides[s] = group_heads(&problem->outputs[s], spec.pairs);
    if (token_units(&spec) == 0)
        return;
    if (token_units(&spec) > UINT32_MAX / THREADS) {
        gpu_decline(planner, "a token's heads are too many and too wide for the kernel to number");
        return;
    }

    char kernel[SM86T_VARIANT_BYTES];
    snprintf(kernel, sizeof kernel, "%s-%s", problem->contract->name,
             spec.is_adjacent ? "adjacent" : "halves");
    char shape[SM86T_VARIANT_BYTES];
    int length = 0;
    for (int s = 0; s < sides; s++)
        length += snprintf(shape + length, sizeof shape - length, "%" PRId64 "x",
                           problem->inputs[s].shape[HEAD]);
    snprintf(shape + length, sizeof shape - length, "%" PRId64, extents->depth);
    struct gpu_launch launch = {emit_rope, bind_rope, &spec, sizeof spec, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, kernel, &spec.operands, run, shape);
}
