/* The emitted kernel of every reduction. A team of threads shares each sum. Neighbouring threads
 * always read neighbouring packs: so a team lies along x if it sums runs, and otherwise along y. */
#include "ops/reduce/reduce.h"

#include "base/numbers.h"
#include "base/sha256.h"
#include "ops/elementwise/gpu.h"
#include "ops/gpu/reduce.h"

enum {
    BLOCK = 256,
    TERMS_EACH = 8,        /* the packs that a thread should have before more threads are used */
    THREADS_PER_SM = 1024, /* that keep the memory busy */
    MOST_PARTS = 1024,
    TOTAL = WALK_FIRST_OUTPUT + REDUCE_TOTAL,
    COUNT = WALK_FIRST_OUTPUT + REDUCE_COUNT,
};

struct spec {
    struct reduction reduction;
    struct gpu_operands operands; /* numbered as the walks' are */
    struct threading {
        int pack;
        int team;
        int is_narrow; /* elements' numbers fit in 32 bits, with room for a step */
    } layout;
};

/* The sums that a thread has a share in. */
static int sums_of(const struct spec *spec)
{
    return spec->reduction.sums_runs ? 1 : spec->layout.pack;
}

static int64_t blocks_for(const struct spec *spec, int64_t kept)
{
    return divide_up(kept, BLOCK / spec->layout.team * sums_of(spec));
}

static kb_val declare_number(struct kb *b, const struct spec *spec, const char *name)
{
    kb_val number = kb_param_i64(b, name);
    return spec->layout.is_narrow ? kb_low(b, number) : number;
}

static kb_val as_number(struct kb *b, const struct spec *spec, kb_val id)
{
    return spec->layout.is_narrow ? id : kb_widen(b, id);
}

static void add_terms(struct kb *b, const struct spec *spec, const struct gpu_tensor *inputs,
                      kb_val constant, kb_val element, const kb_var *sums)
{
    const struct reduction *reduction = &spec->reduction;
    const struct walk *packed =
        &(reduction->sums_runs ? &reduction->summed : &reduction->kept)->walk;
    kb_vec packs[REDUCE_MOST_INPUTS] = {0};
    for (int t = 0; t < reduction->input_count; t++) {
        struct gpu_tensor at = gpu_walk_to(b, &reduction->summed.walk, t, inputs[t], element);
        packs[t] = gpu_load_spaced(b, KB_NONE, at, walk_step(packed, t), spec->layout.pack);
    }
    for (int i = 0; i < spec->layout.pack; i++) {
        kb_val term;
        elementwise_apply(b, reduction->formula, (kb_val[]){packs[0].v[i], packs[1].v[i], constant},
                          &term);
        gpu_add_to(b, sums[i], term);
    }
}

/* A team along y meets in shared memory. Every member gets the totals. */
static kb_vec total_down_block(struct kb *b, int team, kb_vec sums)
{
    int word = sizeof(float);
    int lanes = BLOCK / team;
    kb_val shared = kb_shared(b, sums.count * BLOCK * word, word);
    kb_val column = kb_index(b, shared, kb_thread_id(b, KB_X), word);
    kb_val own = kb_index(b, column, kb_thread_id(b, KB_Y), lanes * word);
    for (int i = 0; i < sums.count; i++)
        kb_store(b, KB_MEM_F32, own, i * BLOCK * word, sums.v[i]);
    kb_barrier(b);
    for (int i = 0; i < sums.count; i++) {
        sums.v[i] = kb_load(b, KB_MEM_F32, column, i * BLOCK * word);
        for (int member = 1; member < team; member++) {
            kb_val term = kb_load(b, KB_MEM_F32, column, (i * BLOCK + member * lanes) * word);
            sums.v[i] = kb_add(b, sums.v[i], term);
        }
    }
    return sums;
}

static kb_vec total_of_team(struct kb *b, const struct spec *spec, const kb_var *own)
{
    kb_vec sums = {spec->layout.pack};
    for (int i = 0; i < sums.count; i++)
        sums.v[i] = kb_get(b, own[i]);
    if (!spec->reduction.sums_runs)
        return spec->layout.team > 1 ? total_down_block(b, spec->layout.team, sums) : sums;
    for (; sums.count > 1; sums.count--)
        sums.v[0] = kb_add(b, sums.v[0], sums.v[sums.count - 1]);
    return gpu_reduce_each(b, spec->layout.team, kb_add, sums);
}

