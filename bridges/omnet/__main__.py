"""Compile our routing model against your installation of OMNeT++ 6, whose tools must be on the PATH."""

import argparse
import shlex
import sys
from pathlib import Path

from bridges.omnet.own_model import compile_model
from envs_native.settings import InputError


def main() -> int:
    parser = argparse.ArgumentParser("python -m bridges.omnet", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the binary is put")
    folder = parser.parse_args().folder
    try:
        print(f"Wrote {compile_model(folder)}. Use it with env.simulator=omnet {shlex.quote(f'env.omnet={folder}')}")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
