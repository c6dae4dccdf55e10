"""A defense or attack class, and one choice of its parameters."""

from __future__ import annotations

import dataclasses
import inspect
import json
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from bench.attacks.attack import Attack
from bench.errors import InputError, match
from bench.hashing import digest, fingerprint
from bench.plugins.built_in import declared_versions, inherited_versions, is_built_in_module
from bench.plugins.description import declared_text
from bench.plugins.loading import load, unload
from bench.plugins.migrations import hash_in_adffe07
from bench.plugins.objects import code_hash
from bench.plugins.source import Source
from bench.training.defense import Defense, first_docstring_line


@dataclass(frozen=True)
class Plugin:
    """A defense or attack class, in a form that can be sent to a worker.

    Attributes:
        target: A built-in attack's class, or else the name of the class in the module of `source`.
        source: The code that defines the class. A built-in attack has none.
    """

    target: type | str
    source: Source | None = None

    @property
    def cls(self) -> Any:
        """The class itself. Its module is loaded if this process has not done so yet."""
        if self.source is None:
            return self.target
        return getattr(load(self.source, self.source.module), str(self.target))

    @property
    def built_in(self) -> bool:
        """Whether it comes with Leakboard."""
        return self.source is None or not self.source.files

    @property
    def hash(self) -> str:
        """The identifier of its code in saved results.

        For a built-in that is its version, as in "v1". For a user's plug-in it is a hash of the user's files, and of
        the versions of the built-ins that they import or extend.
        """
        if self.source is None or self.built_in:
            return _version_label(self.cls)
        versions = inherited_versions(self.cls)
        for module in self.source.built_in_modules:
            versions |= declared_versions(vars(load(self.source, module)).values())
        return fingerprint(self.source.hash, sorted(versions)) if versions else self.source.hash

    def choose(self, arguments: Mapping[str, object]) -> Choice:
        """Check arguments against the class's parameters.

        Args:
            arguments: Values by the name of their parameter, in any letter case. The others keep their defaults.

        Returns:
            The class with these arguments.

        Raises:
            InputError: If a name is unknown, a value has the wrong type, or the class refuses the values.
        """
        cls = self.cls
        names = [field.name for field in parameters(cls)]
        given = {match(name, names, f"parameter of {cls.name}"): value for name, value in arguments.items()}
        try:
            hints = typing.get_type_hints(cls, include_extras=True)
            validated = {name: _validate(name, value, hints[name]) for name, value in given.items()}
            instance = cls(**validated)
        except Exception as error:
            raise InputError(f"{cls.name}: {error}.") from None
        label = _label(cls.name, {name: given[name] for name in names if name in given})
        return Choice(label, cls.name, _json_parameters(instance), self.hash, self, validated)


@dataclass(frozen=True)
class Choice:
    """A defense or an attack with a value for each of its parameters.

    Attributes:
        label: A SPEC that names it, and can be pasted back into a command.
        name: The `name` of its class.
        params: The value of every parameter, in JSON's types.
        hash: The identifier of its code in saved results. See `Plugin.hash`.
        plugin: Its class. This is None for an object that was handed to `bench.run`. Such an object's code can depend
            on anything in the user's program, so its results are never stored.
        arguments: The arguments for that class. They are empty for an object.
        instance: The object, if one was given.
    """

    label: str
    name: str
    params: dict[str, Any]
    hash: str
    plugin: Plugin | None
    arguments: dict[str, object]
    instance: Any = None

    @classmethod
    def of_object(cls, instance: Any) -> Choice:
        """Make the choice for a defense or an attack that was given as an object.

        Args:
            instance: An instance of a subclass of `Defense` or `Attack`.

        Returns:
            A choice whose label shows the parameters that are not at their defaults.

        Raises:
            InputError: If the object's class is not declared correctly.
        """
        instance_class = type(instance)
        require_valid(instance_class)
        params = _json_parameters(instance)
        defaults = {field.name: field.default for field in parameters(instance)}
        label = _label(instance.name, {name: value for name, value in params.items() if value != defaults[name]})
        if is_built_in_module(instance_class.__module__):
            return cls(label, instance.name, params, _version_label(instance_class), None, {}, instance)
        return cls(label, instance.name, params, code_hash(instance_class), None, {}, instance)

    @property
    def identity(self) -> tuple[str, str, str]:
        """Its name, parameters and hash. A record stays current for as long as these stay the same."""
        return self.name, json.dumps(self.params, sort_keys=True), self.hash

    @property
    def store_key(self) -> str:
        """Its key in the cache of trained models. Unlike `identity`, it changes with any edit to a built-in's code."""
        return digest(self.identity, self.source.built_in_digest if self.source else "")

    @property
    def source(self) -> Source | None:
        """The code that defines it, unless it is an object or a built-in attack."""
        return self.plugin.source if self.plugin else None

    @property
    def paths(self) -> list[str]:
        """The files that define it, so that an error can be traced to one of their lines."""
        return self.source.paths if self.source else []

    @property
    def content_hash(self) -> str | None:
        """A hash of the user's own code alone, for a trained model's card. It is None for a built-in."""
        if self.plugin is None:
            return None if is_built_in_module(type(self.instance).__module__) else self.hash
        return self.source.hash if self.source and not self.plugin.built_in else None

    def matches_card_hash(self, stored_hash: str) -> bool:
        """Return whether this is the plug-in for which this release, or an earlier one, put that hash in a card."""
        if stored_hash == self.content_hash:
            return True
        return self.source is not None and stored_hash == hash_in_adffe07(self.source)

    def with_arguments(self, **changes: object) -> Choice:
        """Return the same defense or attack with other values for some parameters.

        Raises:
            InputError: If the class does not take these values.
        """
        if self.plugin is None:
            return Choice.of_object(dataclasses.replace(self.instance, **changes))
        return self.plugin.choose(self.arguments | changes)

    def make(self, *, fresh: bool = False) -> Any:
        """Build the defense or the attack.

        Args:
            fresh: Whether to run the user's files again first, so that nothing is left of what they kept from an
                earlier model. The built-ins keep nothing, and are not run again.

        Returns:
            An instance of the class.
        """
        if self.plugin is None:
            return self.instance
        if fresh and self.source and not self.plugin.built_in:
            unload(self.source)
        return self.plugin.cls(**self.arguments)


