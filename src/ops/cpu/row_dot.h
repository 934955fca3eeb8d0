/* The dot product of two rows of one width. */
#ifndef OPS_CPU_ROW_DOT_H
#define OPS_CPU_ROW_DOT_H

#include "ops/cpu/row.h"

VEC_INLINE vec row_product_term(const void *context, int64_t at)
{
    const struct row *rows = context;
    return row_load(rows[0], at) * row_load(rows[1], at);
}

ROW_DEFINE_SUM(row_sum_of_products, row_product_term)

static inline float row_dot(struct row first, struct row second)
{
    return row_sum_of_products(first.width, (struct row[]){first, second});
}

#endif
