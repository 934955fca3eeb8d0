/* Loads and stores. Each is written once, and specialised for each width. Data passes through a
 * parcel, which holds the lanes' bytes one lane after another, as memory does. */
#include "emu/units/stamps.h"
#include "emu/units/traffic.h"

enum {
    WIDEST_BYTES = WIDEST_OPERAND * WORD_BYTES,
    MATRIX_ROWS = 8,
    QUAD = 4
};

union parcel {
    union row rows[WIDEST_OPERAND];
    uint32_t words[WIDEST_OPERAND * WARP_LANES];
    uint16_t halves[2 * WIDEST_OPERAND * WARP_LANES];
    uint8_t bytes[WIDEST_BYTES * WARP_LANES];
};

TEMPLATE bool is_contiguous(const struct span *span, uint32_t bytes)
{
    uint32_t strays = 0, first = span->offsets.u[0];
    for (int l = 0; l < WARP_LANES; l++)
        strays |= span->offsets.u[l] ^ (first + l * bytes);
    return !strays && span->lanes == ALL_LANES;
}

TEMPLATE void flip_words(void *target, const void *source, uint32_t bytes, uint32_t flip)
{
    LANES_ARE_INDEPENDENT
    for (uint32_t at = 0; at < bytes; at += WORD_BYTES) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)source + at, sizeof word);
        word ^= flip;
        memcpy((uint8_t *)target + at, &word, sizeof word);
    }
}

TEMPLATE void fetch(union parcel *parcel, const struct span *span, uint32_t bytes)
{
    if (is_contiguous(span, bytes)) {
        flip_words(parcel, span->base + span->offsets.u[0], bytes * WARP_LANES, span->flip);
        return;
    }
    for (int l = 0; l < WARP_LANES; l++)
        memcpy(&parcel->bytes[l * bytes], span->base + span->offsets.u[l], bytes);
    if (span->flip)
        flip_words(parcel, parcel, bytes * WARP_LANES, span->flip);
}

/* Which of two lanes that store to one place wins is not defined. */
TEMPLATE void check_collisions(struct warp *warp, const struct span *span,
                               const union parcel *parcel, uint32_t bytes)
{
    FOR_EACH_BIT(l, span->lanes)
        if (memcmp(span->base + span->offsets.u[l], &parcel->bytes[l * bytes], bytes) != 0)
            warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
                      "shared-memory race: lane %u and another write different values at offset %u",
                      l, span->offsets.u[l]);
}

/* Spoils the parcel. */
TEMPLATE void deliver(struct warp *warp, const struct span *span, union parcel *parcel,
                      uint32_t bytes)
{
    if (is_contiguous(span, bytes)) {
        flip_words(span->base + span->offsets.u[0], parcel, bytes * WARP_LANES, span->flip);
        return;
    }
    if (span->flip)
        flip_words(parcel, parcel, bytes * WARP_LANES, span->flip);
    uint8_t *base = span->base;
    FOR_EACH_BIT(l, span->lanes)
        memcpy(base + span->offsets.u[l], &parcel->bytes[l * bytes], bytes);
    if (span->space == SPACE_SHARED)
        check_collisions(warp, span, parcel, bytes);
}

TEMPLATE void unpack(const struct op *op, union row *d, const union parcel *parcel, uint32_t bytes)
{
    if (bytes < WORD_BYTES) {
        uint32_t sign = type_is_signed(op->modifiers.type) ? 1U << (8 * bytes - 1) : 0;
        FOR_LANES(l)
            d->u[l] = ((bytes == 1 ? parcel->bytes[l] : parcel->halves[l]) ^ sign) - sign;
        return;
    }
    const int words = bytes / WORD_BYTES;
    FOR_LANES(l)
        for (int word = 0; word < words; word++)
            d[word].u[l] = parcel->words[l * words + word];
}

TEMPLATE void pack(union parcel *parcel, const union row *data, uint32_t bytes)
{
    const int words = bytes / WORD_BYTES;
    FOR_LANES(l) {
        if (bytes == 1)
            parcel->bytes[l] = data->u[l];
        if (bytes == 2)
            parcel->halves[l] = data->u[l];
        for (int word = 0; word < words; word++)
            parcel->words[l * words + word] = data[word].u[l];
    }
}

TEMPLATE void read_span(struct warp *warp, union parcel *parcel, const struct span *span,
                        enum space space, uint32_t bytes)
{
    if (space == SPACE_GLOBAL)
        count_global(warp, span, bytes, false);
    if (space == SPACE_SHARED) {
        stamp_reads(warp, span, bytes);
        count_shared(warp, span, bytes);
    }
    fetch(parcel, span, bytes);
}

TEMPLATE void write_span(struct warp *warp, const struct span *span, const union row *data,
                         enum space space, uint32_t bytes)
{
    union parcel parcel;
    pack(&parcel, data, bytes);
    if (space == SPACE_GLOBAL)
        count_global(warp, span, bytes, true);
    if (space == SPACE_SHARED) {
        stamp_writes(warp, span, bytes, parcel.bytes, warp->stamp);
        count_shared(warp, span, bytes);
    }
    deliver(warp, span, &parcel, bytes);
}

