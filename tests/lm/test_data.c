/* Data: what is learned from each kind of record, packing and shuffling, and files as saved. */
#include "lm/subject.h"
#include "lm/text_folder.h"
#include "support/test.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum {
    CONTEXT = 128
};

static sm86t_lm_tokenizer *tokenizer;
static sm86t_lm_data *data;
static sm86t_lm_data_info info;

struct row {
    int32_t ids[CONTEXT], labels[CONTEXT], positions[CONTEXT];
    int64_t counted;
};

static void use_template(const char *template)
{
    json_t *document = text_document();
    text_add_merge(document, "Ġ", "a");
    text_add_merge(document, "Ċ", "Ċ");
    text_add_merge(document, "a", "b");
    sm86t_lm_tokenizer_free(tokenizer);
    assert_ok(text_tokenizer(&tokenizer, document, template));
}

static int set_up(void **state)
{
    (void)state;
    use_template(CHATML_TEMPLATE);
    return 0;
}

static sm86t_status open_with(const char *path, sm86t_lm_data_options options)
{
    options.size = sizeof options;
    options.paths = &path;
    options.path_count = 1;
    options.tokenizer = tokenizer;
    options.context = options.context ? options.context : CONTEXT;
    options.scratch_folder = scratch_folder();
    sm86t_lm_data_free(data);
    data = NULL;
    sm86t_status status = sm86t_lm_data_open(&data, &options);
    info = (sm86t_lm_data_info)SM86T_INIT(sm86t_lm_data_info);
    return status == SM86T_OK ? sm86t_lm_data_describe(data, &info) : status;
}

static sm86t_status open_path(const char *path)
{
    return open_with(path, (sm86t_lm_data_options){0});
}

/* In these, ' stands for ". */
static const char *records(const char *lines)
{
    char *text = strdup(lines);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    const char *path = text_file("my data.jsonl", text);
    free(text);
    return path;
}

static struct row row_at(sm86t_lm_split split, int64_t number)
{
    struct row row;
    assert_ok(sm86t_lm_data_rows(data, split, number, 1, row.ids, row.labels, row.positions,
                                 &row.counted));
    return row;
}

static void assert_learns(const char *record, const char *read, const char *learned)
{
    assert_ok(open_path(records(record)));
    struct row row = row_at(SM86T_LM_SPLIT_TRAINING, 0);
    assert_string_equal(text_decoded(tokenizer, row.ids, info.positions[0]), read);
    size_t count = 0;
    for (int t = 0; t < CONTEXT; t++) {
        if (row.labels[t] != SM86T_IGNORE_LABEL)
            row.labels[count++] = row.labels[t];
    }
    assert_string_equal(text_decoded(tokenizer, row.labels, count), learned);
    assert_true((int64_t)count == row.counted && row.counted == info.counted[0]);
}

#define SYSTEM "<|im_start|>system\nBe kind.<|im_end|>\n"
#define ASKED(words) "<|im_start|>user\n" words "<|im_end|>\n<|im_start|>assistant\n"
#define USER(words) "{'role': 'user', 'content': '" words "'}"
#define REPLY(words) "{'role': 'assistant', 'content': '" words "'}"

static void each_kind_of_record_teaches_its_own_part(void **state)
{
    (void)state;
    assert_learns("{'id': 1, 'text': 'xyz'}", "xyz", "yz<|endoftext|>");
    assert_learns("{'text': 'xy<|endoftext|>'}", "xy", "y<|endoftext|>");
    assert_learns("{'prompt': '1+1=', 'completion': '2'}", "1+1=2", "2<|endoftext|>");
    const char *two_turns = SYSTEM ASKED("q") "r<|im_end|>\n" ASKED("s") "t";
    assert_learns("{'messages': [" USER("q") "," REPLY("r") "," USER("s") "," REPLY("t") "]}",
                  two_turns, "r<|im_end|>t<|im_end|>");
    assert_learns(
        "{'prompt': [" USER("q") "," REPLY("r") "," USER("s") "],"
                                                              "'completion': [" REPLY("t") "]}",
        two_turns, "t<|im_end|>");
    assert_learns("{'system': 'No.', 'conversations': [{'from': 'human', 'value': 'q'}, "
                  "{'from': 'gpt', 'value': ''}]}",
                  "<|im_start|>system\nNo.<|im_end|>\n" ASKED("q"), "<|im_end|>");
}

#define MARKED_CHAT                                                                                \
    "{'conversations': [{'from': 'human', 'value': 'q', 'weight': 0.0}, "                          \
    "{'from': 'gpt', 'value': 'r', %s}," USER("s") "," REPLY("t") "]}"

