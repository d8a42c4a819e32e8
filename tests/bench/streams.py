"""The router's peak memory under many open streams: python -m tests.bench.streams [COUNT...]"""

import argparse
import io
import re
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.support.cluster import serve
from tests.support.crowd import PATIENCE, Opener, open_grpc_stream, open_http_stream, run_together
from tests.support.text_models import tiny_text_model


def peak_megabytes(pid: int) -> float:
    match = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert match is not None
    return int(match[1]) * 1024 / 1e6


def measure(model: Path, opener: Opener, streams: int) -> tuple[float, float]:
    """The peak before the streams, and after them."""
    with (
        redirect_stdout(io.StringIO()),  # The server's log.
        serve(model, "--threads", 1, "--max-waiting", streams, *PATIENCE) as server,
    ):
        idle = peak_megabytes(server.process.popen.pid)
        run_together(server, opener, streams)
        return idle, peak_megabytes(server.process.popen.pid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000])
    counts = parser.parse_args().counts
    print("| Front | Streams | Idle, MB | Peak, MB | Peak / idle | kB a stream |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        model = tiny_text_model(Path(folder))
        for front, opener in (("gRPC", open_grpc_stream), ("HTTP", open_http_stream)):
            for streams in counts:
                idle, peak = measure(model, opener, streams)
                each = (peak - idle) * 1000 / streams
                print(
                    f"| {front} | {streams:,} | {idle:.0f} | {peak:.0f} | {peak / idle:.1f} "
                    f"| {each:.0f} |"
                )


if __name__ == "__main__":
    main()
