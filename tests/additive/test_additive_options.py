"""`max_bins`, `max_terms`, `monotone` and `sample_weight`."""

from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

import rsql
from rsql.additive import merging
from rsql.additive.monotone import Trend
from rsql.additive.settings import Settings
from tests.tables import LATE, additive, in_full, loan_table, planted, with_triple


def table_of(target="two", seed=0, rows=1500, **options):
    task = "regression" if target == "count" else "auto"
    return rsql.table(planted(seed, rows, target), "class", exclude="truth", task=task, **options)


def cells(model):
    """The rows of each attribute's cells, by their labels."""
    terms = model.terms().filter(pl.col("attributes").list.len() == 1)
    found = {}
    for (name,), (value,), rows in terms.select("attributes", "values", "rows").rows():
        found.setdefault(name, {})[value] = rows
    return found


@pytest.fixture
def sampled(monkeypatch, as_if_large):
    monkeypatch.setattr("rsql.limits.ADDITIVE_ROWS", 1000)


@pytest.mark.parametrize("target", ["two", *in_full("three", "number")])
@pytest.mark.full
def test_max_bins(target, tmp_path):
    model, later = table_of(target).fit_additive(max_bins=5), planted(1, 3000, target)
    assert {"x", "shop"} <= cells(model).keys()
    for own in cells(model).values():
        own.pop(None, None)
        assert len(own) <= 5
        assert min(own.values()) >= 30
    assert model.terms().group_by("term").agg(pl.col("values").n_unique())["values"].max() <= 6**3
    free = table_of(target).fit_additive()
    assert model.evaluate(later).explained > 0.85 * free.evaluate(later).explained
    model.save(tmp_path / "m.json")
    assert rsql.load(tmp_path / "m.json") == rsql.Model.from_frame(model.to_frame()) == model


@pytest.mark.full
def test_the_two_percent_are_of_the_whole_table(sampled):
    frame = loan_table(8000)[0]
    table = rsql.table(frame, "defaulted", special_values=LATE)
    found = cells(table.fit_additive(max_bins=6, interactions=0))
    assert {"-9", "-8"} < found["months_since_late"].keys()
    for own in found.values():
        assert sum(own.values()) == len(frame)
        assert all(rows >= 0.02 * len(frame) for value, rows in own.items() if value)


@pytest.mark.parametrize("seed", range(5))
def test_merging_loses_the_least(seed, monkeypatch):
    random = np.random.default_rng(seed)
    effects, rows = random.normal(size=10), random.integers(1, 20, 10)

    def loss(starts):
        runs = [slice(*ends) for ends in pairwise([0, *starts, 10])]
        if any(rows[run].sum() < 12 for run in runs):
            return np.inf
        return sum(
            rows[r] @ (effects[r] - np.average(effects[r], weights=rows[r])) ** 2 for r in runs
        )

    best = min((list(c) for k in range(4) for c in combinations(range(1, 10), k)), key=loss)
    arrays = effects[None], rows[None] * 1.0, rows, np.zeros(11)
    assert merging._best_starts(*arrays, 12, np.inf, Settings(max_bins=4, cell_cost=0)) == best


def test_edges_are_round_and_the_users_are_kept():
    random = np.random.default_rng(0)
    x = random.uniform(10_000, 90_000, 3000)
    frame = pl.DataFrame({"x": x, "y": (x >= 40_000) ^ (random.random(3000) < 0.1)})
    model = rsql.table(frame, "y").fit_additive(max_bins=2)
    assert list(cells(model)["x"]) == ["[-inf, 40000)", "[40000, inf)"]
    edges = [10_001.5, 33_333, 40_000.25, 50_000]
    model = rsql.table(frame, "y", edges={"x": edges}).fit_additive(max_bins=2)
    assert model.scorecard(True).table["low"].to_list() == [-np.inf, *edges]


def test_groups_of_rare_symbols_stay_shrunk():
    random = np.random.default_rng(0)
    effects, shops = random.normal(0, 0.8, 600), random.integers(0, 600, 8000)
    frame = pl.DataFrame(
        {"shop": shops.astype(str), "y": random.logistic(size=8000) < effects[shops]}
    )
    table = rsql.table(frame[:4000], "y")
    free, grouped = (table.fit_additive(max_bins=k).evaluate(frame[4000:]) for k in (None, 4))
    assert grouped.explained > 0.8 * free.explained > 0.02


@pytest.mark.parametrize("max_bins", [None, 4])
def test_max_terms_keeps_the_strongest(max_bins):
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 5))
    y = x @ [0.3, 2, 0.5, 1, 0.4] + random.normal(size=1500)
    table = rsql.table(pl.DataFrame(x, list("abcde")).with_columns(y=y, twin=x[:, 1]), "y")
    model = table.fit_additive(max_terms=2, max_bins=max_bins)
    assert model.attributes in (["b", "d"], ["d", "twin"])


