"""Settings for all Python tests."""

import os
import sys

from tests.support.paths import BUILD, ROOT

# The Python package as the build has put it together.
sys.path.insert(0, str(BUILD / "python"))

# Tests start processes while channels are open. The children only exec, so gRPC's fork handlers
# would add nothing but stalls and log lines. It must be set before grpc is imported.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
# The suite tests the CPU and the simulated GPUs, also on a machine that has real ones.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# A developer's own keys would lock the tests out of their servers.
for variable in ("LOCKSTEP_API_KEY", "LOCKSTEP_ADMIN_KEY"):
    os.environ.pop(variable, None)
# Where scripts/setup unpacks prometheus and promtool.
os.environ["PATH"] += f"{os.pathsep}{ROOT / '.cache/prometheus/usr/bin'}"
