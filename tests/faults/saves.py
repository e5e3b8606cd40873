"""Every way to save a file. Each takes a folder, and a size that makes the file differ."""

import contextlib

import glassnet as mx
from glassnet.tools import cli


def network(size):
    return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=size, name=f"layer{size}")


def module(size):
    made = mx.mod.Module(network(size), label_names=None)
    made.bind([("data", (1, 2))])
    made.init_params()
    made.init_optimizer(optimizer="adam")
    return made


def block(size):
    made = mx.gluon.nn.Dense(size, in_units=2)
    made.initialize()
    made.hybridize()
    made(mx.nd.ones((1, 2)))
    return made


def trainer_states(folder, size):
    mx.gluon.Trainer(block(size).collect_params(), "adam", {"wd": size}).save_states(folder / "a")


def store_states(folder, size):
    (store := mx.kv.create()).set_optimizer(mx.optimizer.Adam(wd=size))
    store.save_optimizer_states(folder / "a", dump_optimizer=True)


def records(folder, size):
    with contextlib.closing(mx.recordio.MXRecordIO(folder / "a.rec", "w")) as writer:
        writer.write(bytes(100 * size))


def indexed_records(folder, size):
    writer = mx.recordio.MXIndexedRecordIO(folder / "a.idx", folder / "a.rec", "w")
    for key in range(10 * size):
        writer.write_idx(key, b"record")
    writer.close()


def recording(folder, size):
    watched = module(size)
    with mx.debug.record(watched, folder / "a.npz"):
        watched.forward(mx.io.DataBatch([mx.nd.ones((1, 2))]))


def profile(folder, size):
    mx.profiler.set_config(filename=folder / "a.json", continuous_dump=False)
    mx.profiler.set_state("run")
    try:
        mx.nd.ones(size).relu()
        mx.profiler.dump()
    finally:
        mx.profiler.set_state("stop")


def command(*words):
    """`{}` is the output. The models stand beside the folder."""

    def save(folder, size):
        model = folder.parent / f"model{size}-symbol.json"
        given = [word.format(folder / "a", model=model) for word in words]
        if cli.main(given):
            raise mx.MXNetError(f"cannot write {folder}")

    return save


MODEL = "{model}", "--shape", "data=1,2"
SAVES = {
    "symbol": lambda folder, size: network(size).save(folder / "a"),
    "arrays": lambda folder, size: mx.nd.save(folder / "a", [mx.nd.ones(size)]),
    "large arrays": lambda folder, size: mx.nd.save(folder / "a", [mx.nd.ones(size * 10_000)]),
    "npz": lambda folder, size: mx.nd.save(folder / "a.npz", {"a": mx.nd.ones(size)}),
    "safetensors": lambda at, size: mx.nd.save(at / "a.safetensors", {"a": mx.nd.ones(size)}),
    "checkpoint": lambda folder, size: module(size).save_checkpoint(folder / "a", 0, True),
    "module states": lambda folder, size: module(size).save_optimizer_states(folder / "a"),
    "block": lambda folder, size: block(size).save_parameters(folder / "a"),
    "export": lambda folder, size: block(size).export(folder / "a"),
    "trainer states": trainer_states,
    "store states": store_states,
    "records": records,
    "indexed records": indexed_records,
    "recording": recording,
    "profile": profile,
    "dump": command("dump", *MODEL, "-o", "{}.dot"),
    "run's outputs": command("run", *MODEL, "--output", "{}.npz"),
    "ONNX": command("convert", "{model}", "{}.onnx", "--shape", "data=1,2"),
    "opperf": command("opperf", "relu", "--runs", "1", "--warmup", "1", "-o", "{}.json"),
}
