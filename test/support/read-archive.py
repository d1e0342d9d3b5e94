"""Prints every entry of the archive files that it is given as a line of JSON, with fastavro alone."""
import json, sys

import fastavro

for path in sys.argv[1:]:
    with open(path, "rb") as file:
        reader = fastavro.reader(file)
        assert reader.codec == "deflate"
        for entry in reader:
            print(json.dumps(entry, default=lambda value: value.hex() if isinstance(value, bytes) else value.isoformat()))
