/* The reference program, train_qwen2_tiny. */
#include "cli/programs.h"
#include "lm/subject.h"
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CONTEXT = 64,
    WINDOWS = 14, /* a batch of 12, and part of another */
    TEXT_BYTES = 10 * (WINDOWS * CONTEXT + CONTEXT),
    SHORTEST_TEXT_BYTES = 641
};

static char text[TEXT_BYTES];

/* Letters, with some bytes that are not UTF-8 and some that a terminal would obey. */
static int write_texts(void **state)
{
    (void)state;
    static const char alphabet[] = "etaoin \n\033\377";
    uint64_t seed = 1;
    for (size_t at = 0; at < sizeof text; at++)
        text[at] = alphabet[random_between(&seed, 0, sizeof alphabet - 1)];
    write_whole_file(subject_path("text"), text, sizeof text);
    write_whole_file(subject_path("empty"), text, 0);
    write_whole_file(subject_path("short"), text, SHORTEST_TEXT_BYTES - 1);
    write_whole_file(subject_path("shortest"), text, SHORTEST_TEXT_BYTES);
    return 0;
}

static int occurrences(const char *output, const char *words)
{
    int count = 0;
    for (; (output = strstr(output, words)); output++)
        count++;
    return count;
}

static void assert_gate(const char *options, int passes, int failures)
{
    char command[256];
    snprintf(command, sizeof command, "train_qwen2_tiny --gate %s", options);
    char *output = program_output(command, failures ? 1 : 0);
    assert_int_equal(occurrences(output, "\nPASS "), passes);
    assert_int_equal(occurrences(output, "\nFAIL "), failures);
    if (strstr(options, "emu"))
        assert_contains(output, "PASS  every launch is our cubin");
    free(output);
}

static void the_gate_passes_on_the_cpu(void **state)
{
    (void)state;
    assert_gate("--device cpu", 4, 0);
    assert_gate("--device cpu --dtype bf16", 4, 0);
    assert_gate("--passage 'The quick brown fox jumps over a lazy dog, 1234567890 times over.'", 4,
                0);
    assert_gate("--passage abc", 4, 0);
}

static void the_gate_passes_on_the_emulator(void **state)
{
    (void)state;
    assert_gate("--device emu", 5, 0);
    assert_gate("--device emu --dtype bf16", 5, 0);
}

static void the_gate_fails_a_model_that_has_not_learnt(void **state)
{
    (void)state;
    assert_gate("--steps 2", 2, 2);
}

static void the_gate_leaves_no_temporary_file(void **state)
{
    (void)state;
    free(program_output("mkdir t && TMPDIR=t train_qwen2_tiny --gate && rmdir t", 0));
}

/* By the model library's own recording of the exported model, in one batch with no padding. */
static double held_out_loss(const char *gguf)
{
    struct subject read = {SM86T_INIT(sm86t_lm_model), .store = subject_empty_store()};
    assert_ok(sm86t_lm_load_gguf(read.store, &read.model, &read.tokenizer, gguf, NULL));
    sm86t_lm_model tiny = SM86T_INIT(sm86t_lm_model);
    assert_ok(sm86t_lm_shape("tiny", &tiny, NULL));
    tiny.epsilon = (float)tiny.epsilon;
    tiny.head_size = tiny.width / tiny.heads;
    assert_memory_equal(&read.model, &tiny, sizeof tiny);

    int32_t tokens[WINDOWS * CONTEXT + 1];
    for (int at = 0; at <= WINDOWS * CONTEXT; at++)
        tokens[at] = (unsigned char)text[TEXT_BYTES / 10 * 9 + at];
    sm86t_tensor batch = {sizeof batch, SM86T_I32, tokens, 2, .shape = {WINDOWS, CONTEXT}};
    sm86t_graph *graph = NULL;
    sm86t_value ids;
    sm86t_value scored[2];
    sm86t_value sum;
    assert_ok(sm86t_graph_create(&graph, read.store));
    assert_ok(sm86t_graph_constant(graph, &ids, &batch));
    batch.data = tokens + 1;
    assert_ok(sm86t_graph_constant(graph, &scored[1], &batch));
    assert_ok(sm86t_lm_record(graph, &scored[0], &read.model, ids));
    assert_ok(sm86t_graph_op(graph, &sum, 1, "cross_entropy", scored, 2, NULL));
    assert_ok(sm86t_graph_keep(graph, sum));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    float total;
    assert_ok(sm86t_graph_read(graph, sum, &total, sizeof total, NULL));
    sm86t_graph_free(graph);
    subject_free(&read);
    return (double)total / (WINDOWS * CONTEXT);
}

