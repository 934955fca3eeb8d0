/* The self-check's trials. Between them they use what a wrong encoding or schedule would break:
 * shuffles, barriers, shared memory, special functions, async copies and the tensor cores. */
#include "ops/self_check.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/device.h"
#include "runtime/open.h"

#include <sm86train/plan.h>

#include <math.h>

enum {
    MOST_INPUTS = 3,
    MOST_RANK = 4,
    MOST_ELEMENTS = 8192, /* in one operand */
    SLOT_BYTES = MOST_ELEMENTS * sizeof(float),
    OUTPUT = MOST_INPUTS,
    SLOTS = MOST_INPUTS + 1,
    NAN_BYTE = 0xff
};

static const struct trial {
    const char *contract;
    sm86t_dtype dtype;
    int64_t shapes[MOST_INPUTS][MOST_RANK + 1]; /* each ends at a zero */
    uint32_t causal;
} trials[] = {
    {"rms_norm", SM86T_F32, {{3, 2048}, {2048}}},
    {"linear", SM86T_F32, {{9, 40}, {24, 40}, {24}}},
    {"linear", SM86T_BF16, {{33, 136}, {24, 136}, {24}}},
    {"sdpa", SM86T_BF16, {{1, 19, 2, 32}, {1, 19, 1, 32}, {1, 19, 1, 32}}, SM86T_CAUSAL_END},
};

/* A trial's inputs and then its output, in the layout that they have on the device too. */
struct operands {
    union slot {
        float f32[MOST_ELEMENTS];
        uint16_t bf16[MOST_ELEMENTS];
    } slots[SLOTS];
};

static float element(const union slot *slot, sm86t_dtype dtype, int64_t at)
{
    return dtype == SM86T_F32 ? slot->f32[at] : bf16_to_f32(slot->bf16[at]);
}

/* Sixty-fourths between -1 and 1, with a period that no width divides. The output starts as NaN,
 * so that a kernel that writes nothing fails. */
static void fill(struct operands *operands, sm86t_dtype dtype)
{
    const int period = 127;
    for (int input = 0; input < MOST_INPUTS; input++) {
        for (int at = 0; at < MOST_ELEMENTS; at++) {
            float value = (float)((at * at + (input + 1) * at) % period - 63) / 64;
            if (dtype == SM86T_F32)
                operands->slots[input].f32[at] = value;
            else
                operands->slots[input].bf16[at] = bf16_from_f32(value);
        }
    }
    memset(&operands->slots[OUTPUT], NAN_BYTE, SLOT_BYTES);
}

static sm86t_status plan_trial(sm86t_plan **out, const struct trial *trial, sm86t_device *device,
                               sm86t_backend backend)
{
    sm86t_tensor tensors[SLOTS];
    const sm86t_tensor *list[SLOTS];
    uint32_t input_count = 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        sm86t_tensor *tensor = &tensors[slot];
        *tensor = (sm86t_tensor)SM86T_INIT(sm86t_tensor);
        list[slot] = tensor;
        for (; slot < MOST_INPUTS && trial->shapes[slot][tensor->rank]; tensor->rank++)
            tensor->shape[tensor->rank] = trial->shapes[slot][tensor->rank];
        tensor->dtype = tensor->rank ? trial->dtype : SM86T_DTYPE_DEFAULT;
        input_count += tensor->rank > 0;
    }
    sm86t_op op = {
        .size = sizeof op,
        .contract = trial->contract,
        .input_count = input_count,
        .output_count = 1,
        .inputs = list,
        .outputs = list + OUTPUT,
        .attributes = &(sm86t_attributes){sizeof(sm86t_attributes), .causal = trial->causal},
        .policy = &(sm86t_policy){sizeof(sm86t_policy), .forbidden_backends = ~backend},
    };
    TRY(sm86t_plan_create(out, &op, device_target(device), NULL));
    return sm86t_plan_prepare(*out, device);
}

/* The workspace follows the operands in `memory`. */
static sm86t_status run_plan(const sm86t_plan *plan, sm86t_device *device, struct operands *memory,
                             struct operands *host)
{
    const void *inputs[MOST_INPUTS];
    void *output = &memory->slots[OUTPUT];
    for (int input = 0; input < MOST_INPUTS; input++)
        inputs[input] = &memory->slots[input];
    TRY(sm86t_device_upload(device, memory, host, sizeof *host, NULL));
    TRY(sm86t_plan_run(plan, inputs, &output, SM86T_ALL_ROWS, memory + 1, NULL));
    return sm86t_device_download(device, &host->slots[OUTPUT], output, SLOT_BYTES, NULL);
}

static sm86t_status run_trial(const struct trial *trial, sm86t_device *device,
                              sm86t_backend backend, struct operands *host)
{
    sm86t_plan *plan = NULL;
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    void *memory = NULL;
    fill(host, trial->dtype);
    sm86t_status status = plan_trial(&plan, trial, device, backend);
    if (status == SM86T_OK)
        status = sm86t_plan_describe(plan, &info);
    if (status == SM86T_OK)
        status = device_allocate(device, &memory, sizeof *host + info.workspace_bytes);
    if (status == SM86T_OK)
        status = run_plan(plan, device, memory, host);
    device_release(device, memory);
    sm86t_plan_free(plan);
    return status;
}

/* What lies past the output must still be NaN on both sides. */
static sm86t_status compare(const struct trial *trial, const union slot *found,
                            const union slot *wanted)
{
    const float tolerance = trial->dtype == SM86T_F32 ? 1e-4F : 0x1p-6F;
    for (int at = 0; at < MOST_ELEMENTS; at++) {
        float ours = element(found, trial->dtype, at);
        float right = element(wanted, trial->dtype, at);
        if (isnan(right) ? !isnan(ours) : !(fabsf(ours - right) <= tolerance * (1 + fabsf(right))))
            return failure(SM86T_ERROR_DEVICE, "%s in %s gave %g at element %d, and the CPU %g",
                           trial->contract, sm86t_dtype_name(trial->dtype), ours, at, right);
    }
    return SM86T_OK;
}

static sm86t_status run_trials(sm86t_device *gpu, sm86t_backend backend, sm86t_device *cpu,
                               struct operands results[2])
{
    for (const struct trial *trial = trials; trial < trials + COUNT_OF(trials); trial++) {
        TRY(run_trial(trial, gpu, backend, &results[0]));
        TRY(run_trial(trial, cpu, SM86T_BACKEND_CPU, &results[1]));
        TRY(compare(trial, &results[0].slots[OUTPUT], &results[1].slots[OUTPUT]));
    }
    return SM86T_OK;
}

sm86t_status self_check(sm86t_device *gpu, sm86t_backend backend)
{
    sm86t_device *cpu;
    TRY(device_open(&cpu, "cpu", 1));
    struct operands *results = MEMORY_NEW(struct operands, 2);
    sm86t_status status =
        results ? run_trials(gpu, backend, cpu, results) : failure_out_of_memory();
    memory_free(results);
    sm86t_device_free(cpu);
    return status;
}