@pytest.mark.parametrize("seed", range(5))
def test_a_trend_is_isotonic_regression(seed):
    random = np.random.default_rng(seed)
    values, weights = random.normal(size=(1, 12)), random.uniform(0.1, 5, (1, 12))
    found = Trend(-1, np.arange(1, 12)).nearest(values, weights)[0]
    wanted = IsotonicRegression(increasing=False).fit_transform(
        range(11), values[0, 1:], sample_weight=weights[0, 1:]
    )
    assert found == pytest.approx([values[0, 0], *wanted])


@pytest.mark.cases(longer=4)
@pytest.mark.parametrize("seed", [*range(3), *in_full(*range(3, 12))])
def test_a_monotone_model_never_goes_the_wrong_way(seed, request):
    if seed % 5 == 4:
        request.getfixturevalue("sampled")
    random, target = np.random.default_rng(seed), ("two", "number", "count")[seed % 3]
    signs = {name: int(random.choice([-1, 1])) for name in ("x", "u", "v", "flag")}
    table = table_of(target, seed, special_values={"x": [0.25]})
    model = table.fit_additive(monotone=signs, max_bins=(None, 5)[seed % 2])
    assert set(model.attributes) & set(signs)
    for name, sign in signs.items():
        values = [False, True] if name == "flag" else [-np.inf, *np.linspace(-4, 4, 150), np.inf]
        rows = (
            planted(99, 20, target)
            .drop(name)
            .join(pl.DataFrame({name: values}), how="cross", maintain_order="left_right")
        )
        scores = model.predict(rows, probabilities=target == "two")[:, -1].to_numpy()
        assert (sign * np.diff(scores.reshape(20, -1)) >= 0).all()


