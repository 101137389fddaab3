"""Peak resident memory of this process and its workers together."""

import threading
from contextlib import suppress

import psutil


class PeakMemory:
    def __init__(self) -> None:
        self.bytes = 0
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> PeakMemory:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._watcher.join()

    def _watch(self) -> None:
        driver = psutil.Process()
        while True:
            total = 0
            for process in (driver, *driver.children(recursive=True)):
                with suppress(psutil.Error):
                    total += process.memory_info().rss
            self.bytes = max(self.bytes, total)
            if self._done.wait(0.25):
                return
