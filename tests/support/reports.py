"""Reads a report without a browser."""
import base64
import json
import re
import zlib


def data_of(page):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)</script>', page)[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))
