"""Writes the model's enumerations as a C++ header, so that each is declared once."""

import runpy
import sys
from enum import IntEnum
from pathlib import Path


def declaration(enumeration: type[IntEnum]) -> str:
    members = "".join(f"  {member.name} = {member.value},\n" for member in enumeration)
    return f"enum class {enumeration.__name__} : uint8_t {{\n{members}}};\n"


def main(source: str, header: Path) -> None:
    declarations = [
        declaration(value)
        for value in runpy.run_path(source).values()
        if isinstance(value, type) and issubclass(value, IntEnum) and len(value)
    ]
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text(
        "#pragma once\n#include <cstdint>\nnamespace longpole {\n" + "".join(declarations) + "}\n"
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
