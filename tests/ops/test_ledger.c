/* The ledger's readiness, under evidence that the test writes. */
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* As the specification lists them. */
static const char names[] =
    "GradientAccumulatorClear IncomingGradientClear InputTransfer EmbeddingGather1024 "
    "LayerNormForward1024 LayerNormForward64 LayerNormForward256 DenseHMMAForward "
    "AttentionHMMAForward RoutedHMMAForward QKVRoPEForward CausalSoftmaxForward256 "
    "HeadMajorTokenPermutation TokenHashRoute RoutingTelemetry RoutedGather GELUForward "
    "InverseRouteGather ResidualAdd NegativeClassRNG ClassRowGather256 PositiveClassDot "
    "ImportanceCorrection CandidateConcatenate SampledCrossEntropy LossSeed "
    "CachedCrossEntropyBackward CandidateSplit AdjointCopy DenseHMMAReverse LayerNormBackward1024 "
    "LayerNormBackward64 LayerNormBackward256 LayerNormParameterGradient1024 "
    "LayerNormParameterGradient64 LayerNormParameterGradient256 QKVRoPEBackward "
    "AttentionHMMAReverse SoftmaxBackward256 TokenHeadPermutationBackward RoutedGatherBackward "
    "RoutedHMMAReverse GELUBackward InverseRouteBackward ResidualBackward "
    "PositiveClassDotBackward ClassRowScatter256 AdjointAccumulate EmbeddingScatter1024 "
    "GradientAccumulate ReductionScratchClear GradientSquareReduction GradientPartialReduction "
    "DeviceClipScale DeviceGradientScale AdamW CrossEntropyRowsLaunch CrossEntropyPartialLaunch "
    "CrossEntropyFinalizeLaunch EmbeddingScatter512 ";

static sm86t_ledger *bare;
static sm86t_device *emu;
static char path[PATH_MAX];

static int set_up(void **state)
{
    (void)state;
    snprintf(path, sizeof path, "%s/evidence.yaml", scratch_folder());
    return sm86t_ledger_create(&bare, NULL) || sm86t_device_open(&emu, "emu", NULL);
}

static int tear_down(void **state)
{
    (void)state;
    sm86t_ledger_free(bare);
    sm86t_device_free(emu);
    return 0;
}

static sm86t_obligation row_at(const sm86t_ledger *ledger, uint32_t index)
{
    sm86t_obligation row = SM86T_INIT(sm86t_obligation);
    assert_ok(sm86t_ledger_at(ledger, index, &row));
    return row;
}

static sm86t_obligation row_named(const sm86t_ledger *ledger, const char *name)
{
    uint32_t index = 0;
    while (strcmp(row_at(ledger, index).name, name) != 0)
        index++;
    return row_at(ledger, index);
}

static void without_evidence_all_sixty_have_their_emitters(void **state)
{
    (void)state;
    char listed[sizeof names + SM86T_VARIANT_BYTES];
    size_t used = 0;
    assert_int_equal(sm86t_ledger_count(bare), 60);
    for (uint32_t at = 0; at < 60 && used < sizeof names; at++) {
        sm86t_obligation row = row_at(bare, at);
        if (row.readiness != SM86T_READINESS_EMITTER_PRESENT)
            fail_msg("%s is %s: %s", row.name, sm86t_readiness_name(row.readiness), row.reason);
        assert_int_equal(row.op_count == 0, strcmp(row.name, "InputTransfer") == 0);
        used += snprintf(listed + used, sizeof listed - used, "%s ", row.name);
    }
    assert_string_equal(listed, names);
}

static void each_is_planned_as_its_name_says(void **state)
{
    (void)state;
    for (uint32_t at = 0; at < sm86t_ledger_count(bare); at++) {
        sm86t_obligation row = row_at(bare, at);
        const char *digits = strpbrk(row.name, "0123456789");
        for (uint32_t op = 0; op < row.op_count; op++) {
            const sm86t_plan *plan;
            sm86t_plan_result result = SM86T_INIT(sm86t_plan_result);
            char width[32];
            assert_ok(sm86t_ledger_plan(bare, at, op, &plan));
            assert_ok(sm86t_plan_manifest(plan, 0, &result));
            snprintf(width, sizeof width, "%lld", (long long)result.manifest->extents->width);
            if (digits)
                assert_string_equal(width, digits);
            bool has_hmma = false;
            for (uint32_t launch = 0; sm86t_plan_manifest(plan, launch, &result) == SM86T_OK;
                 launch++)
                has_hmma |= strstr(result.manifest->program, "HMMA") != NULL;
            assert_int_equal(has_hmma, strstr(row.name, "HMMA") != NULL);
        }
    }
}

struct record {
    const char *emulated;
    const char *results;
    sm86t_readiness wanted;
    const char *reason;
    bool is_stale;   /* of another image */
    bool is_smaller; /* timed at less than the whole size */
};

#define TOOK(backend, nanoseconds)                                                                 \
    "{backend: " backend ", outcome: passed, nanoseconds: " #nanoseconds "}"
