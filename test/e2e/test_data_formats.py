"""Each reader, on files that the format's own tools wrote. test/torch has TFRecord's."""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
import pickle
import struct
import subprocess
import tarfile

import numpy as np
import pytest
from data_files import as_bytes, encoded, load, load_all, pixels, recipe, refusal, save, save_tar
from harness import BIN, write_safetensors
from numpy.testing import assert_array_equal
from PIL import Image

X = np.random.default_rng(0).normal(size=(700, 10, 20)).astype(np.float32)
Y = np.arange(700)


def test_arrays_read_the_same_from_every_container(project):
    path = project.path
    (path / "npy").mkdir()
    for name, array in {"x": np.asfortranarray(X.astype(">f4")), "y": Y.astype("u2")}.items():
        np.save(path / "npy" / f"{name}.npy", array)
        np.save(path / f"train_{name}.npy", array)
    np.savez(path / "stored.npz", x=X, y=Y)
    np.savez_compressed(path / "deflated.npz", x=np.asfortranarray(X), y=Y)
    for number, rows in enumerate(np.split(Y, [100, 100, 350])):
        project.arrays(f"part-{number:02}.safetensors", x=X[rows], y=rows)
    names = ["npy", "train_*.npy", "stored.npz", "deflated.npz", "part-{00..03}.safetensors"]
    for name in names:
        batch = load(project, train=name, batch_size=700)
        assert sorted(batch["y"]) == list(Y) != list(batch["y"]), name
        assert_array_equal(batch["x"], X[batch["y"]], name)


@pytest.mark.parametrize("kind", ["u2", "u4", "u8"])
def test_unsigned_arrays_read_as_integers_that_hold_them(project, kind):
    values = np.array([[1, min(np.iinfo(kind).max, 2**63 - 1)], [3, 4]], kind)
    write_safetensors(project.path / "a.safetensors", {"ids": values})
    assert load_all(project, "a.safetensors")["ids"].tolist() == values.tolist()


def test_arrays_that_do_not_belong_together_are_refused(project):
    project.arrays("a-0.safetensors", x=X)
    project.arrays("a-1.safetensors", x=X[:, 0])
    assert "a-1.safetensors: array 'x': an example is f32[20], but in a-0" in refusal(
        project, "a-*"
    )
    assert refusal(project, "a-{0..2}.safetensors").startswith("a-2.safetensors: cannot open")
    np.savez(project.path / "bad.npz", x=X)
    raw = bytearray((project.path / "bad.npz").read_bytes())
    raw[5000] ^= 1
    save(project, "bad.npz", raw)
    assert refusal(project, "bad.npz").startswith("bad.npz: array 'x': it is damaged")


CIFAR = np.random.default_rng(1).integers(0, 256, (6, 3072), np.uint8)


def python2_batch(data, labels):
    """The opcodes of the published files, which Python 3 cannot write: strings hold the bytes."""

    class Pickler(pickle._Pickler):
        def save_string(self, value):
            value = value.encode() if isinstance(value, str) else value
            self.write(pickle.BINSTRING + struct.pack("<i", len(value)) + value)

        dispatch = pickle._Pickler.dispatch | {bytes: save_string, str: save_string}

    file = io.BytesIO()
    Pickler(file, 2).dump({"batch_label": "one", "labels": labels, "data": data})
    return file.getvalue()


@pytest.mark.parametrize("protocol", ["binary", "python 2", 2, 3, 4, 5])
def test_cifar_10(project, protocol):
    for name, rows in {
        "data_batch_1": [0, 1],
        "data_batch_2": [2, 3],
        "test_batch": [4, 5],
    }.items():
        if protocol == "binary":
            name, contents = name + ".bin", np.c_[np.uint8(rows), CIFAR[rows]].tobytes()
        elif protocol == "python 2":
            contents = python2_batch(CIFAR[rows], rows)
        else:
            contents = pickle.dumps({b"labels": rows, b"data": CIFAR[rows]}, protocol)
        save(project, f"root/cifar-10-batches-py/{name}", contents)
    train = load(project, format="cifar", train="root", batch_size=4, shuffle=False)
    test = load_all(project, "root", format="cifar")
    assert [*train["label"], *test["label"]] == list(range(6))
    images = np.concatenate([train["image"], test["image"]])
    assert_array_equal(images, CIFAR.reshape(6, 3, 32, 32) / np.float32(255))


