/* What follows from a kernel's list of operands. */
#include "ops/gpu/operands.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdio.h>

static struct gpu_operand describe(const struct operand *operand, enum gpu_source source,
                                   size_t place)
{
    return (struct gpu_operand){.source = source,
                                .place = place,
                                .dtype = operand->dtype,
                                .alignment = operand->alignment,
                                .accumulate = operand_present(operand) && operand->accumulate,
                                .row_stride = operand->row_stride};
}

struct gpu_operand gpu_input(const struct op_problem *problem, int input)
{
    return describe(&problem->inputs[input], GPU_INPUT, input);
}

struct gpu_operand gpu_output(const struct op_problem *problem, int output)
{
    return describe(&problem->outputs[output], GPU_OUTPUT, output);
}

struct gpu_operand gpu_buffer(size_t offset, sm86t_dtype dtype, int64_t width)
{
    /* A pack divides the width, so every row is as aligned as a pack needs. */
    struct operand buffer = {.dtype = dtype, .alignment = OP_VECTOR_BYTES, .row_stride = width};
    return describe(&buffer, GPU_WORKSPACE, offset);
}

void gpu_list(struct gpu_operands *operands, struct gpu_operand operand, const char *name,
              enum gpu_layout layout)
{
    operand.name = name;
    operand.layout = layout;
    operands->at[operands->count++] = name ? operand : (struct gpu_operand){0};
}

void gpu_list_input(struct gpu_operands *operands, const struct op_problem *problem, int input,
                    const char *name, enum gpu_layout layout)
{
    gpu_list(operands, gpu_input(problem, input), name, layout);
}

void gpu_list_output(struct gpu_operands *operands, const struct op_problem *problem, int output,
                     const char *name, enum gpu_layout layout)
{
    gpu_list(operands, gpu_output(problem, output), name, layout);
}

void gpu_list_workspace(struct gpu_operands *operands, size_t offset, int64_t width,
                        const char *name, enum gpu_layout layout)
{
    gpu_list(operands, gpu_buffer(offset, SM86T_F32, width), name, layout);
}

void gpu_list_index_flag(struct gpu_operands *operands)
{
    struct gpu_operand flag = {.source = GPU_INDEX_FLAG, .dtype = SM86T_I32};
    gpu_list(operands, flag, "index_flag", GPU_FIXED);
}

bool gpu_any_present(const struct gpu_operands *operands)
{
    for (int i = 0; i < operands->count; i++) {
        if (operands->at[i].dtype)
            return true;
    }
    return false;
}

static bool is_any_float(const struct gpu_operand *operand)
{
    return operand->dtype && operand->layout != GPU_INDICES && operand->layout != GPU_FIXED;
}

static bool moves_in_packs(const struct gpu_operand *operand)
{
    return is_any_float(operand) && operand->layout != GPU_SINGLES &&
           operand->layout != GPU_DENSE_SINGLES;
}

static bool has_row_stride(const struct gpu_operand *operand)
{
    return operand->layout == GPU_ROWS || operand->layout == GPU_SINGLES;
}

/* The pack if every operand were aligned. A streamed operand takes one access a pack, so that the
 * lanes of each instruction cover whole sectors. */
static int ideal_pack(const struct gpu_operands *operands, int64_t width)
{
    int pack = KB_VEC_MOST;
    for (int i = 0; i < operands->count; i++) {
        const struct gpu_operand *operand = &operands->at[i];
        if (moves_in_packs(operand) && operand->layout != GPU_REUSED)
            pack = min_i64(pack, OP_VECTOR_BYTES / sm86t_dtype_bytes(operand->dtype));
    }
    while (width % pack != 0)
        pack /= 2;
    return pack;
}

int gpu_pack(const struct gpu_operands *operands, int64_t width)
{
    int pack = ideal_pack(operands, width);
    for (int i = 0; i < operands->count; i++) {
        const struct gpu_operand *operand = &operands->at[i];
        if (moves_in_packs(operand) && operand->alignment < OP_VECTOR_BYTES)
            pack = min_i64(pack, operand->alignment / sm86t_dtype_bytes(operand->dtype));
    }
    return max_i64(pack, 1);
}

