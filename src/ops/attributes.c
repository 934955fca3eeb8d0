#include "ops/attributes.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/sized.h"
#include "ops/operand.h"

#include <float.h>
#include <math.h>

enum field_kind {
    FIELD_F32,
    FIELD_U32,
    FIELD_ENUMERATOR,
    FIELD_I64
};

struct field {
    const char *name;
    size_t offset;
    enum field_kind kind;
    uint32_t group;
    double least, most;
    const char *range;
};

#define FIELD(name) #name, offsetof(sm86t_attributes, name)
#define BELOW_ONE (1 - FLT_EPSILON / 2)

static const struct field fields[] = {
    {FIELD(epsilon), FIELD_F32, ATTRIBUTE_EPSILON, 0, FLT_MAX, "finite and not negative"},
    {FIELD(gelu_form), FIELD_ENUMERATOR, ATTRIBUTE_GELU, 0, SM86T_GELU_TANH,
     "an SM86T_GELU_ value"},
    {FIELD(rope_pairing), FIELD_ENUMERATOR, ATTRIBUTE_ROPE, 0, SM86T_ROPE_ADJACENT,
     "an SM86T_ROPE_ value"},
    {FIELD(scale), FIELD_F32, ATTRIBUTE_SCALE, -FLT_MAX, FLT_MAX, "finite"},
    {FIELD(causal), FIELD_ENUMERATOR, ATTRIBUTE_CAUSAL, 0, SM86T_CAUSAL_START,
     "an SM86T_CAUSAL_ value"},
    {FIELD(window), FIELD_I64, ATTRIBUTE_WINDOW, 0, DBL_MAX, "not negative"},
    {FIELD(dropout), FIELD_F32, ATTRIBUTE_DROPOUT, 0, BELOW_ONE, "at least 0 and below 1"},
    {FIELD(has_ignore_label), FIELD_U32, ATTRIBUTE_LABELS, 0, 1, "0 or 1"},
    {FIELD(ignore_label), FIELD_I64, ATTRIBUTE_LABELS, -DBL_MAX, DBL_MAX, ""},
    {FIELD(chunk_rows), FIELD_I64, ATTRIBUTE_CHUNKS, 0, DBL_MAX, "not negative"},
    {FIELD(beta1), FIELD_F32, ATTRIBUTE_ADAMW, 0, BELOW_ONE, "at least 0 and below 1"},
    {FIELD(beta2), FIELD_F32, ATTRIBUTE_ADAMW, 0, BELOW_ONE, "at least 0 and below 1"},
    {FIELD(undecayed), FIELD_I64, ATTRIBUTE_DECAY, 0, DBL_MAX, "not negative"},
    {FIELD(weight_decay), FIELD_F32, ATTRIBUTE_DECAY, 0, FLT_MAX, "finite and not negative"},
    {FIELD(momentum), FIELD_F32, ATTRIBUTE_SGD, 0, BELOW_ONE, "at least 0 and below 1"},
    {FIELD(nesterov), FIELD_U32, ATTRIBUTE_SGD, 0, 1, "0 or 1"},
    {FIELD(activation), FIELD_ENUMERATOR, ATTRIBUTE_ACTIVATION, 0, SM86T_ACTIVATION_SILU,
     "an SM86T_ACTIVATION_ value"},
    {FIELD(axes), FIELD_U32, ATTRIBUTE_AXES, 0, UINT32_MAX, ""},
    {FIELD(keep_axes), FIELD_U32, ATTRIBUTE_KEEP_AXES, 0, 1, "0 or 1"},
    {FIELD(dtype), FIELD_U32, ATTRIBUTE_DTYPE, 0, SM86T_F16, "f32, bf16 or f16"},
    {FIELD(delta), FIELD_F32, ATTRIBUTE_DELTA, 0, FLT_MAX, "finite and not negative"},
    {FIELD(label_smoothing), FIELD_F32, ATTRIBUTE_LABELS, 0, 1, "from 0 to 1"},
    {FIELD(salt), FIELD_U32, ATTRIBUTE_SALT, 0, UINT32_MAX, ""},
    {FIELD(distribution), FIELD_ENUMERATOR, ATTRIBUTE_DISTRIBUTION, 0, SM86T_DRAW_LOG_UNIFORM,
     "an SM86T_DRAW_ value"},
    {FIELD(classes), FIELD_I64, ATTRIBUTE_CLASSES, 0, INT32_MAX, "from 1 to 2^31 - 1"},
    {FIELD(count), FIELD_I64, ATTRIBUTE_COUNT, 0, INT32_MAX, "from 1 to 2^31 - 1"},
    {FIELD(permutation), FIELD_I64, ATTRIBUTE_PERMUTATION, -DBL_MAX, DBL_MAX, ""},
    {FIELD(value), FIELD_F32, ATTRIBUTE_VALUE, -INFINITY, INFINITY, "a number"},
};

