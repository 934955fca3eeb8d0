/* From a caller's description of an op to a checked problem. */
#ifndef OPS_CHECK_H
#define OPS_CHECK_H

#include "ops/contract.h"

#include <sm86train/plan.h>

/* What `op` says besides the problem. */
struct op_request {
    struct op_problem problem;
    sm86t_policy policy;
    uint32_t input_count; /* as the caller counted them, so as many pointers as a run gives */
    uint32_t output_count;
};

/* Equal ops give requests that are equal as bytes. `data`, unless NULL, gets the operands'
 * pointers. On failure the problem has its contract, if that was found, and its failure. */
sm86t_status op_check(struct op_request *out, const sm86t_op *op, struct op_call *data);

/* The same for an op whose contract is at hand, and need not be in the table. `op` is whole. */
sm86t_status op_check_as(struct op_request *out, const struct op_contract *contract,
                         const sm86t_op *op, struct op_call *data);

#endif
