/* A graph from the inside: what is recorded, and the passes that compile it.
 *
 * A value is a view of a storage, and a node is an op over values. Index 0 of both means "none". */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include "graph/store.h"

#include <sm86train/graph.h>

enum storage_kind {
    STORAGE_COMPUTED, /* these are in the arena */
    STORAGE_GRADIENT, /* one that the caller asked for, so that no recorded op can read it */
    STORAGE_INPUT,
    STORAGE_CONSTANT,
    STORAGE_PARAMETER, /* and these in the store */
    STORAGE_PARAMETER_GRADIENT,
    STORAGE_STORE_SCALAR,
};

enum use_kind {
    READS,
    WRITES,
    USE_KINDS
};

/* A link in a storage's list of readers or of writers. 0 ends a list. */
struct use {
    uint32_t node;
    uint32_t next;
};

/* A dense run of elements. */
struct storage {
    enum storage_kind kind;
    sm86t_value whole; /* the value that it was made for, which covers it */
    size_t source;     /* a parameter's index, or a scalar's offset in the store */
    void *host_copy;   /* of a constant */
    bool kept;
    bool has_gradient_use; /* the caller gives its gradient, or wants it */
    int64_t arena_offset;
    bool has_last_use;       /* of a parameter's gradient: it is in a step's list, */
    uint32_t next_completed; /* which goes on with this storage */
    uint32_t first_use[USE_KINDS];
    uint32_t holders; /* while differentiating: the storages whose gradient it is */
};

struct value {
    uint32_t storage;
    sm86t_dtype dtype;
    int rank;
    int64_t offset; /* in elements, as the strides are */
    int64_t shape[SM86T_MAX_RANK];
    int64_t strides[SM86T_MAX_RANK];
};

struct node {
    const struct op_contract *contract;
    sm86t_attributes attributes;
    sm86t_value inputs[OP_MAX_INPUTS];
    sm86t_value outputs[OP_MAX_OUTPUTS];
    uint32_t accumulate;
    bool in_backward;
    bool is_superseded; /* the backward phase gives its outputs too, so a whole step skips it */

    const struct op_contract *considered_for; /* the latest fused op that it was a part for */
    sm86t_provider considered_by;
    uint32_t fusion; /* if it was made by joining others: its entry in the graph's list, plus 1 */
};

enum {
    FUSION_PARTS_BYTES = 512
};

/* A candidate for fusion, as sm86t_fusion describes it. */
struct fusion {
    sm86t_provider provider;
    const char *contract;
    char *reason;
    char parts[FUSION_PARTS_BYTES];
};

/* A value, and the value that holds its gradient. */
struct gradient_pair {
    sm86t_value value;
    sm86t_value gradient;
};

struct gradient_pairs {
    struct gradient_pair *pairs;
    size_t count, capacity;
};

/* A node, ready to run. */
struct step {
    struct node node;
    sm86t_plan *plan;
    int64_t workspace_offset;
    struct op_call call; /* once there is an arena */
    uint32_t completed;  /* the first of the parameters' gradients that no later step touches */
};

struct schedule {
    struct step *steps;
    size_t count;
    size_t forward_count; /* the backward phase follows */
    int64_t arena_bytes;
    int64_t unshared_bytes;
};

struct replay {
    struct device_replay *recording;
    uint64_t optimizer; /* which of the store's optimizers its update is from */
    int attempts;
};

struct sm86t_graph {
    sm86t_store *store;

    struct storage *storages;
    size_t storage_count, storage_capacity;
    struct value *values;
    size_t value_count, value_capacity;
    struct node *nodes;
    size_t node_count, node_capacity;
    sm86t_value *parameters; /* for each of the store's, as far as these go: its value, or none */
    size_t parameter_capacity;
    struct {
        size_t nodes;
        uint32_t draws; /* among the first so many nodes */
    } salted;
    struct use *uses; /* while it is compiled */
    size_t use_count, use_capacity;

    sm86t_value loss_sum;
    sm86t_value loss_count;
    struct gradient_pairs seeds;
    struct gradient_pairs wanted;

    bool compiled;
    uint32_t flags;
    sm86t_policy policy;
    struct fusion *fusions;
    size_t fusion_count, fusion_capacity;
    struct chain_op *chains; /* a list of the contracts that were made for its chains */
    size_t recorded_values;  /* once compiled: those that the caller has been given */
    struct schedule schedule;
    char *arena;
    struct device_stage *stage;                 /* for inputs */
    struct replay replays[SM86T_PHASE_ALL + 1]; /* for each set of phases */
    bool has_arena;
    bool has_saved; /* the forward phase has run since the last backward one */
};

/* How much has been recorded, so that a failed call can take back what it added. */
struct graph_mark {
    size_t storages, values, nodes;
};

struct graph_mark graph_mark(const sm86t_graph *graph);
void graph_rewind(sm86t_graph *graph, struct graph_mark mark);

/* Each of these may move the array that it adds to. */
sm86t_status graph_add_value(sm86t_graph *graph, sm86t_value *out, struct value value);
sm86t_status graph_add_node(sm86t_graph *graph, const struct node *node);

/* A new storage, and a dense value over it with the type and shape of `like`. */
sm86t_status graph_add_storage(sm86t_graph *graph, sm86t_value *out, enum storage_kind kind,
                               size_t source, struct value like);

/* Copies the value's bytes from `host`. */
sm86t_status graph_add_constant(sm86t_graph *graph, sm86t_value *out, struct value like,
                                const void *host);

/* Records a copy of a float value, and puts that in its place. */
sm86t_status graph_record_dense_copy(sm86t_graph *graph, sm86t_value *value);

