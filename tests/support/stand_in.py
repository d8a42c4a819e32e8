"""Serves a Python object in place of a worker."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from tests.support.cluster import ANY_PORT
from tests.support.protos import worker_pb2_grpc


@contextmanager
def serve_as_worker(stand_in: object) -> Iterator[str]:
    """Gives the address. `stand_in` has the methods that a router calls."""
    servicer = worker_pb2_grpc.WorkerServicer()  # It refuses the other methods.
    for method in ("Describe", "Session", "BulkSession"):
        setattr(servicer, method, getattr(stand_in, method))
    with ThreadPoolExecutor(8) as threads:
        server = grpc.server(threads)
        worker_pb2_grpc.add_WorkerServicer_to_server(servicer, server)
        port = server.add_insecure_port(ANY_PORT)
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(grace=None).wait()
