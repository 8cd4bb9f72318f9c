"""Decoding with FFmpeg, through PyAV, from the bytes of a request and nothing else."""

import io
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import Any

import av
import numpy as np

from ..inputs import Array, RequestError
from .containers import samples_run_to_the_end
from .features import SAMPLE_RATE
from .truncation import missing_bytes

# These demuxers read other files or addresses, which the request would name.
_REFERRING = {"avisynth", "concat", "dash", "hls", "image2", "imf", "lavfi", "mlv", "rtp", "rtsp"}
_REFERRING |= {"sap", "sdp", "vapoursynth", "vobsub", "webm_dash_manifest"}
_OPTIONS = {
    "format_whitelist": ",".join(n for n in av.formats_available - _REFERRING if "," not in n),
    # No protocol has this name, so that a demuxer missing above can open nothing either.
    "protocol_whitelist": "none",
}
# In these, much that is not audio can lie between the packets, or after them.
_WITH_OTHER_CONTENT = {"avi", "mov", "wav"}
# These state the time at which their last packet ends, if they state a duration at all.
_WITH_END_TIME = {"flac", "flv", "matroska", "mov", "wv"}
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
# Timestamps are rounded, and a browser's also jitter.
_MIN_LOSS_S, _MIN_PAUSE_S = 0.05, 0.5
_MAX_FRAMING_BYTES = 512
_MIN_RATE = 1000
_UNKNOWN_AVI_FRAMES = 2**30


class DecodeError(Exception):
    """Why the decoder cannot go on. Its caller knows how far it came."""


def seconds(file: bytes, track: int | None, enough: float) -> float:
    """The length of the packets, counted up to `enough` without decoding them."""
    with _open(file) as container:
        stream = _sound_track(container, track)
        if missing := missing_bytes(file):
            raise RequestError(_cut_off(f"at least {missing} bytes are missing from its end"))
        ticks, most = 0, float(enough / stream.time_base)
        try:
            for packet in _packets(container, stream):
                ticks += packet.duration or 0
                if ticks > most:
                    break
        except av.FFmpegError:
            pass  # `blocks` meets this error too, and is the one to report it.
        return float(ticks * stream.time_base)


def blocks(file: bytes, track: int | None) -> Iterator[Array]:
    """About a second at a time, as [samples, channels] at 16 kHz."""
    with _open(file) as container:
        audio = _sound_track(container, track)
        try:
            # The rate and the channels can change within a stream.
            for _, frames in groupby(_frames(container, audio, file), _sample_format):
                yield from _resample(frames)
        except av.FFmpegError as error:
            raise DecodeError(error.strerror) from None


def _open(file: bytes) -> Any:
    options = _OPTIONS | ({"ignore_length": "1"} if samples_run_to_the_end(file) else {})
    try:
        return av.open(io.BytesIO(file), container_options=options, metadata_errors="ignore")
    except (av.FFmpegError, ValueError, OverflowError) as error:
        raise RequestError(
            f"audio is not a readable sound or video file ({getattr(error, 'strerror', error)}). "
            "Playlists, and other formats that refer to files or addresses, are refused"
        ) from None


def _sound_track(container: Any, number: int | None) -> Any:
    """Several tracks can be speakers or translations of each other, so the client must choose."""
    tracks = container.streams.audio
    if len(tracks) > 1 and number is None:
        raise RequestError(
            f"the file has {len(tracks)} sound tracks: choose one with audio_track, from 1 to "
            f"{len(tracks)}, or mix them into one"
        )
    if tracks and number and number > len(tracks):
        raise RequestError(f"audio_track is {number}, but the file's last track is {len(tracks)}")
    if not tracks or (audio := tracks[(number or 1) - 1]).codec_context is None:
        raise RequestError("the audio file holds no sound track that FFmpeg can decode")
    return audio


def _cut_off(evidence: str) -> str:
    return (
        f"the file is cut off, as {evidence}. Send the whole file, or make a whole file of what "
        "is left with `ffmpeg -i FILE whole.flac`"
    )


def _packets(container: Any, *streams: Any) -> Iterator[Any]:
    """Without PyAV's closing empty packets, on which it fails if a stream began in mid-file."""
    return takewhile(lambda p: p.size or p.pts is not None, container.demux(*streams))


def _sample_format(frame: Any) -> tuple[str, str, int] | None:
    if isinstance(frame, float):
        return None
    return frame.format.name, frame.layout.name, frame.sample_rate


