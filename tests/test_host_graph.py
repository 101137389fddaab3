import gzip

import igraph
import numpy as np
import polars as pl
import pytest
from corpus import article, html_page, warc_record, write_graph, write_lines
from test_graph import oracle_betweenness

from curation_platform.errors import CurationError
from curation_platform.graph.centrality import Kernels
from curation_platform.ingest import graph_tables
from curation_platform.ingest.host_graph import list_graph_files, read_graph_file

PATH = [("a.example", "b.example"), ("b.example", "c.example"), ("c.example", "d.example")]


def crawl(folder, *snapshots):
    for at, hosts in enumerate(snapshots):
        write_lines(folder / f"crawl/s{at}/a.jsonl", [{"url": f"https://{host}/", "text": "Text."} for host in hosts])
    return folder / "crawl"


def measure(curate, *arguments, **settings):
    options = [part for name, value in settings.items() for part in ("--set", f"graph.{name}={value}")]
    return curate("run", *arguments, "--until", "host_centrality", *options)


def links_in(path):
    return [edge for rows in read_graph_file(path, "links") for edge in rows.select("tail", "head").rows()]


@pytest.mark.parametrize(
    "data",
    [
        b"a.example\tb.example\nb.example\tc.example\nc.example\td.example",
        b"# from to\n\na.example   b.example\n  b.example c.example 7\n% a.example z.example\nc.example d.example\n\n",
        b'\xef\xbb\xbf"source","target"\r\n"a.example","b.example"\r\nb.example, c.example\r\n'
        b",\r\nc.example,d.example\r\n",
        b"Links, v1.2\n;from;to;weight\n0;a.example;b.example;0.5\n1;b.example;c.example;1\n2;c.example;d.example;2\n",
        b"WWW.A.example:8080 b.example.\nhttps://b.example/x?y#z http://www.c.example\nc.example D.EXAMPLE\n",
        b'title,from,to\n"Hi, x.example",a.example,b.example\n5" disk,b.example,"http://c.example/a,b"\ntitle,from,to\n'
        b"x,c.example,NA\nx,c.example,/about\nx,c.example,mailto:me@z.example\nx,c.example,d.example\n",
        b"to,from\nb.example,a.example\nc.example,b.example\nd.example,c.example\n",
        b"# note\n" * 200 + b"a.example b.example\nb.example c.example\nc.example d.example\n",
        "a.example\tb.example\rb.example\tc.example\rc.example\td.example\r".encode("utf-16"),
    ],
)
def test_an_edge_list_as_people_save_it(tmp_path, data, monkeypatch):
    monkeypatch.setattr(graph_tables, "_BLOCK_CHARACTERS", 50)
    (tmp_path / "links.txt.gz").write_bytes(gzip.compress(data))
    assert links_in(tmp_path / "links.txt.gz") == PATH


@pytest.mark.parametrize(
    "text", ['"from","to"\n"7","8"\n', ",0,1\n0,7,8\n", "idx,from,to\n0,7,8\n", "from to weight\n7 8 2\n", "7;8"]
)
def test_numbered_edges_as_people_save_them(tmp_path, text):
    (tmp_path / "edges.csv").write_text(text)
    assert pl.concat(read_graph_file(tmp_path / "edges.csv", "edges")).select("tail", "head").rows() == [(7, 8)]


def test_ranks_of_hosts_are_told_from_those_of_domains(tmp_path):
    header = "#harmonicc_pos,#harmonicc_val,#pr_pos,#pr_val,#host_rev"
    write_lines(tmp_path / "r/domain-ranks.csv", [f"{header},#n_hosts", "1,9,1,0.5,example.a,3"])
    with pytest.raises(CurationError, match="ranks of domains"):
        list_graph_files(str(tmp_path / "r"))
    hosts = write_lines(tmp_path / "r/host-ranks.csv", [header, "1,9,1,0.5,example.a", "2,NaN,2,0.5,example.b"])
    assert list_graph_files(str(tmp_path / "r")) == {"ranks": [hosts]}
    with pytest.raises(CurationError, match="line 3: not a host's ranks"):
        list(read_graph_file(hosts, "ranks"))
    write_lines(tmp_path / "r/links.txt", ["a.example b.example"])
    with pytest.raises(CurationError, match="name the one"):
        list_graph_files(str(tmp_path / "r"))


def test_a_policy_by_centrality_with_no_graph_is_refused_at_once(curate, tmp_path):
    assert "needs --graph" in curate.attempt("run", crawl(tmp_path, ["a.example"]), "--preset", "webgraphmix").err
    assert not (curate.home / "store/heads").exists()


