/* Examples, shuffled and packed into rows. Everything that grows with the corpus is in scratch
 * files, and every order is a permutation that is computed rather than stored. */
#include "examples.h"
#include "hash.h"
#include "scratch.h"

#include <math.h>
#include <stdlib.h>

enum {
    SPLITS = 2,
    OPEN_ROWS = 64, /* being filled at once: more would pack a little tighter */
    FEISTEL_ROUNDS = 6,
    LEAST_HALF_BITS = 4,
    MOST_CONTEXT = 1 << 24,
    LAYOUT_VERSION = 1 /* in the fingerprint: it goes up if the same examples give other rows */
};

/* A run of elements in a scratch file. */
struct span {
    uint64_t first, count;
};

struct sm86t_lm_data {
    sm86t_lm_data_info info;
    int64_t context;
    uint64_t seed;
    struct lm_scratch tokens;   /* of every example, in the order read */
    struct lm_scratch examples; /* a struct example for each, until they are packed */
    struct lm_scratch packed;   /* their spans of `tokens`, row after row */
    struct lm_scratch rows;     /* a span of `packed` for each, the training rows first */
};

/* Where `index` goes in a shuffle of `count` things: a Feistel network on enough bits, applied
 * until it lands in range. */
static uint64_t shuffled(uint64_t index, uint64_t count, uint64_t key)
{
    int half = LEAST_HALF_BITS;
    while ((count - 1) >> half >> half)
        half++;
    uint64_t mask = (UINT64_C(1) << half) - 1;
    do {
        for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
            uint64_t low = index & mask;
            index = low << half | ((index >> half ^ lm_hash(lm_hash(key, round), low)) & mask);
        }
    } while (index >= count);
    return index;
}

static sm86t_status read_span(const struct lm_scratch *file, uint64_t index, struct span *span)
{
    return lm_scratch_read(file, index * sizeof *span, span, sizeof *span);
}

/* An example, with what packing needs to know of it. */
struct example {
    struct span tokens;
    uint64_t counted;
};

static sm86t_status keep_example(void *receiver, const int32_t *tokens, size_t count)
{
    sm86t_lm_data *data = receiver;
    struct example example = {{data->tokens.size / sizeof *tokens, count}};
    for (size_t at = 1; at < count; at++)
        example.counted += tokens[at] >= 0;
    data->info.fingerprint = lm_hash_bytes(data->info.fingerprint, tokens, count * sizeof *tokens);
    LM_TRY(lm_scratch_append(&data->tokens, tokens, count * sizeof *tokens));
    return lm_scratch_append(&data->examples, &example, sizeof example);
}

/* Packing. No example is divided: each goes to the open row that it fills best. */

struct open_row {
    struct lm_bytes spans;
    int64_t used;
};

static sm86t_status close_row(sm86t_lm_data *data, sm86t_lm_split split, struct open_row *row)
{
    if (row->used == 0)
        return SM86T_OK;
    struct span span = {data->packed.size / sizeof span, row->spans.size / sizeof span};
    LM_TRY(lm_bytes_status(&row->spans));
    LM_TRY(lm_scratch_append(&data->packed, row->spans.data, row->spans.size));
    data->info.rows[split]++;
    data->info.positions[split] += row->used;
    row->spans.size = 0;
    row->used = 0;
    return lm_scratch_append(&data->rows, &span, sizeof span);
}

/* NULL if none has room. */
static struct open_row *fullest_with_room(struct open_row open[OPEN_ROWS], int64_t most_used)
{
    struct open_row *best = NULL;
    for (struct open_row *row = open; row < open + OPEN_ROWS; row++) {
        if (row->used <= most_used && (!best || row->used > best->used))
            best = row;
    }
    return best;
}

