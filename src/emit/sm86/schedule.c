/* A list scheduler for one block at a time.
 *
 * At each step it looks at the next instructions in source order, and of those that are ready takes
 * the one that can issue soonest, then one that can reuse a factor of the last, then the one with
 * the longest path to the block's end. Moving an instruction up makes its result live across all
 * that it passes, so it may pass only as many as keep the live registers within the limit: the
 * result never needs more than the limit, or than the source order would. */
#include "emit/sm86/passes.h"

#include "base/numbers.h"
#include "emit/sm86/bitset.h"
#include "emit/sm86/hazard.h"

enum {
    WINDOW = 160,
    LEAST_TENSOR_REST = 5, /* an HMMA has the register banks for about this long */
    MOST_TENSOR_REST = 14,
    CYCLES_AN_INSTRUCTION = 3 /* between HMMAs, with its share of the waits for pipes and banks */
};

/* Instructions, edges, reads and values are numbered from 1, so that 0 is "none". */
struct node {
    uint32_t next;       /* in source order, among those not yet scheduled */
    uint32_t first_edge; /* to what must follow it */
    uint32_t first_read, end_read;
    int waiting_for;
    int earliest;
    int height;
    int defines;         /* registers that it makes live */
    int frees;           /* that it ends, if the rest keeps the source order */
    int frees_now;       /* that it alone still reads */
    uint32_t factors[2]; /* the units that an FFMA multiplies */
    uint8_t pipe, busy, place;
    bool done;
};

struct edge {
    uint32_t to, next;
    int latency;
};

struct read {
    uint32_t reader, value;
    uint32_t earlier; /* read of the same value */
};

/* What a unit or a resource holds between two writes. */
struct value {
    uint32_t writer;
    uint32_t last_read;
    int readers;
    bool can_die; /* it is a virtual register, and no later block needs it */
};

struct scheduler {
    const struct mir *mir;
    struct mir_instruction *source; /* a copy of the block, from 1 */
    struct node *nodes;
    struct edge *edges;
    struct read *reads;
    struct value *values;
    uint32_t *held; /* for each unit, then each resource: its value, if above `first_value` */
    uint32_t edge_count, read_count, value_count, first_value;
    const struct node *last; /* to be issued */
    int live, limit, now;
    int tensor_rest; /* the cycles after an HMMA in which nothing is put */
    bool is_in_loop;
    int pipe_free[ISA_CLASS_COUNT];
};

/* ---- The graph of dependences ---- */

static void add_edge(struct scheduler *s, uint32_t from, uint32_t to, int latency)
{
    if (!from || from == to)
        return;
    struct edge *latest = &s->edges[s->nodes[from].first_edge];
    if (latest->to == to) {
        latest->latency = max_i64(latest->latency, latency);
        return;
    }
    s->edges[++s->edge_count] = (struct edge){to, s->nodes[from].first_edge, latency};
    s->nodes[from].first_edge = s->edge_count;
    s->nodes[to].waiting_for++;
}

/* `slot` is the second's, or -1 for a resource. */
static int latency_between(const struct scheduler *s, uint32_t first, bool first_writes,
                           uint32_t second, int slot)
{
    if (!first || slot < 0)
        return 0;
    const struct mir_instruction *earlier = &s->source[first];
    if (isa_has_variable_latency(mir_class(earlier)))
        return first_writes ? hazard_cost(earlier).result : hazard_cost(earlier).release;
    return hazard_distance(mir_class(earlier), first_writes, &s->source[second], slot);
}

static struct value *new_value(struct scheduler *s, uint32_t unit, uint32_t writer)
{
    bool is_register = unit >= MIR_FIRST_VIRTUAL && unit < s->mir->unit_count;
    s->held[unit] = ++s->value_count;
    s->values[s->value_count] = (struct value){writer, .can_die = is_register};
    return &s->values[s->value_count];
}

static struct value *value_in(struct scheduler *s, uint32_t unit)
{
    return s->held[unit] > s->first_value ? &s->values[s->held[unit]] : new_value(s, unit, 0);
}

static void note_read(struct scheduler *s, uint32_t id, uint32_t unit, int slot)
{
    struct value *value = value_in(s, unit);
    add_edge(s, value->writer, id, latency_between(s, value->writer, true, id, slot));
    if (s->reads[value->last_read].reader == id)
        return;
    s->reads[++s->read_count] = (struct read){id, s->held[unit], value->last_read};
    value->last_read = s->read_count;
    value->readers++;
}

static void note_write(struct scheduler *s, uint32_t id, uint32_t unit, int slot)
{
    const struct value *old = value_in(s, unit);
    add_edge(s, old->writer, id, latency_between(s, old->writer, true, id, slot));
    for (uint32_t i = old->last_read; i; i = s->reads[i].earlier)
        add_edge(s, s->reads[i].reader, id,
                 latency_between(s, s->reads[i].reader, false, id, slot));
    new_value(s, unit, id);
}

