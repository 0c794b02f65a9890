"""Run both experiments on two small real models: python -m tests.benchmarks.small_models FOLDER

It needs the extra `bench-models`, and `ollama` on PATH. The models, the replies and the
results are kept in FOLDER, so a second run resumes the first.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path

from tests.benchmarks.small_models.figures import table

MODELS = ("SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct")
CASES = {"late-answers": 6, "planning": 6}
SLOTS = 4
MODELFILE = """\
FROM ./{name}.gguf
TEMPLATE "{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"
PARAMETER stop <|im_end|>
PARAMETER repeat_penalty 1
PARAMETER num_thread 1
PARAMETER num_ctx 1024
"""


def fetch(name, folder):
    """Download a model from Hugging Face and convert it, unless that has been done."""
    if (out := folder / f"{name}.gguf").exists():
        return
    from huggingface_hub import snapshot_download

    from tests.benchmarks.small_models.convert import convert

    wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    convert(Path(snapshot_download(f"HuggingFaceTB/{name}", allow_patterns=wanted)), out)


@contextmanager
def serving(folder, port):
    """A private Ollama server, which gives each model one thread. This yields its base URL."""
    environment = os.environ | {
        "HOME": str(folder.absolute()),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NUM_PARALLEL": str(SLOTS),
        "OLLAMA_KEEP_ALIVE": "-1",
    }
    log = folder / "server.log"
    with log.open("wb") as file:
        private = {"env": environment, "stdout": file, "stderr": file}
        server = subprocess.Popen(["ollama", "serve"], **private)
        try:
            while b"Listening on" not in log.read_bytes():
                if server.poll() is not None:
                    sys.exit(f"Ollama has stopped. See {log}.")
                time.sleep(0.2)
            for name in MODELS:
                (recipe := folder / f"models/{name}.txt").write_text(MODELFILE.format(name=name))
                subprocess.run(["ollama", "create", name, "-f", recipe], check=True, **private)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()
            server.wait()


def run(experiment, cases, models, url, folder, *more):
    command = [sys.executable, "-m", "tracestore", "experiment", experiment, "--base-url", url]
    command += [word for name in models for word in ("--model", name)]
    command += ["--cases", cases, "--parallel", SLOTS, "--max-tokens", 256, "--timeout", 3600]
    environment = os.environ | {"TRACESTORE_CACHE": str(folder / "cache"), "OPENAI_API_KEY": ""}
    words = list(map(str, [*command, "--json", *more]))
    return json.loads(subprocess.check_output(words, env=environment))


def compare(cases, url, folder):
    """Each model first plays alone, on a core of its own. The comparison then reads the cache."""

    def alone(name):
        for experiment, count in cases.items():
            run(experiment, count, [name], url, folder)

    with ThreadPool(len(MODELS)) as pool:
        pool.map(alone, MODELS)
    for experiment, count in cases.items():
        page = folder / f"{experiment}.html"
        print(table(run(experiment, count, MODELS, url, folder, "--out", page)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=8713, help="Replies are cached by their URL.")
    for experiment, cases in CASES.items():
        parser.add_argument(
            f"--{experiment}", dest=experiment, type=int, default=cases, metavar="N"
        )
    options = parser.parse_args()
    if shutil.which("ollama") is None:
        sys.exit("ollama is not on PATH. Install it, for example from conda-forge.")
    folder, started = options.folder, time.monotonic()
    (folder / "models").mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        fetch(name, folder / "models")
    with serving(folder, options.port) as url:
        compare({name: getattr(options, name) for name in CASES}, url, folder)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"\nThis took {time.monotonic() - started:,.0f} s. The models and the experiments used "
        f"{used.ru_utime + used.ru_stime:,.0f} s of CPU time."
    )


if __name__ == "__main__":
    main()
