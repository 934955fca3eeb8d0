#include "emu/machine/latency.h"

/* The columns of the table. */
enum reader {
    BY_ALU,
    BY_FMA,
    BY_WIDE,
    BY_HALF,
    BY_TENSOR,
    BY_XU,
    BY_MEMORY,
    BY_FP64,
    BY_UNIFORM,
    BY_UNIFORM_MOVE,
    READERS
};

static const uint8_t reader_of[ISA_CLASS_COUNT] = {
    [ISA_CLASS_ALU] = BY_ALU,         [ISA_CLASS_FMA] = BY_FMA,
    [ISA_CLASS_WIDE] = BY_WIDE,       [ISA_CLASS_HALF] = BY_HALF,
    [ISA_CLASS_CS2R] = BY_ALU,        [ISA_CLASS_TENSOR] = BY_TENSOR,
    [ISA_CLASS_UNIFORM] = BY_UNIFORM, [ISA_CLASS_UNIFORM_MOVE] = BY_UNIFORM_MOVE,
    [ISA_CLASS_CONTROL] = BY_XU,      [ISA_CLASS_XU] = BY_XU,
    [ISA_CLASS_FP64] = BY_FP64,       [ISA_CLASS_GLOBAL] = BY_MEMORY,
    [ISA_CLASS_SHARED] = BY_MEMORY,
};

/* clang-format off */
/* From the write of a register to a read of it. */
static const uint8_t result_to_read[ISA_CLASS_COUNT][READERS] = {
    /*                          ALU FMA WIDE HALF TENSOR XU MEM FP64 UNIFORM UMOV */
    [ISA_CLASS_ALU]          = { 4,  5,  5,   5,   7,    4,  5,  6},
    [ISA_CLASS_FMA]          = { 5,  4,  4,   5,   7,    4,  5,  6},
    [ISA_CLASS_WIDE]         = { 5,  4,  6,   5,   7,    4,  5,  6},
    [ISA_CLASS_HALF]         = { 5,  5,  5,   4,   7,    4,  5,  6},
    [ISA_CLASS_CS2R]         = { 6,  6,  6,   6,   7,    4,  5,  6},
    [ISA_CLASS_TENSOR]       = {24, 24, 24,  24,  24,   22, 23, 22},
    [ISA_CLASS_UNIFORM]      = { 6,  6,  6,   6,   6,    9,  9,  6,   4,      7},
    [ISA_CLASS_UNIFORM_MOVE] = { 2,  2,  2,   2,   2,    2,  2,  2,   2,      2},
};
/* clang-format on */

enum {
    SHORT_TENSOR_SAVING = 8, /* of the shapes that take half the time */
    SMALL_TENSOR_SAVING = 11,
    TENSOR_TO_ITSELF = 22, /* round a loop, ptxas leaves this much for an MMA's own sum */
    PREDICATE_TO_GUARD = 13,
    UNIFORM_PREDICATE_TO_GUARD = 11,
    UNIFORM_PREDICATE_TO_BRANCH = 9,
    VOTE_TO_UNIFORM_GUARD = 5,
    UNIFORM_TO_CONSTANT_ADDRESS = 12,
    /* From a read to an overwrite. */
    TENSOR_READ_TO_FIXED = 7,
    FIXED_READ_TO_VARIABLE = 2,
    UNIFORM_READ_TO_MOVE = 3,
    /* From a write to an overwrite. */
    WRITE_TO_TENSOR = 2,
    WRITE_TO_VARIABLE = 6,
    PREDICATE_WRITE_TO_VARIABLE = 12,
    UNIFORM_WRITE_TO_VARIABLE = 11,
    UNIFORM_WRITE_TO_MOVE = 7,
    FASTEST_WRITE = 5
};

/* VOTEU's result comes as soon as a move's, and one word of CS2R's as soon as the ALU's. */
static enum isa_class class_of(const struct isa_instruction *instruction)
{
    if (instruction->opcode == ISA_CS2R && instruction->modifiers.type == ISA_TYPE_U32)
        return ISA_CLASS_ALU;
    return instruction->opcode == ISA_VOTEU ? ISA_CLASS_UNIFORM_MOVE : isa_class_of(instruction);
}

static int tensor_saving(const struct isa_instruction *instruction)
{
    const struct isa_modifiers *modifiers = &instruction->modifiers;
    enum isa_shape longest =
        modifiers->source_type == ISA_TYPE_TF32 ? ISA_SHAPE_16X8X8 : ISA_SHAPE_16X8X16;
    if (modifiers->shape == ISA_SHAPE_8X8X16 || modifiers->shape == ISA_SHAPE_8X8X32)
        return SMALL_TENSOR_SAVING;
    bool is_short = instruction->opcode == ISA_IMMA ||
                    (instruction->opcode == ISA_HMMA && modifiers->shape != longest);
    return is_short ? SHORT_TENSOR_SAVING : 0;
}

