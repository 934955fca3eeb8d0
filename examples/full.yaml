# Fine-tunes every weight of a 0.5B model on a GPU. Give it your own data:
#   sm86train train examples/full.yaml data=chats.jsonl --dry-run
model: Qwen/Qwen2.5-0.5B-Instruct
data: examples/pirate.jsonl
out: out/full
epochs: 2

context: 1024
batch: 16       # rows in each update
micro_batch: 4  # of which this many are in memory at once
lr: 2e-5
warmup: 0.03
schedule: cosine
eval_every: 50
save_dtype: bf16
