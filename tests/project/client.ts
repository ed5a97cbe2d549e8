import { Configuration, FittedModel, JobsApi, ModelsApi } from "./client";

async function main() {
  const configuration = new Configuration({ basePath: "BASE" });
  const [models, jobs] = [new ModelsApi(configuration), new JobsApi(configuration)];
  const data = [[2, 10], [2, 5], [8, 4], [5, 8], [7, 5], [6, 4], [1, 2], [4, 9]];

  const model = await models.fit({ fitRequest: { data, k: 3, algorithm: "kmedoids", name: "typescript" } });
  const body = new Blob(["a;b;c\n1;2;3\n9;8;7\n"]);
  const uploaded = await models.fitFile({ body, format: "csv", k: 2, columns: ["a", "c"] });
  const found = await models.getModel({ ref: "typescript:1" });
  const prediction = await models.predict({ ref: "typescript", predictRequest: { data } });
  const selection = await models.selectK({ selectRequest: { data, kMax: 4 } });

  let job = await jobs.startFit({ fitRequest: { data, k: 2 } });
  for (let turn = 0; turn < 600 && job.state !== "succeeded"; turn++) {
    await new Promise((wake) => setTimeout(wake, 50));
    job = await jobs.getJob({ id: job.id });
  }
  const result = (await jobs.getJobResult({ id: job.id })) as FittedModel;

  console.log(JSON.stringify({
    algorithm: model.algorithm,
    features: uploaded.features,
    version: found.version,
    predicted: String(prediction.labels) === String(model.labels),
    k: selection.k,
    jobLabels: result.labels?.length,
  }));
}

main();
