/* Makes random scripts whose results are defined: what needs a whole warp or block is put only
 * where all of it will be. */
#include "emit/script.h"

#include <stdlib.h>
#include <string.h>

/* Among which threads a value, or the path taken, may differ. */
enum spread {
    BY_BLOCK,
    BY_WARP,
    BY_THREAD
};

enum {
    TYPES = 4,
    MOST_NESTING = 4,
    /* The first variables have fixed roles. */
    FIRST_SUM = 0,
    SUM_GROUPS = 2,
    FIRST_COUNTER = FIRST_SUM + 4 * SUM_GROUPS,
    FIRST_PLAIN = FIRST_COUNTER + MOST_NESTING,
    LEAST_VARIABLES = FIRST_PLAIN + 2 * TYPES,
    MOST_REGISTERS = 190,
    EXPRESSIONS_KEPT_BACK = 400
};

const struct script_access script_accesses[] = {
    {KB_MEM_U8, 1, 1},  {KB_MEM_S8, 1, 1},  {KB_MEM_U16, 2, 1}, {KB_MEM_S16, 2, 1},
    {KB_MEM_I32, 4, 1}, {KB_MEM_I64, 8, 1}, {KB_MEM_I32, 8, 2}, {KB_MEM_I32, 16, 4}};

struct generator {
    struct script *script;
    uint64_t seed;
    enum spread spreads[SCRIPT_MOST_VARIABLES];
    int declared;
    int statements_left;
    enum spread exits; /* how unevenly threads may leave, once past `first_exit` statements left */
    int first_exit;
};

static int below(struct generator *g, int limit)
{
    return (int)random_between(&g->seed, 0, limit - 1);
}

static int add_expression(struct generator *g, struct script_expression expression)
{
    assert_true(g->script->expression_count < SCRIPT_MOST_EXPRESSIONS);
    g->script->expressions[g->script->expression_count] = expression;
    return g->script->expression_count++;
}

static int constant(struct generator *g, enum kb_type type, uint64_t value)
{
    return add_expression(g, (struct script_expression){SCRIPT_CONSTANT, type, value});
}

/* A variable of the type, from `first` up, whose spread is in the range; or -1. */
static int find_variable(struct generator *g, int first, enum kb_type type, enum spread least,
                         enum spread most)
{
    int chosen = -1;
    int seen = 0;
    for (int i = first; i < g->declared; i++)
        if (g->script->variable_types[i] == type && g->spreads[i] >= least &&
            g->spreads[i] <= most && below(g, ++seen) == 0)
            chosen = i;
    return chosen;
}

static int leaf(struct generator *g, enum kb_type type, enum spread spread)
{
    static const int ids[] = {[BY_BLOCK] = 1, [BY_WARP] = 3, [BY_THREAD] = 5};
    struct script_expression e = {SCRIPT_VARIABLE, type};
    int variable = find_variable(g, 0, type, BY_BLOCK, spread);
    int kind = below(g, 12);
    if (kind == 0 && type == KB_I32)
        e.source = SCRIPT_BLOCK_ID + below(g, ids[spread]);
    else if (kind <= 1)
        e.source = SCRIPT_PARAMETER;
    else if (kind <= 4 || variable < 0)
        return constant(g, type, exact_random_value(&g->seed, type));
    else
        e.value = variable;
    return add_expression(g, e);
}

/* The long sequences, such as 64-bit division, are made rarer, to keep the kernels small. */
static int choose_operation(struct generator *g, enum kb_type type)
{
    for (;;) {
        int index = below(g, exact_operation_count);
        const struct exact_operation *operation = &exact_operations[index];
        bool is_long = strstr(operation->name, "_div") || strstr(operation->name, "_rem");
        if (exact_type(operation->signature[0]) == type && (!is_long || below(g, 6) == 0))
            return index;
    }
}

static int expression(struct generator *g, enum kb_type type, enum spread spread, int depth)
{
    if (depth == 0 || below(g, 5) == 0)
        return leaf(g, type, spread);
    struct script_expression e = {SCRIPT_OPERATION, type, choose_operation(g, type)};
    const char *operands = exact_operations[e.value].signature + 1;
    for (int i = 0; operands[i]; i++)
        e.operands[i] = expression(g, exact_type(operands[i]), spread, below(g, depth));
    return add_expression(g, e);
}

