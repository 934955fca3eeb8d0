/* sm86train qualify: checks and times every kernel on a card, and writes the evidence. */
#include "cli.h"
#include "document.h"
#include "trials.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1
};

enum {
    OPTION_DEVICE,
    OPTION_OUT,
    OPTION_ONLY,
    OPTION_LEDGER,
    OPTION_YAML
};

static const char *const outcomes[] = {
    [SM86T_OUTCOME_UNAVAILABLE] = "unavailable",
    [SM86T_OUTCOME_PASSED] = "passed",
    [SM86T_OUTCOME_FAILED] = "failed",
};

struct report {
    FILE *table; /* where people read */
    FILE *stream;
    struct document document;
    int entries, failures;
    int counts[TRIAL_BACKENDS][COUNT_OF(outcomes)];
    char lacks[TRIAL_BACKENDS]
              [SM86T_TRIAL_TEXT_BYTES]; /* the latest reason that each was unavailable */
};

static void write_result(struct document *document, sm86t_backend backend, const sm86t_trial *trial)
{
    document_begin_map(document, NULL, DOCUMENT_ONE_LINE);
    document_text(document, "backend", sm86t_backend_name(backend));
    document_text(document, "outcome", outcomes[trial->outcome]);
    if (trial->outcome == SM86T_OUTCOME_PASSED) {
        document_number(document, "nanoseconds", llround(fmax(1, trial->seconds * 1e9)));
        document_number(document, "error_percent", (int64_t)ceil(100 * trial->error));
    } else {
        document_text(document, "message", trial->message);
    }
    document_end_map(document);
}

static void write_entry(struct document *document, const sm86t_trial *shown,
                        const sm86t_trial *trials)
{
    document_begin_map(document, NULL, DOCUMENT_LINES);
    document_text(document, "contract", shown->contract);
    document_text(document, "operands", shown->operands);
    document_number(document, "work", llround(shown->work));
    document_number(document, "roofline_nanoseconds", llround(shown->roofline_seconds * 1e9));
    document_hash(document, "images", shown->images);
    document_begin_list(document, "kernels", DOCUMENT_LINES);
    for (uint32_t at = 0; at < shown->kernel_count; at++) {
        document_begin_map(document, NULL, DOCUMENT_ONE_LINE);
        document_text(document, "variant", shown->variants[at]);
        document_hash(document, "sha256", shown->sha256[at]);
        document_end_map(document);
    }
    document_end_list(document);
    document_begin_list(document, "results", DOCUMENT_LINES);
    for (int at = 0; at < TRIAL_BACKENDS; at++)
        write_result(document, trial_backends[at], &trials[at]);
    document_end_list(document);
    document_end_map(document);
}

static void print_entry(FILE *table, const sm86t_trial *shown, const sm86t_trial *trials,
                        bool passed)
{
    fprintf(table, "%-4s  %-26s", passed ? "PASS" : "FAIL", shown->contract);
    for (int at = 0; at < TRIAL_BACKENDS; at++) {
        if (trials[at].outcome == SM86T_OUTCOME_PASSED)
            fprintf(table, " %10.1f", trials[at].seconds * 1e6);
        else
            fprintf(table, " %10s", trials[at].outcome == SM86T_OUTCOME_FAILED ? "failed" : "-");
    }
    if (shown->roofline_seconds > 0 && shown->outcome == SM86T_OUTCOME_PASSED)
        fprintf(table, " %7.0f%%", 100 * shown->roofline_seconds / shown->seconds);
    else
        fprintf(table, " %8s", "-");
    fprintf(table, "  %s\n", shown->variants[0]);
    for (int at = 0; !passed && at < TRIAL_BACKENDS; at++) {
        if (trials[at].outcome != SM86T_OUTCOME_PASSED)
            fprintf(table, "      %s: %s\n", sm86t_backend_name(trial_backends[at]),
                    trials[at].message);
    }
    fflush(table);
}

static void begin(struct report *report, const sm86t_trial *first)
{
    const char *card = first->card;
    bool is_emulated = first->is_emulated;
    fprintf(report->table, "%s\nTimes are in microseconds%s.\n\n      %-26s", card,
            is_emulated ? " that the host took to emulate, and say nothing of a card" : "", "");
    for (int at = 0; at < TRIAL_BACKENDS; at++)
        fprintf(report->table, " %10s", sm86t_backend_name(trial_backends[at]));
    fprintf(report->table, " %8s  %s\n", "roofline", "first kernel");
    document_text(&report->document, "card", card);
    document_truth(&report->document, "emulated", is_emulated);
    document_number(&report->document, "multiprocessors", first->multiprocessors);
    document_number(&report->document, "library_version", sm86t_version());
    document_begin_list(&report->document, "trials", DOCUMENT_LINES);
}

/* An entry passes if one of our own backends ran it right, and no backend ran it wrong. */
static void receive(void *context, const sm86t_trial trials[TRIAL_BACKENDS])
{
    struct report *report = context;
    const sm86t_trial *shown = &trials[trials[0].outcome != SM86T_OUTCOME_PASSED &&
                                       trials[1].outcome == SM86T_OUTCOME_PASSED];
    bool passed = shown->outcome == SM86T_OUTCOME_PASSED;
    for (int at = 0; at < TRIAL_BACKENDS; at++) {
        passed &= trials[at].outcome != SM86T_OUTCOME_FAILED;
        report->counts[at][trials[at].outcome]++;
        if (trials[at].outcome == SM86T_OUTCOME_UNAVAILABLE)
            memcpy(report->lacks[at], trials[at].message, sizeof report->lacks[at]);
    }
    if (report->entries++ == 0)
        begin(report, shown);
    report->failures += !passed;
    print_entry(report->table, shown, trials, passed);
    write_entry(&report->document, shown, trials);
}

