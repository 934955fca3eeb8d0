/* A task of the matrix product: its passes, their bands, and what each band fetches for the next.
 */
#include "ops/matmul/cpu_gemm.h"

#include "ops/cpu/tasks.h"
#include "ops/matmul/cpu_pack.h"
#include "ops/matmul/cpu_thin.h"

enum {
    /* Up to this many multiply-adds, planning the fetches takes longer than they save. */
    SMALL_PRODUCT = 1 << 20
};

/* Where a sum is added up. */
struct accumulator {
    float *floats;
    int64_t stride;
    bool is_staged;
    bool has_one_band;
};

/* A pass over a block of a sum. */
struct position {
    struct gemm_block block;
    int sum;
    struct gemm_pass pass;
};

struct task {
    const struct gemm *gemm;
    float *packed_a;
    float *packed_b; /* of this pass */
    bool is_packed;
    bool next_is_packed;
    float *bias;
    struct accumulator accumulators[GEMM_MOST_SUMS];
    struct position now;
    struct position next; /* which may be the next task's first; with no depth, there is none */
};

/* In all that follows, a row's number counts from the product's first. */
static float *accumulator_row(const struct task *task, int sum, int64_t row)
{
    const struct accumulator *accumulator = &task->accumulators[sum];
    int64_t index = row - task->now.block.rows.first;
    if (accumulator->has_one_band)
        index %= GEMM_BAND_ROWS;
    return accumulator->floats + index * accumulator->stride;
}

static struct row block_row(const struct task *task, const struct gemm_matrix *matrix, int64_t row)
{
    struct gemm_span columns = task->now.block.columns;
    return gemm_stored_row(matrix, row, columns.first, columns.count);
}

static struct gemm_span band_at(struct gemm_block block, int64_t row)
{
    return (struct gemm_span){row,
                              min_i64(GEMM_BAND_ROWS, block.rows.first + block.rows.count - row)};
}

static void fetch(struct lookahead *ahead, enum lookahead_use use, const struct gemm_matrix *matrix,
                  struct gemm_span rows, struct gemm_span columns)
{
    struct gemm_span down = matrix->is_transposed ? columns : rows;
    struct gemm_span across = matrix->is_transposed ? rows : columns;
    lookahead_add(ahead, use, gemm_stored_row(matrix, down.first, across.first, across.count),
                  matrix->stride, down.count);
}

static void fetch_accumulator(struct lookahead *ahead, enum lookahead_use use,
                              const struct task *task, int sum, struct gemm_span band)
{
    if (band.count > 0 && !task->accumulators[sum].has_one_band)
        lookahead_add(
            ahead, use,
            row_of_floats(accumulator_row(task, sum, band.first), task->now.block.columns.count),
            task->accumulators[sum].stride, band.count);
}

/* What finishing a band reads and writes, besides the sum that has just been made. */
static void fetch_for_finish(struct lookahead *ahead, const struct task *task,
                             struct gemm_span band)
{
    const struct gemm *gemm = task->gemm;
    const struct position *now = &task->now;
    if (task->accumulators[now->sum].is_staged)
        fetch(ahead, LOOKAHEAD_WRITE, &gemm->sums[now->sum].c, band, now->block.columns);
    if (!gemm->epilogue.formula || now->sum + 1 < gemm->sum_count)
        return;
    for (int sum = 0; sum < now->sum; sum++) {
        if (gemm->sums[sum].is_transient)
            fetch_accumulator(ahead, LOOKAHEAD_READ, task, sum, band);
        else
            fetch(ahead, LOOKAHEAD_READ, &gemm->sums[sum].c, band, now->block.columns);
    }
    for (int i = 0; i < GEMM_EPILOGUE_OPERANDS; i++) {
        fetch(ahead, LOOKAHEAD_READ, &gemm->epilogue.inputs[i], band, now->block.columns);
        fetch(ahead, LOOKAHEAD_WRITE, &gemm->epilogue.outputs[i], band, now->block.columns);
    }
}

