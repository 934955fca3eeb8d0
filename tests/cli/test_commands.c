/* The sm86train program. */
#include "cli/programs.h"
#include "lm/subject.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

static yaml_node_t *parse(yaml_document_t *document, const char *text)
{
    yaml_parser_t parser;
    assert_true(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    assert_true(yaml_parser_load(&parser, document));
    yaml_parser_delete(&parser);
    return yaml_document_get_root_node(document);
}

static yaml_node_t *child(yaml_document_t *document, const yaml_node_t *map, const char *key)
{
    assert_int_equal(map->type, YAML_MAPPING_NODE);
    yaml_node_pair_t *pair = map->data.mapping.pairs.start;
    while (strcmp((char *)yaml_document_get_node(document, pair->key)->data.scalar.value, key) != 0)
        assert_true(++pair < map->data.mapping.pairs.top);
    return yaml_document_get_node(document, pair->value);
}

static const char *text_at(yaml_document_t *document, const yaml_node_t *map, const char *key)
{
    const yaml_node_t *node = child(document, map, key);
    assert_int_equal(node->type, YAML_SCALAR_NODE);
    return (const char *)node->data.scalar.value;
}

static int64_t number_at(yaml_document_t *document, const yaml_node_t *map, const char *key)
{
    return strtoll(text_at(document, map, key), NULL, 10);
}

static int64_t length_of(const yaml_node_t *list)
{
    assert_int_equal(list->type, YAML_SEQUENCE_NODE);
    return list->data.sequence.items.top - list->data.sequence.items.start;
}

static void assert_prints(const char *command, const char *words)
{
    char *output = program_output(command, 0);
    assert_contains(output, words);
    free(output);
}

static void help_and_version_are_printed(void **state)
{
    (void)state;
    char version[64];
    snprintf(version, sizeof version, "sm86train %d.%d.%d\n", SM86T_VERSION_MAJOR,
             SM86T_VERSION_MINOR, SM86T_VERSION_PATCH);
    assert_prints("sm86train --version", version);
    assert_prints("sm86train --help", "  bench step ");
    assert_prints("sm86train emit -h", "Usage: sm86train emit [OPTION...] DIR\n");
    for (uint32_t at = 0; sm86t_lm_shape_name(at); at++)
        assert_prints("sm86train bench step --help", sm86t_lm_shape_name(at));
}

static void ops_lists_the_role_table(void **state)
{
    (void)state;
    assert_prints("sm86train ops | grep '^linear '",
                  "bias (input 2)   blaslt-epilogue, qkv-projection-group, gated-ffn\n");
    char *output = program_output("sm86train ops --yaml", 0);
    yaml_document_t document;
    yaml_node_t *root = parse(&document, output);
    assert_int_equal(number_at(&document, root, "format_version"), 1);
    yaml_node_t *ops = child(&document, root, "ops");
    assert_int_equal(length_of(ops), sm86t_role_count());
    for (uint32_t at = 0; at < sm86t_role_count(); at++) {
        sm86t_role role = SM86T_INIT(sm86t_role);
        assert_ok(sm86t_role_at(at, &role));
        yaml_node_t *row = yaml_document_get_node(&document, ops->data.sequence.items.start[at]);
        assert_string_equal(text_at(&document, row, "contract"), role.contract);
        assert_string_equal(text_at(&document, row, "signature"), role.signature);
        assert_int_equal(length_of(child(&document, row, "providers")),
                         __builtin_popcountll(role.providers));
        const yaml_node_t *hash = child(&document, row, "signature_hash");
        const char *digits = (const char *)hash->data.scalar.value;
        assert_int_equal(strtoull(digits, NULL, 16), role.signature_hash);
        assert_true(digits[0] > '9' || hash->data.scalar.style != YAML_PLAIN_SCALAR_STYLE);
    }
    yaml_document_delete(&document);
    free(output);
}

static char *read_emitted(const sm86t_manifest *manifest, const char *suffix, size_t *size)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "k/%s.%s", manifest->variant->name, suffix);
    return read_whole_file(subject_path(name), size);
}

