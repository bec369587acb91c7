"""Arrays, tensors and tables as plain parts, and back. A student's parts are only read."""

import re
import sys
from typing import Any

import numpy as np

TENSOR_TYPES = r"bool|uint8|int(8|16|32|64)|bfloat16|float(16|32|64)|complex(64|128)"
ARRAY_KINDS = "biufcmMSU"  # none of which holds a pointer


def is_a(value: object, module: str, *names: str) -> bool:
    """Without importing the module: if nothing has, this cannot be one of its objects."""
    return module in sys.modules and issubclass(
        type(value), tuple(getattr(sys.modules[module], x) for x in names)
    )


def array_parts(array: Any) -> list[Any]:
    array = np.asarray(array)
    if array.dtype.kind in ARRAY_KINDS:
        return [array.dtype.str, array.shape, array.tobytes()]
    return ["object", array.shape, tuple(array.ravel().tolist())]


def make_array(dtype: str, shape: tuple[int, ...], content: Any) -> np.ndarray:
    if dtype == "object":
        return np.fromiter(content, object).reshape(shape)
    if np.dtype(dtype).kind not in ARRAY_KINDS:
        raise ValueError(f"an array of {dtype} is not plain data")
    array = np.frombuffer(bytes.__bytes__(content), dtype).reshape(shape).copy()
    return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array


def tensor_parts(tensor: Any) -> list[Any]:
    """Only its own elements, and not the rest of a larger tensor that it is a view of."""
    import torch

    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().to_dense().reshape(-1))
    return [
        str(tensor.dtype).removeprefix("torch."),
        tuple(tensor.shape),
        flat.view(torch.uint8).numpy().tobytes(),
    ]


def make_tensor(dtype: str, shape: tuple[int, ...], content: bytes) -> Any:
    import torch

    if not re.fullmatch(TENSOR_TYPES, dtype):
        raise ValueError(f"a tensor of {dtype} is not plain data")
    if not content:
        return torch.empty(0, dtype=getattr(torch, dtype)).reshape(shape).clone()
    raw = torch.from_numpy(np.frombuffer(content, np.uint8).copy())
    return (raw != 0 if dtype == "bool" else raw.view(getattr(torch, dtype))).reshape(shape).clone()


def index_parts(index: Any) -> list[Any]:
    return [tuple(index.names), str(index.dtype), index.to_numpy()]


def make_index(names: tuple[Any, ...], dtype: str, values: Any) -> Any:
    import pandas as pd

    if len(names) > 1:
        return pd.MultiIndex.from_tuples(list(values), names=names)
    return pd.Index(values, dtype=dtype, name=names[0], tupleize_cols=False)


def series_parts(series: Any) -> list[Any]:
    return [series.name, series.index, str(series.dtype), series.to_numpy()]


def make_series(name: Any, index: Any, dtype: str, values: Any) -> Any:
    import pandas as pd

    return pd.Series(values, index, dtype, name)


def frame_parts(frame: Any) -> list[Any]:
    columns = (frame.iloc[:, i] for i in range(frame.shape[1]))
    return [frame.index, frame.columns, *((str(x.dtype), x.to_numpy()) for x in columns)]


def make_frame(index: Any, names: Any, *columns: tuple[str, Any]) -> Any:
    import pandas as pd

    series = {i: pd.Series(values, dtype=dtype) for i, (dtype, values) in enumerate(columns)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(names, axis=1)
