/* The rates follow from the lanes of each pipe. The latencies are Huerta et al.'s (2025) and
 * Accel-Sim's. Fixed latencies are not here, since the code's stall counts stand for them. */
#include "emu/model/timing.h"

#include "emu/units/unit.h"

enum {
    TENSOR_LATENCY = 24,
    LOOKUP_LATENCY = 27, /* of a special register, or of a constant by index */
    FENCE_LATENCY = 500
};

static const struct {
    uint8_t pipe;
    uint16_t interval, queued, latency;
} classes[ISA_CLASS_COUNT] = {
    [ISA_CLASS_ALU] = {PIPE_ALU, 2},
    [ISA_CLASS_FMA] = {PIPE_FMA_HEAVY, 2},
    [ISA_CLASS_WIDE] = {PIPE_FMA_HEAVY, 4},
    [ISA_CLASS_HALF] = {PIPE_FMA_HEAVY, 2},
    [ISA_CLASS_CS2R] = {PIPE_ALU, 4},
    [ISA_CLASS_TENSOR] = {PIPE_TENSOR, 0, 0, TENSOR_LATENCY},
    [ISA_CLASS_UNIFORM] = {PIPE_UNIFORM, 2},
    [ISA_CLASS_UNIFORM_MOVE] = {PIPE_UNIFORM, 1},
    [ISA_CLASS_CONTROL] = {PIPE_NONE},
    [ISA_CLASS_XU] = {PIPE_XU, 8, 16, 21},
    [ISA_CLASS_FP64] = {PIPE_FP64, 64, 64, 80},
    [ISA_CLASS_GLOBAL] = {PIPE_MEMORY},
    [ISA_CLASS_SHARED] = {PIPE_MEMORY},
};

static int tensor_interval(const struct isa_instruction *instruction, const struct card *card)
{
    static const int products[] = {
        [ISA_SHAPE_16X8X4] = 16 * 8 * 4,   [ISA_SHAPE_16X8X8] = 16 * 8 * 8,
        [ISA_SHAPE_16X8X16] = 16 * 8 * 16, [ISA_SHAPE_16X8X32] = 16 * 8 * 32,
        [ISA_SHAPE_16X8X64] = 16 * 8 * 64, [ISA_SHAPE_8X8X16] = 8 * 8 * 16,
        [ISA_SHAPE_8X8X32] = 8 * 8 * 32,
    };
    const struct isa_modifiers *modifiers = &instruction->modifiers;
    bool is_halved = card->halves_f32_sums && modifiers->type == ISA_TYPE_F32;
    int rate = TENSOR_RATE * 16 / type_bits(modifiers->source_type) / (is_halved ? 2 : 1);
    return products[modifiers->shape] / rate;
}

static void choose_pipe(struct timing *timing, const struct op *op, const struct card *card)
{
    enum isa_opcode opcode = op->instruction->opcode;
    enum isa_class class = isa_class_of(op->instruction);
    timing->pipe = classes[class].pipe;
    timing->interval = classes[class].interval;
    timing->queued = classes[class].queued;
    timing->latency = classes[class].latency;
    if (class == ISA_CLASS_TENSOR)
        timing->interval = tensor_interval(op->instruction, card);
    if (op->queue == QUEUE_OTHER || opcode == ISA_MEMBAR || opcode == ISA_LDGDEPBAR) {
        bool leaves_sm = opcode == ISA_MEMBAR && op->modifiers.scope > ISA_SCOPE_SM;
        timing->pipe = PIPE_NONE;
        timing->interval = timing->queued = 0;
        timing->latency = leaves_sm ? FENCE_LATENCY : opcode == ISA_LDGDEPBAR ? 0 : LOOKUP_LATENCY;
    }
    timing->other_pipe = timing->pipe;
    if (opcode == ISA_FADD || opcode == ISA_FMUL || opcode == ISA_FFMA)
        timing->pipe = PIPE_FMA_LIGHT;
}

/* An instruction of variable latency reads its sources later, when the banks are free. */
static void describe_sources(struct timing *timing, const struct isa_instruction *instruction)
{
    if (isa_has_variable_latency(isa_class_of(instruction)))
        return;
    for (int i = 0; i < SOURCES; i++) {
        const struct isa_operand *operand = &instruction->operands[ISA_SLOT_A + i];
        if (operand->kind != ISA_KIND_REGISTER || operand->index == ISA_RZ)
            continue;
        unsigned reuse = instruction->control.reuse;
        timing->sources[i] =
            (struct timing_source){operand->index, operand->count ? operand->count : 1,
                                   reuse && reuse & isa_reuse_bit(instruction, ISA_SLOT_A + i)};
    }
}

struct timing timing_of(const struct op *op, const struct card *card)
{
    const struct isa_instruction *instruction = op->instruction;
    const struct isa_control *control = &instruction->control;
    struct timing timing = {
        .effects = effects_of(op),
        .stall = control->stall ? control->stall : 1,
        .yields = control->yield,
        .commits = instruction->opcode == ISA_LDGDEPBAR,
        .is_copy = instruction->opcode == ISA_LDGSTS,
        .skips_l1 = op->modifiers.bypass || op->modifiers.scope > ISA_SCOPE_SM ||
                    op->modifiers.eviction == ISA_EVICT_NO_ALLOCATE,
        .wait_mask = control->wait_mask,
        .write_barrier = control->write_barrier,
        .read_barrier = control->read_barrier,
        .counted_barrier = ISA_NO_BARRIER,
        .result_rows = op->merged_rows,
    };
    if (instruction->opcode == ISA_DEPBAR) {
        timing.wait_mask |= instruction->c.value;
        timing.counted_barrier = instruction->a.value;
        timing.most_pending = instruction->b.value;
    }
    choose_pipe(&timing, op, card);
    describe_sources(&timing, instruction);
    return timing;
}
