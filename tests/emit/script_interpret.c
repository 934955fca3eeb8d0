/* Runs a script on the host, a block at a time, with its threads in step under a mask. */
#include "emit/script.h"

#include "base/numbers.h"

#include <string.h>

/* The first thread of the mask from `from` on, or SCRIPT_THREADS. */
static int next(uint64_t mask, int from)
{
    while (from < SCRIPT_THREADS && !(mask >> from & 1))
        from++;
    return from;
}

struct block {
    const struct script *script;
    struct script_memory *memory;
    int id;
    uint64_t exited;
    uint64_t variables[SCRIPT_THREADS][SCRIPT_MOST_VARIABLES];
    uint8_t shared[SCRIPT_THREADS][SCRIPT_OWN_BYTES];
};

/* A statement's expressions, in each thread, before it changes anything. */
struct operands {
    uint64_t passing; /* the threads where the condition holds */
    uint32_t index[SCRIPT_THREADS];
    uint64_t values[SCRIPT_THREADS][4];
};

static uint64_t evaluate(const struct block *block, int t, int index)
{
    const struct script_expression *e = &block->script->expressions[index];
    if (e->source == SCRIPT_VARIABLE)
        return block->variables[t][e->value];
    if (e->source != SCRIPT_OPERATION) {
        const uint64_t leaves[] = {[SCRIPT_CONSTANT] = e->value,
                                   [SCRIPT_PARAMETER] = block->script->parameters[e->type],
                                   [SCRIPT_BLOCK_ID] = block->id,
                                   [SCRIPT_WARP_ID] = t / KB_WARP,
                                   [SCRIPT_DISGUISED_WARP_ID] = t / KB_WARP,
                                   [SCRIPT_THREAD_ID] = t,
                                   [SCRIPT_LANE_ID] = t % KB_WARP};
        return leaves[e->source];
    }
    const struct exact_operation *operation = &exact_operations[e->value];
    uint64_t operands[3] = {0};
    for (int i = 0; operation->signature[i + 1]; i++)
        operands[i] = evaluate(block, t, e->operands[i]);
    return exact_cut(e->type, operation->evaluate(operands[0], operands[1], operands[2]));
}

static uint64_t where(const struct block *block, uint64_t mask, int condition)
{
    uint64_t passing = 0;
    for (int t = next(mask, 0); t < SCRIPT_THREADS; t = next(mask, t + 1))
        passing |= (evaluate(block, t, condition) & 1) << t;
    return passing;
}

static void set(struct block *block, int t, int variable, uint64_t bits)
{
    block->variables[t][variable] = exact_cut(block->script->variable_types[variable], bits);
}

static uint8_t *own_element(struct block *block, int t, bool shared, uint32_t index, int bytes)
{
    uint8_t *own = shared ? block->shared[t] : block->memory->own[block->id * SCRIPT_THREADS + t];
    return own + index % (SCRIPT_OWN_BYTES / bytes) * bytes;
}

typedef void action(struct block *block, const struct script_statement *s,
                    const struct operands *in, int t);

static bool passes(const struct operands *in, int t)
{
    return in->passing >> t & 1;
}

static void do_set(struct block *block, const struct script_statement *s, const struct operands *in,
                   int t)
{
    for (int i = 0; i < s->mode; i++)
        set(block, t, s->targets[i], in->values[t][i]);
}

static void do_read(struct block *block, const struct script_statement *s,
                    const struct operands *in, int t)
{
    uint64_t bits = block->memory->input[in->index[t] % SCRIPT_INPUTS + s->mode];
    set(block, t, s->targets[0], passes(in, t) ? bits : in->values[t][0]);
}

static void do_load(struct block *block, const struct script_statement *s,
                    const struct operands *in, int t)
{
    const struct script_access *access = &script_accesses[s->mode];
    const uint8_t *bytes = own_element(block, t, s->shared, in->index[t], access->bytes);
    int size = access->bytes / access->words;
    for (int i = 0; i < access->words; i++) {
        uint64_t bits = 0;
        memcpy(&bits, bytes + i * size, size);
        if ((access->element == KB_MEM_S8 || access->element == KB_MEM_S16) &&
            bits >> (8 * size - 1))
            bits |= UINT64_MAX << 8 * size;
        set(block, t, s->targets[i], passes(in, t) ? bits : in->values[t][0]);
    }
}