static void print_summary(const struct report *report)
{
    fputc('\n', report->table);
    for (int at = 0; at < TRIAL_BACKENDS; at++) {
        const int *counts = report->counts[at];
        bool ran = counts[SM86T_OUTCOME_PASSED] || counts[SM86T_OUTCOME_FAILED];
        fprintf(report->table, "%s: %d passed, %d failed, %d unavailable%s%s\n",
                sm86t_backend_name(trial_backends[at]), counts[SM86T_OUTCOME_PASSED],
                counts[SM86T_OUTCOME_FAILED], counts[SM86T_OUTCOME_UNAVAILABLE], ran ? "" : ": ",
                ran ? "" : report->lacks[at]);
    }
}

/* The old evidence stays until the new is whole, and a path that cannot be written is found first.
 */
static char partial[PATH_MAX];
static pid_t partial_owner;

static void remove_partial(void)
{
    if (getpid() == partial_owner)
        remove(partial);
}

static FILE *open_partial(const char *path)
{
    struct stat facts; /* renaming would fail on a folder, and would replace a device or a pipe */
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        cli_fail(CLI_EXIT_FAILED, "cannot write %s: --out must name a regular file", path);
    snprintf(partial, sizeof partial, "%s.partial", path);
    FILE *stream = fopen(partial, "wb");
    if (!stream)
        cli_fail(CLI_EXIT_FAILED, "cannot write %s: %s", path, strerror(errno));
    partial_owner = getpid();
    atexit(remove_partial);
    return stream;
}

/* The obligations' entries are the catalogue's last. */
static uint32_t first_entry_of_ledger(void)
{
    sm86t_ledger *ledger = NULL;
    sm86t_obligation first = SM86T_INIT(sm86t_obligation);
    cli_check(sm86t_ledger_create(&ledger, NULL));
    cli_check(sm86t_ledger_at(ledger, 0, &first));
    sm86t_ledger_free(ledger);
    return first.first_entry;
}

static void run(const struct cli_arguments *arguments)
{
    const char *const *values = arguments->values;
    const char *path = values[OPTION_OUT] ? values[OPTION_OUT] : CLI_EVIDENCE_FILE;
    const char *pattern = values[OPTION_ONLY] ? values[OPTION_ONLY] : "*";
    const char *device = values[OPTION_DEVICE] ? values[OPTION_DEVICE] : "cuda:0";
    struct report report = {.table = values[OPTION_YAML] ? stderr : stdout};
    char *text = NULL;
    size_t bytes = 0;
    FILE *file = open_partial(path);
    report.stream = open_memstream(&text, &bytes);
    if (!report.stream)
        cli_fail(CLI_EXIT_FAILED, "out of memory");

    document_begin(&report.document, report.stream, path, "sm86train-evidence", FORMAT_VERSION);
    uint32_t first_entry = values[OPTION_LEDGER] ? first_entry_of_ledger() : 0;
    bool is_whole = trials_run(device, first_entry, pattern, receive, &report);
    if (!report.entries && !is_whole)
        cli_fail(CLI_EXIT_FAILED, "stopped before any op was tried");
    if (!report.entries)
        cli_fail(CLI_EXIT_USAGE, "no op matches \"%s\": sm86train ops lists them", pattern);
    document_end_list(&report.document);
    document_end(&report.document);
    if (fclose(report.stream) != 0 || fwrite(text, 1, bytes, file) != bytes || fclose(file) != 0 ||
        (is_whole && rename(partial, path) != 0))
        cli_fail(CLI_EXIT_FAILED, "cannot write %s: %s", path, strerror(errno));
    if (values[OPTION_YAML])
        fputs(text, stdout);
    free(text);

    print_summary(&report);
    if (!is_whole) {
        partial_owner = 0; /* so that it stays */
        cli_fail(CLI_EXIT_FAILED, "stopped after %d ops, whose evidence is in %s", report.entries,
                 partial);
    }
    fprintf(report.table, "wrote %s\n", path);
    if (report.failures)
        cli_fail(CLI_EXIT_FAILED, "%d of %d ops failed: please report this, with %s",
                 report.failures, report.entries, path);
}

const struct cli_command cli_qualify = {
    .name = "qualify",
    .summary = "Checks and times every kernel on a card, and writes the evidence.",
    .options =
        {
            [OPTION_DEVICE] = {"device", "D", "cuda:N (the default is cuda:0) or emu"},
            [OPTION_OUT] = {"out", "FILE", "the evidence to write; default: " CLI_EVIDENCE_FILE,
                            'o'},
            [OPTION_ONLY] = {"only", "PATTERN", "only the ops whose names match, as in 'linear*'"},
            [OPTION_LEDGER] = {"ledger", NULL, "only what the ledger's obligations need"},
            [OPTION_YAML] = {"yaml", NULL, "print the evidence too, and the table on stderr"},
        },
    .run = run,
};
