"""Reads a model's file. Protobuf would copy each weight three times, which was a third of a model's start. So the large
ones are read straight into arrays, and protobuf parses the rest."""

import os
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from .._errors import Error
from .tensor import Data

KEPT = "hbltile"  # the key of external data whose value is a place among the arrays
LARGE = 1 << 12  # bytes
PATH = (7, 5, 9)  # the numbers of the fields ModelProto.graph, GraphProto.initializer and TensorProto.raw_data
VARINT, DELIMITED, FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise DecodeError


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _without_weights(file: BinaryIO, end: int, path: tuple[int, ...], kept: list[Data]) -> bytes:
    """The message that runs to `end`."""
    pieces = []
    while file.tell() < end:
        tag = _read_varint(file)
        if tag & 7 == VARINT:
            pieces += [_varint(tag), _varint(_read_varint(file))]
            continue
        length = _read_varint(file) if tag & 7 == DELIMITED else FIXED_BYTES.get(tag & 7, end)
        if file.tell() + length > end:
            raise DecodeError

        if tag >> 3 != path[0] or length < LARGE:
            pieces += [_varint(tag), _varint(length) * (tag & 7 == DELIMITED), file.read(length)]
        elif path[1:]:
            inner = _without_weights(file, file.tell() + length, path[1:], kept)
            pieces += [_varint(tag), _varint(len(inner)), inner]
        else:
            marks = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
            marks.external_data.add(key=KEPT, value=str(len(kept)))
            pieces.append(marks.SerializeToString())
            kept.append(np.fromfile(file, np.uint8, length))
    return b"".join(pieces)


def read_model(name: str) -> tuple[Any, list[Data]]:
    """The ModelProto, and the bytes of its large weights."""
    kept: list[Data] = []
    try:
        with open(name, "rb") as file:
            return onnx.ModelProto.FromString(_without_weights(file, os.path.getsize(name), PATH, kept)), kept
    except OSError as error:
        raise Error(f"cannot read {name}: {error.strerror}") from None
    except DecodeError:
        raise Error(f"{name} is not an ONNX model, or is cut short") from None
