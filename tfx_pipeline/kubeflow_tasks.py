"""What Kubeflow's tasks execute.

KFP copies each function's source into the pipeline, so each must stand alone. Argo and Kubernetes
rewrite doubled braces and dollar signs there, so it must have none.
"""

from typing import List  # noqa: UP035 - KFP takes list[str] for an artifact.


def run_component(
    component: str,
    flags: List[str],  # noqa: UP006
    logs: List[str],  # noqa: UP006
    run_id: str,
    day: str,
    outcome: str,
) -> str:
    """Starts one component, and returns "ok", or why the run goes no further."""
    import json
    import subprocess
    import sys
    from datetime import date, datetime, timedelta, timezone
    from urllib.parse import unquote

    not_published, nothing_new = 3, 4
    if outcome != "ok":
        return outcome
    yesterday = datetime.now(timezone.utc).date() - timedelta(days=1)
    chosen = yesterday if day == "yesterday" else date.fromisoformat(day)
    dates = {"ds": f"{chosen:%Y-%m-%d}", "ds_nodash": f"{chosen:%Y%m%d}"}
    line = [sys.executable, "-m", "a2dcdr", "run", *map(unquote, flags)]
    line += [f"--component={component}", f"--run-id={run_id}", "--"]
    line += [unquote(log).format(**dates) for log in logs]
    done = subprocess.run(line, stdout=subprocess.PIPE)
    if done.returncode == nothing_new:
        return "nothing_new"
    if done.returncode == not_published:
        return "Not published ({outcome}): {reason}.".format(**json.loads(done.stdout)["gate"])
    if done.returncode:
        sys.exit(f"{component} exited with {done.returncode}. Its messages are above.")
    return "ok"


def verdict(outcome: str) -> None:
    """Fails the run for a refusal. KFP would retry the task that found it, whatever its status."""
    if outcome not in ("ok", "nothing_new"):
        raise SystemExit(outcome)
