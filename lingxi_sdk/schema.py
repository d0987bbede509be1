"""Typed answers: ask for JSON of a given shape, and check what comes back."""

import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .errors import SchemaMismatchError, bad_input, failure
from .i18n import say
from .protocol.json_in_text import find_json
from .protocol.json_values import to_text
from .protocol.short_schema import expand_short_schema

INSTRUCTION = (
    "Your final answer must be exactly one JSON value that fits the JSON Schema below. Write it in "
    "your reply, after any tool use, and not only in a file or a tool's output. Add no other "
    "text. Write free-text values in the language of the request."
)
OPENING_BRACKETS = {"object": "{", "array": "[", "string": ""}

Decode = Callable[[str], Any]
"""Turns JSON text into the caller's type, or raises."""


class Schema:
    """A JSON Schema, its short form, or a type: a dataclass, a msgspec or pydantic model, …"""

    def __init__(self, schema: Any) -> None:
        if isinstance(schema, str):
            schema = expand_short_schema(schema)
        try:
            build = _from_json_schema if isinstance(schema, Mapping) else _from_type
            self.json_schema, self._decode = build(schema)
            self.instruction = f"{INSTRUCTION}\n{to_text(self.json_schema)}"
            """The text that asks the model for this shape."""
        except Exception as error:  # Three libraries, each with errors of its own.
            raise bad_input(
                f"schema must be a JSON Schema (a dict), a dataclass or a model: {error}",
                f"schema 应为 JSON Schema（dict）、dataclass 或模型类：{error}",
            ) from None

    def parse(self, text: str) -> Any:
        """The value in an answer. The JSON may be bare, fenced or among prose."""
        root_type = "object" if "properties" in self.json_schema else self.json_schema.get("type")
        json_text = find_json(text, OPENING_BRACKETS.get(str(root_type), "[{"))
        if json_text is None:
            raise failure(SchemaMismatchError, say("it has no such JSON", "其中没有这样的 JSON"))
        return self._checked(json_text)

    def validate(self, value: Any) -> Any:
        """Check a JSON value, and convert it to the schema's type."""
        return self._checked(json.dumps(value))

    def _checked(self, json_text: str) -> Any:
        try:
            return self._decode(json_text)
        except Exception as error:  # The caller's own validators may raise anything.
            raise failure(SchemaMismatchError, str(error) or repr(error)) from None


def as_schema(schema: Any) -> Schema | None:
    return schema if schema is None or isinstance(schema, Schema) else Schema(schema)


def _from_type(kind: Any) -> tuple[dict[str, Any], Decode]:
    import msgspec

    if isinstance(kind, bytes):
        raise TypeError(type(kind).__name__)
    if not hasattr(kind, "__pydantic_validator__"):
        try:
            return _inline_root(msgspec.json.schema(kind)), msgspec.json.Decoder(kind).decode
        except TypeError:  # Perhaps list[Model], which only pydantic can read.
            if "pydantic" not in sys.modules:
                raise
    adapter = sys.modules["pydantic"].TypeAdapter(kind)  # Whoever has such a model has imported it.
    return _inline_root(adapter.json_schema()), adapter.validate_json


def _inline_root(schema: dict[str, Any]) -> dict[str, Any]:
    """Show the model the top-level fields directly, instead of a reference to them."""
    if "$ref" not in schema:
        return schema
    reference, definitions = schema["$ref"], schema["$defs"]
    name = reference.rpartition("/")[2]
    is_recursive = f'"{reference}"' in to_text(definitions)
    needed = {key: value for key, value in definitions.items() if key != name or is_recursive}
    return {**definitions[name], **({"$defs": needed} if needed else {})}


def _from_json_schema(given: Mapping[str, Any]) -> tuple[dict[str, Any], Decode]:
    # These take longer to import than the whole SDK.
    import jsonschema
    import msgspec
    import referencing.jsonschema

    schema = json.loads(json.dumps(dict(given)))
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"{error.json_path}: {error.message}") from None
    # With an empty registry, a $ref to a URL or a file is refused instead of fetched.
    registry: Any = referencing.Registry()
    root = referencing.jsonschema.specification_with(
        schema.get("$schema", ""), referencing.jsonschema.DRAFT202012
    ).create_resource(schema)
    _check_references(root, registry.resolver_with_root(root))
    validator = kind(schema, registry=registry)

    def decode(json_text: str) -> Any:
        value = msgspec.json.decode(json_text)
        if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            raise ValueError(f"{error.json_path}: {error.message}")
        return value

    return schema, decode


def _check_references(resource: Any, resolver: Any) -> None:
    """Find a broken $ref now. The validator would find it only after the answer is paid for."""
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        try:
            resolver.lookup(resource.contents["$ref"])
        except Unresolvable:
            raise ValueError(f"unknown $ref {resource.contents['$ref']}") from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))
