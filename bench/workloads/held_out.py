"""More parts of models for Inductor. They say how fast tilesim is on code that it was not tuned for.

Whoever profiles one of these moves it to inductor.py, and writes another.
"""

import functools

import torch
import torch.nn.functional as F

from . import inductor
from .inductor import bfloat16, tokens

HELD_OUT = {}
part = functools.partial(inductor.part, into=HELD_OUT)


@part((4, 256, 1024), (4, 256, 1024), (1024,), (1024,))
def gpt2_add_and_norm(x, residual, gain, shift):
    return F.layer_norm(x + residual, (1024,), gain, shift)


@part((4, 256, 3072))
def gpt2_tanh_gelu(x):
    return F.gelu(x, approximate="tanh")


@part((4, 256, 3 * 768))
def gpt2_split_keys(x):
    return x[..., 768:1536].view(4, 256, 12, 64).permute(0, 2, 3, 1).contiguous()


@part((2, 12, 320, 320))
def gpt2_causal_softmax(scores):
    place = torch.arange(320, device=scores.device)
    return scores.masked_fill(place[None, :] > place[:, None], float("-inf")).softmax(-1)


@part((96, 50257), tokens(50257, 96))
def gpt2_loss(logits, labels):
    return F.cross_entropy(logits, labels)


@part((2, 256, 16, 256), (256, 1, 128), (256, 1, 128))
def gptj_rotary(q, cos, sin):
    even, odd = q[..., ::2], q[..., 1::2]
    return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)


@part(bfloat16(128, 32000))
def gemma_soft_cap(logits):
    return 30 * torch.tanh(logits / 30)


@part((4, 8, 256, 256), tokens(32, 256, 256), (32, 8))
def t5_position_bias(scores, buckets, table):
    return scores + F.embedding(buckets, table).permute(2, 0, 1)


@part((1024, 2, 1024), (1024, 2))
def mixtral_combine(outputs, gates):
    return (outputs * gates.softmax(-1)[..., None]).sum(1)


@part((16, 192, 768), (16, 192))
def sentence_pooling(states, scores):
    kept = (scores > 0)[..., None]
    return F.normalize((states * kept).sum(1) / kept.sum(1).clamp(min=1), dim=-1)


@part((2, 384, 1500), (1500, 384))
def whisper_positions(x, positions):
    return (F.gelu(x).transpose(1, 2) + positions).contiguous()


@part((512, 2048), (512, 512))
def lstm_cell(gates, cell):
    admit, forget, candidate, release = gates.chunk(4, 1)
    return release.sigmoid() * (forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()).tanh()


@part((8, 120, 56, 56), (8, 120, 1, 1))
def mobilenet_excite(x, gate):
    return F.hardswish(x) * F.hardsigmoid(gate)


@part((8, 192, 40, 40), (8, 32, 40, 40))
def densenet_concatenate(features, grown):
    return torch.cat([features, grown], 1)


@part((8, 128, 56, 56))
def densenet_transition(x):
    return F.avg_pool2d(x.relu(), 2)


@part((2, 48, 180, 160))
def espcn_pixel_shuffle(x):
    return F.pixel_shuffle(x, 4)


@part((2, 64, 128, 128))
def cyclegan_norm_and_pad(x):
    return F.pad(F.instance_norm(x).relu(), (1, 1, 1, 1), mode="reflect")


@part((16, 64, 56, 56), (16, 64, 56, 56))
def batch_norm_gain_gradient(gradient, normalized):
    return (gradient * normalized).sum((0, 2, 3))


@part((24, 384, 384), (24, 384, 384))
def softmax_gradient(gradient, weights):
    return weights * (gradient - (gradient * weights).sum(-1, keepdim=True))


@part((2048, 2048))
def quantize_rows(x):
    return (x * (127 / x.abs().amax(-1, keepdim=True))).round().clamp(-127, 127).to(torch.int8)
