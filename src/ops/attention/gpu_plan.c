/* Chooses the attention kernels and their tiles. */
#include "ops/attention/flash.h"

#include "base/numbers.h"

#include <stdio.h>

enum {
    MOST_WARPS = 4,
    MOST_STEP = 64,
    LEAST_QUERIES_SAVED = 512,         /* by a block, for the groups pass to be worth its launch */
    LEAST_QUERIES_SHARED = 256,        /* between two teams */
    EVEN_BLOCKS_PER_SM = 8,            /* from here up, long blocks leave no SM idle for long */
    BLOCK_RESERVED_BYTES = 1024,       /* of shared memory, which the driver takes for each block */
    NARROW_HEAD = 64,                  /* up to here, registers allow twice the tokens in a tile */
    BOTH_SUMS_HEAD = 128,              /* up to here, they hold d_k and d_v at once */
    F32_PRODUCT_VOLUME = 32 * 32 * 32, /* bounds the unrolled code of an FP32 product */

    /* Few enough heads that several blocks read each at once, and share it in L2; and enough that
     * the short blocks of the last band can fill in around its long ones. */
    BAND_BYTES_PER_SM = 192 << 10,
    CAUSAL_LEAST_STEPS = 4 /* in a sequence, or most of the work would be on the diagonal */
};

static bool uses_tensor_cores(const struct flash_spec *spec)
{
    return spec->input.dtype != SM86T_F32;
}

static int64_t count_blocks(const struct flash_spec *spec, const struct op_problem *problem,
                            int block_tokens)
{
    struct flash_sides sides = flash_sides_of(spec, problem);
    return problem->extents.rows * sides.heads * divide_up(sides.residents, block_tokens);
}

/* In FP32, more tokens for a warp mean fewer loads for each product, if the card is still filled.
 * The tensor cores gain more from small blocks, which waste less on the diagonal. */
static int choose_warp_tokens(const struct flash_spec *spec, const sm86t_target *target,
                              const struct op_problem *problem)
{
    int tokens = 2 * TILE_WARP_LEAST;
    bool fits = !uses_tensor_cores(spec) && spec->pass == FLASH_FORWARD &&
                flash_width(spec) <= NARROW_HEAD &&
                flash_sides_of(spec, problem).residents >= MOST_WARPS * tokens;
    int64_t blocks = count_blocks(spec, problem, MOST_WARPS * tokens);
    return fits && blocks >= FLASH_BLOCKS_PER_SM * target->multiprocessors ? tokens
                                                                           : TILE_WARP_LEAST;
}

static int choose_teams(const struct flash_spec *spec, const sm86t_target *target,
                        const struct op_problem *problem)
{
    struct flash_sides sides = flash_sides_of(spec, problem);
    int width = flash_width(spec);
    int64_t queries = sides.streamed * (flash_visits_group(spec) ? sides.group : 1);
    if (spec->pass != FLASH_KEYS || !uses_tensor_cores(spec) || width > BOTH_SUMS_HEAD ||
        queries < LEAST_QUERIES_SHARED)
        return 1;
    int64_t blocks = count_blocks(spec, problem, MOST_WARPS * TILE_WARP_LEAST);
    return blocks < EVEN_BLOCKS_PER_SM * (int64_t)target->multiprocessors ? 2 : 1;
}

/* The queries pass takes shorter tiles, whose fewer registers let a third block run on the SM. */
static int longest_step(const struct flash_spec *spec)
{
    int width = flash_width(spec);
    bool is_short = uses_tensor_cores(spec) && width > TILE_WARP_LEAST &&
                    (spec->pass == FLASH_QUERIES || spec->teams > 1);
    return is_short || width > NARROW_HEAD ? MOST_STEP / 2 : MOST_STEP;
}

