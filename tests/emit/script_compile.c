/* Hands a script to the builder, and checks what the kernel does. */
#include "emit/script.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct compiler {
    struct kb *b;
    const struct script *script;
    kb_val parameters[4];
    kb_val input, own_global, own_shared, exchange;
    kb_var variables[SCRIPT_MOST_VARIABLES];
};

static kb_val value_of(struct compiler *c, int index)
{
    const struct script_expression *e = &c->script->expressions[index];
    struct kb *b = c->b;
    switch (e->source) {
    case SCRIPT_CONSTANT:
        return exact_constant(b, e->type, e->value);
    case SCRIPT_PARAMETER:
        return c->parameters[e->type];
    case SCRIPT_VARIABLE:
        return kb_get(b, c->variables[e->value]);
    case SCRIPT_BLOCK_ID:
        return kb_block_id(b, KB_X);
    case SCRIPT_WARP_ID:
        return kb_warp(b);
    case SCRIPT_DISGUISED_WARP_ID:
        return kb_mul_high(b, kb_thread_id(b, KB_X), kb_u32(b, UINT32_MAX / KB_WARP + 1));
    case SCRIPT_THREAD_ID:
        return kb_thread_id(b, KB_X);
    case SCRIPT_LANE_ID:
        return kb_lane(b);
    default:
        break;
    }
    const struct exact_operation *operation = &exact_operations[e->value];
    kb_val operands[3] = {0};
    for (int i = 0; operation->signature[i + 1]; i++)
        operands[i] = value_of(c, e->operands[i]);
    return operation->build(b, operands[0], operands[1], operands[2]);
}

static kb_vec values_of(struct compiler *c, const struct script_statement *s, int count)
{
    kb_vec words = {count};
    for (int i = 0; i < count; i++)
        words.v[i] = value_of(c, s->values[i]);
    return words;
}

static void assign(struct compiler *c, const struct script_statement *s, kb_vec words)
{
    for (int i = 0; i < words.count; i++) {
        kb_var *variable = &c->variables[s->targets[i]];
        if (variable->id)
            kb_set(c->b, *variable, words.v[i]);
        else
            *variable = kb_variable(c->b, words.v[i]);
    }
}

static void assign_one(struct compiler *c, const struct script_statement *s, kb_val value)
{
    assign(c, s, (kb_vec){1, {value}});
}

/* Element `index`, modulo their count, of an array. */
static kb_val element_of(struct compiler *c, const struct script_statement *s, kb_val array,
                         int array_bytes, int bytes)
{
    return kb_index(c->b, array, kb_remi(c->b, value_of(c, s->index), array_bytes / bytes), bytes);
}

static kb_val own_element(struct compiler *c, const struct script_statement *s, bool shared,
                          int bytes)
{
    return element_of(c, s, shared ? c->own_shared : c->own_global, SCRIPT_OWN_BYTES, bytes);
}

static void compile_range(struct compiler *c, int first, int end);

static int number_of(const struct compiler *c, const struct script_statement *s)
{
    return (int)(s - c->script->statements);
}

static void compile_set(struct compiler *c, const struct script_statement *s)
{
    assign(c, s, values_of(c, s, s->mode));
}

static void compile_if(struct compiler *c, const struct script_statement *s)
{
    kb_if(c->b, value_of(c, s->condition));
    compile_range(c, number_of(c, s) + 1, s->middle);
    if (s->middle < s->end)
        kb_else(c->b);
    compile_range(c, s->middle, s->end);
    kb_end_if(c->b);
}

static void compile_for(struct compiler *c, const struct script_statement *s)
{
    struct kb *b = c->b;
    assign_one(c, s, kb_for(b, kb_u32(b, 0), kb_remi(b, value_of(c, s->index), 4), kb_u32(b, 1)));
    compile_range(c, number_of(c, s) + 1, s->end);
    kb_end_for(b);
}

static void compile_do(struct compiler *c, const struct script_statement *s)
{
    struct kb *b = c->b;
    kb_val limit = kb_remi(b, value_of(c, s->index), 4);
    assign_one(c, s, kb_u32(b, 0));
    kb_do(b);
    compile_range(c, number_of(c, s) + 1, s->end);
    kb_val next = kb_addi(b, kb_get(b, c->variables[s->targets[0]]), 1);
    assign_one(c, s, next);
    kb_while(b, kb_and(b, kb_lt(b, next, limit), value_of(c, s->condition)));
}

static void compile_exit(struct compiler *c, const struct script_statement *s)
{
    kb_exit_if(c->b, value_of(c, s->condition));
}

static void compile_read(struct compiler *c, const struct script_statement *s)
{
    const int bytes = sizeof(uint64_t);
    kb_val address = element_of(c, s, c->input, SCRIPT_INPUTS * bytes, bytes);
    kb_val bits = kb_load_if(c->b, value_of(c, s->condition), KB_MEM_I64, address, s->mode * bytes,
                             value_of(c, s->values[0]));
    assign_one(c, s, exact_from_bits(c->b, c->script->variable_types[s->targets[0]], bits));
}