void gpu_declare(struct kb *b, const struct gpu_operands *operands, struct gpu_tensor *tensors)
{
    for (int i = 0; i < operands->count; i++) {
        const struct gpu_operand *operand = &operands->at[i];
        tensors[i] = (struct gpu_tensor){operand->dtype, operand->accumulate};
        if (!operand->dtype)
            continue;
        tensors[i].address = kb_param_ptr(b, operand->name);
        if (has_row_stride(operand)) {
            char name[SM86T_VARIANT_BYTES];
            snprintf(name, sizeof name, "%s_row_bytes", operand->name);
            tensors[i].row_bytes = kb_param_i64(b, name);
        }
    }
}

static const void *operand_pointer(const struct gpu_operand *operand, const struct op_call *call)
{
    if (operand->source == GPU_INPUT)
        return call->inputs[operand->place];
    if (operand->source == GPU_OUTPUT)
        return call->outputs[operand->place];
    if (operand->source == GPU_INDEX_FLAG)
        return call->index_flag;
    /* In integers, because the workspace is NULL while planning. */
    return (const void *)((uintptr_t)call->workspace + operand->place);
}

void gpu_pass_operands(struct gpu_arguments *arguments, const struct gpu_operands *operands,
                       const struct op_call *call)
{
    for (int i = 0; i < operands->count; i++) {
        const struct gpu_operand *operand = &operands->at[i];
        if (!operand->dtype)
            continue;
        gpu_pass_pointer(arguments, operand_pointer(operand, call));
        if (has_row_stride(operand))
            gpu_pass_i64(arguments, operand->row_stride * sm86t_dtype_bytes(operand->dtype));
    }
}

/* Longer than a variant may be, so that the plan refuses a long name rather than take a cut one. */
struct name {
    char text[2 * SM86T_VARIANT_BYTES];
    size_t length;
};

static void add_word(struct name *name, const char *word)
{
    size_t most = sizeof name->text - 1;
    if (name->length < most)
        name->text[name->length++] = '-';
    for (; *word && name->length < most; word++)
        name->text[name->length++] = *word == '_' ? '-' : *word;
}

static void add_number(struct name *name, const char *prefix, int64_t number)
{
    char word[SM86T_VARIANT_BYTES];
    snprintf(word, sizeof word, "%s%" PRId64, prefix, number);
    add_word(name, word);
}

/* One word if the floats share a type, else one for each; then the indices' types. */
static void add_types(struct name *name, const struct gpu_operands *operands)
{
    sm86t_dtype floats[GPU_MAX_OPERANDS];
    int count = 0;
    bool mixed = false;
    for (int i = 0; i < operands->count; i++) {
        if (!is_any_float(&operands->at[i]))
            continue;
        floats[count++] = operands->at[i].dtype;
        mixed |= operands->at[i].dtype != floats[0];
    }
    for (int i = 0; i < count && (mixed || i == 0); i++)
        add_word(name, sm86t_dtype_name(floats[i]));
    for (int i = 0; i < operands->count; i++) {
        if (operands->at[i].dtype && operands->at[i].layout == GPU_INDICES)
            add_word(name, sm86t_dtype_name(operands->at[i].dtype));
    }
}

static void add_departures(struct name *name, const struct gpu_operands *operands)
{
    for (int i = 0; i < operands->count; i++) {
        if (operands->at[i].name && !operands->at[i].dtype) {
            add_word(name, "no");
            add_word(name, operands->at[i].name);
        }
    }
    for (int i = 0; i < operands->count; i++) {
        if (operands->at[i].accumulate) {
            add_word(name, "add");
            add_word(name, operands->at[i].name);
        }
    }
}

void gpu_add_variant(struct gpu_planner *planner, const struct gpu_launch *launch,
                     const char *kernel, const struct gpu_operands *operands, int64_t width,
                     const char *shape)
{
    struct name name = {0};
    add_word(&name, kernel);
    add_types(&name, operands);
    if (shape)
        add_word(&name, shape);
    else if (width)
        add_number(&name, "", width);
    int pack = gpu_pack(operands, width);
    if (pack != ideal_pack(operands, width))
        add_number(&name, "x", pack);
    add_departures(&name, operands);
    gpu_add_launch(planner, launch, "sm86%s-v1", name.text);
}
