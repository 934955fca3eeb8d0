/* Instruction selection for memory, barriers and warp-wide operations. */
#include "emit/sm86/lower.h"

static const struct mir_operand descriptor = {ISA_KIND_UNIFORM, 2, .unit = MIR_DESCRIPTOR};

static bool is_global(const struct lowering *l, uint32_t address)
{
    return l->ir->nodes[address].type == KB_I64;
}

static struct mir_operand address_of(struct lowering *l, uint32_t id, int32_t offset)
{
    struct mir_operand address =
        is_global(l, id) ? lower_pair(l, id) : lower_in_register(l, l->values[id].words[0]);
    address.kind = ISA_KIND_ADDRESS;
    address.value = offset;
    return address;
}

/* An instruction with its guard and address, that observes the memory which it names. */
static struct mir_instruction access(struct lowering *l, const struct ir_node *node,
                                     enum isa_opcode if_global, enum isa_opcode if_shared)
{
    uint32_t address = node->arguments[IR_ADDRESS];
    struct mir_instruction instruction = {if_shared, .observes = MIR_SHARED_MEMORY,
                                          .a = address_of(l, address, node->offset),
                                          .guard = lower_argument(l, node, IR_CONDITION)};
    if (is_global(l, address)) {
        instruction.opcode = if_global;
        instruction.observes = MIR_GLOBAL_MEMORY;
        instruction.descriptor = descriptor;
    }
    return instruction;
}

static uint8_t type_of_words(int count)
{
    static const uint8_t types[] = {[1] = ISA_TYPE_U32, [2] = ISA_TYPE_U64, [4] = ISA_TYPE_B128};
    return types[count];
}

static void list_arguments(const struct lowering *l, const struct ir_node *node, int first,
                           int count, struct mir_operand *words)
{
    for (int i = 0; i < count; i++)
        words[i] = lower_argument(l, node, first + i);
}

/* What a store writes, or a load is filled with. Returns the count of words. */
static int list_data(const struct lowering *l, const struct ir_node *node,
                     struct mir_operand words[IR_MOST_WORDS])
{
    int count = node->count ? node->count : 1;
    list_arguments(l, node, IR_DATA, count, words);
    if (node->mode == KB_MEM_I64)
        words[count++] = l->values[node->arguments[IR_DATA]].words[1];
    return count;
}

static void lower_load(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    static const uint8_t narrow[] = {[KB_MEM_U8] = ISA_TYPE_U8,
                                     [KB_MEM_S8] = ISA_TYPE_S8,
                                     [KB_MEM_U16] = ISA_TYPE_U16,
                                     [KB_MEM_S16] = ISA_TYPE_S16};
    struct mir_instruction load = access(l, node, ISA_LDG, ISA_LDS);
    struct mir_operand fill[IR_MOST_WORDS];
    int count = list_data(l, node, fill);
    load.modifiers.type = node->mode < COUNT_OF(narrow) ? narrow[node->mode] : type_of_words(count);
    load.d = lower_define(l, node, out);
    for (int i = 0; i < count && mir_is_guarded(&load); i++)
        LOWER_EMIT(l, ISA_MOV, .d = lower_word_of(load.d, i), .b = fill[i]);
    lower_emit(l, &load);
}

static void lower_store(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    static const uint8_t narrow[] = {[KB_MEM_U8] = ISA_TYPE_U8,
                                     [KB_MEM_S8] = ISA_TYPE_U8,
                                     [KB_MEM_U16] = ISA_TYPE_U16,
                                     [KB_MEM_S16] = ISA_TYPE_U16};
    (void)out;
    struct mir_instruction store = access(l, node, ISA_STG, ISA_STS);
    struct mir_operand data[IR_MOST_WORDS];
    int count = list_data(l, node, data);
    store.modifiers.type =
        node->mode < COUNT_OF(narrow) ? narrow[node->mode] : type_of_words(count);
    store.changes = store.observes;
    store.b = lower_gather(l, data, count);
    lower_emit(l, &store);
}

