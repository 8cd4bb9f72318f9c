"""One real Triton with every deployment that the faults and the healthy controls need."""

import itertools
import json
import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tests.smoke import proxies
from tests.smoke.faults import OPENAI, PLANTINGS
from tests.smoke.foreign_configs import write_foreign_models
from tests.support.engines import write_encoder_decoder, write_engine, write_whisper
from tests.support.triton import LLAMA, T5, WHISPER, rendered, serving
from tritongen.serve.gateway import gateway
from tritongen.serve.server import RunningServer
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.run import run

HERE = Path(__file__).parent
_seeds = itertools.count()


@dataclass(frozen=True)
class Control:
    model: str = "ensemble"
    network: str = "float32"
    noise: float = 0.0
    stress: bool = False


# `echo` has the backend's defaults: the prompt comes back, and greedy log-probs are all zero.
CONTROLS = {
    "float32": Control(),
    "float32, orchestrated": Control("tensorrt_llm_bls"),
    "float32, --stress at beam width 2": Control("ensemble_beams", stress=True),
    "bfloat16": Control(network="bfloat16"),
    "weights rounded to 8 bits": Control(network="int8"),
    "echo on": Control("ensemble_echo"),
    "not decoupled": Control("ensemble_whole"),
    "tiny engine": Control("ensemble_tiny"),
    "logit noise": Control(noise=0.15),
    "logit noise, no usable log-probs": Control("ensemble_echo", noise=0.15),
    "twice the noise": Control(noise=0.3),
    "twice the noise, no usable log-probs": Control("ensemble_echo", noise=0.3),
    "the OpenAI gateway": Control(OPENAI),
    "T5": Control("ensemble_t5"),
    "T5, logit noise": Control("ensemble_t5", noise=0.15),
    "Whisper": Control("whisper_bls_speech"),
    "Whisper, logit noise": Control("ensemble_speech", noise=0.15),
}


@dataclass(frozen=True)
class FaultServer:
    repository: Path
    server: RunningServer
    openai: str = ""
    """The address of tritongen's gateway, in front of the same Triton."""

    def plant(self, fault="", network="scripted", noise=0.0):
        settings = {"fault": fault, "network": network, "noise": noise, "seed": next(_seeds)}
        draft = self.repository / "planting.draft"
        draft.write_text(json.dumps(settings))
        draft.replace(self.repository / "planting.json")
        (self.repository / "ledger.txt").write_text("")

    def smoke(self, *models, **options):
        """The records of a run, by probe."""
        address = self.server.grpc if options.get("protocol") == "grpc" else self.server.http
        if OPENAI in models:
            address = f"{self.openai}/v1"
        options = {"url": address, "models": models, "timeout": 120, **options}
        records = run(SmokeOptions(**options)).records
        return {r["id"] + " (chat)" * str(r["model"]).endswith(" (chat)"): r for r in records}

    def with_fault(self, name, model=None, **options):
        fault = PLANTINGS[name]
        self.plant(name, fault.network)
        options = {"stress": fault.stress, "timeout": fault.timeout, **options}
        options["hf_model"] = LLAMA if fault.probe == "template" else None
        with ExitStack() as stack:
            if fault.gateway:
                upstream = self.openai if fault.model == OPENAI else self.server.http
                address = stack.enter_context(proxies.gateway(upstream, **fault.gateway))
                options["url"] = address + "/v1" * (fault.model == OPENAI)
            return self.smoke(model or fault.model, **options)

    def with_control(self, name, **options):
        control = CONTROLS[name]
        self.plant("", control.network, control.noise)
        return self.smoke(control.model, **{"stress": control.stress, **options})

    def ledger(self):
        """What the engine was asked since the planting: input, output, most in flight at once."""
        inputs, outputs, active, *_ = self._columns()
        # A request has no limit only after its prompt was seen to end within 16 tokens.
        outputs = [16 if limit > 1000 else limit for limit in outputs]
        return sum(inputs), sum(outputs), max(active)

    def longest_decoder_prompt(self):
        return max(self._columns()[3])

    def beam_widths(self):
        return set(self._columns()[4])

    def _columns(self):
        lines = (self.repository / "ledger.txt").read_text().splitlines()
        return list(zip(*(map(int, line.split()) for line in lines), strict=True))


def failures(records):
    return {probe: r["message"] for probe, r in records.items() if r["status"] == "fail"}


def told(record):
    return f"{record['message']} {record['cause']}".replace("\n", " ")


def render_llama(folder, name="", build=None, **options):
    engine = write_engine(folder / "engines" / (name or "main"), build=build)
    return rendered(folder / "repository", LLAMA, name=name, engine=engine, **options)


@contextmanager
def serving_faults(folder):
    for stale in ("repository", "engines"):
        shutil.rmtree(folder / stale, ignore_errors=True)
    (folder / "logits").mkdir(parents=True, exist_ok=True)
    # A deployment without an engine makes this a rehearsal, where Whisper may sit beside Llama.
    rendered(folder / "repository", LLAMA, name="whole", streaming=False)
    repository = render_llama(folder)
    render_llama(folder, "beams", {"max_beam_width": 2}, settings={"max_beam_width": "2"})
    backend_defaults = {"exclude_input_in_output": "false", "normalize_log_probs": "true"}
    render_llama(folder, "echo", settings=backend_defaults)
    render_llama(folder, "tiny", {"max_seq_len": 138, "max_input_len": 128})
    render_llama(folder, "wrapped", settings={"wrap_text_input": "true"})
    render_llama(folder, "mortal1")
    render_llama(folder, "mortal2")
    rendered(repository, T5, name="t5", engine=write_encoder_decoder(folder / "engines/t5"))
    rendered(repository, WHISPER, name="speech", engine=write_whisper(folder / "engines/speech"))
    shutil.copy(HERE / "postprocessing.py", repository / "postprocessing/1/model.py")
    for unused in ("echo", "tiny", "mortal1", "mortal2"):
        shutil.rmtree(repository / f"tensorrt_llm_bls_{unused}")
    write_foreign_models(repository)
    with (
        serving(repository, HERE / "backend.py") as server,
        gateway("127.0.0.1", 0) as front,
        front.serving(server.grpc) as url,
    ):
        fault_server = FaultServer(repository, server, urlsplit(url).netloc)
        fault_server.plant()
        yield fault_server
