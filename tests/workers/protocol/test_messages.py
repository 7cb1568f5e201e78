"""Whatever bytes arrive, parsing gives a message or a clear error."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.protocol.messages import Closing, Frame, Reply
from workers.protocol.packing import Malformed, pack, unpack, with_header
from workers.protocol.secure_sum import Form, Total, make_share

fuzzing = settings(derandomize=True, deadline=None, database=None, max_examples=300)
VALUE = {"a": (np.arange(6.0).reshape(2, 3).T, [np.array([True, False, True]), None]), 3: b"raw", "z": np.float32(0.5)}
FORM, SHARE = make_share((np.ones(2), 3), [(bytes(32), True)])
REPLY = Frame(Reply(site="A", run="0" * 32, round=1, request="0" * 64, payload="0" * 64, form=FORM), SHARE)
names = st.sampled_from(["dict", "list", "tuple", "leaf", "value", "bytes", "dtype", "shape", "<f8", "|b1", "|O"])
trees = st.recursive(
    names | st.integers(-3, 2**70) | st.floats() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
)


@st.composite
def damaged(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(0, 3))):
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])


def test_packing_keeps_values_types_and_order():
    found = unpack(pack(VALUE))
    assert list(found) == ["a", 3, "z"]
    assert (type(found["a"]), found["a"][1][1], found[3], found["z"]) == (tuple, None, b"raw", 0.5)
    np.testing.assert_array_equal(found["a"][0], VALUE["a"][0], strict=True)
    np.testing.assert_array_equal(found["a"][1][0], VALUE["a"][1][0], strict=True)


def test_objects_cannot_be_sent_or_received():
    with pytest.raises(TypeError):
        pack(np.array([print]))
    with pytest.raises(Malformed):
        unpack(with_header(b'{"leaf": {"dtype": "|O", "shape": [1]}}') + bytes(8))


def test_a_frame_comes_back_the_same():
    for frame in (REPLY, Frame(Closing(run="a" * 32, outcome="done"))):
        assert Frame.decode(frame.encode()).digest == frame.digest


@fuzzing
@given(damaged(REPLY.encode()) | st.binary(max_size=60))
def test_damaged_frames(data):
    with contextlib.suppress(Malformed):
        assert Frame.decode(data).message.kind == "reply"


@fuzzing
@given(damaged(pack(VALUE)) | trees.map(lambda tree: with_header(json.dumps(tree).encode()) + bytes(16)))
def test_damaged_payloads(data):
    with contextlib.suppress(Malformed):
        found = unpack(data)
        assert len(pack(found)) < 10 * len(data) + 100


@fuzzing
@given(trees.filter(lambda tree: "NaN" not in json.dumps(tree) and "Inf" not in json.dumps(tree)))
def test_damaged_forms(tree):
    total = Total()
    total.add("A", Form(tree=tree, leaves=FORM.leaves), SHARE)
    with contextlib.suppress(Malformed):
        assert isinstance(total.value(), dict | list | tuple | int | np.ndarray)


def test_deep_nesting_is_refused():
    for parse in (unpack, Frame.decode):
        with pytest.raises(Malformed):
            parse(with_header(b'{"list": [' * 100_000))
