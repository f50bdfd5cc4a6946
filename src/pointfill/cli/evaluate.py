from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from pointfill.cli._options import Categories, Device, Split, Temperature
from pointfill.cli._progress import show_progress
from pointfill.errors import PointfillError
from pointfill.models import DEFAULT_MODEL, find_model


def evaluate(
    data: Annotated[
        Path, Option(help="A prepared set, a benchmark, scan/ and truth/, or depth frames.")
    ],
    model: Annotated[
        list[str] | None,
        Option(metavar="M...", help=f"Names or checkpoints.  [default: {DEFAULT_MODEL}]"),
    ] = None,
    more_models: Annotated[list[str] | None, Argument(hidden=True, metavar="M")] = None,
    outputs: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Another program's completions.")
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            metavar="P",
            help="scans, occluded, scenes, pcn, completion3d, 3d-epn, partnet, missingshapenet, "
            "shapenet55, mvp or kitti.  [default: the benchmark's own, or scans]",
        ),
    ] = None,
    split: Split = None,
    category: Categories = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="At most N shapes of each category.")
    ] = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the averages.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write each sample's metrics.")] = None,
    sheet: Annotated[
        Path | None, Option(metavar="PNG", help="Draw the best, median and worst cases.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the simulated views and the variants.")] = 0,
    temperature: Temperature = 1.0,
    emd: Annotated[
        bool, Option("--emd", help="Add missingshapenet's EMD columns, which are slow.")
    ] = False,
    reference: Annotated[
        Path | None, Option(metavar="DIR", help="PCN's dataset, for kitti's MMD.")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="DIR", help="Only write the cases, for another program.")
    ] = None,
    submission: Annotated[
        Path | None, Option(metavar="ZIP", help="Only write Completion3D's submission.")
    ] = None,
    coverage: Annotated[
        float | None,
        Option(metavar="P", help="Report how often envelopes of coverage P enclose the truth."),
    ] = None,
    recalibrate: Annotated[
        Path | None,
        Option(metavar="FILE", help="Only write the model with envelopes calibrated on the data."),
    ] = None,
    baselines: Annotated[bool, Option(help="Add rows for doing nothing and adding noise.")] = True,
    resume: Annotated[
        Path | None,
        Option(metavar="DIR", help="Cache scores here, to resume after an interruption."),
    ] = None,
    device: Device = "cpu",
) -> None:
    """Score models side by side, beside doing nothing and adding noise."""
    from pointfill import evaluation
    from pointfill.evaluation.directories import export_cases
    from pointfill.evaluation.image_grid import draw_extremes
    from pointfill.evaluation.submission import create_submission
    from pointfill.evaluation.suite import list_index_files
    from pointfill.io.outputs import OutputValidator
    from pointfill.ops.distributed import ProcessGroup

    modes = [path for path in (export, submission, recalibrate) if path]
    if len(modes) + bool(json or csv or sheet or coverage is not None) > 1:
        raise PointfillError(
            "--export, --submission and --recalibrate exclude each other, and --json, --csv, "
            "--sheet and --coverage"
        )
    suite = evaluation.open_suite(
        data, protocol, split=split, categories=category or (), limit=limit, seed=seed
    )
    processes = ProcessGroup()
    device = processes.select_local_device(device)
    if export:
        if processes.is_main_process:
            export_cases(suite.cases, export)
            echo(f"{export}: {len(suite.cases)} cases")
        return
    names = [*(model or ()), *(more_models or ())] or ([] if outputs else [DEFAULT_MODEL])
    validator = OutputValidator([*map(find_model, names), *list_index_files(data)])
    validator.check(json, csv, submission, recalibrate, image=sheet)
    if recalibrate:
        if len(names) != 1 or outputs:
            raise PointfillError(f"--recalibrate takes one model and no --outputs, got {names}")
        if processes.is_main_process:
            with show_progress("calibrating") as on_progress:
                max_coverage = evaluation.calibrate_envelopes(
                    names[0], suite, recalibrate, device=device, on_progress=on_progress
                )
            echo(f"{recalibrate}: calibrated for a coverage of up to {max_coverage:.3g}")
        return
    methods: list[evaluation.Method] = [
        evaluation.ModelMethod(name, temperature=temperature, device=device)
        for name in dict.fromkeys(names)
    ]
    methods += map(evaluation.OutputFolder, dict.fromkeys(outputs or ()))
    if submission:
        if len(methods) > 1:
            raise PointfillError(
                f"--submission takes one model or --outputs directory, got {len(methods)}"
            )
        if processes.is_main_process:
            echo(
                f"{submission}: {create_submission(methods[0], data, submission, seed)} completions"
            )
        return
    with show_progress("evaluating", processes.is_main_process) as on_progress:
        report = evaluation.evaluate(
            methods,
            suite,
            baselines=baselines,
            device=device,
            resume=resume,
            emd=emd,
            coverage=coverage,
            reference=reference,
            on_progress=on_progress,
        )
    if processes.is_main_process:
        echo(report.table())
        if json:
            report.write_json(json)
        if csv:
            report.write_csv(csv)
        if sheet:
            draw_extremes(sheet, report, suite, methods)
