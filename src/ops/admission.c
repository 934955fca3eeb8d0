/* Observes a device, one requirement at a time, and words the verdict. */
#include "ops/admission.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/sized.h"
#include "ops/device_cache.h"
#include "ops/gpu.h"
#include "ops/self_check.h"
#include "runtime/device.h"
#include "runtime/open.h"

#include <stdio.h>
#include <string.h>

enum {
    CAPABILITY_FOR_CUBINS = 86,
    CAPABILITY_FOR_PTX = 80,
    MEBIBYTE = 1 << 20,
    VALUE_TEXT_BYTES = 32
};

enum requirement {
    COMPUTE_CAPABILITY,
    FREE_MEMORY,
    MAPPED_RANGE_END,
    GRID_X,
    UNIFIED_ADDRESSING,
    SUBMISSION,
    TIMESTAMPS,
    HOST_FALLBACKS,
    RESOURCE_MANAGER,
    QMD,
    PUSHBUFFER,
    GPFIFO,
    REQUIREMENTS
};

enum unit {
    TRUTH,
    NUMBER,
    BYTES,
    CAPABILITY
};

static const char OTHER_DEVICE[] = "use another GPU, or the cpu device";
static const char LESS_MEMORY[] = "close other programs on it, or use a smaller model or batch";

static const struct {
    const char *name;
    enum unit unit;
    const char *advice; /* NULL if the evidence says what to do */
} requirements[REQUIREMENTS] = {
    [COMPUTE_CAPABILITY] = {"compute-capability", CAPABILITY, OTHER_DEVICE},
    [FREE_MEMORY] = {"free-memory", BYTES, LESS_MEMORY},
    [MAPPED_RANGE_END] = {"mapped-range-end", BYTES, LESS_MEMORY},
    [GRID_X] = {"grid-x", NUMBER, OTHER_DEVICE},
    [UNIFIED_ADDRESSING] = {"unified-addressing", TRUTH, OTHER_DEVICE},
    [SUBMISSION] = {"submission"},
    [TIMESTAMPS] = {"timestamps"},
    [HOST_FALLBACKS] = {"host-fallbacks", NUMBER, "this is a fault in the library: report it"},
    [RESOURCE_MANAGER] = {"resource-manager"},
    [QMD] = {"qmd"},
    [PUSHBUFFER] = {"pushbuffer"},
    [GPFIFO] = {"gpfifo"},
};

struct finding {
    enum requirement requirement;
    bool is_met;
    uint64_t wanted;
    uint64_t observed;
    char summary[3 * VALUE_TEXT_BYTES];
    char evidence[ERROR_MESSAGE_BYTES];
};

struct sm86t_verdict {
    sm86t_device *device;
    uint32_t count;
    struct finding findings[REQUIREMENTS];
};

static const char *value_text(char text[VALUE_TEXT_BYTES], enum unit unit, unsigned long long value)
{
    if (unit == TRUTH)
        return value ? "yes" : "no";
    if (unit == BYTES)
        snprintf(text, VALUE_TEXT_BYTES, "%.1f MiB", (double)value / MEBIBYTE);
    else if (unit == CAPABILITY)
        snprintf(text, VALUE_TEXT_BYTES, "%llu.%llu", value / 10, value % 10);
    else
        snprintf(text, VALUE_TEXT_BYTES, "%llu", value);
    return text;
}

static void find(sm86t_verdict *verdict, enum requirement requirement, uint64_t wanted,
                 uint64_t observed, const char *evidence)
{
    struct finding *finding = &verdict->findings[verdict->count++];
    *finding = (struct finding){
        .requirement = requirement,
        .is_met = requirement == HOST_FALLBACKS ? observed <= wanted : observed >= wanted,
        .wanted = wanted,
        .observed = observed,
    };
    char texts[2][VALUE_TEXT_BYTES];
    enum unit unit = requirements[requirement].unit;
    snprintf(finding->summary, sizeof finding->summary, "wanted %s, observed %s",
             value_text(texts[0], unit, wanted), value_text(texts[1], unit, observed));
    snprintf(finding->evidence, sizeof finding->evidence, "%s", evidence);
}