def test_an_edge_list_in_parquet(tmp_path):
    pl.DataFrame([*PATH, ("a.example", "")], ["x", "y"], orient="row").with_row_index().write_parquet(
        tmp_path / "a.parquet"
    )
    assert links_in(tmp_path / "a.parquet") == PATH


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("edges", "# ids\n0\t1\n\n1\t2\n2\tx\n", "line 5: not two ids"),
        ("edges", "0\t1\n1\t2\n3\n", "line 3: not two ids"),
        ("edges", "0\t1\n-1\t2\n", "line 2: not two ids"),
        ("edges", "0\t1\n1\t4294967296\n", "line 2: not two ids"),
        ("edges", "a.example\tb.example\n", "line 1: not two ids"),
        ("vertices", "0\texample.a\n1\n", "line 2: not an id and a reversed host"),
        ("links", "a.example b.example\nc.example\n", "line 2: not two hosts"),
        ("links", "c.example\na.example b.example\n", "line 1: not two hosts"),
        ("links", "a.example b.example\nc.example oops\n", "line 2: not two hosts"),
        ("edges", "x\t1\n1\t2\n", "line 1: not two ids"),
        ("links", "0 1\n1 2\n", "not a host graph"),
    ],
)
def test_a_broken_line_is_named(tmp_path, kind, text, message, monkeypatch):
    monkeypatch.setattr(graph_tables, "_BLOCK_CHARACTERS", 22)
    (tmp_path / "part.txt").write_text(text)
    with pytest.raises(CurationError, match=f"part.txt.*{message}"):
        list(read_graph_file(tmp_path / "part.txt", kind))


def test_an_unknown_id_names_its_file_and_line_and_a_repeated_id_is_refused(curate, tmp_path):
    write_lines(tmp_path / "g/vertices/0.txt", ["0\texample.a", "1\texample.b", "5\texample.c"])
    write_lines(tmp_path / "g/edges/0.txt", ["0\t5"])
    write_lines(tmp_path / "g/edges/1.txt", ["0\t1", "", "5\t3"])
    arguments = crawl(tmp_path, ["a.example"]), "--graph", tmp_path / "g", "--until", "host_graph"
    assert "edges/1.txt, line 3: no vertex has the id 3" in curate.attempt("run", *arguments).err
    write_lines(tmp_path / "g/vertices/1.txt", ["5\texample.d"])
    assert "two vertices with the id 5" in curate.attempt("run", *arguments).err


def test_hosts_join_however_they_are_spelled(curate, tmp_path):
    vertices = ["www.a.example", "b.example", "xn--bcher-kva.example", "München.example", "www.b.example"]
    graph = write_graph(tmp_path / "g", vertices, [(0, 1), (4, 2), (2, 3), (1, 4)])
    pages = ["A.Example:8443", "www.b.example.", "BÜCHER.example", "xn--mnchen-3ya.example", "absent.example"]
    outcome = measure(curate, crawl(tmp_path, pages), "--graph", graph)
    assert dict(curate.rows("select host, betweenness from host_centrality")) == pytest.approx(
        {"a.example": 0, "b.example": 2 / 3, "xn--bcher-kva.example": 2 / 3, "xn--mnchen-3ya.example": 0}
    )
    assert "80% of documents" in outcome.err and "warning" not in outcome.err
    assert outcome.out.splitlines()[-4].split()[0] == "b.example"


def test_a_graph_is_cut_unless_that_leaves_it_without_links(curate, tmp_path, monkeypatch):
    edges = write_lines(tmp_path / "links.tsv", ["\t".join(edge) for edge in PATH])
    pages = crawl(tmp_path, ["a.example", "b.example", "c.example"], ["a.example", "c.example"], ["z.example"])
    query = "select snapshot, degree, betweenness from host_centrality where host = 'c.example'"
    assert "hosts of 0% of the documents in s2" in measure(curate, pages, "--graph", edges).err
    assert curate.rows(query) == [("s0", 1, 0), ("s1", 2, pytest.approx(2 / 3))]
    assert "100% of those have no link" in measure(curate, cut="true").err
    assert curate.rows(query) == [("s0", 1, 0), ("s1", 0, 0)]
    monkeypatch.setattr("curation_platform.stages.graph_cut._MAX_UNCUT_WORK", 11)  # It has 3 links and 4 sources.
    measure(curate, cut="auto", sources=5)
    assert curate.rows(query) == [("s0", 1, 0), ("s1", 0, 0)]
    measure(curate, cut="false", directed="true")
    assert curate.rows(query)[0] == ("s0", 2, pytest.approx(1 / 3))


