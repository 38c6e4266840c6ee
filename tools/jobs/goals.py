"""The reference jobs, by the name of the small recipe, and the goals of each."""

from collections.abc import Callable

from results import Figure, Job, Run
from unigram import masked_perplexity, text_perplexity


def accuracy(at_least: float) -> Callable[[Run], list[Figure]]:
    return lambda run: [Figure("Accuracy", run.last("test")["accuracy"], at_least)]


def class_from_captions(run: Run) -> list[Figure]:
    value = run.last("test")["class_retrieval_at_1"]
    return [Figure("The nearest caption names the class", value, 0.75)]


def accuracy_and_load(run: Run) -> list[Figure]:
    share = run.last("test")["least_expert_share"]
    return [*accuracy(0.84)(run), Figure("The idlest expert, of an even share", share, 0.25)]


JOBS = {
    "clip-small": Job(151_277_313, class_from_captions),
    "word-lm-small": Job(13_987_678, text_perplexity),
    "bert-small": Job(336_226_108, masked_perplexity),
    "bert-phase2-small": Job(336_226_108, masked_perplexity, start="bert-small"),
    "resnet50-small": Job(25_557_032, accuracy(0.88)),
    "cifar-shampoo-small": Job(657_098, accuracy(0.88)),
    "widenet-small": Job(54_289_128, accuracy_and_load),
    "vit-l-finetune-small": Job(303_311_882, accuracy(0.8)),
    "gpt2-small": Job(124_439_808, text_perplexity),
}
