"""Seeded damage to a file, for fuzzing the parsers."""

import random

PIECES = [*(bytes([byte]) for byte in b',;\t\n\r".:-#e 019\0\xff'), b"nan", b"1e999", b"9" * 30]


def mangled(original, count, pieces=()):
    """Copies that are cut short, or have bytes removed, replaced or put in."""
    rng = random.Random(0)
    for _ in range(count):
        content = bytearray(original[: rng.choice([None, None, rng.randrange(120)])])
        for _ in range(rng.choice([1, 1, 2, 8, 40])):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.choice([0, 1, 1, 9])] = rng.choice([b"", *PIECES, *pieces])
        yield bytes(content)
