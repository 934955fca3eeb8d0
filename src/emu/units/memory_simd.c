/* Loads and stores. The common ones are written once, and specialised for each width. */
#include "emu/units/parcel.h"
#include "emu/units/stamps.h"
#include "emu/units/traffic.h"

enum {
    MATRIX_ROWS = 8
};

static bool is_signed(const struct op *op)
{
    return type_is_signed(op->modifiers.type);
}

static void note_read(struct warp *warp, const struct span *span, uint32_t bytes)
{
    if (span->space == SPACE_GLOBAL)
        count_global(warp, span, bytes, false);
    if (span->space == SPACE_SHARED)
        stamp_reads(warp, span, count_shared(warp, span, bytes));
}

/* Returns whether some lanes share an address in shared memory. */
static bool note_write(struct warp *warp, const struct span *span, uint32_t bytes,
                       const uint8_t *data, uint32_t stamp)
{
    if (span->space == SPACE_GLOBAL)
        count_global(warp, span, bytes, true);
    if (span->space != SPACE_SHARED)
        return false;
    const struct pattern *pattern = count_shared(warp, span, bytes);
    stamp_writes(warp, span, pattern, data, stamp);
    return (int)pattern->distinct < count_lanes(span->lanes);
}

/* Which of two lanes that store to one place wins is not defined. */
static void check_collisions(struct warp *warp, const struct span *span, const union parcel *parcel,
                             uint32_t bytes)
{
    FOR_EACH_BIT(l, span->lanes)
        if (memcmp(span->base + span->offsets.u[l], &parcel->bytes[l * bytes], bytes) != 0)
            warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                      "shared-memory race: lane %u and another write different values at offset %u",
                      l, span->offsets.u[l]);
}

static void resolve_long(struct warp *warp, struct span *span, const struct addresses *addresses,
                         uint32_t lanes, uint32_t bytes)
{
    if (addresses->is_generic)
        resolve_generic(warp, span, addresses, lanes, bytes);
    else
        resolve_global(warp, span, addresses, lanes, bytes);
}

static void resolve_short(struct warp *warp, const struct op *op, struct span *span,
                          const union row *a, uint32_t lanes, uint32_t bytes)
{
    short_addresses(warp, op, a, &span->offsets);
    span->lanes = lanes;
    resolve_window(warp, span, op->is_local ? SPACE_LOCAL : SPACE_SHARED, bytes);
}

/* For lanes that lie in several allocations or spaces. */
static void read_scattered(struct warp *warp, union parcel *parcel,
                           const struct addresses *addresses, uint32_t lanes, uint32_t bytes)
{
    for (struct span span; lanes; lanes &= ~span.lanes) {
        resolve_long(warp, &span, addresses, lanes, bytes);
        note_read(warp, &span, bytes);
        FOR_EACH_BIT(l, span.lanes)
            copy_flipped(&parcel->bytes[l * bytes], span.base + span.offsets.u[l], bytes,
                         span.flip);
    }
}

TEMPLATE void load_long(struct warp *warp, const struct op *op, union row *d, const union row *a,
                        const union row *b UNUSED, uint32_t bytes)
{
    struct addresses addresses = long_addresses(warp, op, 0, a);
    struct span span;
    resolve_long(warp, &span, &addresses, warp->lanes, bytes);
    if (__builtin_expect(span.lanes == warp->lanes, true)) {
        note_read(warp, &span, bytes);
        load_rows(d, &span, bytes, is_signed(op));
        return;
    }
    union parcel parcel = {0};
    read_scattered(warp, &parcel, &addresses, warp->lanes, bytes);
    parcel_unpack(d, &parcel, bytes, is_signed(op));
}

TEMPLATE void load_short(struct warp *warp, const struct op *op, union row *d, const union row *a,
                         const union row *b UNUSED, uint32_t bytes)
{
    struct span span;
    resolve_short(warp, op, &span, a, warp->lanes, bytes);
    note_read(warp, &span, bytes);
    load_rows(d, &span, bytes, is_signed(op));
}

TEMPLATE void write_span(struct warp *warp, const struct span *span, const union parcel *parcel,
                         uint32_t bytes, bool is_async)
{
    bool collides = note_write(warp, span, bytes, is_async ? NULL : parcel->bytes,
                               is_async ? STAMP_IN_FLIGHT | warp->index : warp->stamp);
    parcel_deliver(span, parcel, bytes);
    if (collides)
        check_collisions(warp, span, parcel, bytes);
}

TEMPLATE void store_long(struct warp *warp, const struct op *op, union row *d UNUSED,
                         const union row *a, const union row *b, uint32_t bytes)
{
    struct addresses addresses = long_addresses(warp, op, 0, a);
    union parcel parcel;
    parcel_pack(&parcel, b, bytes);
    struct span span;
    for (uint32_t left = warp->lanes; left; left &= ~span.lanes) {
        resolve_long(warp, &span, &addresses, left, bytes);
        write_span(warp, &span, &parcel, bytes, false);
    }
}

