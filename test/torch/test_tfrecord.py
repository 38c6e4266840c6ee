"""TFRecord shards, framed by TensorBoard's writer and encoded by protobuf."""

import pytest
from data_files import as_bytes, encoded, load_all, pixels, refusal, save
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from numpy.testing import assert_array_equal
from tensorboard.summary.writer.record_writer import RecordWriter

# The part of TensorFlow's schema that images need. A map is a list of entries on the wire.
SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: 3 type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: 3 type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: 3 type: TYPE_INT64 } }
message_type { name: "Feature"
  field { name: "bytes" number: 1 type_name: "Bytes" }
  field { name: "float" number: 2 type_name: "Floats" }
  field { name: "int" number: 3 type_name: "Integers" } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "feature" number: 1 label: 3 type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
POOL = descriptor_pool.DescriptorPool()
POOL.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
Example = message_factory.GetMessageClass(POOL.FindMessageTypeByName("Example"))


def write_shard(path, numbers, image="image/encoded", label="image/class/label", copies=1):
    """Returns where each record starts, and where the last ends."""
    path.parent.mkdir(exist_ok=True)
    offsets = [0]
    with path.open("wb") as file:
        for number in numbers:
            values = {"image/object/bbox/xmin": 0.5, label: number, image: encoded(pixels(number))}
            features = [
                {"key": key, "value": {type(value).__name__: {"value": [value] * copies}}}
                for key, value in values.items()
            ]
            RecordWriter(file).write(Example(features={"feature": features}).SerializeToString())
            offsets.append(file.tell())
    return offsets


def labels(project, path, **keys):
    return list(load_all(project, path, format="tfrecord", **keys)["label"])


def test_imagenets_shards_count_from_one(project):
    write_shard(project.path / "train/train-00000-of-00002", [1, 2, 300])
    write_shard(project.path / "train/train-00001-of-00002", [1000])
    save(project, "train/LICENSE", b"stray")
    batch = load_all(project, "train", format="tfrecord")
    assert list(batch["label"]) == [0, 1, 299, 999]
    assert_array_equal(as_bytes(batch["image"]), [pixels(n) for n in (1, 2, 300, 1000)])
    assert labels(project, "train/*-00001-*", first_label=0) == [1000]


def test_labels_that_are_in_doubt_are_refused(project):
    write_shard(project.path / "zero.tfrecord", [1, 0])
    message = refusal(project, "zero.tfrecord", format="tfrecord", on_damage="skip")
    assert "record 1" in message and "set data.first_label = 0" in message
    assert labels(project, "zero.tfrecord", first_label=0) == [1, 0]
    write_shard(project.path / "many.tfrecord", [1], copies=3)
    assert "has 3 values" in refusal(project, "many.tfrecord", format="tfrecord")


def test_features_may_have_other_names(project):
    write_shard(project.path / "usual.tfrecord", [0, 7], "image", "label")
    write_shard(project.path / "odd.tfrecord", [0, 7], "png", "class")
    assert labels(project, "usual.tfrecord") == [0, 7]
    assert labels(project, "odd.tfrecord", fields={"image": "png", "label": "class"}) == [0, 7]
    assert "may name one of: png" in refusal(project, "odd.tfrecord", format="tfrecord")


@pytest.mark.parametrize(
    ("byte", "cause", "left"),
    [(40, "its checksum does not match", [0, 2]), (2, "its length is damaged", [0])],
)
def test_damage_is_reported_by_record(project, byte, cause, left):
    path = project.path / "train/a.tfrecord"
    offsets = write_shard(path, [1, 2, 3])
    raw = bytearray(path.read_bytes())
    raw[offsets[1] + byte] ^= 1
    path.write_bytes(raw)
    message = refusal(project, "train", format="tfrecord")
    assert message.startswith(f"train/a.tfrecord: record 1 at byte {offsets[1]}: {cause}")
    assert labels(project, "train", on_damage="skip") == left

    # DALI's index says where the records are, whatever their lengths claim. A stale one is ignored.
    lines = [f"{offsets[i]} {offsets[i + 1] - offsets[i]}\n" for i in range(3)]
    project.write("idx_files/train/a.tfrecord.idx", "".join(lines))
    assert labels(project, "train", on_damage="skip")[-1] == 2
    project.write("idx_files/train/a.tfrecord.idx", "".join(lines[:2]))
    assert labels(project, "train", on_damage="skip") == left
