"""Fine-tunes the pretrained encoder with LoRA, to tell fraud and its kind from a passage."""

import random

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from peft import LoraConfig, inject_adapter_in_model
from sentencepiece import SentencePieceProcessor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, get_linear_schedule_with_warmup

from analytics.detection.classifier import pretrained
from training.dataset import KINDS, ORDINARY, SIGNALS, Message
from training.ordinary_mail import with_real_endings

EPOCHS = 3
BATCH = 16
RANK = 16
LEARNING_RATE = 1.5e-3
HARDEST_ORDINARY = 450  # the encoder only ever sees what the small model doubts
SHARE_WITH_REAL_ENDING = 0.12
SHARE_OF_TOKENS_DROPPED = 0.06
NO_KIND = -100


class Classifier(torch.nn.Module):
    """Its outputs are fraud, the kinds, and the signals, which only help it to learn."""

    def __init__(self) -> None:
        super().__init__()
        encoder = AutoModel.from_pretrained(
            pretrained.REPOSITORY,
            revision=pretrained.REVISION,
            dtype=torch.float32,
            add_pooling_layer=False,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        )
        changed = ["query", "key", "value", "dense"]
        self.encoder = inject_adapter_in_model(
            LoraConfig(r=RANK, lora_alpha=RANK, target_modules=changed), encoder
        )
        self.head = torch.nn.Linear(encoder.config.hidden_size, 1 + len(KINDS) + len(SIGNALS))
        torch.nn.init.zeros_(self.head.weight)

    def forward(self, texts: list[list[int]]) -> torch.Tensor:
        ids = pad_sequence([torch.tensor(each) for each in texts], True, pretrained.PADDING)
        is_token = (ids != pretrained.PADDING).float()
        states = self.encoder(input_ids=ids, attention_mask=is_token).last_hidden_state
        return self.head((states * is_token[..., None]).sum(1) / is_token.sum(1, keepdim=True))

    def arrays(self) -> dict[str, np.ndarray]:
        kept = 1 + len(KINDS)
        changes = {
            name.replace(".default.weight", ""): each.detach().half().numpy()
            for name, each in self.encoder.named_parameters()
            if each.requires_grad
        }
        weights, biases = (each.detach().numpy()[:kept] for each in self.head.parameters())
        return changes | {"head_weights": weights, "head_biases": biases}


def train(messages: list[Message], small_log_odds: np.ndarray) -> tuple[Classifier, np.ndarray]:
    """Each message's text is its passage. Also returns the validation messages' log-odds."""
    torch.manual_seed(1)
    chance, model = random.Random(1), Classifier()
    tokenizer = SentencePieceProcessor(
        hf_hub_download(pretrained.REPOSITORY, pretrained.VOCABULARY, revision=pretrained.REVISION)
    )

    def ids_of(message: Message) -> list[int]:
        return pretrained.token_ids(tokenizer, " ".join(message.sentences))

    hardest_first = [messages[at] for at in np.argsort(-small_log_odds, kind="stable")]
    taught = [each for each in hardest_first if not each.is_for_validation]
    written = [each for each in taught if each.topic != ORDINARY]
    ordinary = [each for each in taught if each.topic == ORDINARY]
    lengthened = with_real_endings(written, ordinary)
    validation = [each for each in messages if each.is_for_validation]

    steps = EPOCHS * -(-(len(written) + HARDEST_ORDINARY) // BATCH)
    tuned = [each for each in model.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(tuned, LEARNING_RATE, weight_decay=0.05)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 20, steps)
    for epoch in range(EPOCHS):
        samples = ordinary[:HARDEST_ORDINARY] + [
            longer if chance.random() < SHARE_WITH_REAL_ENDING else each
            for each, longer in zip(written, lengthened, strict=True)
        ]
        losses = []
        for batch in _batches([(_thinned(ids_of(each), chance), each) for each in samples], chance):
            loss = _loss(model([ids for ids, _ in batch]), [each for _, each in batch])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(tuned, 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            losses.append(loss.item())
            if len(losses) % 50 == 0:
                print(f"Epoch {epoch + 1}: loss {np.mean(losses[-50:]):.3f}", flush=True)
    with torch.no_grad():
        return model, np.array([model([ids_of(each)])[0, 0].item() for each in validation])


def _thinned(ids: list[int], chance: random.Random) -> list[int]:
    kept = (each for each in ids[1:-1] if chance.random() >= SHARE_OF_TOKENS_DROPPED)
    return [ids[0], *kept, ids[-1]]


def _batches(
    samples: list[tuple[list[int], Message]], chance: random.Random
) -> list[list[tuple[list[int], Message]]]:
    """Of similar lengths, as padding costs as much as text."""
    ordered = sorted(samples, key=lambda each: len(each[0]) + 6 * chance.random())
    batches = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    return chance.sample(batches, len(batches))


def _loss(outputs: torch.Tensor, messages: list[Message]) -> torch.Tensor:
    fraud, kinds, signals = outputs.split([1, len(KINDS), len(SIGNALS)], dim=1)
    is_fraud = torch.tensor([[0.99 if each.is_fraud else 0.01] for each in messages])
    kind = torch.tensor([KINDS.index(m.topic) if m.topic in KINDS else NO_KIND for m in messages])
    has = torch.tensor([[any(s in tags for tags in m.signals) for s in SIGNALS] for m in messages])
    is_tagged = torch.tensor([[float(each.topic != ORDINARY)] for each in messages])
    return (
        binary_cross_entropy_with_logits(fraud, is_fraud)
        + 0.3 * cross_entropy(kinds, kind, ignore_index=NO_KIND, reduction="sum") / len(messages)
        + binary_cross_entropy_with_logits(signals, has.float(), weight=is_tagged)
    )
