import sys

from portal.cli import program

if __name__ == "__main__":
    sys.exit(program())
