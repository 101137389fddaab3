"""The manual says what the code does."""

import re

import pytest
from conftest import ROOT
from manual import PAGES, examples, page

from curation_platform.config import read_policy
from curation_platform.engine.materialise import materialise
from curation_platform.engine.pool import shared_pool
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.tracking import Tracker
from curation_platform.home import Home
from curation_platform.resources.locate import open_store
from curation_platform.stages import ensemble_scores
from curation_platform.stages.proxy_runs import proxy_runs
from curation_platform.store.tables import CONTRACT


def anchors(path):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_links_every_page():
    for path in (*PAGES.values(), ROOT / "CHANGELOG.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{path.name}: {file}#{anchor}"
    assert {name for name, path in PAGES.items() if f"({path.relative_to(ROOT)})" not in page("README")} == {"README"}


def test_every_table_is_documented_and_the_example_policy_is_read(tmp_path):
    assert [table.name for table in CONTRACT if f"`{table.name}`" not in page("tables")] == []
    (tmp_path / "a.toml").write_text(examples("selection", "toml")[0])
    assert read_policy(str(tmp_path / "a.toml"), []).mix.weights == {"topic": {"3": 2}}


@pytest.mark.parametrize("query", examples("tables", "sql"), ids=lambda query: query[:20])
def test_the_example_queries_give_rows(finished, query):
    assert finished.rows(query)


def test_the_example_signal_reaches_sql_and_the_search(rerun, tmp_path, monkeypatch):
    (tmp_path / "example_signal.py").write_text(examples("extending", "python")[2])
    monkeypatch.syspath_prepend(tmp_path)
    shared_pool(2).stop()  # New workers, which can import it.
    from example_signal import question_scores

    monkeypatch.setattr(ensemble_scores, "SCORING_STAGES", (*ensemble_scores.SCORING_STAGES, question_scores))
    home = Home(rerun.home)
    project = home.project()
    runtime = Runtime(home, project, open_store(home, project.settings.store), shared_pool(2), Tracker(home.mlflow))
    for snapshot in project.snapshots:
        materialise(runtime, question_scores, snapshot)
        materialise(runtime, ensemble_scores.ensemble_scores, snapshot)
    joined = "select count(e.questions) from question_scores join ensemble_scores e using (doc_id)"
    assert rerun.value(joined) == rerun.value("select count(*) from loss_scores") > 0
    search = materialise(runtime, proxy_runs).manifest
    assert all("questions" in profile for profile in search.facts["profiles"].values())


def test_the_python_examples_run(finished, monkeypatch, capsys):
    monkeypatch.setenv("CURATE_HOME", str(finished.home))
    for example in examples("extending", "python")[:2]:
        exec(example, {})
    assert "its rank is within the budget" in capsys.readouterr().out
