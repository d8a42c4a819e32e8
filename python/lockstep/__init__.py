"""A client for Lockstep's servers. `lockstep.v1` has the gRPC stubs, `lockstep.ops` the kernels."""

from lockstep.client import Options, Stream, TextModel

__all__ = ["Options", "Stream", "TextModel"]
