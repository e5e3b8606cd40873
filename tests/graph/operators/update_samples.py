"""A sample of each of MXNet's update operators, with its formula in plain NumPy."""

import numpy as np
from tensor_sampling import INF, NAN, array, exact, literal, positive, rand, same_type, sample


def updates():
    lr, wd, scale, limit, fade, epsilon = 0.1, 0.05, 0.5, 0.6, 0.8, 0.01
    common = {"wd": wd, "rescale_grad": scale, "clip_gradient": limit}
    betas = {"beta1": 0.7, "beta2": 0.9, "epsilon": epsilon}

    def clip(gradient):
        return np.clip(gradient, -limit, limit)

    def sgd(w, g):
        return [w - lr * (clip(scale * g) + wd * w)]

    def sgd_mom(w, g, mom):
        mom = fade * mom + sgd(w, g)[0] - w
        return [w + mom, mom]

    def nag(w, g, mom):
        _, mom = sgd_mom(w, g, mom)
        return [sgd(w, g)[0] + fade * mom, mom]

    def mp_nag(w, g, mom):
        new, _ = nag(w, g, mom)
        return [new, sgd_mom(new, g, mom)[1]]

    def signum(w, g, mom):
        mom = fade * mom - (1 - fade) * (clip(scale * g) + wd * w)
        return [(1 - lr * 0.3) * w + lr * np.sign(mom), mom]

    def moments(g, mean, var):
        return 0.7 * mean + 0.3 * g, 0.9 * var + 0.1 * g * g

    def adam(w, g, mean, var):
        mean, var = moments(clip(scale * g + wd * w), mean, var)
        return [w - lr * mean / (var**0.5 + epsilon), mean, var]

    def adamw(w, g, mean, var, scale):
        mean, var = moments(clip(scale * g), mean, var)
        return [w - 0.4 * (lr * mean / (var**0.5 + epsilon) + wd * w), mean, var]

    def rmsprop(w, g, n):
        g = clip(scale * g + wd * w)
        n = fade * n + (1 - fade) * g * g
        return [np.clip(w - lr * g / (n + epsilon) ** 0.5, -1, 1), n]

    def centered(w, g, n, mean, delta):
        g = clip(scale * g + wd * w)
        n, mean = fade * n + (1 - fade) * g * g, fade * mean + (1 - fade) * g
        delta = 0.9 * delta - lr * g / (n - mean * mean + epsilon) ** 0.5
        return [w + delta, n, mean, delta]

    def ftrl(w, g, z, n):
        g = clip(scale * g)
        z, n = z + g - ((n + g * g) ** 0.5 - n**0.5) * w / lr, n + g * g
        return [(np.sign(z) - z) / ((1 + n**0.5) / lr + wd) * (abs(z) > 1), z, n]

    def ftml(w, g, d, v, z):
        z, v = moments(clip(scale * g + wd * w), z, v)
        new_d = (1 - 0.7**3) / lr * ((v / (1 - 0.9**3)) ** 0.5 + epsilon)
        z -= (new_d - 0.7 * d) * w
        return [-z / new_d, new_d, v, z]

    def lamb(w, g, mean, var):
        mean, var = moments(clip(scale * g), mean, var)
        return [mean / (1 - 0.7**3) / ((var / (1 - 0.9**3)) ** 0.5 + epsilon) + wd * w, mean, var]

    def lamb_step(w, g, r1, r2):
        return [w - lr * np.minimum(r1, 2) / r2 * g]

    def mixed(name, inputs, update, position=None, **attrs):
        """The same update on a float32 copy of a float16 weight, inserted at `position`."""
        position = position or len(inputs)

        def expected(*arrays):
            arrays = list(arrays)
            arrays[0] = arrays.pop(position)
            new = same_type(update)(*arrays)
            return [np.float16(new[0]), *new[1:], new[0]]

        narrow = [np.float16(x) if x is w or x is half else x for x in inputs]
        return exact(name, [*narrow[:position], w, *narrow[position:]], expected, **attrs)

    w, g, half, mom, var = rand(3, 5), rand(3, 5), rand(3, 5), rand(3, 5), positive(3, 5)
    plain = {"lr": lr, **common}
    yield sample("sgd_update", [w, g], sgd, **plain)
    yield sample("sgd_update", [w, g], lambda w, g: w - lr * g, lr=lr)
    yield mixed("mp_sgd_update", [w, half], sgd, **plain)
    yield sample("sgd_mom_update", [w, g, mom], sgd_mom, momentum=fade, **plain)
    yield mixed("mp_sgd_mom_update", [w, half, mom], sgd_mom, momentum=fade, **plain)
    yield sample("nag_mom_update", [w, g, mom], nag, momentum=fade, **plain)
    yield mixed("mp_nag_mom_update", [w, half, mom], mp_nag, momentum=fade, **plain)
    yield sample("signsgd_update", [w, g], lambda w, g: w - lr * (np.sign(g) + wd * w), **plain)
    yield sample("signum_update", [w, g, mom], signum, momentum=fade, wd_lh=0.3, **plain)
    yield sample("adam_update", [w, g, mom, var], adam, **betas, **plain)
    attrs = {"lr": lr, "wd": wd, "eta": 0.4, "clip_gradient": limit, **betas}
    yield sample("_adamw_update", [w, g, mom, var, array([scale])], adamw, **attrs)
    yield sample("_adamw_update", [w, g, mom, var, array([NAN])], lambda *_: [w, mom, var], **attrs)
    yield mixed("_mp_adamw_update", [w, half, mom, var, array([scale])], adamw, 4, **attrs)
    attrs = {"gamma1": fade, "epsilon": epsilon, **plain}
    yield sample("rmsprop_update", [w, g, var], rmsprop, clip_weights=1, **attrs)
    yield sample("rmspropalex_update", [w, g, var + 4, mom, half], centered, **attrs)
    yield sample("ftrl_update", [w, g, mom, var], ftrl, lamda1=1, **plain)
    attrs = {"lr": lr, "wd": wd, "rescale_grad": scale, "clip_grad": limit, "t": 3, **betas}
    yield sample("ftml_update", [w, g, half, var, mom], ftml, **attrs)
    attrs = {"t": 3, **betas, **common}
    yield sample("lamb_update_phase1", [w, g, mom, var], lamb, **attrs)
    yield exact(
        "mp_lamb_update_phase1", [np.float16(w), np.float16(g), mom, var, w],
        lambda _, g, mean, var, w: same_type(lamb)(w, g, mean, var), **attrs,
    )  # fmt: skip
    inputs = [w, g, array([3]), array([5])]
    yield sample("lamb_update_phase2", inputs, lamb_step, lr=lr, upper_bound=2)
    yield mixed("mp_lamb_update_phase2", inputs, lamb_step, lr=lr, upper_bound=2)
    inputs = [array([2, 2]), array([9, 0]), array([16, 16]), array([1, 1])]
    yield literal("multi_lars", inputs, [0.375, 2], eta=0.5, eps=1)
    yield literal("multi_sum_sq", [array([3, 4]), array([[2]])], [25, 4], num_arrays=2)
    yield literal("all_finite", [w], [1])
    yield sample("reset_arrays", [w, array([NAN])], lambda *_: [[], 0 * w, [0]], num_arrays=2)

    def adagrad(w, g, history):
        squares = clip(scale * g) ** 2
        history = history + (squares if history.shape == w.shape else squares.mean(1)[:, None])
        return [w - lr * clip(scale * g) / (history + epsilon) ** 0.5, history]

    attrs = {"lr": lr, "epsilon": epsilon, "rescale_grad": scale, "clip_gradient": limit}
    yield sample("_sparse_adagrad_update", [w, g, var], adagrad, **attrs)
    yield sample("_contrib_group_adagrad_update", [w, g, var[:, :1].copy()], adagrad, **attrs)

    def whole_lamb(w, g, mean, var):
        step, *moments = lamb(w, g, mean, var)
        return [*lamb_step(w, step, np.linalg.norm(w), np.linalg.norm(step)), *moments]

    def several(name, inputs, update, last=(), **attrs):
        """The update of two weights of different shapes, and its `mp` form."""
        for one in sample(name, inputs, update), mixed(name, inputs, update):
            other = [x[1:] for x in one.inputs]

            def expected(*_, one=one, other=other):
                first, second = one.expected(*one.inputs), one.expected(*other)
                return [first[0], second[0], *first[1:], *second[1:]]

            spelling = name.replace("multi_", "multi_mp_") if one.inputs is not inputs else name
            yield exact(spelling, [*one.inputs, *other, *last], expected, **attrs)

    inputs = [array([x]) for x in (8, 1, 16, 2)]
    yield sample(
        "multi_sgd_update",
        inputs,
        lambda *_: [[5], [-12]],
        lrs=(3, 7),
        wds=(0, 0.125),
        num_weights=2,
    )
    shared = {"rescale_grad": scale, "clip_gradient": limit}
    rates = {"lrs": (lr, lr), "wds": (wd, wd)}
    for prefix, how in ("", rates), ("preloaded_", {"last": list(map(array, rates.values()))}):
        attrs = {"num_weights": 2, **shared, **how}
        yield from several(f"{prefix}multi_sgd_update", [w, half], sgd, **attrs)
        attrs["momentum"] = fade
        yield from several(f"{prefix}multi_sgd_mom_update", [w, half, mom], sgd_mom, **attrs)
    yield from several(
        "_multi_adamw_update", [w, half, mom, var], lambda *xs: adamw(*xs, scale), [array([scale])],
        **rates, etas=(0.4, 0.4), clip_gradient=limit, num_weights=2, **betas,
    )  # fmt: skip
    yield from several(
        "_multi_lamb_update", [w, half, mom, var], whole_lamb, learning_rates=(lr, lr),
        wds=(wd, wd), step_count=(3, 3), upper_bound=2, num_tensors=2, **betas, **shared,
    )  # fmt: skip
    yield literal("multi_all_finite", [w, array([1, -INF])], [0], num_arrays=2)
