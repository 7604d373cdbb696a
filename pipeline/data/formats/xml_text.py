"""XML that isn't trusted."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, indent, tostring

from pipeline.data.formats.base import head
from pipeline.errors import InputError

_FIRST_TAG = re.compile(rb"<(?:\w+:)?([A-Za-z][\w-]*)[\s>/]")


def root_tag(path: Path) -> str:
    """The first element's name in lower case, without parsing the file."""
    text = re.sub(rb"(?s)<!--.*?-->", b"", head(path).replace(b"\0", b""))
    found = _FIRST_TAG.search(text)
    return found[1].decode().lower() if found else ""


def parse_xml(path: Path, root: str, title: str) -> Element:
    """A document whose root must be `root`. Tags come in lower case and without namespaces."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        document = ElementTree.fromstring(path.read_bytes().lstrip())
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are never expanded. Delete its <!DOCTYPE>.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if document.tag != root:
        raise InputError(f"{path} is not {title}: its root is <{document.tag}>, not <{root}>.")
    return document


def encode_xml(root: Element, declaration: bool = True) -> bytes:
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=declaration) + b"\n"
