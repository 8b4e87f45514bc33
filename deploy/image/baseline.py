"""Fails unless a library's vector instructions are those of an x86-64 level.

Usage: baseline.py LEVEL LIBRARY
"""

import re
import subprocess
import sys

# In 64-bit code these first bytes mean nothing else: VEX starts all of AVX, and EVEX AVX-512.
_LEVELS = {"c4": "x86-64-v3", "c5": "x86-64-v3", "62": "x86-64-v4"}
_FIRST_BYTE = re.compile(r"^ +[0-9a-f]+:\t([0-9a-f]{2}) ", re.MULTILINE)


def level_of(library: str) -> str:
    command = ["objdump", "--disassemble", "--insn-width=15", library]
    first_bytes = set(_FIRST_BYTE.findall(subprocess.check_output(command, text=True)))
    return max(_LEVELS.get(byte, "x86-64-v2") for byte in first_bytes)


if __name__ == "__main__":
    _, wanted, library = sys.argv
    if (found := level_of(library)) != wanted:
        sys.exit(f"{library} was compiled for {found}, but CPU_BASELINE is {wanted}")
    print(f"{library} needs {found}")
