/* train_routed_lm, as a user runs it; and the obligations that the examples meet between them. */
#include "cli/programs.h"
#include "lm/subject.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_BYTES = 4000,
    LETTERS = 8
};

/* A random letter, and then its capital: no model can do better than half of ln 8 a byte. */
static int write_text(void **state)
{
    (void)state;
    uint8_t text[TEXT_BYTES];
    uint64_t seed = 3;
    for (int at = 0; at < TEXT_BYTES; at++)
        text[at] = at % 2 ? text[at - 1] - 'a' + 'A' : 'a' + random_between(&seed, 0, LETTERS - 1);
    write_whole_file(subject_path("text"), text, sizeof text);
    write_whole_file(subject_path("short"), text, 100);
    return 0;
}

static void the_sampled_loss_teaches_it_the_exact_one(void **state)
{
    (void)state;
    char *output = program_output("train_routed_lm text --device cpu --steps 30", 0);
    assert_contains(output, "tokens_per_expert");
    double above_the_best = last_line_number(output, "val_loss ") - log(LETTERS) / 2;
    assert_true(above_the_best > -0.02 && above_the_best < 0.2);
    free(output);
}

static bool has_op(const char *plans, const char *contract)
{
    char entry[128];
    snprintf(entry, sizeof entry, "- op: '%s'\n", contract);
    return strstr(plans, entry);
}

/* A graph needs no launch for an add's gradient, since it gives both inputs the output's. */
static const char *as_a_graph_runs_it(const char *contract)
{
    return strcmp(contract, "add_backward") == 0 ? "add" : contract;
}

static void the_examples_use_the_op_of_every_obligation(void **state)
{
    (void)state;
    free(
        program_output("train_routed_lm text --device cpu --steps 1 --plan fused.yaml && "
                       "train_routed_lm text --device cpu --steps 1 --plan unfused.yaml "
                       "--no-fusion && train_bigram text --device cpu --steps 1 --plan bigram.yaml",
                       0));
    char *fused = program_output("cat fused.yaml", 0);
    char *plans = program_output("cat fused.yaml unfused.yaml bigram.yaml", 0);
    assert_true(has_op(fused, "sdpa") && has_op(fused, "add_layer_norm"));
    assert_false(has_op(fused, "softmax"));

    sm86t_ledger *ledger;
    int unused = 0;
    assert_ok(sm86t_ledger_create(&ledger, NULL));
    assert_int_equal(sm86t_ledger_count(ledger), 60);
    for (uint32_t index = 0; index < sm86t_ledger_count(ledger); index++) {
        sm86t_obligation obligation = SM86T_INIT(sm86t_obligation);
        assert_ok(sm86t_ledger_at(ledger, index, &obligation));
        for (uint32_t op = 0; op < obligation.op_count; op++) {
            const char *contract;
            assert_ok(sm86t_catalogue_contract(obligation.first_entry + op, &contract));
            if (!has_op(plans, as_a_graph_runs_it(contract))) {
                print_error("no example uses %s, for %s\n", contract, obligation.name);
                unused++;
            }
        }
    }
    sm86t_ledger_free(ledger);
    free(fused);
    free(plans);
    assert_int_equal(unused, 0);
}

static void mistakes_are_one_line(void **state)
{
    (void)state;
    assert_program_refuses("train_routed_lm", 2, "one TEXT");
    assert_program_refuses("train_routed_lm text --steps many", 2, "whole number");
    assert_program_refuses("train_routed_lm text --router dice", 2, "hash or learned");
    assert_program_refuses("train_routed_lm text --plan", 2, "needs a value");
    assert_program_refuses("train_routed_lm absent", 1, "cannot read absent");
    assert_program_refuses("train_routed_lm .", 1, "Is a directory");
    assert_program_refuses("train_routed_lm short", 1, "at least 128");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sampled_loss_teaches_it_the_exact_one),
        cmocka_unit_test(the_examples_use_the_op_of_every_obligation),
        cmocka_unit_test(mistakes_are_one_line),
    };
    return cmocka_run_group_tests(tests, write_text, NULL);
}
