/* Each limit of docs/formats.md. An input that is past one is refused by name, under a cap on the
 * process's memory and CPU time. */
#include "lm/runs.h"
#include "lm/text_folder.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define HUGE_FILE (INT64_C(1) << 36)

enum {
    MIB = 1 << 20,
    SPARE_MIB = 768,
    SPARE_SECONDS = 60, /* which allows for a sanitizer */
    MANY = 100000,
    MOST_VALUES = 1 << 22
};

static struct outcome outcome;
static struct rlimit free_memory, free_time;

static int impose_caps(void **state)
{
    (void)state;
    int status;
    free(run_command(&status, "rm -rf it && cp -r model it"));
    char *pages = read_whole_file("/proc/self/statm", NULL);
    rlim_t bytes = strtoull(pages, NULL, 10) * getpagesize() + (rlim_t)SPARE_MIB * MIB;
    free(pages);
    struct rusage used;
    status |= getrusage(RUSAGE_SELF, &used) | getrlimit(RLIMIT_AS, &free_memory) |
              getrlimit(RLIMIT_CPU, &free_time);
    rlim_t seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec + SPARE_SECONDS;
    if (!IS_SANITIZED && bytes < free_memory.rlim_cur)
        status |= setrlimit(RLIMIT_AS, &(struct rlimit){bytes, free_memory.rlim_max});
    if (!IS_SANITIZED && seconds < free_time.rlim_cur)
        status |= setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, free_time.rlim_max});
    return status;
}

static int lift_caps(void **state)
{
    (void)state;
    return setrlimit(RLIMIT_AS, &free_memory) | setrlimit(RLIMIT_CPU, &free_time);
}

/* `head`, then `piece` so many times, with its number for a '#', and then `tail`. */
struct text {
    const char *head, *piece;
    size_t count;
    const char *tail;
};

static char *spell(struct text text)
{
    char *bytes;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    const char *number = text.piece ? strchr(text.piece, '#') : NULL;
    fputs(text.head, stream);
    for (size_t at = 0; at < text.count; at++) {
        if (number)
            fprintf(stream, "%.*s%zu%s", (int)(number - text.piece), text.piece, at, number + 1);
        else
            fputs_unlocked(text.piece, stream);
    }
    fputs(text.tail ? text.tail : "", stream);
    assert_int_equal(fclose(stream), 0);
    return bytes;
}

static void write_text(const char *path, struct text text)
{
    char *bytes = spell(text);
    text_file(path, bytes);
    free(bytes);
}

/* All but its start is a hole, which takes no disk. */
static void write_huge(const char *path, const void *start, size_t size)
{
    unlink(path);
    write_whole_file(path, start, size);
    assert_int_equal(truncate(path, HUGE_FILE), 0);
}

#define assert_past(call, words) assert_refused(call, SM86T_ERROR_UNSUPPORTED, words)

static sm86t_status open_model(void)
{
    return run_evaluate(&outcome, "model=it out= eval_rows=1");
}

static void json_files(void **state)
{
    (void)state;
    static const char *const paths[] = {"it/config.json", "it/adapter_config.json",
                                        "it/tokenizer.json", "it/tokenizer_config.json",
                                        "it/model.safetensors.index.json"};
    for (size_t at = 0; at < sizeof paths / sizeof paths[0]; at++) {
        int status;
        free(run_command(&status, "rm -rf it && cp -r model it"));
        if (strstr(paths[at], "index"))
            unlink("it/model.safetensors");
        if (strstr(paths[at], "tokenizer"))
            run_write("it/tokenizer.json", "{}");
        write_huge(paths[at], "{", 1);
        assert_past(open_model(), "json is larger than the limit of 128 MiB");
        write_text(paths[at], (struct text){"{\n\"a\": ", "[", MANY});
        assert_past(open_model(), "json:2: it is nested deeper than the limit of 100");
    }
    write_text("it/config.json", (struct text){"{\"a\": [", "{},", MOST_VALUES / 2, "{}]}"});
    assert_past(open_model(), "more values than the limit of 4194304");
}

static void brackets_in_strings_are_not_counted(void **state)
{
    (void)state;
    char *config = read_whole_file("model/config.json", NULL);
    char *note = spell((struct text){"{\"note\": \"\\\\\\\"", "[{", MANY, "\\\\\", "});
    write_text("it/config.json", (struct text){note, .tail = config + 1});
    assert_ok(open_model());
    free(note);
    free(config);
}

