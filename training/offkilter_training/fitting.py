"""The gradient-descent loop that detectors share."""

import copy
import math
from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor

from offkilter.cli.output import progress_bar
from offkilter_training.detector import Settings
from offkilter_training.history import History, spread_evenly

_MAX_HELD_OUT = 4096


class NetworkSettings(Settings):
    """Settings of detectors that are fitted by gradient descent."""

    epochs: int = Field(30, ge=1, description="The most passes over the training windows")
    epoch_windows: int = Field(20_000, ge=1, description="The most windows drawn for one pass")
    patience: int = Field(5, ge=1, description="Stop after this many passes with no gain")
    batch_size: int = Field(64, ge=4, description="Windows per step")
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size")


def fit_windows(
    network: torch.nn.Module,
    loss: Callable[[Tensor], Tensor],
    history: History,
    length: int,
    settings: NetworkSettings,
    betas: tuple[float, float] = (0.9, 0.999),
) -> None:
    """Minimise `loss` on normal windows, and keep the epoch that does best on held-out ones."""
    ends = history.ends(length)
    held_out = spread_evenly(history.ends(length, held_out=True), _MAX_HELD_OUT)
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, betas, fused=True)
    best_loss, best_epoch, best_state = math.inf, 0, copy.deepcopy(network.state_dict())
    with progress_bar("Training", settings.epochs) as advance:
        for epoch in range(settings.epochs):
            network.train()
            drawn = ends[torch.randperm(len(ends))[: settings.epoch_windows]]
            for batch in _batches(drawn, settings.batch_size):
                optimizer.zero_grad()
                loss(history.windows(batch, length)).backward()
                optimizer.step()

            network.eval()
            with torch.no_grad():
                batches = _batches(held_out, 4 * settings.batch_size)
                held_out_loss = sum(float(loss(history.windows(b, length))) for b in batches)
            advance(1)
            if held_out_loss < best_loss:
                best_loss, best_epoch = held_out_loss, epoch
                best_state = copy.deepcopy(network.state_dict())
            elif epoch - best_epoch >= settings.patience:
                break
    network.load_state_dict(best_state)


def _batches(ends: Tensor, size: int) -> tuple[Tensor, ...]:
    """Batches of nearly equal size, so that none is too small for batch statistics."""
    return ends.tensor_split(math.ceil(len(ends) / size))
