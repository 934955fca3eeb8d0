/* Model descriptions, the standard shapes and tokenizers. */
#include "lm/subject.h"
#include "support/test.h"

#include <math.h>
#include <string.h>

static sm86t_lm_model shape_named(const char *name)
{
    sm86t_lm_model model = SM86T_INIT(sm86t_lm_model);
    assert_ok(sm86t_lm_shape(name, &model, NULL));
    return model;
}

/* A store allocates nothing until its values are needed. */
static void assert_size(sm86t_lm_model model, uint32_t tensors, int64_t parameters)
{
    sm86t_store *store = subject_empty_store();
    assert_ok(sm86t_lm_add_parameters(store, &model, SM86T_BF16));
    assert_int_equal(sm86t_store_count(store), tensors);
    for (uint32_t at = 0; at < tensors; at++) {
        sm86t_parameter found = SM86T_INIT(sm86t_parameter);
        assert_ok(sm86t_store_at(store, at, &found));
        assert_int_equal(found.flags, found.rank == 2 ? 0 : SM86T_PARAMETER_NO_DECAY);
        assert_int_equal(found.initial_mean == 1, strstr(found.name, "norm") != NULL);
        parameters -= found.shape[0] * (found.rank == 2 ? found.shape[1] : 1);
    }
    assert_int_equal(parameters, 0);
    sm86t_store_free(store);
}

static void the_shapes_have_the_published_sizes(void **state)
{
    (void)state;
    sm86t_lm_model qwen = shape_named("0.5b");
    assert_size(qwen, 290, 494032768);
    qwen.flags = 0;
    assert_size(qwen, 291, 494032768 + 151936 * 896);
    /* SmolLM2-135M, and the Q, K and V biases that it lacks. */
    assert_size(shape_named("135m"), 272 + 30 * 3, 134515008 + 30 * (576 + 192 + 192));

    int64_t batch = 0;
    assert_string_equal(sm86t_lm_shape_name(1), "small");
    assert_null(sm86t_lm_shape_name(4));
    assert_ok(sm86t_lm_shape("small", &qwen, &batch));
    assert_true(batch == 8 && qwen.context == 256);
    assert_refused(sm86t_lm_shape("7b", &qwen, &batch), SM86T_ERROR_INVALID,
                   "unknown shape \"7b\": the shapes are tiny, small, 135m, 0.5b");
}

#define assert_bad(field, value, status, words)                                                    \
    do {                                                                                           \
        sm86t_lm_model model = shape_named("tiny");                                                \
        model.field = (value);                                                                     \
        assert_refused(sm86t_lm_add_parameters(store, &model, SM86T_F32), status, words);          \
    } while (0)

static void a_bad_description_is_refused_by_name(void **state)
{
    (void)state;
    sm86t_store *store = subject_empty_store();
    assert_bad(size, 0, SM86T_ERROR_INVALID, "SM86T_INIT");
    assert_bad(family, 99, SM86T_ERROR_UNSUPPORTED, "family 99");
    assert_bad(flags, 6, SM86T_ERROR_UNSUPPORTED, "flags");
    assert_bad(layers, 0, SM86T_ERROR_INVALID, "layers is 0");
    assert_bad(heads, -4, SM86T_ERROR_INVALID, "heads is -4");
    assert_bad(vocabulary, INT64_MAX, SM86T_ERROR_INVALID, "vocabulary");
    assert_bad(width, 132, SM86T_ERROR_INVALID, "even size");
    assert_bad(kv_heads, 3, SM86T_ERROR_INVALID, "does not divide");
    assert_bad(epsilon, NAN, SM86T_ERROR_INVALID, "epsilon");
    assert_bad(rope_theta, -1, SM86T_ERROR_INVALID, "rope_theta");
    assert_int_equal(sm86t_store_count(store), 0);
    sm86t_store_free(store);
}

static void older_and_newer_structs_are_honoured(void **state)
{
    (void)state;
    sm86t_lm_model older = {offsetof(sm86t_lm_model, epsilon), .epsilon = -1};
    assert_ok(sm86t_lm_shape("0.5b", &older, NULL));
    assert_true(older.size == offsetof(sm86t_lm_model, epsilon) && older.epsilon == -1);
    assert_size(older, 290, 494032768);

    struct {
        sm86t_lm_model model;
        int64_t future;
    } newer = {{sizeof newer}, 7};
    sm86t_store *store = subject_empty_store();
    assert_ok(sm86t_lm_shape("tiny", &newer.model, NULL));
    assert_int_equal(newer.future, 0);
    assert_ok(sm86t_lm_add_parameters(store, &newer.model, SM86T_F32));
    newer.future = 1;
    assert_refused(sm86t_lm_add_parameters(store, &newer.model, SM86T_F32), SM86T_ERROR_UNSUPPORTED,
                   "newer library");
    sm86t_store_free(store);
}

