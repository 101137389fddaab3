"""Give a new home its settings, its bucket and Dagster's tables. What is there already stays."""

from importlib.resources import files
from pathlib import Path

from curation_platform.commands.instance import dagster_instance
from curation_platform.config import read_choices
from curation_platform.home import Home, Project
from curation_platform.s3 import client_for, split_url
from curation_platform.store.objects import FolderObjects

HERE = Path(__file__).parent

home = Home.locate()
home.create()
if not home.project().choices:
    home.save(Project(choices=read_choices(HERE / "settings.toml")))
if url := home.project().settings.store.url:
    with client_for(url, "create") as client:
        if (bucket := split_url(url)[0]) not in {one["Name"] for one in client.list_buckets()["Buckets"]}:
            client.create_bucket(Bucket=bucket)
configuration = b"".join((folder / "dagster.yaml").read_bytes() for folder in (files("curation_platform"), HERE))
FolderObjects(home.dagster).put_if_absent("dagster.yaml", configuration)
dagster_instance(home).dispose()  # The web server and the daemon would race to make the tables.
