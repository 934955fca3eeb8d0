/* Checking an op's attributes, and filling in their defaults. */
#ifndef OPS_ATTRIBUTES_H
#define OPS_ATTRIBUTES_H

#include <sm86train/ops.h>

#include <stdbool.h>

/* The groups of attributes that a contract may read. */
enum {
    ATTRIBUTE_EPSILON = 1 << 0,
    ATTRIBUTE_GELU = 1 << 1,
    ATTRIBUTE_ROPE = 1 << 2,
    ATTRIBUTE_SCALE = 1 << 3,
    ATTRIBUTE_LABELS = 1 << 4,
    ATTRIBUTE_ADAMW = 1 << 5,
    ATTRIBUTE_CAUSAL = 1 << 6,
    ATTRIBUTE_WINDOW = 1 << 7,
    ATTRIBUTE_ACTIVATION = 1 << 8,
    ATTRIBUTE_DECAY = 1 << 12,
    ATTRIBUTE_SGD = 1 << 13,
    ATTRIBUTE_AXES = 1 << 16,
    ATTRIBUTE_KEEP_AXES = 1 << 17,
    ATTRIBUTE_DTYPE = 1 << 18,
    ATTRIBUTE_DELTA = 1 << 19,
    ATTRIBUTE_DROPOUT = 1 << 20,
    ATTRIBUTE_SALT = 1 << 24,
    ATTRIBUTE_DISTRIBUTION = 1 << 25,
    ATTRIBUTE_CLASSES = 1 << 26,
    ATTRIBUTE_COUNT = 1 << 27,
    ATTRIBUTE_PERMUTATION = 1 << 28,
    ATTRIBUTE_VALUE = 1 << 29,
    ATTRIBUTE_CHUNKS = 1 << 30,
    ATTRIBUTE_ATTENTION = ATTRIBUTE_SCALE | ATTRIBUTE_CAUSAL | ATTRIBUTE_WINDOW,
};

/* `given` may be NULL. */
sm86t_status attributes_read(sm86t_attributes *out, const sm86t_attributes *given, uint32_t groups,
                             float default_epsilon);

/* Copies the fields of these groups. False if one that `to` has from `agreed` would change. */
bool attributes_copy(sm86t_attributes *to, const sm86t_attributes *from, uint32_t groups,
                     uint32_t agreed);

/* Makes `axes` a mask of the operand's own axes, counted from the first, or else `otherwise`. */
struct operand;
sm86t_status attributes_resolve_axes(sm86t_attributes *attributes, const struct operand *operand,
                                     uint32_t otherwise);

struct attribute {
    const char *name;
    uint32_t groups;
    bool is_whole;
    double value;
};

/* Each field in turn; false after the last. */
bool attribute_at(struct attribute *out, const sm86t_attributes *attributes, size_t index);

/* The same for an op that works along one axis, by default the last. */
sm86t_status attributes_resolve_axis(sm86t_attributes *attributes, const struct operand *operand);

/* Zero bits ask for the default; SM86T_ZERO is a real zero. */
float attribute_or_default(float value, float default_value);

#endif
