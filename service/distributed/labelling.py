"""Labelled copies of a source's files, under the same names, written a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from service.core.placing import place
from service.core.run import Run
from service.core.types import Dataset
from service.distributed.files import Contents, Part, Shard, batches, inspect
from service.distributed.listing import list_files
from service.distributed.row_groups import TEXT
from service.distributed.storage import creating, remove_folder
from service.errors import Forbidden, Invalid, Notice, Unavailable
from service.registry.model import Model, new_id
from service.registry.outputs import (
    BY_CLUSTER,
    Assigned,
    Outputs,
    as_columns,
    included,
    out_of_range,
    outputs_of,
)
from service.schemas.options import BatchOptions, Extra
from service.settings import Settings
from service.tables.added_columns import free_names
from service.tables.table import Table
from service.tables.write.cells import as_series

# Of a column in a row group. Past it, text is written plainly: it seldom repeats, and looking each
# value up would only cost time.
DICTIONARY_BYTES = 2**16

# Partial folders that an outage kept us from removing. The next labelling tries again.
_abandoned: dict[str, None] = {}


def label_source(
    options: BatchOptions, model: Model, settings: Settings, run: Run
) -> dict[str, Any]:
    assert options.source
    if not settings.output_root:
        raise Forbidden(
            "Labelling a `source` is off. An operator turns it on by setting PARTITA_OUTPUT_ROOT."
        )
    for name in options.include or ():
        if name in BY_CLUSTER:
            raise Invalid(f"Labelled files cannot gain `{name}`, a column for every cluster.")
    contents = inspect(list_files(options.source, settings, run), run)
    run.claim(contents.reading_bytes(min(run.threads, len(contents.shards))))
    with _new_folder(settings.output_root) as output:
        labelling = _Labelling(contents, model, options, output, run)
        files = run.map(labelling.copy, contents.shards)
    notices = list(contents.notices)
    for code, message in labelling.notices.items():
        notices.append(Notice(code, f"In one batch of rows: {message}"))
    return {
        "model_id": model.id,
        "version": model.version,
        "output": output,
        "files": files,
        "n_rows": labelling.n_rows,
        "warnings": notices,
    }


@contextmanager
def _new_folder(root: str) -> Iterator[str]:
    """It ends whole and marked with `_SUCCESS`, or it is removed."""
    _remove_abandoned()
    folder = f"{root.rstrip('/')}/{new_id('labelled')}"
    try:
        yield folder
        with creating(f"{folder}/_SUCCESS"):
            pass
    except BaseException:
        _abandoned[folder] = None
        _remove_abandoned()
        raise


def _remove_abandoned() -> None:
    """The newest first. It stops at a failure, so that an outage is waited for only once."""
    with suppress(Unavailable):
        for folder in reversed(list(_abandoned)):
            remove_folder(folder)
            _abandoned.pop(folder, None)


@dataclass
class _Labelling:
    contents: Contents
    model: Model
    options: BatchOptions
    output: str
    run: Run
    notices: dict[str, str] = field(default_factory=dict)  # by code, one batch's messages
    rows_done: int = 0

    def __post_init__(self) -> None:
        self.n_rows = self.contents.n_rows
        # Any row shows which columns are added, and their types.
        added = self._added(Dataset(np.zeros((1, len(self.model.recipe.features)))))
        # The same in every file, whichever of them has a `cluster` column of its own.
        taken = list({name for names in self.contents.layouts for name in names})
        names = free_names(taken, list(added))
        self.added_types = dict(zip(names, (each.type for each in added.values()), strict=True))
        self._refuse_doubtful_order()

    def _refuse_doubtful_order(self) -> None:
        """A model that was fitted without column names takes columns by position."""
        recipe = self.model.recipe
        layouts = self.contents.layouts
        is_by_name = all(set(recipe.columns) <= set(names) for names in layouts)
        if recipe.unnamed_width and not is_by_name and len(layouts) > 1:
            one, other, *_ = layouts.values()
            raise Invalid(
                f"The model takes columns by position, but those of the source's {one.title} and "
                f"{other.title} differ in name or order. Fit on named columns, or label each apart."
            )

    def copy(self, shard: Shard) -> str:
        """Writes one file's labelled copy, and returns its path.

        The `key=value` columns stay in the folders' names, as in the source: PyArrow and pandas
        refuse a dataset that has them in its files too.
        """
        import pyarrow as pa
        from pyarrow import parquet

        footer = shard.footer()
        own = footer.schema.to_arrow_schema()
        schema = own
        for name, dtype in self.added_types.items():
            schema = schema.append(pa.field(name, dtype))
        texts = [column.path for column in footer.schema if column.physical_type == TEXT]
        label_column, *_ = self.added_types
        named = [name for name, dtype in self.added_types.items() if dtype == pa.large_string()]
        repetitive = [*texts, label_column, *named]

        path = f"{self.output}/{shard.file.name}"
        with (
            creating(path) as stream,
            parquet.ParquetWriter(
                stream,
                schema,
                use_dictionary=repetitive,
                dictionary_pagesize_limit=DICTIONARY_BYTES,
            ) as writer,
        ):
            for part in self.contents.parts[shard.file.name]:
                for batch, added in self._labelled(part):
                    columns = [*batch.columns[: len(own)], *added]
                    writer.write_batch(pa.record_batch(columns, schema=schema))
        return path

    def _labelled(self, part: Part) -> Iterator[tuple[Any, list[Any]]]:
        """Each batch, with the added columns."""
        recipe = self.model.recipe
        by_name = None if recipe.unnamed_width else recipe.columns
        for _, batch, table in batches(part, by_name, read_all=True):
            self.run.check()
            added = self._added(self._prepared(table, part.shard))
            yield batch, list(added.values())
            self.rows_done += len(batch)
            self.run.progress(self.rows_done / self.n_rows)

    def _added(self, dataset: Dataset) -> Outputs:
        """As Arrow arrays."""
        model = self.model
        unmetered = self.run.aside()  # a batch is small, and soon freed
        rows = place(dataset, model.clustering.metric, unmetered)
        assigned = Assigned(rows, rows.assign(model.clustering.state))
        include: list[Extra] = ["distances", *included(model, self.options.include, is_file=True)]
        columns = as_columns(model, outputs_of(model, assigned, include))
        return {name: as_series(values).to_arrow() for name, values in columns.items()}

    def _prepared(self, table: Table, shard: Shard) -> Dataset:
        try:
            # A model that takes columns by position must not count those of the folders.
            dataset, notices = self.model.recipe.transform(
                table, aside=shard.keys, na_values=self.options.na_values
            )
        except Invalid as error:
            if error.faults:  # their places name the file
                raise
            raise Invalid(f"In the source's {shard.file.title}: {error}") from None
        notices += out_of_range(self.model, dataset)
        for code, alike in groupby(notices, attrgetter("code")):
            self.notices[code] = " ".join(notice.message for notice in alike)
        return dataset
