"""Reading and writing the site's own small files."""

import os
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from computations.errors import BadInput
from workers.protocol.packing import Buffer


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML in UTF-8: {error}") from None


def replace_file(path: Path, content: Buffer, durable: bool = True) -> None:
    """Write all of the file or none of it, readable by its owner only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
