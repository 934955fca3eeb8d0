/* Between public tensors and operands: types, strides and alignment. */
#ifndef OPS_OPERAND_H
#define OPS_OPERAND_H

#include "ops/contract.h"

/* More than any device holds, and small enough that sizes in bytes can be added freely. */
#define OPERAND_MAX_ELEMENTS ((int64_t)1 << 48)

struct shape_text {
    char text[SM86T_MAX_RANK * 24 + 4];
};

/* Such as "[12, 64]". */
struct shape_text shape_text(const int64_t *shape, int rank);

/* Fails unless the rank and every size can be those of a tensor. */
sm86t_status shape_check(const int64_t *shape, uint32_t rank, const char *name);

/* For a shape that has been checked. */
int64_t shape_elements(const int64_t *shape, int rank);
void shape_dense_strides(int64_t *strides, const int64_t *shape, int rank);

/* Checks what every tensor must obey. `tensor` has been through sized_read. */
sm86t_status operand_read(struct operand *out, const sm86t_tensor *tensor, const char *name);

bool operand_has_layout(const struct operand *operand, enum layout layout);
sm86t_status operand_check_type(const struct operand *operand, const struct operand_rule *rule);
sm86t_status operand_check_layout(const struct operand *operand, const struct operand_rule *rule);

/* Fails if two of its elements are at one address. */
sm86t_status operand_check_writable(const struct operand *operand, const char *name);

/* From its first byte to just past its last. */
int64_t operand_span_bytes(const struct operand *operand);

sm86t_tensor operand_tensor(const struct operand *operand, void *data);

#endif
