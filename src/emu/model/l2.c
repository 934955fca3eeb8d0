/* How much of each instruction's traffic goes past L2, which all the SMs share and which starts
 * empty. The first waves of blocks are followed, and their accesses are put in order of time.
 *
 * To keep that list short, only the lines whose hash starts with some zeros are kept, and they go
 * through a cache that is smaller in the same proportion. */
#include "emu/model/cache.h"
#include "emu/model/study.h"

#include <math.h>
#include <stdlib.h>

enum {
    EFFORT = 1 << 22,
    MOST_VISITS = 1 << 16
};

struct visit {
    touch touched;
    float time;
    uint32_t index : 31;
    uint32_t is_late : 1; /* its block is not in the first wave */
};

/* Sectors, in the first wave and after it. */
struct traffic {
    double asked[2], read[2], written[2];
};

struct waves {
    struct visit *visits;
    size_t count;
    int zeros; /* that a kept line's hash starts with */
    struct traffic *traffic;
    float block_start;
    bool is_late, is_cut_short;
    double work[2];
};

static bool is_kept(const struct waves *waves, touch touched)
{
    return (line_in_slot(touch_line(touched)) * UINT64_C(0x9e3779b97f4a7c15)) <= UINT64_MAX >>
           waves->zeros;
}

static void keep_fewer(struct waves *waves)
{
    size_t kept = 0;
    waves->zeros++;
    for (size_t i = 0; i < waves->count; i++)
        if (is_kept(waves, waves->visits[i].touched))
            waves->visits[kept++] = waves->visits[i];
    waves->count = kept;
}

static void note_touches(void *context, size_t index, uint64_t progress, const touch *touches,
                         int count)
{
    struct waves *waves = context;
    unsigned sectors = 0;
    for (int i = 0; i < count; i++) {
        sectors += count_sectors_in(touch_sectors(touches[i]));
        while (waves->count == MOST_VISITS)
            keep_fewer(waves);
        if (is_kept(waves, touches[i]))
            waves->visits[waves->count++] = (struct visit){
                touches[i], waves->block_start + (float)progress, index, waves->is_late};
    }
    waves->traffic[index].asked[waves->is_late] += sectors;
}

/* The first that has at least the average work. */
static uint64_t typical_block(const struct study *study)
{
    double average = study->schedule.total_work / (double)study->blocks;
    for (size_t block = 0; block < study->schedule.start_count; block++)
        if (schedule_work_of(study, block) >= 0.99 * average)
            return block;
    return 0;
}

/* As many whole waves as the effort allows, or else the start of every block of the first. */
static bool follow(struct study *study, struct waves *waves)
{
    struct tracer tracer = study_tracer(study, DEPTH_GLOBAL);
    if (!trace_block(&tracer, typical_block(study), study->warps))
        return study_fail_with_worker(study);
    double wave = fmin((double)study->blocks, study->card->multiprocessors * study->resident);
    double affordable = EFFORT / ((double)tracer.effort * wave);
    if (affordable < 1)
        tracer.warp_limit = 1 + (uint64_t)(affordable * (double)tracer.work / study->warps);
    waves->is_cut_short = tracer.warp_limit != 0;
    tracer.listen = note_touches;
    tracer.listener = waves;
    tracer.effort = 0;
    for (size_t block = 0; block < study->schedule.start_count; block++) {
        double waves_done = (double)block / wave;
        if (block && waves_done == floor(waves_done) &&
            (tracer.warp_limit || (double)tracer.effort * (1 + 1 / waves_done) > EFFORT))
            break;
        waves->block_start = study->schedule.starts[block];
        waves->is_late = waves_done >= 1;
        waves->work[waves->is_late] += schedule_work_of(study, block);
        /* Warps that are cut off may leave others waiting for them. */
        if (!trace_block(&tracer, block, study->warps) && !tracer.warp_limit)
            return study_fail_with_worker(study);
    }
    return true;
}

static int compare_visits(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->touched != b->touched)
        return a->touched < b->touched ? -1 : 1;
    return (int)a->index - (int)b->index;
}

/* A sector that is written goes to DRAM once each time that it comes into the cache. */
static bool run_through_cache(struct study *study, struct waves *waves)
{
    struct cache cache;
    if (!cache_create(&cache, (int64_t)ldexp(study->card->l2_bytes, -waves->zeros) / LINE_BYTES))
        return study_fail_for_memory(study);
    qsort(waves->visits, waves->count, sizeof *waves->visits, compare_visits);
    double weight = ldexp(1, waves->zeros);
    for (const struct visit *visit = waves->visits; visit < waves->visits + waves->count; visit++) {
        struct traffic *traffic = &waves->traffic[visit->index];
        struct cache_line *line = cache_use(&cache, touch_line(visit->touched));
        unsigned sectors = touch_sectors(visit->touched);
        unsigned effects = effects_of(&study->kernel->ops[visit->index]);
        if (effects & READS_GLOBAL)
            traffic->read[visit->is_late] += weight * count_sectors_in(sectors & ~line->valid);
        if (effects & WRITES_GLOBAL) {
            traffic->written[visit->is_late] += weight * count_sectors_in(sectors & ~line->dirty);
            line->dirty |= sectors;
        }
        line->valid |= sectors;
    }
    memory_free(cache.lines);
    return true;
}

/* The later waves that were followed stand for all the later ones. An instruction that was never
 * reached is taken to miss. */
static void find_shares(struct study *study, const struct waves *waves)
{
    double late =
        waves->work[1] ? (study->schedule.total_work - waves->work[0]) / waves->work[1] : 0;
    for (size_t i = 0; i < study->kernel->count; i++) {
        const struct traffic *traffic = &waves->traffic[i];
        unsigned effects = effects_of(&study->kernel->ops[i]);
        double asked = traffic->asked[0] + late * traffic->asked[1];
        double read = traffic->read[0] + late * traffic->read[1];
        double written = traffic->written[0] + late * traffic->written[1];
        if (effects & READS_GLOBAL)
            study->dram[i].read = asked ? (float)fmin(read / asked, 1) : 1;
        if (effects & WRITES_GLOBAL)
            study->dram[i].written = asked ? (float)fmin(written / asked, 1) : 1;
        study->dram_bytes += (fmin(read, asked) + fmin(written, asked)) * SECTOR_BYTES;
    }
    if (waves->is_cut_short)
        study->dram_bytes = -1;
}

bool study_l2(struct study *study)
{
    struct waves waves = {.visits = MEMORY_NEW(struct visit, MOST_VISITS),
                          .traffic = MEMORY_NEW(struct traffic, study->kernel->count)};
    bool has_memory = waves.visits && waves.traffic;
    bool is_done = has_memory && follow(study, &waves) && run_through_cache(study, &waves);
    if (is_done)
        find_shares(study, &waves);
    memory_free(waves.visits);
    memory_free(waves.traffic);
    return has_memory ? is_done : study_fail_for_memory(study);
}