static void assert_emitted(const sm86t_image_result *image)
{
    const sm86t_manifest *manifest = image->manifest;
    size_t size;
    char *cubin = read_emitted(manifest, "cubin", &size);
    char *ptx = read_emitted(manifest, "ptx", NULL);
    char *yaml = read_emitted(manifest, "yaml", NULL);
    assert_int_equal(size, image->byte_count);
    assert_memory_equal(cubin, image->bytes, size);
    assert_string_equal(ptx, manifest->ptx);

    yaml_document_t document;
    yaml_node_t *root = parse(&document, yaml);
    assert_int_equal(number_at(&document, root, "format_version"), 1);
    assert_string_equal(text_at(&document, root, "entry"), manifest->variant->entry);
    assert_string_equal(text_at(&document, root, "program"), manifest->program);
    assert_int_equal(number_at(&document, root, "registers"), manifest->registers);
    assert_int_equal(length_of(child(&document, root, "scalar_abi")), manifest->scalar_abi->count);
    assert_int_equal(number_at(&document, child(&document, root, "telemetry"), "actual_bytes"),
                     manifest->expected_bytes);
    yaml_document_delete(&document);
    free(cubin);
    free(ptx);
    free(yaml);
}

static void emit_writes_the_whole_catalogue(void **state)
{
    (void)state;
    char *output = program_output("sm86train emit --all k", 0);
    for (uint32_t at = 0; at < sm86t_catalogue_count(); at++) {
        sm86t_plan *plan = NULL;
        sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
        assert_ok(sm86t_catalogue_plan(&plan, at));
        assert_ok(sm86t_plan_describe(plan, &info));
        for (uint32_t launch = 0; launch < info.launch_count; launch++) {
            sm86t_image_result image = SM86T_INIT(sm86t_image_result);
            assert_ok(sm86t_plan_image(plan, launch, &image));
            assert_emitted(&image);
        }
        sm86t_plan_free(plan);
    }
    glob_t files;
    char summary[64];
    assert_int_equal(glob(subject_path("k/*"), 0, NULL, &files), 0);
    snprintf(summary, sizeof summary, "wrote %zu kernels to k\n", files.gl_pathc / 3);
    assert_string_equal(output, summary);
    globfree(&files);
    free(output);
    free(program_output("cd k && grep -H '^sha256:' *.yaml | tr -d \\' | "
                        "sed -E 's/(.*)yaml:sha256: (.*)/\\2  \\1cubin/' | sha256sum -c --strict",
                        0));
}

static void bench_step_ends_with_tokens_per_second(void **state)
{
    (void)state;
    char *output =
        program_output("sm86train bench step tiny --threads=1 --dtype bf16 --steps 2", 0);
    assert_contains(output, ", 1 thread, ");
    assert_contains(output, "tiny in bf16, 12 x 64 tokens");
    assert_contains(output, "of 2 after warm-up");
    double milliseconds = strtod(strstr(output, "median ") + strlen("median "), NULL);
    assert_true(fabs(last_line_number(output, "") * milliseconds / (12 * 64 * 1000) - 1) < 0.01);
    free(output);
}

static void a_modelled_step_has_shares_that_add_up(void **state)
{
    (void)state;
    char *output = program_output("sm86train bench step tiny --dtype bf16 --model a6000", 0);
    assert_contains(output, "modelled, not measured");
    assert_contains(output, "GiB allocated, of the card's 48 GiB");
    assert_contains(output, "sm86_adamw");
    double shares = 0, milliseconds = 0;
    for (char *line = output; (line = strchr(line, '\n')); line++) {
        char *end;
        double share = strtod(line, &end);
        double part = *end == '%' ? strtod(end + 1, NULL) : 0;
        shares += part ? share : 0;
        milliseconds += part;
    }
    assert_true(fabs(shares - 100) < 1);
    assert_true(fabs(last_line_number(output, "") * milliseconds / (12 * 64 * 1000) - 1) < 0.03);
    free(output);
}

static void the_emulator_reports_on_any_program(void **state)
{
    (void)state;
    assert_prints(
        "SM86EMU_REPORT=launches SM86EMU_CARD=rtx3060 sm86train devices --device emu 2>&1",
        "  modelled on rtx3060: ");
    assert_prints("SM86EMU_REPORT=instructions sm86train devices --device emu 2>&1", "] EXIT\n");
    assert_prints("SM86EMU_CARD=h100 sm86train devices --device emu 2>&1",
                  "ignoring SM86EMU_CARD=h100, which is not rtx3090, rtx3060 or a6000");
}