static void an_untied_model_takes_its_logits_from_its_head(void **state)
{
    (void)state;
    enum {
        LENGTH = 3,
        VOCABULARY = 256
    };
    struct subject subject = subject_create(2);
    sm86t_graph *graph = NULL;
    sm86t_value ids;
    sm86t_value logits;
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 1, .shape = {1, LENGTH}};
    assert_ok(sm86t_graph_create(&graph, subject.store));
    assert_ok(sm86t_graph_input(graph, &ids, &tokens));
    assert_refused(sm86t_lm_record(graph, &logits, &subject.model, ids), SM86T_ERROR_INVALID,
                   "[batch, length]");
    tokens.rank = 2;
    assert_ok(sm86t_graph_input(graph, &ids, &tokens));
    assert_ok(sm86t_lm_record(graph, &logits, &subject.model, ids));
    assert_ok(sm86t_graph_keep(graph, logits));
    assert_ok(sm86t_graph_compile(graph, NULL));

    float head[VOCABULARY * 24] = {1}; /* so only token 0 has a logit */
    float found[LENGTH][VOCABULARY];
    assert_ok(sm86t_store_write(subject.store, "lm_head.weight", SM86T_PART_VALUE, head,
                                VOCABULARY * subject.model.width, NULL));
    assert_ok(sm86t_graph_write(graph, ids, (int32_t[]){7, 0, 255}, sizeof(int32_t[LENGTH]), NULL));
    assert_ok(sm86t_graph_run(graph, SM86T_PHASE_FORWARD, NULL));
    assert_ok(sm86t_graph_read(graph, logits, found, sizeof found, NULL));
    for (int at = 0; at < LENGTH * VOCABULARY; at++)
        assert_int_equal(found[at / VOCABULARY][at % VOCABULARY] != 0, at % VOCABULARY == 0);
    sm86t_graph_free(graph);
    subject_free(&subject);
}

static void text_survives_a_trip_through_either_tokenizer(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < 100; trial++) {
        char text[700];
        int64_t size = random_between(&seed, 1, sizeof text);
        for (int64_t at = 0; at < size; at++)
            text[at] = (char)random_bits(&seed);
        sm86t_lm_tokenizer *tokenizer = NULL;
        assert_ok(trial % 2 ? sm86t_lm_tokenizer_of_bytes(&tokenizer)
                            : sm86t_lm_tokenizer_of_characters(&tokenizer, text, size));
        int32_t ids[sizeof text];
        uint64_t count = 0;
        assert_ok(sm86t_lm_tokenizer_encode(tokenizer, text, size, ids, size, &count));
        assert_int_equal(count, size);
        for (int64_t at = 0; at < size; at++) {
            const char *piece;
            assert_ok(sm86t_lm_tokenizer_decode(tokenizer, ids[at], &piece, &count));
            assert_true(count == 1 && *piece == text[at]);
            assert_true(trial % 2 == 0 || ids[at] == (unsigned char)text[at]);
        }
        sm86t_lm_tokenizer_free(tokenizer);
    }
}

static void characters_are_sorted_and_end_with_a_special_token(void **state)
{
    (void)state;
    sm86t_lm_tokenizer *tokenizer = NULL;
    assert_refused(sm86t_lm_tokenizer_of_characters(&tokenizer, "", 0), SM86T_ERROR_INVALID,
                   "empty");
    assert_ok(sm86t_lm_tokenizer_of_characters(&tokenizer, "banana", 6));
    assert_int_equal(sm86t_lm_tokenizer_size(tokenizer), 4);
    int32_t ids[3] = {0};
    uint64_t count;
    const char *text;
    assert_ok(sm86t_lm_tokenizer_encode(tokenizer, "nab", 3, ids, 3, &count));
    assert_refused(sm86t_lm_tokenizer_encode(tokenizer, "abz", 3, ids, 3, &count),
                   SM86T_ERROR_INVALID, "byte 0x7a, at offset 2");
    assert_refused(sm86t_lm_tokenizer_encode(tokenizer, "abab", 4, ids, 3, &count),
                   SM86T_ERROR_INVALID, "room for 3");
    assert_memory_equal(ids, ((int32_t[]){2, 0, 1}), sizeof ids);
    assert_ok(sm86t_lm_tokenizer_decode(tokenizer, 3, &text, &count));
    assert_true(count == 13 && memcmp(text, "<|endoftext|>", count) == 0);
    assert_refused(sm86t_lm_tokenizer_decode(tokenizer, 4, &text, &count), SM86T_ERROR_INVALID,
                   "token 4");
    assert_refused(sm86t_lm_tokenizer_decode(tokenizer, -1, &text, &count), SM86T_ERROR_INVALID,
                   "-1");
    sm86t_lm_tokenizer_free(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shapes_have_the_published_sizes),
        cmocka_unit_test(a_bad_description_is_refused_by_name),
        cmocka_unit_test(older_and_newer_structs_are_honoured),
        cmocka_unit_test(an_untied_model_takes_its_logits_from_its_head),
        cmocka_unit_test(text_survives_a_trip_through_either_tokenizer),
        cmocka_unit_test(characters_are_sorted_and_end_with_a_special_token),
    };
    return cmocka_run_group_tests_name("models and tokenizers", tests, NULL, NULL);
}
