/* Lays a trial out in guarded device memory, runs it, and checks every byte. */
#include "ops/stage.h"

#include "ops/elements.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GUARD_BYTES = 256,
    NAN_BYTE = 0xff,   /* NaN in every float type, and -1 as an index */
    GUARD_BYTE = 0x3c, /* a small float, so that adding to it shows too */
    MOST_VARIANTS = 1 << 14,
};

#define FAULT(stage, ...) (snprintf((stage)->fault, sizeof(stage)->fault, __VA_ARGS__), false)

static bool succeeds(struct stage *stage, const char *step, sm86t_status status)
{
    stage->status = status;
    return status == SM86T_OK ||
           FAULT(stage, "%s gave %s: %s", step, sm86t_status_name(status), sm86t_last_error());
}

/* The operand whose memory this one uses: itself, or the input that it is in place on. */
static int owner_of(const struct trial *trial, int operand)
{
    uint32_t pair = trial->variation.in_place;
    return has(pair, operand) ? __builtin_ctz(pair) : operand;
}

/* The operand as it is planned, with one dimension for "...". */
static sm86t_tensor layout_of(const struct trial *trial, int operand)
{
    const struct variation *variation = &trial->variation;
    const struct array *array = &trial->arrays[operand];
    int owner = owner_of(trial, operand);
    sm86t_tensor tensor = {sizeof tensor, array->dtype, .rank = (uint32_t)array->rank};
    int order[ARRAY_RANK] = {0, 1, 2, 3};
    if (has(variation->permuted, owner) && array->rank == ARRAY_RANK) {
        int first = array->rule->traits & ANY_STRIDES ? 2 : 1;
        order[first] = first + 1;
        order[first + 1] = first;
    }
    int64_t stride = 1;
    for (int i = array->rank - 1; i >= 0; i--) {
        int axis = order[i];
        bool is_rows = array->letters[axis] == trial->family->letters[0];
        tensor.shape[axis] = array->shape[axis] + (is_rows ? variation->spare_rows : 0);
        tensor.strides[axis] = stride;
        stride *= tensor.shape[axis];
        if (has(variation->padded, owner) && (i == array->rank - 1 || array->rank == ARRAY_RANK))
            stride += variation->padding;
    }
    if (has(variation->repeated, owner))
        tensor.strides[0] = 0;
    if (has(variation->padded | variation->permuted | variation->repeated, owner))
        tensor.flags = SM86T_TENSOR_STRIDED;
    return tensor;
}

static void split_rows(sm86t_tensor *tensor)
{
    int64_t inner = tensor->shape[0] % 3 == 0 ? 3 : 2 - tensor->shape[0] % 2;
    memmove(tensor->shape + 1, tensor->shape, tensor->rank * sizeof(int64_t));
    memmove(tensor->strides + 1, tensor->strides, tensor->rank * sizeof(int64_t));
    tensor->rank++;
    tensor->shape[0] /= inner;
    tensor->shape[1] = inner;
    tensor->strides[0] *= inner;
}

void trial_describe(const struct trial *trial, struct description *description)
{
    sm86t_op *op = &description->op;
    *op = (sm86t_op){sizeof *op, .contract = trial->rule->contract};
    for (int i = 0; i < trial->count; i++) {
        const struct array *array = &trial->arrays[i];
        sm86t_tensor *tensor = &description->tensors[i];
        *tensor = layout_of(trial, i);
        if (trial->variation.split_rows && array->letters[0] == 'R')
            split_rows(tensor);
        if (!tensor->flags)
            memset(tensor->strides, 0, sizeof tensor->strides);
        description->operands[i] = array->present ? tensor : NULL;
        op->input_count += !(array->rule->traits & OUT);
    }
    description->attributes = trial->declared.attributes;
    op->attributes = &description->attributes;
    description->policy = (sm86t_policy){
        .size = sizeof description->policy,
        .forbidden_backends = cublaslt_is_allowed() ? 0 : SM86T_BACKEND_CUBLASLT,
        .allowed = trial->variation.allows_tf32 ? SM86T_ALLOW_TF32 : 0,
    };
    op->policy = &description->policy;
    op->accumulate = trial->variation.accumulated >> op->input_count;
    op->output_count = (uint32_t)trial->count - op->input_count;
    op->inputs = description->operands;
    op->outputs = description->operands + op->input_count;
}