static void safetensors(void **state)
{
    (void)state;
    write_huge("it/model.safetensors", &(uint64_t){HUGE_FILE / 2}, sizeof(uint64_t));
    assert_past(open_model(), "is larger than the limit of 32 MiB");
    char *file = spell((struct text){"12345678{\"a\": ", "[", MANY});
    size_t size = strlen(file);
    memcpy(file, &(uint64_t){size - sizeof(uint64_t)}, sizeof(uint64_t));
    write_whole_file("it/model.safetensors", file, size);
    free(file);
    assert_past(open_model(), "nested deeper than the limit of 100");
    unlink("it/model.safetensors");
    json_t *shards = json_object();
    for (int at = 0; at <= 1000; at++) {
        json_t *name = json_sprintf("shard-%d", at);
        json_object_set_new(shards, json_string_value(name), name);
    }
    json_t *index = json_pack("{so}", "weight_map", shards);
    assert_int_equal(json_dump_file(index, "it/model.safetensors.index.json", 0), 0);
    json_decref(index);
    assert_past(open_model(), "more shards than the limit of 1000");
}

static void a_models_sizes(void **state)
{
    (void)state;
    int status;
    free(run_command(&status, "sed -i 's/layers\": 2/layers\": 1000000000/' it/config.json"));
    assert_refused(open_model(), SM86T_ERROR_FORMAT, "must be a whole number up to 1024");
}

static void gguf(void **state)
{
    (void)state;
    struct {
        char magic[4];
        uint32_t version;
        uint64_t tensors, keys;
    } header = {{'G', 'G', 'U', 'F'}, 3, 1, 1 << 30};
    struct subject subject = {SM86T_INIT(sm86t_lm_model), .store = subject_empty_store()};
    write_huge("huge", &header, sizeof header);
    assert_past(sm86t_lm_load_gguf(subject.store, &subject.model, &subject.tokenizer, "huge", NULL),
                "more keys or tensors than the limit of 65536");
    write_huge("huge", "text", 4);
    assert_refused(
        sm86t_lm_load_gguf(subject.store, &subject.model, &subject.tokenizer, "huge", NULL),
        SM86T_ERROR_FORMAT, "GGUF");
    subject_free(&subject);
}

static void run_files(void **state)
{
    (void)state;
    static const struct {
        struct text text;
        const char *words;
    } cases[] = {
        {{"data: ", "[", MANY}, "nested deeper than the limit of 32"},
        {{"data:\n", "- ", MANY}, "nested deeper than the limit of 32"},
        {{"data: [&a x", ", *a", MANY, "]"}, "aliases and tag directives than the limit of 64"},
        {{"", "%TAG !t#! x\n", MANY / 2, "---\n"}, "tag directives than the limit of 64"},
    };
    struct outcome run = {.file = "long.yaml"};
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++) {
        write_text(run.file, cases[at].text);
        assert_past(run_dry(&run, ""), cases[at].words);
    }
    write_huge(run.file, "steps: 1\n", 9);
    assert_past(run_dry(&run, ""), "long.yaml is larger than the limit of 1 MiB");
}

static sm86t_status load_build_plan(void)
{
    sm86t_build_plan *plan;
    return sm86t_build_plan_load(&plan, "long.yaml");
}

static sm86t_status load_evidence(void)
{
    sm86t_ledger *ledger;
    return sm86t_ledger_create(&ledger, "long.yaml");
}

static void build_plans_and_evidence(void **state)
{
    (void)state;
    static sm86t_status (*const loaders[])(void) = {load_build_plan, load_evidence};
    for (size_t at = 0; at < sizeof loaders / sizeof loaders[0]; at++) {
        write_huge("long.yaml", "a: 1\n", 5);
        assert_past(loaders[at](), "long.yaml is larger than the limit of 64 MiB");
        write_text("long.yaml", (struct text){"a: 1\nb: ", "[", MANY});
        assert_past(loaders[at](), "line 2: it is nested deeper than the limit of 32");
        write_text("long.yaml", (struct text){"", "%TAG !t#! x\n", MANY, "---\n"});
        assert_refused(loaders[at](), SM86T_ERROR_FORMAT, "tag directives are not read");
    }
    write_text("long.yaml", (struct text){"[", "[],", MOST_VALUES / 2, "[]]"});
    assert_past(load_build_plan(), "more values than the limit of 4194304");
}

static json_t *with_added_token(int id, const char *content)
{
    json_t *document = text_document();
    json_array_append_new(json_object_get(document, "added_tokens"),
                          json_pack("{si ss}", "id", id, "content", content));
    return document;
}

static json_t *with_patterns(const char *pattern, int count)
{
    json_t *document = text_document();
    json_t *steps = json_array();
    while (count--)
        json_array_append_new(steps, json_pack("{ss ss s{ss}}", "type", "Split", "behavior",
                                               "Isolated", "pattern", "Regex", pattern));
    json_array_append_new(steps, json_pack("{ss sb}", "type", "ByteLevel", "use_regex", false));
    json_object_set_new(document, "pre_tokenizer",
                        json_pack("{ss so}", "type", "Sequence", "pretokenizers", steps));
    return document;
}