/* Takes the examples at these places of the shuffle. */
static sm86t_status pack(sm86t_lm_data *data, sm86t_lm_split split, struct span places,
                         struct open_row open[OPEN_ROWS])
{
    uint64_t all = data->examples.size / sizeof(struct example);
    for (uint64_t at = 0; at < places.count; at++) {
        struct example example;
        uint64_t index = shuffled(places.first + at, all, lm_hash(0, data->seed));
        LM_TRY(lm_scratch_read(&data->examples, index * sizeof example, &example, sizeof example));
        int64_t positions = (int64_t)example.tokens.count - 1;
        struct open_row *row = fullest_with_room(open, data->context - positions);
        if (!row) {
            row = fullest_with_room(open, data->context);
            LM_TRY(close_row(data, split, row));
        }
        lm_bytes_append(&row->spans, &example.tokens, sizeof example.tokens);
        row->used += positions;
        data->info.counted[split] += (int64_t)example.counted;
    }
    for (struct open_row *row = open; row < open + OPEN_ROWS; row++)
        LM_TRY(close_row(data, split, row));
    return SM86T_OK;
}

static uint64_t count_held_out(uint64_t examples, double share)
{
    if (share == 0 || examples < 2)
        return 0;
    return (uint64_t)fmin(fmax(round(share * (double)examples), 1), (double)examples - 1);
}

static sm86t_status pack_splits(sm86t_lm_data *data, double share)
{
    uint64_t all = data->examples.size / sizeof(struct example);
    uint64_t held_out = count_held_out(all, share);
    const uint64_t settings[] = {LAYOUT_VERSION, data->seed, data->context, held_out};
    data->info.fingerprint = lm_hash_bytes(data->info.fingerprint, settings, sizeof settings);

    struct open_row open[OPEN_ROWS] = {0};
    sm86t_status status =
        pack(data, SM86T_LM_SPLIT_TRAINING, (struct span){held_out, all - held_out}, open);
    if (status == SM86T_OK)
        status = pack(data, SM86T_LM_SPLIT_VALIDATION, (struct span){0, held_out}, open);
    for (size_t at = 0; at < OPEN_ROWS; at++)
        lm_bytes_free(&open[at].spans);
    return status;
}

static sm86t_status nothing_to_learn(const sm86t_lm_data_info *info,
                                     const sm86t_lm_data_options *options)
{
    const char *others = options->path_count > 1 ? " or the other files" : "";
    LM_REQUIRE(!info->cut_short,
               "nothing in %s%s can be learned: no reply starts within the context of %lld tokens",
               options->paths[0], others, (long long)options->context);
    return lm_fail(SM86T_ERROR_INVALID,
                   "nothing in %s%s can be learned: there is no text of two tokens or more, and "
                   "no reply by the assistant",
                   options->paths[0], others);
}

static sm86t_status build(sm86t_lm_data *data, const sm86t_lm_data_options *options)
{
    struct lm_scratch *files[] = {&data->tokens, &data->examples, &data->packed, &data->rows};
    for (size_t at = 0; at < COUNT_OF(files); at++)
        LM_TRY(lm_scratch_open(files[at], options->scratch_folder));
    LM_TRY(lm_examples_read(&(struct lm_examples){options, &data->info, keep_example, data}));
    if (data->examples.size == 0)
        return nothing_to_learn(&data->info, options);
    LM_TRY(lm_scratch_flush(&data->examples));
    LM_TRY(pack_splits(data, options->validation_share));
    for (size_t at = 0; at < COUNT_OF(files); at++)
        LM_TRY(lm_scratch_flush(files[at]));
    lm_scratch_close(&data->examples);
    return SM86T_OK;
}

sm86t_status sm86t_lm_data_open(sm86t_lm_data **out, const sm86t_lm_data_options *options)
{
    LM_REQUIRE(out, "out is NULL");
    *out = NULL;
    sm86t_lm_data_options ours;
    LM_TRY(lm_read_struct(&ours, sizeof ours, options, "the data's options"));
    LM_REQUIRE(ours.tokenizer, "the tokenizer is NULL");
    LM_REQUIRE(ours.paths && ours.path_count, "data needs a file");
    LM_REQUIRE(ours.context >= 1 && ours.context <= MOST_CONTEXT,
               "the context is %lld, but must be from 1 to %d", (long long)ours.context,
               MOST_CONTEXT);
    LM_REQUIRE(ours.validation_share >= 0 && ours.validation_share < 1,
               "the validation share is %g, but must be at least 0 and below 1",
               ours.validation_share);
    sm86t_lm_data *data = calloc(1, sizeof *data);
    if (!data)
        return lm_out_of_memory();
    data->context = ours.context;
    data->seed = ours.seed;
    sm86t_status status = build(data, &ours);
    if (status == SM86T_OK)
        *out = data;
    else
        sm86t_lm_data_free(data);
    return status;
}

