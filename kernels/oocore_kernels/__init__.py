"""Compiled kernels: arrays in, arrays out. Private to oocore."""