#define FAILED "{backend: sm86, outcome: failed}"

/* One trial, of the obligation's first op, with a roofline of 70 microseconds. */
static sm86t_ledger *ledger_with(const char *name, const struct record *record)
{
    sm86t_trial trial = SM86T_INIT(sm86t_trial);
    char images[2 * SM86T_SHA256_BYTES + 1];
    char text[1024];
    assert_ok(sm86t_trial_describe(emu, row_named(bare, name).first_entry, &trial));
    trial.images[0] ^= record->is_stale;
    for (size_t at = 0; at < sizeof trial.images; at++)
        snprintf(images + 2 * at, sizeof "ff", "%02x", trial.images[at]);
    snprintf(text, sizeof text,
             "format: sm86train-evidence\nformat_version: 1\ncard: made up\n%s\ntrials:\n"
             "- {contract: %s, images: '%s', work: %.0f, roofline_nanoseconds: 70000,\n"
             "   results: [%s]}\n",
             record->emulated, trial.contract, images, trial.work / (1 + record->is_smaller),
             record->results);
    write_whole_file(path, text, strlen(text));
    sm86t_ledger *ledger;
    assert_ok(sm86t_ledger_create(&ledger, path));
    return ledger;
}

static void readiness_follows_the_evidence_for_these_images(void **state)
{
    (void)state;
    const char *card = "emulated: false";
    const struct record records[] = {
        {"emulated: true", TOOK("sm86", 1), SM86T_READINESS_EMULATOR_CORRECT, "emulator"},
        {"", TOOK("sm86", 1), SM86T_READINESS_EMULATOR_CORRECT, "emulator"},
        {card, TOOK("sm86", 103000), SM86T_READINESS_PERFORMANCE_QUALIFIED},
        {card, TOOK("sm86", 104000), SM86T_READINESS_HARDWARE_CORRECT, "69%"},
        {card, TOOK("sm86", 1), SM86T_READINESS_HARDWARE_CORRECT, "size", .is_smaller = true},
        {card, TOOK("sm86", 1), SM86T_READINESS_EMITTER_PRESENT, "no trial", .is_stale = true},
        {card, TOOK("ptx", 1), SM86T_READINESS_EMITTER_PRESENT, "PTX twins"},
        {card, TOOK("cublaslt", 1), SM86T_READINESS_EMITTER_PRESENT, "not be tried"},
        {card, FAILED ", " TOOK("ptx", 1), SM86T_READINESS_EMITTER_PRESENT, "failed"},
    };
    for (size_t at = 0; at < sizeof records / sizeof records[0]; at++) {
        sm86t_ledger *ledger = ledger_with("LayerNormForward256", &records[at]);
        sm86t_obligation row = row_named(ledger, "LayerNormForward256");
        assert_int_equal(row.readiness, records[at].wanted);
        assert_true(records[at].reason ? strstr(row.reason, records[at].reason) != NULL
                                       : !row.reason);
        assert_int_equal(row_named(ledger, "LayerNormForward64").readiness,
                         SM86T_READINESS_EMITTER_PRESENT);
        assert_int_equal(row_named(ledger, "InputTransfer").readiness,
                         row.readiness - (row.readiness > SM86T_READINESS_HARDWARE_CORRECT));
        sm86t_ledger_free(ledger);
    }
}

static void an_obligation_is_as_ready_as_its_weakest_op(void **state)
{
    (void)state;
    sm86t_ledger *ledger =
        ledger_with("AttentionHMMAForward", &(struct record){"", TOOK("sm86", 1)});
    assert_int_equal(row_named(ledger, "AttentionHMMAForward").readiness,
                     SM86T_READINESS_EMITTER_PRESENT);
    sm86t_ledger_free(ledger);
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    sm86t_ledger *ledger = NULL;
    sm86t_obligation row = SM86T_INIT(sm86t_obligation);
    const sm86t_plan *plan;
    assert_refused(sm86t_ledger_create(&ledger, "absent.yaml"), SM86T_ERROR_IO, "absent.yaml");
    write_whole_file(path, "[]", 2);
    assert_refused(sm86t_ledger_create(&ledger, path), SM86T_ERROR_FORMAT, "qualify wrote");
    assert_null(ledger);
    assert_refused(sm86t_ledger_at(bare, 60, &row), SM86T_ERROR_INVALID, "no obligation 60");
    assert_refused(sm86t_ledger_plan(bare, 0, 1, &plan), SM86T_ERROR_INVALID, "no op 1");
    assert_null(sm86t_readiness_name(SM86T_READINESS_PERFORMANCE_QUALIFIED + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_evidence_all_sixty_have_their_emitters),
        cmocka_unit_test(each_is_planned_as_its_name_says),
        cmocka_unit_test(readiness_follows_the_evidence_for_these_images),
        cmocka_unit_test(an_obligation_is_as_ready_as_its_weakest_op),
        cmocka_unit_test(mistakes_are_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
