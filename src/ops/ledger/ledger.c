/* Works out each obligation's readiness from its images and the evidence for them. */
#include "base/memory.h"
#include "base/sized.h"
#include "ops/catalogue.h"
#include "ops/ledger/obligations.h"
#include "ops/qualify/evidence.h"

#include <sm86train/ledger.h>

#include <stdarg.h>
#include <stdio.h>

enum {
    SM86_TIME = 0, /* in a finding */
    PTX_TIME = 1,
    QUALIFYING_PERCENT = 70,
    LAUNCH_NANOSECONDS = 3000 /* allowed for each launch, which no roofline counts */
};

struct judgement {
    sm86t_readiness readiness;
    char reason[ERROR_MESSAGE_BYTES / 2];
};

struct row {
    struct judgement judgement;
    uint32_t first_entry;
    sm86t_plan *plans[OBLIGATION_MAX_OPS];
};

struct sm86t_ledger {
    struct row rows[OBLIGATION_COUNT];
};

PRINTF_LIKE(2, 3)
static struct judgement judged(sm86t_readiness readiness, const char *format, ...)
{
    struct judgement judgement = {readiness};
    va_list values;
    va_start(values, format);
    vsnprintf(judgement.reason, sizeof judgement.reason, format, values);
    va_end(values);
    return judgement;
}

static struct judgement judge_speed(const sm86t_plan *plan, const struct evidence_trial *trial)
{
    double busy =
        trial->finding.nanoseconds[SM86_TIME] - (double)plan->launch_count * LAUNCH_NANOSECONDS;
    if (trial->work < evidence_work(&plan->request.problem))
        return judged(SM86T_READINESS_HARDWARE_CORRECT, "it was not timed at its whole size");
    if (trial->roofline_nanoseconds <= 0)
        return judged(SM86T_READINESS_HARDWARE_CORRECT, "the card has no rated speeds");
    if (100 * trial->roofline_nanoseconds < QUALIFYING_PERCENT * busy)
        return judged(SM86T_READINESS_HARDWARE_CORRECT,
                      "it reached %d%% of the roofline, and needs %d%%",
                      (int)(100 * trial->roofline_nanoseconds / busy), QUALIFYING_PERCENT);
    return (struct judgement){SM86T_READINESS_PERFORMANCE_QUALIFIED};
}

static struct judgement judge_op(const sm86t_plan *plan, const sm86t_evidence *evidence)
{
    const sm86t_readiness unproven = SM86T_READINESS_EMITTER_PRESENT;
    struct evidence_trial trial = evidence_find(evidence, plan);
    if (!evidence)
        return judged(unproven, "there is no evidence");
    if (!trial.contract)
        return judged(unproven, "the evidence has no trial of these images");
    if (trial.finding.failed & SM86T_BACKEND_SM86)
        return judged(unproven, "these images failed their trial");
    if (trial.finding.nanoseconds[SM86_TIME] <= 0)
        return judged(unproven, trial.finding.nanoseconds[PTX_TIME] > 0
                                    ? "only their PTX twins have run"
                                    : "these images could not be tried");
    if (evidence->is_emulated)
        return judged(SM86T_READINESS_EMULATOR_CORRECT, "the evidence is an emulator's");
    return judge_speed(plan, &trial);
}

/* Each image is decoded again and held against its manifest. */
static sm86t_status build_images(sm86t_plan **out, uint32_t entry, const sm86t_target *target)
{
    struct op_request request;
    sm86t_plan *plan;
    TRY(catalogue_request(&request, entry, &(struct halvings){0}));
    TRY(plan_create_for(NULL, target, &plan, &request));
    sm86t_status status =
        plan->launch_count ? SM86T_OK : failure(SM86T_ERROR_EMIT, "it has no kernel");
    for (uint32_t launch = 0; status == SM86T_OK && launch < plan->launch_count; launch++) {
        sm86t_image_result image = SM86T_INIT(sm86t_image_result);
        status = sm86t_plan_image(plan, launch, &image);
    }
    if (status == SM86T_OK)
        *out = plan;
    else
        sm86t_plan_free(plan);
    return status;
}

static sm86t_status judge_row(struct row *row, uint32_t op_count, const sm86t_evidence *evidence)
{
    sm86t_target target = {sizeof target,
                           .multiprocessors = evidence ? evidence->multiprocessors : 0};
    for (uint32_t op = 0; op < op_count; op++) {
        sm86t_status status = build_images(&row->plans[op], row->first_entry + op, &target);
        if (status == SM86T_ERROR_OUT_OF_MEMORY)
            return status;
        struct judgement judgement =
            row->plans[op] ? judge_op(row->plans[op], evidence)
                           : judged(SM86T_READINESS_EMITTER_ABSENT, "%s", sm86t_last_error());
        if (op == 0 || judgement.readiness < row->judgement.readiness)
            row->judgement = judgement;
    }
    return SM86T_OK;
}

