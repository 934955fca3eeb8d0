/* The builder's memory accesses and warp-wide operations. */
#include "emit/builder.h"

enum {
    MOST_PENDING_GROUPS = 63
};

static enum kb_type type_of_element(enum kb_element element)
{
    if (element == KB_MEM_I64)
        return KB_I64;
    return element == KB_MEM_F32 ? KB_F32 : KB_I32;
}

static kb_val condition_or_true(struct kb *b, const char *call, kb_val condition)
{
    if (!condition.id)
        return kb_bool(b, true);
    builder_check(b, call, condition, BUILDER_PRED);
    return condition;
}

/* A node with what all accesses have. */
static struct ir_node access(struct kb *b, const char *call, enum ir_op op, kb_val condition,
                             kb_val address, int offset)
{
    builder_check(b, call, address, BUILDER_INTEGER);
    condition = condition_or_true(b, call, condition);
    return (struct ir_node){op, .arguments = {condition.id, address.id}, .offset = offset};
}

static bool check_word_count(struct kb *b, const char *call, int count)
{
    if (count != 1 && count != 2 && count != IR_MOST_WORDS)
        kb_fail(b, "%s: the count is %d, but must be 1, 2 or 4", call, count);
    return builder_ok(b);
}

static bool never_happens(const struct kb *b, const struct ir_node *node)
{
    return ir_is_constant(ir_argument(&b->ir, node, IR_CONDITION), false);
}

/* Adds a node that gives `count` words. After an error they are all KB_NONE. */
static kb_vec add_with_parts(struct kb *b, struct ir_node node, int count)
{
    kb_vec words = {count < 0 || count > KB_VEC_MOST ? 0 : count};
    node.count = count;
    kb_val whole = builder_add(b, node);
    for (int i = 0; i < words.count; i++)
        words.v[i] =
            builder_add(b, (struct ir_node){IR_PART, node.type, i, .arguments = {whole.id}});
    return words;
}

static struct ir_node load(struct kb *b, const char *call, kb_val condition,
                           enum kb_element element, int count, kb_val address, int offset,
                           kb_val fill)
{
    struct ir_node node = access(b, call, IR_LOAD, condition, address, offset);
    node.mode = element;
    node.type = type_of_element(element);
    fill = fill.id ? fill : builder_constant(b, node.type, 0);
    if (builder_require(b, call, element <= KB_MEM_I64, "there is no such element") &&
        builder_check(b, call, fill, 1U << node.type) && check_word_count(b, call, count))
        for (int i = 0; i < count; i++)
            node.arguments[IR_DATA + i] = fill.id;
    return node;
}

kb_val kb_load_if(struct kb *b, kb_val condition, enum kb_element element, kb_val address,
                  int offset, kb_val fill)
{
    struct ir_node node = load(b, "kb_load", condition, element, 1, address, offset, fill);
    return never_happens(b, &node) ? (kb_val){node.arguments[IR_DATA]} : builder_add(b, node);
}

kb_val kb_load(struct kb *b, enum kb_element element, kb_val address, int offset)
{
    return kb_load_if(b, KB_NONE, element, address, offset, KB_NONE);
}

kb_vec kb_load_vec_if(struct kb *b, kb_val condition, enum kb_type type, int count, kb_val address,
                      int offset, kb_val fill)
{
    const char *call = "kb_load_vec";
    builder_require(b, call, type == KB_I32 || type == KB_F32, "the words must be I32 or F32");
    enum kb_element element = type == KB_F32 ? KB_MEM_F32 : KB_MEM_I32;
    return add_with_parts(b, load(b, call, condition, element, count, address, offset, fill),
                          count);
}

kb_vec kb_load_vec(struct kb *b, enum kb_type type, int count, kb_val address, int offset)
{
    return kb_load_vec_if(b, KB_NONE, type, count, address, offset, KB_NONE);
}

void kb_store_if(struct kb *b, kb_val condition, enum kb_element element, kb_val address,
                 int offset, kb_val value)
{
    const char *call = "kb_store";
    struct ir_node node = access(b, call, IR_STORE, condition, address, offset);
    builder_require(b, call, element <= KB_MEM_I64, "there is no such element");
    builder_check(b, call, value, 1U << type_of_element(element));
    node.mode = element;
    node.arguments[IR_DATA] = value.id;
    if (!never_happens(b, &node))
        builder_add(b, node);
}

void kb_store(struct kb *b, enum kb_element element, kb_val address, int offset, kb_val value)
{
    kb_store_if(b, KB_NONE, element, address, offset, value);
}

void kb_store_vec_if(struct kb *b, kb_val condition, kb_val address, int offset, kb_vec words)
{
    const char *call = "kb_store_vec";
    struct ir_node node = access(b, call, IR_STORE, condition, address, offset);
    if (!check_word_count(b, call, words.count) || never_happens(b, &node))
        return;
    node.mode = KB_MEM_I32;
    node.count = words.count;
    for (int i = 0; i < words.count; i++) {
        builder_check(b, call, words.v[i], BUILDER_WORD);
        node.arguments[IR_DATA + i] = words.v[i].id;
    }
    builder_add(b, node);
}

