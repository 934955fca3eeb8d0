/* Choosing and opening a device. It is in this layer because admitting a GPU runs ops on it. */
#include "runtime/open.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/system.h"
#include "ops/admission.h"
#include "ops/qualify/evidence.h"

#include <stdio.h>
#include <string.h>

struct request {
    uint32_t threads;
    sm86t_requirements requirements;
};

static sm86t_status judge_named(sm86t_verdict **out, const char *name,
                                const struct request *request)
{
    sm86t_device *device;
    TRY(device_open(&device, name, request->threads));
    sm86t_status status = admission_judge(out, device, &request->requirements);
    return status == SM86T_OK ? status : failure_within(status, "cannot open %s", name);
}

static sm86t_status admit_gpu(sm86t_verdict **out, uint32_t ordinal, const struct request *request)
{
    char name[sizeof "cuda:4294967295"];
    snprintf(name, sizeof name, "cuda:%u", ordinal);
    sm86t_verdict *verdict;
    TRY(judge_named(&verdict, name, request));
    sm86t_status status = sm86t_verdict_check(verdict);
    if (status == SM86T_OK)
        *out = verdict;
    else
        sm86t_verdict_free(verdict);
    return status;
}

/* A GPU that is refused or broken is passed over, but a mistake in the caller's settings is not. */
static sm86t_status judge_best(sm86t_verdict **out, const struct request *request)
{
    uint32_t count = 0;
    if (sm86t_gpu_count(&count) == SM86T_OK && count == 0)
        error_set("the driver finds 0 GPUs");
    for (uint32_t ordinal = 0; ordinal < count; ordinal++) {
        sm86t_status status = admit_gpu(out, ordinal, request);
        if (status == SM86T_OK || status == SM86T_ERROR_INVALID)
            return status;
    }
    char note[ERROR_MESSAGE_BYTES];
    snprintf(note, sizeof note, "no GPU is in use: %s", sm86t_last_error());
    TRY(judge_named(out, "cpu", request));
    device_set_note(admission_device(*out), note);
    return SM86T_OK;
}

static bool is_auto(const char *name)
{
    return !name || strcmp(name, "auto") == 0;
}

static sm86t_status judge(sm86t_verdict **out, const char *name, const struct request *request)
{
    if (!is_auto(name))
        return judge_named(out, name, request);
    const char *chosen = system_environment("SM86TRAIN_DEVICE");
    if (is_auto(chosen))
        return judge_best(out, request);
    sm86t_status status = judge_named(out, chosen, request);
    return status == SM86T_OK ? status : failure_within(status, "SM86TRAIN_DEVICE");
}

sm86t_status sm86t_verdict_create(sm86t_verdict **out, const char *name,
                                  const sm86t_device_options *options)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    sm86t_device_options ours;
    TRY(SIZED_READ(ours, options));
    struct request request = {ours.threads};
    TRY(sized_read(&request.requirements, sizeof request.requirements, ours.requirements,
                   "requirements"));

    char earlier[ERROR_MESSAGE_BYTES]; /* trials may fail on the way to a success */
    error_save(earlier);
    TRY(judge(out, name, &request));
    error_restore(earlier);
    return SM86T_OK;
}

static sm86t_status read_evidence(sm86t_device *device, const sm86t_device_options *options)
{
    sm86t_device_options ours;
    TRY(SIZED_READ(ours, options));
    const char *path = ours.evidence ? ours.evidence : system_environment("SM86TRAIN_EVIDENCE");
    if (!path || (device_target(device)->backends & SM86T_BACKEND_CPU))
        return SM86T_OK;
    return evidence_attach(device, path);
}

sm86t_status sm86t_device_open(sm86t_device **out, const char *name,
                               const sm86t_device_options *options)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    sm86t_verdict *verdict;
    TRY(sm86t_verdict_create(&verdict, name, options));
    sm86t_status status = sm86t_verdict_check(verdict);
    if (status == SM86T_OK)
        status = admission_keep(verdict);
    if (status == SM86T_OK)
        status = read_evidence(admission_device(verdict), options);
    if (status == SM86T_OK)
        *out = device_retain(admission_device(verdict));
    sm86t_verdict_free(verdict);
    return status;
}
