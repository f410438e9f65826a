"""What the kernels raise. Each message is a clause, for the caller to put in a sentence."""


class CardError(Exception):
    """The GPU's driver refused a call."""


class CardMemoryError(CardError):
    """The GPU has too little memory left."""


class WrongAnswerError(Exception):
    """The GPU failed its self-test."""


def install_command(cuda_version: int) -> str:
    """The command that installs what the extra `cuda12` or `cuda13` holds. oocore itself is on no package index."""
    toolkit = " 'cuda-toolkit==13.0.*'" if cuda_version == 13 else ""
    return f"`pip install 'numba-cuda[cu{cuda_version}]>=0.30.4' 'cuda-core>=1.0'{toolkit}`"