static void lower_atomic(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    static const uint8_t modes[] = {[KB_ATOMIC_ADD] = ISA_MODE_ADD,
                                    [KB_ATOMIC_MIN] = ISA_MODE_MIN,
                                    [KB_ATOMIC_MAX] = ISA_MODE_MAX,
                                    [KB_ATOMIC_AND] = ISA_MODE_AND,
                                    [KB_ATOMIC_OR] = ISA_MODE_OR,
                                    [KB_ATOMIC_XOR] = ISA_MODE_XOR,
                                    [KB_ATOMIC_EXCHANGE] = ISA_MODE_EXCHANGE};
    struct mir_instruction atomic = access(l, node, ISA_RED, ISA_ATOMS);
    atomic.changes = atomic.observes;
    atomic.modifiers =
        (struct isa_modifiers){.type = node->type == KB_F32 ? ISA_TYPE_F32 : ISA_TYPE_U32,
                               .mode = modes[node->mode],
                               .order = ISA_ORDER_STRONG,
                               .scope = ISA_SCOPE_GPU};
    atomic.b = lower_in_register(l, lower_argument(l, node, IR_DATA));
    if (out->uses || node->mode == KB_ATOMIC_EXCHANGE) {
        atomic.opcode = ISA_ATOMG;
        atomic.d = lower_define(l, node, out);
        if (mir_is_guarded(&atomic))
            LOWER_EMIT(l, ISA_MOV, .d = atomic.d, .b = MIR_RZ);
    }
    lower_emit(l, &atomic);
}

static void lower_copy(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    int words = node->mode / (int)sizeof(uint32_t);
    struct mir_instruction copy = access(l, node, ISA_LDGSTS, ISA_LDGSTS);
    copy.observes = MIR_GLOBAL_MEMORY;
    copy.changes = MIR_SHARED_MEMORY;
    copy.modifiers.type = type_of_words(words);
    copy.modifiers.bypass = words == IR_MOST_WORDS;
    copy.b = address_of(l, node->arguments[IR_COPY_SOURCE], node->second_offset);
    copy.pp = lower_argument(l, node, IR_COPY_IN_BOUNDS);
    copy.descriptor = descriptor;
    lower_emit(l, &copy);
}

static void lower_copy_commit(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)node, (void)out;
    LOWER_EMIT(l, ISA_LDGDEPBAR, .changes = MIR_SHARED_MEMORY);
}

/* A store may overwrite what a copy was reading only once that is done. */
static void lower_copy_wait(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)out;
    LOWER_EMIT(l, ISA_DEPBAR, MIR_NO_SOONER, .observes = MIR_GLOBAL_MEMORY,
               .changes = MIR_SHARED_MEMORY, .a = mir_immediate(MIR_COPY_BARRIER),
               .b = mir_immediate(node->value));
}

static void lower_barrier(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)node, (void)out;
    LOWER_EMIT(l, ISA_BAR, MIR_NO_SOONER, .changes = MIR_GLOBAL_MEMORY | MIR_SHARED_MEMORY,
               .modifiers = {.mode = ISA_MODE_BARRIER_SYNC, .defer_blocking = true},
               .a = mir_immediate(0));
}

static void lower_fence(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    (void)node, (void)out;
    LOWER_EMIT(l, ISA_MEMBAR, .changes = MIR_EVERYTHING,
               .modifiers = {.mode = ISA_MODE_FENCE_SEQUENTIAL, .scope = ISA_SCOPE_GPU});
    LOWER_EMIT(l, ISA_ERRBAR, .changes = MIR_EVERYTHING);
    LOWER_EMIT(l, ISA_CCTL, .changes = MIR_EVERYTHING,
               .modifiers.mode = ISA_MODE_CACHE_INVALIDATE_ALL);
}

static void lower_shuffle(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    static const uint8_t modes[] = {[KB_SHUFFLE_INDEX] = ISA_MODE_SHUFFLE_INDEX,
                                    [KB_SHUFFLE_UP] = ISA_MODE_SHUFFLE_UP,
                                    [KB_SHUFFLE_DOWN] = ISA_MODE_SHUFFLE_DOWN,
                                    [KB_SHUFFLE_XOR] = ISA_MODE_SHUFFLE_XOR};
    struct mir_operand x = lower_in_register(l, lower_argument(l, node, 0));
    struct mir_operand lane = lower_argument(l, node, 1);
    lane = lane.kind == ISA_KIND_IMMEDIATE ? mir_immediate(lane.value % KB_WARP)
                                           : lower_in_register(l, lane);
    struct mir_operand last_lane =
        node->mode == KB_SHUFFLE_UP ? MIR_RZ : mir_immediate(KB_WARP - 1);
    LOWER_EMIT(l, ISA_SHFL, .observes = MIR_ACTIVE_LANES, .modifiers.mode = modes[node->mode],
               .d = lower_define(l, node, out), .a = x, .b = lane, .c = last_lane);
}

