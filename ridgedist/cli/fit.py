"""`ridgedist fit`."""

import shlex
from pathlib import Path
from typing import Any

import click

_FILE: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}


@click.command("fit")
@click.argument("file", **_FILE)
@click.option("--response", required=True, metavar="COLUMN", help="The column to explain.")
@click.option("--predictors", multiple=True, metavar="A,B", help="Columns.  [default: all the others]")
@click.option("--exclude", multiple=True, metavar="A,B", help="Columns to leave out, such as an ID.")
@click.option("--factors", multiple=True, metavar="A,B", help="Columns to code as dummies.")
@click.option("--weights", metavar="COLUMN", help="Case weights, as in weighted least squares.")
@click.option(
    "--family",
    default="normal",
    show_default=True,
    metavar="NAME",
    help="Or logistic, poisson, negative-binomial, gamma, inverse-gaussian, beta, or a TOML file with your own.",
)
@click.option("--link", metavar="NAME", help="Such as probit or inverse.  [default: the family's]")
@click.option(
    "--estimators",
    multiple=True,
    metavar="A,B",
    help="Names, or all. RULE@FIT, as in HKB@huber, shrinks another base fit.  [default: OLS,HKB,LW,GCV]",
)
@click.option(
    "--define",
    multiple=True,
    metavar="NAME=K",
    help="Your own rule: a number, a [list] or a formula. NAME.KEY=VALUE sets another key, such as shrink. "
    "STUDY.toml takes that file's rules and base fits.",
)
@click.option(
    "--scale",
    type=click.Choice(["unit-length", "unit-sd", "unit-sd-n", "none"]),
    default="unit-length",
    show_default=True,
    help="Of the columns that k refers to.",
)
@click.option("--intercept/--no-intercept", default=True, help="Centre, and fit an unpenalised intercept.")
@click.option("--df", metavar="FORMULA", help="The divisor of s2, such as 'n - p'.  [default: unbiased]")
@click.option("--u", "--smooth", metavar="COLUMN", help="Fit y = X beta + f(u) + e. Needs --difference.")
@click.option("--difference", metavar="M", help="The order of differencing, or its weights: .7071,-.7071")
@click.option("--restrict", multiple=True, metavar="ROW=VALUE", help="A row of R beta = r: 1,-1,0,0=0")
@click.option(
    "--folds",
    metavar="N",
    help="Of the cross-validation: a number, loo, or 0 for none.  [default: loo if that is quick, else 10]",
)
@click.option(
    "--test",
    type=click.Choice(["sandwich", "halawa", "cule"]),
    default="sandwich",
    show_default=True,
    help="Where standard errors and p values take the error variance from.",
)
@click.option("--drop-missing", is_flag=True, help="Leave out rows with a missing value, and count them.")
@click.option("--sheet", metavar="NAME", help="Of a workbook.  [default: the first with numbers]")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where a file leaves doubt.")
@click.option("--header", type=click.IntRange(0), metavar="ROW", help="The row of names, or 0 if there is none.")
@click.option("--rows", multiple=True, metavar="2-30,35", help="The file's rows that are data.")
@click.option(
    "-f",
    "--format",
    type=click.Choice(["text", "markdown", "latex", "csv"]),
    help="[default: by the ending of --out, else text]",
)
@click.option("--all-terms", is_flag=True, help="Print every predictor's row.  [default: the largest 20 of over 50]")
@click.option("-o", "--out", **_FILE, help="Write the tables to this file.")
@click.option("--trace", **_FILE, help="Draw the ridge trace, to .pdf, .svg or .png.")
@click.option("--smooth-plot", **_FILE, help="Draw the estimate of f(u).")
@click.option("--predict", **_FILE, help="Print predictions for this file's rows, in place of the fit.")
@click.option("--experiment", **_FILE, help="Write a study that compares the rules on this X, to .toml.")
@click.option("--truth", default="OLS", show_default=True, metavar="NAME", help="Gives that study its beta.")
def command(file: Path, response: str, format: str | None, out: Path | None, **given: Any) -> None:
    """Fit a CSV, TSV, Excel or Stata file with ridge estimators.

    \b
      ridgedist init hald.csv
      ridgedist fit hald.csv --response y --estimators OLS,HKB --trace trace.pdf
      ridgedist fit hald.csv --response y --define 'mine=2*HKB' --define ridge=0.01
      ridgedist fit hald.csv --response y --experiment mine.toml
      ridgedist fit mine.csv --response y --family poisson

    --define and --restrict may be repeated. `ridgedist estimators` lists the catalogue.
    """
    from ridgedist.errors import InputError, at, some
    from ridgedist.fitting import options
    from ridgedist.fitting.choices import choose_family, is_binary
    from ridgedist.fitting.data import from_table, likely_ids, make_data
    from ridgedist.fitting.fit import fit_data
    from ridgedist.fitting.prediction import predict_table
    from ridgedist.fitting.regression import Convention
    from ridgedist.fitting.study import Written, write_experiment
    from ridgedist.report.files import write
    from ridgedist.report.fits import causes, fit_table, prediction_table
    from ridgedist.report.tables.table import FORMAT_OF_ENDING
    from ridgedist.tabular import read_table

    if not (format := format or FORMAT_OF_ENDING.get(Path(out or "").suffix.lower())):
        raise InputError(f"{out}: its ending names no format. Use .txt, .md, .tex or .csv, or give --format")
    for source in (file, given["predict"]):
        if out and source and out.expanduser().exists() and source.exists() and out.expanduser().samefile(source):
            raise InputError(f"--out would overwrite the data in {source}. Give another file")
    estimators = options.names(given["estimators"]) or None
    define, fits = options.definitions(given["define"]), options.base_fits(given["define"])
    written_family, own_link = options.family(given["family"])
    family = choose_family(written_family, given["link"] or own_link)
    difference, restriction = options.value(given["difference"]), options.restriction(given["restrict"])
    convention = Convention(given["scale"], given["intercept"], given["df"], difference, restriction, family)
    rows = options.row_numbers(given["rows"])
    table = read_table(file, given["sheet"], given["decimal"], header=given["header"], rows=rows, expected=[response])
    roles = {"y": response} | {role: given[role] for role in ("u", "weights") if given[role]}
    predictors, excluded, factors = (options.names(given[key], table) for key in ("predictors", "exclude", "factors"))
    columns = from_table(table, roles, predictors, excluded, factors, given["drop_missing"], is_binary(family))
    folds = 0 if given["predict"] else options.value(given["folds"])
    with at(file):
        data = make_data(columns, given["drop_missing"], convention.has_level)
        fit = fit_data(data, convention, estimators, define, fits, folds, given["test"])
    if given["predict"]:
        new = read_table(given["predict"], decimal=given["decimal"], expected=columns.predictors[:100])
        output = prediction_table(fit, predict_table(fit, new), format)
    else:
        output = fit_table(fit, format, all_terms=given["all_terms"] or out is not None)

    notes = options.convention_notes(given["define"], convention)
    if given["drop_missing"]:
        notes.append(f"Rows dropped for missing values: {data.dropped}")
    if not predictors and (ids := likely_ids(data)):
        notes.append(
            f"Fitted as a predictor, though it seems only to number the rows: {some(ids)}. "
            f"To leave that out, add --exclude {shlex.quote(','.join(ids))}"
        )
    if out or format == "csv":  # otherwise the notes under the table are in sight
        notes += causes(fit)
    if given["trace"] or given["smooth_plot"]:
        from ridgedist.report import fit_plots
        from ridgedist.report.plots import figures

        for key, plot in (("smooth_plot", fit_plots.smooth_plot), ("trace", fit_plots.trace_plot)):
            if given[key]:
                figures.save(plot(fit), given[key])
                notes.append(f"Wrote {given[key]}")
    if path := given["experiment"]:
        written = Written(estimators, define, fits, written_family)
        design = write_experiment(path, data, convention, written, given["truth"])
        notes.append(f"Wrote {path} and {design}. Compare the rules with: ridgedist run {path}")
    if out:
        write(out, output + "\n")
        notes.append(f"Wrote {out}")
    else:
        click.echo(output)
    for note in notes:
        click.echo(note, err=True)
