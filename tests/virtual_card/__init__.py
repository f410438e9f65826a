"""A virtual NVIDIA card, on which the compiled CUDA kernels run without a GPU.

`python -m tests.virtual_card COMMAND...` runs a command with a `libcuda.so.1` of our own, built from `driver/`. The
compiler, the linker and NVIDIA's Python bindings are the real ones. `docs/architecture.md` says what it can find.
"""