static void generate_block(struct generator *g, enum spread path, int nesting, int length);

static void generate_control(struct generator *g, struct script_statement *s, enum spread path,
                             int nesting)
{
    enum spread spread = below(g, BY_THREAD + 1);
    enum spread inside = spread > path ? spread : path;
    s->condition = expression(g, KB_PRED, spread, 2);
    s->index = expression(g, KB_I32, spread, 1);
    s->targets[0] = FIRST_COUNTER + nesting;
    g->spreads[s->targets[0]] = s->action == SCRIPT_IF ? BY_THREAD : inside;
    generate_block(g, inside, nesting + 1, 1 + below(g, 6));
    s->middle = g->script->statement_count;
    if (s->action == SCRIPT_IF && below(g, 2))
        generate_block(g, inside, nesting + 1, 1 + below(g, 4));
    s->end = g->script->statement_count;
    g->spreads[s->targets[0]] = BY_THREAD;
}

static void generate_set(struct generator *g, struct script_statement *s, enum spread path)
{
    s->mode = below(g, 4) ? 1 : 2;
    for (int i = 0; i < s->mode; i++) {
        enum kb_type type = below(g, TYPES);
        s->targets[i] = find_variable(g, FIRST_PLAIN, type, path, BY_THREAD);
        s->values[i] = expression(g, type, g->spreads[s->targets[i]], s->mode == 1 ? 4 : 0);
    }
}

/* Every field is filled, whether or not the action looks at it. */
static void generate_operands(struct generator *g, struct script_statement *s)
{
    static const int modes[SCRIPT_ACTIONS] = {[SCRIPT_LOAD] = COUNT_OF(script_accesses),
                                              [SCRIPT_STORE] = COUNT_OF(script_accesses),
                                              [SCRIPT_ATOMIC] = KB_ATOMIC_EXCHANGE + 1,
                                              [SCRIPT_SHUFFLE] = KB_SHUFFLE_XOR + 1,
                                              [SCRIPT_COPY] = 3,
                                              [SCRIPT_VOTE] = 2,
                                              [SCRIPT_LDMATRIX] = 6,
                                              [SCRIPT_MMA] = KB_MMA_TF32 + 1};
    s->mode = modes[s->action] ? below(g, modes[s->action]) : 0;
    s->shared = below(g, 2);
    s->condition = below(g, 2) ? expression(g, KB_PRED, BY_THREAD, 2) : constant(g, KB_PRED, true);
    s->index = expression(g, KB_I32, BY_THREAD, 1);
    bool moves_words = s->action == SCRIPT_LOAD || s->action == SCRIPT_STORE;
    bool wide =
        s->action == SCRIPT_READ || (moves_words && script_accesses[s->mode].element == KB_MEM_I64);
    enum kb_type type = wide ? KB_I64 : KB_I32;
    if (s->action == SCRIPT_COPY || (s->action == SCRIPT_VOTE && below(g, 2)))
        type = KB_PRED;
    int sums = FIRST_SUM + 4 * below(g, SUM_GROUPS);
    for (int i = 0; i < 4; i++) {
        s->values[i] = expression(g, type, BY_THREAD, below(g, 2));
        s->targets[i] = s->action == SCRIPT_MMA
                            ? sums + i
                            : find_variable(g, FIRST_PLAIN, type, BY_THREAD, BY_THREAD);
    }
    if (s->action == SCRIPT_COPY)
        s->mode = 4 << s->mode;
}

static bool may_do(const struct generator *g, enum script_action action, enum spread path,
                   int nesting)
{
    bool some_left = g->statements_left < g->first_exit;
    enum spread present = some_left && g->exits > path ? g->exits : path;
    if (action == SCRIPT_EXIT)
        return some_left && path <= g->exits;
    if (action >= SCRIPT_IF && action <= SCRIPT_DO)
        return nesting < MOST_NESTING;
    if (action == SCRIPT_EXCHANGE || action == SCRIPT_LDMATRIX)
        return present == BY_BLOCK;
    return action < SCRIPT_SHUFFLE || present <= BY_WARP;
}