def test_cifar_100_has_two_kinds_of_labels(project):
    fine, coarse = list(range(90, 96)), list(range(6))
    batch = {"fine_labels": fine, "coarse_labels": coarse, "data": CIFAR}
    save(project, "python/test", pickle.dumps(batch))
    save(project, "python/meta", pickle.dumps({"fine_label_names": ["ape", "bee"]}))
    save(project, "binary/test.bin", np.c_[np.uint8(coarse), np.uint8(fine), CIFAR].tobytes())
    for path in ("python", "binary"):
        assert list(load_all(project, path, format="cifar")["label"]) == fine
        chosen = load_all(project, path, format="cifar", fields={"label": "coarse"})
        assert list(chosen["label"]) == coarse
    file = recipe(project, format="cifar", test="python")
    assert "classes: 2" in project.run("dtc", "data", file).stdout


def test_nothing_in_a_pickle_is_run(project):
    class Maker:
        def __reduce__(self):
            return open, (str(project.path / "made"), "w")

    save(project, "batch", pickle.dumps({"labels": [0], "data": Maker()}))
    assert refusal(project, "batch", format="cifar").startswith("batch: not a batch of CIFAR")
    assert not (project.path / "made").exists()
    save(project, "cut", pickle.dumps({"labels": [0] * 6, "data": CIFAR})[:9000])
    assert "cannot read the pickle: it is truncated" in refusal(project, "cut", format="cifar")
    save(project, "cut.bin", bytes(5000))
    assert refusal(project, "cut.bin", format="cifar").startswith("cut.bin: record 1: ")


def test_an_image_folder_takes_every_kind_of_jpeg_and_png(project):
    rgb = Image.fromarray(pixels(0, 20, 24))
    rgba = Image.fromarray(pixels(1, 20, 24, 4))
    files = {
        "a/baseline.jpg": encoded(rgb, "JPEG"),
        "a/cmyk.JPEG": encoded(Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "JPEG"),
        "a/grey.JPG": encoded(rgb.convert("L"), "JPEG"),
        "a/progressive.jpeg": encoded(rgb, "JPEG", progressive=True, subsampling=0) + b"junk",
        "a/really-png.jpg": encoded(rgb),
        "b/alpha.PNG": encoded(rgba),
        "b/bits.png": encoded(rgb.convert("1")),
        "b/grey-alpha.png": encoded(rgba.convert("LA")),
        "b/inner/palette.png": encoded(rgb.convert("P"), transparency=3),
    }
    for name, contents in files.items():
        save(project, f"images/{name}", contents)
    deep = pixels(2, 20, 24, 2).view("<u2")[..., 0]
    save(project, "images/c/deep.png", encoded(Image.fromarray(deep)))
    for stray in ("README", "a/Thumbs.db", "a/._grey.JPG", ".git/x.png", "__MACOSX/a/x.png"):
        save(project, f"images/{stray}", b"stray")
    (project.path / "images/b/inner/loop").symlink_to("..")

    batch = load_all(project, "images", format="image_folder")
    assert list(batch["label"]) == [0] * 5 + [1] * 4 + [2]
    images = as_bytes(batch["image"])
    for image, (name, contents) in zip(images, files.items(), strict=False):
        expected = np.asarray(Image.open(io.BytesIO(contents)).convert("RGB"))
        assert np.abs(image - expected).max() <= ("cmyk" in name), name
    assert_array_equal(images[-1], np.stack([deep >> 8] * 3, -1))
    grey = as_bytes(load_all(project, "images", format="image_folder", channels=1)["image"])
    assert_array_equal(grey[4, ..., 0], rgb.convert("L"))


