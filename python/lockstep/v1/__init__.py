"""The messages and stubs that protoc generates from the package `lockstep.v1`."""
