"""Warp-cooperative kernels for NVIDIA GPUs. They mirror `oocore_kernels.cpu`, and need numba-cuda."""
