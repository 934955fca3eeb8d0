/* Tokens to a tree, by recursive descent. Operators, filters, tests and methods all become calls.
 * The first failure is kept, and the parser then sees only the end. */
#include "jinja.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_DEPTH = 100
};

struct parser {
    struct jinja_template *template;
    size_t at;
    int depth;
    sm86t_status status;
    struct jinja_node spare; /* stands for a node that could not be made */
};

static json_t *token_part(const struct parser *p, size_t ahead, size_t part)
{
    return json_array_get(json_array_get(p->template->tokens, p->at + ahead), part);
}

static enum jinja_token_kind kind_ahead(const struct parser *p, size_t ahead)
{
    return p->status == SM86T_OK ? json_integer_value(token_part(p, ahead, 0)) : JINJA_END;
}

/* "" if that token is no word. */
static const char *word_ahead(const struct parser *p, size_t ahead)
{
    return kind_ahead(p, ahead) == JINJA_WORD ? json_string_value(token_part(p, ahead, 1)) : "";
}

static bool sees(const struct parser *p, size_t ahead, const char *word)
{
    return strcmp(word_ahead(p, ahead), word) == 0;
}

static bool accept(struct parser *p, const char *word)
{
    bool found = sees(p, 0, word);
    p->at += found;
    return found;
}

static void refuse(struct parser *p)
{
    if (p->status != SM86T_OK)
        return;
    const char *text = json_string_value(token_part(p, 0, 1));
    p->status = lm_fail(SM86T_ERROR_UNSUPPORTED, "\"%.40s\" is not supported where it stands",
                        text ? text : "a number");
}

static void expect(struct parser *p, const char *word)
{
    if (!accept(p, word))
        refuse(p);
}

static const char *expect_name(struct parser *p)
{
    const char *word = word_ahead(p, 0);
    if (isalpha((uint8_t)*word) || *word == '_')
        p->at++;
    else
        refuse(p);
    return word;
}

static struct jinja_node *make(struct parser *p, struct jinja_node contents)
{
    struct jinja_node *node = malloc(sizeof *node);
    if (!node) {
        p->status = lm_out_of_memory();
        return &p->spare;
    }
    *node = contents;
    node->made_next = p->template->nodes;
    p->template->nodes = node;
    return node;
}

#define NODE(...) make(p, (struct jinja_node){__VA_ARGS__})

static struct jinja_node *call(struct parser *p, char prefix, const char *name,
                               struct jinja_node *first, struct jinja_node *rest)
{
    first->next = rest;
    return NODE(JINJA_CALL, prefix, name, .first = first);
}

/* Bounds the recursion. Each call is matched by `p->depth--`. */
static void descend(struct parser *p)
{
    if (++p->depth > MOST_DEPTH && p->status == SM86T_OK)
        p->status = lm_fail(SM86T_ERROR_UNSUPPORTED, "it is nested more than %d deep", MOST_DEPTH);
}

/* Expressions. */

static struct jinja_node *parse_expression(struct parser *p);

/* Up to and including `end`. In braces, keys and values alternate. */
static struct jinja_node *parse_list(struct parser *p, const char *end)
{
    struct jinja_node *list = NULL;
    struct jinja_node **tail = &list;
    for (size_t count = 1; p->status == SM86T_OK && !accept(p, end); count++) {
        if (*end == ')' && sees(p, 1, "=")) {
            const char *name = expect_name(p);
            expect(p, "=");
            *tail = NODE(JINJA_KEYWORD, .name = name, .first = parse_expression(p));
        } else {
            *tail = parse_expression(p);
        }
        tail = &(*tail)->next;
        if (*end == '}' && count % 2)
            expect(p, ":");
        else if (!sees(p, 0, end))
            expect(p, ",");
    }
    return list;
}

static struct jinja_node *parse_any_arguments(struct parser *p)
{
    return accept(p, "(") ? parse_list(p, ")") : NULL;
}

