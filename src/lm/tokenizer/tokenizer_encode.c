/* Text to ids: find the added tokens, normalize, split into words, and merge each word's bytes. */
#include "file.h"
#include "hash.h"
#include "text_file.h"
#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>

enum {
    NONE = -1,
    FIRST_COMBINING_LEAD = 0xcc, /* starts U+0300 in UTF-8: all below it is composed already */
    PLACE_BITS = 32,
    MOST_WORD_BYTES = 32 << 20 /* merging takes 32 bytes for each */
};

/* The tables. */

static sm86t_status index_create(struct lm_index *index, size_t entries)
{
    size_t slots = 1;
    while (slots < 2 * entries + 1)
        slots *= 2;
    index->slots = calloc(slots, sizeof *index->slots);
    index->mask = slots - 1;
    return index->slots ? SM86T_OK : lm_out_of_memory();
}

/* Each gives the slot that has the key, or the empty one where it belongs. */
static uint32_t *merge_slot(const sm86t_lm_tokenizer *tokenizer, int32_t left, int32_t right)
{
    const struct lm_index *index = &tokenizer->merge_index;
    for (uint64_t at = lm_hash((uint64_t)left << PLACE_BITS, right);; at++) {
        uint32_t *slot = &index->slots[at & index->mask];
        if (!*slot || (tokenizer->merges[*slot - 1].left == left &&
                       tokenizer->merges[*slot - 1].right == right))
            return slot;
    }
}

static uint32_t *word_slot(const sm86t_lm_tokenizer *tokenizer, const char *word, size_t size)
{
    const struct lm_index *index = &tokenizer->word_index;
    for (uint64_t at = lm_hash_bytes(0, word, size);; at++) {
        uint32_t *slot = &index->slots[at & index->mask];
        if (!*slot || (tokenizer->tokens[*slot - 1].size == size &&
                       memcmp(lm_token_bytes(tokenizer, *slot - 1), word, size) == 0))
            return slot;
    }
}

/* A text comes before those that it starts, and equal ones keep the order of their ids. */
static int by_text(const void *left, const void *right, void *context)
{
    const sm86t_lm_tokenizer *tokenizer = context;
    int32_t a = *(const int32_t *)left;
    int32_t b = *(const int32_t *)right;
    int a_size = (int)tokenizer->tokens[a].size;
    int b_size = (int)tokenizer->tokens[b].size;
    int order = memcmp(lm_token_bytes(tokenizer, a), lm_token_bytes(tokenizer, b),
                       a_size < b_size ? a_size : b_size);
    return order ? order : a_size != b_size ? a_size - b_size : a - b;
}

sm86t_status lm_tokenizer_index(sm86t_lm_tokenizer *tokenizer, bool takes_whole_words)
{
    for (size_t pass = 0; pass < COUNT_OF(tokenizer->added); pass++) {
        struct lm_bytes *ids = &tokenizer->added[pass].ids;
        if (ids->size)
            qsort_r(ids->data, ids->size / sizeof(int32_t), sizeof(int32_t), by_text, tokenizer);
    }
    LM_TRY(index_create(&tokenizer->merge_index, tokenizer->merge_count));
    for (size_t rank = 0; rank < tokenizer->merge_count; rank++) {
        const struct lm_merge *merge = &tokenizer->merges[rank];
        *merge_slot(tokenizer, merge->left, merge->right) = rank + 1;
    }
    if (!takes_whole_words)
        return SM86T_OK;
    LM_TRY(index_create(&tokenizer->word_index, tokenizer->size));
    for (int32_t id = 0; id < tokenizer->size; id++) {
        const struct lm_token *token = &tokenizer->tokens[id];
        if (token->kind == LM_TOKEN_NORMAL)
            *word_slot(tokenizer, lm_token_bytes(tokenizer, id), token->size) = id + 1;
    }
    return SM86T_OK;
}

/* Merging. A word is a linked list of symbols. A heap gives the pair of lowest rank, leftmost
 * first, so that a long word takes n log n. */

struct symbol {
    int32_t id;
    int32_t previous, next;
    uint32_t merge; /* the rank, plus one, of its merge with the next; or 0 */
};

struct encoder {
    const sm86t_lm_tokenizer *tokenizer;
    struct lm_splitter splitter;
    struct lm_bytes *ids;
    struct lm_bytes symbol_room, heap_room;
    struct symbol *symbols;
    uint64_t *heap; /* a symbol's `merge`, above its place */
    size_t heap_size;
};