/* Every trial copies its inputs from the host, so any that passed proves the copy as well. */
static struct judgement judge_transfer(const sm86t_ledger *ledger)
{
    sm86t_readiness best = SM86T_READINESS_EMITTER_ABSENT;
    for (size_t at = 0; at < OBLIGATION_COUNT; at++) {
        if (ledger->rows[at].judgement.readiness > best)
            best = ledger->rows[at].judgement.readiness;
    }
    if (best >= SM86T_READINESS_HARDWARE_CORRECT)
        return judged(SM86T_READINESS_HARDWARE_CORRECT, "the driver's copies are not timed");
    if (best == SM86T_READINESS_EMULATOR_CORRECT)
        return judged(best, "the evidence is an emulator's");
    return judged(SM86T_READINESS_EMITTER_PRESENT, "no trial that copied its inputs has passed");
}

static sm86t_status judge_all(sm86t_ledger *ledger, const sm86t_evidence *evidence)
{
    uint32_t entry = catalogue_first_obligation();
    for (size_t at = 0; at < OBLIGATION_COUNT; at++) {
        ledger->rows[at].first_entry = entry;
        entry += obligation_op_count(&obligations[at]);
        TRY(judge_row(&ledger->rows[at], obligation_op_count(&obligations[at]), evidence));
    }
    for (size_t at = 0; at < OBLIGATION_COUNT; at++) {
        if (obligations[at].is_transfer)
            ledger->rows[at].judgement = judge_transfer(ledger);
    }
    return SM86T_OK;
}

sm86t_status sm86t_ledger_create(sm86t_ledger **out, const char *evidence)
{
    REQUIRE(out, "out is NULL");
    *out = NULL;
    sm86t_evidence *found = NULL;
    if (evidence)
        TRY(evidence_read(&found, evidence));
    char earlier[ERROR_MESSAGE_BYTES]; /* an absent emitter is no failure of this call */
    error_save(earlier);
    sm86t_ledger *ledger = MEMORY_NEW(sm86t_ledger, 1);
    sm86t_status status = ledger ? judge_all(ledger, found) : failure_out_of_memory();
    memory_free(found);
    if (status != SM86T_OK) {
        sm86t_ledger_free(ledger);
        return status;
    }
    error_restore(earlier);
    *out = ledger;
    return SM86T_OK;
}

void sm86t_ledger_free(sm86t_ledger *ledger)
{
    for (size_t at = 0; ledger && at < OBLIGATION_COUNT; at++) {
        for (size_t op = 0; op < OBLIGATION_MAX_OPS; op++)
            sm86t_plan_free(ledger->rows[at].plans[op]);
    }
    memory_free(ledger);
}

uint32_t sm86t_ledger_count(const sm86t_ledger *ledger)
{
    return ledger ? OBLIGATION_COUNT : 0;
}

static sm86t_status check_index(const sm86t_ledger *ledger, uint32_t index)
{
    REQUIRE(ledger, "ledger is NULL");
    REQUIRE(index < OBLIGATION_COUNT, "there is no obligation %u: the ledger has %d", index,
            OBLIGATION_COUNT);
    return SM86T_OK;
}

sm86t_status sm86t_ledger_at(const sm86t_ledger *ledger, uint32_t index,
                             sm86t_obligation *obligation)
{
    TRY(check_index(ledger, index));
    const struct row *row = &ledger->rows[index];
    sm86t_obligation ours = {
        .readiness = row->judgement.readiness,
        .name = obligations[index].name,
        .stage = obligations[index].stage,
        .reason = *row->judgement.reason ? row->judgement.reason : NULL,
        .first_entry = row->first_entry,
        .op_count = obligation_op_count(&obligations[index]),
    };
    return SIZED_WRITE(obligation, ours);
}

sm86t_status sm86t_ledger_plan(const sm86t_ledger *ledger, uint32_t index, uint32_t op,
                               const sm86t_plan **plan)
{
    TRY(check_index(ledger, index));
    REQUIRE(plan, "plan is NULL");
    uint32_t count = obligation_op_count(&obligations[index]);
    REQUIRE(op < count, "%s has no op %u: it has %u", obligations[index].name, op, count);
    *plan = ledger->rows[index].plans[op];
    return SM86T_OK;
}

const char *sm86t_readiness_name(sm86t_readiness readiness)
{
    static const char *const names[] = {
        [SM86T_READINESS_EMITTER_ABSENT] = "emitter absent",
        [SM86T_READINESS_EMITTER_PRESENT] = "emitter present",
        [SM86T_READINESS_EMULATOR_CORRECT] = "emulator correct",
        [SM86T_READINESS_HARDWARE_CORRECT] = "hardware correct",
        [SM86T_READINESS_PERFORMANCE_QUALIFIED] = "performance qualified",
    };
    return readiness < COUNT_OF(names) ? names[readiness] : NULL;
}
