/* sm86train export, as a user runs it. interop_gguf.py has llama.cpp judge what it writes. */
#include "cli/programs.h"
#include "lm/subject.h"
#include "lm/text_folder.h"
#include "support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char WEIGHT[] = "model.layers.0.self_attn.k_proj.weight";

/* Writes the folder "a model", whose first weight of K is `first`. The caller frees the store. */
static sm86t_store *write_model(const sm86t_lm_model *model, float first)
{
    sm86t_store *store = subject_empty_store();
    sm86t_lm_tokenizer *tokenizer;
    assert_ok(sm86t_lm_tokenizer_of_bytes(&tokenizer));
    assert_ok(sm86t_lm_add_parameters(store, model, SM86T_F32));
    int64_t count;
    float *values = subject_values(store, WEIGHT, &count);
    values[0] = first;
    assert_ok(sm86t_store_write(store, WEIGHT, SM86T_PART_VALUE, values, count, NULL));
    sm86t_lm_source source = {sizeof source, .store = store, model, tokenizer};
    assert_ok(sm86t_lm_save_folder(&source, subject_path("a model"), NULL));
    sm86t_lm_tokenizer_free(tokenizer);
    free(values);
    return store;
}

static sm86t_lm_model small(sm86t_lm_family family)
{
    return (sm86t_lm_model){sizeof(sm86t_lm_model),
                            family,
                            .vocabulary = 256,
                            .width = 32,
                            .layers = 1,
                            .heads = 2,
                            .kv_heads = 1,
                            .ffn_width = 32,
                            .context = 8,
                            .head_size = family == SM86T_LM_FAMILY_QWEN2 ? 16 : 8};
}

static void write_small(float first)
{
    sm86t_lm_model model = small(SM86T_LM_FAMILY_QWEN2);
    sm86t_store_free(write_model(&model, first));
}

static void each_family_reads_back_the_same(void **state)
{
    (void)state;
    for (sm86t_lm_family family = 0; family <= SM86T_LM_FAMILY_LLAMA; family++) {
        sm86t_lm_model model = small(family);
        sm86t_store *store = write_model(&model, 1);
        free(program_output("sm86train export 'a model' -o m.gguf --type F32", 0));
        struct subject read = {SM86T_INIT(sm86t_lm_model), .store = subject_empty_store()};
        assert_ok(sm86t_lm_load_gguf(read.store, &read.model, &read.tokenizer,
                                     subject_path("m.gguf"), NULL));
        assert_true(read.model.family == family && read.model.head_size == model.head_size);
        int64_t count;
        float *written = subject_values(store, WEIGHT, &count);
        float *found = subject_values(read.store, WEIGHT, &count);
        assert_memory_equal(found, written, count * sizeof *found);

        /* Only Llama's rows are paired: row 0 is followed by row head_size / 2. */
        size_t size;
        size_t row_bytes = model.width * sizeof *written;
        char *file = read_whole_file(subject_path("m.gguf"), &size);
        const char *rows = memmem(file, size, written, row_bytes);
        int64_t second = family == SM86T_LM_FAMILY_LLAMA ? model.head_size / 2 : 1;
        assert_non_null(rows);
        assert_memory_equal(rows + row_bytes, written + second * model.width, row_bytes);
        free(file);
        free(found);
        free(written);
        subject_free(&read);
        sm86t_store_free(store);
    }
}

static void a_llama_file_has_each_pair_of_rotary_rows_together(void **state)
{
    (void)state;
    const int order[] = {0, 2, 1, 3, 4, 6, 5, 7};
    sm86t_lm_model model = small(SM86T_LM_FAMILY_LLAMA);
    model.heads = 4;
    model.kv_heads = 2;
    model.head_size = 4;
    sm86t_store *store = write_model(&model, 1);
    free(program_output("sm86train export 'a model' -o m.gguf --type F32", 0));
    struct subject read = {SM86T_INIT(sm86t_lm_model), .store = subject_empty_store()};
    assert_ok(
        sm86t_lm_load_gguf(read.store, &read.model, &read.tokenizer, subject_path("m.gguf"), NULL));
    int64_t count;
    size_t size;
    float *written = subject_values(store, WEIGHT, &count);
    float *found = subject_values(read.store, WEIGHT, &count);
    char *file = read_whole_file(subject_path("m.gguf"), &size);
    size_t row_bytes = model.width * sizeof *written;
    const char *rows = memmem(file, size, written, row_bytes);
    assert_non_null(rows);
    for (size_t row = 0; row < sizeof order / sizeof order[0]; row++)
        assert_memory_equal(rows + row * row_bytes, written + order[row] * model.width, row_bytes);
    assert_memory_equal(found, written, count * sizeof *found);
    free(file);
    free(found);
    free(written);
    subject_free(&read);
    sm86t_store_free(store);
}