def test_webp_bmp_gif_and_tiff_read_as_in_pillow(project):
    rgb, rgba = Image.fromarray(pixels(0, 21, 21)), Image.fromarray(pixels(1, 21, 21, 4))
    frames = {"save_all": True, "append_images": [rgb.rotate(90)]}
    files = {
        "lossy.webp": encoded(rgb, "WEBP"),
        "alpha.webp": encoded(rgba, "WEBP", lossless=True),
        "moving.webp": encoded(rgb, "WEBP", **frames),
        "interlaced.gif": encoded(rgb, "GIF", transparency=3),
        "moving.GIF": encoded(rgb, "GIF", interlace=False, **frames),
        "alpha.bmp": encoded(rgba, "BMP"),
        "alpha.tif": encoded(rgba, "TIFF"),
        "pages.tiff": encoded(rgb, "TIFF", compression="tiff_lzw", **frames),
    }
    for mode in ("RGB", "L", "P", "1"):
        files |= {f"{mode}.{kind}": encoded(rgb.convert(mode), kind) for kind in ("bmp", "tiff")}
    for turn in range(2, 9):
        files[f"turn{turn}.tif"] = encoded(
            rgb, "TIFF", compression="tiff_lzw", tiffinfo={274: turn}
        )
    for name, contents in files.items():
        save(project, f"images/a/{name}", contents)
    images = as_bytes(load_all(project, "images", format="image_folder")["image"])
    for image, name in zip(images, sorted(files), strict=True):
        assert_array_equal(image, Image.open(io.BytesIO(files[name])).convert("RGB"), name)


@pytest.mark.parametrize("kind", ["WEBP", "BMP", "GIF", "TIFF"])
def test_a_truncated_image_is_refused(project, kind):
    save(project, f"images/a/0.{kind}", encoded(pixels(0, 20, 20), kind)[:-40])
    message = refusal(project, "images", format="image_folder")
    assert message.lower().startswith(f"images/a/0.{kind}: the {kind} image".lower())


def test_a_folder_of_images_tells_of_every_file_that_it_leaves_out(project):
    for name in ("a/0.png", "a/unnamed", "loose.png"):
        save(project, f"images/{name}", encoded(pixels(0)))
    result = project.run("dtc", "data", recipe(project, format="image_folder", train="images"))
    assert "1 examples" in result.stdout
    assert "a/unnamed: it is not named as" in result.stderr and "loose.png" in result.stderr
    save(project, "images/a/1.avif", b"")
    assert refusal(project, "images", format="image_folder").startswith("images/a/1.avif: this")
    save(project, "floats/a/0.tif", encoded(np.ones((2, 2), np.float32), "TIFF"))
    assert "floating-point" in refusal(project, "floats", format="image_folder")


def test_images_need_no_classes_where_no_label_is_read(project):
    for number, name in enumerate(["new/any/0.png", "new/1.png", "train/cat/2.png"]):
        save(project, name, encoded(pixels(number)))
    keys = {"format": "image_folder", "train": "train", "test": "new"}
    batch = load(project, "--split", "test", "--fields", "image", **keys)
    assert_array_equal(as_bytes(batch["image"]), [pixels(0), pixels(1)])
    assert "it holds no folders" in refusal(project, "new/any", format="image_folder")


def test_classes_are_those_of_the_training_folder(project):
    for name in ("train/cat/0.png", "train/dog/0.png", "val/dog/0.png", "odd/cow/0.png"):
        save(project, name, encoded(pixels(0)))
    keys = {"format": "image_folder", "train": "train"}
    assert list(load_all(project, "val", **keys)["label"]) == [1]
    assert refusal(project, "odd", **keys).startswith("odd/cow: the training data has no class")
    assert "there are 2 classes, but data.classes is 3" in refusal(
        project, "val", classes=3, **keys
    )
    save(project, "val/dog/1.png", encoded(pixels(0, 7)))
    assert refusal(project, "val", **keys).startswith("val/dog/1.png: the PNG image comes out as 7")