static bool step_is_too_long(const struct flash_spec *spec, const sm86t_target *target,
                             int64_t streamed)
{
    int64_t share = (target->shared_bytes + BLOCK_RESERVED_BYTES) / FLASH_BLOCKS_PER_SM;
    if (!uses_tensor_cores(spec) &&
        spec->warp_tokens * spec->step * flash_width(spec) > F32_PRODUCT_VOLUME)
        return true;
    if (spec->causal && spec->step * CAUSAL_LEAST_STEPS > streamed)
        return true;
    return spec->step / 2 >= streamed || flash_shared_bytes(spec) + BLOCK_RESERVED_BYTES > share;
}

static void choose_tiles(struct flash_spec *spec, const sm86t_target *target,
                         const struct op_problem *problem)
{
    struct flash_sides sides = flash_sides_of(spec, problem);
    spec->warp_tokens = choose_warp_tokens(spec, target, problem);
    spec->teams = choose_teams(spec, target, problem);
    spec->warps = MOST_WARPS / spec->teams;
    while (spec->warps > 1 && spec->warps / 2 * spec->warp_tokens >= sides.residents)
        spec->warps /= 2;

    spec->stages = 2;
    spec->holds_residents =
        uses_tensor_cores(spec) &&
        flash_width(spec) <= (spec->pass == FLASH_KEYS ? NARROW_HEAD : FLASH_MOST_HELD);
    spec->step = longest_step(spec);
    while (spec->step > TILE_WARP_LEAST && step_is_too_long(spec, target, sides.streamed))
        spec->step /= 2;

    int limit = (int)min_i64(target->shared_bytes, KB_SHARED_MOST);
    bool has_one_unit =
        spec->step >= sides.streamed && !(flash_visits_group(spec) && sides.group > 1);
    if (has_one_unit || flash_shared_bytes(spec) > limit) {
        spec->stages = 1;
        spec->holds_residents = false;
    }
    while (spec->warps > 1 && flash_shared_bytes(spec) > limit)
        spec->warps /= 2;
}

struct rope_name {
    char text[sizeof "-rope-adjacent-i64"];
};

static struct rope_name rope_name(struct flash_rope rope)
{
    struct rope_name name = {""};
    if (rope.turns)
        snprintf(name.text, sizeof name.text, "-rope-%s%s%s",
                 rope.is_adjacent ? "adjacent" : "halves", rope.positions ? "-" : "",
                 rope.positions ? sm86t_dtype_name(rope.positions) : "");
    return name;
}

static void add_pass(struct gpu_planner *planner, const struct op_problem *problem,
                     struct flash_spec spec)
{
    static const struct {
        const char *name;
        struct gpu_launch launch;
    } passes[] = {
        [FLASH_FORWARD] = {"forward", {flash_emit_forward, flash_bind_forward}},
        [FLASH_QUERIES] = {"queries", {flash_emit_queries, flash_bind_backward}},
        [FLASH_KEYS] = {"keys", {flash_emit_keys, flash_bind_backward}},
    };
    const sm86t_target *target = gpu_target(planner);
    choose_tiles(&spec, target, problem);
    if (flash_shared_bytes(&spec) > (int64_t)target->shared_bytes) {
        gpu_decline(planner, "heads of %d need %d bytes of shared memory, and the target has %u",
                    spec.head_size, flash_shared_bytes(&spec), target->shared_bytes);
        return;
    }

    struct gpu_launch launch = passes[spec.pass].launch;
    launch.spec = &spec;
    launch.spec_bytes = sizeof spec;
    launch.reduction_passes = spec.pass == FLASH_FORWARD ? 2 : spec.pass == FLASH_QUERIES;
    launch.algorithm_passes = 1;
    bool masked = tile_present(spec.mask);
    gpu_add_launch(planner, &launch, "sm86-sdpa-%s%s-%d-%dx%dx%d-s%d%s%s%s%s%s%s%s-to%s%s%s-v1",
                   passes[spec.pass].name, tile_format_name(spec.input).text, spec.head_size,
                   spec.warps, spec.warp_tokens, spec.step, spec.stages,
                   spec.teams > 1 ? "-teams" : "", spec.causal ? "-causal" : "",
                   spec.windowed ? "-window" : "", spec.has_documents ? "-documents" : "",
                   masked ? "-mask" : "", masked ? tile_format_name(spec.mask).text : "",
                   rope_name(spec.rope).text, spec.by_query_head ? "-parts" : "",
                   tile_format_name(spec.outputs[0]).text,
                   spec.pass == FLASH_QUERIES ? "" : tile_format_name(spec.outputs[1]).text);
}

