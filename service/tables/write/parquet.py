"""Labelled rows as Parquet."""

from service.tables.write.cells import Labelled, typed_frame
from service.tables.write.slices import Output, in_slices


def write_parquet(labelled: Labelled, out: Output) -> None:
    """Each slice of rows is a row group."""
    from pyarrow import parquet

    names = labelled.names
    frame = typed_frame(labelled, out.allowance)
    schema = frame.clear().to_arrow().rename_columns(names).schema
    # Floats seldom repeat enough to repay a dictionary, which doubles their time.
    repeating = [
        name for name, dtype in zip(names, frame.dtypes, strict=True) if not dtype.is_float()
    ]
    with parquet.ParquetWriter(out, schema, use_dictionary=repeating) as writer:
        for some in in_slices(frame, out):
            writer.write_table(some.to_arrow().rename_columns(names))
