"""Trains GluonTS's estimators, saves their predictors, and forecasts with ours and MXNet's."""

import mxnet as mx
import numpy as np
import pandas as pd
import seeded
from gluonts.model.predictor import Predictor
from gluonts.mx import DeepAREstimator, MQCNNEstimator, Trainer, TransformerEstimator
from gluonts.mx.trainer.callback import TrainingHistory

HOURS = np.arange(120)
SERIES = [
    {"start": pd.Period("2020-01-01", "H"), "target": 5 + level + np.sin(HOURS / 4 + level)}
    for level in range(4)
]
SAMPLES = 2000
ESTIMATORS = {
    "deepar": (
        DeepAREstimator,
        {"num_cells": 8, "dropout_rate": 0, "num_parallel_samples": SAMPLES},
    ),
    "transformer": (
        TransformerEstimator,
        {"model_dim": 8, "num_heads": 2, "dropout_rate": 0, "num_parallel_samples": SAMPLES},
    ),
    "mqcnn": (MQCNNEstimator, {"quantiles": [0.25, 0.5, 0.75]}),
}


class Seeded(mx.init.Initializer):
    def _init_weight(self, name, array):
        array[:] = 0.5 * seeded.values(name, array.shape)


def quartiles(predictor):
    return np.array(
        [[each.quantile(q) for q in (0.25, 0.5, 0.75)] for each in predictor.predict(SERIES)]
    )


for name, (kind, options) in ESTIMATORS.items():
    np.random.seed(0)
    mx.random.seed(0)
    history = TrainingHistory()
    trainer = Trainer(epochs=3, num_batches_per_epoch=2, init=Seeded(), callbacks=[history])
    estimator = kind(
        freq="H", prediction_length=3, context_length=6, batch_size=8, trainer=trainer, **options
    )
    predictor = estimator.train(SERIES)
    predictors, forecasts = {"code": predictor}, {}
    if kind is not MQCNNEstimator:  # MXNet cannot export it
        predictors["graph"] = predictor.as_symbol_block_predictor(dataset=SERIES)
    for form, each in predictors.items():
        (folder := seeded.FOLDER / f"{name}-{form}").mkdir()
        each.serialize(folder)
        forecasts[form] = quartiles(Predictor.deserialize(folder))
        forecasts[f"mxnets_{form}"] = quartiles(
            Predictor.deserialize(seeded.MXNETS_FOLDER / folder.name)
        )
    seeded.save(name, losses=history.loss_history, **forecasts)
