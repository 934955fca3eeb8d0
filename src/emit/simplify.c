/* Copies the IR in a canonical order, leaving out what is dead and sharing what is repeated.
 *
 * Ordered nodes keep their order. A pure node belongs to the gap before some ordered node: the gap
 * where it was made, or the one before a loop that does not change it. Within a gap, nodes come
 * in the order that they are first needed. */
#include "emit/ir.h"

#include "base/memory.h"
#include "emit/scratch.h"

struct entry {
    uint32_t same_as;     /* itself, but for a phi that merges nothing */
    uint32_t gap;         /* the ordered node that it comes before; 0 is the kernel's start */
    uint32_t loop;        /* the DO of the innermost loop around it */
    uint32_t next;        /* the pure node after it in its gap */
    uint32_t first, last; /* of the gap before it */
    uint32_t copy;
    bool live, placed;
};

struct simplifier {
    const struct ir *in;
    struct ir *out;
    struct entry *entries;
    uint32_t *stack;
};

static uint32_t argument_of(const struct simplifier *s, uint32_t id, int place)
{
    return s->entries[s->in->nodes[id].arguments[place]].same_as;
}

static void find_idle_phis(struct simplifier *s)
{
    for (uint32_t id = 1; id < s->in->count; id++) {
        const struct ir_node *node = &s->in->nodes[id];
        bool idle = node->op == IR_PHI &&
                    (node->arguments[1] == id || argument_of(s, id, 0) == argument_of(s, id, 1));
        s->entries[id].same_as = idle ? argument_of(s, id, 0) : id;
    }
}

static void mark_live(struct simplifier *s)
{
    size_t depth = 0;
    for (uint32_t id = 1; id < s->in->count; id++) {
        s->entries[id].live = ir_has(&s->in->nodes[id], IR_EFFECT);
        if (s->entries[id].live)
            s->stack[depth++] = id;
    }
    while (depth > 0) {
        uint32_t id = s->stack[--depth];
        for (int i = ir_argument_count(&s->in->nodes[id]); i-- > 0;) {
            uint32_t argument = argument_of(s, id, i);
            if (!s->entries[argument].live)
                s->stack[depth++] = argument;
            s->entries[argument].live = true;
        }
    }
}

static void find_gaps(struct simplifier *s)
{
    uint32_t gap = 0;
    uint32_t loop = 0;
    for (uint32_t id = s->in->count; id-- > 1;) {
        const struct ir_node *node = &s->in->nodes[id];
        if (ir_has(node, IR_ORDERED))
            gap = id;
        if (node->op == IR_WHILE) {
            s->entries[node->partner].loop = loop;
            loop = node->partner;
        } else if (node->op == IR_DO) {
            loop = s->entries[id].loop;
        }
        s->entries[id].gap = ir_has(node, IR_FLOATS) ? 0 : gap;
        s->entries[id].loop = loop;
    }
}

/* Predicates stay, since there are too few registers to keep them across a loop. */
static void hoist_invariants(struct simplifier *s)
{
    for (uint32_t id = 1; id < s->in->count; id++) {
        const struct ir_node *node = &s->in->nodes[id];
        if (ir_has(node, IR_ORDERED | IR_FLOATS) || node->type == KB_PRED)
            continue;
        uint32_t latest = 0;
        for (int i = ir_argument_count(node); i-- > 0;) {
            uint32_t gap = s->entries[argument_of(s, id, i)].gap;
            latest = gap > latest ? gap : latest;
        }
        for (uint32_t loop = s->entries[id].loop; loop && loop >= latest;) {
            s->entries[id].gap = loop;
            loop = s->entries[loop].loop;
        }
    }
}

static bool awaits_place(const struct simplifier *s, uint32_t id)
{
    return !ir_has(&s->in->nodes[id], IR_ORDERED) && !s->entries[id].placed;
}

static void add_to_gap(struct simplifier *s, uint32_t id)
{
    struct entry *gap = &s->entries[s->entries[id].gap];
    *(gap->last ? &s->entries[gap->last].next : &gap->first) = id;
    gap->last = id;
    s->entries[id].placed = true;
}

