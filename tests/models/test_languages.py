"""What LDA's `stop_words="auto"` leaves out."""

import pytest

import oocore

TEXTS = {
    "english": "The harbour of the town had 12 ships and a crane , x marks it in 1999",
    "german": "Der Hafen der Stadt hatte 12 Schiffe und einen Kran , x ist für die Karte",
    "french": "Le port de la ville avait 12 navires et une grue , x est sur les cartes",
    "spanish": "El puerto de la ciudad tenía 12 barcos y una grúa , x está en los mapas por eso",
    "russian": "В порту города было 12 кораблей и кран , x это не то что на карте",
}


def fit(text, client, **options):
    return oocore.LDA(topics=2, epochs=1, client=client, **options).fit([text] * 3)


@pytest.mark.parametrize("language", TEXTS)
def test_the_language_is_found_and_said(language, client, capsys):
    model = fit(TEXTS[language], client, progress=True)
    first, second = TEXTS[language].lower().split()[:2]
    assert (model.language_, second in model.words_) == (language, True)
    assert {first, "12", "x"} <= set(model.dropped_words_)
    assert f"{language.title()} stop words" in capsys.readouterr().err


@pytest.mark.parametrize("ids", ["1 2 3 17 4 5 a b i 1 2", " ".join(f"sku{number}" for number in range(60)) + " it de"])
def test_a_corpus_of_ids_loses_nothing(ids, client):
    model = fit(ids, client)
    assert (model.language_, set(model.words_)) == (None, set(ids.split()))


def test_a_named_list_takes_only_its_words(client):
    assert set(fit(TEXTS["english"], client, stop_words="english").dropped_words_) == {
        "the",
        "of",
        "had",
        "and",
        "a",
        "it",
        "in",
    }


def test_a_file_adds_to_the_language(client, tmp_path):
    (tmp_path / "more.txt").write_text("Hafen\n")
    assert {"hafen", "der", "12"} <= set(
        fit(TEXTS["german"], client, stop_words=f"auto+{tmp_path}/more.txt").dropped_words_
    )
