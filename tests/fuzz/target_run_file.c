/* An input is a run file, and then a KEY=VALUE word. What they allow is then planned. */
#include "fuzz/fuzz.h"
#include "lm/abi.h"
#include "lm/runs.h"

#include <stdlib.h>

static void prepare(void)
{
    runs_set_up();
    fuzz_seed_files((const char *[]){"run.yaml", NULL});
    fuzz_seed_text(
        "%YAML 1.1\n---\n# a run\nmodel: &m \"model\"\ndata:\n  - *m\n  - 'b'\nepochs: 1.5\n"
        "lora_rank: 2\nlora_alpha: 4\nlora_targets: [q_proj, up_proj]\nmerge: yes\n"
        "dtype: bf16\ncontext: 1_6\nbatch: 4\nmicro_batch: 2\nrecompute: on\nlr: 1e-3\n"
        "min_lr: 1e-5\nwarmup: 2\nschedule: linear\nmemory: 1\nvalidation: 0.1\n"
        "eval_rows: 3\nsave_every: 2\nseed: 5\nbase: ~\ntrace: >\n  ~/t\n...\n" FUZZ_NEXT
        "lora_targets=[v_proj]");
}

static sm86t_status read_input(struct fuzz_span input)
{
    fuzz_write("run.yaml", fuzz_part(&input));
    char *word = fuzz_string(input);
    /* The last word wins, so no path or device of the input's is ever opened. */
    const char *const words[] = {*word ? word : "seed=1",
                                 "model=model",
                                 "data=data.jsonl",
                                 "out=out",
                                 "base=",
                                 "trace=",
                                 "device=cpu",
                                 "threads=1"};
    sm86t_lm_run run = {sizeof run, COUNT_OF(words), "run.yaml", words};
    sm86t_lm_needs needs = SM86T_INIT(sm86t_lm_needs);
    sm86t_status status = sm86t_lm_dry_run(&run, &needs);
    free(word);
    return status;
}

const struct fuzz_target fuzz_run_file = {"run_file", prepare, read_input, true};
