"""Reads events in hex, one a line, and prints each as JSON. It knows only the .avsc files in the given folder."""
import datetime, io, json, pathlib, sys

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

schemas = {}
for path in pathlib.Path(sys.argv[1]).glob("*.avsc"):
    schema = json.loads(path.read_text())
    schemas[fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")] = fastavro.parse_schema(schema)


def plain(value):
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items()}
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.hex()
    # JavaScript would round it.
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value


for line in sys.stdin:
    event = bytes.fromhex(line)
    assert event[:2] == b"\xc3\x01"
    body = io.BytesIO(event[10:])
    print(json.dumps(plain(fastavro.schemaless_reader(body, schemas[event[2:10].hex()]))))
    assert body.read() == b""
