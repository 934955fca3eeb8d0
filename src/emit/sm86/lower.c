/* From the IR to machine instructions: where values live, and control flow.
 *
 * Every node is lowered, even one that its user absorbs; dead-code removal then drops it. A phi
 * becomes copies, and so does whatever must lie in a group; coalescing removes most of them. */
#include "emit/sm86/lower.h"

#include "isa/cubin.h"

static uint32_t current_block(const struct lowering *l)
{
    return l->mir->block_count - 1;
}

void lower_emit(struct lowering *l, const struct mir_instruction *instruction)
{
    mir_append(l->mir, &l->mir->blocks[current_block(l)], instruction);
}

static void emit_copy(struct lowering *l, struct mir_operand to, struct mir_operand from)
{
    struct mir_instruction copy = mir_copy(to, from);
    lower_emit(l, &copy);
}

static int words_of(const struct ir_node *node)
{
    return node->type == KB_I64 ? 2 : 1;
}

static struct mir_operand new_units(struct lowering *l, const struct ir_node *node)
{
    if (node->type == KB_PRED)
        return mir_new_predicate(l->mir);
    return mir_new_registers(l->mir, node->count ? node->count : words_of(node));
}

static struct mir_operand place_at(struct lowered *out, struct mir_operand whole)
{
    out->whole = whole;
    out->words[0] = lower_word_of(whole, 0);
    out->words[1] = lower_word_of(whole, 1);
    return whole;
}

struct mir_operand lower_define(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    return place_at(out, new_units(l, node));
}

struct mir_operand lower_argument(const struct lowering *l, const struct ir_node *node, int place)
{
    return l->values[node->arguments[place]].words[0];
}

bool lower_can_fuse(const struct lowering *l, uint32_t id, enum ir_op op)
{
    return l->ir->nodes[id].op == op && l->values[id].uses == 1 &&
           l->blocks[id] == current_block(l);
}

/* Registers that hold an immediate, or one or two words of the constant bank. */
static struct mir_operand load_constant(struct lowering *l, struct mir_operand constant)
{
    uint32_t home = l->hoist && l->loop_depth ? l->frames[l->depth].preheader : current_block(l);
    int count = constant.count ? constant.count : 1;
    for (int i = 0; i < LOWER_CACHED_CONSTANTS; i++) {
        const struct lower_cached *cached = &l->cache[i];
        if (cached->block == home && cached->kind == constant.kind &&
            cached->value == constant.value && cached->registers.count == count)
            return cached->registers;
    }
    struct mir_operand registers = mir_new_registers(l->mir, count);
    for (int i = 0; i < count; i++) {
        struct mir_instruction copy = mir_copy(lower_word_of(registers, i),
                                               count > 1 ? lower_word_of(constant, i) : constant);
        mir_append(l->mir, &l->mir->blocks[home], &copy);
    }
    l->cache[l->next_cached++ % LOWER_CACHED_CONSTANTS] =
        (struct lower_cached){constant.kind, constant.value, home, registers};
    return registers;
}

struct mir_operand lower_in_register(struct lowering *l, struct mir_operand operand)
{
    if (operand.kind == ISA_KIND_REGISTER)
        return operand;
    struct mir_operand loaded =
        load_constant(l, (struct mir_operand){operand.kind, operand.count, .value = operand.value});
    loaded.negate = operand.negate;
    loaded.absolute = operand.absolute;
    return loaded;
}

struct mir_operand lower_copy_group(struct lowering *l, const struct mir_operand *words, int count)
{
    struct mir_operand group = mir_new_registers(l->mir, count);
    for (int i = 0; i < count; i++)
        emit_copy(l, lower_word_of(group, i), words[i]);
    return group;
}

struct mir_operand lower_gather(struct lowering *l, const struct mir_operand *words, int count)
{
    if (count == 1)
        return lower_in_register(l, words[0]);
    const struct mir_unit *first = &l->mir->units[words[0].unit];
    bool in_place = first->width >= count && first->place % count == 0;
    for (int i = 1; i < count; i++)
        in_place &= words[i].unit == words[0].unit + i;
    return in_place ? mir_register(words[0].unit, count) : lower_copy_group(l, words, count);
}

struct mir_operand lower_pair(struct lowering *l, uint32_t id)
{
    const struct lowered *value = &l->values[id];
    return value->whole.kind == ISA_KIND_NONE ? lower_gather(l, value->words, 2)
                                              : lower_in_register(l, value->whole);
}

/* ---- Values that need little or no work ---- */

static void lower_constant(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)l;
    for (int i = 0; i < 2; i++) {
        uint32_t bits = node->value >> (32 * i);
        out->words[i] = bits ? mir_immediate(bits) : MIR_RZ;
    }
    if (node->type == KB_PRED)
        out->words[0] = mir_predicate(0, !node->value);
}

