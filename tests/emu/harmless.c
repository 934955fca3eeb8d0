/* Walks forward from each instruction, looking for a use of its registers that comes too soon. */
#include "emu/harmless.h"

#include "isa/published.h"
#include "support/test.h"

#include <stdlib.h>

enum {
    BARRIER_MASKS = 1 << ISA_SCOREBOARD_BARRIERS,
    RAISE_TO_WAIT = 2,
    DEPBAR_TO_NEXT = 4,
    BAR_TO_MEMORY = 6
};

static int successors(const struct listing *code, size_t index, size_t next[2])
{
    const struct isa_instruction *instruction = &code->instructions[index];
    enum isa_opcode opcode = instruction->opcode;
    assert_true(opcode != ISA_CALL && opcode != ISA_BRX && opcode != ISA_BRXU);
    bool surely = instruction->guard.index == ISA_PT && instruction->pp.index == ISA_PT &&
                  !instruction->modifiers.mode;
    int count = 0;
    if (opcode == ISA_BRA && instruction->a.value != -ISA_INSTRUCTION_BYTES)
        next[count++] = index + 1 + instruction->a.value / ISA_INSTRUCTION_BYTES;
    if (index + 1 < code->count && !(surely && (opcode == ISA_BRA || opcode == ISA_EXIT)))
        next[count++] = index + 1;
    return count;
}

typedef bool dependence_test(const struct isa_access *before, const struct isa_access *after,
                             const void *context);

/* Whether `holds` for each register that both use and that either writes. */
static bool for_all_dependences(const struct isa_instruction *first,
                                const struct isa_instruction *second, dependence_test *holds,
                                const void *context)
{
    struct isa_access befores[ISA_MOST_ACCESSES];
    struct isa_access afters[ISA_MOST_ACCESSES];
    int before_count = isa_list_accesses(first, befores);
    int after_count = isa_list_accesses(second, afters);
    for (const struct isa_access *x = befores; x < befores + before_count; x++) {
        for (const struct isa_access *y = afters; y < afters + after_count; y++) {
            bool overlap = x->kind == y->kind && x->first < y->first + y->count &&
                           y->first < x->first + x->count;
            if (overlap && (x->written || y->written) && !holds(x, y, context))
                return false;
        }
    }
    return true;
}

static unsigned mask_of(int barrier)
{
    return barrier == ISA_NO_BARRIER ? 0 : 1U << barrier;
}

static bool is_memory(const struct isa_instruction *instruction)
{
    return isa_class_of(instruction) >= ISA_CLASS_GLOBAL;
}

/* Shared memory finishes in order, and so does the unit of MUFU and the conversions. */
static bool finish_in_order(const struct isa_instruction *first,
                            const struct isa_instruction *second)
{
    static const bool on_that_unit[ISA_OPCODE_COUNT] = {
        [ISA_MUFU] = true, [ISA_I2F] = true,  [ISA_F2I] = true, [ISA_F2F] = true,
        [ISA_FRND] = true, [ISA_POPC] = true, [ISA_FLO] = true, [ISA_BREV] = true};
    return (on_that_unit[first->opcode] && on_that_unit[second->opcode]) ||
           (isa_class_of(first) == ISA_CLASS_SHARED && isa_class_of(second) == ISA_CLASS_SHARED);
}

static bool read_in_order(const struct isa_instruction *first, const struct isa_instruction *second)
{
    return (is_memory(first) && is_memory(second)) || finish_in_order(first, second);
}

/* An instruction in flight, at some later point on one path. */
struct flight {
    const struct isa_instruction *origin, *current;
    unsigned finishers; /* a wait on any of these barriers shows that it has finished */
    unsigned readers;   /* and of these, that it has read its sources */
    bool has_read;
};

