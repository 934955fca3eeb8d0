/* Storing IR nodes: brackets and scopes, value numbering, and the IR as text. */
#include "emit/ir.h"

#include "base/memory.h"

#include <inttypes.h>

#define TRAITS(name, traits) traits,
#define NAME(name, traits) #name,
const uint8_t ir_traits[IR_OP_COUNT] = {IR_OPS(TRAITS)};
const char *const ir_op_names[IR_OP_COUNT] = {IR_OPS(NAME)};
const char *const ir_type_names[] = {
    [KB_PRED] = "PRED", [KB_I32] = "I32", [KB_I64] = "I64", [KB_F32] = "F32"};

sm86t_status ir_init(struct ir *ir, const uint32_t block[3])
{
    *ir = (struct ir){.block = {block[0], block[1], block[2]}, .count = 1};
    return MEMORY_RESERVE(ir->nodes, ir->capacity, 1) ? SM86T_OK : failure_out_of_memory();
}

void ir_free(struct ir *ir)
{
    memory_free(ir->nodes);
    memory_free(ir->numbering);
    *ir = (struct ir){0};
}

int ir_type_bits(enum kb_type type)
{
    static const int bits[] = {[KB_PRED] = 1, [KB_I32] = 32, [KB_I64] = 64, [KB_F32] = 32};
    return bits[type];
}

uint64_t ir_type_mask(enum kb_type type)
{
    return UINT64_MAX >> (64 - ir_type_bits(type));
}

bool ir_in_scope(const struct ir *ir, uint32_t id)
{
    for (uint32_t level = 0; level <= ir->depth; level++)
        if (ir->scopes[level] == ir->nodes[id].scope)
            return true;
    return false;
}

uint32_t ir_end_of_if(const struct ir *ir, uint32_t if_node)
{
    uint32_t next = ir->nodes[if_node].partner;
    return ir->nodes[next].op == IR_ELSE ? ir->nodes[next].partner : next;
}

bool ir_uses(const struct ir *ir, enum ir_op op)
{
    for (size_t id = 1; id < ir->count; id++)
        if (ir->nodes[id].op == op)
            return true;
    return false;
}

/* Links a bracket to its partners. A loop opens no scope, since its body always runs. */
static void track_bracket(struct ir *ir, uint32_t id)
{
    struct ir_node *node = &ir->nodes[id];
    if (node->op == IR_IF || node->op == IR_DO) {
        ir->depth++;
        ir->brackets[ir->depth] = id;
        ir->scopes[ir->depth] = node->op == IR_IF ? id : node->scope;
    } else if (node->op == IR_ELSE || node->op == IR_END_IF || node->op == IR_WHILE) {
        uint32_t opener = ir->brackets[ir->depth];
        uint32_t latest = ir->nodes[opener].partner ? ir->nodes[opener].partner : opener;
        ir->nodes[latest].partner = id;
        node->partner = opener;
        ir->scopes[ir->depth] = id;
        ir->depth -= node->op != IR_ELSE;
    }
}

/* Symmetric in the first two arguments, so that commuted nodes meet. */
static size_t hash_node(const struct ir_node *node)
{
    const uint64_t scramble = 0x9e3779b97f4a7c15U;
    const uint32_t *arguments = node->arguments;
    uint64_t parts[] = {node->op,
                        node->mode,
                        node->value,
                        arguments[0] + arguments[1],
                        arguments[0] ^ arguments[1],
                        arguments[2]};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        hash = (hash ^ parts[i]) * scramble;
        hash ^= hash >> 32;
    }
    return hash;
}

/* For pure nodes, which have at most three arguments. */
static bool same_value(const struct ir_node *x, const struct ir_node *y)
{
    if (x->op != y->op || x->type != y->type || x->mode != y->mode || x->value != y->value ||
        x->is_signed != y->is_signed || x->arguments[2] != y->arguments[2])
        return false;
    if (x->arguments[0] == y->arguments[0] && x->arguments[1] == y->arguments[1])
        return true;
    return ir_has(x, IR_COMMUTES) && x->arguments[0] == y->arguments[1] &&
           x->arguments[1] == y->arguments[0];
}

/* Where an equal node is noted, or would be. NULL if nodes like this one are not shared. */
static uint32_t *numbering_slot(struct ir *ir, const struct ir_node *node)
{
    if (ir_has(node, IR_ORDERED) || ir->count >= ir->numbering_size)
        return NULL;
    size_t slot = hash_node(node) % ir->numbering_size;
    while (ir->numbering[slot] && !same_value(&ir->nodes[ir->numbering[slot]], node))
        slot = (slot + 1) % ir->numbering_size;
    return &ir->numbering[slot];
}

uint32_t ir_append(struct ir *ir, struct ir_node node)
{
    uint32_t *slot = numbering_slot(ir, &node);
    if (slot && *slot && ir_in_scope(ir, *slot))
        return *slot;
    if (ir->out_of_memory || !MEMORY_RESERVE(ir->nodes, ir->capacity, ir->count + 1)) {
        ir->out_of_memory = true;
        return 0;
    }
    uint32_t id = ir->count++;
    node.scope = ir_has(&node, IR_FLOATS) ? 0 : ir->scopes[ir->depth];
    node.partner = 0;
    ir->nodes[id] = node;
    track_bracket(ir, id);
    if (slot)
        *slot = id;
    return id;
}

uint32_t ir_constant(struct ir *ir, enum kb_type type, uint64_t value)
{
    return ir_append(ir, (struct ir_node){IR_CONSTANT, type, .value = value & ir_type_mask(type)});
}

static void print_argument(const struct ir *ir, uint32_t id, struct buffer *out)
{
    const struct ir_node *node = &ir->nodes[id];
    if (node->op != IR_CONSTANT)
        buffer_printf(out, " v%" PRIu32, id);
    else if (node->type == KB_F32)
        buffer_printf(out, " f32:%08" PRIx64, node->value);
    else
        buffer_printf(out, " %#" PRIx64, node->value);
}

static void print_node(const struct ir *ir, uint32_t id, struct buffer *out)
{
    const struct ir_node *node = &ir->nodes[id];
    if (!ir_has(node, IR_EFFECT) || node->op == IR_ATOMIC)
        buffer_printf(out, "v%" PRIu32 ": %s = ", id, ir_type_names[node->type]);
    buffer_printf(out, "%s%s", ir_op_names[node->op], node->is_signed ? ".SIGNED" : "");
    if (node->mode)
        buffer_printf(out, ".%d", node->mode);
    if (node->count)
        buffer_printf(out, ".x%d", node->count);
    for (int i = 0; i < ir_argument_count(node); i++)
        print_argument(ir, node->arguments[i], out);
    if (node->offset || node->second_offset || node->op == IR_PARAMETER)
        buffer_printf(out, " [%" PRId32 "]", node->offset);
    if (node->second_offset)
        buffer_printf(out, " [%" PRId32 "]", node->second_offset);
    buffer_printf(out, "%s\n", node->partner && node->divergent ? " (divergent)" : "");
}

void ir_print(const struct ir *ir, struct buffer *out)
{
    int depth = 0;
    for (uint32_t id = 1; id < ir->count; id++) {
        enum ir_op op = ir->nodes[id].op;
        if (op == IR_CONSTANT)
            continue;
        depth -= op == IR_ELSE || op == IR_END_IF || op == IR_WHILE;
        buffer_printf(out, "%*s", 4 * depth, "");
        print_node(ir, id, out);
        depth += op == IR_IF || op == IR_ELSE || op == IR_DO;
    }
}
