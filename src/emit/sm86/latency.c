/* The tables behind latency.h. */
#include "emit/sm86/latency.h"

#define READERS(alu, fma, wide, half, tensor, xu, memory)                                          \
    {                                                                                              \
        [ISA_CLASS_ALU] = (alu), [ISA_CLASS_FMA] = (fma), [ISA_CLASS_WIDE] = (wide),               \
        [ISA_CLASS_HALF] = (half), [ISA_CLASS_TENSOR] = (tensor), [ISA_CLASS_XU] = (xu),           \
        [ISA_CLASS_GLOBAL] = (memory), [ISA_CLASS_SHARED] = (memory)                               \
    }

/* clang-format off */
static const uint8_t register_distances[ISA_CLASS_COUNT][ISA_CLASS_COUNT] = {
    /* writer                         ALU FMA WIDE HALF TENSOR XU  memory */
    [ISA_CLASS_ALU]          = READERS(4,  5,  5,   5,   7,     4,  5),
    [ISA_CLASS_FMA]          = READERS(5,  4,  4,   5,   7,     4,  5),
    [ISA_CLASS_WIDE]         = READERS(5,  4,  6,   6,   7,     4,  5),
    [ISA_CLASS_HALF]         = READERS(5,  5,  5,   5,   7,     4,  5),
    [ISA_CLASS_CS2R]         = READERS(6,  6,  6,   6,   7,     4,  5),
    [ISA_CLASS_TENSOR]       = READERS(24, 24, 24,  24,  24,    22, 23),
    [ISA_CLASS_UNIFORM_MOVE] = READERS(2,  2,  2,   2,   2,     2,  2),
};
/* clang-format on */

enum {
    PREDICATE_TO_ALU = 4,
    PREDICATE_TO_OTHER_ARITHMETIC = 5,
    PREDICATE_TO_STEERING = 13,

    OVERWRITE_OF_TENSOR = 23,
    OVERWRITE_BY_TENSOR = 2,
    OVERWRITE_BY_VARIABLE = 6,
    OVERWRITE_OF_PREDICATE_BY_VARIABLE = 12,
    OVERWRITE_WITH_A_PAIR = 4,

    TENSOR_READS_UNTIL = 7,
    FIXED_READS_UNTIL = 2
};

int sm86_read_after_write(enum isa_class writer, enum isa_class reader, enum sm86_storage storage)
{
    if (isa_has_variable_latency(writer))
        return 0;
    if (storage == SM86_STEERING_PREDICATE)
        return PREDICATE_TO_STEERING;
    if (storage == SM86_PREDICATE)
        return writer == ISA_CLASS_ALU && reader == ISA_CLASS_ALU ? PREDICATE_TO_ALU
                                                                  : PREDICATE_TO_OTHER_ARITHMETIC;
    return register_distances[writer][reader];
}

static bool writes_a_pair(enum isa_class class)
{
    return class == ISA_CLASS_WIDE || class == ISA_CLASS_CS2R;
}

int sm86_write_after_write(enum isa_class first, enum isa_class second, enum sm86_storage storage)
{
    if (isa_has_variable_latency(first))
        return 0;
    if (first == ISA_CLASS_TENSOR)
        return OVERWRITE_OF_TENSOR;
    if (isa_has_variable_latency(second))
        return storage == SM86_REGISTER ? OVERWRITE_BY_VARIABLE
                                        : OVERWRITE_OF_PREDICATE_BY_VARIABLE;
    if (writes_a_pair(first) || writes_a_pair(second))
        return OVERWRITE_WITH_A_PAIR;
    return second == ISA_CLASS_TENSOR ? OVERWRITE_BY_TENSOR : 1;
}

int sm86_write_after_read(enum isa_class reader, enum isa_class writer)
{
    if (isa_has_variable_latency(reader))
        return 0;
    if (isa_has_variable_latency(writer) || writer == ISA_CLASS_TENSOR)
        return FIXED_READS_UNTIL;
    return reader == ISA_CLASS_TENSOR ? TENSOR_READS_UNTIL : 1;
}

int sm86_longest_distance_from(enum isa_class first, bool writes_predicate)
{
    if (isa_has_variable_latency(first))
        return SM86_SCOREBOARD_DISTANCE;
    if (first == ISA_CLASS_TENSOR)
        return SM86_LONGEST_DISTANCE;
    return writes_predicate ? PREDICATE_TO_STEERING
                            : register_distances[ISA_CLASS_ALU][ISA_CLASS_TENSOR];
}

int sm86_least_stall(enum isa_opcode opcode)
{
    static const uint8_t stalls[ISA_OPCODE_COUNT] = {
        [ISA_BRA] = 5, [ISA_EXIT] = 5,   [ISA_BSYNC] = 5,  [ISA_WARPSYNC] = 5, [ISA_DEPBAR] = 4,
        [ISA_BAR] = 6, [ISA_MEMBAR] = 6, [ISA_ERRBAR] = 5, [ISA_CCTL] = 5};
    return stalls[opcode] ? stalls[opcode] : 1;
}

struct sm86_cost sm86_cost_of(enum isa_opcode opcode, enum isa_class class)
{
    /* The tensor pipe is that of the fastest cards, where order matters most. */
    static const struct sm86_cost by_class[ISA_CLASS_COUNT] = {
        [ISA_CLASS_ALU] = {0, 0, ISA_CLASS_ALU, 2},
        [ISA_CLASS_FMA] = {0, 0, ISA_CLASS_FMA, 1},
        [ISA_CLASS_WIDE] = {0, 0, ISA_CLASS_WIDE, 4},
        [ISA_CLASS_HALF] = {0, 0, ISA_CLASS_HALF, 2},
        [ISA_CLASS_CS2R] = {0, 0, ISA_CLASS_ALU, 2},
        [ISA_CLASS_TENSOR] = {0, 0, ISA_CLASS_TENSOR, 16},
        [ISA_CLASS_UNIFORM_MOVE] = {0, 0, ISA_CLASS_UNIFORM, 1},
        [ISA_CLASS_CONTROL] = {0, 0, ISA_CLASS_CONTROL, 1},
        [ISA_CLASS_XU] = {22, 10, ISA_CLASS_XU, 8},
        [ISA_CLASS_GLOBAL] = {400, 20, ISA_CLASS_SHARED, 4},
        [ISA_CLASS_SHARED] = {30, 14, ISA_CLASS_SHARED, 4}};
    struct sm86_cost cost = by_class[class];
    if (opcode == ISA_IMAD)
        cost.pipe = ISA_CLASS_WIDE;
    if (opcode == ISA_IMAD || opcode == ISA_S2R)
        cost.busy = 2;
    /* These come in runs from every warp, and so wait in a queue. */
    if (opcode == ISA_LDSM)
        cost = (struct sm86_cost){40, 32, cost.pipe, cost.busy};
    if (opcode == ISA_LDGSTS)
        cost.release = 40;
    return cost;
}