static void heap_push(struct encoder *e, uint64_t entry)
{
    size_t at = e->heap_size++;
    for (; at > 0 && e->heap[(at - 1) / 2] > entry; at = (at - 1) / 2)
        e->heap[at] = e->heap[(at - 1) / 2];
    e->heap[at] = entry;
}

static uint64_t heap_pop(struct encoder *e)
{
    uint64_t least = e->heap[0];
    uint64_t last = e->heap[--e->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < e->heap_size; at = child, child = 2 * at + 1) {
        child += child + 1 < e->heap_size && e->heap[child + 1] < e->heap[child];
        if (e->heap[child] >= last)
            break;
        e->heap[at] = e->heap[child];
    }
    e->heap[at] = last;
    return least;
}

static void offer_pair(struct encoder *e, int32_t place)
{
    struct symbol *left = &e->symbols[place];
    left->merge =
        left->next == NONE ? 0 : *merge_slot(e->tokenizer, left->id, e->symbols[left->next].id);
    if (left->merge)
        heap_push(e, (uint64_t)left->merge << PLACE_BITS | (uint32_t)place);
}

static void merge_symbols(struct encoder *e, int32_t count)
{
    e->symbols[count - 1].next = NONE;
    for (int32_t place = 0; place < count; place++)
        offer_pair(e, place);
    while (e->heap_size) {
        uint64_t entry = heap_pop(e);
        int32_t place = (int32_t)(uint32_t)entry;
        struct symbol *left = &e->symbols[place];
        if (left->merge != entry >> PLACE_BITS)
            continue; /* one of the pair has merged since */
        struct symbol *right = &e->symbols[left->next];
        right->merge = 0;
        left->id = e->tokenizer->merges[left->merge - 1].joined;
        left->next = right->next;
        if (left->next != NONE)
            e->symbols[left->next].previous = place;
        offer_pair(e, place);
        if (left->previous != NONE)
            offer_pair(e, left->previous);
    }
}

static sm86t_status put_id(struct encoder *e, int32_t id)
{
    lm_bytes_append(e->ids, &id, sizeof id);
    return lm_bytes_status(e->ids);
}

static sm86t_status put_bytes(struct encoder *e, const char *word, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        int32_t id = e->tokenizer->id_of[(uint8_t)word[at]];
        LM_REQUIRE(id != LM_NO_TOKEN || e->tokenizer->is_from_file,
                   "byte 0x%02x, at offset %zu of the text, has no token", (uint8_t)word[at], at);
        if (id != LM_NO_TOKEN)
            LM_TRY(put_id(e, id));
    }
    return SM86T_OK;
}

static sm86t_status encode_word(void *context, const char *word, size_t size)
{
    struct encoder *e = context;
    const sm86t_lm_tokenizer *tokenizer = e->tokenizer;
    uint32_t whole = tokenizer->word_index.slots ? *word_slot(tokenizer, word, size) : 0;
    if (whole)
        return put_id(e, (int32_t)whole - 1);
    if (size == 1 || tokenizer->merge_count == 0)
        return put_bytes(e, word, size);

    LM_TRY(lm_check_size("a word of the text", size, MOST_WORD_BYTES));
    e->symbols = lm_bytes_room(&e->symbol_room, size * sizeof *e->symbols);
    e->heap = lm_bytes_room(&e->heap_room, 2 * size * sizeof *e->heap); /* a merge adds one, net */
    if (!e->symbols || !e->heap)
        return lm_out_of_memory();
    int32_t count = 0;
    for (size_t at = 0; at < size; at++) {
        int32_t id = tokenizer->id_of[(uint8_t)word[at]];
        e->symbols[count] = (struct symbol){id, count - 1, count + 1};
        count += id != LM_NO_TOKEN;
    }
    if (count == 0)
        return SM86T_OK;
    merge_symbols(e, count);
    for (int32_t place = 0; place != NONE; place = e->symbols[place].next)
        LM_TRY(put_id(e, e->symbols[place].id));
    return SM86T_OK;
}

/* The stages before merging. */

typedef sm86t_status stage(struct encoder *e, const char *text, size_t size);

/* Of sorted tokens that agree before `place`, the first whose byte there is `byte` or more. */
static const int32_t *first_from(const sm86t_lm_tokenizer *tokenizer, const int32_t *first,
                                 const int32_t *end, size_t place, int byte)
{
    while (first < end) {
        const int32_t *middle = first + (end - first) / 2;
        if (tokenizer->tokens[*middle].size > place &&
            (uint8_t)lm_token_bytes(tokenizer, *middle)[place] >= byte)
            end = middle;
        else
            first = middle + 1;
    }
    return first;
}

