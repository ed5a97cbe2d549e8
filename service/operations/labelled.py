"""Answers that label rows: admitting what they include, and sending them as a file."""

from collections.abc import Collection
from typing import Any

from service.errors import Notice, TooLarge
from service.operations.context import Context
from service.operations.upload import Request, allowance_of
from service.registry.model import Model
from service.registry.outputs import BY_CLUSTER, Outputs, as_columns
from service.registry.replies import Reply
from service.schemas.options import Extra
from service.tables.write import FILE_FORMS, Labelled, labelled_file

NUMBER_BYTES = 48  # in two arrays, and as JSON text with room to grow
STRING_BYTES = 96  # a name's handles, and its header as a Python string
NAME_COPIES = 4  # as that string, and as JSON text with room to grow


def admit_outputs(n_rows: int, model: Model, include: Collection[Extra], context: Context) -> None:
    """Claims the memory of what is included, or refuses it."""
    for name in dict.fromkeys(include):
        cells = n_rows * model.k if name in BY_CLUSTER else n_rows
        if cells > context.settings.max_cells:
            raise TooLarge(
                f"`{name}` would hold {cells:,} cells, past PARTITA_MAX_CELLS. Send fewer rows at "
                "a time."
            )
        cell_bytes = _name_bytes(model) if name == "names" else NUMBER_BYTES
        context.claim.grow(cell_bytes * cells, "fewer rows at a time")


def _name_bytes(model: Model) -> int:
    longest = max((len(name.encode()) for name in model.cluster_names.values()), default=0)
    return STRING_BYTES + NAME_COPIES * longest


def check_form(request: Request[Any]) -> None:
    """Refuses, before any work, a table that the wanted kind of file cannot hold."""
    if request.wanted in FILE_FORMS:
        table = request.table
        FILE_FORMS[request.wanted].check_shape(table.n, table.width + 1)


def file_reply(
    model: Model, outputs: Outputs, warnings: list[Notice], request: Request[Any], context: Context
) -> Reply:
    """The rows that were sent, with the outputs as further columns."""
    form = request.wanted
    assert form in FILE_FORMS
    na_values = [*model.recipe.na_values, *(request.options.na_values or ())]
    labelled = Labelled(request.table, as_columns(model, outputs), na_values)
    body = labelled_file(labelled, form, allowance_of(context))
    codes = list(dict.fromkeys(warning.code for warning in warnings))
    return Reply(body, FILE_FORMS[form].media_type, warnings=codes)
