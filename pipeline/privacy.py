"""Keeps libraries off the network, and passwords out of everything that we write.

Cameras take secrets under any name and in any part of an address, so an address is cut down to what is known to be
safe: its scheme, its host and port, and the plain parts of its path.
"""

import os
import re

HIDDEN = "***"  # stands for whatever was taken out

_HOST = r"(?:\[[0-9a-fA-F:.]+\]|[\w.*-]*)(?::\d{1,5})?"
_KNOWN_SCHEME = r"(?:rt[sm]ps?|https?|mqtts?)"
# Any scheme as it should be typed, or a usual one with its punctuation wrong.
_SCHEME = rf"(?:\b[a-z][a-z0-9+]{{0,15}}://|\b{_KNOWN_SCHEME}(?::[/\\]*(?=[^\s/\\])|[;:]?//|;/))"
_STARTS_WORD = r"""(?<![^\s'"(\[=,])"""
# `user:password@host`, but neither a Windows path nor a file such as `cam:1@night.jpg`.
_LOGIN = (
    r"(?![a-z]:[/\\])[:/]*[a-z][\w.@-]{0,63}:\S{1,256}@"
    r"(?![\w.-]*\.(?:jpe?g|png|mp4|avi|mkv|mov)\b)(?:[a-z\[]|\d+\.\d+\.)"
)
_PARAMETERS = r"(?:[\w.:/-]{1,256}\?[\w.-]+=|\d+(?:\.\d+){3}(?::\d+)?/\S{0,256}\b(?:user|pass|pwd)\w*=)"
_ADDRESS = re.compile(rf"{_SCHEME}|{_STARTS_WORD}(?={_LOGIN}|{_PARAMETERS})", re.IGNORECASE)
# People type passwords with spaces in them, so `user:` with no port after it reaches to the line's last @.
_SPACED_LOGIN = re.compile(r"[^\s/:\[]+:(?!\d{1,5}(?:[/?\s.,;:)'\"]|$))(?:(?!://).){0,256}@")
_WORD = re.compile(r"(?:(?!,\w+://)\S)*")
_CLOSING = ".,;:)]'\""

_DOWNLOAD_HOSTS = ("github.com", "huggingface.co", "www.kaggle.com")
_DOWNLOAD_QUERY = re.compile(r"datasetVersionNumber=\d+")
_USUAL_FOLDER = re.compile(
    r"(?:|\d{1,3}|v\d|api|av|axis-cgi|axis-media|cam|camera|cameras|cgi-bin|ch|channel|channels|h26[45]|hls|image|img|"
    r"isapi|jpe?g|live|main|media|mjpe?g|onvif|stream|streaming|sub|tracks|video|videos)\d{0,3}",
    re.IGNORECASE,
)
_BEFORE_A_SECRET = re.compile(r"admin|root|user(?:name)?|pass\w*|pwd|token|key|secret|auth", re.IGNORECASE)


def redact(text: str) -> str:
    """A message with each address in it made safe, mistyped ones included. Other text and paths are unchanged."""
    parts = []
    done = 0
    while found := _ADDRESS.search(text, done):
        login = _SPACED_LOGIN.match(text, found.end())
        word = _WORD.match(text, login.end() if login else found.end())
        assert word is not None
        address = text[found.start() : word.end()]
        bare = address.rstrip(_CLOSING)
        parts += [text[done : found.start()], safe_address(bare), address[len(bare) :]]
        done = word.end()
    return "".join(parts) + text[done:]


def redact_value(text: str) -> str:
    """As `redact`, for a key's whole value: an address runs to its end, and a path that exists is left alone."""
    if "://" not in text and os.path.exists(text):
        return text
    return safe_address(text) if _ADDRESS.match(text.strip()) else redact(text)


def safe_address(address: str) -> str:
    """One whole address, without its user, password and query, and without what could be a secret in its path."""
    found = re.match(rf"\s*{_SCHEME}", address, re.IGNORECASE)
    scheme = found[0] if found else ""
    if scheme.lower() == "file://":
        return address
    rest = address[len(scheme) :]
    # An @ in a parameter's value doesn't end a login.
    before_values = re.match(rf"(?:[^/?#]*@)?{_HOST}[/?][^=]*=", rest)
    login_end = rest.rfind("@", 0, before_values.end() if before_values else len(rest)) + 1
    host, path, query = _split(rest[login_end:])
    if not re.fullmatch(_HOST, host):  # such as a login that lacks its @
        return scheme + HIDDEN
    is_download = host in _DOWNLOAD_HOSTS
    if query and not (is_download and _DOWNLOAD_QUERY.fullmatch(query[1:])):
        query = query[0] + HIDDEN
    if not is_download:
        path = _safe_path(path, is_topic=scheme.lower().startswith("mqtt"))
    login = f"{HIDDEN}@" if login_end else ""
    return scheme + login + host + path + query


def _split(address: str) -> tuple[str, ...]:
    """Host and port; path; and all from the first ? or #."""
    found = re.fullmatch(r"([^/?#]*)([^?#]*)(.*)", address, re.DOTALL)
    assert found is not None
    return found.groups()


def _safe_path(path: str, is_topic: bool) -> str:
    """The first and last parts name a stream. A user and a password may stand between, so only usual words stay."""
    parts = path.split("/")
    shown = parts[:1]
    for place, part in enumerate(parts[1:], 1):
        if not re.fullmatch(r"[\w.*-]*", part):  # parameters, whose values may run on over slashes
            return "/".join([*shown, HIDDEN])
        names_stream = is_topic or place == 1 or not any(parts[place + 1 :])
        is_plain = names_stream and not _looks_random(part) and not _BEFORE_A_SECRET.fullmatch(parts[place - 1])
        shown.append(part if is_plain or _USUAL_FOLDER.fullmatch(part) else HIDDEN)
    return "/".join(shown)


def _looks_random(part: str) -> bool:
    """As a token does: it is long, or keeps changing between capitals, small letters and digits."""
    words = re.split(r"[_.-]", part)
    changes = max(len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)) for word in words)
    return max(map(len, words)) >= 16 or changes >= 5 or len(part) >= 32


def silence_libraries() -> None:
    """Call before importing ultralytics, openvino, nncf or onnxruntime, and before opening a video."""
    os.environ.update(
        YOLO_OFFLINE="1",
        YOLO_AUTOINSTALL="false",
        ULTRALYTICS_SAFE_LOAD="1",
        OPENVINO_TELEMETRY_OPTOUT="1",
        ORT_DISABLE_TELEMETRY="1",
        # We report what can't be read ourselves, by a name that is safe to show.
        OPENCV_FFMPEG_LOGLEVEL="-8",
        OPENCV_LOG_LEVEL="SILENT",
    )
    os.environ.pop("ULTRALYTICS_API_KEY", None)
