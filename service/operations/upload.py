"""A request's rows and options, however they came."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import ValidationError

from service.errors import Fault, Invalid, Malformed, Unsupported
from service.operations.context import Context
from service.phrases import quoted
from service.registry.model import Model
from service.schemas.options import FormatName, ReadOptions
from service.tables.allowance import Allowance
from service.tables.read import Body, Known, Reading, check_length, read_table, refuse_foreign
from service.tables.read.formats import read_document, settled
from service.tables.read.json_rows import read_value
from service.tables.table import MOST_FAULTS, Table
from service.tables.write import FileFormName

Asked = TypeVar("Asked", bound=ReadOptions)
Wanted = Literal["json", "html", FileFormName]
NO_ROWS = "The request has no rows. Send `data` or `records` as JSON, or a file."
LONGEST_PLACE = 60  # characters of an option's name that an error quotes
VALIDATED_ITEMS = 1024  # of a list at a time, since Pydantic holds the GIL


@dataclass
class Upload:
    """A request as it came."""

    body: Body
    format: FormatName | None  # by its media type or file name
    fields: list[tuple[str, str]] = field(default_factory=list)  # from the query and the form
    wanted: Wanted = "json"
    ref: str | None = None  # the model that the route names


@dataclass
class Request(Generic[Asked]):
    """A request as it was understood."""

    options: Asked
    sent: Table | None  # None with a `source`
    wanted: Wanted
    allowance: Allowance  # that it was read under
    ref: str | None = None  # of the model that the route, `model` or `based_on` names
    model: Model | None = None
    upload: Upload | None = None

    @property
    def table(self) -> Table:
        if self.sent is None:
            raise Invalid(NO_ROWS)
        return self.sent

    @property
    def the_model(self) -> Model:
        """For an operation that cannot be asked for without one."""
        assert self.model
        return self.model

    def drop_body(self, allowance: Allowance) -> None:
        """Frees the bytes that were sent. The table then forgets how its numbers were spelt."""
        if self.upload and not self.table.lies_in_body:
            self.sent = replace(self.table, original=None)
            allowance.give_back(len(self.upload.body))
            self.upload.body = b""


class Opened(NamedTuple, Generic[Asked]):
    """An upload whose options are known. `table` is that of a JSON body."""

    options: Asked
    body: Body
    format: FormatName | None
    table: Table | None


def allowance_of(context: Context) -> Allowance:
    return Allowance(context.settings, context.claim, context.run())


def open_upload(upload: Upload, kind: type[Asked], context: Context) -> Opened[Asked]:
    """As far as it takes to know the options, which for JSON is all the way."""
    return _open(upload, kind, allowance_of(context))


def _open(upload: Upload, kind: type[Asked], allowance: Allowance) -> Opened[Asked]:
    options = _from_text(upload.fields, kind, allowance)
    body = upload.body
    format = options.format or upload.format
    if not format and len(body):
        refuse_foreign(body)
        raise Unsupported(
            "The body's format is unknown. Add a header such as `Content-Type: application/json` "
            "or `text/csv`, or the option `format`, such as `format=csv`. Unpack a zip file first."
        )
    if format != "json" or not len(body):
        return Opened(options, body, format, None)
    check_length(len(body), format, allowance.limits)
    given, table = read_document(body, allowance)
    if given:
        options = _merged(options, _validated(kind, given, allowance, strict=True))
    return Opened(options, body, format, table)


def read_upload(
    upload: Upload, kind: type[Asked], context: Context, model: Model | None = None
) -> Request[Asked]:
    """`model` is the one that the request names, if the caller has it at hand already."""
    allowance = allowance_of(context)
    options, body, format, table = _open(upload, kind, allowance)
    ref = upload.ref or options.model_ref
    if ref and not model:
        model = context.registry.get(ref)
    if table:  # JSON, in which the model settles nothing
        table = settled(table, Reading(options, allowance))
    elif format and format != "json" and len(body):
        table = read_table(body, format, Reading(options, allowance, _known(options, model)))
    if table and vars(options).get("source"):
        raise Invalid("Send rows or name a `source`, not both.")
    return Request(options, table, upload.wanted, allowance, ref, model, upload)


def _known(options: ReadOptions, model: Model | None) -> Known:
    categories = options.given("categorical").get("categorical", [])
    if not model:
        return Known(categories=categories)
    recipe = model.recipe
    return Known(recipe.columns, categories + recipe.text_columns, recipe.decimal)


def _from_text(fields: list[tuple[str, str]], kind: type[Asked], allowance: Allowance) -> Asked:
    """The options of a query or a form, where a list repeats its key."""
    if not fields:
        return _no_options(kind)  # type: ignore[no-any-return]
    texts = defaultdict(list)
    given: dict[str, Any] = {}
    for name, value in fields:
        texts[name].append(value)
    for name, values in texts.items():
        spelling = kind.spellings().get(name)
        if spelling == "repeated":
            given[name] = values
        elif len(set(values)) > 1:
            raise _twice(name)
        elif spelling == "json":
            given[name] = _json_text(name, values[0], allowance)
        else:
            given[name] = values[0]
    return _validated(kind, given, allowance)


@cache
def _no_options(kind: type[Asked]) -> Any:
    """One serves every request, since options are only ever changed in copies."""
    return kind()


def _json_text(name: str, text: str, allowance: Allowance) -> Any:
    try:
        return read_value(text.encode(), allowance)
    except Malformed:
        message = f"In a query or a form, `{name}` is JSON text, and {quoted(text)} is not."
        raise Invalid(message) from None


def _merged(first: Asked, second: Asked) -> Asked:
    earlier = first.all_given()
    later = second.all_given()
    for name in earlier.keys() & later.keys():
        if earlier[name] != later[name]:
            raise _twice(name)
    return second.model_copy(update=earlier) if earlier else second


def _twice(name: str) -> Invalid:
    return Invalid(
        f"The option {quoted(name)} is given twice, with different values. Give it once."
    )


def _validated(
    kind: type[Asked], given: dict[str, Any], allowance: Allowance, strict: bool = False
) -> Asked:
    """A long list is validated in slices. One that long breaks any cap on its length at once."""
    long = {
        name: value
        for name, value in given.items()
        if isinstance(value, list) and len(value) > VALIDATED_ITEMS
    }
    heads = {name: items[:VALIDATED_ITEMS] for name, items in long.items()}
    options = _validated_slice(kind, given | heads, strict, 0)
    for name, items in long.items():
        for start in range(VALIDATED_ITEMS, len(items), VALIDATED_ITEMS):
            allowance.run.check()
            more = _validated_slice(
                kind, {name: items[start : start + VALIDATED_ITEMS]}, strict, start
            )
            getattr(options, name).extend(getattr(more, name))
    return options


def _validated_slice(kind: type[Asked], given: dict[str, Any], strict: bool, start: int) -> Asked:
    """`start` is where the lists in `given` start within the caller's own."""
    try:
        return kind.model_validate(given, strict=strict)
    except ValidationError as error:
        errors = error.errors(include_input=False, include_url=False)[:MOST_FAULTS]
    if start:
        for each in errors:
            name, item, *inner = each["loc"]
            each["loc"] = (name, start + int(item), *inner)
    raise invalid_options(errors, list(kind.model_fields))


def invalid_options(
    errors: Sequence[Any],
    known: Sequence[str] = (),
    otherwise: str = "leave it out, or if it holds rows, call it `data` or `records`",
) -> Invalid:
    """From Pydantic's errors. An unknown option gets the nearest of `known`, or `otherwise`."""
    faults = []
    for error in errors:
        place = ".".join(map(str, error["loc"]))[:LONGEST_PLACE]
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            close = get_close_matches(place, known, 1)
            hint = f"the nearest is `{close[0]}`" if close else otherwise
            message = f"this route has no such option; {hint}"
        faults.append(Fault(place, message))
    return Invalid(f"`{faults[0].place}`: {faults[0].message}.", faults)
