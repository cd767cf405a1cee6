"""AUC on KuaiRand's last day: ours beside LightGBM, DeepCTR's BST and our own-domain BST."""

import numpy as np
import pyarrow as pa

from a2dcdr.cli.output import print_table
from benchmarks import impressions
from benchmarks.impressions import difference, mean_auc, our_scores
from benchmarks.runs import arguments, peer


def main() -> None:
    options = arguments(__doc__, peers=True)
    log, work = options.data / impressions.LOG, options.work
    events = impressions.read_log(log)
    test = impressions.held_out(events)

    scores = {
        name: [
            our_scores(log, work / f"{name}-{seed}", flags | {"seed": seed})
            for seed in options.seeds
        ]
        for name, flags in [("full", {}), ("own_domain_bst", impressions.OWN_DOMAIN_BST)]
    }
    for name in ("lightgbm_counts", "deepctr_bst"):
        scores[name] = []
        for seed in options.seeds:
            protocol = [log, "--eval-since", impressions.TEST_DAY, "--seed", seed]
            result = peer(options.peers, name, work / f"{name}-{seed}.npz", *protocol)
            scored = events.take(result["row"]).append_column("ctr", pa.array(result["ctr"]))
            scores[name].append(impressions.in_common_order(scored)["ctr"].to_numpy())

    domain = test["domain"].to_numpy()
    print_table(
        [
            {
                "model": name,
                "auc": mean_auc(test, runs)[0],
                "by seed": " ".join(f"{mean_auc(test, [ctr])[0]:.4f}" for ctr in runs),
                **{part: mean_auc(test, runs, domain == part)[0] for part in ("short", "long")},
                "predicted/observed": float(np.mean(runs) / np.mean(test["label"].to_numpy())),
                "full minus this": difference(test, scores["full"], runs),
            }
            for name, runs in scores.items()
        ]
    )


if __name__ == "__main__":
    main()
