/* The application's own ops. Once registered, a contract is used by name as any other is: in
 * graphs, plans and sm86t_call. It resolves to SM86T_BACKEND_CALLER on every device, and is never
 * fused. */
#ifndef SM86TRAIN_CUSTOM_H
#define SM86TRAIN_CUSTOM_H

#include <sm86train/device.h>
#include <sm86train/ops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a callback is given, which lasts until it returns. Tensors are dense, and in the order of
 * the contract's names. A field that has no meaning yet, such as `data` before a run, is NULL. */
typedef struct sm86t_custom_call {
    uint32_t size;
    uint32_t is_backward;
    void *context;                      /* as it was registered */
    const sm86t_attributes *attributes; /* epsilon, scale, value and axes are the op's to use */
    const sm86t_tensor *const *inputs;
    const sm86t_tensor *const *outputs; /* the forward callback overwrites these */

    /* For the backward callback, with the type and shape of what they belong to. An output's is
     * NULL if it does not lead to the loss, and an input's if nothing needs it. The callback
     * overwrites the inputs', and the graph adds them to what other ops give. */
    const sm86t_tensor *const *output_gradients;
    const sm86t_tensor *const *input_gradients;

    const sm86t_target *target; /* with SM86T_BACKEND_CPU, data is on the host */
    sm86t_device *device;
    void *workspace; /* on the device, aligned to 256 bytes, and holding garbage */
    sm86t_stream stream;
} sm86t_custom_call;

/* A callback reports a failure by returning what sm86t_set_last_error gives. It may call the
 * library, but not on the graph or plan that runs it. It must not throw.
 *
 * On a GPU, `forward` and `backward` run with the device's context current, and queue their work on
 * the call's stream. A graph captures that work once and replays it, so they are not called at each
 * step: whatever changes must be in device memory, and they should not allocate, load or wait. The
 * results must depend on the inputs alone, since recomputation runs `forward` again. */
typedef struct sm86t_custom_op {
    uint32_t size;
    uint32_t version;     /* of the contract; default 1 */
    const char *contract; /* its name; that with "_backward" is taken too */

    /* Names, with spaces or commas between them, such as "prediction target". There are at most 8
     * inputs, and the inputs and twice the outputs come to at most 10. */
    const char *inputs;
    const char *outputs;
    void *context;

    /* Checks the inputs, and sets each output's type, rank and shape. Each starts as an f32 scalar.
     * It may be called many times. Default: each output is like the first input. */
    sm86t_status (*shape)(const sm86t_custom_call *call, sm86t_tensor *const *outputs);

    /* The bytes that `forward` needs, or with `is_backward` that `backward` does. Default: none. */
    sm86t_status (*workspace)(const sm86t_custom_call *call, uint64_t *bytes);

    sm86t_status (*forward)(const sm86t_custom_call *call);

    /* Without it the op has no gradient rule, and may not be on the path to a loss. */
    sm86t_status (*backward)(const sm86t_custom_call *call);
} sm86t_custom_op;

/* Adds a contract for as long as the process lasts, which the callbacks and their context must too.
 * The struct and its strings are copied. sm86t_role_find knows it, though the table does not list
 * it. Safe from any thread. Fails with SM86T_ERROR_INVALID if the name is taken.
 *
 * A plan of such an op has one row, which is the whole op. Through sm86t_call, one that needs a
 * workspace allocates it, and waits. */
SM86T_API sm86t_status sm86t_custom_register(const sm86t_custom_op *op);

#ifdef __cplusplus
}
#endif

#endif
