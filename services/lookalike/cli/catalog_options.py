"""The options for reading a CATALOG, which every command that takes one shares."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lookalike.cli.options import AllowPrivate, Encoding
from lookalike.records.locations import FeedUrl

if TYPE_CHECKING:
    from lookalike.feeds import FeedOptions
    from lookalike.tools.offline import Catalog


def _option(name: str, metavar: str | None, help_text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help_text, rich_help_panel="Reading CATALOG")


@dataclass(frozen=True)
class CatalogFlags:
    """Each field is the option of its name, as it was typed."""

    column: Annotated[
        list[str] | None,
        _option(
            "--column", "ROLE=HEADER", "Read a column as id, image, group_id or a named attribute."
        ),
    ] = None
    image_base: Annotated[
        str | None, _option("--image-base", "URL", "The URL or folder that holds the named images.")
    ] = None
    type: Annotated[
        list[str] | None,
        _option("--type", "COLUMN=TYPE", "Read a column as text, number, boolean or list."),
    ] = None
    decimal: Annotated[
        str | None,
        _option("--decimal", "point|comma", "The decimal mark, for ambiguous numbers like 1,234."),
    ] = None
    sheet: Annotated[
        str | None, _option("--sheet", "NAME", "A workbook's sheet, if several list products.")
    ] = None
    include_hidden: Annotated[
        bool, _option("--include-hidden", None, "Also read a shop's drafts and hidden products.")
    ] = False
    encoding: Encoding = "utf-8"
    allow_private: AllowPrivate = False

    def parse(self) -> FeedOptions:
        from lookalike.feeds import FeedOptions

        return FeedOptions.parse(
            self.encoding,
            self.decimal,
            self.type or (),
            self.column or (),
            self.image_base,
            self.sheet,
            self.include_hidden,
        )

    def catalog(self, path: Path | FeedUrl) -> Catalog:
        from lookalike.tools.offline import Catalog

        return Catalog(path, self.parse(), self.allow_private)

    def arguments(self) -> Iterator[str]:
        """The same options, for a command that this one starts."""
        for name, value in vars(self).items():
            flag = f"--{name.replace('_', '-')}"
            if isinstance(value, bool):
                yield from [flag] if value else []
            else:
                values = [value] if isinstance(value, str) else value or []
                yield from (f"{flag}={one}" for one in values)


def with_catalog_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `flags` with these options, and check them before it runs."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]
    added = inspect.signature(CatalogFlags).parameters.values()
    hints = inspect.get_annotations(CatalogFlags)
    parameters = own + [p.replace(kind=p.KEYWORD_ONLY, annotation=hints[p.name]) for p in added]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        flags = CatalogFlags(**{name: given.pop(name) for name in hints})
        flags.parse()
        command(flags=flags, **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