CAPTIONS = ["a cat", 'a "big" dog, running; fast', "größer", "a"]
PAIRS = {"format": "image_text", "sequence_length": 40, "vocabulary": "bytes"}


def captions_of(batch):
    rows = zip(batch["input_ids"], batch["length"], strict=True)
    return [bytes(tokens[: length - 1].tolist()).decode() for tokens, length in rows]


@pytest.mark.parametrize(
    "form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, "tar"]
)
def test_web_dataset(project, form):
    members = {"README.md": b"not a sample"}
    for number, caption in enumerate(CAPTIONS):
        key = f"{'long' * 22}.d/{'name' * 5}{number}"
        members |= {
            f"{key}.cls": b"%d.0\n" % number,
            f"{key}.PNG": encoded(pixels(number)),
            f"{key}.seg.png": b"another field",
            f"{key}.txt": caption.encode() + b"\r\n",
        }
    if form == "tar":
        for name, contents in members.items():
            save(project, f"files/{name}", contents)
        subprocess.run(
            "tar --sort=name -cf a.tar -C files .", shell=True, cwd=project.path, check=True
        )
    else:
        save_tar(project, "a.tar", members, form)
    batch = load_all(project, "*.tar", fields={"label": "cls"}, **PAIRS)
    assert captions_of(batch) == CAPTIONS
    assert list(batch["label"]) == [0, 1, 2, 3]
    assert_array_equal(as_bytes(batch["image"]), [pixels(number) for number in range(4)])
    assert_array_equal(batch["attention_mask"], np.arange(40) < batch["length"][:, None])


def save_samples(project, name, stems):
    members = {}
    for number, stem in enumerate(stems):
        members |= {f"{stem}.bmp": encoded(pixels(number), "BMP"), f"{stem}.txt": stem.encode()}
    return save_tar(project, name, dict(sorted(members.items()))).read_bytes()


def test_samples_may_have_dots_and_any_letters_in_their_names(project):
    stems = ["2021.05.01", "2021.05.02", "St. Ives", "größer", "x_jpg.rf.3fa9"]
    save_samples(project, "a.tar", stems)
    batch = load_all(project, "a.tar", **PAIRS)
    assert captions_of(batch) == stems
    assert_array_equal(as_bytes(batch["image"]), [pixels(number) for number in range(5)])


@pytest.mark.parametrize("names", [("0.bmp", "0.png"), ("0.left.png", "0.right.png")])
def test_a_sample_whose_image_is_in_doubt_asks_for_the_key(project, names):
    members = {name: encoded(pixels(number)) for number, name in enumerate(names)}
    save_tar(project, "a.tar", members | {"0.txt": b"a", "1.txt": b"alone"})
    assert "set data.fields.image" in refusal(project, "a.tar", **PAIRS)
    batch = load_all(project, "a.tar", fields={"image": names[1][2:]}, **PAIRS)
    assert_array_equal(as_bytes(batch["image"]), [pixels(1)])
    assert "'1.txt' has no image beside it" in project.run("dtc", "data", "recipe.toml").stderr


def test_shards_may_be_compressed_and_listed_in_braces(project):
    packings = {"0.tar": gzip.compress, "1.tar.xz": lzma.compress, "2.tar": bytes}
    for name, pack in packings.items():
        shard = save_samples(project, "plain", [name[0] + "a", name[0] + "b"])
        save(project, f"shards/{name}", pack(shard))
    assert captions_of(load_all(project, "shards", **PAIRS)) == ["0a", "0b", "1a", "1b", "2a", "2b"]
    listed = load_all(project, "shards/{{2,0}.tar,1.*}", **PAIRS)
    assert captions_of(listed) == ["2a", "2b", "0a", "0b", "1a", "1b"]
    assert refusal(project, "shards/{0,3}.tar", **PAIRS).startswith("shards/3.tar: cannot open")
    save(project, "shards/more/3.tar", shard)
    file = recipe(project, train="shards", **PAIRS)
    assert "more/3.tar: it is compressed or in a sub" in project.run("dtc", "data", file).stderr


