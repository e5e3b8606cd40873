"""Export to ONNX. Operators are not written again here: what is translated is their trace.

    network ─ lower ─▶ primitives
            ─ layers ─▶ some operators replaced by ONNX's own, such as BatchNormalization and LSTM
            ─ idioms ─▶ some patterns of primitives too, such as Softmax
            ─ expansions ─▶ only primitives that are one ONNX node, or nearly
            ─ translation ─▶ a draft of nodes ─ writing ─▶ the model

Layers and idioms only make the model faster and easier to read. Without them it is still right.
"""
