#include "fuzz/fuzz.h"
#include "lm/subject.h"

static sm86t_device *device;

static void prepare(void)
{
    assert_ok(sm86t_device_open(
        &device, "cpu", &(sm86t_device_options){sizeof(sm86t_device_options), .threads = 1}));
    for (sm86t_lm_family family = SM86T_LM_FAMILY_QWEN2; family <= SM86T_LM_FAMILY_LLAMA;
         family++) {
        struct subject subject = {{sizeof subject.model, family, family % 2, .width = 2,
                                   .layers = 1, .heads = 1, .ffn_width = 1, .context = 8,
                                   .head_size = family == SM86T_LM_FAMILY_QWEN3 ? 4 : 0}};
        assert_ok(family == SM86T_LM_FAMILY_QWEN3
                      ? sm86t_lm_tokenizer_of_bytes(&subject.tokenizer)
                      : sm86t_lm_tokenizer_of_characters(&subject.tokenizer, "a \xff", 3));
        subject.model.vocabulary = sm86t_lm_tokenizer_size(subject.tokenizer);
        subject.store = subject_empty_store();
        assert_ok(sm86t_lm_add_parameters(subject.store, &subject.model, SM86T_F32));
        sm86t_lm_source source = subject_export(&subject);
        assert_ok(sm86t_lm_save_gguf(&source, "seed", NULL));
        fuzz_seed_files((const char *[]){"seed", NULL});
        subject_free(&subject);
    }
}

static sm86t_status read_input(struct fuzz_span input)
{
    struct subject subject = {SM86T_INIT(sm86t_lm_model)};
    fuzz_write("model.gguf", input);
    assert_ok(sm86t_store_create(&subject.store, device, NULL));
    sm86t_status status =
        sm86t_lm_load_gguf(subject.store, &subject.model, &subject.tokenizer, "model.gguf", NULL);
    assert_int_equal(sm86t_store_count(subject.store) > 0, status == SM86T_OK);
    subject_free(&subject);
    return status;
}

const struct fuzz_target fuzz_gguf = {"gguf", prepare, read_input};
