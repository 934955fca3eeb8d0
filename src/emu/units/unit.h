/* The handlers, in a table for each family of instructions.
 *
 * A file named *_simd.c is built once for any processor and once for AVX2. Its loops over 32 lanes
 * are written for the compiler to vectorise, and both builds give the same bits. */
#ifndef EMU_UNITS_UNIT_H
#define EMU_UNITS_UNIT_H

#include "emu/machine/warp.h"

#ifdef SIMD_AVX2
#define VARIANT(name) name##_avx2
#else
#define VARIANT(name) name##_portable
#endif

#define UNUSED __attribute__((unused))
#define HANDLER(name)                                                                              \
    void name(UNUSED struct warp *warp, UNUSED const struct op *op, UNUSED union row *d,           \
              UNUSED const union row *a, UNUSED const union row *b, UNUSED const union row *c)

#define FLOAT_SIGN 0x80000000U
#define HALF_SIGNS 0x80008000U

/* What a source's `negate` and `absolute` mean. */
enum number_kind {
    INTEGERS,
    FLOATS,
    DOUBLES,
    HALVES,
    BY_TYPE /* the source type if there is one, else the type */
};

enum unit_trait {
    STORES_SHARED = 1,
    UPDATES_GLOBAL = 2,
    LOCAL = 4, /* these two say what its address is */
    GENERIC = 8
};

/* The first row that has the opcode and fits the instruction is chosen. A null `run` ends a table.
 */
struct unit {
    enum isa_opcode opcode;
    handler *run;
    enum number_kind numbers;
    bool (*fits)(const struct isa_instruction *instruction); /* NULL fits all */
    unsigned traits;
};

struct unit_set {
    /* Runs a warp until it waits or exits, or for `most` instructions. Returns how many ran. */
    uint32_t (*issue)(struct warp *warp, uint32_t most);
    /* Only the work of one instruction, whose lanes are set and are not none. */
    void (*execute)(struct warp *warp, const struct op *op);
    const struct unit *const *families;
};

extern const struct unit_set units_portable, units_avx2;
const struct unit_set *units_for_this_host(bool portable);

extern const struct unit VARIANT(integer_units)[], VARIANT(float_units)[], VARIANT(half_units)[],
    VARIANT(conversion_units)[], VARIANT(tensor_units)[], VARIANT(warp_units)[],
    VARIANT(memory_units)[];
extern const struct unit bit_units[], double_units[], matrix_units[], atomic_units[],
    control_units[];

static inline int type_bits(enum isa_type type)
{
    static const uint8_t bits[ISA_TYPE_COUNT] = {
        [ISA_TYPE_DEFAULT] = 32, [ISA_TYPE_U8] = 8,     [ISA_TYPE_S8] = 8,   [ISA_TYPE_U16] = 16,
        [ISA_TYPE_S16] = 16,     [ISA_TYPE_U32] = 32,   [ISA_TYPE_S32] = 32, [ISA_TYPE_U64] = 64,
        [ISA_TYPE_S64] = 64,     [ISA_TYPE_B128] = 128, [ISA_TYPE_F16] = 16, [ISA_TYPE_BF16] = 16,
        [ISA_TYPE_TF32] = 32,    [ISA_TYPE_F32] = 32,   [ISA_TYPE_F64] = 64, [ISA_TYPE_F16X2] = 32,
        [ISA_TYPE_U4] = 4,       [ISA_TYPE_S4] = 4,
    };
    return bits[type];
}

static inline int type_bytes(enum isa_type type)
{
    return type_bits(type) / 8;
}

static inline bool type_is_signed(enum isa_type type)
{
    return type == ISA_TYPE_S4 || type == ISA_TYPE_S8 || type == ISA_TYPE_S16 ||
           type == ISA_TYPE_S32 || type == ISA_TYPE_S64;
}

static inline bool type_is_integer(enum isa_type type)
{
    return type < ISA_TYPE_F16 || type > ISA_TYPE_F16X2;
}

/* The value of an integer of this type, from the low bits. An unsigned 64-bit one wraps. */
static inline int64_t integer_of_type(uint64_t bits, enum isa_type type)
{
    int spare = 64 - type_bits(type);
    return type_is_signed(type) ? (int64_t)(bits << spare) >> spare
                                : (int64_t)(bits << spare >> spare);
}

#endif
