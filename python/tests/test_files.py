"""Files as other programs write them, through `load` and the command."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import hbltile

A = np.array([[2.5, 0, -1, 0], [0, 0, 8, 0], [-1, 8, 0, 0.125], [0, 0, 0, 3]])
LINES = [(i + 1, j + 1, A[i, j]) for i, j in zip(*A.nonzero(), strict=True)]
TNS = "".join(f"{i} {j} {value}\n" for i, j, value in LINES)
CSV = "row,column,value\r\n" + TNS.replace(" ", ",").replace("\n", "\r\n")


def saved(save, *arguments, **keywords):
    stream = io.BytesIO()
    save(stream, *arguments, **keywords)
    return stream.getvalue()


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def tarred(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.mtx"))


def loaded(content, *name):
    array = hbltile.load(io.BytesIO(content), *name)
    return array.toarray() if scipy.sparse.issparse(array) else array


FILES = {
    "tns": TNS.encode(),
    "gzip in two members": gzip.compress(TNS[:9].encode()) + gzip.compress(TNS[9:].encode()),
    "gzip with padding": bytes(512).join(map(gzip.compress, (TNS[:8].encode(), TNS[8:].encode(), b""))) + bytes(9),
    "R's table": ('"i" "j" "value"\n' + "".join(f'"{n}" {x}\n' for n, x in enumerate(TNS.splitlines(), 1))).encode(),
    "csv": CSV.encode("utf-8-sig"),
    "csv in UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "csv with the columns first": ("col,row,value\n" + "".join(f"{j},{i},{v}\n" for i, j, v in LINES)).encode(),
    "zipped csv": zipped(**{"a.csv": CSV, "__MACOSX/._a.csv": "note"}),
    "mtx": saved(scipy.io.mmwrite, scipy.sparse.coo_array(A)),
    "mtx array": saved(scipy.io.mmwrite, A),
    "npy": saved(np.save, A),
    "npz": saved(np.savez, A=A),
    "compressed npz": saved(np.savez_compressed, np.asfortranarray(A)),
    "csr": saved(scipy.sparse.save_npz, scipy.sparse.csr_matrix(A)),
    "coords": saved(np.savez, coords=A.nonzero(), data=A[A != 0], shape=A.shape, fill_value=0.0),
    "tensor": ("tensor\n2\n4 4\n" + "".join(f"{v:.16e}\n" for v in A.T.flat)).encode(),
    "matrix": ("// note\nmatrix\n2\n4 4\n" + "".join(" ".join(map(str, row)) + "\n" for row in A)).encode(),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_format_plain_gzipped_and_piped(kind, tmp_path):
    for content in FILES[kind], gzip.compress(FILES[kind]):
        assert np.array_equal(loaded(content), A)
        (tmp_path / "file").write_bytes(content)
        with subprocess.Popen(["cat", tmp_path / "file"], stdout=subprocess.PIPE) as writer:
            array = hbltile.load(f"/dev/fd/{writer.stdout.fileno()}")
        assert (array != A).sum() == 0


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, bool])
def test_scipy_layouts(layout, dtype):
    dense = (np.random.default_rng(0).integers(-3, 4, (6, 9)).clip(0) * 3).astype(dtype)
    array = scipy.sparse.coo_array(dense)
    array = array.tobsr((2, 3)) if layout == "bsr" else array.asformat(layout)
    got = loaded(saved(scipy.sparse.save_npz, array))
    assert np.array_equal(got, dense) and (got.dtype == np.float32) == (dtype == np.float32)


def test_scipy_arrays_of_other_orders():
    for array in scipy.sparse.csr_array(A[2]), scipy.sparse.coo_array(A[2]), scipy.sparse.coo_array(A.reshape(2, 4, 2)):
        assert np.array_equal(loaded(saved(scipy.sparse.save_npz, array)), array.toarray())
    assert loaded(saved(scipy.sparse.save_npz, scipy.sparse.csc_array((3, 0)))).shape == (3, 0)


@pytest.mark.parametrize("symmetry, matrix", [("symmetric", A + A.T), ("skew-symmetric", A - A.T), ("general", A[1:])])
def test_matrix_market_forms(symmetry, matrix):
    for form in matrix, scipy.sparse.coo_array(matrix):
        assert np.array_equal(loaded(saved(scipy.io.mmwrite, form, symmetry=symmetry)), matrix)
    pattern = saved(scipy.io.mmwrite, scipy.sparse.coo_array(matrix), field="pattern", symmetry=symmetry)
    assert np.array_equal(loaded(pattern), scipy.io.mmread(io.BytesIO(pattern)).toarray())


def test_numbers_are_rounded_correctly():
    rng = np.random.default_rng(1)
    numbers = rng.standard_normal(20000) * 10.0 ** rng.integers(-35, 35, 20000)
    texts = [f"{number:.{digits}e}" for number, digits in zip(numbers, rng.integers(0, 21, 20000), strict=True)]
    assert loaded(("tensor\n1\n20000\n" + "\n".join(texts)).encode()).tolist() == [float(text) for text in texts]


def test_an_archive_of_several_arrays(tmp_path):
    np.savez(tmp_path / "both.npz", A=A, x=np.arange(4))
    assert np.array_equal(hbltile.load(tmp_path / "both.npz", "x"), np.arange(4))
    with pytest.raises(hbltile.Error, match=r"several arrays \(A, x\); choose one, as in .*both.npz:A"):
        hbltile.load(tmp_path / "both.npz")
    with pytest.raises(hbltile.Error, match="no array 'z', only A, x"):
        hbltile.load(tmp_path / "both.npz", "z")

    command = [os.environ["HBLTILE_BUILD"] + "/hbltile", "run", "y[i] = A[i,j] * v[j]", "--out", "y=-"]
    command += ["--in", "A=-", "--in", f"v={tmp_path}/both.npz:x"]
    done = subprocess.run(command, input=(tmp_path / "both.npz").read_bytes(), capture_output=True, check=True)
    assert np.array_equal(np.load(io.BytesIO(done.stdout)), A @ np.arange(4))


def test_cp_takes_any_file(tmp_path):
    (tmp_path / "x").write_bytes(gzip.compress(FILES["tensor"]))
    assert hbltile.cp(tmp_path / "x", rank=2).fit == pytest.approx(hbltile.cp(A, rank=2).fit)


@pytest.mark.parametrize(
    "content, kind",
    [
        (bz2.compress(b"1 1 1"), "bzip2"),
        (lzma.compress(b"1 1 1"), "xz"),
        (saved(tarred), "a tar archive"),
        (pickle.dumps(A), "a Python pickle"),
        (saved(scipy.io.savemat, {"A": A}), "a MATLAB .mat file"),
        (zipped(**{"[Content_Types].xml": "", "xl/workbook.xml": ""}), "an Excel workbook"),
        (zipped(**{"model/data.pkl": ""}), "a PyTorch file"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"title\n 1 1 1 1\nRUA            4  4  7  0\n", "Harwell-Boeing"),
        (bytes(100), "binary data"),
        (b"", "empty"),
        (saved(np.savez), "empty"),
        (
            saved(np.savez, format="csr", shape=[2, 2], data=[1], indices=[2], indptr=[0, 1, 1]),
            "'indices' does not fit",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_is_named(content, kind):
    with pytest.raises(hbltile.Error, match=f"^the stream .*{kind}"):
        loaded(content)


def test_a_time_after_a_rating_is_not_the_value():
    with pytest.raises(hbltile.Error, match="follows the column of values"):
        loaded(b"userId,movieId,rating,timestamp\n1,1,4.0,964982703\n")


def test_damage_never_passes():
    for content in gzip.compress(FILES["npy"], 0), gzip.compress(FILES["tns"], 0), FILES["npz"], FILES["csr"]:
        for at in range(len(content)):
            for damaged in content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]:
                try:
                    assert np.array_equal(loaded(damaged), A), at
                except hbltile.Error:
                    pass


def test_a_skew_symmetric_matrix_has_a_zero_diagonal():
    header = b"%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 2\n2 1 3\n"
    assert loaded(header + b"2 2 0\n").tolist() == [[0, -3], [3, 0]]
    with pytest.raises(hbltile.Error, match="only zeros on its diagonal"):
        loaded(header + b"2 2 1\n")
