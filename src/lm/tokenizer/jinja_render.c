/* Walks a template's tree. A scope is an object of variables; each turn of a loop gets a copy. */
#include "jinja.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 512,
    MOST_DEPTH = 500,
    MOST_VALUE_DEPTH = 128, /* above that of any JSON that we read */

    /* What a run may spend, and more for each byte of its variables. */
    ALLOWANCE = 64 << 20,
    ALLOWANCE_A_BYTE = 100,

    /* About the memory that each takes, or the bytes that could be read in its time. */
    STEP_BYTES = 16,
    VALUE_BYTES = 64,
    OBJECT_BYTES = 256,
    MEMBER_BYTES = 128,
    INDENT_BYTES = 32
};

struct renderer {
    struct jinja_run run;
    struct lm_bytes *out;
    int depth;
};

json_t *jinja_fail(struct jinja_run *run, sm86t_status status, const char *format, ...)
{
    if (run->status != SM86T_OK)
        return NULL;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    run->status = lm_fail(status, "%s", message);
    return NULL;
}

bool jinja_spend(struct jinja_run *run, uint64_t bytes)
{
    if (bytes > run->allowance)
        jinja_fail(run, SM86T_ERROR_UNSUPPORTED, "it runs for too long");
    else
        run->allowance -= bytes;
    return run->status == SM86T_OK;
}

static bool spend_from_depth(struct jinja_run *run, json_t *value, uint64_t depth)
{
    if (depth > MOST_VALUE_DEPTH)
        jinja_fail(run, SM86T_ERROR_UNSUPPORTED, "a value is nested more than %d deep",
                   MOST_VALUE_DEPTH);
    bool can_go_on =
        jinja_spend(run, VALUE_BYTES + depth * INDENT_BYTES + json_string_length(value));
    for (size_t at = 0; can_go_on && at < json_array_size(value); at++)
        can_go_on = spend_from_depth(run, json_array_get(value, at), depth + 1);
    for (void *at = json_object_iter(value); can_go_on && at; at = json_object_iter_next(value, at))
        can_go_on = jinja_spend(run, json_object_iter_key_len(at)) &&
                    spend_from_depth(run, json_object_iter_value(at), depth + 1);
    return can_go_on;
}

bool jinja_spend_on_all(struct jinja_run *run, json_t *value)
{
    return spend_from_depth(run, value, 0);
}

json_t *jinja_keep(struct jinja_run *run, json_t *value)
{
    uint64_t bytes = json_is_object(value) || json_is_array(value) ? OBJECT_BYTES : VALUE_BYTES;
    if (!jinja_spend(run,
                     bytes + json_string_length(value) + json_object_size(value) * MEMBER_BYTES)) {
        json_decref(value);
        return NULL;
    }
    if (json_array_append_new(run->made, value) != 0)
        return jinja_fail(run, SM86T_ERROR_OUT_OF_MEMORY, "the host is out of memory");
    return value;
}

/* A value that is replaced may still be in use, but the run or the caller holds it too. */
static void assign(struct jinja_run *run, json_t *object, const char *name, json_t *value)
{
    if (!jinja_spend(run, MEMBER_BYTES + strlen(name)))
        return;
    if (!value)
        json_object_del(object, name);
    else if (value == object) /* which Jansson refuses as it would for want of memory */
        jinja_fail(run, SM86T_ERROR_UNSUPPORTED, "a namespace is set to hold itself");
    else if (json_object_set_nocheck(object, name, value) != 0)
        jinja_keep(run, NULL);
}

static json_t *evaluate(struct renderer *r, json_t *scope, const struct jinja_node *node);

static json_t *evaluate_call(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    json_t *values[JINJA_MOST_ARGUMENTS] = {0};
    struct jinja_call call = {&r->run, node, values};
    for (const struct jinja_node *argument = node->first; argument; argument = argument->next) {
        if (argument->kind == JINJA_KEYWORD) {
            if (!call.keywords)
                call.keywords = jinja_keep(&r->run, json_object());
            assign(&r->run, call.keywords, argument->name, evaluate(r, scope, argument->first));
        } else if (call.count < JINJA_MOST_ARGUMENTS) {
            values[call.count++] = evaluate(r, scope, argument);
        } else {
            return jinja_fail(&r->run, SM86T_ERROR_UNSUPPORTED, "a list has more than %d items",
                              JINJA_MOST_ARGUMENTS);
        }
    }
    return r->run.status == SM86T_OK ? jinja_call(&call) : NULL;
}

static json_t *evaluate_branch(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    json_t *first = evaluate(r, scope, node->first);
    if (node->kind == JINJA_CHOICE)
        return evaluate(r, scope, jinja_is_true(first) ? node->second : node->third);
    bool is_settled = jinja_is_true(first) == (node->kind == JINJA_OR);
    return is_settled ? first : evaluate(r, scope, node->second);
}

