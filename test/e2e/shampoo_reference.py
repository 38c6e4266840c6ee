"""docs/shampoo.md in NumPy and f64, one block at a time."""

import itertools

import numpy as np

DEFAULTS = {
    "lr": 1e-2,
    "betas": (0.9, 1.0),
    "eps": 1e-12,
    "momentum": 0,
    "dampening": 0,
    "nesterov": False,
    "weight_decay": 0,
    "decoupled_weight_decay": True,
    "bias_correction": True,
    "max_preconditioner_dim": 1024,
    "merge_dims": True,
    "precondition_frequency": 1,
    "inv_root_override": 0,
    "exponent_multiplier": 1,
    "preconditioner_computation_type": "eigen_root_inv",
    "preconditioner_dtype": "f32",
    "grafting_type": "none",
    "grafting_eps": 1e-10,
}


def stored_as(dtype, x):
    if dtype == "bf16":
        bits = x.astype(np.float32).view(np.uint32)
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return bits.astype(np.uint32).view(np.float32).astype(float)
    return x.astype(np.float16).astype(float) if dtype == "f16" else x


def average(old, new, beta):
    return old + new if beta == 1 else beta * old + (1 - beta) * new


def times(x, matrices):
    for i, matrix in enumerate(matrices):
        x = np.moveaxis(np.tensordot(matrix, x, (1, i)), 0, i)
    return x


class Block:
    def __init__(self, shape, keys, fails):
        vars(self).update(keys)
        self.fails = fails
        self.beta3 = keys.get("beta3", self.betas[0])
        self.start = keys.get("start_preconditioning_step", self.precondition_frequency)
        self.gamma = keys.get("grafting_beta2", 0.99 if self.grafting_type == "rmsprop" else 0.999)
        self.soap = self.preconditioner_computation_type.endswith("correction")
        self.factors = [np.zeros((d, d)) for d in shape]
        self.matrices = [np.eye(d) * self.soap for d in shape]
        self.diagonal = [True] * len(shape)
        self.m = self.a = self.b = self.v = 0

    def refreshed(self, i, n, c):
        factor = self.factors[i]
        if not self.soap:
            d, q = np.linalg.eigh(factor / c)
            root = self.inv_root_override or 2 * len(self.factors)
            return q * (d - min(0, d[0]) + self.eps) ** (-self.exponent_multiplier / root) @ q.T
        self.diagonal[i] &= np.array_equal(factor, np.diag(np.diag(factor)))
        if self.diagonal[i]:
            return np.eye(len(factor))
        if n == self.start or self.preconditioner_computation_type.startswith("eigh"):
            return np.linalg.eigh(factor)[1]
        q = np.linalg.qr(factor @ self.matrices[i])[0]
        return q[:, np.argsort(np.diag(q.T @ factor @ q))]

    def direction(self, g, n):
        beta1, beta2 = self.betas
        c = 1 - beta2**n if self.bias_correction and beta2 < 1 else 1
        due = n == self.start or (n > self.start and n % self.precondition_frequency == 0)
        for i, d in enumerate(g.shape):
            rows = np.moveaxis(g, i, 0).reshape(d, -1)
            factor = average(self.factors[i], rows @ rows.T, beta2)
            self.factors[i] = stored_as(self.preconditioner_dtype, factor)
            if due and not self.fails(n, d):
                self.matrices[i] = self.refreshed(i, n, c)
        h = g
        if beta1:
            h = self.beta3 * self.m + (1 - self.beta3) * g
            self.m = beta1 * self.m + (1 - beta1) * g
            h = h / (1 - self.beta3 * beta1 ** (n - 1)) if self.bias_correction else h
        if not self.soap:
            return h, times(h, self.matrices)
        inverse = [q.T for q in self.matrices]
        self.v = average(self.v, times(g, inverse) ** 2, beta2)
        scale = (self.v / c + self.eps) ** (1 / (self.inv_root_override or 2))
        return h, times(times(h, inverse) / scale, self.matrices)

    def update(self, w, g, n):
        if not self.decoupled_weight_decay:
            g = g + self.weight_decay * w
        q, p = self.direction(g, n)
        if self.grafting_type not in ("none", "sgd"):
            gamma = 1 if self.grafting_type == "adagrad" else self.gamma
            self.a = average(self.a, g * g, gamma)
            c = 1 - gamma**n if self.grafting_type == "adam" and gamma < 1 else 1
            q = q / (np.sqrt(self.a / c) + self.grafting_eps)
        if self.grafting_type != "none":
            p = q if n < self.start else p * np.linalg.norm(q) / (np.linalg.norm(p) + 1e-16)
        if self.decoupled_weight_decay:
            p = p + self.weight_decay * w
        if self.momentum:
            self.b = self.momentum * self.b + (1 - self.dampening) * p
            p = (1 - self.dampening) * p + self.momentum * self.b if self.nesterov else self.b
        return w - self.lr * p


def train(first, gradients, keys, fails=lambda step, size: False):
    """The last value of one parameter. `fails` says which decompositions do."""
    keys = DEFAULTS | keys
    limit, shape = keys["max_preconditioner_dim"], list(first.shape)
    if keys["merge_dims"]:
        shape = []
        for size in (d for d in first.shape if d != 1):
            shape += [shape.pop() * size] if shape and shape[-1] * size <= limit else [size]
    w = first.reshape(shape or [1]).astype(float)
    runs = [[slice(i, i + limit) for i in range(0, d, limit)] for d in w.shape]
    for box in itertools.product(*runs):
        block = Block(w[box].shape, keys, fails)
        for n, g in enumerate(gradients, 1):
            w[box] = block.update(w[box], g.reshape(w.shape)[box].astype(float), n)
    return w.reshape(first.shape)
