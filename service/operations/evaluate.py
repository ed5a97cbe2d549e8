"""Scoring a stored model on new rows."""

from functools import partial
from typing import Any

from service.core import fitting
from service.core.explain.column_drift import ColumnDrift, column_drifts, rough_column_drifts
from service.core.explain.describe import is_mostly_python, score
from service.core.explain.drift import drift
from service.core.explain.outliers import outlier_scores
from service.core.explain.scores import agreement
from service.core.fitting import Rows
from service.core.placing import place
from service.errors import Notice
from service.operations.context import Context
from service.operations.upload import Request, allowance_of
from service.registry.model import Model
from service.registry.outputs import out_of_range
from service.registry.replies import Reply, to_json
from service.schemas.answers import Evaluation
from service.schemas.options import EvaluateOptions
from service.tables.recipe import read_classes, read_weights

AGREEMENT_ROW_BYTES = 64  # three sorts of the rows' pairs of labels


def evaluate(request: Request[EvaluateOptions], context: Context) -> Reply:
    model = request.the_model
    clustering = model.clustering
    rows, notices = weighted_rows(request, model, context)
    labelling = fitting.label(rows, clustering.state)
    agreed = None
    if request.options.label_column:
        classes = read_classes(request.table, request.options.label_column, allowance_of(context))
        with context.claim.holding(AGREEMENT_ROW_BYTES * rows.n):
            known = classes > 0
            agreed = agreement(labelling.assignment.labels[known], classes[known])
    points = rows.sample.points
    columns, strangeness = points.run.both(
        partial(_column_drifts, model, rows),
        partial(outlier_scores, rows.sample, labelling.assignment, clustering.centers, model.norm),
        in_turn=is_mostly_python(points),
    )
    evaluation = Evaluation(
        model_id=str(model.id),
        version=model.version,
        n_rows=rows.n,
        scores=score(rows, clustering.centers, labelling),
        agreement=agreed,
        drift=drift(
            model.profiles, clustering.weights, model.labels, labelling, strangeness, columns
        ),
        warnings=notices,
    )
    return Reply(to_json(evaluation))


def _column_drifts(model: Model, rows: Rows) -> list[ColumnDrift]:
    if model.baseline:
        return column_drifts(model.baseline, rows.sample, model.recipe)
    return rough_column_drifts(model.profiles, model.clustering.weights, rows.sample, model.recipe)


def weighted_rows(
    request: Request[Any], model: Model, context: Context
) -> tuple[Rows, list[Notice]]:
    """The model's weight column counts here too, if the rows have it and no other weights."""
    options = request.options
    table = request.table
    column = model.options.weight_column
    has_column = column and table.header and table.find(column) is not None
    if has_column and not options.given("weights", "weight_column"):
        options = options.model_copy(update={"weight_column": column})
    allowance = allowance_of(context)
    aside = options.given("weight_column", "label_column").values()
    dataset, notices = model.recipe.transform(table, aside, options.na_values, allowance)
    notices += out_of_range(model, dataset)
    dataset = dataset._replace(weights=read_weights(table, options, allowance))
    return Rows(place(dataset, model.clustering.metric, allowance.run)), notices