def test_a_tar_file_never_ends_early_in_silence(project):
    whole = save_samples(project, "a.tar", ["0", "1"])
    for contents, cause in {
        whole[:2048]: "byte 2048: the archive is truncated",
        whole[:2048] + bytes(512) + whole[2560:]: "byte 2048: the archive ends, but more follows",
        whole[:2048] + b"x" * 512 + whole[2560:]: "byte 2048: not a tar header",
        whole + whole: "joined with cat",
        gzip.compress(whole)[:-4]: "truncated or damaged",
    }.items():
        save(project, "b.tar", contents)
        assert cause in refusal(project, "b.tar", **PAIRS)


def table(delimiter=",", header=("filepath", "caption"), **options):
    file = io.StringIO()
    rows = [(f"images/{number}.png", caption) for number, caption in enumerate(CAPTIONS)]
    csv.writer(file, delimiter=delimiter, **{"lineterminator": "\n", **options}).writerows(
        [header, *rows]
    )
    return file.getvalue()


TABLES = {
    "clean": table().encode(),
    "excel": codecs.BOM_UTF8 + table(";", lineterminator="\r\n").encode() + b";\r\n;\r\n",
    "unicode text": table("\t", lineterminator="\r\n").encode("utf-16"),
    "old mac": table(lineterminator="\r").encode(),
    "quoted": table(quoting=csv.QUOTE_ALL).replace("a cat", "a\ncat").encode(),
    "title and blanks": b"My pairs\n\n" + table(lineterminator="\n\n").encode().rstrip(),
    "spaces": table("|", (" Image ", "TEXT")).replace("|", " | ").replace("/", "\\").encode(),
    "unquoted": table("\t", quoting=csv.QUOTE_NONE, quotechar=None).encode(),
    "gzipped": gzip.compress(table().encode()),
}


@pytest.fixture
def images(project):
    for number in range(4):
        save(project, f"pairs/images/{number}.png", encoded(pixels(number)))


@pytest.mark.parametrize("form", TABLES)
def test_a_table_reads_the_same_however_it_was_saved(project, images, form):
    save(project, "pairs/table.csv", TABLES[form])
    batch = load_all(project, "pairs/table.csv", **PAIRS)
    assert captions_of(batch) == CAPTIONS
    assert_array_equal(as_bytes(batch["image"]), [pixels(number) for number in range(4)])


def test_a_quote_that_never_closes_swallows_no_rows(project, images):
    save(project, "pairs/t.tsv", b'path\ttext\nimages/0.png\t"odd\nimages/1.png\ta "b" c\n')
    assert captions_of(load_all(project, "pairs/t.tsv", **PAIRS)) == ['"odd', 'a "b" c']


@pytest.mark.parametrize("row", ["images/{0}.png\t{1}\n", "{1}\timages/{0}.png\n"])
def test_quotes_in_different_rows_swallow_none_between_them(project, images, row):
    captions = ['"Starry night', "a cat", 'a pizza of 12"', "a dog"]
    header = "path\ttext\n" if row.startswith("images") else "text\tpath\n"
    save(project, "pairs/t.tsv", "".join([header, *map(row.format, range(4), captions)]).encode())
    assert captions_of(load_all(project, "pairs/t.tsv", **PAIRS)) == captions


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"path,text\n\nimages/0.png,a, b\n", ":3: the row has 3 cells, but the header has 2"),
        (b"path,text\nimages/9.png,a\n", ":2: pairs/images/9.png: cannot open"),
        (b"path,text\nimages/0.png,gr\xf6\xdfer\n", ":2: the text is not UTF-8"),
        (b"path,text\n,a\n", ":2: the row names no image"),
        (b"images/0.png,a\n", ":1: no header names a column of images"),
    ],
)
def test_a_bad_table_is_refused_by_line(project, images, contents, message):
    save(project, "pairs/t.csv", contents)
    assert refusal(project, "pairs/t.csv", **PAIRS).startswith("pairs/t.csv" + message)


