import pytest

from pointfill import load_model
from pointfill.cli import main

EXAMPLE = "examples.custom_model:RECIPE"


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit) as caught:
        main([str(argument) for argument in arguments])
    return caught.value.code, *capsys.readouterr()


def test_train_resumes_and_exports_custom_model(dataset, tmp_path, capsys):
    command = ["train", EXAMPLE, "--data", dataset, "-o", tmp_path / "run", "--max-steps", 4]
    command += ["--set", "config.width=8", "--set", "validation_samples=2", "--workers", 0, "--cpu"]
    status, output, _ = run_command(capsys, *command, "--pause-after", 1e-9)
    assert status == 0 and "paused at step 1" in output and "samples/s" in output
    status, output, _ = run_command(capsys, *command)
    assert status == 0 and "resumed at step 1" in output and "finished at step 4" in output

    export = ["--export", tmp_path / "blob.safetensors", "--licence", "CC0-1.0"]
    status, output, _ = run_command(capsys, "models", tmp_path / "run", *export)
    assert status == 0 and "licence: CC0-1.0" in output and "Trained for 4 steps" in output
    assert load_model(tmp_path / "blob.safetensors").config.width == 8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nothing"], "unknown recipe"),
        (["absent.toml"], "absent.toml: No such file"),
        ([EXAMPLE, "--data", "absent"], "absent"),
        ([EXAMPLE, "--max-steps", 0], "above 0"),
        ([EXAMPLE, "--max-minutes", "nan"], "above 0"),
        ([EXAMPLE, "--pause-after", -1], "above 0"),
        ([EXAMPLE, "--workers", -1], "workers"),
        ([EXAMPLE, "--from", "absent"], "absent: no such file"),
        ([EXAMPLE, "--set", "config.width=-3"], "cannot build"),
        ([EXAMPLE, "--set", "config.scan_points=0"], "scan_points"),
    ],
)
def test_train_reports_bad_input_and_writes_nothing(dataset, tmp_path, capsys, arguments, cause):
    status, _, error = run_command(
        capsys, "train", "--data", dataset, "-o", tmp_path / "run", *arguments
    )
    assert status == 1 and cause in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_models_lists_the_recipes_and_prints_their_settings(capsys):
    assert "\n  pocketfield " in run_command(capsys, "models")[1]
    assert "\nbatch_size = " in run_command(capsys, "models", "--recipe", "pocketfield")[1]
    assert run_command(capsys, "models", "--export", "x")[0] == 1


def test_prepare_accepts_only_generated_shapes(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["prepare", "--generated", "6", "-o", str(tmp_path / "data")])
    assert "4 train, 1 val, 1 test" in capsys.readouterr().out
