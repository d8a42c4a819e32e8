"""Where tests find the build's programs and optional data."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD_DIR", ROOT / "build")).resolve()
LOCKSTEP = BUILD / "bin" / "lockstep"
TEST_TOOLS = BUILD / "tests" / "bin"
# The same program on a simulated GPU. A build without CUDA has none.
SIMULATED = TEST_TOOLS / "lockstep_simulated"
IS_SANITIZED = any(
    "LOCKSTEP_SANITIZE:BOOL=ON" in cache.read_text() for cache in BUILD.glob("CMakeCache.txt")
)
TINY_MODELS = ROOT / "tests" / "data" / "tiny_models"
# Images, chats about them, and what transformers makes of those with the tiny Gemma 3.
VISION_DATA = ROOT / "tests" / "data" / "vision"
# Publishers' files, which the project may not copy. Tests skip without them.
PUBLISHER_DATA = Path(os.environ.get("LOCKSTEP_PUBLISHER_DATA", ROOT.parent / "shared" / "data"))
