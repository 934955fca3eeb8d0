/* Two lifetimes meet if one starts within the other. So each node of a binary tree over the steps
 * keeps two sets of addresses: of the blocks that start within its steps, and of those that last
 * through all of them and not through all of its parent's. */
#include "graph/occupancy.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <string.h>

enum set_kind {
    STARTING,
    LASTING,
    SET_KINDS
};

enum {
    MOST_SETS = 3 * 64 /* at each level: one above the first step, and one at each end */
};

struct span {
    int64_t begin, end;
};

/* In order, and no two touch. */
struct span_set {
    struct span *spans;
    size_t count, room;
};

struct sets {
    struct span_set *of[MOST_SETS];
    int count;
};

/* Those of kind `above` from the first step up to the root, and of the other kind at the fewest
 * nodes that make up the lifetime. A block is kept in one choice, and looks in the other. */
static void find_sets(struct sets *sets, const struct occupancy *occupancy,
                      struct lifetime lifetime, enum set_kind above)
{
    size_t left = occupancy->leaves + lifetime.first_step;
    size_t right = occupancy->leaves + lifetime.last_step + 1;
    sets->count = 0;
    for (size_t node = left; node > 0; node /= 2)
        sets->of[sets->count++] = &occupancy->sets[node * SET_KINDS + above];
    for (; left < right; left /= 2, right /= 2) {
        if (left % 2)
            sets->of[sets->count++] = &occupancy->sets[left++ * SET_KINDS + !above];
        if (right % 2)
            sets->of[sets->count++] = &occupancy->sets[--right * SET_KINDS + !above];
    }
}

static size_t set_count(const struct occupancy *occupancy)
{
    return 2 * occupancy->leaves * SET_KINDS;
}

sm86t_status occupancy_create(struct occupancy *occupancy, int64_t last_step)
{
    *occupancy = (struct occupancy){.leaves = 1};
    while (occupancy->leaves <= (size_t)last_step)
        occupancy->leaves *= 2;
    occupancy->sets = MEMORY_NEW(struct span_set, set_count(occupancy));
    return occupancy->sets ? SM86T_OK : failure_out_of_memory();
}

void occupancy_expect(struct occupancy *occupancy, struct lifetime lifetime)
{
    struct sets sets;
    find_sets(&sets, occupancy, lifetime, STARTING);
    for (int i = 0; i < sets.count; i++)
        sets.of[i]->room++;
}

sm86t_status occupancy_make_room(struct occupancy *occupancy)
{
    size_t total = 0;
    for (size_t i = 0; i < set_count(occupancy); i++)
        total += occupancy->sets[i].room;
    occupancy->spans = MEMORY_NEW(struct span, total);
    if (!occupancy->spans)
        return failure_out_of_memory();
    struct span *next = occupancy->spans;
    for (size_t i = 0; i < set_count(occupancy); i++) {
        occupancy->sets[i].spans = next;
        next += occupancy->sets[i].room;
    }
    return SM86T_OK;
}

static size_t first_ending_after(const struct span_set *set, int64_t address)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (set->spans[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int64_t next_gap(const struct span_set *set, int64_t offset, int64_t bytes)
{
    for (size_t at = first_ending_after(set, offset);
         at < set->count && set->spans[at].begin < offset + bytes; at++)
        offset = set->spans[at].end;
    return offset;
}

static void add_span(struct span_set *set, struct span span)
{
    size_t first = first_ending_after(set, span.begin - 1);
    size_t after = first;
    for (; after < set->count && set->spans[after].begin <= span.end; after++) {
        span.begin = min_i64(span.begin, set->spans[after].begin);
        span.end = max_i64(span.end, set->spans[after].end);
    }
    memmove(&set->spans[first + 1], &set->spans[after], (set->count - after) * sizeof span);
    set->spans[first] = span;
    set->count = first + 1 + set->count - after;
}

int64_t occupancy_place(struct occupancy *occupancy, struct lifetime lifetime, int64_t bytes)
{
    struct sets sets;
    int64_t offset = 0;
    find_sets(&sets, occupancy, lifetime, LASTING);
    for (int64_t before = -1; offset != before;) {
        before = offset;
        for (int i = 0; i < sets.count; i++)
            offset = next_gap(sets.of[i], offset, bytes);
    }
    find_sets(&sets, occupancy, lifetime, STARTING);
    for (int i = 0; i < sets.count; i++)
        add_span(sets.of[i], (struct span){offset, offset + bytes});
    return offset;
}

void occupancy_free(struct occupancy *occupancy)
{
    memory_free(occupancy->sets);
    memory_free(occupancy->spans);
}
