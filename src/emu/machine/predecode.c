/* Turning each instruction into an op: its handler, and where its operands lie. */
#include "base/memory.h"
#include "emu/units/unit.h"

#include <string.h>

enum {
    CONSTANTS_SEARCHED = 256, /* for one that is the same; any more only costs room */
    WIDEST_CELL_SHIFT = 4
};

/* A uniform register is a row like any other, so its arithmetic needs no handlers of its own. */
static const enum isa_opcode twins[][2] = {
    {ISA_UMOV, ISA_MOV},   {ISA_USEL, ISA_SEL},     {ISA_UIADD3, ISA_IADD3},
    {ISA_UIMAD, ISA_IMAD}, {ISA_UISETP, ISA_ISETP}, {ISA_UIMAD_WIDE, ISA_IMAD_WIDE},
    {ISA_ULOP3, ISA_LOP3}, {ISA_UPLOP3, ISA_PLOP3}, {ISA_USHF, ISA_SHF},
    {ISA_ULEA, ISA_LEA},   {ISA_UPRMT, ISA_PRMT},   {ISA_USGXT, ISA_SGXT},
    {ISA_UBMSK, ISA_BMSK}, {ISA_UPOPC, ISA_POPC},   {ISA_UFLO, ISA_FLO},
    {ISA_UBREV, ISA_BREV}, {ISA_UP2UR, ISA_P2R},    {ISA_UR2UP, ISA_R2P},
    {ISA_VOTEU, ISA_VOTE}, {ISA_S2UR, ISA_S2R},     {ISA_CS2R, ISA_S2R},
    {ISA_ULDC, ISA_LDC},   {ISA_BRXU, ISA_BRX},     {ISA_I2FP, ISA_I2F},
};

static const struct {
    uint8_t pipe, queue;
} classes[ISA_CLASS_COUNT] = {
    [ISA_CLASS_ALU] = {SM86EMU_PIPE_ALU},
    [ISA_CLASS_FMA] = {SM86EMU_PIPE_FMA},
    [ISA_CLASS_WIDE] = {SM86EMU_PIPE_FMA},
    [ISA_CLASS_HALF] = {SM86EMU_PIPE_HALF},
    [ISA_CLASS_CS2R] = {SM86EMU_PIPE_ALU},
    [ISA_CLASS_TENSOR] = {SM86EMU_PIPE_TENSOR},
    [ISA_CLASS_UNIFORM] = {SM86EMU_PIPE_UNIFORM},
    [ISA_CLASS_UNIFORM_MOVE] = {SM86EMU_PIPE_UNIFORM},
    [ISA_CLASS_CONTROL] = {SM86EMU_PIPE_CONTROL},
    [ISA_CLASS_XU] = {SM86EMU_PIPE_XU, QUEUE_XU},
    [ISA_CLASS_FP64] = {SM86EMU_PIPE_FP64, QUEUE_FP64},
    [ISA_CLASS_GLOBAL] = {SM86EMU_PIPE_GLOBAL, QUEUE_GLOBAL},
    [ISA_CLASS_SHARED] = {SM86EMU_PIPE_SHARED, QUEUE_SHARED},
};

static enum isa_opcode twin_of(enum isa_opcode opcode)
{
    for (size_t i = 0; i < COUNT_OF(twins); i++)
        if (twins[i][0] == opcode)
            return twins[i][1];
    return opcode;
}

static const struct unit *choose_unit(const struct unit_set *set,
                                      const struct isa_instruction *instruction)
{
    enum isa_opcode opcode = twin_of(instruction->opcode);
    for (const struct unit *const *family = set->families; *family; family++)
        for (const struct unit *unit = *family; unit->run; unit++)
            if (unit->opcode == opcode && (!unit->fits || unit->fits(instruction)))
                return unit;
    return NULL;
}

