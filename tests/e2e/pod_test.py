"""`lockstep worker` as a pod runs it: identity, local ranks, the status port and draining."""

import os
import signal
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

import psutil
import pytest

from tests.support import cluster
from tests.support.checkpoints import RANDOM, TINY
from tests.support.cluster import ANY_PORT, HANG_GUARD, Process, free_ports, wait_until
from tests.support.grpc_calls import answer, start_stream
from tests.support.http_clients import parse_strictly
from tests.support.lifecycle import assert_quiet_exit, failure, is_gone, run
from tests.support.scrape import Scrape

STEPS = "lockstep_step_duration_seconds_count"


def fetch(url, method="GET"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, method=method), timeout=HANG_GUARD) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def samples(url, name):
    """The values of one metric of the ranks, by model, replica and rank."""
    return {
        (sample.labels["model"], sample.labels["replica"], sample.labels["rank"]): sample.value
        for sample in Scrape(fetch(f"{url}/metrics")[1]).matching(name)
        if "rank" in sample.labels
    }


class Pod(Process):
    def __init__(self, *flags, model=TINY, **variables):
        words = ("worker", "--model", model, "--device", "cpu", "--http", ANY_PORT, *flags)
        super().__init__(*words, env=os.environ | variables)

    @property
    def url(self):
        return self.wait_for(r"probes and metrics are at (http://[\d.:]+)")[1]

    def probes(self):
        return fetch(f"{self.url}/healthz")[0], fetch(f"{self.url}/readyz")[0]

    def await_ready(self):
        wait_until(lambda: self.probes() == (200, 200), "the pod is ready")


def leader_worker_set(stack, pods, *flags, **how):
    """The pods of one group, all with the same command."""
    flags = ("--group-from", "lws", "--listen", f"127.0.0.1:{free_ports(1)[0]}", *flags)
    group = {"LWS_LEADER_ADDRESS": "127.0.0.1", "LWS_GROUP_SIZE": str(pods)}
    for index in range(pods):
        yield stack.enter_context(Pod(*flags, **group, LWS_WORKER_INDEX=str(index), **how))


def test_two_pods_of_two_ranks_answer_as_one_process_and_show_each_rank():
    with ExitStack() as stack:
        starting = leader_worker_set(stack, 2, "--local-ranks", 2, "--replica", 7)
        first = next(starting)
        first.address()
        assert first.probes() == (200, 503)
        second = next(starting)
        first.await_ready()
        second.await_ready()
        with cluster.router([first.address()]) as server, cluster.serve(TINY) as reference:
            assert answer(server) == answer(reference)
        for pod, ranks in ((first, "01"), (second, "23")):
            steps = samples(pod.url, STEPS)
            assert set(steps) == {("llama", "7", rank) for rank in ranks}
            assert min(steps.values()) >= 7
        assert fetch(f"{first.url}/v1/models")[0] == 404
        assert fetch(f"{first.url}/metrics", "POST")[0] == 405

        second.popen.terminate()
        assert_quiet_exit(second)
        assert_quiet_exit(first)


def run_without_model(folder, variables, flags):
    """The empty `folder` ends it before it calls anyone."""
    env = os.environ | dict(pair.split("=") for pair in variables.split())
    return run("worker", "--model", folder, "--listen", ANY_PORT, *flags.split(), env=env)


LWS = "LWS_LEADER_ADDRESS=llm-5.localhost LWS_GROUP_SIZE=2 LWS_WORKER_INDEX=1"


@pytest.mark.parametrize(
    ("variables", "flags", "place"),
    [
        ("POD_NAME=my-llm-8", "statefulset", "rank 0 of 1 in replica 8"),
        (
            "POD_NAME=my-llm-8",
            "statefulset --tp 6 --local-ranks 2 --peer-domain localhost --listen 127.0.0.1:9",
            "rank 4 of 6 in replica 2, led by my-llm-6.localhost:9",
        ),
        (
            LWS,
            "lws --local-ranks 4 --listen 127.0.0.1:9",
            "rank 4 of 8 in replica 5, led by llm-5.localhost:9",
        ),
    ],
)
def test_a_pod_finds_its_place(tmp_path, variables, flags, place):
    done = run_without_model(tmp_path, variables, f"--group-from {flags}")
    assert f"this pod has {place}\n" in done.stderr