/* Doubles need barriers, but their pipe is long enough to need no stall before an overwrite. */
static bool writes_early(enum isa_class writer)
{
    return isa_has_variable_latency(writer) && writer != ISA_CLASS_FP64;
}

static int write_to_read(struct register_use write, struct register_use read)
{
    enum isa_class writer = class_of(write.instruction), class = class_of(read.instruction);
    enum isa_opcode opcode = read.instruction->opcode;
    bool is_guard = read.access->slot == ISA_SLOT_GUARD;
    if (write.access->kind == ISA_KIND_PREDICATE &&
        (is_guard || class >= ISA_CLASS_CONTROL || opcode == ISA_VOTE || opcode == ISA_VOTEU))
        return PREDICATE_TO_GUARD;
    if (write.access->kind == ISA_KIND_UNIFORM_PREDICATE && write.instruction->opcode == ISA_VOTEU)
        return is_guard ? VOTE_TO_UNIFORM_GUARD : 1;
    if (write.access->kind == ISA_KIND_UNIFORM_PREDICATE && is_guard)
        return UNIFORM_PREDICATE_TO_GUARD;
    if (write.access->kind == ISA_KIND_UNIFORM_PREDICATE && class == ISA_CLASS_CONTROL)
        return UNIFORM_PREDICATE_TO_BRANCH;
    if (writer == ISA_CLASS_UNIFORM && opcode == ISA_ULDC)
        return UNIFORM_TO_CONSTANT_ADDRESS;
    if (writer == ISA_CLASS_TENSOR && write.instruction == read.instruction)
        return TENSOR_TO_ITSELF - tensor_saving(write.instruction);
    return result_to_read[writer][reader_of[class]] - tensor_saving(write.instruction);
}

static int read_to_write(enum isa_class reader, enum isa_class writer, struct register_use read)
{
    if (read.access->kind == ISA_KIND_UNIFORM)
        return reader == ISA_CLASS_UNIFORM && writer == ISA_CLASS_UNIFORM_MOVE
                   ? UNIFORM_READ_TO_MOVE
                   : 1;
    if (read.access->kind != ISA_KIND_REGISTER)
        return 1;
    if (reader == ISA_CLASS_TENSOR)
        return writer < ISA_CLASS_TENSOR && !tensor_saving(read.instruction) ? TENSOR_READ_TO_FIXED
                                                                             : 1;
    return writer == ISA_CLASS_TENSOR || writes_early(writer) ? FIXED_READ_TO_VARIABLE : 1;
}

static int write_to_write(enum isa_class first, enum isa_class second, struct register_use write)
{
    if (first == ISA_CLASS_TENSOR)
        return second == ISA_CLASS_TENSOR ? 1
                                          : result_to_read[first][BY_ALU] - FASTEST_WRITE -
                                                tensor_saving(write.instruction);
    if (first == ISA_CLASS_UNIFORM && second == ISA_CLASS_UNIFORM_MOVE)
        return UNIFORM_WRITE_TO_MOVE;
    if (second == ISA_CLASS_TENSOR)
        return WRITE_TO_TENSOR;
    if (!writes_early(second) || first == ISA_CLASS_UNIFORM_MOVE)
        return 1;
    if (first == ISA_CLASS_UNIFORM)
        return UNIFORM_WRITE_TO_VARIABLE;
    return write.access->kind == ISA_KIND_PREDICATE ? PREDICATE_WRITE_TO_VARIABLE
                                                    : WRITE_TO_VARIABLE;
}

int latency_between(struct register_use first, struct register_use second)
{
    enum isa_class before = class_of(first.instruction);
    enum isa_class after = class_of(second.instruction);
    if (isa_has_variable_latency(before) || before == ISA_CLASS_CONTROL)
        return 1;
    if (!first.access->written)
        return read_to_write(before, after, first);
    return second.access->written ? write_to_write(before, after, first)
                                  : write_to_read(first, second);
}

int latency_reach(const struct isa_instruction *instruction)
{
    enum isa_class class = isa_class_of(instruction);
    if (class == ISA_CLASS_TENSOR)
        return result_to_read[class][BY_ALU];
    return isa_has_variable_latency(class) ? BARRIER_SET_TO_WAIT : PREDICATE_TO_GUARD;
}
