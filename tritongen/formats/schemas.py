"""JSON schemas for editors. `python -m tritongen.formats.schemas DIR` writes them."""

import json
import sys
from pathlib import Path

from tritongen.formats.cases import CaseFile
from tritongen.formats.spec import Spec


def schemas() -> dict[str, str]:
    return {
        f"{name}.schema.json": json.dumps(model.model_json_schema(), indent=2) + "\n"
        for name, model in (("spec", Spec), ("cases", CaseFile))
    }


if __name__ == "__main__":
    for file, text in schemas().items():
        Path(sys.argv[1], file).write_text(text, "utf-8")
