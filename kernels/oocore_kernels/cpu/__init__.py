"""Vectorised kernels for the CPU. `oocore_kernels.cuda` mirrors them."""
