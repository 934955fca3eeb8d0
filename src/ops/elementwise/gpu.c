/* The emitted kernel of every chain, and so of every elementwise op. A thread loads a pack of each
 * input, takes it through all the steps in registers, and stores a pack of each output. */
#include "ops/elementwise/gpu.h"

#include "base/numbers.h"
#include "base/sha256.h"
#include "ops/gpu/spread.h"
#include "ops/operand.h"
#include "ops/random/gpu.h"

#include <stdio.h>

struct spec {
    struct chain_pass pass;
    struct gpu_operands operands; /* numbered as the walk's are */
    int pack;
    bool is_narrow; /* the elements' numbers fit in 32 bits */
};

struct work {
    const struct spec *spec;
    struct gpu_tensor tensors[WALK_OPERANDS];
    kb_val scalars[CHAIN_SLOTS]; /* the constants and the salts */
};

/* What a thread has of each slot. */
struct packs {
    const struct work *work;
    int pack;
    kb_val first;
    struct gpu_tensor places[WALK_OPERANDS];
    kb_vec values[CHAIN_SLOTS]; /* a count of 0 until it is loaded or written */
};

static bool is_scalar(const struct chain_slot *slot)
{
    return slot->kind >= CHAIN_CONSTANT;
}

static void declare(struct kb *b, struct work *work)
{
    const struct chain *chain = &work->spec->pass.chain;
    gpu_declare(b, &work->spec->operands, work->tensors);
    for (int i = 0, count = 0; i < chain->slot_count; i++) {
        if (!is_scalar(&chain->slots[i]))
            continue;
        bool is_salt = chain->slots[i].kind == CHAIN_DRAWS;
        char name[SM86T_VARIANT_BYTES];
        snprintf(name, sizeof name, "%s%d", is_salt ? "salt" : "k", count++);
        work->scalars[i] = is_salt ? kb_param_u32(b, name) : kb_param_f32(b, name);
    }
}

static void pass_declared(struct gpu_arguments *arguments, const struct spec *spec,
                          const struct op_problem *problem, const struct op_call *call)
{
    const struct chain *chain = &spec->pass.chain;
    gpu_pass_operands(arguments, &spec->operands, call);
    for (const struct chain_slot *slot = chain->slots; slot < chain->slots + chain->slot_count;
         slot++) {
        if (slot->kind == CHAIN_DRAWS)
            gpu_pass_u32(arguments, slot->bits);
        else if (is_scalar(slot))
            gpu_pass_f32(arguments, chain_constant(slot, problem, call));
    }
}

/* Element i has word i of the stream. A pack of under a block picks its words from one. */
static kb_vec draw(struct kb *b, const struct packs *packs, int slot)
{
    const struct work *work = packs->work;
    kb_val state = work->tensors[work->spec->pass.chain.slots[slot].operand].address;
    struct gpu_random stream = gpu_random_open(b, state, work->scalars[slot]);
    kb_val block = kb_divi(b, packs->first, RANDOM_BLOCK_WORDS);
    kb_val skipped = kb_remi(b, kb_low(b, kb_widen(b, packs->first)), RANDOM_BLOCK_WORDS);
    kb_vec draws = {packs->pack};
    for (int i = 0; i < draws.count; i++) {
        kb_vec words = gpu_random_block(b, stream, kb_addi(b, block, i / RANDOM_BLOCK_WORDS));
        kb_val word = words.v[i % RANDOM_BLOCK_WORDS];
        for (int start = draws.count; start < RANDOM_BLOCK_WORDS; start += draws.count)
            word = kb_select(b, kb_eqi(b, skipped, start), words.v[start + i], word);
        draws.v[i] =
            kb_mulf(b, kb_u32_to_f32(b, kb_shri(b, word, CHAIN_DRAW_SHIFT)), CHAIN_DRAW_UNIT);
    }
    return draws;
}

static kb_vec load(struct kb *b, const struct packs *packs, int slot)
{
    const struct chain_pass *pass = &packs->work->spec->pass;
    if (pass->chain.slots[slot].kind == CHAIN_TENSOR)
        return gpu_load_spaced(b, KB_NONE, packs->places[slot], walk_step(&pass->walk, slot),
                               packs->pack);
    if (pass->chain.slots[slot].kind == CHAIN_DRAWS)
        return draw(b, packs, slot);
    kb_vec constants = {packs->pack};
    for (int i = 0; i < constants.count; i++)
        constants.v[i] = packs->work->scalars[slot];
    return constants;
}

