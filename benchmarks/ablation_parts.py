"""The edits that remove each part: a file of tasks/, a text in it, and what replaces that."""

TODAY, RELEASE, WHOLE = "Today", "Release 0.2.0", "nothing"

PARTS = {
    "classifier": {
        TODAY: {
            WHOLE: [],
            "the pool": [("few_labels", "float(self.rarity.sizes.min())", "0")],
            "the regression on the pool": [
                ("few_labels", "(pool_weight + means.T)", "2 * means.T"),
                ("few_labels", "share * pool_bias", "0"),
            ],
            "class means": [("few_labels", "(pool_weight + means.T)", "2 * pool_weight")],
            "the regression on the labels": [
                ("few_labels", "(weight + share", "(share"),
                ("few_labels", "(bias + share", "(share"),
            ],
            "the pool's share": [("few_labels", "1 - len(self.nodes.unique()) / len(spread)", "1")],
            "a prior for rare classes": [
                ("rarity", "torch.where(usual > 0,", "torch.where(usual > 1e9,")
            ],
            "equal weight on each class": [
                ("few_labels", "1 / (targets @ targets.sum(0))", "targets.sum(1)")
            ],
            "damped seeds": [("propagation", " / labels_a_class.clamp(min=1).sqrt()", "")],
            "fewer neighbours in small pools": [("propagation", "[:, :count]", "")],
        },
        RELEASE: {
            WHOLE: [],
            "sharpened class means": [("classifier", "((spread + guessed) ** 2)", "spread")],
            "the linear probe": [("classifier", "PROBE = 10, 25", "PROBE = 10, 1e9")],
            "fading": [("classifier", "unlabelled * min(1.0,", "max(1.0, 0 *")],
            "weights on the edges": [("propagation", "(4 * (self._sim", "(0 * (self._sim")],
        },
    },
    "outliers": {
        TODAY: {
            WHOLE: [],
            "the limits on length": [("outliers", "if len(rows) > 2 else", "if False else")],
            "a class's own limits on length": [
                ("outliers", "(2 * torch.stack", "(0 * torch.stack")
            ],
            "the limit from the labels": [("outliers", "_distance_limit(among, rank)", "2.0")],
            "the limit from the images around": [
                ("outliers", "_distance_limit(around, rank)", "2.0")
            ],
            "an end to the search": [("propagation", "FRONTIER = 0.3", "FRONTIER = 0")],
            "a farther neighbour among many": [("outliers", "_MOST_RANK = 10", "_MOST_RANK = 1")],
            "Tukey's fence for few distances": [
                ("outliers", "if beyond > 2:", "if len(distances) > 2:"),
                ("outliers", "topk(beyond)", "topk(max(beyond, 1))"),
            ],
            "wider fences for few values": [("outliers", " + 8 / len(values)", "")],
        },
        RELEASE: {
            WHOLE: [],
            "the second limit, with 3% for the first": [
                ("familiarity", "= 0.3, 64,", "= 0.3, 1e9,"),
                ("familiarity", "(0.025, 0.01)", "(0.03, 0)"),
            ],
        },
    },
    "copies": {
        TODAY: {
            WHOLE: [],
            "outlines": [("copies", "(UnitRows(outlines), rows)", "(rows,)")],
            "embeddings": [("copies", "(UnitRows(outlines), rows)", "(UnitRows(outlines),)")],
            "refining": [
                ("copies", "alignment.refined(_grey(images), _grey(others), maps)", "maps")
            ],
            "hard negatives": [("copies", "if is_doubtful.any() and", "if False and")],
            "the plain difference": [("copies", "(by_detail, by_plain)", "(by_detail, by_detail)")],
            "the usual distance": [("copies", "SHARES = (0.02,", "SHARES = (0,")],
        },
        RELEASE: {
            WHOLE: [],
            "reverse candidates": [("copies", "[forward, _reversed(graphs[-1])]", "[forward]")],
            "a floor for detail": [("copies", "DETAIL_FACTOR = 0.02,", "DETAIL_FACTOR = 0.0,")],
            "the neighbour's negative, and a cap": [
                (
                    "copies",
                    "torch.minimum(distances[:, -1:], distances[:, -1][places]).clamp(max=usual)",
                    "distances[:, -1:]",
                )
            ],
        },
    },
}
