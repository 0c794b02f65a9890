"""The base class of records and their parts."""

from typing import Any, ClassVar

from pydantic import ConfigDict

from tracestore.replay.records.exact_json import ExactJsonModel


class Model(ExactJsonModel):
    """What records and their parts share: they are frozen, and refuse unknown fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )
    _defaults: ClassVar[tuple[tuple[str, Any], ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls._defaults = tuple(
            (name, field.default)
            for name, field in cls.model_fields.items()
            if name != "kind" and isinstance(field.default, str | int)
        )

    def _normalised(self) -> dict[str, Any]:
        """The fields that are neither null nor their default. `codec.encode` writes these."""
        fields = {name: value for name, value in self.__dict__.items() if value is not None}
        for name, default in type(self)._defaults:
            if fields[name] == default:
                del fields[name]
        return fields