/* The four partitions all use the shared banks, a word at a time, and an async copy visits L1 too.
 * Accesses that are spread out by this factor never fill their queue, and so hold up no arithmetic
 * behind them. Plain ones outside a loop are mostly a reduction's, where latency matters more. */
static int pace_of(const struct scheduler *s, const struct mir_instruction *instruction)
{
    if (instruction->opcode == ISA_LDGSTS)
        return 2 * (instruction->modifiers.type == ISA_TYPE_B128 ? MIR_MOST_WORDS : 1);
    bool is_paced = instruction->opcode == ISA_LDSM ||
                    (mir_class(instruction) == ISA_CLASS_SHARED && s->is_in_loop);
    int words = instruction->d.count ? instruction->d.count : instruction->b.count;
    return is_paced && words > 1 ? words : 1;
}

static void add_node(struct scheduler *s, uint32_t id)
{
    const struct mir_instruction *instruction = &s->source[id];
    struct sm86_cost cost = hazard_cost(instruction);
    s->nodes[id] = (struct node){.first_read = s->read_count + 1,
                                 .pipe = cost.pipe,
                                 .busy = cost.busy * pace_of(s, instruction),
                                 .place = instruction->place};
    for (int i = 0; i < 2 && instruction->opcode == ISA_FFMA; i++)
        s->nodes[id].factors[i] = instruction->operands[ISA_SLOT_A + i].unit;
    s->nodes[id - 1].next = id;
    struct mir_accesses accesses;
    mir_list_flow(instruction, &accesses);
    for (int i = 0; i < accesses.count; i++)
        (accesses.list[i].written ? note_write : note_read)(s, id, accesses.list[i].unit,
                                                            accesses.list[i].slot);
    for (int i = 0; i < MIR_RESOURCES; i++) {
        if (instruction->changes & (1 << i))
            note_write(s, id, s->mir->unit_count + i, -1);
        else if (instruction->observes & (1 << i))
            note_read(s, id, s->mir->unit_count + i, -1);
    }
    s->nodes[id].end_read = s->read_count + 1;
}

/* Credits the end of a value to its last reader that is not yet scheduled. */
static void credit_last_reader(struct scheduler *s, struct value *value)
{
    while (s->nodes[s->reads[value->last_read].reader].done)
        value->last_read = s->reads[value->last_read].earlier;
    s->nodes[s->reads[value->last_read].reader].frees++;
}

static void count_registers(struct scheduler *s, const uint64_t *live_out, size_t words)
{
    s->live = 0;
    for (size_t unit = 0; (unit = bitset_next(live_out, words, unit + 1)) != SIZE_MAX;) {
        struct value *value = s->held[unit] > s->first_value ? &s->values[s->held[unit]] : NULL;
        if (value)
            value->can_die = false;
        if (value && value->writer)
            s->nodes[value->writer].defines++;
        else
            s->live++;
    }
    for (uint32_t i = s->first_value + 1; i <= s->value_count; i++) {
        struct value *value = &s->values[i];
        if (!value->can_die || !value->readers)
            continue;
        s->nodes[value->writer].defines++;
        s->live += !value->writer;
        credit_last_reader(s, value);
        s->nodes[s->reads[value->last_read].reader].frees_now += value->readers == 1;
    }
}

static void find_heights(struct scheduler *s, uint32_t count)
{
    for (uint32_t id = count; id > 0; id--) {
        struct node *node = &s->nodes[id];
        node->height = s->source[id].d.unit ? hazard_cost(&s->source[id]).result : 0;
        for (uint32_t i = node->first_edge; i; i = s->edges[i].next)
            node->height =
                max_i64(node->height, s->nodes[s->edges[i].to].height + s->edges[i].latency);
    }
}

/* ---- Choosing ---- */

static int issue_time(const struct scheduler *s, const struct node *node)
{
    return max_i64(s->now, max_i64(node->earliest, s->pipe_free[node->pipe]));
}

static bool reuses_factor(const struct scheduler *s, const struct node *node)
{
    return (node->factors[0] && node->factors[0] == s->last->factors[0]) ||
           (node->factors[1] && node->factors[1] == s->last->factors[1]);
}

/* Of two that can issue at the same time. Reuse decides only between FFMAs, which have three
 * sources to read from two banks. */
static bool is_preferred(const struct scheduler *s, const struct node *node,
                         const struct node *rival)
{
    if (node->factors[0] && rival->factors[0] && reuses_factor(s, node) != reuses_factor(s, rival))
        return reuses_factor(s, node);
    return node->height > rival->height;
}

/* Returns the node before the chosen one; node 0 heads the list. */
static uint32_t choose(const struct scheduler *s)
{
    uint32_t id = s->nodes[0].next;
    const struct node *best = &s->nodes[id];
    uint32_t before_best = 0;
    int best_time = issue_time(s, best);
    int live = s->live;
    int peak = live;
    for (int seen = 1; seen < WINDOW && s->nodes[id].next && best->place != MIR_FIRST; seen++) {
        live += s->nodes[id].defines - s->nodes[id].frees;
        peak = max_i64(peak, live);
        uint32_t before = id;
        id = s->nodes[id].next;
        const struct node *node = &s->nodes[id];
        if (node->waiting_for || node->place != MIR_ANYWHERE)
            continue;
        int growth = node->defines - node->frees_now;
        int time = issue_time(s, node);
        bool better = time < best_time || (time == best_time && is_preferred(s, node, best));
        if (better && (growth <= 0 || peak + growth <= s->limit)) {
            best = node;
            before_best = before;
            best_time = time;
        }
    }
    return before_best;
}