/* What a step wrote is read as if it had been through memory. */
static kb_vec read_slot(struct kb *b, struct packs *packs, int slot, const bool *is_written)
{
    if (!packs->values[slot].count)
        packs->values[slot] = load(b, packs, slot);
    kb_vec values = packs->values[slot];
    if (is_written[slot])
        gpu_round(b, packs->work->spec->pass.chain.slots[slot].dtype, values.v, values.count);
    return values;
}

static void take_step(struct kb *b, struct packs *packs, const struct chain_step *step,
                      bool *is_written)
{
    const struct formula_names *names = &formula_names[step->formula];
    kb_vec inputs[FORMULA_MOST_INPUTS] = {0};
    kb_val results[KB_VEC_MOST][FORMULA_MOST_OUTPUTS] = {0};
    for (int t = 0; t < names->input_count; t++)
        inputs[t] = read_slot(b, packs, step->inputs[t], is_written);
    for (int i = 0; i < packs->pack; i++) {
        kb_val elements[FORMULA_MOST_INPUTS];
        for (int t = 0; t < FORMULA_MOST_INPUTS; t++)
            elements[t] = inputs[t].v[i];
        elementwise_apply(b, step->formula, elements, results[i]);
    }
    for (int t = 0; t < names->output_count; t++) {
        int slot = step->outputs[t];
        bool adds = step->accumulate >> t & 1;
        kb_vec values = adds ? read_slot(b, packs, slot, is_written) : (kb_vec){packs->pack};
        for (int i = 0; i < values.count; i++)
            values.v[i] = adds ? kb_add(b, values.v[i], results[i][t]) : results[i][t];
        packs->values[slot] = values;
        is_written[slot] = true;
    }
}

/* Every load comes before any store, so an output may be an input. */
static void take_steps(struct kb *b, struct packs *packs)
{
    const struct chain_pass *pass = &packs->work->spec->pass;
    bool is_written[CHAIN_SLOTS] = {0};
    for (int i = 0; i < pass->chain.step_count; i++)
        take_step(b, packs, &pass->chain.steps[i], is_written);
    for (int slot = WALK_FIRST_OUTPUT; slot < WALK_OPERANDS; slot++) {
        if (gpu_present(packs->places[slot]))
            gpu_overwrite_spaced(b, KB_NONE, packs->places[slot], walk_step(&pass->walk, slot),
                                 packs->values[slot]);
    }
}

/* ---- Any walk, as one run of elements ---- */

static void work_on_pack(struct kb *b, const void *context, kb_val first, int pack)
{
    const struct work *work = context;
    struct packs packs = {work, pack, work->spec->is_narrow ? kb_low(b, first) : first};
    for (int t = 0; t < WALK_OPERANDS; t++) {
        if (gpu_present(work->tensors[t]))
            packs.places[t] =
                gpu_walk_to(b, &work->spec->pass.walk, t, work->tensors[t], packs.first);
    }
    take_steps(b, &packs);
}

static void emit_run(struct kb *b, const void *spec)
{
    struct work work = {spec};
    declare(b, &work);
    kb_val count = kb_param_i64(b, "elements");
    gpu_spread_run(b, count, work.spec->pack, work_on_pack, &work);
}

static void bind_run(struct gpu_arguments *arguments, const void *opaque,
                     const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    int64_t count = chain_pass_elements(&spec->pass, call);
    arguments->grid[0] = gpu_run_blocks(count, spec->pack);
    pass_declared(arguments, spec, problem, call);
    gpu_pass_i64(arguments, count);
}

/* ---- Contiguous rows, whose strides are parameters ---- */

static void emit_rows(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct work work = {spec};
    declare(b, &work);
    kb_val rows = kb_param_u32(b, "rows");
    struct gpu_place place = gpu_spread_rows(b, rows, spec->pass.width / spec->pack);
    kb_val column = kb_muli(b, place.unit, spec->pack);
    kb_val first = kb_mad_wide(b, place.row, kb_u32(b, spec->pass.width), kb_widen(b, column));
    struct packs packs = {&work, spec->pack, first};
    for (int t = 0; t < WALK_OPERANDS; t++)
        packs.places[t] = gpu_at(b, gpu_at_row(b, work.tensors[t], place.row), column);
    take_steps(b, &packs);
}