TEMPLATE void store_short(struct warp *warp, const struct op *op, union row *d UNUSED,
                          const union row *a, const union row *b, uint32_t bytes)
{
    union parcel parcel;
    parcel_pack(&parcel, b, bytes);
    struct span span;
    resolve_short(warp, op, &span, a, warp->lanes, bytes);
    write_span(warp, &span, &parcel, bytes, false);
}

/* The low bits of these lanes' addresses count the last bytes to clear, which are not read. */
static void read_shortened(struct warp *warp, union parcel *parcel,
                           const struct addresses *addresses, uint32_t lanes, uint32_t bytes)
{
    FOR_EACH_BIT(l, lanes) {
        uint32_t cleared = address_at(addresses, l) % bytes, wanted = bytes - cleared;
        uint64_t address = address_at(addresses, l) - cleared;
        const struct region *region =
            address_space_find_range(&warp->worker->machine->memory, address, wanted);
        if (!region)
            fail_global_bounds(warp, l, address, wanted);
        memset(&parcel->bytes[l * bytes], 0, bytes);
        copy_flipped(&parcel->bytes[l * bytes], region_at(region, address), wanted, region->flip);
        warp->worker->counters.global_load_bytes += wanted;
        warp->worker->counters.global_load_sectors++;
    }
}

static uint32_t lanes_off_boundary(const struct addresses *addresses, uint32_t bytes)
{
    uint32_t displacement = (uint32_t)addresses->displacement;
    union row is_off;
    FOR_LANES(l)
        is_off.u[l] = mask_if(((addresses->low->u[l] + displacement) & (bytes - 1)) != 0);
    return lanes_of(&is_off);
}

TEMPLATE void copy_async(struct warp *warp, const struct op *op, union row *d UNUSED,
                         const union row *a, const union row *b, uint32_t bytes)
{
    struct addresses addresses = long_addresses(warp, op, 1, b);
    uint32_t copying = warp->lanes & predicate(warp, op->pp);
    uint32_t shortened =
        op->modifiers.zero_fill ? copying & lanes_off_boundary(&addresses, bytes) : 0;
    uint32_t whole = copying & ~shortened;
    struct span span;
    union parcel parcel;
    if (whole) {
        resolve_long(warp, &span, &addresses, whole, bytes);
        note_read(warp, &span, bytes);
        parcel_fetch(&parcel, &span, bytes);
        read_scattered(warp, &parcel, &addresses, whole & ~span.lanes, bytes);
    }
    read_shortened(warp, &parcel, &addresses, shortened, bytes);
    FOR_EACH_BIT(l, warp->lanes & ~copying)
        memset(&parcel.bytes[l * bytes], 0, bytes);
    resolve_short(warp, op, &span, a, warp->lanes, bytes);
    write_span(warp, &span, &parcel, bytes, true);
    async_start(warp, &span.offsets, bytes);
}

#ifdef SIMD_AVX2
/* Each vector holds two rows of eight 16-bit elements. Those are first interleaved, with the even
 * columns in the low half and the odd ones in the high half. */
static inline void transpose_matrix(__m256i pairs[QUAD])
{
    for (int t = 0; t < QUAD; t++) {
        __m256i swapped = _mm256_permute2x128_si256(pairs[t], pairs[t], 1);
        __m256i even = _mm256_blend_epi16(pairs[t], _mm256_slli_epi32(swapped, 16), ODD_ELEMENTS);
        __m256i odd = _mm256_blend_epi16(_mm256_srli_epi32(swapped, 16), pairs[t], ODD_ELEMENTS);
        pairs[t] = _mm256_blend_epi32(even, odd, HIGH_HALF);
    }
    transpose_quads(pairs);
}
#endif

static void load_matrix(union row *d, const uint8_t *base, const uint32_t offsets[MATRIX_ROWS],
                        bool transposes)
{
#ifdef SIMD_AVX2
    __m256i pairs[QUAD];
    for (int t = 0; t < QUAD; t++)
        pairs[t] = load_halves(base, offsets[2 * t], offsets[2 * t + 1]);
    if (transposes)
        transpose_matrix(pairs);
    for (int t = 0; t < QUAD; t++)
        *(__m256i *)&d->u[2 * QUAD * t] = pairs[t];
#else
    uint16_t elements[MATRIX_ROWS][MATRIX_ROWS];
    for (int r = 0; r < MATRIX_ROWS; r++)
        for (int column = 0; column < MATRIX_ROWS; column++)
            memcpy(transposes ? &elements[column][r] : &elements[r][column],
                   base + offsets[r] + column * sizeof(uint16_t), sizeof(uint16_t));
    memcpy(d, elements, sizeof elements);
#endif
}

