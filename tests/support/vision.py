"""The chats with images in tests/data/vision, and what transformers made of each."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tests.support.cluster import WorkerGroup
from tests.support.logits import Logits, finish_logits, start_logits
from tests.support.paths import TINY_MODELS, VISION_DATA

VISION_MODEL = TINY_MODELS / "gemma3"
OPEN_IMAGE = json.loads((VISION_MODEL / "config.json").read_text())["boi_token_index"]


@dataclass
class ImageChat:
    messages: list[dict[str, Any]]  # As Chat takes them, with the files' bytes.
    prompt: list[int]
    pixels: npt.NDArray[np.uint8]  # [image, y, x, channel], once resized.
    answer: list[int]  # The greedy one.
    logits: npt.NDArray[np.float32]  # For each token of the answer.

    def start(self, group: WorkerGroup, **fields: Any) -> Any:
        """Opens a Logits call on a worker, which takes ids and pixels."""
        positions = [index + 1 for index, token in enumerate(self.prompt) if token == OPEN_IMAGE]
        images = [
            {"position": position, "pixels": pixels.tobytes()}
            for position, pixels in zip(positions, self.pixels, strict=True)
        ]
        fields = {"max_tokens": len(self.answer), "sampling": {"temperature": 0}} | fields
        return start_logits(group.stub, self.prompt, images=images, **fields)

    def run(self, group: WorkerGroup, **fields: Any) -> Logits:
        return finish_logits(self.start(group, **fields))


def _load_chats() -> dict[str, ImageChat]:
    expected = np.load(VISION_DATA / "expected.npz")
    return {
        name: ImageChat(
            messages=[
                turn | {"images": [(VISION_DATA / f).read_bytes() for f in turn.get("images", [])]}
                for turn in turns
            ],
            prompt=expected[f"{name}/prompt"].tolist(),
            pixels=expected[f"{name}/pixels"],
            answer=expected[f"{name}/answer"].tolist(),
            logits=expected[f"{name}/logits"],
        )
        for name, turns in json.loads((VISION_DATA / "chats.json").read_text()).items()
    }


IMAGE_CHATS = _load_chats()
