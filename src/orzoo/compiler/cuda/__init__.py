"""A game's step as a CUDA kernel, in which a warp of 32 threads takes one row.

`warp` writes scheduled loops for it, and `kernels` adds auto-reset and sampling. `nvrtc` compiles
that, and `card` launches it. `runner` plays a batch with it, and `checked` compares that with
eager.
"""
