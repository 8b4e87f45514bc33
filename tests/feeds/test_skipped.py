from lookalike.feeds import Photo, Skipped


def test_the_list_is_short_and_harmless(capsys):
    skipped = Skipped()
    skipped.add("line 2", "\x1b[2Jid", "bad")
    skipped.add("line 2", "\x1b[2Jid", "bad")
    skipped.add_photo(Photo("7", "https://me:secret@a.example/7.jpg?key=secret"), "HTTP 404")
    skipped.add("line 9", "", "bad")
    skipped.show(limit=2)
    assert capsys.readouterr().err.splitlines() == [
        "Skipped 3:",
        "  line 2: \\x1b[2Jid: bad",
        "  7: HTTP 404 (https://a.example/7.jpg)",
        "  and 1 more",
    ]
