/* Operands with any strides, in emitted kernels. */
#include "ops/elementwise/gpu.h"

#include "base/numbers.h"
#include "base/sha256.h"
#include "ops/gpu/functions.h"

#include <inttypes.h>

static bool is_float(sm86t_dtype dtype)
{
    return TYPE_BIT(dtype) & TYPE_FLOAT;
}

void gpu_list_walked(struct gpu_operands *operands, struct gpu_operand operand, const char *name,
                     const struct walk *walk, int index)
{
    int64_t offsets = walk->starts[index] * sm86t_dtype_bytes(operand.dtype) | operand.alignment;
    operand.alignment = (int)(offsets & -offsets);
    bool is_packed = is_float(operand.dtype) && walk_step(walk, index) == 1;
    gpu_list(operands, operand, name, is_packed ? GPU_DENSE : GPU_FIXED);
}

static struct gpu_tensor advance(struct kb *b, struct gpu_tensor tensor, kb_val steps,
                                 int64_t stride)
{
    int64_t bytes = stride * sm86t_dtype_bytes(tensor.dtype);
    if (bytes > INT32_MAX)
        tensor.address = kb_mad(b, kb_widen(b, steps), kb_i64(b, bytes), tensor.address);
    else if (bytes)
        tensor.address = kb_index(b, tensor.address, steps, (int)bytes);
    return tensor;
}

struct gpu_tensor gpu_walk_to(struct kb *b, const struct walk *walk, int operand,
                              struct gpu_tensor tensor, kb_val element)
{
    const int64_t *strides = walk->strides[operand];
    tensor = advance(b, tensor, kb_u32(b, 1), walk->starts[operand]);
    if (walk_is_dense(walk, operand))
        return gpu_at(b, tensor, element);
    for (int64_t axis = walk->rank - 1; axis > 0; axis--) {
        tensor = advance(b, tensor, kb_remi(b, element, walk->shape[axis]), strides[axis]);
        element = kb_divi(b, element, walk->shape[axis]);
    }
    return advance(b, tensor, element, strides[0]);
}

static kb_val load_integer(struct kb *b, kb_val condition, struct gpu_tensor tensor)
{
    if (TYPE_BIT(tensor.dtype) & TYPE_INDEX) {
        kb_val value = gpu_load_index(b, condition, tensor);
        if (tensor.dtype == SM86T_I32)
            return kb_s32_to_f32(b, kb_low(b, value));
        kb_val is_negative = kb_lt_signed(b, value, kb_i64(b, 0));
        kb_val size = gpu_u64_to_f32(b, kb_select(b, is_negative, kb_neg(b, value), value));
        return kb_select(b, is_negative, kb_neg(b, size), size);
    }
    kb_val byte = kb_load_if(b, condition, KB_MEM_U8, tensor.address, 0, KB_NONE);
    return kb_u32_to_f32(b, tensor.dtype == SM86T_BOOL ? kb_min(b, byte, kb_u32(b, 1)) : byte);
}

kb_vec gpu_load_spaced(struct kb *b, kb_val condition, struct gpu_tensor tensor, int64_t step,
                       int pack)
{
    if (is_float(tensor.dtype) && step == 1)
        return gpu_load(b, condition, tensor, 0, pack, 0);
    kb_vec values = {pack};
    for (int i = 0; i < pack; i++) {
        struct gpu_tensor at = advance(b, tensor, kb_u32(b, i), step);
        if (i > 0 && step == 0)
            values.v[i] = values.v[0];
        else if (is_float(tensor.dtype))
            values.v[i] = gpu_load(b, condition, at, 0, 1, 0).v[0];
        else
            values.v[i] = load_integer(b, condition, at);
    }
    return values;
}

void gpu_overwrite_spaced(struct kb *b, kb_val condition, struct gpu_tensor tensor, int64_t step,
                          kb_vec values)
{
    if (step == 1) {
        gpu_overwrite(b, condition, tensor, 0, values);
        return;
    }
    for (int i = 0; i < values.count; i++) {
        struct gpu_tensor at = advance(b, tensor, kb_u32(b, i), step);
        gpu_overwrite(b, condition, at, 0, (kb_vec){1, {values.v[i]}});
    }
}

void gpu_hash_walk(struct sha256 *hash, const struct walk *walk,
                   const struct gpu_operands *operands)
{
    sha256_add(hash, &walk->rank, sizeof walk->rank);
    sha256_add(hash, walk->shape + 1, (walk->rank - 1) * sizeof walk->shape[0]);
    for (int i = 0; i < operands->count; i++) {
        const struct gpu_operand *operand = &operands->at[i];
        if (!operand->dtype)
            continue;
        const int64_t facts[] = {i, operand->dtype, operand->accumulate, walk->starts[i]};
        sha256_add(hash, facts, sizeof facts);
        sha256_add(hash, walk->strides[i], walk->rank * sizeof walk->strides[i][0]);
    }
}

void gpu_add_hashed(struct gpu_planner *planner, const struct gpu_launch *launch,
                    const char *kernel, const struct gpu_operands *operands, struct sha256 *hash)
{
    uint8_t digest[SHA256_BYTES];
    sha256_finish(hash, digest);
    gpu_add_launch(planner, launch, "sm86-%s-%s-%016" PRIx64 "-v1", kernel,
                   sm86t_dtype_name(operands->at[0].dtype),
                   sha256_prefix_of(digest, sizeof digest));
}
