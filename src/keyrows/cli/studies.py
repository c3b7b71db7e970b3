"""compare, simulate and reproduce."""

import json
from typing import Annotated, Any

from typer import Argument, Option

import keyrows as kr
from keyrows.cli import options as o
from keyrows.cli.data_flags import with_data_flags
from keyrows.cli.output import draw, say, show
from keyrows.cli.own_methods import methods_named
from keyrows.cli.simulation_flags import files_in, simulation_of, with_simulation_flags
from keyrows.errors import OptionError

_ERRORS = ("family", "noise", "error_distribution", "heteroscedasticity", "outliers")


@with_data_flags()
@with_simulation_flags
def compare(
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA...", help="Files, folders or patterns. Or simulate: -n and -p."),
    ] = None,
    formula: Annotated[
        str | None, Option("-f", "--formula", help='Such as "y ~ .". A simulation needs none.')
    ] = None,
    k: Annotated[
        list[int] | None, Option("-k", help="Rows to fit on. Repeatable.  [default: 1000]")
    ] = None,
    family: o.Family = "gaussian",
    quantile: o.Quantile = None,
    method: Annotated[
        list[str] | None,
        Option(help=f"{o.METHOD_HELP} Repeatable.  [default: all that suit the model]"),
    ] = None,
    repeats: Annotated[int, Option(help="Runs of each method at each k.")] = 10,
    seed: o.Seed = 0,
    precision: Annotated[
        float, Option(help="Estimate the k at which the excess error falls this low. 0.01 is 1%.")
    ] = 0.01,
    as_json: o.Json = False,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write the table of results, with all its columns.",
        ),
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw each method's excess error.")
    ] = None,
    plot_time: Annotated[
        bool, Option("--plot-time", help="Add a panel of error against time to the plot.")
    ] = False,
    overwrite: o.Overwrite = False,
    efficiency: Annotated[
        bool,
        Option(
            help="Also measure D-efficiency: how much the chosen rows say, where 1 is the most."
        ),
    ] = True,
    n: Annotated[int | None, Option("-n", help="Simulate tables of this many rows.")] = None,
    p: Annotated[
        int | None, Option("-p", help="Simulate tables with this many predictors.")
    ] = None,
    main_effects: o.MainEffects = False,
    cov_type: Annotated[
        str | None, Option(help="The standard errors of every fit, as for fit.  [default: robust]")
    ] = None,
    *,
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
    source = _source(data, n, p, described, family)
    o.check_destinations(data or files_in(described), overwrite, table=output, plot=plot)
    result = kr.compare(
        source,
        formula,
        k or 1000,
        family=family,
        quantile=quantile,
        methods=methods_named(method),
        repeats=repeats,
        seed=seed,
        precision=precision,
        efficiency=efficiency,
        main_effects=main_effects,
        cov_type=cov_type,
        **options,
    )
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


@with_simulation_flags
def simulate(
    n: Annotated[int, Option("-n", help="How many rows.")],
    p: Annotated[int, Option("-p", help="How many predictors. They are called x0, x1 and so on.")],
    output: Annotated[
        str, Option("-o", "--output", help="A .parquet, .csv, .tsv, .arrow or .xlsx file.")
    ],
    family: Annotated[
        str, Option(help="The response: gaussian, binomial, poisson or gamma.")
    ] = "gaussian",
    seed: o.Seed = 0,
    as_json: Annotated[bool, Option("--json", help="Print the true model as JSON.")] = False,
    overwrite: o.Overwrite = False,
    *,
    described: dict[str, Any],
) -> None:
    """Write a table of any size, drawn from a known model."""
    o.check_destinations(files_in(described), overwrite, table=output)
    simulation = simulation_of(n, p, described, family=family, seed=seed)
    simulation.write(output, overwrite=overwrite)
    if as_json:
        truth = {"formula": simulation.formula, "coefficients": simulation.true_coefficients}
        errors = {name: getattr(simulation, name) for name in _ERRORS}
        print(json.dumps({"path": output, "rows": n, **errors, **truth}, indent=2))
    else:
        say(f"Wrote {n:,} rows of {p:,} predictors and y to {output}.")


def reproduce(
    study: Annotated[
        str, Argument(metavar="STUDY", help="thesis (Zheng 2017) or slides (Liu 2020).")
    ],
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="Made if need be.")],
    full: Annotated[
        bool, Option("--full", help="Use the published table sizes and 100 repeats. Takes hours.")
    ] = False,
    repeats: Annotated[
        int | None, Option(help="How many tables to draw for each point of a figure.")
    ] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,  # it reads no data, so its files may always be replaced
) -> None:
    """Rerun a published study: figures, CSV files and an HTML report.

    After an interruption, the same command goes on from where it stopped.
    """
    from keyrows.studies.published import reproduction

    report = reproduction.reproduce(study, output, full, seed, repeats)
    print(json.dumps({"report": str(report)}) if as_json else report)
