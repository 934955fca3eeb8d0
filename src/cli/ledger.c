/* sm86train ledger: the readiness of each obligation of a training step. */
#include "cli.h"
#include "document.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1
};

enum {
    OPTION_EVIDENCE,
    OPTION_YAML
};

typedef void kernel_visitor(void *context, const char *contract, const sm86t_image_result *image);

static sm86t_obligation obligation_at(const sm86t_ledger *ledger, uint32_t index)
{
    sm86t_obligation obligation = SM86T_INIT(sm86t_obligation);
    cli_check(sm86t_ledger_at(ledger, index, &obligation));
    return obligation;
}

static void visit_kernels(const sm86t_ledger *ledger, uint32_t index, kernel_visitor *visit,
                          void *context)
{
    for (uint32_t op = 0; op < obligation_at(ledger, index).op_count; op++) {
        const sm86t_plan *plan;
        sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
        cli_check(sm86t_ledger_plan(ledger, index, op, &plan));
        if (plan)
            cli_check(sm86t_plan_describe(plan, &info));
        for (uint32_t launch = 0; launch < info.launch_count; launch++) {
            sm86t_image_result image = SM86T_INIT(sm86t_image_result);
            cli_check(sm86t_plan_image(plan, launch, &image));
            visit(context, info.contract, &image);
        }
    }
}

static void print_kernel(void *printed, const char *contract, const sm86t_image_result *image)
{
    (void)contract;
    printf("%s%s", (*(int *)printed)++ ? ", " : "", image->manifest->variant->name);
}

static void print_table(const sm86t_ledger *ledger, const char *evidence)
{
    uint32_t counts[SM86T_READINESS_PERFORMANCE_QUALIFIED + 1] = {0};
    printf("%-31s %-22s %s\n", "OBLIGATION", "READINESS", "KERNELS");
    for (uint32_t at = 0; at < sm86t_ledger_count(ledger); at++) {
        sm86t_obligation obligation = obligation_at(ledger, at);
        int printed = 0;
        printf("%-31s %-22s ", obligation.name, sm86t_readiness_name(obligation.readiness));
        visit_kernels(ledger, at, print_kernel, &printed);
        puts(printed ? "" : "none");
        bool is_usual = obligation.readiness == SM86T_READINESS_EMULATOR_CORRECT ||
                        (obligation.readiness == SM86T_READINESS_EMITTER_PRESENT && !evidence);
        if (obligation.reason && !is_usual)
            printf("    %s\n", obligation.reason);
        counts[obligation.readiness]++;
    }
    printf("\nevidence: %s\n", evidence ? evidence : "none; sm86train qualify makes it");
    for (sm86t_readiness readiness = 0; readiness < COUNT_OF(counts); readiness++) {
        if (counts[readiness])
            printf("%u of %u %s\n", counts[readiness], sm86t_ledger_count(ledger),
                   sm86t_readiness_name(readiness));
    }
}

static void write_kernel(void *document, const char *contract, const sm86t_image_result *image)
{
    document_begin_map(document, NULL, DOCUMENT_ONE_LINE);
    document_text(document, "variant", image->manifest->variant->name);
    document_text(document, "contract", contract);
    document_hash(document, "sha256", image->sha256);
    document_end_map(document);
}

static void print_yaml(const sm86t_ledger *ledger)
{
    struct document document;
    document_begin_as_list(&document, stdout, "the output");
    for (uint32_t at = 0; at < sm86t_ledger_count(ledger); at++) {
        sm86t_obligation obligation = obligation_at(ledger, at);
        document_begin_map(&document, NULL, DOCUMENT_LINES);
        document_text(&document, "name", obligation.name);
        document_text(&document, "readiness", sm86t_readiness_name(obligation.readiness));
        document_text(&document, "reason", obligation.reason);
        document_text(&document, "stage", obligation.stage);
        document_begin_list(&document, "kernels", DOCUMENT_LINES);
        visit_kernels(ledger, at, write_kernel, &document);
        document_end_list(&document);
        document_number(&document, "format_version", FORMAT_VERSION);
        document_end_map(&document);
    }
    document_end(&document);
}

/* A file that was asked for must be there; the one that qualify writes by default need not. */
static const char *choose_evidence(const char *given)
{
    const char *from_environment = getenv("SM86TRAIN_EVIDENCE");
    if (given)
        return given;
    if (from_environment && *from_environment)
        return from_environment;
    return access(CLI_EVIDENCE_FILE, F_OK) == 0 ? CLI_EVIDENCE_FILE : NULL;
}

static void run(const struct cli_arguments *arguments)
{
    const char *evidence = choose_evidence(arguments->values[OPTION_EVIDENCE]);
    sm86t_ledger *ledger = NULL;
    cli_check(sm86t_ledger_create(&ledger, evidence));
    if (arguments->values[OPTION_YAML])
        print_yaml(ledger);
    else
        print_table(ledger, evidence);
    sm86t_ledger_free(ledger);
}

const struct cli_command cli_ledger = {
    .name = "ledger",
    .summary = "Shows how far each of a training step's 60 obligations is proven.",
    .options =
        {
            [OPTION_EVIDENCE] = {"evidence", "FILE",
                                 "default: SM86TRAIN_EVIDENCE, or else " CLI_EVIDENCE_FILE},
            [OPTION_YAML] = {"yaml", NULL, "print a YAML list, with each kernel's hash"},
        },
    .run = run,
};
