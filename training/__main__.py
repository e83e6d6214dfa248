"""Trains both models and writes their files into the source tree. See `training/README.md`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from analytics.detection.classifier.pretrained import ADAPTER
from ingestion.parsing import small_model
from training import train_encoder, train_small_model
from training.dataset import LONG_FOLDER, ORDINARY, Message, read_messages, read_sentences
from training.ordinary_mail import read_ordinary_mail

FALSE_ALARMS = 0.03


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archives", nargs="+", type=Path, help="tar archives of ordinary mail")
    messages = read_messages() + read_ordinary_mail(parser.parse_args().archives)
    long_messages = read_messages(LONG_FOLDER)
    small = train_small_model.train(messages + long_messages, read_sentences(), small_model.FILE)
    small_log_odds = small.log_odds[: len(messages)]
    passages = [
        replace(each, sentences=[passage])
        for each, passage in zip(messages, small.passages, strict=False)
    ]
    model, encoder_log_odds = train_encoder.train(passages, small_log_odds)

    is_left_out = np.array([each.is_for_validation for each in messages])
    validation = [each for each in messages if each.is_for_validation]
    both = np.c_[small_log_odds[is_left_out], encoder_log_odds]
    blend = LogisticRegression().fit(both, [each.is_fraud for each in validation])
    np.savez_compressed(ADAPTER, blend=np.r_[blend.coef_[0], blend.intercept_], **model.arrays())
    _report("The small model", validation, both[:, 0])
    _report("The encoder", validation, both[:, 1])
    _report("Both", validation, blend.decision_function(both))


def _report(name: str, messages: list[Message], log_odds: np.ndarray) -> None:
    is_fraud = np.array([each.is_fraud for each in messages])
    is_written = np.array([each.topic != ORDINARY for each in messages])
    threshold = np.quantile(log_odds[is_written & ~is_fraud], 1 - FALSE_ALARMS)
    print(
        f"{name}: from log-odds {threshold:.2f}, {FALSE_ALARMS:.0%} of honest validation messages "
        f"and {np.mean(log_odds[is_fraud] > threshold):.1%} of {is_fraud.sum()} frauds"
    )


if __name__ == "__main__":
    main()
