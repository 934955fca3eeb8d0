/* Looking up rows on the CPU. The backward op lists the places where each id was used, so that one
 * thread adds up each row of the table, in order. */
#include "ops/cpu/job.h"
#include "ops/cpu/row_total.h"
#include "ops/embedding/embedding.h"

enum {
    NO_USE = -1
};

/* Any other id is reported, unless it is the one that the caller has said to ignore. */
static bool is_row(const struct job *job, int64_t id)
{
    const sm86t_attributes *attributes = &job->problem->attributes;
    int64_t rows = job->problem->extents.depth;
    if (attributes->has_ignore_label && id == attributes->ignore_label)
        return id >= 0 && id < rows;
    return job_check_index(job, id, rows);
}

static void forward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    for (int64_t index = begin; index < end; index++) {
        struct row y = job_output_row(job, EMBEDDING_Y, index);
        int64_t id = job_integer(job, EMBEDDING_IDS, index);
        if (is_row(job, id))
            row_copy(y, job_input_row(job, EMBEDDING_TABLE, id));
        else
            row_clear(y);
    }
}

static void forward_run(const struct op_problem *problem, const struct op_call *call,
                        struct pool *pool)
{
    cpu_run_ranges(pool, call->rows, problem->extents.width, forward_rows,
                   &(struct job){problem, call});
}

CPU_DEFINE(embedding_cpu, NULL, forward_run);

struct uses {
    struct job job;
    int32_t *first; /* by id */
    int32_t *next;  /* by row of d_y */
};

static size_t backward_workspace(const struct op_problem *problem, int threads)
{
    (void)threads;
    return max_i64(problem->extents.depth + problem->extents.rows, 1) * sizeof(int32_t);
}

static void add_uses(const struct uses *uses, int64_t id, struct row d_table)
{
    for (int64_t start = 0; start < d_table.width; start += ROW_TOTAL_WIDTH) {
        int64_t width = min_i64(ROW_TOTAL_WIDTH, d_table.width - start);
        struct row_total total = {0};
        for (int32_t use = uses->first[id]; use != NO_USE; use = uses->next[use]) {
            struct row d_y = job_input_row(&uses->job, EMBEDDING_BACKWARD_D_Y, use);
            row_total_add(&total, row_slice(d_y, start, width));
        }
        row_total_store(&total, row_slice(d_table, start, width));
    }
}

static void backward_rows(const void *context, int64_t begin, int64_t end)
{
    const struct uses *uses = context;
    for (int64_t id = begin; id < end; id++) {
        struct row d_table = job_output_row(&uses->job, EMBEDDING_D_TABLE, id);
        if (uses->first[id] == NO_USE)
            row_clear(d_table);
        else
            add_uses(uses, id, d_table);
    }
}

static void backward_run(const struct op_problem *problem, const struct op_call *call,
                         struct pool *pool)
{
    int64_t ids = problem->extents.depth;
    struct uses uses = {{problem, call}, (int32_t *)call->workspace};
    uses.next = uses.first + ids;
    for (int64_t id = 0; id < ids; id++)
        uses.first[id] = NO_USE;
    for (int64_t index = call->rows - 1; index >= 0; index--) {
        int64_t id = job_integer(&uses.job, EMBEDDING_BACKWARD_IDS, index);
        if (is_row(&uses.job, id) && id != problem->attributes.ignore_label) {
            uses.next[index] = uses.first[id];
            uses.first[id] = (int32_t)index;
        }
    }
    if (call->outputs[EMBEDDING_D_TABLE]) {
        int64_t rows_each = 1 + call->rows / max_i64(ids, 1);
        cpu_run_ranges(pool, ids, rows_each * problem->extents.width, backward_rows, &uses);
    }
}

CPU_DEFINE(embedding_backward_cpu, backward_workspace, backward_run);