/* Where element `index` of the dense array lies in memory, in elements. */
static int64_t offset_of(const struct array *array, const sm86t_tensor *layout, int64_t index)
{
    if (!layout->flags)
        return index;
    int64_t offset = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        offset += index % array->shape[axis] * layout->strides[axis];
        index /= array->shape[axis];
    }
    return offset;
}

static size_t span_of(const sm86t_tensor *layout)
{
    int64_t last = 0;
    for (uint32_t axis = 0; axis < layout->rank; axis++) {
        if (layout->shape[axis] == 0)
            return 0;
        last += (layout->shape[axis] - 1) * layout->strides[axis];
    }
    return (size_t)(last + 1) * (size_t)element_bytes(layout->dtype);
}

static bool open_block(struct stage *stage, struct block *block, size_t start, size_t bytes,
                       int filler)
{
    *block = (struct block){bytes, start, .before = malloc(bytes + 1), .after = malloc(bytes + 1)};
    memset(block->before, filler, bytes);
    return succeeds(stage, "allocating",
                    sm86t_device_allocate(stage->device->handle, (void **)&block->memory, bytes));
}

static bool place_operand(struct stage *stage, int operand)
{
    const struct trial *trial = stage->trial;
    const struct array *array = &trial->arrays[operand];
    sm86t_tensor layout = layout_of(trial, operand);
    bool is_written = array->rule->traits & OUT || has(trial->variation.in_place, operand);
    size_t guard = is_written ? GUARD_BYTES : 0;
    size_t start =
        guard + (has(trial->variation.misaligned, operand) ? element_bytes(array->dtype) : 0);
    struct block *block = &stage->blocks[operand];
    return open_block(stage, block, start, start + span_of(&layout) + guard,
                      is_written ? GUARD_BYTE : NAN_BYTE);
}

void stage_load(struct stage *stage, struct trial *trial)
{
    stage->trial = trial;
    for (int operand = 0; operand < trial->count; operand++) {
        const struct array *array = &trial->arrays[operand];
        const struct block *block = &stage->blocks[operand];
        sm86t_tensor layout = layout_of(trial, operand);
        for (int64_t i = 0; block->before && i < array->count; i++)
            element_put(block->before + block->start, array->dtype, offset_of(array, &layout, i),
                        array->before[i]);
    }
}

/* In one version of the library, a variant's name stands for one image. */
static bool names_one_image(const sm86t_image_result *image)
{
    static struct {
        uint64_t name;
        uint8_t sha256[SM86T_SHA256_BYTES];
    } seen[MOST_VARIANTS];
    uint64_t name = seed_of(0, image->manifest->variant->name);
    size_t slot = name % MOST_VARIANTS; /* on a collision, the newer name takes the slot */
    bool agrees =
        seen[slot].name != name || !memcmp(seen[slot].sha256, image->sha256, SM86T_SHA256_BYTES);
    seen[slot].name = name;
    memcpy(seen[slot].sha256, image->sha256, SM86T_SHA256_BYTES);
    return agrees;
}

static bool check_images(struct stage *stage, const sm86t_plan_info *info)
{
    for (uint32_t launch = 0; launch < info->launch_count; launch++) {
        sm86t_image_result image = SM86T_INIT(sm86t_image_result);
        sm86t_status status = sm86t_plan_image(stage->plan, launch, &image);
        if (image.failure == SM86T_FAILURE_ROWS_ZERO)
            continue;
        if (!succeeds(stage, "sm86t_plan_image", status))
            return false;
        if (!names_one_image(&image))
            return FAULT(stage, "%s was the name of another image in an earlier trial",
                         image.manifest->variant->name);
    }
    return true;
}

