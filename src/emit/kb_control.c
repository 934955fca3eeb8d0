/* The builder's variables and control flow. A variable is only a name for its latest value: phis
 * are made here, where paths merge. */
#include "emit/builder.h"

#include "base/memory.h"

enum {
    MOST_NESTING = 16 /* as many as a warp has convergence barriers */
};

kb_var kb_variable(struct kb *b, kb_val initial)
{
    if (!builder_check(b, __func__, initial, BUILDER_ANY))
        return (kb_var){0};
    if (!MEMORY_RESERVE(b->variables, b->variable_capacity, b->variable_count + 1)) {
        builder_out_of_memory(b);
        return (kb_var){0};
    }
    b->variables[b->variable_count++] =
        (struct builder_variable){initial.id, kb_type_of(b, initial)};
    return (kb_var){b->variable_count};
}

static struct builder_variable *find_variable(struct kb *b, const char *call, kb_var variable)
{
    if (!builder_require(b, call, variable.id != 0 && variable.id <= b->variable_count,
                         "the variable was never declared") ||
        !builder_require(b, call, b->variables[variable.id - 1].value != 0,
                         "the variable was declared in an if or a loop that has ended"))
        return NULL;
    return &b->variables[variable.id - 1];
}

kb_val kb_get(struct kb *b, kb_var variable)
{
    const struct builder_variable *found = find_variable(b, __func__, variable);
    return found ? (kb_val){found->value} : KB_NONE;
}

void kb_set(struct kb *b, kb_var variable, kb_val value)
{
    struct builder_variable *found = find_variable(b, __func__, variable);
    if (found && builder_check_pair(b, __func__, (kb_val){found->value}, value, BUILDER_ANY))
        found->value = value.id;
}

static void statement(struct kb *b, enum ir_op op, kb_val condition)
{
    builder_add(b, (struct ir_node){op, .arguments = {condition.id}});
}

static uint32_t phi(struct kb *b, size_t variable, uint32_t first, uint32_t second)
{
    struct ir_node node = {IR_PHI, b->variables[variable].type, .arguments = {first, second}};
    return builder_add(b, node).id;
}

static struct builder_frame *open_frame(struct kb *b, const char *call,
                                        enum builder_construct construct)
{
    if (!builder_require(b, call, b->frame_count < MOST_NESTING,
                         "ifs and loops are nested more than 16 deep"))
        return NULL;
    uint32_t *saved = MEMORY_NEW(uint32_t, b->variable_count);
    if (!saved) {
        builder_out_of_memory(b);
        return NULL;
    }
    for (size_t i = 0; i < b->variable_count; i++)
        saved[i] = b->variables[i].value;
    b->frames[b->frame_count] = (struct builder_frame){construct, b->variable_count, saved};
    return &b->frames[b->frame_count++];
}

/* The innermost frame, which must be one of two kinds. */
static struct builder_frame *current_frame(struct kb *b, const char *call,
                                           enum builder_construct one, enum builder_construct other)
{
    struct builder_frame *frame = b->frame_count ? &b->frames[b->frame_count - 1] : NULL;
    bool matches = frame && (frame->construct == one || frame->construct == other);
    return builder_require(b, call, matches, "it does not match the innermost open if or loop")
               ? frame
               : NULL;
}

static void end_variables_from(struct kb *b, size_t first)
{
    for (size_t i = first; i < b->variable_count; i++)
        b->variables[i].value = 0;
}

static void close_frame(struct kb *b, struct builder_frame *frame)
{
    end_variables_from(b, frame->variable_count);
    memory_free(frame->saved);
    b->frame_count--;
}

void kb_if(struct kb *b, kb_val condition)
{
    if (builder_check(b, __func__, condition, BUILDER_PRED) &&
        open_frame(b, __func__, BUILDER_THEN))
        statement(b, IR_IF, condition);
}

void kb_else(struct kb *b)
{
    struct builder_frame *frame = current_frame(b, __func__, BUILDER_THEN, BUILDER_THEN);
    if (!frame)
        return;
    statement(b, IR_ELSE, KB_NONE);
    frame->construct = BUILDER_ELSE;
    end_variables_from(b, frame->variable_count);
    for (size_t i = 0; i < frame->variable_count; i++) {
        uint32_t before = frame->saved[i];
        frame->saved[i] = b->variables[i].value;
        b->variables[i].value = before;
    }
}

