"""The `leakboard` command, run from a checkout."""

from bench.cli import main

if __name__ == "__main__":
    main()
