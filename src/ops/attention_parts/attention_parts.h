/* Attention in parts: a product for each head on either side of a softmax. */
#ifndef OPS_ATTENTION_PARTS_ATTENTION_PARTS_H
#define OPS_ATTENTION_PARTS_ATTENTION_PARTS_H

#include "ops/attention/attention.h"

/* The products and their gradients each make one of three kinds of tensor from the other two:
 * squares [B, H, Tq, Tk], queries [B, Tq, H, D] and keys [B, Tk, G, D]. Extents are as for sdpa. */
enum head_form {
    HEAD_SQUARES, /* queries keys^T */
    HEAD_QUERIES, /* squares keys */
    HEAD_KEYS     /* squares^T queries, summed over the query heads of a group */
};

enum {
    HEAD_LEFT,
    HEAD_RIGHT,
    HEAD_RESULT,
    HEAD_OPERANDS,
    HEAD_PRODUCTS_MOST = 2 /* of one op */
};

/* result [rows, columns] = scale left [rows, depth] right [depth, columns], for each of `heads`. */
struct head_product {
    enum head_form form;
    float scale;
    int64_t heads;
    int64_t group; /* the query heads of each key head */
    int64_t rows;
    int64_t columns;
    int64_t depth;
    struct head_operand {
        int index;            /* among the inputs, or for the result the outputs */
        int64_t batch_stride; /* in elements */
        int64_t head_stride;
        int64_t token_stride;
    } operands[HEAD_OPERANDS];
};

/* Gives the products of the outputs that are wanted, and their number. */
int head_products(const struct op_problem *problem, struct head_product *products);

gpu_plan_function head_products_plan_gpu;
CPU_DECLARE(head_products_cpu);

#endif
