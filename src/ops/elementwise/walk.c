#include "ops/elementwise/walk.h"

#include "base/numbers.h"
#include "ops/contract.h"
#include "ops/operand.h"

void walk_begin(struct walk *walk, const struct operand *shaped)
{
    *walk = (struct walk){.rank = shaped->rank};
    memcpy(walk->shape, shaped->shape, shaped->rank * sizeof walk->shape[0]);
}

void walk_add(struct walk *walk, int operand, const struct operand *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] != 1)
            walk->strides[operand][walk->rank - tensor->rank + axis] = tensor->strides[axis];
    }
}

static bool continues(const struct walk *walk, int outer, int inner)
{
    for (int operand = 0; operand < WALK_OPERANDS; operand++) {
        if (walk->strides[operand][outer] != walk->strides[operand][inner] * walk->shape[inner])
            return false;
    }
    return true;
}

void walk_simplify(struct walk *walk)
{
    int64_t elements = shape_elements(walk->shape, (int)walk->rank);
    int rank = 0;
    for (int axis = 0; elements > 1 && axis < walk->rank; axis++) {
        int64_t size = walk->shape[axis];
        if (size == 1)
            continue;
        if (rank > 0 && continues(walk, rank - 1, axis))
            size *= walk->shape[--rank];
        walk->shape[rank] = size;
        for (int operand = 0; operand < WALK_OPERANDS; operand++)
            walk->strides[operand][rank] = walk->strides[operand][axis];
        rank++;
    }
    if (elements <= 1) {
        walk->shape[rank++] = elements;
        for (int operand = 0; operand < WALK_OPERANDS; operand++)
            walk->strides[operand][0] = 1;
    }
    walk->rank = rank;
}

bool walk_is_dense(const struct walk *walk, int operand)
{
    int64_t stride = 1;
    for (int64_t axis = walk->rank - 1; axis >= 0; axis--) {
        if (walk->strides[operand][axis] != stride)
            return false;
        stride *= walk->shape[axis];
    }
    return true;
}

char *walk_find(const struct walk_span *span)
{
    const struct walk *walk = span->walk;
    int64_t bytes = sm86t_dtype_bytes(span->dtype);
    if (!(TYPE_BIT(span->dtype) & TYPE_FLOAT))
        return NULL;
    if (walk_is_dense(walk, span->operand))
        return span->data + (walk->starts[span->operand] + span->first) * bytes;
    bool is_in_one_run = span->first % walk_run(walk) + span->count <= walk_run(walk);
    if (span->count > 1 && (walk_step(walk, span->operand) != 1 || !is_in_one_run))
        return NULL;
    return span->data + walk_offset(walk, span->operand, span->first) * bytes;
}

/* Part of a run, and its place in the buffer. */
struct piece {
    int64_t bytes; /* of an element */
    int64_t step;
    int64_t done; /* the span's elements before it */
    int64_t count;
    char *data;
    int64_t runs_left; /* that follow it evenly spaced, and so are found with no division */
};

static struct piece piece_at(const struct walk_span *span, int64_t done)
{
    const struct walk *walk = span->walk;
    int64_t element = span->first + done;
    int64_t run = walk_run(walk);
    struct piece piece = {sm86t_dtype_bytes(span->dtype), walk_step(walk, span->operand), done,
                          min_i64(span->count - done, run - element % run)};
    piece.data = span->data + walk_offset(walk, span->operand, element) * piece.bytes;
    if (walk->rank > 1 && element % run == 0) {
        int64_t runs = walk->shape[walk->rank - 2];
        piece.runs_left = runs - 1 - element / run % runs;
    }
    return piece;
}

/* After the last, the count is 0. */
static inline void next_piece(const struct walk_span *span, struct piece *piece)
{
    const struct walk *walk = span->walk;
    piece->done += piece->count;
    piece->count = min_i64(span->count - piece->done, walk_run(walk));
    if (piece->runs_left-- > 0)
        piece->data += walk->strides[span->operand][walk->rank - 2] * piece->bytes;
    else if (piece->count)
        *piece = piece_at(span, piece->done);
}

/* Steps count elements, which have 2 or 4 bytes. */
static void move(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count,
                 int64_t bytes)
{
    if (to_step == 1 && from_step == 1) {
        memcpy(to, from, count * bytes);
        return;
    }
    for (int64_t i = 0; bytes == sizeof(float) && i < count; i++)
        memcpy((float *)to + i * to_step, (const float *)from + i * from_step, sizeof(float));
    for (int64_t i = 0; bytes == sizeof(uint16_t) && i < count; i++)
        ((uint16_t *)to)[i * to_step] = ((const uint16_t *)from)[i * from_step];
}

static void repeat(char *to, const void *element, int64_t count, int64_t bytes)
{
    uint32_t word;
    if (bytes == sizeof word)
        memcpy(&word, element, sizeof word);
    else
        word = *(const uint16_t *)element * 0x10001U;
    const uint32_t pattern[] = {word, word, word, word};
    for (char *end = to + count * bytes; to < end; to += WALK_SPARE_BYTES) {
#pragma GCC unroll 4
        for (size_t at = 0; at < WALK_SPARE_BYTES; at += sizeof pattern)
            memcpy(to + at, pattern, sizeof pattern);
    }
}

static float integer_at(const void *data, sm86t_dtype dtype, int64_t offset)
{
    if (dtype == SM86T_I64)
        return (float)((const int64_t *)data)[offset];
    if (dtype == SM86T_I32)
        return (float)((const int32_t *)data)[offset];
    uint8_t byte = ((const uint8_t *)data)[offset];
    return (float)(dtype == SM86T_BOOL ? byte != 0 : byte);
}

void walk_gather(const struct walk_span *span, void *buffer)
{
    int64_t bytes = sm86t_dtype_bytes(span->dtype);
    for (struct piece piece = piece_at(span, 0); piece.count; next_piece(span, &piece)) {
        if (!(TYPE_BIT(span->dtype) & TYPE_FLOAT)) {
            for (int64_t i = 0; i < piece.count; i++)
                ((float *)buffer)[piece.done + i] =
                    integer_at(piece.data, span->dtype, i * piece.step);
        } else if (piece.step == 0) {
            repeat((char *)buffer + piece.done * bytes, piece.data, piece.count, bytes);
        } else {
            move((char *)buffer + piece.done * bytes, 1, piece.data, piece.step, piece.count,
                 bytes);
        }
    }
}

void walk_scatter(const struct walk_span *span, const void *buffer)
{
    int64_t bytes = sm86t_dtype_bytes(span->dtype);
    for (struct piece piece = piece_at(span, 0); piece.count; next_piece(span, &piece))
        move(piece.data, piece.step, (const char *)buffer + piece.done * bytes, 1, piece.count,
             bytes);
}
