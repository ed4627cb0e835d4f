"""Sentence embeddings from all-MiniLM-L6-v2, for the hybrid row of the quality benchmark."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
# The length at which sentence-transformers cuts this model's input.
MOST_TOKENS = 256


def embed(texts: Sequence[str], cache: Path) -> npt.NDArray[np.float32]:
    """One unit vector for each text. Kept in `cache`, since a corpus takes minutes."""
    path = cache / f"{hashlib.sha256(repr((MODEL, list(texts))).encode()).hexdigest()}.npy"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, _run_model(texts))
    return np.asarray(np.load(path), dtype=np.float32)


def _run_model(texts: Sequence[str]) -> npt.NDArray[np.float32]:
    settings = Tokenizer.from_pretrained(MODEL)
    settings.padding = None
    settings.truncation = Truncation(max_length=MOST_TOKENS)
    tokenizer = settings.compile()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    vectors = np.empty((len(texts), DIMENSIONS), dtype=np.float32)
    for row, text in enumerate(texts):
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        vectors[row] = mean / np.linalg.norm(mean)
    return vectors