static struct jinja_node *parse_primary(struct parser *p)
{
    if (kind_ahead(p, 0) == JINJA_LITERAL) {
        json_t *value = token_part(p, 0, 1);
        p->at++;
        return NODE(JINJA_CONSTANT, .value = value);
    }
    if (accept(p, "true") || accept(p, "True"))
        return NODE(JINJA_CONSTANT, .value = json_true());
    if (accept(p, "false") || accept(p, "False"))
        return NODE(JINJA_CONSTANT, .value = json_false());
    if (accept(p, "none") || accept(p, "None"))
        return NODE(JINJA_CONSTANT, .value = json_null());
    if (accept(p, "["))
        return NODE(JINJA_CALL, .name = "[...]", .first = parse_list(p, "]"));
    if (accept(p, "{"))
        return NODE(JINJA_CALL, .name = "{...}", .first = parse_list(p, "}"));
    if (accept(p, "(")) {
        struct jinja_node *inner = parse_expression(p);
        expect(p, ")");
        return inner;
    }
    const char *name = expect_name(p);
    if (sees(p, 0, "("))
        return NODE(JINJA_CALL, .name = name, .first = parse_any_arguments(p));
    return NODE(JINJA_VARIABLE, .name = name);
}

static struct jinja_node *parse_bound(struct parser *p)
{
    bool is_absent = sees(p, 0, ":") || sees(p, 0, "]");
    return is_absent ? NODE(JINJA_CONSTANT, .value = json_null()) : parse_expression(p);
}

static struct jinja_node *parse_subscript(struct parser *p, struct jinja_node *subject)
{
    struct jinja_node *bounds = parse_bound(p);
    for (struct jinja_node *last = bounds; accept(p, ":"); last = last->next)
        last->next = parse_bound(p);
    expect(p, "]");
    return call(p, 0, bounds->next ? "[:]" : "[]", subject, bounds);
}

static struct jinja_node *parse_postfix(struct parser *p)
{
    struct jinja_node *node = parse_primary(p);
    for (;;) {
        if (accept(p, "[")) {
            node = parse_subscript(p, node);
        } else if (accept(p, ".")) {
            json_t *key = token_part(p, 0, 1);
            const char *name = expect_name(p);
            node = sees(p, 0, "(") ? call(p, '.', name, node, parse_any_arguments(p))
                                   : call(p, 0, "[]", node, NODE(JINJA_CONSTANT, .value = key));
        } else {
            return node;
        }
    }
}

static struct jinja_node *parse_filtered(struct parser *p)
{
    bool is_negative = accept(p, "-");
    struct jinja_node *node = parse_postfix(p);
    if (is_negative)
        node = call(p, 0, "unary -", node, NULL);
    for (;;) {
        char prefix = accept(p, "|") ? '|' : accept(p, "is") ? '?' : '\0';
        if (!prefix)
            return node;
        bool is_negated = prefix == '?' && accept(p, "not");
        const char *name = expect_name(p);
        node = call(p, prefix, name, node, parse_any_arguments(p));
        if (is_negated)
            node = call(p, 0, "not", node, NULL);
    }
}

/* From the loosest to the tightest. */
enum level {
    OR,
    AND,
    NOT,
    COMPARISON,
    SUM,
    JOIN,
    PRODUCT,
    LEVELS
};

static const char *const operators[LEVELS][8] = {
    [OR] = {"or"},      [AND] = {"and"}, [COMPARISON] = {"==", "!=", "<", "<=", ">", ">=", "in"},
    [SUM] = {"+", "-"}, [JOIN] = {"~"},  [PRODUCT] = {"*", "/", "//", "%"},
};

static const char *accept_operator(struct parser *p, enum level level)
{
    if (level == COMPARISON && sees(p, 0, "not") && sees(p, 1, "in")) {
        p->at += 2;
        return "not in";
    }
    const char *const *name = operators[level];
    while (*name && !accept(p, *name))
        name++;
    return *name;
}

static struct jinja_node *parse_level(struct parser *p, enum level level)
{
    if (level == LEVELS)
        return parse_filtered(p);
    if (level == NOT && accept(p, "not")) {
        descend(p);
        struct jinja_node *node = call(p, 0, "not", parse_level(p, NOT), NULL);
        p->depth--;
        return node;
    }
    struct jinja_node *node = parse_level(p, level + 1);
    for (const char *name; (name = accept_operator(p, level));) {
        struct jinja_node *right = parse_level(p, level + 1);
        if (level <= AND)
            node = NODE(level == OR ? JINJA_OR : JINJA_AND, .first = node, .second = right);
        else
            node = call(p, 0, name, node, right);
        if (level == COMPARISON)
            break; /* a chain of them means something else */
    }
    return node;
}