/* The lanes may lie in several allocations, or, if the address is generic, in several spaces. */
static void read_anywhere(struct warp *warp, union parcel *parcel,
                          const struct addresses *addresses, uint32_t lanes, uint32_t bytes,
                          bool is_generic);

TEMPLATE void read_global(struct warp *warp, union parcel *parcel,
                          const struct addresses *addresses, uint32_t lanes, uint32_t bytes)
{
    struct span span;
    resolve_global(warp, &span, addresses, lanes, bytes);
    read_span(warp, parcel, &span, SPACE_GLOBAL, bytes);
    if (span.lanes != lanes)
        read_anywhere(warp, parcel, addresses, lanes & ~span.lanes, bytes, false);
}

static void resolve(struct warp *warp, struct span *span, const struct addresses *addresses,
                    uint32_t lanes, uint32_t bytes, bool is_generic)
{
    if (is_generic)
        resolve_generic(warp, span, addresses, lanes, bytes);
    else
        resolve_global(warp, span, addresses, lanes, bytes);
}

static void read_anywhere(struct warp *warp, union parcel *parcel,
                          const struct addresses *addresses, uint32_t lanes, uint32_t bytes,
                          bool is_generic)
{
    for (struct span span; lanes; lanes &= ~span.lanes) {
        union parcel part;
        resolve(warp, &span, addresses, lanes, bytes, is_generic);
        read_span(warp, &part, &span, span.space, bytes);
        FOR_EACH_BIT(l, span.lanes)
            memcpy(&parcel->bytes[l * bytes], &part.bytes[l * bytes], bytes);
    }
}

static void write_anywhere(struct warp *warp, const struct addresses *addresses,
                           const union row *data, uint32_t lanes, uint32_t bytes, bool is_generic)
{
    for (struct span span; lanes; lanes &= ~span.lanes) {
        resolve(warp, &span, addresses, lanes, bytes, is_generic);
        write_span(warp, &span, data, span.space, bytes);
    }
}

TEMPLATE void load_global(struct warp *warp, const struct op *op, union row *d, const union row *a,
                          const union row *b UNUSED, uint32_t bytes)
{
    struct addresses addresses = long_addresses(warp, op, 0, a);
    union parcel parcel;
    read_global(warp, &parcel, &addresses, warp->lanes, bytes);
    unpack(op, d, &parcel, bytes);
}

TEMPLATE void store_global(struct warp *warp, const struct op *op, union row *d UNUSED,
                           const union row *a, const union row *b, uint32_t bytes)
{
    struct addresses addresses = long_addresses(warp, op, 0, a);
    struct span span;
    resolve_global(warp, &span, &addresses, warp->lanes, bytes);
    write_span(warp, &span, b, SPACE_GLOBAL, bytes);
    if (span.lanes != warp->lanes)
        write_anywhere(warp, &addresses, b, warp->lanes & ~span.lanes, bytes, false);
}

TEMPLATE void resolve_short(struct warp *warp, const struct op *op, struct span *span,
                            const union row *a, uint32_t lanes, enum space space, uint32_t bytes)
{
    short_addresses(warp, op, a, &span->offsets);
    span->lanes = lanes;
    resolve_window(warp, span, space, bytes);
}

TEMPLATE void load_window(struct warp *warp, const struct op *op, union row *d, const union row *a,
                          enum space space, uint32_t bytes)
{
    struct span span;
    union parcel parcel;
    resolve_short(warp, op, &span, a, warp->lanes, space, bytes);
    read_span(warp, &parcel, &span, space, bytes);
    unpack(op, d, &parcel, bytes);
}

TEMPLATE void load_shared(struct warp *warp, const struct op *op, union row *d, const union row *a,
                          const union row *b UNUSED, uint32_t bytes)
{
    load_window(warp, op, d, a, SPACE_SHARED, bytes);
}

TEMPLATE void store_shared(struct warp *warp, const struct op *op, union row *d UNUSED,
                           const union row *a, const union row *b, uint32_t bytes)
{
    struct span span;
    resolve_short(warp, op, &span, a, warp->lanes, SPACE_SHARED, bytes);
    write_span(warp, &span, b, SPACE_SHARED, bytes);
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
    struct span target;
    union parcel parcel;
    resolve_short(warp, op, &target, a, warp->lanes, SPACE_SHARED, bytes);
    if (copying & ~shortened)
        read_global(warp, &parcel, &addresses, copying & ~shortened, bytes);
    if (shortened)
        read_shortened(warp, &parcel, &addresses, shortened, bytes);
    FOR_EACH_BIT(l, warp->lanes & ~copying)
        memset(&parcel.bytes[l * bytes], 0, bytes);
    stamp_writes(warp, &target, bytes, NULL, STAMP_IN_FLIGHT | warp->index);
    async_start(warp, &target.offsets, bytes);
    count_shared(warp, &target, bytes);
    deliver(warp, &target, &parcel, bytes);
}

