"""The settings in docs/data.md, on small made-up files in each data set's layout."""

import json
import re
from pathlib import Path

import pytest

from a2dcdr.log_settings import LogSettings

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
TIME = 1_650_000_000


def review(rating):
    fields = {"rating": rating, "text": 'Fine,\n"really"', "images": [], "asin": "B1"}
    return json.dumps(fields | {"parent_asin": "B0", "user_id": "AE", "timestamp": TIME * 1000})


def product(*categories):
    fields = {"store": "Acme", "categories": categories, "details": {"Pages": 3}, "price": None}
    return json.dumps(fields | {"parent_asin": "B0"})


INTER = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
LAYOUTS = {
    "Amazon reviews": (
        {
            "Books.jsonl.gz": review(5.0),
            "Movies_and_TV.jsonl.gz": review(3.0),
            "meta_Books.jsonl.gz": product("Books", "Food, Wine"),
            "meta_Movies_and_TV.jsonl.gz": product(),
        },
        {"domain": ["books", "movies"], "label": [1, 0], "categories": ["Books\x1fFood, Wine", ""]},
    ),
    "MovieLens": (
        {
            "ratings.csv": f"userId,movieId,rating,timestamp\n1,5,3.5,{TIME}\n",
            "tags.csv": f"userId,movieId,tag,timestamp\n1,5,slow,{TIME}\n",
            "movies.csv": 'movieId,title,genres\n5,"Kite, The (1999)",Drama|War\n',
        },
        {"domain": ["ratings", "tags"], "label": [0, None], "genres": ["Drama\x1fWar"] * 2},
    ),
    "RecBole": (
        {
            "books.inter": f"{INTER}1\t5\t4.0\t{TIME}.0\n",
            "movies.inter": f"{INTER}1\t5\t2\t{TIME}\n",
            "movies.item": 'item_id:token\ttitle:token_seq\tclass:token_seq\n5\t"Kit" 2\tDrama War',
        },
        {"domain": ["books", "movies"], "label": [1, 0], "class": ["", "Drama\x1fWar"]},
    ),
    "Taobao UserBehavior": (
        {"UserBehavior.csv": f"1,5,30,pv,{TIME}\n1,5,30,buy,{TIME}\n"},
        {"domain": ["browse", "shop"], "label": [None, None], "category_id": ["30", "30"]},
    ),
    "KuaiRand": (
        {
            "log_standard_4_22_to_5_08_pure.csv": "user_id,video_id,date,hourmin,time_ms,is_click,"
            + "is_like,play_time_ms,duration_ms,is_rand,tab\n"
            + "".join(f"1,5,20220415,1300,{TIME}000,{n},0,9,800,0,{n}\n" for n in (1, 0)),
            "video_features_basic_pure.csv": 'video_id,author_id,music_id,tag\n5,77,9,"39,68"\n',
        },
        {"domain": ["main", "other"], "label": [1, 0], "tag": ["39\x1f68"] * 2},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_data_set_is_read_with_the_settings_in_the_docs(write, read, name):
    files, expected = LAYOUTS[name]
    for file, text in files.items():
        write(file, text)
    config = re.search(f"### {name}\n.*?```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    logs = config.splitlines()[0].removeprefix("# a2dcdr inspect").split()
    events = read(*logs, **dict(LogSettings.load(Path(write("log.toml", config)))))
    assert {column: events[column] for column in expected} == expected
    assert events["timestamp"] == [TIME * 1000] * 2


def test_the_example_of_domains_that_differ_loads(write):
    config = re.search("## Domains that differ.*?```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    assert LogSettings.load(Path(write("log.toml", config))).weighted
