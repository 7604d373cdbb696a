"""Downloads with progress and resume."""

from pathlib import Path

import requests
from filelock import FileLock
from tqdm import tqdm

CONNECT_SECONDS, READ_SECONDS = 4, 30


class DownloadFailed(Exception):
    pass


def download(url: str, target: Path) -> None:
    """`target` appears only when whole. What arrived before a failure is kept, and the next call goes on from it."""
    partial = target.with_name(target.name + ".part")
    with FileLock(f"{target}.lock"):
        if target.exists():
            return
        try:
            _fetch(url, partial)
        except requests.HTTPError as error:
            raise DownloadFailed(f"the server answered {error.response.status_code}") from None
        except requests.RequestException:
            broke_off = partial.exists() and partial.stat().st_size
            raise DownloadFailed("it broke off; run again to resume" if broke_off else "no connection") from None
        partial.replace(target)


def _fetch(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, READ_SECONDS)) as response:
        if have and response.status_code == requests.codes.range_not_satisfiable:
            return  # it was already whole; the caller's digest will tell
        response.raise_for_status()
        have = have if response.status_code == requests.codes.partial_content else 0
        total = have + int(response.headers.get("Content-Length", 0))
        bar = tqdm(desc=partial.stem, total=total or None, initial=have, unit="B", unit_scale=True, disable=None)
        with bar, partial.open("ab" if have else "wb") as file:
            for piece in response.iter_content(1 << 16):
                bar.update(file.write(piece))
