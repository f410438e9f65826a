"""What the kernels raise. Each message is a clause, for the caller to put in a sentence."""


class CardError(Exception):
    """The GPU's driver refused a call."""


class CardMemoryError(CardError):
    """The GPU has too little memory left."""


class WrongAnswerError(Exception):
    """The GPU failed its self-test."""
