"""Random numbers as a pure function of (seed, step, purpose).

Draw i of a step is SplitMix64's output at position step·2³² + i of a sequence that starts at
hash(seed) + hash(purpose). There is no state to save, so a resumed run continues exactly, and
since only tensor operations are used the same code runs under vmap and on any device.
"""

import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


_INCREMENT = _signed(0x9E3779B97F4A7C15)
_STEP_INCREMENT = _signed(_INCREMENT << 32)
_MIX_ROUNDS = ((30, _signed(0xBF58476D1CE4E5B9)), (27, _signed(0x94D049BB133111EB)))


def stable_hash(*parts: int | str) -> int:
    """A signed 64-bit hash that is the same in every process and release."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@functools.cache  # never dropped: a CUDA graph goes on reading them where they lay
def _positions(purpose: str, count: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.arange(count, device=device) * _INCREMENT + stable_hash("purpose", purpose)


def _xor_shifted(state: Tensor, shift: int) -> Tensor:
    """The mask makes the shift a logical one."""
    return state ^ ((state >> shift) & ((1 << (64 - shift)) - 1))


@dataclass(frozen=True)
class Streams:
    """The random numbers of one step. Asking twice for one purpose gives the same numbers.

    `key` is a scalar for one run and [runs] for a stack; draws have shape key.shape + shape.
    """

    key: Tensor

    @classmethod
    def of(cls, seed: int | Sequence[int], device: torch.device | str = "cpu") -> "Streams":
        """The streams of step 0."""
        if isinstance(seed, int):
            return cls(torch.tensor(stable_hash("seed", seed), device=device))
        return cls(torch.tensor([stable_hash("seed", each) for each in seed], device=device))

    def after(self, steps: int | Tensor) -> "Streams":
        offset = steps * _STEP_INCREMENT
        return Streams(self.key + (_signed(offset) if isinstance(offset, int) else offset))

    def _mixed(self, purpose: str, count: int) -> Tensor:
        """SplitMix64 but for its last xor-shift. int64 arithmetic wraps, as the mix needs."""
        state = self.key[..., None] + _positions(purpose, count, self.key.device)
        for shift, multiplier in _MIX_ROUNDS:
            state = _xor_shifted(state, shift) * multiplier
        return state

    def _top_bits(self, purpose: str, shape: Sequence[int], bits: int) -> Tensor:
        """Integers in [-2^(bits-1), 2^(bits-1))."""
        # SplitMix64's last xor-shift leaves the top 31 bits alone, so it is skipped.
        state = self._mixed(purpose, math.prod(shape))
        return (state >> (64 - bits)).reshape((*self.key.shape, *shape))

    def coarse_uniform(self, purpose: str, shape: Sequence[int]) -> Tensor:
        """float32 in (0, 1), on a grid of 2¹⁶ points: four from each hash, for per-pixel noise."""
        count = math.prod(shape)
        quarters = _xor_shifted(self._mixed(purpose, math.ceil(count / 4)), 31).view(torch.int16)
        values = quarters[..., :count].float().add_(2**15 + 0.5).mul_(2.0**-16)
        return values.reshape((*self.key.shape, *shape))

    def uniform(self, purpose: str, shape: Sequence[int]) -> Tensor:
        """float32 in (0, 1), on a grid of 2²³ points."""
        return (self._top_bits(purpose, shape, 23).float() + (2**22 + 0.5)) * 2.0**-23

    def normal(self, purpose: str, shape: Sequence[int]) -> Tensor:
        """Standard normal float32, by the inverse CDF; the largest magnitude is 5.4."""
        centred = (self._top_bits(purpose, shape, 24).float() + 0.5) * 2.0**-23  # in (-1, 1)
        return torch.erfinv(centred) * math.sqrt(2)

    def integers(self, purpose: str, shape: Sequence[int], high: int) -> Tensor:
        """int64 in [0, high). The remainder's bias is below high / 2⁶³."""
        return self._top_bits(purpose, shape, 63) % high

    def permutations(self, purpose: str, count: int, length: int) -> Tensor:
        """[count, length]: each row is an independent permutation of range(length)."""
        return self._top_bits(purpose, (count, length), 63).argsort(dim=-1)