def parameters(cls: Any) -> list[dataclasses.Field[Any]]:
    """Return the fields of a dataclass that its constructor takes, with the keyword-only ones last."""
    fields = [field for field in dataclasses.fields(cls) if field.init]
    return sorted(fields, key=lambda field: bool(field.kw_only))


def summary(cls: type) -> str:
    """Return one line that says what a defense or an attack does, or "" if its class does not say."""
    declared = declared_text(cls, "summary") if issubclass(cls, Defense) else None
    return first_docstring_line(cls) if declared is None else declared


def require_valid(cls: Any) -> None:
    """Check that a defense or attack class is declared correctly.

    Args:
        cls: A subclass of `Defense` or `Attack`.

    Raises:
        InputError: If it has no usable name, lacks the dataclass decorator, or is an attack that does not say what
            the attacker has.
    """
    name = getattr(cls, "name", None)
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError(f'{cls.__name__} needs a line such as name = "my_idea": letters, digits and underscores.')

    annotated = {key for key, hint in inspect.get_annotations(cls).items() if "ClassVar" not in str(hint)}
    is_decorated = "__dataclass_fields__" in vars(cls)
    if annotated and not (is_decorated and annotated <= cls.__dataclass_fields__.keys()):
        raise InputError(f"{cls.__name__} has parameters, so it needs the decorator @dataclass(frozen=True).")

    if issubclass(cls, Attack):
        has_access = getattr(cls, "access", None) in ("labels", "probabilities", "weights")
        if not has_access or cls.knowledge not in ("shadow", "reference"):
            raise InputError(
                f'{cls.__name__}: access is "labels", "probabilities" or "weights"; '
                'knowledge is "shadow" or "reference".'
            )


def _version_label(cls: Any) -> str:
    """Return what stands in place of a hash for a built-in defense or attack."""
    return f"v{cls.version}"


def _validate(name: str, value: object, hint: Any) -> object:
    """Return an argument as its parameter's type has it, or raise ValueError."""
    try:
        # The type is put in a list, because pydantic takes no settings for a type that has its own.
        adapter = TypeAdapter(list[hint], config=ConfigDict(strict=True, arbitrary_types_allowed=True))
        return adapter.validate_python([value])[0]
    except ValidationError as error:
        raise ValueError(f"{name}={value!r}: {error.errors()[0]['msg'].lower()}") from None


def _json_parameters(instance: Any) -> dict[str, Any]:
    """Return the values of all parameters of a defense or an attack, in JSON's types."""
    values = {}
    for field in parameters(instance):
        value = getattr(instance, field.name)
        # A default written as 1 and an argument read as 1.0 are the same setting.
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
            value = int(value)
        values[field.name] = value
    return json.loads(json.dumps(values, default=lambda value: getattr(value, "__qualname__", None) or repr(value)))


def _label(name: str, arguments: Mapping[str, object]) -> str:
    """Write a name and its arguments as a SPEC."""
    if not arguments:
        return name
    written = ", ".join(f"{parameter}={value!r}" for parameter, value in arguments.items())
    return f"{name}({written})"
