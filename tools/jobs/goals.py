"""The reference jobs, by the name of the small recipe, and the goals of each."""

from collections.abc import Callable

from results import Figure, Job, Run
from unigram import masked_perplexity, text_perplexity


def accuracy(at_least: float) -> Callable[[Run], list[Figure]]:
    return lambda run: [Figure("Accuracy", run.last("test")["accuracy"], at_least)]


JOBS = {
    "bert-small": Job(336_226_108, masked_perplexity),
    "bert-phase2-small": Job(336_226_108, masked_perplexity, start="bert-small"),
    "resnet50-small": Job(25_557_032, accuracy(0.88)),
    "cifar-shampoo-small": Job(657_098, accuracy(0.88)),
    "vit-l-finetune-small": Job(303_311_882, accuracy(0.8)),
    "gpt2-small": Job(124_439_808, text_perplexity),
}
