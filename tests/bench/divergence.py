"""How far one model's predictions are from another's."""

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]


def kl_divergence(reference: Floats, other: Floats) -> Floats:
    """KL(reference || other) in nats, for each row of logits.

    With p the reference's distribution and d the difference of the logits less its mean under p,
    it is log E[exp d]. That subtracts no large sums, so f32 resolves 1e-10.
    """
    p = np.exp(reference - reference.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    d = other - reference
    d -= np.vecdot(p, d)[:, None]
    return np.asarray(np.log1p(np.vecdot(p, np.expm1(d) - d)))