static json_t *evaluate(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    if (!jinja_spend(&r->run, STEP_BYTES))
        return NULL;
    if (node->kind == JINJA_CONSTANT)
        return node->value;
    if (node->kind == JINJA_VARIABLE)
        return json_object_get(scope, node->name);
    if (r->depth == MOST_DEPTH)
        return jinja_fail(&r->run, SM86T_ERROR_UNSUPPORTED,
                          "an expression is longer than the limit of %d operations", MOST_DEPTH);
    r->depth++;
    json_t *value =
        node->kind == JINJA_CALL ? evaluate_call(r, scope, node) : evaluate_branch(r, scope, node);
    r->depth--;
    return value;
}

static void run_list(struct renderer *r, json_t *scope, const struct jinja_node *node);

static void run_print(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    const json_t *text = jinja_string(&r->run, evaluate(r, scope, node->first));
    if (jinja_spend(&r->run, json_string_length(text)))
        lm_bytes_append(r->out, json_string_value(text), json_string_length(text));
}

static void run_if(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    run_list(r, scope, jinja_is_true(evaluate(r, scope, node->first)) ? node->second : node->third);
}

static json_t *loop_state(const json_t *items, json_int_t at)
{
    json_int_t count = (json_int_t)json_array_size(items);
    return json_pack("{sI sI sI sI sI sb sb sO* sO*}", "index0", at, "index", at + 1, "revindex0",
                     count - at - 1, "revindex", count - at, "length", count, "first", at == 0,
                     "last", at + 1 == count, "previtem", json_array_get(items, at - 1), "nextitem",
                     json_array_get(items, at + 1));
}

static void assign_item(struct jinja_run *run, json_t *scope, const struct jinja_node *loop,
                        json_t *item)
{
    if (!loop->third) {
        assign(run, scope, loop->name, item);
    } else if (json_array_size(item) == 2) {
        assign(run, scope, loop->name, json_array_get(item, 0));
        assign(run, scope, loop->third->name, json_array_get(item, 1));
    } else {
        jinja_fail(run, SM86T_ERROR_INVALID, "a loop with two names meets what is no pair");
    }
}

static void run_for(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    const json_t *items = jinja_items(&r->run, evaluate(r, scope, node->first));
    for (size_t at = 0; at < json_array_size(items) && r->run.status == SM86T_OK; at++) {
        json_t *inner = jinja_keep(&r->run, json_object());
        for (void *each = json_object_iter(scope); each; each = json_object_iter_next(scope, each))
            assign(&r->run, inner, json_object_iter_key(each), json_object_iter_value(each));
        assign_item(&r->run, inner, node, json_array_get(items, at));
        assign(&r->run, inner, "loop", jinja_keep(&r->run, loop_state(items, (json_int_t)at)));
        run_list(r, inner, node->second);
    }
}

static void run_set(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    json_t *value = evaluate(r, scope, node->first);
    json_t *object = node->second ? evaluate(r, scope, node->second) : scope;
    if (!node->second ||
        json_object_getn(r->run.namespaces, (const char *)&object, sizeof(json_t *)))
        assign(&r->run, object, node->name, value);
    else
        jinja_fail(&r->run, SM86T_ERROR_INVALID, "%s is set in what is no namespace", node->name);
}

static void run_list(struct renderer *r, json_t *scope, const struct jinja_node *node)
{
    static void (*const runners[])(struct renderer *, json_t *,
                                   const struct jinja_node *) = {[JINJA_PRINT] = run_print,
                                                                 [JINJA_IF] = run_if,
                                                                 [JINJA_FOR] = run_for,
                                                                 [JINJA_SET] = run_set};
    for (; node && r->run.status == SM86T_OK; node = node->next)
        runners[node->kind](r, scope, node);
}

/* Values may hold each other in a ring, or in a chain too long to free by recursion. */
static void free_values(json_t *made)
{
    for (size_t at = 0; at < json_array_size(made); at++) {
        json_array_clear(json_array_get(made, at));
        json_object_clear(json_array_get(made, at));
    }
    json_decref(made);
}

sm86t_status jinja_render(const struct jinja_template *template, json_t *variables, int64_t now,
                          struct lm_bytes *out)
{
    struct renderer r = {{json_array(), .now = now, .allowance = UINT64_MAX}, out};
    jinja_spend_on_all(&r.run, variables);
    r.run.allowance = ALLOWANCE + ALLOWANCE_A_BYTE * (UINT64_MAX - r.run.allowance);
    r.run.namespaces = jinja_keep(&r.run, json_object());
    /* Templates ask whether these functions are defined. */
    json_t *scope =
        jinja_keep(&r.run, json_pack("{sb sb}", "strftime_now", true, "raise_exception", true));
    if (json_object_update(scope, variables) != 0)
        jinja_keep(&r.run, NULL);
    lm_bytes_append_text(out, "");
    run_list(&r, scope, template->body);
    free_values(r.run.made);
    return r.run.status == SM86T_OK ? lm_bytes_status(out) : r.run.status;
}