static void lower_parameter(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    place_at(out, mir_constant(l->program->parameters[node->value].offset, words_of(node)));
}

static void lower_grid_size(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)l;
    out->words[0] = lower_word_of(mir_constant(CUBIN_BANK0_GRID_SIZE, 1), node->mode);
}

static void lower_id(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    static const uint8_t along_x[IR_OP_COUNT] = {
        [IR_THREAD_ID] = ISA_SR_THREAD_X, [IR_BLOCK_ID] = ISA_SR_BLOCK_X, [IR_LANE] = ISA_SR_LANE};
    LOWER_EMIT(l, ISA_S2R, .d = lower_define(l, node, out),
               .a = {ISA_KIND_SPECIAL, .value = along_x[node->op] + node->mode});
}

static void lower_alias(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    const struct lowered *same = &l->values[node->arguments[0]];
    out->words[0] = same->words[0];
    out->words[1] = same->words[1];
    out->whole = same->whole;
}

static void lower_half(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    out->words[0] = l->values[node->arguments[0]].words[node->mode];
}

static void lower_part(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    out->words[0] = lower_word_of(l->values[node->arguments[0]].whole, node->mode);
}

/* The pair is made here, so that a loop that needs it does not make it every time round. */
static void lower_join(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    out->words[0] = lower_argument(l, node, 0);
    out->words[1] = lower_argument(l, node, 1);
    out->whole = lower_gather(l, out->words, 2);
}

/* ---- Control flow. Until the end, a target is the bracket that starts its block. ---- */

static uint32_t id_of(const struct lowering *l, const struct ir_node *node)
{
    return node - l->ir->nodes;
}

static void start_block(struct lowering *l)
{
    mir_add_block(l->mir, l->loop_depth);
    l->gathered = false;
}

static void emit_branch(struct lowering *l, struct mir_operand guard, uint32_t bracket)
{
    LOWER_EMIT(l, ISA_BRA, MIR_NO_SOONER, .changes = MIR_EVERYTHING, .guard = guard,
               .a = {ISA_KIND_TARGET, .value = bracket});
}

static uint32_t after_phis(const struct lowering *l, uint32_t bracket)
{
    uint32_t id = bracket + 1;
    while (id < l->ir->count && l->ir->nodes[id].op == IR_PHI)
        id++;
    return id;
}

/* Hands one path's values to the phis that follow a bracket. */
static void feed_phis(struct lowering *l, uint32_t bracket, int path)
{
    uint32_t end = after_phis(l, bracket);
    for (uint32_t id = bracket + 1; id < end; id++) {
        const struct ir_node *phi = &l->ir->nodes[id];
        struct mir_operand *merged = &l->values[id].merged;
        if (merged->kind == ISA_KIND_NONE)
            *merged = new_units(l, phi);
        for (int i = 0; i < words_of(phi); i++) {
            struct mir_operand word = lower_word_of(*merged, i);
            l->mir->units[word.unit].is_phi = true;
            emit_copy(l, word, l->values[phi->arguments[path]].words[i]);
        }
    }
}

static void lower_phi(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    lower_define(l, node, out);
    for (int i = 0; i < words_of(node); i++)
        emit_copy(l, out->words[i], lower_word_of(out->merged, i));
}

static struct mir_operand innermost_barrier(const struct lowering *l)
{
    return (struct mir_operand){ISA_KIND_CONVERGENCE_BARRIER, .value = l->barrier_depth - 1};
}

/* Lanes need not rejoin at the kernel's end, nor where a splitting `if` around them will see to it.
 */
static void open_frame(struct lowering *l, bool splits, uint32_t end)
{
    uint32_t next = after_phis(l, end);
    bool may_stay_apart =
        next == l->ir->count || (l->frames[l->depth].splits && l->ir->nodes[next].op == IR_END_IF);
    struct lower_frame frame = {splits, splits && !may_stay_apart, l->frames[l->depth].preheader};
    l->frames[++l->depth] = frame;
    l->split_depth += splits;
    l->barrier_depth += frame.has_barrier;
    if (frame.has_barrier)
        LOWER_EMIT(l, ISA_BSSY, .changes = MIR_ACTIVE_LANES, .d = innermost_barrier(l),
                   .a = {ISA_KIND_TARGET, .value = end});
}

static void close_frame(struct lowering *l)
{
    struct lower_frame frame = l->frames[l->depth--];
    start_block(l);
    if (frame.has_barrier)
        LOWER_EMIT(l, ISA_BSYNC, MIR_FIRST, .changes = MIR_EVERYTHING, .a = innermost_barrier(l));
    l->split_depth -= frame.splits;
    l->barrier_depth -= frame.has_barrier;
}

static void lower_if(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    uint32_t end = ir_end_of_if(l->ir, id_of(l, node));
    if (node->partner == end)
        feed_phis(l, end, 1);
    open_frame(l, node->divergent, end);
    emit_branch(l, mir_negated(lower_argument(l, node, IR_CONDITION)), node->partner);
    start_block(l);
}

