"""From words as users type them to Hydra's overrides.

Hydra's grammar refuses or rewrites many real paths, so every text value is quoted before it sees them.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from pipeline.config.hints import Secret, is_choice, is_list, is_optional, is_text, item_type, key_types, required
from pipeline.config.request import CARRIER, legal_key
from pipeline.config.values import FROM_ENVIRONMENT
from pipeline.errors import InputError
from pipeline.privacy import redact_value

# Quoted text, a URL whose password may hold commas, or anything up to a comma that is outside ${...}.
_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|\w+://(?:(?!://).)*@[^,]*|(?:\$\{[^}]*\}|[^,])+)""")


def to_overrides(command: str, kind: type, words: Sequence[str], sweeping: bool = False) -> list[str]:
    types = key_types(kind)
    overrides: list[str] = []
    lists: dict[str, list[str]] = {}  # a shell turns key={a,b} into key=a key=b
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or name.startswith("-"):
            raise InputError(f"{word!r} is not key=value. Quote a value with spaces; see firesight {command} --help.")
        if name.lstrip("+").startswith(("hydra.", "hydra/")):
            overrides.append(word)
            continue
        key = legal_key(command, kind, name.lstrip("+"))
        hint = types.get(key)
        if (is_choice(hint) or key == "preset") and FROM_ENVIRONMENT not in value:
            value = value.lower()
        if key.startswith("options."):
            overrides.append(f"++{key}={value}")
        elif not is_text(hint) or (value == "null" and is_optional(hint)):
            overrides.append(f"{key}={value}")
        elif is_list(hint) and not (sweeping and value[:1] not in "[{"):
            lists.setdefault(key, []).extend(_list_items(value, hint))
        elif is_list(hint):
            choices = (",".join(_list_items(choice, hint)) for choice in items(value))
            overrides.append(f"{key}={','.join(f'[{choice}]' for choice in choices)}")
        else:
            texts = items(value) if sweeping and value[:1] != "[" else [value]
            overrides.append(f"{key}={','.join(quoted(text, required(hint) == Secret) for text in texts)}")
    return overrides + [f"{key}=[{','.join(texts)}]" for key, texts in lists.items()]


def _list_items(value: str, hint: Any) -> list[str]:
    return [] if value == "null" else [quoted(item, item_type(hint) == Secret) for item in items(value)]


def items(value: str) -> list[str]:
    """`[a,b]`, `{a,b}` or `a,b` as a list. An existing path, or a lone URL, is one item whatever it holds."""
    bracketed = value[:1] + value[-1:] in ("[]", "{}")
    if os.path.exists(os.path.expanduser(value)) or (value.count("://") == 1 and not bracketed):
        return [value]
    found = _ITEM.findall(value[1:-1] if bracketed else value)
    return [item[1:-1] if item[0] == item[-1] in "'\"" else item.strip() for item in found]


def quoted(text: str, secret: bool = False) -> str:
    """Text that comes back unchanged, but for `${oc.env:NAME}`, which is looked up."""
    if FROM_ENVIRONMENT not in text and (secret or redact_value(text) != text or "${" in text or text == "???"):
        name = f"{CARRIER}{sum(key.startswith(CARRIER) for key in os.environ)}"
        os.environ[name] = text
        text = f"{FROM_ENVIRONMENT}{name}}}"
    return QuotedString(text, Quote.single).with_quotes()
