#include "ops/qualify/evidence.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/sha256.h"
#include "ops/device_cache.h"
#include "ops/kernel.h"
#include "runtime/open.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum {
    FORMAT_VERSION = 1,
    LARGEST_FILE_BYTES = 64 << 20,
    HEX_BYTES = 2 * SM86T_SHA256_BYTES + 1,
};

struct evidence_entry {
    const struct op_contract *contract;
    char images[HEX_BYTES];
    double work;
    struct evidence_finding finding;
};

struct sm86t_evidence {
    size_t count;
    struct evidence_entry entries[];
};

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

struct evidence_finding evidence_find(const sm86t_evidence *evidence, const sm86t_plan *plan)
{
    struct evidence_finding finding = {0};
    if (!evidence)
        return finding;
    uint8_t images[SM86T_SHA256_BYTES];
    char hex[HEX_BYTES];
    evidence_images(plan, images);
    for (size_t i = 0; i < sizeof images; i++)
        snprintf(hex + 2 * i, sizeof "ff", "%02x", images[i]);

    double nearest = INFINITY;
    sm86t_backend failed = 0; /* a kernel that was wrong at any size is wrong */
    for (size_t i = 0; i < evidence->count; i++) {
        const struct evidence_entry *entry = &evidence->entries[i];
        if (entry->contract != plan->request.problem.contract || strcmp(entry->images, hex) != 0)
            continue;
        double distance = fabs(log(entry->work / evidence_work(&plan->request.problem)));
        failed |= entry->finding.failed;
        if (distance < nearest) {
            nearest = distance;
            finding = entry->finding;
        }
    }
    finding.failed = failed;
    return finding;
}

static sm86t_status refuse_at(const yaml_node_t *node, const char *key, const char *rule)
{
    return failure(SM86T_ERROR_FORMAT, "line %zu: %s %s", node->start_mark.line + 1, key, rule);
}

static sm86t_status read_node(yaml_document_t *document, const yaml_node_t *map, const char *key,
                              yaml_node_type_t type, const yaml_node_t **out)
{
    if (map->type != YAML_MAPPING_NODE)
        return refuse_at(map, key, "is missing");
    for (yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *name = yaml_document_get_node(document, pair->key);
        if (name->type != YAML_SCALAR_NODE ||
            strcmp((const char *)name->data.scalar.value, key) != 0)
            continue;
        *out = yaml_document_get_node(document, pair->value);
        if ((*out)->type == type)
            return SM86T_OK;
        return refuse_at(*out, key,
                         type == YAML_SCALAR_NODE ? "must be a single value" : "must be a list");
    }
    return refuse_at(map, key, "is missing");
}

static sm86t_status read_text(yaml_document_t *document, const yaml_node_t *map, const char *key,
                              const char **out)
{
    const yaml_node_t *node;
    TRY(read_node(document, map, key, YAML_SCALAR_NODE, &node));
    *out = (const char *)node->data.scalar.value;
    return SM86T_OK;
}

/* Whole numbers only, which no locale spells differently. */
static sm86t_status read_number(yaml_document_t *document, const yaml_node_t *map, const char *key,
                                double *out)
{
    const yaml_node_t *node;
    TRY(read_node(document, map, key, YAML_SCALAR_NODE, &node));
    const char *text = (const char *)node->data.scalar.value;
    if (!*text || text[strspn(text, "0123456789")])
        return refuse_at(node, key, "must be a whole number that is not negative");
    *out = (double)strtoull(text, NULL, 10);
    return SM86T_OK;
}

static sm86t_status read_result(yaml_document_t *document, const yaml_node_t *result,
                                struct evidence_finding *finding)
{
    const char *backend;
    const char *outcome;
    TRY(read_text(document, result, "backend", &backend));
    TRY(read_text(document, result, "outcome", &outcome));
    int bit = 0;
    while (bit < EVIDENCE_BACKENDS && strcmp(sm86t_backend_name(1U << bit), backend) != 0)
        bit++;
    if (bit == EVIDENCE_BACKENDS)
        return refuse_at(result, "backend", "must be sm86, ptx or cublaslt");
    if (strcmp(outcome, "passed") == 0)
        return read_number(document, result, "nanoseconds", &finding->nanoseconds[bit]);
    if (strcmp(outcome, "failed") == 0)
        finding->failed |= 1U << bit;
    else if (strcmp(outcome, "unavailable") != 0)
        return refuse_at(result, "outcome", "must be passed, failed or unavailable");
    return SM86T_OK;
}

