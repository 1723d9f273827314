"""Parts of well-known models, between their matmuls. Inductor writes the kernels when the benchmark runs."""

import torch
import torch.nn.functional as F

from .registry import integers, normal

INDUCTOR = {}


def part(*inputs, into=INDUCTOR):
    """An input is the shape of a float32 tensor, or a function that makes a tensor on a device."""

    def register(function):
        def build(device, big):
            tensors = [
                each(device) if callable(each) else normal(device, *each, seed=seed)
                for seed, each in enumerate(inputs)
            ]
            compiled = torch.compile(function)
            return lambda: compiled(*tensors), lambda: function(*tensors)

        into[function.__name__] = build
        return function

    return register


def bfloat16(*shape):
    return lambda device: normal(device, *shape, dtype=torch.bfloat16)


def tokens(vocabulary, *shape):
    return lambda device: integers(device, vocabulary, *shape, dtype=torch.int64)


@part(bfloat16(2, 512, 2048), bfloat16(2048))
def llama_rms_norm(x, gain):
    wide = x.float()
    return gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


@part((2, 512, 16, 128), (512, 128), (512, 128))
def llama_rotary(q, cos, sin):
    q = q.transpose(1, 2)
    return q * cos + torch.cat([-q[..., 64:], q[..., :64]], -1) * sin


@part(bfloat16(512, 2 * 5504))
def llama_swiglu(x):
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up


@part(bfloat16(2, 4, 512, 128))
def llama_repeat_kv(k):
    return k[:, :, None].expand(2, 4, 4, 512, 128).reshape(2, 16, 512, 128)


@part((64, 32000))
def llama_greedy(logits):
    return logits.argmax(-1)


@part(tokens(8000, 8, 384), (8000, 768), (384, 768), (768,), (768,))
def bert_embeddings(ids, words, positions, gain, shift):
    return F.layer_norm(F.embedding(ids, words) + positions, (768,), gain, shift)


@part((2, 384, 3072), (3072,))
def bert_gelu(x, bias):
    return F.gelu(x + bias)


@part((2, 12, 384, 384), (2, 1, 1, 384))
def bert_softmax(scores, mask):
    return (scores / 8 + mask).softmax(-1)


@part((8, 12, 384, 64))
def bert_merge_heads(x):
    return x.transpose(1, 2).reshape(8, 384, 768)


@part((3072, 768))
def bert_bias_gradient(gradient):
    return gradient.sum(0)


@part((16, 3, 224, 224))
def vit_patches(image):
    return image.view(16, 3, 14, 16, 14, 16).permute(0, 2, 4, 3, 5, 1).reshape(16, 196, 768)


@part((8, 56, 56, 96))
def swin_windows(x):
    shifted = torch.roll(x, (-3, -3), (1, 2))
    return shifted.view(8, 8, 7, 8, 7, 96).permute(0, 1, 3, 2, 4, 5).reshape(-1, 49, 96)


@part((8, 128, 56, 56), (8, 128, 56, 56), (128,), (128,), (128,), (128,))
def resnet_block_end(x, shortcut, mean, deviation, gain, shift):
    return F.relu(F.batch_norm(x, mean, deviation * deviation, gain, shift) + shortcut)


@part((4, 64, 112, 112))
def resnet_max_pool(x):
    return F.max_pool2d(x, 3, 2, 1)


@part((32, 2048, 7, 7))
def resnet_average_pool(x):
    return x.mean((2, 3))


@part((16, 232, 28, 28))
def shufflenet_shuffle(x):
    return x.view(16, 2, 116, 28, 28).transpose(1, 2).reshape(16, 232, 28, 28)


@part((2, 320, 64, 64), (320,), (320,))
def unet_group_norm(x, gain, shift):
    return F.silu(F.group_norm(x, 32, gain, shift))


@part((2, 320, 32, 32))
def unet_upsample(x):
    return F.interpolate(x, scale_factor=2.0)


@part((8, 96, 56, 56), (96,), (96,))
def convnext_layer_norm(x, gain, shift):
    return F.layer_norm(x.permute(0, 2, 3, 1), (96,), gain, shift)


@part((768, 3072), (768, 3072), (768, 3072), (768, 3072))
def adam_step(weight, gradient, mean, deviation):
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * deviation * deviation + 0.001 * gradient * gradient
    return weight - 1e-3 * mean / (square.sqrt() + 1e-8)
