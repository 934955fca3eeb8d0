"""`tokenizers` and transformers judge our token ids: of text, and of conversations."""

import random
import shutil
import tempfile
import unittest
from contextlib import suppress
from pathlib import Path

from text_tools import Ours, mixed_text, published, write_tokenizer
from trainer import require_modules

with suppress(ImportError):  # setUpModule reports it
    import tokenizers
    import transformers

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# ChatML with tools, and with thoughts that only the last reply keeps.
THINKING = r"""
{%- set found = namespace(last=-1) %}
{%- for message in messages[::-1] %}
    {%- if found.last < 0 and message.role == 'user' and not message.content.startswith('<x>') %}
        {%- set found.last = messages | length - loop.index %}
    {%- endif %}
{%- endfor %}
{% if tools %}
<|im_start|>system
  {% for tool in tools %}
{{ tool | tojson }}
  {% endfor %}
<|im_end|>
{% endif %}
{%- for message in messages %}
    {{- '<|im_start|>' ~ message.role ~ '\n' }}
    {%- set parts = message.content.split('</think>') %}
    {%- if message.role != 'assistant' %}
        {{- message.content + '<|im_end|>' }}
    {%- else %}
        {%- generation %}
        {%- if loop.index0 > found.last %}
            {{- '<think>' + (parts[0].strip('\n') if parts | length > 1 else '') + '</think>' }}
        {%- endif %}
        {{- '=' + parts[-1].lstrip() }}
        {%- for call in message.tool_calls %}{{ call.function | tojson(indent=2) }}{% endfor %}
        {{- '<|im_end|>' }}
        {%- endgeneration %}
    {%- endif %}
    {{- '\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt }}
"""

# Llama 3's form, with a system turn that has the date.
DATED = r"""{{ bos_token }}
{#- The system's message, if any, joins the date. #}
{%- set system = '' %}
{%- if messages[0]['role'] == 'system' %}
    {%- set system = messages[0]['content'] %}
    {%- set messages = messages[1:] %}
{%- endif -%}
<|start_header_id|>system<|end_header_id|>

It is {{ strftime_now('%b %Y') if strftime_now is defined else 'now' }}.
{{ system | trim }}<|eot_id|>
{%- for m in messages -%}
<|start_header_id|>{{ m['role'] }}<|end_header_id|>

{% if m['role'] == 'assistant' %}
{% generation %}{{ m['content'] | trim }}<|eot_id|>{% endgeneration %}
{% else %}
{{ m['content'] | trim }}<|eot_id|>
{%- endif %}
{% endfor %}
{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}{% endif %}
"""


def setUpModule() -> None:
    require_modules("tokenizers", "transformers", "jinja2")


def conversation(seed: int) -> list[dict]:
    draw = random.Random(seed)
    roles = ["system"] * draw.randint(0, 1) + ["user", "assistant"] * draw.randint(1, 3)
    text = mixed_text(2000, seed).replace("\0", "")  # a prompt's messages are C strings
    words = [text[at * 80 :][: draw.randint(0, 80)] for at in range(len(roles))]
    words[-1] = draw.choice(["", "\n", "\nHmm.\n</think>\n\n"]) + words[-1]
    return [{"role": role, "content": text} for role, text in zip(roles, words, strict=True)]


class Judged(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def assert_same_ids(self, ours: list[int], theirs: list[int]) -> None:
        at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), None)
        assert at is None, f"at {at}: ours {ours[at : at + 8]}, theirs {theirs[at : at + 8]}"
        self.assertEqual(len(ours), len(theirs))


class Text(Judged):
    text = mixed_text(1 << 20)

    def check(self, folder: Path) -> None:
        ours, theirs = Ours(folder), tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        ids = theirs.encode(self.text, add_special_tokens=False).ids
        self.assert_same_ids(ours.encode(self.text), ids)
        self.assertTrue(ours.decode(ids[:20000]) == theirs.decode(ids[:20000], False))

    def test_smollm2(self) -> None:
        self.check(published(SMOL, "tokenizer.json"))

    def test_gpt2(self) -> None:
        self.check(published("openai-community/gpt2", "tokenizer.json"))

    def test_the_pipeline_of_qwen(self) -> None:
        self.check(write_tokenizer(self.folder, "qwen"))

    def test_the_pipeline_of_llama_3(self) -> None:
        self.check(write_tokenizer(self.folder, "llama"))


class Chat(Judged):
    def check(self, records: list[dict], is_marked: bool = True) -> None:
        """A marked template tells transformers which tokens are the assistant's."""
        ours = Ours(self.folder)
        theirs = transformers.PreTrainedTokenizerFast.from_pretrained(self.folder)
        for record in records:
            messages, tools = record["messages"], record.get("tools")
            whole = theirs.apply_chat_template(
                messages, tools, return_assistant_tokens_mask=is_marked
            )
            ids, learned = ours.example(record)
            self.assert_same_ids(ids, whole["input_ids"][: len(ids)])
            self.assertIn(theirs.decode(whole["input_ids"][len(ids) :]), ("", "\n"))
            if is_marked:
                marked = zip(whole["input_ids"], whole["assistant_masks"], strict=True)
                self.assert_same_ids(learned, [token for token, is_its in marked if is_its])
            if not tools:
                asked = theirs.apply_chat_template(messages[:-1], add_generation_prompt=True)
                self.assert_same_ids(ours.prompt(messages[:-1]), asked["input_ids"])

    records = tuple({"messages": conversation(seed)} for seed in range(30))

    def test_smollm2(self) -> None:
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(published(SMOL, name) / name, self.folder)
        self.check([*self.records], is_marked=False)

    def test_chatml_with_thoughts_and_tools(self) -> None:
        write_tokenizer(self.folder, "qwen", THINKING)
        call = {"function": {"name": "add", "arguments": {"é": [1, 2.5, None], "b": {}}}}
        messages = [
            {"role": "user", "content": "1 + 2?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "3"},
            {"role": "assistant", "content": "3."},
        ]
        self.check([*self.records, {"messages": messages, "tools": [call]}])

    def test_llama_3_with_a_date(self) -> None:
        write_tokenizer(self.folder, "llama", DATED)
        self.check([*self.records])


if __name__ == "__main__":
    unittest.main()
