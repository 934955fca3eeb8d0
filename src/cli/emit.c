/* sm86train emit: each kernel of the catalogue as a cubin, its PTX twin and its manifest. */
#include "cli.h"
#include "document.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1
};

enum {
    OPTION_ALL
};

/* Plans share kernels, and each is written once. */
struct written {
    struct written *next;
    uint8_t sha256[SM86T_SHA256_BYTES];
    char name[SM86T_VARIANT_BYTES];
};

struct file {
    FILE *stream;
    char path[PATH_MAX];
};

static void open_file(struct file *file, const char *folder, const char *name, const char *suffix)
{
    if (snprintf(file->path, sizeof file->path, "%s/%s.%s", folder, name, suffix) >= PATH_MAX)
        cli_fail(CLI_EXIT_FAILED, "the path of %s is too long", name);
    file->stream = fopen(file->path, "wb");
    if (!file->stream)
        cli_fail(CLI_EXIT_FAILED, "cannot write %s: %s", file->path, strerror(errno));
}

static void close_file(struct file *file)
{
    bool failed = ferror(file->stream);
    if (fclose(file->stream) != 0 || failed)
        cli_fail(CLI_EXIT_FAILED, "cannot write %s: %s", file->path, strerror(errno));
}

static void write_triple(struct document *document, const char *key, const uint32_t values[3])
{
    document_begin_list(document, key, DOCUMENT_ONE_LINE);
    for (int axis = 0; axis < 3; axis++)
        document_number(document, NULL, values[axis]);
    document_end_list(document);
}

/* The keys are the fields' own names. */
#define WRITE_FIELD(document, record, field) document_number(document, #field, (record)->field)

static void write_extents(struct document *document, const sm86t_extents *extents)
{
    document_begin_map(document, "extents", DOCUMENT_ONE_LINE);
    WRITE_FIELD(document, extents, rows);
    WRITE_FIELD(document, extents, width);
    WRITE_FIELD(document, extents, elements);
    WRITE_FIELD(document, extents, depth);
    WRITE_FIELD(document, extents, heads);
    WRITE_FIELD(document, extents, queries);
    WRITE_FIELD(document, extents, keys);
    document_end_map(document);
}

static void write_scalar_abi(struct document *document, const sm86t_scalar_abi *abi)
{
    document_begin_list(document, "scalar_abi", DOCUMENT_LINES);
    for (uint32_t at = 0; at < abi->count; at++) {
        const sm86t_scalar *scalar = abi->scalars[at];
        document_begin_map(document, NULL, DOCUMENT_ONE_LINE);
        document_text(document, "name", scalar->name);
        WRITE_FIELD(document, scalar, offset);
        WRITE_FIELD(document, scalar, bytes);
        document_truth(document, "is_pointer", scalar->is_pointer);
        document_end_map(document);
    }
    document_end_list(document);
}

static void write_telemetry(struct document *document, const sm86t_telemetry *telemetry)
{
    document_begin_map(document, "telemetry", DOCUMENT_LINES);
    WRITE_FIELD(document, telemetry, actual_instructions);
    WRITE_FIELD(document, telemetry, actual_bytes);
    WRITE_FIELD(document, telemetry, constant_loads);
    WRITE_FIELD(document, telemetry, global_loads);
    WRITE_FIELD(document, telemetry, global_stores);
    WRITE_FIELD(document, telemetry, barriers);
    WRITE_FIELD(document, telemetry, reduction_passes);
    WRITE_FIELD(document, telemetry, algorithm_passes);
    WRITE_FIELD(document, telemetry, host_fallbacks);
    WRITE_FIELD(document, telemetry, encoded_fields);
    WRITE_FIELD(document, telemetry, encoded_bits);
    WRITE_FIELD(document, telemetry, highest_bit);
    document_end_map(document);
}

static void write_manifest(struct file *file, const char *contract, const sm86t_image_result *image)
{
    const sm86t_manifest *manifest = image->manifest;
    struct document document;
    document_begin(&document, file->stream, file->path, "sm86train-kernel", FORMAT_VERSION);
    document_text(&document, "variant", manifest->variant->name);
    document_text(&document, "entry", manifest->variant->entry);
    document_text(&document, "contract", contract);
    document_hash(&document, "sha256", image->sha256);
    document_number(&document, "cubin_bytes", (int64_t)image->byte_count);
    write_extents(&document, manifest->extents);
    write_triple(&document, "grid", manifest->grid);
    write_triple(&document, "block", manifest->block);
    WRITE_FIELD(&document, manifest, registers);
    WRITE_FIELD(&document, manifest, shared_bytes);
    WRITE_FIELD(&document, manifest, dynamic_shared_bytes);
    WRITE_FIELD(&document, manifest, expected_instructions);
    WRITE_FIELD(&document, manifest, expected_bytes);
    write_scalar_abi(&document, manifest->scalar_abi);
    write_telemetry(&document, image->telemetry);
    document_text(&document, "program", manifest->program);
    document_end(&document);
}

static void write_kernel(const char *folder, const char *contract, const sm86t_image_result *image)
{
    const char *name = image->manifest->variant->name;
    struct file file;
    open_file(&file, folder, name, "cubin");
    fwrite(image->bytes, 1, image->byte_count, file.stream);
    close_file(&file);
    open_file(&file, folder, name, "ptx");
    fputs(image->manifest->ptx, file.stream);
    close_file(&file);
    open_file(&file, folder, name, "yaml");
    write_manifest(&file, contract, image);
    close_file(&file);
}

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
    struct written *added = malloc(sizeof *added);
    if (!added)
        cli_fail(CLI_EXIT_FAILED, "out of memory");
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
            write_kernel(folder, info.contract, &image);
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
