"""Telling the encoding of a CSV file."""

import pytest

import ddf_core as ddf


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1252", word) for word in ("Zoë", "5 €", "£5", "São João", "“ok”", "Ångström", "20°", "Ñandú")),
        *(("cp1252", word) for word in ("Genève", "À", "Kraków Muñoz", "Michèle Nîmes Tromsø")),
        ("cp1251", "Иван Петров из Москвы"),
        ("cp1250", "Łukasz mieszka w Łodzi, a Paweł w Gdańsku"),
        ("cp932", "東京の山田さんです"),
    ],
)
def test_windows_code_pages(read_csv, encoding, word):
    assert read_csv(f"n;word\n1;{word}\n".encode(encoding))["word"] == [word]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1250", word) for word in ("Paweł", "Dvořák", "Gdańsk", "Győr", "Petrović")),
        ("cp1252", "naïve"),
        ("cp1254", "Şişli"),
        ("cp1257", "Rīga"),
        ("cp932", "山田"),
    ],
)
def test_a_code_page_in_doubt_is_refused_with_the_fix(read_csv, encoding, word):
    content = f"n;word\n1;plain\n2;{word}\n".encode(encoding)
    with pytest.raises(ddf.DDFError, match=rf"t\.csv, line 3: .*'{word}' \(encoding='{encoding}'\)"):
        read_csv(content)
    assert read_csv(content, encoding=encoding)["word"][1] == word


def test_the_word_that_tells_the_code_page_may_come_late(read_csv):
    def words(last):
        return "w\nKraków\n" + "plain\n" * 30_000 + f"{last}\n"

    assert read_csv(words("Muñoz").encode("cp1252"))["w"][-1] == "Muñoz"
    assert read_csv(words("Wrocław Gdańsk Paweł").encode("cp1250"))["w"][-1] == "Wrocław Gdańsk Paweł"


def test_utf_8_is_never_taken_for_a_code_page(read_csv):
    assert read_csv("w\nJos\ufffd\n") == {"w": ["Jos\ufffd"]}
    long = "x" * (2**17 - 3) + "é"
    assert read_csv(f"w\r{long}\r") == {"w": [long]}
    for filler in (1, 30_000):
        with pytest.raises(ddf.DDFError, match="line 2: the byte 0x93 is not utf-8"):
            read_csv(b"w\n\x93ok\x94\n" + b"plain\n" * filler + "José\n".encode())


def test_the_first_accent_may_come_late(read_csv):
    assert read_csv(("w\n" + "plain\n" * 30_000 + "José\n").encode("cp1252"))["w"][-1] == "José"
