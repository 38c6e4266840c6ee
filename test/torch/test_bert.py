"""models/bert.dt against Hugging Face's BertForPreTraining."""

import pytest
import torch
import transformers
from shipped import compare


class PreTraining(transformers.BertForPreTraining):
    def forward(self, masked_positions=None, masked_labels=None, **batch):
        return super().forward(**batch).loss


@pytest.mark.parametrize("listed", [False, True])
def test_bert_is_hugging_faces(project, listed):
    torch.manual_seed(0)
    sizes = {"vocab_size": 37, "max_position_embeddings": 9, "hidden_size": 12}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 22}
    dropouts = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    positions = torch.rand(5, 7).argsort(1)[:, :2].contiguous()
    answers = torch.randint(37, (5, 2))
    answers[1, 1] = -100
    batch = {
        "input_ids": torch.randint(37, (5, 7)),
        "token_type_ids": torch.randint(2, (5, 7)),
        "attention_mask": (torch.arange(7) < torch.tensor([7, 3, 7, 5, 6])[:, None]).long(),
        "labels": torch.full((5, 7), -100).scatter(1, positions, answers),
        "next_sentence_label": torch.tensor([0, 1, 1, 0, 1]),
    }
    batch["input_ids"][0, 2] = 0  # Looking the padding token up gives it no gradient.
    if listed:
        batch |= {"masked_positions": positions, "masked_labels": answers}
        del batch["token_type_ids"], batch["attention_mask"]
    args = {"vocabulary": 37, "context": 9, "width": 12, "depth": 2, "heads": 3, "mlp_width": 22}
    model = PreTraining(transformers.BertConfig(**sizes, **dropouts))
    compare(project, "bert", {**args, "dropout": 0}, model, batch)
