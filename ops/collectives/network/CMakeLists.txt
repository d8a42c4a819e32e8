# Apart from lockstep_ops, so that only what forms groups of ranks needs Gloo.
lockstep_library(network_collectives PUBLIC lockstep_ops PRIVATE gloo)
