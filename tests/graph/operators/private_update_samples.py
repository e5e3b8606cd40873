"""A sample of each update operator that only `mx.optimizer` uses, with its paper's formula."""

import numpy as np
from samples import Sample

LR, WD, SCALE, LIMIT, FADE, EPSILON = 0.1, 0.05, 0.5, 0.6, 0.8, 0.01
BETAS = {"beta1": FADE, "beta2": 0.9}
norm = np.linalg.norm


def clipped(g):
    return np.clip(g, -LIMIT, LIMIT)


def decayed(w, g):
    return clipped(SCALE * g) + WD * w


def moments(g, mean, var):
    return FADE * mean + (1 - FADE) * g, 0.9 * var + 0.1 * g * g


def with_momentum(w, step, mom):
    mom = FADE * mom - step
    return [w + mom, mom]


def nag(w, g, mom):
    new = w - LR * decayed(w, g) + FADE * (FADE * mom - LR * decayed(w, g))
    return [new, FADE * mom - LR * decayed(new, g)]


def adagrad(w, g, history):
    g = clipped(SCALE * g)
    history = history + g * g
    return [w - LR * (g / np.sqrt(history + EPSILON) + WD * w), history]


def group_adagrad(w, g, history):
    g = clipped(SCALE * g)
    history = history + (g * g).mean(1, keepdims=True)
    return [w - LR * g / np.sqrt(history + EPSILON), history]


def adadelta(w, g, grads, steps):
    g = clipped(SCALE * g)
    grads = FADE * grads + (1 - FADE) * g * g
    step = g * np.sqrt((steps + EPSILON) / (grads + EPSILON))
    return [w - step - WD * w, grads, FADE * steps + (1 - FADE) * step * step]


def adamax(w, g, mean, peak):
    g = clipped(SCALE * g + WD * w)
    mean, peak = moments(g, mean, 0)[0], np.maximum(0.9 * peak, abs(g))
    return [w - LR * mean / peak, mean, peak]


def nadam(w, g, mean, var):
    g = clipped(SCALE * g + WD * w)
    mean, var = moments(g, mean, var)
    return [w - LR * (0.3 * g + 0.7 * mean) / (np.sqrt(4 * var) + EPSILON), mean, var]


def lamb(w, g, mean, var):
    mean, var = moments(clipped(SCALE * g), mean, var)
    direction = mean / (1 - FADE**3) / (np.sqrt(var / (1 - 0.9**3)) + EPSILON) + WD * w
    return [w - LR * min(norm(w), 2) / norm(direction) * direction, mean, var]


def dcasgd_step(w, g, previous):
    return LR * (decayed(w, g) + 2 * clipped(SCALE * g) ** 2 * (w - previous))


def lars_step(w, g):
    return LR * 0.3 * norm(w) / (norm(SCALE * g) + WD * norm(w) + EPSILON) * decayed(w, g)


def lbsgd_step(w, g, total):
    g = (g + total) / 2
    return LR * norm(w) / np.sqrt(norm(g) ** 2 + WD * norm(w) ** 2) * decayed(w, g)


def private_updates():
    random = np.random.default_rng(0)
    w, g, mom, other = random.uniform(-2, 2, (4, 3, 7)).astype("float32")
    var = abs(other)

    def sample(name, states, function, without=(), **attrs):
        attrs = {"lr": LR, "wd": WD, "rescale_grad": SCALE, "clip_gradient": LIMIT, **attrs}
        return Sample(
            f"_{name}_step",
            [w, g, *states],
            {key: value for key, value in attrs.items() if key not in without},
            lambda *inputs: [np.float32(each) for each in function(*map(np.float64, inputs))],
        )

    yield sample("nag_mom", [mom], nag, momentum=FADE)
    yield sample("adagrad", [var], adagrad, epsilon=EPSILON)
    yield sample("group_adagrad", [var[:, :1].copy()], group_adagrad, ["wd"], epsilon=EPSILON)
    yield sample("adadelta", [var, abs(mom)], adadelta, ["lr"], rho=FADE, epsilon=EPSILON)
    yield sample("adamax", [mom, var], adamax, **BETAS)
    shares = {"grad_share": 0.3, "mean_share": 0.7, "var_scale": 4}
    yield sample("nadam", [mom, var], nadam, epsilon=EPSILON, **shares, **BETAS)
    bounds = {"lower_bound": -1, "upper_bound": 2}
    yield sample("lamb", [mom, var], lamb, epsilon=EPSILON, t=3, **bounds, **BETAS)
    yield sample("sgld", [], lambda w, g: [w], lr=0)  # test_optimizer measures its noise
    yield sample("dcasgd", [other], lambda w, g, old: [w - dcasgd_step(w, g, old), w], lamda=2)
    yield sample(
        "dcasgd_mom", [mom, other],
        lambda w, g, mom, old: [*with_momentum(w, dcasgd_step(w, g, old), mom), w],
        lamda=2, momentum=FADE,
    )  # fmt: skip
    trust = {"eta": 0.3, "eps": EPSILON}
    yield sample("lars", [], lambda w, g: [w - lars_step(w, g)], **trust)
    yield sample(
        "lars_mom", [mom], lambda w, g, mom: with_momentum(w, lars_step(w, g), mom),
        momentum=FADE, **trust,
    )  # fmt: skip
    batch = {"count": 2, "by_norms": 1}
    yield sample(
        "lbsgd", [other], lambda w, g, total: [w - lbsgd_step(w, g, total), 0 * w], due=1, **batch
    )
    yield sample(
        "lbsgd_mom", [other, mom], lambda w, g, total, mom: [w, total + g, mom],
        momentum=FADE, due=0, **batch,
    )  # fmt: skip
