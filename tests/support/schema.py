"""Holds what a command writes to the published JSON Schema."""

import json

from jsonschema import Draft202012Validator

from rewritelab.results.reading import schema_text

SCHEMA = json.loads(schema_text())


def closed(schema):
    """Users' copies allow new fields. This one finds those that the schema has left out."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema and "type" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | strict


def assert_described(data):
    assert data["results"]
    Draft202012Validator(closed(SCHEMA)).validate(data)
    assert not Draft202012Validator(SCHEMA).is_valid(data | {"results": [{}]})