bool stage_open(struct stage *stage, struct trial *trial, struct test_device *device)
{
    *stage = (struct stage){.trial = trial, .device = device};
    trial_describe(trial, &stage->description);
    for (int i = 0; i < trial->count; i++) {
        int owner = owner_of(trial, i);
        if (trial->arrays[i].present && owner == i && !place_operand(stage, i))
            return false;
        const struct block *block = &stage->blocks[owner];
        stage->description.tensors[i].data = block->memory ? block->memory + block->start : NULL;
    }
    stage_load(stage, trial);
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    if (!succeeds(stage, "planning",
                  sm86t_plan_create(&stage->plan, &stage->description.op, device->target, NULL)) ||
        !succeeds(stage, "describing", sm86t_plan_describe(stage->plan, &info)) ||
        !succeeds(stage, "preparing", sm86t_plan_prepare(stage->plan, device->handle)))
        return false;
    struct block *workspace = &stage->blocks[MOST_OPERANDS];
    if (!open_block(stage, workspace, GUARD_BYTES, info.workspace_bytes + 2 * (size_t)GUARD_BYTES,
                    GUARD_BYTE))
        return false;
    memset(workspace->before + GUARD_BYTES, NAN_BYTE, info.workspace_bytes);
    /* Reading an image costs as much as emitting it, so only a sweep reads them all. */
    bool is_sampled = trial->declared.effort == THOROUGH && trial->dtype == SM86T_BF16;
    return !(is_sampled || sweep_factor()) || check_images(stage, &info);
}

static bool launch(struct stage *stage)
{
    const struct trial *trial = stage->trial;
    void *pointers[MOST_OPERANDS];
    for (int i = 0; i < trial->count; i++)
        pointers[i] = stage->description.tensors[i].data;
    bool is_partial = trial->variation.spare_rows || trial->variation.no_rows;
    int64_t rows = is_partial ? trial_size(trial, trial->family->letters[0]) : SM86T_ALL_ROWS;
    if (!succeeds(stage, "running",
                  sm86t_plan_run(stage->plan, (const void *const *)pointers,
                                 pointers + stage->description.op.input_count, rows,
                                 stage->blocks[MOST_OPERANDS].memory + GUARD_BYTES, NULL)))
        return false;
    sm86t_status status = sm86t_device_synchronize(stage->device->handle, NULL);
    if (trial->bad_index && status == SM86T_OK)
        return FAULT(stage, "an index out of range was not reported");
    if (trial->bad_index && status == SM86T_ERROR_INDEX)
        status = sm86t_device_synchronize(stage->device->handle, NULL);
    return succeeds(stage, "synchronising", status);
}

static bool transfer(struct stage *stage, bool to_device)
{
    sm86t_device *device = stage->device->handle;
    sm86t_status status = SM86T_OK;
    for (int i = 0; i <= MOST_OPERANDS && status == SM86T_OK; i++) {
        struct block *block = &stage->blocks[i];
        if (block->bytes && to_device)
            status = sm86t_device_upload(device, block->memory, block->before, block->bytes, NULL);
        else if (block->bytes)
            status = sm86t_device_download(device, block->after, block->memory, block->bytes, NULL);
    }
    return succeeds(stage, "copying", status);
}

bool stage_run(struct stage *stage)
{
    return transfer(stage, true) && launch(stage) && transfer(stage, false);
}

static void name_element(char *text, size_t room, const struct array *array, int64_t index)
{
    size_t used = (size_t)snprintf(text, room, "%s", array->rule->name);
    int64_t step = array->count;
    for (int axis = 0; axis < array->rank; axis++) {
        step /= array->shape[axis];
        used += (size_t)snprintf(text + used, room - used, "[%" PRId64 "]",
                                 index / step % array->shape[axis]);
    }
}