def test_token_files_are_one_stream(project):
    tokens = np.arange(60000, 60023)
    tokens[:10].astype("<u2").tofile(project.path / "raw-0.bin")
    tokens[10:].astype("<u2").tofile(project.path / "raw-1.bin")
    np.save(project.path / "flat.npy", tokens.astype("u4"))
    header = np.zeros(256, "<i4")
    header[:3] = 20240520, 1, len(tokens)
    save(project, "llmc.bin", header.tobytes() + tokens.astype("<u2").tobytes())
    keys = {"format": "tokens", "sequence_length": 4}
    for path, more in (("raw-*.bin", {"token_type": "u16"}), ("flat.npy", {}), ("llmc.bin", {})):
        batch = load_all(project, path, **keys, **more)
        assert_array_equal(batch["input_ids"], tokens[:20].reshape(5, 4))
        assert_array_equal(batch["targets"], tokens[1:21].reshape(5, 4))
    assert "set data.token_type" in refusal(project, "raw-0.bin", **keys)
    assert "ends inside a u32 token" in refusal(project, "raw-1.bin", token_type="u32", **keys)


TEXT = "the cat sat\non the größer cat\nthe end\n"


@pytest.mark.parametrize(
    "contents",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode().rstrip(),
        TEXT.replace("\n", " \n\n").replace(" ", "\t\xa0").encode("utf-16"),
        gzip.compress(TEXT.encode()),
        lzma.compress(TEXT[:9].encode()) + lzma.compress(TEXT[9:].encode()),
        bz2.compress(TEXT.encode("utf-16")),
        # A frame of zstd with one block that is stored as it is.
        b"\x28\xb5\x2f\xfd\0\0"
        + (8 * len(TEXT.encode()) + 1).to_bytes(3, "little")
        + TEXT.encode(),
    ],
)
def test_words_are_numbered_from_the_commonest(project, contents):
    save(project, "train.txt", contents)
    save(project, "test.txt", b"the dog sat on end")
    keys = {"format": "text", "train": "train.txt", "sequence_length": 1}
    # <unk> <eos> the cat end größer on sat
    tokens = [2, 3, 7, 1, 6, 2, 5, 3, 1, 2, 4, 1]
    assert list(load_all(project, "train.txt", **keys)["targets"].flat) == tokens[1:]
    few = load_all(project, "test.txt", vocabulary_size=7, **keys)
    assert list(few["input_ids"].flat) == [2, 0, 0, 6, 4]


BYTES = {"format": "text", "vocabulary": "bytes", "sequence_length": 1}


def text_of(batch):
    return bytes([*batch["input_ids"].flat, batch["targets"].flat[-1]]).decode()


@pytest.mark.parametrize("packing", [gzip, lzma, bz2])
def test_compressed_text_that_is_damaged_is_refused(project, packing):
    packed = packing.compress(TEXT.encode() * 20)
    for damaged in (packed[:-5], packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:]):
        save(project, "t.txt", damaged)
        assert "the file is truncated or damaged" in refusal(project, "t.txt", **BYTES)


def test_an_archive_is_no_text(project):
    save_tar(project, "t.tar", {"a.txt": TEXT.encode()})
    assert "an archive of files, not text" in refusal(project, "t.tar", **BYTES)