static struct tile_format format_of(const struct operand *operand)
{
    return tile_format_of(operand, operand->strides[SDPA_TOKEN]);
}

/* For operands that are read or written an element at a time, whatever their alignment. */
static struct tile_format any_alignment(const struct operand *operand, int64_t stride)
{
    struct tile_format format = tile_format_of(operand, stride);
    format.access_bytes = OP_VECTOR_BYTES;
    return format;
}

/* What every pass of the op has in common. Inputs 0 to `last_input` are those with heads. */
static bool begin_spec(struct gpu_planner *planner, const struct op_problem *problem,
                       enum flash_pass pass, int last_input, struct flash_spec *spec)
{
    if (problem->extents.rows * problem->extents.heads > INT32_MAX) {
        gpu_decline(planner, "the batch times the heads is 2^31 or more");
        return false;
    }
    const struct operand *mask = &problem->inputs[flash_mask_input(pass)];
    int64_t window = problem->attributes.window;
    *spec = (struct flash_spec){
        .pass = pass,
        .input = format_of(&problem->inputs[0]),
        .mask = any_alignment(
            mask, max_i64(mask->strides[FLASH_SCORE_QUERY], mask->strides[FLASH_SCORE_KEY])),
        .causal = problem->attributes.causal != SM86T_CAUSAL_NONE,
        .windowed = window && window < problem->extents.queries + sdpa_causal_offset(problem),
        .has_documents = operand_present(&problem->inputs[sdpa_documents_input(problem)]),
        .head_size = (int)problem->extents.depth,
        .band_bytes = (int64_t)BAND_BYTES_PER_SM * gpu_target(planner)->multiprocessors,
    };
    if (spec->has_documents)
        spec->documents = flash_add_documents(planner, problem);
    for (int i = 1; i <= last_input; i++)
        spec->input = tile_format_for_both(spec->input, format_of(&problem->inputs[i]));
    return true;
}

static void add_forward(struct gpu_planner *planner, const struct op_problem *problem,
                        struct flash_rope rope)
{
    struct flash_spec spec;
    if (!begin_spec(planner, problem, FLASH_FORWARD, SDPA_V, &spec))
        return;
    spec.rope = rope;
    for (int i = ROPE_SDPA_Y_Q; rope.turns && i <= ROPE_SDPA_Y_K; i++)
        spec.input = tile_format_for_both(spec.input, format_of(&problem->outputs[i]));
    spec.outputs[SDPA_Y] = format_of(&problem->outputs[SDPA_Y]);
    spec.outputs[SDPA_LSE] = any_alignment(&problem->outputs[SDPA_LSE], 1);
    add_pass(planner, problem, spec);
}

/* Under a causal mask the blocks' work is uneven, and it takes twice as many to fill the card. */
static bool splits_groups(const struct flash_spec *spec, const sm86t_target *target,
                          const struct op_problem *problem)
{
    struct flash_sides sides = flash_sides_of(spec, problem);
    int64_t blocks = count_blocks(
        spec, problem, MOST_WARPS / choose_teams(spec, target, problem) * TILE_WARP_LEAST);
    return blocks > 0 && blocks < (spec->causal ? 2 : 1) * (int64_t)target->multiprocessors &&
           (sides.group - 1) * sides.streamed >= LEAST_QUERIES_SAVED;
}

static void reserve_parts(struct gpu_planner *planner, const struct op_problem *problem,
                          struct flash_spec *spec)
{
    const sm86t_extents *extents = &problem->extents;
    size_t floats = (size_t)(extents->rows * extents->keys * extents->heads * flash_width(spec));
    for (int i = 0; i < FLASH_OUTPUTS; i++)
        if (tile_present(spec->outputs[i]))
            spec->parts[i] = gpu_reserve(planner, floats * sizeof(float));
}

