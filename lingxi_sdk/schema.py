"""Typed answers: ask for JSON of a given shape, and check what comes back."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, overload

from .errors import SchemaMismatchError, bad_input, failure
from .protocol.answer_choice import choose_answer
from .protocol.json_repair import convert
from .protocol.json_values import to_text
from .protocol.short_schema import expand_short_schema

INSTRUCTION = (
    "Your final answer must be exactly one JSON value that fits the JSON Schema below. Write it in "
    "your reply, after any tool use, and not only in a file or a tool's output. Add no other "
    "text. Write free-text values in the language of the request."
)

if TYPE_CHECKING:  # At run time, a default needs Python 3.13.
    from typing_extensions import TypeVar

    Parsed = TypeVar("Parsed", default=Any, covariant=True)
else:
    from typing import TypeVar

    Parsed = TypeVar("Parsed", covariant=True)

T = TypeVar("T")
Decode = Callable[[str], Any]
"""Turns JSON text into the caller's type, or raises."""


class Schema(Generic[Parsed]):
    """A JSON Schema, its short form, or a type: a dataclass, a msgspec or pydantic model, …"""

    @overload
    def __init__(self, schema: type[Parsed]) -> None: ...
    @overload
    def __init__(self: "Schema[Any]", schema: object) -> None: ...
    def __init__(self, schema: Any) -> None:
        if isinstance(schema, str):
            schema = expand_short_schema(schema)
        try:
            self._is_type = not isinstance(schema, Mapping)
            build = _from_type if self._is_type else _from_json_schema
            self.json_schema, self._decode = build(schema)
            self.instruction = f"{INSTRUCTION}\n{to_text(self.json_schema)}"
            """The text that asks the model for this shape."""
        except Exception as error:  # Three libraries, each with errors of its own.
            raise bad_input(
                f"schema must be a JSON Schema (a dict), a dataclass or a model: {error}",
                f"schema 应为 JSON Schema（dict）、dataclass 或模型类：{error}",
            ) from None

    def parse(self, text: str, before_tools: str = "") -> Parsed:
        """The value in an answer. The JSON may be bare, fenced, among prose or slightly broken.

        `before_tools` is the part of the answer that came before the last tool.
        """
        try:
            found = choose_answer(text, self.json_schema, before_tools)
        except ValueError as error:
            raise failure(SchemaMismatchError, str(error)) from None
        with suppress(SchemaMismatchError):  # As written first, so a Decimal keeps every digit.
            return self._checked(found.source)
        return self.validate(found.value)

    def validate(self, value: Any) -> Parsed:
        """Check a JSON value, and convert it to the schema's type: "20" to 20, for example."""
        with suppress(SchemaMismatchError):
            return self._checked(json.dumps(value))
        # A type would put its default in place of a null that was left out.
        converted = convert(value, self.json_schema, keep_nulls=self._is_type)
        return self._checked(json.dumps(converted))

    def _checked(self, json_text: str) -> Parsed:
        try:
            parsed: Parsed = self._decode(json_text)
        except Exception as error:  # The caller's own validators may raise anything.
            raise failure(SchemaMismatchError, str(error) or repr(error)) from None
        return parsed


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