static sm86t_status read_trial(yaml_document_t *document, const yaml_node_t *trial,
                               struct evidence_entry *entry)
{
    const char *contract;
    const char *images;
    const yaml_node_t *results;
    TRY(read_text(document, trial, "contract", &contract));
    TRY(read_text(document, trial, "images", &images));
    TRY(read_number(document, trial, "work", &entry->work));
    TRY(read_node(document, trial, "results", YAML_SEQUENCE_NODE, &results));
    if (contract_find(&entry->contract, contract) != SM86T_OK)
        entry->contract = NULL; /* an op of a later version, which no plan will ask about */
    snprintf(entry->images, sizeof entry->images, "%s", images);
    entry->work = fmax(1, entry->work);
    for (yaml_node_item_t *item = results->data.sequence.items.start;
         item < results->data.sequence.items.top; item++)
        TRY(read_result(document, yaml_document_get_node(document, *item), &entry->finding));
    return SM86T_OK;
}

static sm86t_status read_header(yaml_document_t *document, const yaml_node_t *root,
                                const char **card)
{
    const char *format = "";
    double version;
    if (!root || read_text(document, root, "format", &format) != SM86T_OK ||
        strcmp(format, "sm86train-evidence") != 0)
        return failure(SM86T_ERROR_FORMAT, "it is not a file that sm86train qualify wrote");
    TRY(read_number(document, root, "format_version", &version));
    if (version != FORMAT_VERSION)
        return failure(SM86T_ERROR_FORMAT, "it has format version %g, and this library reads %d",
                       version, FORMAT_VERSION);
    return read_text(document, root, "card", card);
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

static sm86t_status attach_document(sm86t_device *device, yaml_document_t *document,
                                    const char *path)
{
    const yaml_node_t *root = yaml_document_get_root_node(document);
    const yaml_node_t *trials;
    const char *card;
    struct device_rating rating;
    TRY(read_header(document, root, &card));
    TRY(read_node(document, root, "trials", YAML_SEQUENCE_NODE, &trials));
    TRY(device_rate(device, &rating));
    if (strcmp(card, rating.card) != 0)
        return note_other_card(device, path, card, rating.card);

    size_t count = trials->data.sequence.items.top - trials->data.sequence.items.start;
    sm86t_evidence *evidence =
        memory_allocate(1, sizeof *evidence + count * sizeof evidence->entries[0]);
    if (!evidence)
        return failure_out_of_memory();
    TRY(device_cache_keep_evidence(device, evidence));
    for (; evidence->count < count; evidence->count++) {
        yaml_node_item_t item = trials->data.sequence.items.start[evidence->count];
        TRY(read_trial(document, yaml_document_get_node(document, item),
                       &evidence->entries[evidence->count]));
    }
    device_set_evidence(device, evidence);
    return SM86T_OK;
}

static sm86t_status attach_text(sm86t_device *device, const struct buffer *text, const char *path)
{
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser))
        return failure_out_of_memory();
    yaml_parser_set_input_string(&parser, (const unsigned char *)text->data, text->size);
    sm86t_status status;
    if (yaml_parser_load(&parser, &document)) {
        status = attach_document(device, &document, path);
        yaml_document_delete(&document);
    } else if (parser.error == YAML_MEMORY_ERROR) {
        status = failure_out_of_memory();
    } else {
        status = failure(SM86T_ERROR_FORMAT, "line %zu: %s", parser.problem_mark.line + 1,
                         parser.problem);
    }
    yaml_parser_delete(&parser);
    return status == SM86T_OK ? status : failure_within(status, "%s", path);
}

sm86t_status evidence_attach(sm86t_device *device, const char *path)
{
    struct buffer text = {0};
    sm86t_status status = file_read_whole(path, LARGEST_FILE_BYTES, &text);
    if (status == SM86T_OK)
        status = attach_text(device, &text, path);
    buffer_free(&text);
    return status == SM86T_OK ? status : failure_within(status, "the evidence");
}