/* Places a node after all that it needs. */
static void place(struct simplifier *s, uint32_t root)
{
    size_t depth = 0;
    if (awaits_place(s, root))
        s->stack[depth++] = root;
    while (depth > 0) {
        uint32_t id = s->stack[depth - 1];
        int count = ir_argument_count(&s->in->nodes[id]);
        int i = 0;
        while (i < count && !awaits_place(s, argument_of(s, id, i)))
            i++;
        if (i < count)
            s->stack[depth++] = argument_of(s, id, i);
        else
            add_to_gap(s, s->stack[--depth]);
    }
}

static bool is_phi(const struct ir *ir, uint32_t id)
{
    return id < ir->count && ir->nodes[id].op == IR_PHI;
}

/* What a loop carries round is placed last, so that a new value seldom meets the old one. */
static void place_pure_nodes(struct simplifier *s)
{
    for (uint32_t id = 1; id < s->in->count; id++) {
        const struct ir_node *node = &s->in->nodes[id];
        if (!ir_has(node, IR_ORDERED) || !s->entries[id].live)
            continue;
        if (node->op == IR_WHILE)
            for (uint32_t phi = node->partner + 1; is_phi(s->in, phi); phi++)
                if (s->entries[phi].live)
                    place(s, argument_of(s, phi, 1));
        for (int i = 0; i < ir_argument_count(node); i++)
            if (node->arguments[i] < id)
                place(s, argument_of(s, id, i));
    }
}

static void copy_node(struct simplifier *s, uint32_t id)
{
    struct ir_node node = s->in->nodes[id];
    for (int i = ir_argument_count(&node); i-- > 0;)
        node.arguments[i] = s->entries[argument_of(s, id, i)].copy;
    s->entries[id].copy = ir_add(s->out, node);
    if (node.op != IR_WHILE || s->out->out_of_memory)
        return;
    for (uint32_t phi = node.partner + 1; is_phi(s->in, phi); phi++)
        if (s->entries[phi].live)
            s->out->nodes[s->entries[phi].copy].arguments[1] =
                s->entries[argument_of(s, phi, 1)].copy;
}

static void copy_nodes(struct simplifier *s)
{
    for (uint32_t id = 0; id < s->in->count; id++) {
        for (uint32_t pure = s->entries[id].first; pure; pure = s->entries[pure].next)
            copy_node(s, pure);
        if (ir_has(&s->in->nodes[id], IR_ORDERED) && s->entries[id].live)
            copy_node(s, id);
    }
}

static sm86t_status simplify_once(struct ir *out, const struct ir *in, bool hoist)
{
    TRY(ir_init(out, in->block));
    struct scratch scratch = {0};
    struct simplifier s = {in, out};
    s.entries = SCRATCH_NEW(&scratch, struct entry, in->count);
    s.stack = SCRATCH_NEW(&scratch, uint32_t, in->count);
    out->numbering_size = 4 * in->count + 1;
    out->numbering = MEMORY_NEW(uint32_t, out->numbering_size);
    out->out_of_memory =
        scratch.failed || !out->numbering || !MEMORY_RESERVE(out->nodes, out->capacity, in->count);
    if (!out->out_of_memory) {
        find_idle_phis(&s);
        mark_live(&s);
        find_gaps(&s);
        if (hoist)
            hoist_invariants(&s);
        place_pure_nodes(&s);
        copy_nodes(&s);
    }
    scratch_free(&scratch);
    memory_free(out->numbering);
    out->numbering = NULL;
    out->numbering_size = 0;
    return out->out_of_memory ? failure_out_of_memory() : SM86T_OK;
}

/* The second round clears away what the folding of the first left unused. */
sm86t_status ir_simplify(struct ir *out, const struct ir *in, bool hoist)
{
    struct ir folded;
    *out = (struct ir){0};
    sm86t_status status = simplify_once(&folded, in, hoist);
    if (status == SM86T_OK)
        status = simplify_once(out, &folded, hoist);
    ir_free(&folded);
    if (status == SM86T_OK)
        ir_find_divergence(out);
    else
        ir_free(out);
    return status;
}
