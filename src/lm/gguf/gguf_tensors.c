#include "gguf_tensors.h"

#include "abi.h"
#include "floats.h"
#include "gguf.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum {
    BLOCK = 32,
    HALF_BYTES = 2,
    Q8_MOST = 127,
    Q4_ZERO = 8,
    Q4_MOST = 15,
    Q4_BITS = 4,
    F16_MOST = 65504
};

static void encode_f32(uint8_t *to, const float *from, int64_t count)
{
    lm_narrow(to, from, SM86T_F32, count);
}

static void encode_f16(uint8_t *to, const float *from, int64_t count)
{
    lm_narrow(to, from, SM86T_F16, count);
}

static void encode_bf16(uint8_t *to, const float *from, int64_t count)
{
    lm_narrow(to, from, SM86T_BF16, count);
}

/* The first of the largest magnitude, with its sign. */
static float extreme_of(const float block[BLOCK])
{
    float extreme = 0;
    for (int at = 0; at < BLOCK; at++) {
        if (fabsf(block[at]) > fabsf(extreme))
            extreme = block[at];
    }
    return extreme;
}

/* Writes a block's scale, and gives its inverse: 0 for a scale too small to have one. */
static float put_scale(uint8_t **to, float scale)
{
    encode_f16(*to, &scale, 1);
    *to += HALF_BYTES;
    return scale != 0 && isfinite(1 / scale) ? 1 / scale : 0;
}

/* A value is scale * q. */
static void encode_q8_0(uint8_t *to, const float *from, int64_t count)
{
    for (const float *block = from; block < from + count; block += BLOCK) {
        float inverse = put_scale(&to, fabsf(extreme_of(block)) / Q8_MOST);
        for (int at = 0; at < BLOCK; at++)
            *to++ = (uint8_t)(int)roundf(block[at] * inverse);
    }
}

static int nibble_of(float scaled)
{
    int nibble = (int)(scaled + (Q4_ZERO + 0.5F));
    return nibble < Q4_MOST ? nibble : Q4_MOST;
}

/* A value is scale * (q - 8). The first half of a block takes the low bits of each byte. */
static void encode_q4_0(uint8_t *to, const float *from, int64_t count)
{
    for (const float *block = from; block < from + count; block += BLOCK) {
        float inverse = put_scale(&to, extreme_of(block) / -Q4_ZERO);
        for (int at = 0; at < BLOCK / 2; at++)
            *to++ = nibble_of(block[at] * inverse) | nibble_of(block[at + BLOCK / 2] * inverse)
                                                         << Q4_BITS;
    }
}

static const struct gguf_encoding encodings[] = {
    [SM86T_LM_GGUF_AUTO] = {"auto"}, /* only a name: converting settles on one of the others */
    [SM86T_LM_GGUF_F32] = {"f32", GGUF_TENSOR_F32, 0, 1, sizeof(float), FLT_MAX, encode_f32},
    [SM86T_LM_GGUF_F16] = {"f16", 1, 1, 1, HALF_BYTES, F16_MOST, encode_f16},
    [SM86T_LM_GGUF_BF16] = {"bf16", 30, 32, 1, HALF_BYTES, 0x1.fep127F, encode_bf16},
    [SM86T_LM_GGUF_Q8_0] = {"q8_0", 8, 7, BLOCK, HALF_BYTES + BLOCK, Q8_MOST *F16_MOST,
                            encode_q8_0},
    [SM86T_LM_GGUF_Q4_0] = {"q4_0", 2, 2, BLOCK, HALF_BYTES + BLOCK / 2, Q4_ZERO *F16_MOST,
                            encode_q4_0},
};

const struct gguf_encoding *gguf_encoding(sm86t_lm_gguf_type type)
{
    return type < COUNT_OF(encodings) ? &encodings[type] : NULL;
}

const char *sm86t_lm_gguf_type_name(sm86t_lm_gguf_type type)
{
    return gguf_encoding(type) ? gguf_encoding(type)->name : NULL;
}

int64_t gguf_source_row(const sm86t_lm_model *model, enum lm_weight_kind kind, int64_t row)
{
    if (!lm_model_has(model, LM_GGUF_ADJACENT_ROPE) || (kind != LM_Q && kind != LM_K))
        return row;
    int64_t within = row % model->head_size;
    return row - within + within / 2 + within % 2 * (model->head_size / 2);
}

void gguf_model_key(char name[LM_NAME_BYTES], const sm86t_lm_model *model, const char *key)
{
    snprintf(name, LM_NAME_BYTES, "%s.%s", lm_family(model->family)->gguf_architecture, key);
}