static void lower_else(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    feed_phis(l, node->partner, 0);
    emit_branch(l, MIR_PT, node->partner);
    start_block(l);
}

static void lower_end_if(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    bool has_else = l->ir->nodes[node->partner].partner != id_of(l, node);
    feed_phis(l, id_of(l, node), has_else);
    close_frame(l);
}

static void lower_do(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    feed_phis(l, id_of(l, node), 0);
    open_frame(l, node->divergent, node->partner);
    l->frames[l->depth].preheader = current_block(l);
    l->loop_depth++;
    start_block(l);
}

static void lower_while(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    feed_phis(l, node->partner, 1);
    emit_branch(l, lower_argument(l, node, IR_CONDITION), node->partner);
    l->loop_depth--;
    close_frame(l);
}

static void emit_exit(struct lowering *l, struct mir_operand guard, enum mir_place place)
{
    LOWER_EMIT(l, ISA_EXIT, place, .changes = MIR_EVERYTHING, .guard = guard);
}

static void lower_exit(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    emit_exit(l, lower_argument(l, node, IR_CONDITION), MIR_ANYWHERE);
}

static void gather_warp(struct lowering *l)
{
    LOWER_EMIT(l, ISA_WARPSYNC, .changes = MIR_EVERYTHING, .b = mir_immediate(UINT32_MAX));
    l->gathered = true;
}

static void lower_warp_barrier(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)node, (void)out;
    gather_warp(l);
}

static lower_rule *const own_rules[IR_OP_COUNT] = {
    [IR_CONSTANT] = lower_constant,
    [IR_PARAMETER] = lower_parameter,
    [IR_THREAD_ID] = lower_id,
    [IR_BLOCK_ID] = lower_id,
    [IR_LANE] = lower_id,
    [IR_GRID_SIZE] = lower_grid_size,
    [IR_CAST] = lower_alias,
    [IR_UNIFORM] = lower_alias,
    [IR_HALF] = lower_half,
    [IR_PART] = lower_part,
    [IR_JOIN] = lower_join,
    [IR_PHI] = lower_phi,
    [IR_IF] = lower_if,
    [IR_ELSE] = lower_else,
    [IR_END_IF] = lower_end_if,
    [IR_DO] = lower_do,
    [IR_WHILE] = lower_while,
    [IR_EXIT] = lower_exit,
    [IR_WARP_BARRIER] = lower_warp_barrier,
};

static void lower_node(struct lowering *l, uint32_t id)
{
    const struct ir_node *node = &l->ir->nodes[id];
    lower_rule *rule = own_rules[node->op];
    rule = rule ? rule : lower_math_rules[node->op];
    rule = rule ? rule : lower_memory_rules[node->op];
    if (ir_has(node, IR_WARP_WIDE) && l->split_depth && !l->gathered)
        gather_warp(l);
    rule(l, node, &l->values[id]);
    l->blocks[id] = current_block(l);
}

/* Every kernel of NVIDIA's starts by loading the stack pointer, which trap handlers may rely on. */
static void emit_prologue(struct lowering *l)
{
    LOWER_EMIT(l, ISA_MOV, MIR_FIRST, .changes = MIR_ACTIVE_LANES,
               .d = mir_register(MIR_STACK_POINTER, 1),
               .b = mir_constant(CUBIN_BANK0_STACK_POINTER, 1));
    LOWER_EMIT(l, ISA_ULDC, .observes = MIR_ACTIVE_LANES, .modifiers.type = ISA_TYPE_U64,
               .d = {ISA_KIND_UNIFORM, 2, .unit = MIR_DESCRIPTOR},
               .a = mir_constant(CUBIN_BANK0_DESCRIPTOR, 2));
}

sm86t_status sm86_lower(struct mir *mir, const struct ir *ir, const struct program *program,
                        bool hoist)
{
    TRY(mir_init(mir));
    struct scratch scratch = {0};
    struct lowering l = {ir, program, mir, .hoist = hoist};
    l.values = SCRATCH_NEW(&scratch, struct lowered, ir->count);
    l.blocks = SCRATCH_NEW(&scratch, uint32_t, ir->count);
    if (scratch.failed) {
        scratch_free(&scratch);
        return failure_out_of_memory();
    }
    for (uint32_t id = 1; id < ir->count; id++)
        for (int i = ir_argument_count(&ir->nodes[id]); i-- > 0;)
            l.values[ir->nodes[id].arguments[i]].uses++;
    emit_prologue(&l);
    for (uint32_t id = 1; id < ir->count && !mir->out_of_memory; id++)
        lower_node(&l, id);
    emit_exit(&l, MIR_PT, MIR_NO_SOONER);
    mir_retarget(mir, l.blocks);
    scratch_free(&scratch);
    return mir_status(mir);
}
