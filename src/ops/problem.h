/* A checked op, as kernels see it. Whatever is here obeys the contract in <sm86train/ops.h>. */
#ifndef OPS_PROBLEM_H
#define OPS_PROBLEM_H

#include <sm86train/device.h>
#include <sm86train/kernel.h>
#include <sm86train/ops.h>

#include <stdbool.h>

enum {
    OP_MAX_INPUTS = 10,
    OP_MAX_OUTPUTS = 8,
    OP_VECTOR_BYTES = 16, /* the widest access, and so the most alignment that matters */
};

struct operand {
    sm86t_dtype dtype; /* 0 if it was left out */
    int rank;
    int64_t shape[SM86T_MAX_RANK];   /* each below 2^31, except in a dense operand */
    int64_t strides[SM86T_MAX_RANK]; /* in elements, always set; dense where the size is 1 */

    /* The operand as a matrix: all dimensions but the last, then the last. `row_stride` is in
     * elements, and holds for the layouts ROWS and DENSE. In ROWS, both sizes are below 2^31. */
    int64_t rows;
    int64_t width;
    int64_t row_stride;

    /* A power of two up to OP_VECTOR_BYTES that divides the address of every row, in bytes. It
     * says nothing about where a row ends. */
    int alignment;
    bool accumulate;
};

struct op_problem {
    const struct op_contract *contract;
    struct operand inputs[OP_MAX_INPUTS]; /* in the contract's order */
    struct operand outputs[OP_MAX_OUTPUTS];
    sm86t_attributes attributes; /* with defaults filled in, `ignore_label` included */
    sm86t_extents extents;       /* `rows` is the most that a call may have */

    sm86t_failure failure; /* set, where one applies, when the op is refused */
    int64_t offending_value;
};

/* One run of a problem. A pointer is NULL for an operand that was left out, and may be for one
 * that is empty. With no rows, outputs that sum over rows are still overwritten with zeros. */
struct op_call {
    const void *inputs[OP_MAX_INPUTS];
    void *outputs[OP_MAX_OUTPUTS];
    int64_t rows;         /* from 0 to the problem's; the rest are neither read nor written */
    char *workspace;      /* aligned to 256 bytes, and holding garbage */
    uint32_t *index_flag; /* set to 1 on meeting an index out of range */

    sm86t_vector_set vector_set; /* the widest that a CPU kernel may use */
};

static inline bool operand_present(const struct operand *operand)
{
    return operand->dtype != SM86T_DTYPE_DEFAULT;
}

static inline int64_t operand_elements(const struct operand *operand)
{
    return operand->rows * operand->width;
}

bool operand_is_dense(const struct operand *operand);

#endif