void kb_store_vec(struct kb *b, kb_val address, int offset, kb_vec words)
{
    kb_store_vec_if(b, KB_NONE, address, offset, words);
}

kb_val kb_atomic_if(struct kb *b, kb_val condition, enum kb_atomic operation, kb_val address,
                    int offset, kb_val value)
{
    struct ir_node node = access(b, __func__, IR_ATOMIC, condition, address, offset);
    builder_require(b, __func__, operation <= KB_ATOMIC_EXCHANGE, "there is no such operation");
    builder_check(b, __func__, address, BUILDER_I64);
    builder_check(b, __func__, value, operation == KB_ATOMIC_ADD ? BUILDER_WORD : BUILDER_I32);
    node.type = kb_type_of(b, value);
    node.mode = operation;
    node.arguments[IR_DATA] = value.id;
    return builder_add(b, node);
}

void kb_copy_async(struct kb *b, kb_val condition, kb_val shared, int shared_offset, kb_val global,
                   int global_offset, int bytes, kb_val in_bounds)
{
    struct ir_node node = access(b, __func__, IR_COPY, condition, shared, shared_offset);
    builder_check(b, __func__, shared, BUILDER_I32);
    builder_check(b, __func__, global, BUILDER_I64);
    if (bytes != 4 && bytes != 8 && bytes != 16)
        kb_fail(b, "kb_copy_async: the size is %d bytes, but must be 4, 8 or 16", bytes);
    node.mode = bytes;
    node.second_offset = global_offset;
    node.arguments[IR_COPY_SOURCE] = global.id;
    node.arguments[IR_COPY_IN_BOUNDS] = condition_or_true(b, __func__, in_bounds).id;
    if (!never_happens(b, &node))
        builder_add(b, node);
}

void kb_copy_commit(struct kb *b)
{
    builder_add(b, (struct ir_node){IR_COPY_COMMIT});
}

void kb_copy_wait(struct kb *b, int pending)
{
    builder_require(b, __func__, pending >= 0 && pending <= MOST_PENDING_GROUPS,
                    "the pending groups must number 0 to 63");
    builder_add(b, (struct ir_node){IR_COPY_WAIT, .value = pending});
}

kb_val kb_shuffle(struct kb *b, enum kb_shuffle mode, kb_val x, kb_val lane)
{
    builder_require(b, __func__, mode <= KB_SHUFFLE_XOR, "there is no such mode");
    builder_check(b, __func__, x, BUILDER_WORD);
    builder_check(b, __func__, lane, BUILDER_I32);
    return builder_add(
        b, (struct ir_node){IR_SHUFFLE, kb_type_of(b, x), mode, .arguments = {x.id, lane.id}});
}

kb_val kb_shuffle_xor(struct kb *b, kb_val x, int mask)
{
    return kb_shuffle(b, KB_SHUFFLE_XOR, x, kb_u32(b, mask));
}

static kb_val vote(struct kb *b, const char *call, enum ir_vote kind, kb_val condition)
{
    builder_check(b, call, condition, BUILDER_PRED);
    enum kb_type type = kind == IR_VOTE_BALLOT ? KB_I32 : KB_PRED;
    return builder_add(b, (struct ir_node){IR_VOTE, type, kind, .arguments = {condition.id}});
}

kb_val kb_vote_any(struct kb *b, kb_val condition)
{
    return vote(b, __func__, IR_VOTE_ANY, condition);
}

kb_val kb_vote_all(struct kb *b, kb_val condition)
{
    return vote(b, __func__, IR_VOTE_ALL, condition);
}

kb_val kb_ballot(struct kb *b, kb_val condition)
{
    return vote(b, __func__, IR_VOTE_BALLOT, condition);
}

kb_vec kb_ldmatrix(struct kb *b, int count, bool transpose, kb_val address, int offset)
{
    struct ir_node node = access(b, __func__, IR_LDMATRIX, KB_NONE, address, offset);
    builder_check(b, __func__, address, BUILDER_I32);
    check_word_count(b, __func__, count);
    node.type = KB_I32;
    node.mode = transpose;
    return add_with_parts(b, node, count);
}

void kb_mma(struct kb *b, enum kb_mma kind, const kb_var sums[4], const kb_val a_fragment[4],
            const kb_val b_fragment[2])
{
    struct ir_node node = {IR_MMA, KB_F32, kind};
    builder_require(b, __func__, kind <= KB_MMA_TF32, "there is no such kind");
    for (int i = IR_MMA_A; i < IR_MMA_C; i++) {
        kb_val word = i < IR_MMA_B ? a_fragment[i] : b_fragment[i - IR_MMA_B];
        builder_check(b, __func__, word, kind == KB_MMA_TF32 ? BUILDER_WORD : BUILDER_I32);
        node.arguments[i] = word.id;
    }
    for (int i = 0; i < IR_MOST_WORDS; i++) {
        kb_val sum = kb_get(b, sums[i]);
        builder_check(b, __func__, sum, BUILDER_F32);
        node.arguments[IR_MMA_C + i] = sum.id;
    }
    kb_vec results = add_with_parts(b, node, IR_MOST_WORDS);
    for (int i = 0; i < IR_MOST_WORDS; i++)
        kb_set(b, sums[i], results.v[i]);
}
