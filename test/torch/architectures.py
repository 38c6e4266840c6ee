"""Published architectures at tiny sizes. A builder gives a model with its loss, and one batch."""

import timm
import torch
import torch.nn.functional as F
import torchvision.models as tv
import transformers as hf
from torch import nn

BATCH = 6
WORDS = 41
ARCHITECTURES = {}


def architecture(build):
    ARCHITECTURES[build.__name__] = build
    return build


class Classifier(nn.Module):
    """Scores whole images or, given a label for each pixel, pixels."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, images, labels):
        logits = self.net(images)
        return F.cross_entropy(logits["out"] if isinstance(logits, dict) else logits, labels)


def classify(net, size, labels=()):
    batch = {
        "images": torch.randn(BATCH, 3, size, size),
        "labels": torch.randint(5, (BATCH, *labels)),
    }
    return Classifier(net), batch


def pixels(size, labels=()):
    return {
        "pixel_values": torch.randn(BATCH, 3, size, size),
        "labels": torch.randint(5, (BATCH, *labels)),
    }


def text(length=9):
    mask = torch.arange(length) < torch.randint(4, length + 1, (BATCH, 1))
    ids = torch.randint(4, WORDS, (BATCH, length))
    return {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.where(mask, -100)}


def translation():
    return text() | {"labels": text(7)["labels"]}


def build_hf(model_class, **settings):
    """The model without dropout of any kind, since its masks cannot equal PyTorch's."""
    config = model_class.config_class(**settings)
    for key, value in config.to_dict().items():
        if isinstance(value, float) and "drop" in key:
            setattr(config, key, 0.0)
    config.use_cache = False
    return model_class(config)


ENCODER = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
TOKENS = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = ENCODER | TOKENS | {"num_key_value_heads": 1, "head_dim": 8}
SEQ2SEQ = TOKENS | {"d_model": 16, "decoder_start_token_id": 1}
for side in ("encoder", "decoder"):
    SEQ2SEQ |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24}


# torchvision


@architecture
def mobilenet_v2():
    stages = [[1, 8, 1, 1], [2, 16, 2, 2]]
    return classify(tv.MobileNetV2(5, 0.25, stages, dropout=0.0), 16)


@architecture
def efficientnet():
    stages = [
        tv.efficientnet.FusedMBConvConfig(2, 3, 1, 8, 8, 1),
        tv.efficientnet.MBConvConfig(2, 5, 2, 8, 16, 2),
    ]
    return classify(tv.EfficientNet(stages, 0.0, 0.0, num_classes=5, last_channel=16), 16)


@architecture
def densenet():
    return classify(tv.DenseNet(4, (2, 2), 8, 2, num_classes=5), 32)


@architecture
def shufflenet():
    return classify(tv.ShuffleNetV2([1, 2, 1], [4, 8, 12, 16, 20], num_classes=5), 48)


@architecture
def convnext():
    stages = [tv.convnext.CNBlockConfig(8, 12, 1), tv.convnext.CNBlockConfig(12, None, 1)]
    return classify(tv.ConvNeXt(stages, layer_scale=0.5, num_classes=5), 24)


@architecture
def swin():
    net = tv.SwinTransformer(
        [2, 2], 8, [2, 1], [2, 2], [3, 3], stochastic_depth_prob=0.0, num_classes=5
    )
    return classify(net, 16)


@architecture
def swin_v2():
    parts = {"block": tv.swin_transformer.SwinTransformerBlockV2, "stochastic_depth_prob": 0.0}
    return classify(tv.SwinTransformer([2, 2], 8, [2], [2], [4, 4], num_classes=5, **parts), 16)


@architecture
def deeplab():
    class Backbone(nn.Conv2d):
        def forward(self, x):
            return {"out": super().forward(x)}

    pyramid = tv.segmentation.deeplabv3.ASPP(6, (2, 3), out_channels=8)
    pyramid.project[-1].p = 0.0
    head = nn.Sequential(pyramid, nn.Conv2d(8, 5, 1))
    return classify(tv.segmentation.DeepLabV3(Backbone(3, 6, 3, 3), head), 20, labels=(20, 20))


# timm


@architecture
def mlp_mixer():
    return classify(timm.models.MlpMixer(5, 16, patch_size=4, num_blocks=2, embed_dim=12), 16)


@architecture
def eva():
    sizes = {
        "embed_dim": 16,
        "depth": 2,
        "num_heads": 2,
        "use_rot_pos_emb": True,
        "swiglu_mlp": True,
    }
    return classify(timm.models.Eva(16, 4, num_classes=5, **sizes), 16)


@architecture
def beit():
    sizes = {
        "embed_dim": 16,
        "depth": 2,
        "num_heads": 2,
        "use_rel_pos_bias": True,
        "init_values": 0.5,
    }
    return classify(timm.models.Beit(16, 4, num_classes=5, **sizes), 16)


@architecture
def nfnet():
    return classify(timm.create_model("test_nfnet", num_classes=5), 32)