@pytest.mark.parametrize("as_graph", [False, True])
def test_links_come_from_pages(curate, tmp_path, as_graph):
    links = {"a": ["https://hub.example/"], "b": ["https://hub.example/"], "hub": []}
    pages = (warc_record(f"https://{n}.example/", html_page(article(n), to).encode()) for n, to in links.items())
    (warc := tmp_path / "a.warc").write_bytes(b"".join(pages))
    measure(curate, *[crawl(tmp_path, [f"{n}.example" for n in links]), "--graph"] * as_graph, warc)
    found = dict(curate.rows("select host, betweenness from host_centrality"))
    assert found == {"a.example": 0, "b.example": 0, "hub.example": 1}


@pytest.mark.parametrize("release", ["cc-main-2025-oct-nov-dec", "cc-main-2025-26-nov-dec-jan"])
def test_rank_files_join_on_both_sides_of_the_www_change(shared, curate, tmp_path, release):
    ranks = shared / f"graphs/{release}-host-ranks.txt.gz"
    pages = crawl(tmp_path, ["www.facebook.com", "youtube.com", "en.wikipedia.org"])
    measure(curate, pages, "--graph", ranks)
    best = float(gzip.decompress(ranks.read_bytes()).splitlines()[1].split()[1])
    found = curate.rows("select host, harmonic, betweenness from host_centrality order by percentile desc")
    assert found[0] == ("facebook.com", best, None) and len(found) == 3
    assert "rank files alone" in curate.attempt("run", "--set", "graph.measure=katz").err
    with pytest.raises(CurationError, match="several releases"):
        list_graph_files(str(shared / "graphs/*ranks*"))


@pytest.fixture
def large(tmp_path):
    """Hosts whose names sort as their ids do, so that the sources are known."""
    peer = igraph.Graph(3000, np.random.default_rng(0).integers(0, 3000, (9000, 2)) ** [1, 2] // [1, 3000]).simplify()
    hosts = [f"{n:04}"[::-1] + ".example" for n in range(3000)]
    graph = write_graph(tmp_path / "g", hosts, peer.get_edgelist())
    return peer, [crawl(tmp_path, hosts, hosts[::-1]), "--graph", graph]


def test_sampling_resumes_and_is_shared_by_snapshots_with_the_same_hosts(curate, large, monkeypatch):
    peer, arguments = large
    sweeps, real = [], Kernels.dependencies

    def counted(self, sources):
        sweeps.append(sources)
        if len(sweeps) == 20:
            raise KeyboardInterrupt
        return real(self, sources)

    monkeypatch.setattr(Kernels, "dependencies", counted)
    options = "--until", "host_centrality", "--set", "graph.sources=1000", "--set", "graph.stability=1"
    assert curate.attempt("run", *arguments, *options).code == 130
    before = len(sweeps)
    curate("run", *options)
    assert sum(map(len, sweeps[before:])) == 1000 - 512
    assert len(list((curate.home / "store/data/_graph").iterdir())) == 2
    expected = oracle_betweenness(peer, np.random.default_rng(0).permutation(3000)[:1000])
    found = curate.rows("select betweenness from host_centrality where snapshot = 's1' order by reverse(host)")
    np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-5)


def test_sampling_stops_when_the_ranking_is_stable_and_warns_when_it_is_not(curate, large):
    measure(curate, *large[1], sources=2900, stability=0.9)
    sources, found = zip(
        *curate.rows("select sources, stability from centrality_stability where snapshot = 's0'"), strict=True
    )
    assert max(found[:-1]) < 0.9 <= found[-1] and sources[-1] < 2900
    assert "raise graph.sources" in measure(curate, sources=34).err


def test_the_papers_preset_on_s3(curate, data, bucket, s3_endpoint):
    store = "--set", f"store.url={bucket}", "--set", f"store.endpoint={s3_endpoint}"
    outcome = curate("run", data / "crawl/snap-1", "--graph", data / "hosts", "--preset", "webgraphmix", *store)
    assert "pinned: webgraphmix" in outcome.out and "Halves  0%" in outcome.out
    by_stratum = dict(
        curate.rows("""
        select stratum, avg(betweenness) from final_mix join documents using (doc_id) join host_centrality using (host)
        group by all""")
    )
    assert by_stratum["central"] > 0.45 and by_stratum["peripheral"] < 0.25
    assert curate.value("select count(*) from decisions where reason = 'unknown_host'") > 0