/* Also puts back the bytes that the output's elements had, so that any other change stands out. */
static bool check_output(struct stage *stage, int operand)
{
    struct array *array = &stage->trial->arrays[operand];
    const struct block *block = &stage->blocks[owner_of(stage->trial, operand)];
    sm86t_tensor layout = layout_of(stage->trial, operand);
    size_t bytes = (size_t)element_bytes(array->dtype);
    int64_t wrong = 0;
    int64_t first = 0;
    for (int64_t i = 0; i < array->count; i++) {
        size_t at = block->start + (size_t)offset_of(array, &layout, i) * bytes;
        uint64_t bits = 0;
        memcpy(&bits, block->after + at, bytes);
        stage->digest = random_bits(&stage->digest) ^ bits;
        array->got[i] = element_get(block->after + at, array->dtype, 0);
        memcpy(block->after + at, block->before + at, bytes);
        bool is_blurred = stage->trial->blurs_infinity && !isfinite(array->values[i].value) &&
                          !isfinite(array->got[i]);
        if (!is_blurred && !real_admits(array->values[i], array->dtype, array->got[i]) && !wrong++)
            first = i;
    }
    if (!wrong)
        return true;
    char element[128];
    name_element(element, sizeof element, array, first);
    return FAULT(stage,
                 "%s is %.9g, wanted %.9g within %.3g, as %s; %" PRId64 " of %" PRId64 " are wrong",
                 element, array->got[first], array->values[first].value, array->values[first].slack,
                 sm86t_dtype_name(array->dtype), wrong, array->count);
}

static bool check_untouched(struct stage *stage, const struct block *block, const char *name)
{
    if (!block->bytes || memcmp(block->before, block->after, block->bytes) == 0)
        return true;
    size_t at = 0;
    while (block->before[at] == block->after[at])
        at++;
    return FAULT(stage, "a stray write changed byte %td from the start of %s",
                 (ptrdiff_t)at - (ptrdiff_t)block->start, name);
}

bool stage_check(struct stage *stage)
{
    const struct trial *trial = stage->trial;
    stage->digest = 0;
    for (int i = (int)stage->description.op.input_count; i < trial->count; i++) {
        if (trial->arrays[i].present && !check_output(stage, i))
            return false;
    }
    for (int i = 0; i < trial->count; i++) {
        if (!check_untouched(stage, &stage->blocks[i], trial->arrays[i].rule->name))
            return false;
    }
    /* What the op left in its workspace becomes the garbage that a second run starts with. */
    const struct block *workspace = &stage->blocks[MOST_OPERANDS];
    memcpy(workspace->before + GUARD_BYTES, workspace->after + GUARD_BYTES,
           workspace->bytes - 2 * (size_t)GUARD_BYTES);
    return check_untouched(stage, workspace, "the workspace");
}

void stage_close(struct stage *stage)
{
    for (int i = 0; i <= MOST_OPERANDS; i++) {
        sm86t_device_release(stage->device->handle, stage->blocks[i].memory);
        free(stage->blocks[i].before);
        free(stage->blocks[i].after);
    }
    sm86t_plan_free(stage->plan);
    if (stage->status == SM86T_ERROR_DEVICE && !stage->device->is_cpu)
        test_device_reopen(stage->device);
}

bool stage_perform(struct stage *stage, struct trial *trial, struct test_device *device)
{
    bool good = stage_open(stage, trial, device) && stage_run(stage) && stage_check(stage);
    if (good && trial->variation.run_twice) {
        uint64_t first = stage->digest;
        test_device_shuffle(device, true);
        good = stage_run(stage) && stage_check(stage) &&
               (stage->digest == first || FAULT(stage, "a second run gave other bits"));
        test_device_shuffle(device, false);
    }
    stage_close(stage);
    return good;
}
