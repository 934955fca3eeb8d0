#include "emu/model/card.h"

#include "base/numbers.h"

enum {
    REGISTER_GRANULE = 8,
    SHARED_GRANULE = 128,
    L2_SLICE_BYTES = 128 * 1024 /* each slice moves a sector a cycle */
};

/* Refresh, and turning the bus round, take the rest. */
static const double DRAM_EFFICIENCY = 0.9;

static const struct card cards[SM86EMU_CARD_COUNT] = {
    [SM86EMU_CARD_RTX3090] = {"a GeForce RTX 3090", 82, 1695000, 9751000, 384, 6144 * 1024, 24,
                              true},
    [SM86EMU_CARD_RTX3060] = {"a GeForce RTX 3060", 28, 1777000, 7501000, 192, 2304 * 1024, 12,
                              true},
    [SM86EMU_CARD_A6000] = {"an RTX A6000", 84, 1800000, 8001000, 384, 6144 * 1024, 48, false},
};

const struct card *card_of(const struct machine *machine)
{
    uint64_t chosen = machine->settings[SM86EMU_CARD];
    return &cards[chosen < SM86EMU_CARD_COUNT ? chosen : SM86EMU_CARD_RTX3090];
}

sm86emu_card card_ratings(const struct card *card)
{
    double flops_per_lane = 2e3 * card->clock_khz * card->multiprocessors * SM_PARTITIONS;
    return (sm86emu_card){
        .f32_flops = flops_per_lane * WARP_LANES,
        .bf16_flops = flops_per_lane * TENSOR_RATE / (card->halves_f32_sums ? 2 : 1),
        .dram_bytes = 2e3 * card->memory_clock_khz * card->bus_bits / 8, /* on both edges */
        .memory_bytes = (uint64_t)card->memory_gibibytes << 30,
    };
}

double card_dram_rate(const struct card *card)
{
    return DRAM_EFFICIENCY * card_ratings(card).dram_bytes / (1e3 * card->clock_khz);
}

double card_l2_rate(const struct card *card)
{
    return (double)card->l2_bytes / L2_SLICE_BYTES * SECTOR_BYTES;
}

int warps_that_registers_allow(const struct cubin_kernel *header)
{
    int64_t per_warp = round_up(max_i64(header->registers, 1), REGISTER_GRANULE) * WARP_LANES;
    return (int)(SM_REGISTERS / SM_PARTITIONS / per_warp * SM_PARTITIONS);
}

static int64_t shared_bytes_held(const struct cubin_kernel *header, int64_t dynamic_bytes)
{
    return round_up(dynamic_bytes + header->shared_bytes + BLOCK_RESERVED_SHARED_BYTES,
                    SHARED_GRANULE);
}

int resident_blocks(const struct cubin_kernel *header, int64_t threads, int64_t dynamic_bytes)
{
    int64_t warps = min_i64(warps_that_registers_allow(header), SM_WARPS);
    int64_t fitting = min_i64(warps / divide_up(threads, WARP_LANES),
                              SM_SHARED_BYTES / shared_bytes_held(header, dynamic_bytes));
    return (int)min_i64(fitting, SM_BLOCKS);
}

int l1_bytes_beside(const struct cubin_kernel *header, int blocks, int64_t dynamic_bytes)
{
    static const int carveouts[] = {8 * 1024, 16 * 1024, 32 * 1024, 64 * 1024};
    for (size_t i = 0; i < COUNT_OF(carveouts); i++)
        if (blocks * shared_bytes_held(header, dynamic_bytes) <= carveouts[i])
            return SM_CACHE_BYTES - carveouts[i];
    return SM_CACHE_BYTES - SM_SHARED_BYTES;
}
