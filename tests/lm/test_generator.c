/* Generating over a cache, against the whole forward pass. */
#include "lm/runs.h"
#include "support/test.h"

#include <math.h>
#include <string.h>

enum {
    VOCABULARY = 256
};

static float logits[RUN_CONTEXT][VOCABULARY];

static void forward(const int32_t ids[RUN_CONTEXT])
{
    struct subject subject = runs_model();
    sm86t_graph *graph;
    sm86t_value input;
    sm86t_value output;
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {1, RUN_CONTEXT}};
    assert_ok(sm86t_graph_create(&graph, subject.store));
    assert_ok(sm86t_graph_input(graph, &input, &tokens));
    assert_ok(sm86t_lm_record(graph, &output, &subject.model, input));
    assert_ok(sm86t_graph_keep(graph, output));
    assert_ok(sm86t_graph_compile(graph, NULL));
    assert_ok(sm86t_graph_write(graph, input, ids, RUN_CONTEXT * sizeof *ids, NULL));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    assert_ok(sm86t_graph_read(graph, output, logits, sizeof logits, NULL));
    sm86t_graph_free(graph);
    subject_free(&subject);
}

static sm86t_lm_generator *open_on(const char *name, sm86t_lm_generator_options options)
{
    sm86t_device *device;
    sm86t_lm_generator *generator;
    options.size = sizeof options;
    assert_ok(sm86t_device_open(
        &device, name, &(sm86t_device_options){sizeof(sm86t_device_options), .threads = 1}));
    assert_ok(sm86t_lm_generator_open(&generator, device, "model", &options));
    sm86t_device_free(device);
    return generator;
}

static int rank_of(const float *row, int32_t id, float margin)
{
    int rank = 0;
    for (int other = 0; other < VOCABULARY; other++)
        rank += row[other] > row[id] + margin;
    return rank;
}

/* Each prompt keeps some of the last sequence, so the cache has stale rows after those. */
static void the_cache_changes_no_choice(void **state)
{
    (void)state;
    static const struct {
        const char *device;
        int trials, tokens;
    } cases[] = {{"cpu", 12, 40}, {"emu", 2, 3}};
    uint64_t seed = 5;
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++) {
        sm86t_lm_generator *generator = open_on(cases[at].device, (sm86t_lm_generator_options){0});
        int32_t ids[RUN_CONTEXT] = {0};
        for (int trial = 0; trial < cases[at].trials; trial++) {
            int count = trial ? (int)random_between(&seed, 1, RUN_CONTEXT - cases[at].tokens) : 1;
            for (int changed = (int)random_between(&seed, 0, count); changed < count; changed++)
                ids[changed] = (int32_t)random_between(&seed, 0, VOCABULARY - 1);
            assert_ok(sm86t_lm_generator_prompt(generator, ids, count));
            for (int made = 0; made < cases[at].tokens; made++)
                assert_ok(sm86t_lm_generator_next(generator, &ids[count + made]));
            forward(ids);
            for (int made = count; made < count + cases[at].tokens; made++)
                assert_int_equal(rank_of(logits[made - 1], ids[made], 1e-4F), 0);
        }
        sm86t_lm_generator_free(generator);
    }
}

static void the_context_is_a_limit(void **state)
{
    (void)state;
    sm86t_lm_generator *generator = open_on("cpu", (sm86t_lm_generator_options){.context = 3});
    int32_t id;
    assert_refused(sm86t_lm_generator_next(generator, &id), SM86T_ERROR_INVALID, "no prompt");
    assert_refused(sm86t_lm_generator_prompt(generator, (int32_t[]){1, 2, 3}, 3),
                   SM86T_ERROR_INVALID, "no room");
    assert_refused(sm86t_lm_generator_prompt(generator, (int32_t[]){256}, 1), SM86T_ERROR_INVALID,
                   "id 256");
    assert_ok(sm86t_lm_generator_prompt(generator, (int32_t[]){1, 2}, 2));
    for (int made = 0; made < 3; made++) {
        assert_ok(sm86t_lm_generator_next(generator, &id));
        assert_int_equal(id == SM86T_LM_NO_TOKEN, made > 0);
    }
    sm86t_lm_generator_free(generator);
}

/* How likely each token is to be drawn, by the definitions. */
static void chances_of(double chances[VOCABULARY], const float *row,
                       sm86t_lm_generator_options options)
{
    double weights[VOCABULARY];
    double total = 0;
    double kept = 0;
    for (int id = 0; id < VOCABULARY; id++)
        total += weights[id] =
            rank_of(row, id, 0) < options.top_k ? exp(row[id] / options.temperature) : 0;
    for (int id = 0; id < VOCABULARY; id++) {
        double before = 0;
        for (int other = 0; other < VOCABULARY; other++)
            before += row[other] > row[id] ? weights[other] : 0;
        kept += chances[id] = before < options.top_p * total ? weights[id] : 0;
    }
    for (int id = 0; id < VOCABULARY; id++)
        chances[id] /= kept;
}

/* The likeliest token must win as often as its chances add up to, within four deviations. */
static void draws_follow_their_distribution(void **state)
{
    (void)state;
    double surplus = 0;
    double variance = 0;
    for (uint64_t seed = 0; seed < 3; seed++) {
        sm86t_lm_generator_options options = {
            .seed = seed, .temperature = 0.5, .top_p = 0.8, .top_k = 9};
        sm86t_lm_generator *generator = open_on("cpu", options);
        int32_t ids[RUN_CONTEXT] = {'a'};
        assert_ok(sm86t_lm_generator_prompt(generator, ids, 1));
        for (int at = 1; at < RUN_CONTEXT; at++)
            assert_ok(sm86t_lm_generator_next(generator, &ids[at]));
        forward(ids);
        for (int at = 1; at < RUN_CONTEXT; at++) {
            double chances[VOCABULARY];
            double best = 0;
            chances_of(chances, logits[at - 1], options);
            for (int id = 0; id < VOCABULARY; id++)
                best = fmax(best, chances[id]);
            assert_true(chances[ids[at]] > 0);
            surplus += (chances[ids[at]] == best) - best;
            variance += best * (1 - best);
        }
        int32_t again;
        assert_ok(sm86t_lm_generator_prompt(generator, ids, RUN_CONTEXT - 1));
        assert_ok(sm86t_lm_generator_next(generator, &again));
        assert_int_equal(again, ids[RUN_CONTEXT - 1]);
        sm86t_lm_generator_free(generator);
    }
    assert_true(variance > 50 && fabs(surplus) < 4 * sqrt(variance));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cache_changes_no_choice),
        cmocka_unit_test(the_context_is_a_limit),
        cmocka_unit_test(draws_follow_their_distribution),
    };
    return cmocka_run_group_tests_name("generating", tests, runs_enter, NULL);
}