/* One element at a time, since there are few, and they may have any type and alignment. */
static void store_sums(struct kb *b, kb_val condition, struct gpu_tensor at, int64_t step,
                       kb_vec sums, kb_val factor)
{
    for (int i = 0; i < sums.count; i++) {
        struct gpu_tensor own = gpu_at(b, at, kb_i64(b, i * step));
        gpu_store_one(b, condition, own, kb_mul(b, sums.v[i], factor));
    }
}

static void emit(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    const struct reduction *reduction = &spec->reduction;
    int team = spec->layout.team;
    bool along_x = reduction->sums_runs;
    kb_block_size(b, along_x ? team : BLOCK / team, along_x ? BLOCK / team : team, 1);
    struct gpu_tensor tensors[WALK_OPERANDS] = {0};
    gpu_declare(b, &spec->operands, tensors);
    kb_val constant = kb_param_f32(b, "k");
    kb_val factor = kb_param_f32(b, "factor");
    kb_val kept = declare_number(b, spec, "kept");
    kb_val summed = declare_number(b, spec, "summed");
    kb_val part_length = declare_number(b, spec, "part_length");

    kb_val member = as_number(b, spec, kb_thread_id(b, along_x ? KB_X : KB_Y));
    kb_val in_block = as_number(b, spec, kb_thread_id(b, along_x ? KB_Y : KB_X));
    kb_val block = as_number(b, spec, kb_block_id(b, KB_X));
    kb_val first_sum = kb_muli(b, kb_madi(b, block, BLOCK / team, in_block), sums_of(spec));
    kb_val is_live = kb_lt(b, first_sum, kept);
    for (int t = 0; t < WALK_OPERANDS; t++) {
        if (gpu_present(tensors[t]) && t != COUNT)
            tensors[t] = gpu_walk_to(b, &reduction->kept.walk, t, tensors[t], first_sum);
    }

    int terms = along_x ? spec->layout.pack : 1; /* that a thread takes at once for one sum */
    kb_val part = kb_block_id(b, KB_Y);
    kb_val start = kb_mul(b, as_number(b, spec, part), part_length);
    kb_val end = kb_select(b, is_live, kb_min(b, kb_add(b, start, part_length), summed), start);
    kb_val first = kb_madi(b, member, terms, start);
    kb_val step = as_number(b, spec, kb_u32(b, team * terms));
    kb_var own[KB_VEC_MOST] = {0};
    for (int i = 0; i < spec->layout.pack; i++)
        own[i] = kb_variable(b, kb_f32(b, 0));
    kb_val element = kb_for(b, first, end, step);
    add_terms(b, spec, tensors, constant, element, own);
    kb_end_for(b);

    kb_vec sums = total_of_team(b, spec, own);
    kb_val leads = kb_and(b, is_live, kb_eqi(b, member, 0));
    store_sums(b, leads, gpu_at(b, tensors[TOTAL], part), walk_step(&reduction->kept.walk, TOTAL),
               sums, factor);
    if (gpu_present(tensors[COUNT])) {
        kb_val elements = kb_param_i64(b, "elements");
        gpu_store_index(b, leads, tensors[COUNT], elements);
    }
}

static void bind(struct gpu_arguments *arguments, const void *opaque,
                 const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    const struct reduction *reduction = &spec->reduction;
    int64_t kept = reduction_count(&reduction->kept, call->rows);
    arguments->grid[0] = blocks_for(spec, kept);
    arguments->grid[1] = reduction->parts;
    gpu_pass_operands(arguments, &spec->operands, call);
    gpu_pass_f32(arguments, problem->attributes.delta);
    gpu_pass_f32(arguments, reduction->parts > 1 ? 1 : reduction_factor(problem, call->rows));
    gpu_pass_i64(arguments, kept);
    gpu_pass_i64(arguments, reduction_count(&reduction->summed, call->rows));
    gpu_pass_i64(arguments, reduction->part_length);
    if (spec->operands.at[COUNT].dtype)
        gpu_pass_i64(arguments, call->rows * problem->extents.width);
}

/* The least power of two that is `wanted` or more, but not above `most`, which is one. */
static int power_for(int64_t wanted, int most)
{
    int power = 1;
    while (power < wanted && power < most)
        power *= 2;
    return power;
}

