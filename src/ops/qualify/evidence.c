#include "ops/qualify/evidence.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/tree.h"
#include "ops/device_cache.h"
#include "ops/kernel.h"
#include "runtime/open.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_MULTIPROCESSORS = 4096
};

static const struct tree_format format = {"sm86train-evidence", 1,
                                          "a file that sm86train qualify wrote"};

void evidence_images(const sm86t_plan *plan, uint8_t images[SM86T_SHA256_BYTES])
{
    struct sha256 hash;
    sha256_start(&hash);
    for (size_t i = 0; i < plan->launch_count; i++)
        sha256_add(&hash, plan->launches[i].kernel->sha256, SM86T_SHA256_BYTES);
    sha256_finish(&hash, images);
}

double evidence_work(const struct op_problem *problem)
{
    const sm86t_extents *extents = &problem->extents;
    return fmax(1, (double)extents->elements *
                       fmax(1, (double)(extents->keys ? extents->keys : extents->depth)));
}

struct evidence_trial evidence_find(const sm86t_evidence *evidence, const sm86t_plan *plan)
{
    struct evidence_trial found = {0};
    if (!evidence)
        return found;
    uint8_t images[SM86T_SHA256_BYTES];
    evidence_images(plan, images);
    struct sha256_text wanted = sha256_text(images);

    double nearest = INFINITY;
    sm86t_backend failed = 0; /* a kernel that was wrong at any size is wrong */
    for (size_t i = 0; i < evidence->count; i++) {
        const struct evidence_trial *trial = &evidence->trials[i];
        if (trial->contract != plan->request.problem.contract ||
            strcmp(trial->images.text, wanted.text) != 0)
            continue;
        double distance = fabs(log(trial->work / evidence_work(&plan->request.problem)));
        failed |= trial->finding.failed;
        if (distance < nearest) {
            nearest = distance;
            found = *trial;
        }
    }
    found.finding.failed = failed;
    return found;
}

static sm86t_status read_amount(const struct tree *tree, const yaml_node_t *map, const char *key,
                                double *out)
{
    uint64_t number;
    TRY(tree_read_number(tree, map, key, &number));
    *out = (double)number;
    return SM86T_OK;
}

static sm86t_status read_result(const struct tree *tree, const yaml_node_t *result,
                                struct evidence_finding *finding)
{
    const char *backend;
    const char *outcome;
    TRY(tree_read_text(tree, result, "backend", &backend));
    TRY(tree_read_text(tree, result, "outcome", &outcome));
    int bit = 0;
    while (bit < EVIDENCE_BACKENDS && strcmp(sm86t_backend_name(1U << bit), backend) != 0)
        bit++;
    if (bit == EVIDENCE_BACKENDS)
        return tree_refuse(result, "backend", "must be sm86, ptx or cublaslt");
    if (strcmp(outcome, "passed") == 0)
        return read_amount(tree, result, "nanoseconds", &finding->nanoseconds[bit]);
    if (strcmp(outcome, "failed") == 0)
        finding->failed |= 1U << bit;
    else if (strcmp(outcome, "unavailable") != 0)
        return tree_refuse(result, "outcome", "must be passed, failed or unavailable");
    return SM86T_OK;
}

static sm86t_status read_trial(const struct tree *tree, const yaml_node_t *node,
                               struct evidence_trial *trial)
{
    const char *contract;
    const char *images;
    const yaml_node_t *results;
    TRY(tree_read_text(tree, node, "contract", &contract));
    TRY(tree_read_text(tree, node, "images", &images));
    TRY(read_amount(tree, node, "work", &trial->work));
    TRY(tree_read_list(tree, node, "results", &results));
    if (tree_find(tree, node, "roofline_nanoseconds"))
        TRY(read_amount(tree, node, "roofline_nanoseconds", &trial->roofline_nanoseconds));
    if (contract_find(&trial->contract, contract) != SM86T_OK)
        trial->contract = NULL; /* an op of a later version, which no plan will ask about */
    snprintf(trial->images.text, sizeof trial->images.text, "%s", images);
    trial->work = fmax(1, trial->work);
    for (size_t at = 0; at < tree_count(results); at++)
        TRY(read_result(tree, tree_item(tree, results, at), &trial->finding));
    return SM86T_OK;
}

