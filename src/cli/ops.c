/* sm86train ops: the role table. */
#include "cli.h"
#include "document.h"

#include <inttypes.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1
};

enum {
    OPTION_YAML
};

static sm86t_role role_at(uint32_t index)
{
    sm86t_role role = SM86T_INIT(sm86t_role);
    cli_check(sm86t_role_at(index, &role));
    return role;
}

/* Removes the lowest provider from the mask, and names it. */
static const char *take_provider(sm86t_provider *mask)
{
    sm86t_provider lowest = *mask & -*mask;
    *mask -= lowest;
    return sm86t_provider_name(lowest);
}

static void print_table(void)
{
    printf("%-24s %-3s %-16s  %-16s %-16s %s\n", "CONTRACT", "VER", "SIGNATURE HASH", "OP TYPE",
           "EPILOGUE", "PROVIDERS");
    for (uint32_t at = 0; at < sm86t_role_count(); at++) {
        sm86t_role role = role_at(at);
        char epilogue[64];
        if (role.epilogue_input >= 0)
            snprintf(epilogue, sizeof epilogue, "%s (input %d)", role.epilogue,
                     role.epilogue_input);
        else
            snprintf(epilogue, sizeof epilogue, "%s", role.epilogue);
        printf("%-24s %-3u %016" PRIx64 "  %-16s %-16s %s", role.contract, role.version,
               role.signature_hash, role.op_type, epilogue, take_provider(&role.providers));
        while (role.providers)
            printf(", %s", take_provider(&role.providers));
        putchar('\n');
    }
}

static void write_role(struct document *document, sm86t_role role)
{
    char hash[2 * sizeof role.signature_hash + 1];
    snprintf(hash, sizeof hash, "%016" PRIx64, role.signature_hash);
    document_begin_map(document, NULL, DOCUMENT_LINES);
    document_text(document, "contract", role.contract);
    document_number(document, "version", role.version);
    document_text(document, "signature", role.signature);
    document_text(document, "signature_hash", hash);
    document_text(document, "op_type", role.op_type);
    document_text(document, "epilogue", role.epilogue);
    if (role.epilogue_input >= 0)
        document_number(document, "epilogue_input", role.epilogue_input);
    else
        document_text(document, "epilogue_input", NULL);
    document_begin_list(document, "providers", DOCUMENT_ONE_LINE);
    while (role.providers)
        document_text(document, NULL, take_provider(&role.providers));
    document_end_list(document);
    document_text(document, "backward", role.backward);
    document_end_map(document);
}

static void print_yaml(void)
{
    struct document document;
    document_begin(&document, stdout, "the output", "sm86train-ops", FORMAT_VERSION);
    document_begin_list(&document, "ops", DOCUMENT_LINES);
    for (uint32_t at = 0; at < sm86t_role_count(); at++)
        write_role(&document, role_at(at));
    document_end_list(&document);
    document_end(&document);
}

static void run(const struct cli_arguments *arguments)
{
    if (arguments->values[OPTION_YAML])
        print_yaml();
    else
        print_table();
}

const struct cli_command cli_ops = {
    .name = "ops",
    .summary = "Lists the role table: each op's contract, type, epilogue and providers.",
    .options = {[OPTION_YAML] = {"yaml", NULL, "print YAML, with each signature and gradient op"}},
    .run = run,
};
