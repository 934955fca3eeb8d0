/* Calls an application's op, with its operands in their public form. */
#include "base/memory.h"
#include "base/numbers.h"
#include "ops/custom/custom.h"
#include "ops/operand.h"
#include "ops/shapes.h"
#include "runtime/device.h"

#include <inttypes.h>

enum {
    MOST_OPERANDS = OP_MAX_INPUTS + OP_MAX_OUTPUTS
};

/* In either contract the operands, end to end, are in the order of a call's lists. */
struct callback {
    sm86t_custom_call call;
    const sm86t_custom_op *functions;
    sm86t_attributes attributes; /* without the defaults of other ops, so they can be passed on */
    sm86t_tensor tensors[MOST_OPERANDS];
    const sm86t_tensor *lists[MOST_OPERANDS];
    char earlier_message[ERROR_MESSAGE_BYTES];
};

static void begin(struct callback *callback, const struct op_problem *problem,
                  const struct op_call *data)
{
    const struct op_contract *contract = problem->contract;
    const sm86t_tensor **lists = callback->lists;
    int read = contract_input_count(contract);
    for (int i = 0; i < read + contract_output_count(contract); i++) {
        const struct operand *operand =
            i < read ? &problem->inputs[i] : &problem->outputs[i - read];
        void *address = i < read ? (void *)data->inputs[i] : data->outputs[i - read];
        callback->tensors[i] = operand_tensor(operand, address);
        lists[i] = operand_present(operand) ? &callback->tensors[i] : NULL;
    }
    int inputs = contract_input_count(&contract->custom->forward);
    int outputs = contract_output_count(&contract->custom->forward);
    callback->functions = &contract->custom->callbacks;
    callback->attributes = (sm86t_attributes)SM86T_INIT(sm86t_attributes);
    attributes_copy(&callback->attributes, &problem->attributes, contract->attributes, 0);
    callback->call = (sm86t_custom_call){
        .size = sizeof callback->call,
        .is_backward = contract->is_backward,
        .context = callback->functions->context,
        .attributes = &callback->attributes,
        .inputs = lists,
        .outputs = lists + inputs,
        .output_gradients = contract->is_backward ? lists + inputs + outputs : NULL,
        .input_gradients = contract->is_backward ? lists + read : NULL,
        .workspace = data->workspace,
    };
    error_save(callback->earlier_message);
    error_restore("its callback failed, and set no message");
}

static sm86t_status end(const struct callback *callback, sm86t_status status)
{
    if (status == SM86T_OK)
        error_restore(callback->earlier_message);
    return status;
}

static sm86t_status ask_shapes(const struct op_problem *problem, sm86t_tensor *outputs)
{
    sm86t_tensor *list[OP_MAX_OUTPUTS];
    int count = contract_output_count(problem->contract);
    for (int i = 0; i < count; i++) {
        outputs[i] = (sm86t_tensor){sizeof(sm86t_tensor), SM86T_F32};
        list[i] = &outputs[i];
    }
    struct callback callback;
    begin(&callback, problem, &(struct op_call){0});
    callback.call.outputs = NULL;
    TRY(end(&callback, callback.functions->shape(&callback.call, list)));
    for (int i = 0; i < count; i++)
        TRY(shape_check(outputs[i].shape, outputs[i].rank, problem->contract->outputs[i].name));
    return SM86T_OK;
}

/* A gradient is like its input, and by default an output is like the first. */
sm86t_status custom_shape_rule(struct op_problem *problem, sm86t_tensor *outputs)
{
    const struct op_contract *contract = problem->contract;
    problem->extents.rows = 1;
    problem->extents.width = operand_elements(&problem->inputs[0]);
    if (!contract->is_backward && contract->custom->callbacks.shape)
        return ask_shapes(problem, outputs);
    for (int i = 0; i < contract_output_count(contract); i++) {
        const struct operand *model = &problem->inputs[contract->is_backward ? i : 0];
        shapes_take(&outputs[i], model);
        outputs[i].dtype = model->dtype;
    }
    return SM86T_OK;
}

sm86t_status custom_plan(sm86t_plan *plan)
{
    const struct op_problem *problem = &plan->request.problem;
    if (!problem->contract->custom->callbacks.workspace)
        return SM86T_OK;
    struct callback callback;
    uint64_t bytes = 0;
    begin(&callback, problem, &(struct op_call){0});
    callback.call.target = &plan->target;
    TRY(end(&callback, callback.functions->workspace(&callback.call, &bytes)));
    REQUIRE(bytes <= OPERAND_MAX_ELEMENTS,
            "it asks for a workspace of %" PRIu64 " bytes, which no device has", bytes);
    plan->workspace_bytes = round_up((int64_t)bytes, MEMORY_ALIGNMENT);
    return SM86T_OK;
}

static sm86t_status run_callback(void *context, sm86t_stream stream)
{
    struct callback *callback = context;
    const sm86t_custom_op *functions = callback->functions;
    callback->call.stream = stream;
    return (callback->call.is_backward ? functions->backward : functions->forward)(&callback->call);
}

sm86t_status custom_queue(const sm86t_plan *plan, const struct op_call *call, sm86t_stream stream)
{
    if (call->rows == 0)
        return SM86T_OK;
    struct callback callback;
    begin(&callback, &plan->request.problem, call);
    callback.call.target = device_target(plan->device);
    callback.call.device = plan->device;
    return end(&callback, device_visit(plan->device, run_callback, &callback, stream));
}

static sm86t_status run_with_workspace(const sm86t_plan *plan, struct op_call *call,
                                       sm86t_stream stream)
{
    void *workspace;
    TRY(device_refuse_capture(plan->device, stream, "allocating the op's workspace"));
    TRY(device_allocate(plan->device, &workspace, plan->workspace_bytes));
    call->workspace = workspace;
    sm86t_status status = plan_queue(plan, call, stream);
    sm86t_status waited = device_wait_idle(plan->device);
    device_release(plan->device, workspace);
    return status == SM86T_OK ? waited : status;
}

sm86t_status custom_run_once(sm86t_device *device, const struct op_request *request,
                             struct op_call *call, sm86t_stream stream)
{
    sm86t_plan *plan;
    TRY(plan_create_on(device, &plan, request));
    sm86t_status status = plan->workspace_bytes ? run_with_workspace(plan, call, stream)
                                                : plan_queue(plan, call, stream);
    sm86t_plan_free(plan);
    return status;
}