static void release_reads(struct scheduler *s, uint32_t id)
{
    for (uint32_t i = s->nodes[id].first_read; i < s->nodes[id].end_read; i++) {
        struct value *value = &s->values[s->reads[i].value];
        if (!value->can_die)
            continue;
        if (--value->readers == 0) {
            s->live--;
            continue;
        }
        if (value->last_read == i)
            credit_last_reader(s, value);
        s->nodes[s->reads[value->last_read].reader].frees_now += value->readers == 1;
    }
}

static void issue(struct scheduler *s, uint32_t before, struct mir_instruction *out)
{
    uint32_t id = s->nodes[before].next;
    struct node *node = &s->nodes[id];
    int time = issue_time(s, node);
    *out = s->source[id];
    out->cycle = time;
    s->nodes[before].next = node->next;
    node->done = true;
    s->last = node;
    s->now = time + sm86_least_stall(out->opcode) + (out->opcode == ISA_HMMA ? s->tensor_rest : 0);
    s->pipe_free[node->pipe] = time + node->busy;
    s->live += node->defines;
    release_reads(s, id);
    for (uint32_t i = node->first_edge; i; i = s->edges[i].next) {
        struct node *later = &s->nodes[s->edges[i].to];
        later->waiting_for--;
        later->earliest = max_i64(later->earliest, time + s->edges[i].latency);
    }
}

/* Where the other instructions are few, they are spread thinly among the HMMAs, so that no cluster
 * of them makes one late. */
static int find_tensor_rest(const struct mir_block *block)
{
    int hmmas = 0;
    for (size_t i = 0; i < block->count; i++)
        hmmas += block->instructions[i].opcode == ISA_HMMA;
    int64_t others = (int64_t)block->count - hmmas;
    return max_i64(LEAST_TENSOR_REST,
                   MOST_TENSOR_REST - CYCLES_AN_INSTRUCTION * others / max_i64(hmmas, 1));
}

static void schedule_block(struct scheduler *s, struct mir_block *block, const uint64_t *live_out,
                           size_t words)
{
    s->first_value = s->value_count;
    s->edge_count = s->read_count = 0;
    s->now = 0;
    s->tensor_rest = find_tensor_rest(block);
    s->is_in_loop = block->loop_depth > 0;
    s->last = &s->nodes[0];
    memset(s->pipe_free, 0, sizeof s->pipe_free);
    memcpy(s->source + 1, block->instructions, block->count * sizeof *s->source);
    for (uint32_t id = 1; id <= block->count; id++)
        add_node(s, id);
    count_registers(s, live_out, words);
    find_heights(s, block->count);
    for (size_t i = 0; i < block->count; i++)
        issue(s, choose(s), &block->instructions[i]);
    block->needs_schedule = false;
}

static size_t count_accesses(const struct mir_block *block)
{
    size_t count = MIR_RESOURCES * block->count;
    for (size_t i = 0; i < block->count; i++) {
        struct mir_accesses accesses;
        mir_list_flow(&block->instructions[i], &accesses);
        count += accesses.count;
    }
    return count;
}

sm86t_status sm86_schedule(struct mir *mir, int register_limit)
{
    size_t longest = 0;
    size_t accesses = 1;
    for (struct mir_block *block = mir->blocks; block < mir->blocks + mir->block_count; block++) {
        if (block->needs_schedule) {
            longest = max_i64(longest, block->count);
            accesses += count_accesses(block);
        }
    }
    if (longest == 0)
        return SM86T_OK;
    struct scratch scratch = {0};
    struct scheduler s = {mir, .limit = register_limit};
    s.source = SCRATCH_NEW(&scratch, struct mir_instruction, longest + 1);
    s.nodes = SCRATCH_NEW(&scratch, struct node, longest + 1);
    s.edges = SCRATCH_NEW(&scratch, struct edge, 2 * accesses);
    s.reads = SCRATCH_NEW(&scratch, struct read, accesses);
    s.values = SCRATCH_NEW(&scratch, struct value, 2 * accesses);
    s.held = SCRATCH_NEW(&scratch, uint32_t, mir->unit_count + MIR_RESOURCES);
    struct sm86_liveness liveness;
    bool ok = sm86_find_live_sets(&liveness, mir, &scratch);
    for (size_t i = 0; ok && i < mir->block_count; i++)
        if (mir->blocks[i].needs_schedule && mir->blocks[i].count)
            schedule_block(&s, &mir->blocks[i], liveness.live_out + i * liveness.words,
                           liveness.words);
    scratch_free(&scratch);
    return ok ? SM86T_OK : failure_out_of_memory();
}
