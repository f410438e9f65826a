"""Scanners that turn the bytes of input files into arrays, with no Python object per token."""
