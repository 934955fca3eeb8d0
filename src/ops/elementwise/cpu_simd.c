/* Chains, and so the elementwise ops, on the CPU. All the steps are taken on one tile of elements
 * before the next, so what passes between them stays in the first cache. */
#include "ops/elementwise/cpu_chain.h"
#include "ops/elementwise/cpu_formulas.h"
#include "ops/random/cpu.h"

enum {
    LONGEST_TILE = 1024,
    SCRATCH_FLOATS = 6144,
    LONG_RUN = 512, /* from here up a tile ends with its run; shorter runs are gathered into one */
    SPARE_FLOATS = WALK_SPARE_BYTES / sizeof(float), /* after each buffer */
};

struct work {
    const struct job *job;
    const struct chain_pass *pass;
    int64_t tile;
    int64_t run; /* that a tile stays within, or 0 */
    int count;
    struct used_slot {
        int index;
        int buffer;    /* its number, if it has one */
        bool is_fixed; /* the same in every tile, so that only the first gathers it */
    } used[CHAIN_SLOTS];
};

/* A worker's view of one tile. */
struct tile {
    int64_t first;
    int64_t count;
    struct row rows[CHAIN_SLOTS];
    _Alignas(ROW_LINE_BYTES) float scratch[SCRATCH_FLOATS + CHAIN_SLOTS * SPARE_FLOATS];
};

static float *buffer_of(const struct work *work, struct tile *tile, struct used_slot used)
{
    return tile->scratch + used.buffer * (min_i64(work->tile, LONGEST_TILE) + SPARE_FLOATS);
}

static struct walk_span span_of(const struct work *work, const struct tile *tile, int index)
{
    const struct chain_slot *slot = &work->pass->chain.slots[index];
    const struct op_call *call = work->job->call;
    const void *data =
        index < WALK_FIRST_OUTPUT ? call->inputs[slot->operand] : call->outputs[slot->operand];
    return (struct walk_span){&work->pass->walk, index,       slot->dtype,
                              (char *)data,      tile->first, tile->count};
}

static void draw(const struct work *work, const struct tile *tile, const struct chain_slot *slot,
                 float *buffer)
{
    const void *state = work->job->call->inputs[work->pass->chain.slots[slot->operand].operand];
    random_fill(random_open(state, slot->bits), tile->first, tile->count, (uint32_t *)buffer);
    FOR_EACH_VECTOR(at, tile->count) {
        uvec words;
        memcpy(&words, buffer + at, sizeof words);
        vec whole = __builtin_convertvector((ivec)(words >> CHAIN_DRAW_SHIFT), vec);
        vec_store(buffer + at, whole * CHAIN_DRAW_UNIT);
    }
}

static struct row open_slot(const struct work *work, struct tile *tile, struct used_slot used)
{
    const struct chain_slot *slot = &work->pass->chain.slots[used.index];
    float *buffer = buffer_of(work, tile, used);
    if (used.is_fixed && tile->rows[used.index].data)
        return row_slice(tile->rows[used.index], 0, tile->count);
    if (slot->kind == CHAIN_TENSOR) {
        struct walk_span span = span_of(work, tile, used.index);
        return span_row(&span, buffer,
                        used.index < WALK_FIRST_OUTPUT ||
                            work->job->problem->outputs[slot->operand].accumulate);
    }
    if (slot->kind == CHAIN_DRAWS)
        draw(work, tile, slot, buffer);
    return (struct row){(char *)buffer, tile->count, slot->dtype};
}

static void take_step(const struct chain_step *step, const struct row *rows)
{
    struct row inputs[FORMULA_MOST_INPUTS];
    struct row outputs[FORMULA_MOST_OUTPUTS];
    for (int i = 0; i < FORMULA_MOST_INPUTS; i++)
        inputs[i] = rows[step->inputs[i]];
    for (int i = 0; i < FORMULA_MOST_OUTPUTS; i++) {
        outputs[i] = rows[step->outputs[i]];
        outputs[i].accumulate = step->accumulate >> i & 1;
    }
    formula_functions[step->formula](outputs, inputs);
}