static void compile_load(struct compiler *c, const struct script_statement *s)
{
    const struct script_access *access = &script_accesses[s->mode];
    kb_val condition = value_of(c, s->condition);
    kb_val address = own_element(c, s, s->shared, access->bytes);
    kb_val fill = value_of(c, s->values[0]);
    if (access->words == 1)
        assign_one(c, s, kb_load_if(c->b, condition, access->element, address, 0, fill));
    else
        assign(c, s, kb_load_vec_if(c->b, condition, KB_I32, access->words, address, 0, fill));
}

static void compile_store(struct compiler *c, const struct script_statement *s)
{
    const struct script_access *access = &script_accesses[s->mode];
    kb_val condition = value_of(c, s->condition);
    kb_val address = own_element(c, s, s->shared, access->bytes);
    kb_vec words = values_of(c, s, access->words);
    if (access->words == 1)
        kb_store_if(c->b, condition, access->element, address, 0, words.v[0]);
    else
        kb_store_vec_if(c->b, condition, address, 0, words);
}

static void compile_atomic(struct compiler *c, const struct script_statement *s)
{
    assign_one(c, s,
               kb_atomic_if(c->b, value_of(c, s->condition), s->mode,
                            own_element(c, s, false, sizeof(uint32_t)), 0,
                            value_of(c, s->values[0])));
}

static void compile_copy(struct compiler *c, const struct script_statement *s)
{
    kb_copy_async(c->b, value_of(c, s->condition), own_element(c, s, true, s->mode), 0,
                  element_of(c, s, c->input, SCRIPT_INPUTS * sizeof(uint64_t), s->mode), 0, s->mode,
                  value_of(c, s->values[0]));
    kb_copy_commit(c->b);
    kb_copy_wait(c->b, 0);
}

static void compile_shuffle(struct compiler *c, const struct script_statement *s)
{
    kb_val lane = kb_remi(c->b, value_of(c, s->index), KB_WARP);
    assign_one(c, s, kb_shuffle(c->b, s->mode, value_of(c, s->values[0]), lane));
}

static void compile_vote(struct compiler *c, const struct script_statement *s)
{
    kb_val condition = value_of(c, s->condition);
    if (c->script->variable_types[s->targets[0]] == KB_I32)
        assign_one(c, s, kb_ballot(c->b, condition));
    else
        assign_one(c, s, (s->mode ? kb_vote_all : kb_vote_any)(c->b, condition));
}

static void compile_exchange(struct compiler *c, const struct script_statement *s)
{
    struct kb *b = c->b;
    kb_val shown = kb_index(b, c->exchange, kb_thread_id(b, KB_X), SCRIPT_EXCHANGE_BYTES);
    kb_store_vec(b, shown, 0, values_of(c, s, 4));
    kb_barrier(b);
    kb_val seen = element_of(c, s, c->exchange, SCRIPT_THREADS * SCRIPT_EXCHANGE_BYTES,
                             SCRIPT_EXCHANGE_BYTES);
    if (s->action == SCRIPT_EXCHANGE)
        assign(c, s, kb_load_vec(b, KB_I32, 4, seen, 0));
    else
        assign(c, s, kb_ldmatrix(b, 1 << s->mode / 2, s->mode % 2, seen, 0));
    kb_barrier(b);
}

/* Word i of the fragments holds two bits from each of two places in values[i % 4]. */
static void compile_mma(struct compiler *c, const struct script_statement *s)
{
    struct kb *b = c->b;
    kb_vec seeds = values_of(c, s, 4);
    kb_val words[6];
    kb_var sums[4];
    for (int i = 0; i < 6; i++) {
        kb_val low = kb_u32_to_f32(b, kb_andi(b, kb_shri(b, seeds.v[i % 4], i), 3));
        kb_val high = kb_u32_to_f32(b, kb_andi(b, kb_shri(b, seeds.v[i % 4], i + 2), 3));
        words[i] = s->mode == KB_MMA_TF32
                       ? low
                       : (s->mode == KB_MMA_F16 ? kb_pack_f16 : kb_pack_bf16)(b, low, high);
        sums[i % 4] = c->variables[s->targets[i % 4]];
    }
    kb_mma(b, s->mode, sums, words, words + 4);
}

