"""A model as a query that labels a table's rows, as predict would."""

from service.errors import Invalid
from service.operations.as_sql.assigning import rule_of
from service.operations.as_sql.embedding import embedded
from service.operations.context import Context
from service.phrases import fold, quoted
from service.registry.model import Model
from service.schemas.exports import ExportOptions
from service.sql.engine import SMALLER, Expr
from service.sql.engines import ENGINES
from service.sql.query import MOST_RESULTS, Query
from service.tables.added_columns import ADDED_COLUMNS, free_names
from service.tables.recipe.as_sql import transform

MOST_TERMS = 2**15  # of the distances. Databases take seconds to plan so many
TERMS_A_FEATURE = 32  # reading and scaling one takes about as much text as so many terms
TERM_BYTES = 6000  # as expressions, and as text
CHARACTER_BYTES = 128  # of a feature's name, which the query repeats


def model_as_sql(model: Model, options: ExportOptions, context: Context) -> str:
    clustering = model.clustering
    rule = rule_of(clustering)
    _admit(model, rule.terms, context)

    sql = ENGINES[options.dialect or "postgres"]
    table = options.table
    if table is None:
        table = f'"{model.name or "data"}"'
    known = [*model.recipe.columns, *model.ignored_columns]
    labels_column, names_column = _added_columns(known, options.column)
    query = Query(sql, table, known, context.run().check)
    row = embedded(transform(model.recipe, query), clustering.metric, query)
    whens = rule.whens(row.features, model.labels.tolist(), query)
    label = sql.case([*((condition, -1) for condition in row.nowhere), *whens])

    def outputs(label: Expr) -> dict[str, Expr]:
        if not model.cluster_names:
            return {labels_column: label}
        name = sql.case(sorted(model.cluster_names.items()), of=label)
        return {labels_column: label, names_column: name}

    return query.written(label, outputs, f"Partita model {model.id}, for {sql.title}. {sql.advice}")


def _admit(model: Model, terms: int, context: Context) -> None:
    """Claims the memory that writing the query takes, or refuses one that databases would."""
    features = len(model.recipe.features)
    sizes = [
        ("features", features, MOST_RESULTS),
        ("clusters", model.k, MOST_RESULTS),
        ("terms in its distances", terms, MOST_TERMS),
    ]
    for what, count, most in sizes:
        if count > most:
            raise Invalid(f"The model has {count:,} {what}, and SQL takes {most:,}. {SMALLER}")
    terms += features * (TERMS_A_FEATURE + len(model.recipe.na_values))
    characters = sum(map(len, model.recipe.features))
    context.claim.grow(TERM_BYTES * terms + CHARACTER_BYTES * characters, instead="a smaller model")


def _added_columns(known: list[str], column: str | None) -> list[str]:
    """For labels and for names: as in a labelled file, unless `column` is given."""
    if column is None:
        return free_names(known, [ADDED_COLUMNS["labels"], ADDED_COLUMNS["names"]])
    added = [column, f"{column}_name"]
    if not set(map(fold, known)).isdisjoint(map(fold, added)):
        raise Invalid(f"`column` is {quoted(column)}, which the table has already. Choose another.")
    return added