static void run_tile(const struct work *work, struct tile *tile)
{
    const struct chain *chain = &work->pass->chain;
    for (int i = 0; i < work->count; i++)
        tile->rows[work->used[i].index] = open_slot(work, tile, work->used[i]);
    for (int i = 0; i < chain->step_count; i++)
        take_step(&chain->steps[i], tile->rows);
    for (int i = 0; i < work->count; i++) {
        int index = work->used[i].index;
        if (index < WALK_FIRST_OUTPUT || index >= WALK_OPERANDS)
            continue;
        struct walk_span span = span_of(work, tile, index);
        span_finish(&span, buffer_of(work, tile, work->used[i]), tile->rows[index]);
    }
}

static void fill_constants(const struct work *work, struct tile *tile, int64_t count)
{
    for (int i = 0; i < work->count; i++) {
        const struct chain_slot *slot = &work->pass->chain.slots[work->used[i].index];
        if (slot->kind != CHAIN_CONSTANT && slot->kind != CHAIN_OP_CONSTANT)
            continue;
        vec constant = vec_splat(chain_constant(slot, work->job->problem, work->job->call));
        float *buffer = buffer_of(work, tile, work->used[i]);
        FOR_EACH_VECTOR(at, count)
            vec_store(buffer + at, constant);
    }
}

static void run_range(const void *context, int64_t begin, int64_t end)
{
    const struct work *work = context;
    struct tile tile;
    memset(tile.rows, 0, work->pass->chain.slot_count * sizeof tile.rows[0]);
    fill_constants(work, &tile, min_i64(work->tile, end - begin));
    for (tile.first = begin; tile.first < end; tile.first += tile.count) {
        tile.count = min_i64(work->tile, end - tile.first);
        if (work->run)
            tile.count = min_i64(tile.count, work->run - tile.first % work->run);
        run_tile(work, &tile);
    }
}

static bool needs_buffer(const struct work *work, int index)
{
    const struct chain_slot *slot = &work->pass->chain.slots[index];
    const struct walk *walk = &work->pass->walk;
    if (slot->kind != CHAIN_TENSOR || !(TYPE_BIT(slot->dtype) & TYPE_FLOAT))
        return true;
    return work->run ? walk_step(walk, index) != 1 : !walk_is_dense(walk, index);
}

/* Whole vectors, and if it can be, whole runs too. */
static int64_t tile_for(const struct walk *walk, int buffers)
{
    int64_t most = min_i64(LONGEST_TILE, SCRATCH_FLOATS / max_i64(buffers, 1));
    int64_t unit = walk_run(walk);
    while (unit % VEC_LANES != 0)
        unit *= 2;
    if (unit == 0 || unit > most)
        unit = VEC_LANES;
    return most - most % unit;
}

/* A scalar, or a row that is broadcast and fits a tile a whole number of times. */
static bool is_fixed(const struct work *work, int index)
{
    const struct walk *walk = &work->pass->walk;
    if (index >= WALK_FIRST_OUTPUT || walk->strides[index][0] != 0 || walk->rank > 2)
        return false;
    return walk->rank == 1 || (!work->run && work->tile % walk_run(walk) == 0);
}

void cpu_run_chain(const struct job *job, const struct chain_pass *pass, struct pool *pool)
{
    const struct chain *chain = &pass->chain;
    struct work work = {job, pass, .tile = INT64_MAX};
    work.run = walk_run(&pass->walk) >= LONG_RUN ? walk_run(&pass->walk) : 0;
    int buffers = 0;
    for (int index = 0; index < chain->slot_count; index++) {
        if (chain->slots[index].kind != CHAIN_UNUSED && chain->slots[index].kind != CHAIN_STATE)
            work.used[work.count++] =
                (struct used_slot){index, needs_buffer(&work, index) ? buffers++ : 0};
    }
    if (buffers || chain->step_count > 1)
        work.tile = tile_for(&pass->walk, buffers);
    for (int i = 0; i < work.count; i++)
        work.used[i].is_fixed = is_fixed(&work, work.used[i].index);
    cpu_run_elements(pool, chain_pass_elements(pass, job->call), run_range, &work);
}

static void elementwise_run(const struct op_problem *problem, const struct op_call *call,
                            struct pool *pool)
{
    struct chain_pass pass;
    if (chain_pass_of(&pass, problem))
        cpu_run_chain(&(struct job){problem, call}, &pass, pool);
}

CPU_DEFINE(elementwise_cpu, NULL, elementwise_run);
