#include "trace.h"

#include "abi.h"
#include "model/store_tensors.h"

#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1
};

static const char ROWS_FILE[] = "rows.jsonl";
static const char ROW_START[] = "{\"version\":1,\"step\":"; /* as add_row spells it */
static const char *const input_keys[] = {
    [LM_IDS] = "ids", [LM_LABELS] = "labels", [LM_POSITIONS] = "positions"};

static sm86t_status begin(const struct lm_network *network, const char *folder)
{
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    LM_TRY(sm86t_store_observe(network->store, &report, NULL));
    struct lm_store_tensors weights = {network->store, .is_trained_only = true};
    struct lm_store_tensors gradients = {network->store, SM86T_PART_GRADIENT,
                                         .divisor = report.count};
    LM_TRY(lm_store_tensors_save(folder, "first_weights.safetensors", weights));
    return lm_store_tensors_save(folder, "first_gradients.safetensors", gradients);
}

/* The bytes of the whole lines that are of the first `steps` steps. */
static size_t size_through(const char *text, size_t size, int64_t steps)
{
    size_t kept = 0;
    for (const char *end; (end = memchr(text + kept, '\n', size - kept)); kept = end + 1 - text) {
        if (strncmp(text + kept, ROW_START, strlen(ROW_START)) != 0 ||
            strtoll(text + kept + strlen(ROW_START), NULL, 10) > steps)
            break;
    }
    return kept;
}

sm86t_status lm_trace_rewind(const char *folder, int64_t steps)
{
    char path[PATH_MAX];
    LM_TRY(lm_path_join(path, folder, ROWS_FILE));
    LM_REQUIRE(!lm_file_is_foreign(path, ROW_START),
               "%s is not a trace's, and the run would replace it: choose another trace", path);
    if (steps == 0 || !lm_file_exists(folder, ROWS_FILE))
        return lm_file_remove(folder, ROWS_FILE);
    uint8_t *text;
    size_t size;
    LM_TRY(lm_file_read(folder, ROWS_FILE, UINT64_MAX, &text, &size));
    struct lm_output output = {0};
    sm86t_status status = lm_output_open(&output, folder, ROWS_FILE);
    if (status == SM86T_OK)
        lm_output_write(&output, text, size_through((const char *)text, size, steps));
    free(text);
    return lm_outputs_finish(&output, 1, status);
}

static sm86t_status add_row(const struct lm_network *network, FILE *journal, const char *path,
                            int64_t step, int64_t row)
{
    int64_t context = network->context;
    int32_t *host = network->host; /* the device has its own copy by now */
    LM_TRY(sm86t_lm_data_rows(network->job->data, SM86T_LM_SPLIT_TRAINING, row, 1,
                              host + LM_IDS * context, host + LM_LABELS * context,
                              host + LM_POSITIONS * context, NULL));
    json_t *entry = json_pack("{si sI}", "version", FORMAT_VERSION, "step", (json_int_t)step);
    for (size_t kind = 0; kind < COUNT_OF(input_keys); kind++) {
        json_t *numbers = json_array();
        for (int64_t at = 0; at < context; at++)
            numbers = lm_json_and(numbers, json_integer(host[kind * context + at]));
        entry = lm_json_with(entry, input_keys[kind], numbers);
    }
    char *line = lm_json_text(entry, JSON_COMPACT);
    sm86t_status status = line ? lm_journal_add(journal, path, line) : lm_out_of_memory();
    free(line);
    return status;
}

sm86t_status lm_trace_step(const struct lm_network *network, int64_t step)
{
    const struct lm_settings *settings = &network->job->settings;
    char path[PATH_MAX];
    FILE *journal;
    if (step == 1)
        LM_TRY(begin(network, settings->trace));
    LM_TRY(lm_path_join(path, settings->trace, ROWS_FILE));
    LM_TRY(lm_journal_open(&journal, path));
    sm86t_status status = SM86T_OK;
    for (int64_t row = 0; status == SM86T_OK && row < settings->batch; row++)
        status = add_row(network, journal, path, step, (step - 1) * settings->batch + row);
    fclose(journal);
    return status;
}