static void training_reports_the_loss_of_the_model_that_it_writes(void **state)
{
    (void)state;
    char *output =
        program_output("LC_ALL=C train_qwen2_tiny text --steps 6 --sample 70 --out o/p", 0);
    assert_contains(output, "device: cpu (");
    assert_contains(output, "step     6/6  loss ");
    assert_contains(output, "tokens/s  0:00 left\n");
    assert_contains(output, "validating on 14 windows from byte 8640\n");
    for (const char *at = output; *at; at++)
        assert_true((*at >= ' ' && *at <= '~') || *at == '\n' || *at == '\t');
    double loss = last_line_number(output, "val_loss ");
    assert_true(loss < log(256) - 0.2);
    assert_true(fabs(loss - held_out_loss(subject_path("o/p/model.gguf"))) < 5e-6);
    free(output);
}

static char *fingerprint(const char *options)
{
    char command[256];
    snprintf(command, sizeof command,
             "train_qwen2_tiny shortest --steps 2 --sample=4 --out run --trace run %s | "
             "sed -n '/^----/,$p' && cksum run/* && wc -l < run/losses.txt",
             options);
    return program_output(command, 0);
}

static void a_run_depends_on_its_seed_and_not_on_threads(void **state)
{
    (void)state;
    char *runs[] = {fingerprint("--threads 1"), fingerprint("--threads 3"),
                    fingerprint("--seed 2")};
    assert_contains(runs[0], "run/gradients.safetensors");
    assert_true(last_line_number(runs[0], "") == 2);
    assert_string_equal(runs[0], runs[1]);
    assert_string_not_equal(runs[0], runs[2]);
    for (int at = 0; at < 3; at++)
        free(runs[at]);
}

static void bad_input_gives_one_line_before_any_training(void **state)
{
    (void)state;
    static const struct {
        const char *arguments;
        int status;
        const char *words;
    } cases[] = {
        {"missing", 1, "cannot read missing: No such file"},
        {".", 1, "cannot read .: Is a directory"},
        {"-- --odd", 1, "cannot read --odd"},
        {"empty", 1, "empty is empty"},
        {"short", 1, "short is too short: it has 640 bytes, and training needs at least 641"},
        {"text --device cuda:0", 1, "cannot open cuda:0: "},
        {"text --device tpu", 1, "unknown device \"tpu\""},
        {"text --out text", 1, "cannot write in text: Not a directory"},
        {"text --out text/below", 1, "cannot make the folder text/below"},
        {"text --out /proc", 1, "cannot write in /proc"},
        {"text --trace text", 1, "cannot write in text"},
        {"--gate --out text", 1, "cannot write in text"},
        {"", 2, "give either one TEXT to train on or --gate"},
        {"text --gate", 2, "give either"},
        {"text short", 2, "not both text and short"},
        {"text --epochs 3", 2, "unknown option --epochs"},
        {"text -xy", 2, "unknown option -xy"},
        {"text --steps", 2, "--steps needs a value"},
        {"text --out --steps 3", 2, "--out needs a value"},
        {"text --out=", 2, "--out needs a value"},
        {"text --steps 0", 2, "--steps is \"0\", but must be a whole number from 1"},
        {"text --steps 1e3", 2, "--steps is \"1e3\""},
        {"text --threads -1", 2, "--threads is \"-1\""},
        {"text --seed 99999999999999999999", 2, "--seed is"},
        {"text --dtype f16", 2, "must be f32 or bf16"},
        {"text --passage abc", 2, "--passage needs --gate"},
        {"--gate --passage a", 2, "from 3 to 65 bytes"},
        {"--gate --sample 3", 2, "--sample is only for training on a TEXT"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++) {
        char command[128];
        snprintf(command, sizeof command, "train_qwen2_tiny %s", cases[at].arguments);
        assert_program_refuses(command, cases[at].status, cases[at].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gate_passes_on_the_cpu),
        cmocka_unit_test(the_gate_passes_on_the_emulator),
        cmocka_unit_test(the_gate_fails_a_model_that_has_not_learnt),
        cmocka_unit_test(the_gate_leaves_no_temporary_file),
        cmocka_unit_test(training_reports_the_loss_of_the_model_that_it_writes),
        cmocka_unit_test(a_run_depends_on_its_seed_and_not_on_threads),
        cmocka_unit_test(bad_input_gives_one_line_before_any_training),
    };
    return cmocka_run_group_tests_name("train_qwen2_tiny", tests, write_texts, NULL);
}
