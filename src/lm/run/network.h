/* A job's model on its device, with the graph that gives its loss on some rows. */
#ifndef LM_NETWORK_H
#define LM_NETWORK_H

#include "job.h"

enum lm_input_kind {
    LM_IDS,
    LM_LABELS,
    LM_POSITIONS,
    LM_DOCUMENTS,
    LM_INPUT_KINDS
};

struct lm_network {
    const struct lm_job *job;
    struct lm_parameters parameters;
    int64_t rows, context;
    bool accumulates;
    sm86t_store *store;
    sm86t_graph *graph;
    sm86t_value inputs[LM_INPUT_KINDS];
    sm86t_value sum, count;
    int32_t *host; /* the inputs, one after another */
};

struct lm_network_options {
    bool is_trained;
    bool is_only_planned; /* it then takes no memory, and cannot run */
    sm86t_backend forbidden_backends;
};

/* The weights are left to lm_parameters_load. Close it even after a failure. */
sm86t_status lm_network_open(struct lm_network *network, const struct lm_job *job,
                             const struct lm_settings *settings, struct lm_network_options options);
void lm_network_close(struct lm_network *network);

/* Leaves in the store the gradients, loss and count of `count` training rows, taken in as many
 * parts as they need. `notice`, unless NULL, is told of the gradients as the last part ends them.
 */
sm86t_status lm_network_backward(struct lm_network *network, int64_t first, int64_t count,
                                 sm86t_gradient_notice notice, void *context);

/* The loss on a split's first rows: all of them, or `most` if that is not 0. Every rank must
 * call it, and scores its share. */
sm86t_status lm_network_score(struct lm_network *network, sm86t_lm_split split, int64_t most,
                              sm86t_lm_score *score);

#endif