/* Takes over the document. */
static sm86t_status encode(json_t *document, const char *text)
{
    sm86t_lm_tokenizer *tokenizer;
    uint64_t count;
    assert_ok(text_tokenizer(&tokenizer, document, NULL));
    sm86t_status status = sm86t_lm_tokenizer_encode(tokenizer, text, strlen(text), NULL, 0, &count);
    sm86t_lm_tokenizer_free(tokenizer);
    return status;
}

static void tokenizers(void **state)
{
    (void)state;
    sm86t_lm_tokenizer *tokenizer;
    char *text = spell((struct text){"", "a", 1025});
    assert_past(text_tokenizer(&tokenizer, with_added_token(FIRST_MERGED, text), NULL),
                "longer than the limit of 1024 bytes");
    assert_past(text_tokenizer(&tokenizer, with_added_token(16000000, "<a>"), NULL),
                "more unused than the limit of 65536");
    assert_past(text_tokenizer(&tokenizer, with_patterns("a", 9), NULL), "more than 8 split rules");
    assert_past(encode(with_patterns("(a|aa)+[bc]", 1), text), "limit");
    free(text);

    text = calloc(32 * MIB + 2, 1);
    json_t *document = text_document();
    text_add_merge(document, "a", "a");
    assert_past(encode(document, memset(text, 'a', 32 * MIB + 1)),
                "a word of the text is larger than the limit of 32 MiB");
    free(text);
}

static sm86t_status render(struct text source)
{
    sm86t_lm_tokenizer *tokenizer;
    char *template = spell(source);
    sm86t_status status = text_tokenizer(&tokenizer, text_document(), template);
    free(template);
    if (status != SM86T_OK)
        return status;
    uint64_t count;
    const char *const words[] = {"user"};
    status = sm86t_lm_tokenizer_encode_chat(tokenizer, words, words, 1, NULL, 0, &count);
    sm86t_lm_tokenizer_free(tokenizer);
    return status;
}

static void chat_templates(void **state)
{
    (void)state;
#define LOOP "{% for i in range(1000) %}"
#define WITH(value) "{% set n = namespace(v=" value ") %}" LOOP
    static const struct {
        struct text text;
        const char *words;
    } cases[] = {
        {{"", "text", MIB / 4, "!"}, "larger than the limit of 1 MiB"},
        {{"", "{% if a %}", 1000}, "nested more than 100 deep"},
        {{"{{ 1", " + 1", 1000, " }}"}, "longer than the limit of 500 operations"},
        {{LOOP LOOP LOOP LOOP, "{% endfor %}", 4}, "runs for too long"},
        {{WITH("'a'") "{% set n.v = n.v ~ n.v %}{% endfor %}"}, "runs for too long"},
        {{WITH("[1]") "{% set n.v = n.v + n.v %}{% endfor %}"}, "runs for too long"},
        {{WITH("1") "{% set n.v = [n.v] %}{% endfor %}{{ n.v|tojson }}"}, "more than 128 deep"},
        {{WITH("1") "{% endfor %}{% set n.v = [n] %}{{ n|tojson }}"}, "more than 128 deep"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++)
        assert_past(render(cases[at].text), cases[at].words);
}

static void data(void **state)
{
    (void)state;
    write_text("long.jsonl", (struct text){"{\"text\": \"a\"}\n{\"a\": ", "[", MANY});
    assert_past(run_dry(&outcome, "data=long.jsonl"),
                "long.jsonl:2: it is nested deeper than the limit of 100");

    FILE *endless = popen("printf '{\"text\": \"'; tr '\\0' a </dev/zero 2>/dev/null", "r");
    char words[64];
    snprintf(words, sizeof words, "data=/dev/fd/%d", fileno(endless));
    assert_past(run_dry(&outcome, words), "the line is larger than the limit of 128 MiB");
    pclose(endless);
}

int main(void)
{
#define CAPPED(test) cmocka_unit_test_setup_teardown(test, impose_caps, lift_caps)
    const struct CMUnitTest tests[] = {
        CAPPED(json_files),
        CAPPED(brackets_in_strings_are_not_counted),
        CAPPED(safetensors),
        CAPPED(a_models_sizes),
        CAPPED(gguf),
        CAPPED(run_files),
        CAPPED(build_plans_and_evidence),
        CAPPED(tokenizers),
        CAPPED(chat_templates),
        CAPPED(data),
    };
    return cmocka_run_group_tests_name("limits", tests, runs_enter, NULL);
}
