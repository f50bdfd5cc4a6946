"""Mutation fuzzing of the built-in parsers: `python tests/io/fuzz.py SECONDS DIRECTORY`.

The parsers are called directly, so that nothing turns an unexpected exception into a message.
"""

import random
import re
import struct
import sys
import time
from pathlib import Path

import lzf
import numpy as np

from pointfill import Cloud, PointfillError, io
from pointfill.io import pcd, ply, text

PARSERS = {".ply": ply.read_mesh, ".pcd": pcd.read, ".csv": text.read, ".pts": text.read}
TOKENS = (
    b'0 1 -1 3 255 4294967296 99999999999999999999 1e999 nan 1,5 x rgb _ list double F U 8 " # ; ,'
    b" \n \t \0 \xff \xc2\xb2 [] {} null element vertex face uchar float ascii"
).split(b" ")


def build_corpus(directory):
    points = np.arange(36).reshape(12, 3) / 8
    attributes = {"color": np.ones((12, 3), "u1"), "tag": np.array(["a", "b"] * 6), "v": points}
    corpus = []
    for suffix in PARSERS:
        io.write(directory / f"seed{suffix}", Cloud(points, attributes, np.ones(3), (3, 4), "WKT"))
        corpus.append((suffix, (directory / f"seed{suffix}").read_bytes()))
    mesh = (
        b"ply\nformat %s 1.0\nelement vertex 4\nproperty float x\nproperty float y\n"
        b"property float z\nelement face 2\nproperty list uchar int vertex_indices\nend_header\n"
    )
    polygons = struct.pack(">12fB3iB4i", *range(12), 3, 0, 1, 2, 4, 0, 1, 2, 3)
    head = (
        b"FIELDS x y z rgb _\nSIZE 4 4 4 4 1\nTYPE F F F F U\nCOUNT 1 1 1 1 2\nWIDTH 2\nHEIGHT 1\n"
        b"VIEWPOINT 1 0 0 1 0 0 0\nPOINTS 2\nDATA "
    )
    packed = lzf.compress(bytes(36))
    return [
        *corpus,
        (".ply", mesh % b"ascii" + b"0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1 2\n4 0 1 2 3\n"),
        (".ply", mesh % b"binary_big_endian" + polygons),
        (".pcd", head + b"ascii\n1 2 3 4.2e6 0 0\n4 5 nan 0 0 0\n"),
        (".pcd", head + b"binary_compressed\n" + struct.pack("<II", len(packed), 36) + packed),
        (".csv", b'Title\r\nZ;X [m];Y;Name\r\n1,5;2;3;"a b"\r\n;;;\r\n4;5,25;;c\r\n'),
        (".csv", b"1.5 2 3 0 0 1\n4 5 6 1 0 0\n7 8 9 0 1 0\n"),
    ]


def mutate_bytes(data, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 1, 1, 4, 30, 1000])
        tokens = list(re.finditer(rb"\w+", data))
        if tokens and rng.random() < 0.5:
            start, stop = rng.choice(tokens).span()
        excerpt = data[rng.randrange(len(data) + 1) :][: rng.randint(1, 40)]
        replacement = rng.choice([b"", rng.randbytes(1), excerpt, *rng.sample(TOKENS, 3)])
        data = data[:start] + replacement + data[stop:]
    return data


def generate_outcomes(directory, seed):
    """Yield indefinitely: None for each input that passes and (suffix, data, error) otherwise."""
    rng, corpus = random.Random(seed), build_corpus(directory)
    while True:
        suffix, data = rng.choice(corpus)
        path, data = directory / f"case{suffix}", mutate_bytes(data, rng)
        path.write_bytes(data)
        outcome = None
        try:
            with np.errstate(all="ignore"):
                PARSERS[suffix](path)
        except PointfillError:
            pass
        except Exception as error:
            outcome = suffix, data, error
        yield outcome


if __name__ == "__main__":
    import traceback

    stop, seen = time.monotonic() + float(sys.argv[1]), set()
    for count, outcome in enumerate(generate_outcomes(Path(sys.argv[2]), int(time.time()))):
        if outcome:
            frames = traceback.extract_tb(outcome[2].__traceback__)
            location = [(f.name, f.lineno) for f in frames if "pointfill" in f.filename][-1]
            if location not in seen:
                seen.add(location)
                print(location, repr(outcome[2])[:100], outcome[0], outcome[1][:400], flush=True)
        if time.monotonic() > stop:
            print(f"{count:,} inputs in {time.process_time():.0f} s of CPU, {len(seen)} failures")
            sys.exit(bool(seen))
