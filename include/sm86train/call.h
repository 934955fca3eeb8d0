/* Ops in one call, over a cache of plans that the device keeps.
 *
 * The first call on a stream with new types, shapes, strides or alignment may allocate and wait;
 * later ones only queue the op, and can be captured if it needs no workspace. ops.h has the
 * contracts. Optional operands and `attributes` may be NULL. Threads may call these at once. */
#ifndef SM86TRAIN_CALL_H
#define SM86TRAIN_CALL_H

#include <sm86train/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any op, on the data that its tensors point to. */
SM86T_API sm86t_status sm86t_call(sm86t_device *device, const sm86t_op *op, sm86t_stream stream);

/* y = a + b. */
SM86T_API sm86t_status sm86t_add(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *a,
                                 const sm86t_tensor *b, sm86t_stream stream);

/* y = a * b, element by element. */
SM86T_API sm86t_status sm86t_mul(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *a,
                                 const sm86t_tensor *b, sm86t_stream stream);

/* y = silu(gate) * up. */
SM86T_API sm86t_status sm86t_swiglu(sm86t_device *device, const sm86t_tensor *y,
                                    const sm86t_tensor *gate, const sm86t_tensor *up,
                                    sm86t_stream stream);

/* y = x * sigmoid(x). */
SM86T_API sm86t_status sm86t_silu(sm86t_device *device, const sm86t_tensor *y,
                                  const sm86t_tensor *x, sm86t_stream stream);

/* y = max(x, 0), which keeps NaN. */
SM86T_API sm86t_status sm86t_relu(sm86t_device *device, const sm86t_tensor *y,
                                  const sm86t_tensor *x, sm86t_stream stream);

/* y = gelu(x), in the form that `gelu_form` names. */
SM86T_API sm86t_status sm86t_gelu(sm86t_device *device, const sm86t_tensor *y,
                                  const sm86t_tensor *x, const sm86t_attributes *attributes,
                                  sm86t_stream stream);

/* With no bias, this is matmul_nt. */
SM86T_API sm86t_status sm86t_linear(sm86t_device *device, const sm86t_tensor *y,
                                    const sm86t_tensor *x, const sm86t_tensor *weight,
                                    const sm86t_tensor *bias, sm86t_stream stream);

/* y = x / sqrt(mean(x^2) + epsilon) * weight, over the last dimension. */
SM86T_API sm86t_status sm86t_rms_norm(sm86t_device *device, const sm86t_tensor *y,
                                      const sm86t_tensor *x, const sm86t_tensor *weight,
                                      const sm86t_attributes *attributes, sm86t_stream stream);

/* y = (x - mean) / sqrt(variance + epsilon) * weight + bias, over the last dimension. */
SM86T_API sm86t_status sm86t_layer_norm(sm86t_device *device, const sm86t_tensor *y,
                                        const sm86t_tensor *x, const sm86t_tensor *weight,
                                        const sm86t_tensor *bias,
                                        const sm86t_attributes *attributes, sm86t_stream stream);

/* y = softmax(scale q k^T + mask) v. q and y are [B, Tq, H, D], and k and v [B, Tk, G, D]. */
SM86T_API sm86t_status sm86t_sdpa(sm86t_device *device, const sm86t_tensor *y,
                                  const sm86t_tensor *q, const sm86t_tensor *k,
                                  const sm86t_tensor *v, const sm86t_tensor *mask,
                                  const sm86t_attributes *attributes, sm86t_stream stream);

/* y = table[ids]. An id out of range gives zeros, and fails the next sm86t_device_synchronize. */
SM86T_API sm86t_status sm86t_embedding(sm86t_device *device, const sm86t_tensor *y,
                                       const sm86t_tensor *table, const sm86t_tensor *ids,
                                       sm86t_stream stream);

/* The summed loss, an f32 scalar, and the number of labels that were counted, an i64 one. */
SM86T_API sm86t_status sm86t_cross_entropy(sm86t_device *device, const sm86t_tensor *sum,
                                           const sm86t_tensor *count, const sm86t_tensor *logits,
                                           const sm86t_tensor *labels,
                                           const sm86t_attributes *attributes, sm86t_stream stream);

#ifdef __cplusplus
}
#endif

#endif
