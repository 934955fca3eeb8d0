/* The update: clipping and the optimizer, each one op over the whole store or its shard. */
#include "base/numbers.h"
#include "base/sized.h"
#include "graph/store.h"
#include "runtime/device.h"

#include <math.h>

static const char *const optimizer_contracts[] = {
    [SM86T_OPTIMIZER_ADAMW] = "adamw", [SM86T_OPTIMIZER_SGD] = "sgd"};

static sm86t_tensor flat(void *data, sm86t_dtype dtype, int64_t elements)
{
    return (sm86t_tensor){sizeof(sm86t_tensor), dtype, data, .rank = 1, .shape = {elements}};
}

static sm86t_tensor shard_of(const sm86t_store *store, sm86t_store_part part)
{
    int64_t first = store_has_whole(store, part) ? store->shard_first : 0;
    return flat(store->parts[part] + first, SM86T_F32, store->shard_elements);
}

static sm86t_tensor scalar(void *data, sm86t_dtype dtype)
{
    return (sm86t_tensor){sizeof(sm86t_tensor), dtype, data};
}

static sm86t_status plan_step(const sm86t_store *store, const sm86t_op *op, struct store_step *step)
{
    struct op_request request;
    TRY(op_check(&request, op, &step->call));
    step->call.rows = op->inputs[0]->shape[0];
    return plan_create_on(store->device, &step->plan, &request);
}

sm86t_status store_plan_clear(sm86t_store *store)
{
    sm86t_tensor gradient = flat(store->parts[SM86T_PART_GRADIENT], SM86T_F32, store->elements);
    const sm86t_tensor *operands[] = {&gradient};
    sm86t_op op = {
        .size = sizeof op,
        .contract = "clear",
        .input_count = COUNT_OF(operands),
        .output_count = COUNT_OF(operands),
        .inputs = operands,
        .outputs = operands,
    };
    return plan_step(store, &op, &store->clear);
}

/* The gradients are not rewritten: the optimizer applies the scale as it reads them. */
static sm86t_status plan_norm(const sm86t_store *store, sm86t_tensor gradient, bool is_counted,
                              float *result, struct store_step *step)
{
    sm86t_tensor max_norm = scalar(STORE_SCALAR(store, max_norm), SM86T_F32);
    sm86t_tensor count = scalar(STORE_SCALAR(store, count), SM86T_I64);
    sm86t_tensor norm = scalar(result, SM86T_F32);
    sm86t_tensor scale = scalar(STORE_SCALAR(store, scale), SM86T_F32);
    const sm86t_tensor *inputs[] = {&gradient, &max_norm, is_counted ? &count : NULL};
    const sm86t_tensor *outputs[] = {NULL, &norm, &scale};
    sm86t_op op = {
        .size = sizeof op,
        .contract = "clip_gradients",
        .input_count = COUNT_OF(inputs),
        .output_count = COUNT_OF(outputs),
        .inputs = inputs,
        .outputs = outputs,
    };
    return plan_step(store, &op, step);
}

/* The norm of the shards' norms is that of all the gradients. */
static sm86t_status plan_clip(const sm86t_store *store, struct store_update *update)
{
    sm86t_tensor clipped = shard_of(store, SM86T_PART_GRADIENT);
    if (store_is_sharded(store)) {
        TRY(plan_norm(store, clipped, false, &store->shard_norms[store->shard],
                      &update->steps[STORE_MEASURE]));
        clipped = flat(store->shard_norms, SM86T_F32, store->shard_count);
    }
    return plan_norm(store, clipped, true, STORE_SCALAR(store, norm), &update->steps[STORE_CLIP]);
}

static sm86t_status plan_optimizer(const sm86t_store *store, sm86t_optimizer_kind kind,
                                   const sm86t_attributes *attributes, struct store_step *step)
{
    sm86t_tensor gradient = shard_of(store, SM86T_PART_GRADIENT);
    sm86t_tensor rate = scalar(STORE_SCALAR(store, rate), SM86T_F32);
    sm86t_tensor scale = scalar(STORE_SCALAR(store, scale), SM86T_F32);
    sm86t_tensor master = shard_of(store, SM86T_PART_VALUE);
    sm86t_tensor first = shard_of(store, SM86T_PART_FIRST_MOMENT);
    sm86t_tensor second = shard_of(store, SM86T_PART_SECOND_MOMENT);
    sm86t_tensor steps = scalar(STORE_SCALAR(store, steps), SM86T_I64);
    sm86t_tensor weight = flat(store->narrow_copy ? store->narrow_copy + store->shard_first : NULL,
                               store->narrow_dtype, store->shard_elements);
    const sm86t_tensor *inputs[] = {&gradient, &rate, &scale};
    const sm86t_tensor *outputs[OP_MAX_OUTPUTS] = {&master, &first};
    uint32_t output_count = 2;
    if (kind == SM86T_OPTIMIZER_ADAMW)
        outputs[output_count++] = &second;
    outputs[output_count++] = &steps;
    outputs[output_count++] = weight.data ? &weight : NULL;
    int64_t later = store->elements - store->shard_first - store->shard_elements;
    sm86t_attributes own = *attributes;
    own.undecayed = min_i64(max_i64(store->undecayed - later, 0), store->shard_elements);
    sm86t_op op = {
        .size = sizeof op,
        .contract = optimizer_contracts[kind],
        .input_count = COUNT_OF(inputs),
        .output_count = output_count,
        .inputs = inputs,
        .outputs = outputs,
        .attributes = &own,
    };
    return plan_step(store, &op, step);
}

