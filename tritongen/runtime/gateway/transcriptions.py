"""`/v1/audio/transcriptions` and `/v1/audio/translations`, over `whisper_bls`."""

import json
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, Literal

from pydantic import ConfigDict, Field
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from . import subtitles
from .catalog import Catalog
from .errors import ApiError, unsupported
from .replies import json_response
from .tensors import Inputs, Outputs
from .validation import StrictObject, validated

_TIMED = ("verbose_json", "srt", "vtt")
_GRANULARITIES = "timestamp_granularities"
_MAX_FIELDS = 32
_HEADER_BYTES = 4096


class UploadOptions(StrictObject):
    """The fields of a form, which are all text."""

    model_config = ConfigDict(strict=False)
    neutral: ClassVar = {"stream": ("false", "False"), "chunking_strategy": ("auto",)}
    model: str
    language: str = ""
    prompt: str = ""
    temperature: float = Field(0, ge=0, le=1)
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    audio_track: int | None = Field(None, ge=1, lt=2**31)
    """Chooses among several sound tracks. OpenAI has no such field."""


@dataclass(frozen=True)
class Upload:
    audio: BinaryIO
    """Spooled to disk, and open until the request is closed."""
    options: UploadOptions


async def read_upload(request: Request) -> Upload:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise ApiError(400, "send the audio as the field `file` of multipart/form-data", "file")
    form = await request.form(max_files=1, max_fields=_MAX_FIELDS)
    fields = [(key.removesuffix("[]"), value) for key, value in form.multi_items()]
    for key, value in fields:
        if key == _GRANULARITIES and value != "segment":
            raise unsupported(key, f"there are no {value!s:.40} timestamps, only segments")
    if not isinstance(file := form.get("file"), UploadFile):
        raise ApiError(400, "file is required, as an uploaded file", "file")
    # A form has no null: an empty field is one that was left out.
    given = {key: value for key, value in fields if value and key not in ("file", _GRANULARITIES)}
    return Upload(file.file, validated(UploadOptions, given))


async def transcribe(catalog: Catalog, upload: Upload, task: str) -> Response:
    model = await catalog.choose(upload.options.model, "speech")
    # The BLS model would take text for base64. Every sound file has other bytes in its header.
    if (head := upload.audio.read(_HEADER_BYTES)) and head.isascii() and b"\0" not in head:
        raise ApiError(400, "file holds text, and not audio", "file")
    outputs = await model.infer(_inputs(upload, task))
    return formatted(outputs, task, upload.options.response_format)


def _inputs(upload: Upload, task: str) -> Inputs:
    options = upload.options
    wanted = {
        "language": options.language,
        "prompt": options.prompt,
        "temperature": options.temperature,
        "audio_track": options.audio_track,
        "timestamps": options.response_format in _TIMED,
        "segment_details": options.response_format == "verbose_json",
    }
    given = {name: value for name, value in wanted.items() if value}
    return {"audio": upload.audio, "task": task, **given}


def formatted(outputs: Outputs, task: str, response_format: str) -> Response:
    text, reason = outputs["text_output"].decode().strip(), outputs["finish_reason"].decode()
    whole = {"text": text} if reason == "stop" else {"text": text, "finish_reason": reason}
    if response_format == "json":
        return json_response(whole)
    segments = json.loads(outputs["segments"]) if response_format in _TIMED else []
    if response_format == "verbose_json":
        language = "en" if task == "translate" else outputs["detected_language"].decode()
        numbered = [{"id": index, **segment} for index, segment in enumerate(segments)]
        details = {"task": task, "language": language, "duration": round(outputs["duration"], 3)}
        return json_response({**details, **whole, "segments": numbered})
    if reason != "stop":
        raise ApiError(
            422,
            f"part of the transcript was cut short or repeats itself, which {response_format} "
            "cannot say: json and verbose_json give it as it is, with a finish_reason",
            "response_format",
            "transcript_incomplete",
        )
    if response_format == "vtt":
        return Response(subtitles.vtt(segments), media_type="text/vtt")
    return PlainTextResponse(subtitles.srt(segments) if response_format == "srt" else f"{text}\n")
