/* Short forms of the store and graph calls, which fail the test on any error; and a small model. */
#ifndef GRAPH_FIXTURES_H
#define GRAPH_FIXTURES_H

#include "ops/direct.h"

enum {
    MOST_READ = 8192 /* elements that these helpers copy at once */
};

sm86t_store *store_new(uint64_t seed);

/* The fields after `size`, by name. */
#define PARAMETER(...) (&(sm86t_parameter){sizeof(sm86t_parameter), __VA_ARGS__})
#define OPTIMIZER(...) (&(sm86t_optimizer){sizeof(sm86t_optimizer), __VA_ARGS__})
#define GRAPH_OPTIONS(...) (&(sm86t_graph_options){sizeof(sm86t_graph_options), __VA_ARGS__})
#define UNFUSED                                                                                    \
    GRAPH_OPTIONS(.policy = &(sm86t_policy){sizeof(sm86t_policy),                                  \
                                            .forbidden_providers = ~(sm86t_provider)0})

/* Returns how many values it read. */
int64_t store_read(sm86t_store *store, const char *name, sm86t_store_part part, float *values);
void store_write(sm86t_store *store, const char *name, sm86t_store_part part, struct values values);
sm86t_store_report store_report(sm86t_store *store);

/* Of the bits of every value and moment, and the step count. */
uint64_t store_digest(sm86t_store *store);

#define assert_part(store, name, part, wanted, tolerance)                                          \
    check_part(store, name, SM86T_PART_##part, wanted, tolerance, __FILE__, __LINE__)
void check_part(sm86t_store *store, const char *name, sm86t_store_part part, struct values wanted,
                double tolerance, const char *file, int line);

sm86t_graph *graph_new(sm86t_store *store);
sm86t_graph *lone_graph(void); /* over a store of its own, with no parameters */
sm86t_value input_of(sm86t_graph *graph, sm86t_dtype dtype, struct shape shape);
sm86t_value parameter_of(sm86t_graph *graph, const char *name);

/* Records an op with default attributes, and gives its first output. */
#define APPLY(graph, contract, ...)                                                                \
    apply(graph, contract, (sm86t_value[]){__VA_ARGS__},                                           \
          COUNT_OF_ARGUMENTS(sm86t_value, __VA_ARGS__))
sm86t_value apply(sm86t_graph *graph, const char *contract, const sm86t_value *inputs,
                  uint32_t count);

/* The view of an input or a kept value, for tensor_write and assert_holds. It lasts until the next
 * call. */
const sm86t_tensor *view_of(const sm86t_graph *graph, sm86t_value value);

/* Predicts a label from a token: a table, a norm, a frozen layer, and a head tied to the table. */
enum {
    MODEL_CLASSES = 11,
    MODEL_WIDTH = 8
};

struct model {
    sm86t_graph *graph;
    sm86t_value tokens, labels, loss;
};

/* Adds those that the store does not have yet. */
sm86t_status model_add_parameters(sm86t_store *store, sm86t_dtype dtype);
sm86t_status model_set_optimizer(sm86t_store *store);

/* On failure, the caller still frees the graph. */
sm86t_status model_record(struct model *model, sm86t_store *store, int64_t rows);

/* Recorded and compiled. */
struct model model_new(sm86t_store *store, int64_t rows, uint32_t flags);
void model_run(const struct model *model, struct values tokens, struct values labels,
               sm86t_phase phases);

/* Steps `first` to `end` - 1 of a fixed run, in which each token's label is the next class. */
void model_train(sm86t_store *store, int first, int end);

#endif
