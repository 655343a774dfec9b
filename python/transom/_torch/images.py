"""`preprocess` as a registered operator, for tracers. Exported programs store its schema."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .. import _native
from .._errors import ArgumentError
from .._operators import per_axis
from . import calls, fake, schema

_OPTIONS = {
    "size": "SymInt[]?",
    "mode": "str",
    "antialias": "bool?",
    "crop": "SymInt[]?",
    "mean": "float[]?",
    "std": "float[]?",
    "dtype": "str",
    "channels_last": "bool",
    "channel_axis": "int?",
    "channels": "int[]?",
    "max_size": "int?",
    "crop_rounding": "str",
    "pad": "SymInt[]?",
    "pad_at": "str",
    "fill": "int[]?",
}
SCHEMA = (
    "preprocess(Tensor[] images, Tensor? boxes, Tensor? flips, bool is_list, bool sizes_each, "
    f"{', '.join(f'{form} {name}' for name, form in _OPTIONS.items())}) -> Tensor"
)


def is_traced(image: Tensor) -> bool:
    return is_dynamo_compiling() or _native.route((image,)) == _native.DISPATCHED


def dispatch(images: Any, options: dict[str, Any], boxes: Any, flips: Any, out: Any) -> Any:
    """Boxes and flips go in as tensors, so that new ones compile nothing."""
    is_list, size = isinstance(images, (list, tuple)), options["size"]
    sizes_each = isinstance(size, (list, tuple)) and any(isinstance(x, (list, tuple)) for x in size)
    if sizes_each:
        if any(len(pair) != 2 for pair in size):
            raise ArgumentError("preprocess: size must hold a (height, width) for each image")
        options = {**options, "size": [side for pair in size for side in pair]}
    values = [_encoded(options[name], form) for name, form in _OPTIONS.items()]
    tensors = [
        each if each is None or torch.is_tensor(each) else torch.tensor(each)
        for each in (boxes, flips)
    ]
    op = schema.registered_op("preprocess")
    result = op(list(images) if is_list else [images], *tensors, is_list, sizes_each, *values)
    return calls.deliver("preprocess", result, out)


def _encoded(value: Any, form: str) -> Any:
    if value is None or "[]" not in form:
        return schema.plain_number(value)
    convert = float if form.startswith("float") else schema.plain_number
    return [convert(each) for each in per_axis(value, 1)]


def _decoded(sizes_each: bool, values: tuple[Any, ...]) -> dict[str, Any]:
    options = dict(zip(_OPTIONS, values, strict=True))
    if sizes_each:
        options["size"] = list(zip(options["size"][::2], options["size"][1::2], strict=True))
    return options


def run(images: list[Tensor], boxes: Any, flips: Any, is_list: bool, *values: Any) -> Any:
    options = _decoded(values[0], values[1:])
    for name, tensor in ("boxes", boxes), ("flips", flips):
        options[name] = None if tensor is None else tensor.tolist()
    return _native.preprocess(images if is_list else images[0], options, False, None)


def fake_result(images: list[Tensor], boxes: Any, _: Any, is_list: bool, *values: Any) -> Tensor:
    options = _decoded(values[0], values[1:])
    size = options["size"]
    is_pair = size is not None and (values[0] or len(size) == 2)
    sides = options["pad"] or options["crop"] or (is_pair and (size[0] if values[0] else size))
    if not sides and boxes is not None:
        raise ArgumentError("preprocess: to be traced with boxes, give crop, pad or a whole size")
    now = {name: fake.concrete(value) for name, value in options.items()}
    now |= {"boxes": None, "flips": None}
    if boxes is not None and not is_pair:  # The sizes that the boxes give are checked at run time.
        now |= {"size": per_axis(fake.concrete(sides), 2), "max_size": None, "crop": None}
    layouts = fake.layouts(tuple(images))
    layout = _native.preprocess_layout(layouts if is_list else layouts[0], is_list, now)
    if not sides:  # They follow from the images' own, so this graph serves only those.
        for each in (*(side for image in images for side in image.shape[-3:]), *(size or ())):
            int(each)
    leading = [len(images), *images[0].shape[:-3]] if is_list else images[0].shape[:-3]
    channels = layout[1][-3] if options["channels"] else _channels(images[0], options)
    shape = [*leading, channels, *per_axis(sides or layout[1][-2:], 2)]
    return fake.empty(images[0], shape, layout)


def _channels(image: Tensor, options: dict[str, Any]) -> Any:
    return 1 if image.dim() == 2 else image.shape[options["channel_axis"] or -3]