#ifdef SIMD_AVX2
/* Each vector holds two rows of eight 16-bit elements. */
static inline void transpose_matrix(__m256i pairs[QUAD])
{
    __m256i words[QUAD]; /* the two rows interleaved: even columns below, odd ones above */
    for (int t = 0; t < QUAD; t++) {
        __m256i swapped = _mm256_permute2x128_si256(pairs[t], pairs[t], 1);
        __m256i even = _mm256_blend_epi16(pairs[t], _mm256_slli_epi32(swapped, 16), 0xaa);
        __m256i odd = _mm256_blend_epi16(_mm256_srli_epi32(swapped, 16), pairs[t], 0xaa);
        words[t] = _mm256_blend_epi32(even, odd, 0xf0);
    }
    __m256i low01 = _mm256_unpacklo_epi32(words[0], words[1]);
    __m256i low23 = _mm256_unpacklo_epi32(words[2], words[3]);
    __m256i high01 = _mm256_unpackhi_epi32(words[0], words[1]);
    __m256i high23 = _mm256_unpackhi_epi32(words[2], words[3]);
    pairs[0] = _mm256_unpacklo_epi64(low01, low23);
    pairs[1] = _mm256_unpackhi_epi64(low01, low23);
    pairs[2] = _mm256_unpacklo_epi64(high01, high23);
    pairs[3] = _mm256_unpackhi_epi64(high01, high23);
}
#endif

static void load_matrix(union row *d, const uint8_t *base, const uint32_t offsets[MATRIX_ROWS],
                        bool transposes)
{
#ifdef SIMD_AVX2
    __m256i pairs[QUAD];
    for (int t = 0; t < QUAD; t++)
        pairs[t] = _mm256_loadu2_m128i((const __m128i *)(base + offsets[2 * t + 1]),
                                       (const __m128i *)(base + offsets[2 * t]));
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
    resolve_short(warp, op, &span, a, ALL_LANES >> (WARP_LANES - MATRIX_ROWS * count), SPACE_SHARED,
                  WIDEST_BYTES);
    stamp_reads(warp, &span, WIDEST_BYTES);
    count_shared(warp, &span, WIDEST_BYTES);
    for (int j = 0; j < count; j++)
        load_matrix(&d[j], span.base, &span.offsets.u[MATRIX_ROWS * j], op->modifiers.transpose);
}

static HANDLER(load_local)
{
    load_window(warp, op, d, a, SPACE_LOCAL, op->bytes);
}

static HANDLER(store_local)
{
    struct span span;
    resolve_short(warp, op, &span, a, warp->lanes, SPACE_LOCAL, op->bytes);
    write_span(warp, &span, b, SPACE_LOCAL, op->bytes);
}

static HANDLER(load_generic)
{
    struct addresses addresses = long_addresses(warp, op, 0, a);
    union parcel parcel = {0};
    read_anywhere(warp, &parcel, &addresses, warp->lanes, op->bytes, true);
    unpack(op, d, &parcel, op->bytes);
}

static HANDLER(store_generic)
{
    struct addresses addresses = long_addresses(warp, op, 0, a);
    write_anywhere(warp, &addresses, b, warp->lanes, op->bytes, true);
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
#define SIZED_ACCESSES(X) \
    EACH_WIDTH(X, ISA_LDG, load_global, 0) \
    EACH_WIDTH(X, ISA_STG, store_global, 0) \
    EACH_WIDTH(X, ISA_LDS, load_shared, 0) \
    EACH_WIDTH(X, ISA_STS, store_shared, STORES_SHARED) \
    EACH_WORD_WIDTH(X, ISA_LDGSTS, copy_async, STORES_SHARED)

#define DEFINE_TEST(bytes, ...) \
    static bool moves_##bytes(const struct isa_instruction *instruction) \
    { \
        return type_bytes(instruction->modifiers.type) == (bytes); \
    }
#define DEFINE_HANDLER(bytes, opcode, name, traits) \
    static HANDLER(name##_##bytes) \
    { \
        name(warp, op, d, a, b, bytes); \
    }
#define UNIT_ROW(bytes, opcode, name, traits) {opcode, name##_##bytes, INTEGERS, moves_##bytes, traits},

EACH_WIDTH(DEFINE_TEST, )
SIZED_ACCESSES(DEFINE_HANDLER)

const struct unit VARIANT(memory_units)[] = {
    SIZED_ACCESSES(UNIT_ROW)
    {ISA_LDSM, load_matrices},
    {ISA_LDL, load_local, .traits = USES_STACK},
    {ISA_STL, store_local, .traits = USES_STACK},
    {ISA_LD, load_generic, .traits = USES_STACK},
    {ISA_ST, store_generic, .traits = USES_STACK | STORES_SHARED},
    {ISA_QSPC, test_space},
    {ISA_LDC, load_constant},
    {0},
};
/* clang-format on */
