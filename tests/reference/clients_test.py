"""Two outside clients, unchanged, against the default model. Run with -s to see the scores."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.cluster import serve
from tests.support.text_models import DEFAULT_MODEL, default_model

BIN = Path(sys.executable).parent
PRODUCTS = [(a, b) for a in range(3, 13, 2) for b in (4, 6, 7, 9, 11, 12)]
QUESTIONS = [
    {
        "question": f"Question: What is {a} times {b}?\nAnswer:",
        "choices": [str(a * b + step * a) for step in range(-(i % 4), 4 - i % 4)],
        "label": i % 4,
        "answer": str(a * b),
        "text": f"A farmer planted {a} rows of {b} trees. Später zählte er {a * b} Bäume. 🌳",
    }
    for i, (a, b) in enumerate(PRODUCTS)
]
# One task for each kind of request that lm-eval makes.
TASKS = {
    "choose": {
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "write": {
        "output_type": "generate_until",
        "doc_to_text": "question",
        "doc_to_target": "answer",
        "generation_kwargs": {"until": ["\n", "."], "max_gen_toks": 12, "do_sample": False},
        "filter_list": [
            {
                "name": "number",
                "filter": [
                    {"function": "regex", "regex_pattern": r"(\d+)", "group_select": -1},
                    {"function": "take_first"},
                ],
            }
        ],
        "metric_list": [{"metric": "exact_match"}],
    },
    "read": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "text",
        "metric_list": [{"metric": "word_perplexity"}],
    },
}


@pytest.fixture(scope="module")
def server():
    flags = ["--model-name", DEFAULT_MODEL, "--kv-cache-dtype", "f32"]
    with serve(default_model(), *flags) as server:
        yield server


def run(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def evaluate(folder, model, arguments):
    """The scores, and each task's raw answers."""
    run(
        *(BIN / "lm_eval", "--model", model, "--model_args", arguments, "--device", "cpu"),
        *("--include_path", folder, "--tasks", ",".join(TASKS), "--batch_size", 8),
        *("--log_samples", "--output_path", folder / model),
        cwd=folder,
    )
    (results,) = (folder / model).rglob("results_*.json")
    scores = {
        f"{task} {metric}": value
        for task, metrics in json.loads(results.read_text())["results"].items()
        for metric, value in metrics.items()
        if "," in metric and "stderr" not in metric
    }
    answers = {}
    for task in TASKS:
        (samples,) = (folder / model).rglob(f"samples_{task}_*.jsonl")
        answers[task] = [json.loads(line)["resps"] for line in samples.read_text().splitlines()]
    return scores, answers


@pytest.mark.timeout(1200)
def test_lm_eval_scores_as_it_does_through_transformers(server, tmp_path):
    data = tmp_path / "questions.jsonl"
    data.write_text("".join(json.dumps(question) + "\n" for question in QUESTIONS))
    source = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(data)}}}
    for name, task in TASKS.items():
        settings = {"task": name, "test_split": "test", **source, **task}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(settings))

    url = f"{server.http_url}/v1/completions"
    scores, ours = evaluate(tmp_path, "local-completions", f"model={DEFAULT_MODEL},base_url={url}")
    expected, theirs = evaluate(tmp_path, "hf", f"pretrained={DEFAULT_MODEL},dtype=float32")

    def loglikelihoods(answers):
        choices = [choice[0][0] for question in answers["choose"] for choice in question]
        return np.array(choices + [text[0][0] for text in answers["read"]], float)

    worst = np.abs(loglikelihoods(ours) - loglikelihoods(theirs)).max()
    print(f"\nLockstep {scores}\ntransformers {expected}\nlargest difference {worst:.1e}")
    assert len(scores) == 4
    assert scores == pytest.approx(expected, rel=1e-4)
    assert ours["write"] == theirs["write"]
    assert worst < 2e-3


@pytest.mark.timeout(600)
def test_guidellm_completes_a_run(server, tmp_path):
    run(
        *(BIN / "guidellm", "run", "--backend", f"kind=openai_http,target={server.http_url}"),
        *("--profile", "kind=concurrent,streams=4", "--constraint", "kind=max_requests,count=20"),
        *("--data", "kind=synthetic_text,prompt_tokens=64,output_tokens=16"),
        *("--output", "kind=json,path=report.json"),
        cwd=tmp_path,
    )
    (benchmark,) = json.loads((tmp_path / "report.json").read_text())["benchmarks"]
    requests = benchmark["requests"]
    assert not requests["errored"]
    assert [request["output_tokens"] for request in requests["successful"]] == [16] * 20
