"""The sandboxed process that runs the encoder.

It reads lines of JSON. The first names the encoder's folder, and each later one is a passage,
which it answers with the log-odds of fraud and of each kind.
"""

import json
from pathlib import Path

from analytics.detection.classifier import pretrained
from ingestion.parsing.helper_processes import confine, start_serving


def serve() -> None:
    channel = start_serving()
    requests = map(json.loads, channel.makefile("rb"))
    folder, threads = next(requests)
    confine(folder)

    import ctranslate2
    import numpy as np
    from sentencepiece import SentencePieceProcessor

    encoder = ctranslate2.Encoder(folder, intra_threads=threads)
    tokenizer = SentencePieceProcessor(str(Path(folder) / pretrained.VOCABULARY))
    with np.load(pretrained.ADAPTER) as adapter:
        weights, biases = adapter["head_weights"], adapter["head_biases"]
    for passage in requests:
        output = encoder.forward_batch([pretrained.token_ids(tokenizer, passage)])
        log_odds = weights @ np.asarray(output.last_hidden_state)[0].mean(axis=0) + biases
        channel.sendall(json.dumps(log_odds.tolist()).encode() + b"\n")


if __name__ == "__main__":
    serve()
