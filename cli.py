"""`python cli.py ...` is `oocore ...`."""

from oocore.commands import main

if __name__ == "__main__":
    main()
