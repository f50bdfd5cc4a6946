import pytest

from pointfill import PointfillError
from pointfill.training import Schedule
from pointfill.training.budget import Budget
from pointfill.training.catalog import format_recipe_toml
from pointfill.training.recipes import get_builtin_recipes
from pointfill.training.settings import apply_overrides, load_recipe

TOY = "training.toys:RECIPE"


def test_load_recipe_applies_flags_over_file_over_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(f'base = "{TOY}"\nbatch_size = 2\n[config]\nwidth = 32\nlayers = 3\n')
    flags = ["config.layers=2", "optimizer.betas=[0.5, 0.6]", "schedule.kind=steps", "average=.5"]
    recipe = load_recipe(str(path), flags)
    assert (recipe.batch_size, recipe.config.width, recipe.config.layers) == (2, 32, 2)
    assert (recipe.optimizer.betas, recipe.optimizer.kind) == ((0.5, 0.6), "muon")
    assert (recipe.schedule.kind, recipe.average) == ("steps", 0.5)


def test_boolean_literal_stays_string_for_string_setting():
    assert load_recipe("hyperpocket-paper", ["config.kl=true"]).config.kl == "true"


def test_apply_overrides_changes_auxiliary_recipe():
    from training.toys import RECIPE, make_recipe_with_auxiliaries

    changes = {"requires": {"first": {"share": 0.2, "recipe": {"config": {"width": 4}}}}}
    auxiliary = apply_overrides(make_recipe_with_auxiliaries(RECIPE, first=0.5), changes).requires[
        "first"
    ]
    assert (auxiliary.share, auxiliary.recipe.config.width) == (0.2, 4)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("config.widht=3", "unknown setting config.widht; try width"),
        ("batch_size=many", "batch_size = 'many'"),
        ("batch_size=0", "batch_size must be from"),
        ("optimizer.learning_rate=nan", "learning_rate must be from"),
        ("optimizer.kind=sgd", "'adam' or 'muon'"),
        ("views.occluded=2", "views.occluded must be from"),
        ("optimizer=adam", "is a table"),
        ("seed.x=1", "seed = "),
        ("architecture=mspcn", "cannot be changed"),
        ("seed", "key=value"),
    ],
)
def test_invalid_setting_error_names_setting(flag, cause):
    with pytest.raises(PointfillError, match=cause):
        load_recipe(TOY, [flag])


@pytest.mark.parametrize("text", ["seed = 1", "base = ", f'base = "{TOY}"\nsede = 1', 'base = "x"'])
def test_invalid_file_error_names_file(tmp_path, text):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(PointfillError, match=r"bad\.toml: "):
        load_recipe(str(tmp_path / "bad.toml"))


@pytest.mark.parametrize("name", ["nothing", "no_module:x", "training.toys:x", "training.toys:Toy"])
def test_invalid_recipe_error_names_recipe(name):
    with pytest.raises(PointfillError, match=name):
        load_recipe(name)


def test_format_recipe_toml_round_trips(tmp_path):
    for name, recipe in get_builtin_recipes().items():
        (tmp_path / "printed.toml").write_text(format_recipe_toml(name), encoding="utf-8")
        assert load_recipe(str(tmp_path / "printed.toml")) == recipe


def test_schedule_and_budget_match_formulas():
    linear = [Schedule().scale(at) for at in (0.01, 0.02, 0.3, 0.65, 1)]
    assert linear == pytest.approx([0.5, 1, 1, 0.5, 0])
    steps = Schedule(kind="steps", warmup=0, periods=4, factor=0.5)
    assert [steps.scale(at) for at in (0, 0.24, 0.25, 0.5, 1)] == [1, 1, 0.5, 0.25, 0.125]
    both = Budget(steps=100, minutes=2)
    assert (
        both.compute_progress(50, 30, 20),
        both.compute_progress(10, 70, 20),
        both.compute_progress(1, 200, 200),
    ) == (
        0.5,
        0.5,
        1,
    )


def test_category_weights_are_merged_cleared_and_validated():
    overrides = ["views.category_weights.dining chair=4", "views.scene_category_weights={}"]
    views = load_recipe("pocketfield-gpu", overrides).views
    default_weights = load_recipe("pocketfield-gpu").views.category_weights
    assert views.category_weights == default_weights | {"dining chair": 4}
    assert views.scene_category_weights == {}
    with pytest.raises(PointfillError, match=r"views\.category_weights\.mug must be from"):
        load_recipe(TOY, ["views.category_weights.mug=-1"])