static void do_store(struct block *block, const struct script_statement *s,
                     const struct operands *in, int t)
{
    const struct script_access *access = &script_accesses[s->mode];
    uint8_t *bytes = own_element(block, t, s->shared, in->index[t], access->bytes);
    int size = access->bytes / access->words;
    for (int i = 0; i < access->words && passes(in, t); i++)
        memcpy(bytes + i * size, &in->values[t][i], size);
}

static void do_atomic(struct block *block, const struct script_statement *s,
                      const struct operands *in, int t)
{
    uint32_t old;
    uint32_t x = in->values[t][0];
    uint8_t *bytes = own_element(block, t, false, in->index[t], sizeof old);
    memcpy(&old, bytes, sizeof old);
    const uint32_t results[] = {
        [KB_ATOMIC_ADD] = old + x,         [KB_ATOMIC_MIN] = min_i64(old, x),
        [KB_ATOMIC_MAX] = max_i64(old, x), [KB_ATOMIC_AND] = old & x,
        [KB_ATOMIC_OR] = old | x,          [KB_ATOMIC_XOR] = old ^ x,
        [KB_ATOMIC_EXCHANGE] = x};
    if (passes(in, t))
        memcpy(bytes, &results[s->mode], sizeof old);
    set(block, t, s->targets[0], passes(in, t) ? old : 0);
}

static void do_copy(struct block *block, const struct script_statement *s,
                    const struct operands *in, int t)
{
    static const uint8_t zeros[16];
    const uint8_t *from = (const uint8_t *)block->memory->input;
    from += in->index[t] % (sizeof block->memory->input / s->mode) * s->mode;
    if (passes(in, t))
        memcpy(own_element(block, t, true, in->index[t], s->mode), in->values[t][0] ? from : zeros,
               s->mode);
}

static void do_shuffle(struct block *block, const struct script_statement *s,
                       const struct operands *in, int t)
{
    int lane = t % KB_WARP;
    int n = (int)(in->index[t] % KB_WARP);
    const int sources[] = {[KB_SHUFFLE_INDEX] = n,
                           [KB_SHUFFLE_UP] = lane - n,
                           [KB_SHUFFLE_DOWN] = lane + n,
                           [KB_SHUFFLE_XOR] = lane ^ n};
    int source = sources[s->mode] < 0 || sources[s->mode] >= KB_WARP ? lane : sources[s->mode];
    set(block, t, s->targets[0], in->values[t - lane + source][0]);
}

static void do_vote(struct block *block, const struct script_statement *s,
                    const struct operands *in, int t)
{
    uint32_t ballot = in->passing >> (t - t % KB_WARP);
    bool verdict = s->mode ? ballot == UINT32_MAX : ballot != 0;
    set(block, t, s->targets[0],
        block->script->variable_types[s->targets[0]] == KB_I32 ? ballot : verdict);
}

static void do_exchange(struct block *block, const struct script_statement *s,
                        const struct operands *in, int t)
{
    for (int i = 0; i < 4; i++)
        set(block, t, s->targets[i], in->values[in->index[t] % SCRIPT_THREADS][i]);
}

static void do_ldmatrix(struct block *block, const struct script_statement *s,
                        const struct operands *in, int t)
{
    int lane = t % KB_WARP;
    for (int matrix = 0; matrix < 1 << s->mode / 2; matrix++) {
        uint64_t pair = 0;
        for (int half = 0; half < 2; half++) {
            int along = 2 * (lane % 4) + half;
            int row = s->mode % 2 ? along : lane / 4;
            int column = s->mode % 2 ? lane / 4 : along;
            const uint64_t *shown =
                in->values[in->index[t - lane + 8 * matrix + row] % SCRIPT_THREADS];
            pair |= (shown[column / 2] >> 16 * (column % 2) & 0xffff) << 16 * half;
        }
        set(block, t, s->targets[matrix], pair);
    }
}

static int fragment_element(const struct operands *in, int t, int word, int half)
{
    return (int)(in->values[t][word % 4] >> (word + 2 * half) & 3);
}

