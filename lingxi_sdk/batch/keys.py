"""What makes two prompts the same for the journal."""

import hashlib
import json
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from ..errors import BadRequestError, bad_input
from ..protocol.prompt import Prompt, to_messages
from .inputs import Attached, Settings
from .journal import Journal


class PromptHashes:
    """Hashes prompts, and finds those that a journal of format 1 knows by another hash."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._attachment_ids: WeakKeyDictionary[Attached, str] = WeakKeyDictionary()

    def hash(self, prompt: Prompt, settings: Settings) -> bytes:
        attached = settings.attached
        attachments = self._id_of(attached) if attached.read.parts else ""
        current = _hash(prompt, settings, attachments_id=attachments)
        if self._journal.old_prompts:
            for texts in attached.old_texts:
                self._journal.rename_old(_hash(prompt, settings, texts), current)
        return current

    def _id_of(self, attached: Attached) -> str:
        """The same while either the files or their text stay the same.

        Our text for one file varies with the language and the release. A file's bytes change when
        it is saved again without an edit.
        """
        if attached not in self._attachment_ids:
            read = attached.read
            sources = [part.source or (part.label, part.text) for part in read.parts]
            hashes = _sha256(read.texts).hex(), _sha256(sources).hex()
            self._attachment_ids[attached] = self._journal.attachments_id(*hashes)
        return self._attachment_ids[attached]


def unmatched_error(journal: Journal) -> BadRequestError:
    """A prompt that looks new may be one of format 1, whose files are now read differently."""
    path, count = journal.path, journal.old_prompts
    return bad_input(
        f"The journal {path} is from release 0.2.0, and {count:,} of its prompts match none of "
        "these. This release reads some files differently, so they may be the same prompts, and "
        "the batch stopped before paying again. Finish it with 0.2.0, or add --ignore-unmatched "
        "(ignore_unmatched=True) to pay for the prompts that look new.",
        f"批处理日志 {path} 由 0.2.0 版写入，其中 {count:,} 条提示词与本次的都对不上。"
        "新版读取某些文件的方式有变，它们可能其实相同，因此批处理在再次扣费前已停止。"
        "请用 0.2.0 版完成它，或加上 --ignore-unmatched（ignore_unmatched=True），"
        "为看起来是新的提示词付费。",
    )


def _hash(
    prompt: Prompt,
    settings: Settings,
    texts: Iterable[tuple[str, str]] = (),
    attachments_id: str = "",
) -> bytes:
    """Format 1 hashed the attachments' `texts` with each prompt. Format 2 hashes their id."""
    # Not the text that is sent: it has our own notes, whose wording may change in a later release.
    sample = settings.sample
    schema = sample.schema and sample.schema.json_schema
    messages = to_messages(prompt, texts)
    identity = [sample.system, messages, sample.model, sample.reasoning_effort, schema]
    return _sha256([*identity, attachments_id] if attachments_id else identity)


def _sha256(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
