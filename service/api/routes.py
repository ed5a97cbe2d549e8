"""The routes that take rows, as a table. The handler and the spec both read it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from service.operations import choosing, fit, predict, update
from service.operations.upload import Wanted
from service.registry.replies import Reply
from service.schemas import answers, options


@dataclass(frozen=True)
class RowsRoute:
    name: str
    path: str
    summary: str
    options: type[Any]
    answer: type[BaseModel]
    example: dict[str, Any]
    operation: Callable[..., Reply] | None = None
    job: str | None = None  # the kind of job that it starts, in place of an operation
    status: int = 200
    other: Wanted = "json"  # the form of answer that it has besides JSON


_ROWS = {"data": [[2, 10], [2, 5], [8, 4], [5, 8], [7, 5], [6, 4], [1, 2], [4, 9]]}
_FIT = _ROWS | {"k": 3, "name": "demo"}
_NEW = {"data": [[3, 9], [7, 4]]}
ROUTES = [
    RowsRoute(
        "predict",
        "/v1/models/{ref}/predict",
        "Assign rows to a model's clusters",
        options.PredictOptions,
        answers.Prediction,
        _NEW,
        predict.predict,
        other="csv",
    ),
    RowsRoute(
        "fit",
        "/v1/models",
        "Cluster rows, and store the model",
        options.FitOptions,
        answers.FittedModel,
        _FIT,
        fit.fit,
        status=201,
        other="csv",
    ),
    RowsRoute(
        "select_k",
        "/v1/k-selection",
        "Choose the number of clusters",
        options.SelectOptions,
        answers.Selection,
        _ROWS | {"k_max": 5},
        choosing.select_k,
        other="html",
    ),
    RowsRoute(
        "evaluate",
        "/v1/models/{ref}/evaluate",
        "Score a model on new rows",
        options.EvaluateOptions,
        answers.Evaluation,
        _ROWS,
        predict.evaluate,
    ),
    RowsRoute(
        "update",
        "/v1/models/{ref}/update",
        "Move a model's centres by new rows, as its next version",
        options.UpdateOptions,
        answers.FittedModel,
        _NEW,
        update.update,
        status=201,
        other="csv",
    ),
    RowsRoute(
        "start_fit",
        "/v1/jobs/fit",
        "Fit as a job",
        options.FitOptions,
        answers.Job,
        _FIT,
        job="fit",
        status=202,
        other="csv",
    ),
    RowsRoute(
        "start_select_k",
        "/v1/jobs/k-selection",
        "Choose k as a job",
        options.SelectOptions,
        answers.Job,
        _ROWS,
        job="select_k",
        status=202,
        other="html",
    ),
    RowsRoute(
        "start_predict",
        "/v1/jobs/predict",
        "Predict as a job, or label Parquet files",
        options.BatchOptions,
        answers.Job,
        _NEW | {"model": "demo"},
        job="predict",
        status=202,
        other="csv",
    ),
]
