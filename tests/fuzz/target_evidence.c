/* An input is a file of evidence. If it has a trial of a certain op, that is resolved by it. */
#include "base/buffer.h"
#include "base/memory.h"
#include "fuzz/fuzz.h"
#include "ops/catalogue.h"
#include "ops/qualify/evidence.h"

#include <string.h>

static struct op_request request;
static sm86t_plan *tried;

static void prepare(void)
{
    for (uint32_t entry = 0; !entry || strcmp(request.problem.contract->name, "add") != 0; entry++)
        assert_ok(catalogue_request(&request, entry, &(struct halvings){0}));
    assert_ok(plan_create_for(NULL, NULL, &tried, &request));
    uint8_t images[SM86T_SHA256_BYTES];
    evidence_images(tried, images);
    struct buffer text = {0};
    buffer_printf(&text,
                  "format: sm86train-evidence\nformat_version: 1\ncard: \"A card, 82 SMs\"\n"
                  "emulated: false\nmultiprocessors: 82\ntrials:\n"
                  "- {contract: from_a_later_version, images: '', work: 1, results: []}\n"
                  "- contract: add\n  images: %s\n  work: 1024\n  roofline_nanoseconds: 9\n"
                  "  results:\n  - backend: sm86\n    outcome: passed\n    nanoseconds: 12\n"
                  "  - {backend: ptx, outcome: failed}\n"
                  "  - {backend: cublaslt, outcome: unavailable}\n",
                  sha256_text(images).text);
    fuzz_seed_text(text.data);
    buffer_free(&text);
}

static sm86t_status read_input(struct fuzz_span input)
{
    sm86t_evidence *evidence;
    sm86t_plan *plan = NULL;
    fuzz_write("evidence.yaml", input);
    TRY(evidence_read(&evidence, "evidence.yaml"));
    struct evidence_trial trial = evidence_find(evidence, tried);
    sm86t_target target = {sizeof target, .evidence = evidence};
    if (trial.contract && plan_create_for(NULL, &target, &plan, &request) == SM86T_OK) {
        sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
        assert_ok(sm86t_plan_describe(plan, &info));
        assert_false(info.backend & trial.finding.failed);
    }
    sm86t_plan_free(plan);
    memory_free(evidence);
    return SM86T_OK;
}

const struct fuzz_target fuzz_evidence = {"evidence", prepare, read_input, true};
