/* The catalogue's entries as requests, at their own sizes or smaller ones. */
#ifndef OPS_CATALOGUE_H
#define OPS_CATALOGUE_H

#include "ops/check.h"

enum {
    CATALOGUE_LETTERS = 'Z' - 'A' + 2 /* the last is "." */
};

/* How many times to halve each letter's size. No size falls below 1. */
struct halvings {
    uint8_t of[CATALOGUE_LETTERS];
};

sm86t_status catalogue_request(struct op_request *out, uint32_t index,
                               const struct halvings *halvings);

/* The obligations' ops are the entries from this one on. */
uint32_t catalogue_first_obligation(void);

#endif
