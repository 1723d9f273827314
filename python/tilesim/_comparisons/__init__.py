"""Explains why a kernel's result differs from the user's reference.

`history` keeps how each tensor was made, by launches and by PyTorch's operators. When a comparison fails,
`replay` computes both sides again in float64, and `judge` sees whether they then agree. `rounding` and
`mismatch` write the two reports. Until then, only `history`, `launches`, `hooks` and
`_torch.recording` run.
"""
