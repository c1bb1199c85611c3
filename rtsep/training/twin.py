"""The torch twin of `rtsep.dsp.network`. Tensors are (time, stream, position, channel)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, relu

from rtsep.dsp.architecture import COARSE, COARSE_POSITIONS, COMBS, FINE, GLOBAL, PITCHES, SQUEEZED, TAPPED_BINS, TAPS
from rtsep.dsp.bands import BANDS, SINGLE
from rtsep.dsp.features import FEATURES
from rtsep.dsp.guided import HINTS
from rtsep.dsp.network import Weights

Memory = dict[str, tuple[Tensor, Tensor]]
_PROFILE = 32


class Conv(nn.Module):
    """A convolution along frequency. The weight is (outputs, kernel * inputs), as the engine reads it."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, scale: float = 1.0) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        self.weight = nn.Parameter(torch.randn(outputs, kernel * inputs) * scale / (kernel * inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.view(len(self.weight), 1, self.kernel, -1).permute(0, 3, 1, 2)
        y = conv2d(x.permute(0, 3, 1, 2), weight, self.bias, (1, self.stride), (0, (self.kernel - self.stride) // 2))
        return y.permute(0, 2, 3, 1)


class Recurrent(nn.LSTM):
    """An LSTM along time, shared by all positions, added to its input."""

    def __init__(self, size: int, name: str) -> None:
        super().__init__(size, size)
        self.name = name
        with torch.no_grad():
            self.get_parameter("bias_hh_l0")[size : 2 * size] += torch.linspace(0, 3, size)  # a spread of memories

    def step(self, x: Tensor, memory: Memory) -> Tensor:
        y, (hidden, cell) = self(x.reshape(len(x), -1, x.shape[-1]), memory.get(self.name))
        memory[self.name] = hidden.detach(), cell.detach()
        return x + y.view(x.shape)


class Pitch(nn.Module):
    """Picks among candidate pitches and draws their harmonics. It starts as a bank of combs, and learns from there."""

    def __init__(self) -> None:
        super().__init__()
        self.salience, self.combs = nn.Linear(SINGLE * FEATURES, PITCHES), nn.Linear(PITCHES, BANDS * COMBS)
        pitches, hertz = torch.tensor(np.geomspace(70, 450, PITCHES))[:, None], torch.arange(SINGLE) * 31.25
        combs = torch.cos(2 * torch.pi * hertz / pitches) * (hertz > pitches / 2)
        matched = combs / (1 + hertz / 600)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.mul_(0.1)
            levels = self.salience.weight.view(PITCHES, SINGLE, FEATURES)[..., :2]
            levels += 0.5 * (matched - matched.mean(1, keepdim=True))[..., None]
            drawn = self.combs.weight.view(BANDS, COMBS, PITCHES)
            drawn[:SINGLE, 0] += combs.T
            drawn[:, 1] += torch.linspace(-1, 1, PITCHES)

    def forward(self, features: Tensor, prior: Tensor | float) -> Tensor:
        chances = (self.salience(features[:, :, :SINGLE].flatten(2)) + prior).softmax(2)
        return self.combs(chances).unflatten(2, (BANDS, COMBS))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pitch = Pitch()
        self.fine = Conv(FEATURES + COMBS, FINE, 4, 2, scale=1.4)
        self.coarse = Conv(FINE, COARSE, 4, 2, scale=1.4)
        self.position = nn.Parameter(0.1 * torch.randn(COARSE_POSITIONS, COARSE))

    def forward(
        self, features: Tensor, offset: Tensor | float = 0, pitches: Tensor | float = 0
    ) -> tuple[Tensor, Tensor]:
        fine = relu(self.fine(torch.cat([features, self.pitch(features, pitches)], dim=3)))
        return fine, relu(self.coarse(fine) + (self.position + offset))


class Context(nn.Module):
    """Looks at the whole spectrum every 16 ms, and guesses where the wanted speech is."""

    def __init__(self) -> None:
        super().__init__()
        self.local = Recurrent(COARSE, "local")
        self.squeeze = Conv(COARSE, SQUEEZED, 1)
        self.gather = nn.Linear(COARSE_POSITIONS * SQUEEZED, GLOBAL)
        self.whole = Recurrent(GLOBAL, "whole")
        self.scatter = nn.Linear(GLOBAL, COARSE_POSITIONS * SQUEEZED)
        self.mix = Conv(COARSE + SQUEEZED, COARSE, 3)
        self.guess = Conv(COARSE, BANDS // COARSE_POSITIONS, 1, scale=0.3)

    def forward(self, coarse: Tensor, memory: Memory, offset: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        local = self.local.step(coarse, memory)
        whole = self.whole.step(torch.tanh(self.gather(self.squeeze(local).flatten(2)) + offset), memory)
        scattered = self.scatter(whole).unflatten(2, (COARSE_POSITIONS, SQUEEZED))
        context = relu(self.mix(torch.cat([local, scattered], dim=3)))
        return context, self.guess(context).flatten(2).sigmoid()


class Detail(nn.Module):
    """Turns the context and some hints for each band into a filter, every hop."""

    def __init__(self, hints: int) -> None:
        super().__init__()
        self.hints = Conv(hints, COARSE, 4, 4, scale=0.3)
        self.recent = Recurrent(COARSE, "recent")
        self.widen = Conv(COARSE, 2 * FINE, 3)
        self.gains = Conv(FINE, 4, 3, scale=0.3)
        self.taps = Conv(FINE, 4 * TAPS, 3, scale=0.01)

    def forward(
        self, fine: Tensor, coarse: Tensor, context: Tensor, hints: Tensor, memory: Memory
    ) -> tuple[Tensor, Tensor]:
        """Gains (time, stream, BANDS, 2) and taps (time, stream, TAPPED_BINS, 2, TAPS).

        The axis of two is the last frame, filtered again with hindsight, and this one.
        """
        slow = context + self.hints(hints)
        if len(slow) < len(coarse):
            slow = slow.repeat_interleave(len(coarse) // len(slow), dim=0)
        recent = self.recent.step(slow + coarse, memory)
        wide = relu(self.widen(recent).reshape(fine.shape) + fine)
        taps = self.taps(wide[:, :, : TAPPED_BINS // 2 + 1])[:, :, :-1]
        gains = self.gains(wide).reshape(*fine.shape[:2], BANDS, 2)
        return gains.sigmoid(), taps.reshape(*fine.shape[:2], -1, 2, TAPS).tanh()


class Refiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.context, self.detail = Encoder(), Context(), Detail(HINTS)


class VoiceGate(nn.Module):
    """A refiner that is told about one voice. Its guess is that voice's share of the speech."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.context, self.detail = Encoder(), Context(), Detail(FEATURES)
        self.inspect, self.summarise = nn.Linear(BANDS, 128), nn.Linear(128, _PROFILE)
        self.to_position, self.to_gather = nn.Linear(_PROFILE, COARSE_POSITIONS * COARSE), nn.Linear(_PROFILE, GLOBAL)
        self.to_pitch, self.trust = nn.Linear(_PROFILE, PITCHES), Conv(COARSE, BANDS // COARSE_POSITIONS, 1, scale=0.3)

    def forward(
        self, split: Tensor, features: Tensor, described: Tensor, refined: tuple[Tensor, Tensor], memory: Memory
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The guess, and the gains and taps to use for the `refined` ones. `described` comes from `describe`."""
        profile = torch.tanh(self.summarise(relu(self.inspect(described)).mean(1)))
        position = self.to_position(profile).unflatten(1, (COARSE_POSITIONS, COARSE))
        fine, coarse = self.encoder(split, position, self.to_pitch(profile))
        context, guess = self.context(coarse, memory, self.to_gather(profile))
        trust = self.trust(context).flatten(2).sigmoid()[..., None]
        return guess, *_chain(trust, *refined, *self.detail(fine, coarse, context, features, memory))


def _chain(trust: Tensor, gains: Tensor, taps: Tensor, gate_gains: Tensor, gate_taps: Tensor) -> tuple[Tensor, Tensor]:
    heeded = trust * gains
    gains = heeded + (1 - trust)
    taps = taps * (heeded / (gains + 1e-9))[:, :, :TAPPED_BINS, :, None]
    first, second = (torch.view_as_complex(one.unflatten(4, (-1, 2))) for one in (taps, gate_taps))
    a, b = 1 + first[..., :1], 1 + second[..., :1]
    taps = torch.cat([a * b - 1, b * first[..., 1:] + a * second[..., 1:]], dim=4)
    return gains * gate_gains, torch.view_as_real(taps).flatten(4)


def forget(memory: Memory, stream: int, streams: int) -> None:
    for states in memory.values():
        for state in states:
            state.view(streams, -1)[stream] = 0


def weights(network: nn.Module) -> Weights:
    return {name: values.cpu().numpy() for name, values in network.state_dict().items()}


def load(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