/* Each byte of the text narrows the range of tokens that start as it does. */
static int32_t longest_added(const sm86t_lm_tokenizer *tokenizer, const struct lm_added *added,
                             const char *text, size_t size)
{
    int32_t best = LM_NO_TOKEN;
    const int32_t *first = (const int32_t *)added->ids.data;
    const int32_t *end = first + added->ids.size / sizeof *first;
    for (size_t place = 0; place < size && first < end; place++) {
        first = first_from(tokenizer, first, end, place, (uint8_t)text[place]);
        end = first_from(tokenizer, first, end, place, (uint8_t)text[place] + 1);
        if (first < end && tokenizer->tokens[*first].size == place + 1)
            best = *first;
    }
    return best;
}

/* Gives the text between the added tokens to the next stage. */
static sm86t_status find_added(struct encoder *e, const struct lm_added *added, stage *next,
                               const char *text, size_t size)
{
    size_t done = 0;
    for (size_t at = 0; added->ids.size && at < size;) {
        int32_t id = added->starts_with[(uint8_t)text[at]]
                         ? longest_added(e->tokenizer, added, text + at, size - at)
                         : LM_NO_TOKEN;
        if (id == LM_NO_TOKEN) {
            at++;
            continue;
        }
        LM_TRY(next(e, text + done, at - done));
        LM_TRY(put_id(e, id));
        at += e->tokenizer->tokens[id].size;
        done = at;
    }
    return next(e, text + done, size - done);
}

static sm86t_status split(struct encoder *e, const char *text, size_t size)
{
    return lm_split(&e->splitter, text, size);
}

static bool may_compose(const char *text, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        if ((uint8_t)text[at] >= FIRST_COMBINING_LEAD)
            return true;
    }
    return false;
}

static sm86t_status normalize(struct encoder *e, const char *text, size_t size)
{
    const struct lm_added *added = &e->tokenizer->added[true];
    if (!e->tokenizer->composes || !may_compose(text, size))
        return find_added(e, added, split, text, size);
    struct lm_bytes composed = {0};
    sm86t_status status = lm_compose(&composed, text, size);
    if (status == SM86T_OK)
        status = find_added(e, added, split, composed.data, composed.size);
    lm_bytes_free(&composed);
    return status;
}

sm86t_status lm_tokenize(const sm86t_lm_tokenizer *tokenizer, const char *text, size_t size,
                         struct lm_bytes *ids)
{
    if (size == 0)
        return SM86T_OK;
    size_t valid =
        tokenizer->rules.count || tokenizer->composes ? lm_utf8_prefix(text, size) : size;
    LM_REQUIRE(valid == size, "byte 0x%02x, at offset %zu of the text, is not valid UTF-8",
               (uint8_t)text[valid], valid);
    struct encoder e = {tokenizer, .ids = ids};
    e.splitter = (struct lm_splitter){&tokenizer->rules, encode_word, &e};
    sm86t_status status = lm_splitter_open(&e.splitter, size);
    if (status == SM86T_OK)
        status = find_added(&e, &tokenizer->added[false], normalize, text, size);
    lm_splitter_close(&e.splitter);
    lm_bytes_free(&e.symbol_room);
    lm_bytes_free(&e.heap_room);
    return status;
}

sm86t_status lm_ids_give(const struct lm_bytes *ours, int32_t *ids, uint64_t capacity,
                         uint64_t *count)
{
    size_t made = ours->size / sizeof *ids;
    LM_REQUIRE(!ids || made <= capacity, "the text has %zu tokens, but there is room for %llu",
               made, (unsigned long long)capacity);
    if (ids && made)
        memcpy(ids, ours->data, ours->size);
    *count = made;
    return SM86T_OK;
}

sm86t_status sm86t_lm_tokenizer_encode(const sm86t_lm_tokenizer *tokenizer, const char *text,
                                       uint64_t bytes, int32_t *ids, uint64_t capacity,
                                       uint64_t *count)
{
    LM_REQUIRE(tokenizer && count, "the tokenizer or the count is NULL");
    LM_REQUIRE(text || !bytes, "the text is NULL");
    struct lm_bytes ours = {0};
    sm86t_status status = lm_tokenize(tokenizer, text, bytes, &ours);
    if (status == SM86T_OK)
        status = lm_ids_give(&ours, ids, capacity, count);
    lm_bytes_free(&ours);
    return status;
}
