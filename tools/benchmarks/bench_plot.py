# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""bench_plot.py FILE '{"LINK": {"WORK": [STOCK, OURS, TCP], ...}, ...}': draw the manual's plot."""

import json
import sys

SERIES = {"stock rxe": "#999999", "rxe-flush": "#0072b2", "kernel TCP": "#e69f00"}


def main(path: str, links: dict[str, dict[str, list[float]]]) -> None:
    # Only the Debian root has it, and pytest imports this file on the host.
    import matplotlib.figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rxe-flush"})
    figure = matplotlib.figure.Figure(figsize=(11, 5), layout="constrained")
    panels = figure.subplots(ncols=len(links), sharex=True, sharey=True)
    for axes, (link, bars) in zip(panels, links.items()):
        for index, (name, colour) in enumerate(SERIES.items()):
            drawn = axes.barh([place + 0.27 * (index - 1) for place in range(len(bars))],
                              [costs[index] / costs[0] for costs in bars.values()],
                              height=0.27, color=colour, label=name)
            axes.bar_label(drawn, [f"{costs[index]:,.0f}" for costs in bars.values()],
                           padding=3, fontsize=8)
        axes.set_title(link)
        axes.set_yticks(range(len(bars)), list(bars))
        axes.margins(x=0.3, y=0.02)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Instructions per operation, relative to stock (kernel 6.12)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center",
                  ncols=len(SERIES), frameon=False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
