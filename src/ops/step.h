/* An op that does a step of another's work, on a range of its rows. The family of the whole op
 * lists the steps, and each runs the kernels of its own contract, on a GPU or on the CPU. */
#ifndef OPS_STEP_H
#define OPS_STEP_H

#include "ops/contract.h"
#include "ops/gpu/operands.h"

/* Where an operand of the step lies. A zeroed one is left out. */
struct step_operand {
    enum gpu_source source;
    size_t place;  /* the number of the whole op's input or output, or an offset in the workspace */
    int64_t start; /* in bytes */
    sm86t_tensor tensor;
    bool accumulate;
};

struct op_step {
    int64_t first_row; /* of the whole op */
    int64_t rows;
    bool has_all_rows; /* it has rows of its own, which do not follow those of a call */
    struct step_operand inputs[OP_MAX_INPUTS];
    struct step_operand outputs[OP_MAX_OUTPUTS];
    struct op_problem problem; /* set by step_visit */
};

/* An operand of the whole op, cut to the step's rows if its shape starts with ".". An op whose
 * rows are a batch has only steps that take them all. */
struct step_operand step_input(const struct op_step *step, const struct op_problem *whole,
                               int input);
struct step_operand step_output(const struct op_step *step, const struct op_problem *whole,
                                int output);

/* Dense. A size below 0 is no dimension. */
struct step_operand step_buffer(size_t offset, sm86t_dtype dtype, int64_t rows, int64_t width);

struct step_visitor {
    void (*visit)(void *context, const struct op_step *step);
    void *context;
};

/* An op's steps. It may be the first member of a struct that `walk` knows more of. */
struct step_list {
    const struct op_problem *whole;
    sm86t_status (*walk)(const struct step_list *list, struct step_visitor visitor);
    size_t own_bytes; /* of the workspace; the steps' kernels take turns in what follows */
};

/* For `walk`: makes the step an op, with those of the whole's attributes that it reads, and shows
 * it to the visitor. */
sm86t_status step_visit(struct op_step *step, const char *contract, const struct op_problem *whole,
                        struct step_visitor visitor);

/* For a contract's `refine`. */
sm86t_status steps_check(const struct step_list *list);

/* False if the step starts past the call's rows. One that starts at 0 always runs, since it may
 * have sums to clear. */
bool step_call(struct op_call *out, const struct op_step *step, const struct op_call *whole);

/* Adds their launches. Nothing may have been reserved yet. */
void gpu_add_steps(struct gpu_planner *planner, const struct step_list *list);

#endif