/* Evidence is a real card's only if it says so. */
static sm86t_status read_card(const struct tree *tree, sm86t_evidence *evidence)
{
    const yaml_node_t *root = tree_root(tree);
    const char *emulated = tree_text(tree_find(tree, root, "emulated"));
    const yaml_node_t *size = tree_find(tree, root, "multiprocessors");
    const char *card;
    uint64_t multiprocessors = 0;
    TRY(tree_read_text(tree, root, "card", &card));
    if (size)
        TRY(tree_read_number(tree, root, "multiprocessors", &multiprocessors));
    if (multiprocessors > MOST_MULTIPROCESSORS)
        return tree_refuse(size, "multiprocessors", "is more than any card has");
    snprintf(evidence->card, sizeof evidence->card, "%s", card);
    evidence->is_emulated = !emulated || strcmp(emulated, "false") != 0;
    evidence->multiprocessors = (uint32_t)multiprocessors;
    return SM86T_OK;
}

static sm86t_status read_tree(sm86t_evidence **out, const struct tree *tree)
{
    const yaml_node_t *trials;
    sm86t_evidence header = {0};
    TRY(read_card(tree, &header));
    TRY(tree_read_list(tree, tree_root(tree), "trials", &trials));
    header.count = tree_count(trials);
    *out = memory_allocate(1, sizeof header + header.count * sizeof header.trials[0]);
    if (!*out)
        return failure_out_of_memory();
    **out = header;
    for (size_t at = 0; at < header.count; at++)
        TRY(read_trial(tree, tree_item(tree, trials, at), &(*out)->trials[at]));
    return SM86T_OK;
}

static sm86t_status read_text(sm86t_evidence **out, const struct buffer *text)
{
    struct tree tree;
    sm86t_evidence *evidence = NULL;
    TRY(tree_parse(&tree, text, &format));
    sm86t_status status = read_tree(&evidence, &tree);
    tree_free(&tree);
    if (status != SM86T_OK) {
        memory_free(evidence);
        return status;
    }
    sha256_of(text->data, text->size, evidence->sha256);
    *out = evidence;
    return SM86T_OK;
}

sm86t_status evidence_read(sm86t_evidence **out, const char *path)
{
    struct buffer text = {0};
    sm86t_status status = file_read_whole(path, TREE_MOST_BYTES, &text);
    if (status == SM86T_OK) {
        status = read_text(out, &text);
        if (status != SM86T_OK)
            error_prefix("%s", path);
    }
    buffer_free(&text);
    return status == SM86T_OK ? status : failure_within(status, "the evidence");
}

/* After the device's own note, which may say why it runs PTX. */
static sm86t_status note_other_card(sm86t_device *device, const char *path, const char *theirs,
                                    const char *ours)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    char note[ERROR_MESSAGE_BYTES];
    TRY(sm86t_device_describe(device, &info));
    snprintf(note, sizeof note, "%s%s%.300s is not used: it is evidence of %.300s, and this is %s",
             info.note ? info.note : "", info.note ? "; " : "", path, theirs, ours);
    device_set_note(device, note);
    return SM86T_OK;
}

sm86t_status evidence_attach(sm86t_device *device, const char *path)
{
    struct device_records *records;
    struct device_rating rating;
    TRY(device_cache_records(device, &records));
    TRY(device_rate(device, &rating));
    TRY(evidence_read(&records->evidence, path));
    if (strcmp(records->evidence->card, rating.card) != 0)
        return note_other_card(device, path, records->evidence->card, rating.card);
    device_set_evidence(device, records->evidence);
    return SM86T_OK;
}
