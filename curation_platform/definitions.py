"""What Dagster loads. The home is `CURATE_HOME`, or else `./curation-home`."""

from curation_platform.home import Home
from curation_platform.repository import definitions

defs = definitions(Home.locate())