/* Lane 8j + r points at row r of matrix j, and lane 4r + t gets word t of each matrix's row r. */
static HANDLER(load_matrices)
{
    require_whole_warp(warp);
    int count = op->modifiers.matrices;
    struct span span;
    resolve_short(warp, op, &span, a, ALL_LANES >> (WARP_LANES - MATRIX_ROWS * count),
                  WIDEST_BYTES);
    note_read(warp, &span, WIDEST_BYTES);
    for (int j = 0; j < count; j++)
        load_matrix(&d[j], span.base, &span.offsets.u[MATRIX_ROWS * j], op->modifiers.transpose);
}

static HANDLER(test_space)
{
    static const enum space spaces[] = {SPACE_GLOBAL, SPACE_LOCAL, SPACE_SHARED};
    enum space wanted = spaces[op->modifiers.mode - ISA_MODE_SPACE_GLOBAL];
    struct addresses addresses = long_addresses(warp, op, 0, a);
    for (int l = 0; l < WARP_LANES; l++)
        d->u[l] = mask_if(space_of(address_at(&addresses, l)) == wanted);
    set_predicate(warp, op->pu, lanes_of(d));
}

static uint64_t constant_at(struct warp *warp, const struct op *op, const struct region *bank,
                            int lane, uint32_t offset)
{
    uint64_t bits = 0;
    if (offset % op->bytes != 0)
        fail_misaligned(warp, lane, offset, op->bytes);
    if ((uint64_t)offset + op->bytes > bank->size)
        warp_fail(warp, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds in constant memory: lane %d reads offset %u of a bank of %u bytes",
                  lane, offset, (unsigned)bank->size);
    memcpy(&bits, bank->storage + offset, op->bytes);
    return integer_of_type(bank->flip ? ~bits : bits, op->modifiers.type);
}

static HANDLER(load_constant)
{
    struct region bank = kernel_bank(warp->worker->kernel, op->instruction->a.bank);
    uint32_t displacement = displacement_of(warp, &op->displacements[0]);
    bool is_pair = op->bytes > WORD_BYTES;
    if (op->sources[0] == ROW_ZEROS) {
        uint64_t value = constant_at(warp, op, &bank, first_lane(warp->lanes), displacement);
        for (int word = 0; word <= is_pair; word++)
            broadcast(d + word, value >> 32 * word);
        return;
    }
    FOR_EACH_BIT(l, warp->lanes) {
        uint64_t value = constant_at(warp, op, &bank, l, a->u[l] + displacement);
        for (int word = 0; word <= is_pair; word++)
            d[word].u[l] = value >> 32 * word;
    }
}

/* clang-format off */
#define EACH_WORD_WIDTH(X, ...) X(4, __VA_ARGS__) X(8, __VA_ARGS__) X(16, __VA_ARGS__)
#define EACH_WIDTH(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__) EACH_WORD_WIDTH(X, __VA_ARGS__)

#define DEFINE_TEST(bytes, ...) \
    static bool moves_##bytes(const struct isa_instruction *instruction) \
    { \
        return type_bytes(instruction->modifiers.type) == (bytes); \
    }
#define DEFINE_HANDLER(bytes, name) \
    static HANDLER(name##_##bytes) \
    { \
        name(warp, op, d, a, b, bytes); \
    }
#define ROW(bytes, opcode, name, traits) {opcode, name##_##bytes, INTEGERS, moves_##bytes, traits},

EACH_WIDTH(DEFINE_TEST, )
EACH_WIDTH(DEFINE_HANDLER, load_long)
EACH_WIDTH(DEFINE_HANDLER, load_short)
EACH_WIDTH(DEFINE_HANDLER, store_long)
EACH_WIDTH(DEFINE_HANDLER, store_short)
EACH_WORD_WIDTH(DEFINE_HANDLER, copy_async)

const struct unit VARIANT(memory_units)[] = {
    EACH_WIDTH(ROW, ISA_LDG, load_long, 0)
    EACH_WIDTH(ROW, ISA_STG, store_long, 0)
    EACH_WIDTH(ROW, ISA_LDS, load_short, 0)
    EACH_WIDTH(ROW, ISA_STS, store_short, STORES_SHARED)
    EACH_WIDTH(ROW, ISA_LDL, load_short, LOCAL)
    EACH_WIDTH(ROW, ISA_STL, store_short, LOCAL)
    EACH_WIDTH(ROW, ISA_LD, load_long, GENERIC)
    EACH_WIDTH(ROW, ISA_ST, store_long, GENERIC | STORES_SHARED)
    EACH_WORD_WIDTH(ROW, ISA_LDGSTS, copy_async, STORES_SHARED)
    {ISA_LDSM, load_matrices},
    {ISA_QSPC, test_space},
    {ISA_LDC, load_constant},
    {0},
};
/* clang-format on */
