"""Reads a report without a browser."""
import base64
import collections
import json
import re
import zlib

Call = collections.namedtuple("Call", "name tid depth start end instructions")


def varints(packed):
    return [sum((byte & 127) << 7 * place for place, byte in enumerate(number))
            for number in re.findall(rb"[\x80-\xff]*[\0-\x7f]", packed)]


def data_of(page):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)</script>', page)[1]
    data = {}
    for section in packed.split(";"):
        parts = [zlib.decompress(base64.b64decode(part)) for part in section.split(",")]
        data |= json.loads(parts[0], object_hook=lambda item: varints(parts[item["part"]])
                           if "part" in item else item)
    return data


def calls_of(answer, summary=None):
    """The timeline's calls on the recording's clock, thread by thread, in the order in which they began."""
    summary, names = summary or answer, answer["functions"]["name"]
    columns = (answer["timeline"][key] for key in "thread depth function end duration instructions".split())
    trees, previous, end = [], None, 0  # each is a call, and the trees of its callees
    for thread, depth, function, step, duration, instructions in zip(*columns):
        end = step + (end if thread == previous else int(summary["origin"], 16))
        previous = thread
        call = Call(names[function], summary["threads"][thread]["tid"], depth, end - duration, end,
                    instructions)
        callees = []
        while trees and trees[-1][0].tid == call.tid and trees[-1][0].depth > depth:
            callees.append(trees.pop())
        trees.append((call, callees))
    calls, pending = [], trees[::-1]
    while pending:
        call, callees = pending.pop()
        calls.append(call)
        pending += callees
    return calls
