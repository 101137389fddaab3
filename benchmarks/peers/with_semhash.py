import pyarrow.parquet as pq
from harness import timed
from model2vec import StaticModel
from semhash import SemHash


def deduplicate(documents: str, model_folder: str) -> dict:
    def work():
        model = StaticModel.from_pretrained(model_folder, max_length=128)
        texts = pq.read_table(documents)["text"].to_pylist()
        return SemHash.from_records(texts, model=model).self_deduplicate(threshold=0.9)

    result, seconds = timed(work)
    return {"seconds": seconds, "removed": len(result.filtered)}
