/* Ops in one call. */
#include "ops/custom/custom.h"
#include "ops/device_cache.h"
#include "ops/pointers.h"

#include <sm86train/call.h>

sm86t_status sm86t_call(sm86t_device *device, const sm86t_op *op, sm86t_stream stream)
{
    REQUIRE(device, "device is NULL");
    struct op_request request;
    struct op_call call;
    TRY(op_check(&request, op, &call));
    call.rows = request.problem.extents.rows;
    sm86t_status status = op_check_call(&request.problem, &call, 0);
    if (status != SM86T_OK)
        return failure_within(status, "%s", request.problem.contract->name);
    if (request.problem.contract->custom)
        return custom_run_once(device, &request, &call, stream);
    return device_cache_run(device, &request, &call, stream);
}

struct operands {
    uint32_t count;
    const sm86t_tensor *tensors[4];
};

static sm86t_status call(sm86t_device *device, const char *contract, struct operands outputs,
                         struct operands inputs, const sm86t_attributes *attributes,
                         sm86t_stream stream)
{
    sm86t_op op = {
        .size = sizeof op,
        .contract = contract,
        .input_count = inputs.count,
        .output_count = outputs.count,
        .inputs = inputs.tensors,
        .outputs = outputs.tensors,
        .attributes = attributes,
    };
    return sm86t_call(device, &op, stream);
}

#define OPERANDS(...)                                                                              \
    ((struct operands){sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *), {__VA_ARGS__}})

sm86t_status sm86t_add(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *a,
                       const sm86t_tensor *b, sm86t_stream stream)
{
    return call(device, "add", OPERANDS(y), OPERANDS(a, b), NULL, stream);
}

sm86t_status sm86t_mul(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *a,
                       const sm86t_tensor *b, sm86t_stream stream)
{
    return call(device, "mul", OPERANDS(y), OPERANDS(a, b), NULL, stream);
}

sm86t_status sm86t_swiglu(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *gate,
                          const sm86t_tensor *up, sm86t_stream stream)
{
    return call(device, "swiglu", OPERANDS(y), OPERANDS(gate, up), NULL, stream);
}

sm86t_status sm86t_silu(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *x,
                        sm86t_stream stream)
{
    return call(device, "silu", OPERANDS(y), OPERANDS(x), NULL, stream);
}

sm86t_status sm86t_relu(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *x,
                        sm86t_stream stream)
{
    return call(device, "relu", OPERANDS(y), OPERANDS(x), NULL, stream);
}

sm86t_status sm86t_gelu(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *x,
                        const sm86t_attributes *attributes, sm86t_stream stream)
{
    return call(device, "gelu", OPERANDS(y), OPERANDS(x), attributes, stream);
}

sm86t_status sm86t_linear(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *x,
                          const sm86t_tensor *weight, const sm86t_tensor *bias, sm86t_stream stream)
{
    if (!bias)
        return call(device, "matmul_nt", OPERANDS(y), OPERANDS(x, weight), NULL, stream);
    return call(device, "linear", OPERANDS(y), OPERANDS(x, weight, bias), NULL, stream);
}

sm86t_status sm86t_rms_norm(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *x,
                            const sm86t_tensor *weight, const sm86t_attributes *attributes,
                            sm86t_stream stream)
{
    return call(device, "rms_norm", OPERANDS(y), OPERANDS(x, weight), attributes, stream);
}

sm86t_status sm86t_layer_norm(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *x,
                              const sm86t_tensor *weight, const sm86t_tensor *bias,
                              const sm86t_attributes *attributes, sm86t_stream stream)
{
    return call(device, "layer_norm", OPERANDS(y), OPERANDS(x, weight, bias), attributes, stream);
}

sm86t_status sm86t_sdpa(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *q,
                        const sm86t_tensor *k, const sm86t_tensor *v, const sm86t_tensor *mask,
                        const sm86t_attributes *attributes, sm86t_stream stream)
{
    return call(device, "sdpa", OPERANDS(y), OPERANDS(q, k, v, mask), attributes, stream);
}

sm86t_status sm86t_embedding(sm86t_device *device, const sm86t_tensor *y, const sm86t_tensor *table,
                             const sm86t_tensor *ids, sm86t_stream stream)
{
    return call(device, "embedding", OPERANDS(y), OPERANDS(table, ids), NULL, stream);
}

sm86t_status sm86t_cross_entropy(sm86t_device *device, const sm86t_tensor *sum,
                                 const sm86t_tensor *count, const sm86t_tensor *logits,
                                 const sm86t_tensor *labels, const sm86t_attributes *attributes,
                                 sm86t_stream stream)
{
    return call(device, "cross_entropy", OPERANDS(sum, count), OPERANDS(logits, labels), attributes,
                stream);
}