def test_json_lines_give_their_documents(project):
    rows = [{"id": 1, "text": 'größer\r\n"a"', "body": "x"}, {"text": "b\n", "body": "y"}]
    save(project, "t.jsonl.gz", gzip.compress("\n\n".join(map(json.dumps, rows)).encode()))
    assert text_of(load_all(project, "t.jsonl.gz", **BYTES)) == 'größer\n"a"\nb\n'
    assert text_of(load_all(project, "t.jsonl.gz", fields={"text": "body"}, **BYTES)) == "x\ny\n"
    for line, cause in (("[]", "no string under 'text'"), ("{", "not JSON"), ('"\\ud83d"', "half")):
        save(project, "t.jsonl", f'{{"text": "a"}}\n{line}\n'.encode())
        message = refusal(project, "t.jsonl", **BYTES)
        assert message.startswith("t.jsonl:2: ") and cause in message


def test_a_folder_of_text_is_read_whole_but_for_runs_and_other_splits(project):
    files = {"2024/a.txt.xz": lzma.compress(b"a"), "b.jsonl": b'{"text": "b"}', "c.txt": b"c"}
    others = {"empty.txt": b"", "held/v.txt": b"v", "run/metrics.jsonl": b"{}", "x.md": b"x"}
    for name, contents in (files | others).items():
        save(project, f"corpus/{name}", contents)
    keys = {"train": "corpus", "validation": "corpus/held", "shuffle": False, "batch_size": 5}
    assert text_of(load(project, "--step", 1, **keys, **BYTES)) == "a\nb\nc\n"
    warning = project.run("dtc", "data", "recipe.toml").stderr
    assert "x.md: only .txt and .jsonl files are read from a folder; leaving out 1 file" in warning


def test_training_leaves_out_the_shards_of_other_splits(project):
    for number in range(3):
        save(project, f"tokens/{number}.bin", np.full(3, number, "<u2").tobytes())
    keys = {"format": "tokens", "token_type": "u16", "sequence_length": 2, "batch_size": 1}
    splits = {"train": "tokens/*.bin", "validation": "tokens/0.bin", "test": "./tokens/[2].bin"}
    assert load(project, "--batches", 3, **splits, **keys)["input_ids"].tolist() == [[1, 1]] * 3


def test_a_long_text_is_cut_inside_neither_characters_nor_line_ends(project):
    text = "größer €\n" * 30000
    save(project, "long.txt", text.replace("\n", "\r\n").encode())
    keys = {"format": "text", "sequence_length": 1000}
    tokens = load_all(project, "long.txt", vocabulary="bytes", **keys)["input_ids"]
    assert bytes(tokens.ravel().tolist()) == text.encode()[: tokens.size]
    words = load_all(project, "long.txt", **keys)["input_ids"].ravel()
    assert_array_equal(words, np.resize([2, 3, 1], 89000))


def test_changed_bytes_never_crash_a_reader(project):
    samples = {
        "a.tar": (PAIRS, save_tar(project, "a.tar", {"0.png": encoded(pixels(0)), "0.txt": b"a"})),
        "i/a/0.jpg": ({"format": "image_folder"}, encoded(pixels(0, 20, 20), "JPEG")),
        "batch": ({"format": "cifar"}, pickle.dumps({"labels": [0], "data": CIFAR[:1]}, 2)),
    }
    rng = np.random.default_rng(0)
    for name, (keys, sample) in samples.items():
        file = recipe(project, test=name.split("/")[0], **keys)
        sample = sample if isinstance(sample, bytes) else sample.read_bytes()
        for _ in range(15):
            changed = np.frombuffer(sample, np.uint8).copy()
            changed[rng.integers(0, 600, 3)] = rng.integers(0, 256, 3)
            save(project, name, changed.tobytes())
            command = [BIN / "dtc", "data", file, "--split", "test", "--batches", "1"]
            assert subprocess.run(command, capture_output=True, timeout=60).returncode in (0, 2)