static bool is_safe_in_flight(const struct isa_access *before, const struct isa_access *after,
                              const void *context)
{
    const struct flight *flight = context;
    if (before->written)
        return after->written && finish_in_order(flight->origin, flight->current);
    /* Predicates and uniform registers are read at issue. */
    return flight->has_read || before->kind != ISA_KIND_REGISTER ||
           read_in_order(flight->origin, flight->current);
}

/* `seen` has a flag for each instruction and state of the flight. */
static bool lands_in_time(const struct listing *code, size_t index, struct flight flight,
                          bool *seen)
{
    size_t next[2];
    for (int i = successors(code, index, next); i-- > 0;) {
        struct flight on = flight;
        on.current = &code->instructions[next[i]];
        const struct isa_control *control = &on.current->control;
        bool *flag =
            &seen[((next[i] * BARRIER_MASKS + on.finishers) * BARRIER_MASKS + on.readers) * 2 +
                  on.has_read];
        if (*flag || control->wait_mask & on.finishers)
            continue;
        *flag = true;
        on.has_read |= control->wait_mask & on.readers;
        if (!for_all_dependences(on.origin, on.current, is_safe_in_flight, &on))
            return false;
        if (finish_in_order(on.origin, on.current))
            on.finishers |= mask_of(control->write_barrier);
        if (read_in_order(on.origin, on.current))
            on.readers |= mask_of(control->write_barrier) | mask_of(control->read_barrier);
        if (!lands_in_time(code, next[i], on, seen))
            return false;
    }
    return true;
}

bool waits_suffice(const struct listing *code)
{
    bool suffice = true;
    for (size_t i = 0; suffice && i < code->count; i++) {
        const struct isa_instruction *origin = &code->instructions[i];
        if (!isa_has_variable_latency(isa_class_of(origin)))
            continue;
        struct flight flight = {origin, NULL, mask_of(origin->control.write_barrier),
                                mask_of(origin->control.read_barrier)};
        bool *seen = calloc(code->count * BARRIER_MASKS * BARRIER_MASKS, 2);
        assert_non_null(seen);
        suffice = lands_in_time(code, i, flight, seen);
        free(seen);
    }
    return suffice;
}

struct span {
    const struct isa_instruction *first, *second;
    int distance;
};

static bool is_far_enough(const struct isa_access *before, const struct isa_access *after,
                          const void *context)
{
    const struct span *span = context;
    return span->distance >= published_distance(span->first, before, span->second, after);
}

static bool span_suffices(const struct span *span)
{
    const struct isa_instruction *first = span->first;
    enum isa_class class = isa_class_of(first);
    unsigned raised = mask_of(first->control.write_barrier) | mask_of(first->control.read_barrier);
    if ((raised & span->second->control.wait_mask && span->distance < RAISE_TO_WAIT) ||
        (first->opcode == ISA_DEPBAR && span->distance < DEPBAR_TO_NEXT) ||
        (first->opcode == ISA_BAR && is_memory(span->second) && span->distance < BAR_TO_MEMORY))
        return false;
    return class >= ISA_CLASS_CONTROL ||
           for_all_dependences(first, span->second, is_far_enough, span);
}

/* Only the spans that have `crossed` the changed stall are judged. */
static bool spans_suffice(const struct listing *code, size_t index, struct span span,
                          size_t changed, bool crossed)
{
    span.distance += code->instructions[index].control.stall;
    crossed |= index == changed;
    size_t next[2];
    for (int i = successors(code, index, next);
         i-- > 0 && span.distance <= SM86_LONGEST_DISTANCE;) {
        span.second = &code->instructions[next[i]];
        if ((crossed && !span_suffices(&span)) ||
            !spans_suffice(code, next[i], span, changed, crossed))
            return false;
    }
    return true;
}

bool stall_suffices(const struct listing *code, size_t index)
{
    for (size_t i = 0; i < code->count; i++) {
        if (!spans_suffice(code, i, (struct span){&code->instructions[i]}, index, false))
            return false;
    }
    return true;
}
