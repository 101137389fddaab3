"""A synthetic source as they are often made: many samples from few prompts.

python benchmarks/synthetic_source.py textbook.jsonl
"""

import json
import sys
from pathlib import Path

from transformers import pipeline, set_seed

MODEL, SAMPLES = "HuggingFaceTB/SmolLM2-135M-Instruct", 24
SUBJECTS = "photosynthesis gravity volcanoes magnets rain fossils seasons circuits erosion vaccines"

if __name__ == "__main__":
    set_seed(0)
    write = pipeline("text-generation", MODEL, dtype="float32")
    prompts = [[{"role": "user", "content": f"Explain {one} simply."}] for one in SUBJECTS.split()]
    options = {"do_sample": True, "temperature": 0.6, "max_new_tokens": 64, "num_return_sequences": SAMPLES}
    answers = (one["generated_text"][-1]["content"] for prompt in prompts for one in write(prompt, **options))
    with Path(sys.argv[1]).open("w") as file:
        for text in answers:
            print(json.dumps({"text": text}), file=file, flush=True)
