"""Set the studies' results beside the published ones, as the tables and plots of the docs."""

import argparse
from ast import literal_eval
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

PUBLISHED = Path(__file__).parent / "published"
DESIGN = {"n_levels": "Levels", "n_subjects": "Subjects", "n_waves": "Waves"}
SKEWS = {"bell": "Bell", "some": "Some skew", "high": "High skew"}
MODELS = {"linear": "Linear", "stereotype": "Stereotype", "odds": "Prop. odds"}
COUNTS = ["replicates", "raised", "not_converged"]
TITLES = {
    4: ("Case 1, scenario 1: false interactions", "β1, β2"),
    5: ("Case 1, scenario 2: false interactions", "β1, β2"),
    6: ("Case 1: false interactions, averaged over β", "Scenario: n"),
    7: ("Case 1, unbalanced levels: false interactions", "Scenario: β1, β2"),
    8: ("Case 2: size and power for main effects", "Scenario"),
    9: ("Case 3: AIC prefers stereotype to proportional odds", "Scenario"),
    10: ("Case 4: false interactions when the linear model is true", "β1, β2"),
}


def markdown(title, table):
    rows = [table.columns, ["---"] * table.shape[1], *table.fillna("").to_numpy()]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def widen(cells, index, columns):
    """Pivot the ``text`` column, keeping rows and columns in order of appearance."""
    table = cells.pivot_table("text", index, columns, aggfunc="first", sort=False)
    return table.reset_index()


def agreement(axes, cells, paper, ours, by, names, title):
    for (key, name), marker in zip(names.items(), "os^", strict=False):
        group = cells[cells[by] == key]
        if len(group):
            axes.scatter(group[paper], group[ours], s=16, alpha=0.7, marker=marker, label=name)
    corner = cells[ours].min()
    axes.axline((corner, corner), slope=1, color="grey", linewidth=0.8, zorder=0)
    axes.set(title=title, xlabel="Published", ylabel="skordinal")


def tvem_report(results):
    cells = pd.read_csv(results / "tvem_main.csv").merge(
        pd.read_csv(PUBLISHED / "tvem.csv"), on=[*DESIGN, "skew"], suffixes=("", "_paper")
    )
    page = [
        "# Time-varying effects study: all conditions\n\n"
        "[Validation](validation.md) has the design and the findings. "
        "Figures in brackets are those of Dziak, Li, Zimmerman and Buu (2014).\n"
    ]
    for title, template in {
        "Relative efficiency (Table 1)": "{efficiency:.3f} ({efficiency_paper:.3f})",
        "MSE of β1(t) (Table 2)": "{mse:.4f} ({mse_paper:.4f})",
        "Coverage and bias of β1(t)": "{coverage:.1%}, {effect_bias:+.4f}",
        "Prediction bias: ordinal, linear": "{ordinal_bias:+.4f}, {linear_bias:+.4f}",
    }.items():
        text = [template.format(**cell) for cell in cells.to_dict("records")]
        table = widen(cells.assign(text=text), list(DESIGN), "skew")
        page.append(markdown(title, table.rename(columns=DESIGN | SKEWS)))

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    agreement(left, cells, "efficiency_paper", "efficiency", "skew", SKEWS, "Relative efficiency")
    agreement(middle, cells, "mse_paper", "mse", "skew", SKEWS, "MSE of β1(t)")
    left.legend()
    right.axhspan(94.4, 95.7, color="0.9", label="Published range")
    for skew, marker in zip(SKEWS, "os^", strict=True):
        group = cells[cells["skew"] == skew]
        rows = group["n_subjects"] * group["n_waves"]
        right.scatter(rows, 100 * group["coverage"], s=16, alpha=0.7, marker=marker)
    right.set(title="Coverage of 95% intervals", xlabel="Rows", ylabel="%", ylim=(93, 97))
    right.legend()
    return page, figure


def stereotype_cells(table, study):
    """Label each rate with its row and column in the published table."""
    for cell in study.to_dict("records"):
        if table == 8:
            # x2 has no effect, and nor has x1 in the scenarios ending in 1111.
            roles = {1: "size" if cell["scenario"][1:] == "1111" else "power", 2: "size"}
            for model in MODELS:
                for j, role in roles.items():
                    yield cell["scenario"], role, model, cell.get(f"{model}_x{j}")
            continue
        if table == 9:
            yield str(cell["scenario"]), f"n={cell['n']}", "stereotype", cell["stereotype"]
            continue
        row = "{:g}, {:g}".format(*literal_eval(cell["beta"]))
        intercepts = literal_eval(cell.get("intercepts", "()"))
        column = f"q={cell.get('n_levels', len(intercepts))}"
        if table == 6:
            row = f"{cell['scenario']}: {cell['n']}"
        if table == 7:
            row = f"{cell['scenario']}: {row}"
            column = {-1: "low", 1: "mid", -2.5: "high"}[intercepts[2]]
        for model in ["linear", "stereotype"]:
            yield row, column, model, cell[model]


def stereotype_report(results):
    studies = {table: pd.read_csv(results / f"stereotype_{table}.csv") for table in TITLES}
    counts = {table: study[COUNTS].sum() for table, study in studies.items()}
    studies[6] = pd.concat([studies[4], studies[5], studies[6]])
    keys = ["table", "row", "column", "model"]
    rates = [
        (table, *cell) for table in studies for cell in stereotype_cells(table, studies[table])
    ]
    ours = pd.DataFrame(rates, columns=[*keys, "ours"]).dropna().groupby(keys)["ours"].mean()
    published = pd.read_csv(PUBLISHED / "stereotype.csv")
    cells = published.join(100 * ours, on=keys, how="inner")
    cells["text"] = cells["ours"].map("{:.1f}".format) + cells["percent"].map(" ({:.1f})".format)
    cells["heading"] = cells["model"].map(MODELS) + ", " + cells["column"]
    page = [
        "# Stereotype study: all conditions\n\n"
        "[Validation](validation.md) has the design and the findings. Figures are percentages; "
        "those in brackets are from Fernández, Liu and Costilla (2019).\n"
    ]
    for table, group in cells.groupby("table"):
        title, label = TITLES[table]
        wide = widen(group, "row", "heading").rename(columns={"row": label})
        note = (
            "\n{each:,} replicates in each condition. Of all {replicates:,}, {raised:,} raised an "
            "error and {not_converged:,} held a fit that did not converge."
        ).format(each=studies[table]["replicates"].min(), **counts[table])
        extra = " The rows at n = 500 come from Tables 4 and 5 instead." if table == 6 else ""
        page.append(markdown(f"{title} (Table {table})", wide) + note + extra + "\n")

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = {
        "False interactions, % (Case 1)": cells["table"].isin([4, 5, 7]),
        "Size, % (Case 2)": cells["column"] == "size",
        "Power, % (Case 2)": cells["column"] == "power",
    }
    for axes, (title, chosen) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        agreement(axes, cells[chosen], "percent", "ours", "model", MODELS, title)
    figure.axes[2].legend()
    return page, figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("study-results"))
    parser.add_argument("--docs", type=Path, default=Path("docs"))
    options = parser.parse_args(arguments)
    (options.docs / "images").mkdir(parents=True, exist_ok=True)
    for name, report in [("tvem", tvem_report), ("stereotype", stereotype_report)]:
        page, figure = report(options.results)
        (options.docs / f"validation-{name}.md").write_text("\n".join(page), encoding="utf-8")
        figure.savefig(options.docs / "images" / f"validation-{name}.png", dpi=110)


if __name__ == "__main__":
    main()
