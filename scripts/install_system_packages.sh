#!/usr/bin/env bash
# Usage: install_system_packages.sh run|test
# `run` is what OpenCV needs on a bare Linux; `test` is the real programs that the tests drive.
# It installs only as root on Debian or Ubuntu. Elsewhere it says what is missing, and those tests skip.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
if [ "$1" = run ]; then
  missing=(libgl1 libglib2.0-0)
else
  for pair in ffmpeg:ffmpeg Xvfb:xvfb xdotool:xdotool chromium:chromium mosquitto:mosquitto strace:strace; do
    PATH=$PATH:/usr/sbin command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
fi

if [ ${#missing[@]} -gt 0 ]; then
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  else
    echo "Missing system packages. On Debian or Ubuntu: sudo apt-get install ${missing[*]}" >&2
    [ "$1" = test ] || exit 1
  fi
fi

if [ "$1" = test ] && ! PATH=$PATH:.tools/bin command -v mediamtx >/dev/null; then
  if command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$PWD/.tools" -c conda-forge mediamtx
  else
    echo "The RTSP tests need mediamtx on PATH, or micromamba to install it." >&2
  fi
fi