@architecture
def poolformer():
    return classify(timm.models.MetaFormer(num_classes=5, depths=(1, 1), dims=(8, 12)), 32)


@architecture
def xcit():
    sizes = {"embed_dim": 16, "depth": 1, "num_heads": 2, "cls_attn_layers": 1}
    return classify(timm.models.Xcit(24, 8, num_classes=5, **sizes), 24)


# transformers: text


@architecture
def roberta():
    return build_hf(hf.RobertaForMaskedLM, **ENCODER, **TOKENS, max_position_embeddings=16), text()


@architecture
def deberta():
    relative = {"relative_attention": True, "position_buckets": 4, "pos_att_type": ["p2c", "c2p"]}
    return build_hf(
        hf.DebertaV2ForMaskedLM, **ENCODER, **TOKENS, **relative, max_position_embeddings=16
    ), text()


@architecture
def modernbert():
    special = {"cls_token_id": 1, "sep_token_id": 2, "local_attention": 4}
    return build_hf(hf.ModernBertForMaskedLM, **ENCODER, **TOKENS, **special), text()


@architecture
def qwen3():
    return build_hf(hf.Qwen3ForCausalLM, **DECODER), text()


@architecture
def gemma2():
    return build_hf(hf.Gemma2ForCausalLM, **DECODER, sliding_window=6), text()


@architecture
def mistral_classifier():
    model = build_hf(hf.MistralForSequenceClassification, **DECODER, sliding_window=4, num_labels=3)
    batch = text()
    ids = batch["input_ids"] * batch["attention_mask"]
    return model, batch | {"input_ids": ids, "labels": torch.randint(3, (BATCH,))}


@architecture
def mixtral():
    def choose_experts(model, arguments):
        # The loop over experts cannot be exported, and the grouped product cannot run in f64.
        exporting = torch.compiler.is_exporting()
        model.config._experts_implementation = "grouped_mm" if exporting else "eager"

    model = build_hf(hf.MixtralForCausalLM, **DECODER, num_local_experts=4)
    model.model.register_forward_pre_hook(choose_experts)
    return model, text()


@architecture
def gpt_neox():
    return build_hf(hf.GPTNeoXForCausalLM, **ENCODER, **TOKENS), text()


@architecture
def bloom():
    return build_hf(hf.BloomForCausalLM, **TOKENS, hidden_size=16, n_layer=2, n_head=2), text()


@architecture
def mamba():
    sizes = {"hidden_size": 8, "state_size": 4, "num_hidden_layers": 1}
    return build_hf(hf.MambaForCausalLM, **TOKENS, **sizes), text(5)


# transformers: encoder-decoder, audio, vision and segmentation


@architecture
def t5():
    sizes = {
        "d_model": 16,
        "d_kv": 8,
        "d_ff": 24,
        "num_layers": 1,
        "num_heads": 2,
        "decoder_start_token_id": 0,
    }
    model = build_hf(
        hf.T5ForConditionalGeneration, vocab_size=WORDS, feed_forward_proj="gated-gelu", **sizes
    )
    return model, translation()


@architecture
def bart():
    return build_hf(
        hf.BartForConditionalGeneration, **SEQ2SEQ, max_position_embeddings=16
    ), translation()


@architecture
def whisper():
    sizes = {"num_mel_bins": 8, "max_source_positions": 10, "max_target_positions": 12}
    model = build_hf(hf.WhisperForConditionalGeneration, **SEQ2SEQ, **sizes)
    return model, {"input_features": torch.randn(BATCH, 8, 20), "labels": text(7)["labels"]}


@architecture
def wav2vec2():
    convolutions = {"conv_dim": (8, 8), "conv_stride": (3, 2), "conv_kernel": (6, 3)}
    positions = {
        "num_conv_pos_embeddings": 4,
        "num_conv_pos_embedding_groups": 2,
        "apply_spec_augment": False,
    }
    model = build_hf(
        hf.Wav2Vec2ForSequenceClassification, **ENCODER, **convolutions, **positions, num_labels=5
    )
    return model, {"input_values": torch.randn(BATCH, 64), "labels": torch.randint(5, (BATCH,))}


@architecture
def dinov2():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "num_labels": 5}
    # The images are larger than `image_size`, so the positions are interpolated.
    return build_hf(hf.Dinov2ForImageClassification, **sizes, image_size=12, patch_size=4), pixels(
        20
    )


@architecture
def segformer():
    stages = {
        "depths": [1, 1],
        "sr_ratios": [2, 1],
        "hidden_sizes": [8, 12],
        "num_attention_heads": [1, 2],
    }
    patches = {
        "num_encoder_blocks": 2,
        "patch_sizes": [7, 3],
        "strides": [4, 2],
        "mlp_ratios": [2, 2],
    }
    model = build_hf(
        hf.SegformerForSemanticSegmentation,
        **stages,
        **patches,
        decoder_hidden_size=8,
        num_labels=5,
    )
    return model, pixels(16, labels=(16, 16))
