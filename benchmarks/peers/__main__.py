"""The far end of `Given.peer`."""

import json
import pkgutil
import sys
from pathlib import Path

if __name__ == "__main__":
    function, *arguments = json.loads(sys.argv[1])
    Path(sys.argv[2]).write_text(json.dumps(pkgutil.resolve_name(f"peers.{function}")(*arguments)))
