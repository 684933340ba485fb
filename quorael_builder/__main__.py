"""`python -m quorael_builder`, which is also what `accelerate launch -m` starts."""

from quorael_builder.cli import main

if __name__ == "__main__":
    main()
