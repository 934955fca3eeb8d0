/* The passes of the SM86 back end, a file each. compile.c runs them. */
#ifndef EMIT_SM86_PASSES_H
#define EMIT_SM86_PASSES_H

#include "emit/ir.h"
#include "emit/sm86/code.h"
#include "emit/sm86/mir.h"

/* lower.c. `hoist` puts the constants that a loop needs in registers before it. */
sm86t_status sm86_lower(struct mir *mir, const struct ir *ir, const struct program *program,
                        bool hoist);

/* tidy.c */
sm86t_status sm86_remove_dead_code(struct mir *mir);
sm86t_status sm86_drop_repeated_constants(struct mir *mir);
void sm86_pair_zeros(struct mir *mir);
sm86t_status sm86_separate_copies(struct mir *mir);

/* liveness.c. Instruction i, counted through all blocks, reads at position 2i and writes at 2i + 1.
 */
struct sm86_segment {
    uint32_t start, end; /* the end is exclusive */
    uint32_t value;      /* segments that overlap hold the same bits if this is the same */
    uint32_t next;       /* or 0 */
};

struct sm86_liveness {
    size_t words;       /* in a set of units */
    uint64_t *live_out; /* a set for each block, of virtual units only */
    struct sm86_segment *segments;
    uint32_t *first_segment; /* for each unit: a list in order, or 0 */
    uint32_t positions;
};

/* Both are false if `scratch` has failed. The second does the first. */
bool sm86_find_live_sets(struct sm86_liveness *out, const struct mir *mir, struct scratch *scratch);
bool sm86_find_live_ranges(struct sm86_liveness *out, const struct mir *mir,
                           struct scratch *scratch);

/* The most registers that are live at once. */
sm86t_status sm86_measure_pressure(const struct mir *mir, int *pressure);

/* coalesce.c */
sm86t_status sm86_coalesce(struct mir *mir);

/* predicates.c. The first comes before coalescing, while a comparison's sources keep their values.
 */
sm86t_status sm86_thin_out_predicates(struct mir *mir);
sm86t_status sm86_allocate_predicates(struct mir *mir);

/* schedule.c: orders the blocks that need it, moving nothing up that would leave more than
 * `register_limit` virtual registers live. */
sm86t_status sm86_schedule(struct mir *mir, int register_limit);

/* banks.c. Two units are rivals if an instruction would wait for their lying in one bank. */
struct sm86_rival {
    uint32_t unit;
    uint32_t weight;
    uint32_t next; /* or 0 */
};

struct sm86_rivals {
    struct sm86_rival *list;
    uint32_t *first; /* for each unit, or 0 */
};

/* False if `scratch` has failed. */
bool sm86_find_rivals(struct sm86_rivals *out, const struct mir *mir, struct scratch *scratch);

/* The bank that suits a lone unit, given the real registers in `assigned`; -1 if either does. */
int sm86_better_bank(const struct sm86_rivals *rivals, const struct mir *mir, uint32_t unit,
                     const uint32_t *assigned);

/* allocate.c: gives the count to declare. If that would pass `most`, the code is left as it was. */
sm86t_status sm86_allocate_registers(struct mir *mir, int wanted, int most, int *registers);

/* predicate_ifs.c */
sm86t_status sm86_predicate_ifs(struct mir *mir);

/* scoreboards.c */
sm86t_status sm86_choose_scoreboards(struct mir *mir);

/* waits.c */
sm86t_status sm86_set_waits(struct mir *mir);

/* stalls.c */
sm86t_status sm86_set_stalls(struct mir *mir);

/* reuse.c */
void sm86_set_reuse(struct mir *mir);

/* layout.c */
sm86t_status sm86_lay_out(struct sm86_code *code, const struct mir *mir);

#endif
