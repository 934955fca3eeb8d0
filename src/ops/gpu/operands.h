/* A kernel's operands, listed once. The list gives its parameters, its arguments, the width of its
 * accesses and its variant name, so these cannot disagree. See docs/kernels.md. */
#ifndef OPS_GPU_OPERANDS_H
#define OPS_GPU_OPERANDS_H

#include "ops/gpu.h"
#include "ops/gpu/access.h"

enum {
    GPU_MAX_OPERANDS = OP_MAX_INPUTS + OP_MAX_OUTPUTS
};

enum gpu_layout {
    GPU_ROWS,    /* floats that are streamed: a pointer and a row stride */
    GPU_DENSE,   /* floats that are streamed: a pointer */
    GPU_REUSED,  /* floats, such as a weight, that are few enough to take two accesses a pack */
    GPU_SINGLES, /* floats, one at a time: a pointer and a row stride */
    GPU_DENSE_SINGLES, /* floats, one at a time: a pointer */
    GPU_INDICES,       /* i32 or i64, one at a time */
    GPU_FIXED          /* of a type that the contract fixes, one at a time */
};

enum gpu_source {
    GPU_INPUT,
    GPU_OUTPUT,
    GPU_WORKSPACE,
    GPU_INDEX_FLAG
};

struct gpu_operand {
    const char *name; /* NULL if this form of the kernel never has it */
    enum gpu_layout layout;
    enum gpu_source source;
    size_t place;      /* the number of the input or output, or an offset in the workspace */
    sm86t_dtype dtype; /* 0 if it was left out */
    int alignment;
    bool accumulate;
    int64_t row_stride;
};

/* Starts zeroed. */
struct gpu_operands {
    int count;
    struct gpu_operand at[GPU_MAX_OPERANDS];
};

/* An operand that has no name or layout yet. A buffer is dense rows in the workspace. */
struct gpu_operand gpu_input(const struct op_problem *problem, int input);
struct gpu_operand gpu_output(const struct op_problem *problem, int output);
struct gpu_operand gpu_buffer(size_t offset, sm86t_dtype dtype, int64_t width);

/* Each adds the next operand. Names are static strings. A NULL name only keeps the place of an
 * operand that another form of the kernel has. */
void gpu_list(struct gpu_operands *operands, struct gpu_operand operand, const char *name,
              enum gpu_layout layout);
void gpu_list_input(struct gpu_operands *operands, const struct op_problem *problem, int input,
                    const char *name, enum gpu_layout layout);
void gpu_list_output(struct gpu_operands *operands, const struct op_problem *problem, int output,
                     const char *name, enum gpu_layout layout);
/* Dense rows of `width` 32-bit words. */
void gpu_list_workspace(struct gpu_operands *operands, size_t offset, int64_t width,
                        const char *name, enum gpu_layout layout);
void gpu_list_index_flag(struct gpu_operands *operands);

bool gpu_any_present(const struct gpu_operands *operands);

/* The most elements that a thread may move at once: a power of two that divides `width`, and that
 * every operand's alignment allows. A width of 0 sets no limit. */
int gpu_pack(const struct gpu_operands *operands, int64_t width);

/* Declares the parameters, and fills a tensor for each operand. */
void gpu_declare(struct kb *b, const struct gpu_operands *operands, struct gpu_tensor *tensors);
void gpu_pass_operands(struct gpu_arguments *arguments, const struct gpu_operands *operands,
                       const struct op_call *call);

/* Adds a launch named sm86-KERNEL-TYPES[-SHAPE][-xPACK][-no-OPERAND...][-add-OPERAND...]-v1.
 * `width` is as for gpu_pack. `shape` may be NULL, and is then the width unless that is 0. */
void gpu_add_variant(struct gpu_planner *planner, const struct gpu_launch *launch,
                     const char *kernel, const struct gpu_operands *operands, int64_t width,
                     const char *shape);

#endif
