/* Exact counts: every block is followed, and each sector that it touches is marked. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pages.h"
#include "emu/model/study.h"

/* For each line of an allocation, a mask of the sectors loaded, and above it those stored. */
struct marks {
    uint64_t first_line, lines;
    uint8_t *masks;
};

struct census {
    struct study *study;
    struct marks *marks; /* beside the study's footprints */
    size_t capacity, latest;
    bool is_out_of_memory;
};

static bool holds(const struct census *census, size_t at, uint64_t line)
{
    return at < census->study->footprint_count &&
           line - census->marks[at].first_line < census->marks[at].lines;
}

static bool add_allocation(struct census *census, const struct region *region)
{
    struct study *study = census->study;
    size_t at = study->footprint_count;
    struct marks marks = {.first_line = region->address / LINE_BYTES};
    marks.lines = (region->address + region->size - 1) / LINE_BYTES + 1 - marks.first_line;
    if (MEMORY_RESERVE(census->marks, census->capacity, at + 1) &&
        MEMORY_RESERVE(study->footprints, study->footprint_capacity, at + 1))
        marks.masks = pages_map(marks.lines);
    census->is_out_of_memory |= !marks.masks;
    if (!marks.masks)
        return false;
    census->marks[at] = marks;
    study->footprints[at] = (sm86emu_footprint){.address = region->address, .bytes = region->size};
    census->latest = study->footprint_count++;
    return true;
}

/* Leaves the line's allocation in `latest`. */
static bool find_allocation(struct census *census, touch touched)
{
    uint64_t line = touch_line(touched);
    if (holds(census, census->latest, line))
        return true;
    for (census->latest = 0; census->latest < census->study->footprint_count; census->latest++)
        if (holds(census, census->latest, line))
            return true;
    uint64_t address = line * LINE_BYTES + first_lane(touch_sectors(touched)) * SECTOR_BYTES;
    const struct region *region =
        address_space_find(&census->study->worker->machine->memory, address);
    return region && add_allocation(census, region);
}

static void mark(void *context, size_t index, uint64_t progress, const touch *touches, int count)
{
    (void)progress;
    struct census *census = context;
    bool stores = effects_of(&census->study->kernel->ops[index]) & WRITES_GLOBAL;
    int shift = stores ? LINE_SECTORS : 0;
    for (int i = 0; i < count; i++) {
        if (!find_allocation(census, touches[i]))
            continue;
        const struct marks *marks = &census->marks[census->latest];
        sm86emu_footprint *footprint = &census->study->footprints[census->latest];
        uint8_t *mask = &marks->masks[touch_line(touches[i]) - marks->first_line];
        unsigned fresh = touch_sectors(touches[i]) & ~(*mask >> shift);
        *mask |= fresh << shift;
        *(stores ? &footprint->stored_sectors : &footprint->loaded_sectors) +=
            count_sectors_in(fresh);
    }
}

bool study_census(struct study *study)
{
    struct census census = {study};
    struct tracer tracer = study_tracer(study, DEPTH_ALL);
    tracer.listen = mark;
    tracer.listener = &census;
    bool is_done = true;
    for (uint64_t block = 0; is_done && block < study->blocks; block++)
        is_done = trace_block(&tracer, block, study->warps) || study_fail_with_worker(study);
    trace_settle(&tracer);
    study->thread_instructions = tracer.thread_instructions;
    study->tally_scale = 1;
    for (size_t i = 0; census.marks && i < study->footprint_count; i++)
        pages_unmap(census.marks[i].masks, census.marks[i].lines);
    memory_free(census.marks);
    return is_done && (!census.is_out_of_memory || study_fail_for_memory(study));
}
