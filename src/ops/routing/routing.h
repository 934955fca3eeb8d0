/* Sending tokens to experts, and bringing the results back.
 *
 * Each token has K assignments, numbered token * K + k. Sorting them by expert gives each a place,
 * and each place a source. With both tables at hand, every move and every gradient is a gather: an
 * output has one writer, and a sum one order. */
#ifndef OPS_ROUTING_ROUTING_H
#define OPS_ROUTING_ROUTING_H

#include "ops/cpu.h"
#include "ops/gpu.h"

/* hash_route and route. Extents: rows is the tokens, width is K, and heads is the experts. */
enum {
    HASH_ROUTE_IDS
};
enum {
    HASH_ROUTE_EXPERTS
};
enum {
    ROUTE_EXPERTS
};
enum {
    ROUTE_COUNTS,
    ROUTE_PLACES,
    ROUTE_SOURCES,
    ROUTE_IMBALANCE
};

enum {
    ROUTE_MOST_EXPERTS = 1 << 16 /* a GPU reads every assignment once for each */
};

/* The moves. Extents: rows is the tokens, width is C, and depth is K. The last two are at least 1.
 */
enum {
    ROUTE_NO_OPERAND = -1
};

/* Which operands of an op one move takes. */
struct route_move {
    int from;
    int indices;
    int factors; /* or ROUTE_NO_OPERAND, for ones */
    int to;      /* an output, or ROUTE_NO_OPERAND if the op has no such move or it is not wanted */
};

/* What an op that moves rows comes to. */
struct route_moves {
    struct route_move spread;  /* to[place] = factors[source] from[source / K] */
    struct route_move collect; /* to[token] = the sum over k of factors[token, k] from[its place] */
    struct route_move
        dots; /* to[token, k] = the dot product of from[its place] and factors[token] */
};

struct route_moves route_moves_of(const struct op_problem *problem);

gpu_plan_function hash_route_plan_gpu;
gpu_plan_function route_plan_gpu;
gpu_plan_function route_moves_plan_gpu;
CPU_DECLARE(hash_route_cpu);
CPU_DECLARE(route_cpu);
CPU_DECLARE(route_moves_cpu);

#endif