/* Each band fetches its share of the stored rows of the next pass's b. */
static void fetch_next_b(struct lookahead *ahead, const struct task *task, struct gemm_span band)
{
    const struct gemm_matrix *b = &task->next.pass.term->b;
    struct gemm_span depth = task->next.pass.depth;
    struct gemm_span columns = task->next.block.columns;
    struct gemm_span *shared = b->is_transposed ? &columns : &depth;
    struct gemm_span rows = task->now.block.rows;
    int64_t begin = shared->count * (band.first - rows.first) / rows.count;
    int64_t end = shared->count * (band.first + band.count - rows.first) / rows.count;
    *shared = (struct gemm_span){shared->first + begin, end - begin};
    fetch(ahead, LOOKAHEAD_READ, b, depth, columns);
}

static void plan_fetches(struct lookahead *ahead, const struct task *task, struct gemm_span band)
{
    const struct position *now = &task->now;
    const struct position *next = &task->next;
    struct gemm_span following = band_at(now->block, band.first + band.count);
    ahead->count = 0;
    if (now->pass.is_last)
        fetch_for_finish(ahead, task, band);
    if (following.count > 0) {
        fetch(ahead, LOOKAHEAD_READ, &now->pass.term->a, following, now->pass.depth);
        fetch_accumulator(ahead, LOOKAHEAD_WRITE, task, now->sum, following);
    }
    if (next->pass.depth.count == 0)
        return;
    if (!task->next_is_packed)
        fetch_next_b(ahead, task, band);
    if (following.count > 0)
        return;
    struct gemm_span first = band_at(next->block, next->block.rows.first);
    const struct gemm_sum *sum = &task->gemm->sums[next->sum];
    fetch(ahead, LOOKAHEAD_READ, &next->pass.term->a, first, next->pass.depth);
    if (!next->pass.is_first)
        fetch_accumulator(ahead, LOOKAHEAD_WRITE, task, next->sum, first);
    else if (task->next_is_packed ||
             next->block.rows.first == now->block.rows.first) /* else it may be another thread's */
        fetch(ahead, LOOKAHEAD_WRITE, &sum->c, first, next->block.columns);
}

/* Starts a row of the sum from the bias, and from c if that accumulates. */
static void start_row(const struct task *task, int64_t row)
{
    const struct gemm_sum *sum = &task->gemm->sums[task->now.sum];
    struct row c = block_row(task, &sum->c, row);
    float *floats = accumulator_row(task, task->now.sum, row);
    FOR_EACH_VECTOR(at, round_up(c.width, TILE_COLUMNS)) {
        vec start = at < c.width && c.accumulate ? row_load(c, at) : vec_zero();
        if (sum->bias.data)
            start += vec_load(task->bias + at);
        vec_store(floats + at, start);
    }
}

static struct gemm_matrix band_of(const struct task *task, const struct gemm_matrix *matrix,
                                  struct gemm_span band)
{
    return (struct gemm_matrix){block_row(task, matrix, band.first), matrix->stride};
}

static struct gemm_matrix band_of_accumulator(const struct task *task, int sum,
                                              struct gemm_span band)
{
    float *floats = accumulator_row(task, sum, band.first);
    return (struct gemm_matrix){row_of_floats(floats, task->now.block.columns.count),
                                task->accumulators[sum].stride};
}

VEC_INLINE void store_band(struct gemm_matrix to, sm86t_dtype dtype, struct gemm_matrix floats,
                           int64_t rows)
{
    to.first = (struct row){to.first.data, to.first.width, dtype};
    for (int64_t row = 0; row < rows; row++) {
        const float *from = (const float *)floats.first.data + row * floats.stride;
        FOR_EACH_VECTOR(at, to.first.width)
            row_store(gemm_stored_row(&to, row, 0, to.first.width), at, vec_load(from + at));
    }
}