static void add_to_filter(struct register_filter *filter, const struct isa_access *access)
{
    enum {
        LAST = 255
    };
    static const int from_the_top[] = {
        [ISA_KIND_PREDICATE] = 0, [ISA_KIND_UNIFORM_PREDICATE] = 8, [ISA_KIND_UNIFORM] = 16};
    for (int index = access->first; index < access->first + access->count; index++) {
        int bit =
            access->kind == ISA_KIND_REGISTER ? index : LAST - from_the_top[access->kind] - index;
        filter->words[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

static uint8_t barrier_mask(uint8_t barrier)
{
    return barrier < ISA_SCOREBOARD_BARRIERS ? 1U << barrier : 0;
}

static enum queue queue_of(const struct isa_instruction *instruction)
{
    static const enum isa_opcode others[] = {ISA_S2R,   ISA_S2UR, ISA_R2UR, ISA_REDUX,
                                             ISA_MATCH, ISA_LDC,  ISA_BMOV, ISA_B2R};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (instruction->opcode == others[i])
            return QUEUE_OTHER;
    return classes[isa_class_of(instruction)].queue;
}

static void describe_dependences(struct op *op, const struct access_list *accesses)
{
    const struct isa_control *control = &op->instruction->control;
    op->pipe = classes[isa_class_of(op->instruction)].pipe;
    op->queue = queue_of(op->instruction);
    op->wait_mask = control->wait_mask;
    op->write_barrier_mask = barrier_mask(control->write_barrier);
    op->read_barrier_mask = barrier_mask(control->read_barrier);
    for (int i = 0; i < accesses->count; i++) {
        const struct isa_access *access = &accesses->items[i];
        if (access->kind == ISA_KIND_CONVERGENCE_BARRIER) /* the hardware keeps these in order */
            continue;
        add_to_filter(&op->touched, access);
        if (access->written)
            add_to_filter(&op->written, access);
        if (access_is_held(access))
            add_to_filter(&op->held, access);
        op->writes |= access->written;
    }
}

static struct predicate_source predicate_source(const struct isa_operand *operand)
{
    if (operand->kind == ISA_KIND_NONE)
        return (struct predicate_source){ISA_PT, 0};
    int first = operand->kind == ISA_KIND_UNIFORM_PREDICATE ? PREDICATE_UNIFORMS : 0;
    return (struct predicate_source){first + operand->index, operand->negate ? -1 : 0};
}

static uint8_t predicate_result(const struct isa_operand *operand)
{
    bool kept = operand->kind != ISA_KIND_NONE && operand->index != ISA_PT;
    return kept ? predicate_source(operand).index : PREDICATE_DISCARD;
}

static uint32_t row_of(enum isa_kind kind, int index, uint32_t otherwise)
{
    if (kind == ISA_KIND_REGISTER && index != ISA_RZ)
        return ROW_REGISTERS + index;
    if (kind == ISA_KIND_UNIFORM && index != ISA_URZ)
        return ROW_UNIFORMS + index;
    return kind == ISA_KIND_CONVERGENCE_BARRIER ? (uint32_t)(ROW_CONVERGENCE + index) : otherwise;
}

static bool place_constant(struct kernel *kernel, struct op *op, int source, struct constant wanted)
{
    size_t count = kernel->constant_count, at = count;
    for (size_t i = count > CONSTANTS_SEARCHED ? count - CONSTANTS_SEARCHED : 0; i < count; i++) {
        const struct constant *known = &kernel->constants[i];
        if (known->from_bank == wanted.from_bank && known->bank == wanted.bank &&
            known->words == wanted.words && known->value == wanted.value)
            at = i;
    }
    if (at == count) {
        if (!MEMORY_RESERVE(kernel->constants, kernel->constant_capacity, count + 1))
            return false;
        kernel->constants[kernel->constant_count++] = wanted;
    }
    op->is_constant[source] = true;
    op->sources[source] = 2 * at;
    return true;
}

static void place_address(struct op *op, int source)
{
    const struct isa_operand *operand = &op->instruction->operands[ISA_SLOT_A + source];
    struct displacement *displacement = &op->displacements[source];
    op->sources[source] = row_of(ISA_KIND_REGISTER, operand->index, ROW_ZEROS);
    *displacement = (struct displacement){
        .offset = (int32_t)operand->value,
        .uniform_row = operand->has_uniform ? row_of(ISA_KIND_UNIFORM, operand->uniform, ROW_ZEROS)
                                            : ROW_ZEROS,
        .uniform_is_pair = operand->uniform_count == 2,
        .base_is_pair = operand->kind == ISA_KIND_ADDRESS && operand->count == 2,
        .shift = operand->shift,
    };
}

static bool place_bank_constant(struct kernel *kernel, struct op *op, int source)
{
    const struct isa_operand *operand = &op->instruction->operands[ISA_SLOT_A + source];
    int words = operand->count == 2 ? 2 : 1;
    uint64_t size = kernel_bank(kernel, operand->bank).size;
    if (operand->has_uniform || operand->index != ISA_RZ)
        kernel_flag(kernel, op - kernel->ops, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                    "unknown use of an indexed constant");
    if (operand->value < 0 || (uint64_t)operand->value + words * WORD_BYTES > size)
        kernel_flag(kernel, op - kernel->ops, CUDA_ERROR_ILLEGAL_ADDRESS,
                    "the constant is out of bounds: bank %d has %u bytes", operand->bank,
                    (unsigned)size);
    return place_constant(kernel, op, source,
                          (struct constant){true, operand->bank, words, operand->value});
}

static void place_target(struct kernel *kernel, struct op *op, const struct isa_operand *operand)
{
    const struct isa_instruction *instruction = op->instruction;
    bool is_indirect = operand != &instruction->a && instruction->a.kind != ISA_KIND_NONE;
    if (is_indirect || instruction->modifiers.absolute)
        return;
    int64_t target = kernel_target(op - kernel->ops, operand);
    if (operand->value % ISA_INSTRUCTION_BYTES != 0 || target < 0 ||
        target > (int64_t)kernel->count)
        kernel_flag(kernel, op - kernel->ops, CUDA_ERROR_INVALID_PC,
                    "the target is not an instruction of this kernel");
    else
        op->target = &kernel->ops[target];
}

static bool place_source(struct kernel *kernel, struct op *op, int source, enum number_kind numbers)
{
    const struct isa_operand *operand = &op->instruction->operands[ISA_SLOT_A + source];
    op->sources[source] = row_of(operand->kind, operand->index, ROW_ZEROS);
    if (operand->kind == ISA_KIND_IMMEDIATE) {
        uint64_t bits = (uint32_t)operand->value;
        struct constant immediate = {.words = 2, .value = numbers == DOUBLES ? bits << 32 : bits};
        return place_constant(kernel, op, source, immediate);
    }
    if (operand->kind == ISA_KIND_CONSTANT && twin_of(op->instruction->opcode) != ISA_LDC)
        return place_bank_constant(kernel, op, source);
    if (operand->kind == ISA_KIND_CONSTANT || operand->kind == ISA_KIND_ADDRESS)
        place_address(op, source);
    if (operand->kind == ISA_KIND_TARGET)
        place_target(kernel, op, operand);
    return true;
}

static void describe_adjustment(struct op *op, int source, enum number_kind numbers)
{
    static const uint32_t signs[] = {[INTEGERS] = UINT32_MAX,
                                     [FLOATS] = FLOAT_SIGN,
                                     [DOUBLES] = FLOAT_SIGN,
                                     [HALVES] = HALF_SIGNS};
    const struct isa_operand *operand = &op->instruction->operands[ISA_SLOT_A + source];
    if (!operand->negate && !operand->absolute && operand->select == ISA_SELECT_WHOLE)
        return;
    op->adjusted |= 1U << source;
    op->adjustments[source] = (struct adjustment){
        .keep = operand->absolute && !op->modifiers.xor_sign ? ~signs[numbers] : UINT32_MAX,
        .flip = operand->negate ? signs[numbers] : 0,
        .low_flip = operand->negate && numbers == INTEGERS ? UINT32_MAX : 0,
        .select = operand->select,
        .rows = numbers == DOUBLES || operand->count == 2 ? 2 : 1,
    };
    op->negations += operand->negate && numbers == INTEGERS && !op->modifiers.extended;
}

static enum number_kind numbers_of(const struct unit *unit, const struct isa_modifiers *modifiers)
{
    if (unit->numbers != BY_TYPE)
        return unit->numbers;
    enum isa_type type = modifiers->source_type ? modifiers->source_type : modifiers->type;
    if (type == ISA_TYPE_F16 || type == ISA_TYPE_BF16)
        return HALVES;
    return type == ISA_TYPE_F64 ? DOUBLES : FLOATS;
}

static void note_needs(struct kernel *kernel, const struct op *op, const struct unit *unit)
{
    enum isa_mode mode = op->modifiers.mode;
    if (unit->traits & STORES_SHARED)
        while (op->bytes < 1U << kernel->cell_shift)
            kernel->cell_shift--;
    kernel->uses_stack |= op->is_local || op->is_generic;
    kernel->makes_calls |= unit->opcode == ISA_CALL;
    kernel->polls_shared |= unit->traits & STORES_SHARED &&
                            (mode == ISA_MODE_COMPARE_SWAP || mode == ISA_MODE_COMPARE_STORE ||
                             mode == ISA_MODE_ARRIVE || unit->opcode == ISA_ARRIVES);
    if (unit->traits & UPDATES_GLOBAL)
        kernel->block_order_matters |= op->writes || !type_is_integer(op->modifiers.type) ||
                                       mode == ISA_MODE_INC || mode == ISA_MODE_DEC ||
                                       mode >= ISA_MODE_EXCHANGE;
    /* A fence across the device means that blocks talk to each other. */
    kernel->block_order_matters |= unit->opcode == ISA_MEMBAR && op->modifiers.scope > ISA_SCOPE_SM;
}

static bool predecode(struct kernel *kernel, size_t index)
{
    const struct isa_instruction *instruction = &kernel->instructions[index];
    const struct unit *unit = choose_unit(kernel->units, instruction);
    if (!unit) {
        kernel_flag(kernel, index, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                    "unknown instruction: the emulator cannot run this form");
        return true;
    }
    struct op *op = &kernel->ops[index];
    *op = (struct op){
        .run = unit->run,
        .instruction = instruction,
        .modifiers = instruction->modifiers,
        .result = row_of(instruction->d.kind, instruction->d.index, ROW_DISCARD),
        .guard = predicate_source(&instruction->guard),
        .pp = predicate_source(&instruction->pp),
        .pq = predicate_source(&instruction->pq),
        .pr = predicate_source(&instruction->pr),
        .pu = predicate_result(&instruction->pu),
        .pv = predicate_result(&instruction->pv),
        .is_local = unit->traits & LOCAL,
        .is_generic = unit->traits & GENERIC,
        .bytes = type_bytes(instruction->modifiers.type),
        .descriptor_row = row_of(instruction->descriptor.kind, instruction->descriptor.index, 0),
        .checks_descriptor =
            instruction->descriptor.kind != ISA_KIND_NONE && !instruction->modifiers.own_policy,
    };
    if (op->result != ROW_DISCARD && instruction->d.kind != ISA_KIND_UNIFORM)
        op->merged_rows = instruction->d.count ? instruction->d.count : 1;
    describe_dependences(op, &kernel->accesses[index]);
    note_needs(kernel, op, unit);
    enum number_kind numbers = numbers_of(unit, &op->modifiers);
    for (int source = 0; source < SOURCES; source++) {
        if (!place_source(kernel, op, source, numbers))
            return false;
        describe_adjustment(op, source, numbers);
    }
    return true;
}

static HANDLER(run_off_the_end)
{
    warp_fail(warp, CUDA_ERROR_INVALID_PC, "the warp ran past the last instruction");
}

static void *allocate_zeroed_aligned(size_t count, size_t element_bytes)
{
    void *block = memory_allocate_aligned(count * element_bytes);
    return block ? memset(block, 0, count * element_bytes) : NULL;
}

bool kernel_predecode(struct kernel *kernel)
{
    kernel->ops = allocate_zeroed_aligned(kernel->count + 1, sizeof *kernel->ops);
    if (!kernel->ops)
        return false;
    kernel->cell_shift = WIDEST_CELL_SHIFT;
    for (size_t i = 0; i < kernel->count; i++)
        if (!predecode(kernel, i))
            return false;
    kernel->ops[kernel->count] = (struct op){.run = run_off_the_end, .guard = {ISA_PT, 0}};
    kernel->constant_rows = allocate_zeroed_aligned(2 * kernel->constant_count, sizeof(union row));
    return kernel->constant_rows != NULL;
}