/* The four threads of a group hold a row of A, or a column of B, in two words each. */
static void do_mma(struct block *block, const struct script_statement *s, const struct operands *in,
                   int t)
{
    int lane = t % KB_WARP;
    for (int i = 0; i < 4; i++) {
        int row_holders = t - lane % 4;
        int column_holders = t - lane + 4 * (2 * (lane % 4) + i % 2);
        int sum = 0;
        for (int k = 0; k < (s->mode == KB_MMA_TF32 ? 8 : 16); k++)
            sum += fragment_element(in, row_holders + k % 4, i / 2 + 2 * (k / 4 % 2), k / 8) *
                   fragment_element(in, column_holders + k % 4, 4 + k / 4 % 2, k / 8);
        set(block, t, s->targets[i],
            f32_bits(f32_from_bits(block->variables[t][s->targets[i]]) + (float)sum));
    }
}

static void run_range(struct block *block, int first, int end, uint64_t mask);

static void run_loop(struct block *block, int number, const struct operands *in, uint64_t mask)
{
    const struct script_statement *s = &block->script->statements[number];
    for (uint32_t trip = 0; mask; trip++) {
        for (int t = next(mask, 0); t < SCRIPT_THREADS; t = next(mask, t + 1))
            if (s->action == SCRIPT_DO)
                set(block, t, s->targets[0], trip);
        if (s->action == SCRIPT_DO && trip > 0)
            mask = where(block, mask, s->condition);
        for (int t = next(mask, 0); t < SCRIPT_THREADS; t = next(mask, t + 1)) {
            if (trip < in->index[t] % 4 || (s->action == SCRIPT_DO && trip == 0))
                set(block, t, s->targets[0], trip);
            else
                mask &= ~(UINT64_C(1) << t);
        }
        run_range(block, number + 1, s->end, mask);
    }
}

static void run_statement(struct block *block, int number, uint64_t mask)
{
    static action *const actions[SCRIPT_ACTIONS] = {[SCRIPT_SET] = do_set,
                                                    [SCRIPT_READ] = do_read,
                                                    [SCRIPT_LOAD] = do_load,
                                                    [SCRIPT_STORE] = do_store,
                                                    [SCRIPT_ATOMIC] = do_atomic,
                                                    [SCRIPT_COPY] = do_copy,
                                                    [SCRIPT_SHUFFLE] = do_shuffle,
                                                    [SCRIPT_VOTE] = do_vote,
                                                    [SCRIPT_EXCHANGE] = do_exchange,
                                                    [SCRIPT_LDMATRIX] = do_ldmatrix,
                                                    [SCRIPT_MMA] = do_mma};
    const struct script_statement *s = &block->script->statements[number];
    struct operands in = {where(block, mask, s->condition)};
    for (int t = next(mask, 0); t < SCRIPT_THREADS; t = next(mask, t + 1)) {
        in.index[t] = evaluate(block, t, s->index);
        for (int i = 0; i < 4; i++)
            in.values[t][i] = evaluate(block, t, s->values[i]);
    }
    if (actions[s->action]) {
        for (int t = next(mask, 0); t < SCRIPT_THREADS; t = next(mask, t + 1))
            actions[s->action](block, s, &in, t);
    } else if (s->action == SCRIPT_EXIT) {
        block->exited |= in.passing;
    } else if (s->action == SCRIPT_IF) {
        run_range(block, number + 1, s->middle, in.passing);
        run_range(block, s->middle, s->end, mask & ~in.passing);
    } else {
        run_loop(block, number, &in, mask);
    }
}

static void run_range(struct block *block, int first, int end, uint64_t mask)
{
    while (first < end && (mask & ~block->exited)) {
        const struct script_statement *s = &block->script->statements[first];
        run_statement(block, first, mask & ~block->exited);
        first = s->end ? s->end : first + 1;
    }
}

void script_interpret(const struct script *script, struct script_memory *memory)
{
    static struct block block;
    *memory = script->start;
    for (int id = 0; id < SCRIPT_BLOCKS; id++) {
        int first = id * SCRIPT_THREADS;
        block = (struct block){script, memory, id};
        memcpy(block.shared, memory->own[first], sizeof block.shared);
        run_range(&block, 0, script->statement_count, UINT64_MAX);
        for (int t = next(~block.exited, 0); t < SCRIPT_THREADS; t = next(~block.exited, t + 1)) {
            for (int i = 0; i < script->variable_count; i++)
                memory->results[first + t][i] =
                    exact_observed(script->variable_types[i], block.variables[t][i]);
            for (int i = 0; i < SCRIPT_OWN_BYTES; i++)
                memory->own[first + t][i] ^= block.shared[t][i];
        }
    }
}