/* For a requirement that is met by trying it. */
static void find_by_trial(sm86t_verdict *verdict, enum requirement requirement, uint64_t wanted,
                          sm86t_status status, const char *evidence)
{
    bool worked = status == SM86T_OK;
    find(verdict, requirement, wanted, worked ? wanted : 0, worked ? evidence : sm86t_last_error());
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Free memory may be in pieces, so the range is really mapped, and its last byte written. */
static sm86t_status map_range(sm86t_device *device, uint64_t end)
{
    void *range;
    TRY(device_allocate(device, &range, end));
    sm86t_status status = device_clear(device, (char *)range + end - 1, 1, NULL);
    if (status == SM86T_OK)
        status = sm86t_device_synchronize(device, NULL);
    device_release(device, range);
    return status;
}

static sm86t_status check_emitted_code(sm86t_device *device)
{
    if (!(device_target(device)->backends & SM86T_BACKEND_SM86))
        return self_check(device, SM86T_BACKEND_PTX);
    sm86t_status status = self_check(device, SM86T_BACKEND_SM86);
    if (status != SM86T_ERROR_DEVICE)
        return status;

    /* A fault spoils the context, and then PTX cannot run in this process either. */
    char note[ERROR_MESSAGE_BYTES / 2];
    snprintf(note, sizeof note, SELF_CHECK_NOTE ": %s", sm86t_last_error());
    if (device_wait_idle(device) != SM86T_OK)
        return failure(status, "%s; run again with SM86TRAIN_CODEGEN=ptx", note);
    device_give_up_cubins(device);
    device_set_note(device, note);
    status = self_check(device, SM86T_BACKEND_PTX);
    return status == SM86T_OK ? status : failure_within(status, "%s; and so did the PTX", note);
}

static sm86t_status queue_a_clear(void *device, sm86t_stream stream)
{
    return device_clear(device, device_index_flag(device), sizeof(uint32_t), stream);
}

static sm86t_status judge_launches(sm86t_verdict *verdict)
{
    sm86t_device *device = verdict->device;
    sm86t_status launched = check_emitted_code(device);
    if (launched == SM86T_ERROR_OUT_OF_MEMORY || launched == SM86T_ERROR_INVALID)
        return launched; /* that says nothing of the device */
    find_by_trial(verdict, SUBMISSION, true, launched,
                  "our kernels ran, and agreed with the CPU device");

    double seconds;
    find_by_trial(verdict, TIMESTAMPS, true,
                  device_time(device, &seconds, queue_a_clear, device, NULL),
                  "the device timed some work between two events");
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    TRY(sm86t_device_describe(device, &info));
    find(verdict, HOST_FALLBACKS, 0, info.cpu_kernels, "counted over those kernels");
    for (enum requirement part = RESOURCE_MANAGER; part <= GPFIFO; part++)
        find(verdict, part, true, launched == SM86T_OK,
             launched == SM86T_OK ? "provided by the driver, as a completed launch shows"
                                  : "provided by the driver, but no launch came out right");
    device_reset_counts(device);
    return SM86T_OK;
}

static sm86t_status judge(sm86t_verdict *verdict, const sm86t_requirements *wanted)
{
    static const char by_driver[] = "as the driver reports it";
    sm86t_device *device = verdict->device;
    const sm86t_target *target = device_target(device);
    struct device_facts facts;
    TRY(device_observe(device, &facts));
    if (target->backends & SM86T_BACKEND_CPU) {
        find(verdict, FREE_MEMORY, larger(wanted->free_memory_bytes, wanted->mapped_range_end),
             facts.free_bytes, "as the system reports it");
        return SM86T_OK;
    }
    uint32_t least =
        target->backends & SM86T_BACKEND_SM86 ? CAPABILITY_FOR_CUBINS : CAPABILITY_FOR_PTX;
    uint64_t range_end = wanted->mapped_range_end ? wanted->mapped_range_end : MEBIBYTE;
    find(verdict, COMPUTE_CAPABILITY, larger(wanted->compute_capability, least),
         target->compute_capability, by_driver);
    find(verdict, FREE_MEMORY, wanted->free_memory_bytes, facts.free_bytes, by_driver);
    find_by_trial(verdict, MAPPED_RANGE_END, range_end, map_range(device, range_end),
                  "one range of that length was mapped, and its end written");
    find(verdict, GRID_X, wanted->grid_x ? wanted->grid_x : GPU_MAX_GRID_X, facts.largest_grid_x,
         by_driver);
    find(verdict, UNIFIED_ADDRESSING, true, facts.has_unified_addressing, by_driver);
    return target->backends & SM86T_BACKEND_PTX ? judge_launches(verdict) : SM86T_OK;
}

sm86t_status admission_judge(sm86t_verdict **out, sm86t_device *device,
                             const sm86t_requirements *wanted)
{
    sm86t_verdict *verdict = MEMORY_NEW(sm86t_verdict, 1);
    if (!verdict) {
        sm86t_device_free(device);
        return failure_out_of_memory();
    }
    verdict->device = device;
    sm86t_status status = judge(verdict, wanted);
    if (status == SM86T_OK)
        *out = verdict;
    else
        sm86t_verdict_free(verdict);
    return status;
}

sm86t_device *admission_device(const sm86t_verdict *verdict)
{
    return verdict->device;
}

sm86t_status admission_keep(const sm86t_verdict *verdict)
{
    struct device_records *records;
    TRY(device_cache_records(verdict->device, &records));
    records->verdict = memory_duplicate(verdict, sizeof *verdict);
    return records->verdict ? SM86T_OK : failure_out_of_memory();
}

void sm86t_verdict_free(sm86t_verdict *verdict)
{
    if (verdict)
        sm86t_device_free(verdict->device);
    memory_free(verdict);
}

sm86t_status sm86t_verdict_check(const sm86t_verdict *verdict)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    TRY(sm86t_verdict_describe_device(verdict, &info));
    const struct finding *first = NULL;
    for (const struct finding *at = verdict->findings; at < verdict->findings + verdict->count;
         at++) {
        if (at->is_met)
            continue;
        if (!first)
            error_set("%s is refused for", info.name);
        error_set("%s%s %s (%s)", sm86t_last_error(), first ? "," : "",
                  requirements[at->requirement].name, at->summary);
        first = first ? first : at;
    }
    if (!first)
        return SM86T_OK;
    const char *advice = requirements[first->requirement].advice;
    return failure(SM86T_ERROR_NO_DEVICE, "%s: %s", sm86t_last_error(),
                   advice ? advice : first->evidence);
}

sm86t_status sm86t_verdict_describe_device(const sm86t_verdict *verdict, sm86t_device_info *info)
{
    REQUIRE(verdict, "the verdict is NULL");
    return sm86t_device_describe(verdict->device, info);
}

uint32_t sm86t_verdict_count(const sm86t_verdict *verdict)
{
    return verdict ? verdict->count : 0;
}

sm86t_status sm86t_verdict_at(const sm86t_verdict *verdict, uint32_t index, sm86t_finding *finding)
{
    REQUIRE(index < sm86t_verdict_count(verdict), "there is no finding %u: the verdict has %u",
            index, sm86t_verdict_count(verdict));
    const struct finding *found = &verdict->findings[index];
    sm86t_finding ours = {
        .is_met = found->is_met,
        .requirement = requirements[found->requirement].name,
        .wanted = found->wanted,
        .observed = found->observed,
        .summary = found->summary,
        .evidence = found->evidence,
    };
    return SIZED_WRITE(finding, ours);
}
