/* The check of one run's pointers. */
#ifndef OPS_POINTERS_H
#define OPS_POINTERS_H

#include "ops/contract.h"

/* Checks that they are there, aligned as planned, and overlap only as the contract allows. The
 * call's workspace, which has that many bytes, may overlap no operand. */
sm86t_status op_check_call(const struct op_problem *problem, const struct op_call *call,
                           size_t workspace_bytes);

#endif
