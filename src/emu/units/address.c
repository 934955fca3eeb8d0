/* The slow side of addressing: generic addresses, and the messages of faults. */
#include "emu/units/address.h"

#include <inttypes.h>

void fail_misaligned(struct warp *warp, int lane, uint64_t address, uint32_t bytes)
{
    warp_fail(warp, CUDA_ERROR_MISALIGNED_ADDRESS,
              "misaligned address: lane %d accesses %u bytes at 0x%" PRIx64, lane, bytes, address);
}

void fail_global_bounds(struct warp *warp, int lane, uint64_t address, uint32_t bytes)
{
    struct phrase where;
    address_space_describe(&warp->worker->machine->memory, address, where.text, sizeof where.text);
    warp_fail(warp, CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds in global memory: lane %d accesses %u bytes at %s", lane, bytes,
              where.text);
}

void fail_window_bounds(struct warp *warp, int lane, enum space space, uint32_t offset,
                        uint32_t bytes)
{
    const struct worker *worker = warp->worker;
    if (space == SPACE_SHARED)
        warp_fail(warp, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds in shared memory: lane %d accesses %u bytes at offset %u of %u",
                  lane, bytes, offset, worker->shared_bytes);
    warp_fail(
        warp, CUDA_ERROR_ILLEGAL_ADDRESS,
        "out of bounds in local memory: lane %d accesses %u bytes at %d from the top of a stack "
        "of %u",
        lane, bytes, (int)offset - STACK_TOP, worker->stack_bytes);
}

void fail_descriptor(struct warp *warp)
{
    warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
              "the descriptor in UR%d is 0x%" PRIx64 ", not the value at c[0x0][0x%x]",
              warp->op->instruction->descriptor.index,
              pair_at(&warp->rows[warp->op->descriptor_row], 0), CUBIN_BANK0_DESCRIPTOR);
}

void resolve_generic(struct warp *warp, struct span *span, const struct addresses *addresses,
                     uint32_t lanes, uint32_t bytes)
{
    enum space space = space_of(address_at(addresses, first_lane(lanes)));
    if (space == SPACE_GLOBAL) {
        resolve_global(warp, span, addresses, lanes, bytes);
        return;
    }
    measure_from(span, addresses, lanes, space == SPACE_SHARED ? SHARED_WINDOW : LOCAL_WINDOW,
                 WINDOW_BYTES - 1);
    resolve_window(warp, span, space, bytes);
}
