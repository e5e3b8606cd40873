"""Loggers that are ready to use."""

from __future__ import annotations

import logging
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_FORMATTER = logging.Formatter(
    "{levelname:.1}{asctime} {process} {pathname}:{funcName}:{lineno}] {message}",
    datefmt="%m%d %H:%M:%S",
    style="{",
)


def get_logger(
    name: str | None = None,
    filename: str | None = None,
    filemode: str | None = None,
    level: int = WARNING,
) -> logging.Logger:
    """The logger called `name`, which writes to a file or else to standard error.

    Only the first call for a name sets its logger up. The root logger is left as it is.
    """
    logger = logging.getLogger(name)
    if name is None or any(handler.formatter is _FORMATTER for handler in logger.handlers):
        return logger
    handler: logging.Handler = logging.StreamHandler()
    if filename:
        handler = logging.FileHandler(filename, filemode or "a", encoding="utf-8")
    handler.setFormatter(_FORMATTER)
    logger.addHandler(handler)
    logger.setLevel(level)
    return logger


getLogger = get_logger
