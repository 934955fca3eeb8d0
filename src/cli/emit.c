/* sm86train emit: each kernel of the catalogue as a cubin, its PTX twin and its manifest. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPTION_ALL
};

/* Plans share kernels, and each is written once. */
struct written {
    struct written *next;
    uint8_t sha256[SM86T_SHA256_BYTES];
    char name[SM86T_VARIANT_BYTES];
};

/* Adds the kernel to the list, unless it is there already. */
static bool is_new(struct written **list, const sm86t_image_result *image)
{
    const char *name = image->manifest->variant->name;
    for (const struct written *known = *list; known; known = known->next) {
        if (strcmp(known->name, name) != 0)
            continue;
        if (memcmp(known->sha256, image->sha256, sizeof known->sha256) != 0)
            cli_fail(CLI_EXIT_FAILED, "two different kernels are both named %s", name);
        return false;
    }
    struct written *added = cli_allocate(1, sizeof *added);
    added->next = *list;
    memcpy(added->sha256, image->sha256, sizeof added->sha256);
    snprintf(added->name, sizeof added->name, "%s", name);
    *list = added;
    return true;
}

static void write_plan(const char *folder, const sm86t_plan *plan, struct written **list)
{
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    cli_check(sm86t_plan_describe(plan, &info));
    for (uint32_t launch = 0; launch < info.launch_count; launch++) {
        sm86t_image_result image = SM86T_INIT(sm86t_image_result);
        cli_check(sm86t_plan_image(plan, launch, &image));
        if (is_new(list, &image))
            cli_check(sm86t_plan_save_image(plan, launch, folder));
    }
}

static void run(const struct cli_arguments *arguments)
{
    const char *folder = arguments->operand;
    if (!arguments->values[OPTION_ALL])
        cli_fail(CLI_EXIT_USAGE, "emit needs --all, to say which kernels to write");
    cli_check(sm86t_lm_prepare_folder(folder));

    struct written *list = NULL;
    for (uint32_t at = 0; at < sm86t_catalogue_count(); at++) {
        sm86t_plan *plan = NULL;
        cli_check(sm86t_catalogue_plan(&plan, at));
        write_plan(folder, plan, &list);
        sm86t_plan_free(plan);
    }
    int count = 0;
    for (struct written *next; list; list = next, count++) {
        next = list->next;
        free(list);
    }
    printf("wrote %d kernels to %s\n", count, folder);
}

const struct cli_command cli_emit = {
    .name = "emit",
    .operand = "DIR",
    .summary = "Writes kernels to DIR, each as NAME.cubin, NAME.ptx and NAME.yaml.",
    .options = {[OPTION_ALL] = {"all", NULL, "the whole catalogue, which covers every emitter"}},
    .run = run,
};
