#include "log.h"

#include "json.h"
#include "text_file.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1,
    LINE_FORM = JSON_REAL_PRECISION(9) /* enough for every bit of a float */
};

static const char *const series_keys[LM_SERIES] = {"loss", "val_loss"};

static sm86t_status note_points(struct lm_log *log, const json_t *entry)
{
    for (int series = 0; series < LM_SERIES; series++) {
        const json_t *loss = json_object_get(entry, series_keys[series]);
        struct lm_point point = {json_integer_value(json_object_get(entry, "step")),
                                 json_number_value(loss)};
        if (json_is_number(loss) && fabs(point.loss) <= FLT_MAX)
            lm_bytes_append(&log->points[series], &point, sizeof point);
        LM_TRY(lm_bytes_status(&log->points[series]));
    }
    return SM86T_OK;
}

/* A line that is damaged is dropped, but one of a later version is not ours to drop. */
static sm86t_status copy_line(struct lm_log *log, struct lm_output *output, const char *line,
                              size_t size, int64_t steps, bool *is_damaged)
{
    json_t *entry = NULL;
    json_error_t error;
    if (lm_json_parse(&entry, line, size, 0, &error) == SM86T_ERROR_OUT_OF_MEMORY)
        return SM86T_ERROR_OUT_OF_MEMORY;
    const json_t *step = json_object_get(entry, "step");
    long long version = json_integer_value(json_object_get(entry, "version"));
    sm86t_status status = SM86T_OK;
    *is_damaged = !json_is_integer(step) || json_integer_value(step) < 0;
    if (version > FORMAT_VERSION) {
        status =
            lm_fail(SM86T_ERROR_FORMAT, "%s has format version %lld, and this library reads %d",
                    log->path, version, FORMAT_VERSION);
    } else if (!*is_damaged && json_integer_value(step) <= steps) {
        lm_output_write(output, line, size);
        lm_output_write(output, "\n", 1);
        status = note_points(log, entry);
    }
    json_decref(entry);
    return status;
}

/* An editor may have changed the line ends, or added a byte order mark. */
static sm86t_status copy_lines(struct lm_log *log, struct lm_output *output, const char *text,
                               size_t size, int64_t steps)
{
    size_t mark = strlen(LM_BYTE_ORDER_MARK);
    size_t first = size >= mark && memcmp(text, LM_BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    for (size_t end = first; first < size; first = ++end) {
        while (end < size && text[end] != '\n' && text[end] != '\r')
            end++;
        bool is_damaged = false;
        if (end > first)
            LM_TRY(copy_line(log, output, text + first, end - first, steps, &is_damaged));
        /* One with no end was being written when the run was killed. */
        log->damaged_lines += is_damaged && end < size;
    }
    return SM86T_OK;
}

static sm86t_status keep_lines(struct lm_log *log, struct lm_output *output, const char *folder,
                               int64_t steps)
{
    uint8_t *text;
    size_t size;
    LM_TRY(lm_file_read(folder, LM_LOG_FILE, UINT64_MAX, &text, &size));
    sm86t_status status = copy_lines(log, output, (const char *)text, size, steps);
    free(text);
    return status;
}

sm86t_status lm_log_open(struct lm_log *log, const char *folder, int64_t steps)
{
    struct lm_output output = {0};
    *log = (struct lm_log){0};
    LM_TRY(lm_path_join(log->path, folder, LM_LOG_FILE));
    LM_TRY(lm_output_open(&output, folder, LM_LOG_FILE));
    bool has_past = steps > 0 && lm_file_exists(folder, LM_LOG_FILE);
    LM_TRY(lm_outputs_finish(&output, 1,
                             has_past ? keep_lines(log, &output, folder, steps) : SM86T_OK));
    return lm_journal_open(&log->journal, log->path);
}

void lm_log_close(struct lm_log *log)
{
    if (log->journal)
        fclose(log->journal);
    log->journal = NULL;
    for (int series = 0; series < LM_SERIES; series++)
        lm_bytes_free(&log->points[series]);
}

/* JSON has no infinity or NaN. */
static json_t *with_real(json_t *entry, const char *key, double value)
{
    return lm_json_with(entry, key, isfinite(value) ? json_real(value) : json_null());
}

static json_t *entry_of(const sm86t_lm_progress *progress)
{
    json_t *entry =
        json_pack("{si sI}", "version", FORMAT_VERSION, "step", (json_int_t)progress->step);
    if (progress->flags & SM86T_LM_PROGRESS_STEPPED) {
        entry = with_real(entry, series_keys[LM_TRAINING_LOSS], progress->loss);
        entry = with_real(entry, "lr", progress->rate);
        entry = with_real(entry, "grad_norm", progress->gradient_norm);
        entry = lm_json_with(entry, "tokens", json_integer(progress->tokens));
        entry = with_real(entry, "epoch", progress->epoch);
        entry = with_real(entry, "seconds", progress->seconds);
    }
    if (progress->flags & SM86T_LM_PROGRESS_VALIDATED)
        entry = with_real(entry, series_keys[LM_VALIDATION_LOSS], progress->validation_loss);
    return entry;
}

sm86t_status lm_log_add(struct lm_log *log, const sm86t_lm_progress *progress)
{
    json_t *entry = entry_of(progress);
    sm86t_status status = note_points(log, entry);
    char *line = lm_json_text(entry, LINE_FORM);
    if (status == SM86T_OK)
        status = line ? lm_journal_add(log->journal, log->path, line) : lm_out_of_memory();
    free(line);
    return status;
}
