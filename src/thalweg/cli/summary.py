"""What a fit chose, in words."""

from collections import Counter
from pathlib import Path
from typing import Any


def summarise(report: dict[str, Any], output: Path) -> str:
    lines = []
    networks = report.get("networks")
    if networks and report.get("family") == "orderless":
        passes = ", ".join(f"{network['passes']:.0f}" for network in networks)
        lines.append(
            f"Trained {len(networks)} orderless network(s) of {networks[0]['hidden']} units, for {passes} passes."
        )
    elif networks:
        kinds = Counter((network["hidden"], network["order"]) for network in networks)
        listed = ", ".join(
            f"{count} of {hidden} units in {order} order" for (hidden, order), count in kinds.most_common()
        )
        main = max(networks, key=lambda network: network["share"])
        lines.append(f"Kept {len(networks)} of {report['runs']} networks trained by {report['method']}: {listed}.")
        lines.append(
            f"Main network: l1 {main['l1']:.2g}, direct l1 {main['direct_l1']:.2g}, {main['passes']:.0f} passes."
        )
        if any(network.get("memorises") for network in networks):
            lines.append("New rows often repeat old ones, so one network has learned rows by heart; samples copy some.")
    if rules := report.get("rules"):
        lines += ["Every row obeys these rules, and so will samples and imputations:", *(f"  {rule}" for rule in rules)]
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
    why = "" if report["status"] in ("early_stopped", "converged") else f" ({report['status'].replace('_', ' ')})"
    return "\n".join([*lines, f"Saved {output}{why}."])