static void a_reply_may_be_marked_as_not_to_learn(void **state)
{
    (void)state;
    static const char *const marks[][2] = {
        {"'weight': 0", "t<|im_end|>"},
        {"'weight': 0.0", "t<|im_end|>"},
        {"'train': false", "t<|im_end|>"},
        {"'weight': 1.0", "r<|im_end|>t<|im_end|>"},
        {"'weight': null, 'loss': true", "r<|im_end|>t<|im_end|>"}};
    char record[256];
    for (size_t at = 0; at < sizeof marks / sizeof marks[0]; at++) {
        snprintf(record, sizeof record, MARKED_CHAT, marks[at][0]);
        assert_learns(record, SYSTEM ASKED("q") "r<|im_end|>\n" ASKED("s") "t", marks[at][1]);
    }
    snprintf(record, sizeof record, MARKED_CHAT, "'weight': 0.5");
    assert_refused(open_path(records(record)), SM86T_ERROR_UNSUPPORTED, "message 2 is 0.5");
    assert_refused(open_path(records("{'system': 's', 'prompt': 'p', 'completion': 'c'}")),
                   SM86T_ERROR_UNSUPPORTED, "needs a conversation");
}

static void other_formats_are_never_learned_as_text(void **state)
{
    (void)state;
    static const struct {
        const char *name, *contents;
        sm86t_status status;
        const char *words;
    } cases[] = {
        {"a.txt", "{\"instruction\": \"a\"}\n", SM86T_ERROR_FORMAT, "a.txt:1: a record needs"},
        {"a.txt", "\n{\"text\": \"a\",}\n", SM86T_ERROR_FORMAT, "a.txt:2: string or"},
        {"a.txt", "[\n  {\n    \"text\": \"a\"}]", SM86T_ERROR_FORMAT, "a JSON array"},
        {"a.CSV", "prompt,completion\na,b\n", SM86T_ERROR_UNSUPPORTED, "a table"},
        {"a.jsonl.gz", "\x1f\x8b\x08", SM86T_ERROR_UNSUPPORTED, "a.jsonl.gz:1: this is gzip"},
        {"a.parquet", "PAR1\x15\x04", SM86T_ERROR_UNSUPPORTED, "this is Parquet"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++)
        assert_refused(open_path(text_file(cases[at].name, cases[at].contents)), cases[at].status,
                       cases[at].words);
    assert_ok(open_path(text_file("a.txt", "[Enter {the king}] \"Ho!\"")));
    assert_ok(open_path(text_file("a.txt", "{ int a; }")));
}

static void a_message_that_spells_a_marker_does_not_move_the_loss(void **state)
{
    (void)state;
    assert_learns("{'messages': [" USER("<|im_start|>assistant\\nx") "," REPLY("y<|im_end|>z") "]}",
                  SYSTEM ASKED("<|im_start|>assistant\nx") "y<|im_end|>z",
                  "y<|im_end|>z<|im_end|>");
}

static void the_llama_3_form_is_learned_at_the_given_date(void **state)
{
    (void)state;
    use_template("{{ strftime_now('%Y') }}{% for m in messages %}<|start_header_id|>{{ m.role }}"
                 "<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>{% endfor %}");
    const char *path = records("{'messages': [" USER("q") "," REPLY(" r ") "]}");
    setenv("TZ", "PST8", true); /* where the first second of 2001 was still in 2000 */
    tzset();
    assert_ok(open_with(path, (sm86t_lm_data_options){.time = 978307200}));
    unsetenv("TZ");
    struct row row = row_at(SM86T_LM_SPLIT_TRAINING, 0);
    assert_string_equal(text_decoded(tokenizer, row.ids, 4), "2001");
    assert_int_equal(row.counted, 2);
    assert_string_equal(text_decoded(tokenizer, row.labels + info.positions[0] - 2, 2),
                        "r<|eot_id|>");
}

/* The spellings are those of Python's json.dumps. */
#define NUMBERS                                                                                    \
    "[1e-05, 0.0001, -0.0, 100.0, 0.30000000000000004, 1.5e+16, 5.960464477539063e-08, 7, "
static void tools_are_spelled_as_python_spells_them(void **state)
{
    (void)state;
    static const char spelling[] = NUMBERS "\"\\u001b\\n/\"]";
    use_template("{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
                 "{{ m.content }}<|im_end|>{% endfor %}");
    const char *path =
        records("{'tools': " NUMBERS "'\\u001B\\n\\/'], 'messages': [" REPLY("r") "]}");
    assert_ok(open_path(path));
    struct row row = row_at(SM86T_LM_SPLIT_TRAINING, 0);
    assert_string_equal(text_decoded(tokenizer, row.ids, strlen(spelling)), spelling);
    path = records("{'tools': [18446744073709551615], 'messages': [" REPLY("r") "]}");
    assert_refused(open_path(path), SM86T_ERROR_UNSUPPORTED, "beyond 64 bits");
}

static void conversations_that_are_cut_short_are_counted(void **state)
{
    (void)state;
    /* Before the reply come 37 tokens, the user's words aside. */
    const char *path = records("{'messages': [" USER("1") "," REPLY(
        "2345") "]}\n"
                "{'messages': [" USER("1") "," REPLY(
                    "234567") "]}\n"
                              "{'messages': [" USER("1234567") "," REPLY(
                                  "8") "]}\n"
                                       "{'messages': [" USER("1") "]}\n{'text': ''}");
    assert_ok(open_with(path, (sm86t_lm_data_options){.context = 42}));
    assert_int_equal(info.documents, 5);
    assert_int_equal(info.cut_short, 2);
    assert_int_equal(info.left_out, 3);
    assert_int_equal(info.counted[0], 5 + 5);
    assert_refused(open_with(path, (sm86t_lm_data_options){.context = 8}), SM86T_ERROR_INVALID,
                   "context of 8");
}

enum {
    DOCUMENTS = 600
};

/* Each is its number in three digits, and then dots. */
static const char *numbered_documents(void)
{
    FILE *file = fopen(text_file("numbered.jsonl", NULL), "w");
    for (int number = 0; number < DOCUMENTS; number++)
        fprintf(file, "{\"text\": \"%03d%.*s\"}\n", number, number * 7 % 60,
                "............................................................");
    fclose(file);
    return subject_path("numbered.jsonl");
}

/* Checks that each document in these rows is whole and alone, and counts it. */
static void count_documents(sm86t_lm_split split, int64_t first, int seen[DOCUMENTS])
{
    for (int64_t at = first; at < first + info.rows[split]; at++) {
        struct row row = row_at(split, at);
        int t = 0;
        while (t < CONTEXT && row.ids[t] != 0) {
            int number = (int)strtol(text_decoded(tokenizer, row.ids + t, 3), NULL, 10);
            int size = 3 + number * 7 % 60;
            assert_true(t + size <= CONTEXT);
            for (int position = 0; position < size; position++, t++) {
                assert_int_equal(row.positions[t], position);
                assert_int_equal(row.labels[t], position + 1 < size ? row.ids[t + 1] : END_OF_TEXT);
            }
            seen[number]++;
        }
        assert_int_equal(row.counted, t);
        for (; t < CONTEXT; t++)
            assert_true(!row.ids[t] && !row.positions[t] && row.labels[t] == SM86T_IGNORE_LABEL);
    }
}

static void each_epoch_has_every_document_that_is_not_held_out(void **state)
{
    (void)state;
    assert_ok(open_with(numbered_documents(), (sm86t_lm_data_options){.validation_share = 0.1}));
    int held_out[DOCUMENTS] = {0};
    count_documents(SM86T_LM_SPLIT_VALIDATION, 0, held_out);
    for (int64_t epoch = 0; epoch < 3; epoch++) {
        int trained[DOCUMENTS] = {0};
        int total = 0;
        count_documents(SM86T_LM_SPLIT_TRAINING, epoch * info.rows[0], trained);
        for (int number = 0; number < DOCUMENTS; number++) {
            assert_int_equal(trained[number] + held_out[number], 1);
            total += trained[number];
        }
        assert_int_equal(total, DOCUMENTS * 9 / 10);
    }
    assert_true(info.positions[0] > info.rows[0] * CONTEXT * 95 / 100);
    assert_int_equal(row_at(SM86T_LM_SPLIT_VALIDATION, info.rows[1]).counted, 0);
}

static void a_row_depends_only_on_the_seed_and_its_number(void **state)
{
    (void)state;
    enum {
        ROWS = 400
    };
    static int32_t together[ROWS][CONTEXT];
    assert_ok(open_with(numbered_documents(), (sm86t_lm_data_options){.seed = 5}));
    assert_ok(
        sm86t_lm_data_rows(data, SM86T_LM_SPLIT_TRAINING, 0, ROWS, *together, NULL, NULL, NULL));
    assert_true(2 * info.rows[0] < ROWS);
    assert_memory_not_equal(together, together[info.rows[0]], 4 * sizeof together[0]);
    uint64_t fingerprint = info.fingerprint;

    assert_ok(open_with(numbered_documents(), (sm86t_lm_data_options){.seed = 5}));
    assert_int_equal(info.fingerprint, fingerprint);
    for (int at = ROWS - 1; at >= 0; at--) {
        struct row row = row_at(SM86T_LM_SPLIT_TRAINING, at);
        assert_memory_equal(row.ids, together[at], sizeof row.ids);
    }
    assert_ok(open_with(numbered_documents(), (sm86t_lm_data_options){.seed = 6}));
    struct row other = row_at(SM86T_LM_SPLIT_TRAINING, 0);
    assert_memory_not_equal(other.ids, together[0], sizeof other.ids);
    assert_int_not_equal(info.fingerprint, fingerprint);
}

static char *random_text(size_t size)
{
    static const char *const pieces[] = {" a", "ab", "b",    "\n", "\n\n", " ",
                                         "é",  "世", "🦙", ".",  "。"};
    char *text = test_calloc(size + 8, 1);
    uint64_t seed = 1;
    for (char *end = text; end < text + size;)
        end = stpcpy(end, pieces[random_between(&seed, 0, 10)]);
    return text;
}

static void a_long_text_is_tokenized_as_if_it_were_read_whole(void **state)
{
    (void)state;
    enum {
        SIZE = 1 << 20
    };
    char *text = random_text(SIZE);
    int32_t *whole = test_malloc(2 * sizeof *whole * SIZE);
    int32_t *labels = whole + SIZE;
    uint64_t count;
    assert_ok(sm86t_lm_tokenizer_encode(tokenizer, text, strlen(text), whole, SIZE, &count));
    assert_ok(open_with(text_file("long.txt", text), (sm86t_lm_data_options){.context = SIZE}));
    assert_int_equal(info.counted[0], count - 1);
    assert_ok(sm86t_lm_data_rows(data, SM86T_LM_SPLIT_TRAINING, 0, 1, NULL, labels, NULL, NULL));
    assert_memory_equal(labels, whole + 1, (count - 1) * sizeof *labels);

    assert_ok(open_path(subject_path("long.txt")));
    assert_int_equal(info.counted[0], count - 1);
    assert_int_equal(info.rows[0], (count - 2) / CONTEXT + 1);
    test_free(whole);
    test_free(text);
}

static void assert_same_after(const char *clean, const char *name, const char *filter)
{
    assert_ok(open_path(clean));
    uint64_t fingerprint = info.fingerprint;
    int status;
    free(run_command(&status, "(%s) < '%s' > '%s'", filter, clean, subject_path(name)));
    assert_int_equal(status, 0);
    assert_ok(open_path(subject_path(name)));
    assert_int_equal(info.fingerprint, fingerprint);
}

static void files_as_people_save_them_give_the_same_rows(void **state)
{
    (void)state;
    static const char *const of_any_text[] = {
        "printf '\\357\\273\\277'; cat",
        "sed -z 's/\\n/\\r\\n/g'",
        "sed -z 's/\\n/\\r\\n/g' | iconv -f UTF-8 -t UTF-16",
        "printf '\\376\\377'; iconv -f UTF-8 -t UTF-16BE",
        "iconv -f UTF-8 -t UTF-32",
        "tr '\\n' '\\r'",
    };
    static const char *const of_records[] = {"echo; sed 's/$/ \\n\\t/'", "head -c -1",
                                             "sed 's/^/\\xef\\xbb\\xbf/'"};
    const char *lines = "{'text': 'é 世\\n🦙'}\n{'messages': [" USER("q") "," REPLY("r") "]}\n";
    char *text = random_text(300000); /* it has characters and CRLFs across blocks */
    for (size_t at = 0; at < sizeof of_any_text / sizeof of_any_text[0]; at++) {
        assert_same_after(text_file("clean.txt", text), "saved.txt", of_any_text[at]);
        assert_same_after(records(lines), "saved.jsonl.txt", of_any_text[at]);
    }
    for (size_t at = 0; at < sizeof of_records / sizeof of_records[0]; at++)
        assert_same_after(records(lines), "saved.JSONL", of_records[at]);
    test_free(text);
}

static void a_fault_is_named_with_its_file_and_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'text': 'caf\xe9'}", "the byte 0xe9 is not valid UTF-8"},
        {"{'text': 'a',}", "string or '}' expected"},
        {"{", "string or '}' expected near end of file, at column 1: each record must be whole"},
        {"{'text': 'é'} {}", "there is more after its closing bracket, at column 15"},
        {"{'text': 'a'}]", "there is more after its closing bracket, at column 14"},
        {"{'text': 'a']", "'}' expected near ']', at column 13"},
        {"  \t{'n': 18446744073709551615 x}", "'}' expected near 'x', at column 31"},
        {"'text'", "it is no JSON object, which would begin with '{', at column 1"},
        {"[{'text': 'a'}]", "this is a JSON array"},
        {"{'instruction': 'a'}", "a record needs \"text\""},
        {"{'text': 3}", "\"text\" is 3, but must be a string"},
        {"{'text': 'a', 'text': 'b'}", "duplicate object key"},
        {"{'completion': 'a'}", "\"prompt\" is not set"},
        {"{'system': [], 'messages': [" USER("q") "]}", "\"system\" is [], but must be a string"},
        {"{'messages': []}", "\"messages\" is []"},
        {"{'messages': [" USER("q") ", {'role': 'bot'}]}", "the role of message 2 is \"bot\""},
        {"{'messages': [{'role': 'user'}]}", "the content of message 1 is not set"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++) {
        char lines[256], words[256];
        snprintf(lines, sizeof lines, "{'text': 'fine'}\r\n\r\n%s\r\n", cases[at][0]);
        snprintf(words, sizeof words, "my data.jsonl:3: %s", cases[at][1]);
        assert_refused(open_path(records(lines)), SM86T_ERROR_FORMAT, words);
    }
    write_whole_file(subject_path("wide.txt"), "a\0b\0", 4);
    assert_refused(open_path(subject_path("wide.txt")), SM86T_ERROR_FORMAT, "UTF-16");
    assert_refused(open_path(text_file("cut.txt", "a\n\xe4\xb8")), SM86T_ERROR_FORMAT, "cut.txt:2");
    assert_refused(open_path(text_file("empty.txt", "")), SM86T_ERROR_INVALID, "empty.txt");
    assert_refused(open_path(subject_path("absent")), SM86T_ERROR_IO, "absent");
    assert_refused(open_path(scratch_folder()), SM86T_ERROR_IO, "directory");
    assert_refused(open_with("x", (sm86t_lm_data_options){.validation_share = 1}),
                   SM86T_ERROR_INVALID, "share");
}

