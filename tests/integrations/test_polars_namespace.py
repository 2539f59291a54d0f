import polars as pl

import rsql
from tests.tables import CHURN


def test_a_lazy_frame_stays_lazy_through_to_the_sink(tmp_path, refused):
    frame, batches = pl.read_csv(CHURN), []
    model = frame.rsql.table("churned", bins=5).fit(classifier="likelihood", top=4)
    assert model == rsql.table(frame, "churned", bins=5).fit(classifier="likelihood", top=4)

    def watched(batch):
        batches.append(len(batch))
        return batch

    frame.write_parquet(tmp_path / "in.parquet", row_group_size=500)
    age = pl.col("age").map_batches(watched, pl.Int64, is_elementwise=True)
    predicted = pl.scan_parquet(tmp_path / "in.parquet").with_columns(age).rsql.predict(model)
    assert (type(predicted), batches) == (pl.LazyFrame, [])
    assert "in-memory-map" not in predicted.show_graph(
        engine="streaming", plan_stage="physical", raw_output=True
    )
    predicted.sink_parquet(tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(frame.rsql.predict(model))
    with refused("needs a model", "rsql.load"):
        frame.rsql.predict("model.json")
