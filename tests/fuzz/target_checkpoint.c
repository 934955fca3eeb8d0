/* An input is the state of a checkpoint, and then its run's log. The run is resumed: as one that
 * has ended if the input's size is even, and otherwise as one that has a step to go. */
#include "fuzz/fuzz.h"
#include "lm/abi.h"
#include "lm/runs.h"

#include <unistd.h>

#define STORE "out/checkpoint/step-2.store"
#define SETTINGS "lora_rank=1", "lora_targets=q_proj", "batch=1", "schedule=constant", "warmup=0"

static const char *const files[] = {"out/checkpoint/state.json", "out/log.jsonl", NULL};

static uint32_t stop(void *context, const sm86t_lm_progress *progress)
{
    (void)context;
    return progress->step > 1;
}

static sm86t_status train(const char *steps)
{
    const char *const words[] = {SETTINGS, steps};
    sm86t_lm_run run = {sizeof run, COUNT_OF(words), "run.yaml", words, .progress = stop};
    return sm86t_lm_train(&run, NULL);
}

static void prepare(void)
{
    runs_set_up();
    run_write("data.jsonl", "{\"text\": \"abc\"}\n{\"text\": \"de\"}\n");
    assert_ok(train("steps=2"));
    fuzz_seed_files(files);
}

static sm86t_status read_input(struct fuzz_span input)
{
    const char *steps = input.size % 2 ? "steps=3" : "steps=2";
    fuzz_write_files(files, &input);
    if (access(files[0], F_OK) != 0) /* the run would start afresh */
        run_write(files[0], "");
    sm86t_status status = train(steps);
    assert_int_equal(access(STORE, F_OK), 0); /* a damaged state does not cost the weights */
    return status;
}

const struct fuzz_target fuzz_checkpoint = {"checkpoint", prepare, read_input, true};
