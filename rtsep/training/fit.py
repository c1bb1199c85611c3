"""The optimisation loop that every network is trained by. It can be stopped and resumed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from pytorch_optimizer import SOAP
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

Losses = Iterator[dict[str, Tensor]]
_WARM_UP_STEPS = 60
_SAVE_EVERY = 200


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    decay: float = 0.0  # the last fraction of the steps, over which the rate falls to zero

    def scaled(self, factor: float) -> "Schedule":
        return replace(self, steps=max(1, round(self.steps * factor)))

    def rate(self, step: int) -> float:
        falling = (1 - step / self.steps) / self.decay if self.decay else 1
        return self.learning_rate * min(1, (step + 1) / _WARM_UP_STEPS, falling)


def fit(
    network: nn.Module,
    losses: Callable[[Generator], Losses],
    schedule: Schedule,
    checkpoint: Path,
    seed: int,
    report: Callable[[int, dict[str, float]], None],
) -> None:
    """Train `network` on the terms that `losses` yields, and leave it holding the average of its last weights."""
    # SOAP's second-order steps cost 6% of the time here, and steps are what two cores are short of.
    optimiser = SOAP(network.parameters(), weight_decay=0.02, precondition_frequency=20, max_precondition_dim=512)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.995))
    first = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=next(network.parameters()).device)
        network.load_state_dict(saved["network"])
        average.load_state_dict(saved["average"])
        optimiser.load_state_dict(saved["optimiser"])
        first = saved["step"]
    batches = losses(np.random.default_rng([seed, first, schedule.steps]))
    for step, terms in zip(range(first + 1, schedule.steps + 1), batches, strict=False):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate(step - 1)
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        if nn.utils.clip_grad_norm_(network.parameters(), 8.0).isfinite():
            optimiser.step()
        average.update_parameters(network)
        report(step, {name: term.item() for name, term in terms.items()})
        if step % _SAVE_EVERY == 0 or step == schedule.steps:
            parts: dict[str, Any] = {"network": network, "average": average, "optimiser": optimiser}
            torch.save(
                {"step": step, **{name: part.state_dict() for name, part in parts.items()}},
                unfinished := checkpoint.with_suffix(".part"),
            )
            unfinished.replace(checkpoint)
    network.load_state_dict(average.module.state_dict())