/* Rounds a staged band into c, or where it lies if c is transient. */
static void round_band(const struct task *task, struct gemm_span band)
{
    const struct gemm_sum *sum = &task->gemm->sums[task->now.sum];
    struct gemm_matrix floats = band_of_accumulator(task, task->now.sum, band);
    sm86t_dtype dtype = sum->c.first.dtype;
    if (!sum->is_transient && dtype == SM86T_BF16) {
        store_band(band_of(task, &sum->c, band), SM86T_BF16, floats, band.count);
    } else if (!sum->is_transient) {
        store_band(band_of(task, &sum->c, band), dtype, floats, band.count);
    } else if (dtype != SM86T_F32) {
        float *all = (float *)floats.first.data;
        FOR_EACH_VECTOR(at, band.count * floats.stride)
            vec_store(all + at, row_round(dtype, vec_load(all + at)));
    }
}

static bool rows_touch(const struct gemm_matrix *matrices, int count)
{
    for (int i = 0; i < count; i++) {
        if (matrices[i].first.data && matrices[i].stride != matrices[i].first.width)
            return false;
    }
    return true;
}

static void run_epilogue(const struct task *task, struct gemm_span band)
{
    const struct gemm *gemm = task->gemm;
    struct gemm_matrix inputs[GEMM_MOST_SUMS + GEMM_EPILOGUE_OPERANDS];
    struct gemm_matrix outputs[GEMM_EPILOGUE_OPERANDS];
    int count = 0;
    for (; count < gemm->sum_count; count++)
        inputs[count] = gemm->sums[count].is_transient ? band_of_accumulator(task, count, band)
                                                       : band_of(task, &gemm->sums[count].c, band);
    for (int i = 0; i < GEMM_EPILOGUE_OPERANDS; i++) {
        inputs[count++] = band_of(task, &gemm->epilogue.inputs[i], band);
        outputs[i] = band_of(task, &gemm->epilogue.outputs[i], band);
    }

    /* Rows that touch in every matrix are taken as one. */
    int64_t width = task->now.block.columns.count;
    bool as_one = rows_touch(inputs, count) && rows_touch(outputs, GEMM_EPILOGUE_OPERANDS);
    for (int64_t row = 0; row < (as_one ? 1 : band.count); row++) {
        struct row from[GEMM_MOST_SUMS + GEMM_EPILOGUE_OPERANDS];
        struct row to[GEMM_EPILOGUE_OPERANDS];
        for (int i = 0; i < count; i++)
            from[i] = gemm_stored_row(&inputs[i], row, 0, as_one ? band.count * width : width);
        for (int i = 0; i < GEMM_EPILOGUE_OPERANDS; i++)
            to[i] = gemm_stored_row(&outputs[i], row, 0, from->width);
        gemm->epilogue.formula(to, from);
    }
}

static void finish_band(const struct task *task, struct gemm_span band)
{
    if (task->accumulators[task->now.sum].is_staged)
        round_band(task, band);
    if (task->gemm->epilogue.formula && task->now.sum + 1 == task->gemm->sum_count)
        run_epilogue(task, band);
}

static void run_pass(const struct task *task)
{
    const struct gemm_pass *pass = &task->now.pass;
    const struct gemm_sum *sum = &task->gemm->sums[task->now.sum];
    const struct accumulator *accumulator = &task->accumulators[task->now.sum];
    struct gemm_block block = task->now.block;
    struct lookahead ahead;
    bool is_small =
        task->gemm->rows * task->gemm->columns <= SMALL_PRODUCT / max_i64(pass->term->depth, 1);
    struct tile_product product = {
        .panels = divide_up(block.columns.count, TILE_COLUMNS),
        .depth = gemm_pass_words(pass),
        .c_row_stride = accumulator->stride,
        .accumulate = !pass->is_first || sum->c.first.accumulate,
        .bias = sum->bias.data ? task->bias : NULL,
        .is_paired = pass->method == GEMM_PAIRS,
        .lookahead = is_small ? NULL : &ahead,
    };
    if (pass->is_first && sum->bias.data)
        row_unpack(task->bias, product.panels * TILE_COLUMNS,
                   row_slice(sum->bias, block.columns.first, block.columns.count));

    /* Tiles can start from the bias, or from c where it lies, but not from both. */
    bool is_tiled = product.depth > 0 && pass->method != GEMM_THIN;
    bool tiles_can_start = !sum->c.first.accumulate || (!sum->bias.data && !accumulator->is_staged);
    bool must_start = pass->is_first && !(is_tiled && tiles_can_start);
    if (is_tiled)
        gemm_pack_b(&product, pass, block, task->packed_b, task->is_packed ? NULL : task->packed_a);
    for (struct gemm_span band = band_at(block, block.rows.first); band.count > 0;
         band = band_at(block, band.first + band.count)) {
        for (int64_t i = 0; must_start && i < band.count; i++)
            start_row(task, band.first + i);
        product.rows = band.count;
        product.c = accumulator_row(task, task->now.sum, band.first);
        if (is_tiled) {
            gemm_pack_a(&product, pass, band, task->packed_a);
            if (!is_small) {
                plan_fetches(&ahead, task, band);
                lookahead_start(&ahead, tile_turns(product.rows, product.panels, product.depth));
            }
            tile_multiply(&product);
        } else if (product.depth > 0) {
            gemm_add_thin(pass->term, block, product.c, product.c_row_stride);
        }
        if (pass->is_last)
            finish_band(task, band);
    }
}

