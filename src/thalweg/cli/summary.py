"""What a fit chose, in words."""

from collections import Counter
from pathlib import Path
from typing import Any

_CUT_SHORT = {"interrupted": " (interrupted)", "max_seconds": " (the time ran out)", "diverged": " (diverged)"}


def _about_networks(report: dict[str, Any]) -> list[str]:
    networks = report["networks"]
    if report.get("family") == "orderless":
        lines = [f"Trained {len(networks)} network(s) of {networks[0]['hidden']} units."]
        if not any(round(network["passes"]) for network in networks):
            lines.append("They found no relation between the columns that held for other rows.")
        return lines
    kinds = Counter((network["hidden"], network["order"]) for network in networks)
    listed = ", ".join(f"{count} of {hidden} units in {order} order" for (hidden, order), count in kinds.most_common())
    main = max(networks, key=lambda network: network["share"])
    lines = [
        f"Kept {len(networks)} of {report['runs']} networks trained by {report['method']}: {listed}.",
        f"Main network: l1 {main['l1']:.2g}, direct l1 {main['direct_l1']:.2g}, {main['passes']:.0f} passes.",
    ]
    if any(network.get("memorises") for network in networks):
        lines.append("New rows often repeat old ones, so one network has learned rows by heart; samples copy some.")
    return lines


def summarise(report: dict[str, Any], output: Path) -> str:
    lines = _about_networks(report) if report.get("networks") else []
    if rules := report.get("rules"):
        lines += ["The rows obey these rules, and so will samples and imputations:", *(f"  {rule}" for rule in rules)]
    if "message" in report:
        lines.append(f"Trained by {report['method']}. {report['message']}")
    if "components" in report:
        lines.append(f"Chose {report['components']} components and a prior of {report['prior']:g} rows.")
    if "validation_log_prob" in report:
        then = ", before they were trained on too" if report.get("trained_on_validation_rows") else ""
        lines.append(f"Mean log-probability of the validation rows: {report['validation_log_prob']:.4f}{then}.")
    if report.get("scores_are_lower_bounds"):
        lines.append("Scores are estimates of a lower bound.")
    if "log_partition_error" in report:
        lines.append(
            f"The partition function is an estimate; all scores share its error of {report['log_partition_error']:.2g}."
        )
    return "\n".join([*lines, f"Saved {output}{_CUT_SHORT.get(report['status'], '')}."])