void kb_end_if(struct kb *b)
{
    struct builder_frame *frame = current_frame(b, __func__, BUILDER_THEN, BUILDER_ELSE);
    if (!frame)
        return;
    statement(b, IR_END_IF, KB_NONE);
    for (size_t i = 0; i < frame->variable_count; i++) {
        uint32_t here = b->variables[i].value;
        uint32_t other = frame->saved[i];
        if (here != other)
            b->variables[i].value =
                frame->construct == BUILDER_THEN ? phi(b, i, here, other) : phi(b, i, other, here);
    }
    close_frame(b, frame);
}

/* Every variable gets a phi, since it is not yet known which ones the body will set. */
static struct builder_frame *open_loop(struct kb *b, const char *call,
                                       enum builder_construct construct)
{
    struct builder_frame *frame = open_frame(b, call, construct);
    if (!frame)
        return NULL;
    statement(b, IR_DO, KB_NONE);
    for (size_t i = 0; i < frame->variable_count; i++)
        if (frame->saved[i])
            frame->saved[i] = b->variables[i].value = phi(b, i, frame->saved[i], 0);
    return frame;
}

static void close_loop(struct kb *b, struct builder_frame *frame, kb_val condition)
{
    statement(b, IR_WHILE, condition);
    for (size_t i = 0; i < frame->variable_count; i++) {
        if (!frame->saved[i])
            continue;
        struct ir_node *head = &b->ir.nodes[frame->saved[i]];
        head->arguments[1] = b->variables[i].value;
        if (b->variables[i].value == frame->saved[i])
            b->variables[i].value = head->arguments[0];
    }
    close_frame(b, frame);
}

void kb_do(struct kb *b)
{
    open_loop(b, __func__, BUILDER_DO);
}

void kb_while(struct kb *b, kb_val condition)
{
    struct builder_frame *frame = current_frame(b, __func__, BUILDER_DO, BUILDER_DO);
    if (frame && builder_check(b, __func__, condition, BUILDER_PRED))
        close_loop(b, frame, condition);
}

/* if (from < to) do { ... } while ((i += step) < to), without the if where that is known. */
kb_val kb_for(struct kb *b, kb_val from, kb_val to, kb_val step)
{
    builder_check_pair(b, __func__, from, to, BUILDER_INTEGER);
    builder_check_pair(b, __func__, from, step, BUILDER_INTEGER);
    kb_val enters = kb_lt(b, from, to);
    bool guarded = !ir_is_constant(&b->ir.nodes[enters.id], true);
    if (guarded)
        kb_if(b, enters);
    kb_var index = kb_variable(b, from);
    struct builder_frame *frame = open_loop(b, __func__, BUILDER_FOR);
    if (!frame)
        return KB_NONE;
    frame->guarded = guarded;
    frame->index = index;
    frame->to = to;
    frame->step = step;
    return kb_get(b, index);
}

void kb_end_for(struct kb *b)
{
    struct builder_frame *frame = current_frame(b, __func__, BUILDER_FOR, BUILDER_FOR);
    if (!frame)
        return;
    kb_val next = kb_add(b, kb_get(b, frame->index), frame->step);
    kb_set(b, frame->index, next);
    close_loop(b, frame, kb_lt(b, next, frame->to));
    end_variables_from(b, frame->index.id - 1);
    if (frame->guarded)
        kb_end_if(b);
}

void kb_exit_if(struct kb *b, kb_val condition)
{
    if (builder_check(b, __func__, condition, BUILDER_PRED) &&
        !ir_is_constant(&b->ir.nodes[condition.id], false))
        statement(b, IR_EXIT, condition);
}

void kb_barrier(struct kb *b)
{
    statement(b, IR_BARRIER, KB_NONE);
}

void kb_warp_barrier(struct kb *b)
{
    statement(b, IR_WARP_BARRIER, KB_NONE);
}

void kb_fence(struct kb *b)
{
    statement(b, IR_FENCE, KB_NONE);
}
