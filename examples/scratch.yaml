# Trains the `tiny` shape from nothing, on the bytes of any text:
#   sm86train train examples/scratch.yaml data=book.txt
#   sm86train generate out/scratch "Once " --temperature 0.8
model: tiny  # or a folder with a config.json, and a tokenizer.json unless its vocabulary is 256
from_scratch: true
data: LICENSE
out: out/scratch
steps: 500

batch: 12
lr: 1e-3
min_lr: 1e-4
warmup: 50
weight_decay: 0.1
beta2: 0.99