static double value_of(const sm86t_attributes *attributes, const struct field *field)
{
    const void *at = (const char *)attributes + field->offset;
    if (field->kind == FIELD_F32)
        return *(const float *)at;
    if (field->kind != FIELD_I64)
        return *(const uint32_t *)at;
    int64_t wide; /* copied, since it may be an array of bytes */
    memcpy(&wide, at, sizeof wide);
    return (double)wide;
}

bool attribute_at(struct attribute *out, const sm86t_attributes *attributes, size_t index)
{
    if (index >= COUNT_OF(fields))
        return false;
    const struct field *field = &fields[index];
    *out = (struct attribute){field->name, field->group, field->kind != FIELD_F32,
                              value_of(attributes, field)};
    return true;
}

bool attributes_copy(sm86t_attributes *to, const sm86t_attributes *from, uint32_t groups,
                     uint32_t agreed)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        char *target = (char *)to + fields[i].offset;
        const char *source = (const char *)from + fields[i].offset;
        size_t bytes = fields[i].kind == FIELD_I64 ? sizeof(int64_t) : sizeof(uint32_t);
        if ((fields[i].group & groups & agreed) && memcmp(target, source, bytes) != 0)
            return false;
        if (fields[i].group & groups)
            memcpy(target, source, bytes);
    }
    return true;
}

float attribute_or_default(float value, float default_value)
{
    if (f32_bits(value) == 0)
        return default_value;
    return value == 0 ? 0 : value;
}

sm86t_status attributes_read(sm86t_attributes *out, const sm86t_attributes *given, uint32_t groups,
                             float default_epsilon)
{
    TRY(sized_read(out, sizeof *out, given, "attributes"));
    if ((groups & ATTRIBUTE_WINDOW) && out->dropout != 0)
        return failure(SM86T_ERROR_UNSUPPORTED, "dropout within attention is not built");
    REQUIRE_KNOWN(!out->dtype || sm86t_dtype_name(out->dtype),
                  "the attribute dtype is %u, which is not a type", out->dtype);
    for (size_t i = 0; given && i < COUNT_OF(fields); i++) {
        const struct field *field = &fields[i];
        double value = value_of(out, field);
        REQUIRE(value == 0 || (groups & field->group),
                "the attribute %s is %g, but this op does not read it", field->name, value);
        if (!(value >= field->least && value <= field->most))
            return failure(
                field->kind == FIELD_ENUMERATOR ? SM86T_ERROR_UNSUPPORTED : SM86T_ERROR_INVALID,
                "the attribute %s is %g, and must be %s", field->name, value, field->range);
    }
    REQUIRE(out->has_ignore_label || out->ignore_label == 0,
            "the attribute ignore_label is set, but has_ignore_label is not");
    REQUIRE(out->classes || !(groups & ATTRIBUTE_CLASSES),
            "the attribute classes is not set, and has no default");

    if (!out->has_ignore_label)
        out->ignore_label = SM86T_IGNORE_LABEL;
    if (!out->count && (groups & ATTRIBUTE_COUNT))
        out->count = 1;
    out->epsilon = attribute_or_default(out->epsilon, default_epsilon);
    out->delta = attribute_or_default(out->delta, 1);
    out->beta1 = attribute_or_default(out->beta1, 0.9f);
    out->beta2 = attribute_or_default(out->beta2, 0.999f);
    return SM86T_OK;
}

sm86t_status attributes_resolve_axes(sm86t_attributes *attributes, const struct operand *operand,
                                     uint32_t otherwise)
{
    enum {
        BITS = 32
    };
    uint32_t axes = 0;
    for (int axis = -BITS / 2; axis < BITS / 2; axis++) {
        if (!(attributes->axes & SM86T_AXIS(axis)))
            continue;
        REQUIRE(axis >= -operand->rank && axis < operand->rank, "%s has no axis %d",
                shape_text(operand->shape, operand->rank).text, axis);
        axes |= SM86T_AXIS(axis < 0 ? axis + operand->rank : axis);
    }
    attributes->axes = axes ? axes : otherwise;
    return SM86T_OK;
}

sm86t_status attributes_resolve_axis(sm86t_attributes *attributes, const struct operand *operand)
{
    REQUIRE(operand->rank > 0, "a scalar has no axis to work along");
    TRY(attributes_resolve_axes(attributes, operand, SM86T_AXIS(operand->rank - 1)));
    int count = __builtin_popcount(attributes->axes);
    REQUIRE(count == 1, "the attribute axes names %d axes of %s, and must name one", count,
            shape_text(operand->shape, operand->rank).text);
    return SM86T_OK;
}
