"""Ways to damage a file. Each takes its bytes and a `random.Random`, and returns other bytes."""

import codecs
import gzip
import json
import re
import struct

EDGES = [0, 1, 2, 3, 7, 33, 65, 255, 2**16 + 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**62]
NUMBERS = [
    *map(str, EDGES), "-1", "-2", "-3", "-4", "-5", "-2147483649", str(2**63 - 1), str(2**64),
    "0.5", "-0", "1e-320", "1e39", "1e999", "nan", "inf", "-inf", "9" * 5000, "1_0", "\u0663",
    "0x10", "1e", "", "1,5", "1e999999999",
]  # fmt: skip
WORDS = [
    "None", "True", "False", "()", "[]", "(,)", "((1,),)", "(None,)", "(0, 0)", "(-1, -1)",
    "(1, 1, 1, 1, 1, 1, 1)", "float16", "int8", "bool", "object", "f4,f4", "{}", "{0}", "%s",
    "\0", "\n", "\r", " ", "\t", '"', "'", "#", ":", ",", ";", "\\", "\ufeff", "\xe9", "\u2028",
    "(" * 3000, "(" + "1, " * 3000 + ")", " " * 20_000, "1" * 20_000 + "x", "np.a(" * 3000,
]  # fmt: skip
JSON_VALUES = [None, True, 0, -1, 1.5, 2**70, "", "null", "\ud800", [], {}, [[]], [0, 0], [[0, 9]]]
HEADS = [
    b"version https://git-lfs.github.com/spec/v1\n", b"<!DOCTYPE html><html>", b"PK\x03\x04",
    b"\x1f\x8b", b"\x93NUMPY", codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE, b"[" * 100_000,
    b'{"a":' * 100_000,
]  # fmt: skip


def _span(content, draw):
    start = draw.randrange(len(content) + 1)
    return start, min(start + draw.choice([1, 1, 2, 4, 8, 64]), len(content))


def flip_a_bit(content, draw):
    at = draw.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 1 << draw.randrange(8)]) + content[at + 1 :]


def cut_short(content, draw):
    return content[: draw.randrange(len(content))]


def replace_a_span(content, draw):
    start, end = _span(content, draw)
    elsewhere = content[slice(*_span(content, draw))]
    twice = content[start:end] * 2
    new = draw.choice([b"", bytes(end - start), draw.randbytes(end - start), elsewhere, twice])
    return content[:start] + new + content[end:]


def overwrite_a_size(content, draw):
    code = draw.choice(["<I", "<Q", ">I"])
    size = struct.calcsize(code)
    at = draw.randrange(len(content)) // draw.choice([1, 4]) * 4 % len(content)
    word = struct.pack(code, draw.choice([1, -1]) * draw.choice(EDGES) % 256**size)
    return content[:at] + word + content[at + size :]


def change_the_start(content, draw):
    return draw.choice(HEADS) + content if draw.random() < 0.7 else gzip.compress(content, mtime=0)


def replace_a_number(content, draw):
    start, end = draw.choice([m.span() for m in re.finditer(rb"-?\d[\d.]*|\Z", content)])
    return content[:start] + draw.choice(NUMBERS).encode() + content[end:]


def insert_a_word(content, draw):
    at = draw.randrange(len(content) + 1)
    return content[:at] + draw.choice(WORDS).encode() + content[at:]


def _places(value):
    """Each container in a JSON value, paired with each of its keys."""
    if isinstance(value, (dict, list)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def edit_the_json(content, draw):
    """The result is still JSON, and so gets past the parser."""
    try:
        places = list(_places(document := json.loads(content)))
    except (ValueError, RecursionError):
        return content
    if not places:
        return content
    (holder, key), (other, other_key) = draw.choice(places), draw.choice(places)
    choice = draw.random()
    if choice < 0.2:
        del holder[key]
    elif choice < 0.4:
        holder[key] = json.loads(json.dumps(other[other_key]))
    elif choice < 0.8 and isinstance(holder[key], str):
        holder[key] = changed_attribute(holder[key], draw)
    elif choice < 0.8 and isinstance(holder[key], int):
        holder[key] = draw.randrange(12)
    else:
        holder[key] = draw.choice(JSON_VALUES)
    return json.dumps(document).encode()


def changed_attribute(text, draw):
    if draw.random() < 0.5 and re.search(r"\d", text):
        start, end = draw.choice([m.span() for m in re.finditer(r"-?\d[\d.]*", text)])
        return text[:start] + draw.choice(NUMBERS[:28]) + text[end:]
    return draw.choice(draw.choice([NUMBERS, WORDS]))


BINARY = [flip_a_bit] * 4 + [overwrite_a_size, replace_a_span] * 3 + [cut_short, change_the_start]
TEXT = [replace_a_number, insert_a_word, replace_a_span, flip_a_bit] * 2 + BINARY[-4:]
JSON = [edit_the_json] * 20 + TEXT


def damaged(content, ways, draw):
    for _ in range(draw.choice([1, 1, 1, 2, 4])):
        content = draw.choice(ways)(content, draw) if content else content
    return content