@pytest.mark.parametrize(
    ("variables", "flags", "message"),
    [
        ("", "--group-from nomad", "statefulset"),
        ("POD_NAME=web", "--group-from statefulset", 'POD_NAME is "web"'),
        ("POD_NAME=web-+1", "--group-from statefulset", "NAME-NUMBER"),
        ("POD_NAME=web-1", "--group-from statefulset --tp 2", "needs --peer-domain"),
        ("POD_NAME=web-1", "--group-from statefulset --rank 0", "takes no --rank"),
        ("POD_NAME=web-1", "--group-from statefulset --tp 3 --local-ranks 2", "a multiple of"),
        ("", "--group-from lws", "needs LWS_LEADER_ADDRESS"),
        (f"{LWS} LWS_GROUP_SIZE=0", "--group-from lws", 'LWS_GROUP_SIZE is "0"'),
        (f"{LWS} LWS_WORKER_INDEX=2", "--group-from lws", "from 0 to 1"),
        (LWS, "--group-from lws --tp 2 --local-ranks 2", "times --local-ranks (2) is 4"),
        (LWS, "--group-from lws", "a port that is not 0"),
        (LWS, "--group-from lws --peer-domain x", "is for --group-from statefulset"),
        ("", "--local-ranks 0", "--local-ranks is 0"),
        ("", "--tp 4 --local-ranks 2 --rank 1", "--rank is 1; it must be a multiple"),
        ("", "--tp 2 --local-ranks 2 --gpus 0", "one for each rank: 2"),
        ("", "--replica é", "ASCII"),
        ("", "--http 127.0.0.1", "expected HOST:PORT"),
    ],
)
def test_a_place_that_makes_no_sense_is_refused(tmp_path, variables, flags, message):
    done = run_without_model(tmp_path, variables, flags)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(("local_ranks", "signalled"), [(1, [0]), (1, [1]), (2, [1, 0])])
def test_sigterm_on_any_pod_drains_the_group(endless_config, local_ranks, signalled):
    with ExitStack() as stack:
        flags = (*RANDOM, "--local-ranks", local_ranks, "--drain-timeout", HANG_GUARD)
        pods = list(leader_worker_set(stack, 2, *flags, model=endless_config))
        for pod in pods:
            pod.await_ready()
        stream = start_stream(stack.enter_context(cluster.router([pods[0].address()])))

        def steps():
            return max(samples(pods[1].url, STEPS).values())

        for pod in (pods[index] for index in signalled):
            pod.popen.terminate()
            wait_until(lambda pod=pod: pod.probes() == (200, 503), "the pod is unready")
            wait_until(lambda: pods[0].probes() == (200, 503), "the leader is unready")
        before = steps()
        wait_until(lambda: steps() > before + 20, "the stream has gone on")
        stream.cancel()
        for pod in pods:
            assert_quiet_exit(pod)


def test_pods_that_flags_place_form_a_group_over_the_network():
    flags = ("--tp", 4, "--local-ranks", 2, "--transport", "network")
    with (
        Pod(*flags, "--listen", ANY_PORT) as first,
        Pod(*flags, "--rank", 2, "--leader", first.address()) as second,
    ):
        second.await_ready()
        assert set(samples(second.url, "lockstep_build_info")) == {("llama", "0", r) for r in "23"}
        second.wait_for(r"rank 3\] connecting to the other ranks over the network")
        first.popen.terminate()
        assert_quiet_exit(first)
        assert_quiet_exit(second)


