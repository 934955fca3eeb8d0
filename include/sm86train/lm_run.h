/* The trainer of libsm86train-lm: whole runs from a run file, and generating text. lm.h includes
 * it. It follows the rules in status.h, and docs/fine-tuning.md lists a run's keys. */
#ifndef SM86TRAIN_LM_RUN_H
#define SM86TRAIN_LM_RUN_H

#include <sm86train/device.h>
#include <sm86train/lm_text.h>
#include <sm86train/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Runs. */

enum {
    SM86T_LM_PROGRESS_STEPPED = 1,  /* a step was just taken: see the fields from `tokens` on */
    SM86T_LM_PROGRESS_VALIDATED = 2 /* `validation_loss` is that of this step's weights */
};

typedef struct sm86t_lm_progress {
    uint32_t size;
    uint32_t flags; /* SM86T_LM_PROGRESS_* */
    int64_t step;   /* how many are done */
    int64_t steps;  /* of the whole run */
    double epoch;
    double validation_loss;
    int64_t tokens; /* that the step counted */
    double loss;    /* their mean, before the update */
    double rate;
    double gradient_norm; /* before clipping. If it is not finite, the update was skipped. */
    double seconds;
    int64_t positions; /* of the step's rows, counted or not */
    uint32_t rank;     /* of this process, among */
    uint32_t ranks;    /* those that train together */
} sm86t_lm_progress;

enum {
    /* If mpirun started several processes, they train as one, and each must make the same call. It
     * opens Open MPI, starts it unless the caller has, and undoes its default binding to one core.
     * Only rank 0 has notes, and all stop if one asks to. docs/distributed.md has the rest. */
    SM86T_LM_RUN_JOIN_RANKS = 1
};

/* Both callbacks may be NULL. They are called on the caller's thread. */
typedef struct sm86t_lm_run {
    uint32_t size;
    uint32_t setting_count;
    const char *file;            /* the run file; may be NULL */
    const char *const *settings; /* each "KEY=VALUE"; they win over the file */
    void *context;
    /* One line for people: what the run found and chose, and anything that it could not keep. */
    void (*note)(void *context, const char *line);
    /* Once when training is about to begin, and then after each step and each validation. Anything
     * but 0 makes the run save a checkpoint and return. */
    uint32_t (*progress)(void *context, const sm86t_lm_progress *progress);
    uint64_t flags; /* SM86T_LM_RUN_JOIN_RANKS; evaluating ignores it */
} sm86t_lm_run;

/* Trains, going on from the checkpoint in the run's `out` if there is one, and at the last step
 * writes the model there. `last`, unless NULL, tells whether the run ended or was stopped.
 *
 * Fails with SM86T_ERROR_INVALID for a bad key or one that the checkpoint contradicts, and with
 * SM86T_ERROR_OUT_OF_MEMORY, after notes on what would fit, if the device is too small. Unlike
 * other calls it may fail part-way: the latest checkpoint is then whole, and the run can go on.
 *
 * A failure that all ranks learn of sets `last` too, so that rank 0 alone need report it. After any
 * other the process should exit, which makes mpirun end the rest. */
SM86T_API sm86t_status sm86t_lm_train(const sm86t_lm_run *run, sm86t_lm_progress *last);

typedef struct sm86t_lm_needs {
    uint32_t size;
    uint32_t reserved;
    uint64_t bytes;      /* of the device's memory */
    uint64_t free_bytes; /* what the device has, or the run's `memory` */
} sm86t_lm_needs;

/* Checks the run, its model and its data, and notes the memory that training needs and what would
 * make it fit. It allocates none of that, and writes nothing in `out`. A run that does not fit is
 * no failure here. */
SM86T_API sm86t_status sm86t_lm_dry_run(const sm86t_lm_run *run, sm86t_lm_needs *needs);

typedef struct sm86t_lm_score {
    uint32_t size;
    uint32_t reserved;
    int64_t tokens; /* that were counted */
    double loss;    /* their mean, in nats */
} sm86t_lm_score;

/* The loss of the run's `model` on all its `data`. If the run has an `out`, it is the loss on the
 * data that training holds out, of the model that was written there or else of the first one. */
SM86T_API sm86t_status sm86t_lm_evaluate(const sm86t_lm_run *run, sm86t_lm_score *score);

/* Generating. A generator holds a model, a sequence of tokens, and their keys and values. Use one
 * from one thread at a time. Its calls wait for the device. */

typedef struct sm86t_lm_generator sm86t_lm_generator;

typedef struct sm86t_lm_generator_options {
    uint32_t size;
    sm86t_dtype dtype;  /* default: bf16 on a card, and otherwise f32 */
    const char *base;   /* for an adapter, in place of the base that it names */
    int64_t context;    /* the longest sequence; default: the model's, up to 4096 */
    uint64_t seed;      /* with its position, this fixes each token's draw */
    double temperature; /* default: always the likeliest token */
    double top_p;       /* draw from the fewest tokens that have this probability; default 1 */
    int64_t top_k;      /* and from at most this many, which is applied first; default all */
} sm86t_lm_generator_options;

/* `model` is a Hugging Face folder or a PEFT adapter. `options` may be NULL. */
SM86T_API sm86t_status sm86t_lm_generator_open(sm86t_lm_generator **out, sm86t_device *device,
                                               const char *model,
                                               const sm86t_lm_generator_options *options);

/* Its tokenizer goes with it. */
SM86T_API void sm86t_lm_generator_free(sm86t_lm_generator *generator);

/* It belongs to the generator. NULL for NULL. */
SM86T_API const sm86t_lm_tokenizer *
sm86t_lm_generator_tokenizer(const sm86t_lm_generator *generator);

/* Replaces the sequence. What it shares at its start with the old one is not computed again, so a
 * chat may give its whole history at each turn. Fails with SM86T_ERROR_INVALID if it is empty, has
 * an unknown id, or leaves no room in the context. */
SM86T_API sm86t_status sm86t_lm_generator_prompt(sm86t_lm_generator *generator, const int32_t *ids,
                                                 uint64_t count);

/* Chooses the next token, and appends it to the sequence. Once the context is full it gives
 * SM86T_LM_NO_TOKEN. Stopping at the tokenizer's stop tokens is left to the caller. */
SM86T_API sm86t_status sm86t_lm_generator_next(sm86t_lm_generator *generator, int32_t *id);

#ifdef __cplusplus
}
#endif

#endif
