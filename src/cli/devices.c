/* sm86train devices: each device, and the verdict of admission on it. */
#include "cli.h"
#include "document.h"

enum {
    FORMAT_VERSION = 1,
    MEBIBYTE = 1 << 20,
    GIBIBYTE = 1 << 30,
    MOST_GIBIBYTES = 1000000
};

enum {
    OPTION_YAML,
    OPTION_DEVICE,
    OPTION_MEMORY
};

struct listing {
    sm86t_device_options options;
    struct document *document; /* NULL for plain text */
    bool any_admitted;
};

/* A device that could not be judged has only a name and a refusal. */
struct entry {
    const char *name;
    const char *refusal; /* NULL if it is admitted */
    const sm86t_verdict *verdict;
    sm86t_device_info info;
};

static sm86t_finding finding_at(const sm86t_verdict *verdict, uint32_t index)
{
    sm86t_finding finding = SM86T_INIT(sm86t_finding);
    cli_check(sm86t_verdict_at(verdict, index, &finding));
    return finding;
}

static void print_entry(const struct entry *entry)
{
    if (!entry->verdict) {
        printf("%s: not available\n    %s\n\n", entry->name, entry->refusal);
        return;
    }
    printf("%s: %s\n    %s, %llu MiB\n", entry->name, entry->refusal ? "refused" : "admitted",
           entry->info.description, (unsigned long long)entry->info.memory_bytes / MEBIBYTE);
    if (entry->info.note)
        printf("    %s\n", entry->info.note);
    for (uint32_t at = 0; at < sm86t_verdict_count(entry->verdict); at++) {
        sm86t_finding finding = finding_at(entry->verdict, at);
        printf("    %-5s %-18s  %s: %s\n", finding.is_met ? "met" : "UNMET", finding.requirement,
               finding.summary, finding.evidence);
    }
    if (entry->refusal)
        printf("    %s\n", entry->refusal);
    putchar('\n');
}

static void write_facts(struct document *document, const sm86t_device_info *info)
{
    document_text(document, "description", info->description);
    document_text(document, "note", info->note);
    document_truth(document, "emulated", info->is_emulated);
    document_number(document, "memory_bytes", (int64_t)info->memory_bytes);
    document_number(document, "compute_capability", info->target->compute_capability);
    document_number(document, "multiprocessors", info->target->multiprocessors);
    document_number(document, "driver_version", info->driver_version);
    document_begin_list(document, "backends", DOCUMENT_ONE_LINE);
    for (sm86t_backend rest = info->target->backends; rest; rest &= rest - 1)
        document_text(document, NULL, sm86t_backend_name(rest & -rest));
    document_end_list(document);
}

static void write_entry(struct document *document, const struct entry *entry)
{
    document_begin_map(document, NULL, DOCUMENT_LINES);
    document_text(document, "name", entry->name);
    document_truth(document, "admitted", !entry->refusal);
    document_text(document, "refusal", entry->refusal);
    if (entry->verdict)
        write_facts(document, &entry->info);
    document_begin_list(document, "findings", DOCUMENT_LINES);
    for (uint32_t at = 0; at < sm86t_verdict_count(entry->verdict); at++) {
        sm86t_finding finding = finding_at(entry->verdict, at);
        document_begin_map(document, NULL, DOCUMENT_ONE_LINE);
        document_text(document, "requirement", finding.requirement);
        document_truth(document, "met", finding.is_met);
        document_number(document, "wanted", (int64_t)finding.wanted);
        document_number(document, "observed", (int64_t)finding.observed);
        document_text(document, "evidence", finding.evidence);
        document_end_map(document);
    }
    document_end_list(document);
    document_end_map(document);
}

static void list_device(struct listing *listing, const char *name)
{
    sm86t_verdict *verdict = NULL;
    struct entry entry = {name, .info = SM86T_INIT(sm86t_device_info)};
    sm86t_status status = sm86t_verdict_create(&verdict, name, &listing->options);
    if (status == SM86T_ERROR_INVALID)
        cli_fail(CLI_EXIT_USAGE, "%s", sm86t_last_error());
    if (status == SM86T_OK) {
        cli_check(sm86t_verdict_describe_device(verdict, &entry.info));
        entry.name = entry.info.name;
        entry.verdict = verdict;
        status = sm86t_verdict_check(verdict);
    }
    entry.refusal = status == SM86T_OK ? NULL : sm86t_last_error();
    listing->any_admitted |= status == SM86T_OK;
    if (listing->document)
        write_entry(listing->document, &entry);
    else
        print_entry(&entry);
    sm86t_verdict_free(verdict);
}

/* In the order that "auto" tries them. With no GPU, cuda:0 is listed to say why. */
static void list_all(struct listing *listing)
{
    uint32_t count = 0;
    sm86t_gpu_count(&count);
    for (uint32_t ordinal = 0; ordinal == 0 || ordinal < count; ordinal++) {
        char name[sizeof "cuda:4294967295"];
        snprintf(name, sizeof name, "cuda:%u", ordinal);
        list_device(listing, name);
    }
    list_device(listing, "cpu");
    list_device(listing, "emu");
}

static void run(const struct cli_arguments *arguments)
{
    const char *only = arguments->values[OPTION_DEVICE];
    sm86t_requirements requirements = SM86T_INIT(sm86t_requirements);
    requirements.free_memory_bytes =
        (uint64_t)(cli_real(arguments, OPTION_MEMORY, 0, MOST_GIBIBYTES, 0) * GIBIBYTE);
    struct document document;
    struct listing listing = {{sizeof listing.options, .requirements = &requirements}};
    if (arguments->values[OPTION_YAML]) {
        listing.document = &document;
        document_begin(&document, stdout, "the output", "sm86train-devices", FORMAT_VERSION);
        document_begin_list(&document, "devices", DOCUMENT_LINES);
    }
    if (only)
        list_device(&listing, only);
    else
        list_all(&listing);
    if (listing.document) {
        document_end_list(&document);
        document_end(&document);
    }
    if (only && !listing.any_admitted)
        cli_fail(CLI_EXIT_FAILED, "%s is not admitted", only);
}

const struct cli_command cli_devices = {
    .name = "devices",
    .summary = "Lists the devices, and why each is admitted or refused.",
    .options =
        {
            [OPTION_YAML] = {"yaml", NULL, "print YAML"},
            [OPTION_DEVICE] = {"device", "D", "only this one, and fail unless it is admitted"},
            [OPTION_MEMORY] = {"memory", "GIB", "require this much free memory"},
        },
    .run = run,
};
