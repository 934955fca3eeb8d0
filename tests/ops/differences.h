/* Ties gradients to central finite differences, along a random direction in each input. */
#ifndef OPS_DIFFERENCES_H
#define OPS_DIFFERENCES_H

#include "ops/devices.h"
#include "ops/trial.h"

/* The backward op's reference against the forward op's, in double precision. */
bool differences_match_reference(const struct op_case *declared, char *fault, size_t room);

/* The device's backward op against its own forward op, in f32. */
bool differences_match_device(const struct op_case *declared, struct test_device *device,
                              char *fault, size_t room);

#endif
