import argparse
import csv
import sys
from pathlib import Path
from typing import Any

import numpy as np

from computations.errors import BadInput
from computations.result_files import spreadsheet_cell, write_result
from computations.saved_model import MODEL_FILE, RESEARCH_ONLY, read_model
from workers.site.new_data import LocalData


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" is not of the form NAME=VALUE')
    return name.strip(), value.strip()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help=f"a {MODEL_FILE}, or the folder of the step that made it")
    parser.add_argument("path", type=Path, help="a table, an image, a scan, or a folder of images or scans")
    parser.add_argument("--table", type=Path, help="further columns, joined on the first")
    pairs: dict[str, Any] = {"type": _pair, "action": "append", "default": []}
    parser.add_argument("--column", metavar="VARIABLE=HEADER", help="where a column has another name", **pairs)
    parser.add_argument("--set", metavar="VARIABLE=VALUE", help="one value for everyone, such as site=A", **pairs)
    parser.add_argument("--missing", metavar="CODE", action="append", default=[], help="a code for a missing value")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write the table, maps, overlays and a report")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    model = read_model(arguments.model / MODEL_FILE if arguments.model.is_dir() else arguments.model)
    out = arguments.out
    if out and out.exists() and any(out.iterdir()):
        raise BadInput(f"{out} is not empty. Name a new folder")
    predict = model.predictor()
    new = LocalData(
        model, arguments.path, arguments.table, dict(arguments.column), dict(arguments.set), tuple(arguments.missing)
    )
    result = predict(model, new)
    result.warnings = [RESEARCH_ONLY, *new.left_out, *result.warnings]
    if out:
        from computations.catalogue import find_computation
        from computations.report.page import write_report

        title = find_computation(model.computation).title
        write_result(out, result, {"step": "predictions", "computation": model.computation, "title": title})
        write_report(out / "report.html", "Predictions", "", [out])
    columns, writer = result.tables[0].columns, csv.writer(sys.stdout, lineterminator="\n")
    rows = zip(*(one.tolist() if isinstance(one, np.ndarray) else one for one in columns.values()), strict=True)
    writer.writerows(map(spreadsheet_cell, row) for row in (columns, *rows))
    print(*result.warnings, sep="\n", file=sys.stderr)