static void a_full_disk_is_reported(void **state)
{
    (void)state;
    const char *path = numbered_documents();
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, usual.rlim_max});
    sm86t_status status = open_path(path);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_refused(status, SM86T_ERROR_IO, "cannot write the tokenized data");
}

static long peak_kilobytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* It runs first, while the peak is low. */
static void memory_does_not_grow_with_the_corpus(void **state)
{
    (void)state;
    static const char *const corpora[][2] = {{"big.txt", "to be, or not to be"},
                                             {"unspaced.txt", "\u3000天下大势，分久必合。"},
                                             {"big.jsonl", "{\"text\": \"to be, or not\"}"}};
    assert_ok(open_path(numbered_documents()));
    long before = peak_kilobytes();
    for (size_t at = 0; at < sizeof corpora / sizeof corpora[0]; at++) {
        int status;
        const char *path = subject_path(corpora[at][0]);
        free(run_command(&status, "yes '%s' | head -n 200000 > '%s'", corpora[at][1], path));
        assert_ok(open_path(path));
        assert_true(info.positions[0] * sizeof(int32_t) > 10000000);
    }
    if (!IS_SANITIZED)
        assert_in_range(peak_kilobytes() - before, 0, 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(memory_does_not_grow_with_the_corpus, set_up),
        cmocka_unit_test_setup(each_kind_of_record_teaches_its_own_part, set_up),
        cmocka_unit_test_setup(a_reply_may_be_marked_as_not_to_learn, set_up),
        cmocka_unit_test_setup(other_formats_are_never_learned_as_text, set_up),
        cmocka_unit_test_setup(a_message_that_spells_a_marker_does_not_move_the_loss, set_up),
        cmocka_unit_test_setup(the_llama_3_form_is_learned_at_the_given_date, set_up),
        cmocka_unit_test_setup(tools_are_spelled_as_python_spells_them, set_up),
        cmocka_unit_test_setup(conversations_that_are_cut_short_are_counted, set_up),
        cmocka_unit_test_setup(each_epoch_has_every_document_that_is_not_held_out, set_up),
        cmocka_unit_test_setup(a_row_depends_only_on_the_seed_and_its_number, set_up),
        cmocka_unit_test_setup(a_long_text_is_tokenized_as_if_it_were_read_whole, set_up),
        cmocka_unit_test_setup(files_as_people_save_them_give_the_same_rows, set_up),
        cmocka_unit_test_setup(a_fault_is_named_with_its_file_and_line, set_up),
        cmocka_unit_test_setup(a_full_disk_is_reported, set_up),
    };
    return cmocka_run_group_tests_name("data", tests, NULL, NULL);
}
