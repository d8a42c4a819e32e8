"""`lockstep generate` and `lockstep chat`, run as a user runs them."""

import os
import re
import select
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.cluster import HANG_GUARD, router, serve
from tests.support.grpc_calls import ask, text
from tests.support.paths import LOCKSTEP
from tests.support.puppet import puppet_worker
from tests.support.terminal import open_terminal
from tests.support.text_models import endless_model, tiny_text_model

CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_text_model(tmp_path_factory.mktemp("cli"))


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--threads", 1) as server:
        yield server


def run(*words, stdin=b""):
    command = [LOCKSTEP, *(word if isinstance(word, bytes) else str(word) for word in words)]
    result = subprocess.run(command, input=stdin, capture_output=True, timeout=HANG_GUARD)
    return result.returncode, result.stdout.decode(), result.stderr.decode(errors="replace")


class Terminal:
    """The user's end of a pseudo-terminal."""

    def __init__(self, fd):
        self._fd = fd
        self._unread = b""

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def expect(self, pattern):
        """Reads past the next match of `pattern`."""
        while not (match := re.search(pattern.encode(), self._unread, re.S)):
            assert select.select([self._fd], [], [], HANG_GUARD)[0], self._unread
            self._unread += os.read(self._fd, 1 << 16)
        self._unread = self._unread[match.end() :]
        return match


@contextmanager
def chat_on_a_terminal(*flags):
    """Yields the terminal, then checks that the program has left cleanly."""
    ours, theirs = open_terminal()
    # As the controlling terminal, it turns Ctrl-C into SIGINT.
    command = ["setsid", "--ctty", LOCKSTEP, "chat", *map(str, flags)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            terminal = Terminal(ours)
            terminal.expect("\n> ")
            yield terminal
            assert process.wait(HANG_GUARD) == 0
        finally:
            process.kill()
            os.close(ours)


def test_generate_prints_what_the_api_gives(server, folder):
    options = {"max_tokens": 30, "temperature": 1.5, "top_k": 50, "top_p": 0.75, "seed": 3}
    options |= {"min_p": 0.02, "repeat_penalty": 1.5, "presence_penalty": 1, "frequency_penalty": 2}
    expected = text(ask(server, prompt="One\ntwo", options=options)) + "\n"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    for words, stdin in [
        (["--grpc", server.address, "One\ntwo"], b""),
        (["--model", folder, "One\ntwo"], b""),
        (["--grpc", server.address], b"One\ntwo"),
        (["--grpc", server.address, "-"], b"\xef\xbb\xbfOne\r\ntwo\r\n"),
    ]:
        status, output, log = run("generate", *flags, *words, stdin=stdin)
        assert (status, output) == (0, expected)
        assert re.search(r"prompt 8 tokens .* answer 30 tokens at .* seed 3", log)


@pytest.fixture(scope="module")
def dictated():
    """A puppet, and the flag that reaches its router."""
    with puppet_worker() as puppet, router([puppet.address]) as server:
        yield puppet, f"--grpc={server.address}"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "<think>Hm.</think>One, two; three"),
        (["--thoughts", "hide"], "One, two; three"),
        (["--thoughts", "hide", "--stop", ";", "--stop", "three"], "One, two"),
        (["--thoughts", "hide", "--stop", "three", "--stop", ","], "One"),
    ],
)
def test_thoughts_and_stop_strings_shape_what_is_printed(dictated, flags, expected):
    puppet, at_server = dictated
    puppet.say("<think>Hm.</think>One, two; three")
    assert run("chat", at_server, *flags, stdin=b"Hi\n")[:2] == (0, expected + "\n")


def test_the_other_flags_reach_the_template_and_the_worker(dictated):
    puppet, at_server = dictated
    puppet.say("Yes")
    for value, ending in [("off", "<think></think>"), ("on", "<think>")]:
        flags = ["--thinking", value, "--thinking-budget", 7, "--min-tokens", 2]
        assert run("chat", at_server, *flags, stdin=b"Hi\n")[0] == 0
        assert puppet.prompt().endswith("assistant: " + ending)
    request = puppet.requests[-1]
    assert (request.thinking.tokens, request.min_tokens) == (7, 2)

    flags = ["--min-p", 0.25, "--repeat-penalty", 1.5, "--presence-penalty", 0.5]
    flags += ["--frequency-penalty", -1, "--temperature", 1, "--ignore-eos", "--max-tokens", 4]
    assert run("generate", at_server, *flags, "Hi")[0] == 0
    request = puppet.requests[-1]
    assert not request.stop_tokens
    sampling = request.sampling
    assert (sampling.min_p, sampling.repeat_penalty) == (0.25, 1.5)
    assert (sampling.presence_penalty, sampling.frequency_penalty) == (0.5, -1)


def test_mistakes_get_one_clear_line(server, folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{unused.getsockname()[1]}"
        at_server = ["--grpc", server.address]
        for words, fragment in [
            (["generate", "--grpc", nobody, "a"], "start one with `lockstep serve`"),
            (["chat", "--grpc", nobody], "--model"),
            (["generate", *at_server, "two", "words"], "put it in quotes"),
            (["generate", *at_server, "--temperature=-1", "a"], "temperature"),
            (["generate", *at_server, "--threads", 2, "a"], "--threads=2 needs --model"),
            (["generate", *at_server, "--model", folder, "a"], "only one"),
            (["generate", "--grpc", "127.0.0.1:50051", "--model", folder, "a"], "only one"),
            (["generate", *at_server, "--max-running", 64, "a"], "needs --model"),
            (["generate", "--grpc", "50051", "a"], "not HOST:PORT"),
            (["generate", *at_server, b"\xff"], "UTF-8"),
            (["generate", *at_server, "a" * 600], "601 tokens"),
        ]:
            status, output, log = run(*words)
            assert (status, output, log.count("\n")) == (1, "", 1), log
            assert fragment in log


def test_chat_keeps_the_history_until_it_is_cleared(server):
    def answer(*turns):
        roles = ["system", "user", "assistant", "user"]
        messages = [{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)]
        return text(ask(server, messages=messages, options=options))

    options = {"max_tokens": 20}
    first = answer("Be brief", "Hi")
    expected = [first, answer("Be brief", "Hi", first, "More"), answer("Be brief", "More")]
    assert expected[1] != expected[2]

    flags = ["--grpc", server.address, "--max-tokens", 20, "--system", "Be brief"]
    status, output, _ = run("chat", *flags, stdin=b"Hi\n\nMore\r\n/clear\nMore\n/exit\nUnread\n")
    assert (status, output) == (0, "".join(line + "\n" for line in expected))


def test_chat_explains_a_full_context_and_goes_on(server):
    with chat_on_a_terminal("--grpc", server.address) as terminal:
        terminal.type("Hi\n")
        terminal.expect("the context is full.*type /clear.*\n> ")
        terminal.type("a" * 500 + "\n")
        terminal.expect("the context holds 512.*type /clear.*\n> ")
        terminal.type("/clear\nHi\n")
        terminal.expect("prompt 21 tokens.*\n> ")
        terminal.type("/exit\n")


def test_ctrl_c_stops_the_answer_and_not_the_chat(tmp_path):
    with chat_on_a_terminal("--model", *endless_model(tmp_path), "--temperature", 2) as terminal:
        for _ in range(2):
            terminal.type("Hi\n")
            terminal.expect("Hi\r\n.{50}")
            terminal.type(CTRL_C)
            terminal.expect(r"\[stopped\].*\n> ")
        terminal.type(CTRL_D)