def test_auto_follows_a_trend_unless_there_is_clearly_none():
    random = np.random.default_rng(0)
    x, u = random.uniform(-2, 2, (2, 2000))
    frame = pl.DataFrame({"x": x, "u": u, "y": u**2 - (x > 0) + random.normal(size=2000)})
    effects = [
        rsql.table(frame, "y").fit_additive(monotone=each).terms().explode("attributes")
        for each in ("auto", None)
    ]
    (held, bowl), (free, _) = (
        [each.filter(attributes=name)["contribution"].to_numpy() for name in "xu"]
        for each in effects
    )
    assert (np.diff(held) <= 0).all()
    assert (np.diff(free) > 0).any()
    assert min(bowl[0], bowl[-1]) > bowl[len(bowl) // 2] + 2
    wrong = rsql.table(frame, "y").fit_additive(monotone={"x": 1})
    assert (wrong.attributes, "check its sign" in wrong.notes[0]) == (["u"], True)


def weighted(target, rows=1500):
    """The weight undoes a sampling that kept every high row and a quarter of the others."""
    frame = planted(2, 3 * rows, target).drop("truth")
    is_high = frame["class"] == "yes" if target == "two" else frame["class"] > -90
    frame = frame.with_columns(w=is_high.not_() * 3.0 + 1)
    return frame.filter(is_high.to_numpy() | (np.arange(len(frame)) % 4 == 0)), frame.drop("w")


@pytest.mark.cases(longer=1)
@pytest.mark.parametrize(
    ("target", "size"),
    [("two", "held"), *in_full(("number", "held"), ("two", "sampled"), ("number", "sampled"))],
)
@pytest.mark.full
def test_sample_weights_undo_a_biased_sample_in_any_unit(target, size, request):
    if size == "sampled":
        request.getfixturevalue(size)
    frame, everyone = weighted(target)
    biases = []
    for unit, name in ((1, "w"), (1e-3, "w"), (1, None)):
        table = rsql.table(
            frame.with_columns(pl.col("w") * unit), "class", exclude=[] if name else "w"
        )
        model = table.fit_additive(sample_weight=name, interactions=0)
        assert "w" not in model.attributes
        predicted, actual = model.evaluate(everyone).calibration.mean().row(0)[1:]
        biases.append(predicted - actual)
    assert biases[0] == pytest.approx(biases[1], abs=1e-6)
    assert abs(biases[0]) < 0.1 * biases[2]
    assert rsql.Model.from_frame(model.to_frame()) == model


def test_rows_of_no_weight_teach_nothing():
    frame = planted(0, 800, "number").drop("truth").with_columns(w=1.0)
    junk = frame.with_columns(pl.col("x") * 9, pl.col("class") * -5, w=0.0)
    models = [
        rsql.table(each, "class").fit_additive(sample_weight="w", interactions=0)
        for each in (frame, pl.concat([frame, junk]))
    ]
    alone, beside = (model.predict(frame)["prediction"].to_numpy() for model in models)
    assert beside == pytest.approx(alone, abs=1e-3)


@pytest.mark.parametrize("target", ["two", "number"])
@pytest.mark.full
def test_weighted_measures_are_scikit_learns(target):
    frame, model = planted(5, 500, target), additive(target)
    w = np.random.default_rng(0).exponential(size=500) * (np.arange(500) % 9 > 0)
    frame = (with_triple(frame) if target == "two" else frame).with_columns(w=w)
    found, y = model.evaluate(frame, sample_weight="w"), frame["class"]
    scored = model.predict(frame, probabilities=target == "two")
    assert found.n_rows == (w > 0).sum()
    if target == "number":
        assert found.rmse == pytest.approx(
            metrics.root_mean_squared_error(y, scored[:, -1], sample_weight=w)
        )
        assert found.mae == pytest.approx(
            metrics.mean_absolute_error(y, scored[:, -1], sample_weight=w)
        )
        return
    chances, predicted, by = scored[:, -1], scored["prediction"], {"sample_weight": w}
    false_rate, true_rate, _ = metrics.roc_curve(y == "yes", chances, **by)
    assert [
        found.error,
        found.balanced_error,
        found.auc,
        found.log_loss,
        found.ks,
    ] == pytest.approx(
        [
            1 - metrics.accuracy_score(y, predicted, **by),
            1 - metrics.balanced_accuracy_score(y, predicted, **by),
            metrics.roc_auc_score(y, chances, **by),
            metrics.log_loss(y, chances, **by),
            np.abs(true_rate - false_rate).max(),
        ]
    )
    wanted = metrics.confusion_matrix(y, predicted, **by).ravel()
    assert found.confusion["count"].to_numpy() == pytest.approx(wanted)


def test_weighted_validation_is_weighted_fits_and_tests(either_size_in_full):
    frame = weighted("two", 400)[0].with_columns(day=pl.int_range(pl.len()) % 3)
    options = {"classifier": "additive", "sample_weight": "w", "attributes": ["x", "shop"]}
    found = rsql.table(frame, "class").cross_validate(folds=2, order_by="day", **options)
    errors = [
        rsql.table(frame.filter(pl.col("day") < day), "class")
        .fit(**options)
        .evaluate(frame.filter(day=day), sample_weight="w")
        .error
        for day in (1, 2)
    ]
    assert found.per_fold["error"].to_list() == pytest.approx(errors)
    assert found.n_rows == len(frame.filter(pl.col("day") > 0))


@pytest.mark.parametrize(
    ("weight", "words"),
    [(-1.0, "a negative value"), (None, "a missing value"), (np.inf, "a huge value")],
)
def test_bad_weights(weight, words, either_size_in_full, refused):
    frame = planted(0, 60, "number").with_columns(w=pl.Series([weight, *[0.5] * 59]))
    with refused("'w'", words, "from 0 to"):
        rsql.table(frame, "class").fit_additive(sample_weight="w")
    with refused("'w'", words, "from 0 to"):
        additive("number").evaluate(frame, sample_weight="w")


def test_bad_options(refused):
    frame = planted(0, 60).with_columns(zero=0, one=1, half=(pl.col("class") == "no").cast(int))
    table = rsql.table(frame, "class", categorical="u")
    for options, words in (
        ({"monotone": {"shop": 1}}, ("'shop' holds text", "leave it out of monotone")),
        ({"monotone": {"u": 1}}, ("'u' is named in categorical",)),
        ({"monotone": {"x": 2}}, ("monotone['x']=2", "1, -1")),
        ({"monotone": "up"}, ("monotone must be a dict",)),
        ({"max_bins": 1}, ("max_bins", "from 2 up")),
        ({"max_terms": 0}, ("max_terms", "from 1 up")),
        ({"sample_weight": "shop"}, ("'shop' must be a column of numbers",)),
        ({"sample_weight": "zero"}, ("only zeros",)),
        ({"sample_weight": "half"}, ("of the class 'yes'", "above 0")),
    ):
        with refused(*words):
            table.fit_additive(**options)
    with refused("bayes model has no option 'sample_weight'"):
        table.fit(classifier="bayes", sample_weight="one")
    with refused("monotone is for a number or two classes", "Leave it out"):
        table_of("three", rows=60).fit_additive(monotone="auto")


def test_edges_that_earn_no_term_get_a_note():
    table = rsql.table(planted(0, 300), "class", include=["x", "u"], edges={"x": [1e6]})
    assert any(note.startswith("'x': no term") for note in table.fit_additive().notes)
    assert not any("'x'" in note for note in table.fit_additive(attributes="u").notes)
