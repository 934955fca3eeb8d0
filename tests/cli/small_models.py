"""Small models of every family, which transformers makes and saves."""

from contextlib import suppress
from pathlib import Path

from text_tools import write_tokenizer

with suppress(ImportError):  # each script's setUpModule reports it
    import torch
    import transformers

CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
FAMILIES = {
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 32},
    "llama": {"head_dim": 8, "rope_parameters": LLAMA_3_ROPE},
}


def randomize(model: "torch.nn.Module", part: str = "") -> None:
    """Large weights, since small ones hide mistakes."""
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if part in name:
                weight.normal_(1 if "norm" in name else 0, 0.2)


def write_model(
    folder: Path, family: str, dtype: str = "float32", **changes: object
) -> "transformers.PreTrainedModel":
    """In shards. Its vocabulary has rows that no token uses, as Qwen's has."""
    write_tokenizer(folder, "llama" if family == "llama" else "qwen", CHATML, size=600)
    sizes = {"vocab_size": 640, "hidden_size": 64, "intermediate_size": 96}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    settings = {**sizes, **counts, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(family, **settings | FAMILIES[family] | changes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    randomize(model)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size="100KB")
    return model
