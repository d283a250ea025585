"""`python -m leastwise`."""

from leastwise.cli.main import main

if __name__ == "__main__":
    main()
