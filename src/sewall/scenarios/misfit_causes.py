"""The likely cause of a failed posterior predictive check, from the family and the sign of the outlying statistics."""

from sewall.abc import PosteriorPredictiveCheck

_RARE_EXCESS = "too many rare alleles, as from genotyping errors, or growth or immigration that the scenario lacks"
_RARE_DEFICIT = "too few rare alleles, as from filters or low coverage, or a bottleneck that the scenario lacks"
_SHARING_EXCESS = "more alleles shared between samples, as from gene flow, a later split or mislabelled individuals"
_SHARING_DEFICIT = "fewer alleles shared between samples, as from an earlier split, more drift or batch effects"

# The causes of an excess and of a deficit, by family.
_CAUSES = (
    dict.fromkeys(("SNG", "LOW"), (_RARE_EXCESS, _RARE_DEFICIT))
    | {
        "MID": (
            "too many common alleles, as from merged paralogues, filters or a bottleneck that the scenario lacks",
            _RARE_EXCESS,
        )
    }
    | dict.fromkeys(("SHA", "EXC", "OVL"), (_SHARING_EXCESS, _SHARING_DEFICIT))
    | dict.fromkeys(("PRA", "FIX"), (_SHARING_DEFICIT, _SHARING_EXCESS))
)


def describe_likely_cause(check: PosteriorPredictiveCheck) -> str:
    """Return a sentence on the cause that the most significant outlier suggests, or nothing if none suggests one.

    Singletons take precedence, since their excess or deficit shifts every other mean over loci.
    """
    outliers = check.statistics.filter("outlying")["statistic", "observed", "mean"].rows()
    for name, observed, mean in sorted(outliers, key=lambda row: not row[0].startswith("SNG")):
        if causes := _CAUSES.get(name.split("_")[0]):
            return f"The data have {causes[observed < mean]}."
    return ""
