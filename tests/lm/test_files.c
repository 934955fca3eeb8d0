/* Model files: what is written, what happens when writing fails, and damaged files. */
#include "lm/subject.h"
#include "support/test.h"

#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static sm86t_status read_back(struct subject *read, const char *path)
{
    *read = (struct subject){SM86T_INIT(sm86t_lm_model), .store = subject_empty_store()};
    return sm86t_lm_load_gguf(read->store, &read->model, &read->tokenizer, path, NULL);
}

static const char *name_at(const sm86t_store *store, uint32_t index)
{
    sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
    assert_ok(sm86t_store_at(store, index, &parameter));
    return parameter.name;
}

static void assert_values(sm86t_store *store, const char *name, const void *bytes, int64_t size)
{
    int64_t count;
    float *values = subject_values(store, name, &count);
    assert_int_equal(count * sizeof *values, size);
    assert_memory_equal(values, bytes, size);
    free(values);
}

static void a_gguf_reads_back_the_same(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 16; seed++) {
        struct subject written = subject_create(seed);
        struct subject read;
        sm86t_lm_source source = subject_export(&written);
        assert_ok(sm86t_lm_save_gguf(&source, subject_path("trip.gguf"), NULL));
        assert_ok(read_back(&read, subject_path("trip.gguf")));
        assert_memory_equal(&read.model, &written.model, sizeof read.model);
        assert_int_equal(sm86t_store_count(read.store), sm86t_store_count(written.store));
        for (uint32_t at = 0; at < sm86t_store_count(read.store); at++) {
            int64_t count;
            float *values = subject_values(read.store, name_at(read.store, at), &count);
            assert_values(written.store, name_at(read.store, at), values, count * sizeof *values);
            free(values);
        }
        for (int32_t id = 0; id < written.model.vocabulary; id++) {
            const char *texts[2];
            uint64_t sizes[2];
            assert_ok(sm86t_lm_tokenizer_decode(written.tokenizer, id, &texts[0], &sizes[0]));
            assert_ok(sm86t_lm_tokenizer_decode(read.tokenizer, id, &texts[1], &sizes[1]));
            assert_true(sizes[0] == sizes[1] && memcmp(texts[0], texts[1], sizes[0]) == 0);
        }
        subject_free(&read);
        subject_free(&written);
    }
}

static json_int_t offset_of(const json_t *entry, size_t which)
{
    return json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), which));
}

/* The ranges must cover the data exactly, with no hole. */
static void assert_safetensors(const char *path, sm86t_store *store, uint32_t tensors)
{
    size_t size;
    char *file = read_whole_file(path, &size);
    uint64_t header_bytes;
    memcpy(&header_bytes, file, sizeof header_bytes);
    assert_int_equal(header_bytes % 8, 0);
    json_t *header = json_loadb(file + 8, header_bytes, JSON_REJECT_DUPLICATES, NULL);
    assert_int_equal(json_object_size(header), tensors + 1);
    json_int_t end = 0;
    for (uint32_t at = 0; at < tensors; at++) {
        const json_t *entry = json_object_get(header, name_at(store, at));
        assert_int_equal(offset_of(entry, 0), end);
        assert_values(store, name_at(store, at), file + 8 + header_bytes + end,
                      offset_of(entry, 1) - end);
        end = offset_of(entry, 1);
    }
    assert_int_equal(8 + header_bytes + end, size);
    json_decref(header);
    free(file);
}

static void assert_listing(const char *folder, const char *wanted)
{
    int status;
    char *listing = run_command(&status, "ls -A '%s' | xargs", subject_path(folder));
    assert_string_equal(listing, wanted);
    free(listing);
}

static void a_folder_holds_the_model_and_no_stale_tokenizer(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct subject subject = subject_create(seed);
        sm86t_lm_source source = subject_export(&subject);
        bool is_raw = subject.model.vocabulary == 256;
        assert_ok(sm86t_lm_save_folder(&source, subject_path("a b//c/"), NULL));
        assert_listing("a b/c", is_raw ? "config.json model.safetensors\n"
                                       : "config.json model.safetensors tokenizer.json\n");
        assert_safetensors(subject_path("a b/c/model.safetensors"), subject.store,
                           sm86t_store_count(subject.store));

        json_t *config = json_load_file(subject_path("a b/c/config.json"), 0, NULL);
        int kv_heads;
        int is_tied;
        double theta;
        assert_int_equal(json_unpack(config, "{si sb sf}", "num_key_value_heads", &kv_heads,
                                     "tie_word_embeddings", &is_tied, "rope_theta", &theta),
                         0);
        assert_true(kv_heads == subject.model.kv_heads && theta == subject.model.rope_theta);
        assert_int_equal(is_tied, subject.model.flags == SM86T_LM_MODEL_TIED);
        json_decref(config);
        subject_free(&subject);
    }
}