static sm86t_status plan_update(const sm86t_store *store, const sm86t_optimizer *optimizer,
                                const sm86t_attributes *attributes, struct store_update *update)
{
    TRY(plan_clip(store, update));
    TRY(plan_optimizer(store, optimizer->kind, attributes, &update->steps[STORE_OPTIMIZER]));
    int64_t bytes = 0;
    for (int i = store_is_sharded(store) ? STORE_MEASURE : STORE_CLIP; i < STORE_STEPS; i++)
        bytes = max_i64(bytes, (int64_t)update->steps[i].plan->workspace_bytes);
    TRY(store_allocate(store, &update->workspace, bytes));
    for (int i = 0; i < STORE_STEPS; i++)
        update->steps[i].call.workspace = update->workspace;

    /* Updates that are queued keep the old limit, and later ones on any stream get the new. */
    TRY(device_wait_idle(store->device));
    TRY(sm86t_device_upload(store->device, STORE_SCALAR(store, max_norm), &optimizer->max_norm,
                            sizeof optimizer->max_norm, NULL));
    return device_wait_idle(store->device);
}

void store_free_update(const sm86t_store *store, struct store_update *update)
{
    for (int i = 0; i < STORE_STEPS; i++)
        sm86t_plan_free(update->steps[i].plan);
    store_release(store, update->workspace);
    *update = (struct store_update){0};
}

sm86t_status sm86t_store_set_optimizer(sm86t_store *store, const sm86t_optimizer *optimizer)
{
    REQUIRE(store, "store is NULL");
    sm86t_optimizer ours;
    TRY(SIZED_READ(ours, optimizer));
    REQUIRE(ours.max_norm >= 0, "the optimizer's max_norm is %g, and must not be negative",
            ours.max_norm);
    REQUIRE_KNOWN(ours.kind < COUNT_OF(optimizer_contracts),
                  "the optimizer's kind is %u, which is no SM86T_OPTIMIZER_ value", ours.kind);
    sm86t_attributes attributes = {
        .size = sizeof attributes,
        .epsilon = ours.epsilon,
        .beta1 = ours.beta1,
        .beta2 = ours.beta2,
        .weight_decay = ours.weight_decay,
        .momentum = ours.momentum,
        .nesterov = ours.nesterov,
    };
    sm86t_attributes checked; /* before the store is laid out, which cannot be undone */
    const struct op_contract *contract = contract_named(optimizer_contracts[ours.kind]);
    sm86t_status status = attributes_read(&checked, &attributes, contract->attributes, 0);
    if (status != SM86T_OK)
        return failure_within(status, "the optimizer, %s", contract->name);
    TRY(store_lay_out(store));

    struct store_update update = {0};
    status = plan_update(store, &ours, &attributes, &update);
    store_free_update(store, status == SM86T_OK ? &store->update : &update);
    if (status == SM86T_OK) {
        store->update = update;
        store->max_norm = ours.max_norm;
        store->optimizers_set++;
    }
    return status;
}

sm86t_status sm86t_store_set_rate(sm86t_store *store, float rate, sm86t_stream stream)
{
    REQUIRE(store, "store is NULL");
    REQUIRE(isfinite(rate) && rate >= 0, "the rate is %g, and must be finite and not negative",
            rate);
    TRY(store_lay_out(store));
    TRY(sm86t_device_upload(store->device, STORE_SCALAR(store, rate), &rate, sizeof rate, stream));
    store->has_rate = true;
    return SM86T_OK;
}

sm86t_status store_check_update(const sm86t_store *store)
{
    REQUIRE(store, "store is NULL");
    REQUIRE(store->update.steps[STORE_OPTIMIZER].plan,
            "the store has no optimizer: call sm86t_store_set_optimizer before the first update");
    REQUIRE(store->has_rate,
            "the store has no learning rate: call sm86t_store_set_rate before the first update");
    return SM86T_OK;
}

sm86t_status sm86t_store_measure_shard(sm86t_store *store, sm86t_stream stream)
{
    TRY(store_check_update(store));
    REQUIRE(store_is_sharded(store), "the store is not sharded, so its update finds the norm");
    struct store_step *step = &store->update.steps[STORE_MEASURE];
    return plan_queue(step->plan, &step->call, stream);
}

sm86t_status sm86t_store_update(sm86t_store *store, sm86t_stream stream)
{
    TRY(store_check_update(store));
    for (int i = STORE_CLIP; i < STORE_STEPS; i++)
        TRY(plan_queue(store->update.steps[i].plan, &store->update.steps[i].call, stream));
    return SM86T_OK;
}

sm86t_status store_clear_loss(sm86t_store *store, sm86t_stream stream)
{
    size_t bytes = offsetof(struct store_scalars, rate) - offsetof(struct store_scalars, count);
    return device_clear(store->device, STORE_SCALAR(store, count), bytes, stream);
}

sm86t_status sm86t_store_clear_gradients(sm86t_store *store, sm86t_stream stream)
{
    REQUIRE(store, "store is NULL");
    TRY(store_lay_out(store));
    TRY(store_clear_loss(store, stream));
    return plan_queue(store->clear.plan, &store->clear.call, stream);
}

sm86t_status sm86t_store_observe(sm86t_store *store, sm86t_store_report *report,
                                 sm86t_stream stream)
{
    REQUIRE(store, "store is NULL");
    TRY(sized_check(report, "report"));
    TRY(store_lay_out(store));
    TRY(sm86t_device_synchronize(store->device, stream));
    struct store_scalars scalars;
    TRY(sm86t_device_download(store->device, &scalars, store->block, sizeof scalars, stream));
    sm86t_store_report ours = {
        .skipped = !isfinite(scalars.scale),
        .steps = scalars.steps,
        .count = scalars.count,
        .loss = scalars.count > 0 ? (float)(scalars.loss_sum / (double)scalars.count) : 0,
        .gradient_norm = scalars.norm,
    };
    return SIZED_WRITE(report, ours);
}