static enum script_action choose_action(struct generator *g, enum spread path, int nesting)
{
    for (;;) {
        int action = below(g, 2 * SCRIPT_ACTIONS);
        if (action >= SCRIPT_ACTIONS)
            action = below(g, 6) ? SCRIPT_SET : SCRIPT_IF;
        if (may_do(g, action, path, nesting))
            return action;
    }
}

static void generate_block(struct generator *g, enum spread path, int nesting, int length)
{
    struct script *script = g->script;
    for (; length > 0 && g->statements_left > 0; length--) {
        if (script->expression_count > SCRIPT_MOST_EXPRESSIONS - EXPRESSIONS_KEPT_BACK)
            return;
        /* Exits begin outside all loops, so that nothing before them can follow them. */
        if (nesting > 0 && g->statements_left == g->first_exit)
            g->first_exit--;
        g->statements_left--;
        struct script_statement *s = &script->statements[script->statement_count++];
        s->action = choose_action(g, path, nesting);
        if (s->action == SCRIPT_SET)
            generate_set(g, s, path);
        else if (s->action == SCRIPT_EXIT)
            s->condition = expression(g, KB_PRED, g->exits, 2);
        else if (s->action <= SCRIPT_DO)
            generate_control(g, s, path, nesting);
        else
            generate_operands(g, s);
    }
}

/* Most start from the input, so that they take a register from the kernel's start to its end. */
static void declare(struct generator *g, enum kb_type type, enum spread spread)
{
    struct script *script = g->script;
    int variable = g->declared;
    struct script_statement *s = &script->statements[script->statement_count++];
    *s = (struct script_statement){SCRIPT_SET, 1, .targets = {variable}};
    if (variable < FIRST_PLAIN) {
        s->values[0] = constant(g, type, 0);
    } else if (spread == BY_THREAD && below(g, 8)) {
        s->action = SCRIPT_READ;
        s->mode = below(g, SCRIPT_INPUTS - SCRIPT_THREADS);
        s->condition = constant(g, KB_PRED, true);
        s->index = add_expression(g, (struct script_expression){SCRIPT_THREAD_ID, KB_I32});
        s->values[0] = constant(g, KB_I64, 0);
    } else {
        s->values[0] = expression(g, type, spread, 2);
    }
    script->variable_types[variable] = type;
    g->spreads[variable] = spread;
    script->variable_count = ++g->declared;
}

static void declare_variables(struct generator *g)
{
    while (g->declared < FIRST_PLAIN)
        declare(g, g->declared < FIRST_COUNTER ? KB_F32 : KB_I32, BY_THREAD);
    while (g->declared < LEAST_VARIABLES)
        declare(g, g->declared % TYPES, BY_THREAD);
    int registers = below(g, 8) ? below(g, 24) : below(g, MOST_REGISTERS - LEAST_VARIABLES);
    while (registers > 0) {
        enum kb_type type = below(g, TYPES);
        declare(g, type, below(g, 3) ? BY_THREAD : below(g, BY_THREAD));
        registers -= type == KB_I64 ? 2 : 1;
    }
}

struct script *script_generate(uint64_t seed)
{
    struct script *script = calloc(1, sizeof *script);
    assert_non_null(script);
    script->seed = seed;
    struct generator g = {script, random_bits(&seed)};
    for (int type = 0; type < TYPES; type++)
        script->parameters[type] = exact_random_value(&g.seed, type);
    for (int i = 0; i < SCRIPT_INPUTS; i++)
        script->start.input[i] = exact_random_value(&g.seed, KB_I32 + below(&g, TYPES - 1));
    memcpy(script->start.own, script->start.input, sizeof script->start.own);
    declare_variables(&g);
    g.statements_left = 4 + below(&g, below(&g, 8) ? 40 : 120);
    g.exits = below(&g, BY_THREAD + 1);
    g.first_exit = below(&g, 3) ? 0 : below(&g, g.statements_left);
    generate_block(&g, BY_BLOCK, 0, g.statements_left);
    return script;
}

static uint64_t setting(const char *name, uint64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

uint64_t script_count(uint64_t usual)
{
    return setting("SM86TRAIN_TEST_PROGRAMS", usual);
}

uint64_t script_first_seed(void)
{
    return setting("SM86TRAIN_TEST_SEED", 1);
}
