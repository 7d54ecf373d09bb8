import json
import re

import pytest

from lossless_memory import Memory, Reply


class Truncating:
    """Like Ollama: it reads the end of a prompt that is too long, and says how much that was."""

    def __init__(self, window):
        self.window, self.crates, self.cut = window, set(), 0

    def __call__(self, prompt):
        tokens = len(prompt.system + prompt.text) // 4
        if tokens > self.window:
            self.cut += 1
        else:
            self.crates.update(re.findall(r"Crate (\d+)", prompt.text))
        text = json.dumps(dict.fromkeys(prompt.schema["properties"], ())) if prompt.schema else ""
        return Reply(text or "## Goals\n- Pears left.", input_tokens=min(tokens, self.window))


def fill(memory, count):
    lines = [f"Crate {n} of pears left the orchard by road." for n in range(count)]
    memory.conversation("c").extend({"role": "user", "content": line} for line in lines)
    return lines


@pytest.mark.parametrize("job", ["synthesize", "dream", "extract_entities", "export"])
def test_a_job_whose_prompt_is_cut_reads_all_of_it_in_parts(job, tmp_path):
    model = Truncating(2_048)
    with Memory.open("memory://", embedder=None, llm=model) as memory:
        lines = fill(memory, 300)
        if job == "export":
            for line in lines:
                memory.remember(line)
            memory.export(tmp_path, synthesize=True)
        else:
            getattr(memory, job)()
    assert (len(model.crates), model.cut) == (300, 1)


@pytest.mark.parametrize("window", [2_048, 3_000])
def test_a_summary_stands_only_for_what_the_model_read(window):
    model = Truncating(window)
    with Memory.open("memory://", embedder=None, llm=model) as memory:
        fill(memory, 1_200)
        context = memory.conversation("c").context(16_000)
    summaries = [item for item in context.items if item.type == "summary"]
    assert {summary.model for summary in summaries} == {"Truncating"}
    assert model.crates >= set(map(str, range(sum(summary.messages for summary in summaries))))
    assert (model.cut, "window" in context.errors) == (1, True)
