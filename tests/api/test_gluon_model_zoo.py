import numpy as np
import pytest

import glassnet as mx
from glassnet.gluon.model_zoo import model_store, vision


@pytest.mark.parametrize(
    "name, side, millions",
    [
        ("alexnet", 224, 61.1),
        ("vgg16", 224, 138.4),
        ("squeezenet1.0", 224, 1.2),
        ("densenet121", 224, 8.0),
        ("inceptionv3", 299, 23.8),
        ("mobilenet1.0", 224, 4.2),
        ("mobilenetv2_1.0", 224, 3.5),
        ("resnet18_v1", 224, 11.7),
        ("resnet50_v2", 224, 25.5),
    ],
)
def test_models_have_their_known_sizes(name, side, millions):
    graph = vision.get_model(name)(mx.sym.var("data"))
    (_, *weights), outputs, _ = graph.infer_shape(data=(1, 3, side, side))
    assert outputs == [(1, 1000)]
    assert sum(map(np.prod, weights)) / 1e6 == pytest.approx(millions, abs=0.06)


def test_pretrained_weights_come_from_root(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"does not download.*mobilenet0\.25\.params"):
        vision.mobilenet0_25(pretrained=True, root=tmp_path)
    net = vision.mobilenet0_25()
    net.infer_shape(mx.nd.zeros((1, 3, 32, 32)))
    net.initialize(mx.init.Constant(3))
    net.save_parameters(
        tmp_path / f"mobilenet0.25-{model_store.short_hash('mobilenet0.25')}.params"
    )
    loaded = vision.get_model("MobileNet0.25", pretrained=True, root=tmp_path)
    np.testing.assert_array_equal(loaded.output.weight.data().asnumpy(), np.full((1000, 256), 3))


def test_other_files_are_taken_only_if_there_is_no_doubt(tmp_path):
    (tmp_path / "vgg11-00000000.params").touch()
    assert model_store.get_model_file("vgg11", tmp_path).endswith("00000000.params")
    (tmp_path / "vgg11-11111111.params").touch()
    with pytest.raises(mx.MXNetError, match="several weight files"):
        model_store.get_model_file("vgg11", tmp_path)


def test_unknown_models_list_the_known():
    with pytest.raises(ValueError, match=r"'resnet18_v1'.*not 'resnet19'"):
        vision.get_model("resnet19")