static void bind_rows(struct gpu_arguments *arguments, const void *opaque,
                      const struct op_problem *problem, const struct op_call *call)
{
    const struct spec *spec = opaque;
    int64_t width = spec->pass.width;
    int64_t rows = chain_pass_elements(&spec->pass, call) / width;
    arguments->grid[0] = gpu_row_blocks(rows, width / spec->pack);
    pass_declared(arguments, spec, problem, call);
    gpu_pass_u32(arguments, rows);
}

/* ---- Planning ---- */

static void list_operands(struct spec *spec, const struct op_problem *problem)
{
    const struct chain *chain = &spec->pass.chain;
    for (int i = 0; i < WALK_OPERANDS; i++) {
        int index = chain->slots[i].operand;
        struct gpu_operand operand =
            i < WALK_FIRST_OUTPUT ? gpu_input(problem, index) : gpu_output(problem, index);
        if (chain->slots[i].kind == CHAIN_UNUSED)
            operand = (struct gpu_operand){0};
        operand.row_stride = spec->pass.walk.strides[i][0];
        gpu_list_walked(&spec->operands, operand, chain_operand_name(chain, i), &spec->pass.walk,
                        i);
    }
}

/* Whether it is one op on contiguous rows, so that a name can spell all that there is to know. */
static bool is_plain(const struct spec *spec)
{
    const struct chain_pass *pass = &spec->pass;
    for (int i = 0; i < WALK_OPERANDS; i++) {
        if (pass->chain.slots[i].kind == CHAIN_TENSOR &&
            (spec->operands.at[i].layout != GPU_DENSE || pass->walk.starts[i]))
            return false;
    }
    bool has_rows =
        pass->walk.rank == 2 && walk_run(&pass->walk) == pass->width && pass->width <= INT32_MAX;
    return pass->chain.step_count == 1 && (pass->walk.rank == 1 || has_rows);
}

static void add_plain(struct gpu_planner *planner, struct spec *spec)
{
    struct gpu_launch launch = {emit_run, bind_run, spec, sizeof *spec, .algorithm_passes = 1};
    int64_t width = spec->pass.walk.rank == 1 ? 0 : spec->pass.width;
    if (width) {
        launch.emit = emit_rows;
        launch.bind = bind_rows;
    }
    for (int i = 0; width && i < WALK_OPERANDS; i++) {
        if (spec->operands.at[i].layout == GPU_DENSE)
            spec->operands.at[i].layout = GPU_ROWS;
    }
    spec->pack = gpu_pack(&spec->operands, width);
    gpu_add_variant(planner, &launch, elementwise_formula_name(spec->pass.chain.steps[0].formula),
                    &spec->operands, width, NULL);
}

static void add_hashed(struct gpu_planner *planner, struct spec *spec)
{
    const struct chain *chain = &spec->pass.chain;
    const struct walk *walk = &spec->pass.walk;
    spec->pack = gpu_pack(&spec->operands, walk->rank > 1 ? walk_run(walk) : 0);
    spec->is_narrow = shape_elements(walk->shape, (int)walk->rank) <= UINT32_MAX;

    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (int[]){spec->pack, spec->is_narrow, chain->slot_count}, 3 * sizeof(int));
    sha256_add(&hash, chain->steps, chain->step_count * sizeof chain->steps[0]);
    for (int i = WALK_OPERANDS; i < chain->slot_count; i++) {
        const struct chain_slot *slot = &chain->slots[i];
        sha256_add(&hash, (int[]){slot->kind, slot->dtype, slot->operand}, 3 * sizeof(int));
    }
    gpu_hash_walk(&hash, walk, &spec->operands);

    char kernel[SM86T_VARIANT_BYTES];
    if (chain->step_count == 1)
        snprintf(kernel, sizeof kernel, "%s", elementwise_formula_name(chain->steps[0].formula));
    else
        snprintf(kernel, sizeof kernel, "chain-of-%d", chain->step_count);
    struct gpu_launch launch = {emit_run, bind_run, spec, sizeof *spec, .algorithm_passes = 1};
    gpu_add_hashed(planner, &launch, kernel, &spec->operands, &hash);
}

void gpu_add_chain(struct gpu_planner *planner, const struct op_problem *problem,
                   const struct chain_pass *pass)
{
    struct spec spec = {*pass};
    list_operands(&spec, problem);
    (is_plain(&spec) ? add_plain : add_hashed)(planner, &spec);
}

void elementwise_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct chain_pass pass;
    if (chain_pass_of(&pass, problem))
        gpu_add_chain(planner, problem, &pass);
}