/* Lists the inputs, and chooses the layout. */
static void lay_out(struct spec *spec, const struct op_problem *problem, size_t workspace)
{
    const struct reduction *reduction = &spec->reduction;
    const struct reduction_side *packed =
        reduction->sums_runs ? &reduction->summed : &reduction->kept;
    for (int t = 0; t < reduction->input_count; t++) {
        struct gpu_operand input =
            reduction->reads_parts ? gpu_buffer(workspace, SM86T_F32, 0) : gpu_input(problem, t);
        gpu_list_walked(&spec->operands, input, formula_names[reduction->formula].inputs[t],
                        &packed->walk, t);
    }
    int64_t kept = reduction_count(&reduction->kept, problem->extents.rows);
    int64_t summed = reduction_count(&reduction->summed, problem->extents.rows);
    struct threading *layout = &spec->layout;
    layout->pack = gpu_pack(&spec->operands, walk_run(&packed->walk) | packed->each);
    layout->is_narrow = max_i64(kept, summed) <= INT32_MAX;
    if (reduction->sums_runs) { /* a warp at least, for as long as each lane has a pack */
        int64_t packs = summed / layout->pack;
        layout->team = power_for(max_i64(min_i64(packs, KB_WARP), packs / TERMS_EACH), BLOCK);
    } else {
        int lanes = max_i64(power_for(kept / layout->pack, KB_WARP), BLOCK / KB_WARP);
        layout->team = power_for(summed / TERMS_EACH, BLOCK / lanes);
    }
}

static void add_stage(struct gpu_planner *planner, const struct op_problem *problem,
                      struct spec *spec, size_t workspace)
{
    const struct reduction *reduction = &spec->reduction;
    spec->operands.count = TOTAL;
    if (reduction->parts > 1) {
        gpu_list_workspace(&spec->operands, workspace, reduction->parts, "parts", GPU_FIXED);
    } else {
        gpu_list_output(&spec->operands, problem, REDUCE_TOTAL, "sum", GPU_FIXED);
        gpu_list_output(&spec->operands, problem, REDUCE_COUNT, "count", GPU_FIXED);
    }
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, &spec->layout, sizeof spec->layout);
    sha256_add(&hash, (bool[]){reduction->sums_runs, reduction->parts > 1}, 2 * sizeof(bool));
    gpu_hash_walk(&hash, &reduction->kept.walk, &spec->operands);
    gpu_hash_walk(&hash, &reduction->summed.walk, &spec->operands);
    struct gpu_launch launch = {
        emit, bind, spec, sizeof *spec, .reduction_passes = 1, .algorithm_passes = 1};
    bool is_plain = reduction->formula == ELEMENTWISE_COPY;
    gpu_add_hashed(planner, &launch,
                   is_plain ? "sum" : elementwise_formula_name(reduction->formula), &spec->operands,
                   &hash);
}

/* Few sums of many terms are cut until they fill the card. */
static int parts_for(const struct spec *spec, const sm86t_target *target, int64_t rows)
{
    const struct reduction *reduction = &spec->reduction;
    int64_t threads = blocks_for(spec, reduction_count(&reduction->kept, rows)) * BLOCK;
    int64_t at_once = spec->layout.team * spec->layout.pack / sums_of(spec);
    int64_t worthwhile = reduction->part_length / (at_once * TERMS_EACH * 2);
    int64_t wanted = (int64_t)target->multiprocessors * THREADS_PER_SM / max_i64(threads, 1);
    return power_for(min_i64(wanted, worthwhile), MOST_PARTS);
}

void reduce_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    int64_t rows = problem->extents.rows;
    struct spec first = {0};
    reduction_of(&first.reduction, problem);
    lay_out(&first, problem, 0);
    int parts = parts_for(&first, gpu_target(planner), rows);
    if (parts == 1) {
        add_stage(planner, problem, &first, 0);
        return;
    }
    struct spec total = {0};
    int64_t kept = reduction_count(&first.reduction.kept, rows);
    size_t workspace = gpu_reserve(planner, kept * parts * sizeof(float));
    reduction_split(&first.reduction, &total.reduction, parts,
                    KB_WARP * first.layout.pack / sums_of(&first));
    lay_out(&total, problem, workspace);
    add_stage(planner, problem, &first, workspace);
    add_stage(planner, problem, &total, workspace);
}
