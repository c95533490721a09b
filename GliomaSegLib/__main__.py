"""The entry point of `python -m GliomaSegLib`."""

from .cli import main

if __name__ == "__main__":
    main()