static void assert_file_has(const char *name, const char *words)
{
    char *text = read_whole_file(subject_path(name), NULL);
    assert_contains(text, words);
    free(text);
}

static void the_modelfile_has_the_chat_and_spares_a_users_own(void **state)
{
    (void)state;
    write_small(1);
    json_t *document = text_document();
    json_t *vocabulary = json_object_get(json_object_get(document, "model"), "vocab");
    json_t *added = json_object_get(document, "added_tokens");
    json_object_del(vocabulary, "a");
    json_object_del(vocabulary, "b");
    json_array_clear(added);
    json_array_append_new(added, json_pack("{si ss}", "id", 'a', "content", "<|im_start|>"));
    json_array_append_new(added, json_pack("{si ss}", "id", 'b', "content", "<|im_end|>"));
    assert_int_equal(json_dump_file(document, subject_path("a model/tokenizer.json"), 0), 0);
    json_decref(document);
    text_file("a model/chat_template.jinja", CHATML_TEMPLATE);

    free(program_output("sm86train export 'a model' -o first.gguf", 0));
    assert_file_has("Modelfile",
                    "\nFROM ./first.gguf\n"
                    "TEMPLATE \"\"\"{{ if .System }}<|im_start|>system\n{{ .System }}<|im_end|>\n"
                    "{{ else }}<|im_start|>system\nBe kind.<|im_end|>\n{{ end }}"
                    "{{ range .Messages }}{{ if ne .Role \"system\" }}<|im_start|>{{ .Role }}\n"
                    "{{ .Content }}<|im_end|>\n{{ end }}{{ end }}<|im_start|>assistant\n\"\"\"\n"
                    "PARAMETER stop \"<|im_end|>\"\n");
    text_file("Modelfile", "FROM mine");
    char *output = program_output("sm86train export 'a model' --out=second.gguf --type q4_0", 0);
    assert_contains(output, "Modelfile.sm86train");
    assert_file_has("Modelfile.sm86train", "\nFROM ./second.gguf\n");
    assert_file_has("Modelfile", "FROM mine");
    free(output);
    assert_program_refuses("sm86train export 'a model' -o 'a\nSYSTEM b.gguf'", 1,
                           "a Modelfile cannot name");
}

static void what_cannot_be_exported_is_refused_and_nothing_is_lost(void **state)
{
    (void)state;
    write_small(1e6F);
    text_file("kept.gguf", "GGUF of before");
    assert_program_refuses("sm86train export 'a model' -o kept.gguf --type f16", 1,
                           "k_proj.weight holds 1e+06, which f16 cannot");
    free(program_output("sm86train export 'a model' -o wide.gguf --type bf16", 0));
    write_small(NAN);
    assert_program_refuses("sm86train export 'a model' -o kept.gguf --type q8_0", 1, "broken");
    assert_file_has("kept.gguf", "of before");

    write_small(1);
    assert_program_refuses("sm86train export 'a model' -o 'a model/config.json'", 1, "not a GGUF");
    assert_program_refuses("sm86train export 'a model' -o no/m.gguf", 1, "no/m.gguf");
    assert_program_refuses("sm86train export absent -o m.gguf", 1, "absent");
    assert_program_refuses("sm86train export 'a model'", 2, "-o FILE.gguf");
    assert_program_refuses("sm86train export 'a model' -o m.gguf --type q4_k", 2, "q4_0");
    json_t *document = text_document();
    assert_int_equal(json_dump_file(document, subject_path("a model/tokenizer.json"), 0), 0);
    json_decref(document);
    assert_program_refuses("sm86train export 'a model' -o m.gguf", 1, "has 262 tokens");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_family_reads_back_the_same),
        cmocka_unit_test(a_llama_file_has_each_pair_of_rotary_rows_together),
        cmocka_unit_test(the_modelfile_has_the_chat_and_spares_a_users_own),
        cmocka_unit_test(what_cannot_be_exported_is_refused_and_nothing_is_lost),
    };
    return cmocka_run_group_tests_name("export", tests, NULL, NULL);
}