static void compile_range(struct compiler *c, int first, int end)
{
    static void (*const actions[SCRIPT_ACTIONS])(
        struct compiler *, const struct script_statement *) = {[SCRIPT_SET] = compile_set,
                                                               [SCRIPT_IF] = compile_if,
                                                               [SCRIPT_FOR] = compile_for,
                                                               [SCRIPT_DO] = compile_do,
                                                               [SCRIPT_EXIT] = compile_exit,
                                                               [SCRIPT_READ] = compile_read,
                                                               [SCRIPT_LOAD] = compile_load,
                                                               [SCRIPT_STORE] = compile_store,
                                                               [SCRIPT_ATOMIC] = compile_atomic,
                                                               [SCRIPT_COPY] = compile_copy,
                                                               [SCRIPT_SHUFFLE] = compile_shuffle,
                                                               [SCRIPT_VOTE] = compile_vote,
                                                               [SCRIPT_EXCHANGE] = compile_exchange,
                                                               [SCRIPT_LDMATRIX] = compile_exchange,
                                                               [SCRIPT_MMA] = compile_mma};
    while (first < end) {
        const struct script_statement *s = &c->script->statements[first];
        actions[s->action](c, s);
        first = s->end ? s->end : first + 1;
    }
}

/* A thread's shared memory starts as a copy of its global memory, and is xored into it at the end.
 */
static void mirror_own_memory(struct compiler *c, bool at_end)
{
    for (int offset = 0; offset < SCRIPT_OWN_BYTES; offset += sizeof(uint64_t)) {
        kb_val bits = kb_load(c->b, KB_MEM_I64, c->own_global, offset);
        if (at_end) {
            kb_val shared = kb_load(c->b, KB_MEM_I64, c->own_shared, offset);
            bits = kb_xor(c->b, bits, shared);
        }
        kb_store(c->b, KB_MEM_I64, at_end ? c->own_global : c->own_shared, offset, bits);
    }
}

struct program *script_compile(const struct script *script)
{
    char name[32];
    (void)snprintf(name, sizeof name, "random-%" PRIu64, script->seed);
    struct kb *b = emitted_begin(name, SCRIPT_THREADS);
    struct compiler c = {b, script};
    c.parameters[KB_PRED] = kb_eqi(b, kb_param_u32(b, "flag"), 1);
    c.parameters[KB_I32] = kb_param_u32(b, "narrow");
    c.parameters[KB_I64] = kb_param_i64(b, "wide");
    c.parameters[KB_F32] = kb_param_f32(b, "real");
    kb_val memory = kb_param_ptr(b, "memory");
    kb_val own_shared = kb_shared(b, SCRIPT_THREADS * SCRIPT_OWN_BYTES, 16);
    c.exchange = kb_shared(b, SCRIPT_THREADS * SCRIPT_EXCHANGE_BYTES, 16);
    c.input = memory;
    c.own_shared = kb_index(b, own_shared, kb_thread_id(b, KB_X), SCRIPT_OWN_BYTES);
    c.own_global = kb_index(b, kb_addi(b, memory, offsetof(struct script_memory, own)),
                            kb_global_thread(b), SCRIPT_OWN_BYTES);
    mirror_own_memory(&c, false);
    compile_range(&c, 0, script->statement_count);
    kb_val results = kb_index(b, memory, kb_global_thread(b), sizeof script->start.results[0]);
    for (int i = 0; i < script->variable_count; i++)
        kb_store(b, KB_MEM_I64, results,
                 offsetof(struct script_memory, results) + i * sizeof(uint64_t),
                 exact_observe(b, kb_get(b, c.variables[i])));
    mirror_own_memory(&c, true);
    return emitted_finish(b);
}

static void print_first_difference(const struct script_memory *got,
                                   const struct script_memory *expected)
{
    for (int thread = 0; thread < SCRIPT_BLOCKS * SCRIPT_THREADS; thread++) {
        for (int i = 0; i < SCRIPT_MOST_VARIABLES; i++) {
            if (got->results[thread][i] != expected->results[thread][i]) {
                print_error("  in thread %d, variable %d is %#" PRIx64 ", not %#" PRIx64 "\n",
                            thread, i, got->results[thread][i], expected->results[thread][i]);
                return;
            }
        }
    }
}

bool script_agrees(const struct script *script, const struct program *program, void *module,
                   const struct script_memory *expected)
{
    static struct script_memory memory;
    memory = script->start;
    const uint64_t *scalars = script->parameters;
    struct emitted_argument arguments[] = {{.bits = scalars[KB_PRED]},
                                           {.bits = scalars[KB_I32]},
                                           {.bits = scalars[KB_I64]},
                                           {.bits = scalars[KB_F32]},
                                           {&memory, sizeof memory}};
    if (module)
        emitted_run_in(module, program, SCRIPT_BLOCKS, arguments);
    else
        emitted_run(program, SCRIPT_BLOCKS, arguments);
    if (memcmp(&memory, expected, sizeof memory) == 0)
        return true;
    print_error("%s of %s leaves the wrong bytes in memory\n", module ? "the twin" : "our cubin",
                program->name);
    print_first_difference(&memory, expected);
    return false;
}
