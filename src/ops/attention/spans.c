/* Which keys a query sees, for the kernels that run on the host. */
#include "ops/attention/attention.h"

#include "base/numbers.h"

struct documents {
    const void *ids; /* NULL if a row is one document */
    bool is_wide;
    int64_t row_start;
    int64_t tokens;
};

static int64_t id_of(const struct documents *documents, int64_t token)
{
    int64_t at = documents->row_start + token;
    return documents->is_wide ? ((const int64_t *)documents->ids)[at]
                              : ((const int32_t *)documents->ids)[at];
}

static struct sdpa_span document_of(const struct documents *documents, int64_t token)
{
    if (!documents->ids)
        return (struct sdpa_span){0, (int32_t)documents->tokens};
    int64_t id = id_of(documents, token);
    struct sdpa_span span = {(int32_t)token, (int32_t)token + 1};
    while (span.first > 0 && id_of(documents, span.first - 1) == id)
        span.first--;
    while (span.end < documents->tokens && id_of(documents, span.end) == id)
        span.end++;
    return span;
}

void sdpa_keys_seen_by(const struct op_problem *problem, const struct op_call *call, int64_t batch,
                       int64_t first_query, int64_t count, struct sdpa_span *spans)
{
    const sm86t_attributes *attributes = &problem->attributes;
    int input = sdpa_documents_input(problem);
    struct documents documents = {
        .ids = call->inputs[input],
        .is_wide = problem->inputs[input].dtype == SM86T_I64,
        .row_start = batch * problem->extents.keys,
        .tokens = problem->extents.keys,
    };
    struct sdpa_span document = {0};
    for (int64_t i = 0; i < count; i++) {
        int64_t query = first_query + i;
        if (query >= document.end)
            document = document_of(&documents, query);
        int64_t first = document.first;
        int64_t end = document.end;
        int64_t causal_end = query + sdpa_causal_offset(problem) + 1;
        if (attributes->causal)
            end = max_i64(min_i64(end, causal_end), 0);
        if (attributes->window && attributes->window < causal_end)
            first = max_i64(first, causal_end - attributes->window);
        spans[i] = (struct sdpa_span){(int32_t)min_i64(first, end), (int32_t)end};
    }
}