/* Gives a node that draws, and has no salt, one that no earlier node was given. */
void graph_give_salt(sm86t_graph *graph, struct node *node);

/* Gives a dropout node the store's random state, unless it has one. */
sm86t_status graph_give_random(sm86t_graph *graph, struct node *node);

/* Fails unless the graph has handed this value out. */
sm86t_status graph_check_value(const sm86t_graph *graph, sm86t_value value);
sm86t_status graph_check_recording(const sm86t_graph *graph);
sm86t_status graph_check_compiled(const sm86t_graph *graph);
sm86t_status graph_check_ready(const sm86t_graph *graph);

static inline struct storage *graph_storage_of(const sm86t_graph *graph, sm86t_value value)
{
    return &graph->storages[graph->values[value].storage];
}

static inline sm86t_value graph_value_of_parameter(const sm86t_graph *graph, size_t index)
{
    return index < graph->parameter_capacity ? graph->parameters[index] : 0;
}

static inline bool storage_is_in_store(const struct storage *storage)
{
    return storage->kind >= STORAGE_PARAMETER;
}

/* Whether it can be read between runs, and so shares its memory with nothing. */
static inline bool storage_persists(const struct storage *storage)
{
    return storage->kept || storage->kind != STORAGE_COMPUTED;
}

static inline bool graph_has_backward(const sm86t_graph *graph)
{
    return graph->loss_sum || graph->seeds.count;
}

struct value value_like(sm86t_dtype dtype, const int64_t *shape, int rank);
bool values_have_one_shape(const struct value *a, const struct value *b);
bool values_are_same_view(const struct value *a, const struct value *b);
int64_t value_elements(const struct value *value);
int64_t value_bytes(const struct value *value);
bool value_is_dense(const struct value *value);
bool value_is_float(const struct value *value);

/* Its `data` is only an offset, which has the alignment that the real address will have. */
sm86t_tensor value_tensor(const struct value *value);

/* The input, or none if the node does not read its memory. */
sm86t_value node_read(const struct node *node, int input);

/* The output that lies in a storage, or -1. */
int node_output_in(const sm86t_graph *graph, const struct node *node, uint32_t storage);
bool node_touches(const sm86t_graph *graph, const struct node *node, uint32_t storage);
void node_drop_output(struct node *node, int output);

/* Whether one writes a storage that the other touches, so that their order matters. */
bool nodes_conflict(const sm86t_graph *graph, const struct node *a, const struct node *b);

/* A pass that asks who uses a storage lists the uses first, and again if it moves nodes. If it puts
 * a new node in an old one's place, it lists that node's. */
sm86t_status graph_list_uses(sm86t_graph *graph);
sm86t_status graph_list_uses_of(sm86t_graph *graph, size_t index);
void graph_forget_uses(sm86t_graph *graph);

/* Goes through the nodes that touch a storage, or write it, in any order and some of them twice. */
struct users {
    const sm86t_graph *graph;
    uint32_t storage;
    uint32_t next[USE_KINDS];
    size_t node;
};

struct users graph_users(const sm86t_graph *graph, uint32_t storage);
struct users graph_writers(const sm86t_graph *graph, uint32_t storage);
bool users_next(struct users *users);

/* Whether the node, run again at any later time, would write the same and change nothing else. */
bool graph_can_repeat(const sm86t_graph *graph, size_t node);

/* A pass removes a node by zeroing it, and closes the gaps afterwards. */
void graph_remove_empty_nodes(sm86t_graph *graph);

/* Gives every output a value, since a gradient may need one that the caller does not. */
sm86t_status graph_complete_outputs(sm86t_graph *graph, struct node *node);

/* Checks a node as an op. With `infer`, its outputs are ignored, and worked out instead. */
sm86t_status graph_check_node(const sm86t_graph *graph, const struct node *node, bool infer,
                              const sm86t_policy *policy, struct op_request *out);

/* `reason` is NULL for parts that were joined. */
sm86t_status graph_note_fusion(sm86t_graph *graph, sm86t_provider provider, const char *contract,
                               const char *parts, const char *reason);
void graph_name_part(char parts[FUSION_PARTS_BYTES], const struct node *part);
void graph_forget_fusions(sm86t_graph *graph);

/* The passes: compile.c has their order. */

/* In a graph that evaluates, makes each dropout pass its input on. */
void graph_switch_off_dropout(sm86t_graph *graph);

sm86t_status graph_fuse(sm86t_graph *graph, bool before_differentiating);

/* Appends the nodes of the backward phase. */
sm86t_status graph_differentiate(sm86t_graph *graph);

sm86t_status graph_prune(sm86t_graph *graph);

/* Joins neighbouring elementwise nodes, each group into one. */
sm86t_status graph_fuse_chains(sm86t_graph *graph);
void graph_free_chains(sm86t_graph *graph);

/* Where a backward op can give its forward op's outputs, spares a whole step the forward op. */
sm86t_status graph_supersede(sm86t_graph *graph);

/* Makes the backward phase work out again most of what the forward phase would save. */
sm86t_status graph_recompute(sm86t_graph *graph);

/* Notes each provider that an op could join, but for which it had no partners. */
sm86t_status graph_note_unfused(sm86t_graph *graph);

/* Gives every storage and workspace its place in the arena. */
sm86t_status graph_lay_out_arena(sm86t_graph *graph);

/* Fills the arena's inputs and constants, and gives the steps their addresses. */
sm86t_status graph_bind_arena(sm86t_graph *graph, char *arena);

/* Frees what the passes made. */
void graph_free_schedule(sm86t_graph *graph);

#endif