static struct jinja_node *parse_expression(struct parser *p)
{
    descend(p);
    struct jinja_node *node = parse_level(p, OR);
    if (accept(p, "if")) {
        node = NODE(JINJA_CHOICE, .second = node, .first = parse_level(p, OR));
        node->third = accept(p, "else") ? parse_expression(p) : NODE(JINJA_CONSTANT);
    }
    p->depth--;
    return node;
}

/* Statements. Each starts after its keyword, and leaves its last "%}". */

static struct jinja_node *parse_body(struct parser *p);

static struct jinja_node *parse_block(struct parser *p)
{
    expect(p, "%}");
    struct jinja_node *body = parse_body(p);
    expect(p, "{%");
    return body;
}

static struct jinja_node *parse_if(struct parser *p)
{
    descend(p);
    struct jinja_node *node = NODE(JINJA_IF, .first = parse_level(p, OR));
    node->second = parse_block(p);
    if (accept(p, "elif")) {
        node->third = parse_if(p);
    } else {
        node->third = accept(p, "else") ? parse_block(p) : NULL;
        expect(p, "endif");
    }
    p->depth--;
    return node;
}

static struct jinja_node *parse_for(struct parser *p)
{
    struct jinja_node *node = NODE(JINJA_FOR, .name = expect_name(p));
    if (accept(p, ","))
        node->third = NODE(JINJA_VARIABLE, .name = expect_name(p));
    expect(p, "in");
    node->first = parse_level(p, OR);
    node->second = parse_block(p);
    expect(p, "endfor");
    return node;
}

static struct jinja_node *parse_set(struct parser *p)
{
    struct jinja_node *node = NODE(JINJA_SET, .name = expect_name(p));
    if (accept(p, ".")) {
        node->second = NODE(JINJA_VARIABLE, .name = node->name);
        node->name = expect_name(p);
    }
    expect(p, "=");
    node->first = parse_expression(p);
    return node;
}

/* transformers' own tag, which marks the assistant's words and prints them unchanged. */
static struct jinja_node *parse_generation(struct parser *p)
{
    struct jinja_node *always = NODE(JINJA_CONSTANT, .value = json_true());
    struct jinja_node *node = NODE(JINJA_IF, .first = always, .second = parse_block(p));
    expect(p, "endgeneration");
    return node;
}

static const struct {
    const char *keyword;
    struct jinja_node *(*parse)(struct parser *p);
} statements[] = {
    {"if", parse_if}, {"for", parse_for}, {"set", parse_set}, {"generation", parse_generation}};

/* NULL at the end, or at any other tag, such as one that ends a block. */
static struct jinja_node *parse_statement(struct parser *p)
{
    struct jinja_node *node = NULL;
    if (kind_ahead(p, 0) == JINJA_TEXT) {
        node = NODE(JINJA_PRINT, .first = NODE(JINJA_CONSTANT, .value = token_part(p, 0, 1)));
        p->at++;
    } else if (accept(p, "{{")) {
        node = NODE(JINJA_PRINT, .first = parse_expression(p));
        expect(p, "}}");
    }
    for (size_t at = 0; !node && at < COUNT_OF(statements); at++) {
        if (sees(p, 0, "{%") && sees(p, 1, statements[at].keyword)) {
            p->at += 2;
            node = statements[at].parse(p);
            expect(p, "%}");
        }
    }
    return node;
}

static struct jinja_node *parse_body(struct parser *p)
{
    descend(p);
    struct jinja_node *body = parse_statement(p);
    for (struct jinja_node *last = body; last; last = last->next)
        last->next = parse_statement(p);
    p->depth--;
    return body;
}

sm86t_status jinja_parse(struct jinja_template *template, const char *source)
{
    *template = (struct jinja_template){.tokens = json_array()};
    LM_TRY(jinja_tokenize(template->tokens, source));
    struct parser p = {template};
    struct jinja_node *body = parse_body(&p);
    accept(&p, "{%");
    if (kind_ahead(&p, 0) != JINJA_END)
        refuse(&p);
    template->body = p.status == SM86T_OK ? body : NULL;
    return p.status;
}

void jinja_free(struct jinja_template *template)
{
    while (template->nodes) {
        struct jinja_node *node = template->nodes;
        template->nodes = node->made_next;
        free(node);
    }
    json_decref(template->tokens);
    *template = (struct jinja_template){0};
}
