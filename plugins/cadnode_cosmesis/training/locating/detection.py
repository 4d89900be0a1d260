"""Training of one detector network (the paper's section 5.2.1)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from numpy.random import Generator

from cadnode_cosmesis.inference.locating.detection import TORSO
from cadnode_cosmesis.training.locating.augmentation import close_up_sample, torso_sample
from cadnode_cosmesis.training.locating.losses import Batch, losses
from cadnode_cosmesis.training.locating.network import Network, Outputs
from cadnode_cosmesis.training.locating.scenes import Scenes

_REPORT_EVERY = 50


def schedule(steps: int, peak: float) -> list[float]:
    """A learning rate for each step: it warms up, holds, then falls in a straight line."""
    warm_up = min(40, steps / 4 + 1)
    return [peak * min((k + 1) / warm_up, 1, (steps - k) / (0.7 * steps)) for k in range(steps)]


def fit_detector(network: Network, scenes: Scenes, rng: Generator, rates: Iterable[float]) -> Iterator[str]:
    """Train in place, a step for each learning rate. Now and then yield a line on how it goes."""
    layout = network.layout
    draw: Callable[..., tuple[object, ...]] = torso_sample if layout is TORSO else close_up_sample
    batch_size = 10 if layout is TORSO else 16
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.early_layers().requires_grad_(False)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.03, fused=True)
    # Half again as quick where the processor has it, and far slower where it has not.
    has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    totals: Counter[str] = Counter()
    for step, rate in enumerate(rates, start=1):
        optimiser.param_groups[0]["lr"] = rate
        samples = [draw(rng, scenes) for _ in range(batch_size)]
        batch = Batch(*(torch.from_numpy(np.array(part)) for part in zip(*samples, strict=True)))
        network.train()
        view = batch.view.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            outputs = network(view)
        terms = losses(Outputs(*(head.float() for head in outputs)), batch, layout)
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(weights, 10.0)
        optimiser.step()
        totals.update({name: term.item() for name, term in terms.items()})
        if step % _REPORT_EVERY == 0:
            means = (f"{name} {total / _REPORT_EVERY:.3f}" for name, total in totals.items())
            yield f"{layout.name} detector, step {step}: {', '.join(means)}"
            totals.clear()