static void safetensors_leave_out_what_a_parameter_lacks(void **state)
{
    (void)state;
    sm86t_store *store = subject_empty_store();
    const sm86t_parameter parameters[] = {
        {sizeof parameters[0], .name = "a \"scalar\"", .initial_mean = 3},
        {sizeof parameters[0], .name = "frozen", 3, SM86T_PARAMETER_FROZEN, {2, 1, 3}, 0, 1},
        {sizeof parameters[0], .name = "alias", .tied_to = "frozen"},
    };
    for (int at = 0; at < 3; at++)
        assert_ok(sm86t_store_add(store, &parameters[at]));
    const char *path = subject_path("parts.safetensors");
    assert_ok(sm86t_lm_save_safetensors(store, SM86T_PART_VALUE, path, NULL));
    assert_safetensors(path, store, 2);
    assert_ok(sm86t_lm_save_safetensors(store, SM86T_PART_GRADIENT, path, NULL));
    assert_refused(sm86t_lm_save_safetensors(store, 77, path, NULL), SM86T_ERROR_UNSUPPORTED, "77");
    char *file = read_whole_file(path, NULL);
    assert_true(strstr(file + 8, "scalar") && !strstr(file + 8, "frozen"));
    free(file);
    sm86t_store_free(store);
}

static void assert_export_refused(struct subject subject, const char *words)
{
    sm86t_lm_source source = subject_export(&subject);
    assert_refused(sm86t_lm_save_gguf(&source, subject_path("misfit"), NULL), SM86T_ERROR_INVALID,
                   words);
    assert_refused(sm86t_lm_save_folder(&source, subject_path("misfit"), NULL), SM86T_ERROR_INVALID,
                   words);
    assert_int_equal(access(subject_path("misfit"), F_OK), -1);
}

static void a_store_that_does_not_fit_is_refused(void **state)
{
    (void)state;
    struct subject untied = subject_create(0);
    struct subject wrong = untied;
    wrong.model.flags = SM86T_LM_MODEL_TIED;
    assert_export_refused(wrong, "lm_head.weight, which is no weight of the model");
    wrong = untied;
    wrong.model.layers++;
    assert_export_refused(wrong, "lacks model.layers.");
    wrong = untied;
    wrong.model.ffn_width++;
    assert_export_refused(wrong, "gate_proj.weight must have the shape");
    wrong = untied;
    wrong.model.vocabulary++;
    assert_export_refused(wrong, "the tokenizer has 10 tokens");
    subject_free(&untied);
}

