/* The published figures, kept apart from the tables of both the back end and the emulator. */
#include "isa/published.h"

enum {
    UNKNOWN = SM86_LONGEST_DISTANCE + 1
};

/* clang-format off */
#define ROW(writer, alu, fma, wide, half, tensor, xu, memory, control) \
    [ISA_CLASS_##writer] = { \
        [ISA_CLASS_ALU] = (alu), [ISA_CLASS_FMA] = (fma), [ISA_CLASS_WIDE] = (wide), \
        [ISA_CLASS_HALF] = (half), [ISA_CLASS_TENSOR] = (tensor), [ISA_CLASS_XU] = (xu), \
        [ISA_CLASS_GLOBAL] = (memory), [ISA_CLASS_SHARED] = (memory), \
        [ISA_CLASS_CONTROL] = (control)}

const struct distances published = {{
    [SM86_REGISTER] = {
        /* to:            ALU FMA wide half tensor XU memory control */
        ROW(ALU,          4,  5,  5,   5,   7,     4,  5,    0),
        ROW(FMA,          5,  4,  4,   5,   7,     4,  5,    0),
        ROW(WIDE,         5,  4,  6,   5,   7,     4,  5,    0),
        ROW(HALF,         5,  5,  5,   4,   7,     4,  5,    0),
        ROW(CS2R,         6,  6,  6,   6,   7,     4,  5,    0),
        ROW(TENSOR,       24, 24, 24,  24,  24,    22, 23,   0),
        ROW(UNIFORM_MOVE, 2,  2,  0,   0,   0,     0,  2,    0),
    },
    [SM86_PREDICATE] = {
        ROW(ALU,          4,  5,  5,   0,   0,     0,  0,    0),
    },
    [SM86_STEERING_PREDICATE] = {
        ROW(ALU,          13, 13, 13,  13,  0,     13, 13,   13),
    },
}};
/* clang-format on */

enum sm86_storage storage_of(const struct isa_instruction *reader, const struct isa_access *access)
{
    enum isa_class class = isa_class_of(reader);
    if (access->kind != ISA_KIND_PREDICATE)
        return SM86_REGISTER;
    bool steers = access->slot == ISA_SLOT_GUARD || reader->opcode == ISA_VOTE ||
                  class == ISA_CLASS_CONTROL || isa_has_variable_latency(class);
    return steers ? SM86_STEERING_PREDICATE : SM86_PREDICATE;
}

static int from_uniform_arithmetic(const struct isa_instruction *reader,
                                   const struct isa_access *access)
{
    enum isa_class class = isa_class_of(reader);
    if (access->kind == ISA_KIND_UNIFORM_PREDICATE && access->slot == ISA_SLOT_GUARD)
        return 11;
    if (class == ISA_CLASS_UNIFORM_MOVE)
        return reader->opcode == ISA_ULDC ? 12 : 7;
    if (class == ISA_CLASS_UNIFORM)
        return 4;
    return class >= ISA_CLASS_CONTROL ? 9 : 6;
}

static int read_after_write(enum isa_class writer, const struct isa_instruction *reader,
                            const struct isa_access *access)
{
    if (writer == ISA_CLASS_UNIFORM_MOVE)
        return 2;
    if (writer == ISA_CLASS_UNIFORM)
        return from_uniform_arithmetic(reader, access);
    int distance = published.least[storage_of(reader, access)][writer][isa_class_of(reader)];
    return distance ? distance : UNKNOWN;
}

static int write_after_read(enum isa_class reader, enum isa_class writer)
{
    bool writes_early = writer == ISA_CLASS_TENSOR || isa_has_variable_latency(writer);
    if (reader == ISA_CLASS_TENSOR)
        return writes_early ? 2 : 7;
    if (reader == ISA_CLASS_UNIFORM && writer == ISA_CLASS_UNIFORM_MOVE)
        return 3;
    return writes_early ? 2 : 1;
}

static bool writes_pairs(enum isa_class class)
{
    return class == ISA_CLASS_WIDE || class == ISA_CLASS_CS2R;
}

static int write_after_write(enum isa_class first, enum isa_class second, bool is_predicate)
{
    if (first == ISA_CLASS_TENSOR)
        return 23;
    if (first == ISA_CLASS_UNIFORM && second != ISA_CLASS_UNIFORM)
        return second == ISA_CLASS_UNIFORM_MOVE ? 7 : 11;
    if (isa_has_variable_latency(second))
        return is_predicate ? 12 : 6;
    if (second == ISA_CLASS_TENSOR)
        return 2;
    return writes_pairs(first) || writes_pairs(second) ? 4 : 1;
}

int published_distance(const struct isa_instruction *first, const struct isa_access *before,
                       const struct isa_instruction *second, const struct isa_access *after)
{
    if (!before->written)
        return write_after_read(isa_class_of(first), isa_class_of(second));
    if (!after->written)
        return read_after_write(isa_class_of(first), second, after);
    return write_after_write(isa_class_of(first), isa_class_of(second),
                             after->kind == ISA_KIND_PREDICATE);
}