static struct position start_of(const struct gemm *gemm, struct gemm_block block, int sum)
{
    return (struct position){block, sum, gemm_pass_of(gemm, sum, 0)};
}

static void take_buffers(struct task *task, struct gemm_block block, float *scratch)
{
    const struct gemm *gemm = task->gemm;
    struct gemm_buffers buffers = gemm_buffers_of(gemm);
    task->packed_a = cpu_take(&scratch, buffers.packed_a);
    task->packed_b = cpu_take(&scratch, buffers.packed_b);
    task->bias = cpu_take(&scratch, buffers.bias);
    for (int i = 0; i < gemm->sum_count; i++) {
        const struct gemm_matrix *c = &gemm->sums[i].c;
        struct row corner = gemm_stored_row(c, block.rows.first, block.columns.first, 0);
        task->accumulators[i] = (struct accumulator){(float *)corner.data, c->stride};
        if (gemm_is_staged(&gemm->sums[i], block.columns.count))
            task->accumulators[i] = (struct accumulator){
                cpu_take(&scratch, buffers.staged[i]), round_up(block.columns.count, TILE_COLUMNS),
                .is_staged = true, .has_one_band = gemm_is_done_by_band(gemm, i)};
    }
}

/* A thread mostly takes tasks in order, so the last pass of one fetches for the next. */
static void find_next(struct task *task, int64_t number, int64_t pass)
{
    const struct gemm *gemm = task->gemm;
    const struct position *now = &task->now;
    task->next_is_packed = task->is_packed;
    if (!now->pass.is_last) {
        task->next.pass = gemm_pass_of(gemm, now->sum, pass + 1);
    } else if (now->sum + 1 < gemm->sum_count) {
        task->next = start_of(gemm, now->block, now->sum + 1);
    } else if (number + 1 < gemm->row_parts * gemm->column_parts * gemm->slices) {
        task->next = start_of(gemm, gemm_block_of(gemm, number + 1), 0);
        task->next_is_packed = (number + 1) % gemm->slices != 0;
    } else {
        task->next.pass.depth.count = 0;
    }
}

static void run_task(const struct gemm *gemm, int64_t number, float *scratch, bool is_packed)
{
    struct gemm_block block = gemm_block_of(gemm, number);
    struct task task = {gemm, .is_packed = is_packed, .next = start_of(gemm, block, 0)};
    take_buffers(&task, block, scratch);
    for (int sum = 0; sum < gemm->sum_count; sum++) {
        int64_t pass = 0;
        do {
            task.now = task.next;
            find_next(&task, number, pass++);
            run_pass(&task);
            if (gemm->slices > 1) /* then each pass keeps a b of its own */
                task.packed_b +=
                    gemm_pass_words(&task.now.pass) * round_up(block.columns.count, TILE_COLUMNS);
        } while (!task.now.pass.is_last);
    }
}

void gemm_run_task(const struct gemm *gemm, int64_t task, float *scratch)
{
    run_task(gemm, task, scratch, false);
}

void gemm_run_next_slice(const struct gemm *gemm, int64_t task, float *scratch)
{
    run_task(gemm, task, scratch, true);
}
