"""models/clip.dt against Hugging Face's CLIPModel, at a tiny size and equal weights."""

import pytest
import torch
import transformers
from harness import layout
from shipped import compare

END = 5
ARGS = {
    **{"image_size": 8, "patch": 4, "vision_width": 12, "vision_depth": 2, "vision_heads": 3},
    **{"vocabulary": 23, "context": 7, "text_width": 8, "text_depth": 2, "text_heads": 2},
    **{"end_token": END, "embedding_width": 6},
}


def tower(name):
    return {
        "hidden_size": ARGS[f"{name}_width"],
        "intermediate_size": 4 * ARGS[f"{name}_width"],
        "num_hidden_layers": ARGS[f"{name}_depth"],
        "num_attention_heads": ARGS[f"{name}_heads"],
    }


class CLIP(transformers.CLIPModel):
    """Takes each group for a batch of its own, as a loss on each device does."""

    group_size = 6

    def forward(self, image, input_ids):
        losses = []
        for pixels, tokens in zip(
            image.split(self.group_size), input_ids.split(self.group_size), strict=True
        ):
            ends = (tokens == END).long()
            mask = (ends.cumsum(1) - ends == 0).long()
            inputs = {"input_ids": tokens, "pixel_values": pixels, "attention_mask": mask}
            losses.append(super().forward(**inputs, return_loss=True).loss)
        return torch.stack(losses).mean()


@pytest.mark.parametrize(
    ("groups", "settings"),
    [
        ({}, {"eval.batch_size": 8}),
        ({"group_size": 2}, {**layout(2, zero=1), "eval.batch_size": 4}),
    ],
)
def test_clip_is_hugging_faces(project, groups, settings):
    torch.manual_seed(0)
    text = {"vocab_size": 23, "max_position_embeddings": 7, "eos_token_id": END, "bos_token_id": 0}
    config = transformers.CLIPConfig(
        text_config=tower("text") | text,
        vision_config=tower("vision") | {"image_size": 8, "patch_size": 4},
        projection_dim=6,
    )
    model = CLIP(config)
    model.group_size = groups.get("group_size", 6)
    tokens = torch.randint(END + 1, 23, (6, 6))
    for row, length in enumerate([5, 2, 3, 1, 5, 4]):
        tokens[row, length:] = END
    batch = {"image": torch.randn(6, 3, 8, 8), "input_ids": tokens}
    compare(project, "clip", ARGS | groups, model, batch, settings=settings)