def test_a_drain_ends_at_its_timeout(endless_config):
    flags = ("--tp", 2, "--local-ranks", 2, "--listen", ANY_PORT, "--drain-timeout", 0.2)
    with Pod(*RANDOM, *flags, model=endless_config) as pod:
        with cluster.router([pod.address()]) as server:
            stream = start_stream(server)
            pod.popen.terminate()
            assert pod.wait() == 0
            stream.cancel()
        warnings = [line for line in pod.lines if "--drain-timeout" in line]
        assert len(warnings) == 1 and "rank 0" in warnings[0]
        assert " error " not in pod.log


@pytest.mark.parametrize("victim", ["launcher", 0, 2])
def test_local_ranks_end_together(victim):
    with Pod("--tp", 3, "--local-ranks", 3, "--listen", ANY_PORT) as pod:
        pod.await_ready()
        ranks = sorted(pod.workers(), key=lambda rank: rank.cmdline()[3])
        assert len(ranks) == 3
        if victim == "launcher":
            ranks[1].suspend()
            pod.popen.kill()
        else:
            ranks[victim].kill()
            assert f"rank {victim} was killed by SIGKILL" in failure(pod)
        wait_until(lambda: all(map(is_gone, ranks)), "the ranks are gone")


def test_a_local_rank_that_cannot_load_says_why():
    with Pod("--tp", 2, "--local-ranks", 2, "--listen", ANY_PORT, "--context", 10**6) as pod:
        assert "failed: --context is 1000000" in failure(pod)


def test_a_frozen_rank_turns_its_pod_unready_and_stalls_no_scrape():
    flags = ("--listen", ANY_PORT, "--step-timeout", 10 * HANG_GUARD)
    with Pod(
        "--group-from", "statefulset", "--tp", 2, "--local-ranks", 2, *flags, POD_NAME="a-3"
    ) as pod:
        pod.await_ready()
        frozen = pod.workers()[0]
        frozen.suspend()
        wait_until(lambda: time.sleep(0.1) or pod.probes() == (200, 503), "the pod is unready")
        assert set(samples(pod.url, "lockstep_build_info")) == {("llama", "3", r) for r in "01"}
        frozen.resume()
        pod.await_ready()


def test_local_ranks_get_the_configuration_and_the_token_in_secret(tmp_path):
    token = "the-token-of-this-test"
    config = tmp_path / "worker.yaml"
    config.write_text("tp: 2\nlocal_ranks: 2\nlog_format: json\ncontext: 64\n")
    with Pod("--listen", ANY_PORT, "--config", config, LOCKSTEP_CLUSTER_TOKEN=token) as pod:
        pod.await_ready()
        address = pod.wait_for(r"listening on ([\d.:]+)")[1]
        for rank in psutil.Process(pod.popen.pid).children():
            assert token not in f"{rank.cmdline()} {rank.environ()}"
        with cluster.router(
            [address], env=os.environ | {"LOCKSTEP_CLUSTER_TOKEN": token}
        ) as server:
            assert len(answer(server)) == 8
        with Process("router", "--workers", address, "--grpc", ANY_PORT) as stranger:
            assert "cluster token" in failure(stranger)
        pod.popen.send_signal(signal.SIGINT)
        assert pod.wait() == 0
    lines = [parse_strictly(line) for line in pod.lines]
    assert {line["process"] for line in lines} == {"worker", "rank 0", "rank 1"}
    assert "context of 64 tokens" in pod.log


def test_serve_shows_the_series_of_its_workers():
    with cluster.serve(TINY, "--tp", 2, "--replicas", 2) as server:
        answer(server)
        ranks = {("llama", replica, rank) for replica in "01" for rank in "01"}
        wait_until(lambda: set(samples(server.http_url, STEPS)) == ranks, "all ranks have reported")
        first = sum(samples(server.http_url, STEPS).values())
        answer(server)
        wait_until(lambda: sum(samples(server.http_url, STEPS).values()) > first, "steps are live")