static void devices_gives_each_verdict(void **state)
{
    (void)state;
    assert_prints("sm86train devices | grep '^[a-z]' | xargs",
                  "cuda:0: not available cpu: admitted emu: admitted\n");
    char *output = program_output("sm86train devices --device emu --memory 99.5 --yaml", 1);
    yaml_document_t document;
    yaml_node_t *devices = child(&document, parse(&document, output), "devices");
    assert_int_equal(length_of(devices), 1);
    yaml_node_t *emu = yaml_document_get_node(&document, devices->data.sequence.items.start[0]);
    assert_string_equal(text_at(&document, emu, "admitted"), "false");
    assert_contains(text_at(&document, emu, "refusal"), "free-memory (wanted 101888.0 MiB");
    assert_int_equal(length_of(child(&document, emu, "findings")), 12);
    yaml_document_delete(&document);
    free(output);
}

static void bad_input_gives_one_line(void **state)
{
    (void)state;
    assert_program_refuses("sm86train", 2, "no command was given");
    assert_program_refuses("sm86train fly", 2, "unknown command \"fly\": try sm86train --help");
    assert_program_refuses("sm86train bench", 2, "try sm86train bench step");
    assert_program_refuses("sm86train devices --device tpu", 2, "unknown device");
    assert_program_refuses("sm86train ops --json", 2, "unknown option --json");
    assert_program_refuses("sm86train ops -", 2, "unknown option -");
    assert_program_refuses("sm86train ops --yaml=no", 2, "--yaml takes no value");
    assert_program_refuses("sm86train ops add", 2, "unexpected argument \"add\"");
    assert_program_refuses("sm86train ops > /dev/full", 1, "No space left");
    assert_program_refuses("sm86train ops --yaml > /dev/full", 1, "No space left");
    assert_program_refuses("sm86train emit --all", 2, "emit needs a DIR");
    assert_program_refuses("sm86train emit k", 2, "emit needs --all");
    assert_program_refuses("sm86train emit --all stderr/k", 1, "cannot make the folder stderr/k");
    assert_program_refuses("sm86train bench step huge", 2, "the shapes are tiny, small");
    assert_program_refuses("sm86train bench step tiny --steps", 2, "--steps needs a value");
    assert_program_refuses("sm86train bench step tiny --steps 2.5", 2, "--steps is \"2.5\"");
    assert_program_refuses("sm86train bench step tiny --threads 0", 2, "from 1 to 1024");
    assert_program_refuses("sm86train bench step tiny --model h100", 2, "rtx3060 or a6000");
    assert_program_refuses("sm86train bench step tiny --model a6000 --device cpu", 2,
                           "must be emu");
    assert_program_refuses("sm86train bench step tiny --dtype f64", 2, "must be f32 or bf16");
    assert_program_refuses("sm86train bench step tiny --device cuda:0", 1, "cannot open cuda:0");
}

static void programs_refuse_a_shared_option_alike(void **state)
{
    (void)state;
    static const char *const commands[] = {"sm86train train run.yaml", "sm86train eval model text",
                                           "sm86train generate model", "sm86train bench step tiny",
                                           "train_qwen2_tiny text",    "train_routed_lm text",
                                           "train_bigram text"};
    static const struct {
        const char *options, *words;
    } mistakes[] = {
        {"--threads 0", "--threads is \"0\", but must be a whole number from 1 to 1024"},
        {"--device ''", "--device needs a value"},
        {"--device --threads 1", "--device needs a value"},
        {"--dtype f64", "--dtype"},
        {"-xy", "unknown option -x"},
    };
    char command[128];
    for (size_t at = 0; at < sizeof commands / sizeof commands[0]; at++) {
        for (size_t i = 0; i < sizeof mistakes / sizeof mistakes[0]; i++) {
            snprintf(command, sizeof command, "%s %s", commands[at], mistakes[i].options);
            assert_program_refuses(command, 2, mistakes[i].words);
        }
        snprintf(command, sizeof command, "%s -h", commands[at]);
        char *help = program_output(command, 0);
        assert_contains(help, "--threads N");
        free(help);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_and_version_are_printed),
        cmocka_unit_test(ops_lists_the_role_table),
        cmocka_unit_test(emit_writes_the_whole_catalogue),
        cmocka_unit_test(bench_step_ends_with_tokens_per_second),
        cmocka_unit_test(a_modelled_step_has_shares_that_add_up),
        cmocka_unit_test(the_emulator_reports_on_any_program),
        cmocka_unit_test(devices_gives_each_verdict),
        cmocka_unit_test(bad_input_gives_one_line),
        cmocka_unit_test(programs_refuse_a_shared_option_alike),
    };
    return cmocka_run_group_tests_name("sm86train", tests, NULL, NULL);
}
