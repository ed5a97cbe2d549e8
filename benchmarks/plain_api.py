"""The service that one would write in an afternoon: FastAPI with scikit-learn."""

from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.cluster import KMeans

app = FastAPI()


class Rows(BaseModel):
    data: list[list[float]]
    k: int


class Clusters(BaseModel):
    centers: list[list[float]]
    labels: list[int]


@app.post("/v1/models")
def fit(rows: Rows) -> Clusters:
    model = KMeans(rows.k, random_state=0).fit(rows.data)
    return Clusters(centers=model.cluster_centers_.tolist(), labels=model.labels_.tolist())
