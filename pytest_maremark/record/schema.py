"""The JSON Schema of one line of a record. Run this module to print it."""

import json

import msgspec

from .events import AnyEvent


def schema() -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "One line of a maremark record"}
    return json.dumps(dialect | msgspec.json.schema(AnyEvent), indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    print(schema(), end="")