static void a_full_disk_keeps_the_old_files(void **state)
{
    (void)state;
    struct subject old = subject_create(0);
    struct subject newer = subject_create(3);
    sm86t_lm_source source = subject_export(&old);
    assert_ok(sm86t_lm_save_folder(&source, subject_path("full"), NULL));
    assert_ok(sm86t_lm_save_gguf(&source, subject_path("full/model.gguf"), NULL));
    int status;
    char *before = run_command(&status, "cd '%s' && cksum $(ls -A)", subject_path("full"));

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    source = subject_export(&newer);
    /* This is room for config.json alone. Nothing may print meanwhile, in case a log is a file. */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    sm86t_status folder = sm86t_lm_save_folder(&source, subject_path("full"), NULL);
    sm86t_status gguf = sm86t_lm_save_gguf(&source, subject_path("full/model.gguf"), NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(folder, SM86T_ERROR_IO);
    assert_refused(gguf, SM86T_ERROR_IO, "full/model.gguf: File too large");

    char *after = run_command(&status, "cd '%s' && cksum $(ls -A)", subject_path("full"));
    assert_string_equal(after, before);
    free(before);
    free(after);
    subject_free(&old);
    subject_free(&newer);
}

static void bad_paths_are_named(void **state)
{
    (void)state;
    struct subject subject = subject_create(1);
    sm86t_lm_source source = subject_export(&subject);
    write_whole_file(subject_path("file"), "", 0);
    assert_refused(sm86t_lm_prepare_folder(subject_path("file")), SM86T_ERROR_IO,
                   "Not a directory");
    assert_refused(sm86t_lm_prepare_folder(subject_path("file/x")), SM86T_ERROR_IO, "file/x");
    assert_refused(sm86t_lm_prepare_folder(""), SM86T_ERROR_INVALID, "empty");
    assert_refused(sm86t_lm_save_gguf(&source, subject_path("none/x.gguf"), NULL), SM86T_ERROR_IO,
                   "none/x.gguf: No such file");
    assert_int_equal(mkfifo(subject_path("pipe"), 0600), 0);
    assert_refused(sm86t_lm_save_gguf(&source, subject_path("pipe"), NULL), SM86T_ERROR_IO,
                   "not a plain file");
    char long_path[5000] = "";
    memset(long_path, 'x', sizeof long_path - 1);
    assert_refused(sm86t_lm_prepare_folder(long_path), SM86T_ERROR_IO, "too long");

    struct subject read;
    assert_refused(read_back(&read, scratch_folder()), SM86T_ERROR_IO, "not a plain file");
    subject_free(&read);
    assert_refused(sm86t_lm_load_gguf(subject.store, &read.model, &read.tokenizer, "x", NULL),
                   SM86T_ERROR_INVALID, "empty store");
    subject_free(&subject);
}

static char *good_gguf(size_t *size)
{
    struct subject subject = subject_create(1);
    sm86t_lm_source source = subject_export(&subject);
    assert_ok(sm86t_lm_save_gguf(&source, subject_path("good.gguf"), NULL));
    subject_free(&subject);
    return read_whole_file(subject_path("good.gguf"), size);
}

/* A failure must be about the file, and must change nothing. */
static sm86t_status read_damaged(const char *bytes, size_t size)
{
    struct subject read;
    unlink(subject_path("damaged.gguf")); /* overwriting would wait for the disk */
    write_whole_file(subject_path("damaged.gguf"), bytes, size);
    sm86t_status status = read_back(&read, subject_path("damaged.gguf"));
    if (status != SM86T_OK) {
        assert_true(status == SM86T_ERROR_FORMAT || status == SM86T_ERROR_UNSUPPORTED);
        assert_true(!read.tokenizer && !read.model.width && !sm86t_store_count(read.store));
        assert_true(strstr(sm86t_last_error(), "damaged.gguf") &&
                    !strchr(sm86t_last_error(), '\n'));
    }
    subject_free(&read);
    return status;
}

static void a_cut_gguf_is_refused(void **state)
{
    (void)state;
    const size_t most_padding = 31;
    size_t size;
    char *file = good_gguf(&size);
    for (size_t length = 0; length < size - most_padding; length++)
        assert_int_equal(read_damaged(file, length), SM86T_ERROR_FORMAT);
    free(file);
}

static void a_corrupt_gguf_is_read_or_refused(void **state)
{
    (void)state;
    static const uint64_t awkward[] = {0,         1,          9,         13,
                                       INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX - 31};
    size_t size;
    char *file = good_gguf(&size);
    size_t header_bytes = (char *)memmem(file, size, "output_norm", 11) - file + 48;
    uint64_t seed = 1;
    int refused = 0;
    for (size_t at = 0; at < 3 * header_bytes; at++) {
        char *target = file + at / 3;
        uint64_t kept;
        memcpy(&kept, target, sizeof kept);
        uint64_t value = at % 3 ? awkward[random_between(&seed, 0, 7)] : kept ^ 1U << at % 8;
        memcpy(target, &value, at % 3 == 1 ? sizeof(uint32_t) : sizeof value);
        refused += read_damaged(file, size) != SM86T_OK;
        memcpy(target, &kept, sizeof kept);
    }
    assert_true(refused > (int)header_bytes);
    free(file);
}

/* Sets the byte at `offset` from where `text` starts. */
static void assert_edit_refused(const char *text, size_t offset, char byte, sm86t_status status,
                                const char *words)
{
    size_t size;
    char *file = good_gguf(&size);
    ((char *)memmem(file, size, text, strlen(text)))[offset] = byte;
    assert_refused(read_damaged(file, size), status, words);
    free(file);
}

static void what_is_wrong_with_a_gguf_is_named(void **state)
{
    (void)state;
    assert_edit_refused("GGUF", 0, 'X', SM86T_ERROR_FORMAT, "not a GGUF file");
    assert_edit_refused("GGUF", 4, 2, SM86T_ERROR_UNSUPPORTED, "version 2");
    assert_edit_refused("qwen2", 4, '9', SM86T_ERROR_UNSUPPORTED, "\"qwen9\"");
    assert_edit_refused("block_count", 0, 'x', SM86T_ERROR_FORMAT,
                        "lacks the key qwen2.block_count");
    assert_edit_refused("block_count", 11, 5, SM86T_ERROR_FORMAT, "wrong type");
    assert_edit_refused("endoftext", 0, 'x', SM86T_ERROR_UNSUPPORTED, "tokenizer");
    assert_edit_refused("attn_k.bias", 5, 'x', SM86T_ERROR_FORMAT, "lacks the tensor blk.0.attn_k");
    /* After a tensor's name come its rank (4 bytes), one size (8), its type (4) and offset. */
    assert_edit_refused("attn_k.bias", 11 + 4, 99, SM86T_ERROR_FORMAT, "shape");
    assert_edit_refused("attn_k.bias", 11 + 12, 1, SM86T_ERROR_UNSUPPORTED, "only f32");
    assert_edit_refused("attn_k.bias", 11 + 16, 1, SM86T_ERROR_FORMAT, "misaligned");
    assert_edit_refused("attn_k.bias", 11 + 23, -1, SM86T_ERROR_FORMAT, "ends inside the tensor");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gguf_reads_back_the_same),
        cmocka_unit_test(a_folder_holds_the_model_and_no_stale_tokenizer),
        cmocka_unit_test(safetensors_leave_out_what_a_parameter_lacks),
        cmocka_unit_test(a_store_that_does_not_fit_is_refused),
        cmocka_unit_test(a_full_disk_keeps_the_old_files),
        cmocka_unit_test(bad_paths_are_named),
        cmocka_unit_test(a_cut_gguf_is_refused),
        cmocka_unit_test(a_corrupt_gguf_is_read_or_refused),
        cmocka_unit_test(what_is_wrong_with_a_gguf_is_named),
    };
    return cmocka_run_group_tests_name("model files", tests, NULL, NULL);
}
