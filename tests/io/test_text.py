import pytest

from pointfill import Cloud, PointfillError, io

POINTS = [[1.5, -2.25, 3.0], [4.0, 5.5, 6.125]]


def read_text(tmp_path, text, name="a.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return io.read(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25,3\n4,5.5,6.125",
        "1,5;-2,25;3\n4;5,5;6,125e0\n",
        "1,5 -2,25 3,0\n4,0 5,5 6,125\n",
        '"1,5","-2,25","3,0"\n"4,0","5,5","6,125"\n',
        "  1.5\t\t-2.25   3\n  4\t\t5.5   6.125\n",
        "\ufeffZ,x,Y\r\n3,1.5,-2.25\r\n\r\n,,\r\n6.125,4,5.5\r\n",
        "//X,Y,Z\n2\n1.5,-2.25,3\n4,5.5,6.125\n",
        "Scan of a chair\n\nX [m]\tY [m]\tZ [m]\n1.5\t-2.25\t3\n4\t5.5\t6.125\n",
        "2\n1.5 -2.25 3\n# a remark\n4 5.5 6.125\n",
        "Name;Northing;Easting;Elevation;\na b;-2.25;1.5;3;\nc;5.5;4;6.125;\n",
        "x,y,z\n-,-,-\n1.5,-2.25,3\n4,5.5,6.125\n",
        "0,1,2\n1.5,-2.25,3\n4,5.5,6.125\n",
    ],
)
def test_read_accepts_text_variant(tmp_path, text):
    assert read_text(tmp_path, text).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3\n4 5\n", "line 2 has 2 values"),
        ("1 2 oops\n4 5 6\n7 8 9\n", "line 1: 'oops' is not a number"),
        ("3\n1 2 3\n4 5 6\n", "2 of 3 points"),
        ("1,234\t2\t3\n999\t5\t6\n", "thousands or decimals"),
        ("1,05,2,5,3,5\n4,5,5,5,6,5\n", "separators and decimal marks"),
        ("(1.5),2.5,3.5,7\n(4.5),5.5,6.5,8\n", r"line 1: '\(1.5\)' is not a number"),
        ("4,1.5,2.5,\n7,3.5,4.5,\n9,5.5,6.5,\n", "z is empty"),
        ('x,y,z,note\n1,2,3,"a\nb"\n', "line break"),
        ("lat,lon,h\n1,2,3\n", "latitude"),
        ("x,X,y,z\n1,2,3,4\n", "name one coordinate"),
        ("1\0 \0" * 9, "UTF-16"),
    ],
)
def test_read_refuses_ambiguous_text_with_cause(tmp_path, text, cause):
    with pytest.raises(PointfillError, match=rf"a\.txt: .*{cause}"):
        read_text(tmp_path, text)


def test_read_infers_unnamed_columns_from_values(tmp_path):
    cloud = read_text(tmp_path, "1 2 3 -900 10 20 30 0 0.6 0.8\n4 5 6 -800 40 50 60 1 0 0\n")
    assert cloud.attributes["intensity"].tolist() == [-900, -800]
    assert cloud.attributes["color"].tolist() == [[10, 20, 30], [40, 50, 60]]
    assert cloud.attributes["normal"][0].tolist() == [0, 0.6, 0.8]


def test_read_takes_spreadsheet_error_as_missing_point(tmp_path):
    cloud = read_text(tmp_path, "x,y,z\n#DIV/0!,2,3\n4,5,6\n")
    assert (len(cloud), len(cloud.finite())) == (2, 1)


def test_read_keeps_every_digit_of_large_integer(tmp_path):
    assert read_text(tmp_path, f"x y z t\n1 2 3 {2**60 + 1}\n").attributes["t"].tolist() == [
        2**60 + 1
    ]


def test_write_escapes_spreadsheet_formulas(tmp_path):
    io.write(tmp_path / "a.csv", Cloud(POINTS, {"=a": ["=1+1", "b,c"]}))
    assert (tmp_path / "a.csv").read_text().count("'=") == 2
    assert io.read(tmp_path / "a.csv").attributes["=a"].tolist() == ["=1+1", "b,c"]


def test_read_accepts_obj_with_bare_carriage_returns(tmp_path):
    assert read_text(tmp_path, "v 1.5 -2.25 3\rv 4 5.5 6.125\r", "a.obj").points.tolist() == POINTS
