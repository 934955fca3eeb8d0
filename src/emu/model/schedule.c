/* Dealing blocks out to SMs. Each goes to the first place that falls free, and an SM's blocks are
 * taken to share it equally. The launch ends when the SM that was given the most work does. */
#include "base/memory.h"
#include "base/numbers.h"
#include "emu/model/study.h"

#include <math.h>

enum {
    GLANCE_EFFORT = 1 << 19,
    SURVEY_EFFORT = 1 << 25, /* for a grid whose blocks differ */
    LEAST_SURVEYED = 32,
    MOST_DEALT = 1 << 18, /* a larger grid is thinned evenly */
    MOST_STARTS = 1 << 16,
    MOST_MULTIPROCESSORS = 128
};

/* One of the places that an SM has for a block. */
struct place {
    double free;
    int number; /* the SMs' first places come first */
};

static uint64_t scaled(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    return (unsigned __int128)value * numerator / denominator;
}

double schedule_work_of(const struct study *study, uint64_t block)
{
    return study->schedule.works[scaled(block, study->schedule.work_count, study->blocks)];
}

/* One block stands for each stretch of the grid. Its place in the stretch wanders, so as not to
 * keep step with a pattern in the blocks' lengths. */
static uint64_t block_to_survey(const struct study *study, size_t stretch)
{
    uint64_t first = scaled(stretch, study->blocks, study->schedule.work_count);
    uint64_t end = scaled(stretch + 1, study->blocks, study->schedule.work_count);
    return first + scaled((uint32_t)(stretch * 0x9e3779b9U), end - first, UINT64_C(1) << 32);
}

static uint32_t warps_to_survey(const struct study *study)
{
    return study->slices[DEPTH_FLOW].warps_talk ? study->warps : 1;
}

double schedule_work_traced(const struct study *study, const struct tracer *tracer)
{
    double work = 0;
    for (uint32_t i = 0; i < warps_to_survey(study); i++)
        work += (double)tracer->progress[i];
    return work / warps_to_survey(study);
}

/* Leaves the average effort of a block in `effort`. */
static bool survey_some(struct study *study, double affordable, double *effort)
{
    struct schedule *schedule = &study->schedule;
    struct tracer tracer = study_tracer(study, DEPTH_FLOW);
    memory_free(schedule->works);
    schedule->work_count = (size_t)fmin(fmin(affordable, MOST_DEALT), (double)study->blocks);
    schedule->works = MEMORY_NEW(float, schedule->work_count);
    if (!schedule->works)
        return study_fail_for_memory(study);
    for (size_t i = 0; i < schedule->work_count; i++) {
        if (!trace_block(&tracer, block_to_survey(study, i), warps_to_survey(study)))
            return study_fail_with_worker(study);
        schedule->works[i] = (float)schedule_work_traced(study, &tracer);
    }
    *effort = (double)tracer.effort / (double)schedule->work_count;
    return true;
}

static bool blocks_differ(const struct schedule *schedule)
{
    for (size_t i = 1; i < schedule->work_count; i++)
        if (fabsf(schedule->works[i] / schedule->works[0] - 1) > 0.02F)
            return true;
    return false;
}

/* A few blocks show what one costs to follow, and more show whether they are all alike. */
static bool survey(struct study *study)
{
    const struct schedule *schedule = &study->schedule;
    double effort = 0;
    if (!survey_some(study, LEAST_SURVEYED, &effort))
        return false;
    for (int round = 0; round < 2 && schedule->work_count < study->blocks; round++) {
        double affordable = (blocks_differ(schedule) ? SURVEY_EFFORT : GLANCE_EFFORT) / effort;
        if (affordable > 1.5 * (double)schedule->work_count &&
            !survey_some(study, affordable, &effort))
            return false;
    }
    return true;
}

static bool is_sooner(const struct place *a, const struct place *b)
{
    return a->free < b->free || (a->free == b->free && a->number < b->number);
}

/* The places are a heap, with the soonest on top. */
static void sink_top(struct place *places, int count)
{
    struct place sinking = places[0];
    int at = 0;
    for (int child = 1; child < count; child = 2 * at + 1) {
        child += child + 1 < count && is_sooner(&places[child + 1], &places[child]);
        if (!is_sooner(&places[child], &sinking))
            break;
        places[at] = places[child];
        at = child;
    }
    places[at] = sinking;
}

/* Notes the SM of each block that is dealt, and returns the busiest. */
static int deal(struct study *study, uint8_t *owners, size_t dealt)
{
    struct schedule *schedule = &study->schedule;
    struct place places[MOST_MULTIPROCESSORS * SM_BLOCKS] = {0};
    double loads[MOST_MULTIPROCESSORS] = {0}, thinning = (double)study->blocks / (double)dealt;
    int multiprocessors = study->card->multiprocessors, count = multiprocessors * study->resident;
    for (int i = 0; i < count; i++)
        places[i].number = i;
    int busiest = 0;
    for (size_t i = 0; i < dealt; i++) {
        double work = schedule_work_of(study, scaled(i, study->blocks, dealt));
        int owner = owners[i] = places[0].number % multiprocessors;
        if (i < schedule->start_count)
            schedule->starts[i] = (float)places[0].free;
        places[0].free += work;
        sink_top(places, count);
        loads[owner] += work;
        busiest = loads[owner] > loads[busiest] ? owner : busiest;
        schedule->total_work += work * thinning;
    }
    schedule->busiest_work = loads[busiest] * thinning;
    return busiest;
}

bool study_schedule(struct study *study)
{
    struct schedule *schedule = &study->schedule;
    if (!survey(study))
        return false;
    size_t dealt = study->blocks < MOST_DEALT ? study->blocks : MOST_DEALT;
    schedule->start_count = min_i64((int64_t)dealt, MOST_STARTS);
    schedule->starts = MEMORY_NEW(float, schedule->start_count);
    schedule->busiest = MEMORY_NEW(uint64_t, dealt);
    uint8_t *owners = MEMORY_NEW(uint8_t, dealt);
    bool has_memory = schedule->starts && schedule->busiest && owners;
    int busiest = has_memory ? deal(study, owners, dealt) : 0;
    for (size_t i = 0; has_memory && i < dealt; i++)
        if (owners[i] == busiest)
            schedule->busiest[schedule->busiest_count++] = scaled(i, study->blocks, dealt);
    memory_free(owners);
    return has_memory || study_fail_for_memory(study);
}