void sm86t_lm_data_free(sm86t_lm_data *data)
{
    if (!data)
        return;
    lm_scratch_close(&data->tokens);
    lm_scratch_close(&data->examples);
    lm_scratch_close(&data->packed);
    lm_scratch_close(&data->rows);
    free(data);
}

sm86t_status sm86t_lm_data_describe(const sm86t_lm_data *data, sm86t_lm_data_info *info)
{
    LM_REQUIRE(data, "the data is NULL");
    LM_TRY(lm_check_struct(info, "the data's info"));
    lm_write_struct(info, &data->info, sizeof data->info);
    return SM86T_OK;
}

/* Reading rows. */

struct batch {
    int32_t *ids, *labels, *positions;
    int64_t filled, counted;
};

static void put(struct batch *batch, int32_t id, int32_t label, int32_t position)
{
    if (batch->ids)
        batch->ids[batch->filled] = id;
    if (batch->labels)
        batch->labels[batch->filled] = label;
    if (batch->positions)
        batch->positions[batch->filled] = position;
    batch->filled++;
    batch->counted += label != SM86T_IGNORE_LABEL;
}

/* Which examples a row has. */
static sm86t_status find_row(const sm86t_lm_data *data, sm86t_lm_split split, uint64_t number,
                             struct span *row)
{
    uint64_t training = data->info.rows[SM86T_LM_SPLIT_TRAINING];
    if (split == SM86T_LM_SPLIT_TRAINING) {
        uint64_t key = lm_hash(lm_hash(0, data->seed), number / training + 1);
        return read_span(&data->rows, shuffled(number % training, training, key), row);
    }
    *row = (struct span){0};
    bool is_padding = number >= (uint64_t)data->info.rows[SM86T_LM_SPLIT_VALIDATION];
    return is_padding ? SM86T_OK : read_span(&data->rows, training + number, row);
}

static sm86t_status put_row(const sm86t_lm_data *data, sm86t_lm_split split, uint64_t number,
                            int32_t *tokens, struct batch *batch)
{
    int64_t end = batch->filled + data->context;
    struct span row;
    LM_TRY(find_row(data, split, number, &row));
    for (uint64_t at = 0; at < row.count; at++) {
        struct span example;
        LM_TRY(read_span(&data->packed, row.first + at, &example));
        LM_TRY(lm_scratch_read(&data->tokens, example.first * sizeof *tokens, tokens,
                               example.count * sizeof *tokens));
        for (int32_t t = 0; t + 1 < (int32_t)example.count; t++)
            put(batch, tokens[t] < 0 ? ~tokens[t] : tokens[t],
                tokens[t + 1] < 0 ? SM86T_IGNORE_LABEL : tokens[t + 1], t);
    }
    while (batch->filled < end)
        put(batch, 0, SM86T_IGNORE_LABEL, 0);
    return SM86T_OK;
}

sm86t_status sm86t_lm_data_rows(const sm86t_lm_data *data, sm86t_lm_split split, int64_t first,
                                int64_t count, int32_t *ids, int32_t *labels, int32_t *positions,
                                int64_t *counted)
{
    LM_REQUIRE(data, "the data is NULL");
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, split < SPLITS, "split %u is unknown", split);
    LM_REQUIRE(first >= 0 && count >= 0, "the first row, %lld, or the count, %lld, is negative",
               (long long)first, (long long)count);
    int32_t *tokens = calloc(data->context + 1, sizeof *tokens);
    if (!tokens)
        return lm_out_of_memory();
    struct batch batch = {ids, labels, positions};
    sm86t_status status = SM86T_OK;
    for (int64_t at = 0; status == SM86T_OK && at < count; at++)
        status = put_row(data, split, (uint64_t)first + at, tokens, &batch);
    free(tokens);
    if (status == SM86T_OK && counted)
        *counted = batch.counted;
    return status;
}
