"""Tables of parameters on workers: those that models declare, and those that users make for their own."""
