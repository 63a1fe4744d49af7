"""How much of a store is done."""

import os

from ridgedist.results.store import NoStoreError, Store

_MOST_MODELS = 20


def status(path: str | os.PathLike[str]) -> str:
    store = Store(path)
    is_running = store.is_running()  # asked first, or a run that ends meanwhile would seem to have been stopped
    try:
        reading = store.read()
    except NoStoreError:
        if is_running:
            return f"{path}: a run has just begun, and has saved nothing yet."
        raise
    results, salvaged = reading.dataset()
    if is_running:
        state = "unfinished, and a run is writing it"
    elif results.attrs["complete"]:
        state = "complete"
    else:
        state = "unfinished, and no run is writing it. The same command resumes it"
    done, asked = results.replications + results.failed, results.requested
    cells = (asked > 0).any("estimator")
    finished = cells & (done >= asked).all("estimator")
    least = done.where(asked > 0).min("estimator").sum()
    lines = [
        f"{path}: {reading.warning(salvaged) or state + '.'}",
        f"Cells:         {int(finished.sum()):,} of {int(cells.sum()):,} done",
        f"Replications:  {int(least):,} of {int(asked.max('estimator').sum()):,} over all cells",
        f"Estimators:    {results.sizes['estimator']:,}",
    ]
    if reading.warning(salvaged):
        lines.insert(1, f"Study:         {state}")
    if results.sizes["model"] > 1:
        for model in results.model.values[:_MOST_MODELS]:
            name = model if model.isprintable() else ascii(str(model))
            lines.append(f"  {name}: {int(finished.loc[model].sum()):,} of {int(cells.loc[model].sum()):,} cells")
    if results.sizes["model"] > _MOST_MODELS:
        lines.append(f"  and {results.sizes['model'] - _MOST_MODELS:,} more")
    if failed := int(results.failed.sum()):
        lines.append(f"Failed:        {failed:,} estimates")
    if unasked := int(((asked == 0) & results.get("applicable", True)).sum()):
        lines.append(f"Not asked for: {unasked:,} entries, which no single run's grid has covered")
    return "\n".join(lines)