static void lower_vote(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_instruction vote = {ISA_VOTE, .observes = MIR_ACTIVE_LANES,
                                   .modifiers.mode =
                                       node->mode == IR_VOTE_ALL ? ISA_MODE_ALL : ISA_MODE_ANY,
                                   .pp = lower_argument(l, node, IR_CONDITION)};
    *(node->type == KB_PRED ? &vote.pu : &vote.d) = lower_define(l, node, out);
    lower_emit(l, &vote);
}

static void lower_ldmatrix(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    struct mir_instruction load = access(l, node, ISA_LDSM, ISA_LDSM);
    load.observes |= MIR_ACTIVE_LANES;
    load.modifiers.matrices = node->count;
    load.modifiers.transpose = node->mode;
    load.d = lower_define(l, node, out);
    lower_emit(l, &load);
}

static struct mir_operand gather_arguments(struct lowering *l, const struct ir_node *node,
                                           int first, int count)
{
    struct mir_operand words[IR_MOST_WORDS];
    list_arguments(l, node, first, count, words);
    return lower_gather(l, words, count);
}

/* Whether the sums are just those of an earlier mma in this block, which nothing else needs. */
static bool continues_chain(const struct lowering *l, const struct ir_node *node)
{
    uint32_t earlier = ir_argument(l->ir, node, IR_MMA_C)->arguments[0];
    for (int i = 0; i < IR_MOST_WORDS; i++) {
        const struct ir_node *part = ir_argument(l->ir, node, IR_MMA_C + i);
        if (!lower_can_fuse(l, node->arguments[IR_MMA_C + i], IR_PART) || part->mode != i ||
            part->arguments[0] != earlier)
            return false;
    }
    return l->ir->nodes[earlier].op == IR_MMA;
}

/* The sums are updated in place, so that a chain of them keeps to one group of registers. */
static void lower_mma(struct lowering *l, const struct ir_node *node, struct lowered *out)
{
    static const uint8_t inputs[] = {
        [KB_MMA_BF16] = ISA_TYPE_BF16, [KB_MMA_F16] = ISA_TYPE_F16, [KB_MMA_TF32] = ISA_TYPE_TF32};
    struct mir_instruction mma = {
        ISA_HMMA, .observes = MIR_ACTIVE_LANES,
        .modifiers = {.type = ISA_TYPE_F32,
                      .source_type = inputs[node->mode],
                      .shape = node->mode == KB_MMA_TF32 ? ISA_SHAPE_16X8X8 : ISA_SHAPE_16X8X16}};
    mma.a = gather_arguments(l, node, IR_MMA_A, IR_MMA_B - IR_MMA_A);
    mma.b = gather_arguments(l, node, IR_MMA_B, IR_MMA_C - IR_MMA_B);
    struct mir_operand sums[IR_MOST_WORDS];
    list_arguments(l, node, IR_MMA_C, IR_MOST_WORDS, sums);
    bool all_zero = true;
    for (int i = 0; i < IR_MOST_WORDS; i++)
        all_zero &= ir_is_constant(ir_argument(l->ir, node, IR_MMA_C + i), 0);
    if (all_zero) {
        mma.c = mir_register(0, IR_MOST_WORDS);
        mma.d = mir_new_registers(l->mir, IR_MOST_WORDS);
    } else {
        mma.d = mma.c = continues_chain(l, node) ? mir_register(sums[0].unit, IR_MOST_WORDS)
                                                 : lower_copy_group(l, sums, IR_MOST_WORDS);
    }
    out->whole = mma.d;
    lower_emit(l, &mma);
}

lower_rule *const lower_memory_rules[IR_OP_COUNT] = {
    [IR_LOAD] = lower_load,
    [IR_STORE] = lower_store,
    [IR_ATOMIC] = lower_atomic,
    [IR_COPY] = lower_copy,
    [IR_COPY_COMMIT] = lower_copy_commit,
    [IR_COPY_WAIT] = lower_copy_wait,
    [IR_BARRIER] = lower_barrier,
    [IR_FENCE] = lower_fence,
    [IR_SHUFFLE] = lower_shuffle,
    [IR_VOTE] = lower_vote,
    [IR_LDMATRIX] = lower_ldmatrix,
    [IR_MMA] = lower_mma,
};
