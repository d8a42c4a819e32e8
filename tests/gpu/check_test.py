"""The GPU check's verdicts and sums, with made-up programs."""

import re
import shutil
from dataclasses import replace

import pytest

from tests.gpu import bundle
from tests.gpu.run_check import run_check
from tests.support.paths import ROOT


def made_up_bundle(folder, cases, **settings):
    """`cases` are branches of a shell's `case`, over the words that `run` gets."""
    shutil.copy(ROOT / "tests" / "gpu" / "check", folder)
    bundle.write_settings(replace(bundle.REAL, shapes=[bundle.QWEN3_8B]), folder / "settings")
    with (folder / "settings").open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in settings.items())
    doctor = '*doctor) echo "  GPU 0  Made up, 1 multiprocessors";;'
    script = f'#!/bin/sh\ncase "$*" in\n{cases}\n{doctor}\nesac\n'
    (folder / "run").write_text(script)
    (folder / "run").chmod(0o755)
    return folder


OK = "echo '[       OK ] A.B/cuda (1 ms)'"


@pytest.mark.parametrize(
    ("tests", "result"),
    [
        (f"{OK}; echo '[  SKIPPED ] A.C/cuda (0 ms)'", "1 passed, 0 failed, 1 skipped"),
        (f"{OK}; echo '[  FAILED  ] A.C/cuda (0 ms)'; exit 1", "1 passed, 1 failed"),
        (f"{OK}; kill -SEGV $$", "exit status 139"),
        ("true", "0 passed"),
    ],
)
def test_tests_that_skip_fail_crash_or_are_absent_fail_the_check(tmp_path, tests, result):
    folder = made_up_bundle(tmp_path, f"ops_test) {tests};; models_test*) {OK};;")
    status, table = run_check(folder, "operators", "same-bits")
    assert status == 1
    _, operators, same_bits = (cells[0] for cells in table.values())
    assert operators.startswith("FAILED")
    assert result in operators
    assert same_bits == "passed 1 tests"


def test_a_host_without_a_gpu_does_not_pass(tmp_path):
    folder = made_up_bundle(tmp_path, f"*doctor) echo '  GPUs  none';; *_test*) {OK};;")
    status, table = run_check(folder)
    assert status == 3
    results = [cells[0] for cells in table.values()]
    assert results == ["passed", *["passed 1 tests"] * 2, *["not run: no usable GPU"] * 5]


def test_a_hang_ends_when_the_time_is_up(tmp_path):
    folder = made_up_bundle(tmp_path, "*_test*) sleep 1000;;", TOTAL_SECONDS="$((SECONDS + 2))")
    status, table = run_check(folder, "operators", "same-bits")
    assert status == 1
    assert re.search("stopped after [12] s|no time was left", str(table))


def test_the_ratios_are_held_against_their_targets(tmp_path):
    speeds = "printf 'prefill %s\\ndecode %s\\nbatch %s\\n'"
    folder = made_up_bundle(
        tmp_path,
        f"""*copy*) echo rate 3e+12;; *product*) echo rate 8e+14;;
        *=exact*) {speeds} 32000 150 4000;; *=fast*) {speeds} 40000 170 5000;;
        *quantize=int8*) {speeds} 24000 280 6000;; *quantize=int4*) {speeds} 28000 420 8000;;
        *transformers_bench*) {speeds} 20000 80 1000;;""",
    )
    status, table = run_check(folder, "bench", "transformers", PYTHON=str(folder / "run"))
    assert status == 0
    # A token of Qwen3-8B reads 15.14 GB, and takes 14.50 G operations in a prompt of 2,048.
    assert {what: cells[1:3] for what, cells in table.items() if ": " in what} == {
        f"Qwen3-8B, {what}": [limit, peer]
        for what, limit, peer in [
            ("exact: prefill", "58% of the product; target 55%: met", "1.60x; target 2x: MISSED"),
            (
                "exact: decode, batch 1",
                "76% of the copy; target 80%: MISSED",
                "1.88x; target 2x: MISSED",
            ),
            ("exact: decode, batch 32", "64% of the copy", "4.00x; target 2x: met"),
            ("fast: prefill", "72% of the product; target 75%: MISSED", "2.00x; target 2x: met"),
            ("fast: decode, batch 1", "86% of the copy; target 80%: met", "2.12x; target 2x: met"),
            ("fast: decode, batch 32", "80% of the copy", "5.00x; target 2x: met"),
            # It reads 8.05 GB at int8, and 4.57 GB at int4, whose head keeps 8.5 bits.
            ("int8: prefill", "43% of the product", "1.20x; target 2x: MISSED"),
            ("int8: decode, batch 1", "75% of the copy", "3.50x; target 2x: met"),
            ("int8: decode, batch 32", "51% of the copy", "6.00x; target 2x: met"),
            ("int4: prefill", "51% of the product", "1.40x; target 2x: MISSED"),
            ("int4: decode, batch 1", "64% of the copy", "5.25x; target 2x: met"),
            ("int4: decode, batch 32", "39% of the copy", "8.00x; target 2x: met"),
        ]
    }
