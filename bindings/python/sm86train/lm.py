"""Fine-tuning, as the sm86train program does it. docs/fine-tuning.md lists a run's keys."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _c
from ._library import Path_, encode, filled, optional_encode, text
from ._op import constant
from .records import LmNeeds, LmProgress, LmScore

_CALLBACKS: dict[str, Any] = {field[0]: field[1] for field in _c.sm86t_lm_run._fields_}


def _setting(key: str, value: Any) -> bytes:
    """A list is spelled in JSON, which is YAML too as long as it escapes no surrogate pair."""
    if isinstance(value, list | tuple):
        value = json.dumps(value, default=os.fspath, ensure_ascii=False)
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    return encode(f"{key}={'' if value is None else value}")


def _run_of(file: Path_ | None, settings: Mapping[str, Any]) -> _c.sm86t_lm_run:
    texts = [_setting(key, value) for key, value in settings.items()]
    return _c.sm86t_lm_run(
        file=optional_encode(file),
        setting_count=len(texts),
        settings=(ctypes.c_char_p * len(texts))(*texts),
    )


@contextlib.contextmanager
def _deferring_interrupts(raised: list[BaseException]) -> Iterator[None]:
    """An exception cannot pass through the library, so Ctrl-C is only noted."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: raised.append(KeyboardInterrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def train(
    run_file: Path_ | None = None,
    *,
    on_note: Callable[[str], object] | None = None,
    on_progress: Callable[[LmProgress], object] | None = None,
    join_ranks: bool = False,
    **settings: Any,
) -> LmProgress:
    """Trains, or resumes, as the run file and then the settings say.

    Ctrl-C, or an exception in a callback, is raised once a checkpoint has been saved. With
    `join_ranks`, the processes that mpirun started train as one, and each must make this call.
    """
    raised: list[BaseException] = []

    def pass_on(callback: Any, value: Any) -> bool:
        try:
            if callback:
                callback(value)
        except BaseException as error:
            raised.append(error)
        return bool(raised)

    run = _run_of(run_file, settings)
    run.flags = _c.SM86T_LM_RUN_JOIN_RANKS if join_ranks else 0
    run.note = _CALLBACKS["note"](lambda _, line: pass_on(on_note, text(line)) and None)
    run.progress = _CALLBACKS["progress"](lambda _, at: pass_on(on_progress, LmProgress.of(at[0])))
    with _deferring_interrupts(raised):
        last = filled(_c.sm86t_lm_progress, _c.sm86t_lm_train, run)
    if raised:
        raise raised[0]
    return LmProgress.of(last)


def dry_run(run_file: Path_ | None = None, **settings: Any) -> LmNeeds:
    """Checks a run, and gives the memory that it needs, whether or not that fits."""
    return LmNeeds.of(filled(_c.sm86t_lm_needs, _c.sm86t_lm_dry_run, _run_of(run_file, settings)))


def evaluate(run_file: Path_ | None = None, **settings: Any) -> LmScore:
    """The loss of `model` on `data`, or of a run with an `out` on what it holds out."""
    return LmScore.of(filled(_c.sm86t_lm_score, _c.sm86t_lm_evaluate, _run_of(run_file, settings)))


def export(
    folder: Path_,
    gguf: Path_,
    *,
    type: str = "auto",
    merge: bool = False,
    base: Path_ | None = None,
) -> None:
    """Converts a model's folder, or an adapter's, to GGUF, with a Modelfile for Ollama.

    `merge` adds an adapter to its base, and `base` says where that is if it has moved.
    """
    options = _c.sm86t_lm_convert_options(
        type=constant("LM_GGUF", type),
        flags=_c.SM86T_LM_CONVERT_MERGE if merge else 0,
        base=optional_encode(base),
    )
    _c.sm86t_lm_convert(encode(folder), encode(gguf), options, ctypes.c_char_p())
