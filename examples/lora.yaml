# Teaches a small chat model a manner of speech with LoRA, small enough for a CPU.
#   sm86train train examples/lora.yaml
#   sm86train generate out/lora --chat "What is the fastest land animal?"
# docs/fine-tuning.md lists every key. Paths start from the working folder.
model: HuggingFaceTB/SmolLM2-135M-Instruct  # a folder, or a name in the Hugging Face cache
data: examples/pirate.jsonl                 # forty made-up conversations
out: out/lora
steps: 20

lora_rank: 8
lr: 1e-3
context: 128
batch: 1
validation: 0.1