def _resample(frames: Iterator[Any]) -> Iterator[Array]:
    resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=SAMPLE_RATE)

    def arrays(frame: Any) -> Iterator[Array]:
        for block in resampler.resample(frame):
            yield block.to_ndarray().reshape(block.samples, -1)

    try:
        for frame in frames:
            if isinstance(frame, float):
                for left in range(round(frame * SAMPLE_RATE), 0, -SAMPLE_RATE):
                    yield np.zeros((min(left, SAMPLE_RATE), 1), np.float32)
            elif frame.sample_rate < _MIN_RATE:
                raise DecodeError(f"its sample rate is {frame.sample_rate} Hz")
            else:
                frame.pts = None
                yield from arrays(frame)
    except (av.FFmpegError, DecodeError):
        yield from arrays(None)  # So that the error can say exactly where decoding stopped.
        raise
    yield from arrays(None)


def _frames(container: Any, audio: Any, file: bytes) -> Iterator[Any]:
    """The decoded frames, and the seconds of each pause in their timestamps.

    A demuxer skips what is damaged and takes an early end for the end, without an error. So the
    time and the bytes that the packets cover are held against the file.
    """
    coverage = _Coverage(container, file)
    clock = (container.start_time or 0) / av.time_base
    expected = None
    for packet in _packets(container):
        coverage.add(packet)
        for frame in _decode(packet) if packet.stream.index == audio.index else ():
            length = frame.samples / frame.sample_rate
            if (time := frame.time) is not None:
                if coverage.skipped and expected is not None and time - expected > _MIN_LOSS_S:
                    raise DecodeError(f"the file is damaged, and {time - expected:.1f} s are lost")
                if time - clock > _MIN_PAUSE_S:
                    yield time - clock
                    clock = time
                expected = time + length
            clock += length
            yield frame
    yield from audio.decode(None)
    coverage.check_end()
    # AVI has no timestamps that would show a gap, but its header counts the frames.
    if container.format.name == "avi" and audio.frames < _UNKNOWN_AVI_FRAMES:
        lost = float(audio.frames * audio.time_base) - clock
        if lost > _MIN_PAUSE_S:
            raise DecodeError(f"the file is damaged, and {lost:.1f} s are lost")


def _decode(packet: Any) -> list[Any]:
    try:
        frames: list[Any] = packet.decode()
    except av.InvalidDataError:
        # The padding after an MP3 file comes as a packet, and so does the tag of a joined one.
        content = bytes(packet).strip(b"\0\r\n ")
        if packet.stream.container.format.name != "mp3" or (
            content and not content.startswith(_TAGS)
        ):
            raise
        return []
    return frames


class _Coverage:
    """How much of a file its packets account for, in bytes and in time."""

    def __init__(self, container: Any, file: bytes) -> None:
        self._container, self._file = container, file
        self._format = container.format.name.partition(",")[0]
        self._dense = self._format not in _WITH_OTHER_CONTENT
        self._offset = self._unplaced = 0
        self._end_time = 0.0
        self.skipped = False
        """Whether the demuxer has passed over more bytes than framing explains."""

    def add(self, packet: Any) -> None:
        if packet.pos is None:
            self._unplaced += packet.size  # A cover picture, for one.
        else:
            if self._dense and self._offset and packet.pos - self._offset > _MAX_FRAMING_BYTES:
                self.skipped = True
            self._offset = max(self._offset, packet.pos) + packet.size
        if self._format in _WITH_END_TIME and packet.pts is not None:
            end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
            self._end_time = max(self._end_time, end)

    def check_end(self) -> None:
        stated = (self._container.duration or 0) / av.time_base
        # The last picture or subtitle of a video often lacks its duration.
        tolerance = 1 if len(self._container.streams) > 1 else _MIN_PAUSE_S
        if self._format in _WITH_END_TIME and stated > self._end_time + tolerance:
            raise DecodeError(_cut_off(f"its header says that it runs to {stated:.1f} s"))
        size = len(self._file)
        unread = size - self._offset - self._unplaced - self._file.count(0, self._offset)
        # An index or tags may follow the last packet. An APE tag can hold a picture of any size.
        tagged = b"APETAGEX" in self._file[-256:]
        if self._dense and not tagged and unread > 4096 + size // 50:
            raise DecodeError(f"the last {size - self._offset} bytes of the file are unreadable")