static void add_groups_pass(struct gpu_planner *planner, const struct flash_spec *keys)
{
    struct flash_spec spec = {
        .pass = FLASH_GROUPS,
        .input = {.dtype = SM86T_F32},
        .outputs = {keys->outputs[0], keys->outputs[1]},
        .head_size = keys->head_size,
        .rope = keys->rope,
        .teams = 1,
        .warps = 1,
        .warp_tokens = TILE_WARP_LEAST,
        .parts = {keys->parts[0], keys->parts[1]},
    };
    struct gpu_launch launch = {flash_emit_groups, flash_bind_groups, &spec, sizeof spec,
                                .algorithm_passes = 1};
    gpu_add_launch(planner, &launch, "sm86-sdpa-groups-%d%s-to%s%s-v1", spec.head_size,
                   rope_name(spec.rope).text, tile_format_name(spec.outputs[0]).text,
                   tile_format_name(spec.outputs[1]).text);
}

static void add_keys_pass(struct gpu_planner *planner, const struct op_problem *problem,
                          struct flash_spec spec, struct tile_format d_k, struct tile_format d_v)
{
    spec.pass = FLASH_KEYS;
    spec.outputs[0] = d_k;
    spec.outputs[1] = d_v;
    if (!tile_present(d_k) && !tile_present(d_v))
        return;
    spec.by_query_head = splits_groups(&spec, gpu_target(planner), problem);
    if (spec.by_query_head)
        reserve_parts(planner, problem, &spec);
    spec.rope.turns &= tile_present(d_k);
    struct flash_spec keys = spec;
    keys.rope.turns &= !spec.by_query_head; /* d_k is turned back once it is whole */
    add_pass(planner, problem, keys);
    if (spec.by_query_head)
        add_groups_pass(planner, &spec);
}

static void add_backward(struct gpu_planner *planner, const struct op_problem *problem,
                         struct flash_rope rope)
{
    struct flash_spec spec;
    if (!begin_spec(planner, problem, FLASH_QUERIES, SDPA_BACKWARD_Y, &spec))
        return;
    const sm86t_extents *extents = &problem->extents;
    size_t queries = (size_t)(extents->rows * extents->heads * extents->queries);
    spec.statistics = gpu_reserve(planner, queries * flash_statistic_count(&spec) * sizeof(float));
    spec.rope = rope;
    spec.outputs[SDPA_D_Q] = format_of(&problem->outputs[SDPA_D_Q]);
    add_pass(planner, problem, spec);

    struct tile_format d_k = format_of(&problem->outputs[SDPA_D_K]);
    struct tile_format d_v = format_of(&problem->outputs[SDPA_D_V]);
    struct tile_format none = {0};
    if (flash_width(&spec) <= BOTH_SUMS_HEAD) {
        add_keys_pass(planner, problem, spec, d_k, d_v);
    } else {
        add_keys_pass(planner, problem, spec, d_k, none);
        add_keys_pass(planner, problem, spec, none, d_v);
    }
}

void sdpa_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    add_forward(planner, problem, (struct flash_rope){0});
}

void sdpa_backward_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    add_backward(planner, problem, (struct flash_rope){0});
}

/* Keys are streamed many times, so they are turned once, by a launch of their own. */
void rope_sdpa_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    const struct operand *table = &problem->inputs[rope_sdpa_table_input(problem)];
    struct flash_rope rope = {true, problem->attributes.rope_pairing == SM86T_ROPE_ADJACENT,
                              table[1].dtype};
    if (problem->extents.depth % FLASH_ROPE_HEAD != 0 || table->alignment < OP_VECTOR_BYTES) {
        gpu_add_steps(planner, &(struct step_list){problem, rope_sdpa_walk});
    } else if (problem->contract->is_backward) {
        add_backward(planner, problem, rope);
    } else {
        gpu_add_steps(planner, &(struct step_list){problem, rope_sdpa_walk_keys});
        add_forward(planner, problem, rope);
    }
}
