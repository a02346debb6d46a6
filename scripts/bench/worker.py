"""One system in a fresh process: `python -m scripts.bench.worker MODULE FOLDER TEXTS.json`."""

import gc
import json
import re
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median

module, folder, file = sys.argv[1:]
predict = import_module(f"scripts.bench.peers.{module}").load(Path(folder))
predict([["Ada", "left", "Oslo", "."]])
ready = time.time()

texts = json.loads(Path(file).read_text("utf-8"))
gc.collect()  # Or a search through all that start-up made would fall on some systems, by chance.
started = time.perf_counter()
spans = predict(texts)
seconds = time.perf_counter() - started

latencies = []
for tokens in [tokens for tokens in texts if len(tokens) == 20][:40]:
    started = time.perf_counter()
    predict([tokens])
    latencies.append(time.perf_counter() - started)
# getrusage would count the parent's memory too.
peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
figures = {"ready": ready, "seconds": seconds, "latency": median(latencies), "memory": peak}
print(json.dumps(figures | {"spans": spans}))
