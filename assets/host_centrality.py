from curation_platform.assets.host_graph import host_graph
from curation_platform.assets.raw_documents import raw_documents
from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.stages import host_centrality as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store
from curation_platform.store.tables import CENTRALITY_STABILITY

_LEAST_COVERAGE = 0.5
_LEAST_STABILITY = 0.8


def graph_covers_the_documents(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """At least half of the documents that have a host are on a host that has a link in the graph."""
    if not manifest.facts.get("documents_with_a_host"):
        return True, "no document has a host to look up"
    coverage, isolated = manifest.facts["coverage"], manifest.facts["isolated"]
    seen = f"the graph knows the hosts of {coverage:.0%} of the documents in {manifest.snapshot}"
    if isolated >= 0.005:
        seen += f", and {isolated:.0%} of those have no link in it"
    passed = coverage * (1 - isolated) >= _LEAST_COVERAGE
    remedy = "a rank file, or graph.cut=false," if isolated > 0.25 else "a graph or rank file of the same crawl"
    return passed, seen + f"; {remedy} would rank more" * (not passed)


def ranking_is_stable(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Two halves of the sampled sources rank the hosts alike, at a Spearman correlation of 0.8 or more."""
    if manifest.facts.get("measure") != "betweenness" or manifest.facts["sources"] == manifest.facts["nodes"]:
        return True, "nothing was sampled"
    stability = manifest.facts["stability"] or 0
    seen = (
        f"betweenness in {manifest.snapshot} has stability {stability:.2f} from {manifest.facts['sources']:,} sources"
    )
    return stability >= _LEAST_STABILITY, seen + "; raise graph.sources" * (stability < _LEAST_STABILITY)


host_centrality = stage_asset(
    stage.host_centrality,
    "score",
    {"igraph"},
    needs=[raw_documents, host_graph],
    checks=[Check(graph_covers_the_documents), Check(ranking_is_stable)],
    histograms=["degree"],
    previews=[stage.CENTRAL_HOSTS.name, CENTRALITY_STABILITY.name],
    heavy=True,
)
