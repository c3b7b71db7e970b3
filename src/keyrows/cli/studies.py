"""compare, simulate and reproduce."""

import json
from typing import Any

import click

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, say, show
from keyrows.cli.own_methods import methods_named
from keyrows.cli.parsing import command, files, flag, repeatable, switch
from keyrows.cli.simulation_flags import files_in, simulation_of, with_simulation_flags
from keyrows.errors import OptionError

_ERRORS = ("family", "noise", "error_distribution", "heteroscedasticity", "outliers")


@command
@files(required=False)
@flag("-f --formula", "FORMULA", 'Such as "y ~ .". A simulation needs none.')
@repeatable("-k", "N", "Rows to fit on. Repeatable.  [default: 1000]", type=int)
@o.family
@o.quantile
@repeatable("--method", "NAME", f"{o.METHOD_HELP} Repeatable.  [default: all that suit the model]")
@flag("--repeats", "N", "Runs of each method at each k.", default=10)
@o.seed
@flag(
    "--precision",
    "SHARE",
    "Estimate the k at which the excess error falls this low. 0.01 is 1%.",
    default=0.01,
)
@o.as_json
@flag("-o --output", "FILE", "Write the table of results, with all its columns.")
@flag("--plot", "FILE", "Draw each method's excess error.")
@switch("--plot-time", "Add a panel of error against time to the plot.")
@o.overwrite
@switch(
    "--efficiency/--no-efficiency",
    "Also measure D-efficiency: how much the chosen rows say, where 1 is the most.  [default: on]",
    default=True,
)
@flag("-n", "N", "In place of DATA, simulate tables of this many rows.", type=int)
@flag("-p", "N", "Simulate tables with this many predictors.", type=int)
@o.main_effects
@flag("--cov-type", "KIND", "The standard errors of every fit, as for fit.  [default: robust]")
@with_simulation_flags
@with_data_flags()
def compare(
    data: list[str] | None,
    k: list[int] | None,
    method: list[str] | None,
    as_json: bool,
    output: str | None,
    plot: str | None,
    plot_time: bool,
    overwrite: bool,
    n: int | None,
    p: int | None,
    described: dict[str, Any],
    **options: Any,
) -> None:
    """Measure the error and the time of each method, on your table or on simulated ones.

    A simple random sample and the exact fit, which uses all rows, always take part. A method's
    excess error is the share by which its squared error exceeds that of the exact fit, or of the
    true model in a simulation.
    """
    if plot_time and not plot:
        raise OptionError("--plot-time adds a panel to the plot, so it needs --plot FILE.")
    source = _source(data, n, p, described, options["family"])
    o.check_destinations(data or files_in(described), overwrite, table=output, plot=plot)
    result = kr.compare(source, k=k or 1000, methods=methods_named(method), **options)
    if output:
        result.write(output, overwrite=overwrite)
    draw(result, plot, overwrite, time=plot_time)
    show(result, as_json)


def _source(
    data: list[str] | None, n: int | None, p: int | None, described: dict[str, Any], family: str
) -> Any:
    if not data and n is not None and p is not None:
        return simulation_of(n, p, described, family=family)
    if not data or n is not None or p is not None:
        raise OptionError("Give either data files, or -n and -p for a simulation.")
    if described:
        flag = next(iter(described)).replace("_", "-")
        raise OptionError(f"--{flag} describes a simulation. With data files, leave it out.")
    return data


@command
@flag("-n", "N", "How many rows.", type=int, required=True)
@flag("-p", "N", "How many predictors. They are called x0, x1 and so on.", type=int, required=True)
@flag("-o --output", "FILE", "A .parquet, .csv, .tsv, .arrow or .xlsx file.", required=True)
@flag("--family", "NAME", "The response: gaussian, binomial, poisson or gamma.", default="gaussian")
@o.seed
@switch("--json as_json", "Print the true model as JSON.")
@o.overwrite
@with_simulation_flags
def simulate(
    n: int,
    p: int,
    output: str,
    as_json: bool,
    overwrite: bool,
    described: dict[str, Any],
    **options: Any,
) -> None:
    """Write a table of any size, drawn from a known model."""
    o.check_destinations(files_in(described), overwrite, table=output)
    simulation = simulation_of(n, p, described, **options)
    simulation.write(output, overwrite=overwrite)
    if as_json:
        truth = {"formula": simulation.formula, "coefficients": simulation.true_coefficients}
        errors = {name: getattr(simulation, name) for name in _ERRORS}
        print(json.dumps({"path": output, "rows": n, **errors, **truth}, indent=2))
    else:
        say(f"Wrote {n:,} rows of {p:,} predictors and y to {output}.")


@command
@click.argument("study")
@flag("-o --output", "FOLDER", "The folder to write to, which is made if need be.", required=True)
@switch("--full", "Use the published table sizes and 100 repeats. Takes hours.")
@flag("--repeats", "N", "How many tables to draw for each point of a figure.", type=int)
@o.seed
@o.as_json
@o.overwrite  # it reads no data, so its files may always be replaced
def reproduce(
    study: str,
    output: str,
    full: bool,
    repeats: int | None,
    seed: int,
    as_json: bool,
    overwrite: bool,
) -> None:
    """Rerun a published study: figures, CSV files and an HTML report.

    STUDY is thesis (Zheng 2017) or slides (Liu 2020). After an interruption, the same command goes
    on from where it stopped.
    """
    from keyrows.studies.published import reproduction

    report = reproduction.reproduce(study, output, full, seed, repeats)
    print(json.dumps({"report": str(report)}) if as_json else report)
