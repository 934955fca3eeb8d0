/* Checking an op's attributes, and filling in their defaults. */
#ifndef OPS_ATTRIBUTES_H
#define OPS_ATTRIBUTES_H

#include <sm86train/ops.h>

/* The groups of attributes that a contract may read. */
enum {
    ATTRIBUTE_EPSILON = 1 << 0,
    ATTRIBUTE_GELU = 1 << 1,
    ATTRIBUTE_ROPE = 1 << 2,
    ATTRIBUTE_ATTENTION = 1 << 3,
    ATTRIBUTE_LABELS = 1 << 4,
    ATTRIBUTE_ADAMW = 1 << 5,
};

/* `given` may be NULL. */
sm86t_status attributes_read(sm86t_attributes *out, const sm86t_attributes *given, uint32_t groups,
                             float default_epsilon);

/* Zero bits ask for the default; SM86T_ZERO is a real zero. */
float attribute_or_default(float value, float default_value);

#endif
