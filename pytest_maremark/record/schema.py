"""The JSON Schema of one line of a record. Running this module prints it, as docs/record.schema.json has it."""

import json

import msgspec

from .events import AnyEvent


def schema() -> str:
    """Returns the schema as JSON text. Its descriptions are the docstrings of the classes."""
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "One line of a maremark record"}
    document = heading | msgspec.json.schema(AnyEvent)
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    print(schema(), end="")
