#include "keys.h"

#include "abi.h"

#include <ctype.h>
#include <float.h>
#include <string.h>

enum {
    MOST_COMPARED_BYTES = 64
};

/* clang-format off */
#define KEY(name, kind, on_change, otherwise) \
    #name, offsetof(struct lm_settings, name), LM_KEY_##kind, LM_CHANGE_IS_##on_change, otherwise
#define RANGE(least, most) least, most, "from " #least " to " #most
#define ABOVE_ZERO(most) FLT_MIN, most, "above 0, up to " #most
#define BELOW_ONE 0, 1 - FLT_EPSILON, "from 0 to below 1"
#define DTYPES {[SM86T_F32] = "f32", [SM86T_BF16] = "bf16"}

static const struct lm_key keys[] = {
    {KEY(model,        PATH,   FREE,    NULL),     .other_names = "base_model model_name_or_path "},
    {KEY(data,         PATHS,  FREE,    NULL),     .other_names = "dataset train_file "},
    {KEY(out,          PATH,   FREE,    NULL),     .other_names = "output output_dir out_dir "},
    {KEY(steps,        WHOLE,  NOTED,   NULL),     RANGE(1, 1e12), "max_steps max_iters "},
    {KEY(epochs,       REAL,   FREE,    NULL),     ABOVE_ZERO(1e6), "num_train_epochs num_epochs "},
    {KEY(base,         PATH,   FREE,    NULL)},
    {KEY(from_scratch, TRUTH,  REFUSED, "false"),  .other_names = "scratch "},
    {KEY(device,       TEXT,   FREE,    NULL)},
    {KEY(threads,      WHOLE,  FREE,    NULL),     RANGE(1, 1024)},
    {KEY(dtype,        CHOICE, REFUSED, NULL),     .other_names = "precision bf16 ", .choices = DTYPES},
    {KEY(memory,       REAL,   FREE,    NULL),     ABOVE_ZERO(1e6)},
    {KEY(seed,         WHOLE,  REFUSED, "0"),      RANGE(0, 1e15)},
    {KEY(context,      WHOLE,  REFUSED, NULL),     RANGE(2, 1048576), "seq_len sequence_len max_length max_seq_length block_size "},
    {KEY(batch,        WHOLE,  REFUSED, "4"),      RANGE(1, 1048576), "batch_size "},
    {KEY(micro_batch,  WHOLE,  NOTED,   NULL),     RANGE(1, 65536), "accumulate accumulation grad_accum gradient_accumulation_steps per_device_train_batch_size "},
    {KEY(recompute,    TRUTH,  FREE,    "false"),  .other_names = "gradient_checkpointing "},
    {KEY(lr,           REAL,   REFUSED, NULL),     ABOVE_ZERO(10), "learning_rate rate "},
    {KEY(min_lr,       REAL,   REFUSED, "0"),      RANGE(0, 10), "min_learning_rate "},
    {KEY(schedule,     CHOICE, REFUSED, "cosine"), .other_names = "lr_scheduler lr_scheduler_type decay ",
     .choices = {[LM_COSINE] = "cosine", [LM_LINEAR] = "linear", [LM_CONSTANT] = "constant"}},
    {KEY(warmup,       REAL,   REFUSED, "0.05"),   RANGE(0, 1e12), "warmup_steps warmup_ratio "},
    {KEY(weight_decay, REAL,   REFUSED, "0"),      RANGE(0, 10)},
    {KEY(beta1,        REAL,   REFUSED, "0.9"),    BELOW_ONE, "adam_beta1 "},
    {KEY(beta2,        REAL,   REFUSED, "0.999"),  BELOW_ONE, "adam_beta2 "},
    {KEY(epsilon,      REAL,   REFUSED, "1e-8"),   ABOVE_ZERO(1), "adam_epsilon eps "},
    {KEY(clip,         REAL,   REFUSED, "1"),      RANGE(0, 1e12), "max_grad_norm grad_clip "},
    {KEY(lora_rank,    WHOLE,  REFUSED, NULL),     RANGE(0, 4096), "lora lora_r rank adapter "},
    {KEY(lora_alpha,   REAL,   REFUSED, NULL),     ABOVE_ZERO(1e6), "alpha "},
    {KEY(lora_targets, NAMES,  FREE,    NULL),     .other_names = "target_modules lora_target_modules "},
    {KEY(merge,        TRUTH,  FREE,    "false"),  .other_names = "lora_merge "},
    {KEY(validation,   REAL,   REFUSED, "0.05"),   BELOW_ONE, "val_set_size val_split validation_split "},
    {KEY(eval_every,   WHOLE,  FREE,    "100"),    RANGE(0, 1e12), "eval_steps eval_interval "},
    {KEY(eval_rows,    WHOLE,  FREE,    NULL),     RANGE(1, 1e12), "eval_iters "},
    {KEY(save_every,   WHOLE,  FREE,    NULL),     RANGE(0, 1e12), "save_steps checkpoint_every "},
    {KEY(save_dtype,   CHOICE, FREE,    "f32"),
     .choices = {[SM86T_F32] = "f32", [SM86T_BF16] = "bf16", [SM86T_F16] = "f16"}},
    {KEY(shard,        TRUTH,  NOTED,   "false"),  .other_names = "shard_optimizer zero fsdp deepspeed "},
    {KEY(rank_timeout, REAL,   FREE,    "600"),    ABOVE_ZERO(1e6), "timeout ddp_timeout "},
    {KEY(trace,        PATH,   FREE,    NULL)},
};
/* clang-format on */

const struct lm_key *lm_key(size_t index)
{
    return index < COUNT_OF(keys) ? &keys[index] : NULL;
}

static size_t least_of(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The insertions, deletions, changes and swaps of neighbours that turn one into the other. */
static size_t distance(const char *typed, const char *known, size_t known_bytes)
{
    size_t edits[MOST_COMPARED_BYTES + 1][MOST_COMPARED_BYTES + 1];
    size_t typed_bytes = strnlen(typed, MOST_COMPARED_BYTES);
    for (size_t i = 0; i <= typed_bytes; i++) {
        for (size_t j = 0; j <= known_bytes; j++) {
            edits[i][j] = i + j;
            if (i == 0 || j == 0)
                continue;
            size_t changed =
                edits[i - 1][j - 1] + (tolower((unsigned char)typed[i - 1]) != known[j - 1]);
            edits[i][j] = least_of(changed, 1 + least_of(edits[i - 1][j], edits[i][j - 1]));
            if (i > 1 && j > 1 && typed[i - 1] == known[j - 2] && typed[i - 2] == known[j - 1])
                edits[i][j] = least_of(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[typed_bytes][known_bytes];
}

const struct lm_key *lm_key_nearest(const char *name)
{
    const struct lm_key *nearest = keys;
    size_t least = SIZE_MAX;
    for (const struct lm_key *key = keys; key < keys + COUNT_OF(keys); key++) {
        /* A key's own name wins a tie with another trainer's. */
        size_t cost = 2 * distance(name, key->name, strlen(key->name));
        for (const char *other = key->other_names; other && *other; other = strchr(other, ' ') + 1)
            cost = least_of(cost, 2 * distance(name, other, strcspn(other, " ")) + 1);
        nearest = cost < least ? key : nearest;
        least = least_of(cost, least);
    }
    return nearest;
}
