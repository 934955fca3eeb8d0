/* The loop that issues a warp's instructions. It does what all share (waits, guards, counts, and
 * the modifiers of sources), so that a handler is plain arithmetic on rows. */
#include "emu/units/floats.h"

static const struct unit *const families[] = {
    VARIANT(float_units),
    VARIANT(integer_units),
    VARIANT(memory_units),
    VARIANT(conversion_units),
    VARIANT(half_units),
    VARIANT(tensor_units),
    VARIANT(warp_units),
    control_units,
    bit_units,
    double_units,
    matrix_units,
    atomic_units,
    NULL,
};

static void select_part(union row *target, const union row *source, enum isa_select select)
{
    /* The result is two 16-bit pieces of the source, and then an exclusive or. */
    static const struct {
        uint8_t low_from, high_from;
        uint32_t flip;
    } parts[] = {
        [ISA_SELECT_H0_H0] = {0, 0}, [ISA_SELECT_H1_H1] = {16, 16},
        [ISA_SELECT_H1] = {16, 16},  [ISA_SELECT_H0_NEGATED_H1] = {0, 16, FLOAT_SIGN},
        [ISA_SELECT_B1] = {8, 8},    [ISA_SELECT_B2] = {16, 16},
        [ISA_SELECT_B3] = {24, 24},
    };
    if (select == ISA_SELECT_F32) {
        FOR_LANES(l)
            target->u[l] = (uint32_t)f16_from_f32(source->f[l]) * 0x10001U;
        return;
    }
    uint32_t low = parts[select].low_from, high = parts[select].high_from,
             flip = parts[select].flip;
    FOR_LANES(l)
        target->u[l] = ((source->u[l] >> low & UINT16_MAX) | source->u[l] >> high << 16) ^ flip;
}

static const union row *adjust(union row scratch[2], const union row *source, struct adjustment how)
{
    if (how.select != ISA_SELECT_WHOLE) {
        select_part(scratch, source, how.select);
        source = scratch;
    }
    int last = how.rows - 1;
    if (last > 0) {
        FOR_LANES(l)
            scratch->u[l] = source->u[l] ^ how.low_flip;
    }
    FOR_LANES(l)
        scratch[last].u[l] = (source[last].u[l] & how.keep) ^ how.flip;
    return scratch;
}

/* For an op whose sources need changing, or whose result must leave some lanes alone. */
static __attribute__((noinline)) void run_with_care(struct warp *warp, const struct op *op,
                                                    const union row *const spaces[2])
{
    union row scratch[SOURCES][2], result[WIDEST_OPERAND];
    const union row *sources[SOURCES];
    for (int i = 0; i < SOURCES; i++) {
        sources[i] = spaces[op->is_constant[i]] + op->sources[i];
        if (op->adjusted & 1U << i)
            sources[i] = adjust(scratch[i], sources[i], op->adjustments[i]);
    }
    uint32_t lanes = warp->lanes;
    bool merges = op->merged_rows && lanes != warp->live;
    op->run(warp, op, merges ? result : warp->rows + op->result, sources[0], sources[1],
            sources[2]);
    if (merges)
        merge_rows(warp->rows + op->result, result, op->merged_rows, lanes);
}

static bool may_conflict(const struct scoreboard *board, const struct op *op)
{
#ifdef SIMD_AVX2
    __m256i overlap = (*(const __m256i *)&op->touched & *(const __m256i *)&board->awaited) |
                      (*(const __m256i *)&op->written & *(const __m256i *)&board->held);
    return !_mm256_testz_si256(overlap, overlap);
#else
    return filters_overlap(&op->touched, &board->awaited) ||
           filters_overlap(&op->written, &board->held);
#endif
}

static void take_off(struct scoreboard *board, const struct op *op, uint32_t lanes)
{
    if (board->count == MOST_IN_FLIGHT)
        scoreboard_forget_oldest(board);
    board->flights[board->count++] =
        (struct flight){op, lanes, op->queue, op->write_barrier_mask, op->read_barrier_mask, true};
    board->armed |= op->write_barrier_mask | op->read_barrier_mask;
    filter_add(&board->awaited, &op->written);
    filter_add(&board->held, &op->held);
}

static uint32_t issue(struct warp *warp, uint32_t most)
{
    union row *rows = warp->rows;
    const union row *const spaces[2] = {rows, warp->worker->kernel->constant_rows};
    uint64_t *by_pipe = warp->worker->counters.instructions_by_pipe;
    uint32_t issued = 0, threads = 0;
    for (const struct op *op = warp->next; op && issued < most; op = warp->next) {
        uint32_t lanes = warp->active & predicate(warp, op->guard);
        warp->op = op;
        warp->next = op + 1;
        warp->lanes = lanes;
        issued++;
        threads += count_lanes(warp->active);
        by_pipe[op->pipe]++;
        if (op->wait_mask & warp->scoreboard.armed)
            scoreboard_wait(warp, op->wait_mask);
        if (__builtin_expect(may_conflict(&warp->scoreboard, op), false))
            scoreboard_check(warp, op);
        if (op->queue)
            take_off(&warp->scoreboard, op, lanes);
        if (__builtin_expect(lanes == warp->live && !op->adjusted, true))
            op->run(warp, op, rows + op->result, spaces[op->is_constant[0]] + op->sources[0],
                    spaces[op->is_constant[1]] + op->sources[1],
                    spaces[op->is_constant[2]] + op->sources[2]);
        else if (lanes)
            run_with_care(warp, op, spaces);
    }
    warp->worker->counters.thread_instructions += threads;
    return issued;
}

static void execute(struct warp *warp, const struct op *op)
{
    run_with_care(warp, op, (const union row *[]){warp->rows, warp->worker->kernel->constant_rows});
}

const struct unit_set VARIANT(units) = {issue, execute, families};
