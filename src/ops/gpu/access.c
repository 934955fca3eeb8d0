/* Typed loads and stores. */
#include "ops/gpu/access.h"

#include "base/numbers.h"

enum {
    WORD_BYTES = 4,
    ACCESS_WORDS = 4, /* in the widest access */
    HALF_BYTES = 2
};

/* The 16-bit formats, which travel two to a word. */
static const struct half_format {
    kb_val (*pack)(struct kb *b, kb_val low, kb_val high);
    kb_val (*unpack)(struct kb *b, kb_val pair, int half);
} half_formats[] = {
    [SM86T_BF16] = {kb_pack_bf16, kb_unpack_bf16},
    [SM86T_F16] = {kb_pack_f16, kb_unpack_f16},
};

kb_val gpu_both(struct kb *b, kb_val first, kb_val second)
{
    if (!first.id || !second.id)
        return first.id ? first : second;
    return kb_and(b, first, second);
}

struct gpu_tensor gpu_at(struct kb *b, struct gpu_tensor tensor, kb_val elements)
{
    if (gpu_present(tensor))
        tensor.address = kb_index(b, tensor.address, elements, sm86t_dtype_bytes(tensor.dtype));
    return tensor;
}

struct gpu_tensor gpu_at_row(struct kb *b, struct gpu_tensor tensor, kb_val rows)
{
    if (tensor.row_bytes.id)
        tensor.address = kb_mad(b, kb_widen(b, rows), tensor.row_bytes, tensor.address);
    return tensor;
}

static kb_vec load_f32(struct kb *b, kb_val condition, kb_val address, int offset, int pack,
                       float fill)
{
    kb_val filler = kb_f32(b, fill);
    int words = min_i64(pack, ACCESS_WORDS);
    kb_vec values = {pack};
    for (int first = 0; first < pack; first += words) {
        int bytes = (offset + first) * WORD_BYTES;
        kb_vec part = kb_load_vec_if(b, condition, KB_F32, words, address, bytes, filler);
        for (int i = 0; i < words; i++)
            values.v[first + i] = part.v[i];
    }
    return values;
}

static kb_vec load_halves(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset,
                          int pack, float fill)
{
    const struct half_format *format = &half_formats[tensor.dtype];
    kb_val filler = fill == 0 ? KB_NONE : format->pack(b, kb_f32(b, fill), kb_f32(b, fill));
    int bytes = offset * HALF_BYTES;
    kb_vec pairs = {1};
    if (pack == 1)
        pairs.v[0] = kb_load_if(b, condition, KB_MEM_U16, tensor.address, bytes, filler);
    else
        pairs = kb_load_vec_if(b, condition, KB_I32, pack / 2, tensor.address, bytes, filler);
    kb_vec values = {pack};
    for (int i = 0; i < pack; i++)
        values.v[i] = format->unpack(b, pairs.v[i / 2], i % 2);
    return values;
}

static void store_f32(struct kb *b, kb_val condition, kb_val address, int offset, kb_vec values)
{
    kb_vec part = {min_i64(values.count, ACCESS_WORDS)};
    for (int first = 0; first < values.count; first += part.count) {
        for (int i = 0; i < part.count; i++)
            part.v[i] = values.v[first + i];
        kb_store_vec_if(b, condition, address, (offset + first) * WORD_BYTES, part);
    }
}

static void store_halves(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset,
                         kb_vec values)
{
    const struct half_format *format = &half_formats[tensor.dtype];
    int bytes = offset * HALF_BYTES;
    if (values.count == 1) {
        kb_val pair = format->pack(b, values.v[0], values.v[0]);
        kb_store_if(b, condition, KB_MEM_U16, tensor.address, bytes, pair);
        return;
    }
    kb_vec pairs = {values.count / 2};
    for (int i = 0; i < pairs.count; i++)
        pairs.v[i] = format->pack(b, values.v[2 * i], values.v[2 * i + 1]);
    kb_store_vec_if(b, condition, tensor.address, bytes, pairs);
}

kb_vec gpu_load(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset, int pack,
                float fill)
{
    if (tensor.dtype == SM86T_F32)
        return load_f32(b, condition, tensor.address, offset, pack, fill);
    return load_halves(b, condition, tensor, offset, pack, fill);
}

void gpu_round(struct kb *b, sm86t_dtype dtype, kb_val *values, int count)
{
    if (dtype == SM86T_F32)
        return;
    const struct half_format *format = &half_formats[dtype];
    for (int first = 0; first < count; first += 2) {
        int last = min_i64(first + 1, count - 1);
        kb_val pair = format->pack(b, values[first], values[last]);
        for (int i = first; i <= last; i++)
            values[i] = format->unpack(b, pair, i - first);
    }
}

kb_vec gpu_accumulated(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset,
                       kb_vec values)
{
    if (!tensor.accumulate)
        return values;
    kb_vec old = gpu_load(b, condition, tensor, offset, values.count, 0);
    for (int i = 0; i < values.count; i++)
        values.v[i] = kb_add(b, old.v[i], values.v[i]);
    return values;
}

void gpu_overwrite(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset,
                   kb_vec values)
{
    if (tensor.dtype == SM86T_F32)
        store_f32(b, condition, tensor.address, offset, values);
    else
        store_halves(b, condition, tensor, offset, values);
}

void gpu_store(struct kb *b, kb_val condition, struct gpu_tensor tensor, int offset, kb_vec values)
{
    kb_vec sums = gpu_accumulated(b, condition, tensor, offset, values);
    gpu_overwrite(b, condition, tensor, offset, sums);
}

kb_val gpu_load_one(struct kb *b, struct gpu_tensor tensor)
{
    return gpu_load(b, KB_NONE, tensor, 0, 1, 0).v[0];
}

void gpu_store_one(struct kb *b, kb_val condition, struct gpu_tensor tensor, kb_val value)
{
    if (gpu_present(tensor))
        gpu_store(b, condition, tensor, 0, (kb_vec){1, {value}});
}

static enum kb_element index_element(struct gpu_tensor tensor)
{
    return tensor.dtype == SM86T_I64 ? KB_MEM_I64 : KB_MEM_I32;
}

kb_val gpu_load_index(struct kb *b, kb_val condition, struct gpu_tensor tensor)
{
    kb_val index = kb_load_if(b, condition, index_element(tensor), tensor.address, 0, KB_NONE);
    return tensor.dtype == SM86T_I64 ? index : kb_widen_signed(b, index);
}

void gpu_store_index(struct kb *b, kb_val condition, struct gpu_tensor tensor, kb_val value)
{
    kb_val index = kb_widen(b, value);
    if (tensor.accumulate) {
        kb_val old = gpu_load_index(b, condition, tensor);
        index = kb_add(b, old, index);
    }
    if (tensor.dtype != SM86T_I64)
        index = kb_low(b, index);
    kb_store_if(b, condition, index_element(tensor), tensor.address, 0, index);
}

void gpu_raise_flag(struct kb *b, kb_val condition, struct gpu_tensor index_flag)
{
    kb_store_if(b, condition, KB_MEM_I32, index_flag.address, 0, kb_u32(b, 1));
}
