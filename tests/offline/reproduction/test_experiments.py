import json
import re
from pathlib import Path

import pytest
import tensorflow as tf

from a2dcdr.errors import UserError
from a2dcdr.offline.reproduction import experiments
from a2dcdr.offline.reproduction.pairs import read_pair
from a2dcdr.offline.reproduction.published import TABLE_II
from a2dcdr.offline.reproduction.runs import Runs
from a2dcdr.offline.settings import GraphSettings
from tests.fixtures import command, public_data
from tests.offline import tastes

SETTINGS = GraphSettings(**tastes.SMALL)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tastes.write_pair(tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="module")
def pair(data):
    return read_pair(data, "sport_cloth")


@pytest.fixture(scope="module")
def printed(data):
    """The command's JSON."""
    flags = [f"--set={name}={value}" for name, value in tastes.SMALL.items()]
    line = ["reproduce", data, "--pair", "sport_cloth", "--json", "--out", data / "runs", *flags]
    result = command(*line)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_json_holds_each_domains_percentages(printed):
    assert list(printed) == ["sport", "cloth"]
    for figures in printed.values():
        assert list(figures) == ["hr@10", "ndcg@10"]
        assert 10 < figures["ndcg@10"] < figures["hr@10"] <= 100


@pytest.fixture
def eagerly():
    """Tracing takes far longer than these few steps. The command's own run is compiled."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


def test_the_report_has_every_table_and_agrees_with_the_json(printed, data, pair, eagerly):
    for module in ("implicit", "matplotlib", "sklearn"):
        pytest.importorskip(module)
    report = "\n".join(experiments.report([pair], SETTINGS, Runs(data / "runs", 1), quoted=True))
    assert len(list((data / "runs").glob("*.npz"))) == 9  # ours, three peers and five variants

    row = re.search(r"Sport & Cloth \| Cloth +\|(.*)\|", report)[1].split("|")
    popularity, single, als, ours, paper, lead = (float(cell.split("/")[0]) for cell in row)
    assert ours == printed["cloth"]["hr@10"]
    assert min(single, als, ours) > 2 * popularity
    assert lead == pytest.approx(ours - paper, abs=0.011)
    for part in ["whole catalogue", "Table III", "Without TAFC", "Table IV", "11-20", "Twins"]:
        assert part in report
    assert Path(re.search(r"\]\((.*)\)", report)[1]).read_bytes().startswith(b"\x89PNG")


def test_an_interrupted_reproduction_does_only_what_is_missing(pair, tmp_path):
    (first,) = Runs(tmp_path, 1).of(pair, "popularity", "Popularity")
    again, second = Runs(tmp_path, 2).of(pair, "popularity", "Popularity")
    assert again.seconds == first.seconds != second.seconds
    assert Runs(tmp_path, 1).of(pair, "popularity", "Popularity", catalogue=True)[0].catalogue
    Runs(tmp_path, 1).of(pair.for_validation(), "popularity", "Popularity")
    assert len(list(tmp_path.iterdir())) == 3


def test_a_damaged_run_is_named(pair, tmp_path):
    Runs(tmp_path, 1).of(pair, "popularity", "Popularity")
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match=f"{path.name} is damaged"):
        Runs(tmp_path, 1).of(pair, "popularity", "Popularity")


def test_a_uri_is_not_taken_for_a_folders_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="local path"):
        Runs(Path("file:///runs"), 1)


def test_a_missing_library_is_told_before_any_training(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "find_spec", lambda module: module != "implicit")
    with pytest.raises(UserError, match=r"needs implicit\. .*reproduce extra"):
        next(experiments.report([pair], SETTINGS, Runs(tmp_path, 1), quoted=True))
    assert not list(tmp_path.iterdir())


def test_the_tuned_recipe_beats_the_paper_on_sport_and_cloth(tmp_path):
    pair = read_pair(public_data("amazon_pairs"), "sport_cloth")
    for domain, figures in experiments.headline(pair, GraphSettings(), Runs(tmp_path, 1)).items():
        hit_rate, ndcg = TABLE_II["sport_cloth"][domain]
        assert figures["hr@10"] > hit_rate + 3
        assert figures["ndcg@10"] > ndcg + 3
