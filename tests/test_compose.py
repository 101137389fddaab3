"""The Compose file, as Compose resolves it, with its services run as plain processes."""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import boto3
import pytest
from botocore.exceptions import ClientError
from conftest import QUICK, ROOT
from corpus import pages, write_lines
from isolation import isolated
from servers import graphql, partitions_served, request, started, wait_for

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("docker-compose", "initdb", "weed", "wget"))), reason="needs what `make tools` installs"
)
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
SECRETS = "POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY"
NOT_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"]
LAUNCH = """mutation { launchRun(executionParams: {
    selector: {repositoryLocationName: "curation_platform", repositoryName: "__repository__",
               jobName: "curate", assetSelection: [{path: ["budget"]}, {path: ["final_mix"]}]},
    executionMetadata: {tags: [{key: "dagster/partition", value: "s1"}]},
    runConfigData: {resources: {settings: {config: {budget: {keep: 1}}}}}
}) { __typename ... on LaunchRunSuccess { run { id } } } }"""
STATUS = "query ($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"


def resolve(variables, *files):
    named = [part for name in ("compose.yaml", *files) for part in ("--file", ROOT / "docker" / name)]
    command = ["docker-compose", "--env-file", os.devnull, *named, "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)


@pytest.fixture
def variables(tmp_path):
    return {name: secrets.token_hex(12) for name in SECRETS} | {"CURATE_INPUT": str(tmp_path / "input")}


def test_ports_are_on_localhost_and_no_secret_has_a_default(variables):
    services = json.loads(resolve(variables | {"TORCH": "cu130"}, "compose.gpu.yaml").stdout)["services"]
    assert {port["host_ip"] for one in services.values() for port in one.get("ports", ())} == {"127.0.0.1"}
    assert services["code"]["gpus"] and services["prepare"]["build"]["args"] == {"TORCH": "cu130"}
    assert not any(variables[name] in str(one.get("command")) for name in SECRETS for one in services.values())
    for name in SECRETS:
        refused = resolve(variables | {name: ""})
        assert refused.returncode and name in refused.stderr
    assert re.findall(r"^USER (.+)", DOCKERFILE, re.MULTILINE) == ["1000:1000"]


class Native:
    """A service's own command and environment, with its container's paths turned into this machine's."""

    def __init__(self, service, volumes):
        self.service, self.paths = service, {"/opt/curate": str(ROOT / "docker")}
        for mount in service.get("volumes", ()):
            if mount["type"] == "volume":
                (volumes / mount["source"]).mkdir(parents=True, exist_ok=True)
            self.paths[mount["target"]] = str(volumes / mount["source"])
        in_image = dict(re.findall(r"^(?:ENV| {3}) ([A-Z_]+)=(\S+)", DOCKERFILE, re.MULTILINE))
        variables = (in_image if service["image"].startswith("curation-platform") else {}) | service["environment"]
        self.environment = {name: self.local(value) for name, value in variables.items()}

    def local(self, text):
        return re.sub(rf"(?<![\w/])({'|'.join(self.paths)})\b", lambda found: self.paths[found[0]], text)

    def command(self, *arguments):
        given = [*(self.service.get("entrypoint") or ()), *(arguments or self.service["command"])]
        return [self.local(part) for part in given]

    def run(self, *command, **options):
        options = {"check": True, "stdout": subprocess.PIPE, "text": True} | options
        return subprocess.run(command, env=os.environ | self.environment, **options)

    def wait_until_healthy(self):
        wait_for(lambda: not self.run(*self.service["healthcheck"]["test"][1:], check=False).returncode, every=1)


def start_postgres(postgres, start, tmp_path):
    """What the image's entry point does."""
    folder, (user, password, database) = (
        postgres.paths["/var/lib/postgresql/data"],
        (postgres.environment[f"POSTGRES_{name}"] for name in ("USER", "PASSWORD", "DB")),
    )
    (tmp_path / "password").write_text(password)
    postgres.run(*NOT_ROOT, "initdb", "-N", "-A", "scram-sha-256", "-U", user, f"--pwfile={tmp_path}/password", folder)
    start(postgres, [*NOT_ROOT, "postgres", "-D", folder, "-k", ""])
    postgres.wait_until_healthy()
    script = postgres.paths["/docker-entrypoint-initdb.d/databases.sql"]
    postgres.environment |= {"PGHOST": "postgres", "PGUSER": user, "PGPASSWORD": password}
    postgres.run("psql", "-v", "ON_ERROR_STOP=1", "-c", f"create database {database}", "-f", script, "postgres")


@pytest.mark.slow
@isolated
def test_the_services_make_a_mix_from_a_command_and_from_the_ui(variables, tmp_path):
    config = json.loads(resolve(variables).stdout)["services"]
    services = {name: Native(service, tmp_path / "volumes") for name, service in config.items()}
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost {' '.join(services)}\n")
    subprocess.run(["mount", "--bind", tmp_path / "hosts", "/etc/hosts"], check=True)
    write_lines(tmp_path / "input/s1/a.jsonl", pages(0, 30))

    def curate(*arguments):
        return services["curate"].run(*services["curate"].command(*arguments)).stdout

    with ExitStack() as running:

        def start(service, command=None):
            running.enter_context(started(command or service.command(), service.environment, cwd=tmp_path))

        start(services["s3"], ["weed", *services["s3"].command()])
        start_postgres(services["postgres"], start, tmp_path)
        start(services["mlflow"])
        services["s3"].wait_until_healthy()
        services["prepare"].run(*services["prepare"].command())
        services["mlflow"].wait_until_healthy()
        start(services["code"])
        assert "s3://curation/store/mixes/" in curate("run", "/input", *QUICK)

        start(services["daemon"])
        start(services["webserver"])
        assert wait_for(lambda: partitions_served(3000).get("final_mix"), every=1) == ["s1"]
        run = graphql(3000, LAUNCH)["launchRun"]["run"]["id"]

        def ending():
            return {graphql(3000, STATUS, id=run)["runOrError"]["status"]} & {"SUCCESS", "FAILURE"}

        assert wait_for(ending, every=1) == {"SUCCESS"}
        assert curate("sql", "select count(*) from final_mix", "--format", "csv").split()[-1] == "30"
        succeeded = "select count(*) from runs where status = 'SUCCESS'"
        assert int(services["postgres"].run("psql", "-At", "-c", succeeded, "dagster").stdout) > 2
        experiments = request(5001, "/api/2.0/mlflow/experiments/search", {"max_results": 9})["experiments"]
        assert "proxy-search" in {one["name"] for one in experiments}
        with pytest.raises(ClientError, match="InvalidAccessKeyId"):
            boto3.client("s3", endpoint_url="http://s3:8333").list_objects_v2(Bucket="curation")
    stored = [path for path in (tmp_path / "volumes/home").rglob("*") if path.is_file()]
    assert not any(path.suffix == ".db" for path in stored)
    assert not any(variables[name].encode() in path.read_bytes() for name in SECRETS for path in stored)
