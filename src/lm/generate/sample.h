/* Choosing a token from its logits. */
#ifndef LM_SAMPLE_H
#define LM_SAMPLE_H

#include <sm86train/lm.h>

struct lm_candidate {
    float weight;
    int32_t id;
};

/* `scratch` has room for `count`. The draw follows from the options' seed and `position`. Fails if
 * a logit is not finite. */
sm86t_status lm_sample(int32_t *id, const float *logits, int64_t count,
                       struct lm_candidate *scratch, const sm86t_lm_generator_options *options,
                       int64_t position);

#endif
