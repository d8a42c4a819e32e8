"""The router's peak memory under many open streams: python -m tests.bench.streams [COUNT...]"""

import argparse
import tempfile
from pathlib import Path

from tests.bench.markdown import print_table
from tests.support.cluster import serve
from tests.support.crowd import PATIENCE, Opener, open_grpc_stream, open_http_stream, run_together
from tests.support.lifecycle import peak_bytes
from tests.support.text_models import tiny_text_model


def measure(model: Path, opener: Opener, streams: int) -> tuple[float, float]:
    """The peak in MB before the streams, and after them."""
    with serve(model, "--threads", 1, "--max-waiting", streams, *PATIENCE) as server:
        idle = peak_bytes(server.process.popen.pid)
        run_together(server, opener, streams)
        return idle / 1e6, peak_bytes(server.process.popen.pid) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000])
    counts = parser.parse_args().counts
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        model = tiny_text_model(Path(folder))
        for front, opener in (("gRPC", open_grpc_stream), ("HTTP", open_http_stream)):
            for streams in counts:
                idle, peak = measure(model, opener, streams)
                each = (peak - idle) * 1000 / streams
                figures = [f"{idle:.0f}", f"{peak:.0f}", f"{peak / idle:.1f}", f"{each:.0f}"]
                rows.append([front, f"{streams:,}", *figures])
    print_table(["Front", "Streams", "Idle, MB", "Peak, MB", "Peak / idle", "kB a stream"], rows)


if __name__ == "__main__":
    main()
