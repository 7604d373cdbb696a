import io
import logging
import os
import subprocess

import cv2
import numpy as np
import pytest
from helpers import ffmpeg, texture, write, write_image
from PIL import Image, ImageOps

from pipeline.data.images import UnreadableImage, is_image, plain_copy, read_image, video_of
from pipeline.errors import InputError
from pipeline.video.frames import BrokenVideo
from pipeline.video.kinds import Kind, kind_of
from pipeline.video.negatives import negative_images
from pipeline.video.opening import open_video
from pipeline.video.sources import find_sources
from pipeline.video.writer import VideoWriter

PICTURE = texture(0, 160, 120)
END = b"\xff\xd9"


def encoded(form, pictures=(PICTURE,), **options):
    first, *rest = (Image.fromarray(pixels[..., ::-1]) for pixels in pictures)
    first.save(buffer := io.BytesIO(), form, append_images=rest, **options)
    return buffer.getvalue()


def frames_of(path):
    with open_video(next(find_sources(str(path)))) as video:
        return list(video.frames())


def alike(one, other):
    return one.shape == other.shape and cv2.absdiff(one, other).mean() < 12


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Two seconds at 10 fps, with another picture each half second."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    with VideoWriter(path, 10) as writer:
        for index in range(20):
            writer.write(texture(index // 5, 160, 120))
    return path


@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM"])
@pytest.mark.parametrize("name", ["a.jpg", "a.jfif", "a", "a.dat"])
def test_an_image_is_read_by_its_content_and_refused_when_cut(tmp_path, form, name):
    content = encoded(form)
    path = write(tmp_path / name, content)
    assert is_image(path) and kind_of(path) is Kind.IMAGE and alike(read_image(path), PICTURE)
    suffix, plain = plain_copy(path) or (path.suffix, content)
    assert Image.open(io.BytesIO(plain)).format in ("JPEG", "PNG", "BMP", "WEBP", "TIFF") and suffix in (".jpg", ".png")
    assert np.array_equal(cv2.imdecode(np.frombuffer(plain, np.uint8), cv2.IMREAD_COLOR), read_image(path))
    write(path, content[: len(content) * 2 // 3])
    assert kind_of(path) is Kind.IMAGE or name in ("a", "a.dat")
    with pytest.raises(UnreadableImage):
        read_image(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True}])
@pytest.mark.parametrize("kept", [0.3, 0.6, 0.95])
@pytest.mark.parametrize("ending", [END, b"", bytes(9000), bytes(9000) + END], ids=["end", "none", "zeros", "both"])
def test_a_cut_jpeg_is_refused_however_it_ends(tmp_path, options, kept, ending):
    content = encoded("JPEG", quality=90, **options)
    path = write(tmp_path / "a.jpg", content[: int(len(content) * kept)] + ending)
    for at_least in (None, 15):
        with pytest.raises(UnreadableImage):
            read_image(path, at_least=at_least)


def test_odd_but_whole_jpegs_are_read(tmp_path):
    barred = PICTURE.copy()
    barred[60:] = 128
    whole = encoded("JPEG", [barred], optimize=True)
    table = whole.index(b"\xff\xdb")
    expected = cv2.imdecode(np.frombuffer(whole, np.uint8), cv2.IMREAD_COLOR)
    for content in (whole, whole + bytes(99), whole + b"trailer", whole[:-2], whole[:-2] + b"stray bytes" + END):
        assert np.array_equal(read_image(write(tmp_path / "a.jpg", content)), expected)
    whole = encoded("JPEG")
    stray = whole[:table] + b"\0\0" + whole[table:]
    assert alike(read_image(write(tmp_path / "a.jpg", stray)), PICTURE)
    with pytest.raises(UnreadableImage):
        read_image(write(tmp_path / "a.jpg", stray[: len(stray) // 2] + END))
    for mode in ("L", "CMYK"):
        Image.fromarray(PICTURE).convert(mode).save(tmp_path / "a.jpg")
        assert alike(
            read_image(tmp_path / "a.jpg")[..., ::-1], np.asarray(Image.open(tmp_path / "a.jpg").convert("RGB"))
        )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = write(tmp_path / "a.jpg", encoded("JPEG", exif=exif))
    assert alike(read_image(path)[..., ::-1], np.asarray(ImageOps.exif_transpose(Image.open(path))))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_any_depth_stored_in_16_bits_keeps_its_brightness(tmp_path, bits, name):
    picture = PICTURE[..., 0] if name == "a.pgm" else PICTURE
    path = write_image(tmp_path / name, picture.astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_image(path)[..., 0], PICTURE[..., 0])
    assert np.array_equal(read_image(path, plain_copy(path)[1]), read_image(path))


@pytest.mark.parametrize("form", ["GIF", "WEBP", "PNG", "AVIF", "TIFF"])
def test_every_frame_of_an_animation_is_read(tmp_path, form):
    pictures = [texture(seed, 160, 120) for seed in range(4)]
    content = encoded(form, pictures, duration=200)
    frames = frames_of(write(tmp_path / "a.jpg", content))
    assert len(frames) == 4 and all(alike(frame.pixels, picture) for frame, picture in zip(frames, pictures))
    assert frames[1].time == (0.1 if form == "TIFF" else 0.2)
    for kept in (0.4, 0.6, 0.9):
        path = write(tmp_path / "a.jpg", content[: int(len(content) * kept)])
        with pytest.raises(InputError):
            read_image(path) if kind_of(path) is Kind.IMAGE else frames_of(path)


SOUND = ["-f", "lavfi", "-i", "sine=duration=3"]  # which outlasts the picture, and is no damage
CONTAINERS = {
    "mp4": [*SOUND, "-c:v", "copy", "-movflags", "faststart", "-f", "mp4"],
    "fragmented": ["-c:v", "copy", "-movflags", "frag_keyframe+empty_moov", "-f", "mp4"],
    "mkv": [*SOUND, "-c:v", "copy", "-c:a", "mp2", "-f", "matroska"],
    "avi": [*SOUND, "-c:v", "mpeg4", "-f", "avi"],
    "mjpeg avi": ["-c:v", "mjpeg", "-f", "avi"],
    "copied avi": ["-c:v", "copy", "-f", "avi"],
    "ts": ["-c:v", "copy", "-f", "mpegts"],
    "m2ts": ["-c:v", "copy", "-mpegts_m2ts_mode", 1, "-f", "mpegts"],
    "flv": ["-c:v", "copy", "-f", "flv"],
    "asf": ["-c:v", "wmv2", "-f", "asf"],
    "bare mjpeg": ["-c:v", "mjpeg", "-f", "mjpeg"],
    "bare h264": ["-c:v", "copy", "-f", "h264"],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_video_is_read_by_its_content_and_refused_when_cut(clip, tmp_path, container):
    path = tmp_path / "recording.001"
    ffmpeg("-i", clip, *CONTAINERS[container], path)
    frames = frames_of(path)
    assert len(frames) == 20 and alike(frames[-1].pixels, texture(3, 160, 120))
    if container != "bare h264":  # which doesn't say where it ends
        content = path.read_bytes()
        with pytest.raises(BrokenVideo, match="broke off"):
            frames_of(write(path, content[: len(content) * 2 // 5 + 1]))


def test_a_second_video_track_is_named(clip, tmp_path, caplog):
    ffmpeg("-i", clip, "-map", 0, "-map", 0, "-c", "copy", tmp_path / "front and back.mkv")
    assert len(frames_of(tmp_path / "front and back.mkv")) == 20 and "has 2 video tracks" in caplog.text


@pytest.mark.parametrize("name", ["100%d: é.mp4", os.fsdecode(b"latin \xe9.mp4")], ids=["marks", "not UTF-8"])
def test_a_videos_name_is_only_a_name(clip, tmp_path, name):
    assert len(frames_of(write(tmp_path / name, clip.read_bytes()))) == 20


def test_a_trimmed_video_is_not_damaged(clip, tmp_path):
    ffmpeg("-ss", 0.5, "-i", clip, "-c", "copy", tmp_path / "trimmed.mp4")
    assert len(frames_of(tmp_path / "trimmed.mp4")) == 15


@pytest.mark.parametrize("squeezing", ["", ",scale=60:160,setsar=2"])
def test_a_phone_video_is_upright_with_square_pixels(clip, tmp_path, squeezing):
    ffmpeg("-i", clip, "-vf", f"transpose=1{squeezing}", tmp_path / "sideways.mp4")
    try:
        ffmpeg("-display_rotation", 90, "-i", tmp_path / "sideways.mp4", "-c", "copy", tmp_path / "phone.mp4")
    except subprocess.CalledProcessError:  # FFmpeg before 6
        ffmpeg("-i", tmp_path / "sideways.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "phone.mp4")
    assert alike(frames_of(tmp_path / "phone.mp4")[0].pixels, PICTURE)


def test_what_only_resembles_media_is_not(clip, tmp_path):
    cover = write(tmp_path / "cover.jpg", encoded("JPEG"))
    ffmpeg(*SOUND, "-i", cover, "-map", 0, "-map", 1, "-c:v", "copy", "-c:a", "libmp3lame", tmp_path / "song.mp3")
    ffmpeg("-i", clip, "-c", "copy", tmp_path / "index.m3u8")
    write(tmp_path / "readme.nfo", "Some text.\n" * 500)
    write(tmp_path / "zeros.bin", bytes(16000))
    write(tmp_path / "logo.svg", '<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>')
    os.mkfifo(tmp_path / "pipe.jpg")
    skipped = []
    assert [source.name for source in find_sources(str(tmp_path), skipped=skipped)] == ["cover.jpg", "index0.ts"]
    assert skipped == ["index.m3u8", "logo.svg", "pipe.jpg", "readme.nfo", "song.mp3", "zeros.bin"]


def test_negatives_take_folders_images_and_videos(clip, tmp_path, caplog):
    photo = write(tmp_path / "sky" / "a.jfif", encoded("JPEG"))
    write(tmp_path / "sky" / "notes.txt", "taken in May")
    with caplog.at_level(logging.INFO, "pipeline"):
        images = negative_images([tmp_path / "sky", clip, photo])
    assert images[0] == photo and "notes.txt" in caplog.text and "clip.mp4: 4 frames" in caplog.text
    assert [alike(read_image(path), texture(seed, 160, 120)) for seed, path in enumerate(images[1:])] == [True] * 4
    assert len({video_of(f"1a2b3c4d-{path.stem}_jpg.rf.99.jpg") for path in images[1:]} - {None}) == 1

    images[2].write_bytes(b"damaged")
    assert negative_images([clip]) == images[1:] and alike(read_image(images[2]), texture(1, 160, 120))
    cut = write(tmp_path / "cut.mp4", clip.read_bytes()[:-3000])
    for path, problem in ((cut, "broke off"), (tmp_path / "nowhere", "matches no image")):
        with pytest.raises(InputError, match=problem):
            negative_images([path])
